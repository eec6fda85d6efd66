// Reads a hash grid's table of f16, which needs no f16 arithmetic. `to_piece` keeps a vector's first components.

@group(0) @binding(4) var<storage> table: array<u32>;

fn table_piece(index: u32) -> Piece {
    let first = index * PIECE_FEATURES;
    let low = unpack2x16float(table[first / 2u]);
    let high = unpack2x16float(table[first / 2u + PIECE_FEATURES / 4u]);
    return to_piece(vec4f(select(low.x, low.y, first % 2u == 1u), low.y, high));
}
