// Turns each ray's new densities into weights, front to back. Before the last level it keeps them
// for resampling; at the last it queues the samples that need a colour. A thread owns a ray.

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage, read_write> rays: array<DeviceRay>;
@group(0) @binding(2) var<storage, read_write> sums: array<RaySum>;
@group(0) @binding(3) var<storage> samples: array<Sample>;
@group(0) @binding(4) var<storage> activations: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> sample_ranges: array<SampleRange>;
@group(0) @binding(6) var<storage, read_write> queue: Queue;
@group(0) @binding(7) var<storage, read_write> colour_samples: array<ColourSample>;
@group(0) @binding(8) var<storage, read_write> sample_weights: array<f32>;

override DENSITY_AT: u32;
override N_SAMPLES: u32;
override FILLS_WITH_LAST: bool;
override KEEPS_WEIGHTS: bool;
override IS_LAST_OPAQUE = false;
override SHARE_BEFORE_SAMPLE: f32;
override UNIT_LENGTH: f32;
// An optical depth below this counts as this much, so that its logarithm is finite.
const MIN_OPTICAL_DEPTH = 1e-3;

// Finds where, within the sample that has just been weighed, half of the light is gone. Density rises about
// exponentially at a surface, so it is the logarithm of the optical depth that is interpolated.
fn surface_t(ray: DeviceRay, opacity_before: f32, sample: Sample) -> f32 {
    let light = max(vec2f(1.0 - opacity_before, ray.transmittance), vec2f(1e-30));
    let ends = log(max(-log(light), vec2f(MIN_OPTICAL_DEPTH)));
    let share = saturate((log(log(2.0)) - ends.x) / max(ends.y - ends.x, 1e-6));
    return sample.t + (share - SHARE_BEFORE_SAMPLE) * sample.delta * UNIT_LENGTH / length(ray.direction);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let own = live_ray(id.x);
    if own >= view.n_rays || rays[own].n_entries == 0u {
        return;
    }
    var ray = rays[own];
    var sum = sums[own];
    let took_long_steps = takes_long_steps(ray);
    ray.found_weight = 0u;
    var n_queued = 0u;
    for (var i = 0u; i < ray.n_entries && !is_opaque(ray); i++) {
        // Only the samples that a full batch would evaluate count, so that the count does not depend on the budget.
        sum.n_density_evaluations += select(0u, min(ray.n_entries - i, STRIDE), i % STRIDE == 0u);
        let slot = ray.first_entry + i;
        let sample = samples[slot];
        let raw = activations[slot * ROW_VECTORS + DENSITY_AT].x;
        sum.overflowed |= u32(!is_finite(raw + dot(sample.mean, vec3f(1.0))));
        let before = ray.transmittance;
        let absorbs_all = IS_LAST_OPAQUE && sample_ranges[slot].end == N_SAMPLES;
        let survival = select(survival_through(density(raw) * sample.delta), 0.0, absorbs_all);
        if merges() && before * (1.0 - survival) > view.skipping.min_weight {
            ray.found_weight = 1u;
            let range = sample_ranges[slot];
            if took_long_steps && range.end - range.first > 1u {
                ray.cursor = range.first;
                ray.n_steps_back++;
                break;
            }
        }
        ray.transmittance *= survival;
        // The remaining light of a ray that ends here would most likely be absorbed just behind.
        let takes_rest = view.skipping.is_fast != 0u && is_opaque(ray);
        let weight = select(before * (1.0 - survival), before, takes_rest);
        if KEEPS_WEIGHTS {
            sample_weights[sample_ranges[slot].first * view.n_rays + own] = weight;
        }
        if !IS_LAST_LEVEL {
            continue;
        }
        sum.median_t = select(sum.median_t, sample.t, sum.opacity < 0.5);
        if sum.opacity < 0.5 && sum.opacity + weight >= 0.5 {
            sum.surface_t = surface_t(ray, sum.opacity, sample);
        }
        sum.opacity += weight;
        sum.weighted_t += weight * sample.t;
        ray.carried += weight;
        if FILLS_WITH_LAST && !takes_rest && sample_ranges[slot].end == N_SAMPLES {
            ray.carried += ray.transmittance;
        }
        if ray.carried > view.skipping.min_weight {
            // Until it has its place in the queue, the sample waits in one of the ray's ranges that has been read.
            sample_ranges[ray.first_entry + n_queued] = SampleRange(slot, bitcast<u32>(ray.carried));
            n_queued++;
            ray.carried = 0.0;
        }
    }

    if IS_LAST_LEVEL {
        let first_colour = atomicAdd(&queue.n_colours, n_queued);
        for (var i = 0u; i < n_queued; i++) {
            let waiting = sample_ranges[ray.first_entry + i];
            colour_samples[first_colour + i] = ColourSample(waiting.first, own, bitcast<f32>(waiting.end));
        }
        ray.first_entry = first_colour;
        ray.n_entries = n_queued;
    }
    rays[own] = ray;
    sums[own] = sum;
}
