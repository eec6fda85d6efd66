//! Published scores, which a table shows beside the runs. They come from a CSV file that the user writes.

use std::path::Path;

use crate::error::{Error, Result};
use crate::io::text;
use crate::report::Metric;
use crate::report::stored::{StoredRun, distinct};

const REMEDY: &str = "give it the columns method, scene and source, and any of psnr, ssim, lpips_alex and lpips_vgg";

/// Papers head their last column with one of these.
const NAMES_OF_MEAN: [&str; 4] = ["mean", "average", "avg", "avg."];

/// One method's scores on one scene, or its mean over all.
pub(super) struct Quote {
    pub method: String,
    pub scene: String,
    pub source: String,
    pub scores: Vec<(Metric, f64)>,
}

#[derive(Default)]
pub(crate) struct Quotes(pub(super) Vec<Quote>);

impl Quotes {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Error::read(path, &error))?;
        Self::parse(&text::decode(&bytes)).map_err(|error| error.in_file(path))
    }

    /// A spreadsheet that has decimal commas separates its cells with semicolons or tabs.
    fn parse(text: &str) -> Result<Self> {
        if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(Error::input("it has letters that are not in UTF-8", "save it as \"CSV UTF-8\""));
        }
        let delimiter = text.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
        let mut reader =
            csv::ReaderBuilder::new().delimiter(delimiter).trim(csv::Trim::All).from_reader(text.as_bytes());
        let damaged = |error: csv::Error| Error::input(error, "give every row the same number of cells");
        let heading = Vec::from_iter(reader.headers().map_err(damaged)?.iter().map(str::to_lowercase));
        let column = |name: &str| heading.iter().position(|it| it == name);
        let is_known = |name: &str| {
            ["method", "scene", "source", ""].contains(&name) || Metric::ALL.iter().any(|it| it.key == name)
        };
        if let Some(name) = heading.iter().find(|name| !is_known(name)) {
            let why = if name == "lpips" { "does not say which network it is by" } else { "is not known" };
            return Err(Error::input(format!("its column `{name}` {why}"), REMEDY));
        }
        let mut quotes: Vec<Quote> = Vec::new();
        for record in reader.records() {
            let record = record.map_err(damaged)?;
            let cell = |name: &str| column(name).map(|at| &record[at]).filter(|it| !["", "-", "–", "—"].contains(it));
            let in_row =
                |error: Error| error.at(format_args!("line {}", record.position().map_or(0, csv::Position::line)));
            let score = |metric: Metric| {
                let value = cell(metric.key)?.replace(',', ".").parse().ok().filter(|it: &f64| it.is_finite());
                let wrong = || in_row(Error::input(format!("its {} is not a number", metric.key), "correct it"));
                Some(value.map(|value| (metric, value)).ok_or_else(wrong))
            };
            let scores = Metric::ALL.into_iter().filter_map(score).collect::<Result<Vec<_>>>()?;
            if let Some((metric, value)) = scores.iter().find(|(it, value)| !it.key.starts_with("psnr") && *value > 1.0)
            {
                let cause = format!("its {} is {value}, which is over 1", metric.key);
                return Err(in_row(Error::input(cause, "write it as a fraction, and not in percent")));
            }
            if scores.is_empty() {
                continue;
            }
            let name = |key: &str| {
                cell(key).map(String::from).ok_or_else(|| in_row(Error::input(format!("it has no {key}"), REMEDY)))
            };
            let (method, scene) = (name("method")?, name("scene")?);
            let quote = Quote {
                method,
                scene: if NAMES_OF_MEAN.contains(&&*scene.to_lowercase()) { "mean".into() } else { scene },
                source: cell("source").unwrap_or_default().into(),
                scores,
            };
            if quotes.iter().any(|it| it.method == quote.method && it.is_of(&quote.scene)) {
                return Err(in_row(Error::input(
                    format!("it quotes {} on {} again", quote.method, quote.scene),
                    "keep one row",
                )));
            }
            quotes.push(quote);
        }
        if quotes.is_empty() { Err(Error::input("it quotes no score", REMEDY)) } else { Ok(Self(quotes)) }
    }

    /// Gives the scenes the names that the user has given those of `runs`, and warns of the ones that no run has.
    pub fn match_scenes(&mut self, runs: &[StoredRun]) {
        let has_run = |quote: &Quote| runs.iter().any(|run| quote.is_of(&run.scene));
        for quote in &mut self.0 {
            if let Some(run) = runs.iter().find(|run| run.former_scene.as_ref().is_some_and(|it| quote.is_of(it))) {
                quote.scene.clone_from(&run.scene);
            }
        }
        let unused = distinct(self.0.iter().filter(|it| !has_run(it) && !it.is_of("mean")).map(|it| &it.scene));
        if !unused.is_empty() {
            log::warn!("the table has no run on these quoted scenes, so they are left out: {}", unused.join(", "));
        }
    }

    pub fn labels(&self) -> Vec<String> {
        distinct(self.0.iter().map(|quote| &quote.method))
    }

    pub(super) fn score(&self, method: &str, scene: &str, metric: Metric) -> Option<f64> {
        let quote = self.0.iter().find(|quote| quote.method == method && quote.is_of(scene))?;
        quote.scores.iter().find(|(own, _)| *own == metric).map(|&(_, value)| value)
    }
}

impl Quote {
    /// Papers write the scenes' names with capitals, and folders do not.
    pub fn is_of(&self, scene: &str) -> bool {
        self.scene.to_lowercase() == scene.to_lowercase()
    }
}
