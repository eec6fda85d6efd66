//! JNeRF's settings, from a copy of its Python config beside the checkpoint.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::caveat;
use crate::error::{Error, Result};
use crate::io::import::config::python::NOT_DATA;
use crate::io::import::families::{Bindings, bindings, check_limit, locate, python};

const MAX_FILES: usize = 32;
/// A Python file that has none of these words is a script, and not a config.
const CONFIG_WORDS: [&str; 6] = ["_base_", "hash_func", "const_dt", "NGPNetworks", "NerfDataset", "LLFFDataset"];
/// The parts of a config that decide the picture. Any other name may be a variable of the config's own.
const RENDERING_PARTS: [&str; 5] = ["model.", "encoder.", "sampler.", "dataset.train.", "dataset.test."];
const PART_KEYS: &str = "model.type model.use_fully encoder.pos_encoder.type encoder.dir_encoder.type sampler.type \
    sampler.update_den_freq sampler.update_block_size";
const DATASET_KEYS: &str = "type root_dir batch_size mode preload_shuffle have_img H W img_alpha to_jt aabb_scale scale \
    offset correct_pose factor llffhold recenter bd_factor spherify";
const LLFF_AABB_SCALE: f64 = 32.0;
const DEFAULT_POSE: [f64; 3] = [1.0, -1.0, -1.0];

pub(super) struct Config {
    pub primes: [u32; 3],
    pub near: f32,
    /// There is none if steps are constant.
    pub cone_angle: Option<f32>,
    pub background: [f32; 3],
    pub aabb_scale: Option<f64>,
    pub poses: Poses,
}

/// The settings of an `LLFFDataset`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Llff {
    pub factor: u32,
    pub hold: u32,
}

/// How a dataset's cameras are read and placed.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Poses {
    pub scale: f64,
    pub offset: [f64; 3],
    pub flips_axes: [bool; 3],
    pub llff: Option<Llff>,
}

impl Config {
    /// The program's `ngp_base.py`.
    pub const BASE: Self = Self {
        primes: [1, 19_349_663, 83_492_791],
        near: 0.2,
        cone_angle: None,
        background: [0.0; 3],
        aabb_scale: None,
        poses: Poses { scale: 0.33, offset: [0.5; 3], flips_axes: [false; 3], llff: None },
    };
    /// The program's `ngp_fox.py`.
    pub const FOX: Self = Self { cone_angle: Some(1.0 / 256.0), ..Self::BASE };

    /// Reads the one config in `folder` that is no other's base, and returns every file that it took.
    pub fn find(folder: &Path) -> Result<Option<(Self, Vec<PathBuf>)>> {
        let mut found = Vec::new();
        for path in locate::files_in(folder)?.into_iter().filter(|it| it.extension().is_some_and(|end| end == "py")) {
            let text = bindings::read_text(&path)?;
            if CONFIG_WORDS.iter().any(|word| text.contains(word)) {
                let mut files = Vec::new();
                found.push((with_bases(&path, &mut files)?, files));
            }
        }
        let bases: Vec<_> = found.iter().flat_map(|(_, files)| &files[1..]).flat_map(|it| it.canonicalize()).collect();
        found.retain(|(_, files)| !files[0].canonicalize().is_ok_and(|file| bases.contains(&file)));
        locate::only_config(&Vec::from_iter(found.iter().map(|(_, files)| files[0].clone())))?;
        let Some((names, files)) = found.pop() else { return Ok(None) };
        let all = Bindings::of_values([("", &names.into())], &files[0]);
        // The program reads an absent key as `None`, except for these, which then have a default.
        let has_default = |key: &str| key.ends_with(".recenter") || key.ends_with(".bd_factor");
        let bindings = Bindings::new(all.iter().filter(|it| &*it.value != "null" || has_default(&it.key)).cloned());
        let config = Self::new(&bindings);
        Ok(Some((config.map_err(|error| error.in_file(&files[0]))?, files)))
    }

    fn new(config: &Bindings) -> Result<Self> {
        // A dictionary that could not be evaluated would make all its keys seem absent.
        let parents = ["dataset", "dataset.train", "dataset.test"];
        if let Some(binding) = config.iter().find(|it| parents.contains(&it.key.as_str())) {
            return Err(binding.error("this is not a plain dictionary", "write it with `dict(...)` and plain values"));
        }
        config.require("model.type", "NGPNetworks")?;
        config.require("encoder.pos_encoder.type", "HashEncoder")?;
        config.require("encoder.dir_encoder.type", "SHEncoder")?;
        config.require("sampler.type", "DensityGridSampler")?;
        let of_datasets = ["dataset.train", "dataset.test"].map(|part| bindings::within(part, DATASET_KEYS)).join(" ");
        for (key, error) in config.unknown("JNeRF", &format!("{PART_KEYS} {of_datasets}")) {
            if RENDERING_PARTS.iter().any(|part| key.starts_with(part)) {
                caveat::raise(&error.at("ignored"));
            }
        }
        let missing = |key| Error::input(format!("it has no `{key}`"), "use the whole config that it was trained with");
        let number = |key| config.number(key)?.ok_or_else(|| missing(key));
        let (train, test) = (config.part("dataset.train"), config.part("dataset.test"));
        let poses = Poses::new(&train)?;
        if test.iter().next().is_some() && Poses::new(&test)? != poses {
            let cause = "`dataset.train` and `dataset.test` differ in `scale`, `offset`, `correct_pose`, `type`, \
                         `factor` or `llffhold`";
            return Err(Error::input(cause, "give both the values that suit the cameras to be rendered"));
        }
        let is_constant = config.get("const_dt", "True or False", |text| match text {
            "true" | "1.0" => Some(true),
            _ => matches!(text, "false" | "0.0").then_some(false),
        })?;
        let primes = config.get("hash_func", "of the form `p0 * A ^ p1 * B ^ p2 * C`", primes)?;
        let background = config.get("background_color", "three numbers from 0 to 1", |text| {
            triple(text, |it| (0.0..=1.0).contains(&it))
        })?;
        Ok(Self {
            primes: primes.ok_or_else(|| missing("hash_func"))?,
            near: number("near_distance")?,
            cone_angle: (is_constant != Some(true)).then(|| number("cone_angle_constant")).transpose()?,
            background: background.unwrap_or_default().map(|channel| channel as f32),
            aabb_scale: number_in(&train, "aabb_scale", 0.25..=128.0)?.or(poses.llff.map(|_| LLFF_AABB_SCALE)),
            poses,
        })
    }
}

