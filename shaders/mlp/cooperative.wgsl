// A whole chain of layers in one dispatch, on cooperative matrices: f16 products, f32 sums.
// A workgroup owns ROWS samples, whose inputs stay in workgroup memory. Each of four subgroups keeps
// every fourth column of tiles in registers; any further subgroups repeat their work. Tiles have no
// element access, so bias and ReLU are applied on the way back through `staged`.

enable wgpu_cooperative_matrix;
{% include "mlp/bindings.wgsl" %}
{% set side = matrix_side %}
{% set matrix = "coop_mat" ~ side ~ "x" ~ side %}

const SIDE = {{ side }}u;
const ROWS = {{ rows }}u;
const THREADS = {{ threads }}u;
// A row is the hidden units, then the encoded position.
const ENCODED_AT = {{ max_width }}u;
const PITCH = ENCODED_AT + {{ n_encoded }}u;
const STRIP = 4u * SIDE;

var<workgroup> inputs: array<f16, ROWS * PITCH>;
var<workgroup> staged: array<f32, ROWS * STRIP>;

fn put(at: u32, value: vec4f) {
    let x = narrow(value);
    {% for i in range(4) %}
    inputs[at + {{ i }}u] = x[{{ i }}];
    {% endfor %}
}

fn fetch(first_row: u32, index: u32, source: u32, destination: u32, n_vectors: u32) {
    for (var i = index; i < ROWS * n_vectors; i += THREADS) {
        let row = i / n_vectors;
        put(row * PITCH + destination + i % n_vectors * 4u, activations[row_start(first_row + row) + source + i % n_vectors]);
    }
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_index) index: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let first_row = group.x * ROWS;
    let own = subgroup % 4u * SIDE;
    fetch(first_row, index, 0u, ENCODED_AT, {{ n_encoded // 4 }}u);
    {% if layers[0].n_hidden %}
    fetch(first_row, index, places[0].input, 0u, {{ layers[0].n_hidden // 4 }}u);
    {% endif %}
    workgroupBarrier();

    {% for run in runs %}
    {% set layer = run.layer %}
    for (var depth = {{ run.first }}u; depth < {{ run.end }}u; depth++) {
        let place = places[depth];
        let n_hidden = N_HIDDEN[depth];
        const WIDTH = {{ layer.n_outputs }}u;
        {% set strips = (layer.n_outputs + 4 * side - 1) // (4 * side) %}
        {% for r in range(rows // side) %}{% for c in range(strips) %}
        var sum{{ r }}_{{ c }} = {{ matrix }}<f32, C>();
        {% endfor %}{% endfor %}
        for (var k = 0u; k < n_hidden + N_ENCODED[depth]; k += SIDE) {
            let at = select(k, k + ENCODED_AT - n_hidden, k >= n_hidden);
            {% for r in range(rows // side) %}
            let x{{ r }} = coopLoadT<{{ matrix }}<f16, A>>(&inputs[{{ r }}u * SIDE * PITCH + at], PITCH);
            {% endfor %}
            {% for c in range(strips) %}
            let w{{ c }} = coopLoadT<{{ matrix }}<f16, B>>(
                &weights[4u * place.weights + k * WIDTH + min({{ c }}u * STRIP + own, WIDTH - SIDE)], WIDTH);
            {% for r in range(rows // side) %}
            sum{{ r }}_{{ c }} = coopMultiplyAdd(x{{ r }}, w{{ c }}, sum{{ r }}_{{ c }});
            {% endfor %}
            {% endfor %}
        }

        {% for c in range(strips) %}
        {% for r in range(rows // side) %}
        coopStoreT(sum{{ r }}_{{ c }}, &staged[{{ r }}u * SIDE * STRIP + own], STRIP);
        {% endfor %}
        workgroupBarrier();
        for (var i = 4u * index; i < ROWS * STRIP; i += 4u * THREADS) {
            let row = i / STRIP;
            let column = {{ c }}u * STRIP + i % STRIP;
            if column < {{ "WIDTH" if layer.relu else "4u" }} {
                let sum = vec4f(staged[i], staged[i + 1u], staged[i + 2u], staged[i + 3u]);
                let value = {{ "relu" if layer.relu }}(sum + {{ bias(layer, "first_row + row", "column / 4u") }});
                put(row * PITCH + column, value);
                {% if run.has_kept %}
                if IS_KEPT[depth] == 1u && first_row + row < counts.n_rows {
                    activations[row_start(first_row + row) + place.output + column / 4u] = value;
                }
                {% endif %}
            }
        }
        workgroupBarrier();
        {% endfor %}
    }
    {% endfor %}
}
