//! The syntax of gin-config files: bindings, blocks, macros, scopes and includes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::bindings::{self, Binding, Bindings};
use super::tokens::statements;
use crate::caveat;
use crate::error::{Error, Result};
use crate::io::file;
use crate::io::import::errors::check_limit;
use crate::io::import::locate;

/// This limits the files in a folder, and how often one of them includes others.
const MAX_FILES: usize = 32;
const MAX_STATEMENTS: usize = 1024;
const MAX_MACRO_CHAIN: usize = 16;
const MAX_KEY_BYTES: usize = 256;

/// Returns the bindings of the `.gin` files in `folder`, as `Configurable.parameter`, and the files that were read.
/// `scope` is the one that the program enters to evaluate.
pub(crate) fn read(folder: &Path, scope: Option<&'static str>) -> Result<(Bindings, Vec<PathBuf>)> {
    let mut paths = locate::files_in(folder)?;
    paths.retain(|path| file::has_extension(path, "gin"));
    check_limit(paths.len(), MAX_FILES, "gin files").map_err(|error| error.in_file(folder))?;
    let mut configs = Vec::new();
    for path in &paths {
        let mut config = Config { scope, ..Config::default() };
        config.include(path)?;
        config.bindings.append(&mut config.scoped);
        configs.push(config);
    }
    // A file that another includes counts only through that one, which may override it.
    let included: BTreeSet<_> = configs.iter().flat_map(|config| config.files.iter().skip(1).cloned()).collect();
    configs.retain(|config| !included.contains(&config.files[0]));

    let bindings = configs.iter().flat_map(|own| own.bindings.values().map(|binding| expand(binding, own, &configs)));
    let files: BTreeSet<_> = paths.into_iter().chain(included).collect();
    Ok((Bindings::new(bindings), files.into_iter().collect()))
}

/// Follows `%macro` values. One that is undefined or circular stays, and fails if it is needed.
fn expand(binding: &Binding, own: &Config, all: &[Config]) -> Binding {
    let definition = |value: &Rc<str>| {
        let name = value.strip_prefix('%')?;
        [own].into_iter().chain(all).find_map(|config| config.macros.get(name)).cloned()
    };
    let value = (0..MAX_MACRO_CHAIN).fold(binding.value.clone(), |value, _| definition(&value).unwrap_or(value));
    Binding { value, ..binding.clone() }
}

/// One file and what it includes. Later statements replace earlier ones.
#[derive(Default)]
struct Config {
    files: Vec<PathBuf>,
    bindings: BTreeMap<String, Binding>,
    scope: Option<&'static str>,
    /// The bindings in that scope take the place of the others, wherever they stand.
    scoped: BTreeMap<String, Binding>,
    macros: BTreeMap<String, Rc<str>>,
    n_statements: usize,
}

impl Config {
    fn include(&mut self, path: &Path) -> Result<()> {
        if self.files.len() == MAX_FILES {
            return Err(Error::input("it includes itself, or too many files", "remove the `include`").in_file(path));
        }
        self.files.push(path.to_owned());
        self.parse(&bindings::read_text(path)?, &path.into()).map_err(|error| error.in_file(path))
    }

    fn parse(&mut self, text: &str, file: &Rc<Path>) -> Result<()> {
        let mut block = String::new();
        for (line, tokens) in statements(text)? {
            let statement = tokens.concat();
            self.n_statements += 1;
            check_limit(self.n_statements, MAX_STATEMENTS, "gin statements")?;
            if !statement.starts_with([' ', '\t']) {
                block.clear();
            }
            let statement = statement.trim();
            match (statement.split_once('='), statement.split_once([' ', '\t'])) {
                (Some((key, value)), _) if is_selector(key.trim()) && !value.trim().is_empty() => {
                    let key = format!("{block}{}", key.trim());
                    self.bind(Binding { key, value: value.trim().into(), file: file.clone(), line });
                }
                (_, Some(("import" | "from", _))) => {}
                (_, Some(("include", name))) => self.include(&find_included(name.trim(), file, line)?)?,
                _ => match statement.strip_suffix(':').map(str::trim_end).filter(|name| is_selector(name)) {
                    Some(configurable) => block = format!("{configurable}."),
                    None => {
                        let cause = format!("line {line}: `{statement:.80}` is not a gin statement");
                        return Err(Error::input(cause, "correct the file"));
                    }
                },
            }
        }
        Ok(())
    }

    fn bind(&mut self, binding: Binding) {
        let (scope, selector) = binding.key.rsplit_once('/').unwrap_or(("", &binding.key));
        match *selector.rsplitn(3, '.').collect::<Vec<_>>() {
            [_] => _ = self.macros.insert(binding.key, binding.value),
            ["value", "macro", ..] => _ = self.macros.insert(scope.to_owned(), binding.value),
            [parameter, configurable, ..] if scope.is_empty() || Some(scope) == self.scope => {
                let bindings = if scope.is_empty() { &mut self.bindings } else { &mut self.scoped };
                let key = format!("{configurable}.{parameter}");
                bindings.insert(key.clone(), Binding { key, ..binding });
            }
            // Such a program has a scope for training too.
            _ if self.scope.is_some() => {}
            _ => caveat::raise(&binding.error("mip-NeRF enters no gin scope", "the line has no effect there or here")),
        }
    }
}

fn is_selector(text: &str) -> bool {
    (1..=MAX_KEY_BYTES).contains(&text.len()) && text.chars().all(|c| c.is_alphanumeric() || "_./".contains(c))
}

/// The path was relative to where training ran, so only its last part is looked for, beside `file`.
fn find_included(quoted: &str, file: &Path, line: usize) -> Result<PathBuf> {
    let name = quoted.trim_matches(['\'', '"']).rsplit(['/', '\\']).next().unwrap_or(quoted);
    Some(file.with_file_name(name)).filter(|path| path.is_file()).ok_or_else(|| {
        Error::input(format!("line {line}: it includes {quoted:.200}, which is missing"), "put that file beside it")
    })
}
