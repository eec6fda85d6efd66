// Updates the cascades as the field changes. In `probe` a thread owns a cell of one cascade, and in `sum`
// and `mark` a word of cells. src/backend/cpu/train/occupancy.rs does the same.

@group(0) @binding(0) var<uniform> params: StepParams;
@group(0) @binding(1) var<storage> parameters: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> cells: array<f32>;
@group(0) @binding(3) var<storage, read_write> occupancy: array<u32>;
// The sum of the cells, as its low and its high word.
@group(0) @binding(4) var<storage, read_write> total: array<atomic<u32>, 2>;
@group(0) @binding(5) var<uniform> levels: array<HashLevel, 32>;
@group(0) @binding(6) var<uniform> weights: array<vec4f, WEIGHT_VECTORS>;

override CELLS_PER_CASCADE = CELLS * CELLS * CELLS;
override STEP: f32;
override CELL_SCALE: f32;
override MAX_CELL_DEPTH: f32;
override OCCUPIED_DEPTH: f32;
override NEAR_PERIOD: u32;
override FAR_PERIOD: u32;

var<private> row: array<vec4f, LAYER1.output + LAYER1.n_outputs>;

fn load(at: u32) -> vec4f {
    return row[at];
}

fn store(at: u32, value: vec4f) {
    row[at] = value;
}

fn unravel(index: u32, side: u32) -> vec3u {
    return vec3u(index, index / side, index / (side * side)) % side;
}

// A point in the unit cube that looks random.
fn jitter(bit: u32) -> vec3f {
    var x = bit + params.grid_round * 0x9e3779b9u;
    x = (x ^ (x >> 16u)) * 0x85ebca6bu;
    x = (x ^ (x >> 13u)) * 0xc2b2ae35u;
    x ^= x >> 16u;
    return (vec3f((vec3u(x) >> vec3u(0u, 10u, 20u)) & vec3u(1023u)) + 0.5) / 1024.0;
}

@compute @workgroup_size(64)
fn probe(@builtin(global_invocation_id) id: vec3u) {
    let bit = params.cascade * CELLS_PER_CASCADE + id.x;
    let word = occupancy[bit / 32u];
    let is_near_due = ((word >> (bit % 32u)) & 1u) == 1u || (bit + params.grid_round) % NEAR_PERIOD == 0u;
    let is_far_due = (bit / 32u + params.grid_round) % FAR_PERIOD == 0u;
    if cells[bit] < 0.0 || !select(is_near_due, is_far_due, word == 0u) {
        return;
    }
    let cell = unravel(bit / 64u, BLOCKS) * BLOCK_SIDE + unravel(bit, BLOCK_SIDE);
    let size = f32(1u << params.cascade);
    run_density(to_unit_cube(((vec3f(cell) + jitter(bit)) * (2.0 / f32(CELLS)) - 1.0) * size));
    let found = density(load(LAYER1.output).x) * STEP * size;
    cells[bit] = max(params.grid_decay * cells[bit], min(found, MAX_CELL_DEPTH));
}

@compute @workgroup_size(64)
fn sum(@builtin(global_invocation_id) id: vec3u) {
    var fixed = 0u;
    for (var i = 0u; i < 32u; i++) {
        fixed += u32(max(cells[32u * id.x + i], 0.0) * CELL_SCALE);
    }
    if atomicAdd(&total[0], fixed) + fixed < fixed {
        atomicAdd(&total[1], 1u);
    }
}

@compute @workgroup_size(64)
fn mark(@builtin(global_invocation_id) id: vec3u) {
    let fixed = f32(atomicLoad(&total[1])) * 0x1p32 + f32(atomicLoad(&total[0]));
    let threshold = min(OCCUPIED_DEPTH, fixed / CELL_SCALE / f32(N_CASCADES * CELLS_PER_CASCADE));
    var word = 0u;
    for (var i = 0u; i < 32u; i++) {
        word |= u32(cells[32u * id.x + i] > threshold) << i;
    }
    occupancy[id.x] = word;
}
