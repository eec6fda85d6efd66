// What every MLP kernel binds. The kernels are templates, because their sums must be unrolled into registers.
// A queued sample owns the row of `activations` at its slot: its
// encoded position, then the places that layers read from and write to.

{% if precision == "f16" %}
enable f16;
alias Scalar = f16;
{% else %}
alias Scalar = f32;
{% endif %}

{% include "common/layout.wgsl" %}

@group(0) @binding(0) var<storage, read_write> counts: Counts;
@group(0) @binding(1) var<storage> colour_samples: array<ColourSample>;
@group(0) @binding(2) var<storage> view_terms: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> activations: array<vec4f>;
// `biases` and `weights` are views of one buffer. Biases are always f32.
@group(0) @binding(4) var<storage> biases: array<vec4f>;
@group(0) @binding(5) var<storage> weights: array<{{ "Scalar" if matrix_side else "vec4<Scalar>" }}>;
// These are not constants, so that layers of one shape share a pipeline.
@group(0) @binding(6) var<uniform> places: array<LayerPlace, {{ layers | length }}>;

{% for name in ["n_hidden", "n_encoded", "is_kept"] %}
const {{ name | upper }} = array({% for layer in layers %}{{ layer[name] | int }}u, {% endfor %});
{% endfor %}

// Rows past the queue's end repeat its last, so that only stores need a guard.
fn row_start(row: u32) -> u32 {
    let last = min(row, counts.n_rows - 1u);
    return {{ "colour_samples[last].slot" if is_colour else "last" }} * {{ row_vectors }}u;
}

fn view_term_start(row: u32) -> u32 {
    return colour_samples[min(row, counts.n_rows - 1u)].ray * {{ n_view_terms // 4 }}u;
}

{% if precision == "f16" %}
fn narrow(x: vec4f) -> vec4h {
    return vec4h(clamp(x, vec4f(-65504.0), vec4f(65504.0)));
}
{% else %}
fn narrow(x: vec4f) -> vec4f {
    return x;
}
{% endif %}

// This is a select, because `max` would turn NaN into a number.
fn relu(x: vec4f) -> vec4f {
    return select(x, vec4f(), x < vec4f());
}

// What a layer's sums start from. Both macros need the layer's `place` in scope.
{% macro bias(layer, row, column) -%}
{% if layer.from_view_term %}view_terms[view_term_start({{ row }}) + {{ column }}]{% else %}biases[place.bias + {{ column }}]{% endif %}
{%- endmacro %}

// Where in a row the `k`-th four of a layer's inputs are.
{% macro input(layer, k) -%}
select({{ k }} + place.input, {{ k }} - {{ layer.n_hidden // 4 }}u, {{ k }} >= {{ layer.n_hidden // 4 }}u)
{%- endmacro %}
