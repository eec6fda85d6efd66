//! EXIF's eight orientations, which say how to turn or mirror the stored pixels to get the upright picture.

pub(crate) use image::metadata::Orientation;

pub(crate) fn turned_size([width, height]: [u32; 2], orientation: Orientation) -> [u32; 2] {
    if orientation.to_exif() >= 5 { [height, width] } else { [width, height] }
}

/// Rearranges the interleaved samples of an image of `size`.
pub(super) fn turn<T: Copy>(values: &[T], size: [u32; 2], orientation: Orientation) -> Vec<T> {
    let [width, height] = size.map(|side| side as usize);
    let (channels, right, bottom) = (values.len() / (width * height), width - 1, height - 1);
    let [across, down] = turned_size(size, orientation).map(|side| side as usize);
    let mut turned = Vec::with_capacity(values.len());
    for (x, y) in (0..down).flat_map(|y| (0..across).map(move |x| (x, y))) {
        let (x, y) = match orientation {
            Orientation::NoTransforms => (x, y),
            Orientation::FlipHorizontal => (right - x, y),
            Orientation::Rotate180 => (right - x, bottom - y),
            Orientation::FlipVertical => (x, bottom - y),
            Orientation::Rotate90FlipH => (y, x),
            Orientation::Rotate90 => (y, bottom - x),
            Orientation::Rotate270FlipH => (right - y, bottom - x),
            Orientation::Rotate270 => (right - y, x),
        };
        turned.extend_from_slice(&values[(y * width + x) * channels..][..channels]);
    }
    turned
}
