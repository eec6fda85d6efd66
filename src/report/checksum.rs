//! A text file that belongs to no run ends with a comment that holds its hash, so that raybatch can tell if it has been edited.

use std::path::Path;

const LABEL: &str = "raybatch replaces this file only while it has the hash ";

/// How a language opens and closes a comment.
pub(crate) type Comment = [&'static str; 2];
pub(crate) const XML: Comment = ["<!-- ", " -->"];
pub(crate) const LATEX: Comment = ["% ", ""];
pub(crate) const TOML: Comment = ["# ", ""];

/// Line ends are left out, because git may change them.
fn label_for(lines: &[&str]) -> String {
    format!("{LABEL}{}", &blake3::hash(lines.join("\n").as_bytes()).to_hex()[..16])
}

pub(crate) fn appended(text: &str, [open, close]: Comment) -> String {
    let text = format!("{}\n\n", text.trim_end());
    format!("{text}{open}{}{close}\n", label_for(&Vec::from_iter(text.lines())))
}

/// A file without a hash shows no edit.
pub(crate) fn shows_edit(path: &Path) -> bool {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    let lines = Vec::from_iter(text.trim_end().lines());
    text.contains(LABEL) && !lines.split_last().is_some_and(|(last, others)| last.contains(&label_for(others)))
}
