//! NSVF and DTU, which give their cameras as OpenCV's matrices.

use glam::{DMat3, DVec3};

use super::*;
use crate::io::images::{Raster, RawFormat, write_raw};

/// A camera at (4, 5, 6) that looks along the world's x, with the world's z up.
const NSVF_POSE: &str = "0 0 1 4\n-1 0 0 5\n0 -1 0 6\n0 0 0 1\n";

fn nerf_pose() -> DMat4 {
    DMat4::from_mat3_translation(DMat3::from_cols(-DVec3::Y, DVec3::Z, -DVec3::X), DVec3::new(4.0, 5.0, 6.0))
}

fn nsvf(intrinsics: &str, stems: &[&str]) -> Folder {
    let folder = Folder::new();
    for stem in stems {
        folder.write(&format!("pose/{stem}.txt"), NSVF_POSE).image(&format!("rgb/{stem}.png"), [8, 4], 0);
    }
    folder.write("intrinsics.txt", intrinsics);
    folder
}

#[test]
fn nsvf_has_a_line_or_a_matrix_of_intrinsics() {
    for (text, fy) in [
        ("10 3. 1.5 0.\n0. 0. 0.\n0.\n1.\n4 8\n", 10.0),
        ("10 0 3\r0 11 1.5\r0 0 1", 11.0),
        ("\u{feff}# K\r\n1e1\t0 3 0\r\n0 11 1.5 0\r\n0 0 1 0\r\n0 0 0 1\r\n\r\n", 11.0),
    ] {
        let folder = nsvf(text, &["2_a"]);
        for path in ["", "intrinsics.txt"] {
            let dataset = Dataset::open(&folder.path(path)).unwrap();
            let shot = dataset.views[0].scaled(1).unwrap();
            assert_eq!((dataset.format, numbers(&shot)), ("nsvf", [8.0, 4.0, 10.0, fy, 3.0, 1.5]));
            assert_eq!((shot.camera.world_from_camera, dataset.notes.len()), (nerf_pose(), 0));
        }
    }
    for (text, cause) in [
        ("10,5 3 1", "line 1: 10,5 is not a number"),
        ("10 0 0\n0 10 0\n3 1 1", "holds no camera"),
        ("10 2 3\n0 10 1\n0 0 1", "skew"),
    ] {
        assert_refused(nsvf(text, &["2_a"]).open(), &["intrinsics.txt", cause]);
    }
    assert_refused(nsvf("10 4 2", &["2_a"]).write("pose/2_a.txt", "1 0 0").open(), &["2_a.txt", "3 numbers"]);
}

#[test]
fn nsvf_names_give_the_splits() {
    let splits = |stems: &[&str]| {
        let dataset = nsvf("10 4 2", stems).open().unwrap();
        Split::ALL.map(|split| names(&dataset, split).join(" "))
    };
    assert_eq!(splits(&["0_a", "1_a", "2_a", "2_b"]), ["0_a", "1_a", "2_a 2_b"]);
    assert_eq!(splits(&["0_a", "0_b", "1_a"]), ["0_a 0_b", "1_a", "1_a"]);
    assert_eq!(splits(&["a", "b"]), ["b", "a", "a"]);
}

fn dtu(matrices: &[(&str, DMat4)]) -> Folder {
    let folder = Folder::new();
    let file = |&(name, matrix): &(&str, DMat4)| {
        let raster = Raster { width: 4, height: 4, channels: 1, values: matrix.transpose().as_mat4().as_ref().into() };
        write_raw(&folder.path("matrix"), &raster, RawFormat::Npy).unwrap();
        (format!("{name}.npy"), fs::read(folder.path("matrix")).unwrap())
    };
    folder.zip("cameras.npz", matrices.iter().map(file)).image("image/000.png", [8, 4], 0);
    folder
}

#[test]
fn dtu_projections_are_factored_at_any_scale() {
    let k = DMat4::from_mat3(DMat3::from_cols(10.0 * DVec3::X, 11.0 * DVec3::Y, DVec3::new(3.0, 1.5, 1.0)));
    let projection = k * pose::from_opencv(nerf_pose()).inverse();
    let scale = DMat4::from_translation(DVec3::new(8.0, -16.0, 32.0)) * DMat4::from_scale(DVec3::splat(4.0));
    for matrices in [
        &[("world_mat_0", projection)][..],
        &[("world_mat_0", projection * scale.inverse() * -2.0), ("scale_mat_0", scale), ("world_mat_inv_0", k)],
    ] {
        let folder = dtu(matrices);
        let dataset = folder.open().unwrap();
        let shot = dataset.split(Split::Test).unwrap()[0].scaled(1).unwrap();
        let expected = [8.0, 4.0, 10.0, 11.0, 3.0, 1.5];
        assert!(numbers(&shot).iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9), "{shot:?}");
        assert!(shot.camera.world_from_camera.abs_diff_eq(nerf_pose(), 1e-9), "{shot:?}");
        assert_eq!((dataset.format, shot.name.as_str()), ("dtu", "000"));
        let masked = folder.image("mask/a.png", [8, 4], 255).open().unwrap();
        assert_eq!(masked.views[0].mask_path(1).unwrap(), folder.path("mask/a.png"));
        assert_noted(&folder.image("mask/b.png", [8, 4], 255).open().unwrap(), "1 cameras for 2 masks");
        assert_refused(folder.image("image/001.png", [8, 4], 0).open(), &["1 cameras for 2 images"]);
    }
    assert_refused(dtu(&[("world_mat_0", DMat4::ZERO)]).open(), &["cameras.npz", "world_mat_0", "singular"]);
    assert_refused(dtu(&[("camera_mat_0", k)]).open(), &["world_mat_0", "missing"]);
    assert_refused(Folder::new().write("cameras.npz", "PK").open(), &["not a whole .npz"]);
}
