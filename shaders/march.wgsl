// Advances each live ray by up to STRIDE samples that are worth evaluating, and appends them to
// one dense queue. A thread owns a ray. The queue's order varies, and no result depends on it.

{% include "common/layout.wgsl" %}

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage, read_write> rays: array<Ray>;
@group(0) @binding(2) var<storage> t: array<f32>;
@group(0) @binding(3) var<storage> grid: array<u32>;
@group(0) @binding(4) var<storage, read_write> counts: Counts;
@group(0) @binding(5) var<storage, read_write> samples: array<Sample>;
@group(0) @binding(6) var<storage, read_write> sample_indices: array<u32>;

{% include "common/grid.wgsl" %}

const STRIDE = {{ stride }}u;
const N_SAMPLES = {{ level.n_samples }}u;
const N_INTERVALS = N_SAMPLES - {{ 1 if is_nerf else 0 }}u;
// NeRF's last sample stands for everything behind it.
const LAST_GAP = 1e10;

var<private> ray_index: u32;

fn edge(index: u32) -> f32 {
    return t[min(index, N_INTERVALS) * view.n_rays + ray_index];
}

fn is_skipped(ray: Ray, index: u32) -> bool {
    let at = {% if is_nerf %}edge(index){% else %}0.5 * (edge(index) + edge(index + 1u)){% endif %};
    return view.skipping.use_grid != 0u && !occupied((ray.origin + at * ray.direction) / view.grid_extent);
}

// mip-NeRF's approximation of the frustum from `t0` to `t1`.
fn gaussian(ray: Ray, t0: f32, t1: f32, delta: f32) -> Sample {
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

// One sample for those from `first` up to `end`: of average width, and in the middle of them.
fn merged(ray: Ray, first: u32, end: u32) -> Sample {
    let span = select(edge(end) - edge(first), LAST_GAP, end > N_INTERVALS);
    let inset = select(0.5 * (span - span / f32(end - first)), 0.0, end == first + 1u);
    let delta = span * length(ray.direction);
    {% if is_nerf %}
    let at = edge(first) + inset;
    return Sample(ray.origin + at * ray.direction, at, vec3f(), delta);
    {% else %}
    return gaussian(ray, edge(first) + inset, edge(end) - inset, delta);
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
    var runs: array<vec2u, STRIDE>;
    var n_runs = 0u;
    while n_runs < STRIDE && cursor < N_SAMPLES {
        let first = cursor;
        cursor++;
        if is_skipped(ray, first) {
            continue;
        }
        {% if level.is_last %}
        while cursor < N_INTERVALS && edge(cursor + 1u) - edge(first) < view.skipping.merge_span {
            cursor++;
        }
        {% endif %}
        runs[n_runs] = vec2u(first, cursor);
        n_runs++;
    }

    rays[id.x].cursor = cursor;
    rays[id.x].n_entries = n_runs;
    if n_runs > 0u {
        let first_slot = atomicAdd(&counts.n_pushed, n_runs);
        rays[id.x].first_entry = first_slot;
        for (var i = 0u; i < n_runs; i++) {
            samples[first_slot + i] = merged(ray, runs[i].x, runs[i].y);
            sample_indices[first_slot + i] = runs[i].x;
        }
    }
}
