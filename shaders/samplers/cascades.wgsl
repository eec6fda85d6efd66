// The samples of a model that has occupancy cascades. A range holds the marcher's cursor before a step and after it.
// The host declares the crop box of `Steps` as the constants CROP_ROWS, CROP_MIN and CROP_MAX.

override MAX_MARCHED: u32;
// These place the innermost cube of `Cascades`.
override CENTRE_X = 0.0;
override CENTRE_Y = 0.0;
override CENTRE_Z = 0.0;
override HALF_SIDE = 1.0;
// A queue of this many samples keeps the device busy.
override BUSY_ROWS: u32;
override ROWS_PER_NORMAL: u32;
const MAX_STRIDES = 16u;

var<private> span: Span;

// A few rays have ten times the samples of the others. Their strides grow as the others end, so they take few rounds.
fn stride() -> u32 {
    let n_strides = min(BUSY_ROWS, arrayLength(&samples) / select(1u, ROWS_PER_NORMAL, view.with_normals != 0u)) / (STRIDE * max(queue.progress.n_live_rays, 1u));
    return STRIDE * clamp(n_strides, 1u, MAX_STRIDES);
}

fn span_in_cube(world_origin: vec3f, world_direction: vec3f) -> Span {
    let per_t = length(world_direction) / HALF_SIDE;
    let origin = (world_origin - vec3f(CENTRE_X, CENTRE_Y, CENTRE_Z)) / HALF_SIDE;
    let direction = normalize(world_direction);
    let to_centre = select(-origin, origin, direction < vec3f());
    let per_unit = 1.0 / max(abs(direction), vec3f(1e-9));
    let entries = (to_centre - REACH) * per_unit;
    let exits = (to_centre + REACH) * per_unit;
    let start = max(max(entries.x, entries.y), max(entries.z, view.near * per_t));
    let end = min(min(exits.x, exits.y), min(exits.z, view.far * per_t));
    return Span(origin, start + 0.5 * view.step, direction, select(0.0, end, start < 1e5));
}

fn span_in_crop(origin: vec3f, direction: vec3f) -> Span {
    let turned = direction * CROP_ROWS;
    let along = select(max(turned, vec3f(1e-9)), min(turned, vec3f(-1e-9)), turned < vec3f());
    let low = (CROP_MIN - origin * CROP_ROWS) / along;
    let high = (CROP_MAX - origin * CROP_ROWS) / along;
    let entries = min(low, high);
    let exits = max(low, high);
    let entry = max(max(entries.x, entries.y), max(entries.z, view.near));
    let end = min(min(exits.x, exits.y), min(exits.z, view.far));
    let start = select(number_at(entry + 1e-6) + 0.5, entry + 0.5 * step_at(entry), IS_SUMMED);
    return Span(origin, start, direction, select(0.0, end, end < 4e6 * step_at(entry)));
}

fn begin(ray: DeviceRay, index: u32) {
    if IS_DOUBLING {
        span = span_in_cube(ray.origin, ray.direction);
    } else {
        span = span_in_crop(ray.origin, ray.direction);
    }
}

fn next_range(ray: DeviceRay, cursor: ptr<function, u32>, n_earlier: u32) -> SampleRange {
    if n_earlier >= MAX_MARCHED {
        return SampleRange();
    }
    return march(span, view.step, cursor);
}

fn sample_of(ray: DeviceRay, range: SampleRange) -> Sample {
    let distance = distance_at(span, view.step, range.first);
    let point = span.origin + distance * span.direction;
    let delta = length_of(span, view.step, range, distance);
    if IS_DOUBLING {
        return Sample(to_unit_cube(point), distance * HALF_SIDE / length(ray.direction), vec3f(), delta);
    }
    let warped = warp(point);
    return Sample(warped.xyz, distance, vec3f(), warped.w * delta);
}

// These samples are points.
fn write_footprint(slot: u32, ray: DeviceRay, range: SampleRange) {}
