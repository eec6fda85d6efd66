// mip-NeRF's `depth` and `depth_mod` pictures. They need no neighbours, so there is one pass.

@compute @workgroup_size(64)
fn last_pass(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n_pixels(params.size) {
        return;
    }
    let at = position(id.x, params.size.x);
    let curve = -log(depth(at) + 0x1p-23);
    let range = params.curve_range;
    let entry = u32(clamp(256.0 * (curve - range.x) / max(range.y - range.x, 1e-30), 0.0, 255.0));
    set_output(id.x, whiten(unpack4x8unorm(params.turbo[entry / 4u][entry % 4u]).rgb, at));

    // The square has period 1, and `fract` keeps the angle where `sin` is specified.
    let wave = sin(3.141592653589793 * fract(vec3f(3.0, 5.0, 7.0) / 6.0 - fract(10.0 * curve)));
    set_output(id.x + n_pixels(params.size), whiten(wave * wave, at));
}
