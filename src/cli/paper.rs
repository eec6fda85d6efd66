//! `table` and `figure`, which set finished runs side by side.

use std::io::Write;
use std::path::PathBuf;

use clap::{ArgAction, Args};

use super::DONE;
use super::flags::values;
use super::terminal::print;
use crate::error::Result;
use crate::io::atomic_file;
use crate::logging::on_one_line;
use crate::report::{
    Figure, FigureOptions, FigureRow, Naming, Quotes, Scoped, StoredRun, Table, TableFormat, TableOptions, recognise,
};

#[derive(Args)]
struct RunArgs {
    /// A run's folder or its report.json, or a folder with runs below it. A table also takes the results of ns-eval,
    /// nerfbaselines and Gaussian Splatting
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// Rename a method, a scene, or the method of the runs at a path; may be repeated
    #[arg(long, value_name = "OLD=NEW")]
    rename: Vec<String>,
    /// Show these methods, by their new names, in this order
    #[arg(long, value_name = "LIST")]
    methods: Vec<String>,
    /// Show these scenes, by their new names, in this order
    #[arg(long, value_name = "LIST")]
    scenes: Vec<String>,
}

impl RunArgs {
    /// Gives the runs and the methods, which include those of `quoted` that are to be shown.
    fn read(&self, quoted: &[String]) -> Result<(Vec<StoredRun>, Vec<String>)> {
        let naming =
            Naming { renames: self.rename.clone(), methods: self.methods.clone(), scenes: self.scenes.clone() };
        let mut runs = StoredRun::read_all(&self.runs)?;
        naming.apply(&mut runs, quoted).map(|labels| (runs, labels))
    }
}

#[derive(Args)]
pub(super) struct TableArgs {
    /// Write the table to this file instead of printing it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// [default: latex for a .tex file, csv for a .csv file, else md]
    #[arg(long)]
    format: Option<TableFormat>,
    /// Give only the means over the scenes, with a column for each metric
    #[arg(long)]
    summary: bool,
    /// Add published scores, marked as quoted, from a CSV file with the columns method, scene, source, psnr and so on
    #[arg(long, value_name = "FILE")]
    quote: Option<PathBuf>,
    /// Add each method's difference from this one, paired by view, with a 95% interval
    #[arg(long, value_name = "LABEL")]
    against: Option<String>,
    /// Allow runs that were scored on other photographs, sizes, backgrounds or protocols, with a footnote
    #[arg(long)]
    mixed: bool,
    #[command(flatten)]
    runs: RunArgs,
}

#[derive(Args)]
pub(super) struct FigureArgs {
    /// The .pdf, .png or .svg file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// A view to show; may be repeated [default: each scene's first]
    #[arg(long = "view", value_name = "[SCENE:]NAME")]
    views: Vec<String>,
    /// The window to show, in the view's pixels; may be repeated [default: the subject, without a plain background]
    #[arg(long = "crop", value_name = "[SCENE:]X,Y,W,H", value_parser = values::scoped_window)]
    crops: Vec<Scoped>,
    /// A window to magnify, in the view's pixels; may be repeated [default: the two where the methods differ most]
    #[arg(long = "inset", value_name = "[SCENE:]X,Y,W,H", value_parser = values::scoped_window)]
    insets: Vec<Scoped>,
    /// More rows for each view
    #[arg(long, value_name = "LIST", value_delimiter = ',', action = ArgAction::Set)]
    rows: Vec<FigureRow>,
    #[command(flatten)]
    runs: RunArgs,
}

pub(super) fn table(args: &TableArgs, json: bool) -> Result<u8> {
    let mut quotes = args.quote.as_deref().map(Quotes::read).transpose()?.unwrap_or_default();
    let (runs, labels) = args.runs.read(&quotes.labels())?;
    quotes.match_scenes(&runs);
    let options = TableOptions {
        labels,
        quotes,
        against: args.against.clone(),
        allows_mixed: args.mixed,
        is_summary: args.summary,
    };
    let table = Table::new(&runs, &options)?;
    let format = args.format.unwrap_or(TableFormat::of_file(args.out.as_deref().unwrap_or("".as_ref())));
    let text = table.text(format);
    if let Some(path) = &args.out {
        recognise::check_replaceable(path, Table::is_table)?;
        atomic_file::write(path, |file| file.write_all(format.for_file(&text).as_bytes()))?;
    }
    print(&table, json, |_| args.out.as_ref().map_or(text, |path| format!("wrote {}", path.display()))).map(|()| DONE)
}

pub(super) fn figure(args: &FigureArgs, json: bool) -> Result<u8> {
    let (runs, labels) = args.runs.read(&[])?;
    let (views, crops, insets, rows) = (args.views.clone(), args.crops.clone(), args.insets.clone(), args.rows.clone());
    let figure = Figure::write(&args.out, &runs, &FigureOptions { labels, views, crops, insets, rows })?;
    let summary = |figure: &Figure| {
        let [width, height] = figure.size;
        format!("wrote {}, {width} x {height}; these flags give it again:\n{}", args.out.display(), flags_of(figure))
    };
    print(&figure, json, summary).map(|()| DONE)
}

/// The views and the windows as flags for a POSIX shell, with a line for each view.
fn flags_of(figure: &Figure) -> String {
    let lines = figure.views.iter().map(|view| {
        let whole_name = format!("{}:{}", view.scene, view.name);
        let scope = if figure.has_one_view_of(&view.scene) { &view.scene } else { &whole_name };
        let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
        let insets = view.insets.iter().map(|inset| format!(" --inset={}:{inset}", quoted(scope)));
        on_one_line(&format!(
            "--view={} --crop={}:{}{}",
            quoted(&whole_name),
            quoted(scope),
            view.crop,
            String::from_iter(insets)
        ))
    });
    Vec::from_iter(lines).join(" \\\n")
}
