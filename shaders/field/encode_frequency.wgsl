// Encodes each queued sample into the start of its row of activations. A thread owns a row.

@group(0) @binding(0) var<storage> queue: QueueLengths;
@group(0) @binding(1) var<storage> samples: array<Sample>;
@group(0) @binding(2) var<storage, read_write> activations: array<vec4f>;

// With four rows to a sample, the last three get the derivatives of its features along x, y and z.
override ROWS_PER_SAMPLE: u32;
override N_ENCODED: u32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = id.x * ROWS_PER_SAMPLE + id.y % ROWS_PER_SAMPLE;
    if id.x >= queue.n_rows {
        return;
    }
    let sample = samples[id.x];
    for (var v = 0u; v < N_ENCODED / 4u; v++) {
        activations[row * ROW_VECTORS + v] = frequency_features(v, sample.mean, sample.variance, id.y % ROWS_PER_SAMPLE);
    }
}
