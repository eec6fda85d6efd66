//! Finds the pairs of images that are to be scored.

use std::path::{Path, PathBuf};

use super::folder::{Folder, choose_file};
use super::names::{Words, view_name};
use super::pairing::{InSplit, pair, pair_masks};
use crate::caveat::Caveat;
use crate::error::{Error, Result, Setting};
use crate::io::dataset::{Dataset, Photo, View};
use crate::report::{About, folder_name, relative};
use crate::run::scene::{Selection, empty_mask};

pub(super) struct Pair {
    pub name: String,
    pub render: Photo,
    pub photo: Photo,
}

/// The images to be scored, paired and of matching sizes.
pub(crate) struct Comparison {
    pub(super) pairs: Vec<Pair>,
    pub(super) unpaired: Vec<String>,
    pub(super) warnings: Vec<Caveat>,
    pub(super) about: About,
    pub(super) is_subset: bool,
}

impl Comparison {
    /// Pairs two images or two folders. The photographs are reduced by `downscale`.
    pub fn of_files(predicted: &Path, truth: &Path, downscale: u32) -> Result<Self> {
        for path in [predicted, truth] {
            path.metadata().map_err(|error| Error::read(path, &error))?;
        }
        if predicted.is_dir() != truth.is_dir() {
            return Err(Error::usage("one path is a folder and the other a file", "compare two images or two folders"));
        }
        if !predicted.is_dir() {
            let pair = Pair::new(view_name(predicted), predicted, Photo::of_file(truth, downscale)?)?;
            return Ok(Self::new(vec![pair], Vec::new(), None).named(predicted, truth));
        }

        let (renders, mut photos) = (renders_in(predicted)?, Folder::list(truth)?);
        photos.keep_side(true);
        let (names, files): (Vec<&str>, Vec<_>) = photos.0.iter().map(|(name, files)| (name.as_str(), files)).unzip();
        let photo = |position: usize| Photo::of_file(&choose_file(files[position])?, downscale).map(Ok);
        let label = |position: usize| relative(&files[position][0]);
        let joined = Self::join(&renders, (&names, None), photo, label, true);
        Ok(joined.map_err(|error| error.in_file(predicted))?.named(predicted, truth))
    }

    /// Pairs a folder of renders, or one render, with the selected views of a dataset. `has_own_masks` says that the caller
    /// will give masks, so that the dataset's are not missed.
    pub fn with_dataset(predicted: &Path, data: &Path, selection: &Selection, has_own_masks: bool) -> Result<Self> {
        let dataset = Dataset::open(data)?;
        let caveats = dataset.caveats();
        let (all, views) = (dataset.split(selection.split)?, selection.views(&dataset)?);
        let index = |view: &&View| all.iter().position(|other| std::ptr::eq(*view, *other));
        let indices: Vec<usize> = views.iter().filter_map(index).collect();
        let names: Vec<&str> = views.iter().map(|view| view.name.as_str()).collect();
        let photo = |position: usize| {
            let view = views[position];
            let photo = view.scaled(selection.factor())?.photo.map(|photo| selection.with_mask(photo, view));
            Ok(photo.transpose()?.ok_or_else(|| view.why_no_photo()))
        };
        let renders = match predicted.is_file() {
            true if names.len() == 1 => Folder([(names[0].to_owned(), vec![predicted.to_owned()])].into()),
            true => Folder([(view_name(predicted), vec![predicted.to_owned()])].into()),
            false => renders_in(predicted)?,
        };
        let photos = (&names[..], Some(InSplit { indices: &indices, n_views: all.len() }));
        let is_subset = selection.is_subset();
        let joined = Self::join(&renders, photos, photo, |position| names[position].into(), !is_subset);
        let mut joined = joined.map_err(|error| error.in_file(predicted))?.named(predicted, data);
        joined.warnings.extend(caveats);
        joined.warnings.extend(selection.unused_masks(&views).filter(|_| !has_own_masks).as_ref().map(Caveat::of));
        Self { is_subset, ..joined }.without_empty_masks()
    }

    fn named(self, predicted: &Path, truth: &Path) -> Self {
        Self { about: About { label: folder_name(predicted), ..About::of(None, Some(truth)) }, ..self }
    }

