//! The WGSL sources, which are templates over a model's shape.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, Value, context};

use crate::error::{Error, Result};
use crate::model::{Cascades, HashGrid};

macro_rules! sources {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../../shaders/", $name)))),*] };
}

const SOURCES: &[(&str, &str)] = sources![
    "common/camera.wgsl",
    "common/encoding.wgsl",
    "common/float.wgsl",
    "common/grid.wgsl",
    "common/layout.wgsl",
    "common/scouting.wgsl",
    "rays.wgsl",
    "march.wgsl",
    "schedule.wgsl",
    "encode.wgsl",
    "weigh.wgsl",
    "composite.wgsl",
    "resample.wgsl",
    "probe.wgsl",
    "hash/cascades.wgsl",
    "hash/encode.wgsl",
    "hash/grid.wgsl",
    "hash/harmonics.wgsl",
    "hash/march.wgsl",
    "train/layout.wgsl",
    "train/bindings.wgsl",
    "train/network.wgsl",
    "train/march.wgsl",
    "train/forward.wgsl",
    "train/composite.wgsl",
    "train/loss.wgsl",
    "train/backward.wgsl",
    "train/weights.wgsl",
    "train/adam.wgsl",
    "train/occupancy.wgsl",
    "mlp/bindings.wgsl",
    "mlp/direct.wgsl",
    "mlp/shuffle.wgsl",
    "mlp/tiled.wgsl",
    "mlp/fused.wgsl",
    "mlp/cooperative.wgsl",
    "filters/bindings.wgsl",
    "filters/slopes.wgsl",
    "filters/ssim.wgsl",
    "filters/normals.wgsl",
    "filters/depth_normals.wgsl",
    "filters/depth_colours.wgsl",
];

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().unwrap_or_default());
    environment
        .set_loader(|name| Ok(SOURCES.iter().find(|(known, _)| *known == name).map(|(_, text)| text.to_string())));
    environment
});

/// What the templates in `hash/` know of a model.
pub(super) fn describe_hash(grid: &HashGrid, cascades: &Cascades) -> Value {
    context! { features => grid.features, levels => Serde(grid.levels().collect::<Vec<_>>()), cascades => Serde(cascades) }
}

pub(super) fn render(name: &str, context: Value) -> Result<String> {
    let source = TEMPLATES.get_template(name).and_then(|template| template.render(context));
    source.map_err(|error| Error::device(format!("shader {name} is faulty: {error:#}"), "report this as a bug"))
}
