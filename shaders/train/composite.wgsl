// Adds each ray's selected samples, front to back. That is done twice: the first pass gives the ray's colour, and the
// second, knowing that, each sample's gradient.
// A thread owns a ray. src/backend/cpu/train/loss.rs explains the formula.

override IS_SECOND_PASS: bool;
override GAIN = 1.0 + 2.0 * RGB_PADDING;

fn add_run(earlier: RayState, run: vec2u, background: vec3f) -> RayState {
    var ray = earlier;
    for (var slot = run.x; slot < run.y && 1.0 - ray.opacity >= MIN_TRANSMITTANCE; slot++) {
        let point = points[slot];
        select_row(slot);
        let raw = vec4f(load(LAYER4.output).rgb, load(LAYER1.output).x);
        ray.result.overflowed |= u32(!is_finite(dot(raw, vec4f(1.0))));
        let optical_depth = density(raw.a) * point.delta;
        if optical_depth < params.min_optical_depth {
            continue;
        }
        let weight = (1.0 - ray.opacity) * (1.0 - survival_through(optical_depth));
        let sigmoid = 1.0 / (1.0 + exp(min(-raw.rgb, vec3f(80.0))));
        let rgb = GAIN * sigmoid - RGB_PADDING - background;
        let contracted = point.distance / (point.distance + params.focus);

        if IS_SECOND_PASS {
            let spread = contracted * (2.0 * ray.opacity - ray.total_opacity) - (2.0 * ray.depth - ray.total_depth);
            let value = dot(ray.gradient, rgb) + 2.0 * params.distortion * spread;
            ray.remaining -= weight * value;
            let nearness = min(point.distance / params.focus, 1.0);
            let damping = nearness * nearness;
            let by_optical_depth = (1.0 - (ray.opacity + weight)) * value - ray.remaining;
            points[slot].density_gradient = damping * min(optical_depth, MAX_OPTICAL_DEPTH) * by_optical_depth;
            points[slot].is_kept = 1u;
            store(GRADIENTS_AT + LAYER4.output, vec4f(damping * weight * GAIN * ray.gradient * sigmoid * (1.0 - sigmoid), 0.0));
        } else {
            ray.rgb += weight * rgb;
            ray.distortion += 2.0 * weight * (contracted * ray.opacity - ray.depth);
            ray.result.n_samples++;
        }
        ray.opacity += weight;
        ray.depth += weight * contracted;
    }
    return ray;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.n_rays || queue.n_rows == 0u || runs[queue.first_run * params.n_rays + id.x] == 0u {
        return;
    }
    var ray = states[id.x];
    var run = vec2u();
    for (var index = queue.first_run; index < queue.end_run; index++) {
        run = run_of(index, id.x);
        if run.x == run.y {
            break;
        }
        ray = add_run(ray, run, rays[id.x].background);
    }
    states[id.x] = ray;
    if run.y - run.x == TRAINING_STRIDE && 1.0 - ray.opacity >= MIN_TRANSMITTANCE {
        atomicAdd(&queue.n_live_rays, 1u);
    }
}
