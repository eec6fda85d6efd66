// The data in buffers. The Rust structs of the same names describe the fields, and a test compares the two.

// A ray of a full batch queues up to this many samples in a round. It sizes arrays, so it cannot be an override.
const STRIDE = 4u;
// A queued sample's row of activations holds this many vectors of four floats.
override ROW_VECTORS: u32;

struct CameraParams {
    rotation: mat3x3f,
    origin: vec3f,
    lens: u32,
    radial: vec4f,
    tangential: vec2f,
    focal: vec2f,
    centre: vec2f,
    size: vec2u,
}

struct Skipping {
    is_fast: u32,
    min_transmittance: f32,
    min_placing_transmittance: f32,
    min_weight: f32,
    @size(16) merge_span: f32,
}

struct ViewParams {
    camera: CameraParams,
    skipping: Skipping,
    ndc_scale: vec2f,
    near: f32,
    far: f32,
    padding: u32,
    stride: u32,
    step: f32,
    n_rays: u32,
}

struct Sample {
    mean: vec3f,
    t: f32,
    variance: vec3f,
    delta: f32,
}

struct SampleRange {
    first: u32,
    end: u32,
}

struct RaySum {
    rgb: vec3f,
    opacity: f32,
    weighted_t: f32,
    n_density_evaluations: u32,
    n_colour_evaluations: u32,
    overflowed: u32,
    median_t: f32,
    padding: array<u32, 3>,
}

struct RawOutput {
    rgb: vec3f,
    density: f32,
    gradient: vec3f,
    padding: u32,
}

struct Span {
    origin: vec3f,
    start: f32,
    direction: vec3f,
    end: f32,
}

struct FilterParams {
    camera: CameraParams,
    origin: vec2u,
    size: vec2u,
    curve_range: vec2f,
    depth_scale: f32,
    ssim_c2: f32,
    window: array<vec4f, 3>,
    turbo: array<vec4u, 64>,
}

struct DeviceRay {
    origin: vec3f,
    radius: f32,
    direction: vec3f,
    cursor: u32,
    transmittance: f32,
    carried: f32,
    first_entry: u32,
    n_entries: u32,
    found_weight: u32,
    n_steps_back: u32,
    n_marched: u32,
    padding: u32,
}

struct ColourSample {
    slot: u32,
    ray: u32,
    weight: f32,
}

struct QueueLengths {
    n_rows: u32,
    n_colours: u32,
    is_given: u32,
    n_pushed: u32,
}

struct Progress {
    n_live_rays: u32,
    flops: f32,
}

struct LayerPlace {
    weights: u32,
    bias: u32,
    input: u32,
    output: u32,
}

struct HashLevel {
    multipliers: vec3u,
    is_hashed: u32,
    scale: f32,
    shift: f32,
    first_entry: u32,
    n_entries: u32,
}

fn linear_index(at: vec3u, side: u32) -> u32 {
    return (at.z * side + at.y) * side + at.x;
}
