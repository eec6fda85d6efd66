// A sample's encoding and a whole chain of layers in one dispatch. A workgroup owns ROWS samples, whose activations
// stay in workgroup memory. A thread keeps 8 samples by every LANES-th vector of outputs in registers, so a layer
// can overwrite its input. Weights come through the cache, and each is used for 8 samples.
//
// In f16, products are summed 16 at a time and those sums in f32.

{% include "mlp/bindings.wgsl" %}
{% include "mlp/features.wgsl" %}

const ROWS = {{ rows }}u;
const LANES = {{ lanes }}u;

// A first layer that takes only the encoding finds it here, as if it were hidden units.
var<workgroup> hidden: array<array<vec4<Scalar>, {{ pitch // 4 }}>, ROWS>;

// Adds `n_inputs` inputs, which `load` gives for row `{r}` and vector `k`, times the weights' rows from `first_row`.
{% macro accumulate(columns, first_row, n_inputs, load) %}
    for (var chunk = 0u; chunk < {{ n_inputs }} / 4u; chunk += 4u) {
        {% if precision == "f16" %}{% for r in range(8) %}{% for c in range(columns) %}
        var part{{ r }}_{{ c }} = vec4h();
        {% endfor %}{% endfor %}{% endif %}
        for (var k = chunk; k < chunk + 4u; k++) {
            {% for c in range(columns) %}{% for j in range(4) %}
            let w{{ j }}_{{ c }} = weights[place.weights + (4u * k + {{ first_row }} + {{ j }}u) * WIDTH + clamped{{ c }}];
            {% endfor %}{% endfor %}
            {% for r in range(8) %}
            let x{{ r }} = {{ load | replace("{r}", r | string) }};
            {% for c in range(columns) %}{% for j in range(4) %}
            {% set sum = ("part" if precision == "f16" else "sum") ~ r ~ "_" ~ c %}
            {{ sum }} = fma(vec4(x{{ r }}[{{ j }}]), w{{ j }}_{{ c }}, {{ sum }});
            {% endfor %}{% endfor %}
            {% endfor %}
        }
        {% if precision == "f16" %}{% for r in range(8) %}{% for c in range(columns) %}
        sum{{ r }}_{{ c }} += vec4f(part{{ r }}_{{ c }});
        {% endfor %}{% endfor %}{% endif %}
    }
{% endmacro %}

@compute @workgroup_size(LANES, ROWS / 8u)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_id) thread: vec3u,
    @builtin(local_invocation_index) index: u32,
) {
{{ leave_if_past_queue("group.x * ROWS") }}
    let row = 8u * thread.y;
    let queue_row = group.x * ROWS + row;
    {% for r in range(8) %}
    let start{{ r }} = row_start(queue_row + {{ r }}u);
    {% endfor %}
    {% if starts_from_encoding %}
    // Neighbouring threads look up the same level for neighbouring samples.
    for (var i = index; i < ROWS * {{ layers[0].n_hidden // 4 }}u; i += LANES * ROWS / 8u) {
        hidden[i % ROWS][i / ROWS] = narrow(features(group.x * ROWS + i % ROWS, i / ROWS));
    }
    {% if keeps_features %}
    storageBarrier();
    {% endif %}
    {% else %}
    for (var k = thread.x; k < {{ layers[0].n_hidden // 4 }}u; k += LANES) {
        {% for r in range(8) %}
        hidden[row + {{ r }}u][k] = narrow(activations[start{{ r }} + places[0].input + k]);
        {% endfor %}
    }
    {% endif %}
    workgroupBarrier();

    {% for run in runs[:-1] %}
    {% set layer = run.layer %}
    for (var depth = {{ run.first }}u; depth < {{ run.end }}u; depth++) {
        let place = places[depth];
        const WIDTH = {{ layer.n_outputs // 4 }}u;
        {% set columns = (layer.n_outputs + 4 * lanes - 1) // (4 * lanes) %}
        {% for c in range(columns) %}
        let clamped{{ c }} = min(thread.x + {{ lanes * c }}u, WIDTH - 1u);
        {% for r in range(8) %}
        var sum{{ r }}_{{ c }} = {{ bias(layer, "queue_row + " ~ r ~ "u", "clamped" ~ c) }};
        {% endfor %}
        {% endfor %}
        {{ accumulate(columns, "0u", "N_HIDDEN[depth]", "hidden[row + {r}u][k]") }}
        {% if run.has_encoded %}
        {{ accumulate(columns, "N_HIDDEN[depth]", "N_ENCODED[depth]", "narrow(activations[start{r} + k])") }}
        {% endif %}
        workgroupBarrier();
        {% for c in range(columns) %}
        if thread.x + {{ lanes * c }}u < WIDTH {
            {% for r in range(8) %}
            hidden[row + {{ r }}u][clamped{{ c }}] = narrow(relu(sum{{ r }}_{{ c }}));
            {% if run.has_kept %}
            if IS_KEPT[depth] == 1u && queue_row + {{ r }}u < n_rows {
                activations[start{{ r }} + place.output + clamped{{ c }}] = relu(sum{{ r }}_{{ c }});
            }
            {% endif %}
            {% endfor %}
        }
        {% endfor %}
        workgroupBarrier();
    }
    {% endfor %}

    // The last layer has one vector of outputs, so there a thread owns a sample.
    {% set layer = layers[-1] %}
    let own_row = group.x * ROWS + index;
    if index < ROWS && own_row < n_rows {
        const WIDTH = {{ layer.n_outputs // 4 }}u;
        let place = places[{{ layers | length - 1 }}];
        let start = row_start(own_row);
        var sum = {{ bias(layer, "own_row", "0u") }};
        for (var k = 0u; k < {{ (layer.n_hidden + layer.n_encoded) // 4 }}u; k++) {
            var x: vec4f;
            if k < {{ layer.n_hidden // 4 }}u {
                x = vec4f(hidden[index][k]);
            } else {
                x = activations[start + k - {{ layer.n_hidden // 4 }}u];
            }
            {% for j in range(4) %}
            sum += x[{{ j }}] * vec4f(weights[place.weights + (4u * k + {{ j }}u) * WIDTH]);
            {% endfor %}
        }
        activations[start + place.output] = sum;
    }
}
