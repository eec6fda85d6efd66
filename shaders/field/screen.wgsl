// Lists the queued samples that a narrow kernel's densities do not show to be empty, so that an f32 kernel evaluates
// them again. The list borrows the queue of colours. A thread owns a sample. src/model/field/screen.rs explains the test.

@group(0) @binding(0) var<storage, read_write> queue: Queue;
@group(0) @binding(1) var<storage> samples: array<Sample>;
@group(0) @binding(2) var<storage> activations: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> listed: array<ColourSample>;
@group(0) @binding(4) var<uniform> view: ViewParams;

override DENSITY_AT: u32;
override NETWORK: u32;
override EMPTY_OPTICAL_DEPTH: f32;
override MEASURED_CENTRE: f32;
override MEASURED_HALF_X: f32;
override MEASURED_HALF_Y: f32;
override MEASURED_HALF_Z: f32;

fn is_empty(sample: Sample, raw: f32) -> bool {
    let offset = abs(sample.mean - MEASURED_CENTRE) / vec3f(MEASURED_HALF_X, MEASURED_HALF_Y, MEASURED_HALF_Z);
    let highest = raw + max(max(offset.x, offset.y), max(offset.z, 1.0)) * view.screen_margins[NETWORK];
    return is_finite(highest) && density(highest) * sample.delta < EMPTY_OPTICAL_DEPTH;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < queue.n_rows && !is_empty(samples[id.x], activations[id.x * ROW_VECTORS + DENSITY_AT].x) {
        listed[atomicAdd(&queue.n_colours, 1u)] = ColourSample(id.x, 0u, 0.0);
    }
}
