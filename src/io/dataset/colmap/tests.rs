use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::*;
use crate::camera::Lens;
use crate::io::dataset::Dataset;
use crate::io::dataset::tests::{Folder, assert_refused, numbers};

const CAMERAS_TXT: &str = "# CAMERA_ID, MODEL, WIDTH, HEIGHT, PARAMS[]\r\n7 SIMPLE_RADIAL 8 4 10 3 1 0.1\r\n";

fn cameras_bin(model: u32, values: &[f64]) -> Vec<u8> {
    let mut bytes = 1u64.to_le_bytes().to_vec();
    bytes.extend([7, model].map(u32::to_le_bytes).concat());
    bytes.extend([8, 4].map(u64::to_le_bytes).concat());
    bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    bytes
}

/// The n-th image has n points.
fn images_bin(entries: &[RegisteredImage]) -> Vec<u8> {
    let mut bytes = (entries.len() as u64).to_le_bytes().to_vec();
    for (n, entry) in entries.iter().enumerate() {
        bytes.extend((n as u32).to_le_bytes());
        bytes.extend(entry.pose.map(f64::to_le_bytes).concat());
        bytes.extend(entry.camera.to_le_bytes());
        bytes.extend(entry.name.bytes().chain([0]));
        bytes.extend((n as u64).to_le_bytes());
        bytes.extend(vec![0xab; 24 * n]);
    }
    bytes
}

fn images_txt(entries: &[RegisteredImage], with_points: bool) -> String {
    let lines = |(n, entry): (usize, &RegisteredImage)| {
        let points = if with_points { "1.5 2.5 -1 ".repeat(n) + "\n" } else { String::new() };
        format!("{n} {} {} {}\n{points}", entry.pose.map(|value| value.to_string()).join(" "), entry.camera, entry.name)
    };
    entries.iter().enumerate().map(lines).collect()
}

fn entry(name: &str, pose: [f64; 7]) -> RegisteredImage {
    RegisteredImage { id: 1, pose, camera: 7, name: name.into() }
}

#[test]
fn text_and_binary_models_give_nerf_cameras_in_order_of_name() {
    // A quarter turn about y, not normalised.
    let entries = ["b 1.png", "a.png"].map(|name| entry(name, [1.0, 0.0, 1.0, 0.0, 1.0, 2.0, 3.0]));
    let (binary, text) = (Folder::new(), Folder::new());
    binary.write("sparse/0/cameras.bin", cameras_bin(2, &[10.0, 3.0, 1.0, 0.1]));
    binary.write("sparse/0/images.bin", images_bin(&entries));
    text.write("sparse/0/cameras.txt", CAMERAS_TXT).write("sparse/0/images.txt", images_txt(&entries, true));
    for (folder, file) in [(binary, "sparse/0/images.bin"), (text, "sparse/0/cameras.txt")] {
        folder.image("images/a.png", [8, 4], 0);
        for path in ["", "sparse", "sparse/0", file] {
            let dataset = Dataset::open(&folder.path(path)).unwrap();
            let found: Vec<_> = dataset.views.iter().map(|view| (view.name.as_str(), view.image_found())).collect();
            assert_eq!(found, [("a", true), ("b 1", false)]);
            let shot = dataset.views[0].scaled(1).unwrap();
            assert_eq!(numbers(&shot), [8.0, 4.0, 10.0, 10.0, 3.0, 1.0]);
            assert_eq!(shot.camera.lens, Lens::OpenCv { k: [0.1, 0.0, 0.0, 0.0], p: [0.0; 2] });
            let expected = DMat3::from_cols(DVec3::Z, -DVec3::Y, DVec3::X);
            let expected = DMat4::from_mat3_translation(expected, DVec3::new(3.0, -2.0, -1.0));
            assert!(shot.camera.world_from_camera.abs_diff_eq(expected, 1e-12));
        }
    }
}

#[test]
fn a_text_model_may_be_utf16_or_have_a_byte_order_mark() {
    let images = images_txt(&[entry("é.png", [1.0, 0.0, 1.0, 0.0, 1.0, 2.0, 3.0])], true);
    let open = |encode: fn(String) -> Vec<u8>| {
        let folder = Folder::new();
        folder.write("cameras.txt", encode(CAMERAS_TXT.into())).write("images.txt", encode(images.clone()));
        folder.open().unwrap().views[0].describe()
    };
    let expected = open(String::into_bytes);
    assert_eq!((expected.name.as_str(), expected.fx), ("é", Some(10.0)));
    assert_eq!(open(|text| format!("\u{feff}{text}").into_bytes()), expected);
    assert_eq!(open(|text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()), expected);
    assert_eq!(open(|text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect()), expected);
}

#[test]
fn a_text_file_over_the_limit_is_refused_unread() {
    let folder = Folder::new();
    folder.write("cameras.txt", CAMERAS_TXT);
    File::create(folder.path("images.txt")).unwrap().set_len(MAX_TEXT_BYTES + 1).unwrap();
    assert_refused(folder.open(), &["images.txt", "4 GiB", "model_converter"]);
}

