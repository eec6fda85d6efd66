// The hash grid and both networks, keeping every activation. A thread owns a sample.

{% include "train/bindings.wgsl" %}
{% include "train/network.wgsl" %}
{% include "hash/harmonics.wgsl" %}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= counts.n_rows {
        return;
    }
    select_row(id.x);
    run_density(points[id.x].position);
    let basis = harmonics(rays[points[id.x].ray].span.direction);
    {% for v in range(4) %}
    store(LAYER1.output + LAYER1.n_outputs + {{ v }}u, basis[{{ v }}]);
    {% endfor %}
    run_layer(LAYER2, true);
    run_layer(LAYER3, true);
    run_layer(LAYER4, false);
}
