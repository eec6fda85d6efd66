// LPIPS's steps other than convolutions. Each entry point loops over its items, so that any number of workgroups will do.

// The number of vectors in a position of this layer's output, and the side and stride of a pool.
override N_VECTORS: u32;
override SIDE: u32;
override STRIDE: u32;

@group(0) @binding(0) var<uniform> band: LayerBand;
@group(0) @binding(1) var<storage, read_write> features: array<vec4f>;
@group(0) @binding(2) var<storage> weights: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> distances: array<u32>;

// A thread owns four channels of one position. The inputs have been through ReLU, so none is below zero.
@compute @workgroup_size(64)
fn pool(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    for (var index = id.x; index < band.n_rows * N_VECTORS; index += 64u * groups.x) {
        let corner = stencil_start(band, index / N_VECTORS, STRIDE, N_VECTORS) + index % N_VECTORS;
        var most = vec4f();
        for (var i = 0u; i < SIDE * SIDE; i++) {
            most = max(most, features[corner + i / SIDE * 2u * band.input_pitch + i % SIDE * N_VECTORS]);
        }
        features[output_start(band, index / N_VECTORS, N_VECTORS) + index % N_VECTORS] = most;
    }
}

// A thread owns one position of both images.
@compute @workgroup_size(64)
fn compare(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    for (var index = id.x; index < band.n_distances; index += 64u * groups.x) {
        let a = band.tap + index / band.tap_width * 2u * band.output_pitch + index % band.tap_width * N_VECTORS;
        let b = a + band.output_pitch;
        var squares = vec2f();
        var are_equal = true;
        for (var i = 0u; i < N_VECTORS; i++) {
            let of_a = features[a + i];
            let of_b = features[b + i];
            squares += vec2f(dot(of_a, of_a), dot(of_b, of_b));
            are_equal &= all(of_a == of_b);
        }
        let scales = 1.0 / (sqrt(squares) + 1e-10);
        var sums = vec4f();
        for (var i = 0u; i < N_VECTORS; i++) {
            let difference = features[a + i] * scales.x - features[b + i] * scales.y;
            sums += weights[band.linear + i] * difference * difference;
        }
        // A fused multiply-add would leave equal features a rounding error apart.
        let distance = select(dot(sums, vec4f(1.0)), 0.0, are_equal);
        // A norm that overflowed would make the features count as zeros, so it gives the bits of NaN.
        distances[band.first_distance + index] = select(0x7fc00000u, bitcast<u32>(distance), is_finite(squares.x + squares.y));
    }
}

// Moves the rows that the next band needs. A thread owns vectors that lie the move's length apart, so the two ranges
// may overlap.
@compute @workgroup_size(64)
fn keep(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let length = band.move_from - band.move_to;
    for (var first = id.x; first < min(length, band.n_moved); first += 64u * groups.x) {
        for (var i = first; i < band.n_moved; i += length) {
            features[band.move_to + i] = features[band.move_from + i];
        }
    }
}
