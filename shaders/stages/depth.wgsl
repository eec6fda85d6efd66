// Gives the rays of a proposal the depths that its programs do, from the weights of the last level. The mean is
// geometric, because the last interval reaches so far that it would swamp an arithmetic one. A thread owns a ray.

@group(0) @binding(0) var<uniform> view: ViewParams;
@group(0) @binding(1) var<storage> t: array<f32>;
@group(0) @binding(2) var<storage> sample_weights: array<f32>;
@group(0) @binding(3) var<storage, read_write> sums: array<RaySum>;

override N_SAMPLES: u32;
override NORMALISES_MEDIAN: bool;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= view.n_rays {
        return;
    }
    var sum = sums[id.x];
    let half = 0.5 * select(1.0, sum.opacity, NORMALISES_MEDIAN);
    let first = t_of_edge(t[id.x]);
    var start = first;
    var absorbed = 0.0;
    var logarithms = 0.0;
    for (var i = 0u; i < N_SAMPLES; i++) {
        let weight = sample_weights[i * view.n_rays + id.x];
        let end = t_of_edge(t[(i + 1u) * view.n_rays + id.x]);
        if absorbed < half && weight > 0.0 {
            sum.median_t = start + min((half - absorbed) / weight, 1.0) * (end - start);
        }
        logarithms += weight * log(max(0.5 * (start + end), 1e-30));
        start = end;
        absorbed += weight;
    }
    if absorbed < half {
        sum.median_t = start + (half - absorbed) / (1.0 - absorbed) * (view.far - start);
    }
    sum.weighted_t = sum.opacity * min(max(exp(logarithms / max(sum.opacity, 0x1p-23)), first), start);
    sums[id.x] = sum;
}
