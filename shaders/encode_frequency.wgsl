// Encodes each queued sample into the start of its row of activations. A thread owns a sample.

@group(0) @binding(0) var<storage> queue: QueueLengths;
@group(0) @binding(1) var<storage> samples: array<Sample>;
@group(0) @binding(2) var<storage, read_write> activations: array<vec4f>;

override N_ENCODED: u32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= queue.n_rows {
        return;
    }
    let sample = samples[id.x];
    for (var v = 0u; v < N_ENCODED / 4u; v++) {
        activations[id.x * ROW_VECTORS + v] = frequency_features(v, sample.mean, sample.variance);
    }
}
