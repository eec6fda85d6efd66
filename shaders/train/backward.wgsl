// Propagates the gradients of a sample's raw density and colour back through both networks, and into
// the table. A thread owns a sample.

// The gradients of a layer's first `n_inputs` vectors of inputs, from those of its first `n_outputs`.
fn run_back(layer: Layer, n_inputs: u32, n_outputs: u32, follows_relu: bool) {
    for (var k = 0u; k < n_inputs; k++) {
        var sum = vec4f();
        for (var column = 0u; column < n_outputs; column++) {
            let delta = load(GRADIENTS_AT + layer.output + column);
            let first = layer.weights + 4u * k * layer.n_outputs + column;
            for (var i = 0u; i < 4u; i++) {
                sum[i] += dot(delta, weights[first + i * layer.n_outputs]);
            }
        }
        let is_off = (load(layer.input + k) <= vec4f()) & vec4(follows_relu);
        store(GRADIENTS_AT + layer.input + k, select(sum, vec4f(), is_off));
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
            let corner = corner_of(level, point.position, i);
            add_gradient(TABLE_AT + corner.entry, corner.weight * scaled);
        }
    }
}
