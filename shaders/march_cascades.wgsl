// Advances each live ray by up to STRIDE samples in occupied cells, and appends them to one dense
// queue. A thread owns a ray. The queue's order varies, and no result depends on it.

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage, read_write> rays: array<DeviceRay>;
@group(0) @binding(2) var<storage> occupancy: array<u32>;
@group(0) @binding(3) var<storage, read_write> queue: Queue;
@group(0) @binding(4) var<storage, read_write> samples: array<Sample>;

const FINISHED = 0xffffffffu;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let own = live_ray(id.x);
    if own >= view.n_rays || rays[own].cursor == FINISHED {
        return;
    }
    let ray = rays[own];
    let span = span_of(ray.origin, ray.direction, view.near, view.far, 0.5 * view.step);
    var cursor = select(ray.cursor, FINISHED, ray.transmittance < view.skipping.min_transmittance);
    var points: array<Point, STRIDE>;
    var n_points = 0u;
    while n_points < STRIDE && cursor != FINISHED {
        let point = march(span, view.step, &cursor);
        if point.delta == 0.0 {
            break;
        }
        points[n_points] = point;
        n_points++;
    }

    // Only a ray that queues nothing is finished, so that later stages find nothing stale in it.
    rays[own].cursor = select(cursor, FINISHED, n_points == 0u);
    rays[own].n_entries = n_points;
    if n_points > 0u {
        let first_slot = atomicAdd(&queue.n_pushed, n_points);
        keep_live(own);
        rays[own].first_entry = first_slot;
        for (var i = 0u; i < n_points; i++) {
            let point = points[i];
            samples[first_slot + i] = Sample(point.position, point.distance * HALF_SIDE / length(ray.direction), vec3f(), point.delta);
        }
    }
}
