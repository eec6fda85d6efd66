// Interpolation along a ray, as in src/backend/cpu/resample.rs.

override IS_PIECEWISE = false;

fn between_piecewise(start: f32, end: f32, fraction: f32) -> f32 {
    let ends = vec2f(start, end);
    let spaced = select(-1.0 / max(ends, vec2f(1.0)), ends - 2.0, ends < vec2f(1.0));
    let at = spaced.x * (1.0 - fraction) + spaced.y * fraction;
    return select(-1.0 / at, at + 2.0, at < -1.0);
}
