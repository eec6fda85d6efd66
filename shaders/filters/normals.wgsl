// World-space normals of the back-projected depth, and their picture. Differences are one-sided
// beside a pixel without depth, so a plane keeps its normal up to its edge and the frame's.

fn direction(at: vec2u) -> vec3f {
    return camera_direction(params.camera, vec2i(params.origin + at) - i32(HALO));
}

fn difference(at: vec2u, step: vec2u) -> vec3f {
    let before = select(at, at - step, depth(at - step) > 0.0);
    let after = select(at, at + step, depth(at + step) > 0.0);
    let has_two_points = depth(at) > 0.0 && any(before != after);
    return select(vec3f(), depth(after) * direction(after) - depth(before) * direction(before), has_two_points);
}

fn normalize_or(v: vec3f, fallback: vec3f) -> vec3f {
    return select(fallback, normalize(v), dot(v, v) > 1e-36);
}

fn shade(index: u32, at: vec2u, dx: vec3f, dy: vec3f) {
    let to_camera = -normalize(direction(at));
    let either = normalize_or(cross(normalize_or(dx, vec3f()), normalize_or(dy, vec3f())), to_camera);
    let facing = select(either, -either, dot(either, to_camera) < 0.0);
    let normal = select(vec3f(), normalize(params.camera.rotation * facing), depth(at) > 0.0);
    set_output(index, normal);
    set_output(index + n_pixels(params.size), whiten(0.5 * normal + 0.5, at));
}
