//! A hidden list, in the output folder, of the name and the hash of each file that raybatch wrote there.
//!
//! The first line of `.raybatch.files` gives its format. Each later one is a JSON list of a path and a BLAKE3 hash. A line
//! is added before its file gets its name, so a run that is killed leaves no file without one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use serde_json::json;

use super::recognise;
use crate::error::{Error, Result};
use crate::io::atomic_file;

const NAME: &str = ".raybatch.files";
const FIRST_LINE: &str = "{\"format\":1,\"about\":\"the files that raybatch wrote here, and so may replace\"}";

pub(super) struct Manifest {
    folder: PathBuf,
    /// The paths are within the folder. One has several hashes if a run was killed while it replaced that file.
    hashes: BTreeMap<PathBuf, Vec<String>>,
    /// This is opened for the first new line, so that a run which is refused changes nothing.
    file: Option<File>,
}

pub(super) fn hash_of(path: &Path) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().to_hex().to_string())
}

impl Manifest {
    /// A folder may have no manifest, as when it was copied without hidden files. Then its report tells what is ours.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(NAME);
        let mut manifest = Self { folder: folder.to_owned(), hashes: BTreeMap::new(), file: None };
        if !path.exists() {
            manifest.adopt(recognise::listed_in_report(folder).iter().map(|name| folder.join(name)));
        } else {
            let text = path.is_file().then(|| fs::read_to_string(&path).ok()).flatten();
            let lines = text.as_ref().and_then(|text| text.strip_prefix(FIRST_LINE));
            let lines =
                lines.ok_or_else(|| Error::would_overwrite(&path, "this version cannot read this list of files"))?;
            let entries = lines.lines().flat_map(serde_json::from_str::<(PathBuf, String)>);
            // A manifest that came with someone else's folder must not lead out of it.
            let is_inside = |name: &Path| name.components().all(|part| matches!(part, Component::Normal(_)));
            entries
                .filter(|(name, _)| is_inside(name))
                .for_each(|(name, hash)| manifest.hashes.entry(name).or_default().push(hash));
        }
        Ok(manifest)
    }

    /// In a folder without a list, takes these for a run's files if their content is of the right kind.
    pub fn adopt(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        if self.folder.join(NAME).exists() {
            return;
        }
        for path in paths {
            let name = self.name_of(&path).to_owned();
            if recognise::fits_its_name(&name, &path) {
                self.hashes.extend(hash_of(&path).map(|hash| (name, vec![hash])));
            }
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.hashes.keys().map(|name| self.folder.join(name))
    }

    /// Whether the file at `path` is still as raybatch wrote it.
    pub fn is_as_written(&self, path: &Path) -> bool {
        let hashes = self.hashes.get(self.name_of(path)).filter(|_| path.is_file());
        hashes.is_some_and(|hashes| hash_of(path).is_ok_and(|hash| hashes.contains(&hash)))
    }

    /// Lists a file, and then lets `put_in_place` give it its name.
    pub fn add(&mut self, path: &Path, hash: String, put_in_place: impl FnOnce() -> Result<()>) -> Result<()> {
        let name = self.name_of(path).to_owned();
        let (own_path, mut file) = (self.folder.join(NAME), self.open()?);
        file.write_all(line(&name, &hash).as_bytes()).map_err(|error| Error::write(&own_path, &error))?;
        put_in_place().map(|()| _ = self.hashes.insert(name, vec![hash]))
    }

    /// Makes sure that the list is on disk. That must come before a report that it was made from is removed.
    pub fn open(&mut self) -> Result<&File> {
        let path = self.folder.join(NAME);
        let file = match self.file.take() {
            Some(file) => file,
            None => self
                .save()
                .map(|()| File::options().append(true).open(&path))?
                .map_err(|it| Error::write(&path, &it))?,
        };
        Ok(self.file.insert(file))
    }

    fn save(&self) -> Result<()> {
        let present = self.hashes.iter().filter(|(name, _)| self.folder.join(name).exists());
        let lines = String::from_iter(present.flat_map(|(name, hashes)| hashes.iter().map(|hash| line(name, hash))));
        atomic_file::write(&self.folder.join(NAME), |file| write!(file, "{FIRST_LINE}\n{lines}"))
    }

    fn name_of<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.folder).unwrap_or(path)
    }
}

/// The separator is the same on every system, so that the folder can be moved to another.
fn line(name: &Path, hash: &str) -> String {
    format!("{}\n", json!([Vec::from_iter(name.iter().map(|part| part.to_string_lossy())).join("/"), hash]))
}

impl Drop for Manifest {
    /// Leaves out the lines of files that have been replaced or removed. If that fails, the longer list is still right.
    fn drop(&mut self) {
        if self.file.take().is_some() {
            _ = self.save();
        }
    }
}
