//! Turns the bytes of a file into text, and finds what a misspelt word stands for.

use std::borrow::Cow;

/// Decodes UTF-8, or the UTF-16 that a byte-order mark announces and Windows PowerShell writes. The mark is dropped.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Trims each line, whichever system's line ends the text has.
pub(super) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r')).map(str::trim)
}

/// Finds the known name that `word` is most likely a misspelling of, whatever its letter case and its hyphens.
pub(crate) fn closest<T: AsRef<str>>(word: &str, known: impl IntoIterator<Item = T>) -> Option<T> {
    let plain = |text: &str| text.to_lowercase().replace('-', "_");
    let (word, max_edits) = (plain(word), (word.len() / 4).clamp(1, 3));
    let alike = known.into_iter().filter(|name| name.as_ref().len().abs_diff(word.len()) <= max_edits);
    let edits = alike.map(|name| (strsim::osa_distance(&word, &plain(name.as_ref())), name));
    edits.filter(|&(n_edits, _)| n_edits <= max_edits).min_by_key(|&(n_edits, _)| n_edits).map(|(_, name)| name)
}

/// The remedy for a `word` that is not among the `known` names, which is `otherwise` if it resembles none of them.
pub(crate) fn suggest<T: AsRef<str>>(word: &str, known: impl IntoIterator<Item = T>, otherwise: &str) -> String {
    closest(word, known).map_or(otherwise.into(), |name| format!("did you mean `{}`?", name.as_ref()))
}
