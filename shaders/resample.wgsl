// Hierarchical sampling: the next level's `t` by inverting the CDF of this level's weights.
// A thread owns a ray. `u` ascends, so one walk along the CDF replaces the search and the sort.

{% include "common/layout.wgsl" %}

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage, read_write> rays: array<DeviceRay>;
@group(0) @binding(2) var<storage> t: array<f32>;
@group(0) @binding(3) var<storage, read_write> sample_weights: array<f32>;
@group(0) @binding(4) var<storage, read_write> next_t: array<f32>;

const N = {{ recipe.samples }}u;
// NeRF leaves out the first and the last weight.
const FIRST_BIN = {{ 1 if is_nerf else 0 }}u;
const LAST_BIN = N - 1u - FIRST_BIN;

struct Cdf {
    padding: f32,
    total: f32,
    bin: u32,
    low: f32,
    high: f32,
}

var<private> ray_index: u32;

fn at(index: u32) -> u32 {
    return index * view.n_rays + ray_index;
}

// Of the weights with `padding` added to each.
fn new_cdf(padding: f32) -> Cdf {
    var total = 0.0;
    for (var i = FIRST_BIN; i <= LAST_BIN; i++) {
        total += sample_weights[at(i)] + padding;
    }
    return Cdf(padding, total, FIRST_BIN, 0.0, (sample_weights[at(FIRST_BIN)] + padding) / total);
}

// Stops at the bin that holds `u`, or at the last.
fn seek(cdf: ptr<function, Cdf>, u: f32) {
    while cdf.high <= u && cdf.bin < LAST_BIN {
        cdf.bin++;
        cdf.low = cdf.high;
        cdf.high += (sample_weights[at(cdf.bin)] + cdf.padding) / cdf.total;
    }
}

{% if is_nerf %}
// Importance samples between the coarse points' midpoints, merged with those points.
fn resample() {
    const N_FINE = {{ recipe.fine_samples }}u;
    var cdf = new_cdf(1e-5);
    var n_merged = 0u;
    var previous = t[at(0u)];
    for (var i = 0u; i < N_FINE; i++) {
        let u = f32(i) / f32(max(N_FINE - 1u, 1u));
        seek(&cdf, u);
        let step = cdf.high - cdf.low;
        let fraction = select((u - cdf.low) / select(step, 1.0, step < 1e-5), 1.0, cdf.high <= u);
        let start = 0.5 * (t[at(cdf.bin - 1u)] + t[at(cdf.bin)]);
        let end = 0.5 * (t[at(cdf.bin)] + t[at(cdf.bin + 1u)]);
        previous = max(previous, start + fraction * (end - start));
        while n_merged < N && t[at(n_merged)] <= previous {
            next_t[at(i + n_merged)] = t[at(n_merged)];
            n_merged++;
        }
        next_t[at(i + n_merged)] = previous;
    }
    for (; n_merged < N; n_merged++) {
        next_t[at(N_FINE + n_merged)] = t[at(n_merged)];
    }
}
{% else %}
// New edges from the blurred and padded weights.
fn resample() {
    var before = sample_weights[at(0u)];
    var total = 0.0;
    for (var i = 0u; i < N; i++) {
        let weight = sample_weights[at(i)];
        let after = sample_weights[at(min(i + 1u, N - 1u))];
        let blurred = 0.5 * (max(before, weight) + max(weight, after)) + {{ recipe.resample_padding }};
        sample_weights[at(i)] = blurred;
        total += blurred;
        before = weight;
    }
    var cdf = new_cdf(max(1e-5 - total, 0.0) / f32(N));
    for (var i = 0u; i <= N; i++) {
        let u = f32(i) / f32(N) * (1.0 - 0x1p-23);
        seek(&cdf, u);
        let high = select(min(cdf.high, 1.0), 1.0, cdf.bin == LAST_BIN);
        let fraction = saturate((u - cdf.low) / max(high - cdf.low, 1e-30));
        next_t[at(i)] = t[at(cdf.bin)] + fraction * (t[at(cdf.bin + 1u)] - t[at(cdf.bin)]);
    }
}
{% endif %}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= view.n_rays {
        return;
    }
    ray_index = id.x;
    resample();
    rays[id.x].cursor = 0u;
    rays[id.x].transmittance = 1.0;
}
