//! The scene's bounding cube, as instant-ngp's `transforms.json` states it.

use glam::DVec3;
use serde_json::Value;

use super::json;
use crate::model::Placement;

/// `scale * position + offset` maps the subject into the unit cube. The whole scene is `aabb_scale` times as wide.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Volume {
    pub aabb_scale: Option<f64>,
    pub scale: Option<f64>,
    pub offset: Option<DVec3>,
}

impl Volume {
    /// A wrong value gives a note and not an error, because rendering does not need these keys.
    pub(super) fn read(top: &Value, notes: &mut Vec<String>) -> Self {
        let mut numbers = |key: &str, is_valid: fn(&[f64]) -> bool| {
            let value = Some(&top[key]).filter(|value| !value.is_null())?;
            let numbers = json::number(value).map(|number| vec![number]).or_else(|_| json::numbers(value));
            let numbers = numbers.ok().filter(|numbers| is_valid(numbers));
            notes.extend(numbers.is_none().then(|| format!("its {key} is out of range, and is not used")));
            numbers
        };
        Self {
            aabb_scale: numbers("aabb_scale", |it| matches!(it, [1.0..=1e6])).map(|it| it[0]),
            scale: numbers("scale", |it| matches!(it, [1e-9..=1e9])).map(|it| it[0]),
            offset: numbers("offset", |it| matches!(it.len(), 1 | 3))
                .map(|it| DVec3::from_array([0, 1, 2].map(|i| it[i % it.len()]))),
        }
    }

    /// The cube of a model that is placed as instant-ngp places its own: by a scale, an offset and a cycle of the axes.
    pub fn of_model(placement: Placement) -> Option<Self> {
        let Placement::Fixed { scale, rigid: [[0.0, 1.0, 0.0, y], [0.0, 0.0, 1.0, z], [1.0, 0.0, 0.0, x]] } = placement
        else {
            return None;
        };
        Some(Self { aabb_scale: None, scale: Some(scale), offset: Some(DVec3::new(x, y, z)) })
    }

    /// Whether the file positions the cube. `aabb_scale` alone does not, as tools write it beside poses of any scale.
    pub fn is_placed(&self) -> bool {
        self.scale.is_some() || self.offset.is_some()
    }

    /// Returns the cube's centre and half-side in the dataset's world, or `None` if the file has none of the keys.
    pub fn unit_cube(&self) -> Option<(DVec3, f64)> {
        (*self != Self::default()).then(|| self.unit_cube_or_default())
    }

    pub(super) fn unit_cube_or_default(&self) -> (DVec3, f64) {
        let scale = self.scale.unwrap_or(0.33);
        ((0.5 - self.offset.unwrap_or(DVec3::splat(0.5))) / scale, 0.5 / scale)
    }
}
