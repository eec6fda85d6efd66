//! TensorBoard's event files: checksummed records, each an `Event` protocol buffer.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Destination, Metric, RunReport};
use crate::error::{Error, Result};
use crate::io::images::image_size;

/// Pictures are written for only this many of a report's views.
const MAX_PICTURED_VIEWS: usize = 4;

pub(crate) struct EventFile {
    path: PathBuf,
    file: File,
}

impl EventFile {
    pub fn create(folder: &Path) -> Result<Self> {
        let path = folder.join(format!("events.out.tfevents.{:.0}.raybatch.{}", now().floor(), std::process::id()));
        let file = fs::create_dir_all(folder).and_then(|()| File::create_new(&path));
        let events = Self { file: file.map_err(|error| Error::write(&path, &error))?, path };
        events.event(0, &bytes(3, b"brain.Event:2")).map(|()| events)
    }

    pub fn scalar(&self, step: u64, tag: &str, value: f64) -> Result<()> {
        self.summary(step, tag, &[&[2 << 3 | 5][..], &(value as f32).to_le_bytes()].concat())
    }

    /// Writes the report's mean scores, and the pictures that are already in `destination`.
    pub fn report(&self, step: u64, report: &RunReport, destination: &Destination) -> Result<()> {
        // The curves of an estimate or a preview have other names, so that they are not mistaken for the real scores.
        let estimate = if report.estimate.is_some() { "_estimate" } else { "" };
        let fast = if report.is_fast() { "_fast" } else { "" };
        for metric in Metric::ALL {
            let tag = format!("{}{estimate}{fast}", metric.key);
            metric.of(&report.mean).map_or(Ok(()), |value| self.scalar(step, &tag, value))?;
        }
        for view in report.views.iter().take(MAX_PICTURED_VIEWS) {
            for (output, pattern) in destination.pictures() {
                let path = destination.path(&pattern, view);
                let (Ok(png), Ok([width, height])) = (fs::read(&path), image_size(&path)) else { continue };
                let image =
                    [integer(1, height.into()), integer(2, width.into()), integer(3, 3), bytes(4, &png)].concat();
                self.summary(step, &format!("{output}/{}", view.name), &bytes(4, &image))?;
            }
        }
        Ok(())
    }

    fn summary(&self, step: u64, tag: &str, value: &[u8]) -> Result<()> {
        self.event(step, &bytes(5, &bytes(1, &[&bytes(1, tag.as_bytes()), value].concat())))
    }

    fn event(&self, step: u64, what: &[u8]) -> Result<()> {
        let event = [&[1 << 3 | 1][..], &now().to_le_bytes(), &integer(2, step), what].concat();
        let length = (event.len() as u64).to_le_bytes();
        let record = [&length[..], &checksum(&length), &event, &checksum(&event)].concat();
        (&self.file).write_all(&record).map_err(|error: io::Error| Error::write(&self.path, &error))
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |time| time.as_secs_f64())
}

fn checksum(data: &[u8]) -> [u8; 4] {
    crc32c::crc32c(data).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

fn varint(value: u64) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}

fn integer(field: u8, value: u64) -> Vec<u8> {
    [vec![field << 3], varint(value)].concat()
}

fn bytes(field: u8, content: &[u8]) -> Vec<u8> {
    [&[field << 3 | 2][..], &varint(content.len() as u64), content].concat()
}
