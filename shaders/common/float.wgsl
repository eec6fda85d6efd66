// Arithmetic that WGSL's own functions do not do well enough.

// The bits are tested, because a compiler may assume that floats are finite.
fn is_finite(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7f800000u) != 0x7f800000u;
}

// The share of light that passes an optical depth. `exp` may be off by a few units in the last
// place, which in nearly empty space is all of a sample's weight.
fn survival_through(x: f32) -> f32 {
    let absorbed = x * (1.0 - x * (0.5 - x * (1.0 / 6.0 - x / 24.0)));
    return select(exp(-min(x, 80.0)), 1.0 - absorbed, x < 0.03);
}
