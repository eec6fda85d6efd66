use std::fs;
use std::path::Path;

use ::image::{GrayAlphaImage, ImageBuffer, Rgb, RgbImage, Rgba, RgbaImage};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::{TempDir, tempdir};

use super::*;
use crate::testing::test_file;

fn rgb(path: &Path, background: [f32; 3]) -> Vec<f32> {
    let image = DecodedImage::open(path).unwrap();
    assert_eq!(image_size(path).unwrap(), image.size);
    let mut raster = Raster::zeros(image.size[0], image.size[1], 3);
    for (y, row) in (0..).zip(raster.values.chunks_mut(3 * image.size[0] as usize)) {
        image.rgb_row(0, y, Blend::Over(background), row);
    }
    raster.values
}

#[track_caller]
fn assert_refused(path: &Path, cause: &str) {
    let message = DecodedImage::open(path).map(|image| image.size).unwrap_err().to_string();
    assert!(message.starts_with(path.to_str().unwrap()) && message.contains(cause), "{message}");
}

fn ramp(channels: usize) -> Raster {
    Raster { width: 5, height: 3, channels, values: (0..15 * channels).map(|i| i as f32 / 7.0 - 1.0).collect() }
}

fn npy_file(folder: &TempDir, descr: &str, fortran: &str, shape: &str, data: &[u8]) -> std::path::PathBuf {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    let path = folder.path().join("array.npy");
    let length = (header.len() as u16).to_le_bytes();
    fs::write(&path, [b"\x93NUMPY\x01\x00".as_slice(), &length, header.as_bytes(), data].concat()).unwrap();
    path
}

#[test]
fn raw_values_survive_every_format_whatever_the_file_is_called() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("misnamed.png");
    for format in [RawFormat::Npy, RawFormat::Exr, RawFormat::Tiff] {
        for raster in [ramp(1), ramp(3)] {
            write_raw(&path, &raster, format).unwrap();
            let expected: Vec<_> = raster.values.iter().flat_map(|&value| vec![value; 3 / raster.channels]).collect();
            assert_eq!(rgb(&path, [0.5; 3]), expected, "{format:?}");
        }
        assert!(is_image_path(&path.with_extension(format.to_string().to_uppercase())));
    }
    assert!(!is_image_path(Path::new("report.json")));
}

#[test]
fn npy_is_little_endian_float32_without_an_axis_for_one_channel() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("depth.npy");
    for (raster, shape) in [(ramp(1), &[3, 5][..]), (ramp(3), &[3, 5, 3])] {
        write_raw(&path, &raster, RawFormat::Npy).unwrap();
        let file = npyz::NpyFile::new(fs::File::open(&path).unwrap()).unwrap();
        assert_eq!((file.shape(), file.dtype().descr().as_str(), file.order()), (shape, "'<f4'", npyz::Order::C));
    }
}

#[test]
fn png_is_clipped_and_truncated() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.png");
    for (width, channels) in [(2, 3), (6, 1)] {
        write_png(&path, &Raster { width, height: 1, channels, values: vec![-1.0, 0.0, 0.5, 0.999, 1.0, 7.0] })
            .unwrap();
        assert_eq!(::image::open(&path).unwrap().as_bytes(), [0, 0, 127, 254, 255, 255]);
    }
}

#[test]
fn png_samples_are_scaled_and_composited() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.png");
    let background = [0.0, 0.5, 1.0];
    RgbaImage::from_raw(2, 1, vec![51, 102, 7, 255, 9, 9, 9, 0]).unwrap().save(&path).unwrap();
    assert_eq!(rgb(&path, background), [0.2, 0.4, 7.0 / 255.0, 0.0, 0.5, 1.0]);
    GrayAlphaImage::from_raw(1, 1, vec![255, 51]).unwrap().save(&path).unwrap();
    assert_eq!(rgb(&path, background), [0.2, 0.6, 1.0]);
    ImageBuffer::from_pixel(1, 1, Rgba([1u16, 300, 65_535, 65_535])).save(&path).unwrap();
    assert_eq!(rgb(&path, background), [1.0 / 65_535.0, 300.0 / 65_535.0, 1.0]);
}

