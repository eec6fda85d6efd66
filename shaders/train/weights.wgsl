// Computes the weights' gradients. A thread owns 8 x 8 weights and one run of each ray of a packet, whose samples it
// sums in the rays' order, not the queue's.

fn outer(x: vec4f, delta: vec4f) -> mat4x4f {
    return mat4x4f(x.x * delta, x.y * delta, x.z * delta, x.w * delta);
}

// Adds the gradients of four inputs by four outputs. `k` and `column` count vectors.
fn add_block(layer: Layer, k: u32, column: u32, sums: mat4x4f, ray: u32) {
    if !is_finite(dot(sums * vec4f(1.0), vec4f(1.0))) {
        states[ray].result.overflowed = 1u;
    }
    let first = layer.weights + 4u * k * layer.n_outputs + column;
    add_gradient(first, sums[0] * WEIGHT_SCALE);
    add_gradient(first + layer.n_outputs, sums[1] * WEIGHT_SCALE);
    add_gradient(first + 2u * layer.n_outputs, sums[2] * WEIGHT_SCALE);
    add_gradient(first + 3u * layer.n_outputs, sums[3] * WEIGHT_SCALE);
}

@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var layer = LAYER0;
    if 16u * id.x >= LAYER1.weights { layer = LAYER1; }
    if 16u * id.x >= LAYER2.weights { layer = LAYER2; }
    if 16u * id.x >= LAYER3.weights { layer = LAYER3; }
    if 16u * id.x >= LAYER4.weights { layer = LAYER4; }
    let block = id.x - layer.weights / 16u;
    let k = block / (layer.n_outputs / 2u) * 2u;
    let column = block % (layer.n_outputs / 2u) * 2u;
    // All but the first vector of the last layer's outputs are padding, whose gradients stay zero in every row.
    if layer.weights == LAYER4.weights && column > 0u {
        return;
    }

    var sums: array<mat4x4f, 4>;
    var n_samples = 0u;
    let first_ray = id.y * PACKET_RAYS;
    for (var ray = first_ray; ray < first_ray + PACKET_RAYS; ray++) {
        let run = run_of(queue.first_run + id.z, ray);
        for (var slot = run.x; slot < run.y; slot++) {
            if points[slot].is_kept == 1u {
                select_row(slot);
                let x = mat2x4f(load(layer.input + k), load(layer.input + k + 1u));
                let at = GRADIENTS_AT + layer.output + column;
                let delta = mat2x4f(load(at), load(at + 1u));
                sums[0] += outer(x[0], delta[0]);
                sums[1] += outer(x[0], delta[1]);
                sums[2] += outer(x[1], delta[0]);
                sums[3] += outer(x[1], delta[1]);
                n_samples++;
            }
        }
    }
    if n_samples > 0u {
        add_block(layer, k, column, sums[0], first_ray);
        add_block(layer, k, column + 1u, sums[1], first_ray);
        add_block(layer, k + 1u, column, sums[2], first_ray);
        add_block(layer, k + 1u, column + 1u, sums[3], first_ray);
    }
}
