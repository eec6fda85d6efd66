//! What a run says of its dataset: where it is, how it was split and downscaled, and how its poses were moved.

use std::path::{Path, PathBuf};

use super::section::Section;
use crate::error::{Error, Result};
use crate::io::dataset::{read_pose_record, seems_dataset};
use crate::io::import::config::yaml::TAG;
use crate::io::import::locate;
use crate::model::{DatasetRules, Downscale, HoldOut, Placement, ViewOrder};

/// Unless told otherwise, nerfstudio halves images that have a longer side than this.
const MAX_SIDE: f64 = 1600.0;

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

pub(super) fn rules(config: &Section<'_>, n_train_views: Option<usize>, is_before_1: bool) -> Result<DatasetRules> {
    let manager = config.part("pipeline").part("datamanager");
    let parser = manager.part("dataparser");
    let kind = Parser::of(&parser)?;
    if manager.positive("camera_res_scale_factor", Some(1.0))? != 1.0 {
        log::warn!("{}: camera_res_scale_factor is not followed, so views have another size", config.file.display());
    }
    let hold_out = match parser.choice("eval_mode", &["fraction", "interval", "filename", "all"])? {
        "fraction" => HoldOut::AllBut(parser.positive("train_split_fraction", Some(0.9))?),
        "interval" => HoldOut::Every(parser.count("eval_interval", Some(8), 1..=1 << 30)?),
        "filename" => HoldOut::ByName,
        _ => HoldOut::Nothing,
    };
    let is_windows = parser.value["data"][TAG].as_str().is_some_and(|tag| tag.ends_with("WindowsPath"));
    // Version 0.3.3 added both `eval_mode` and the sorting.
    let order = match kind == Parser::Transforms && parser.has("eval_mode") {
        true if is_windows => ViewOrder::PathIgnoringCase,
        true => ViewOrder::Path,
        false => ViewOrder::Listed,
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
    Ok(DatasetRules {
        path: data.and_then(|data| find(&data, config)).and_then(text),
        cameras: cameras.and_then(text),
        order,
        hold_out: Some(hold_out).filter(|_| kind != Parser::Blender),
        downscale,
        n_train_views,
        infers_applied_transform: kind == Parser::Transforms && !is_before_1 && is_folder,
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

/// Adds the file that it reads to `files`.
pub(super) fn placement(parser: &Section<'_>, files: &mut Vec<PathBuf>) -> Result<Placement> {
    if Parser::of(parser)? == Parser::Blender {
        let rigid = [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];
        return Ok(Placement::Fixed { scale: parser.positive("scale_factor", Some(1.0))?, rigid });
    }
    // With `pca`, nerfstudio may record another transform than the one it used, and nothing shows whether it did.
    parser.choice("orientation_method", &["up", "vertical", "none"])?;
    let file = parser.file.with_file_name("dataparser_transforms.json");
    if !file.is_file() {
        let error = Error::input("it is missing, and it says where the model stands", "copy the run's whole folder");
        return Err(error.in_file(&file));
    }
    let placement = read_pose_record(&file)?;
    files.push(file);
    Ok(placement)
}
