// Runs the networks over one sample's row. The stage that uses this file defines `load` and `store`, and binds
// `parameters`. It also binds their start as the uniform `weights`, because all threads read the same weight at once, and
// lavapipe reads a uniform ten times as fast. A thread owns the sample, so there is no barrier.

// All fields count vectors of four. The host defines LAYER0 to LAYER4 from its own list of layers.
struct Layer {
    input: u32,
    n_inputs: u32,
    output: u32,
    n_outputs: u32,
    weights: u32,
}

alias Piece = vec4f;

fn table_piece(index: u32) -> Piece {
    return parameters[TABLE_AT + index];
}

fn run_layer(layer: Layer, has_relu: bool) {
    for (var column = 0u; column < layer.n_outputs; column += 4u) {
        var sums = mat4x4f();
        for (var k = 0u; k < layer.n_inputs; k++) {
            let x = load(layer.input + k);
            let first = layer.weights + 4u * k * layer.n_outputs + column;
            for (var i = 0u; i < 4u; i++) {
                let row = first + i * layer.n_outputs;
                sums += x[i] * mat4x4f(weights[row], weights[row + 1u], weights[row + 2u], weights[row + 3u]);
            }
        }
        // ReLU is a select, because `max` would turn NaN into a number.
        for (var i = 0u; i < 4u; i++) {
            store(layer.output + column + i, select(sums[i], vec4f(), (sums[i] < vec4f()) & vec4(has_relu)));
        }
    }
}

fn run_density(position: vec3f) {
    for (var level = 0u; level < LAYER0.n_inputs; level++) {
        store(LAYER0.input + level, interpolate(levels[level], position, 0u, 0u));
    }
    run_layer(LAYER0, true);
    run_layer(LAYER1, false);
}
