// One layer, without barriers or workgroup memory, for software adapters. A thread owns ROWS
// samples by COLUMNS vectors of outputs; a workgroup is one SIMD register's worth of threads.
//
// On such adapters every load is a scalar loop over the lanes and costs about as much as twenty
// multiply-adds, so the block is as large as compile time allows.

{% include "lpips/bindings.wgsl" if stencil is defined else "mlp/bindings.wgsl" %}
{% set layer = layers[0] %}

const WIDTH = {{ layer.n_outputs // 4 }}u;

@compute @workgroup_size({{ threads }})
fn main(@builtin(global_invocation_id) id: vec3u) {
    read_queue();
    let place = places[0];
    let row = id.x * {{ rows }}u;
    let column = id.y * {{ columns }}u;
    {% for r in range(rows) %}
    let start{{ r }} = row_start(row + {{ r }}u);
    {% for c in range(columns) %}
    var sum{{ r }}_{{ c }} = {{ bias(layer, "row + " ~ r ~ "u", "column + " ~ c ~ "u") }};
    {% endfor %}
    {% endfor %}

    for (var k = 0u; k < {{ (layer.n_hidden + layer.n_encoded) // 4 }}u; k++) {
        let at = {{ input(layer, "k") }};
        let first = place.weights + 4u * k * WIDTH + column;
        {% for r in range(rows) %}
        let x{{ r }} = activations[start{{ r }} + at];
        {% endfor %}
        {% for c in range(columns) %}
        {
            {% for j in range(4) %}
            let w{{ j }} = weights[first + {{ j }}u * WIDTH + {{ c }}u];
            {% endfor %}
            {% for r in range(rows) %}
            sum{{ r }}_{{ c }} = sum{{ r }}_{{ c }}{% for j in range(4) %} + x{{ r }}[{{ j }}] * w{{ j }}{% endfor %};
            {% endfor %}
        }
        {% endfor %}
    }

    {% for r in range(rows) %}
    if row + {{ r }}u < n_rows {
        {% for c in range(columns) %}
        activations[{{ output("start" ~ r, "row + " ~ r ~ "u") }} + column + {{ c }}u] = {{ "relu" if layer.relu }}(sum{{ r }}_{{ c }});
        {% endfor %}
    }
    {% endfor %}
}
