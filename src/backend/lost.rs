//! What takes the place of a failed device's tracer, filter and convolver, so that nothing keeps that device alive.

use std::sync::Arc;

use super::lpips::{Batch, Convolver};
use super::{Filter, FilterParams, Narrowing, RaySum, StageSeconds, TileFilter, Tracer, ViewParams};
use crate::error::{Error, Result, Setting};
use crate::interrupt::Interrupt;
use crate::model::field::Field;
use crate::model::occupancy::OccupancyGrid;

pub(crate) struct Lost;

fn lost<T>() -> Result<T> {
    Err(Error::device("the device failed earlier", "choose another `device`").about([Setting::Device]))
}

impl Tracer for Lost {
    fn start(&mut self, _: &ViewParams, _: Narrowing, _: &[[u32; 2]], _: &Interrupt) -> Result<()> {
        lost()
    }

    fn finish(&mut self, _: &Interrupt) -> Result<Vec<RaySum>> {
        lost()
    }

    fn query(&mut self, _: &super::Query<'_>) -> Result<Vec<super::RawOutput>> {
        lost()
    }

    fn set_grid(&mut self, _: &OccupancyGrid) -> Result<()> {
        lost()
    }

    fn reload(&mut self, _: &Arc<Field>) -> Result<()> {
        lost()
    }

    fn evaluate(&mut self, _: usize, _: &[Vec<f32>], _: &[f32]) -> Result<Vec<super::RawOutput>> {
        lost()
    }

    fn start_profile(&mut self) -> bool {
        false
    }

    fn profile(&self) -> StageSeconds {
        StageSeconds::new()
    }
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
