//! Finding, naming and downscaling images.

use super::*;

fn first_value(view: &View, downscale: u32) -> f32 {
    view.scaled(downscale).unwrap().photo.unwrap().load([0.0; 3]).unwrap().values[0]
}

#[test]
fn an_image_is_found_however_its_path_is_spelt() {
    let folder = Folder::new();
    folder.image("images/left/0.5_a.JPG", [8, 4], 51).image("0.5_a.JPG", [8, 4], 0);
    for path in [
        "./images/left/0.5_a",
        r".\images\left/0.5_a.JPG",
        "IMAGES/Left/0.5_A.jpg",
        "/home/someone/scene/images/left/0.5_a.JPG",
        r"C:\scene\photos\left\0.5_a.JPG",
        folder.path("images/left/0.5_a.JPG").to_str().unwrap(),
    ] {
        let dataset = folder.transforms(&naming(&[path])).unwrap();
        assert_eq!((dataset.views[0].name.to_lowercase(), first_value(&dataset.views[0], 1)), ("0.5_a".into(), 0.2));
    }
}

#[test]
fn a_guess_never_gives_two_paths_one_image() {
    let folder = Folder::new();
    folder.image("a.png", [8, 4], 0).image("images_2/b.png", [4, 2], 0);
    let found = |paths: [&str; 2]| {
        let dataset = folder.transforms(&naming(&paths)).unwrap();
        [0, 1].map(|index| dataset.views[index].image_found())
    };
    assert_eq!(found(["left/a.png", "right/a.png"]), [false, false]);
    assert_eq!(found(["left/a.png", "a.png"]), [false, true]);
    assert_eq!(found(["left/a.png", "left/a.png"]), [true, true]);
    assert_eq!(found(["x/images/b.png", "y/images/b.png"]), [false, false]);
}

#[test]
fn names_are_unique_and_safe() {
    let long = "é".repeat(300);
    let cases = [
        ("x/left/0.png", "left_0"),
        ("x/right/0.png", "x_right_0"),
        ("y/right/0.png", "y_right_0"),
        ("x/a.png", "a"),
        ("x/A.jpg", "A_3"),
        ("x/a_2.png", "a_2"),
        ("../../..", "_"),
        ("nul.png", "_nul"),
        ("c:d\n.png", "c_d_"),
        (&long, &long[..200]),
    ];
    let dataset = Folder::new().transforms(&naming(&cases.map(|(path, _)| path))).unwrap();
    assert_eq!(dataset.views.iter().map(|view| &view.name).collect::<Vec<_>>(), cases.map(|(_, name)| name));
}

#[test]
fn intrinsics_follow_an_image_stored_at_another_size() {
    let folder = Folder::new();
    let dataset = folder.image("a.png", [4, 2], 0).transforms(&naming(&["a.png"])).unwrap();
    assert_eq!(numbers(&dataset.views[0].scaled(1).unwrap()), [4.0, 2.0, 5.0, 5.0, 1.5, 0.5]);
    assert_eq!((dataset.views[0].describe().width, dataset.views[0].describe().fx), (Some(4), Some(5.0)));
    assert_noted(&dataset, "intrinsics are scaled");
    let turned = folder.image("a.png", [4, 8], 0).open().unwrap();
    assert_refused(turned.views[0].scaled(1), &["a.png", "it is 4 x 8, but its camera is 8 x 4"]);
}

#[test]
fn a_reduced_copy_is_used_at_its_own_factor() {
    let folder = Folder::new();
    folder.image("images/a.jpg", [8, 4], 51).image("images_2/a.png", [4, 2], 102).image("images_3/a.jpg", [3, 1], 255);
    let dataset = folder.transforms(&naming(&["images/a.jpg"])).unwrap();
    let view = &dataset.views[0];
    assert_eq!([1, 2, 3, 4].map(|downscale| first_value(view, downscale)), [0.2, 0.4, 1.0, 0.2]);
    assert_eq!(numbers(&view.scaled(3).unwrap()), [3.0, 1.0, 10.0 / 3.0, 10.0 / 3.0, 1.0, 1.0 / 3.0]);
    assert_eq!(view.scaled(2).unwrap().photo.unwrap().path, folder.path("images_2/a.png"));
}

#[test]
fn straight_rgba_is_averaged_before_it_is_composited() {
    let folder = Folder::new();
    // Opaque red, transparent green, and a column and a row that are left over.
    let pixel =
        |x: u32, y| image::Rgba(if y == 2 || x == 2 { [9; 4] } else { [[255, 0, 0, 255], [0, 255, 0, 0]][x as usize] });
    image::RgbaImage::from_fn(3, 3, pixel).save(folder.path("a.png")).unwrap();
    let dataset = folder.transforms(&with(naming(&["a"]), json!({"w": 3, "h": 3}))).unwrap();
    let photo = dataset.views[0].scaled(2).unwrap().photo.unwrap();
    assert_eq!(photo.load([0.0, 0.0, 1.0]).unwrap().values, [0.25, 0.25, 0.5]);
    folder.image("a.png", [1, 1], 0);
    assert_refused(photo.load([0.0; 3]), &["a.png", "size changed"]);
}

#[test]
fn a_broken_image_fails_only_its_own_view() {
    let folder = Folder::new();
    let dataset = folder.write("a.png", "").image("b.png", [8, 4], 51).transforms(&naming(&["a", "b"])).unwrap();
    assert_eq!(dataset.views[0].describe().width, Some(8));
    assert_refused(dataset.views[0].scaled(1), &["a.png", "view a", "empty"]);
    assert_eq!(first_value(&dataset.views[1], 1), 0.2);
}
