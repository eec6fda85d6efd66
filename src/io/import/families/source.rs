//! What a recogniser is given.

use std::path::{Path, PathBuf};

use crate::io::import::containers::Contents;
use crate::io::import::locate;

pub(crate) struct Source {
    pub contents: Contents,
    /// The checkpoint's file, unless the tensors came from memory. A recogniser adds the other files that it reads.
    pub files: Vec<PathBuf>,
}

impl Source {
    /// The folder in which to look for settings.
    pub fn folder(&self) -> Option<&Path> {
        self.files.first().map(|file| locate::folder(file))
    }
}
