// One layer for software adapters with subgroups, without barriers. A workgroup is one SIMD register's worth of threads,
// and a thread owns four samples, whose outputs it makes a block of columns at a time.
//
// On such adapters every load is a scalar loop over the lanes, whose cost hardly depends on its width. So:
// - Eight floats are loaded or stored at a time, as four u64.
// - Eight threads each load another row of weights and hand them round, which is one instruction.
// - Only the inputs that are nonzero in some sample of the subgroup are visited, which in a trained network saves about
//   a third. They are added one by one in their order, and adding zero changes no sum, so a sample does not depend on
//   its neighbours.
// - Between hidden layers, each 4 x 4 block of a thread's activations is transposed. One load then gives an input for
//   all four samples.

{% include "mlp/bindings.wgsl" %}
{% set layer = layers[0] %}

alias Pair = vec4<u64>;

// This is another view of `activations`.
@group(0) @binding(7) var<storage, read_write> pairs: array<Pair>;

const WIDTH = {{ layer.n_outputs // 4 }}u;
const N_INPUTS = {{ layer.n_hidden + layer.n_encoded }}u;

// Of the inputs that are nonzero in the subgroup, every eighth is this thread's.
var<private> own_inputs: array<u32, N_INPUTS / 8u>;

fn unpack(pair: Pair) -> mat2x4f {
    let even = bitcast<vec4f>(vec4u(pair));
    let odd = bitcast<vec4f>(vec4u(pair >> vec4u(32u)));
    return mat2x4f(even.x, odd.x, even.y, odd.y, even.z, odd.z, even.w, odd.w);
}

fn pack(first: vec4f, second: vec4f) -> Pair {
    let even = bitcast<vec4u>(vec4f(first.xz, second.xz));
    let odd = bitcast<vec4u>(vec4f(first.yw, second.yw));
    return Pair(even) | (Pair(odd) << vec4u(32u));
}

// Fills `own_inputs`, and returns how many there are in all.
fn list_nonzero(place: LayerPlace, starts: vec4u, lane: u32) -> u32 {
    var count = 0u;
    for (var k = 0u; k < N_INPUTS / 4u; k += 2u) {
        let at = {{ input(layer, "k") }};
        {% for r in range(4) %}
        let x{{ r }} = pairs[(starts[{{ r }}] + at) / 2u];
        {% endfor %}
        {% if layer.takes_transposed %}
        let low = vec4({% for r in range(4) %}(x{{ r }}.x | x{{ r }}.y) != 0lu, {% endfor %});
        let high = vec4({% for r in range(4) %}(x{{ r }}.z | x{{ r }}.w) != 0lu, {% endfor %});
        {% else %}
        let any_row = unpack(x0 | x1 | x2 | x3);
        let low = bitcast<vec4u>(any_row[0]) != vec4u();
        let high = bitcast<vec4u>(any_row[1]) != vec4u();
        {% endif %}
        let mask = subgroupOr(dot(vec4u(low), vec4u(1u, 2u, 4u, 8u)) + dot(vec4u(high), vec4u(16u, 32u, 64u, 128u)));
        let n_before = (lane - count) % 8u;
        var rest = mask;
        {% for i in range(7) %}
        rest = select(rest, rest & (rest - 1u), n_before > {{ i }}u);
        {% endfor %}
        if n_before < countOneBits(mask) {
            own_inputs[(count + n_before) / 8u] = 4u * k + firstTrailingBit(rest);
        }
        count += countOneBits(mask);
    }
    return count;
}

@compute @workgroup_size({{ threads }})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(subgroup_invocation_id) lane: u32) {
    read_queue();
    let place = places[0];
    let row = id.x * 4u;
    let rows = vec4u({% for r in range(4) %}row_start(row + {{ r }}u), {% endfor %});
    // A transposed block takes all four rows, even at the queue's end. The queue has room for them.
    let block = ((min(row, (n_rows - 1u) & ~3u) & slot_mask) + vec4u(0u, 1u, 2u, 3u)) * {{ row_vectors }}u;
    let starts = {{ "block" if layer.takes_transposed else "rows" }};
    let count = list_nonzero(place, starts, lane);
    {% if layer.from_view_term %}
    let terms = vec4u({% for r in range(4) %}view_term_start(row + {{ r }}u), {% endfor %});
    {% endif %}

    for (var column = 0u; column < {{ "WIDTH" if layer.relu else "1u" }}; column += {{ columns }}u) {
        {% for c in range(0, columns, 2) %}{% for r in range(4) %}
        {% if layer.from_view_term %}
        let bias{{ r }}_{{ c }} = unpack(view_terms[(terms[{{ r }}] + column + {{ c }}u) / 2u]);
        {% else %}
        let bias{{ r }}_{{ c }} = {% if r %}bias0_{{ c }}{% else %}unpack(biases[(place.bias + column + {{ c }}u) / 2u]){% endif %};
        {% endif %}
        var sum{{ r }}_{{ c }} = bias{{ r }}_{{ c }}[0];
        var sum{{ r }}_{{ c + 1 }} = bias{{ r }}_{{ c }}[1];
        {% endfor %}{% endfor %}
        for (var first = 0u; first < count; first += 8u) {
            let mine = own_inputs[first / 8u];
            {% if layer.takes_transposed %}
            let my_vector = mine % 4u * {{ row_vectors }}u + place.input + mine / 4u;
            {% else %}
            let my_vector = {{ input(layer, "(mine / 4u)") }};
            {% endif %}
            {% for j in range(8) %}
            let vector{{ j }} = subgroupShuffle(my_vector, {{ j }}u);
            {% if layer.takes_transposed %}
            let x{{ j }} = select(vec4f(), activations[starts.x + vector{{ j }}], first + {{ j }}u < count);
            {% else %}
            let component{{ j }} = subgroupShuffle(mine % 4u, {{ j }}u);
            let found{{ j }} = vec4f({% for r in range(4) %}activations[starts[{{ r }}] + vector{{ j }}][component{{ j }}], {% endfor %});
            let x{{ j }} = select(vec4f(), found{{ j }}, first + {{ j }}u < count);
            {% endif %}
            {% endfor %}
            {% for c in range(columns) %}
            {% if c % 2 == 0 %}
            let my_weights{{ c // 2 }} = unpack(weights[(place.weights + mine * WIDTH + column + {{ c }}u) / 2u]);
            {% endif %}
            {
                {% for j in range(8) %}
                let w{{ j }} = subgroupShuffle(my_weights{{ c // 2 }}[{{ c % 2 }}], {{ j }}u);
                {% endfor %}
                {% for r in range(4) %}
                sum{{ r }}_{{ c }} = {% for j in range(7, -1, -1) %}fma(vec4(x{{ j }}[{{ r }}]), w{{ j }}, {% endfor %}sum{{ r }}_{{ c }}{% for j in range(8) %}){% endfor %};
                {% endfor %}
            }
            {% endfor %}
        }
        {% for r in range(4) %}
        if row{{ "" if layer.gives_transposed else " + " ~ r ~ "u" }} < n_rows {
            {% for c in range(0, columns, 2) %}
            {% if not layer.relu %}
            activations[rows[{{ r }}] + place.output] = sum{{ r }}_0;
            {% elif layer.gives_transposed %}
            pairs[(block[{{ r }}] + place.output + column + {{ c }}u) / 2u] = pack({% for half in [c, c + 1] %}
                relu(vec4f({% for i in range(4) %}sum{{ i }}_{{ half }}[{{ r }}], {% endfor %})),{% endfor %});
            {% else %}
            pairs[(rows[{{ r }}] + place.output + column + {{ c }}u) / 2u] = pack(relu(sum{{ r }}_{{ c }}), relu(sum{{ r }}_{{ c + 1 }}));
            {% endif %}
            {% endfor %}
        }
        {% endfor %}
    }
}
