//! The many spellings of `transforms.json`.

use glam::{DVec2, DVec3};

use super::*;
use crate::camera::Lens;

fn shot(extra: Value) -> Result<ScaledView> {
    Folder::new().transforms(&with(naming(&["a.png"]), extra))?.views[0].scaled(1)
}

#[test]
fn the_fox_has_the_rays_that_opencv_gives() {
    let fox = json!({
        "fl_x": 1375.52, "fl_y": 1374.49, "cx": 554.558, "cy": 965.268, "w": 1080.0, "h": 1920.0,
        "k1": 0.0578421, "k2": -0.0805099, "p1": -0.000980296, "p2": 0.00015575,
    });
    let camera = shot(fox).unwrap().camera;
    let rays = crate::io::dataset::json::read(&tiny("../fox-lens.json")).unwrap();
    assert_eq!(rays.as_array().unwrap().len(), 6);
    for ray in rays.as_array().unwrap() {
        let [pixel, expected] =
            ["pixel", "camera_direction"].map(|key| crate::io::dataset::json::numbers(&ray[key]).unwrap());
        let direction = camera.direction(DVec2::from_slice(&pixel));
        assert!(direction.abs_diff_eq(DVec3::from_slice(&expected), 1e-7), "{direction} is not {expected:?}");
    }
}

#[test]
fn a_frame_overrides_the_file_in_any_spelling() {
    let own = json!({"fx": "20", "cy": 2.5, "camera_angle_y": 1.0, "near": 0.5});
    let shot = shot(json!({"fl_y": 3, "near": 0.1, "far": 8, "frames": [with(frame("a"), own)]})).unwrap();
    assert_eq!((numbers(&shot), shot.bounds), ([8.0, 4.0, 20.0, 2.0 / 0.5f64.tan(), 3.0, 2.5], Some([0.5, 8.0])));
}

#[test]
fn the_centre_defaults_to_the_middle() {
    assert_eq!(numbers(&shot(json!({"cx": null, "cy": null})).unwrap()), [8.0, 4.0, 10.0, 10.0, 4.0, 2.0]);
}

#[test]
fn a_pose_may_be_3_by_4_flat_or_a_start_pose() {
    let expected = shot(json!({})).unwrap().camera;
    for frame in [
        json!({"transform_matrix": [[1, 0, 0, 4], [0, 1, 0, 5], [0, 0, 1, 6]]}),
        json!({"transform_matrix": [1, 0, 0, 4, 0, 1, 0, 5, 0, 0, 1, 6, 0, 0, 0, 1]}),
        json!({"transform_matrix_start": frame("")["transform_matrix"]}),
    ] {
        assert_eq!(shot(json!({"frames": [frame]})).unwrap().camera, expected);
    }
}

