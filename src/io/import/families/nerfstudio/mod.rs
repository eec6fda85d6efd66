//! nerfstudio, from version 0.3: a run's folder holds its `config.yml`, and its checkpoints in `nerfstudio_models`.

mod dataset;
mod grids;
mod harmonics;
mod layouts;
mod nerfacto;
mod parts;
mod section;
#[cfg(test)]
mod tests;
mod vanilla;

use std::path::{Path, PathBuf};

use self::section::Section;
use super::source::Source;
use crate::error::{Error, Result};
use crate::io::import::config::yaml;
use crate::io::import::errors::unsupported;
use crate::model::{Background, Fill, Model};

/// Every model of nerfstudio's has this tensor, so that even the methods that are refused are recognised.
pub(super) const FIRST_TENSOR: &str = "device_indicator_param";

pub(super) fn read(source: &mut Source) -> Result<Model> {
    let file = find_config(source.folder())?;
    let top = yaml::read(&file)?;
    source.files.push(file.clone());
    let config = Section::new(&top, &file);
    let (manager, settings) = (config.part("pipeline").part("datamanager"), config.part("pipeline").part("model"));
    let (parser, tensors) = (manager.part("dataparser"), &mut source.contents);
    let [prefix] = &tensors.prefixes(FIRST_TENSOR)[..] else { return Err(tensors.unknown_layout()) };

    let (mut model, n_train_views) = match settings.class()? {
        // Depth supervision adds only a loss.
        "nerfstudio.models.nerfacto.NerfactoModel" | "nerfstudio.models.depth_nerfacto.DepthNerfactoModel" => {
            nerfacto::read(tensors, prefix, &settings)?
        }
        "nerfstudio.models.vanilla_nerf.NeRFModel" => (vanilla::nerf(tensors, prefix, &settings)?, None),
        "nerfstudio.models.mipnerf.MipNerfModel" => (vanilla::mip_nerf(tensors, prefix, &settings)?, None),
        class => {
            let method = config.word("method_name", "unnamed")?;
            let cause = format!("its method is {method:.80} ({class:.200}), which raybatch does not render");
            return Err(Error::input(cause, "use a run of nerfacto, vanilla-nerf or mipnerf").in_file(&file));
        }
    };
    for part in ["field", "proposal_networks.", "temporal_distortion."] {
        tensors.expect_all_taken(&format!("{prefix}{part}"))?;
    }
    // Version 1.0 moved the camera optimiser from the data manager to the model.
    let is_before_1 = manager.has("camera_optimizer") && !settings.has("camera_optimizer");
    model.rays.negates_p1 = is_before_1;
    model.background = background(&settings, &parser)?;
    model.dataset = Some(dataset::rules(&config, n_train_views, is_before_1)?);
    model.placement = dataset::placement(&parser, &mut source.files)?;
    Ok(model)
}

fn find_config(folder: Option<&Path>) -> Result<PathBuf> {
    let folder = folder.ok_or_else(|| unsupported("nerfstudio's tensors cannot be read without their run's folder"))?;
    let parent = folder.parent().filter(|_| folder.file_name().is_some()).map_or(folder.join(".."), Path::to_owned);
    [folder, &parent].into_iter().map(|folder| folder.join("config.yml")).find(|file| file.is_file()).ok_or_else(|| {
        let cause = "it is nerfstudio's, and there is no config.yml beside it or one folder up";
        Error::input(cause, "copy the run's whole folder")
    })
}

fn background(settings: &Section<'_>, parser: &Section<'_>) -> Result<Background> {
    let own = settings.choice("background_color", &["white", "black", "random", "last_sample"])?;
    let behind_photos = match parser.has("alpha_color") {
        true => parser.choice("alpha_color", &["white", "black"])?,
        false if own == "white" => "white",
        false => "black",
    };
    let fill = match (own, behind_photos) {
        ("last_sample", _) => Fill::LastSample,
        ("white", "black") => return Err(parser.refuse("alpha_color", "white, like the model's background")),
        ("black" | "random", "white") => Fill::Nothing,
        _ => Fill::Colour,
    };
    let suits_any = own == "random" && fill == Fill::Colour;
    Ok(Background { colour: [f32::from(behind_photos == "white"); 3], suits_any, fill })
}
