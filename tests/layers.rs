//! Checks the structure of the source: its top-level modules import one way, and only the command line uses clap.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A module may use only the modules before it.
const ORDER: [&str; 21] = [
    "error",
    "random",
    "sync",
    "shader_struct",
    "interrupt",
    "logging",
    "caveat",
    "camera",
    "model",
    "memory",
    "io",
    "backend",
    "metrics",
    "render",
    "mesh",
    "train",
    "report",
    "run",
    "api",
    "cli",
    "python",
];

/// What one file's code refers to, without its comments, its strings and its `#[cfg(test)]` items.
#[derive(Debug, Default)]
struct References {
    /// The names that it takes from the crate's root.
    from_root: BTreeSet<String>,
    uses_clap: bool,
}

impl References {
    /// `depth` is the number of `super`s that lead from the code to the crate's root.
    fn of(code: &str, depth: usize) -> Self {
        let mut references = Self::default();
        references.scan(code.parse().unwrap(), depth);
        references
    }

    fn scan(&mut self, stream: TokenStream, depth: usize) {
        let tokens = Vec::from_iter(stream);
        let is = |at: usize, text: &str| match tokens.get(at) {
            Some(TokenTree::Ident(word)) => word == text,
            Some(TokenTree::Punct(mark)) => mark.to_string() == text,
            _ => false,
        };
        let (mut is_test_item, mut n_supers) = (false, 0);
        for (at, token) in tokens.iter().enumerate() {
            match token {
                TokenTree::Group(group) if is_test_item => is_test_item = group.delimiter() != Delimiter::Brace,
                _ if is_test_item => is_test_item = !is(at, ";") && !is(at, ","),
                TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => is_test_item = true,
                TokenTree::Group(group) => self.scan(group.stream(), depth + usize::from(at >= 2 && is(at - 2, "mod"))),
                TokenTree::Ident(word) => {
                    self.uses_clap |= word == "clap" || word == "clap_complete";
                    n_supers = if word == "super" { n_supers + 1 } else { 0 };
                    if (word == "crate" || n_supers == depth) && is(at + 1, ":") && is(at + 2, ":") {
                        self.from_root.extend(first_names(&tokens[at + 3]));
                    }
                }
                _ => {}
            }
        }
    }
}

/// Gives `a` for `a`, and `a` and `c` for `{a::b, c}`.
fn first_names(token: &TokenTree) -> Vec<String> {
    let TokenTree::Group(list) = token else { return vec![token.to_string()] };
    let tokens = Vec::from_iter(list.stream());
    tokens.split(|token| token.to_string() == ",").filter_map(<[_]>::first).flat_map(first_names).collect()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Gives the path, the top-level module and the references of each source file that is not a test.
fn sources() -> Vec<(PathBuf, String, References)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |file: PathBuf| {
        let path = file.strip_prefix(&root).unwrap().to_owned();
        let modules = path.with_extension("");
        let modules = Vec::from_iter(modules.iter().map(|name| name.to_str().unwrap()).filter(|&name| name != "mod"));
        let is_exempt = modules.contains(&"tests") || ["lib", "main", "testing"].contains(&modules[0]);
        (path.extension()? == "rs" && !is_exempt)
            .then(|| (path, modules[0].to_owned(), References::of(&fs::read_to_string(&file).unwrap(), modules.len())))
    };
    files_under(&root).into_iter().filter_map(read).collect()
}

#[test]
fn the_scan_finds_every_form_of_import_and_skips_tests() {
    let code = r#"
        use crate::a::X;
        use crate::{b::{Y, Z}, c};
        use super::{sibling, Other};
        /// [`crate::in_comment`]
        pub(crate) fn f() { super::super::d::g("crate::in_string"); }
        #[cfg(test)]
        mod tests { use crate::in_test; use clap::Parser; }
        #[cfg(test)]
        use crate::for_test;
        mod inner { use super::super::sibling; use super::super::super::e; }
    "#;
    let references = References::of(code, 2);
    assert_eq!(Vec::from_iter(references.from_root), ["a", "b", "c", "d", "e"]);
    assert!(!references.uses_clap && References::of("#[derive(clap::Args)] struct A;", 1).uses_clap);
}

#[test]
fn each_module_uses_only_earlier_ones() {
    let sources = sources();
    let modules = BTreeSet::from_iter(sources.iter().map(|(_, module, _)| module.as_str()));
    assert_eq!(modules, ORDER.into(), "ORDER must list every top-level module");
    let rank = |name: &str| ORDER.iter().position(|&module| module == name);
    let mut faults = Vec::new();
    for (path, module, references) in &sources {
        // A name at the root that is not a module is one of the public API's re-exports.
        let is_later = |name: &&String| rank(name).or(rank("api")) > rank(module);
        let later = references.from_root.iter().filter(is_later);
        faults.extend(later.map(|name| format!("{} uses crate::{name}", path.display())));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn only_the_command_line_uses_clap() {
    let users = sources().into_iter().filter(|(.., references)| references.uses_clap);
    let (inside, outside): (Vec<_>, Vec<_>) = users.map(|(path, ..)| path).partition(|path| path.starts_with("cli"));
    assert!(!inside.is_empty() && outside.is_empty(), "{outside:#?}");
}
