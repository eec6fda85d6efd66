//! What every command that makes a report takes from the command line, and how it ends.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::{Arg, ArgAction, CommandFactory};

use super::args::Cli;
use super::terminal::print;
use super::{DONE, THRESHOLD_MISSED, summary};
use crate::caveat::Caveat;
use crate::error::Result;
use crate::report::{Destination, RunReport, relative};

/// The values of these flags are never paths, even if they look like them.
const NAME_FLAGS: [&str; 2] = ["--label", "--scene-name"];

pub(super) struct Invocation {
    pub json: bool,
    pub verbose: bool,
    /// The command line, as a report gives it.
    pub command: String,
    /// The caveats about the command line, which every report repeats.
    pub caveats: Vec<Caveat>,
}

impl Invocation {
    pub fn new(arguments: &[OsString], json: bool, verbose: bool) -> Self {
        let caveats =
            repeated_flags(arguments).into_iter().flatten().map(Caveat::implied).map(Caveat::logged).collect();
        Self { json, verbose, command: command_line(&arguments[1..]), caveats }
    }

    /// Prints the report, logs each missed gate, and returns the exit code.
    pub fn conclude(&self, report: &RunReport, destination: Option<&Destination>) -> Result<u8> {
        print(report, self.json, |report| summary::scores(report, destination, self.verbose))?;
        report.gates.checks.iter().flat_map(|check| &check.misses).for_each(|miss| log::error!("{miss}"));
        Ok(if report.gates.passed { DONE } else { THRESHOLD_MISSED })
    }
}

/// Warns of each flag that the user gave with different values. The last one counts, so that a script's can be overridden.
fn repeated_flags(arguments: &[OsString]) -> Option<Vec<String>> {
    let is_single = |flag: &Arg| matches!(flag.get_action(), ArgAction::Set) && !flag.is_positional();
    let keep_all = |flag: Arg| if is_single(&flag) { flag.action(ArgAction::Append) } else { flag };
    let matches = Cli::command().mut_subcommands(|it| it.mut_args(keep_all)).try_get_matches_from(arguments).ok()?;
    let (command, matches) = matches.subcommand()?;
    let warning = |flag: &Arg| {
        let occurrences = matches.try_get_raw_occurrences(flag.get_id().as_str()).ok()??;
        // The warnings go into reports, which hold no absolute path.
        let shown = |word: &OsStr| relative(word.as_ref());
        let values = Vec::from_iter(occurrences.map(|words| Vec::from_iter(words.map(shown)).join(",")));
        let (name, last) = (flag.get_long()?, values.last()?);
        let ignored = values.iter().find(|value| *value != last)?;
        Some(format!("--{name} is given more than once: {last} is used, and {ignored} is not"))
    };
    Some(
        Cli::command()
            .find_subcommand(command)?
            .get_arguments()
            .filter(|it| is_single(it))
            .filter_map(warning)
            .collect(),
    )
}

/// Quotes a command line for a POSIX shell, and makes its paths relative. `arguments` leave out the program's name.
pub(super) fn command_line(arguments: &[OsString]) -> String {
    let quoted = |flag: &str, word: &str| {
        let is_path = Path::new(word).is_absolute() && !NAME_FLAGS.contains(&flag);
        shlex::try_quote(&if is_path { relative(word.as_ref()) } else { word.to_owned() })
            .unwrap_or_default()
            .into_owned()
    };
    let words = Vec::from_iter(arguments.iter().map(|word| word.to_string_lossy()));
    let befores = [""].into_iter().chain(words.iter().map(AsRef::as_ref));
    let words = words.iter().zip(befores).map(|(word, before)| match word.split_once('=') {
        Some((flag, value)) if flag.starts_with("--") => format!("{}={}", quoted("", flag), quoted(flag, value)),
        _ => quoted(before, word),
    });
    Vec::from_iter(["raybatch".to_owned()].into_iter().chain(words)).join(" ")
}
