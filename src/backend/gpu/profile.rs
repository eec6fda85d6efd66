//! Times the stages of a round with the device's own clock.

use wgpu::CommandEncoder;

use super::buffers::Buffers;
use super::ray_buffers::{MAX_TIMESTAMPS, RayHandles};
use super::wavefront::Dispatch;
use crate::backend::StageSeconds;
use crate::error::Result;

pub(super) struct Profile {
    queries: wgpu::QuerySet,
    pub seconds: StageSeconds,
}

impl Profile {
    /// Returns `None` if the device has no timestamp queries.
    pub fn new(device: &wgpu::Device) -> Option<Self> {
        let descriptor =
            wgpu::QuerySetDescriptor { label: Some("stages"), ty: wgpu::QueryType::Timestamp, count: MAX_TIMESTAMPS };
        let has_timestamps = device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        has_timestamps.then(|| Self { queries: device.create_query_set(&descriptor), seconds: StageSeconds::new() })
    }

    /// Submits `work` and then `dispatches`, with a pass for each stage, and waits to learn how long each took.
    pub fn run(
        &mut self,
        buffers: &Buffers,
        h: &RayHandles,
        mut work: CommandEncoder,
        dispatches: &[Dispatch],
        n_rays: usize,
    ) -> Result<()> {
        let stages: Vec<&[Dispatch]> = dispatches.chunk_by(|a, b| a.0 == b.0).collect();
        for (dispatches, index) in stages.iter().zip(0..) {
            let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                query_set: &self.queries,
                beginning_of_pass_write_index: Some(2 * index),
                end_of_pass_write_index: Some(2 * index + 1),
            });
            let mut pass = work.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            buffers.run(&mut pass, dispatches.iter().map(|dispatch| &dispatch.1), n_rays);
        }
        work.resolve_query_set(&self.queries, 0..2 * stages.len() as u32, &buffers[h.timestamps], 0);
        let ticks = buffers.download(&mut work, h.timestamps_download, h.timestamps, 0..stages.len());
        let period = f64::from(buffers.gpu.queue.get_timestamp_period()) * 1e-9;
        for (dispatches, [start, end]) in stages.iter().zip(buffers.receive((ticks, buffers.submit(work)?))?) {
            *self.seconds.entry(dispatches[0].0).or_default() += end.saturating_sub(start) as f64 * period;
        }
        Ok(())
    }
}
