//! Ctrl-C and SIGTERM. They end the program at once until `catch` is called, as there is nothing to save before then.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock, Once};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::interrupt::Interrupt;

pub(super) const RERUN: &str = "run it again";
pub(super) const RESUME: &str = "pass --resume to keep what it finished";

static FLAG: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub(super) fn interrupt(remedy: &'static str) -> Interrupt {
    Interrupt { flag: FLAG.clone(), remedy }
}

/// After this call, a signal only sets the [`interrupt`], so that the run can stop cleanly.
pub(super) fn catch() {
    static CAUGHT: Once = Once::new();
    CAUGHT.call_once(|| [SIGINT, SIGTERM].into_iter().for_each(|it| _ = signal_hook::flag::register(it, FLAG.clone())));
}
