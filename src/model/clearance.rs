//! The distance from each empty block of occupancy cascades to the nearest occupied one, so that a ray can cross empty
//! space in a few jumps. A block is 4^3 cells, which are two words of bits.

use glam::UVec3;

use super::marcher::BLOCK_SIDE;
use super::{Marcher, Sampler};

/// For each block, this holds the number of layers of empty blocks around it. The default knows of none.
#[derive(Debug, Default)]
pub(crate) struct Clearance(Vec<u8>);

impl Clearance {
    pub fn bytes(sampler: &Sampler) -> usize {
        sampler.occupancy().map_or(0, |words| words.len() / 2)
    }

    pub fn of(sampler: &Sampler) -> Self {
        sampler.marcher().map(|(marcher, occupancy)| Self::new(marcher, occupancy)).unwrap_or_default()
    }

    pub fn new(marcher: Marcher, occupancy: &[u32]) -> Self {
        let (side, index_of) = (marcher.shape().1 / BLOCK_SIDE, |block| marcher.bit_of(BLOCK_SIDE * block) / 64);
        let (n_blocks, mut layers) = (side.pow(3) as usize, vec![0; occupancy.len() / 2]);
        let blocks = || (0..side.pow(3)).map(|i| UVec3::new(i % side, i / side % side, i / (side * side)));
        let cascades = layers.chunks_mut(n_blocks).zip(occupancy.as_chunks::<2>().0.chunks(n_blocks));
        for (cascade, (distances, bits)) in cascades.enumerate() {
            // A jump must stay within its cascade, so it neither enters the smaller cube nor leaves for a larger one.
            let is_last = (cascade + 1) * n_blocks == occupancy.len() / 2;
            for block in blocks() {
                let (index, to_face) = (index_of(block) as usize, block.min(side - 1 - block).min_element());
                let is_free = bits[index] == [0; 2] && (cascade == 0 || to_face < side / 4);
                distances[index] = u8::from(is_free) * if is_last { side as u8 } else { to_face as u8 + 1 };
            }
            // Distance in the maximum norm is found one axis at a time.
            for axis in UVec3::AXES {
                for start in blocks().filter(|block| block.dot(axis) == 0) {
                    let line = Vec::from_iter((0..side).map(|at| index_of(start + at * axis) as usize));
                    let before = Vec::from_iter(line.iter().map(|&index| distances[index]));
                    for (at, &index) in line.iter().enumerate() {
                        let through = before.iter().zip(0..).map(|(&other, from)| other.max((at as u8).abs_diff(from)));
                        distances[index] = through.min().unwrap_or(0);
                    }
                }
            }
            distances.iter_mut().for_each(|distance| *distance = distance.saturating_sub(1));
        }
        Self(layers)
    }

    /// The number of cells beyond a block that are known to be empty, in every direction.
    #[inline(always)]
    pub fn cells(&self, block: usize) -> f32 {
        self.0.get(block).map_or(0.0, |&layers| 4.0 * f32::from(layers))
    }
}

#[cfg(test)]
mod tests {
    use glam::Vec3;

    use super::*;
    use crate::model::{Cascades, Crop, Stepping, Steps};
    use crate::random::Random;

    /// The distances of the samples of some rays.
    fn samples(sampler: &Sampler, clearance: &Clearance) -> Vec<Vec<f32>> {
        let mut random = Random::new(2);
        let ray = |_| {
            let [origin, direction] = [(); 2].map(|()| Vec3::from_slice(&random.signed(3)));
            let ((marcher, occupancy), mut cursor) = (sampler.marcher().unwrap(), 0);
            let span = marcher.span(origin, direction.normalize(), [0.0, 1e9]);
            let march = || marcher.march(occupancy, clearance, &span, &mut cursor);
            std::iter::from_fn(march).map(|point| point.distance).collect()
        };
        (0..2000).map(ray).collect()
    }

    #[test]
    fn long_jumps_lose_no_sample() {
        let mut random = Random::new(1);
        let block = |_| [if random.below(400) == 0 { u32::MAX } else { 0 }; 2];
        let occupancy: std::sync::Arc<[u32]> = (0..3 * Steps::WORDS_PER_CASCADE / 2).flat_map(block).collect();
        let steps = |stepping: Stepping| Steps {
            n_cascades: 3,
            crop: Crop::cube(4.0),
            stepping,
            min_step: Steps::PAPER_STEP,
            max_step: 32.0 * Steps::PAPER_STEP,
            growth: 1.0 / 256.0,
            max_samples: None,
            min_transmittance: 0.0,
        };
        let cascades = Cascades { centre: [0.0; 3], half_side: 0.5, count: 3, cells: 128, step: 0.004 };
        let samplers = [Stepping::Lattice, Stepping::Summed]
            .map(|it| Sampler::Steps { steps: steps(it), occupancy: occupancy.clone() });
        for sampler in samplers.into_iter().chain([Sampler::Cascades { cascades, occupancy }]) {
            let clearance = Clearance::of(&sampler);
            assert!(2 * clearance.0.iter().filter(|&&layers| layers > 0).count() > clearance.0.len());
            let (want, got) = (samples(&sampler, &Clearance::default()), samples(&sampler, &clearance));
            assert!(want.concat().len() > 1000);
            assert_eq!(want.iter().zip(&got).position(|(want, got)| want != got), None);
        }
    }
}
