//! Photographs with an EXIF orientation.

use image::ImageEncoder;
use image::codecs::jpeg::JpegEncoder;

use super::*;

/// Writes a JPEG of 32 x 16 stored pixels, whose top left corner is white.
fn tagged(folder: &Folder, name: &str, orientation: u8) {
    let image = RgbImage::from_fn(32, 16, |x, y| Rgb([if x < 8 && y < 8 { 255 } else { 0 }; 3]));
    let exif = [b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0".as_slice(), &[orientation], &[0; 7]].concat();
    let mut encoder = JpegEncoder::new(fs::File::create(folder.path(name)).unwrap());
    encoder.set_exif_metadata(exif).unwrap();
    encoder.encode_image(&image).unwrap();
}

/// Returns where each view's white corner is, and the dataset's notes.
fn corners(orientations: &[u8], sizes: &[[u32; 2]]) -> (Vec<&'static str>, Vec<String>) {
    let folder = Folder::new();
    let frames = (0..).zip(orientations).zip(sizes).map(|((index, &orientation), [w, h])| {
        tagged(&folder, &format!("{index}.jpg"), orientation);
        with(frame(&index.to_string()), json!({"w": w, "h": h}))
    });
    let dataset = folder.transforms(&json!({"fl_x": 10, "frames": frames.collect::<Vec<_>>()})).unwrap();
    let corner = |view: &View| {
        let photo = view.scaled(8).unwrap().photo.unwrap().load([0.0; 3]).unwrap();
        let white = photo.values.iter().position(|&value| value > 0.9).unwrap() as u32 / 3;
        [["top left", "top right"], ["bottom left", "bottom right"]][usize::from(white >= photo.width)]
            [usize::from(!white.is_multiple_of(photo.width))]
    };
    (dataset.views.iter().map(corner).collect(), dataset.notes.clone())
}

#[test]
fn a_photograph_is_turned_if_its_camera_describes_the_upright_picture() {
    let (wide, tall) = ([32, 16], [16, 32]);
    assert_eq!(corners(&[6, 8, 1], &[tall, tall, wide]), (vec!["top right", "bottom left", "top left"], vec![]));
    assert_eq!(corners(&[6, 8], &[wide, wide]), (vec!["top left"; 2], vec![]));
}

#[test]
fn a_half_turn_follows_the_other_photographs_or_is_noted() {
    let (wide, tall) = ([32, 16], [16, 32]);
    assert_eq!(corners(&[3, 6], &[wide, tall]), (vec!["bottom right", "top right"], vec![]));
    assert_eq!(corners(&[3, 6], &[wide, wide]), (vec!["top left"; 2], vec![]));
    let (alone, notes) = corners(&[1, 3], &[wide, wide]);
    assert_eq!(alone, ["top left"; 2]);
    assert!(notes[0].contains("1.jpg has an EXIF orientation") && notes[0].contains("used as stored"), "{notes:?}");
}
