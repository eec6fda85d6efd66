//! The buffers that a batch of rays needs.

use wgpu::BufferUsages;

use super::handle::{BufferList, Handle, Staging};
use super::layout::{ColourSample, DeviceRay, Progress, QueueLengths};
use super::mlp::Specialised;
use super::program::WORKGROUP;
use super::rounds::MAX_IN_FLIGHT;
use crate::backend::{Purpose, RaySum, Sample, SampleRange, Skipping, ViewParams, occupancy_allocation};
use crate::memory::{Allocation, Use};
use crate::model::field::Field;

/// The queue has room for a multiple of this many samples, and so always for the known-answer check.
pub(super) const QUEUE_STEP: usize = 32;
/// Weights and the grid are uploaded in pieces of at least this size.
pub(super) const UPLOAD_PIECE: usize = 32 << 10;
/// The sizes of `Queue` without its groups, and of a `RayGroup`, in `shaders/common/queue.wgsl`.
pub(super) const QUEUE_BYTES: [u64; 2] = [36, 12];
pub(super) const MAX_TIMESTAMPS: u32 = 32;

pub(super) struct RayHandles {
    pub weights: Handle<u8>,
    /// Only the `shuffle` kernel has this texture of its layers. Its tables are textures too.
    pub texels: Option<Handle<u8>>,
    /// Each network has a buffer for each part of its hash grid's table.
    pub tables: Vec<Vec<Handle<u8>>>,
    pub occupancy: Handle<u32>,
    pub view: Handle<ViewParams>,
    pub queue: Handle<QueueLengths>,
    pub dispatches: Handle<[u32; 4]>,
    pub timestamps: Handle<[u64; 2]>,
    pub timestamps_download: Handle<u8>,
    /// Submissions use these in turn to tell their [`Progress`].
    pub progress: [Handle<u8>; MAX_IN_FLIGHT],
    pub pixels: Handle<[u32; 2]>,
    pub rays: Handle<DeviceRay>,
    pub sums: Handle<RaySum>,
    pub view_terms: Handle<f32>,
    /// The levels use the two buffers in turn.
    pub t: [Handle<f32>; 2],
    pub sample_weights: Handle<f32>,
    /// The edges and the weights of the histogram from which a proposal draws.
    pub histogram: [Handle<f32>; 2],
    pub samples: Handle<Sample>,
    pub footprints: Handle<[f32; 4]>,
    pub sample_ranges: Handle<SampleRange>,
    pub colour_samples: Handle<ColourSample>,
    pub activations: Handle<f32>,
    /// Batches use the two in turn. The first also carries the weights, queries and the known answers.
    pub staging: [Staging; 2],
}

impl RayHandles {
    pub fn declare(field: &Field, specialised: &Specialised, purpose: Purpose) -> (Self, BufferList) {
        let per_ray = |name, bytes| Allocation::per_item(name, Use::Scratch, bytes);
        let per_sample =
            |name, bytes| per_ray(name, Skipping::STRIDE * bytes).in_steps_of(QUEUE_STEP / Skipping::STRIDE);
        let row_vectors = specialised.kernels.iter().map(|launches| launches.row_vectors).max().unwrap_or(0);
        let texel_bytes = 4 * specialised.weights.texels.len();
        let timestamps = Allocation::fixed("timestamps", Use::Scratch, 8 * MAX_TIMESTAMPS as usize);
        let [fixed_bytes, bytes_per_step] = QUEUE_BYTES;
        let queue = Allocation { fixed_bytes, bytes_per_step, items_per_step: WORKGROUP as u64, ..per_ray("queue", 0) };
        let header_bytes = size_of::<ViewParams>() + size_of::<QueueLengths>();
        let (n_bins, mut list) = (field.max_bins(), BufferList::default());
        let handles = Self {
            weights: list.add(Allocation::fixed("weights", Use::Weights, specialised.weights.bytes.len())),
            texels: (texel_bytes > 0).then(|| list.read_only("layers", texel_bytes, true)),
            tables: (specialised.table_parts.iter())
                .map(|parts| {
                    parts.iter().map(|part| list.read_only("table", part.bytes.len(), texel_bytes > 0)).collect()
                })
                .collect(),
            occupancy: list.add(occupancy_allocation(field, purpose)),
            view: list.fixed("view", 1),
            queue: list.add(queue),
            dispatches: list.dispatches(specialised.shapes.len() + 1),
            timestamps_download: list.download(Allocation { name: "timestamps download", ..timestamps.clone() }),
            progress: [(); _]
                .map(|()| list.download(Allocation::fixed("progress", Use::Staging, size_of::<Progress>()))),
            timestamps: list.add_for(timestamps, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC),
            pixels: list.per_item("pixels", 1),
            rays: list.per_item("rays", 1),
            sums: list.per_item("sums", 1),
            view_terms: list.per_item("view terms", field.last_mlp().n_view_terms()),
            t: ["t", "next t"].map(|name| list.per_item(name, field.max_edges())),
            sample_weights: list.per_item("sample weights", field.max_weights()),
            histogram: [("bin edges", n_bins + n_bins.min(1)), ("bin weights", n_bins)]
                .map(|(name, n)| list.per_item(name, n)),
            samples: list.add(per_sample("samples", size_of::<Sample>())),
            footprints: list.add(per_sample("footprints", 16 * field.n_footprint_vectors())),
            sample_ranges: list.add(per_sample("sample ranges", size_of::<SampleRange>())),
            colour_samples: list.add(per_sample("colour samples", size_of::<ColourSample>())),
            activations: list.add(per_sample("activations", 16 * row_vectors)),
            staging: [
                list.staging(
                    per_sample("first upload", size_of::<Sample>()).plus(UPLOAD_PIECE),
                    per_ray("first download", size_of::<RaySum>()).plus(16 * QUEUE_STEP),
                ),
                list.staging(
                    per_ray("second upload", size_of::<[u32; 2]>()).plus(header_bytes),
                    per_ray("second download", size_of::<RaySum>()),
                ),
            ],
        };
        (handles, list)
    }
}
