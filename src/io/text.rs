//! Turns the bytes of a file into text, and recognises Git LFS pointers.

use std::borrow::Cow;

use crate::error::{Error, Result};

/// Decodes UTF-8, or the UTF-16 that a byte-order mark announces and Windows PowerShell writes. The mark is dropped.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Refuses the few lines of text that Git leaves in place of a large file that it has not fetched.
pub(crate) fn refuse_lfs_pointer(start_of_file: &[u8]) -> Result<()> {
    if start_of_file.starts_with(b"version https://git-lfs") {
        return Err(Error::input("it is a Git LFS pointer, not the file itself", "fetch it with `git lfs pull`"));
    }
    Ok(())
}
