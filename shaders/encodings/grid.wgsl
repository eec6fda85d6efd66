// The hash encoding, as in src/backend/cpu/field/hash.rs. An entry is read in N_PIECES pieces of the type `Piece`. The stage
// that uses this file binds `levels`, and defines `fn table_piece(index)`.

override N_PIECES = 1u;

struct Corner {
    entry: u32,
    weight: f32,
}

// One of the eight entries around a position in the unit cube, and its trilinear weight. A `tangent` of 1, 2 or 3
// gives the weight's derivative along x, y or z instead.
fn corner_of(level: HashLevel, position: vec3f, corner: u32, tangent: u32) -> Corner {
    let at = position * level.scale + level.shift;
    let cell = floor(at);
    let high = (vec3u(corner) >> vec3u(0u, 1u, 2u)) & vec3u(1u);
    let p = (vec3u(cell) + high) * level.multipliers;
    // On a dense level, a corner on the far face may wrap around once.
    let sum = p.x + p.y + p.z;
    let index = select(min(sum, sum - level.n_entries), (p.x ^ p.y ^ p.z) & (level.n_entries - 1u), level.is_hashed == 1u);
    let slope = select(vec3f(-level.scale), vec3f(level.scale), high == vec3u(1u));
    let share = select(select(1.0 - (at - cell), at - cell, high == vec3u(1u)), slope, vec3u(1u, 2u, 3u) == vec3u(tangent));
    return Corner(level.first_entry + index, share.x * (share.y * share.z));
}

fn interpolate(level: HashLevel, position: vec3f, piece: u32, tangent: u32) -> Piece {
    var sum = Piece();
    for (var i = 0u; i < 8u; i++) {
        let corner = corner_of(level, position, i, tangent);
        sum += corner.weight * table_piece(corner.entry * N_PIECES + piece);
    }
    return sum;
}
