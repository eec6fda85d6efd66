//! What takes the place of a failed device's filter and convolver, so that nothing keeps that device alive.

use super::lpips::{Batch, Convolver};
use super::{Filter, FilterParams, TileFilter};
use crate::error::{Error, Result, Setting};

pub(crate) struct Lost;

fn lost<T>() -> Result<T> {
    Err(Error::device("the device failed earlier", "choose another `device`").about([Setting::Device]))
}

impl TileFilter for Lost {
    fn apply(&mut self, _: Filter, _: &FilterParams, _: &[f32], _: &mut [f32]) -> Result<()> {
        lost()
    }
}

impl Convolver for Lost {
    fn run(&mut self, _: usize, _: &Batch) -> Result<Vec<f32>> {
        lost()
    }
}
