//! Which of a dataset's views are rendered, at what size, and how they are cropped.

use std::ops::Range;
use std::path::Path;
use std::str::FromStr;

use crate::camera::Window;
use crate::error::{Error, Result, Setting};
use crate::io::dataset::{Dataset, Photo, Split, View};
use crate::io::{images, text};
use crate::render::Target;

/// Indices, half-open ranges and names, as in `0,3,8..12,r_40`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ViewList(pub Vec<ViewChoice>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ViewChoice {
    Indices(Range<usize>),
    /// A view's name, which may have its image's extension. A number that is no view's name is an index.
    Name(String),
}

impl FromStr for ViewList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let choice = |part: &str| {
            let number = |text: &str| text.trim().parse::<usize>().ok();
            match part.split_once("..").filter(|_| !part.contains(|it: char| it.is_alphabetic() || it == '_')) {
                Some((start, end)) => {
                    Some(number(start)?..number(end)?).filter(|it| !it.is_empty()).map(ViewChoice::Indices)
                }
                None => Some(part.trim()).filter(|name| !name.is_empty()).map(|name| ViewChoice::Name(name.into())),
            }
        };
        let wrong =
            |part: &str| format!("`{part}` selects no view; write indices, ranges and names like 0,3,8..12,r_40");
        text.split(',').map(|part| choice(part).ok_or_else(|| wrong(part))).collect::<Result<_, _>>().map(Self)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub split: Split,
    pub views: Option<ViewList>,
    pub every: Option<u32>,
    /// This is `None` if the user has left it to the model.
    pub downscale: Option<u32>,
    pub size: Option<[u32; 2]>,
    pub crop: Option<Window>,
    /// Whether only the pixels inside the dataset's masks are scored.
    pub masked: bool,
}

impl Default for Selection {
    /// The whole test split, at the size that the model suggests.
    fn default() -> Self {
        Self { split: Split::Test, views: None, every: None, downscale: None, size: None, crop: None, masked: false }
    }
}

impl Selection {
    pub fn whole(split: Split, downscale: u32) -> Self {
        Self { split, downscale: Some(downscale), ..Self::default() }
    }

    pub fn factor(&self) -> u32 {
        self.downscale.unwrap_or(1)
    }

    /// Takes the downscale that the model was trained at, unless one is stated.
    pub fn on(self, dataset: Option<&Dataset>) -> Self {
        let trained_at = dataset.and_then(|dataset| dataset.followed.as_ref()).map(|followed| followed.downscale);
        Self { downscale: self.downscale.or(trained_at), ..self }
    }

    pub fn is_subset(&self) -> bool {
        self.views.is_some() || self.every.is_some_and(|every| every > 1)
    }

    pub fn views<'a>(&self, dataset: &'a Dataset) -> Result<Vec<&'a View>> {
        self.choose(dataset.split(self.split)?, |view| Some(&view.name)).map_err(|error| error.in_file(&dataset.path))
    }

    /// Applies `views` and `every` to the whole split.
    pub fn choose<'a, T>(&self, all: Vec<&'a T>, name_of: impl Fn(&'a T) -> Option<&'a str>) -> Result<Vec<&'a T>> {
        let Some(ViewList(choices)) = &self.views else {
            return Ok(all.into_iter().step_by(self.every.unwrap_or(1) as usize).collect());
        };
        let find = |name: &str| {
            let (path, named) = (Path::new(name), |name| all.iter().position(|&view| name_of(view) == Some(name)));
            let stem = path.file_stem().and_then(|stem| stem.to_str()).filter(|_| images::is_image_path(path));
            let (by_name, index) =
                (named(name).or_else(|| named(stem?)), name.parse().ok().filter(|&it| it < usize::MAX));
            if let Some((_, index)) = by_name.zip(index).filter(|&(found, index)| found != index && index < all.len()) {
                log::info!("{name} is taken as a view's name; the view at that index is {index}..{}", index + 1);
            }
            by_name.or(index).ok_or_else(|| {
                let names = || all.iter().filter_map(|&view| name_of(view));
                let example = names().next().map(|name| format!(" or a name such as {name}")).unwrap_or_default();
                let remedy = text::suggest(name, names(), &format!("give `views` an index{example}"));
                Error::usage(format!("there is no view {name} in its {} split", self.split), remedy)
                    .about([Setting::Views])
            })
        };
        let range = |choice: &ViewChoice| match choice {
            ViewChoice::Indices(range) => Ok(range.clone()),
            ViewChoice::Name(name) => find(name).map(|index| index..index + 1),
        };
        let ranges = choices.iter().map(range).collect::<Result<Vec<_>>>()?;
        if ranges.is_empty() {
            return Err(Error::usage("no view is selected", "give `views` at least one index").about([Setting::Views]));
        }
        if let Some(range) = ranges.iter().find(|range| range.end > all.len()) {
            let cause = format!("there is no view {} in its {} split", range.end - 1, self.split);
            let remedy = format!("give `views` within 0..{}, where the end is excluded", all.len());
            return Err(Error::usage(cause, remedy).about([Setting::Views]));
        }
        let mut is_taken = vec![false; all.len()];
        let indices = ranges.iter().cloned().flatten().filter(|&index| !std::mem::replace(&mut is_taken[index], true));
        Ok(indices.map(|index| all[index]).collect())
    }

    /// Gives the view's photograph its mask, if the scores are to be masked.
    pub fn with_mask(&self, photo: Photo, view: &View) -> Result<Photo> {
        Ok(photo.with_mask(self.masked.then(|| view.mask_path(self.factor())).transpose()?))
    }

    /// The warning for views that have masks, if they are scored without them.
    pub fn unused_masks(&self, views: &[&View]) -> Option<Error> {
        let cause = "the dataset has masks, but the scores cover whole images";
        let reason = Error::usage(cause, "use `masked` to score only the pixels inside them").about([Setting::Masked]);
        (!self.masked && views.iter().any(|view| view.has_mask())).then_some(reason)
    }

    /// Applies `size` and `crop`.
    pub fn frame(&self, mut target: Target) -> Result<Target> {
        if let Some(size) = self.size {
            target.resize(size);
        }
        let (width, height) = (target.camera.width, target.camera.height);
        images::check_size(width.into(), height.into())?;
        target.window = self.crop.unwrap_or(target.window);
        let Window { x, y, width: w, height: h } = target.window;
        if x.saturating_add(w) > width || y.saturating_add(h) > height {
            let cause = format!("`crop={x},{y},{w},{h}` reaches outside its {width} x {height} pixels");
            return Err(Error::usage(cause, "give the window in pixels of the downscaled view").about([Setting::Crop]));
        }
        Ok(target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_wins_over_an_index() {
        let chosen = |list: &str| {
            let selection = Selection { views: list.parse().ok(), ..Selection::whole(Split::Test, 1) };
            let names = ["0002", "0", "10-30", "0115"];
            selection
                .choose(names.iter().collect(), |name| Some(*name))
                .ok()
                .map(|it| Vec::from_iter(it.into_iter().copied()))
        };
        assert_eq!(chosen("0115,0002,0,10-30").unwrap(), ["0115", "0002", "0", "10-30"]);
        assert_eq!(chosen("2,0..1,0115.jpg").unwrap(), ["10-30", "0002", "0115"]);
        assert_eq!(chosen("115"), None);
    }
}
