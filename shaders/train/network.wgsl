// The networks over one sample's row, through the includer's `load`, `store` and `parameters`.
// A thread owns the sample, so there is no barrier, and all threads read the same weights.

{% include "hash/grid.wgsl" %}

// In vectors of four: where its input and output are in a row, their sizes, and where its weights start.
struct Layer {
    input: u32,
    n_inputs: u32,
    output: u32,
    n_outputs: u32,
    weights: u32,
}

{% for layer in layers %}
const LAYER{{ loop.index0 }} = Layer({{ layer | join("u, ") }}u);
{% endfor %}
const TABLE_AT = {{ table_at }}u;

fn entry(index: u32) -> Entry {
    return parameters[TABLE_AT + index];
}

fn run_layer(layer: Layer, has_relu: bool) {
    for (var column = 0u; column < layer.n_outputs; column += 4u) {
        {% for c in range(4) %}
        var sum{{ c }} = vec4f();
        {% endfor %}
        for (var k = 0u; k < layer.n_inputs; k++) {
            let x = load(layer.input + k);
            let first = layer.weights + 4u * k * layer.n_outputs + column;
            {% for j in range(4) %}{% for c in range(4) %}
            sum{{ c }} += x[{{ j }}] * parameters[first + {{ j }}u * layer.n_outputs + {{ c }}u];
            {% endfor %}{% endfor %}
        }
        // Not `max`, which would turn NaN into a number.
        {% for c in range(4) %}
        store(layer.output + column + {{ c }}u, select(sum{{ c }}, vec4f(), (sum{{ c }} < vec4f()) & vec4(has_relu)));
        {% endfor %}
    }
}

fn run_density(position: vec3f) {
    for (var level = 0u; level < LAYER0.n_inputs; level++) {
        store(LAYER0.input + level, interpolate(level, position));
    }
    run_layer(LAYER0, true);
    run_layer(LAYER1, false);
}

fn density(raw: f32) -> f32 {
    return exp(min(raw + {{ constants.density_bias }}, {{ max_exponent }}));
}
