//! Looks for density all over the grid, and then climbs the peaks of the raw density to find what lies between probes.

use glam::{IVec3, UVec3, Vec3};

use super::cells::{Cell, Cells};
use super::grow::{BLOCK_SIDE, BLOCKS};
use super::probe::{PROBES_PER_CALL, Prober};
use super::{CELLS, cube, index};
use crate::error::Result;
use crate::model::field::Field;
use crate::random::Random;

/// The multiples of this step, modulo 1, fill a cube evenly however many are taken. It is Roberts's R3 sequence.
const SEQUENCE_STEP: Vec3 = Vec3::new(0.819_172_5, 0.671_043_6, 0.549_700_5);
/// A climb ends where density is more than this many steps away at the steepest slope that it sees.
const MAX_STEPS_AWAY: f32 = 6.0;
/// A climb's step starts at a cell, and is halved whenever no step leads higher.
const MIN_STEP: f32 = 1.0 / 16.0;
const MAX_ROUNDS: usize = 12;
const CLIMBS_PER_GROUP: usize = 2048;

/// How much density the survey found in a block.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Found {
    Nothing,
    Little,
    /// At least an eighth of the probes found density.
    Much,
}

/// The highest probe of a block or of a climb.
#[derive(Clone, Copy)]
struct Peak {
    point: Vec3,
    excess: f32,
    /// The excess varies by this much nearby.
    rise: f32,
}

impl Peak {
    /// How many more such rises it would take to reach density.
    fn distance(&self) -> f32 {
        -self.excess / self.rise
    }
}

/// Takes about `n_probes` probes, and marks the cells in which it finds density. Returns what each block has.
pub(super) fn run(prober: &mut Prober<'_>, cells: &mut Cells, n_probes: usize) -> Result<Vec<Found>> {
    let (mut blocks, tops) = scatter(prober, cells, n_probes / 4 * 3)?;
    let (mut peaks, mut n_left) = (local_peaks(&tops), n_probes / 4);
    for group in peaks.chunks_mut(CLIMBS_PER_GROUP) {
        if n_left > 0 {
            n_left = n_left.saturating_sub(climb(prober, group)?);
        }
    }
    for peak in peaks.iter().filter(|peak| peak.excess > 0.0) {
        cells.set(peak.point.as_uvec3(), Cell::Partial);
        let found = &mut blocks[index(peak.point.as_uvec3() / BLOCK_SIDE, BLOCKS)];
        *found = if *found == Found::Much { Found::Much } else { Found::Little };
    }
    Ok(blocks)
}

/// Scenes sit in the middle of the grid, but in NDC they fill its depth.
fn is_central(field: &Field, block: UVec3) -> bool {
    let n_axes = if field.rays.ndc { 2 } else { 3 };
    block.to_array()[..n_axes].iter().all(|at| (BLOCKS / 4..3 * BLOCKS / 4).contains(at))
}

