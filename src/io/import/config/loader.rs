//! The settings of the dataset loaders that NeRF, mip-NeRF and their ports share.

use super::bindings::Bindings;
use crate::error::Result;
use crate::model::Loader;

/// One program's names for the settings. A setting that the program lacks has an empty name.
#[derive(Default)]
pub(crate) struct LoaderKeys {
    pub kind: &'static str,
    pub white_background: &'static str,
    /// A program that has this switch uses `factor` only for LLFF.
    pub half_res: &'static str,
    pub factor: &'static str,
    pub spherify: &'static str,
    pub llff_hold: &'static str,
}

impl LoaderKeys {
    pub const NERF: Self = Self {
        kind: "dataset_type",
        white_background: "white_bkgd",
        half_res: "half_res",
        factor: "factor",
        spherify: "spherify",
        llff_hold: "llffhold",
    };

    /// Also says whether the loader is LLFF's, if the settings name one.
    pub fn read(&self, config: &Bindings) -> Result<(Loader, Option<bool>)> {
        let kind = config.word(self.kind)?;
        let (is_blender, is_llff) = (kind.as_deref() == Some("blender"), kind.as_ref().map(|kind| kind == "llff"));
        if let Some(kind) = kind.filter(|kind| !["blender", "llff", "multicam", "multi_blender"].contains(&&**kind)) {
            let cause =
                format!("raybatch does not know how the {kind:.40} loader places cameras and sets near and far");
            config.warn(self.kind, &cause, "check the first render against its photograph");
        }
        let reduced_by = if is_llff == Some(true) || (is_blender && self.half_res.is_empty()) {
            config
                .count(self.factor)?
                .map(|factor| (format!("{}{} = {factor}", config.prefix, self.factor), factor.max(1)))
        } else {
            // Another loader may have reduced the images although this switch is off.
            let is_on = config.flag(self.half_res)?.filter(|&is_on| is_on || is_blender);
            is_on.map(|is_on| (self.half_res.to_owned(), if is_on { 2 } else { 1 }))
        };
        let may_be_llff = is_llff != Some(false);
        let loader = Loader {
            is_blender,
            drops_alpha: config.flag(self.white_background)? == Some(false),
            spherifies: may_be_llff && config.flag(self.spherify)? == Some(true),
            llff_hold: config.count(self.llff_hold)?.filter(|&every| may_be_llff && every != 8),
            reduced_by,
            ..Loader::default()
        };
        Ok((loader, is_llff))
    }
}
