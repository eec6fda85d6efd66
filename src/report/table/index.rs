//! `index.html`: the table of a folder of runs, in which each score leads to its run's page.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::json;

use super::{Block, Cell, Row, Table};
use crate::error::Result;
use crate::io::atomic_file;
use crate::metrics::Scores;
use crate::report::{PAGE, checksum, folder_name, markup, recognise};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Status {
    Scored,
    /// Its folder already held its scores.
    Current,
    Failed,
}

/// What became of one of many runs.
#[derive(Serialize)]
pub(crate) struct Outcome {
    pub label: String,
    pub scene: String,
    pub folder: PathBuf,
    pub status: Status,
    pub mean: Option<Scores>,
    /// Why it failed, or the gates that it missed.
    pub problems: Vec<String>,
}

pub(crate) fn path_in(folder: &Path) -> PathBuf {
    folder.join("index.html")
}

pub(crate) fn check_replaceable(folder: &Path) -> Result<()> {
    recognise::check_replaceable(&path_in(folder), |start| {
        start.contains(r#"name="generator" content="raybatch index""#)
    })
}

pub(crate) fn write(folder: &Path, runs: &[Outcome], table: Option<&Table>) -> Result<()> {
    let by_names = HashMap::<_, _>::from_iter(runs.iter().map(|run| ((&*run.label, &*run.scene), run)));
    let (columns, blocks) = table.map_or((&[][..], &[][..]), |table| (&table.columns, &table.blocks));
    let block = |Block { metric, rows, .. }: &Block| {
        let row = |Row { label, cells, .. }: &Row| {
            let cell = |(cell, scene): (&Option<Cell>, &String)| {
                let run = by_names.get(&(&**label, &**scene));
                let has_failed = run.is_some_and(|run| run.status == Status::Failed);
                json!({
                    "text": if has_failed { "failed".into() } else { metric.text(cell.map(|it| it.value.0)) },
                    "is_best": cell.is_some_and(|it| it.is_best),
                    "is_bad": run.is_some_and(|run| !run.problems.is_empty()),
                    "link": run.filter(|_| !has_failed).and_then(|run| link(folder, run)),
                })
            };
            json!({"label": label, "cells": Vec::from_iter(cells.iter().zip(columns).map(cell))})
        };
        json!({"title": metric.title, "rows": Vec::from_iter(rows.iter().map(row))})
    };
    let notes = table.into_iter().flat_map(|table| [&table.caption].into_iter().chain(&table.notes));
    let values = json!({
        "title": format!("{} runs in {}", runs.len(), folder_name(folder)),
        "style": include_str!("../../../assets/pages/shared.css"),
        "runs": runs,
        "columns": columns,
        "blocks": Vec::from_iter(blocks.iter().map(block)),
        "notes": Vec::from_iter(notes),
    });
    let page =
        checksum::appended(&markup::xml(include_str!("../../../assets/report/index.html"), &values)?, checksum::XML);
    check_replaceable(folder)?;
    atomic_file::write(&path_in(folder), |file| file.write_all(page.as_bytes()))
}

fn link(folder: &Path, run: &Outcome) -> Option<String> {
    let page = Some(run.folder.join(PAGE)).filter(|page| page.is_file())?;
    let parts = page
        .strip_prefix(folder)
        .ok()?
        .iter()
        .map(|it| utf8_percent_encode(&it.to_string_lossy(), NON_ALPHANUMERIC).to_string());
    Some(Vec::from_iter(parts).join("/"))
}
