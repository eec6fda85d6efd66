// Positional and integrated encoding.
//
// WGSL specifies `sin` only on [-pi, pi] and only to 2^-11, and angles here reach 2^15 times a
// coordinate. So an angle is a u32 phase, in 2^-32 of a turn: an octave is a shift, the range is
// reduced by overflow, and no compiler can reassociate that away.

override N_RAW_FEATURES: u32;
override N_WAVES: u32;
override MIN_OCTAVE: u32;
// Frequencies that count turns need not be whole octaves apart.
override COUNTS_TURNS: bool;
override OCTAVES_PER_WAVE: f32;
const QUARTER_TURN = 0x40000000u;

fn phase_of(radians: vec3f) -> vec3u {
    // A 256th of a radian is 2670176.8577 phase units. Whole 256ths take the integer part exactly.
    let whole = round(256.0 * radians);
    let rest = (256.0 * radians - whole) * 2670176.8577 + whole * 0.85772044;
    return bitcast<vec3u>(vec3i(whole)) * 2670176u + bitcast<vec3u>(vec3i(round(rest)));
}

fn sine(phase: vec4u) -> vec4f {
    let folded = select(phase, 2u * QUARTER_TURN - phase, phase + QUARTER_TURN >= vec4u(2u * QUARTER_TURN));
    let x = vec4f(bitcast<vec4i>(folded)) * (6.283185307179586 / 4294967296.0);
    let s = x * x;
    return x + x * s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s * (1.0 / 362880.0 - s / 39916800.0))));
}

fn pick(components: vec3u, axes: vec4u) -> vec4u {
    return select(select(vec4u(components.z), vec4u(components.y), axes == vec4u(1u)), vec4u(components.x), axes == vec4u());
}

// Four features of a Gaussian, from feature `4 * vector` on. A wave is its expectation over the Gaussian, and is zero
// below 2^-30, which keeps subnormals out. A `tangent` of 1, 2 or 3 gives the derivatives along x, y or z instead.
fn frequency_features(vector: u32, mean: vec3f, variance: vec3f, tangent: u32) -> vec4f {
    let features = 4u * vector + vec4u(0u, 1u, 2u, 3u);
    let waves = features - N_RAW_FEATURES;
    let axes = features % 3u;
    let octaves = (MIN_OCTAVE + waves / 6u) % 32u;
    var phase = pick(phase_of(mean), axes) << octaves;
    var frequency = vec4f(vec4u(1u) << octaves);
    if COUNTS_TURNS {
        frequency = exp2(vec4f(octaves) * OCTAVES_PER_WAVE);
        let turns = frequency * bitcast<vec4f>(pick(bitcast<vec3u>(mean), axes));
        phase = bitcast<vec4u>(vec4i((turns - round(turns)) * 0x1p31)) * 2u;
    }
    phase += (waves / 3u % 2u + u32(tangent > 0u)) * QUARTER_TURN;
    let exponent = -0.5 * 1.4426950408889634 * frequency * frequency * bitcast<vec4f>(pick(bitcast<vec3u>(variance), axes));
    var values = sine(phase) * select(exp2(exponent), vec4f(), exponent < vec4f(-30.0));
    var raw = vec4f(mean, 0.0);
    if tangent > 0u {
        raw = vec4f(axes + 1u == vec4u(tangent));
        values *= raw * frequency * select(1.0, 6.283185307179586, COUNTS_TURNS);
    }
    return select(select(vec4f(), values, waves < vec4u(N_WAVES)), raw, features < vec4u(N_RAW_FEATURES));
}
