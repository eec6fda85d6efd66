// Adds each ray's new colours, front to back. A thread owns a ray.

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage> rays: array<DeviceRay>;
@group(0) @binding(2) var<storage, read_write> sums: array<RaySum>;
@group(0) @binding(3) var<storage> colour_samples: array<ColourSample>;
@group(0) @binding(4) var<storage> activations: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> queue: Queue;

override COLOUR_AT: u32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let own = live_ray(id.x);
    if own >= view.n_rays || rays[own].n_entries == 0u {
        return;
    }
    let ray = rays[own];
    var sum = sums[own];
    for (var i = 0u; i < ray.n_entries; i++) {
        let sample = colour_samples[ray.first_entry + i];
        let raw = activations[sample.slot * ROW_VECTORS + COLOUR_AT].xyz;
        sum.overflowed |= u32(!(is_finite(raw.r) && is_finite(raw.g) && is_finite(raw.b)));
        sum.rgb += sample.weight * colour(raw);
    }
    sum.n_colour_evaluations += ray.n_entries;
    sums[own] = sum;
}
