// Makes each pixel's ray, its view term and its first level's `t`. A thread owns a ray.
// Per-ray arrays are `[index][ray]` here and in later stages, so that neighbouring threads read neighbours.

// `view` is not a uniform, because the lens's branch depends on it alone. Mesa 22's lavapipe would compile the shader
// again at every dispatch with that value inlined, and keep each copy until the pipeline is destroyed.
@group(0) @binding(0) var<storage> view: ViewParams;
@group(0) @binding(1) var<storage> pixels: array<vec2u>;
@group(0) @binding(2) var<storage, read_write> rays: array<DeviceRay>;
@group(0) @binding(3) var<storage, read_write> sums: array<RaySum>;
@group(0) @binding(4) var<storage, read_write> t: array<f32>;
const PARAMETERS_BINDING = 5;
@group(0) @binding(6) var<storage, read_write> view_terms: array<vec4f>;
@group(0) @binding(7) var<storage, read_write> queue: Queue;

override IS_NDC: bool;
override VIEW_IS_UNIT: bool;
override VIEW_IS_IN_NDC: bool;
override HAS_RADIUS = false;
override RADIUS_BY_AREA: bool;
override RADIUS_BY_MEAN: bool;
override N_EDGES: u32;
// A disc of this radius has the same variance as a square pixel of side 1.
const RADIUS_PER_PIXEL = 0.57735026;

fn through(pixel: vec2i) -> vec3f {
    return view.camera.rotation * camera_direction(view.camera, pixel);
}

// The columns are the ray's origin and direction in NDC.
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

// What moves from one pixel's ray to the next: the origin in NDC, and otherwise the direction.
fn moving_part(pixel: vec2i) -> vec3f {
    let direction = through(pixel);
    return select(select(direction, normalize(direction), view.is_unit != 0u), to_ndc(direction)[0], IS_NDC);
}

fn pixel_spacing(pixel: vec2i) -> f32 {
    if RADIUS_BY_MEAN {
        let own = moving_part(pixel);
        return 0.5 * (distance(own, moving_part(pixel + vec2i(1, 0))) + distance(own, moving_part(pixel + vec2i(0, 1))));
    }
    // The last row and column take the spacing from two before them, as mip-NeRF does.
    let before = select(pixel, pixel - 2, pixel + 1 == vec2i(view.camera.size));
    let top = vec2i(pixel.x, before.y);
    if IS_NDC {
        return 0.5 * (ndc_spacing(top, vec2i(0, 1)) + ndc_spacing(vec2i(before.x, pixel.y), vec2i(1, 0)));
    }
    let down = camera_direction(view.camera, top) - camera_direction(view.camera, top + vec2i(0, 1));
    return length(view.camera.rotation * down) / select(1.0, length(through(pixel)), view.is_unit != 0u);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= view.n_rays {
        return;
    }
    let pixel = vec2i(pixels[id.x]);
    let direction = select(through(pixel), normalize(through(pixel)), view.is_unit != 0u);
    var ray = DeviceRay(view.camera.origin, 0.0, direction, 0u, 1.0, 0.0, 0u, 0u, 0u, 0u, 0u);
    if IS_NDC {
        let mapped = to_ndc(direction);
        ray.origin = mapped[0];
        ray.direction = mapped[1];
    }
    if HAS_RADIUS && RADIUS_BY_AREA {
        let across = distance(normalize(direction), normalize(through(pixel + vec2i(1, 0))));
        ray.radius = sqrt(across * distance(normalize(direction), normalize(through(pixel + vec2i(0, 1)))) / 3.14159265);
    } else if HAS_RADIUS {
        ray.radius = pixel_spacing(pixel) * RADIUS_PER_PIXEL;
    }
    rays[id.x] = ray;
    sums[id.x] = RaySum();
    keep_live(id.x);

    for (var i = 0u; i < N_EDGES; i++) {
        let n = max(N_EDGES, 2u) - 1u;
        var edge = between(view.near, view.far, f32(i) / f32(n));
        if IS_PROPOSAL {
            let after = min(max(i, 1u), n - 1u);
            edge = edge_around(vec2f(quantile(after - 1u, n), quantile(after, n)), i, n);
        }
        t[i * view.n_rays + id.x] = edge;
    }
    write_view_term(id.x, select(select(direction, ray.direction, VIEW_IS_IN_NDC), normalize(direction), VIEW_IS_UNIT));
}
