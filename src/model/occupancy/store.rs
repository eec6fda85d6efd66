//! The bytes of a grid, as the cache folder and a converted model hold them.
//!
//! The bytes are `RBGRID`, a little-endian u16 version, the 32-byte key, the BLAKE3 hash of the rest, and the words. Bytes
//! after those are ignored. A grid is derived data: one that does not match is rebuilt.

use super::{N_WORDS, OccupancyGrid};
use crate::model::field::Field;

/// The grid's name among a converted model's extras.
pub(crate) const EXTRA_NAME: &str = "occupancy";
/// The version changes with the layout and with how a grid is built.
const HEADER: &[u8; 8] = b"RBGRID\x02\x00";

/// A hash of everything about a field that its grid depends on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    hash: blake3::Hash,
    n_mlps: usize,
}

impl Key {
    pub fn of(field: &Field) -> Self {
        let (settings, (_, extent)) = (&field.settings, OccupancyGrid::region(field));
        let mut hasher = blake3::Hasher::new();
        hasher.update(field.digest.as_bytes());
        let (n_mlps, activation) = (field.mlps.len(), settings.density_activation);
        hasher.update(&[n_mlps as u8, settings.ndc.into(), settings.integrate.into(), activation as u8]);
        for value in extent.extend(settings.density_bias).to_array() {
            hasher.update(&value.to_le_bytes());
        }
        Self { hash: hasher.finalize(), n_mlps }
    }

    /// `builder` names the device and the kernel, whose rounding can change a borderline cell.
    pub fn file_name(self, builder: &str) -> String {
        let hash = blake3::hash(&[&HEADER[..], self.hash.as_bytes(), builder.as_bytes()].concat());
        format!("{}.grid", &hash.to_hex()[..32])
    }
}

impl OccupancyGrid {
    pub fn to_bytes(&self, key: Key) -> Vec<u8> {
        let body = Vec::from_iter(self.words.iter().flat_map(|word| word.to_le_bytes()));
        [&HEADER[..], key.hash.as_bytes(), blake3::hash(&body).as_bytes(), &body].concat()
    }

    pub fn from_bytes(bytes: &[u8], key: Key) -> Option<Self> {
        let (hash, body) = bytes.strip_prefix(HEADER)?.strip_prefix(key.hash.as_bytes())?.split_first_chunk::<32>()?;
        let words = body.get(..4 * N_WORDS * key.n_mlps)?;
        let words = words.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        Self::from_words(words).filter(|_| blake3::hash(body).as_bytes() == hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_bytes_for_the_same_field_are_accepted() {
        let mut grid = OccupancyGrid { words: vec![0; N_WORDS] };
        grid.words[7] = 1;
        let key = Key { hash: blake3::hash(b"one"), n_mlps: 1 };
        let mut bytes = grid.to_bytes(key);
        assert_eq!(OccupancyGrid::from_bytes(&bytes, key).as_ref(), Some(&grid));
        assert_eq!(OccupancyGrid::from_bytes(&bytes, Key { hash: blake3::hash(b"another"), ..key }), None);
        assert_eq!(OccupancyGrid::from_bytes(&bytes[..1000], key), None);
        let body = [&bytes[HEADER.len() + 64..], &[1, 2, 255]].concat();
        let with_more = [&bytes[..HEADER.len() + 32], blake3::hash(&body).as_bytes(), &body].concat();
        assert_eq!(OccupancyGrid::from_bytes(&with_more, key).as_ref(), Some(&grid));
        let of_first_version = [&b"RBGRID\x01\x00"[..], &bytes[HEADER.len()..]].concat();
        assert_eq!(OccupancyGrid::from_bytes(&of_first_version, key), None, "its search missed more");
        bytes[100_000] ^= 1;
        assert_eq!(OccupancyGrid::from_bytes(&bytes, key), None);
        grid.words[7] = 0xffff;
        assert_eq!(OccupancyGrid::from_bytes(&grid.to_bytes(key), key), None, "a slot past the end");
    }
}
