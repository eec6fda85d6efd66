// One layer as a tiled matrix product, for GPUs, within WebGPU's default limits.
// A workgroup owns 64 samples by 16 * COLUMNS vectors of outputs, and stages 16 inputs at a time in
// workgroup memory. A thread keeps 8 samples by COLUMNS vectors in registers.

{% include "lpips/bindings.wgsl" if stencil is defined else "mlp/bindings.wgsl" %}
{% set layer = layers[0] %}

const WIDTH = {{ layer.n_outputs // 4 }}u;
const TILE_WIDTH = {{ 16 * columns }}u;

var<workgroup> inputs: array<array<vec4f, 4>, 64>;
var<workgroup> panel: array<array<vec4f, TILE_WIDTH>, 16>;

@compute @workgroup_size(16, 8)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_id) thread: vec3u,
    @builtin(local_invocation_index) index: u32,
) {
    read_queue();
    let place = places[0];
    let row = group.x * 64u + thread.y;
    // A thread's columns are 16 apart and its rows 8 apart, so that neighbouring threads read neighbours.
    {% for c in range(columns) %}
    let column{{ c }} = group.y * TILE_WIDTH + thread.x + {{ 16 * c }}u;
    let clamped{{ c }} = min(column{{ c }}, WIDTH - 1u);
    {% for r in range(8) %}
    var sum{{ r }}_{{ c }} = {{ bias(layer, "row + " ~ (8 * r) ~ "u", "clamped" ~ c) }};
    {% endfor %}
    {% endfor %}
    let loaded = vec2u(row_start(group.x * 64u + index / 4u), row_start(group.x * 64u + index / 4u + 32u));

    for (var k = 0u; k < {{ (layer.n_hidden + layer.n_encoded) // 4 }}u; k += 4u) {
        let at = {{ input(layer, "(k + index % 4u)") }};
        inputs[index / 4u][index % 4u] = activations[loaded.x + at];
        inputs[index / 4u + 32u][index % 4u] = activations[loaded.y + at];
        {% for j in [0, 8] %}{% for c in range(columns) %}
        panel[thread.y + {{ j }}u][thread.x + {{ 16 * c }}u] =
            weights[place.weights + (4u * k + thread.y + {{ j }}u) * WIDTH + clamped{{ c }}];
        {% endfor %}{% endfor %}
        workgroupBarrier();

        for (var step = 0u; step < 4u; step++) {
            {% for c in range(columns) %}{% for j in range(4) %}
            let w{{ j }}_{{ c }} = panel[4u * step + {{ j }}u][thread.x + {{ 16 * c }}u];
            {% endfor %}{% endfor %}
            {% for r in range(8) %}
            let x{{ r }} = inputs[thread.y + {{ 8 * r }}u][step];
            {% for c in range(columns) %}{% for j in range(4) %}
            sum{{ r }}_{{ c }} = fma(vec4f(x{{ r }}[{{ j }}]), w{{ j }}_{{ c }}, sum{{ r }}_{{ c }});
            {% endfor %}{% endfor %}
            {% endfor %}
        }
        workgroupBarrier();
    }

    {% for r in range(8) %}{% for c in range(columns) %}
    if row + {{ 8 * r }}u < n_rows && column{{ c }} < WIDTH {
        activations[{{ output("row_start(row + " ~ (8 * r) ~ "u)", "row + " ~ (8 * r) ~ "u") }} + column{{ c }}] = {{ "relu" if layer.relu }}(sum{{ r }}_{{ c }});
    }
    {% endfor %}{% endfor %}
}
