// SSIM under a separable window of up to 11 x 11, and the squared error.
//
// Moments are taken about the means, and rows are combined by the law of total variance. So nothing
// cancels in flat regions, and the bounds that the reference enforces by clipping hold by themselves.

{% include "filters/bindings.wgsl" %}

const C1 = 0.01 * 0.01;

// Defines both means, both variances and the covariance of `a0`, `b0` ... `a10`, `b10`.
{% macro moments() %}
    var mean_a = vec3f();
    var mean_b = vec3f();
    {% for i in range(11) %}
    let w{{ i }} = params.window[{{ i // 4 }}][{{ i % 4 }}];
    mean_a += w{{ i }} * a{{ i }};
    mean_b += w{{ i }} * b{{ i }};
    {% endfor %}
    var aa = vec3f();
    var bb = vec3f();
    var ab = vec3f();
    {% for i in range(11) %}
    aa += w{{ i }} * (a{{ i }} - mean_a) * (a{{ i }} - mean_a);
    bb += w{{ i }} * (b{{ i }} - mean_b) * (b{{ i }} - mean_b);
    ab += w{{ i }} * (a{{ i }} - mean_a) * (b{{ i }} - mean_b);
    {% endfor %}
{% endmacro %}

@compute @workgroup_size(64)
fn first_pass(@builtin(global_invocation_id) id: vec3u) {
    let plane = params.size.x * padded_size().y;
    if id.x >= plane {
        return;
    }
    let start = padded_index(position(id.x, params.size.x));
    {% for i in range(11) %}
    let a{{ i }} = input_triple(start + {{ i }}u);
    let b{{ i }} = input_triple(start + {{ i }}u + n_pixels(padded_size()));
    {% endfor %}
    {{ moments() }}
    // Only the sum of the two variances is ever needed.
    set_intermediate(id.x, mean_a);
    set_intermediate(id.x + plane, mean_b);
    set_intermediate(id.x + 2u * plane, aa + bb);
    set_intermediate(id.x + 3u * plane, ab);
}

@compute @workgroup_size(64)
fn last_pass(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n_pixels(params.size) {
        return;
    }
    let plane = params.size.x * padded_size().y;
    {% for i in range(11) %}
    let row{{ i }} = id.x + {{ i }}u * params.size.x;
    let a{{ i }} = intermediate_triple(row{{ i }});
    let b{{ i }} = intermediate_triple(row{{ i }} + plane);
    {% endfor %}
    {{ moments() }}
    var variances = aa + bb;
    {% for i in range(11) %}
    variances += w{{ i }} * intermediate_triple(row{{ i }} + 2u * plane);
    ab += w{{ i }} * intermediate_triple(row{{ i }} + 3u * plane);
    {% endfor %}
    let above = (2.0 * mean_a * mean_b + C1) * (2.0 * ab + params.ssim_c2);
    set_output(id.x, above / ((mean_a * mean_a + mean_b * mean_b + C1) * (variances + params.ssim_c2)));

    let centre = padded_index(position(id.x, params.size.x) + HALO);
    let error = input_triple(centre) - input_triple(centre + n_pixels(padded_size()));
    set_output(id.x + n_pixels(params.size), error * error);
}
