//! The entries of a zip archive. Each is checked, and unpacked if it is compressed, only when it is first read.

use std::cell::{Cell, RefCell};
use std::io::{self, Read, Write};
use std::rc::Rc;

use zip::{CompressionMethod, ZipArchive};

use super::{MAX_BYTES, Storage, Stream};
use crate::error::Result;
use crate::io::import::errors::{check_limit, damaged};

pub(super) struct Archive {
    file: Storage,
    zip: RefCell<ZipArchive<Stream>>,
    n_unpacked: Cell<u64>,
}

impl Archive {
    pub fn open(file: &Storage) -> Result<Rc<Self>> {
        let zip = ZipArchive::new(file.stream()).map_err(damaged)?;
        Ok(Rc::new(Self { file: file.clone(), zip: zip.into(), n_unpacked: 0.into() }))
    }

    /// The folder that holds a file of this name.
    pub fn folder_of(&self, file_name: &str) -> Option<String> {
        let zip = self.zip.borrow();
        zip.file_names().flatten().find_map(|name| Some(name.strip_suffix(file_name)?.strip_suffix('/')?.to_owned()))
    }

    pub fn entry(self: &Rc<Self>, name: String) -> Option<Storage> {
        let zip = self.zip.borrow();
        let (size, archive) = (zip.by_index_data(zip.index_for_name(&name)?).ok()?.size(), self.clone());
        Some(Storage::deferred(size, move || archive.verified(&name, size)))
    }

    fn verified(&self, name: &str, size: u64) -> Result<Storage> {
        let broken = |cause: &dyn std::fmt::Display| damaged(format!("{name}: {cause}"));
        let mut zip = self.zip.borrow_mut();
        let entry = zip.by_name(name).map_err(|error| broken(&error))?;
        let start = entry.data_start().filter(|_| entry.compression() == CompressionMethod::Stored);
        // One byte more reaches the end of the entry, where its checksum is verified.
        let copy_to = |sink: &mut dyn Write| match io::copy(&mut entry.take(size.saturating_add(1)), sink) {
            Ok(n) if n == size => Ok(()),
            Ok(_) => Err(broken(&"it is not of its stated size")),
            Err(error) => Err(broken(&error)),
        };
        if let Some(start) = start {
            copy_to(&mut io::sink())?;
            return self.file.slice(start, size).ok_or_else(|| broken(&"it ends early"));
        }
        self.n_unpacked.update(|n| n.saturating_add(size));
        check_limit(self.n_unpacked.get(), MAX_BYTES, "unpacked bytes")?;
        let mut content = Vec::new();
        copy_to(&mut content).map(|()| content.into())
    }
}
