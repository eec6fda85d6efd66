//! A table as Markdown, LaTeX or CSV.

use std::path::Path;

use strum::{EnumMessage, VariantArray};
use tabled::builder::Builder;
use tabled::settings::Style;

use super::{Block, Cell, Row, Table};
use crate::report::checksum;
use crate::report::markup::{latex, markdown, markdown_table, spreadsheet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum TableFormat {
    Md,
    Latex,
    Csv,
}

impl TableFormat {
    pub fn of_file(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("tex") => Self::Latex,
            Some("csv") => Self::Csv,
            _ => Self::Md,
        }
    }

    /// What a file of this text holds. CSV has no comment in which to keep a hash.
    pub fn for_file(self, text: &str) -> String {
        match self {
            Self::Md => checksum::appended(text, checksum::XML),
            Self::Latex => checksum::appended(text, checksum::LATEX),
            Self::Csv => text.into(),
        }
    }
}

/// How a language for readers writes the parts of a table.
struct Notation {
    escape: fn(&str) -> String,
    bold: fn(&str) -> String,
    /// The arrows that mark a metric of which less is better, and one of which more is.
    arrows: [&'static str; 2],
    plus_minus: &'static str,
    difference: fn(&str, Option<&str>) -> String,
}

const TEMPLATE: &str = include_str!("../../../assets/report/table.tex");

const MARKDOWN: Notation = Notation {
    escape: markdown,
    bold: |text| format!("**{text}**"),
    arrows: ["↓", "↑"],
    plus_minus: "±",
    difference: |value, margin| margin.map_or(value.into(), |margin| format!("{value} ± {margin}")),
};

const LATEX: Notation = Notation {
    escape: latex,
    bold: |text| format!(r"\textbf{{{text}}}"),
    arrows: [r"$\downarrow$", r"$\uparrow$"],
    plus_minus: r"$\pm$",
    difference: |value, margin| margin.map_or(format!("${value}$"), |margin| format!(r"${value} \pm {margin}$")),
};

impl Table {
    /// Whether a file that starts like this is a table, in any format.
    pub fn is_table(start: &str) -> bool {
        let is_markdown = start.starts_with("| PSNR ↑") && !start.contains("\n#");
        let is_heading = |line: &str| line.starts_with("metric,method,") && line.contains(",mean");
        is_markdown
            || start.lines().next().is_some_and(is_heading)
            || start.lines().take(3).eq(TEMPLATE.lines().take(3))
    }

    pub fn text(&self, format: TableFormat) -> String {
        match format {
            TableFormat::Md => {
                let tables = self.blocks.iter().map(|block| markdown_table(self.rows(block, &MARKDOWN)));
                Vec::from_iter(tables.chain(self.notes.iter().map(|note| markdown(note) + "\n"))).join("\n")
            }
            TableFormat::Latex => self.latex(),
            TableFormat::Csv => self.csv(),
        }
    }

    /// The block's heading, and then its rows.
    fn rows(&self, Block { metric, against, rows }: &Block, notation: &Notation) -> Vec<Vec<String>> {
        let Notation { escape, bold, arrows, plus_minus, difference } = notation;
        let title = match against {
            Some(against) => format!("{} against {}", metric.title, escape(against)),
            None => format!("{} {}", metric.title, arrows[usize::from(metric.is_higher_better)]),
        };
        let cell = |cell: &Option<Cell>| match *cell {
            Some(Cell { value, margin, .. }) if against.is_some() => {
                let margin = margin.map(|margin| metric.text(Some(margin)));
                difference(&format!("{:+.*}", metric.digits, value.0), margin.as_deref())
            }
            Some(Cell { value, margin, is_best }) => {
                let text = metric.text(Some(value.0));
                let text = if is_best { bold(&text) } else { text };
                margin.map_or(text.clone(), |margin| format!("{text} {plus_minus} {}", metric.text(Some(margin))))
            }
            None => metric.text(None),
        };
        let heading = [title].into_iter().chain(self.columns.iter().map(|column| escape(column))).collect();
        let row = |Row { label, cells }: &Row| [escape(label)].into_iter().chain(cells.iter().map(cell)).collect();
        [heading].into_iter().chain(rows.iter().map(row)).collect()
    }

    fn latex(&self) -> String {
        let block = |block: &Block| {
            let text =
                Builder::from_iter(self.rows(block, &LATEX)).build().with(Style::empty().vertical('&')).to_string();
            let mut lines = Vec::from_iter(text.lines().map(|line| format!(" {line}\\\\")));
            lines.insert(1, r"  \midrule".into());
            lines.join("\n")
        };
        let body = Vec::from_iter(self.blocks.iter().map(block)).join("\n  \\midrule[\\heavyrulewidth]\n");
        let notes = self.notes.iter().map(|note| format!("\\par\\smallskip{{\\footnotesize {}\\par}}\n", latex(note)));
        let columns = "r".repeat(self.columns.len());
        let table =
            format!("\\begin{{tabular}}{{l{columns}}}\n  \\toprule\n{body}\n  \\bottomrule\n\\end{{tabular}}\n");
        TEMPLATE.replace("% table\n", &(table + &notes.collect::<String>()))
    }

    /// The values are not rounded. An interval has a row for each of its ends, and notes have the last column.
    fn csv(&self) -> String {
        let heading =
            ["metric", "method"].map(String::from).into_iter().chain(self.columns.iter().map(|it| spreadsheet(it)));
        let mut records = vec![Vec::from_iter(heading)];
        for Block { metric, against, rows } in &self.blocks {
            let has_margins = rows.iter().flat_map(|row| row.cells.iter().flatten()).any(|cell| cell.margin.is_some());
            let kinds: &[_] = match against {
                Some(_) => &[("_change", 0.0), ("_low", -1.0), ("_high", 1.0)],
                None if has_margins => &[("", 0.0), ("_estimate_low", -1.0), ("_estimate_high", 1.0)],
                None => &[("", 0.0)],
            };
            for (Row { label, cells }, &(suffix, side)) in
                rows.iter().flat_map(|row| kinds.iter().map(move |it| (row, it)))
            {
                let value = |cell: Cell| Some(cell.value.0 + if side == 0.0 { 0.0 } else { side * cell.margin? });
                let values = cells.iter().map(|cell| cell.and_then(value).map(|it| it.to_string()).unwrap_or_default());
                records
                    .push([format!("{}{suffix}", metric.key), spreadsheet(label)].into_iter().chain(values).collect());
            }
        }
        if !self.notes.is_empty() {
            let notes = ["notes".into(), spreadsheet(&self.notes.join(" "))]
                .into_iter()
                .chain(std::iter::repeat(String::new()));
            records.iter_mut().zip(notes).for_each(|(record, note)| record.push(note));
        }
        let mut writer = csv::Writer::from_writer(Vec::new());
        // Writing records of equal length into memory cannot fail.
        records.iter().for_each(|record| _ = writer.write_record(record));
        String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
    }
}
