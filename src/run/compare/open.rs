//! Finds the pairs of images that are to be scored.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::content::{check_pairs, choose_file, choose_panel, panels};
use super::folder::Folder;
use super::names::{Words, short_names, view_name};
use super::pairing::{InSplit, counts_up, pair, pair_masks};
use crate::camera::Window;
use crate::caveat::Caveat;
use crate::error::{Error, Result, Setting};
use crate::io::dataset::{Dataset, Photo};
use crate::report::{About, folder_name, method_name, relative};
use crate::run::scene::{Selection, empty_mask};

/// Where the renders are.
#[derive(Clone, Copy)]
pub(crate) struct Renders<'a> {
    /// An image or a folder.
    pub path: &'a Path,
    /// A pattern for the paths that count within the folder.
    pub only: Option<&'a str>,
    /// The render's place in a picture of several panels, from 1.
    pub panel: Option<u32>,
}

pub(super) struct Pair {
    pub name: String,
    pub render: Photo,
    /// The part of `render` that is scored, which has the photograph's size.
    pub window: Window,
    pub photo: Photo,
}

/// The images to be scored, paired and of matching sizes.
#[derive(Default)]
pub(crate) struct Comparison {
    pub(super) pairs: Vec<Pair>,
    pub(super) unpaired: Vec<String>,
    /// Those of `unpaired` that stand for views which were asked for.
    unscored: Vec<String>,
    pub(super) warnings: Vec<Caveat>,
    pub(super) about: About,
    pub(super) is_subset: bool,
}

impl Comparison {
    /// Pairs two images or two folders. The photographs are reduced by `downscale`.
    pub fn of_files(source: Renders<'_>, truth: &Path, downscale: u32) -> Result<Self> {
        let predicted = source.path;
        for path in [predicted, truth] {
            path.metadata().map_err(|error| Error::read(path, &error))?;
        }
        if predicted.is_dir() != truth.is_dir() {
            return Err(Error::usage("one path is a folder and the other a file", "compare two images or two folders"));
        }
        if !predicted.is_dir() {
            let pair = Pair::new(view_name(predicted), predicted, Photo::of_file(truth, downscale)?, source.panel)?;
            return Ok(Self { pairs: vec![pair], ..Self::default() }.described(predicted, truth));
        }

        let (mut renders, mut photos) = (Folder::list(predicted, source.only)?, Folder::list(truth, None)?);
        let shared = &renders.subfolders() & &photos.subfolders();
        for (folder, keeps_photos) in [(&mut renders, false), (&mut photos, true)] {
            folder.keep_subfolders(&shared);
            folder.keep_colour();
            folder.keep_side(keeps_photos);
        }
        // A photograph that is left out would not be missed by a gate, so any of them may be a view of its own.
        photos.keep_originals(|_| true);
        keep_originals(&mut renders, &photos.paths());
        let shares_paths = renders.images.keys().any(|path| photos.images.contains_key(path));
        let names = |it: &Folder| if shares_paths { it.images.keys().cloned().collect() } else { it.names() };
        let (render_names, photo_names, files) =
            (names(&renders), names(&photos), Vec::from_iter(photos.images.values()));
        let photo = |position: usize| Photo::of_file(&choose_file(files[position])?, downscale).map(Ok);
        let label = |position: usize| relative(&files[position][0]);
        let joined =
            Self::join((&renders, &strs(&render_names)), (&strs(&photo_names), None), photo, label, source.panel);
        let joined = joined.map_err(|error| error.in_file(predicted))?.described(predicted, truth);
        // No dataset lists the views, so a render that is left over shows that its photograph is missing.
        Ok(Self { unscored: joined.unpaired.clone(), ..joined })
    }

    /// Pairs a folder of renders, or one render, with the selected views of a dataset. `has_own_masks` says that the caller
    /// will give masks, so that the dataset's are not missed.
    pub fn with_dataset(source: Renders<'_>, data: &Path, selection: &Selection, has_own_masks: bool) -> Result<Self> {
        let (predicted, dataset) = (source.path, Dataset::open(data)?);
        let caveats = dataset.caveats();
        let (all, views) = (dataset.split(selection.split)?, selection.views(&dataset)?);
        let [all_names, names] = [&all, &views].map(|views| Vec::from_iter(views.iter().map(|it| it.name.as_str())));
        let index_of: HashMap<&str, usize> = all_names.iter().copied().zip(0..).collect();
        let indices = Vec::from_iter(names.iter().map(|name| index_of[name]));
        let photo = |position: usize| {
            let view = views[position];
            let photo = view.scaled(selection.factor())?.photo.map(|photo| selection.with_mask(photo, view));
            Ok(photo.transpose()?.ok_or_else(|| view.why_no_photo()))
        };
        let renders = match predicted.is_file() {
            true if names.len() == 1 => Folder::of_file(names[0].to_owned(), predicted),
            true => Folder::of_file(view_name(predicted), predicted),
            false => {
                let mut renders = Folder::list(predicted, source.only)?;
                renders.keep_subfolders(&BTreeSet::new());
                renders.keep_split(selection.split)?;
                renders.keep_colour();
                renders.keep_side(false);
                keep_originals(&mut renders, &all_names);
                renders
            }
        };
        let photos = (&names[..], Some(InSplit { indices: &indices, names: &all_names }));
        let (is_subset, label) = (selection.is_subset(), |position: usize| names[position].into());
        let joined = Self::join((&renders, &strs(&renders.names())), photos, photo, label, source.panel);
        let mut joined = joined.map_err(|error| error.in_file(predicted))?.described(predicted, data);
        // The renders of views that were left out on purpose are not missed.
        if is_subset {
            joined.unpaired.clone_from(&joined.unscored);
        }
        joined.warnings.extend(caveats);
        joined.warnings.extend(selection.unused_masks(&views).filter(|_| !has_own_masks).as_ref().map(Caveat::of));
        Self { is_subset, ..joined }.without_empty_masks()
    }

