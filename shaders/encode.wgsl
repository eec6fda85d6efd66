// Encodes each queued sample into the start of its row of activations. A thread owns a sample.

{% include "common/layout.wgsl" %}
{% include "common/encoding.wgsl" %}

@group(0) @binding(0) var<storage, read_write> counts: Counts;
@group(0) @binding(1) var<storage> samples: array<Sample>;
@group(0) @binding(2) var<storage, read_write> activations: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= counts.n_rows {
        return;
    }
    let sample = samples[id.x];
    {{ encode(position_encoding, "sample.mean", "sample.variance") }}
    {% for v in range(position_encoding.n_vectors) %}
    activations[id.x * {{ row_vectors }}u + {{ v }}u] = features{{ v }};
    {% endfor %}
}
