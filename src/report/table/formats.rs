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

const TEMPLATE: &str = include_str!("../../../assets/report/table.tex");

impl Table {
    /// Whether a file that starts like this is a table, in any format.
    pub fn is_table(start: &str) -> bool {
        let is_markdown = (start.starts_with("| PSNR ↑")
            || (start.starts_with("| method ") && start.contains("\nMeans over ")))
            && !start.contains("\n#");
        let is_heading = |line: &str| line.starts_with("metric,method,") && line.contains(",mean");
        is_markdown
            || start.lines().next().is_some_and(is_heading)
            || start.lines().take(3).eq(TEMPLATE.lines().take(3))
    }

    pub fn text(&self, format: TableFormat) -> String {
        match format {
            TableFormat::Md => {
                let (tables, footer) = (self.grids(false).into_iter().map(markdown_table), self.footer("in italics"));
                Vec::from_iter(tables.chain(footer.iter().map(|note| markdown(note) + "\n"))).join("\n")
            }
            TableFormat::Latex => self.latex(),
            TableFormat::Csv => self.csv(),
        }
    }

    /// The caption, which explains the marks too, and then the notes.
    fn footer(&self, second: &str) -> Vec<String> {
        let has_second =
            self.blocks.iter().flat_map(|it| &it.rows).flat_map(|it| &it.cells).flatten().any(|it| it.is_second);
        let marks = if has_second { format!(" The best is in bold, and the second {second}.") } else { String::new() };
        [self.caption.clone() + &marks].into_iter().chain(self.notes.clone()).collect()
    }

    /// Gives each block's cells. A summary sets the metrics side by side, once for the scores and once for their differences.
    fn grids(&self, is_latex: bool) -> Vec<Vec<Vec<String>>> {
        if !self.is_summary {
            return self.blocks.iter().map(|block| self.rows(block, is_latex)).collect();
        }
        let joined = |blocks: &[Block]| {
            let grids = Vec::from_iter(blocks.iter().map(|block| self.rows(block, is_latex)));
            // The heading of a column is the title of its block.
            let row = |at: usize| {
                let name = if at == 0 { "method".into() } else { grids[0][at][0].clone() };
                [name].into_iter().chain(grids.iter().map(|grid| grid[at][at.min(1)].clone())).collect()
            };
            (0..grids[0].len()).map(row).collect()
        };
        self.blocks.chunk_by(|a, b| a.against == b.against).map(joined).collect()
    }

    /// The block's heading, and then its rows, in LaTeX or else in Markdown.
    fn rows(&self, Block { metric, against, rows }: &Block, is_latex: bool) -> Vec<Vec<String>> {
        let escape = if is_latex { latex } else { markdown };
        let [down, up, plus_minus] =
            if is_latex { [r"$\downarrow$", r"$\uparrow$", r"$\pm$"] } else { ["↓", "↑", "±"] };
        let title = match against {
            Some(against) => format!("{} against {}", metric.title, escape(against)),
            None => format!("{} {}", metric.title, if metric.is_higher_better { up } else { down }),
        };
        let cell = |cell: &Option<Cell>| {
            let (Some(Cell { value, margin, is_best, is_second }), digits) = (*cell, metric.digits) else {
                return metric.text(None);
            };
            let margin = |sign: &str| margin.map(|margin| format!(" {sign} {margin:.digits$}")).unwrap_or_default();
            match (against.is_some(), is_best, is_latex) {
                (true, _, true) => format!("${value:+.digits$}{}$", margin(r"\pm")),
                (true, _, false) => format!("{value:+.digits$}{}", margin(plus_minus)),
                (false, true, true) => format!(r"\textbf{{{value:.digits$}}}{}", margin(plus_minus)),
                (false, true, false) => format!("**{value:.digits$}**{}", margin(plus_minus)),
                (false, false, true) if is_second => format!(r"\underline{{{value:.digits$}}}{}", margin(plus_minus)),
                (false, false, false) if is_second => format!("*{value:.digits$}*{}", margin(plus_minus)),
                (false, false, _) => format!("{value:.digits$}{}", margin(plus_minus)),
            }
        };
        let heading = [title].into_iter().chain(self.columns.iter().map(|column| escape(column))).collect();
        let row = |Row { label, is_quoted, cells }: &Row| {
            [escape(label) + &escape(if *is_quoted { "†" } else { "" })]
                .into_iter()
                .chain(cells.iter().map(cell))
                .collect()
        };
        [heading].into_iter().chain(rows.iter().map(row)).collect()
    }

    fn latex(&self) -> String {
        let grids = self.grids(true);
        let columns = "r".repeat(grids.iter().map(|grid| grid[0].len() - 1).max().unwrap_or(0));
        let block = |grid: Vec<Vec<String>>| {
            let text = Builder::from_iter(grid).build().with(Style::empty().vertical('&')).to_string();
            let mut lines = Vec::from_iter(text.lines().map(|line| format!(" {line}\\\\")));
            lines.insert(1, r"  \midrule".into());
            lines.join("\n")
        };
        let body = Vec::from_iter(grids.into_iter().map(block)).join("\n  \\midrule[\\heavyrulewidth]\n");
        let notes = String::from_iter(self.footer("underlined").iter().map(|note| format!("{}\\par\n", latex(note))));
        let table =
            format!("\\begin{{tabular}}{{l{columns}}}\n  \\toprule\n{body}\n  \\bottomrule\n\\end{{tabular}}%\n");
        let (before, after) = TEMPLATE.split_once("% table\n").unwrap_or_default();
        [before, &table, &after.replace("% notes\n", &notes)].concat()
    }

    /// The values are not rounded. An interval has a row for each of its ends, and notes have the last column.
    fn csv(&self) -> String {
        let mut records = vec![vec!["metric".to_owned(), "method".into()]];
        records[0].extend(self.columns.iter().map(|column| spreadsheet(column)));
        for Block { metric, against, rows } in &self.blocks {
            let has_margins = rows.iter().flat_map(|row| row.cells.iter().flatten()).any(|cell| cell.margin.is_some());
            let kinds: &[_] = match against {
                Some(_) => &[("_change", 0.0), ("_low", -1.0), ("_high", 1.0)],
                None if has_margins => &[("", 0.0), ("_estimate_low", -1.0), ("_estimate_high", 1.0)],
                None => &[("", 0.0)],
            };
            for (row, &(suffix, side)) in rows.iter().flat_map(|row| kinds.iter().map(move |kind| (row, kind))) {
                let value = |cell: Cell| Some(cell.value.0 + if side == 0.0 { 0.0 } else { side * cell.margin? });
                let values = row.cells.iter().map(|it| it.and_then(value).map(|it| it.to_string()).unwrap_or_default());
                let names =
                    [format!("{}{suffix}", metric.key), spreadsheet(&row.label) + if row.is_quoted { "†" } else { "" }];
                records.push(names.into_iter().chain(values).collect());
            }
        }
        let notes = [std::slice::from_ref(&self.caption), &self.notes].concat().join(" ");
        let mut column = ["notes".into(), spreadsheet(&notes)].into_iter();
        records.iter_mut().for_each(|record| record.push(column.next().unwrap_or_default()));
        let mut writer = csv::Writer::from_writer(Vec::new());
        // Writing records of equal length into memory cannot fail.
        records.iter().for_each(|record| _ = writer.write_record(record));
        String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
    }
}