    /// Names the comparison after its folders, and says what is unusual about its pairs.
    fn described(mut self, predicted: &Path, truth: &Path) -> Self {
        if let Some(Pair { render, window, .. }) = self.pairs.iter().find(|it| it.window != it.render.whole()) {
            let (path, Window { x, y, .. }) = (render.path.display(), window);
            log::info!("pictures such as {path} hold several panels, and the one at ({x}, {y}) is scored");
        }
        if let Some(Pair { photo, .. }) = self.pairs.iter().find(|pair| pair.is_one_file()) {
            self.warnings.push(Caveat::implied(format!("{} is compared with itself", relative(&photo.path))).logged());
        }
        let about = About::of(None, Some(truth), "");
        let folder = if predicted.is_dir() { predicted } else { predicted.parent().unwrap_or(predicted) };
        let label = method_name(folder, &about.scene).unwrap_or_else(|| folder_name(predicted));
        Self { about: About { label, ..about }, ..self }
    }

    /// Gives each photograph its mask from a folder, in which they are paired as renders are. One file serves them all.
    pub fn with_masks(mut self, masks: &Path) -> Result<Self> {
        masks.metadata().map_err(|error| Error::read(masks, &error))?;
        let mut found = vec![masks.is_file().then(|| masks.to_owned()); self.pairs.len()];
        if masks.is_dir() {
            let folder = Folder::of_masks(masks)?;
            let files = Vec::from_iter(folder.images.values());
            let path = |photo: &Path| format!("{}/{}", folder_name(photo), view_name(photo));
            let photos = short_names(&Vec::from_iter(self.pairs.iter().map(|pair| path(&pair.photo.path))));
            let (positions, how) = pair_masks(&strs(&folder.names()), &strs(&photos));
            positions.iter().for_each(|&[mask, photo]| found[photo] = Some(files[mask][0].clone()));
            if let Some((how, &[mask, photo])) = how.zip(positions.last()) {
                log::info!("the masks are paired {how}, such as {} with {}", files[mask][0].display(), photos[photo]);
            }
        }
        for (Pair { photo, .. }, mask) in self.pairs.iter_mut().zip(found) {
            let cause = format!("it holds no mask for {}", photo.path.display());
            let missing = Error::input(cause, "give each mask the name of its photograph").in_file(masks);
            photo.mask = Some(mask.ok_or(missing)?);
        }
        self.without_empty_masks()
    }

    /// A pair whose mask leaves no pixel has no score, and counts as unpaired.
    fn without_empty_masks(mut self) -> Result<Self> {
        let (mut kept, mut reason) = (Vec::new(), None);
        for pair in self.pairs {
            if pair.photo.is_masked_out(pair.photo.whole())? {
                log::warn!("{}", reason.insert(empty_mask(&pair.photo)).without_remedy());
                self.unscored.push(pair.name.clone());
                self.unpaired.push(pair.name);
            } else {
                kept.push(pair);
            }
        }
        reason.filter(|_| kept.is_empty()).map_or(Ok(Self { pairs: kept, ..self }), Err)
    }

