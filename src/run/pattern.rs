//! Paths such as `runs/{label}/{scene}`, which stand for many runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub(crate) const PLACEHOLDERS: [&str; 2] = ["{label}", "{scene}"];

/// A run's label and its scene. Either is `None` if the pattern has no placeholder for it.
pub(crate) type Names = [Option<String>; 2];

#[derive(Clone, Copy, PartialEq)]
enum Piece<'a> {
    Text(&'a str),
    /// It holds the index of the placeholder.
    Name(usize),
    Anything,
}

/// `{label}`, `{scene}` and `*` each stand for a part of one name in the path. All else is text, other braces too.
#[derive(Clone, Copy)]
pub(crate) struct Pattern<'a>(&'a str);

/// The paths that a pattern gives the same names, in order.
pub(crate) struct Match {
    pub names: Names,
    pub paths: Vec<PathBuf>,
    /// This says why the names are in doubt, if they are.
    pub doubt: Option<Error>,
}

impl<'a> Pattern<'a> {
    /// A path that exists is not a pattern, whatever its name.
    pub fn of(path: &'a Path) -> Option<Self> {
        path.to_str().filter(|text| PLACEHOLDERS.iter().any(|it| text.contains(it)) && !path.exists()).map(Self)
    }

    /// Whether it has the placeholder of the label, and that of the scene.
    pub fn placeholders(self) -> [bool; 2] {
        PLACEHOLDERS.map(|placeholder| self.0.contains(placeholder))
    }

    /// The names are not searched for placeholders in their turn.
    pub fn filled(self, names: [&str; 2]) -> PathBuf {
        let text = |piece: Piece<'a>| match piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Name(index) => names[index].to_owned(),
            Piece::Anything => "*".to_owned(),
        };
        String::from_iter(pieces(self.0).into_iter().map(text)).into()
    }

    /// The path without the names that have a `*`, and with the placeholders cut out of the others. If it matches
    /// files, the last name loses its extension, and is dropped unless it has a placeholder.
    pub fn fixed_text(self, matches_files: bool) -> PathBuf {
        let path = Path::new(self.0);
        let is_text = |name: &str| pieces(name).len() == 1;
        let path = match path.file_name().and_then(|it| it.to_str()).filter(|_| matches_files) {
            Some(name) => path.with_file_name(path.file_stem().filter(|_| !is_text(name)).unwrap_or_default()),
            None => path.into(),
        };
        let fixed = |name: &str| {
            let rest = Pattern(name).filled([""; 2]).to_string_lossy().into_owned();
            if is_text(name) { rest } else { rest.trim_matches(|it: char| !it.is_alphanumeric()).into() }
        };
        path.iter().filter_map(|it| it.to_str()).filter(|it| !it.contains('*')).map(fixed).collect()
    }

    /// Lists the paths that `is_wanted`, by their names. Where a path can be divided into names in several ways, as
    /// `a_b_c` can by `{label}_{scene}`, `is_likely` decides.
    pub fn matches(self, is_wanted: impl Fn(&Path) -> bool, is_likely: impl Fn(&Names) -> bool) -> Vec<Match> {
        let mut found = vec![(PathBuf::new(), vec![Names::default()])];
        for part in Path::new(self.0).iter() {
            let pieces = pieces(part.to_str().unwrap_or_default());
            let within = |(folder, ways): (PathBuf, Vec<Names>)| {
                if let [Piece::Text(_)] = pieces[..] {
                    return vec![(folder.join(part), ways)];
                }
                let entries = Path::new(".").join(&folder).read_dir().into_iter().flatten().flatten();
                let names =
                    entries.filter_map(|it| it.file_name().into_string().ok()).filter(|it| !it.starts_with('.'));
                let matched = names.map(|name| {
                    (folder.join(&name), Vec::from_iter(ways.iter().flat_map(|it| divisions(&pieces, &name, it))))
                });
                matched.filter(|(_, ways)| !ways.is_empty()).collect()
            };
            found = found.into_iter().flat_map(within).collect();
        }
        found.sort_by_cached_key(|(path, _)| (numbers_in(path), path.clone()));
        let mut matches = BTreeMap::<Names, Match>::new();
        for (path, mut ways) in found.into_iter().filter(|(path, _)| path.exists() && is_wanted(path)) {
            ways.sort();
            ways.dedup();
            if ways.len() > 1 && ways.iter().any(&is_likely) {
                ways.retain(&is_likely);
            }
            let doubt = (ways.len() > 1).then(|| {
                let ways = Vec::from_iter(
                    ways.iter().map(|names| Vec::from_iter(names.iter().flatten().cloned()).join(" on ")),
                );
                let cause = format!("it could be {}", ways.join(", or "));
                Error::usage(cause, "write more of the name in the pattern, or score this run by itself").in_file(&path)
            });
            let names = ways.swap_remove(0);
            matches.entry(names.clone()).or_insert(Match { names, paths: Vec::new(), doubt }).paths.push(path);
        }
        matches.into_values().collect()
    }
}

impl Match {
    /// Several paths must differ only in their numbers, as dates and steps do. It then gives the latest.
    pub fn path(&self) -> Result<&Path> {
        let last = &self.paths[self.paths.len() - 1];
        let words = |path: &Path| path.to_string_lossy().replace(|it: char| it.is_ascii_digit(), "");
        if let Some(other) = self.paths.iter().find(|path| words(path) != words(last)) {
            let cause = format!("{} and {} would have the same label and scene", other.display(), last.display());
            return Err(Error::usage(cause, "write {label} or {scene} for what differs, or write more of the name"));
        }
        if self.paths.len() > 1 {
            log::info!(
                "{} is taken, which is the last of {} paths with the same label and scene",
                last.display(),
                self.paths.len()
            );
        }
        self.doubt.clone().map_or(Ok(last), Err)
    }
}

/// The runs of digits in a path, in a form that sorts by their values.
fn numbers_in(path: &Path) -> Vec<(usize, String)> {
    let text = path.to_string_lossy();
    let numbers = text.split(|it: char| !it.is_ascii_digit()).filter(|it| !it.is_empty());
    numbers.map(|it| it.trim_start_matches('0')).map(|it| (it.len(), it.to_owned())).collect()
}

fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let marks = [(PLACEHOLDERS[0], Piece::Name(0)), (PLACEHOLDERS[1], Piece::Name(1)), ("*", Piece::Anything)];
    let mut pieces = Vec::new();
    while let Some((at, (mark, piece))) =
        marks.iter().filter_map(|it| Some((text.find(it.0)?, it))).min_by_key(|it| it.0)
    {
        pieces.extend([Piece::Text(&text[..at]), *piece]);
        text = &text[at + mark.len()..];
    }
    pieces.push(Piece::Text(text));
    pieces
}

/// Every way in which `text` fits `pieces`, and agrees with the names that are known already.
fn divisions(pieces: &[Piece<'_>], text: &str, known: &Names) -> Vec<Names> {
    let Some((&first, rest)) = pieces.split_first() else {
        return Vec::from_iter(text.is_empty().then(|| known.clone()));
    };
    let ends = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    let with = |end: usize| {
        let (start, mut names) = (&text[..end], known.clone());
        let fits = match first {
            Piece::Text(own) => start == own,
            Piece::Name(index) => !start.is_empty() && names[index].get_or_insert(start.into()) == start,
            Piece::Anything => true,
        };
        if fits { divisions(rest, &text[end..], &names) } else { Vec::new() }
    };
    ends.flat_map(with).collect()
}
