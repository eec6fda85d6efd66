// All the layers of a chain, for software adapters with subgroups. A workgroup is one SIMD register's worth of threads.
// A thread owns a sample, whose outputs it makes a block of columns at a time.
//
// On lavapipe, a load from a buffer is a scalar loop that stalls for every component of every lane. A private array or a
// texture is many times faster. So:
// - The activations stay in a private array from the first layer to the last, and the weights are in a texture.
// - Eight floats are loaded from a buffer or stored at a time, as four u64.
// - Eight threads each load another row of weights and hand them round, which is one instruction.
// - Only the inputs that are nonzero in some sample of the subgroup are visited. They are added one by one in their
//   order, and adding zero changes no sum, so a sample does not depend on its neighbours.

{% include "mlp/bindings.wgsl" %}

alias Pair = vec4<u64>;

const LAST = {{ layers | length - 1 }}u;
const N_OUTPUTS = array({% for layer in layers %}{{ layer.n_outputs }}u, {% endfor %});
// The units are the encoding, one that stays zero, and two places that the layers alternate between.
const ZERO = {{ n_encoded }}u;
const PLACES = vec2(ZERO + 16u, ZERO + {{ 16 + max_width }}u);
const N_UNITS = PLACES.y + {{ max_width }}u;

var<private> units: array<f32, N_UNITS>;
// A bit says that a unit is nonzero in this thread.
var<private> nonzero: array<u32, N_UNITS / 16u>;
// Of the inputs that a layer visits, every eighth is this thread's. Each is a unit, with its row of weights above it.
var<private> own_inputs: array<u32, PLACES.y / 8u>;
var<private> lane: u32;
// Loops start from this zero, which the compiler cannot see. It would otherwise unroll them, and take minutes.
var<private> zero: u32;

fn unpack(pair: Pair) -> mat2x4f {
    let even = bitcast<vec4f>(vec4u(pair));
    let odd = bitcast<vec4f>(vec4u(pair >> vec4u(32u)));
    return mat2x4f(even.x, odd.x, even.y, odd.y, even.z, odd.z, even.w, odd.w);
}

fn pack(even: vec4f, odd: vec4f) -> Pair {
    return Pair(bitcast<vec4u>(even)) | (Pair(bitcast<vec4u>(odd)) << vec4u(32u));
}

// Sets four units, and returns a bit for each that is nonzero.
fn set_units(first: u32, values: vec4f) -> u32 {
    {% for i in range(4) %}
    units[first + {{ i }}u] = values[{{ i }}];
    {% endfor %}
    return dot(vec4u(bitcast<vec4u>(values) != vec4u()), vec4u(1u, 2u, 4u, 8u));
}

// Reads the encoding and the first layer's hidden inputs from the sample's row.
fn load(start: u32) {
    for (var i = zero; i < ZERO + N_HIDDEN[0]; i += 8u) {
        let values = unpack(activations[start / 2u + select(i / 8u, places[0].input / 2u + (i - ZERO) / 8u, i >= ZERO)]);
        let unit = select(i, PLACES.x + i - ZERO, i >= ZERO);
        nonzero[unit / 16u] |= (set_units(unit, values[0]) + 16u * set_units(unit + 4u, values[1])) << (unit % 16u);
    }
}

// Fills `own_inputs`, and returns how many there are in all.
fn list_inputs(layer: u32) -> u32 {
    var count = 0u;
    for (var input = zero; input < N_HIDDEN[layer] + N_ENCODED[layer]; input += 16u) {
        let unit = select(PLACES[layer % 2u] + input, input - N_HIDDEN[layer], input >= N_HIDDEN[layer]);
        let mask = subgroupOr(nonzero[unit / 16u]);
        let n_before = (lane - count) % 8u;
        var rest = mask;
        {% for turn in range(2) %}
        {% for i in range(8) %}
        rest = select(rest, rest & (rest - 1u), {{ "true" if turn else "n_before > " ~ i ~ "u" }});
        {% endfor %}
        if rest != 0u {
            own_inputs[(count + n_before) / 8u + {{ turn }}u] = (input << 16u) + unit + 0x10001u * firstTrailingBit(rest);
        }
        {% endfor %}
        count += countOneBits(mask);
    }
    return count;
}

