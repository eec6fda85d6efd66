// SSIM under a separable window of up to 11 x 11, and the squared error.
//
// Moments are taken about the means, and rows are combined by the law of total variance. So nothing
// cancels in flat regions, and the bounds that the reference enforces by clipping hold by themselves.

const C1 = 0.01 * 0.01;

struct Moments {
    mean_a: vec3f,
    mean_b: vec3f,
    // Only the sum of the two variances is ever needed.
    variances: vec3f,
    covariance: vec3f,
}

// The two images' values under the window.
var<private> a: array<vec3f, 11>;
var<private> b: array<vec3f, 11>;

fn tap(i: u32) -> f32 {
    return params.window[i / 4u][i % 4u];
}

fn moments() -> Moments {
    var m = Moments();
    for (var i = 0u; i < 11u; i++) {
        m.mean_a += tap(i) * a[i];
        m.mean_b += tap(i) * b[i];
    }
    var variance_b = vec3f();
    for (var i = 0u; i < 11u; i++) {
        m.variances += tap(i) * (a[i] - m.mean_a) * (a[i] - m.mean_a);
        variance_b += tap(i) * (b[i] - m.mean_b) * (b[i] - m.mean_b);
        m.covariance += tap(i) * (a[i] - m.mean_a) * (b[i] - m.mean_b);
    }
    m.variances += variance_b;
    return m;
}

@compute @workgroup_size(64)
fn first_pass(@builtin(global_invocation_id) id: vec3u) {
    let plane = params.size.x * padded_size().y;
    if id.x >= plane {
        return;
    }
    let start = padded_index(position(id.x, params.size.x));
    for (var i = 0u; i < 11u; i++) {
        a[i] = input_triple(start + i);
        b[i] = input_triple(start + i + n_pixels(padded_size()));
    }
    let m = moments();
    set_intermediate(id.x, m.mean_a);
    set_intermediate(id.x + plane, m.mean_b);
    set_intermediate(id.x + 2u * plane, m.variances);
    set_intermediate(id.x + 3u * plane, m.covariance);
}

@compute @workgroup_size(64)
fn last_pass(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n_pixels(params.size) {
        return;
    }
    let plane = params.size.x * padded_size().y;
    for (var i = 0u; i < 11u; i++) {
        a[i] = intermediate_triple(id.x + i * params.size.x);
        b[i] = intermediate_triple(id.x + i * params.size.x + plane);
    }
    var m = moments();
    for (var i = 0u; i < 11u; i++) {
        m.variances += tap(i) * intermediate_triple(id.x + i * params.size.x + 2u * plane);
        m.covariance += tap(i) * intermediate_triple(id.x + i * params.size.x + 3u * plane);
    }
    let above = (2.0 * m.mean_a * m.mean_b + C1) * (2.0 * m.covariance + params.ssim_c2);
    set_output(id.x, above / ((m.mean_a * m.mean_a + m.mean_b * m.mean_b + C1) * (m.variances + params.ssim_c2)));

    let centre = padded_index(position(id.x, params.size.x) + HALO);
    let error = input_triple(centre) - input_triple(centre + n_pixels(padded_size()));
    set_output(id.x + n_pixels(params.size), error * error);
}
