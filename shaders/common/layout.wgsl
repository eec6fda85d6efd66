// How the buffers are indexed. The structs in them are declared in Rust, and src/backend/gpu/layout.rs lists them.

// A ray of a full batch queues up to this many samples in a round. It sizes arrays, so it cannot be an override.
const STRIDE = 4u;
// A queued sample's row of activations holds this many vectors of four floats.
override ROW_VECTORS: u32;

fn linear_index(at: vec3u, side: u32) -> u32 {
    return (at.z * side + at.y) * side + at.x;
}
