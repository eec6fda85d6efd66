//! Which of a GPU's kernels is fastest on a model. The answer is cached, because kernels differ by rounding, and a
//! timing could come out the other way next time.

use std::io::Write;
use std::path::PathBuf;

use super::occupancy::cache_folder;
use crate::backend::Kernel;
use crate::backend::device::{Device, DeviceKind};
use crate::error::Result;
use crate::model::field::Field;

/// A kernel must take less than this share of a preferred one's time to replace it.
const MAX_TIME_RATIO: f64 = 0.9;

pub(super) struct KernelChoice {
    /// The kernels that are timed, in order of preference. All have one precision.
    candidates: Vec<Kernel>,
    path: PathBuf,
}

impl KernelChoice {
    /// Returns `None` if there is nothing to choose. The kernels of the other devices have a known order.
    pub fn new(device: &Device, field: &Field, offered: &[Kernel]) -> Option<Self> {
        let candidates = Vec::from_iter(offered.iter().copied().filter(|it| it.precision() == offered[0].precision()));
        let info =
            Some(device).filter(|_| candidates.len() > 1).map(Device::info).filter(|it| it.kind == DeviceKind::Gpu)?;
        let layers = field.mlps.iter().flat_map(|mlp| &mlp.density);
        let shape = Vec::from_iter(layers.map(|layer| [layer.n_hidden, layer.n_encoded, layer.n_outputs()]));
        let key = format!("{} {info:?} {candidates:?} {shape:?}", env!("CARGO_PKG_VERSION"));
        let name = format!("{}.kernel", &blake3::hash(key.as_bytes()).to_hex()[..32]);
        Some(Self { candidates, path: cache_folder()?.join(name) })
    }

    pub fn cached(&self) -> Option<Kernel> {
        let name = std::fs::read_to_string(&self.path).ok()?;
        self.candidates.iter().copied().find(|kernel| kernel.to_string() == name)
    }

    /// Times the candidates and caches the fastest. `time` gives `None` for one that is ruled out.
    ///
    /// If the cache cannot be written, nothing is chosen. If another process wrote first, its choice is kept.
    pub fn make(&self, mut time: impl FnMut(Kernel) -> Result<Option<f64>>) -> Result<()> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let file = std::fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder));
        let Ok(mut file) = file else { return Ok(()) };
        let mut best: Option<(Kernel, f64)> = None;
        for &kernel in &self.candidates {
            let Some(seconds) = time(kernel)? else { continue };
            log::debug!("kernel {kernel} takes {:.2} ns a sample", 1e9 * seconds);
            best = best.filter(|best| seconds >= MAX_TIME_RATIO * best.1).or(Some((kernel, seconds)));
        }
        if best.is_some_and(|(kernel, _)| write!(file, "{kernel}").is_ok()) {
            let is_damaged = self.path.exists() && self.cached().is_none();
            _ = if is_damaged { file.persist(&self.path) } else { file.persist_noclobber(&self.path) };
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Kernel::{Coop8, Coop16, FusedF16};

    #[test]
    fn a_clear_lead_wins_and_the_first_choice_stands() {
        let folder = tempfile::tempdir().unwrap();
        let choose = |name: &str, seconds: [Option<f64>; 3]| {
            let choice = KernelChoice { candidates: vec![Coop16, Coop8, FusedF16], path: folder.path().join(name) };
            let mut seconds = seconds.into_iter();
            choice.make(|_| Ok(seconds.next().flatten())).unwrap();
            choice.cached()
        };
        assert_eq!(choose("a", [Some(1.0), Some(0.95), Some(2.0)]), Some(Coop16));
        assert_eq!(choose("b", [None, Some(1.0), Some(0.5)]), Some(FusedF16));
        assert_eq!(choose("b", [Some(0.1), Some(1.0), Some(1.0)]), Some(FusedF16));
        assert_eq!(choose("c", [None; 3]), None);
        std::fs::write(folder.path().join("d"), "damaged").unwrap();
        assert_eq!(choose("d", [Some(1.0), Some(0.5), None]), Some(Coop8));
        assert_eq!(choose("d/under a file", [Some(1.0), Some(0.5), None]), None);
    }
}
