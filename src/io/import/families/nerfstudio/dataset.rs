//! What a run records about its dataset: where it is, how it was split and downscaled, and how its poses were moved.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::section::Section;
use crate::caveat;
use crate::error::{Error, Result};
use crate::io::dataset::{read_pose_record, seems_dataset};
use crate::io::import::config::yaml::TAG;
use crate::io::import::families::locate;
use crate::model::{DatasetRules, Downscale, HoldOut, Model, Normalisation, Placement, ViewOrder};

/// Unless told otherwise, nerfstudio halves images that have a longer side than this.
const MAX_SIDE: f64 = 1600.0;
/// The keys of the data parsers that are read.
const PARSER_KEYS: &str = "_target data alpha_color assume_colmap_world_coordinate_convention auto_scale_poses \
    center_method colmap_path downscale_factor eval_interval eval_mode images_path mask_color masks_path \
    orientation_method scale_factor tiling_factor train_split_fraction";
/// These concern depth maps and points, or else their effect is stored: the scene's box is in the checkpoint, and
/// reduced images are on disk at their rounded size.
const UNNEEDED_KEYS: &str = "depth_unit_scale_factor depths_path downscale_rounding_mode load_3D_points \
    max_2D_matches_per_3D_point ply_path scene_scale";

#[derive(Clone, Copy, PartialEq)]
enum Parser {
    Transforms,
    Blender,
    Colmap,
}

impl Parser {
    fn of(parser: &Section<'_>) -> Result<Self> {
        match parser.class()? {
            "nerfstudio.data.dataparsers.nerfstudio_dataparser.Nerfstudio" => Ok(Self::Transforms),
            "nerfstudio.data.dataparsers.blender_dataparser.Blender" => Ok(Self::Blender),
            "nerfstudio.data.dataparsers.colmap_dataparser.ColmapDataParser" => Ok(Self::Colmap),
            class => {
                let cause = format!("its dataset was read by {class:.200}, whose poses raybatch does not reproduce");
                Err(Error::input(cause, "use a run on nerfstudio-data, blender-data or colmap").in_file(parser.file))
            }
        }
    }
}

/// Gives the model its placement and its dataset's rules, and adds the file that it reads to `files`.
pub(super) fn describe(
    model: &mut Model,
    config: &Section<'_>,
    n_train_views: Option<usize>,
    is_before_1: bool,
    files: &mut Vec<PathBuf>,
) -> Result<()> {
    let parser = config.part("pipeline").part("datamanager").part("dataparser");
    let kind = Parser::of(&parser)?;
    let mut rules = DatasetRules { n_train_views, ..rules(config, kind, is_before_1)? };
    check_keys(&parser)?;
    let scale = parser.positive("scale_factor", Some(1.0))?;
    if kind == Parser::Blender {
        let rigid = [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];
        (model.placement, model.loader.is_blender) = (Placement::Fixed { scale, rigid }, true);
    } else {
        let record = record(&parser, files);
        rules.normalisation = Some(normalisation(&parser, kind, scale, record.is_some())?);
        model.placement = record.unwrap_or(Placement::IDENTITY);
    }
    model.dataset = Some(rules);
    Ok(())
}

/// An unknown key may change the views or their poses, unless it is switched off.
fn check_keys(parser: &Section<'_>) -> Result<()> {
    if parser.count("tiling_factor", Some(1), 0..=usize::MAX)? != 1 {
        return Err(parser.refuse("tiling_factor", "1, because it does not cut photographs into tiles"));
    }
    let is_known = |key: &str| key == TAG || [PARSER_KEYS, UNNEEDED_KEYS].join(" ").split(' ').any(|it| it == key);
    let mut entries = parser.value.as_object().into_iter().flatten();
    match entries.find(|(key, value)| !is_known(key) && !matches!(value, Value::Null | Value::Bool(false))) {
        Some((key, _)) => Err(parser.refuse(key, "absent, because it does not know what that does to the views")),
        None => Ok(()),
    }
}

