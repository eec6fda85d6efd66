//! mip-NeRF 360: one large MLP, and a small one that proposes where to sample it.

use super::basis::{Solid, basis};
use super::network::{Inputs, Mlp};
use super::run::{Parts, Run};
use crate::error::Result;
use crate::io::import::errors::check_limit;
use crate::io::import::families::Source;
use crate::model::{Encoding, Footprint, Hierarchy, Level, Model, Projected, Proposal, RayShape, Warp};

pub(crate) const FIRST_TENSOR: &str = "NerfMLP_0/Dense_0/kernel";

pub(crate) fn read(source: &mut Source) -> Result<Model> {
    let (prefix, run) = (source.contents.only_prefix(FIRST_TENSOR)?, Run::read(source, "mip-NeRF 360")?);
    let (model, tensors) = (&run.model, &mut source.contents);
    let n_levels = model.count("num_levels")?.unwrap_or(3).max(1);
    check_limit(n_levels, Hierarchy::MAX_LEVELS, "levels")?;
    let mut take = |name| Mlp::take(tensors, &prefix, &format!("{name}_0"), run.gin.part(name));
    let last = take("NerfMLP")?;
    let proposer = (n_levels > 1 && model.flag("single_mlp")? != Some(true)).then(|| take("PropMLP")).transpose()?;
    tensors.discard(&format!("{prefix}Embed_0/"));
    tensors.expect_all_taken(if prefix.is_empty() { "NerfMLP_0" } else { &prefix })?;

    let mut networks = Vec::from_iter(proposer.map(|mlp| mlp.network(inputs(&mlp)?, &last, None)).transpose()?);
    let n_glo_features = model.count("num_glo_features")?.unwrap_or(0) as usize;
    networks.push(last.network(inputs(&last)?, &last, Some(n_glo_features))?);
    let mut levels =
        vec![Level { network: 0, n_samples: model.count("num_prop_samples")?.unwrap_or(64) }; n_levels as usize - 1];
    levels.push(Level { network: networks.len() - 1, n_samples: model.count("num_nerf_samples")?.unwrap_or(32) });
    let shapes = [("cone", RayShape::Cone), ("cylinder", RayShape::Cylinder)];
    let parts = Parts {
        family: "mip-nerf-360",
        networks,
        levels,
        warp: if last.contracts()? { Warp::Spherical { half_side: None } } else { Warp::None },
        activations: last.activations()?,
        footprint: Footprint::Frustum {
            shape: model.choice("ray_shape", &shapes)?.unwrap_or(RayShape::Cone),
            integrate: model.flag("disable_integration")? != Some(true),
        },
        proposal: Proposal {
            dilation_bias: model.number("dilation_bias")?.unwrap_or(0.0025),
            dilation_multiplier: model.number("dilation_multiplier")?.unwrap_or(0.5),
            min_weight: 0.0,
            anneal: 1.0,
            is_last_opaque: model.flag("opaque_background")? == Some(true),
            normalises_median: false,
        },
        has_one_camera: true,
    };
    run.model(source, parts)
}

/// The program has all the sines and then all the cosines, each octave by octave.
fn inputs(Mlp { settings, .. }: &Mlp) -> Result<Inputs> {
    let solids = [("icosahedron", Solid::Icosahedron), ("octahedron", Solid::Octahedron)];
    let solid = settings.choice("basis_shape", &solids)?.unwrap_or(Solid::Icosahedron);
    let within =
        |key, most: u32| settings.get(key, &format!("at most {most}"), |text| text.parse().ok().filter(|&n| n <= most));
    let basis = basis(solid, within("basis_subdivisions", 8)?.unwrap_or(2).max(1));
    let min_octave = within("min_deg_point", 24)?.unwrap_or(0);
    let n_octaves = within("max_deg_point", 24)?.unwrap_or(12).saturating_sub(min_octave);
    let (n_vectors, n_waves) = (basis.len(), n_octaves as usize);
    let place = |feature: usize| {
        let (vector, octave, is_cosine) = (feature / 2 / n_waves, feature / 2 % n_waves, feature % 2);
        Some(((is_cosine * n_waves + octave) * n_vectors + vector, 1.0))
    };
    let places = (0..2 * n_vectors * n_waves).map(place).collect();
    Ok(Inputs { encoding: Encoding::Projected(Projected { basis, min_octave, n_octaves }), places })
}
