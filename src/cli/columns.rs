//! Aligned columns of text.

use tabled::builder::Builder;
use tabled::settings::object::Columns;
use tabled::settings::{Alignment, Padding, Style};

use crate::logging::on_one_line;
pub(super) use crate::report::name_of;

/// The first `n_left` columns are aligned left and the others right. Empty columns are left out.
pub(super) fn table(n_left: usize, rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>) -> String {
    let mut builder = Builder::from_iter(rows.into_iter().map(|row| row.into_iter().map(|cell| on_one_line(&cell))));
    builder.clean();
    let mut table = builder.build();
    table.with(Style::empty()).with(Padding::new(0, 2, 0, 0)).modify(Columns::new(n_left..), Alignment::right());
    table.to_string().lines().map(|line| format!("{}\n", line.trim_end())).collect()
}
