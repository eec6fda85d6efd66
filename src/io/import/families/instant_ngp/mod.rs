//! NVlabs/instant-ngp: a `.ingp` or `.msgpack` snapshot, which holds its settings and its training cameras.

mod cameras;
mod network;
mod occupancy;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Contents, Element, Source, Tensor, damaged, unsupported};
use crate::caveat;
use crate::error::{Error, Result};
use crate::model::{Crop, Model, Sampler, Stepping, Steps};

pub(super) const FIRST_TENSOR: &str = "snapshot/params_binary";
/// The program's scoring script ends a ray here. Its viewer ends it sooner.
const MIN_TRANSMITTANCE: f32 = 1e-4;

#[derive(Deserialize)]
struct Snapshot {
    params_type: Option<String>,
    n_params: usize,
    density_grid_size: u32,
    aabb: Option<Corners>,
    render_aabb: Option<Corners>,
    render_aabb_to_local: Option<[[f32; 3]; 3]>,
    nerf: Nerf,
    training_step: Option<u64>,
}

/// An empty box has infinite corners, which are read as `None`.
#[derive(Deserialize)]
struct Corners {
    min: [Option<f32>; 3],
    max: [Option<f32>; 3],
}

#[derive(Deserialize)]
struct Nerf {
    aabb_scale: Option<u32>,
    dataset: Dataset,
    #[serde(default)]
    cam_pos_offset: Vec<Value>,
    #[serde(default)]
    cam_rot_offset: Vec<Value>,
}

#[derive(Deserialize)]
struct Dataset {
    aabb_scale: u32,
    scale: f64,
    offset: [f64; 3],
    #[serde(default)]
    is_hdr: bool,
    #[serde(default)]
    from_mitsuba: bool,
    #[serde(default)]
    n_extra_learnable_dims: u32,
    #[serde(default)]
    envmap_resolution: [u32; 2],
    #[serde(flatten)]
    cameras: cameras::Cameras,
}

pub(super) fn read(Source { contents, .. }: &mut Source) -> Result<Model> {
    check_kind(contents.values.get("snapshot").unwrap_or(&Value::Null))?;
    let snapshot: Snapshot = section(contents, "snapshot")?;
    let Nerf { dataset, cam_pos_offset, cam_rot_offset, .. } = &snapshot.nerf;
    let aabb_scale = snapshot.nerf.aabb_scale.unwrap_or(dataset.aabb_scale);
    dataset.check()?;
    if !aabb_scale.is_power_of_two() || aabb_scale > 128 || snapshot.density_grid_size != Steps::CELLS {
        let sizes = format!("aabb_scale {aabb_scale} and density_grid_size {}", snapshot.density_grid_size);
        return Err(unsupported(format!("it has {sizes}, and not a power of two up to 128 and 128")));
    }
    let offsets = cam_pos_offset.iter().chain(cam_rot_offset).filter_map(|offset| offset["variable"].as_array());
    if offsets.flatten().any(|value| value.as_f64() != Some(0.0)) {
        caveat::raise(&Error::input(
            "its training refined the poses, so the model may have drifted from the dataset's cameras",
            "",
        ));
    }

    let element = match snapshot.params_type.as_deref().unwrap_or("__half") {
        "__half" => Element::F16,
        "float" => Element::F32,
        other => return Err(unsupported(format!("its parameters have the type `{other:.40}`"))),
    };
    let parameters = blob(contents, FIRST_TENSOR, element)?;
    let network = network::read(contents, &parameters, snapshot.n_params, aabb_scale)?;
    let n_cascades = aabb_scale.ilog2() + 1;
    let occupancy = occupancy::read(&blob(contents, "snapshot/density_grid_binary", Element::F16)?, n_cascades)?;

    let (growth, max_step) = if aabb_scale == 1 { (0.0, 1.0) } else { (1.0 / 256.0, 1024.0) };
    let steps = Steps {
        n_cascades,
        crop: snapshot.crop(aabb_scale as f32),
        stepping: Stepping::Lattice,
        min_step: Steps::PAPER_STEP,
        max_step: max_step * Steps::PAPER_STEP,
        growth,
        max_samples: None,
        min_transmittance: MIN_TRANSMITTANCE,
    };
    contents.values.insert("global_step".into(), snapshot.training_step.into());
    let (placement, sampler) = ((dataset.scale, dataset.offset), Sampler::Steps { steps, occupancy });
    let cameras = dataset.cameras.in_dataset(placement);
    Ok(Model { cameras, ..Model::instant_ngp(network, placement, aabb_scale as f32, sampler) })
}

/// This comes first, because another kind of snapshot lacks most of the keys.
fn check_kind(snapshot: &Value) -> Result<()> {
    match (snapshot["mode"].as_str().unwrap_or("nerf"), snapshot["version"].as_u64()) {
        ("nerf", Some(1)) => Ok(()),
        ("nerf", Some(version)) => {
            Err(Error::input(format!("it is a snapshot of version {version}"), "update raybatch"))
        }
        ("nerf", None) => {
            Err(Error::input("it is a snapshot from before July 2022", "train it with a later instant-ngp"))
        }
        (mode, _) => Err(Error::input(format!("it is a snapshot of the `{mode:.40}` mode"), "give a NeRF's snapshot")),
    }
}

impl Dataset {
    fn check(&self) -> Result<()> {
        let variants = [
            (self.is_hdr, "HDR images (`is_hdr`)"),
            (self.from_mitsuba, "a Mitsuba scene (`from_mitsuba`)"),
            (self.n_extra_learnable_dims > 0, "latent codes (`n_extra_learnable_dims`)"),
        ];
        if let Some((_, variant)) = variants.iter().find(|(is_there, _)| *is_there) {
            let cause = format!("it was trained with {variant}, which raybatch does not render");
            return Err(Error::input(cause, "train it without, or render it with instant-ngp"));
        }
        if self.envmap_resolution != [0; 2] {
            caveat::raise(&Error::input("it was trained with an environment map, which a snapshot does not hold", ""));
        }
        Ok(())
    }
}

impl Snapshot {
    fn crop(&self, aabb_scale: f32) -> Crop {
        let whole = Crop::cube(aabb_scale);
        let Some(Corners { min, max }) = self.render_aabb.as_ref().or(self.aabb.as_ref()) else { return whole };
        let corner = |own: &[Option<f32>; 3], whole: [f32; 3]| [0, 1, 2].map(|axis| own[axis].unwrap_or(whole[axis]));
        let rows = self.render_aabb_to_local.unwrap_or(whole.rows);
        Crop { rows, min: corner(min, whole.min), max: corner(max, whole.max) }
    }
}

/// Reads one top-level entry. An error names the key at fault.
fn section<T: DeserializeOwned>(contents: &Contents, key: &str) -> Result<T> {
    let value = contents.values.get(key).ok_or_else(|| unsupported(format!("it has no `{key}`")))?;
    serde_path_to_error::deserialize(value).map_err(|error| unsupported(format!("its `{key}` cannot be read: {error}")))
}

fn blob(contents: &mut Contents, name: &str, element: Element) -> Result<Tensor> {
    let bytes = contents.take(name)?;
    let n_bytes = bytes.n_values();
    if n_bytes % element.size() != 0 {
        return Err(damaged(format_args!("`{name}` has {n_bytes} bytes, which are not whole numbers")));
    }
    Ok(Tensor::contiguous(bytes.storage, element, vec![n_bytes / element.size()]))
}
