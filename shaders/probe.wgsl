// Gathers each queued sample's raw density, for building the occupancy grid. A thread owns a sample.

@group(0) @binding(0) var<storage> queue: QueueLengths;
@group(0) @binding(1) var<storage> activations: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> densities: array<f32>;

override DENSITY_AT: u32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < queue.n_rows {
        densities[id.x] = activations[id.x * ROW_VECTORS + DENSITY_AT].x;
    }
}
