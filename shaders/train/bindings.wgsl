// What every stage of a training batch binds. A queued sample owns the row of `activations` at its
// slot: each layer's input in turn and the last one's output, then their gradients in the same order.

@group(0) @binding(0) var<uniform> params: StepParams;
@group(0) @binding(1) var<storage> rays: array<TrainRay>;
@group(0) @binding(2) var<storage, read_write> states: array<RayState>;
@group(0) @binding(3) var<storage, read_write> queue: TrainQueue;
@group(0) @binding(4) var<storage, read_write> points: array<TrainPoint>;
@group(0) @binding(5) var<storage, read_write> activations: array<vec4f>;
@group(0) @binding(6) var<storage> parameters: array<vec4f>;
// No stage uses both of these, and a stage may bind only eight storage buffers.
@group(0) @binding(7) var<storage, read_write> gradients: array<atomic<i32>>;
@group(0) @binding(7) var<storage> occupancy: array<u32>;
@group(0) @binding(8) var<uniform> levels: array<HashLevel, 32>;
// The runs of samples that the rays have queued, as `[index][ray]`: 16 times the first slot, plus the length.
@group(0) @binding(9) var<storage, read_write> runs: array<u32>;
@group(0) @binding(10) var<uniform> weights: array<vec4f, WEIGHT_VECTORS>;

override GRADIENTS_AT = ROW_VECTORS / 2u;

var<private> row_start: u32;

// The first slot of a run, and the slot after its last.
fn run_of(index: u32, ray: u32) -> vec2u {
    let run = runs[index * params.n_rays + ray];
    return vec2u(run / 16u, run / 16u + run % 16u);
}

fn select_row(slot: u32) {
    row_start = slot * ROW_VECTORS;
}

fn load(at: u32) -> vec4f {
    return activations[row_start + at];
}

fn store(at: u32, value: vec4f) {
    activations[row_start + at] = value;
}

// `index` counts vectors of parameters, and `scaled` is in units of fixed point. src/backend/training.rs explains the
// checksum of wraps.
fn add_gradient(index: u32, scaled: vec4f) {
    let fixed = vec4i(round(scaled * params.gradient_scale));
    var before: vec4i;
    for (var i = 0u; i < 4u; i++) {
        before[i] = atomicAdd(&gradients[4u * index + i], fixed[i]);
    }
    let after = before + fixed;
    let has_wrapped = ((before ^ after) & (fixed ^ after)) < vec4i();
    if any(has_wrapped) {
        var hash = vec4u(4u * index) + vec4u(1u, 2u, 3u, 4u);
        hash = (hash ^ (hash >> vec4u(16u))) * 0x85ebca6bu;
        hash = (hash ^ (hash >> vec4u(13u))) * 0xc2b2ae35u;
        let terms = select(vec4i(), sign(fixed) * bitcast<vec4i>((hash ^ (hash >> vec4u(16u))) | vec4u(1u)), has_wrapped);
        atomicAdd(&gradients[WRAPS_AT], terms.x + terms.y + terms.z + terms.w);
    }
}
