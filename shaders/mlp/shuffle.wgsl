// One layer for software adapters with subgroups, without barriers. A workgroup is one SIMD register's worth of threads,
// and a thread owns ROWS samples, whose outputs it makes COLUMNS vectors at a time.
//
// On such adapters every load is a scalar loop over the lanes, so loads are saved in two ways. Eight threads each
// load another row of weights and hand them round, which is one instruction. And only the inputs that are
// nonzero in some sample of the subgroup are visited, which in a trained network saves about a third. They are added
// one by one in their order, and adding zero changes no sum, so a sample does not depend on its neighbours.

{% include "mlp/bindings.wgsl" %}
{% set layer = layers[0] %}

const WIDTH = {{ layer.n_outputs // 4 }}u;
const N_INPUTS = {{ layer.n_hidden + layer.n_encoded }}u;

// Of the inputs that are nonzero in the subgroup, every eighth is this thread's.
var<private> own_inputs: array<u32, N_INPUTS / 8u>;

// Fills `own_inputs`, and returns how many there are in all.
fn list_nonzero(place: LayerPlace, starts: array<u32, {{ rows }}>, lane: u32) -> u32 {
    var count = 0u;
    for (var k = 0u; k < N_INPUTS / 4u; k++) {
        let at = {{ input(layer, "k") }};
        let bits = {% for r in range(rows) %}{{ " | " if r }}bitcast<vec4u>(activations[starts[{{ r }}] + at]){% endfor %};
        let mask = subgroupOr(dot(min(bits, vec4u(1u)), vec4u(1u, 2u, 4u, 8u)));
        let n_before = (lane - count) % 8u;
        var rest = mask;
        {% for i in range(3) %}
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
    let place = places[0];
    let row = id.x * {{ rows }}u;
    let starts = array({% for r in range(rows) %}row_start(row + {{ r }}u), {% endfor %});
    let count = list_nonzero(place, starts, lane);

    for (var column = 0u; column < {{ "WIDTH" if layer.relu else "1u" }}; column += {{ columns }}u) {
        {% for r in range(rows) %}{% for c in range(columns) %}
        var sum{{ r }}_{{ c }} = {{ bias(layer, "row + " ~ r ~ "u", "column + " ~ c ~ "u") }};
        {% endfor %}{% endfor %}
        for (var first = 0u; first < count; first += 8u) {
            let mine = own_inputs[first / 8u];
            let my_vector = {{ input(layer, "(mine / 4u)") }};
            {% for j in range(8) %}
            let vector{{ j }} = subgroupShuffle(my_vector, {{ j }}u);
            let component{{ j }} = subgroupShuffle(mine % 4u, {{ j }}u);
            {% for r in range(rows) %}
            let x{{ r }}_{{ j }} = select(0.0, activations[starts[{{ r }}] + vector{{ j }}][component{{ j }}], first + {{ j }}u < count);
            {% endfor %}
            {% endfor %}
            {% for c in range(columns) %}
            {
                let my_weights = weights[place.weights + mine * WIDTH + column + {{ c }}u];
                {% for j in range(8) %}
                let w{{ j }} = subgroupShuffle(my_weights, {{ j }}u);
                {% endfor %}
                {% for r in range(rows) %}
                sum{{ r }}_{{ c }} = {% for j in range(7, -1, -1) %}fma(vec4(x{{ r }}_{{ j }}), w{{ j }}, {% endfor %}sum{{ r }}_{{ c }}{% for j in range(8) %}){% endfor %};
                {% endfor %}
            }
            {% endfor %}
        }
        {% for r in range(rows) %}
        if row + {{ r }}u < counts.n_rows {
            {% for c in range(columns) %}
            activations[starts[{{ r }}] + place.output + column + {{ c }}u] = {{ "relu" if layer.relu }}(sum{{ r }}_{{ c }});
            {% endfor %}
        }
        {% endfor %}
    }
}
