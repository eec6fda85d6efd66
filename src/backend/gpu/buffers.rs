//! Device buffers, made from the planner's own list and entered in the ledger. Copies go through our own staging
//! buffers, because wgpu's `write_buffer` allocates memory that the ledger would not see.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::{Index, Range};
use std::sync::mpsc;
use std::time::Duration;

use bytemuck::Pod;
use wgpu::{Buffer, CommandEncoder as Work, MapMode, PollType, SubmissionIndex, Texture};

use super::Gpu;
use super::handle::{BufferList, Handle, STAMP, Staging, Upload};
use super::program::{Program, pass};
use super::shader::{Shader, Size, wgsl};
use super::stamp::{ExpectedStamp, STAMP_BYTES};
use super::texture;
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::memory::{Bytes, Ledger, Reservation};

pub(super) struct Buffers {
    pub gpu: Gpu,
    /// Each is at its handle's index, in one map or the other.
    pub all: BTreeMap<usize, Buffer>,
    pub textures: BTreeMap<usize, Texture>,
    pub stamp: ExpectedStamp,
    /// This ends every pass. It is `None` only until the buffers exist.
    pub stamper: Option<Program>,
    _reservation: Reservation,
}

/// Elements whose copy to a staging buffer has been recorded.
pub(super) struct Download<T> {
    via: Handle<u8>,
    bytes: u64,
    stamp: u32,
    element: PhantomData<T>,
}

/// Elements that have been asked for, and are not yet on the host.
pub(super) type Pending<T> = (Download<T>, SubmissionIndex);

impl Buffers {
    pub fn new(gpu: &Gpu, list: &BufferList, n_items: u64, ledger: &Ledger) -> Result<Self> {
        let reservation = ledger.reserve("the plan", list.allocations.iter().map(|it| it.bytes(n_items)).sum())?;
        let mut buffers = Self {
            gpu: gpu.clone(),
            all: BTreeMap::new(),
            textures: BTreeMap::new(),
            stamp: ExpectedStamp::default(),
            stamper: None,
            _reservation: reservation,
        };
        for (index, (allocation, &usage)) in list.allocations.iter().zip(&list.usages).enumerate() {
            let (label, size) = (Some(allocation.name), allocation.bytes(n_items));
            let scope = gpu.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
            let created = gpu.guarded(|| match usage {
                Some(usage) => {
                    let descriptor = wgpu::BufferDescriptor { label, size, usage, mapped_at_creation: false };
                    buffers.all.insert(index, gpu.device.create_buffer(&descriptor));
                }
                None => _ = buffers.textures.insert(index, texture::create(gpu, allocation.name, size)),
            });
            if pollster::block_on(scope.pop()).is_some() {
                let cause = format!("{} has no {} free for {}", gpu.adapter.info.name, Bytes(size), allocation.name);
                let error =
                    Error::new(ErrorKind::OutOfMemory, cause, "stop what else uses it, or choose another `device`");
                return Err(error.about([Setting::Device]));
            }
            created?;
        }
        let stamper = Shader::new("stamp", wgsl!("stamp").into()).bind(&[STAMP.write()]).over(Size::Fixed(1, 1));
        buffers.stamper = Some(Program::new(&buffers, stamper, &[])?);
        Ok(buffers)
    }

