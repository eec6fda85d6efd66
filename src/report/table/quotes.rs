//! Published scores, which a table shows beside the runs. They come from a CSV file that the user writes.

use std::path::Path;

use crate::error::{Error, Result};
use crate::io::text;
use crate::report::Metric;
use crate::report::stored::distinct;

const REMEDY: &str = "give it the columns method, scene and source, and any of psnr, ssim, lpips_alex and lpips_vgg";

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
            if scores.is_empty() {
                continue;
            }
            let name = |key: &str| {
                cell(key).map(String::from).ok_or_else(|| in_row(Error::input(format!("it has no {key}"), REMEDY)))
            };
            let quote = Quote {
                method: name("method")?,
                scene: name("scene")?,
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
