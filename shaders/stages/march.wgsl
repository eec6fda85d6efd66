// Advances each live ray by a stride of samples that are worth evaluating, and appends them to one dense queue.
// A thread owns a ray. The queue's order varies, and no result depends on it. Only merging depends on the stride.
//
// The sampler's file in `samplers` finds the samples. It defines `stride`, `begin`, `next_range`, `sample_of` and
// `write_footprint`.

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage, read_write> rays: array<DeviceRay>;
@group(0) @binding(2) var<storage> t: array<f32>;
@group(0) @binding(3) var<storage> occupancy: array<u32>;
@group(0) @binding(4) var<storage, read_write> queue: Queue;
@group(0) @binding(5) var<storage, read_write> samples: array<Sample>;
@group(0) @binding(6) var<storage, read_write> sample_ranges: array<SampleRange>;
// A ray's ranges wait here until they have their slots, because a stride can be too long for an array. Its `i`-th is at
// `i * pitch + column`: `column` is its rank among the rays that find a sample, and `pitch` counts the last round's live
// rays. `stride() * pitch` never exceeds the queue's length, so the ranges fit.
@group(0) @binding(7) var<storage, read_write> found: array<SampleRange>;

const FINISHED = 0xffffffffu;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let own = live_ray(id.x);
    if own >= view.n_rays || rays[own].cursor == FINISHED {
        return;
    }
    let ray = rays[own];
    begin(ray, own);
    let most = select(stride(), 0u, is_opaque(ray));
    let pitch = queue.progress.n_live_rays;
    var cursor = ray.cursor;
    var column = 0u;
    var n_found = 0u;
    while n_found < most {
        let range = next_range(ray, &cursor, ray.n_marched + n_found);
        if range.first == range.end {
            break;
        }
        if n_found == 0u {
            column = keep_live(own);
        }
        found[n_found * pitch + column] = range;
        n_found++;
    }

    // Only a ray that queues nothing is finished, so that later stages find nothing stale in it.
    rays[own].cursor = select(cursor, FINISHED, n_found == 0u);
    rays[own].n_entries = n_found;
    if n_found > 0u {
        let first_slot = atomicAdd(&queue.n_pushed, n_found);
        rays[own].first_entry = first_slot;
        rays[own].n_marched += n_found;
        for (var i = 0u; i < n_found; i++) {
            let range = found[i * pitch + column];
            samples[first_slot + i] = sample_of(ray, range);
            write_footprint(first_slot + i, ray, range);
            sample_ranges[first_slot + i] = range;
        }
    }
}
