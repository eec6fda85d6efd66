//! What the name of an image's file says about it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::Path;

/// A longer name would not leave room for an output's prefix and extension in the 255 bytes of a file's name.
const MAX_NAME_BYTES: usize = 240;
const RENDER_WORDS: &str = "color colour rgb pred preds predicted prediction render renders rendered fine";
const PHOTO_WORDS: &str = "gt truth groundtruth target ref reference";
/// Programs write pictures of these things beside a view's colour.
const OTHER_WORDS: &str =
    "depth depths distance disp disparity normal normals acc accumulation opacity alpha mask masks error ssim lpips";
/// These stand for depth and for corrected colour, but only where they are added to the name of another image.
const ADDED_WORDS: &str = "d cc";

/// The file's name without its extension. If that is not text or is too long, a hash of it keeps it unique.
pub(super) fn view_name(path: &Path) -> String {
    fitted(path.file_stem().unwrap_or_default())
}

fn fitted(stem: &OsStr) -> String {
    if let Some(name) = stem.to_str().filter(|name| name.len() <= MAX_NAME_BYTES) {
        return name.to_owned();
    }
    let (text, hash) = (stem.to_string_lossy(), blake3::hash(stem.as_encoded_bytes()).to_hex());
    format!("{}-{}", &text[..text.floor_char_boundary(MAX_NAME_BYTES - 17)], &hash[..16])
}

/// Names each path by as few of its last parts as tell all of them apart. The names can be those of files.
pub(super) fn short_names(paths: &[impl AsRef<str>]) -> Vec<String> {
    let paths = Vec::from_iter(paths.iter().map(|path| Vec::from_iter(path.as_ref().split('/'))));
    let by_last = |count: usize| {
        let name = |parts: &Vec<&str>| fitted(parts[parts.len().saturating_sub(count)..].join("_").as_ref());
        Vec::from_iter(paths.iter().map(name))
    };
    let are_distinct = |names: &Vec<String>| HashSet::<&String>::from_iter(names).len() == names.len();
    let numbered = || by_last(1).iter().zip(0..).map(|(name, it)| fitted(format!("{it}_{name}").as_ref())).collect();
    (1..=paths.iter().map(Vec::len).max().unwrap_or(1)).map(by_last).find(are_distinct).unwrap_or_else(numbered)
}

/// Whether `name` is `pattern`, in which `*` stands for any text.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}

/// Words compare so that `r_2` comes before `r_10`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Word {
    Number(u64),
    Text(String),
}

/// A name's runs of digits, and its runs of letters in lower case.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Words(Vec<Word>);

impl Words {
    pub fn of(name: &str) -> Self {
        let characters: Vec<char> = name.to_lowercase().chars().collect();
        let kind = |character: &char| (character.is_ascii_digit(), character.is_alphanumeric());
        let runs = characters.chunk_by(|a, b| kind(a) == kind(b)).filter(|run| run[0].is_alphanumeric());
        Self(runs.map(String::from_iter).map(|run| run.parse().map_or(Word::Text(run), Word::Number)).collect())
    }

    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.0.iter().filter_map(|word| if let Word::Number(number) = word { Some(*number) } else { None })
    }

    /// Returns the last number, and the words that are left without it.
    pub fn split_number(&self) -> Option<(u64, Self)> {
        let mut rest = self.clone();
        rest.0.remove(self.0.iter().rposition(|word| matches!(word, Word::Number(_)))?);
        Some((self.numbers().last()?, rest))
    }

    /// Each name that this one adds a word to, and whether that word is known to mark something made from a render. A word
    /// such as `pred` gives none, because the name without it may be the photograph's.
    pub fn originals(&self) -> impl Iterator<Item = (Self, bool)> {
        let may_be_added = |word: &Word| matches!(word, Word::Text(_)) && !is_among(word, RENDER_WORDS);
        self.0.iter().enumerate().filter(move |(_, word)| may_be_added(word)).map(|(position, word)| {
            (Self([&self.0[..position], &self.0[position + 1..]].concat()), is_among(word, ADDED_WORDS))
        })
    }

    /// Whether it says nothing of its view but a number.
    pub fn is_bare_number(&self) -> bool {
        matches!(self.view().0[..], [Word::Number(_)])
    }

    pub fn marks_photo(&self) -> bool {
        self.0.iter().any(|word| is_among(word, PHOTO_WORDS))
    }

    pub fn marks_other_than_colour(&self) -> bool {
        self.0.iter().any(|word| is_among(word, OTHER_WORDS))
    }

    /// Leaves out the words that say what an image shows, and not which view it is.
    pub fn view(&self) -> Self {
        let is_role = |word: &&Word| [RENDER_WORDS, PHOTO_WORDS, OTHER_WORDS].iter().any(|it| is_among(word, it));
        Self(self.0.iter().filter(|word| !is_role(word)).cloned().collect())
    }
}

fn is_among(word: &Word, list: &str) -> bool {
    matches!(word, Word::Text(text) if list.split(' ').any(|listed| listed == text))
}
