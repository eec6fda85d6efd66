// Looks up each queued sample's features, into the start of its row of activations. A thread owns a sample.

{% include "common/layout.wgsl" %}
{% include "hash/grid.wgsl" %}

@group(0) @binding(0) var<storage, read_write> counts: Counts;
@group(0) @binding(1) var<storage> samples: array<Sample>;
@group(0) @binding(2) var<storage, read_write> activations: array<vec4f>;
@group(0) @binding(3) var<storage> table: array<Entry>;

fn entry(index: u32) -> Entry {
    return table[index];
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= counts.n_rows {
        return;
    }
    let position = samples[id.x].mean;
    for (var v = 0u; v < {{ position_encoding.n_vectors }}u; v++) {
        {% if hash.features == 4 %}
        let features = interpolate(v, position);
        {% else %}
        let features = vec4f(interpolate(2u * v, position), interpolate(2u * v + 1u, position));
        {% endif %}
        activations[id.x * {{ row_vectors }}u + v] = features;
    }
}
