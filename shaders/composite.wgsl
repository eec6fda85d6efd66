// Adds each ray's new colours, front to back. A thread owns a ray.

{% include "common/layout.wgsl" %}

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage> rays: array<DeviceRay>;
@group(0) @binding(2) var<storage, read_write> sums: array<RaySum>;
@group(0) @binding(3) var<storage> shades: array<ColourSample>;
@group(0) @binding(4) var<storage> activations: array<vec4f>;

const RGB_PADDING = {{ recipe.rgb_padding }};

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= view.n_rays || rays[id.x].n_entries == 0u {
        return;
    }
    let ray = rays[id.x];
    var sum = sums[id.x];
    for (var i = 0u; i < ray.n_entries; i++) {
        let shade = shades[ray.first_entry + i];
        let raw = activations[shade.slot * {{ row_vectors }}u + {{ colour_at }}u].xyz;
        sum.overflowed |= u32(any((bitcast<vec3u>(raw) & vec3u(0x7f800000u)) == vec3u(0x7f800000u)));
        sum.rgb += shade.weight * ((1.0 + 2.0 * RGB_PADDING) / (1.0 + exp(min(-raw, vec3f(80.0)))) - RGB_PADDING);
    }
    sum.n_colour_evaluations += ray.n_entries;
    sums[id.x] = sum;
}
