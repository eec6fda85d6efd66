//! LPIPS 0.1 (Zhang, Isola, Efros, Shechtman and Wang, 2018) of images with values from 0 to 1.

mod map;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::map::{LpipsMap, share_inside};
use super::{ExactSum, ScoredPair, Scores, Scoring};
use crate::backend::Kernel;
use crate::backend::device::{Device, Workspace};
use crate::backend::lpips::{self, Capacity, Convolver, Networks, TapRow};
use crate::error::{Error, Result};
use crate::interrupt::Interrupt;
use crate::io::images::{Rows, StoredImage};
use crate::model::lpips::LpipsNetwork;

/// These take RGB from [-1, 1] to what the backbones were trained on.
const SHIFT: [f32; 3] = [-0.030, -0.088, -0.188];
const SCALE: [f32; 3] = [0.458, 0.448, 0.450];

pub(crate) struct Lpips {
    convolver: Box<dyn Convolver>,
    networks: Vec<Arc<LpipsNetwork>>,
    capacity: Capacity,
    interrupt: Interrupt,
    pub kernel: Kernel,
}

/// One network's result for two images.
pub(crate) struct Distance {
    pub mean: f64,
    /// This has one channel and the images' size, and its mean is the score.
    pub map: Option<Arc<dyn Rows>>,
}

impl Lpips {
    /// Gives `None` if there is no network.
    pub fn new(
        device: &Device,
        workspace: &Workspace,
        networks: &Networks,
        preferred: Option<Kernel>,
        interrupt: &Interrupt,
    ) -> Result<Option<Self>> {
        let Some(columns) = &workspace.plan.lpips else { return Ok(None) };
        let (capacity, kernel) = (Capacity::new(networks, columns.size as usize), device.lpips_kernel(preferred));
        let convolver = device.convolver(networks, kernel, capacity, &workspace.ledger)?;
        Ok(Some(Self { convolver, networks: networks.to_vec(), capacity, interrupt: interrupt.clone(), kernel }))
    }

    /// The index of the last network, which is VGG if both are used.
    pub fn last(&self) -> usize {
        self.networks.len() - 1
    }

    /// Adds each network's score to `scores`. The map is the [`last`](Self::last) one's, and is made if it has a storage.
    pub fn add_to(&mut self, scores: &mut Scores, name: &str, pair: ScoredPair<'_>) -> Result<Option<Arc<dyn Rows>>> {
        let mut map = None;
        for index in 0..self.networks.len() {
            let backbone = self.networks[index].backbone;
            if let Err(error) = backbone.check_size(pair.images[0].size()) {
                log::warn!("{name} has no such score: {}", error.without_remedy());
                continue;
            }
            let map_storage = pair.map_storage.filter(|_| index == self.last());
            let distance = self.distance(index, ScoredPair { map_storage, ..pair })?;
            (*scores.lpips_mut(backbone), map) = (Some(distance.mean), distance.map);
        }
        Ok(map)
    }

    /// Compares two images by one of the networks.
    pub fn distance(&mut self, index: usize, pair: ScoredPair<'_>) -> Result<Distance> {
        let ScoredPair { images, mask, scoring, map_storage } = pair;
        let (network, size) = (&*self.networks[index], images[0].size());
        network.backbone.check_size(size)?;
        let (images, extents) = (pair.prepared(), size.map(|side| side as usize));
        // Gaussian Splatting leaves its images in [0, 1].
        let (gain, offset) = if scoring == Scoring::GaussianSplatting { (1.0, 0.0) } else { (2.0, -1.0) };
        let source = |image: usize, [x, y]: [usize; 2], out: &mut [f32]| {
            images[image].read(x as u32, y as u32, out)?;
            for rgb in out.as_chunks_mut::<3>().0 {
                *rgb = std::array::from_fn(|channel| (gain * rgb[channel] + offset - SHIFT[channel]) / SCALE[channel]);
            }
            Ok(())
        };

        let taps = network.sizes(extents).zip(&network.layers).filter(|(_, layer)| layer.linear.is_some());
        let taps: Vec<[u32; 2]> = taps.map(|(size, _)| size.map(|side| side as u32)).collect();
        let planes = map_storage.map(|storage| taps.iter().map(|&size| StoredImage::new(size, 1, storage)).collect());
        let mut planes: Option<Vec<_>> = planes.transpose()?;
        let mut sums: Vec<_> = taps.iter().map(|_| ExactSum::new()).collect();
        let mut sink = |TapRow { tap, position: [x, y], distances }: TapRow<'_>| {
            self.interrupt.check()?;
            let weight = |x| mask.map_or(1.0, |mask| share_inside(mask, size, taps[tap], [x, y]));
            sums[tap] += ExactSum::of(distances.iter().zip(x..).map(|(distance, x)| weight(x) * distance));
            planes.as_mut().map_or(Ok(()), |planes| planes[tap].write(x as u32, y as u32, distances))
        };
        lpips::run(&mut *self.convolver, (index, network), self.capacity, extents, &source, &mut sink)?;

        let overflow =
            |_| Error::input("LPIPS's network overflows", "scale the images to the range 0 to 1, or check its weights");
        let mean = |(sum, [width, height]): (&ExactSum, &[u32; 2])| {
            Ok(sum.total()? / (f64::from(*width) * f64::from(*height)))
        };
        let mean = sums.iter().zip(&taps).map(mean).sum::<Result<f64>>().map_err(overflow)?;
        let scored_share = mask.map_or(1.0, |mask| mask.n_inside() as f64 / (extents[0] * extents[1]) as f64);
        Ok(Distance { mean: mean / scored_share, map: planes.map(|taps| Arc::new(LpipsMap { size, taps }) as _) })
    }
}
