// Runs the hash grid and both networks, and keeps every activation. A thread owns a sample.

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= counts.n_rows {
        return;
    }
    select_row(id.x);
    run_density(points[id.x].position);
    var basis = harmonics(rays[points[id.x].ray].span.direction);
    for (var v = 0u; v < 4u; v++) {
        store(LAYER1.output + LAYER1.n_outputs + v, basis[v]);
    }
    run_layer(LAYER2, true);
    run_layer(LAYER3, true);
    run_layer(LAYER4, false);
}
