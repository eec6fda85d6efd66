//! JNeRF's settings, from a copy of its Python config beside the checkpoint.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::caveat;
use crate::error::{Error, Result};
use crate::io::import::config::bindings::{self, Bindings};
use crate::io::import::config::python::{self, NOT_DATA};
use crate::io::import::errors::past_limit;
use crate::io::import::locate;

const MAX_FILES: usize = 32;
/// A Python file that has none of these words is a script, and not a config.
const TELLING_WORDS: [&str; 6] = ["_base_", "hash_func", "const_dt", "NGPNetworks", "NerfDataset", "LLFFDataset"];
/// The parts of a config that decide the picture. Any other name may be a variable of the config's own.
const RENDERING_PARTS: [&str; 5] = ["model.", "encoder.", "sampler.", "dataset.train.", "dataset.test."];
const PART_KEYS: &str = "model.type model.use_fully encoder.pos_encoder.type encoder.dir_encoder.type sampler.type \
    sampler.update_den_freq sampler.update_block_size";
const DATASET_KEYS: &str = "type root_dir batch_size mode preload_shuffle have_img H W img_alpha to_jt aabb_scale scale \
    offset correct_pose factor llffhold recenter bd_factor spherify";
const DEFAULT_POSE: [f64; 3] = [1.0, -1.0, -1.0];

pub(super) struct Config {
    pub primes: [u32; 3],
    pub near: f32,
    /// There is none if steps are constant.
    pub cone_angle: Option<f32>,
    pub background: [f32; 3],
    pub aabb_scale: Option<f64>,
    pub poses: Poses,
    pub llff: Option<Llff>,
}

/// The settings of an `LLFFDataset`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Llff {
    pub factor: u32,
    pub hold: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Poses {
    pub scale: f64,
    pub offset: [f64; 3],
    pub flips_axes: [bool; 3],
}

impl Config {
    /// The program's `ngp_base.py`.
    pub const BASE: Self = Self {
        primes: [1, 19_349_663, 83_492_791],
        near: 0.2,
        cone_angle: None,
        background: [0.0; 3],
        aabb_scale: None,
        poses: Poses { scale: 0.33, offset: [0.5; 3], flips_axes: [false; 3] },
        llff: None,
    };
    /// The program's `ngp_fox.py`.
    pub const FOX: Self = Self { cone_angle: Some(1.0 / 256.0), ..Self::BASE };

    /// Reads the one config in `folder` that is no other's base, and returns every file that it took.
    pub fn find(folder: &Path) -> Result<Option<(Self, Vec<PathBuf>)>> {
        let mut found = Vec::new();
        for path in locate::files_in(folder)?.into_iter().filter(|it| it.extension().is_some_and(|end| end == "py")) {
            let text = bindings::read_text(&path)?;
            if TELLING_WORDS.iter().any(|word| text.contains(word)) {
                let mut files = Vec::new();
                found.push((with_bases(&path, &mut files)?, files));
            }
        }
        let bases: Vec<_> = found.iter().flat_map(|(_, files)| &files[1..]).flat_map(|it| it.canonicalize()).collect();
        found.retain(|(_, files)| !files[0].canonicalize().is_ok_and(|file| bases.contains(&file)));
        if let [(_, first), (_, second), ..] = &found[..] {
            let cause = format!("both {} and {} lie beside it", locate::name(&first[0]), locate::name(&second[0]));
            return Err(Error::input(cause, "keep beside it only the config that it was trained with"));
        }
        let Some((names, files)) = found.pop() else { return Ok(None) };
        let mut bindings = Bindings::of_values([("", &names.into())], &files[0]);
        // The program reads an absent key as `None`, except for these, which then have a default.
        let has_default = |key: &str| key.ends_with(".recenter") || key.ends_with(".bd_factor");
        bindings.0.retain(|binding| &*binding.value != "null" || has_default(&binding.key));
        let config = Self::new(&bindings);
        Ok(Some((config.map_err(|error| error.in_file(&files[0]))?, files)))
    }

