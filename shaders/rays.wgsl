// Makes each pixel's ray, its view term and its first level's `t`. A thread owns a ray.
// Per-ray arrays are `[index][ray]` here and in later stages, so that neighbouring threads read neighbours.

{% include "common/layout.wgsl" %}
{% include "common/camera.wgsl" %}
{% include "hash/harmonics.wgsl" if hash else "common/encoding.wgsl" %}

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage> pixels: array<vec2u>;
@group(0) @binding(2) var<storage, read_write> rays: array<DeviceRay>;
@group(0) @binding(3) var<storage, read_write> sums: array<RaySum>;
@group(0) @binding(4) var<storage, read_write> t: array<f32>;
@group(0) @binding(5) var<storage> weights: array<vec4f>;
@group(0) @binding(6) var<storage, read_write> view_terms: array<vec4f>;

// Makes a disc of this radius as wide, by variance, as a square pixel of side 1.
const RADIUS_PER_PIXEL = 0.57735026;

fn through(pixel: vec2i) -> vec3f {
    return view.camera.rotation * camera_direction(view.camera, pixel);
}

// Origin and direction.
fn to_ndc(direction: vec3f) -> mat2x3f {
    let origin = view.camera.origin - (1.0 + view.camera.origin.z) / direction.z * direction;
    return mat2x3f(
        vec3f(-view.ndc_scale * origin.xy / origin.z, 1.0 + 2.0 / origin.z),
        vec3f(-view.ndc_scale * (direction.xy / direction.z - origin.xy / origin.z), -2.0 / origin.z),
    );
}

fn ndc_spacing(pixel: vec2i, step: vec2i) -> f32 {
    return distance(to_ndc(through(pixel))[0], to_ndc(through(pixel + step))[0]);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= view.n_rays {
        return;
    }
    let pixel = vec2i(pixels[id.x]);
    let direction = through(pixel);
    var ray = DeviceRay(view.camera.origin, 0.0, direction, 0u, 1.0, 0.0, 0u, 0u, 0u, 0u, vec2u());
    {% if recipe.ndc %}
    let mapped = to_ndc(direction);
    ray.origin = mapped[0];
    ray.direction = mapped[1];
    {% endif %}
    {% if recipe.method == "mip-nerf" %}
    // The last row and column take the spacing from two before them, as the reference does.
    let before = select(pixel, pixel - 2, pixel + 1 == vec2i(view.camera.size));
    let top = vec2i(pixel.x, before.y);
    {% if recipe.ndc %}
    let spacing = 0.5 * (ndc_spacing(top, vec2i(0, 1)) + ndc_spacing(vec2i(before.x, pixel.y), vec2i(1, 0)));
    {% else %}
    let down = camera_direction(view.camera, top) - camera_direction(view.camera, top + vec2i(0, 1));
    let spacing = length(view.camera.rotation * down);
    {% endif %}
    ray.radius = spacing * RADIUS_PER_PIXEL;
    {% endif %}
    rays[id.x] = ray;
    sums[id.x] = RaySum();

    {% if not hash %}
    const LAST = {{ recipe.samples - (1 if is_nerf else 0) }}u;
    for (var i = 0u; i <= LAST; i++) {
        let u = f32(i) / f32(LAST);
        {% if recipe.lindisp %}
        t[i * view.n_rays + id.x] = 1.0 / ((1.0 - u) / view.near + u / view.far);
        {% else %}
        t[i * view.n_rays + id.x] = view.near * (1.0 - u) + view.far * u;
        {% endif %}
    }
    {% endif %}

    {% if view_term %}
    // mip-NeRF does not normalise the view direction of a forward-facing capture.
    let view_direction = {% if recipe.ndc and not is_nerf %}direction{% else %}normalize(direction){% endif %};
    {% if hash %}
    let basis = harmonics(view_direction);
    {% for v in range(4) %}
    let features{{ v }} = basis[{{ v }}];
    {% endfor %}
    {% else %}
    {{ encode(direction_encoding, "view_direction", "vec3f()") }}
    {% endif %}
    const WIDTH = {{ view_term.n_outputs // 4 }}u;
    for (var column = 0u; column < WIDTH; column++) {
        var sum = weights[{{ view_term.bias }}u + column];
        {% for f in range(direction_encoding.n_features) %}
        sum += features{{ f // 4 }}[{{ f % 4 }}] * weights[{{ view_term.weights }}u + {{ f }}u * WIDTH + column];
        {% endfor %}
        view_terms[id.x * WIDTH + column] = sum;
    }
    {% endif %}
}