    /// Gives each photograph its mask from a folder, in which they are paired as renders are. One file serves them all.
    pub fn with_masks(mut self, masks: &Path) -> Result<Self> {
        masks.metadata().map_err(|error| Error::read(masks, &error))?;
        let mut found = vec![masks.is_file().then(|| masks.to_owned()); self.pairs.len()];
        if masks.is_dir() {
            let folder = Folder::of_masks(masks)?;
            let (names, files): (Vec<&str>, Vec<_>) = folder.0.iter().map(|(name, it)| (name.as_str(), it)).unzip();
            let photos = Vec::from_iter(self.pairs.iter().map(|pair| view_name(&pair.photo.path)));
            let (positions, how) = pair_masks(&names, &Vec::from_iter(photos.iter().map(String::as_str)));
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
                self.unpaired.push(pair.name);
            } else {
                kept.push(pair);
            }
        }
        reason.filter(|_| kept.is_empty()).map_or(Ok(Self { pairs: kept, ..self }), Err)
    }

    /// `photo` opens the photograph at a position or says why there is none, and `label` names it for the user. A render
    /// that has no photograph counts as unpaired only if `wants_all_renders`.
    fn join(
        renders: &Folder,
        (photo_names, split): (&[&str], Option<InSplit<'_>>),
        photo: impl Fn(usize) -> Result<Result<Photo>>,
        label: impl Fn(usize) -> String,
        wants_all_renders: bool,
    ) -> Result<Self> {
        let (names, files): (Vec<&str>, Vec<&Vec<PathBuf>>) = renders.0.iter().map(|(name, it)| (&**name, it)).unzip();
        let is_dataset = split.is_some();
        let (mut positions, how) = pair(&names, photo_names, split)?;
        positions
            .sort_by_cached_key(|&[render, photo]| (is_dataset.then_some(photo), Words::of(names[render]), render));
        let (mut pairs, mut is_paired) = (Vec::new(), [names.len(), photo_names.len()].map(|count| vec![false; count]));
        let mut missing = None;
        for [render, position] in positions {
            let name = if is_dataset { photo_names[position] } else { names[render] };
            match photo(position)? {
                Ok(photo) => pairs.push(Pair::new(name.into(), &choose_file(files[render])?, photo)?),
                // A dataset may list a view whose image is missing, which `eval` skips too.
                Err(error) => {
                    missing = Some(error);
                    continue;
                }
            }
            (is_paired[0][render], is_paired[1][position]) = (true, true);
        }
        if let Some(error) = missing.filter(|_| pairs.is_empty()) {
            return Err(error);
        }
        let left =
            |side: usize| is_paired[side].iter().enumerate().filter(|(_, is_paired)| !**is_paired).map(|it| it.0);
        let of_renders = left(0).filter(|_| wants_all_renders).map(|render| relative(&files[render][0]));
        Ok(Self::new(pairs, of_renders.chain(left(1).map(label)).collect(), how))
    }

    fn new(pairs: Vec<Pair>, unpaired: Vec<String>, how: Option<&str>) -> Self {
        if let Some((how, Pair { render, photo, .. })) = how.zip(pairs.last()) {
            log::info!("the images are paired {how}, such as {} with {}", render.path.display(), photo.path.display());
        }
        let warning = pairs
            .iter()
            .find(|pair| pair.is_one_file())
            .map(|it| format!("{} is compared with itself", relative(&it.photo.path)));
        let warning = warning.map(Caveat::implied).map(Caveat::logged);
        Self { pairs, unpaired, warnings: warning.into_iter().collect(), about: About::default(), is_subset: false }
    }

    /// Images that are set against themselves would pass any gate.
    pub fn check_for_gates(&self) -> Result<()> {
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
        match (self.unpaired.is_empty(), strict) {
            (true, _) => {}
            (_, true) => {
                return Err(Error::input(cause, "add their pairs, or leave out `strict`").about([Setting::Strict]));
            }
            _ => log::warn!("not scored, {cause}"),
        }
        Ok(())
    }
}

fn renders_in(folder: &Path) -> Result<Folder> {
    let mut renders = Folder::list(folder)?;
    renders.keep_side(false);
    Ok(renders)
}

impl Pair {
    fn is_one_file(&self) -> bool {
        self.render.path.canonicalize().ok() == self.photo.path.canonicalize().ok()
    }

    fn new(name: String, render: &Path, photo: Photo) -> Result<Self> {
        let render = Photo::of_file(render, 1)?;
        // A photograph that was stored sideways is scored as its render shows it.
        let photo = photo.turned_to(render.size())?;
        let (size @ [w, h], other @ [width, height]) = (render.size(), photo.size());
        if size == other {
            return Ok(Self { name, render, photo });
        }
        let cause = format!("it is {w} x {h}, but {} is {width} x {height}", photo.path.display());
        let remedy = match width / w {
            factor @ 2.. if other.map(|side| side / factor) == size => {
                format!("use `downscale={}` to reduce the photographs", factor * photo.step)
            }
            _ => "compare images of one size".into(),
        };
        Err(Error::input(cause, remedy).about([Setting::Downscale]).in_file(&render.path))
    }
}
