// The data in the trainer's buffers. The Rust structs of the same names describe the fields, and `Constants` in
// src/backend/training.rs describes the overrides.

override MIN_TRANSMITTANCE: f32;
override MAX_OPTICAL_DEPTH: f32;
override MAX_SAMPLES: u32;
override HUBER_DELTA: f32;
override MAX_FEATURE_GRADIENT: f32;
override TABLE_SCALE: f32;
override WEIGHT_SCALE: f32;
override PACKET_RAYS: u32;
// A round of this many samples keeps the device busy.
override BUSY_ROWS: u32;
// The table starts at this vector of the parameters.
override TABLE_AT: u32;
// The checksum of wraps is this word of the gradients.
override WRAPS_AT: u32;

struct TrainRay {
    span: Span,
    truth: vec3f,
    padding: u32,
    background: vec3f,
    spare: u32,
}

struct StepParams {
    step: f32,
    min_optical_depth: f32,
    focus: f32,
    distortion: f32,
    weight_rate: f32,
    table_rate: f32,
    gradient_scale: f32,
    per_ray: f32,
    average_rate: f32,
    grid_round: u32,
    grid_decay: f32,
    cascade: u32,
    n_rays: u32,
}

struct RayLoss {
    loss: f32,
    squared_error: f32,
    n_samples: u32,
    overflowed: u32,
}

struct RayState {
    result: RayLoss,
    rgb: vec3f,
    opacity: f32,
    gradient: vec3f,
    remaining: f32,
    depth: f32,
    distortion: f32,
    total_opacity: f32,
    total_depth: f32,
    cursor: u32,
    n_marched: u32,
    padding: vec2u,
}

struct TrainPoint {
    position: vec3f,
    distance: f32,
    delta: f32,
    ray: u32,
    is_kept: u32,
    density_gradient: f32,
}

struct TrainQueue {
    n_pushed: atomic<u32>,
    first_row: u32,
    n_rows: u32,
    first_run: u32,
    end_run: u32,
    next_row: u32,
    next_run: u32,
    n_live_rays: atomic<u32>,
    n_rounds: u32,
    n_runs: u32,
    n_samples: u32,
    is_overwritten: u32,
    has_ended: u32,
}
