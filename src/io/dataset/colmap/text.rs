//! `cameras.txt` and `images.txt`: fields are separated by spaces, and comments start with `#`.

use std::str::FromStr;

use super::records::{CameraModel, Cameras, POSE_FIELDS, RegisteredImage, damaged};
use crate::error::Result;
use crate::io::dataset::check_view_count;
use crate::io::text;

const MAX_PARAMETERS: usize = 64;

pub(super) fn cameras(bytes: &[u8]) -> Result<Cameras> {
    let mut cameras = Cameras::new();
    for_each_line(bytes, |mut fields| {
        if fields.0.is_empty() {
            return Ok(());
        }
        let id = fields.parse("CAMERA_ID")?;
        let model = CameraModel::named(fields.word())?;
        let (width, height) = (fields.parse::<f64>("WIDTH")?, fields.parse::<f64>("HEIGHT")?);
        let mut values = Vec::new();
        while !fields.0.is_empty() && values.len() < MAX_PARAMETERS {
            values.push(fields.parse("PARAMS")?);
        }
        cameras.insert(id, model.intrinsics(width.round() as u64, height.round() as u64, &values)?);
        check_view_count(cameras.len() as u64)
    })?;
    Ok(cameras)
}

pub(super) fn images(bytes: &[u8]) -> Result<Vec<RegisteredImage>> {
    let mut entries = Vec::new();
    let mut points_may_follow = false;
    for_each_line(bytes, |mut fields| {
        // Scripts often omit an image's line of 2D points. Such a line holds triples, and its tenth field is a number.
        let has_name = fields.0.split_whitespace().nth(9).is_some_and(|word| word.parse::<f64>().is_err());
        let is_points = std::mem::take(&mut points_may_follow)
            && !has_name
            && fields.0.split_whitespace().count().is_multiple_of(3);
        if is_points || fields.0.is_empty() {
            return Ok(());
        }
        let id = fields.parse("IMAGE_ID")?;
        let mut pose = [0.0; 7];
        for (value, name) in pose.iter_mut().zip(POSE_FIELDS) {
            *value = fields.parse(name)?;
        }
        let camera = fields.parse("CAMERA_ID")?;
        if fields.0.is_empty() {
            return Err(damaged("NAME is missing"));
        }
        entries.push(RegisteredImage { id, pose, camera, name: fields.0.to_owned() });
        points_may_follow = true;
        check_view_count(entries.len() as u64)
    })?;
    Ok(entries)
}

fn for_each_line(bytes: &[u8], mut read: impl FnMut(Fields) -> Result<()>) -> Result<()> {
    for (number, line) in (1u64..).zip(text::lines(&text::decode(bytes))) {
        if !line.starts_with('#') {
            read(Fields(line)).map_err(|error| error.at(format_args!("line {number}")))?;
        }
    }
    Ok(())
}

/// The part of a line that has not been parsed yet.
struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    fn word(&mut self) -> &'a str {
        let (word, rest) = self.0.split_once(char::is_whitespace).unwrap_or((self.0, ""));
        self.0 = rest.trim_start();
        word
    }

    fn parse<T: FromStr>(&mut self, name: &str) -> Result<T> {
        match self.word() {
            "" => Err(damaged(format!("{name} is missing"))),
            word => word.parse().map_err(|_| damaged(format!("{name} cannot be `{word:.40}`"))),
        }
    }
}
