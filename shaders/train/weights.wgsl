// Computes the weights' gradients. A thread owns 4 x 4 weights and one round of one packet of rays, whose samples it
// sums in the rays' order, not the queue's.

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var layers = array(LAYER0, LAYER1, LAYER2, LAYER3, LAYER4);
    var layer = LAYER0;
    for (var i = 1u; i < 5u && 4u * id.x >= layers[i].weights; i++) {
        layer = layers[i];
    }
    let block = id.x - layer.weights / 4u;
    let k = block / layer.n_outputs;
    let column = block % layer.n_outputs;
    // All but the first vector of the last layer's outputs are padding.
    if layer.weights == LAYER4.weights && column > 0u {
        return;
    }

    var sums = mat4x4f();
    var n_samples = 0u;
    for (var ray = id.y * PACKET_RAYS; ray < (id.y + 1u) * PACKET_RAYS; ray++) {
        let run = run_of(queue.first_round + id.z, ray);
        for (var slot = run.x; slot < run.y; slot++) {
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
    for (var i = 0u; i < 4u; i++) {
        add_gradient(layer.weights + (4u * k + i) * layer.n_outputs + column, sums[i] * WEIGHT_SCALE);
    }
}