impl Poses {
    fn new(dataset: &Bindings) -> Result<Self> {
        let signs = dataset.get("correct_pose", "three of 1 or -1", |text| triple(text, |it| it.abs() == 1.0))?;
        let flips_axes = [0, 1, 2].map(|axis| signs.unwrap_or(DEFAULT_POSE)[axis] != DEFAULT_POSE[axis]);
        let scale = number_in(dataset, "scale", 1e-9..=1e9)?;
        let offset = dataset.get("offset", "three numbers", |text| triple(text, |it| it.abs() < 1e9))?;
        let base = Self { flips_axes, ..Config::BASE.poses };
        if dataset.choice("type", &[("NerfDataset", false), ("LLFFDataset", true)])? != Some(true) {
            return Ok(Self { scale: scale.unwrap_or(base.scale), offset: offset.unwrap_or(base.offset), ..base });
        }
        // An `LLFFDataset` accepts `scale`, `offset` and `spherify`, and does nothing with them.
        dataset.require("recenter", "true")?;
        dataset.require("bd_factor", "0.75")?;
        let whole = |key, least: u32| {
            dataset.get(key, &format!("a whole number from {least} up"), |text| {
                text.strip_suffix(".0").unwrap_or(text).parse().ok().filter(|&number| number >= least)
            })
        };
        let llff = Llff { factor: whole("factor", 1)?.unwrap_or(4), hold: whole("llffhold", 0)?.unwrap_or(0) };
        Ok(Self { llff: Some(llff), ..base })
    }
}

fn number_in(config: &Bindings, key: &str, range: RangeInclusive<f64>) -> Result<Option<f64>> {
    let expected = format!("from {:?} to {:?}", range.start(), range.end());
    config.get(key, &expected, |text| text.parse().ok().filter(|number| range.contains(number)))
}

/// NumPy lets one number stand for three.
fn triple(text: &str, is_valid: fn(f64) -> bool) -> Option<[f64; 3]> {
    let values = serde_json::from_str(text).or_else(|_| text.parse().map(|value| [value; 3])).ok();
    values.filter(|values| values.iter().copied().all(is_valid))
}

/// Reads a C expression that is the XOR of `p0`, `p1` and `p2`, each times a constant.
fn primes(expression: &str) -> Option<[u32; 3]> {
    let mut primes = [None; 3];
    for term in expression.trim_matches('"').split('^').map(str::trim) {
        let term = term.strip_prefix('(').and_then(|term| term.strip_suffix(')')).unwrap_or(term);
        let (left, right) = term.split_once('*').map_or((term.trim(), "1"), |(a, b)| (a.trim(), b.trim()));
        let (name, factor) = if left.starts_with('p') { (left, right) } else { (right, left) };
        let axis = ["p0", "p1", "p2"].iter().position(|axis| *axis == name)?;
        let factor = factor.trim_end_matches(['u', 'U', 'l', 'L']);
        let factor = match factor.strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok()?,
            // C reads a leading zero as octal.
            None => factor.parse().ok().filter(|_| !factor.starts_with(['0', '+']))?,
        };
        if primes[axis].replace(factor).is_some() {
            return None;
        }
    }
    Some([primes[0]?, primes[1]?, primes[2]?])
}

/// Reads a config on top of those that its `_base_` names, and adds each to `files`.
fn with_bases(path: &Path, files: &mut Vec<PathBuf>) -> Result<Map<String, Value>> {
    files.push(path.to_owned());
    check_limit(files.len(), MAX_FILES, "configs that `_base_` names").map_err(|error| error.in_file(path))?;
    let mut own = python::parse(&bindings::read_text(path)?).map_err(|error| error.in_file(path))?;
    let bases = match own.remove("_base_") {
        Some(Value::Array(bases)) => bases,
        base => Vec::from_iter(base),
    };
    let mut merged = Map::new();
    for base in bases {
        let base = base.as_str().unwrap_or(NOT_DATA);
        let file = locate::folder(path).join(base);
        if !file.exists() {
            let cause = format!("its `_base_` is {base:.200}, which is not there");
            return Err(Error::input(cause, "copy that file to the same place relative to this one").in_file(path));
        }
        merge(&mut merged, with_bases(&file, files)?);
    }
    merge(&mut merged, own);
    Ok(merged)
}

/// Dictionaries are merged key by key, unless the later one has `_cover_`.
fn merge(earlier: &mut Map<String, Value>, mut later: Map<String, Value>) {
    if later.remove("_cover_").is_some() {
        earlier.clear();
    }
    for (key, value) in later {
        let place = earlier.entry(key).or_insert(Value::Null);
        match value {
            Value::Object(later) => {
                let mut merged = place.as_object_mut().map(std::mem::take).unwrap_or_default();
                merge(&mut merged, later);
                *place = merged.into();
            }
            value => *place = value,
        }
    }
}
