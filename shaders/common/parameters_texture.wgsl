// Reads four of the networks' weights or biases from a texture.

@group(0) @binding(PARAMETERS_BINDING) var parameters: Texels;

fn parameter(index: u32) -> vec4f {
    return bitcast<vec4f>(textureLoad(parameters, texel_at(index)));
}
