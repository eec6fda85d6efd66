//! Typed names for device buffers. One list gives the planner its sizes, and the back end its handles.

use std::marker::PhantomData;

use bytemuck::Pod;
use wgpu::BufferUsages as Usage;

use super::stamp::STAMP_BYTES;
use super::texture;
use crate::memory::{Allocation, Use};

/// A buffer whose elements are `T`.
#[derive(Clone, Copy)]
pub(super) struct Handle<T> {
    pub index: usize,
    element: PhantomData<T>,
}

/// A buffer as a shader sees it. A binding's number is its place in the list that a program is given.
#[derive(Clone, Copy)]
pub(super) struct BufferBinding {
    pub index: usize,
    pub kind: wgpu::BufferBindingType,
    /// An offset and a size in bytes. A size of 0 stands for the whole buffer.
    pub range: (u64, u64),
}

/// Bytes on their way to a buffer.
pub(super) struct Upload<'a> {
    pub index: usize,
    pub offset: u64,
    pub bytes: &'a [u8],
}

impl<T: Pod> Handle<T> {
    pub fn read(self) -> BufferBinding {
        BufferBinding { kind: wgpu::BufferBindingType::Storage { read_only: true }, ..self.uniform() }
    }

    pub fn write(self) -> BufferBinding {
        BufferBinding { kind: wgpu::BufferBindingType::Storage { read_only: false }, ..self.uniform() }
    }

    pub fn uniform(self) -> BufferBinding {
        BufferBinding { index: self.index, kind: wgpu::BufferBindingType::Uniform, range: (0, 0) }
    }

    /// Puts `values` at the start of the buffer.
    pub fn put(self, values: &[T]) -> Upload<'_> {
        Upload { index: self.index, offset: 0, bytes: bytemuck::cast_slice(values) }
    }

    /// Lends the buffer to elements of another type, while it is not needed for its own.
    pub fn cast<U>(self) -> Handle<U> {
        Handle { index: self.index, element: PhantomData }
    }
}

/// A pair of buffers that the host can map. Everything goes to and from the device through such a pair.
#[derive(Clone, Copy)]
pub(super) struct Staging {
    pub upload: Handle<u8>,
    pub download: Handle<u8>,
}

pub(super) struct BufferList {
    pub allocations: Vec<Allocation>,
    /// A texture has `None`.
    pub usages: Vec<Option<Usage>>,
}

/// Every list starts with the buffer of `shaders/stamp.wgsl`.
pub(super) const STAMP: Handle<[u32; 2]> = Handle { index: 0, element: PhantomData };

impl Default for BufferList {
    fn default() -> Self {
        let mut list = Self { allocations: Vec::new(), usages: Vec::new() };
        list.fixed::<[u32; 2]>("stamp", 1);
        list
    }
}

impl BufferList {
    pub fn add<T>(&mut self, allocation: Allocation) -> Handle<T> {
        self.add_for(allocation, Usage::STORAGE | Usage::UNIFORM | Usage::COPY_SRC | Usage::COPY_DST)
    }

    pub fn add_for<T>(&mut self, allocation: Allocation, usage: Usage) -> Handle<T> {
        self.push(allocation, Some(usage))
    }

    fn push<T>(&mut self, allocation: Allocation, usage: Option<Usage>) -> Handle<T> {
        self.allocations.push(allocation);
        self.usages.push(usage);
        Handle { index: self.usages.len() - 1, element: PhantomData }
    }

    /// Adds weights that shaders only [`read`](Handle::read), in a buffer or a texture.
    pub fn read_only(&mut self, name: &'static str, bytes: usize, is_texture: bool) -> Handle<u8> {
        if is_texture {
            return self.push(Allocation::fixed(name, Use::Weights, texture::padded(bytes)), None);
        }
        self.add(Allocation::fixed(name, Use::Weights, bytes))
    }

    /// Adds scratch space for `count` elements.
    pub fn fixed<T>(&mut self, name: &'static str, count: usize) -> Handle<T> {
        self.add(Allocation::fixed(name, Use::Scratch, count * size_of::<T>()))
    }

    /// Adds scratch space for `count` elements to each item of the batch.
    pub fn per_item<T>(&mut self, name: &'static str, count: usize) -> Handle<T> {
        self.add(Allocation::per_item(name, Use::Scratch, count * size_of::<T>()))
    }

    /// Adds the arguments of `count` indirect dispatches, which `shaders/schedule.wgsl` describes.
    pub fn dispatches(&mut self, count: usize) -> Handle<[u32; 4]> {
        self.add_for(
            Allocation::fixed("dispatches", Use::Scratch, 16 * count),
            Usage::STORAGE | Usage::INDIRECT | Usage::COPY_DST,
        )
    }

    pub fn staging(&mut self, upload: Allocation, download: Allocation) -> Staging {
        let upload = self.add_for(Allocation { purpose: Use::Staging, ..upload }, Usage::MAP_WRITE | Usage::COPY_SRC);
        Staging { upload, download: self.download(download) }
    }

    /// Adds a buffer that the host can read, with room for the stamp besides.
    pub fn download(&mut self, allocation: Allocation) -> Handle<u8> {
        let allocation = Allocation { purpose: Use::Staging, ..allocation.plus(STAMP_BYTES as usize) };
        self.add_for(allocation, Usage::MAP_READ | Usage::COPY_DST)
    }
}
