// Advances each live ray by up to STRIDE samples that are worth evaluating, and appends them to
// one dense queue. A thread owns a ray. The queue's order varies, and no result depends on it.

{% include "common/layout.wgsl" %}

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage, read_write> rays: array<DeviceRay>;
@group(0) @binding(2) var<storage> t: array<f32>;
@group(0) @binding(3) var<storage> grid: array<u32>;
@group(0) @binding(4) var<storage, read_write> counts: Counts;
@group(0) @binding(5) var<storage, read_write> samples: array<Sample>;
@group(0) @binding(6) var<storage, read_write> sample_runs: array<SampleRange>;

{% include "common/grid.wgsl" %}
{% include "common/scouting.wgsl" %}

const N_SAMPLES = {{ level.n_samples }}u;
const N_INTERVALS = N_SAMPLES - {{ 1 if is_nerf else 0 }}u;
// NeRF's last sample stands for everything behind it.
const LAST_GAP = 1e10;

var<private> ray_index: u32;

fn edge(index: u32) -> f32 {
    return t[min(index, N_INTERVALS) * view.n_rays + ray_index];
}

fn is_skipped(ray: DeviceRay, index: u32) -> bool {
    let at = {% if is_nerf %}edge(index){% else %}0.5 * (edge(index) + edge(index + 1u)){% endif %};
    if view.skipping.use_grid == 0u || occupied((ray.origin + at * ray.direction) / view.grid_extent) {
        return false;
    }
    {% if level.follows_other %}
    let gap = min(edge(index + 1u) - edge(index), edge(index) - edge(index - 1u));
    return index == 0u || index >= N_INTERVALS || gap >= CROWDED_SPANS * view.skipping.merge_span;
    {% else %}
    return true;
    {% endif %}
}

// mip-NeRF's approximation of the frustum from `t0` to `t1`.
fn gaussian(ray: DeviceRay, t0: f32, t1: f32, delta: f32) -> Sample {
    let middle = 0.5 * (t0 + t1);
    let h = 0.25 * (t1 - t0) * (t1 - t0);
    let r = ray.radius * ray.radius;
    {% if recipe.ray_shape == "cylinder" %}
    let t_mean = middle;
    let along = h / 3.0;
    let across = r / 4.0;
    {% else %}
    let m = middle * middle;
    let ratio = h / max(3.0 * m + h, 1e-30);
    let t_mean = middle + 2.0 * middle * ratio;
    let along = h / 3.0 - 4.0 / 15.0 * ratio * ratio * (12.0 * m - h);
    let across = r * (m / 4.0 + 5.0 / 12.0 * h - 4.0 / 15.0 * h * ratio);
    {% endif %}
    let squares = ray.direction * ray.direction;
    let variance = along * squares + across * (1.0 - squares / max(dot(ray.direction, ray.direction), 1e-10));
    return Sample(ray.origin + t_mean * ray.direction, middle, {{ "variance" if recipe.integrate else "vec3f()" }}, delta);
}

// A run's sample is of average width: in its middle, or at its end when scouting.
fn merged(ray: DeviceRay, run: SampleRange) -> Sample {
    let span = select(edge(run.end) - edge(run.first), LAST_GAP, run.end > N_INTERVALS);
    let slack = select(span - span / f32(run.end - run.first), 0.0, run.end == run.first + 1u);
    let before = select(0.5 * slack, slack, is_scouting(ray));
    let t0 = edge(run.first) + before;
    let delta = span * length(ray.direction);
    {% if is_nerf %}
    return Sample(ray.origin + t0 * ray.direction, t0, vec3f(), delta);
    {% else %}
    return gaussian(ray, t0, edge(run.end) - (slack - before), delta);
    {% endif %}
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= view.n_rays {
        return;
    }
    ray_index = id.x;
    let ray = rays[id.x];
    var cursor = select(ray.cursor, N_SAMPLES, ray.transmittance < view.skipping.min_transmittance);
    let n_spans = select(min(inverseSqrt(max(ray.transmittance, 1e-9)), SCOUT_SPANS), SCOUT_SPANS, is_scouting(ray));
    var runs: array<SampleRange, STRIDE>;
    var n_runs = 0u;
    while n_runs < STRIDE && cursor < N_SAMPLES {
        let first = cursor;
        cursor++;
        if is_skipped(ray, first) {
            continue;
        }
        while merges() && cursor < N_INTERVALS && edge(cursor + 1u) - edge(first) < n_spans * view.skipping.merge_span {
            cursor++;
        }
        runs[n_runs] = SampleRange(first, cursor);
        n_runs++;
    }

    rays[id.x].cursor = cursor;
    rays[id.x].n_entries = n_runs;
    if n_runs > 0u {
        let first_slot = atomicAdd(&counts.n_pushed, n_runs);
        rays[id.x].first_entry = first_slot;
        for (var i = 0u; i < n_runs; i++) {
            samples[first_slot + i] = merged(ray, runs[i]);
            sample_runs[first_slot + i] = runs[i];
        }
    }
}
