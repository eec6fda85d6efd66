// Looks up fast sampling's grid, which is bound as `occupancy`. src/model/occupancy/mod.rs describes its layout.

override GRID_CELLS: u32;
override GRID_BLOCK_SIDE: u32;
// The words at which this level's network has its table of blocks, and the blocks' bits.
override GRID_TABLE_AT: u32;
override GRID_BITS_AT: u32;
override GRID_CENTRE: f32;
override GRID_HALF_X: f32;
override GRID_HALF_Y: f32;
override GRID_HALF_Z: f32;

fn occupied(warped: vec3f) -> bool {
    let point = (warped - GRID_CENTRE) / vec3f(GRID_HALF_X, GRID_HALF_Y, GRID_HALF_Z);
    if !all(abs(point) < vec3f(1.0)) {
        return true;
    }
    let side = GRID_BLOCK_SIDE;
    let cell = min(vec3u((point + 1.0) * f32(GRID_CELLS / 2u)), vec3u(GRID_CELLS - 1u));
    let block = linear_index(cell / side, GRID_CELLS / side);
    let slot = (occupancy[GRID_TABLE_AT + block / 2u] >> (block % 2u * 16u)) & 0xffffu;
    let bit = slot * side * side * side + linear_index(cell % side, side);
    return ((occupancy[GRID_BITS_AT + bit / 32u] >> (bit % 32u)) & 1u) == 1u;
}