    /// Returns an encoder that starts by copying `uploads`, which must fit in the staging buffer together.
    pub fn send(&self, staging: Staging, uploads: &[Upload<'_>]) -> Result<Work> {
        let mut work = self.gpu.encoder();
        self.upload(&mut work, staging, uploads).map(|()| work)
    }

    pub fn upload(&self, work: &mut Work, staging: Staging, uploads: &[Upload<'_>]) -> Result<()> {
        self.stage(work, staging, &Vec::from_iter(uploads.iter().map(|it| it.bytes)))?;
        let mut start = 0;
        for &Upload { index, offset, bytes } in uploads {
            work.copy_buffer_to_buffer(&self[staging.upload], start, &self.all[&index], offset, bytes.len() as u64);
            start += bytes.len() as u64;
        }
        Ok(())
    }

    /// Puts `pieces` side by side in the staging buffer. The caller must record their copies in `work`.
    pub(super) fn stage(&self, work: &mut Work, staging: Staging, pieces: &[&[u8]]) -> Result<()> {
        let (source, total) = (&self[staging.upload], pieces.iter().map(|it| it.len() as u64).sum());
        self.map(source, MapMode::Write, total, PollType::Poll)?;
        let mut mapped = source.get_mapped_range_mut(..total).map_err(|error| self.gpu.failure(&error.to_string()))?;
        let mut start = 0;
        for bytes in pieces {
            mapped.slice(start..start + bytes.len()).copy_from_slice(bytes);
            start += bytes.len();
        }
        drop(mapped);
        source.unmap();
        work.clear_buffer(&self[STAMP], 4, Some(4));
        self.stamp.add_upload();
        Ok(())
    }

    /// Uploads any amount, in pieces.
    pub fn fill(&self, staging: Staging, upload: Upload<'_>) -> Result<()> {
        if let Some(texture) = self.textures.get(&upload.index) {
            return self.fill_texture(staging, texture, upload.bytes);
        }
        let piece = self[staging.upload].size();
        for (bytes, number) in upload.bytes.chunks(piece as usize).zip(0..) {
            self.submit(self.send(staging, &[Upload { bytes, offset: upload.offset + number * piece, ..upload }])?)?;
        }
        Ok(())
    }

    /// Every encoder that has recorded an upload or a pass must be submitted, or the stamp will not match.
    pub fn submit(&self, mut work: Work) -> Result<SubmissionIndex> {
        self.ensure_stamp(&mut work);
        self.stamp.add_submission();
        self.gpu.submit(work)
    }

    fn ensure_stamp(&self, work: &mut Work) {
        if !self.stamp.is_fresh() {
            self.run(&mut pass(work), [], 0);
        }
    }

    /// Records a copy of a range of a buffer's elements, for [`receive`](Self::receive).
    pub fn download<T>(&self, work: &mut Work, via: Handle<u8>, from: Handle<T>, range: Range<usize>) -> Download<T> {
        let [offset, bytes] = [range.start, range.len()].map(|count| (count * size_of::<T>()) as u64);
        self.ensure_stamp(work);
        work.copy_buffer_to_buffer(&self[from], offset, &self[via], STAMP_BYTES, bytes);
        work.copy_buffer_to_buffer(&self[STAMP], 0, &self[via], 0, 4);
        Download { via, bytes, stamp: self.stamp.count(), element: PhantomData }
    }

    /// Submits `work`, and after it a [`download`](Self::download).
    pub fn request<T>(&self, via: Staging, mut work: Work, from: Handle<T>, range: Range<usize>) -> Result<Pending<T>> {
        Ok((self.download(&mut work, via.download, from, range), self.submit(work)?))
    }

    /// Fails as a lost device does, if any work up to this download was dropped.
    pub fn receive<T: Pod>(&self, (Download { via, bytes, stamp, .. }, submission): Pending<T>) -> Result<Vec<T>> {
        let (source, end) = (&self[via], STAMP_BYTES + bytes);
        self.map(source, MapMode::Read, end, PollType::Wait { submission_index: Some(submission), timeout: None })?;
        let values = source.get_mapped_range(..end).map(|mapped| {
            (mapped[..4] == stamp.to_ne_bytes()).then(|| bytemuck::pod_collect_to_vec(&mapped[STAMP_BYTES as usize..]))
        });
        source.unmap();
        let values = values.map_err(|error| self.gpu.failure(&error.to_string()))?;
        values.ok_or_else(|| self.gpu.failure("it dropped some of its work without reporting it"))
    }

    /// Submits `work`, and waits for the first `count` elements of a buffer.
    pub fn fetch<T: Pod>(&self, via: Staging, work: Work, from: Handle<T>, count: usize) -> Result<Vec<T>> {
        self.receive(self.request(via, work, from, 0..count)?)
    }

    pub fn has_finished(&self, submission: &SubmissionIndex) -> Result<bool> {
        let now = PollType::Wait { submission_index: Some(submission.clone()), timeout: Some(Duration::ZERO) };
        Ok(self.gpu.guarded(|| self.gpu.device.poll(now))?.is_ok())
    }

    /// Waits for all work only if `first_try` is not enough, so that a later batch keeps running.
    fn map(&self, buffer: &Buffer, mode: MapMode, bytes: u64, first_try: PollType) -> Result<()> {
        let (sender, receiver) = mpsc::channel();
        buffer.map_async(mode, ..bytes, move |result| _ = sender.send(result));
        self.gpu.poll(first_try)?;
        let result = match receiver.try_recv() {
            Ok(result) => Some(result),
            Err(_) => self.gpu.poll(PollType::wait_indefinitely()).map(|_| receiver.try_recv().ok())?,
        };
        result.and_then(Result::ok).ok_or_else(|| self.gpu.failure("a staging buffer could not be mapped"))
    }
}

impl Drop for Buffers {
    /// Frees the memory when the ledger says so, and not only when the last bind group is dropped.
    fn drop(&mut self) {
        self.all.values().for_each(Buffer::destroy);
        self.textures.values().for_each(Texture::destroy);
    }
}

impl<T> Index<Handle<T>> for Buffers {
    type Output = Buffer;

    fn index(&self, handle: Handle<T>) -> &Buffer {
        &self.all[&handle.index]
    }
}
