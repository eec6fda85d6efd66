// One density layer in forward mode. A sample has four rows: its values, and their derivatives along x, y and z.
// A thread owns a sample's four rows by four vectors of outputs.

@group(0) @binding(0) var<storage> queue: QueueLengths;
@group(0) @binding(1) var<storage, read_write> activations: array<vec4f>;
const PARAMETERS_BINDING = 2;

// All of these count vectors of four floats.
override N_HIDDEN: u32;
override N_INPUTS: u32;
override WIDTH: u32;
override WEIGHTS_AT: u32;
override BIAS_AT: u32;
override INPUT_AT: u32;
override OUTPUT_AT: u32;
override HAS_RELU: bool;
override IS_LISTED: bool;

// The columns are the weights of the `k`-th four inputs, for one vector of outputs.
fn weights_of(k: u32, column: u32) -> mat4x4f {
    let first = WEIGHTS_AT + 4u * k * WIDTH + column;
    return mat4x4f(parameter(first), parameter(first + WIDTH), parameter(first + 2u * WIDTH), parameter(first + 3u * WIDTH));
}

fn store(start: u32, column: u32, sums: mat4x4f) {
    let values = sums[0] + parameter(BIAS_AT + column);
    // Where the ReLU makes a value zero, it makes that value's derivatives zero too.
    let is_off = (values <= vec4f()) & vec4(HAS_RELU);
    for (var row = 0u; row < 4u; row++) {
        activations[start + row * ROW_VECTORS + OUTPUT_AT + column] = select(select(sums[row], values, row == 0u), vec4f(), is_off);
    }
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= select(queue.n_rows, queue.n_colours, IS_LISTED) {
        return;
    }
    let start = 4u * id.x * ROW_VECTORS;
    let column = 4u * id.y;
    var sums: array<mat4x4f, 4>;
    for (var k = 0u; k < N_INPUTS; k++) {
        let at = start + select(k - N_HIDDEN, INPUT_AT + k, k < N_HIDDEN);
        let rows = mat4x4f(activations[at], activations[at + ROW_VECTORS], activations[at + 2u * ROW_VECTORS], activations[at + 3u * ROW_VECTORS]);
        sums[0] += weights_of(k, column) * rows;
        sums[1] += weights_of(k, column + 1u) * rows;
        sums[2] += weights_of(k, column + 2u) * rows;
        sums[3] += weights_of(k, column + 3u) * rows;
    }
    for (var i = 0u; i < 4u; i++) {
        store(start, column + i, sums[i]);
    }
}
