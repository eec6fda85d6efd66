// Takes the place of mlp/bindings.wgsl, so that a one-layer MLP kernel computes a convolution. A sample is a position
// in one of the two images, and its inputs are read from its stencil where they lie.

{% include "lpips/layout.wgsl" %}

@group(0) @binding(0) var<uniform> places: array<LayerBand, 1>;
@group(0) @binding(1) var<storage, read_write> activations: array<vec4f>;
@group(0) @binding(2) var<storage> weights: array<vec4f>;

const STENCIL_ROW = {{ stencil.side * stencil.n_vectors }}u;

var<private> n_rows: u32;

fn read_queue() {
    n_rows = places[0].n_rows;
}

// Rows past the band's end repeat its last, so that only stores need a guard.
fn row_start(row: u32) -> u32 {
    return stencil_start(places[0], min(row, n_rows - 1u), {{ stencil.stride }}u, {{ stencil.n_vectors }}u);
}

// Inputs that only pad the weights repeat the last.
fn stencil_offset(k: u32, pitch: u32) -> u32 {
    let last = min(k, {{ stencil.side }}u * STENCIL_ROW - 1u);
    return last / STENCIL_ROW * 2u * pitch + last % STENCIL_ROW;
}

// This is a select, because `max` would turn NaN into a number.
fn relu(x: vec4f) -> vec4f {
    return select(x, vec4f(), x < vec4f());
}

{% macro bias(layer, row, column) -%}
weights[place.bias + {{ column }}]
{%- endmacro %}

{% macro input(layer, k) -%}
stencil_offset({{ k }}, place.input_pitch)
{%- endmacro %}

{% macro output(start, row) -%}
output_start(place, {{ row }}, WIDTH)
{%- endmacro %}
