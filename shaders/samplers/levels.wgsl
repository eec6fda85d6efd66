// The samples of one level of a hierarchical model. Fast sampling skips some of them, and merges others.

override N_SAMPLES: u32;
override N_INTERVALS: u32;
override FOLLOWS_OTHER: bool;
override IS_POINT: bool;
override HAS_RADIUS: bool;
override FILLS_WITH_LAST: bool;
override HAS_GRID: bool;
override INTEGRATES: bool;
// The last of a level's points stands for everything behind it.
const LAST_GAP = 1e10;

var<private> ray_index: u32;

fn edge(index: u32) -> f32 {
    return t_of_edge(t[min(index, N_INTERVALS) * view.n_rays + ray_index]);
}

fn is_skipped(ray: DeviceRay, index: u32) -> bool {
    let warped = warp(ray.origin + select(0.5 * (edge(index) + edge(index + 1u)), edge(index), IS_POINT) * ray.direction);
    let is_background = FILLS_WITH_LAST && index + 1u == N_SAMPLES;
    if !HAS_GRID || view.skipping.is_fast == 0u || is_background || (warped.w == 1.0 && occupied(warped.xyz)) {
        return false;
    }
    let gap = min(edge(index + 1u) - edge(index), edge(index) - edge(index - 1u));
    return !FOLLOWS_OTHER || index == 0u || index >= N_INTERVALS || gap >= DENSE_WIDTHS * view.skipping.merge_width;
}

// mip-NeRF's approximation of the frustum from `t0` to `t1`. A sample that has footprint vectors needs no variance.
fn gaussian(ray: DeviceRay, t0: f32, t1: f32, delta: f32) -> Sample {
    let frustum = moments(ray, t0, t1);
    let squares = ray.direction * ray.direction;
    let variance = frustum.y * squares + frustum.z * (1.0 - squares / max(dot(ray.direction, ray.direction), 1e-10));
    let warped = warp(ray.origin + frustum.x * ray.direction);
    return Sample(warped.xyz, 0.5 * (t0 + t1), select(vec3f(), variance, INTEGRATES && N_FOOTPRINT_VECTORS == 0u), delta * warped.w);
}

// The range's sample has the range's mean width. It is in the middle, or at the end of a long step.
fn sample_of(ray: DeviceRay, range: SampleRange) -> Sample {
    let span = select(edge(range.end) - edge(range.first), LAST_GAP, range.end > N_INTERVALS);
    let slack = select(span - span / f32(range.end - range.first), 0.0, range.end == range.first + 1u);
    let before = select(0.5 * slack, slack, takes_long_steps(ray));
    let t0 = edge(range.first) + before;
    let delta = span * length(ray.direction);
    let t1 = edge(range.end) - (slack - before);
    if HAS_RADIUS {
        return gaussian(ray, t0, t1, delta);
    }
    let at = select(0.5 * (t0 + t1), t0, IS_POINT);
    let warped = warp(ray.origin + at * ray.direction);
    return Sample(warped.xyz, at, vec3f(), delta * warped.w);
}

// Merging is decided round by round, so there the stride must not depend on the batch.
fn stride() -> u32 {
    return select(view.stride, STRIDE, merges());
}

fn begin(ray: DeviceRay, index: u32) {
    ray_index = index;
}

fn next_range(ray: DeviceRay, cursor: ptr<function, u32>, n_earlier: u32) -> SampleRange {
    while *cursor < N_SAMPLES && is_skipped(ray, *cursor) {
        *cursor += 1u;
    }
    let first = *cursor;
    *cursor = min(first + 1u, N_SAMPLES);
    let n_widths = select(min(inverseSqrt(max(ray.transmittance, 1e-9)), LONG_STEP_WIDTHS), LONG_STEP_WIDTHS, takes_long_steps(ray));
    while merges() && *cursor < N_INTERVALS && edge(*cursor + 1u) - edge(first) < n_widths * view.skipping.merge_width {
        *cursor += 1u;
    }
    return SampleRange(first, *cursor);
}
