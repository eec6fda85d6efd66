// Reads four of the networks' weights or biases from a buffer.

@group(0) @binding(PARAMETERS_BINDING) var<storage> parameters: array<vec4f>;

fn parameter(index: u32) -> vec4f {
    return parameters[index];
}
