//! Blender, multiscale and LLFF, and telling them apart.

use glam::{DMat3, DVec2, DVec3};

use super::*;
use crate::io::images::{Raster, RawFormat, write_raw};

#[test]
fn blender_takes_its_size_from_the_image_and_its_split_from_the_file_name() {
    for path in ["spheres", "spheres/transforms_test.json"] {
        let dataset = Dataset::open(&tiny(path)).unwrap();
        assert_eq!((dataset.format, names(&dataset, Split::Test)), ("blender", vec!["r_0", "r_1"]));
        assert!(dataset.notes.is_empty() && dataset.forward_facing.is_none());
        let shot = dataset.views[0].scaled(1).unwrap();
        let focal = 14.0 / 0.3f64.tan();
        assert_eq!((numbers(&shot), shot.bounds), ([28.0, 20.0, focal, focal, 14.0, 10.0], None));
        assert_eq!(shot.camera.world_from_camera.w_axis.to_array(), [2.6, 2.4, 1.9, 1.0]);
        assert_eq!(numbers(&dataset.views[0].scaled(5).unwrap()), [5.0, 4.0, focal / 5.0, focal / 5.0, 2.8, 2.0]);
        assert_refused(dataset.split(Split::Val), &["no val views", "Dataset::split(\"test\") (2 views)"]);
        assert_refused(dataset.views[0].scaled(25), &["view r_0", "leaves nothing of 28 x 20"]);
        assert_refused(dataset.views[0].scaled(0), &["downscale by 0"]);
    }
}

#[test]
fn blender_without_images_has_no_size_to_list_but_can_be_rendered() {
    let folder = Folder::new();
    for split in ["train", "test"] {
        let top = json!({"camera_angle_x": 0.6, "frames": [frame(&format!("./{split}/r_0"))]});
        folder.write(&format!("transforms_{split}.json"), top.to_string());
    }
    let dataset = folder.open().unwrap();
    let expected = json!({
        "name": "r_0", "split": "test", "image_found": false,
        "width": null, "height": null, "fx": null, "fy": null, "cx": null, "cy": null,
        "world_from_camera": [[1.0, 0.0, 0.0, 4.0], [0.0, 1.0, 0.0, 5.0], [0.0, 0.0, 1.0, 6.0], [0.0, 0.0, 0.0, 1.0]],
    });
    assert_eq!(json!(dataset.views[1].describe()), expected);
    assert_eq!(dataset.views[1].image_path(), Some(&*folder.path("test/r_0.png")));
    assert_eq!(dataset.views[1].scaled(2).unwrap().camera.width, 400);
    assert_noted(&dataset, "800 x 800 is assumed");

    let dataset = folder.image("train/r_0.png", [8, 4], 0).open().unwrap();
    let shot = dataset.views[1].scaled(2).unwrap();
    assert_eq!((shot.camera.width, shot.camera.height, shot.photo.is_none()), (4, 2, true));
}

#[test]
fn multiscale_rays_are_those_of_pix2cam() {
    let dataset = Dataset::open(&tiny("spheres-multiscale")).unwrap();
    assert_eq!((dataset.format, names(&dataset, Split::Test)), ("multiscale", vec!["000_d0", "000_d1"]));
    let mut top = crate::io::dataset::json::read(&tiny("spheres-multiscale/metadata.json")).unwrap();
    let pix2cam =
        DMat3::from_cols_slice(&crate::io::dataset::json::numbers(&top["test"]["pix2cam"][1]).unwrap()).transpose();
    let shot = dataset.views[1].scaled(1).unwrap();
    let pixel = DVec2::new(2.5, 9.5);
    assert!(shot.camera.direction(pixel).abs_diff_eq(pix2cam * pixel.extend(1.0), 1e-14));
    assert_eq!((shot.camera.width, shot.bounds), (16, Some([2.0, 6.0])));

    top["test"]["near"] = json!([2.0]);
    let result = Folder::new().write("metadata.json", top.to_string()).open();
    assert_refused(result, &["metadata.json", "test", "near", "1 entries for 2 images"]);
}

#[test]
fn llff_is_recentred_on_its_mean_pose() {
    let dataset = Dataset::open(&tiny("spheres-llff")).unwrap();
    assert_eq!((names(&dataset, Split::Test), names(&dataset, Split::Val)), (vec!["000"], vec!["000"]));
    assert_eq!(names(&dataset, Split::Train), ["001", "002"]);
    let facing = dataset.forward_facing.unwrap();
    assert!((facing.bounds[0] - 4.0 / 3.0).abs() < 1e-15);
    let poses: Vec<_> = dataset.views.iter().map(|view| view.scaled(1).unwrap().camera.world_from_camera).collect();
    let sum = |column| poses.iter().map(|pose| pose.col(column).truncate()).sum::<DVec3>();
    assert!(facing.scene_from_scaled.transform_point3(sum(3) / 3.0 * facing.scale).length() < 1e-12);
    assert!(facing.scene_from_scaled.transform_vector3(sum(2).normalize()).abs_diff_eq(DVec3::Z, 1e-12));
    let up = facing.scene_from_scaled.transform_vector3(sum(1));
    assert!(up.x.abs() < 1e-12 && up.y > 0.0);
    let shot = dataset.views[0].scaled(3).unwrap();
    assert_eq!((shot.camera.centre, shot.bounds), (DVec2::new(4.5, 3.0), None));
}

