// Reads a hash grid's `table` of f32.

@group(0) @binding(TABLE_BINDING) var<storage> table: array<Piece>;

fn table_piece(index: u32) -> Piece {
    return table[index];
}
