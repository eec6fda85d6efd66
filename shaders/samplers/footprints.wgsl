// The extent of a sample, for the encodings that need more of it than a variance along each axis.
// `Field::n_footprint_vectors` describes the vectors.

@group(0) @binding(8) var<storage, read_write> footprints: array<vec4f>;

override N_FOOTPRINT_VECTORS: u32;
override IS_CYLINDER: bool;
override IS_HEXAGON = false;
override SIGMA_SCALE = 0.0;
const SIN_60 = 0.8660254;
// The cosine and the sine of each point's angle: 60 degrees times 0, 2, 4, 3, 5 and 1.
const HEXAGON = array(vec2f(1.0, 0.0), vec2f(-0.5, SIN_60), vec2f(-0.5, -SIN_60), vec2f(-1.0, 0.0), vec2f(0.5, -SIN_60), vec2f(0.5, SIN_60));
// This is `3 / sqrt(7)`. It gives the points the frustum's variance along the ray.
const SPREAD = 1.1338934;

// The mean `t` of mip-NeRF's Gaussian for the frustum from `t0` to `t1`, and its variances along the ray and across it.
fn moments(ray: DeviceRay, t0: f32, t1: f32) -> vec3f {
    let middle = 0.5 * (t0 + t1);
    let h = 0.25 * (t1 - t0) * (t1 - t0);
    let r = ray.radius * ray.radius;
    let m = middle * middle;
    let ratio = select(h / max(3.0 * m + h, 1e-30), 0.0, IS_CYLINDER);
    let along = h / 3.0 - 4.0 / 15.0 * ratio * ratio * (12.0 * m - h);
    let across = select(r * (m / 4.0 + 5.0 / 12.0 * h - 4.0 / 15.0 * h * ratio), r / 4.0, IS_CYLINDER);
    return vec3f(middle + 2.0 * middle * ratio, along, across);
}

// The columns are two unit vectors at right angles to `direction` and to each other, as Zip-NeRF chooses them.
fn across(direction: vec3f) -> mat2x3f {
    let is_along_z = max(abs(direction.x), abs(direction.y)) < 0x1p-23;
    let first = cross(direction, select(vec3f(0.0, 0.0, 1.0), vec3f(1.0), is_along_z));
    return mat2x3f(normalize(first), normalize(cross(direction, first)));
}

fn write_axes(first: u32, ray: DeviceRay, t0: f32, t1: f32) {
    let gaussian = moments(ray, t0, t1);
    let mean = ray.origin + gaussian.x * ray.direction;
    let sideways = sqrt(gaussian.z) * across(ray.direction);
    footprints[first] = vec4f(contract_vector(mean, sqrt(gaussian.y) * ray.direction), 0.0);
    footprints[first + 1u] = vec4f(contract_vector(mean, sideways[0]), 0.0);
    footprints[first + 2u] = vec4f(contract_vector(mean, sideways[1]), 0.0);
}

// In every second interval, the points are in reverse order and turned by 30 degrees.
fn write_hexagon(first: u32, ray: DeviceRay, t0: f32, t1: f32, is_odd: bool) {
    let ratio = (t1 - t0) / max(t0 + t1, 1e-30);
    let step = 0.5 * (t1 - t0) / (3.0 + ratio * ratio);
    let squared = ratio * ratio - 1.0;
    let middle = (1.0 + ratio) * (1.0 + ratio) + 2.0;
    let reach = SPREAD * sqrt(squared * squared + 4.0);
    let turn = select(vec2f(1.0, 0.0), vec2f(SIN_60, 0.5), is_odd);
    let plane = across(ray.direction) * mat2x2f(turn, vec2f(-turn.y, turn.x));
    for (var i = 0u; i < 6u; i++) {
        let at = t0 + step * (middle + (0.4 * f32(i) - 1.0) * reach);
        let radius = 0.70710678 * ray.radius * at;
        let point = ray.origin + at * ray.direction + radius * (plane * HEXAGON[select(i, 5u - i, is_odd)]);
        footprints[first + i] = vec4f(to_domain(point), SIGMA_SCALE * radius * warp_scale(point));
    }
}

fn write_footprint(slot: u32, ray: DeviceRay, range: SampleRange) {
    if IS_HEXAGON {
        write_hexagon(slot * N_FOOTPRINT_VECTORS, ray, edge(range.first), edge(range.end), range.first % 2u == 1u);
    } else if N_FOOTPRINT_VECTORS > 0u {
        write_axes(slot * N_FOOTPRINT_VECTORS, ray, edge(range.first), edge(range.end));
    }
}
