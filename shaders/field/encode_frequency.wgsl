// Encodes each queued sample into the start of its row of activations. A thread owns a row.

@group(0) @binding(3) var<storage, read_write> activations: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = id.x * ROWS_PER_SAMPLE + id.y % ROWS_PER_SAMPLE;
    if id.x >= n_samples() {
        return;
    }
    let sample = samples[slot_of(id.x)];
    for (var v = 0u; v < N_ENCODED / 4u; v++) {
        activations[row * ROW_VECTORS + v] = frequency_features(v, sample.mean, sample.variance, id.y % ROWS_PER_SAMPLE);
    }
}
