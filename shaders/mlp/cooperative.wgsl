// A sample's encoding and a whole chain of layers in one dispatch, on cooperative matrices: f16 products, f32 sums.
// A workgroup owns ROWS samples, whose inputs stay in workgroup memory. Its subgroups take the columns of tiles in turn,
// and keep their sums in registers. Tiles have no element access, so bias and ReLU are applied on the way back through
// `staged`, a tile at a time.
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
const N_SUBGROUPS = {{ n_subgroups }}u;
const THREADS = N_SUBGROUPS * {{ subgroup_sizes[1] }}u;
// A sample's inputs are the hidden units, then the encoded position.
const ENCODED_AT = {{ max_width }}u;
const TILES_PER_ROW = {{ pitch // side }}u;
// This many threads of a subgroup finish a tile, each eight consecutive sums at a time.
{% set lanes = [subgroup_sizes[0], side * side // 8] | min %}
const LANES = {{ lanes }}u;

alias Tile = array<f16, SIDE * SIDE>;

var<workgroup> inputs: array<array<Tile, TILES_PER_ROW>, ROWS / SIDE>;
var<workgroup> staged: array<array<f32, SIDE * SIDE>, N_SUBGROUPS>;

fn put_at(tile_row: u32, column: u32, at: u32, x: vec4h) {
    {% for i in range(4) %}
    inputs[tile_row][column][at + {{ i }}u] = x[{{ i }}];
    {% endfor %}
}

fn put(row: u32, vector: u32, value: vec4f) {
    put_at(row / SIDE, vector / (SIDE / 4u), row % SIDE * SIDE + vector % (SIDE / 4u) * 4u, narrow(value));
}

fn staged_vector(subgroup: u32, at: u32) -> vec4f {
    return vec4f({% for i in range(4) %}staged[subgroup][at + {{ i }}u], {% endfor %});
}

// A driver that picks a smaller subgroup than the largest gives more than N_SUBGROUPS, and the others only help with the
// inputs. The branches on that are uniform within a subgroup, which naga's analysis cannot know.
@diagnostic(off, derivative_uniformity)
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_index) index: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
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
        // All but the first four outputs of the last layer are padding.
        {% set n_columns = layer.n_outputs // side if layer.relu else 1 %}
        let has_columns = subgroup < min(N_SUBGROUPS, {{ n_columns }}u);
        {% set strips = (n_columns + n_subgroups - 1) // n_subgroups %}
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
                &weights[first + min({{ n_subgroups * c }}u + subgroup, WIDTH / SIDE - 1u)][0], SIDE);
            {% for r in range(rows // side) %}
            sum{{ r }}_{{ c }} = coopMultiplyAdd(x{{ r }}, w{{ c }}, sum{{ r }}_{{ c }});
            {% endfor %}
            {% endfor %}
        }

        {% for c in range(strips) %}
        let column{{ c }} = {{ n_subgroups * c }}u + subgroup;
        {% for r in range(rows // side) %}
        if has_columns {
            coopStoreT(sum{{ r }}_{{ c }}, &staged[subgroup][0], SIDE);
        }
        workgroupBarrier();
        if has_columns && column{{ c }} < {{ n_columns }}u && lane < LANES {
            {% for part in range(side * side // 8 // lanes) %}{% for half in range(2 if layer.relu else 1) %}
            {
                let at = 8u * (lane + {{ part * lanes }}u) + {{ 4 * half }}u;
                let row = {{ r * side }}u + at / SIDE;
                let vector = column{{ c }} * (SIDE / 4u) + at % SIDE / 4u;
                let sum = staged_vector(subgroup, at) + {{ bias(layer, "first_row + row", "vector") }};
                {% if layer.relu %}
                put_at({{ r }}u, column{{ c }}, at, vec4h(clamp(sum, vec4f(), vec4f(65504.0))));
                {% endif %}
                {% if run.has_kept %}
                if IS_KEPT[depth] == 1u && first_row + row < n_rows {{ "" if layer.relu else "&& vector == 0u" }} {
                    activations[row_start(first_row + row) + place.output + vector] = {{ "relu" if layer.relu }}(sum);
                }
                {% endif %}
            }
            {% endfor %}{% endfor %}
        }
        workgroupBarrier();
        {% endfor %}
        {% endfor %}
    }
    {% endfor %}
}
