// Turns a level's weights into the histogram from which a proposal draws the next level: it dilates and anneals them.
// A thread owns a ray.

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage> t: array<f32>;
@group(0) @binding(2) var<storage, read_write> sample_weights: array<f32>;
@group(0) @binding(3) var<storage, read_write> bin_edges: array<f32>;
@group(0) @binding(4) var<storage, read_write> bin_weights: array<f32>;

override N_WEIGHTS: u32;
override N_NEXT_WEIGHTS: u32;
override N_BINS: u32;
override DILATION: f32;
override PADDING: f32;
override MIN_WEIGHT: f32;
const LEAST_DIVISOR = 0x1p-46;
// No edge lies this far out.
const NO_EDGE = 1e30;

var<private> ray_index: u32;

fn at(index: u32) -> u32 {
    return index * view.n_rays + ray_index;
}

fn edge(index: u32) -> f32 {
    return t[at(min(index, N_WEIGHTS))];
}

// Takes the least of the next edge, the next start of a widened interval, and the next end of one.
fn take_least(taken: ptr<function, vec3u>) -> f32 {
    let next = vec3f(edge(taken.x), edge(taken.y) - DILATION, edge(taken.z + 1u) + DILATION);
    let left = select(vec3f(NO_EDGE), next, *taken < N_WEIGHTS + vec3u(1u, 0u, 0u));
    let least = min(left.x, min(left.y, left.z));
    *taken += select(select(vec3u(0u, 0u, 1u), vec3u(0u, 1u, 0u), left.y == least), vec3u(1u, 0u, 0u), left.x == least);
    return saturate(least);
}

// Gives each bin the greatest weight per width among the widened intervals that cover it, and returns the sum of the
// bins. The first and the last count in that sum, and are dropped. src/backend/cpu/stages/histogram.rs explains `split`.
fn dilate() -> f32 {
    for (var i = 0u; i < N_WEIGHTS; i++) {
        sample_weights[at(i)] /= max(edge(i + 1u) - edge(i), LEAST_DIVISOR);
    }
    var taken = vec3u();
    var start = take_least(&taken);
    var first = 0u;
    var split = 0u;
    var end = 0u;
    var newer = 0.0;
    var total = 0.0;
    for (var bin = 0u; bin < N_BINS + 2u; bin++) {
        for (; end < N_WEIGHTS && edge(end) - DILATION <= start; end++) {
            newer = max(newer, sample_weights[at(end)]);
        }
        while first < end && edge(first + 1u) + DILATION <= start {
            first++;
        }
        if first >= split {
            for (var i = end; i > first + 1u; i--) {
                sample_weights[at(i - 2u)] = max(sample_weights[at(i - 2u)], sample_weights[at(i - 1u)]);
            }
            split = end;
            newer = 0.0;
        }
        let next = take_least(&taken);
        let weight = select(0.0, max(newer, sample_weights[at(min(first, N_WEIGHTS - 1u))]) * (next - start), first < end);
        if bin <= N_BINS {
            bin_edges[at(bin)] = next;
        }
        if bin > 0u && bin <= N_BINS {
            bin_weights[at(bin - 1u)] = weight;
        }
        total += weight;
        start = next;
    }
    return max(total, LEAST_DIVISOR);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= view.n_rays {
        return;
    }
    ray_index = id.x;
    var total = 1.0;
    if DILATION > 0.0 {
        total = dilate();
    } else {
        bin_edges[at(0u)] = edge(0u);
        for (var i = 0u; i < N_WEIGHTS; i++) {
            bin_edges[at(i + 1u)] = edge(i + 1u);
            bin_weights[at(i)] = sample_weights[at(i)];
        }
    }
    for (var i = 0u; i < N_BINS; i++) {
        let padded = select(0.0, max(bin_weights[at(i)] / total + PADDING, MIN_WEIGHT), bin_edges[at(i + 1u)] > bin_edges[at(i)]);
        bin_weights[at(i)] = select(padded, pow(max(padded, 0x1p-126), view.anneal), padded > 0.0 && view.anneal != 1.0);
    }
    // A skipped sample's weight is never written.
    for (var i = 0u; i < N_NEXT_WEIGHTS; i++) {
        sample_weights[at(i)] = 0.0;
    }
}
