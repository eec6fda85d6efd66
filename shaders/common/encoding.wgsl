// Positional and integrated encoding.
//
// WGSL specifies `sin` only on [-pi, pi] and only to 2^-11, and angles here reach 2^15 times a
// coordinate. So an angle is a u32 phase, in 2^-32 of a turn: an octave is a shift, the range is
// reduced by overflow, and no compiler can reassociate that away.

const QUARTER_TURN = 0x40000000u;

fn phase_of(radians: vec3f) -> vec3u {
    // A 256th of a radian is 2670176.8577 phase units. Whole 256ths take the integer part exactly.
    let whole = round(256.0 * radians);
    let rest = (256.0 * radians - whole) * 2670176.8577 + whole * 0.85772044;
    return bitcast<vec3u>(vec3i(whole)) * 2670176u + bitcast<vec3u>(vec3i(round(rest)));
}

fn sine(phase: vec3u) -> vec3f {
    let folded = select(phase, 2u * QUARTER_TURN - phase, phase + QUARTER_TURN >= vec3u(2u * QUARTER_TURN));
    let x = vec3f(bitcast<vec3i>(folded)) * (6.283185307179586 / 4294967296.0);
    let s = x * x;
    return x + x * s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s * (1.0 / 362880.0 - s / 39916800.0))));
}

// The expectation of the wave over a Gaussian. Zero below 2^-30, which keeps subnormals out.
fn wave(phase: vec3u, variance: vec3f, octave: u32, offset: u32) -> vec3f {
    let frequency = f32(1u << octave);
    let exponent = -0.5 * 1.4426950408889634 * frequency * frequency * variance;
    return sine((phase << vec3u(octave)) + offset) * select(exp2(exponent), vec3f(), exponent < vec3f(-30.0));
}

// Defines `features0`, `features1`, ...: the encoding of `mean` and `variance`, four features each.
{% macro encode(encoding, mean, variance) %}
    let phase = phase_of({{ mean }});
    {% set first = 1 if encoding.identity else 0 %}
    {% if encoding.identity %}
    let triple0 = {{ mean }};
    {% endif %}
    {% for i in range(2 * encoding.n_octaves) %}
    let triple{{ first + i }} = wave(phase, {{ variance }}, {{ encoding.min_octave + i // 2 }}u, {{ i % 2 }}u * QUARTER_TURN);
    {% endfor %}
    {% for v in range(encoding.n_vectors) %}
    let features{{ v }} = vec4f({% for f in range(4 * v, 4 * v + 4) %}
        {% if f // 3 < first + 2 * encoding.n_octaves %}triple{{ f // 3 }}[{{ f % 3 }}]{% else %}0.0{% endif %},{% endfor %});
    {% endfor %}
{% endmacro %}
