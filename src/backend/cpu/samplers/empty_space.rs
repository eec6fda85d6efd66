//! Moves rays over the empty cells of their cascades, sixteen rays at a time. It takes the jumps that
//! [`Marcher::march`](crate::model::Marcher::march) would take for one ray. That then finds the same samples, with no jump.
//!
//! The loops over the lanes are branch-free, so that the compiler vectorises them.

// The lanes index several arrays at once.
#![allow(clippy::needless_range_loop)]

use pulp::{Simd, WithSimd};

use crate::backend::cpu::simd::round;
use crate::backend::cpu::stages::Ray;
use crate::model::{Cascades, Clearance, Span};

/// Each jump waits for the one before, and a wide packet does more work during that wait.
const N_LANES: usize = 16;
type Lanes<T> = [T; N_LANES];

pub(crate) struct Crossing<'a> {
    pub cascades: &'a Cascades,
    pub occupancy: &'a [u32],
    pub clearance: &'a Clearance,
    pub rays: &'a mut [Ray],
}

impl WithSimd for Crossing<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let live = self.rays.iter_mut().filter(|ray| ray.is_live);
        cross(self.cascades, self.occupancy, self.clearance, live.map(|ray| (&ray.span, &mut ray.cursor)));
    }
}

/// Moves each span's cursor to its next sample.
#[inline(always)]
pub(crate) fn cross<'a>(
    cascades: &Cascades,
    occupancy: &[u32],
    clearance: &Clearance,
    rays: impl Iterator<Item = (&'a Span, &'a mut u32)>,
) {
    let mut rays = rays.peekable();
    while rays.peek().is_some() {
        // A spare lane has an empty span.
        let (mut packet, mut cursors) = (Packet::default(), [const { None }; N_LANES]);
        for (lane, (span, cursor)) in rays.by_ref().take(N_LANES).enumerate() {
            packet.set(lane, span, *cursor);
            cursors[lane] = Some(cursor);
        }
        packet.cross(cascades, occupancy, clearance);
        cursors.into_iter().flatten().zip(packet.cursor).for_each(|(cursor, moved)| *cursor = moved);
    }
}

/// Sixteen rays' spans and cursors. Vectors are `[axis][lane]`.
#[derive(Default)]
struct Packet {
    origin: [Lanes<f32>; 3],
    direction: [Lanes<f32>; 3],
    start: Lanes<f32>,
    end: Lanes<f32>,
    cursor: Lanes<u32>,
}

impl Packet {
    #[inline(always)]
    fn set(&mut self, lane: usize, span: &Span, cursor: u32) {
        for axis in 0..3 {
            (self.origin[axis][lane], self.direction[axis][lane]) = (span.origin[axis], span.direction[axis]);
        }
        (self.start[lane], self.end[lane], self.cursor[lane]) = (span.start, span.end, cursor);
    }