#[test]
fn a_row_can_start_and_end_anywhere() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.png");
    RgbImage::from_fn(9, 4, |x, y| Rgb([x as u8, y as u8, 0])).save(&path).unwrap();
    let mut out = [9.0; 6];
    DecodedImage::open(&path).unwrap().rgb_row(6, 2, Blend::Over([1.0; 3]), &mut out);
    assert_eq!(out, [6.0, 2.0, 0.0, 7.0, 2.0, 0.0].map(|value| value / 255.0));
}

#[test]
fn foreign_exr_is_linear_and_premultiplied() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.exr");
    ::exr::prelude::write_rgba_file(&path, 1, 1, |_, _| (0.5f32, 0.09f32, 0.001f32, 0.5f32)).unwrap();
    for (value, srgb) in rgb(&path, [0.0; 3]).into_iter().zip([1.0, 0.461_356, 0.025_84]) {
        assert!((value - 0.5 * srgb).abs() < 1e-6, "{value}");
    }
}

#[test]
fn npy_is_read_in_any_order_and_type() {
    let folder = tempdir().unwrap();
    let grey = |path: &Path| rgb(path, [0.0; 3]).into_iter().step_by(3).collect::<Vec<_>>();
    let columns = [0.0f64, 3.0, 1.0, 4.0, 2.0, 5.0].map(f64::to_be_bytes).concat();
    assert_eq!(grey(&npy_file(&folder, ">f8", "True", "(2, 3)", &columns)), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    assert_eq!(grey(&npy_file(&folder, "<f2", "False", "(1, 1, 1)", &[0x00, 0x38])), [0.5]);
    assert_eq!(grey(&npy_file(&folder, "|u1", "False", "(1, 1, 4)", &[255, 0, 0, 51])), [0.2]);
}

#[test]
fn npy_that_is_no_image_is_refused_before_allocating() {
    let folder = tempdir().unwrap();
    for (descr, shape, cause) in [
        ("<i8", "(1, 1)", "dtype is <i8"),
        ("<f4", "(3, 8, 8)", "shape [3, 8, 8]"),
        ("<f4", "(0, 8)", "8 x 0"),
        ("<f4", "(60000, 60000)", "out of range"),
        ("<f4", "(16384, 16384, 4)", "over the limit"),
        ("<f4", "(8192, 8192)", "cut short"),
        ("<f4", "(99999999999, 99999999999)", "header is not"),
        ("<f4", &"(".repeat(2000), "header is not"),
    ] {
        assert_refused(&npy_file(&folder, descr, "False", shape, &[0; 8]), cause);
    }
}

#[test]
fn a_value_that_is_not_finite_names_its_pixel() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a");
    for (format, value) in [(RawFormat::Npy, f32::NAN), (RawFormat::Exr, f32::INFINITY), (RawFormat::Tiff, f32::NAN)] {
        let mut raster = ramp(3);
        raster.values[(2 * 5 + 4) * 3 + 1] = value;
        write_raw(&path, &raster, format).unwrap();
        assert_refused(&path, &format!("pixel (4, 2) is {value}"));
    }
}

#[test]
fn a_truncated_jpeg_is_an_error_but_trailing_data_is_not() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.jpg");
    RgbImage::from_fn(64, 64, |x, y| Rgb([(x * y) as u8, x as u8, y as u8])).save(&path).unwrap();
    let (bytes, pixels) = (fs::read(&path).unwrap(), rgb(&path, [0.0; 3]));
    fs::write(&path, [&bytes, b"\xff\xda a phone's video".as_slice()].concat()).unwrap();
    assert_eq!(rgb(&path, [0.0; 3]), pixels);
    fs::write(&path, &bytes[..bytes.len() - 100]).unwrap();
    assert_refused(&path, "cut short");
}

