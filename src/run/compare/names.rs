//! What the name of an image's file says about it.

use std::path::Path;

/// A longer name would not leave room for an output's prefix and extension in the 255 bytes of a file's name.
const MAX_NAME_BYTES: usize = 240;
const RENDER_WORDS: [&str; 9] =
    ["color", "colour", "rgb", "pred", "predicted", "prediction", "render", "rendered", "fine"];
const PHOTO_WORDS: [&str; 6] = ["gt", "truth", "groundtruth", "target", "ref", "reference"];
/// Programs write pictures of these things beside a view's colour.
const OTHER_WORDS: [&str; 13] = [
    "depth",
    "distance",
    "disp",
    "disparity",
    "normal",
    "normals",
    "acc",
    "opacity",
    "alpha",
    "mask",
    "error",
    "ssim",
    "lpips",
];

/// The file's name without its extension. If that is not text or is too long, a hash of it keeps it unique.
pub(super) fn view_name(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default();
    if let Some(name) = stem.to_str().filter(|name| name.len() <= MAX_NAME_BYTES) {
        return name.to_owned();
    }
    let (text, hash) = (stem.to_string_lossy(), blake3::hash(stem.as_encoded_bytes()).to_hex());
    format!("{}-{}", &text[..text.floor_char_boundary(MAX_NAME_BYTES - 17)], &hash[..16])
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

    pub fn marks_photo(&self) -> bool {
        self.0.iter().any(|word| is_among(word, &PHOTO_WORDS))
    }

    pub fn marks_other_than_colour(&self) -> bool {
        self.0.iter().any(|word| is_among(word, &OTHER_WORDS))
    }

    /// Leaves out the words that say what an image shows, and not which view it is.
    pub fn view(&self) -> Self {
        let is_role =
            |word: &&Word| [&RENDER_WORDS[..], &PHOTO_WORDS, &OTHER_WORDS].iter().any(|it| is_among(word, it));
        Self(self.0.iter().filter(|word| !is_role(word)).cloned().collect())
    }
}

fn is_among(word: &Word, list: &[&str]) -> bool {
    matches!(word, Word::Text(text) if list.contains(&text.as_str()))
}
