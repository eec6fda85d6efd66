// A separable Sobel filter: `difference` along each axis, then [1, 2, 1] / 4 across it, then `shade`.
// The filter that uses this file defines `difference` and `shade`.

@compute @workgroup_size(64)
fn first_pass(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n_pixels(padded_size()) {
        return;
    }
    let at = position(id.x, padded_size().x);
    let is_inside = (at >= vec2u(1u)) & (at <= params.size);
    if is_inside.x {
        set_intermediate(2u * id.x, difference(at, vec2u(1u, 0u)));
    }
    if is_inside.y {
        set_intermediate(2u * id.x + 1u, difference(at, vec2u(0u, 1u)));
    }
}

fn blur(centre: u32, stride: u32) -> vec3f {
    return 0.25 * (intermediate_triple(centre - stride) + intermediate_triple(centre + stride)) + 0.5 * intermediate_triple(centre);
}

@compute @workgroup_size(64)
fn last_pass(@builtin(global_invocation_id) id: vec3u) {
    if id.x < n_pixels(params.size) {
        let at = position(id.x, params.size.x) + HALO;
        let centre = 2u * padded_index(at);
        shade(id.x, at, blur(centre, 2u * padded_size().x), blur(centre + 1u, 2u));
    }
}
