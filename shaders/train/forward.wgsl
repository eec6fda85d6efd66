// Runs the hash grid and both networks, and keeps every activation. A thread owns a sample.

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= queue.n_rows {
        return;
    }
    let slot = queue.first_row + id.x;
    select_row(slot);
    run_density(points[slot].position);
    var basis = harmonics(rays[points[slot].ray].span.direction);
    for (var v = 0u; v < 4u; v++) {
        store(LAYER1.output + LAYER1.n_outputs + v, basis[v]);
    }
    run_layer(LAYER2, true);
    run_layer(LAYER3, true);
    run_layer(LAYER4, false);
}
