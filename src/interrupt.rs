//! A request to stop, which long work checks several times a second.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, ErrorKind, Result};

#[derive(Clone, Debug, Default)]
pub(crate) struct Interrupt {
    pub flag: Arc<AtomicBool>,
    /// Tells the user how to continue afterwards.
    pub remedy: &'static str,
}

impl Interrupt {
    pub fn check(&self) -> Result<()> {
        if self.flag.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Interrupted, "the run was interrupted", self.remedy));
        }
        Ok(())
    }
}
