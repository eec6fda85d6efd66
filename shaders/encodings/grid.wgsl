// The hash encoding, as in src/backend/cpu/field/hash.rs. An entry is read in N_PIECES pieces of the type `Piece`. The stage
// that uses this file binds `levels`, and defines `fn table_piece(index)`.

override N_PIECES = 1u;

struct Corner {
    entry: u32,
    weight: f32,
}

fn corner_offset(corner: u32) -> vec3u {
    return (vec3u(corner) >> vec3u(0u, 1u, 2u)) & vec3u(1u);
}

// The trilinear weight of one of the eight vertices around `at`, which counts cells. A `tangent` of 1, 2 or 3 gives the
// weight's derivative along x, y or z of the unit cube instead.
fn corner_weight(level: HashLevel, at: vec3f, corner: u32, tangent: u32) -> f32 {
    let is_high = corner_offset(corner) == vec3u(1u);
    let within = at - floor(at);
    let slope = select(vec3f(-level.scale), vec3f(level.scale), is_high);
    let share = select(select(1.0 - within, within, is_high), slope, vec3u(1u, 2u, 3u) == vec3u(tangent));
    return share.x * (share.y * share.z);
}

// One of the eight entries around a position in the unit cube, and its weight.
fn corner_of(level: HashLevel, position: vec3f, corner: u32, tangent: u32) -> Corner {
    let at = position * level.scale + level.shift;
    let p = (vec3u(floor(at)) + corner_offset(corner)) * level.multipliers;
    // On a dense level, a corner on the far face may wrap around once.
    let sum = p.x + p.y + p.z;
    let index = select(min(sum, sum - level.n_entries), (p.x ^ p.y ^ p.z) & (level.n_entries - 1u), level.is_hashed == 1u);
    return Corner(level.first_entry + index, corner_weight(level, at, corner, tangent));
}

fn interpolate(level: HashLevel, position: vec3f, piece: u32, tangent: u32) -> Piece {
    var sum = Piece();
    for (var i = 0u; i < 8u; i++) {
        let corner = corner_of(level, position, i, tangent);
        sum += corner.weight * table_piece(corner.entry * N_PIECES + piece);
    }
    return sum;
}
