//! Sums of gradients in fixed point, with the checksum of wraps that `backend::training` explains.

use std::array::from_fn;

use glam::Vec4;

use crate::backend::cpu::simd::round;

/// Rounds to the nearest integer, and saturates. Unlike `as`, this vectorises.
#[inline(always)]
pub(super) fn to_fixed(x: f32) -> i32 {
    let x = x.clamp(-2_147_483_520.0, 2_147_483_520.0);
    let high = round(x / 2048.0) as i32;
    (high << 11).wrapping_add(round(x - high as f32 * 2048.0) as i32)
}

/// Adds to the four sums from index `first` of the gradients, and records in `wraps` those that wrap.
#[inline(always)]
pub(super) fn add(sums: &mut [i32; 4], terms: [i32; 4], first: usize, wraps: &mut i32) {
    let before = *sums;
    *sums = from_fn(|lane| before[lane].wrapping_add(terms[lane]));
    let has_wrapped: [i32; 4] = from_fn(|lane| (before[lane] ^ sums[lane]) & (terms[lane] ^ sums[lane]));
    // As floats, the four signs are read in one instruction.
    if Vec4::from_array(bytemuck::cast(has_wrapped)).is_negative_bitmask() != 0 {
        record(before, terms, first, wraps);
    }
}

#[cold]
fn record(before: [i32; 4], terms: [i32; 4], first: usize, wraps: &mut i32) {
    for lane in (0..4).filter(|&lane| before[lane].checked_add(terms[lane]).is_none()) {
        // This is MurmurHash3's finaliser. An odd hash stays nonzero however often its own sum wraps.
        let mix = |x: u32, shift: u32, factor: u32| (x ^ (x >> shift)).wrapping_mul(factor);
        let hash = mix(mix(mix((first + lane + 1) as u32, 16, 0x85eb_ca6b), 13, 0xc2b2_ae35), 16, 1) | 1;
        *wraps = wraps.wrapping_add(terms[lane].signum().wrapping_mul(hash as i32));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_is_to_the_nearest_even_integer_at_every_size() {
        let sizes =
            (0..31).flat_map(|bits| [-1.5, -0.37, 0.0, 0.5, 1.0, 1.5].map(|it| it + 1.999f32.powi(bits).floor()));
        for x in sizes.flat_map(|x| [x, -x]).chain([1023.5, 1024.5, 3072.0, 2_147_483_520.0]) {
            assert_eq!(to_fixed(x), x.round_ties_even() as i32, "{x}");
        }
        assert_eq!([1e20, -1e20].map(to_fixed), [2_147_483_520, -2_147_483_520]);
    }

    #[test]
    fn only_a_wrong_final_sum_leaves_a_checksum() {
        let checksum = |all: &[[i32; 2]]| {
            let (mut sums, mut wraps) = ([0; 4], 0);
            all.iter().for_each(|&[x, y]| add(&mut sums, [x, y, 0, 0], 8, &mut wraps));
            wraps
        };
        let large = i32::MAX;
        assert_eq!(checksum(&[[large, -large], [large, -large], [-large, large]]), 0);
        assert_ne!(checksum(&[[large, -large], [large, -large]]), 0);
        assert_ne!(checksum(&[[large, 0]; 4]), 0);
    }
}
