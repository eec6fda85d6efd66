//! The structs that stay on the device.

use crate::backend::training::{RayLoss, StepParams, TrainRay};
use crate::backend::{CameraParams, FilterParams, RawOutput, RaySum, Sample, SampleRange, Skipping, ViewParams};
use crate::model::{HashLevel, Span};
use crate::shader_struct::{Atomic, shader_structs};

shader_structs! {
    pub(super) struct DeviceRay {
        pub origin: [f32; 3],
        pub radius: f32,
        pub direction: [f32; 3],
        /// The index of this level's next sample, or the marcher's cursor. It is `u32::MAX` once the ray has ended.
        pub cursor: u32,
        pub transmittance: f32,
        /// The weight that no colour has been evaluated for yet.
        pub carried: f32,
        /// Where this ray's samples are in the queue that was filled last.
        pub first_entry: u32,
        pub n_entries: u32,
        /// Whether the last round found weight. If it did not, this round takes long steps.
        pub found_weight: u32,
        pub n_steps_back: u32,
        /// The number of samples so far, for a sampler that limits it.
        pub n_marched: u32,
        pub padding: u32,
    }

    /// A sample that needs a colour.
    pub(super) struct ColourSample {
        pub slot: u32,
        pub ray: u32,
        pub weight: f32,
    }

    /// The start of the queue's state. `shaders/common/queue.wgsl` has all of it.
    #[derive(Default)]
    pub(super) struct QueueLengths {
        /// The length of the queue that is being read.
        pub n_rows: u32,
        pub n_colours: u32,
        /// Whether the host has put the samples' encodings in their rows, to check or time a kernel.
        pub is_given: u32,
        /// The length of the queue that is being filled.
        pub n_pushed: u32,
    }

    /// What a submission tells the host. It follows the [`QueueLengths`].
    pub(super) struct Progress {
        /// The number of rays that queued a sample in the last round.
        pub n_live_rays: u32,
        /// The networks' operations in this submission.
        pub flops: f32,
    }

    /// The state of a training batch's rounds. `shaders/train/schedule.wgsl` explains it.
    pub(super) struct TrainQueue {
        /// The next free slot.
        pub n_pushed: Atomic,
        /// The stages work on these slots, which hold these runs of each ray.
        pub first_row: u32,
        pub n_rows: u32,
        pub first_run: u32,
        pub end_run: u32,
        /// The round that is being filled starts at this slot, and at this index in the table of runs.
        pub next_row: u32,
        pub next_run: u32,
        /// At most this many rays queue samples in that round.
        pub n_live_rays: Atomic,
        /// These count the rounds that queued anything, the runs that they took each ray through, and their samples.
        pub n_rounds: u32,
        pub n_runs: u32,
        pub n_samples: u32,
        pub is_overwritten: u32,
        /// Whether the first pass is over.
        pub has_ended: u32,
    }

    /// Where a layer's operands start, in vectors of four.
    pub(super) struct LayerPlace {
        pub weights: u32,
        pub bias: u32,
        /// The input and the output are within a sample's row of activations.
        pub input: u32,
        pub output: u32,
    }

    /// A training ray's state while it is marched. Both passes start the sums from zero.
    pub(super) struct RayState {
        pub result: RayLoss,
        pub rgb: [f32; 3],
        pub opacity: f32,
        /// The gradient of the loss with respect to the ray's colour.
        pub gradient: [f32; 3],
        /// The sum of weight times the loss's derivative by weight, over the samples ahead.
        pub remaining: f32,
        /// The sum of weight times contracted distance.
        pub depth: f32,
        pub distortion: f32,
        /// The totals are the first pass's sums.
        pub total_opacity: f32,
        pub total_depth: f32,
        pub cursor: u32,
        pub n_marched: u32,
        pub padding: [u32; 2],
    }

    /// A queued training sample.
    pub(super) struct TrainPoint {
        pub position: [f32; 3],
        pub distance: f32,
        pub delta: f32,
        pub ray: u32,
        /// Whether it has gradients.
        pub is_kept: u32,
        pub density_gradient: f32,
    }

    /// What one layer of LPIPS's network does in a batch. Places count vectors of four floats.
    pub(super) struct LayerBand {
        pub weights: u32,
        pub bias: u32,
        pub linear: u32,
        pub width: u32,
        /// The positions of the band, in both images.
        pub n_rows: u32,
        pub input: u32,
        pub input_pitch: u32,
        pub output: u32,
        pub output_pitch: u32,
        pub tap: u32,
        pub tap_width: u32,
        pub n_distances: u32,
        pub first_distance: u32,
        pub move_from: u32,
        pub move_to: u32,
        pub n_moved: u32,
    }
}

/// The WGSL of every struct that the host and the shaders share. Every shader is given all of it.
pub(super) fn declarations() -> String {
    let of_rays = [CameraParams::wgsl, Skipping::wgsl, ViewParams::wgsl, Span::wgsl, DeviceRay::wgsl, RaySum::wgsl];
    let of_samples = [Sample::wgsl, SampleRange::wgsl, ColourSample::wgsl, QueueLengths::wgsl, Progress::wgsl];
    let of_layers = [HashLevel::wgsl, LayerPlace::wgsl, RawOutput::wgsl, FilterParams::wgsl, LayerBand::wgsl];
    let of_training =
        [TrainRay::wgsl, StepParams::wgsl, RayLoss::wgsl, RayState::wgsl, TrainPoint::wgsl, TrainQueue::wgsl];
    [&of_rays[..], &of_samples, &of_layers, &of_training].concat().into_iter().map(|wgsl| wgsl()).collect()
}
