// Looks up the occupancy grid of this level's network, bound as `grid`. src/grid/mod.rs describes its layout.

// `point` is in units of the grid's extent.
fn occupied(point: vec3f) -> bool {
    if !all(abs(point) < vec3f(1.0)) {
        return true;
    }
    const CELLS = {{ grid.cells }}u;
    const SIDE = {{ grid.block_side }}u;
    const START = {{ level.mlp * grid.n_words }}u;
    let cell = min(vec3u((point + 1.0) * f32(CELLS / 2u)), vec3u(CELLS - 1u));
    let block = linear_index(cell / SIDE, CELLS / SIDE);
    let slot = (grid[START + block / 2u] >> (block % 2u * 16u)) & 0xffffu;
    let bit = slot * SIDE * SIDE * SIDE + linear_index(cell % SIDE, SIDE);
    return ((grid[START + {{ grid.table_words }}u + bit / 32u] >> (bit % 32u)) & 1u) == 1u;
}

fn linear_index(at: vec3u, side: u32) -> u32 {
    return (at.z * side + at.y) * side + at.x;
}
