//! Reads a dataset as the program that trained a model did.

use super::{Dataset, Split, View, colmap, names, splits};
use crate::error::{Error, Result, Setting};
use crate::io::images::image_size;
use crate::model::{DatasetRules, Downscale, HoldOut, Layout, ViewOrder};

/// The result of applying a model's rules to one dataset.
#[derive(Clone, Debug)]
pub(crate) struct Followed {
    pub downscale: u32,
    /// This is set if the views that the model was trained on cannot be told, or its photographs cannot be prepared
    /// as they were. No score may then be given.
    pub unknown_split: Option<Error>,
}

impl Dataset {
    /// Returns the dataset with the order and the splits that the model was trained with.
    pub fn following(&self, rules: &DatasetRules) -> Result<Self> {
        let own = rules.cameras.as_ref().map(|name| self.path.join(name));
        let own = own.and_then(|path| if path.is_file() { Some(path) } else { colmap::find_model(&path) });
        let mut dataset = Self::read(own.as_ref().unwrap_or(&self.path), Some(rules))?;
        dataset.path.clone_from(&self.path);
        let downscale = dataset.views.first().map_or(1, |first| downscale(first, rules.downscale));
        if is_by_path(rules.order) {
            dataset.views.sort_by_cached_key(|view| sort_key(view, rules.order, downscale));
        }
        if let Some(capture) = rules.multinerf_capture() {
            // The split of a poses_bounds.npy is only our own default.
            dataset.has_splits &= dataset.format != "llff";
            if capture.layout == Layout::ForwardFacing {
                dataset.face_forward()?;
            }
        }
        let unknown_split =
            dataset.hold_out(rules).and(dataset.paint(rules.mask_colour)).err().map(|error| error.in_file(&self.path));
        Ok(Self { followed: Some(Followed { downscale, unknown_split }), ..dataset })
    }

    /// Gives the photographs this colour outside their masks. Without its mask, none can be scored as it was.
    fn paint(&mut self, colour: Option<[f32; 3]>) -> Result<()> {
        self.views.iter_mut().for_each(|view| view.mask_colour = colour);
        let Some(view) = self.views.iter().find(|view| colour.is_some() && view.image_found() && !view.has_mask())
        else {
            return Ok(());
        };
        let cause = format!("the model was trained with mask_color, and view {} has no mask", view.name);
        Err(Error::input(cause, "restore the masks, and the frames' mask_path"))
    }

    /// Whether this is the dataset that the model names.
    pub(super) fn is_named_by(&self, rules: &DatasetRules) -> bool {
        rules.existing_path().is_some_and(|own| self.path.canonicalize().is_ok_and(|it| it == own))
    }

    /// Says for each view whether the rule trains on it.
    pub(super) fn trains(&self, rule: HoldOut) -> Vec<bool> {
        rule.trains(&Vec::from_iter(self.views.iter().map(|view| view.images.parts.last().map_or("", String::as_str))))
    }

    fn hold_out(&mut self, rules: &DatasetRules) -> Result<()> {
        let refuse = |cause: &str| {
            let remedy = "give `data` the dataset that it was trained on, or list the views to score in test_filenames";
            let cause = format!("{cause}, so the views that it held out are unknown");
            Err(Error::usage(cause, remedy).about([Setting::Data]))
        };
        if (self.has_splits && rules.hold_out.is_none()) || self.views.iter().all(|view| view.image_path().is_none()) {
            return Ok(());
        }
        let Some(rule) = rules.hold_out else { return refuse("the model's dataset had splits and this has none") };
        let was_colmap = rules.cameras.as_ref().is_some_and(|name| !name.ends_with(".json"));
        if !is_by_path(rules.order) && !self.has_splits && was_colmap != (self.format == "colmap") {
            return refuse("the model took the order of its views from another kind of camera file");
        }
        // The list lies in the project's folder, and the path may lead into its `colmap/sparse/0`.
        if was_colmap
            && rules.multinerf.is_none()
            && self.path.ancestors().take(5).any(|folder| folder.join("train_list.txt").is_file())
        {
            return refuse("the model was trained on a train_list.txt, which is not read");
        }
        let trains = self.trains(rule);
        let n_train = trains.iter().filter(|&&trains| trains).count();
        // The rule also divides a file such as transforms_train.json, if that was the model's whole dataset.
        let is_one_split = self.views.iter().all(|view| view.split == self.views[0].split);
        let is_own_file = self.is_named_by(rules);
        match rules.n_train_views {
            expected if self.has_splits && !(is_one_split && expected.map_or(is_own_file, |n| n == n_train)) => {
                return Ok(());
            }
            Some(expected) if expected != n_train => {
                return refuse(&format!(
                    "the model was trained on {expected} views, and its rule gives {n_train} here"
                ));
            }
            _ => {}
        }
        splits::hold_out(&mut self.views, |index| !trains[index]);
        if rule == HoldOut::Nothing {
            self.views.iter_mut().for_each(|view| view.set_splits(&[Split::Test, Split::Val, Split::Train]));
        }
        if self.has_splits {
            names::assign(&mut self.views);
        }
        Ok(())
    }

    /// Whether a model whose rules were followed was trained on this view.
    pub fn was_trained_on(&self, view: &View) -> bool {
        self.followed.as_ref().is_some_and(|it| it.unknown_split.is_none()) && view.is_in(Split::Train)
    }
}

fn is_by_path(order: ViewOrder) -> bool {
    matches!(order, ViewOrder::Path | ViewOrder::PathIgnoringCase | ViewOrder::Name)
}

fn sort_key(view: &View, order: ViewOrder, downscale: u32) -> Vec<String> {
    let parts = &view.images.parts;
    if order == ViewOrder::Name {
        return vec![parts.join("/")];
    }
    let parts = parts.iter().skip(if downscale > 1 { parts.len().saturating_sub(1) } else { 0 });
    parts.map(|part| if order == ViewOrder::PathIgnoringCase { part.to_lowercase() } else { part.clone() }).collect()
}

fn downscale(first: &View, rule: Downscale) -> u32 {
    let (side, needs_copy) = match rule {
        Downscale::By(factor) => return factor,
        Downscale::Within { side, needs_copy } => (side, needs_copy),
    };
    let found = &first.images.found;
    let Some((&least, Ok([width, height]))) = found.first_key_value().map(|(n, path)| (n, image_size(path))) else {
        return 1;
    };
    let longer = f64::from(width.max(height)) * f64::from(least);
    let is_last = |&factor: &u32| {
        longer / f64::from(factor) <= side || (needs_copy && factor >= least && !found.contains_key(&(2 * factor)))
    };
    (0..16).map(|halvings| 1 << halvings).find(is_last).unwrap_or(1)
}
