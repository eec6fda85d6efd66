// Adds the normals of each ray's new samples, front to back. They are the samples that have been given colours, and
// each has four rows: its raw density, and the derivatives of that along x, y and z. A thread owns a ray.

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage> rays: array<DeviceRay>;
@group(0) @binding(2) var<storage, read_write> sums: array<RaySum>;
@group(0) @binding(3) var<storage> colour_samples: array<ColourSample>;
@group(0) @binding(4) var<storage> activations: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> queue: Queue;
@group(0) @binding(6) var<storage> samples: array<Sample>;

override RESULT_AT: u32;
override IS_NDC: bool;
override N_SAMPLES: u32;
override FILLS_WITH_LAST: bool;

fn derivative(index: u32, axis: u32) -> f32 {
    return activations[(4u * index + 1u + axis) * ROW_VECTORS + RESULT_AT].x;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let own = live_ray(id.x);
    if own >= view.n_rays || rays[own].n_entries == 0u {
        return;
    }
    let ray = rays[own];
    // The light that passes every sample takes the colour of the last, but has met no surface there.
    let has_passed = FILLS_WITH_LAST && ray.cursor == N_SAMPLES && !is_opaque(ray) && ray.transmittance > view.skipping.min_weight;
    var normal = sums[own].normal;
    for (var i = 0u; i < ray.n_entries; i++) {
        let index = ray.first_entry + i;
        let listed = colour_samples[index];
        let point = ray.origin + samples[listed.slot].t * ray.direction;
        var gradient = pull_back(point, vec3f(derivative(index, 0u), derivative(index, 1u), derivative(index, 2u)));
        if IS_NDC {
            // This is the chain rule through NDC, without a factor that is positive.
            gradient = vec3f(view.ndc_scale * gradient.xy, dot(point - vec3f(0.0, 0.0, 1.0), gradient));
        }
        let longest = max(max(abs(gradient.x), abs(gradient.y)), abs(gradient.z));
        let weight = max(listed.weight - select(0.0, ray.transmittance, has_passed && i + 1u == ray.n_entries), 0.0);
        if longest > 1e-30 && is_finite(dot(abs(gradient), vec3f(1.0))) {
            normal -= weight * normalize(gradient / longest);
        }
    }
    sums[own].normal = normal;
}
