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

@group(0) @binding(0) var<storage> queue: QueueLengths;
@group(0) @binding(1) var<storage> colour_samples: array<ColourSample>;
@group(0) @binding(2) var<storage> view_terms: array<{{ "Pair" if is_shuffle else "vec4f" }}>;
@group(0) @binding(3) var<storage, read_write> activations: array<{{ "Pair" if is_shuffle else "vec4f" }}>;
{% if is_shuffle %}
const PARAMETERS_BINDING = 4;
{% else %}
// `biases` and `weights` are views of one buffer. Biases are always f32.
@group(0) @binding(4) var<storage> biases: array<vec4f>;
@group(0) @binding(5) var<storage> weights: array<{{ "Tile" if matrix_side else "vec4<Scalar>" }}>;
{% endif %}
// These are not constants, so that layers of one shape share a pipeline.
@group(0) @binding({{ 5 if is_shuffle else 6 }}) var<uniform> places: array<LayerPlace, {{ layers | length }}>;

{% for name in ["n_hidden", "n_encoded", "is_kept"] %}
const {{ name | upper }} = array({% for layer in layers %}{{ layer[name] | int }}u, {% endfor %});
{% endfor %}

// A kernel sets these first. On a software adapter, loading them for every row would be slow.
var<private> n_rows: u32;
var<private> slot_mask: u32;

// Given encodings fill 32 rows. A longer queue repeats them, so that a kernel can be timed in the least memory.
fn read_queue() {
    n_rows = {{ "queue.n_colours" if is_listed else "queue.n_rows" }};
    slot_mask = select(0xffffffffu, 31u, queue.is_given == 1u);
}

// A kernel takes the whole queue, or only the samples that are listed in `colour_samples`. Rows past the end repeat the
// last, so that only stores need a guard.
fn slot_of(row: u32) -> u32 {
    let last = min(row, n_rows - 1u);
    return {{ "colour_samples[last].slot" if is_listed else "last & slot_mask" }};
}

fn row_start(row: u32) -> u32 {
    return slot_of(row) * {{ row_vectors }}u;
}

fn view_term_start(row: u32) -> u32 {
    return colour_samples[min(row, n_rows - 1u)].ray * {{ n_view_terms // 4 }}u;
}

// A fused kernel is dispatched for every queued sample, and fewer may be listed.
{% macro leave_if_past_queue(first_row) %}
    if {{ first_row }} >= {{ "queue.n_colours" if is_listed else "queue.n_rows" }} {
        return;
    }
    read_queue();
{% endmacro %}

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

// Where the outputs of a row go, whose inputs are at `start`.
{% macro output(start, row) -%}
{{ start }} + place.output
{%- endmacro %}