#[test]
fn a_bad_pose_names_its_file_frame_and_field() {
    for (matrix, cause) in [
        ("[[1, 0, 0, NaN], [0, 1, 0, 0], [0, 0, 1, 0]]", "NaN"),
        ("[[1, 0, 0, -Infinity], [0, 1, 0, 0], [0, 0, 1, 0]]", "-inf"),
        ("[[1, 0, 0, 1e300], [0, 1, 0, 0], [0, 0, 1, 0]]", "1e300"),
        ("[[1, 0, 0, null], [0, 1, 0, 0], [0, 0, 1, 0]]", "null is not a number"),
        ("[[1, 1, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0]]", "singular"),
        ("[[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [4, 5, 6, 1]]", "last row"),
        ("[[1, 0, 0], [0, 1, 0], [0, 0, 1], [4, 5, 6]]", "rows"),
        ("[]", "0 numbers"),
    ] {
        let text = format!(r#"{{"fl_x": 1, "frames": [{}, {{"transform_matrix": {matrix}}}]}}"#, frame("a"));
        let result = Folder::new().write("transforms.json", text).open();
        assert_refused(result, &["transforms.json", "frame 1", "transform_matrix", cause]);
    }
}

#[test]
fn lenses_are_read_or_refused() {
    let lens = |extra| shot(extra).unwrap().camera.lens;
    assert_eq!(lens(json!({"camera_model": "OPENCV", "k1": 0, "k4": 0, "is_fisheye": false})), Lens::Pinhole);
    let packed = json!({"distortion_params": [0.1, 0.2, 0.3, 0, 0.01, 0.02]});
    assert_eq!(lens(packed), Lens::OpenCv { k: [0.1, 0.2, 0.3, 0.0], p: [0.01, 0.02] });
    assert_eq!(lens(json!({"camera_model": "OPENCV_FISHEYE"})), Lens::Fisheye { k: [0.0; 4], p: [0.0; 2] });
    assert_eq!(lens(json!({"is_fisheye": true, "k4": 0.1})), Lens::Fisheye { k: [0.0, 0.0, 0.0, 0.1], p: [0.0; 2] });
    for (extra, cause) in [
        (json!({"camera_model": "EQUIRECTANGULAR"}), "EQUIRECTANGULAR"),
        (json!({"latlong": true}), "latlong"),
        (json!({"camera_model": "FULL_OPENCV", "k4": 0.1}), "k4"),
        (json!({"k5": 0.1}), "k5"),
        (json!({"is_fisheye": true, "p1": 0.1}), "p1"),
        (json!({"is_fisheye": true, "fl_x": 2}), "180 degrees"),
    ] {
        assert_refused(shot(extra), &[cause, "not supported"]);
    }
}

#[test]
fn impossible_values_are_named() {
    for (extra, cause) in [
        (json!({"fl_x": 0}), "fl_x: the focal length is 0"),
        (json!({"fl_x": null}), "no focal length"),
        (json!({"fl_x": null, "camera_angle_x": 50}), "camera_angle_x: the field of view is 50 radians"),
        (json!({"w": 1e9}), "1000000000 x 4"),
        (json!({"h": null}), "only one of w and h"),
        (json!({"near": 3, "far": 2}), "near is 3"),
        (json!({"frames": []}), "no views"),
        (json!({"frames": vec![0; 100_001]}), "more than 100000 views"),
    ] {
        assert_refused(shot(extra), &[cause]);
    }
}

#[test]
fn json_may_be_saved_in_any_ordinary_way() {
    let top = naming(&[r#"é\"NaN"#]);
    let expected = Folder::new().transforms(&top).unwrap().views[0].describe();
    let text = format!("\u{feff}{top:#}").replace('\n', "\r\n").replacen('{', r#"{"sharpness": NaN,"#, 1);
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    for bytes in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(Folder::new().write("transforms.json", bytes).open().unwrap().views[0].describe(), expected);
    }
}

#[test]
fn other_files_say_what_they_are() {
    for (text, cause) in [
        ("", "empty"),
        (r#"{"frames": ["#, "cut short"),
        (r#"{"frames": [],}"#, "line 1"),
        ("<!DOCTYPE html>", "HTML"),
        ("version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (r#"{"camera_path": []}"#, "camera path"),
        ("[]", "no list of frames"),
        (&"[".repeat(100_000), "recursion limit"),
    ] {
        assert_refused(Folder::new().write("transforms.json", text).open(), &["transforms.json", cause]);
    }
}

#[test]
fn lists_of_file_names_give_the_splits() {
    let lists = json!({"train_filenames": ["./a.png"], "val_filenames": ["b", "c"], "test_filenames": ["c.png", "z"]});
    let dataset = Folder::new().transforms(&with(naming(&["a.png", "b.png", "c.png", "d.png"]), lists)).unwrap();
    assert_eq!(dataset.views.len(), 4);
    assert_eq!(Split::ALL.map(|split| names(&dataset, split)), [vec!["a", "d"], vec!["b", "c"], vec!["c"]]);
    assert_noted(&dataset, "1 frames are in no split's list");
    assert_noted(&dataset, "match no frame, such as z");
}

#[test]
fn every_eighth_found_image_by_name_is_held_out() {
    let paths: Vec<_> = (0..11).rev().map(|index| format!("{index:02}.png")).collect();
    let folder = Folder::new();
    assert_eq!(names(&folder.transforms(&naming(&paths)).unwrap(), Split::Test), ["08", "00"]);
    for path in paths.iter().filter(|path| *path != "03.png") {
        folder.image(path, [8, 4], 0);
    }
    let dataset = folder.open().unwrap();
    assert_eq!((names(&dataset, Split::Test), names(&dataset, Split::Val)), (vec!["09", "00"], vec!["09", "00"]));
    assert!(names(&dataset, Split::Train).contains(&"03"));
    assert_noted(&dataset, "1 of 11 images are missing");
}

#[test]
fn cameras_without_images_are_all_test_views() {
    let dataset = Folder::new().transforms(&naming(&["", ""])).unwrap();
    assert_eq!(names(&dataset, Split::Test), ["0000", "0001"]);
    assert!(dataset.views[0].image_path().is_none() && dataset.views[0].scaled(1).unwrap().photo.is_none());
    assert_noted(&dataset, "rendered, but not scored");
}

#[test]
fn masks_are_found_or_said_to_be_missing() {
    let masked = with(naming(&["a"]), json!({"frames": [with(frame("a.png"), json!({"mask_path": "masks/a.png"}))]}));
    let folder = Folder::new();
    // The photograph has the mask's name, and must not stand in for it.
    let dataset = folder.image("a.png", [8, 4], 9).transforms(&masked).unwrap();
    assert_noted(&dataset, "1 of 1 masks are missing");
    assert_refused(dataset.views[0].mask_path(1), &["a.png", "its mask is missing"]);

    let dataset = folder.image("masks/a.png", [8, 4], 9).image("masks_2/a.png", [4, 2], 9).open().unwrap();
    let paths = [1, 2, 4].map(|downscale| dataset.views[0].mask_path(downscale).unwrap());
    assert_eq!(paths, ["masks/a.png", "masks_2/a.png", "masks/a.png"].map(|name| folder.path(name)));
    assert!(dataset.notes.is_empty(), "{:?}", dataset.notes);
    assert!(!folder.transforms(&with(masked, json!({"has_mask": false}))).unwrap().views[0].has_mask());
    assert_noted(&Folder::new().write("masks/a.png", "").transforms(&naming(&["a"])).unwrap(), "masks folder");
}

#[test]
fn a_key_that_resembles_a_missing_one_is_named() {
    let notes = |extra| Folder::new().image("a.png", [8, 4], 0).transforms(&with(naming(&["a"]), extra)).unwrap().notes;
    for (key, known) in [
        ("f1_y", "fl_y"),
        ("FL_Y", "fl_y"),
        ("focal_y", "fl_y"),
        ("K1", "k1"),
        ("kl", "k1"),
        ("camera_modle", "camera_model"),
        ("aabb-scale", "aabb_scale"),
        ("test_filename", "test_filenames"),
    ] {
        assert_eq!(notes(json!({key: 1})), [format!("the key {key:?} is ignored, but resembles {known}")]);
    }
    let in_frame = json!({"frames": [with(frame("a"), json!({"c_x": 1}))]});
    assert_eq!(notes(in_frame), [r#"a frame's key "c_x" is ignored, but resembles cx"#]);
    let usual = json!({"sharpness": 1, "ply_file_path": "", "weight": 1, "tx": 1, "time": 0, "n_frames": 1, "flx": 1});
    assert_eq!(notes(usual), [""; 0]);
    assert_refused(shot(json!({"fl_x": null, "f1_y": 1})), &["no focal length", "f1_y"]);
}

#[test]
fn the_value_of_an_ignored_key_is_not_built() {
    let text = r#"{"points": [[1, 2], {"w": 1}], "frames": [{"w": 2, "note": [3]}, {"w": 4, "note": [5]}]}"#;
    let expected = json!({"points": null, "frames": [{"w": 2, "note": null}, {"w": 4}]});
    assert_eq!(pruned::parse(text, keys::is_read).unwrap(), expected);
    assert!(pruned::parse(r#"{"points": [1,]}"#, keys::is_read).is_err());
}

#[test]
fn nerfstudio_takes_the_whole_lens_from_one_place_and_prefers_the_top() {
    let own = with(frame("a.png"), json!({"fl_x": 20, "fl_y": 30, "k2": 0.02, "camera_model": "OPENCV_FISHEYE"}));
    let top = json!({"frames": [own], "k1": 0.01, "camera_model": "OPENCV", "camera_angle_y": 1});
    let (folder, cameras) = (Folder::new(), Some("transforms.json".into()));
    let plain = folder.transforms(&with(naming(&[""]), top)).unwrap();
    let followed = plain.following(&DatasetRules { cameras, ..DatasetRules::default() }).unwrap();
    let [plain, followed] = [plain, followed].map(|it| it.views[0].scaled(1).unwrap().camera);
    assert_eq!((plain.focal.x, plain.lens), (20.0, Lens::Fisheye { k: [0.01, 0.02, 0.0, 0.0], p: [0.0; 2] }));
    assert_eq!(followed.focal.to_array(), [10.0, 30.0]);
    assert_eq!(followed.lens, Lens::OpenCv { k: [0.01, 0.0, 0.0, 0.0], p: [0.0; 2] });
}