#[test]
fn a_jpeg_that_has_lost_part_of_a_scan_is_an_error() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.jpg");
    for name in ["baseline", "progressive", "restarts"] {
        let whole = test_file(&format!("fixtures/jpeg/{name}.jpg"));
        assert_eq!(rgb(&whole, [0.0; 3]).len(), 64 * 48 * 3);
        let bytes = fs::read(whole).unwrap();
        let last_scan = bytes.windows(2).rposition(|pair| pair == [0xff, 0xda]).unwrap();
        let (end, quarter) = (bytes.len() - 2, (bytes.len() - last_scan) / 4);
        for hole in [end - 3 * quarter..end - quarter, end - quarter..end, last_scan..end] {
            fs::write(&path, [&bytes[..hole.start], &bytes[hole.end..]].concat()).unwrap();
            assert_refused(&path, "the JPEG");
        }
    }
}

#[test]
fn each_orientation_turns_as_the_image_crate_does() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.png");
    let stored = RgbImage::from_fn(3, 2, |x, y| Rgb([x as u8, y as u8, 7]));
    stored.save(&path).unwrap();
    for orientation in (1..=8).filter_map(Orientation::from_exif) {
        let mut expected = ::image::DynamicImage::from(stored.clone());
        expected.apply_orientation(orientation);
        let turned = DecodedImage::open(&path).unwrap().turned(orientation);
        let mut values = [0.0; 18];
        turned.rgb_row(0, 0, Blend::Over([0.0; 3]), &mut values);
        assert_eq!(turned.size, [expected.width(), expected.height()]);
        assert_eq!(values.map(|value| (255.0 * value).round() as u8), expected.as_bytes(), "{orientation:?}");
    }
}

#[test]
fn files_that_are_not_images_say_what_they_are() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.png");
    assert_refused(&path, "cannot read it");
    assert_refused(folder.path(), "not a regular file");
    for (content, cause) in [("", "empty"), ("version https://git-lfs.github.com", "Git LFS"), ("GIF89a", "not a PNG")]
    {
        fs::write(&path, content).unwrap();
        assert_refused(&path, cause);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_is_an_image_or_an_error_that_names_it(
        format in prop::sample::select(vec![None, Some(RawFormat::Npy), Some(RawFormat::Exr), Some(RawFormat::Tiff)]),
        edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let folder = tempdir().unwrap();
        let path = folder.path().join("a");
        format.map_or_else(|| write_png(&path, &ramp(3)), |format| write_raw(&path, &ramp(3), format)).unwrap();
        let mut bytes = fs::read(&path).unwrap();
        edits.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        fs::write(&path, bytes).unwrap();
        match DecodedImage::open(&path) {
            Ok(image) => {
                let mut last = [f32::NAN; 3];
                image.rgb_row(image.size[0] - 1, image.size[1] - 1, Blend::Over([0.0; 3]), &mut last);
                prop_assert!(last.iter().all(|value| value.is_finite()));
            }
            Err(error) => prop_assert!(error.to_string().starts_with(path.to_str().unwrap())),
        }
    }
}

#[test]
fn a_png_that_is_too_large_to_compress_whole_has_the_same_pixels() {
    let folder = tempfile::tempdir().unwrap();
    let (path, level) = (folder.path().join("large.png"), |x: u32, y: u32| (x / 7 + 3 * y) as u16);
    let ramp = computed([4200, 4100], 1, |left, y, out| {
        out.iter_mut().zip(left..).for_each(|(value, x)| *value = level(x, y).into());
        Ok(())
    });
    write_png16(&path, &*ramp, 1.0).unwrap();
    assert!(::image::open(&path).unwrap().into_luma16().enumerate_pixels().all(|(x, y, it)| it[0] == level(x, y)));
}
