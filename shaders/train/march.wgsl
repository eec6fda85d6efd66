// Advances each live training ray by some runs of samples, and appends them to one dense queue.
// A thread owns a ray. The queue's order varies, and no result depends on it.

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.n_rays {
        return;
    }
    let end_run = queue.next_run + runs_per_round();
    let span = rays[id.x].span;
    var n_marched = states[id.x].n_marched;
    var cursor = states[id.x].cursor;
    var is_live = 1.0 - states[id.x].opacity >= MIN_TRANSMITTANCE;
    for (var run = queue.next_run; run < end_run; run++) {
        var found: array<SampleRange, TRAINING_STRIDE>;
        var n_found = 0u;
        while is_live && n_marched < MAX_SAMPLES && n_found < TRAINING_STRIDE {
            let range = march(span, params.step, &cursor);
            is_live = range.first != range.end;
            found[n_found] = range;
            n_found += u32(is_live);
        }

        var first_slot = 0u;
        if n_found > 0u {
            first_slot = atomicAdd(&queue.n_pushed, n_found);
            n_marched += n_found;
            for (var i = 0u; i < n_found; i++) {
                let distance = distance_at(span, params.step, found[i].first);
                let position = to_unit_cube(span.origin + distance * span.direction);
                let delta = length_of(span, params.step, found[i], distance);
                points[first_slot + i] = TrainPoint(position, distance, delta, id.x, 0u, 0.0);
            }
        }
        runs[run * params.n_rays + id.x] = 16u * first_slot + n_found;
    }
    states[id.x].cursor = cursor;
    states[id.x].n_marched = n_marched;
}
