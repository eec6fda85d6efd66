// Lists the queued samples that a narrow kernel's densities do not show to be empty, so that an f32 kernel evaluates
// them again. The list borrows the queue of colours. A thread owns a sample. src/model/field/screen.rs explains the test.

@group(0) @binding(0) var<storage, read_write> queue: Queue;
@group(0) @binding(1) var<storage> samples: array<Sample>;
@group(0) @binding(2) var<storage> activations: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> listed: array<ColourSample>;
@group(0) @binding(4) var<uniform> view: ViewParams;
@group(0) @binding(5) var<storage, read_write> sums: array<RaySum>;

override DENSITY_AT: u32;
override NETWORK: u32;
override EMPTY_OPTICAL_DEPTH: f32;
override MEASURED_CENTRE: f32;
override MEASURED_HALF_X: f32;
override MEASURED_HALF_Y: f32;
override MEASURED_HALF_Z: f32;

fn is_empty(sample: Sample, raw: f32, share_of_margin: f32) -> bool {
    let offset = abs(sample.mean - MEASURED_CENTRE) / vec3f(MEASURED_HALF_X, MEASURED_HALF_Y, MEASURED_HALF_Z);
    let highest = raw + max(max(offset.x, offset.y), max(offset.z, 1.0)) * share_of_margin * view.screen_margins[NETWORK];
    return is_finite(highest) && density(highest) * sample.delta < EMPTY_OPTICAL_DEPTH;
}

fn raw_density(slot: u32) -> f32 {
    return activations[slot * ROW_VECTORS + DENSITY_AT].x;
}

// The entry's weight keeps the narrow density.
@compute @workgroup_size(64)
fn list(@builtin(global_invocation_id) id: vec3u) {
    if id.x < queue.n_rows && !is_empty(samples[id.x], raw_density(id.x), 1.0) {
        listed[atomicAdd(&queue.n_colours, 1u)] = ColourSample(id.x, 0u, raw_density(id.x));
    }
}

// Looks for a listed sample that twice its rounding error would have lost. Every thread that writes gives the same value.
@compute @workgroup_size(64)
fn check(@builtin(global_invocation_id) id: vec3u) {
    if id.x < atomicLoad(&queue.n_colours) {
        let entry = listed[id.x];
        let sample = samples[entry.slot];
        let raw = raw_density(entry.slot);
        if is_empty(sample, 2.0 * entry.weight - raw, 1.0) && !is_empty(sample, raw, 0.0) {
            sums[0].doubts_screen = 1u;
        }
    }
}
