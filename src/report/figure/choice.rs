//! Which views a figure shows, and which windows of them.

use crate::camera::Window;
use crate::error::{Error, Result};
use crate::io::text::suggest;
use crate::report::stored::{StoredRun, StoredView};

/// A window for every view, or with a scope for those of `SCENE` or for `SCENE:VIEW`.
#[derive(Clone, Debug)]
pub(crate) struct Scoped {
    pub scope: Option<String>,
    pub window: Window,
}

/// A view to be shown, with the runs of its scene.
#[derive(Clone, Copy)]
pub(super) struct Chosen<'a> {
    pub runs: &'a [StoredRun],
    pub view: &'a StoredView,
}

impl Chosen<'_> {
    pub fn scene(&self) -> &str {
        &self.runs[0].scene
    }

    /// The windows of the narrowest scope that has any.
    pub fn windows(&self, all: &[Scoped]) -> Vec<Window> {
        let within =
            |scope: Option<String>| Vec::from_iter(all.iter().filter(|it| it.scope == scope).map(|it| it.window));
        self.scopes().into_iter().map(within).find(|windows| !windows.is_empty()).unwrap_or_default()
    }

    fn scopes(&self) -> [Option<String>; 3] {
        [Some(format!("{}:{}", self.scene(), self.view.name)), Some(self.scene().into()), None]
    }
}

/// `runs` are in the order of their scenes. A name is a view's, or `SCENE:VIEW`. A scene that no name is for shows the
/// first view that all its runs have.
pub(super) fn views<'a>(runs: &'a [StoredRun], names: &[String]) -> Result<Vec<Chosen<'a>>> {
    if let Some(run) = runs.iter().find(|run| run.files.is_empty() || run.views.is_empty()) {
        return Err(Error::input("it lists no pictures", "give the folder of `eval` or `compare`").in_file(&run.path));
    }
    let (mut chosen, mut unused, mut without_view) = (Vec::new(), Vec::from_iter(names), Vec::new());
    for runs in runs.chunk_by(|a, b| a.scene == b.scene) {
        let all = || runs.iter().flat_map(|run| &run.views);
        let named = |prefix: &str| {
            let find = |name: &String| all().find(|view| name.strip_prefix(prefix) == Some(&view.name));
            Vec::from_iter(names.iter().filter_map(|name| Some((name, find(name)?))))
        };
        let [own, general] = [named(&format!("{}:", runs[0].scene)), named("")];
        unused.retain(|name| own.iter().chain(&general).all(|(used, _)| used != name));
        let is_shared = |view: &&StoredView| runs.iter().all(|run| run.partner_of(view).is_some());
        let named = if own.is_empty() { general } else { own };
        let first = all().find(is_shared).or(all().next()).filter(|_| named.is_empty());
        without_view.extend(first.filter(|_| names.iter().any(|it| !it.contains(':'))).map(|_| &*runs[0].scene));
        chosen
            .extend(first.into_iter().chain(named.into_iter().map(|(_, view)| view)).map(|view| Chosen { runs, view }));
    }
    let Some(name) = unused.first() else {
        without_view.iter().for_each(|scene| log::warn!("{scene} has none of those views, so its first is shown"));
        return Ok(chosen);
    };
    let spelt = |run: &StoredRun, view: &StoredView| {
        if name.contains(':') { format!("{}:{}", run.scene, view.name) } else { view.name.clone() }
    };
    let known = runs.iter().flat_map(|run| run.views.iter().map(move |view| spelt(run, view)));
    let remedy = suggest(name, known, "give --view a name from a run's scores.csv, or SCENE:NAME");
    Err(Error::usage(format!("no run has a view `{name}`"), remedy))
}

pub(super) fn check_scopes(chosen: &[Chosen<'_>], windows: &[Scoped]) -> Result<()> {
    let known = Vec::from_iter(chosen.iter().flat_map(Chosen::scopes).flatten());
    let Some(scope) = windows.iter().flat_map(|it| &it.scope).find(|scope| !known.contains(scope)) else {
        return Ok(());
    };
    let remedy = suggest(scope, &known, "write SCENE:X,Y,W,H or SCENE:VIEW:X,Y,W,H for a view that is shown");
    Err(Error::usage(format!("the figure shows no `{scope}`"), remedy))
}
