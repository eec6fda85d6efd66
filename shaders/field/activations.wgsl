// From the networks' raw outputs to density and colour, as in `Activations` of src/model/network.rs.

override DENSITY_IS_RELU: bool;
override DENSITY_IS_EXP: bool;
override DENSITY_BIAS: f32;
override MAX_EXPONENT: f32;
override RGB_PADDING: f32;

fn density(raw: f32) -> f32 {
    let x = raw + DENSITY_BIAS;
    if DENSITY_IS_RELU || DENSITY_IS_EXP {
        return select(max(x, 0.0), exp(min(x, MAX_EXPONENT)), DENSITY_IS_EXP);
    }
    // This is softplus. WGSL has no log1p, and `log` is poor near 1, where empty space lies.
    let e = exp(-abs(x));
    return max(x, 0.0) + select(log(1.0 + e), e * (1.0 - e * (0.5 - e * (1.0 / 3.0 - 0.25 * e))), e < 0.03);
}

fn colour(raw: vec3f) -> vec3f {
    return (1.0 + 2.0 * RGB_PADDING) / (1.0 + exp(min(-raw, vec3f(80.0)))) - RGB_PADDING;
}
