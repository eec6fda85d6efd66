// What every filter binds. `input` is the tile with its halo and `output` the tile alone, each a
// sequence of whole planes. A thread owns a pixel; a separable filter is two dispatches.

@group(0) @binding(0) var<uniform> params: FilterParams;
@group(0) @binding(1) var<storage> input: array<f32>;
@group(0) @binding(2) var<storage, read_write> intermediate: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;

override HALO: u32;

fn padded_size() -> vec2u {
    return params.size + 2u * HALO;
}

fn n_pixels(size: vec2u) -> u32 {
    return size.x * size.y;
}

fn position(index: u32, width: u32) -> vec2u {
    return vec2u(index % width, index / width);
}

fn padded_index(at: vec2u) -> u32 {
    return at.y * padded_size().x + at.x;
}

fn input_triple(index: u32) -> vec3f {
    return vec3f(input[3u * index], input[3u * index + 1u], input[3u * index + 2u]);
}

fn intermediate_triple(index: u32) -> vec3f {
    return vec3f(intermediate[3u * index], intermediate[3u * index + 1u], intermediate[3u * index + 2u]);
}

fn set_intermediate(index: u32, value: vec3f) {
    intermediate[3u * index] = value.x;
    intermediate[3u * index + 1u] = value.y;
    intermediate[3u * index + 2u] = value.z;
}

fn set_output(index: u32, value: vec3f) {
    output[3u * index] = value.x;
    output[3u * index + 1u] = value.y;
    output[3u * index + 2u] = value.z;
}

// `depth` and `whiten` are for the filters whose input is a plane of depth and a plane of opacity.
fn depth(at: vec2u) -> f32 {
    return input[padded_index(at)];
}

fn whiten(colour: vec3f, at: vec2u) -> vec3f {
    return mix(vec3f(1.0), colour, input[n_pixels(padded_size()) + padded_index(at)]);
}
