//! A first look at the scene, with a few rays from each camera. It tells the kind of scene, and where that is.

use glam::Vec3;

use super::Job;
use super::depth_maps::DepthMap;
use crate::camera::{Bounds, rig};
use crate::error::{Error, Result, Setting};
use crate::render::{Target, ViewRenderer};

/// The rays of all views together, for a model that is cheap to evaluate and for one that is costly.
const N_RAYS: [usize; 2] = [50_000, 10_000];
/// Around an object, at least this share of the rays meets nothing.
const MIN_EMPTY_SHARE: f64 = 0.1;
/// A capture's box holds what is within this many times the median depth. It would be all sky and horizon otherwise.
const MAX_DEPTHS: f32 = 2.0;

pub(super) struct Survey {
    pub is_object: bool,
    pub maps: Vec<DepthMap>,
    /// The points at which rays met a surface, and their depths.
    hits: Vec<(Vec3, f32)>,
}

/// Chooses at most `count` views, each as far as possible from those before it.
pub(super) fn spread_out(views: &[Target], count: usize) -> Vec<Target> {
    // Directions count too, because the cameras of a panorama are all in one place.
    let forward = |view: &Target| rig::forward(&view.camera.world_from_camera).as_vec3();
    let extent = views.iter().map(Target::position).fold(Bounds::EMPTY, Bounds::with).size().length().max(1e-30);
    let gap =
        |a: &Target, b: &Target| a.position().distance(b.position()) / extent + 0.1 * forward(a).distance(forward(b));
    let (mut gaps, mut chosen) = (vec![f32::MAX; views.len()], Vec::new());
    while chosen.len() < count
        && let Some(next) =
            (0..views.len()).rev().filter(|&it| gaps[it] > 0.0).max_by(|&a, &b| gaps[a].total_cmp(&gaps[b]))
    {
        gaps.iter_mut().zip(views).for_each(|(least, view)| *least = least.min(gap(view, &views[next])));
        chosen.push(views[next].clone());
    }
    chosen
}

pub(super) fn quantile(values: impl Iterator<Item = f32>, share: f64) -> f32 {
    rig::quantile(values.map(f64::from), share) as f32
}

impl Survey {
    pub fn of(renderer: &mut ViewRenderer, views: &[Target], job: &Job<'_>) -> Result<Self> {
        let (per_view, mut maps) = (N_RAYS[usize::from(renderer.field.is_costly())] / views.len(), Vec::new());
        for (view, index) in views.iter().zip(0..) {
            let stride = (view.window.n_pixels() as f64 / per_view as f64).sqrt().ceil() as u32;
            let tell = |share: f64| job.reach_in_view("surveying", index, views.len(), share);
            maps.push(DepthMap::render(renderer, view.clone(), stride, &tell)?);
        }
        let hits = Vec::from_iter(maps.iter().flat_map(|map| map.hits(1)));
        let n_rays: usize = maps.iter().map(DepthMap::n_rays).sum();
        let is_object = hits.is_empty() || {
            let middle = Vec3::from([0, 1, 2].map(|axis| quantile(hits.iter().map(|(point, _)| point[axis]), 0.5)));
            let radius = quantile(hits.iter().map(|(point, _)| point.distance(middle)), 0.99);
            let distance = quantile(views.iter().map(|view| view.position().distance(middle)), 0.5);
            radius < distance && (hits.len() as f64) < (1.0 - MIN_EMPTY_SHARE) * n_rays as f64
        };
        Ok(Self { is_object: is_object && !renderer.field.rays.ndc, maps, hits })
    }

    pub fn bounds(&self) -> Result<Bounds> {
        if self.hits.is_empty() {
            let cause = "every ray from the cameras passes through, so nothing says where the scene is";
            let error =
                Error::input(cause, "check that the model and `data` belong together, or give `box` and `level`");
            return Err(error.about([Setting::Data, Setting::Box, Setting::Level]));
        }
        let max_depth =
            if self.is_object { f32::MAX } else { MAX_DEPTHS * quantile(self.hits.iter().map(|it| it.1), 0.5) };
        let points = || self.hits.iter().filter(|(_, depth)| *depth <= max_depth).map(|&(point, _)| point);
        // The quantiles leave out floaters. An object then gets back the thin parts that are near to the rest.
        let [min, max] =
            [0.005, 0.995].map(|share| [0, 1, 2].map(|axis| quantile(points().map(|it| it[axis]), share)).into());
        let reach = Bounds { min, max }.grown(if self.is_object { 0.25 } else { 0.0 });
        let within_reach = points().filter(|&it| reach.contains(it)).fold(Bounds { min, max }, Bounds::with);
        Ok(within_reach.grown(0.05).rounded_outwards())
    }
}
