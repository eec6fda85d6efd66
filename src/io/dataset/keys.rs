//! The keys that a dataset's JSON files are read for, and notes on other keys that look like misspellings of them.

use serde_json::Value;

use crate::error::Error;

/// These may be in a frame of `transforms.json` or at its top.
#[rustfmt::skip]
const OF_FRAMES: &[&str] = &[
    "file_path", "transform_matrix", "transform_matrix_start", "near", "far",
    "fl_x", "fl_y", "fx", "fy", "camera_angle_x", "camera_angle_y", "x_fov", "y_fov",
    "cx", "cy", "w", "h", "width", "height",
    "camera_model", "is_fisheye", "k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2", "distortion_params",
    "latlong", "equirectangular", "orthographic", "ftheta_p0",
    "split", "is_test", "is_bad", "mask_path", "mask_file_path",
];
#[rustfmt::skip]
const OF_FILES: &[&str] = &[
    "frames", "train_frames", "val_frames", "test_frames", "eval_frames",
    "train_filenames", "val_filenames", "test_filenames", "eval_filenames",
    "aabb_scale", "render_aabb", "scale", "offset", "applied_transform", "applied_scale", "has_mask",
    "orientation_override",
];
const OF_MULTISCALE: &[&str] = &["train", "val", "test", "pix2cam", "cam2world"];
/// Other programs' names for intrinsics, as [`letters`] spells them, after the key that is read instead.
#[rustfmt::skip]
const OTHER_NAMES: &[(&str, &[&str])] = &[
    ("fl_x", &["f", "focal", "focalx", "focallength", "focallengthx", "k", "intrinsics", "intrinsicmatrix"]),
    ("fl_y", &["focaly", "focallengthy"]),
    ("camera_angle_x", &["fov", "fovx"]),
    ("camera_angle_y", &["fovy"]),
    ("cx", &["ppx", "centerx", "centrex", "principalpoint"]),
    ("cy", &["ppy", "centery", "centrey"]),
    ("distortion_params", &["distortion", "distcoeffs", "distortioncoefficients"]),
];
const MAX_NOTES: usize = 8;
const MAX_KEY_BYTES: usize = 64;

pub(super) fn is_read(key: &str) -> bool {
    [OF_FRAMES, OF_FILES, OF_MULTISCALE].iter().any(|keys| keys.contains(&key))
}

/// Notes each key of a `transforms.json` that is ignored, and resembles a key that its object lacks.
pub(super) fn misspelt(top: &Value) -> Vec<String> {
    let frames = OF_FILES.iter().filter(|key| key.ends_with("frames")).filter_map(|&key| top[key].as_array());
    let frames = frames.flatten().map(|frame| (frame, &[OF_FRAMES][..], "a frame's key"));
    let mut notes = Vec::new();
    for (object, known, place) in [(top, &[OF_FRAMES, OF_FILES][..], "the key")].into_iter().chain(frames) {
        let Some(object) = object.as_object() else { continue };
        for key in object.keys().filter(|key| !is_read(key)) {
            let alike = known.iter().copied().flatten().filter_map(|&known| Some((distance(key, known)?, known)));
            let least = alike.clone().map(|(distance, _)| distance).min();
            let mut closest = alike.filter(|&(distance, known)| Some(distance) == least && !object.contains_key(known));
            notes.extend(closest.next().map(|(_, known)| format!("{place} {key:?} is ignored, but resembles {known}")));
        }
    }
    notes.truncate(MAX_NOTES);
    notes
}

/// Adds the misspelt keys to an error, as they are its likely cause.
pub(super) fn explain(top: &Value, error: Error) -> Error {
    let notes = misspelt(top);
    if notes.is_empty() { error } else { error.at(notes.join("; ")) }
}

/// How far `key` is from `known`, if it is near enough to be a misspelling. Less is nearer.
fn distance(key: &str, known: &str) -> Option<(usize, bool)> {
    if key.len() > MAX_KEY_BYTES {
        return None;
    }
    if OTHER_NAMES.iter().any(|&(own, others)| own == known && others.contains(&letters(key).as_str())) {
        return Some((0, false));
    }
    let (key, known) = (letters(key), letters(known));
    let distance = strsim::osa_distance(&key, &known);
    let is_other_start = key.chars().next() != known.chars().next();
    let is_swap = distance < strsim::levenshtein(&key, &known);
    // One letter turns a short key into another word, as with cx and tx, or height and weight.
    let allowed = match key.len().max(known.len()) {
        10.. => 2,
        3.. if is_swap || !is_other_start => 1,
        _ => 0,
    };
    (distance <= allowed).then_some((distance, is_other_start))
}

/// Drops the differences that are easy to overlook: case, punctuation, and 1 or 0 for l or o.
fn letters(key: &str) -> String {
    key.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "").replace('1', "l").replace('0', "o")
}
