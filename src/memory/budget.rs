//! Memory sizes as users write and read them.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result, Setting};

/// This leaves room for the driver, and for another job on the device that is still growing.
const DEFAULT_PERCENT: f64 = 50.0;
/// The default budget on an adapter that does not report its free memory.
const FALLBACK_BYTES: u64 = 256 << 20;

/// A cap on device memory, as asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Memory {
    Bytes(u64),
    PercentOfFree(f64),
}

/// A cap on device memory, in bytes, and where that number came from.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    pub bytes: u64,
    pub source: String,
}

impl Budget {
    pub fn new(asked: Option<Memory>, free_bytes: Option<u64>) -> Result<Self> {
        let (bytes, source) = match (asked.unwrap_or(Memory::PercentOfFree(DEFAULT_PERCENT)), free_bytes) {
            (Memory::Bytes(bytes), _) => (bytes, "as asked".to_owned()),
            (Memory::PercentOfFree(percent), Some(free)) => {
                ((free as f64 * percent / 100.0) as u64, format!("{percent}% of {} free", Bytes(free)))
            }
            (_, None) if asked.is_none() => (FALLBACK_BYTES, "the fallback, as free memory is unknown".to_owned()),
            (_, None) => {
                let cause = "this adapter does not report how much memory is free";
                return Err(Error::budget(cause, "give a size, such as `memory=512MiB`").about([Setting::Memory]));
            }
        };
        Ok(Self { bytes, source })
    }
}

impl FromStr for Memory {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let wrong = || "write a size like 64MiB, 2G, 500MB or 50%";
        let text = text.trim();
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let number: f64 = number.parse().map_err(|_| wrong())?;
        let unit = unit.trim().to_ascii_lowercase();
        let factor = match unit.split_at_checked(1) {
            None if unit.is_empty() => 1.0,
            Some(("b", "")) => 1.0,
            Some(("%", "")) if number <= 100.0 => return Ok(Self::PercentOfFree(number)),
            Some((prefix, suffix @ ("" | "ib" | "b"))) => {
                let power = ["k", "m", "g", "t"].iter().position(|&known| known == prefix).ok_or_else(wrong)?;
                f64::powi(if suffix == "b" { 1000.0 } else { 1024.0 }, power as i32 + 1)
            }
            _ => return Err(wrong()),
        };
        Ok(Self::Bytes((number * factor).round() as u64))
    }
}

/// Displays a size in binary units.
pub(crate) struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = [("GiB", 30), ("MiB", 20), ("KiB", 10)].into_iter().find(|&(_, shift)| self.0 >> shift > 0);
        f.pad(&match unit {
            Some((name, shift)) => format!("{:.1} {name}", self.0 as f64 / (1u64 << shift) as f64),
            None => format!("{} B", self.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_ib_units_are_binary_and_b_units_decimal() {
        let sizes = [("64MiB", 64 << 20), ("2G", 2 << 30), ("1.5 m", 3 << 19), ("500MB", 500_000_000), ("77", 77)];
        for (text, bytes) in sizes {
            assert_eq!(text.parse(), Ok(Memory::Bytes(bytes)));
        }
        for text in ["", "MiB", "-1M", "101%", "3 furlongs", "1é", "1.2.3G", "5x"] {
            assert!(text.parse::<Memory>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_default_is_half_of_what_is_free_or_the_fallback() {
        assert_eq!(Budget::new(None, Some(1000)).unwrap().bytes, 500);
        assert_eq!(Budget::new(None, None).unwrap().bytes, 256 << 20);
        assert_eq!(Budget::new("10%".parse().ok(), Some(1000)).unwrap().bytes, 100);
        assert!(Budget::new("10%".parse().ok(), None).is_err());
    }
}
