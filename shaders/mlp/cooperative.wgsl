// A sample's encoding and a whole chain of layers in one dispatch, on cooperative matrices: f16 products, f32 sums.
// A workgroup owns ROWS samples, whose inputs stay in workgroup memory. Each of four subgroups keeps every fourth
// column of tiles in registers. Tiles have no element access, so bias and ReLU are applied on the way back through
// `staged`.
//
// Inputs and weights are stored tile by tile, and within a tile along the sum. A thread then loads its part whole, and
// the compiler can see that it is aligned, because bounds are checked only on the tile's index.

enable wgpu_cooperative_matrix;
{% include "mlp/bindings.wgsl" %}
{% include "mlp/features.wgsl" %}
{% set side = matrix_side %}
{% set matrix = "coop_mat" ~ side ~ "x" ~ side %}

const SIDE = {{ side }}u;
const ROWS = {{ rows }}u;
const THREADS = {{ threads }}u;
// A sample's inputs are the hidden units, then the encoded position.
const ENCODED_AT = {{ max_width }}u;
const TILES_PER_ROW = {{ pitch // side }}u;
const STRIP = 4u * SIDE;

alias Tile = array<f16, SIDE * SIDE>;

var<workgroup> inputs: array<array<Tile, TILES_PER_ROW>, ROWS / SIDE>;
var<workgroup> staged: array<f32, ROWS * STRIP>;

fn put(row: u32, vector: u32, value: vec4f) {
    let x = narrow(value);
    let at = row % SIDE * SIDE + vector % (SIDE / 4u) * 4u;
    {% for i in range(4) %}
    inputs[row / SIDE][vector / (SIDE / 4u)][at + {{ i }}u] = x[{{ i }}];
    {% endfor %}
}

// A driver that picks a smaller subgroup than the largest gives more than four, and the others only help with the
// stores. The branches on that are uniform within a subgroup, which naga's analysis cannot know.
@diagnostic(off, derivative_uniformity)
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_index) index: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
{{ leave_if_past_queue("group.x * ROWS") }}
    let first_row = group.x * ROWS;
    for (var i = index; i < ROWS * {{ (pitch - max_width) // 4 }}u; i += THREADS) {
        put(i % ROWS, ENCODED_AT / 4u + i / ROWS, features(first_row + i % ROWS, i / ROWS));
    }
    {% if layers[0].n_hidden %}
    const N_VECTORS = {{ layers[0].n_hidden // 4 }}u;
    for (var i = index; i < ROWS * N_VECTORS; i += THREADS) {
        let row = i / N_VECTORS;
        put(row, i % N_VECTORS, activations[row_start(first_row + row) + places[0].input + i % N_VECTORS]);
    }
    {% endif %}
    workgroupBarrier();

    {% for run in runs %}
    {% set layer = run.layer %}
    for (var depth = {{ run.first }}u; depth < {{ run.end }}u; depth++) {
        const WIDTH = {{ layer.n_outputs }}u;
        let place = places[depth];
        let n_hidden = N_HIDDEN[depth] / SIDE;
        let has_columns = subgroup < min(4u, {{ "WIDTH / SIDE" if layer.relu else "1u" }});
        {% set strips = (layer.n_outputs + 4 * side - 1) // (4 * side) if layer.relu else 1 %}
        {% for r in range(rows // side) %}{% for c in range(strips) %}
        var sum{{ r }}_{{ c }} = {{ matrix }}<f32, C>();
        {% endfor %}{% endfor %}
        let n_tiles = select(0u, n_hidden + N_ENCODED[depth] / SIDE, has_columns);
        for (var k = 0u; k < n_tiles; k++) {
            let at = select(k, k + ENCODED_AT / SIDE - n_hidden, k >= n_hidden);
            {% for r in range(rows // side) %}
            let x{{ r }} = coopLoadT<{{ matrix }}<f16, A>>(&inputs[{{ r }}][at][0], SIDE);
            {% endfor %}
            let first = place.weights + k * (WIDTH / SIDE);
            {% for c in range(strips) %}
            let w{{ c }} = coopLoad<{{ matrix }}<f16, B>>(
                &weights[first + min({{ 4 * c }}u + subgroup, WIDTH / SIDE - 1u)][0], SIDE);
            {% for r in range(rows // side) %}
            sum{{ r }}_{{ c }} = coopMultiplyAdd(x{{ r }}, w{{ c }}, sum{{ r }}_{{ c }});
            {% endfor %}
            {% endfor %}
        }

        {% for c in range(strips) %}
        if has_columns {
            {% for r in range(rows // side) %}
            coopStoreT(sum{{ r }}_{{ c }}, &staged[{{ r }}u * SIDE * STRIP + subgroup % 4u * SIDE], STRIP);
            {% endfor %}
        }
        workgroupBarrier();
        for (var i = index; i < ROWS * STRIP / 4u; i += THREADS) {
            let row = i / (STRIP / 4u);
            let vector = {{ c }}u * STRIP / 4u + i % (STRIP / 4u);
            if vector < {{ "WIDTH / 4u" if layer.relu else "1u" }} {
                let sum = vec4f(staged[4u * i], staged[4u * i + 1u], staged[4u * i + 2u], staged[4u * i + 3u]);
                let value = {{ "relu" if layer.relu }}(sum + {{ bias(layer, "first_row + row", "vector") }});
                {% if layer.relu %}
                put(row, vector, value);
                {% endif %}
                {% if run.has_kept %}
                if IS_KEPT[depth] == 1u && first_row + row < n_rows {
                    activations[row_start(first_row + row) + place.output + vector] = value;
                }
                {% endif %}
            }
        }
        workgroupBarrier();
        {% endfor %}
    }
    {% endfor %}
}
