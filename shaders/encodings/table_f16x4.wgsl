// Reads a hash grid's `table` of f16 whose pieces have four features, with one load for each.

@group(0) @binding(TABLE_BINDING) var<storage> table: array<vec2u>;

fn table_piece(index: u32) -> Piece {
    let packed = table[index];
    return vec4f(unpack2x16float(packed.x), unpack2x16float(packed.y));
}
