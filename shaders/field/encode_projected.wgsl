// Encodes each queued sample along the vectors of a basis, into the start of its row of activations. `Projected` in
// src/model/encoding.rs gives the order. A thread owns a row.

@group(0) @binding(3) var<storage, read_write> activations: array<vec2f>;
@group(0) @binding(4) var<uniform> basis: array<vec4f, 128>;
@group(0) @binding(5) var<storage> footprints: array<vec4f>;

override N_BASIS_VECTORS: u32;
override N_OCTAVES: u32;
override N_FOOTPRINT_VECTORS: u32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n_samples() {
        return;
    }
    let slot = slot_of(id.x);
    let tangent = id.y % ROWS_PER_SAMPLE;
    let start = 2u * (id.x * ROWS_PER_SAMPLE + tangent) * ROW_VECTORS;
    let sample = samples[slot];
    var axes = mat3x3f();
    if N_FOOTPRINT_VECTORS > 0u {
        axes = mat3x3f(footprints[3u * slot].xyz, footprints[3u * slot + 1u].xyz, footprints[3u * slot + 2u].xyz);
    }
    for (var i = 0u; i < N_BASIS_VECTORS; i++) {
        let vector = basis[i].xyz;
        let falloff = -0.5 * 1.4426950408889634 * (dot(vector * axes, vector * axes) + dot(vector * vector, sample.variance));
        let phase = phase_of(vec3f(dot(vector, sample.mean))).x;
        let slope = dot(vector, vec3f(vec3u(1u, 2u, 3u) == vec3u(tangent)));
        for (var k = 0u; k < N_OCTAVES; k += 2u) {
            let octaves = MIN_OCTAVE + k + vec4u(0u, 0u, 1u, 1u);
            let frequency = vec4f(vec4u(1u) << octaves);
            let exponent = falloff * frequency * frequency;
            let waves = sine((vec4u(phase) << octaves) + (vec4u(0u, 1u, 0u, 1u) + u32(tangent > 0u)) * QUARTER_TURN);
            let values = select(vec4f(1.0), slope * frequency, tangent > 0u) * waves * select(exp2(exponent), vec4f(), exponent < vec4f(-30.0));
            activations[start + i * N_OCTAVES + k] = values.xy;
            if k + 1u < N_OCTAVES {
                activations[start + i * N_OCTAVES + k + 1u] = values.zw;
            }
        }
    }
    for (var i = N_BASIS_VECTORS * N_OCTAVES; i < N_ENCODED / 2u; i++) {
        activations[start + i] = vec2f();
    }
}
