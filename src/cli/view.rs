//! The `view` command.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, CommandFactory, value_parser};
use serde_json::json;

use super::args::Cli;
use super::flags::{DeviceArgs, SettingsArgs, SpeedArgs};
use super::invocation::command_line;
use super::terminal::print;
use super::{DONE, is_set};
use crate::error::Result;
use crate::run::{Server, ViewOptions, Viewer};

#[derive(Args)]
pub(super) struct ViewerArgs {
    /// A checkpoint, or the folder that holds it (the latest step is taken)
    model: PathBuf,
    /// A dataset, whose cameras and photographs are then shown too [default: the one that the run names]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// Divide the size of the dataset's views by N
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    downscale: Option<u32>,
    /// Show each new checkpoint that a training job saves in the folder
    #[arg(long)]
    watch: bool,
    /// The port to listen on, at 127.0.0.1; 0 takes a free one [default: 7878, or else a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Do not start a browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    speed: SpeedArgs,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub(super) fn run(args: &ViewerArgs, arguments: &[OsString], json: bool) -> Result<u8> {
    let options = ViewOptions {
        model: args.model.clone(),
        data: args.data.clone(),
        settings: args.settings.settings(),
        downscale: args.downscale,
        watch: args.watch,
        // Signals are not caught, because the viewer has nothing to save.
        render: args.speed.apply(args.device.options(None, "")),
        commands: BTreeMap::from(
            ["render", "mesh"].map(|command| (command, with_same_flags(command, args, arguments))),
        ),
    };
    let viewer = Viewer::open(options, args.device.device.open_first()?)?;
    let server = Server::bind(args.port)?;
    let (address, port) = (server.address(), server.port());
    print(&json!({"address": address, "port": port}), json, |_| address.clone())?;
    if is_set("SSH_CONNECTION") {
        log::info!("to open it on your own machine, run there: ssh -N -L {port}:127.0.0.1:{port} THIS_HOST");
    } else if !args.no_open
        && (cfg!(any(windows, target_os = "macos")) || is_set("DISPLAY") || is_set("WAYLAND_DISPLAY"))
    {
        _ = open::that_detached(server.launch_address()).map_err(|error| log::warn!("no browser was started: {error}"));
    }
    log::info!("press Ctrl-C to stop");
    viewer.run(server).map(|()| DONE)
}

/// The start of another command's line, with this model and those of the user's flags that bear on its result.
fn with_same_flags(command: &str, args: &ViewerArgs, arguments: &[OsString]) -> String {
    let cli = Cli::command();
    let mut words = vec![command.into()];
    words.extend((command == "render").then(|| "--model".into()));
    words.push(args.model.clone().into());
    let matches = cli.clone().try_get_matches_from(arguments).ok().and_then(|mut it| it.remove_subcommand());
    let flags = cli.find_subcommand(command).into_iter().flat_map(clap::Command::get_arguments);
    // A saved path has its own size, which a downscale would reduce.
    for (flag, (_, matches)) in
        flags.filter(|flag| flag.get_id() != "downscale").filter_map(|it| Some((it, matches.as_ref()?)))
    {
        let id = flag.get_id().as_str();
        if let (Some(name), Ok(Some(values))) =
            (flag.get_long().filter(|&name| name != "model"), matches.try_get_raw(id))
            && matches.value_source(id) == Some(clap::parser::ValueSource::CommandLine)
        {
            let value = Vec::from_iter(values.map(|value| value.to_string_lossy())).join(",");
            words.push(
                if flag.get_action().takes_values() { format!("--{name}={value}") } else { format!("--{name}") }.into(),
            );
        }
    }
    command_line(&words)
}
