//! Sums of gradients in fixed point, with the checksum of wraps that `backend::training` explains.

use glam::IVec4;

/// Adds to the four sums from index `first` of the gradients, and records in `wraps` those that wrap.
#[inline(always)]
pub(super) fn add(sums: &mut [i32; 4], terms: IVec4, first: usize, wraps: &mut i32) {
    let before = IVec4::from(*sums);
    let after = before.wrapping_add(terms);
    *sums = after.into();
    if ((before ^ after) & (terms ^ after)).is_negative_bitmask() != 0 {
        record(before, terms, first, wraps);
    }
}

#[cold]
fn record(before: IVec4, terms: IVec4, first: usize, wraps: &mut i32) {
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
    fn only_a_wrong_final_sum_leaves_a_checksum() {
        let checksum = |all: &[[i32; 2]]| {
            let (mut sums, mut wraps) = ([0; 4], 0);
            all.iter().for_each(|&[x, y]| add(&mut sums, IVec4::new(x, y, 0, 0), 8, &mut wraps));
            wraps
        };
        let large = i32::MAX;
        assert_eq!(checksum(&[[large, -large], [large, -large], [-large, large]]), 0);
        assert_ne!(checksum(&[[large, -large], [large, -large]]), 0);
        assert_ne!(checksum(&[[large, 0]; 4]), 0);
    }
}
