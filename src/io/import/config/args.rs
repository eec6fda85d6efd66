//! The `args.txt` and `config.txt` that both NeRF programs leave beside their checkpoints.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::bindings::{self, Binding, Bindings};
use super::loader::LoaderKeys;
use crate::error::{Error, Result};
use crate::model::{Model, Network, Settings};

/// The first three lines are the options that are read. The next three affect only training, logging or what the
/// program itself renders. The last are in the authors' published examples, and their program runs those without them.
const OPTIONS: &str = "netdepth netdepth_fine netwidth netwidth_fine use_viewdirs i_embed multires multires_views \
    N_samples N_importance lindisp no_ndc near far \
    dataset_type white_bkgd half_res factor spherify llffhold \
    config expname basedir datadir shape testskip ft_path no_reload random_seed seed N_rand N_iter N_iters no_batching \
    lrate lrate_decay precrop_iters precrop_frac perturb raw_noise_std chunk netchunk \
    i_print i_img i_weights i_testset i_video render_only render_test render_factor \
    ISdepth ISwidth exptrans mid_split multires_alt netfine numholdout numtest";

/// Makes a NeRF of the networks, with the settings in `folder` if it has any. Returns their file too. `remedy` is for a
/// fine network that is missing.
pub(crate) fn nerf(folder: Option<&Path>, networks: Vec<Network>, remedy: &str) -> Result<(Model, Option<PathBuf>)> {
    // `args.txt` has every option as it was used; `config.txt` lacks the command line's.
    let Some(path) =
        ["args.txt", "config.txt"].iter().filter_map(|name| Some(folder?.join(name))).find(|it| it.exists())
    else {
        return Ok((Model::nerf(networks), None));
    };
    let mut text = bindings::read_text(&path)?;
    if path.ends_with("config.txt") && text.contains("blender") && !text.contains("white_bkgd") {
        // A config leaves out the switches that are off.
        text += "\nwhite_bkgd = False";
    }
    let args = parse(&text, &path);
    args.warn_of_unknown("NeRF", OPTIONS);
    check_shapes(&args, &networks)?;
    let (loader, is_llff) = LoaderKeys::NERF.read(&args)?;
    let stated = settings(&args, is_llff)?;
    if let (1, Some(n @ 1..)) = (networks.len(), stated.fine_samples) {
        return Err(Error::input(format!("its settings say N_importance = {n}, but it has no fine network"), remedy));
    }
    Ok((Model { stated, loader, ..Model::nerf(networks) }, Some(path)))
}

/// ConfigArgParse takes `key = value`, `key: value`, the same after two hyphens, or a bare switch.
fn parse(text: &str, path: &Path) -> Bindings {
    let file: Rc<Path> = path.into();
    let mut latest = BTreeMap::new();
    for (line, text) in (1..).zip(text.lines()) {
        let text = text.split(['#', ';']).next().unwrap_or(text).trim().trim_start_matches('-');
        let is_separator = |c: char| c == '=' || c == ':' || c.is_whitespace();
        let (key, value) = text.split_once(is_separator).unwrap_or((text, "True"));
        let value: Rc<str> = value.trim_start_matches(is_separator).trim_matches(['\'', '"']).into();
        latest.insert(key, Binding { key: key.to_owned(), value, file: file.clone(), line });
    }
    latest.retain(|key, binding| !key.is_empty() && &*binding.value != "None");
    Bindings::new(latest.into_values())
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

fn settings(args: &Bindings, is_llff: Option<bool>) -> Result<Settings> {
    let ndc = if args.flag("no_ndc")? == Some(true) { Some(false) } else { is_llff };
    // Forks add these two options. Their rays in NDC run from 0 to 1 whatever the options say, and some write a
    // negative number or a far of 0 for an option that was not given.
    let near = args.number("near")?.filter(|&near| near >= 0.0 && ndc != Some(true));
    let far = args.number("far")?.filter(|&far| far > 0.0 && ndc != Some(true));
    Ok(Settings {
        samples: args.count("N_samples")?,
        fine_samples: args.count("N_importance")?,
        near,
        far,
        ndc,
        // Both programs pass `lindisp` on only outside NDC.
        lindisp: args.flag("lindisp")?.map(|lindisp| lindisp && ndc != Some(true)),
        background: args.background("white_bkgd")?,
        ..Settings::default()
    })
}