    fn new(config: &Bindings) -> Result<Self> {
        // A dictionary that could not be evaluated would make all its keys seem absent.
        let parents = ["dataset", "dataset.train", "dataset.test"];
        if let Some(binding) = config.iter().find(|it| parents.contains(&it.key.as_str())) {
            return Err(binding.error("this is not a plain dictionary", "write it with `dict(...)` and plain values"));
        }
        config.choice("model.type", &[("NGPNetworks", ())])?;
        config.choice("encoder.pos_encoder.type", &[("HashEncoder", ())])?;
        config.choice("encoder.dir_encoder.type", &[("SHEncoder", ())])?;
        let llff = Llff::new(config, "dataset.train")?;
        config.choice("sampler.type", &[("DensityGridSampler", ())])?;
        let of_datasets = DATASET_KEYS.split(' ').map(|key| format!(" dataset.train.{key} dataset.test.{key}"));
        for (key, error) in config.unknown("JNeRF", &of_datasets.fold(PART_KEYS.to_owned(), |all, it| all + &it)) {
            if RENDERING_PARTS.iter().any(|part| key.starts_with(part)) {
                caveat::raise(&error.at("ignored"));
            }
        }
        let missing = |key| Error::input(format!("it has no `{key}`"), "use the whole config that it was trained with");
        let number = |key| config.number(key)?.ok_or_else(|| missing(key));
        let poses = Poses::new(config, "dataset.train")?;
        if config.iter().any(|it| it.key.starts_with("dataset.test."))
            && (Poses::new(config, "dataset.test")?, Llff::new(config, "dataset.test")?) != (poses, llff)
        {
            return Err(Error::input(
                "`dataset.train` and `dataset.test` differ in `scale`, `offset`, `correct_pose`, `type`, `factor` or \
                 `llffhold`",
                "give both the values that suit the cameras to be rendered",
            ));
        }
        let is_constant = config.get("const_dt", "True or False", |text| match text {
            "true" | "1.0" => Some(true),
            _ => matches!(text, "false" | "0.0").then_some(false),
        })?;
        let primes = config.get("hash_func", "of the form `p0 * A ^ p1 * B ^ p2 * C`", primes)?;
        let background =
            config.get("background_color", "three numbers from 0 to 1", |text| triple(text, is_channel))?;
        Ok(Self {
            primes: primes.ok_or_else(|| missing("hash_func"))?,
            near: number("near_distance")?,
            cone_angle: (is_constant != Some(true)).then(|| number("cone_angle_constant")).transpose()?,
            background: background.unwrap_or_default().map(|channel| channel as f32),
            aabb_scale: config
                .get("dataset.train.aabb_scale", "from 0.25 to 128", |text| {
                    text.parse().ok().filter(|side| (0.25..=128.0).contains(side))
                })?
                .or(llff.map(|_| Llff::AABB_SCALE)),
            poses,
            llff,
        })
    }
}

impl Llff {
    const AABB_SCALE: f64 = 32.0;

    /// `spherify` is not read, because the program does nothing with it.
    fn new(config: &Bindings, dataset: &str) -> Result<Option<Self>> {
        let key = |name: &str| format!("{dataset}.{name}");
        if config.choice(&key("type"), &[("NerfDataset", false), ("LLFFDataset", true)])? != Some(true) {
            return Ok(None);
        }
        config.choice(&key("recenter"), &[("true", ())])?;
        config.choice(&key("bd_factor"), &[("0.75", ())])?;
        let whole = |name, least: u32| {
            config.get(&key(name), &format!("a whole number from {least} up"), |text| {
                text.strip_suffix(".0").unwrap_or(text).parse().ok().filter(|&number| number >= least)
            })
        };
        Ok(Some(Self { factor: whole("factor", 1)?.unwrap_or(4), hold: whole("llffhold", 0)?.unwrap_or(0) }))
    }
}

impl Poses {
    fn new(config: &Bindings, dataset: &str) -> Result<Self> {
        let is_sign = |value: f64| value.abs() == 1.0;
        let signs = config.get(&format!("{dataset}.correct_pose"), "three of 1 or -1", |text| triple(text, is_sign))?;
        let scale = config.get(&format!("{dataset}.scale"), "a number above 0", |text| {
            text.parse().ok().filter(|scale| (1e-9..=1e9).contains(scale))
        })?;
        let offset =
            config.get(&format!("{dataset}.offset"), "three numbers", |text| triple(text, |it| it.abs() < 1e9))?;
        // An `LLFFDataset` accepts both, and then discards them.
        let (scale, offset) = if Llff::new(config, dataset)?.is_some() { (None, None) } else { (scale, offset) };
        Ok(Self {
            scale: scale.unwrap_or(Config::BASE.poses.scale),
            offset: offset.unwrap_or(Config::BASE.poses.offset),
            flips_axes: [0, 1, 2].map(|axis| signs.unwrap_or(DEFAULT_POSE)[axis] != DEFAULT_POSE[axis]),
        })
    }
}

fn is_channel(value: f64) -> bool {
    (0.0..=1.0).contains(&value)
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
    if files.len() == MAX_FILES {
        return Err(past_limit("configs that `_base_` names", MAX_FILES).in_file(path));
    }
    files.push(path.to_owned());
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
        match (value, place) {
            (Value::Object(later), Value::Object(earlier)) => merge(earlier, later),
            (Value::Object(later), place) => {
                let mut fresh = Map::new();
                merge(&mut fresh, later);
                *place = fresh.into();
            }
            (value, place) => *place = value,
        }
    }
}
