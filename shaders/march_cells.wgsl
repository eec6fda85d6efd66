// Advances each live ray by a stride of samples in the model's own occupied cells, and appends them to one dense
// queue. A thread owns a ray. The queue's order varies, and no result depends on it or on the stride.
//
// The sampler's file defines `span_of` and `next_sample`.

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage, read_write> rays: array<DeviceRay>;
@group(0) @binding(2) var<storage> occupancy: array<u32>;
@group(0) @binding(3) var<storage, read_write> queue: Queue;
@group(0) @binding(4) var<storage, read_write> samples: array<Sample>;

// A queue of this many samples keeps the device busy.
override BUSY_ROWS: u32;
const MAX_STRIDES = 16u;
const FINISHED = 0xffffffffu;

// A few rays have ten times the samples of the others. Their strides grow as the others end, so they take few rounds.
fn stride() -> u32 {
    let n_strides = min(BUSY_ROWS, arrayLength(&samples)) / (STRIDE * max(queue.progress.n_live_rays, 1u));
    return STRIDE * clamp(n_strides, 1u, MAX_STRIDES);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let own = live_ray(id.x);
    if own >= view.n_rays || rays[own].cursor == FINISHED {
        return;
    }
    let ray = rays[own];
    let span = span_of(ray.origin, ray.direction);
    let n_slots = stride();
    var cursor = select(ray.cursor, FINISHED, ray.transmittance < view.skipping.min_transmittance);
    var first_slot = 0u;
    var n_found = 0u;
    var last: Sample;
    while n_found < n_slots && cursor != FINISHED {
        let sample = next_sample(span, ray.direction, &cursor, ray.n_marched + n_found);
        if sample.t < 0.0 {
            break;
        }
        if n_found == 0u {
            first_slot = atomicAdd(&queue.n_pushed, n_slots);
        }
        samples[first_slot + n_found] = sample;
        last = sample;
        n_found++;
    }

    // Only a ray that queues nothing is finished, so that later stages find nothing stale in it.
    rays[own].cursor = select(cursor, FINISHED, n_found == 0u);
    rays[own].n_entries = n_found;
    if n_found > 0u {
        keep_live(own);
        rays[own].first_entry = first_slot;
        rays[own].n_marched += n_found;
        // A ray that leaves the scene fills its other slots with a sample that is evaluated and never read.
        for (var i = n_found; i < n_slots; i++) {
            samples[first_slot + i] = last;
        }
    }
}
