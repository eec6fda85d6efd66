// Reads a hash grid's `table` of f16 whose pieces have one or two features. It needs no f16 arithmetic.
// `to_piece` keeps a vector's first components.

@group(0) @binding(TABLE_BINDING) var<storage> table: array<u32>;

fn table_piece(index: u32) -> Piece {
    let first = index * PIECE_FEATURES;
    let pair = unpack2x16float(table[first / 2u]);
    return to_piece(vec4f(select(pair.x, pair.y, first % 2u == 1u), pair.y, 0.0, 0.0));
}
