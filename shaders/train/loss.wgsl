// Between the two passes, computes each ray's loss and its gradient, and restarts the ray. A thread owns a ray.

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.n_rays {
        return;
    }
    let first = states[id.x];
    let error = first.rgb + rays[id.x].background - rays[id.x].truth;
    let clipped = clamp(error, vec3f(-HUBER_DELTA), vec3f(HUBER_DELTA));
    var second = RayState();
    second.result = first.result;
    second.result.loss = dot(clipped, 2.0 * error - clipped) + params.distortion * first.distortion;
    second.result.squared_error = dot(error, error);
    second.gradient = 2.0 * clipped;
    second.remaining = dot(second.gradient, first.rgb) + 2.0 * params.distortion * first.distortion;
    second.total_opacity = first.opacity;
    second.total_depth = first.depth;
    states[id.x] = second;
}
