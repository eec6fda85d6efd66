//! The command line. Nothing else in the crate prints or decides an exit code.

mod args;
mod columns;
mod commands;
mod compare;
mod devices;
mod eval;
mod flags;
mod heartbeat;
mod inspect;
mod invocation;
mod many;
mod mesh;
mod paper;
mod plan;
mod progress;
mod scene_file;
mod signals;
mod summary;
mod terminal;
mod view;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, Parser};

use self::args::{Cli, Command};
use self::invocation::Invocation;
use crate::error::{ErrorKind, Result, Setting};

const DONE: u8 = 0;
const FAILED: u8 = 1;
const WRONG_USAGE: u8 = 2;
const THRESHOLD_MISSED: u8 = 3;
const INTERRUPTED: u8 = 130;

/// Runs the command line `arguments`, the program's name first, and returns the exit code.
pub fn run(arguments: Vec<OsString>) -> u8 {
    silence_wayland_probe();
    terminal::LOG.install(&|setting, value| Some(flag_with(setting, value)));
    let outcome = match parse(arguments.clone()) {
        Ok(Ok(cli)) => execute(cli, &arguments),
        Ok(Err(error)) => {
            _ = error.print();
            return if error.use_stderr() { WRONG_USAGE } else { DONE };
        }
        Err(error) => Err(error),
    };
    outcome.unwrap_or_else(|error| {
        let cli = Cli::command();
        let command = arguments.iter().skip(1).find_map(|word| cli.find_subcommand(word));
        log::error!("{}", error.message(&|setting, value| as_flag(command?, setting, value)));
        match error.kind() {
            ErrorKind::Usage => WRONG_USAGE,
            ErrorKind::Interrupted => INTERRUPTED,
            _ => FAILED,
        }
    })
}

/// Mesa's layer that orders the GPUs asks Wayland which one has the display. Where there is no session, as in a container,
/// libwayland then prints an error. raybatch orders them itself, so the layer is turned off unless the user steers it.
fn silence_wayland_probe() {
    if cfg!(target_os = "linux") && !["XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME"].into_iter().any(is_set) {
        #[allow(unsafe_code)]
        // SAFETY: this is the command's first step, so it has started no thread that could be reading the environment.
        unsafe {
            std::env::set_var("NODEVICE_SELECT", "1");
        }
    }
}

/// Whether an environment variable has a value.
fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !value.is_empty())
}

/// Spells a setting as a flag, if `command` takes it. `merge` also speaks of the flags that made its shards.
fn as_flag(command: &clap::Command, setting: Setting, value: Option<&str>) -> Option<String> {
    let name = setting.to_string().replace('_', "-");
    let is_offered = command.get_name() == "merge"
        || setting == Setting::Verbose
        || command.get_arguments().any(|it| it.get_long() == Some(&name));
    is_offered.then(|| flag_with(setting, value))
}

fn flag_with(setting: Setting, value: Option<&str>) -> String {
    format!("--{}", setting.to_string().replace('_', "-")) + &value.map(|value| format!(" {value}")).unwrap_or_default()
}

/// A scene file's keys become flags ahead of the user's own, so that the user's take precedence.
fn parse(mut arguments: Vec<OsString>) -> Result<Result<Cli, clap::Error>> {
    if let Ok(matches) = Cli::command().try_get_matches_from(&arguments)
        && let Some((command, matches)) = matches.subcommand()
        && let Ok(Some(path)) = matches.try_get_one::<PathBuf>("file")
    {
        let after_command = 2 + arguments.iter().skip(1).take_while(|argument| *argument != command).count();
        arguments.splice(after_command..after_command, scene_file::flags(path, command)?);
    }
    Ok(Cli::try_parse_from(arguments))
}

fn execute(Cli { command, json, verbose }: Cli, arguments: &[OsString]) -> Result<u8> {
    if verbose {
        log::set_max_level(log::LevelFilter::Debug);
    }
    let invocation = Invocation::new(arguments, json, verbose);
    // The viewer has no end to work towards.
    let _heartbeat = (!matches!(command, Command::View(_))).then(heartbeat::start);
    match command {
        Command::Demo(args) => commands::demo(&args, &invocation),
        Command::Train(args) => commands::train(&args, &invocation),
        Command::Eval(args) => eval::run(&args, &invocation),
        Command::Render(args) => commands::render(&args, &invocation),
        Command::Compare(args) => compare::run(&args, &invocation),
        Command::Convert(args) => commands::convert(&args, json),
        Command::Mesh(args) => mesh::run(&args, json),
        Command::View(args) => view::run(&args, arguments, json),
        Command::Bench(args) => commands::bench(&args, json),
        Command::Merge(args) => commands::merge(&args, &invocation),
        Command::Table(args) => paper::table(&args, json),
        Command::Figure(args) => paper::figure(&args, json),
        Command::Completions { shell } => commands::completions(shell),
        Command::Inspect { path } => inspect::run(&path, json),
        Command::Plan(args) => plan::run(&args, json),
        Command::Devices { check } => devices::run(check, json),
    }
}
