//! `table` and `figure`, which set finished runs side by side.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;

use super::DONE;
use super::flags::values;
use super::terminal::print;
use crate::camera::Window;
use crate::error::Result;
use crate::io::atomic_file;
use crate::logging::on_one_line;
use crate::report::{Figure, StoredRun, Table, TableFormat, recognise};

#[derive(Args)]
pub(super) struct TableArgs {
    /// A report.json or its folder, or a file of results from nerfstudio's ns-eval, nerfbaselines or Gaussian Splatting
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// Write the table to this file instead of printing it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// [default: latex for a .tex file, csv for a .csv file, else md]
    #[arg(long)]
    format: Option<TableFormat>,
    /// Add each method's difference from this one, paired by view, with a 95% interval
    #[arg(long, value_name = "LABEL")]
    against: Option<String>,
    /// Allow runs that were scored on other photographs, sizes, backgrounds or protocols, with a footnote
    #[arg(long)]
    mixed: bool,
}

#[derive(Args)]
pub(super) struct FigureArgs {
    /// A report.json or its folder
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// The .png or .svg file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// A view to show; may be repeated [default: each scene's first]
    #[arg(long = "view", value_name = "NAME")]
    views: Vec<String>,
    /// A window to magnify, in the view's pixels; may be repeated [default: the two where the methods differ most]
    #[arg(long = "inset", value_name = "X,Y,W,H", value_parser = values::crop)]
    insets: Vec<Window>,
}

pub(super) fn table(args: &TableArgs, json: bool) -> Result<u8> {
    let runs = StoredRun::read_all(&args.runs)?;
    let table = Table::new(&runs, args.against.as_deref(), args.mixed)?;
    let format = args.format.unwrap_or(TableFormat::of_file(args.out.as_deref().unwrap_or("".as_ref())));
    let text = table.text(format);
    if let Some(path) = &args.out {
        recognise::check_replaceable(path, Table::is_table)?;
        atomic_file::write(path, |file| file.write_all(format.for_file(&text).as_bytes()))?;
    }
    print(&table, json, |_| args.out.as_ref().map_or(text, |path| format!("wrote {}", path.display()))).map(|()| DONE)
}

pub(super) fn figure(args: &FigureArgs, json: bool) -> Result<u8> {
    let figure = Figure::write(&args.out, &StoredRun::read_all(&args.runs)?, &args.views, &args.insets)?;
    let summary = |figure: &Figure| {
        let lines = figure.views.iter().map(|view| {
            let insets = view.insets.iter().map(|inset| format!(" --inset {inset}"));
            on_one_line(&format!("{}: --view {}{}", view.scene, view.name, insets.collect::<String>())) + "\n"
        });
        format!("{}wrote {}, {} x {}", lines.collect::<String>(), args.out.display(), figure.size[0], figure.size[1])
    };
    print(&figure, json, summary).map(|()| DONE)
}
