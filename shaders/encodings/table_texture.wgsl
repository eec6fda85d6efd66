// Reads a hash grid's `table`, of f16 or f32, from a texture. No piece crosses a texel's edge.

@group(0) @binding(TABLE_BINDING) var table: Texels;

override TABLE_IS_F16: bool;

fn table_piece(index: u32) -> Piece {
    // This counts halves of a word, of which a texel has eight.
    let first = index * PIECE_FEATURES * select(2u, 1u, TABLE_IS_F16);
    var words = textureLoad(table, texel_at(first / 8u));
    words = select(words, words.zwzw, (first & 4u) != 0u);
    words = select(words, words.yyyy, (first & 2u) != 0u);
    let halves = vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
    return to_piece(select(bitcast<vec4f>(words), select(halves, halves.yyyy, (first & 1u) != 0u), TABLE_IS_F16));
}
