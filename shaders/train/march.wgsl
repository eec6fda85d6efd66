// Advances each live training ray by up to STRIDE samples, and appends them to one dense queue.
// A thread owns a ray. The queue's order varies, and no result depends on it.

{% include "train/bindings.wgsl" %}
{% include "hash/cascades.wgsl" %}

const STRIDE = {{ stride }}u;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.n_rays {
        return;
    }
    let n_marched = states[id.x].n_marched;
    let is_live = 1.0 - states[id.x].opacity >= {{ constants.min_transmittance }} && n_marched < {{ constants.max_samples }}u;
    var cursor = states[id.x].cursor;
    var found: array<Point, STRIDE>;
    var n_found = 0u;
    while is_live && n_found < STRIDE {
        let point = march(rays[id.x].span, params.step, &cursor);
        if point.delta == 0.0 {
            break;
        }
        found[n_found] = point;
        n_found++;
    }

    states[id.x].cursor = cursor;
    states[id.x].n_entries = n_found;
    if n_found > 0u {
        let first_slot = atomicAdd(&counts.n_pushed, n_found);
        states[id.x].first_entry = first_slot;
        states[id.x].n_marched = n_marched + n_found;
        for (var i = 0u; i < n_found; i++) {
            points[first_slot + i] = TrainPoint(found[i].position, found[i].distance, found[i].delta, id.x, 0u, 0.0);
        }
    }
}
