//! The user's names for the methods and the scenes of a table or a figure, and their order.

use std::path::Path;

use super::list::tell_apart;
use super::{StoredRun, distinct};
use crate::error::{Error, Result};
use crate::io::text::suggest;

#[derive(Default)]
pub(crate) struct Naming {
    /// Each is `OLD=NEW`. `OLD` is a label, a scene, or else the path of a run or of a folder of runs.
    pub renames: Vec<String>,
    /// Each is a name, or a list with commas. Without any, all are taken, as they come.
    pub methods: Vec<String>,
    pub scenes: Vec<String>,
}

impl Naming {
    /// Renames the runs, and then keeps those that are listed, in the order of the scenes and then of the methods.
    /// `quoted` are more methods that may be listed. Returns all that are to be shown, in their order.
    pub fn apply(&self, runs: &mut Vec<StoredRun>, quoted: &[String]) -> Result<Vec<String>> {
        // All are looked up first, so that two names can change places.
        let changes = self.renames.iter().map(|rename| changes(runs, rename)).collect::<Result<Vec<_>>>()?;
        for (index, is_scene, name) in changes.concat() {
            let run = &mut runs[index];
            if is_scene {
                run.former_scene = Some(std::mem::replace(&mut run.scene, name.into()));
            } else {
                run.label = name.into();
            }
        }
        tell_apart(runs);
        let methods = listed(&self.methods, distinct(runs.iter().map(|run| &run.label).chain(quoted)), "method")?;
        let scenes = listed(&self.scenes, distinct(runs.iter().map(|run| &run.scene)), "scene")?;
        let place = |run: &StoredRun| {
            scenes.iter().position(|it| *it == run.scene).zip(methods.iter().position(|it| *it == run.label))
        };
        runs.retain(|run| place(run).is_some());
        runs.sort_by_cached_key(place);
        if runs.is_empty() {
            return Err(Error::usage(
                "no run has one of those methods and scenes",
                "list others in --methods or --scenes",
            ));
        }
        let is_shown = |name: &String| quoted.contains(name) || runs.iter().any(|run| run.label == *name);
        Ok(methods.into_iter().filter(is_shown).collect())
    }
}

/// Gives the index of each run that is renamed, whether it is the scene's name that changes, and the new name.
fn changes<'a>(runs: &[StoredRun], rename: &'a str) -> Result<Vec<(usize, bool, &'a str)>> {
    let with = |(old, new): (&str, &'a str)| {
        let indices =
            |is_it: &dyn Fn(&StoredRun) -> bool| Vec::from_iter((0..runs.len()).filter(|&it| is_it(&runs[it])));
        let is_below = |run: &StoredRun| {
            Path::new(old).canonicalize().is_ok_and(|old| run.path.canonicalize().is_ok_and(|it| it.starts_with(old)))
        };
        let kinds = [
            (indices(&|run| run.label == old), false),
            (indices(&|run| run.scene == old), true),
            (indices(&is_below), false),
        ];
        let (indices, is_scene) = kinds.into_iter().find(|(indices, _)| !indices.is_empty() && !new.is_empty())?;
        Some(indices.into_iter().map(|index| (index, is_scene, new)).collect())
    };
    // Either name may have an equals sign of its own.
    rename.rmatch_indices('=').map(|(at, _)| (&rename[..at], &rename[at + 1..])).find_map(with).ok_or_else(|| {
        let (old, names) =
            (rename.split('=').next().unwrap_or_default(), runs.iter().flat_map(|it| [&it.label, &it.scene]));
        let remedy = suggest(
            old,
            names.filter(|name| *name != old),
            "write OLD=NEW, where OLD is a label, a scene or a run's path",
        );
        Error::usage(format!("--rename {rename} renames no run"), remedy)
    })
}

/// A name that has a comma of its own is taken whole.
fn listed(lists: &[String], known: Vec<String>, what: &str) -> Result<Vec<String>> {
    let names = lists.iter().flat_map(|list| match known.contains(list) {
        true => vec![list.as_str()],
        false => list.split(',').map(str::trim).collect(),
    });
    let names = distinct(names);
    if let Some(name) = names.iter().find(|name| !known.contains(name)) {
        let remedy = suggest(name, &known, &format!("give --{what}s some of {}", known.join(", ")));
        return Err(Error::usage(format!("no run has the {what} `{name}`"), remedy));
    }
    Ok(if names.is_empty() { known } else { names })
}