    #[inline(always)]
    fn cross(&mut self, cascades: &Cascades, occupancy: &[u32], clearance: &Clearance) {
        let Cascades { count, cells, step, .. } = *cascades;
        let (half_cells, block_bits) = ((cells / 2) as f32, (cells / 4).ilog2());
        let mut steps_per_cell = [[0.0; N_LANES]; 3];
        for (to, direction) in steps_per_cell.as_flattened_mut().iter_mut().zip(self.direction.as_flattened()) {
            *to = (max(direction.abs(), 1e-9) * (half_cells * step)).recip();
        }
        loop {
            let ([mut distance, mut size], [mut cascade, mut block, mut bit]) =
                ([[0.0; N_LANES]; 2], [[0; N_LANES]; 3]);
            let (mut at, mut cell) = ([[0.0; N_LANES]; 3], [[0; N_LANES]; 3]);
            for lane in 0..N_LANES {
                distance[lane] = self.start[lane] + self.cursor[lane] as i32 as f32 * step;
                let mut largest = 0;
                for axis in 0..3 {
                    at[axis][lane] = self.origin[axis][lane] + distance[lane] * self.direction[axis][lane];
                    largest = at[axis][lane].abs().to_bits().max(largest);
                }
                cascade[lane] = (largest >> 23).saturating_sub(126).min(count - 1);
                size[lane] = f32::from_bits((127 + cascade[lane]) << 23);
                block[lane] = cascade[lane];
            }
            for axis in (0..3).rev() {
                for lane in 0..N_LANES {
                    at[axis][lane] = (at[axis][lane] * f32::from_bits((127 - cascade[lane]) << 23) + 1.0) * half_cells;
                    cell[axis][lane] = round(max(at[axis][lane], 0.0).floor()).min(cells - 1);
                    block[lane] = (block[lane] << block_bits) | (cell[axis][lane] / 4);
                    bit[lane] = (bit[lane] << 2) | (cell[axis][lane] % 4);
                }
            }
            let ([mut low, mut high], mut beyond) = ([[0; N_LANES]; 2], [0.0; N_LANES]);
            for lane in 0..N_LANES {
                [low[lane], high[lane]] = occupancy.as_chunks().0[block[lane] as usize];
                beyond[lane] = clearance.cells(block[lane] as usize);
            }
            let mut n_empty = [f32::MAX; N_LANES];
            for axis in 0..3 {
                for lane in 0..N_LANES {
                    let side = if low[lane] | high[lane] == 0 { 4u32 } else { 1 };
                    let inside = at[axis][lane] - (cell[axis][lane] & side.wrapping_neg()) as i32 as f32;
                    let to_wall = if self.direction[axis][lane] > 0.0 { side as i32 as f32 - inside } else { inside };
                    let n_steps = (to_wall + beyond[lane]) * steps_per_cell[axis][lane];
                    n_empty[lane] = if n_steps < n_empty[lane] { n_steps } else { n_empty[lane] };
                }
            }
            let mut jumped = [0u32; N_LANES];
            for lane in 0..N_LANES {
                let is_empty = (if bit[lane] < 32 { low[lane] } else { high[lane] } >> (bit[lane] % 32)) & 1 == 0;
                let n_skipped = round(max(n_empty[lane] * size[lane], 0.0).floor());
                let next =
                    (self.cursor[lane].wrapping_add(n_skipped) | !(u32::MAX << (cascade[lane] % 32))).wrapping_add(1);
                jumped[lane] = if is_empty & (distance[lane] < self.end[lane]) { u32::MAX } else { 0 };
                self.cursor[lane] = (next & jumped[lane]) | (self.cursor[lane] & !jumped[lane]);
            }
            if jumped == [0; N_LANES] {
                return;
            }
        }
    }
}

/// Unlike `f32::max`, this is one instruction. It gives `least` for a NaN.
#[inline(always)]
fn max(value: f32, least: f32) -> f32 {
    if value > least { value } else { least }
}

#[cfg(test)]
mod tests {
    use glam::Vec3;

    use super::*;
    use crate::model::{Marcher, Sampler};
    use crate::random::Random;

    #[test]
    fn a_packet_stops_at_the_sample_that_each_ray_finds_alone() {
        let cascades = Cascades { centre: [0.0; 3], half_side: 0.5, count: 3, cells: 32, step: 0.01 };
        let mut random = Random::new(1);
        let word = |_| if random.below(12) == 0 { random.below(1 << 16) as u32 * 0x8003 } else { 0 };
        let occupancy: std::sync::Arc<[u32]> = (0..cascades.n_cells() / 32).map(word).collect();
        let (clearance, mut n_found) =
            (Clearance::of(&Sampler::Cascades { cascades, occupancy: occupancy.clone() }), 0);
        for _ in 0..100 {
            let spans: Lanes<Span> = std::array::from_fn(|_| {
                let [origin, direction] = [(); 2].map(|()| Vec3::from_slice(&random.signed(3)));
                cascades.span(3.0 * origin, direction, [0.0, 1e9], 0.0)
            });
            let mut packet = Packet::default();
            spans.iter().enumerate().for_each(|(lane, span)| packet.set(lane, span, 0));
            packet.cross(&cascades, &occupancy, &clearance);
            for (span, cursor) in spans.iter().zip(packet.cursor) {
                let alone = Marcher::Doubling(cascades).march(&occupancy, &clearance, span, &mut 0);
                let reached = Some(span.start + cursor as f32 * cascades.step).filter(|&distance| distance < span.end);
                assert_eq!(reached, alone.map(|point| point.distance));
                n_found += usize::from(alone.is_some());
            }
        }
        assert!((50..750).contains(&n_found), "{n_found}");
    }
}