/// Probes every block, with three quarters of the probes in the central ones. Returns each block's highest probe too.
fn scatter(prober: &mut Prober<'_>, cells: &mut Cells, n_probes: usize) -> Result<(Vec<Found>, Vec<Peak>)> {
    let (field, n_blocks, mut random) = (prober.field, BLOCKS.pow(3) as usize, Random::new(0));
    let n_central = cube(BLOCKS).filter(|&block| is_central(field, block)).count();
    let [outer, central] = [n_probes / 4 / (n_blocks - n_central), n_probes / 4 * 3 / n_central].map(|n| n.max(1));
    let count = |block: UVec3| if is_central(field, block) { central } else { outer };
    let (mut found, mut tops) = (Vec::with_capacity(n_blocks), Vec::with_capacity(n_blocks));
    let mut blocks = cube(BLOCKS).peekable();
    while blocks.peek().is_some() {
        let (mut points, mut ranges) = (Vec::new(), Vec::new());
        while let Some(block) = blocks.next_if(|&block| points.len() + count(block) <= PROBES_PER_CALL) {
            // Each block starts at a random point, so that no plane or rod lies between all the probes.
            let start = Vec3::from_array([0; 3].map(|_| random.unit()));
            let sequence = std::iter::successors(Some(start), |&it| Some(wrapped(it + SEQUENCE_STEP)));
            ranges.push(points.len()..points.len() + count(block));
            points.extend(sequence.take(count(block)).map(|it| inside((block.as_vec3() + it) * BLOCK_SIDE as f32)));
        }
        let excess = prober.excess(&points, 1.0)?;
        for range in ranges {
            let (mut top, mut lowest, mut n_dense) = (range.start, f32::INFINITY, 0);
            for probe in range.clone() {
                (top, lowest) = (if excess[probe] > excess[top] { probe } else { top }, lowest.min(excess[probe]));
                if excess[probe] > 0.0 {
                    cells.set(points[probe].as_uvec3(), Cell::Partial);
                    n_dense += 1;
                }
            }
            found.push(match n_dense {
                0 => Found::Nothing,
                _ if 8 * n_dense < range.len() => Found::Little,
                _ => Found::Much,
            });
            tops.push(Peak { point: points[top], excess: excess[top], rise: excess[top] - lowest });
        }
    }
    Ok((found, tops))
}

/// The empty blocks' highest probes that no neighbouring block exceeds, with those nearest to density first.
fn local_peaks(tops: &[Peak]) -> Vec<Peak> {
    let peak_of = |(block, &top): (UVec3, &Peak)| {
        let steps = IVec3::AXES.into_iter().flat_map(|axis| [axis, -axis]);
        let others = steps.filter_map(|step| block.checked_add_signed(step).filter(|it| it.max_element() < BLOCKS));
        let mut falls = others.map(|other| top.excess - tops[index(other, BLOCKS)].excess);
        let rise = falls.try_fold(top.rise, |rise, fall| (fall >= 0.0).then_some(rise.max(fall)))?;
        (top.excess <= 0.0 && rise > 0.0).then_some(Peak { rise, ..top })
    };
    let mut peaks: Vec<Peak> = cube(BLOCKS).zip(tops).filter_map(peak_of).collect();
    peaks.sort_by(|a, b| a.distance().total_cmp(&b.distance()));
    peaks
}

/// Moves each peak uphill by compass search, until it has density or is unlikely to reach any. Counts the probes.
fn climb(prober: &mut Prober<'_>, peaks: &mut [Peak]) -> Result<usize> {
    let (mut climbs, mut n_probes) = (Vec::from_iter(peaks.iter_mut().map(|peak| (peak, 1.0))), 0);
    for _ in 0..MAX_ROUNDS {
        let neighbours = |(peak, step): &(&mut Peak, f32)| {
            Vec3::AXES.map(|axis| [axis, -axis].map(|it| inside(peak.point + *step * it))).into_iter().flatten()
        };
        let points = Vec::from_iter(climbs.iter().flat_map(neighbours));
        let excess = prober.excess(&points, 1.0)?;
        n_probes += points.len();
        let mut tried = points.chunks(6).zip(excess.chunks(6));
        climbs.retain_mut(|(peak, step)| {
            let (before, mut slope) = (peak.excess, 0.0f32);
            for (&point, &excess) in tried.next().into_iter().flat_map(|(points, excess)| points.iter().zip(excess)) {
                slope = slope.max((excess - before).abs());
                if excess > peak.excess {
                    (peak.point, peak.excess) = (point, excess);
                }
            }
            *step *= if peak.excess > before { 1.0 } else { 0.5 };
            peak.excess <= 0.0 && *step >= MIN_STEP && -peak.excess < MAX_STEPS_AWAY * slope
        });
    }
    Ok(n_probes)
}

/// Takes each component of a vector below 2 modulo 1.
fn wrapped(point: Vec3) -> Vec3 {
    Vec3::select(point.cmplt(Vec3::ONE), point, point - 1.0)
}

fn inside(point: Vec3) -> Vec3 {
    point.clamp(Vec3::ZERO, Vec3::splat((CELLS as f32).next_down()))
}