#[test]
fn each_model_has_its_lens() {
    let opencv = |[k1, k2, k3]: [f64; 3], p| Lens::OpenCv { k: [k1, k2, k3, 0.0], p };
    for (id, name, values, lens) in [
        (0, "SIMPLE_PINHOLE", &[9., 3., 1.][..], Lens::Pinhole),
        (1, "PINHOLE", &[8., 9., 3., 1.], Lens::Pinhole),
        (3, "RADIAL", &[9., 3., 1., 4., 5.], opencv([4., 5., 0.], [0.; 2])),
        (4, "OPENCV", &[8., 9., 3., 1., 4., 5., 6., 7.], opencv([4., 5., 0.], [6., 7.])),
        (5, "OPENCV_FISHEYE", &[8., 9., 3., 1., 4., 5., 6., 7.], Lens::Fisheye { k: [4., 5., 6., 7.], p: [0.0; 2] }),
        (6, "FULL_OPENCV", &[8., 9., 3., 1., 4., 5., 6., 7., 2., 0., 0., 0.], opencv([4., 5., 2.], [6., 7.])),
        (8, "SIMPLE_RADIAL_FISHEYE", &[9., 3., 1., 4.], Lens::Fisheye { k: [4., 0., 0., 0.], p: [0.0; 2] }),
        (9, "RADIAL_FISHEYE", &[9., 3., 1., 4., 5.], Lens::Fisheye { k: [4., 5., 0., 0.], p: [0.0; 2] }),
    ] {
        let line = values.iter().fold(format!("7 {name} 8 4"), |line, value| format!("{line} {value}"));
        for cameras in [binary::cameras(&cameras_bin(id, values)[..]), text::cameras(line.as_bytes())] {
            let camera = cameras.unwrap()[&7];
            assert_eq!((camera.lens, camera.centre), (lens, [Some(3.0), Some(1.0)]), "{name}");
            assert_eq!(camera.focal_pixels(), Some([values[0], 9.0]), "{name}");
        }
    }
    assert_refused(binary::cameras(&cameras_bin(7, &[1.0; 5])[..]), &["FOV is not supported"]);
    assert_refused(binary::cameras(&cameras_bin(6, &[1.0; 12])[..]), &["k4", "not supported"]);
    assert_refused(binary::cameras(&cameras_bin(99, &[])[..]), &["number 99 is not supported"]);
    assert_refused(text::cameras(&b"7 PINHOLE 8 4 9 3 1"[..]), &["line 1", "takes 4 parameters, not 3"]);
}

#[test]
fn faults_name_their_file_image_and_field() {
    let folder = Folder::new();
    assert_refused(folder.write("cameras.txt", CAMERAS_TXT).open(), &["images.txt", "missing"]);
    for (line, cause) in [
        ("1 1 0 0 0 0 nan 0 7 a.png", "image a.png: TY: NaN"),
        ("1 0 0 0 0 0 0 0 7 a.png", "image a.png: the pose is singular"),
        ("1 1 0 0 0 0 0 0 8 a.png", "image a.png: there is no camera 8"),
        ("1 1 0,5 0 0 0 0 0 7 a.png", "line 1: QX cannot be `0,5`"),
        ("version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ] {
        assert_refused(folder.write("images.txt", line).open(), &["images.txt", cause]);
    }
    assert_refused(binary::images(&u64::MAX.to_le_bytes()[..]), &["more than 100000"]);
}

fn entries() -> impl Strategy<Value = Vec<RegisteredImage>> {
    let one = (prop::array::uniform7(-1e3..1e3), "[a-z]{1,4}([ /][a-zé]{1,4}){0,2}\\.jpg");
    let number = |all: Vec<_>| (0..).zip(all).map(|(id, entry)| RegisteredImage { id, ..entry }).collect();
    prop::collection::vec(one.prop_map(|(pose, name)| entry(&name, pose)), 1..6).prop_map(number)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn both_encodings_give_back_what_was_written(entries in entries(), with_points: bool) {
        prop_assert_eq!(&binary::images(&images_bin(&entries)[..]).unwrap(), &entries);
        prop_assert_eq!(&text::images(images_txt(&entries, with_points).as_bytes()).unwrap(), &entries);
    }

    #[test]
    fn a_binary_file_cut_anywhere_is_refused(entries in entries(), cut: Index) {
        let (images, cameras) = (images_bin(&entries), cameras_bin(4, &[1.0; 8]));
        assert_refused(binary::images(&images[..cut.index(images.len())]), &["cut short"]);
        assert_refused(binary::cameras(&cameras[..cut.index(cameras.len())]), &["cut short"]);
    }

    #[test]
    fn a_damaged_model_gives_sound_views_or_names_its_file(
        entries in entries(),
        is_binary: bool,
        edits in prop::collection::vec(any::<(Index, Index, u8)>(), 1..5),
    ) {
        let (extension, mut files) = if is_binary {
            ("bin", [cameras_bin(2, &[10.0, 3.0, 1.0, 0.1]), images_bin(&entries)])
        } else {
            ("txt", [CAMERAS_TXT.into(), images_txt(&entries, true).into()])
        };
        for (file, at, byte) in edits {
            let file = &mut files[file.index(2)];
            *at.get_mut(file) = byte;
        }
        let folder = Folder::new();
        folder.write(&format!("cameras.{extension}"), &files[0]).write(&format!("images.{extension}"), &files[1]);
        match folder.open() {
            Ok(dataset) => for info in dataset.views.iter().map(View::describe) {
                prop_assert!(info.world_from_camera.as_flattened().iter().all(|value| value.is_finite()));
                prop_assert!(info.fx > Some(0.0) && !info.name.contains(['/', '\\', '\0']));
            },
            Err(error) => prop_assert!(error.to_string().starts_with(folder.path("").to_str().unwrap()), "{error}"),
        }
    }
}
