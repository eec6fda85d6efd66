//! What identifies a run, for resuming it, for merging its shards and for comparing it with a baseline.

use super::Task;
use crate::backend::Kernel;
use crate::metrics::Scoring;
use crate::model::field::Field;
use crate::model::lpips::LpipsNetwork;
use crate::render::{AUDIT_FLOOR_DB, Sampling};
use crate::report::{Output, PointFilter, Protocol, RunIdentity};
use crate::run::pool::RenderSpec;
use crate::run::scene::{Scene, SceneView};

impl Task<'_> {
    /// `kernels` are those of the devices, and `depth_range` is what all the depth pictures span.
    pub(super) fn identity(
        &self,
        Scene { views, selection, .. }: &Scene,
        RenderSpec { field, options, .. }: &RenderSpec,
        kernels: &[Kernel],
        depth_range: Option<[f32; 2]>,
    ) -> RunIdentity {
        let (destination, sampling, precision) = (self.destination, options.sampling, kernels[0].precision());
        let is_mixed = kernels.iter().any(|kernel| kernel.precision() != precision);
        let protocol = Protocol {
            name: self.scoring,
            eval_rules: (self.scoring == Some(Scoring::Multinerf)).then_some(field.loader.eval),
            drops_alpha: self.scoring.map(|_| field.loader.drops_alpha),
            lpips: LpipsNetwork::hashes(&options.lpips),
            depth_scale: destination.outputs.contains(&Output::Depth16).then_some(destination.depth_scale),
            points: Some(destination.points).filter(|&filter| filter != PointFilter::default()),
            depth_range,
            sampling,
            audit_floor_db: (sampling == Sampling::Fast).then_some(AUDIT_FLOOR_DB),
            precision: if is_mixed { "mixed".into() } else { precision.to_string() },
            kernel: kernels[0],
            split: selection.split,
            downscale: selection.factor(),
            trained_downscale: field.trained_downscale,
            crop: selection.crop,
            masked: selection.masked,
            estimate: self.estimate,
            settings: field.settings.clone(),
        };
        RunIdentity {
            fingerprint: fingerprint(field, views, &protocol),
            protocol,
            model_hash: field.digest.to_string(),
            files: destination.files(),
            n_views: views.len(),
            is_subset: selection.is_subset(),
            shard: self.shard,
        }
    }
}

/// The device and its kernel are left out, because they change a result only by rounding.
fn fingerprint(field: &Field, views: &[SceneView], protocol: &Protocol) -> String {
    let Protocol { name, sampling, split, downscale, depth_scale, settings, masked, estimate, points, .. } = protocol;
    let precision = protocol.comparable_precision();
    let mut hasher = blake3::Hasher::new();
    hasher.update(field.digest.as_bytes());
    let protocol = serde_json::json!([name, sampling, precision, split, downscale, depth_scale, settings]);
    hasher.update(protocol.to_string().as_bytes());
    // These are added only when set, because stored fingerprints without them must still match.
    hasher.update(if *masked { b"masked" } else { b"" });
    hasher.update(estimate.map(|goal| serde_json::json!(goal).to_string()).unwrap_or_default().as_bytes());
    hasher.update(points.map(|filter| serde_json::json!(filter).to_string()).unwrap_or_default().as_bytes());
    hasher.update(field.other_crop.map(|crop| serde_json::json!(crop).to_string()).unwrap_or_default().as_bytes());
    for SceneView { name, target, .. } in views {
        hasher.update(serde_json::json!([name, target.window, target.bounds]).to_string().as_bytes());
        hasher.update(bytemuck::bytes_of(&target.world_camera()));
    }
    hasher.finalize().to_hex().to_string()
}
