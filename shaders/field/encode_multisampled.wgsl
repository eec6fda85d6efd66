// Looks up each queued sample's features in a multisampled grid, into the start of its row of activations. `Grid` in
// src/model/grid.rs describes them. A thread owns a row.

@group(0) @binding(3) var<storage, read_write> activations: array<f32>;
@group(0) @binding(4) var<uniform> levels: array<HashLevel, 32>;
const TABLE_BINDING = 5;
@group(0) @binding(6) var<storage> footprints: array<vec4f>;

override N_LEVELS: u32;
override PIECE_FEATURES: u32;
// The bound part of the table holds these levels, and starts at this entry.
override FIRST_LEVEL: u32;
override END_LEVEL: u32;
override FIRST_ENTRY: u32;
// If this is 0, a sample is one point at its mean.
override N_FOOTPRINT_VECTORS: u32;
override N_POINTS = max(N_FOOTPRINT_VECTORS, 1u);
override HAS_POWER_OF_TWO_TABLES: bool;

// The position may lie outside the unit cube. A dense level is zero there, and a hashed one goes on.
fn interpolate_anywhere(level: HashLevel, position: vec3f, piece: u32, tangent: u32) -> Piece {
    let at = position * level.scale + level.shift;
    var sum = Piece();
    for (var corner = 0u; corner < 8u; corner++) {
        let vertex = bitcast<vec3u>(vec3i(floor(at))) + corner_offset(corner);
        let p = vertex * level.multipliers;
        var index = (p.x ^ p.y ^ p.z) & (level.n_entries - 1u);
        if !HAS_POWER_OF_TWO_TABLES {
            index = (p.x ^ p.y ^ p.z) % level.n_entries;
        }
        let is_outside = level.is_hashed == 0u && any(vertex >= vec3u(level.multipliers.y));
        index = select(select(p.x + p.y + p.z, 0u, is_outside), index, level.is_hashed == 1u);
        let weight = select(corner_weight(level, at, corner, tangent), 0.0, is_outside);
        sum += weight * table_piece((level.first_entry - FIRST_ENTRY + index) * N_PIECES + piece);
    }
    return sum;
}

// The share of a Gaussian that lies in its own cell, if its deviation is this many cells. Zip-NeRF approximates the
// error function in this way, and its models have learnt the difference.
fn downweight(sigma: f32) -> f32 {
    return sqrt(1.0 - survival_through(0.15915494 / max(sigma * sigma, 1e-4)));
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n_samples() {
        return;
    }
    let slot = slot_of(id.x);
    let tangent = id.y % ROWS_PER_SAMPLE;
    let start = 4u * (id.x * ROWS_PER_SAMPLE + tangent) * ROW_VECTORS;
    let n_blended = N_LEVELS * N_PIECES * PIECE_FEATURES;
    var points: array<vec4f, 6>;
    points[0] = vec4f(samples[slot].mean, sqrt(samples[slot].variance.x));
    for (var j = 0u; j < N_FOOTPRINT_VECTORS; j++) {
        points[j] = footprints[slot * N_FOOTPRINT_VECTORS + j];
    }
    for (var i = FIRST_LEVEL * N_PIECES; i < END_LEVEL * N_PIECES; i++) {
        let level = levels[i / N_PIECES];
        var sum = Piece();
        var mean_downweight = 0.0;
        for (var j = 0u; j < N_POINTS; j++) {
            let gain = downweight(points[j].w * level.scale) / f32(N_POINTS);
            sum += gain * interpolate_anywhere(level, points[j].xyz, i % N_PIECES, tangent);
            mean_downweight += gain;
        }
        for (var k = 0u; k < PIECE_FEATURES; k++) {
            activations[start + i * PIECE_FEATURES + k] = repeated(sum)[k];
        }
        activations[start + n_blended + i / N_PIECES] = select(2.0 * mean_downweight - 1.0, 0.0, tangent > 0u);
    }
    for (var i = n_blended + N_LEVELS; i < N_ENCODED; i++) {
        activations[start + i] = 0.0;
    }
}
