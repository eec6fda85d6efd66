// Turns each ray's new densities into weights, front to back. Before the last level it keeps them
// for resampling; at the last it queues the samples that need a colour. A thread owns a ray.

{% include "common/layout.wgsl" %}
{% include "common/float.wgsl" %}

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage, read_write> rays: array<DeviceRay>;
@group(0) @binding(2) var<storage, read_write> sums: array<RaySum>;
@group(0) @binding(3) var<storage> samples: array<Sample>;
@group(0) @binding(4) var<storage> activations: array<vec4f>;
@group(0) @binding(5) var<storage> sample_runs: array<SampleRange>;
@group(0) @binding(6) var<storage, read_write> counts: Counts;
{% if level.is_last %}
@group(0) @binding(7) var<storage, read_write> shades: array<ColourSample>;
{% else %}
@group(0) @binding(7) var<storage, read_write> sample_weights: array<f32>;
{% endif %}

{% include "common/scouting.wgsl" %}

fn density(raw: f32) -> f32 {
    let x = raw + {{ recipe.density_bias }};
    {% if recipe.density_activation == "relu" %}
    return max(x, 0.0);
    {% elif recipe.density_activation == "exp" %}
    return exp(min(x, {{ max_exponent }}));
    {% else %}
    // WGSL has no log1p, and `log` is poor near 1, where empty space lies.
    let e = exp(-abs(x));
    return max(x, 0.0) + select(log(1.0 + e), e * (1.0 - e * (0.5 - e * (1.0 / 3.0 - 0.25 * e))), e < 0.03);
    {% endif %}
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= view.n_rays || rays[id.x].n_entries == 0u {
        return;
    }
    var ray = rays[id.x];
    var sum = sums[id.x];
    sum.n_density_evaluations += ray.n_entries;
    let was_scouting = is_scouting(ray);
    ray.found_weight = 0u;
    var queued: array<ColourSample, STRIDE>;
    var n_queued = 0u;
    for (var i = 0u; i < ray.n_entries && !(ray.transmittance < view.skipping.min_transmittance); i++) {
        let slot = ray.first_entry + i;
        let sample = samples[slot];
        let raw = activations[slot * {{ row_vectors }}u + {{ density_at }}u].x;
        sum.overflowed |= u32(!is_finite(raw + dot(sample.mean, vec3f(1.0))));
        let before = ray.transmittance;
        let survival = survival_through(density(raw) * sample.delta);
        if merges() && before * (1.0 - survival) > view.skipping.min_weight {
            ray.found_weight = 1u;
            let run = sample_runs[slot];
            if was_scouting && run.end - run.first > 1u {
                ray.cursor = run.first;
                ray.n_retreats++;
                break;
            }
        }
        ray.transmittance *= survival;
        // What is left of a ray that ends here would most likely be absorbed just behind.
        let weight = select(before * (1.0 - survival), before, ray.transmittance < view.skipping.min_transmittance);
        {% if level.is_last %}
        sum.opacity += weight;
        sum.weighted_t += weight * sample.t;
        ray.carried += weight;
        if ray.carried > view.skipping.min_weight {
            queued[n_queued] = ColourSample(slot, id.x, ray.carried);
            n_queued++;
            ray.carried = 0.0;
        }
        {% else %}
        sample_weights[sample_runs[slot].first * view.n_rays + id.x] = weight;
        {% endif %}
    }

    {% if level.is_last %}
    ray.first_entry = atomicAdd(&counts.n_pushed, n_queued);
    ray.n_entries = n_queued;
    for (var i = 0u; i < n_queued; i++) {
        shades[ray.first_entry + i] = queued[i];
    }
    {% endif %}
    rays[id.x] = ray;
    sums[id.x] = sum;
}