    /// Each side comes with the names that it is paired by. `photo` opens the photograph at a position or says why there
    /// is none, and `label` names it for the user.
    fn join(
        (renders, names): (&Folder, &[&str]),
        (photo_names, split): (&[&str], Option<InSplit<'_>>),
        photo: impl Fn(usize) -> Result<Result<Photo>>,
        label: impl Fn(usize) -> String,
        panel: Option<u32>,
    ) -> Result<Self> {
        let (own_names, files, is_dataset) =
            (renders.names(), Vec::from_iter(renders.images.values()), split.is_some());
        let (mut positions, how) = pair(names, photo_names, split)?;
        positions.sort_by_cached_key(|&[render, it]| (is_dataset.then_some(it), Words::of(names[render]), render));
        let [mut renders_left, mut photos_left] = [names, photo_names].map(|side| BTreeSet::from_iter(0..side.len()));
        let mut pairs = Vec::new();
        let mut why_none = Error::input("none of its images has a photograph", "give paired images one name");
        for [render, position] in positions {
            let name = if is_dataset { photo_names[position] } else { &own_names[render] };
            // A dataset may list a view whose image is missing, which `eval` skips too.
            let Ok(photo) = photo(position)?.map_err(|error| why_none = error) else { continue };
            pairs.push(Pair::new(name.into(), &choose_file(files[render])?, photo, panel)?);
            renders_left.remove(&render);
            photos_left.remove(&position);
        }
        let last = pairs.last().ok_or(why_none)?;
        // The pairing is certain only if the names are equal and no photograph is left over.
        if counts_up(names) && (how.is_some() || !photos_left.is_empty()) {
            check_pairs(&pairs, (0..photo_names.len()).filter_map(|position| photo(position).ok()?.ok()))?;
        }
        if let Some(how) = how {
            let (render, photo) = (last.render.path.display(), last.photo.path.display());
            log::info!("the images are paired {how}, such as {render} with {photo}");
        }
        let unscored = Vec::from_iter(photos_left.into_iter().map(label));
        let unpaired = renders_left.into_iter().map(|render| relative(&files[render][0])).chain(unscored.clone());
        Ok(Self { pairs, unpaired: unpaired.collect(), unscored, ..Self::default() })
    }

    /// A gate must not pass on only some of the photographs, or on images that are compared with themselves.
    pub fn check_for_gates(&self) -> Result<()> {
        if let Some(first) = self.unscored.first() {
            let (count, total) = (self.unscored.len(), self.unscored.len() + self.pairs.len());
            let cause = format!("a gate needs all {total} photographs, and {count} cannot be scored, such as {first}");
            let remedy = "add what is missing, or choose the others with `data` and `views` or `every`, or with `only`";
            let settings = [Setting::Data, Setting::Views, Setting::Every, Setting::Only];
            return Err(Error::input(cause, remedy).about(settings));
        }
        let Some(pair) = self.pairs.iter().find(|pair| pair.is_one_file()) else { return Ok(()) };
        let remedy = "give two folders, or mark the photographs with `gt`, as in lego_r_0.png and lego_gt_0.png";
        Err(Error::usage("it would be compared with itself, and so pass any gate", remedy).in_file(&pair.photo.path))
    }

    /// The greatest width and height of the images.
    pub fn frame(&self) -> [u32; 2] {
        [0, 1].map(|axis| self.pairs.iter().map(|pair| pair.photo.size()[axis]).max().unwrap_or(1))
    }

    /// An image that has no pair is an error if `strict`, and otherwise gives a warning.
    pub fn check_paired(&self, strict: bool) -> Result<()> {
        let cause = format!("{} unpaired: {}", self.unpaired.len(), self.unpaired.join(", "));
        if !self.unpaired.is_empty() && strict {
            return Err(Error::input(cause, "add their pairs, or leave out `strict`").about([Setting::Strict]));
        } else if !self.unpaired.is_empty() {
            log::warn!("not scored, {cause}");
        }
        Ok(())
    }
}

fn strs(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}

/// A render that adds a word to another's name is a view of its own only if a photograph has that name too.
fn keep_originals(renders: &mut Folder, photos: &[&str]) {
    let views: HashSet<Words> = photos.iter().map(|name| Words::of(name).view()).collect();
    renders.keep_originals(|name| views.contains(&name.view()));
}

impl Pair {
    fn is_one_file(&self) -> bool {
        self.render.path.canonicalize().ok() == self.photo.path.canonicalize().ok()
    }

    fn new(name: String, render: &Path, photo: Photo, panel: Option<u32>) -> Result<Self> {
        let render = Photo::of_file(render, 1)?;
        // A photograph that was stored sideways is scored as its render shows it.
        let photo = photo.turned_to(render.size())?;
        let (size @ [w, h], other @ [width, height]) = (render.size(), photo.size());
        if let panels @ [_, ..] = &panels(size, other)[..] {
            return Ok(Self { name, window: choose_panel(&render, panels, &photo, panel)?, render, photo });
        }
        let cause = format!("it is {w} x {h}, but {} is {width} x {height}", photo.path.display());
        let factor = (width / w).max(height / h);
        let divides =
            (2..=width.min(height)).contains(&factor) && !panels(size, other.map(|it| it / factor)).is_empty();
        let remedy = divides.then(|| format!("use `downscale={}` to reduce the photographs", factor * photo.step));
        let remedy = remedy.unwrap_or("compare images of one size".into());
        Err(Error::input(cause, remedy).about([Setting::Downscale]).in_file(&render.path))
    }
}
