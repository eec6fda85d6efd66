// Importance sampling: draws this level's `t` by inverting the CDF of the earlier level's weights.
// A thread owns a ray. `u` ascends, so one walk along the CDF replaces the search and the sort.
//
// For a proposal, `t` and `sample_weights` are the edges and the weights that `histogram.wgsl` has made.

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage, read_write> rays: array<DeviceRay>;
@group(0) @binding(2) var<storage> t: array<f32>;
@group(0) @binding(3) var<storage, read_write> sample_weights: array<f32>;
@group(0) @binding(4) var<storage, read_write> next_t: array<f32>;
@group(0) @binding(5) var<storage, read_write> queue: Queue;
@group(0) @binding(6) var<storage, read_write> sums: array<RaySum>;

// Whether an empty ray would get the samples of the level before, for the same network.
override REPEATS_LEVEL: bool;
override N_WEIGHTS: u32;
// The number of weights that this level will keep for the next.
override N_NEXT_WEIGHTS: u32;
override N_BINS: u32;
override N_DRAWN: u32;
override N_KEPT: u32;
override BLURS: bool;
override DRAWS_CENTRES: bool;
override PADDING: f32;
override IS_POINT: bool;
// Between points, a bin runs from one midpoint to the next, so the first and the last weight have none.
override FIRST_BIN = u32(IS_POINT);
override LAST_BIN = select(N_WEIGHTS, N_BINS, IS_PROPOSAL) - 1u - FIRST_BIN;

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

// `padding` is added to each weight.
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

// Inverts the CDF as NeRF's `sample_pdf` does.
fn draw_point(cdf: ptr<function, Cdf>, u: f32) -> f32 {
    seek(cdf, u);
    let step = cdf.high - cdf.low;
    let fraction = select((u - cdf.low) / select(step, 1.0, step < 1e-5), 1.0, cdf.high <= u);
    let start = 0.5 * (t[at(cdf.bin - 1u)] + t[at(cdf.bin)]);
    let end = 0.5 * (t[at(cdf.bin)] + t[at(cdf.bin + 1u)]);
    return start + fraction * (end - start);
}

// Inverts the CDF as mip-NeRF's `sorted_piecewise_constant_pdf` does.
fn draw_edge(cdf: ptr<function, Cdf>, u: f32) -> f32 {
    seek(cdf, u);
    let high = select(min(cdf.high, 1.0), 1.0, cdf.bin == LAST_BIN);
    let fraction = saturate((u - cdf.low) / max(high - cdf.low, 1e-30));
    let start = t[at(cdf.bin)];
    let end = t[at(cdf.bin + 1u)];
    return select(start + fraction * (end - start), between(start, end, fraction), IS_PIECEWISE && !IS_PROPOSAL);
}

// Blurs and pads the weights in place, and returns their sum.
fn prepare_weights() -> f32 {
    var before = sample_weights[at(0u)];
    var total = 0.0;
    for (var i = FIRST_BIN; i <= LAST_BIN; i++) {
        let weight = sample_weights[at(i)];
        let after = sample_weights[at(min(i + 1u, N_WEIGHTS - 1u))];
        let padded = select(weight, 0.5 * (max(before, weight) + max(weight, after)), BLURS) + PADDING;
        sample_weights[at(i)] = padded;
        total += padded;
        before = weight;
    }
    return total;
}

// If no bin has weight, the intervals get no width, and so the ray is empty.
fn draw_intervals() {
    let n = N_DRAWN - 1u;
    var cdf = new_cdf(0.0);
    var centres = vec2f(0.0, draw_edge(&cdf, quantile(0u, n)));
    for (var i = 0u; i <= n; i++) {
        // The first two edges share their centres, and so do the last two.
        if i != 1u && i != n {
            centres = vec2f(centres.y, max(centres.y, draw_edge(&cdf, quantile(max(i, 1u), n))));
        }
        next_t[at(i)] = select(0.0, edge_around(centres, i, n), cdf.total > 0.0);
    }
}

fn draw_samples() {
    var cdf = new_cdf(max(1e-5 - prepare_weights(), 0.0) / f32(LAST_BIN + 1u - FIRST_BIN));
    var n_merged = 0u;
    var drawn = t[at(0u)];
    for (var i = 0u; i < N_DRAWN; i++) {
        let u = select(f32(i) / f32(max(N_DRAWN - 1u, 1u)), (f32(i) + 0.5) / f32(N_DRAWN), DRAWS_CENTRES);
        if IS_POINT {
            drawn = max(drawn, draw_point(&cdf, u));
        } else {
            let edge = draw_edge(&cdf, u * select(1.0 - 0x1p-23, 1.0, DRAWS_CENTRES));
            drawn = select(edge, max(drawn, edge), IS_PIECEWISE);
        }
        while n_merged < N_KEPT && t[at(n_merged)] <= drawn {
            next_t[at(i + n_merged)] = t[at(n_merged)];
            n_merged++;
        }
        next_t[at(i + n_merged)] = drawn;
    }
    for (; n_merged < N_KEPT; n_merged++) {
        next_t[at(N_DRAWN + n_merged)] = t[at(n_merged)];
    }
    // A skipped sample's weight is never written.
    for (var i = 0u; i < N_NEXT_WEIGHTS; i++) {
        sample_weights[at(i)] = 0.0;
    }
}

// Takes the earlier level's weights for those of the last. They are too faint to need a colour.
fn keep_level() {
    var sum = sums[ray_index];
    for (var i = 0u; i < N_WEIGHTS; i++) {
        sum.median_t = 0.5 * (t[at(i)] + t[at(i + 1u)]);
        sum.opacity += sample_weights[at(i)];
        sum.weighted_t += sample_weights[at(i)] * sum.median_t;
    }
    sums[ray_index] = sum;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= view.n_rays {
        return;
    }
    ray_index = id.x;
    let max_repeated_opacity = min(view.skipping.min_weight, view.skipping.min_placing_transmittance);
    let is_finished = REPEATS_LEVEL && 1.0 - rays[id.x].transmittance < max_repeated_opacity;
    if is_finished {
        keep_level();
    } else if IS_PROPOSAL {
        draw_intervals();
    } else {
        draw_samples();
    }
    keep_live(id.x);
    rays[id.x].cursor = select(0u, N_WEIGHTS, is_finished);
    rays[id.x].transmittance = 1.0;
}
