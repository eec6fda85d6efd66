// The quantity in which samples are evenly spaced, as in `Spacing` of src/model/sampler.rs.

override IS_DISPARITY = false;
override IS_PIECEWISE = false;

// The `t` that lies `fraction` of the way from `start` to `end`.
fn between(start: f32, end: f32, fraction: f32) -> f32 {
    if IS_PIECEWISE {
        let ends = vec2f(start, end);
        let spaced = select(-1.0 / max(ends, vec2f(1.0)), ends - 2.0, ends < vec2f(1.0));
        let at = spaced.x * (1.0 - fraction) + spaced.y * fraction;
        return select(-1.0 / at, at + 2.0, at < -1.0);
    }
    let in_disparity = 1.0 / ((1.0 - fraction) / start + fraction / end);
    return select(start * (1.0 - fraction) + end * fraction, in_disparity, IS_DISPARITY);
}
