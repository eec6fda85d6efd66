//! Device buffers, made from the planner's own list and entered in the ledger. Copies go through our own staging
//! buffers, because wgpu's `write_buffer` allocates memory that the ledger would not see.

use std::marker::PhantomData;
use std::ops::{Index, Range};
use std::sync::mpsc;

use bytemuck::Pod;
use wgpu::{Buffer, CommandEncoder as Work, MapMode, PollType, SubmissionIndex};

use super::Gpu;
use super::handle::{BufferList, Handle, Staging, Upload};
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::memory::{Bytes, Ledger, Reservation};

pub(super) struct Buffers {
    pub gpu: Gpu,
    pub all: Vec<Buffer>,
    _reservation: Reservation,
}

/// Elements that have been asked for, and are not yet on the host.
pub(super) struct Pending<T> {
    staging: Staging,
    submission: SubmissionIndex,
    bytes: u64,
    element: PhantomData<T>,
}

impl Buffers {
    pub fn new(gpu: &Gpu, list: &BufferList, n_items: u64, ledger: &Ledger) -> Result<Self> {
        let reservation = ledger.reserve("the plan", list.allocations.iter().map(|it| it.bytes(n_items)).sum())?;
        let mut buffers = Self { gpu: gpu.clone(), all: Vec::new(), _reservation: reservation };
        for (allocation, &usage) in list.allocations.iter().zip(&list.usages) {
            let (label, size) = (Some(allocation.name), allocation.bytes(n_items));
            let scope = gpu.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
            let buffer =
                gpu.device.create_buffer(&wgpu::BufferDescriptor { label, size, usage, mapped_at_creation: false });
            if pollster::block_on(scope.pop()).is_some() {
                let cause = format!("{} has no {} free for {}", gpu.adapter.info.name, Bytes(size), allocation.name);
                let error =
                    Error::new(ErrorKind::OutOfMemory, cause, "stop what else uses it, or choose another `device`");
                return Err(error.about([Setting::Device]));
            }
            buffers.all.push(buffer);
        }
        Ok(buffers)
    }

    /// Returns an encoder that starts by copying `uploads`, which must fit in the staging buffer together.
    pub fn send(&self, staging: Staging, uploads: &[Upload<'_>]) -> Result<Work> {
        let (source, total) = (&self[staging.upload], uploads.iter().map(|it| it.bytes.len() as u64).sum());
        self.map(source, MapMode::Write, total, PollType::Poll)?;
        let mut mapped = source.get_mapped_range_mut(..total).map_err(|error| self.gpu.failure(&error.to_string()))?;
        let (mut encoder, mut start) = (self.gpu.encoder(), 0);
        for &Upload { index, offset, bytes } in uploads {
            mapped.slice(start..start + bytes.len()).copy_from_slice(bytes);
            encoder.copy_buffer_to_buffer(source, start as u64, &self.all[index], offset, bytes.len() as u64);
            start += bytes.len();
        }
        drop(mapped);
        source.unmap();
        Ok(encoder)
    }

    /// Uploads any amount, in pieces.
    pub fn fill(&self, staging: Staging, upload: Upload<'_>) -> Result<()> {
        let piece = self[staging.upload].size();
        for (bytes, number) in upload.bytes.chunks(piece as usize).zip(0..) {
            self.gpu
                .submit(self.send(staging, &[Upload { bytes, offset: upload.offset + number * piece, ..upload }])?)?;
        }
        Ok(())
    }

    /// Submits `work`, and after it a copy of a range of a buffer's elements for [`receive`](Self::receive).
    pub fn request<T>(&self, via: Staging, mut work: Work, from: Handle<T>, range: Range<usize>) -> Result<Pending<T>> {
        let [offset, bytes] = [range.start, range.len()].map(|count| (count * size_of::<T>()) as u64);
        work.copy_buffer_to_buffer(&self[from], offset, &self[via.download], 0, bytes);
        Ok(Pending { staging: via, submission: self.gpu.submit(work)?, bytes, element: PhantomData })
    }

    pub fn receive<T: Pod>(&self, Pending { staging, submission, bytes, .. }: Pending<T>) -> Result<Vec<T>> {
        let source = &self[staging.download];
        self.map(source, MapMode::Read, bytes, PollType::Wait { submission_index: Some(submission), timeout: None })?;
        let values = source.get_mapped_range(..bytes).map(|mapped| bytemuck::pod_collect_to_vec(&mapped));
        source.unmap();
        values.map_err(|error| self.gpu.failure(&error.to_string()))
    }

    /// Submits `work`, and waits for the first `count` elements of a buffer.
    pub fn fetch<T: Pod>(&self, via: Staging, work: Work, from: Handle<T>, count: usize) -> Result<Vec<T>> {
        self.receive(self.request(via, work, from, 0..count)?)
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

impl Drop for Buffers {
    /// Frees the memory when the ledger says so, and not only when the last bind group is dropped.
    fn drop(&mut self) {
        self.all.iter().for_each(Buffer::destroy);
    }
}

impl<T> Index<Handle<T>> for Buffers {
    type Output = Buffer;

    fn index(&self, handle: Handle<T>) -> &Buffer {
        &self.all[handle.index]
    }
}
