//! Extends an image beyond its edges, for the protocols whose SSIM covers every pixel.

use std::sync::Arc;

use crate::io::images::{Rows, computed};

/// What lies to the left of the pixels `a b c`.
#[derive(Clone, Copy)]
pub(super) enum Border {
    /// `c b | a b c`
    Mirrored,
    /// `b a | a b c`
    MirroredWithEdge,
    Zeros,
}

impl Border {
    /// Adds `margin` pixels to each side of an RGB image, and passes every pixel of its own through `convert`.
    pub fn around<'a>(
        self,
        image: &'a dyn Rows,
        margin: u32,
        convert: impl Fn([f32; 3]) -> [f32; 3] + Send + Sync + 'a,
    ) -> Arc<dyn Rows + 'a> {
        let [width, height] = image.size();
        computed([width + 2 * margin, height + 2 * margin], 3, move |left, y, out| {
            out.fill(0.0);
            let columns = (left..).take(out.len() / 3).map(|x| self.source(x, margin, width));
            let ends = columns.clone().flatten().min().zip(columns.clone().flatten().max());
            let Some((y, (first, last))) = self.source(y, margin, height).zip(ends) else { return Ok(()) };
            let pixels = image.span(first, y, (last - first + 1) as usize)?;
            for (out, x) in out.as_chunks_mut().0.iter_mut().zip(columns) {
                *out = x.map_or([0.0; 3], |x| convert(pixels.as_chunks().0[(x - first) as usize]));
            }
            Ok(())
        })
    }

    /// The position in the image that a position in the extended image takes its value from.
    fn source(self, position: u32, margin: u32, length: u32) -> Option<u32> {
        let (inside, length) = (i64::from(position) - i64::from(margin), i64::from(length));
        let (period, last) = match self {
            _ if (0..length).contains(&inside) => return Some(inside as u32),
            Self::Zeros => return None,
            Self::Mirrored => ((2 * length - 2).max(1), 2 * length - 2),
            Self::MirroredWithEdge => (2 * length, 2 * length - 1),
        };
        let phase = inside.rem_euclid(period);
        Some(phase.min(last - phase) as u32)
    }
}