/// One 32 x 16 camera at (4, 5, 6), whose axes are the world's.
const LLFF_ROW: [f32; 17] = [0., 1., 0., 4., 16., -1., 0., 0., 5., 32., 0., 0., 1., 6., 40., 2., 9.];

fn llff(row: [f32; 17]) -> Folder {
    let folder = Folder::new();
    let poses = Raster { width: 17, height: 1, channels: 1, values: row.into() };
    write_raw(&folder.path("poses_bounds.npy"), &poses, RawFormat::Npy).unwrap();
    folder
}

#[test]
fn llff_works_from_reduced_images_alone() {
    let folder = llff(LLFF_ROW);
    assert_eq!(names(&folder.open().unwrap(), Split::Test), ["0000"]);
    let dataset = folder.image("images_4/a.png", [8, 4], 0).write("images_4/._a.png", "").open().unwrap();
    let view = &dataset.views[0];
    let info = view.describe();
    assert_eq!((info.name.as_str(), info.image_found, info.width, info.fx), ("a", true, Some(32), Some(40.0)));
    assert_eq!(json!(info.world_from_camera)[1], json!([0.0, 1.0, 0.0, 5.0]));
    assert_eq!(numbers(&view.scaled(4).unwrap()), [8.0, 4.0, 10.0, 10.0, 4.0, 2.0]);
    assert_eq!(view.scaled(8).unwrap().photo.unwrap().load([0.0; 3]).unwrap().width, 4);
    assert!(view.scaled(2).unwrap().photo.is_none());
    assert!(view.why_no_photo().to_string().contains("Dataset::downscale(4)"));
    assert_noted(&dataset, "downscale by 4");
}

#[test]
fn llff_faults_are_named() {
    let folder = llff(LLFF_ROW);
    folder.image("images/a.png", [32, 16], 0).image("images/b.png", [32, 16], 0);
    assert_refused(folder.open(), &["poses_bounds.npy", "2 images for 1 poses"]);
    for (column, value, cause) in [(3, f32::NAN, "pose (column 3): NaN"), (12, 0.0, "singular"), (15, 0.0, "near is 0")]
    {
        let mut row = LLFF_ROW;
        row[column] = value;
        assert_refused(llff(row).open(), &["poses_bounds.npy", "frame 0", cause]);
    }
}

#[test]
fn a_folder_with_several_camera_files_says_which_it_did_not_use() {
    let folder = llff(LLFF_ROW);
    let dataset = folder.write("metadata.json", "[]").transforms(&naming(&["a"])).unwrap();
    assert_eq!(dataset.format, "transforms");
    assert_noted(&dataset, "poses_bounds.npy is not used");

    let folder = Folder::new();
    assert_refused(folder.open(), &["holds no transforms*.json"]);
    let top = naming(&["a"]).to_string();
    assert_eq!(folder.write("transforms_a.json", &top).open().unwrap().views.len(), 1);
    assert_refused(folder.write("transforms_b.json", &top).open(), &["transforms_a.json, transforms_b.json"]);
}

#[test]
fn raw_exports_of_scanning_apps_are_named_with_their_converter() {
    let record3d = json!({"w": 8, "h": 4, "K": [1, 0, 0, 0, 1, 0, 4, 2, 1], "poses": [[0, 0, 0, 1, 0, 0, 0]]});
    for (file, content, path, app) in [
        ("metadata.json", record3d.to_string(), "", "Record3D"),
        ("metadata.json", record3d.to_string(), "metadata.json", "Record3D"),
        ("scan.r3d", String::new(), "scan.r3d", "Record3D"),
        ("rgbd/0.jpg", String::new(), "", "Record3D"),
        ("keyframes/corrected_cameras/1.json", String::new(), "", "Polycam"),
    ] {
        let folder = Folder::new();
        let path = folder.write(file, content).path(path);
        assert!(seems_dataset(&path));
        assert_refused(Dataset::open(&path), &[app, &format!("ns-process-data {}", app.to_lowercase())]);
    }
    let folder = Folder::new();
    folder.zip("scan.zip", [("scan/keyframes/cameras/1.json".into(), Vec::new())]);
    assert_refused(Dataset::open(&folder.path("scan.zip")), &["Polycam"]);
}

#[test]
fn nerf_plus_plus_has_a_folder_for_each_split_and_a_camera_for_each_view() {
    let folder = Folder::new();
    for (split, focal) in [("train", 10), ("validation", 20), ("test", 30), ("camera_path", 40)] {
        folder.write(&format!("{split}/intrinsics/a.txt"), format!("{focal} 0 3 0 0 {focal} 1 0 0 0 1 0 0 0 0 1"));
        folder.write(&format!("{split}/pose/a.txt"), "1 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1");
        folder.image(&format!("{split}/rgb/a.png"), [8, 4], 0).image(&format!("{split}/mask/a.png"), [8, 4], 255);
    }
    let focal = |dataset: &Dataset, split| dataset.split(split).unwrap()[0].describe().fx.unwrap();
    let whole = folder.open().unwrap();
    assert_eq!(Split::ALL.map(|split| focal(&whole, split)), [10.0, 20.0, 30.0]);
    assert!(whole.views.len() == 3 && whole.views.iter().all(|view| view.has_mask() && view.name == "a"));
    assert_eq!(focal(&Dataset::open(&folder.path("validation")).unwrap(), Split::Val), 20.0);
    assert_refused(folder.write("test/pose/b.txt", "").open(), &["test", "2 files in pose and 1 in intrinsics"]);
}