// Declares `sum0` and so on, which are a block of the outputs of `layer` from the vector `column` on.
{% macro multiply(n_vectors) %}
        {% for c in range(n_vectors) %}
        var sum{{ c }} = parameter(places[layer].bias + column + {{ c }}u);
        {% endfor %}
        {% for it in layers %}{% if it.from_view_term and it.relu == (n_vectors > 1) %}
        if layer == {{ loop.index0 }}u {
            {% for c in range(n_vectors) %}
            {% if c % 2 == 0 %}
            let term{{ c // 2 }} = unpack(view_terms[(view_term_start(id.x) + column + {{ c }}u) / 2u]);
            {% endif %}
            sum{{ c }} = term{{ c // 2 }}[{{ c % 2 }}];
            {% endfor %}
        }
        {% endif %}{% endfor %}
        let first_weight = places[layer].weights + column;
        let pitch = N_OUTPUTS[layer] / 4u;
        for (var first = 0u; first < count; first += 8u) {
            let mine = select(ZERO, own_inputs[first / 8u], first + lane % 8u < count);
            {% for c in range(n_vectors) %}
            let weights{{ c }} = parameter(first_weight + (mine >> 16u) * pitch + {{ c }}u);
            {% endfor %}
            {% for j in range(8) %}
            let x{{ j }} = vec4(units[subgroupShuffle(mine & 0xffffu, {{ j }}u)]);
            {% endfor %}
            {% for c in range(n_vectors) %}
            sum{{ c }} = {% for j in range(7, -1, -1) %}fma(x{{ j }}, subgroupShuffle(weights{{ c }}, {{ j }}u), {% endfor %}sum{{ c }}{{ ")" * 8 }};
            {% endfor %}
        }
{% endmacro %}

@compute @workgroup_size({{ threads }})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(workgroup_id) group: vec3u,
        @builtin(subgroup_invocation_id) own_lane: u32) {
    {{ leave_if_past_queue("group.x * " ~ threads ~ "u") }}
    lane = own_lane;
    zero = queue.is_given / 2u;
    let start = row_start(id.x);
    load(start);
    // No thread needs this barrier. Without one, lavapipe's compiler compares every two accesses to a private array.
    workgroupBarrier();
    for (var layer = zero; layer < LAST; layer++) {
        let count = list_inputs(layer);
        let output = PLACES[1u - layer % 2u];
        // A block may reach past the layer's outputs. No later layer reads those units.
        for (var column = zero; 4u * column < N_OUTPUTS[layer]; column += {{ columns // 4 }}u) {
            {{ multiply(columns // 4) }}
            {% for line in range(columns // 16) %}
            nonzero[(output + 4u * column) / 16u + {{ line }}u] = 0u{% for c in range(4 * line, 4 * line + 4) %}
                + {{ 16 ** (c % 4) }}u * set_units(output + 4u * (column + {{ c }}u), relu(sum{{ c }})){% endfor %};
            {% endfor %}
        }
        for (var i = zero; i < IS_KEPT[layer] * N_OUTPUTS[layer] && id.x < n_rows; i += 8u) {
            activations[(start + places[layer].output) / 2u + i / 8u] = pack({% for parity in range(2) %}
                vec4f({% for j in range(parity, 8, 2) %}units[output + i + {{ j }}u], {% endfor %}),{% endfor %});
        }
    }
    // All but the first four outputs of the last layer are padding.
    let layer = LAST;
    let column = 0u;
    let count = list_inputs(layer);
    {{ multiply(1) }}
    if id.x < n_rows {
        activations[(start + places[LAST].output) / 2u] = pack(sum0.xzxz, sum0.ywyw);
    }
}
