// Applies Adam where a gradient is not zero, and updates the average of the parameters. A thread owns four parameters.

@group(0) @binding(0) var<uniform> params: StepParams;
@group(0) @binding(1) var<storage, read_write> parameters: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> gradients: array<vec4i>;
@group(0) @binding(3) var<storage, read_write> first_moment: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> second_moment: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> average: array<vec4f>;
@group(0) @binding(6) var<uniform> levels: array<HashLevel, 8>;

override BETA_1: f32;
override BETA_2: f32;
override ADAM_EPSILON: f32;
override N_PARAMETERS: u32;
override FEATURE_DECAY: f32;

// How strongly these parameters are drawn to zero. As on `cpu`, sixteen parameters go by the level of their first.
fn strength_at(i: u32) -> f32 {
    let entry = max(i & ~3u, TABLE_AT) - TABLE_AT;
    var share = 0.0;
    for (var level = 1u; level < 8u; level++) {
        share = select(share, f32(level) / 7.0, levels[level].first_entry <= entry);
    }
    return share * share * share;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) size: vec3u) {
    let i = id.y * size.x * 64u + id.x;
    if i >= N_PARAMETERS / 4u {
        return;
    }
    let has_gradient = gradients[i] != vec4i();
    if any(has_gradient) {
        let rate = select(params.table_rate, params.weight_rate, i < TABLE_AT);
        let strength = strength_at(i);
        let gradient = vec4f(gradients[i]) * params.per_ray + strength * params.feature_penalty * TABLE_SCALE * parameters[i];
        let m = BETA_1 * first_moment[i] + (1.0 - BETA_1) * gradient;
        let v = BETA_2 * second_moment[i] + (1.0 - BETA_2) * gradient * gradient;
        parameters[i] -= select(vec4f(), rate * (m / (sqrt(v) + ADAM_EPSILON) + strength * FEATURE_DECAY * parameters[i]), has_gradient);
        first_moment[i] = select(first_moment[i], m, has_gradient);
        second_moment[i] = select(second_moment[i], v, has_gradient);
        gradients[i] = vec4i();
    }
    if params.average_rate > 0.0 {
        average[i] += params.average_rate * (parameters[i] - average[i]);
    }
}
