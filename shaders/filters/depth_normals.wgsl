// mip-NeRF's `depth_normals` picture: the normals of depth taken as a height field over the pixels.

// A true convolution with [-1, 0, 1] / 2, so the kernel is flipped.
fn difference(at: vec2u, step: vec2u) -> vec3f {
    return vec3f(0.5 * params.depth_scale * (depth(at - step) - depth(at + step)));
}

fn shade(index: u32, at: vec2u, dx: vec3f, dy: vec3f) {
    set_output(index, whiten(0.5 * normalize(vec3f(dx.x, dy.x, 1.0)) + 0.5, at));
}
