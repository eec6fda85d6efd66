//! Scene files are TOML whose keys are the flags' names, so that each option is defined only once.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, CommandFactory};
use toml::Value;

use super::args::Cli;
use crate::error::{Error, Result};
use crate::io::dataset::seems_dataset;
use crate::io::{import, text::suggest};
use crate::run::RUN_FILE;
use crate::run::scene::PathKind;

/// The optional key `format` names this version.
const FORMAT: i64 = 1;
const COMMANDS: [&str; 5] = ["eval", "render", "train", "plan", "bench"];
const PATHS: [&str; 7] = ["model", "data", "out", "baseline", "junit", "lpips-weights", "tensorboard-dir"];

/// Returns the file's keys as flags for `command`. Keys that only other commands take are ignored. A model or a
/// dataset in the file's place becomes the flag that names it.
pub(super) fn flags(path: &Path, command: &str) -> Result<Vec<OsString>> {
    if path.join(RUN_FILE).is_file() {
        // A run that was moved without its dataset can still be rendered, or be given another.
        let is_lost = |flag: &OsString| {
            flag.to_str().and_then(|it| it.strip_prefix("--data=")).is_some_and(|it| !Path::new(it).exists())
        };
        return Ok(flags(&path.join(RUN_FILE), command)?.into_iter().filter(|flag| !is_lost(flag)).collect());
    }
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    let holds_model = !is_toml && (import::seems_checkpoint(path) || !import::checkpoints_in(path).is_empty());
    let is_dataset = !is_toml && !holds_model && seems_dataset(path);
    if holds_model || is_dataset || path.is_dir() {
        let flag = if is_dataset || command == "train" { "--data=" } else { "--model=" };
        return Ok(vec![OsString::from_iter([flag.as_ref(), path.as_os_str()])]);
    }
    let bytes = std::fs::read(path).map_err(|error| Error::read(path, &error))?;
    translate(&bytes, path.parent().unwrap_or(Path::new("")), command).map_err(|error| error.in_file(path))
}

fn translate(bytes: &[u8], folder: &Path, command: &str) -> Result<Vec<OsString>> {
    let text = crate::io::text::decode(bytes);
    let mut table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let start = error.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(start).filter(|&byte| byte == b'\n').count();
        let quoted = text.lines().nth(line - 1).and_then(|text| text.split_once('"'));
        if quoted.is_some_and(|(_, quoted)| quoted.contains('\\')) {
            return backslash().at(format_args!("line {line}")).caused_by(error);
        }
        let cause = format!("it is not a scene file: line {line}: {}", error.message());
        Error::usage(cause, "write TOML, as in the examples in scenes/").caused_by(error)
    })?;
    if let Some(format) = table.remove("format").filter(|format| format.as_integer() != Some(FORMAT)) {
        let remedy = if format.is_integer() { "update raybatch" } else { "write it as a number, without quotes" };
        return Err(Error::usage(format!("its format is {format}, and this version reads {FORMAT}"), remedy));
    }

    let cli = Cli::command();
    let flags_of = |command: &str| cli.find_subcommand(command).into_iter().flat_map(|command| command.get_arguments());
    let (known, mut flags) = (Vec::from_iter(COMMANDS.into_iter().flat_map(flags_of).flat_map(keys)), Vec::new());
    // A list of files becomes a flag for each, because a path may hold a comma.
    let entries = table.iter().flat_map(|(key, value)| {
        let files = value.as_array().filter(|_| key.replace('_', "-") == "lpips-weights");
        files.map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(move |value| (key, value))
    });
    for (key, value) in entries {
        let name = key.replace('-', "_");
        if !known.contains(&name) {
            let remedy = suggest(key, &known, "keys are the names of the flags that `raybatch eval --help` lists");
            return Err(Error::usage(format!("unknown key `{key}`"), remedy));
        }
        let Some(flag) = flags_of(command).find(|flag| keys(flag).any(|own| own == name)) else { continue };
        let Some(word) = flag_for(flag, value, folder).map_err(|error| error.at(format_args!("key `{key}`")))? else {
            continue;
        };
        if let Err(error) = cli.clone().try_get_matches_from(["raybatch".into(), command.into(), word.clone()]) {
            let message = error.to_string();
            let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            return Err(Error::usage(format!("key `{key}`: {cause}"), format!("see `raybatch {command} --help`")));
        }
        flags.push(word);
    }
    Ok(flags)
}

fn keys(flag: &Arg) -> impl Iterator<Item = String> {
    flag.get_long().into_iter().chain(flag.get_all_aliases().unwrap_or_default()).map(|name| name.replace('-', "_"))
}

/// Returns `None` for a switch that is off.
fn flag_for(flag: &Arg, value: &Value, folder: &Path) -> Result<Option<OsString>> {
    let name = flag.get_long().unwrap_or_default();
    if !flag.get_action().takes_values() {
        let is_on = value.as_bool().ok_or_else(|| Error::usage("it is a switch", "write true or false"))?;
        return Ok(is_on.then(|| format!("--{name}").into()));
    }
    let scalar = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Ok(value.to_string()),
        _ => Err(Error::usage(format!("it holds a {}", value.type_str()), "write what the flag would take, or a list")),
    };
    let text = match value {
        Value::Array(items) => items.iter().map(scalar).collect::<Result<Vec<_>>>()?.join(","),
        _ => scalar(value)?,
    };
    let mut word = OsString::from(format!("--{name}="));
    let is_path =
        PATHS.contains(&name) || (name == "path" && matches!(PathKind::from(OsString::from(&text)), PathKind::File(_)));
    // TOML reads "C:\temp\new" without complaint, as a tab and a line break.
    if is_path && text.contains(char::is_control) {
        return Err(backslash());
    }
    word.push(if is_path { folder.join(text) } else { text.into() });
    Ok(Some(word))
}

fn backslash() -> Error {
    let remedy = r"put the path in single quotes, as in 'C:\data\lego', or write it with forward slashes";
    Error::usage("between double quotes, TOML takes a backslash as an escape", remedy)
}
