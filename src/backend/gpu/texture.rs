//! Read-only arrays that are kept in textures, for the `shuffle` kernel. Mesa 22's lavapipe reads 16 bytes from a storage
//! texture about eighteen times as fast as from a storage buffer. `shaders/common/texels.wgsl` reads them.

use wgpu::{BindingType, Extent3d, Texture, TextureFormat};

use super::Gpu;
use super::buffers::Buffers;
use super::handle::Staging;
use crate::error::Result;

/// An array fills rows of this many texels, of four u32 each.
pub(super) const ROW_TEXELS: u32 = 1024;
const ROW_BYTES: usize = 16 * ROW_TEXELS as usize;
const FORMAT: TextureFormat = TextureFormat::Rgba32Uint;

pub(super) const BINDING_TYPE: BindingType = BindingType::StorageTexture {
    access: wgpu::StorageTextureAccess::ReadOnly,
    format: FORMAT,
    view_dimension: wgpu::TextureViewDimension::D2,
};

/// The size of a texture that holds this many bytes. lavapipe rounds the number of rows up to a multiple of four.
pub(super) fn padded(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(4 * ROW_BYTES)
}

pub(super) fn max_bytes(limits: &wgpu::Limits) -> u64 {
    u64::from(limits.max_texture_dimension_2d) * ROW_BYTES as u64
}

pub(super) fn create(gpu: &Gpu, label: &str, bytes: u64) -> Texture {
    gpu.device.create_texture(&wgpu::TextureDescriptor {
        label: Some(label),
        size: rows(bytes as usize),
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: FORMAT,
        usage: wgpu::TextureUsages::STORAGE_BINDING | wgpu::TextureUsages::COPY_DST,
        view_formats: &[],
        texture_binding_view_dimension: None,
    })
}

fn rows(bytes: usize) -> Extent3d {
    Extent3d { width: ROW_TEXELS, height: bytes.div_ceil(ROW_BYTES) as u32, depth_or_array_layers: 1 }
}

impl Buffers {
    /// Uploads whole rows, as many at a time as the staging buffer holds.
    pub(super) fn fill_texture(&self, staging: Staging, texture: &Texture, bytes: &[u8]) -> Result<()> {
        let (buffer, mut destination) = (&self[staging.upload], texture.as_image_copy());
        let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(ROW_BYTES as u32), ..Default::default() };
        for piece in bytes.chunks(buffer.size() as usize / ROW_BYTES * ROW_BYTES) {
            let (mut work, size) = (self.gpu.encoder(), rows(piece.len()));
            self.stage(&mut work, staging, &[piece])?;
            work.copy_buffer_to_texture(wgpu::TexelCopyBufferInfo { buffer, layout }, destination, size);
            self.submit(work)?;
            destination.origin.y += size.height;
        }
        Ok(())
    }
}
