//! Finds flags that are given twice. The last one counts, so that a script's flags can be overridden.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::{Arg, ArgAction, CommandFactory};

use super::args::Cli;
use crate::caveat::relative_path;

/// The warnings go into reports, which hold no absolute path.
fn shown(word: &OsStr) -> String {
    relative_path(Path::new(word)).display().to_string()
}

/// Returns a warning for each flag that has different values among the user's own `arguments`.
pub(super) fn warnings(arguments: &[OsString]) -> Vec<String> {
    let is_single = |flag: &Arg| matches!(flag.get_action(), ArgAction::Set) && !flag.is_positional();
    let keep_all = |flag: Arg| if is_single(&flag) { flag.action(ArgAction::Append) } else { flag };
    let mut cli = Cli::command().mut_subcommands(|command| command.mut_args(keep_all));
    let Ok(matches) = cli.try_get_matches_from_mut(arguments) else { return Vec::new() };
    let Some((name, matches)) = matches.subcommand() else { return Vec::new() };
    let warning = |flag: &Arg| {
        let occurrences = matches.try_get_raw_occurrences(flag.get_id().as_str()).ok()??;
        let values = Vec::from_iter(occurrences.map(|words| Vec::from_iter(words.map(shown)).join(",")));
        let (name, last) = (flag.get_long()?, values.last()?);
        let ignored = values.iter().find(|value| *value != last)?;
        Some(format!("--{name} is given more than once: {last} is used, and {ignored} is not"))
    };
    let original = Cli::command();
    let flags = original.find_subcommand(name).into_iter().flat_map(|command| command.get_arguments());
    flags.filter(|flag| is_single(flag)).filter_map(warning).collect()
}
