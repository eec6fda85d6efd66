//! What a report says about the device pool and its run.

use super::{DevicePool, PoolMember, Task};
use crate::model::field::Field;
use crate::model::lpips::LpipsNetwork;
use crate::render::{AUDIT_FLOOR_DB, Sampling, ViewRenderer};
use crate::report::{DeviceReport, MemoryReport, Output, Protocol, RunIdentity};
use crate::run::scene::{SceneView, Selection};

impl DevicePool {
    /// Returns what identifies this run, for resuming it and for merging its shards.
    pub fn describe(&self, views: &[SceneView], selection: &Selection, task: &Task<'_>) -> RunIdentity {
        let ViewRenderer { kernel, sampling, ref field, .. } = *self.members[0].evaluator.renderer();
        let (destination, precision) = (task.destination, kernel.precision());
        let is_mixed = self.members.iter().any(|other| other.evaluator.renderer().kernel.precision() != precision);
        let protocol = Protocol {
            name: task.scoring,
            drops_alpha: task.scoring.map(|_| field.loader.drops_alpha),
            lpips: LpipsNetwork::hashes(self.primary().lpips()),
            depth_scale: destination.outputs.contains(&Output::Depth16).then_some(destination.depth_scale),
            depth_range: task.depth_range,
            sampling,
            audit_floor_db: (sampling == Sampling::Fast).then_some(AUDIT_FLOOR_DB),
            precision: if is_mixed { "mixed".into() } else { precision.to_string() },
            kernel,
            split: selection.split,
            downscale: selection.factor(),
            trained_downscale: field.trained_downscale,
            crop: selection.crop,
            masked: selection.masked,
            estimate: task.estimate,
            settings: field.settings.clone(),
        };
        RunIdentity {
            fingerprint: fingerprint(field, views, &protocol),
            protocol,
            model_hash: field.digest.to_string(),
            files: destination.files(),
            n_views: views.len(),
            is_subset: selection.is_subset(),
            shard: task.shard,
        }
    }

    /// Lists the pool's devices, and then those of `earlier` that it does not have. Their views are not counted yet.
    pub fn devices(&self, earlier: &[DeviceReport]) -> Vec<DeviceReport> {
        let own = self.members.iter().map(|PoolMember { label, info, evaluator, failure }| DeviceReport {
            label: label.clone(),
            info: info.clone(),
            kernel: Some(evaluator.renderer().kernel),
            n_views: 0,
            memory: Some(MemoryReport::of(&evaluator.renderer().workspace)),
            failure: failure.clone(),
        });
        let own = Vec::from_iter(own.chain(self.left_out.iter().cloned()));
        let is_gone = |device: &&DeviceReport| own.iter().all(|other| other.label != device.label);
        own.iter().chain(earlier.iter().filter(is_gone)).cloned().collect()
    }
}

/// The device and its kernel are left out, because they change a result only by rounding.
fn fingerprint(field: &Field, views: &[SceneView], protocol: &Protocol) -> String {
    let Protocol { name, sampling, split, downscale, depth_scale, settings, masked, estimate, .. } = protocol;
    let precision = protocol.comparable_precision();
    let mut hasher = blake3::Hasher::new();
    hasher.update(field.digest.as_bytes());
    let protocol = serde_json::json!([name, sampling, precision, split, downscale, depth_scale, settings]);
    hasher.update(protocol.to_string().as_bytes());
    // These are added only when set, so that runs from before they existed keep their fingerprints.
    hasher.update(if *masked { b"masked" } else { b"" });
    hasher.update(estimate.map(|goal| serde_json::json!(goal).to_string()).unwrap_or_default().as_bytes());
    hasher.update(field.other_crop.map(|crop| serde_json::json!(crop).to_string()).unwrap_or_default().as_bytes());
    for SceneView { name, target, .. } in views {
        hasher.update(serde_json::json!([name, target.window, target.bounds]).to_string().as_bytes());
        hasher.update(bytemuck::bytes_of(&target.world_camera()));
    }
    hasher.finalize().to_hex().to_string()
}
