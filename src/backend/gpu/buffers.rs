//! Device buffers, made from the planner's own list and entered in the ledger, and the staging
//! buffers through which everything reaches them. wgpu's `write_buffer` would allocate unseen.

use std::collections::HashMap;
use std::ops::Index;
use std::sync::mpsc;

use bytemuck::Pod;
use wgpu::{Buffer, BufferUsages, CommandEncoder, MapMode, PollType, SubmissionIndex};

use super::Gpu;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Bytes, Demand, Ledger, Reservation, Use};

pub(super) struct Buffers {
    by_name: HashMap<&'static str, Buffer>,
    _reservation: Reservation,
}

impl Buffers {
    /// A staging buffer is for writing if its name ends in "upload", else for reading.
    pub fn new(gpu: &Gpu, demand: &Demand, n_items: u64, ledger: &Ledger) -> Result<Self> {
        let reservation = ledger.reserve("the plan", demand.bytes(n_items))?;
        let copied = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let mut buffers = Self { by_name: HashMap::new(), _reservation: reservation };
        for allocation in &demand.allocations {
            let usage = match (allocation.purpose, allocation.name) {
                (Use::Staging, name) if name.ends_with("upload") => BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
                (Use::Staging, _) => BufferUsages::MAP_READ | BufferUsages::COPY_DST,
                (_, "dispatches") => BufferUsages::STORAGE | BufferUsages::INDIRECT,
                (_, "timestamps") => BufferUsages::QUERY_RESOLVE | copied,
                _ => BufferUsages::STORAGE | BufferUsages::UNIFORM | copied,
            };
            let size = allocation.bytes(n_items);
            let scope = gpu.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
            let buffer = gpu.device.create_buffer(&wgpu::BufferDescriptor {
                label: Some(allocation.name),
                size,
                usage,
                mapped_at_creation: false,
            });
            if pollster::block_on(scope.pop()).is_some() {
                let cause = format!("{} has no {} free for {}", gpu.adapter.info.name, Bytes(size), allocation.name);
                return Err(Error::new(
                    ErrorKind::OutOfMemory,
                    cause,
                    "stop what else uses it, or choose another --device",
                ));
            }
            buffers.by_name.insert(allocation.name, buffer);
        }
        Ok(buffers)
    }
}

impl Drop for Buffers {
    /// Frees the memory when the ledger says so, not when the last bind group goes.
    fn drop(&mut self) {
        self.by_name.values().for_each(Buffer::destroy);
    }
}

impl Index<&str> for Buffers {
    type Output = Buffer;

    fn index(&self, name: &str) -> &Buffer {
        &self.by_name[name]
    }
}

/// One way to the device and back.
pub(super) struct Staging {
    gpu: Gpu,
    upload: Buffer,
    download: Buffer,
}

impl Staging {
    pub fn new(gpu: &Gpu, upload: &Buffer, download: &Buffer) -> Self {
        Self { gpu: gpu.clone(), upload: upload.clone(), download: download.clone() }
    }

    /// An encoder that starts by copying each part to its buffer at its offset. The parts must fit together.
    pub fn send(&self, parts: &[(&[u8], &Buffer, u64)]) -> Result<CommandEncoder> {
        let total = parts.iter().map(|(bytes, ..)| bytes.len() as u64).sum();
        self.map(&self.upload, MapMode::Write, total, PollType::Poll)?;
        let mut encoder = self.gpu.encoder();
        let mut mapped =
            self.upload.get_mapped_range_mut(..total).map_err(|error| self.gpu.failure(&error.to_string()))?;
        let mut start = 0;
        for &(bytes, target, offset) in parts {
            mapped.slice(start..start + bytes.len()).copy_from_slice(bytes);
            encoder.copy_buffer_to_buffer(&self.upload, start as u64, target, offset, bytes.len() as u64);
            start += bytes.len();
        }
        drop(mapped);
        self.upload.unmap();
        Ok(encoder)
    }

    /// Any amount, in pieces.
    pub fn fill(&self, target: &Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        let piece = self.upload.size();
        for (bytes, index) in bytes.chunks(piece as usize).zip(0..) {
            self.gpu.submit(self.send(&[(bytes, target, offset + index * piece)])?)?;
        }
        Ok(())
    }

    /// Submits `encoder`, and after it a copy of `count` values for [`receive`](Self::receive).
    pub fn request<T>(
        &self,
        mut encoder: CommandEncoder,
        source: &Buffer,
        offset: u64,
        count: usize,
    ) -> Result<PendingRead> {
        let bytes = (count * size_of::<T>()) as u64;
        encoder.copy_buffer_to_buffer(source, offset, &self.download, 0, bytes);
        Ok(PendingRead { submission: self.gpu.submit(encoder)?, bytes })
    }

    pub fn receive<T: Pod>(&self, receipt: PendingRead) -> Result<Vec<T>> {
        let wait = PollType::Wait { submission_index: Some(receipt.submission), timeout: None };
        self.map(&self.download, MapMode::Read, receipt.bytes, wait)?;
        let mapped =
            self.download.get_mapped_range(..receipt.bytes).map_err(|error| self.gpu.failure(&error.to_string()))?;
        let values = bytemuck::pod_collect_to_vec(&mapped);
        drop(mapped);
        self.download.unmap();
        Ok(values)
    }

    pub fn fetch<T: Pod>(&self, encoder: CommandEncoder, source: &Buffer, offset: u64, count: usize) -> Result<Vec<T>> {
        self.receive(self.request::<T>(encoder, source, offset, count)?)
    }

    /// Waits for all work only if `first_try` is not enough, so that a later batch keeps running.
    fn map(&self, buffer: &Buffer, mode: MapMode, bytes: u64, first_try: PollType) -> Result<()> {
        let (sender, receiver) = mpsc::channel();
        buffer.map_async(mode, ..bytes, move |result| _ = sender.send(result));
        self.gpu.poll(first_try)?;
        let result = match receiver.try_recv() {
            Ok(result) => Some(result),
            Err(_) => self.gpu.poll(PollType::wait_indefinitely()).map(|()| receiver.recv().ok())?,
        };
        result.and_then(Result::ok).ok_or_else(|| self.gpu.failure("a staging buffer could not be mapped"))
    }
}

pub(super) struct PendingRead {
    submission: SubmissionIndex,
    bytes: u64,
}
