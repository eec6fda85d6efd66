//! Finds the damage that a JPEG's markers show: a missing end, a missing restart interval or a missing scan.

use crate::error::Result;

const CUT_SHORT: &str = "the JPEG is cut short";
pub(super) const LOST_PART: &str = "the JPEG has lost part of a scan";
/// These bytes are arbitrary, but they hold no marker.
const FILLER: &[u8] = b"\x5a\x93\x27\xc6\x1d\x6b\xa4\x38";

/// Reads up to the end-of-image marker. Segments are skipped, because a thumbnail in one has its own such marker.
///
/// A progressive file is returned with filler after each scan. Only a scan that has lost data runs on into its filler,
/// so the two files decode alike if they are whole.
pub(super) fn check(mut rest: &[u8]) -> Result<Option<Vec<u8>>, &'static str> {
    let (file, mut scan_ends, mut is_in_scan) = (rest, Vec::new(), false);
    // Each component has a bit for each of its 64 coefficients that no scan has completed yet.
    let mut lacking: Vec<(u8, u64)> = Vec::new();
    let (mut is_progressive, mut has_scan, mut n_restarts) = (false, false, 0);
    loop {
        let at = rest.windows(2).position(|pair| pair[0] == 0xff && !matches!(pair[1], 0 | 0xff)).ok_or(CUT_SHORT)?;
        let marker = rest[at + 1];
        if is_in_scan && !matches!(marker, 0xd0..=0xd7) {
            // A marker may be preceded by any number of 0xff.
            let n_before = rest[..at].iter().rposition(|&byte| byte != 0xff).map_or(0, |last| last + 1);
            scan_ends.push(file.len() - rest.len() + n_before);
            is_in_scan = false;
        }
        rest = &rest[at + 2..];
        match marker {
            0xd9 if has_scan => break,
            0xd0..=0xd7 if has_scan && marker - 0xd0 != n_restarts => return Err(LOST_PART),
            0xd0..=0xd7 => n_restarts = (n_restarts + 1) % 8,
            1 | 0xd8 | 0xd9 => {}
            _ => {
                let length = rest.first_chunk().map(|&length| u16::from_be_bytes(length).max(2)).ok_or(CUT_SHORT)?;
                let (segment, after) = rest.split_at_checked(length.into()).ok_or(CUT_SHORT)?;
                rest = after;
                match (marker, &segment[2..]) {
                    (0xc0..=0xc2, [_, _, _, _, _, _, components @ ..]) => {
                        is_progressive = marker == 0xc2;
                        lacking = components.chunks_exact(3).map(|component| (component[0], u64::MAX)).collect();
                    }
                    (0xda, &[_, ref components @ .., first, last, precision]) => {
                        let band = (first..=last.min(63)).fold(0, |bits, index| bits | 1 << index);
                        // A progressive scan completes its band only if it has the coefficients' lowest bits.
                        let band = if precision & 15 == 0 { band } else { 0 };
                        let done = if is_progressive { band } else { u64::MAX };
                        for (id, bits) in &mut lacking {
                            *bits &= if components.iter().step_by(2).any(|own| own == id) { !done } else { u64::MAX };
                        }
                        (has_scan, is_in_scan, n_restarts) = (true, true, 0);
                    }
                    _ => {}
                }
            }
        }
    }
    if lacking.iter().any(|&(_, bits)| bits != 0) {
        return Err("the JPEG lacks some of its scans");
    }
    let cuts = [&[0][..], &scan_ends, &[file.len() - rest.len()]].concat();
    Ok(is_progressive.then(|| Vec::from_iter(cuts.windows(2).map(|cut| &file[cut[0]..cut[1]])).join(FILLER)))
}
