//! The ways in which a dataset says which views are held out, and ScanNet++'s folders.

use super::*;

fn train_and_test(dataset: &Dataset) -> [String; 2] {
    [Split::Train, Split::Test].map(|split| names(dataset, split).join(" "))
}

#[test]
fn held_out_frames_may_be_listed_apart_named_numbered_or_marked() {
    let marked = |extra| json!({"frames": [frame("a"), frame("b"), with(frame("c"), extra)]});
    for extra in [
        json!({"frames": [frame("a"), frame("b")], "test_frames": [frame("c")]}),
        json!({"frames": null, "train_frames": [frame("a"), frame("b")], "eval_frames": [frame("c")]}),
        json!({"test_frames": [frame("c")]}),
        json!({"test_frames": ["c.png"]}),
        json!({"test_frames": [2]}),
        marked(json!({"split": "Test"})),
        marked(json!({"is_test": true})),
    ] {
        let dataset = Folder::new().transforms(&with(naming(&["a", "b", "c"]), extra.clone())).unwrap();
        assert_eq!(train_and_test(&dataset), ["a b", "c"], "{extra}");
    }
    let broken = with(naming(&["a"]), json!({"test_frames": [{"file_path": "c"}]}));
    assert_refused(Folder::new().transforms(&broken), &["test_frames: frame 0 (c)", "transform_matrix is missing"]);
}

fn write_colmap(folder: &Folder, place: &str) {
    let images = ["a", "b", "c"].map(|name| format!("1 1 0 0 0 0 0 0 1 {name}.png\n\n")).concat();
    folder.write(&format!("{place}/cameras.txt"), "1 PINHOLE 8 4 10 10 4 2");
    folder.write(&format!("{place}/images.txt"), images);
}

#[test]
fn lists_beside_a_colmap_model_give_its_splits() {
    for (file, list) in [
        ("sparse/0/test.txt", "c.png\r\n"),
        ("test_list.txt", "c.png"),
        ("train_list.txt", "a.png\n\nb.png\n"),
        ("train_test_lists.json", r#"{"train": ["a.png", "b.png"], "test": ["c.png"], "has_masks": true}"#),
    ] {
        let folder = Folder::new();
        write_colmap(&folder, "sparse/0");
        assert_eq!(train_and_test(&folder.write(file, list).open().unwrap()), ["a b", "c"], "{file}");
    }
}

#[test]
fn scannetpp_keeps_its_images_beside_the_folder_of_its_cameras() {
    let folder = Folder::new();
    let top = with(naming(&["a.png"]), json!({"test_frames": [frame("c.png")]})).to_string();
    folder.write("dslr/nerfstudio/transforms.json", &top).write("dslr/nerfstudio/transforms_undistorted.json", &top);
    folder.image("dslr/resized_images/c.png", [8, 4], 0).image("dslr/resized_undistorted_images/c.png", [8, 4], 0);
    folder.write("dslr/train_test_lists.json", r#"{"test": ["c.png"]}"#);
    write_colmap(&folder, "dslr/colmap");
    for (path, images) in [
        ("", "resized_images"),
        ("dslr", "resized_images"),
        ("dslr/nerfstudio", "resized_images"),
        ("dslr/colmap", "resized_images"),
        ("dslr/nerfstudio/transforms_undistorted.json", "resized_undistorted_images"),
    ] {
        let dataset = Dataset::open(&folder.path(path)).unwrap();
        let paths: Vec<_> = dataset.split(Split::Test).unwrap().iter().map(|view| view.image_path()).collect();
        assert_eq!(paths, [Some(&*folder.path(&format!("dslr/{images}/c.png")))], "{path}");
    }
}
