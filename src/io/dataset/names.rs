//! Names for views that are unique within a split and safe as file names on any system.

use std::collections::{HashMap, HashSet};

use super::locate::stem;
use super::{Split, View};

/// This leaves room for a counter and an extension within the 255 bytes that most file systems allow.
const MAX_NAME_BYTES: usize = 200;
const MAX_FOLDERS: usize = 16;

/// Names each view after its image, with as many folders in front as it takes to tell it from the others.
pub(super) fn assign(views: &mut [View]) {
    for (index, view) in views.iter_mut().enumerate() {
        view.name = with_folders(view, 0).unwrap_or_else(|| format!("{index:04}"));
    }
    for n_folders in 1..=MAX_FOLDERS {
        // Folders cannot tell apart views that share them all.
        let mut folders_of: HashMap<_, HashSet<_>> = HashMap::new();
        for view in views.iter() {
            let folders = view.images.parts.split_last().map(|(_, folders)| folders);
            keys(view, &view.name).for_each(|key| _ = folders_of.entry(key).or_default().insert(folders));
        }
        let clashes: HashSet<_> = folders_of.into_iter().filter(|(_, set)| set.len() > 1).map(|(key, _)| key).collect();
        if clashes.is_empty() {
            break;
        }
        for view in views.iter_mut().filter(|view| keys(view, &view.name).any(|key| clashes.contains(&key))) {
            if let Some(name) = with_folders(view, n_folders) {
                view.name = name;
            }
        }
    }
    number_repeats(views);
}

/// Appends `_2`, `_3`, ... to a name that an earlier view has, skipping names that other views have.
fn number_repeats(views: &mut [View]) {
    let mut taken: HashSet<_> = views.iter().flat_map(|view| keys(view, &view.name)).collect();
    let mut seen = HashSet::new();
    let mut counters = HashMap::new();
    for view in views {
        if keys(view, &view.name).any(|key| seen.contains(&key)) {
            let counter = counters.entry((view.split, view.name.to_lowercase())).or_insert(1);
            view.name = loop {
                *counter += 1;
                let name = format!("{}_{counter}", view.name);
                if !keys(view, &name).any(|key| taken.contains(&key)) {
                    break name;
                }
            };
            taken.extend(keys(view, &view.name));
        }
        seen.extend(keys(view, &view.name));
    }
}

fn keys(view: &View, name: &str) -> impl Iterator<Item = (Split, String)> {
    view.splits().map(|split| (split, name.to_lowercase()))
}

fn with_folders(view: &View, n_folders: usize) -> Option<String> {
    let (file, folders) = view.images.parts.split_last()?;
    let folders = &folders[folders.len().saturating_sub(n_folders)..];
    let words: Vec<_> = folders.iter().map(String::as_str).chain([stem(file)]).collect();
    Some(safe(&words.join("_")))
}

pub(crate) fn is_safe_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(is_forbidden)
}

fn is_forbidden(c: char) -> bool {
    c.is_control() || r#"/\:*?"<>|"#.contains(c)
}

fn safe(text: &str) -> String {
    let start = (text.len().saturating_sub(MAX_NAME_BYTES)..).find(|&at| text.is_char_boundary(at)).unwrap_or(0);
    let name = text[start..].replace(is_forbidden, "_");
    let name = name.trim_matches(['.', ' ']);
    // Windows reserves these names for devices, whatever their extension.
    let head = name.split('.').next().unwrap_or_default().to_ascii_lowercase();
    let reserved = matches!(
        head.as_bytes(),
        b"" | b"con" | b"prn" | b"aux" | b"nul" | [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9']
    );
    if reserved { format!("_{name}") } else { name.to_owned() }
}
