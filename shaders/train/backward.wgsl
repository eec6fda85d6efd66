// Propagates the gradients of a sample's raw density and colour back through both networks, and into
// the table. A thread owns a sample.

// The gradients of four inputs through four outputs, whose weights start at the vector `first`.
fn through(layer: Layer, first: u32, delta: vec4f) -> vec4f {
    let pitch = layer.n_outputs;
    return delta * mat4x4f(weights[first], weights[first + pitch], weights[first + 2u * pitch], weights[first + 3u * pitch]);
}

fn store_back(at: u32, sum: vec4f, follows_relu: bool) {
    store(GRADIENTS_AT + at, select(sum, vec4f(), (load(at) <= vec4f()) & vec4(follows_relu)));
}

// The gradients of a layer's first `n_inputs` vectors of inputs, from those of its first `n_outputs`.
// Each gradient that is loaded serves sixteen inputs.
fn run_back(layer: Layer, n_inputs: u32, n_outputs: u32, follows_relu: bool) {
    let pitch = 4u * layer.n_outputs;
    for (var k = 0u; k < n_inputs; k += 4u) {
        var sums = mat4x4f();
        for (var column = 0u; column < n_outputs; column++) {
            let delta = load(GRADIENTS_AT + layer.output + column);
            let first = layer.weights + k * pitch + column;
            sums += mat4x4f(
                through(layer, first, delta),
                through(layer, first + pitch, delta),
                through(layer, first + 2u * pitch, delta),
                through(layer, first + 3u * pitch, delta),
            );
        }
        store_back(layer.input + k, sums[0], follows_relu);
        store_back(layer.input + k + 1u, sums[1], follows_relu);
        store_back(layer.input + k + 2u, sums[2], follows_relu);
        store_back(layer.input + k + 3u, sums[3], follows_relu);
    }
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let slot = queue.first_row + id.x;
    if id.x >= queue.n_rows || points[slot].is_kept == 0u {
        return;
    }
    let point = points[slot];
    select_row(slot);
    run_back(LAYER4, LAYER4.n_inputs, 1u, true);
    run_back(LAYER3, LAYER3.n_inputs, LAYER3.n_outputs, true);
    run_back(LAYER2, LAYER1.n_outputs, LAYER2.n_outputs, false);
    activations[row_start + GRADIENTS_AT + LAYER1.output].x += point.density_gradient;
    run_back(LAYER1, LAYER1.n_inputs, LAYER1.n_outputs, true);
    run_back(LAYER0, LAYER0.n_inputs, LAYER0.n_outputs, false);

    for (var index = 0u; index < LAYER0.n_inputs; index++) {
        let gradient = load(GRADIENTS_AT + LAYER0.input + index);
        if !is_finite(dot(gradient, vec4f(1.0))) {
            states[point.ray].result.overflowed = 1u;
        }
        let scaled = clamp(gradient, vec4f(-MAX_FEATURE_GRADIENT), vec4f(MAX_FEATURE_GRADIENT)) * TABLE_SCALE;
        let level = levels[index];
        for (var i = 0u; i < 8u; i++) {
            let corner = corner_of(level, point.position, i, 0u);
            add_gradient(TABLE_AT + corner.entry, corner.weight * scaled);
        }
    }
}
