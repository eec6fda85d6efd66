// The weights' gradients. A thread owns 4 x 4 weights and one packet of rays, whose samples of this
// round it sums in the rays' order, not the queue's.

{% include "train/bindings.wgsl" %}
{% include "train/network.wgsl" %}

const PACKET_RAYS = {{ packet_rays }}u;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var layer = LAYER0;
    {% for i in range(1, layers | length) %}
    if 4u * id.x >= LAYER{{ i }}.weights {
        layer = LAYER{{ i }};
    }
    {% endfor %}
    let block = id.x - layer.weights / 4u;
    let k = block / layer.n_outputs;
    let column = block % layer.n_outputs;
    // All but the first vector of the last layer's outputs are padding.
    if counts.n_rows == 0u || (layer.weights == LAYER4.weights && column > 0u) {
        return;
    }

    var sums = mat4x4f();
    var n_samples = 0u;
    for (var ray = id.y * PACKET_RAYS; ray < (id.y + 1u) * PACKET_RAYS; ray++) {
        let first = states[ray].first_entry;
        let end = first + states[ray].n_entries;
        for (var slot = first; slot < end; slot++) {
            if points[slot].is_kept == 1u {
                select_row(slot);
                let x = load(layer.input + k);
                let delta = load(GRADIENTS_AT + layer.output + column);
                sums += mat4x4f(x.x * delta, x.y * delta, x.z * delta, x.w * delta);
                n_samples++;
            }
        }
    }
    if n_samples == 0u {
        return;
    }
    if !is_finite(dot(sums * vec4f(1.0), vec4f(1.0))) {
        states[id.y * PACKET_RAYS].result.overflowed = 1u;
    }
    {% for j in range(4) %}
    add_gradient(layer.weights + (4u * k + {{ j }}u) * layer.n_outputs + column, sums[{{ j }}] * {{ constants.weight_scale }});
    {% endfor %}
}
