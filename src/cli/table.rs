//! Aligned columns of text.

use crate::logging::on_one_line;

/// The first `n_left` columns are aligned left and the others right. Empty columns are left out.
pub(super) fn table<const N: usize>(n_left: usize, rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(|cell| on_one_line(&cell))).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..N).map(|column| (column, width(column))).filter(|&(_, width)| width > 0).collect();
    let line = |row: &[String; N]| {
        let cells = widths.iter().map(|&(column, width)| {
            if column < n_left { format!("{:<width$}", row[column]) } else { format!("{:>width$}", row[column]) }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// The name that a unit variant has in JSON.
pub(super) fn name_of(value: impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}