fn rules(config: &Section<'_>, kind: Parser, is_before_1: bool) -> Result<DatasetRules> {
    let manager = config.part("pipeline").part("datamanager");
    let parser = manager.part("dataparser");
    if manager.positive("camera_res_scale_factor", Some(1.0))? != 1.0 {
        let cause = "camera_res_scale_factor is not followed, so the views have another size than ns-eval's";
        caveat::raise(&Error::input(cause, "").in_file(config.file));
    }
    let hold_out = match parser.choice("eval_mode", &["fraction", "interval", "filename", "all"])? {
        "fraction" => HoldOut::AllBut(parser.positive("train_split_fraction", Some(0.9))?),
        "interval" => HoldOut::Every(parser.count("eval_interval", Some(8), 1..=1 << 30)?),
        "filename" => HoldOut::ByName,
        _ => HoldOut::Nothing,
    };
    let is_windows = parser.value["data"][TAG].as_str().is_some_and(|tag| tag.ends_with("WindowsPath"));
    // Each parser began to sort in the version that gave it `eval_mode`.
    let order = match (kind, parser.has("eval_mode")) {
        (Parser::Transforms, true) if is_windows => ViewOrder::PathIgnoringCase,
        (Parser::Transforms, true) => ViewOrder::Path,
        (Parser::Colmap, false) => ViewOrder::Stored,
        _ => ViewOrder::Listed,
    };
    let downscale = if kind == Parser::Blender || parser.has("downscale_factor") {
        Downscale::By(parser.count("downscale_factor", Some(1), 1..=1 << 16)? as u32)
    } else {
        let side = if is_before_1 { MAX_SIDE.next_down() } else { MAX_SIDE };
        Downscale::Within { side, needs_copy: kind == Parser::Transforms }
    };
    let cameras = match kind {
        Parser::Transforms => Some("transforms.json".into()),
        Parser::Colmap => parser.path("colmap_path"),
        Parser::Blender => None,
    };
    let data = config.path("data").or_else(|| manager.path("data")).or_else(|| parser.path("data"));
    // nerfstudio looks for COLMAP's folder inside `data`, and so finds none if that is a camera file.
    let is_folder = data.as_ref().is_none_or(|data| data.extension().is_none_or(|extension| extension != "json"));
    let text = |path: PathBuf| path.into_os_string().into_string().ok();
    let folder = |key| parser.has(key).then(|| parser.path(key).unwrap_or(".".into())).and_then(text);
    Ok(DatasetRules {
        path: data.and_then(|data| find(&data, config)).and_then(text),
        cameras: cameras.and_then(text),
        order,
        hold_out: Some(hold_out).filter(|_| kind != Parser::Blender),
        downscale,
        infers_applied_transform: kind == Parser::Transforms && !is_before_1 && is_folder,
        images: folder("images_path").filter(|name| name != "images"),
        masks: folder("masks_path"),
        mask_colour: parser.has("mask_color").then(|| parser.colour("mask_color")).transpose()?,
        ..DatasetRules::default()
    })
}

/// `data` is relative to where training started, which is not recorded. Unless the run was moved, that is the folder
/// above `OUTPUT_DIR/EXPERIMENT/METHOD/TIME`. The run's other ancestors and the current folder are tried after it.
fn find(data: &Path, config: &Section<'_>) -> Option<PathBuf> {
    let run = locate::folder(config.file).canonicalize().ok()?;
    let depth = 3 + config.path("output_dir").map_or(0, |path| path.components().count());
    let starts = run.ancestors().nth(depth).into_iter().chain(run.ancestors()).chain([Path::new(".")]);
    starts.filter_map(|start| start.join(data).canonicalize().ok()).find(|path| seems_dataset(path))
}

/// nerfstudio itself never reads this file, so runs are passed on without it.
fn record(parser: &Section<'_>, files: &mut Vec<PathBuf>) -> Option<Placement> {
    let file = Some(parser.file.with_file_name("dataparser_transforms.json")).filter(|file| file.is_file())?;
    let placement = read_pose_record(&file).ok().filter(Placement::is_valid);
    if placement.is_none() {
        let cause = "it holds no rigid transform, so the model is placed by the dataset's poses";
        caveat::raise(&Error::input(cause, "").in_file(&file));
    }
    files.push(file);
    placement
}

fn normalisation(parser: &Section<'_>, kind: Parser, scale: f64, is_recorded: bool) -> Result<Normalisation> {
    let convention = "assume_colmap_world_coordinate_convention";
    let axes = match kind {
        Parser::Colmap if !parser.has(convention) => [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, -1.0]],
        Parser::Colmap if parser.flag(convention, true)? => [[1.0, 0.0, 0.0], [0.0, 0.0, 1.0], [0.0, -1.0, 0.0]],
        _ => [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],
    };
    // With `pca`, nerfstudio may record another transform than the one it used, and nothing shows whether it did.
    let orientation = parser.variant("orientation_method", &["up", "vertical", "none"])?;
    let centre = parser.variant("center_method", &["poses", "focus", "none"])?;
    let fits_unit_cube = parser.flag("auto_scale_poses", true)?;
    Ok(Normalisation { axes, orientation, centre, fits_unit_cube, scale, is_recorded })
}
