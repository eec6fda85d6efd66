//! The `args.txt` and `config.txt` that both NeRF programs leave beside their checkpoints.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::bindings::{self, Binding, Bindings};
use crate::error::Result;
use crate::model::{Network, Settings};

/// Reads the settings in `folder`, if there is one, and checks them against the networks. Returns their file too.
pub(crate) fn read(folder: Option<&Path>, networks: &[Network]) -> Result<(Settings, Option<PathBuf>)> {
    // `args.txt` has every option as it was used; `config.txt` lacks the command line's.
    let Some(path) =
        ["args.txt", "config.txt"].iter().filter_map(|name| Some(folder?.join(name))).find(|it| it.exists())
    else {
        return Ok((Settings::default(), None));
    };
    let args = parse(&bindings::read_text(&path)?, &path);
    check_shapes(&args, networks)?;
    Ok((settings(&args)?, Some(path)))
}

/// ConfigArgParse takes `key = value`, `key: value`, the same after two hyphens, or a bare switch.
fn parse(text: &str, path: &Path) -> Bindings {
    let file: Rc<Path> = path.into();
    let mut latest = BTreeMap::new();
    for (line, text) in (1..).zip(text.lines()) {
        let text = text.split(['#', ';']).next().unwrap_or(text).trim().trim_start_matches('-');
        let is_separator = |c: char| c == '=' || c == ':' || c.is_whitespace();
        let (key, value) = text.split_once(is_separator).unwrap_or((text, "True"));
        let value = value.trim_start_matches(is_separator).trim_matches(['\'', '"']).into();
        latest.insert(key, Binding { key: key.to_owned(), value, file: file.clone(), line });
    }
    Bindings(latest.into_values().collect())
}

fn check_shapes(args: &Bindings, networks: &[Network]) -> Result<()> {
    let coarse = &networks[0];
    for (suffix, network) in ["", "_fine"].into_iter().zip(networks) {
        args.expect_count(&format!("netdepth{suffix}"), network.trunk.len())?;
        args.expect_count(&format!("netwidth{suffix}"), network.density.n_hidden)?;
    }
    args.expect_flag("use_viewdirs", coarse.direction.is_some())?;
    // `i_embed = -1` turns the encodings off, whatever `multires` says.
    if args.word("i_embed")?.as_deref() == Some("-1") {
        return args.expect("i_embed", "a positional encoding", |_| coarse.position.octaves().is_empty());
    }
    args.expect_count("multires", coarse.position.octaves().len())?;
    coarse.direction.as_ref().map_or(Ok(()), |direction| args.expect_count("multires_views", direction.octaves().len()))
}

fn settings(args: &Bindings) -> Result<Settings> {
    let llff = args.word("dataset_type")?.map(|loader| loader == "llff");
    if llff != Some(false) {
        args.check_llff("")?;
    }
    let ndc = if args.flag("no_ndc")? == Some(true) { Some(false) } else { llff };
    Ok(Settings {
        samples: args.count("N_samples")?,
        fine_samples: args.count("N_importance")?,
        ndc,
        // Both programs pass `lindisp` on only outside NDC.
        lindisp: args.flag("lindisp")?.map(|lindisp| lindisp && ndc != Some(true)),
        background: args.background("white_bkgd")?,
        ..Settings::default()
    })
}
