// The map from the model's world to its encoding's domain, as in src/model/warp.rs.

override WARPS_BOX: bool;
override WARPS_CONTRACT: bool;
override BOX_X: f32;
override BOX_Y: f32;
override BOX_Z: f32;
override BOX_HALF_X: f32;
override BOX_HALF_Y: f32;
override BOX_HALF_Z: f32;

// The fourth component is 1, or the whole result is 0 for a point outside the unit cube.
fn warp(point: vec3f) -> vec4f {
    if !(WARPS_BOX || WARPS_CONTRACT) {
        return vec4f(point, 1.0);
    }
    let radius = max(max(abs(point.x), abs(point.y)), max(abs(point.z), 1.0));
    let in_box = 0.5 * (point - vec3f(BOX_X, BOX_Y, BOX_Z)) / vec3f(BOX_HALF_X, BOX_HALF_Y, BOX_HALF_Z) + 0.5;
    let warped = select(in_box, 0.25 * ((2.0 - 1.0 / radius) * (point / radius) + 2.0), WARPS_CONTRACT);
    return select(vec4f(), vec4f(warped, 1.0), all((warped > vec3f()) & (warped < vec3f(1.0))));
}
