// Reads a hash grid's `table` of f32.

alias TableElement = Piece;

fn table_piece(index: u32) -> Piece {
    return table[index];
}
