//! An image over a background, as it is scored.

use std::sync::Arc;

use super::image::DecodedImage;
use super::rows::{Rows, computed};

#[derive(Clone)]
pub(crate) struct Composited {
    pub rgb: Arc<dyn Rows>,
    /// How much of each pixel the background does not show through.
    pub opacity: Arc<dyn Rows>,
}

impl Composited {
    /// The image stays in its own bits, and is converted as it is read. With no background, its alpha is dropped.
    pub fn new(image: DecodedImage, background: Option<[f32; 3]>) -> Self {
        let (size, image) = (image.size, Arc::new(image));
        let with_alpha = background.map(|_| image.clone());
        let rgb = computed(size, 3, move |x, y, out| {
            image.rgb_row(x, y, background, out);
            Ok(())
        });
        let opacity = computed(size, 1, move |x, y, out| {
            match &with_alpha {
                Some(image) => image.alpha_row(x, y, out),
                None => out.fill(1.0),
            }
            Ok(())
        });
        Self { rgb, opacity }
    }
}
