// Looks up each queued sample's features, into the start of its row of activations. A thread owns a row.

@group(0) @binding(3) var<storage, read_write> activations: array<Piece>;
@group(0) @binding(4) var<uniform> levels: array<HashLevel, 32>;
const TABLE_BINDING = 5;

override N_LEVELS: u32;
override PIECE_FEATURES: u32;
// The bound part of the table holds these levels, and starts at this entry.
override FIRST_LEVEL: u32;
override END_LEVEL: u32;
override FIRST_ENTRY: u32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = id.x * ROWS_PER_SAMPLE + id.y % ROWS_PER_SAMPLE;
    if id.x >= n_samples() {
        return;
    }
    let position = samples[slot_of(id.x)].mean;
    let start = row * (4u * ROW_VECTORS / PIECE_FEATURES);
    for (var i = FIRST_LEVEL * N_PIECES; i < END_LEVEL * N_PIECES; i++) {
        var level = levels[i / N_PIECES];
        level.first_entry -= FIRST_ENTRY;
        activations[start + i] = interpolate(level, position, i % N_PIECES, id.y % ROWS_PER_SAMPLE);
    }
    for (var i = N_LEVELS * N_PIECES; i < N_ENCODED / PIECE_FEATURES; i++) {
        activations[start + i] = Piece();
    }
}
