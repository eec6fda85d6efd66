// Moves the data of a query into and out of the rows of activations. A thread owns a sample.

@group(0) @binding(0) var<storage, read_write> queue: Queue;
// The queued samples are followed by as many view directions, each as a sample's mean.
@group(0) @binding(1) var<storage> samples: array<Sample>;
@group(0) @binding(2) var<storage> activations: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> outputs: array<RawOutput>;
@group(0) @binding(4) var<storage, read_write> colour_samples: array<ColourSample>;
const PARAMETERS_BINDING = 5;
@group(0) @binding(6) var<storage, read_write> view_terms: array<vec4f>;

// The vector of a row in which the last layers left their result.
override RESULT_AT: u32;

fn result(row: u32) -> vec4f {
    return activations[row * ROW_VECTORS + RESULT_AT];
}

@compute @workgroup_size(64)
fn read_density(@builtin(global_invocation_id) id: vec3u) {
    if id.x < queue.n_rows {
        outputs[id.x] = RawOutput(vec3f(), result(id.x).x, vec3f());
    }
}

// Each sample counts as a ray of its own, so that it has its own view term.
@compute @workgroup_size(64)
fn queue_colour(@builtin(global_invocation_id) id: vec3u) {
    if id.x < queue.n_rows {
        write_view_term(id.x, samples[queue.n_rows + id.x].mean);
        colour_samples[atomicAdd(&queue.n_colours, 1u)] = ColourSample(id.x, id.x, 0.0);
    }
}

@compute @workgroup_size(64)
fn read_colour(@builtin(global_invocation_id) id: vec3u) {
    if id.x < queue.n_rows {
        outputs[id.x].rgb = result(id.x).rgb;
    }
}

@compute @workgroup_size(64)
fn read_gradient(@builtin(global_invocation_id) id: vec3u) {
    if id.x < queue.n_rows {
        outputs[id.x].gradient = vec3f(result(4u * id.x + 1u).x, result(4u * id.x + 2u).x, result(4u * id.x + 3u).x);
    }
}
