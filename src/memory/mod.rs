//! Turns a budget and a device's limits into a batch size and a tile size. It is pure, and needs no device.

mod budget;
mod cgroup;
mod demand;
mod host;
mod ledger;
#[cfg(test)]
mod tests;
mod tiling;

use serde::{Deserialize, Serialize};

pub(crate) use budget::{Budget, Bytes, Memory};
pub(crate) use demand::{Allocation, Demand, Limits, PlannedBuffer, Use};
pub(crate) use host::{host_free_bytes, require_on_host, try_zeros};
pub(crate) use ledger::{Ledger, Reservation};
pub(crate) use tiling::{PATCH_SIDE, batches, tiles};

use crate::error::{Error, Result, Setting};

/// The halo is the border that a filter reads around a tile. SSIM's 11-tap filter needs the widest.
pub(crate) const MAX_HALO: u32 = 5;
/// The halo is 4% of a tile this large, so a larger one gains nothing.
pub(crate) const DEFAULT_MAX_TILE: u32 = 512;
/// However small the frame is, a batch may have this many rays, because those of fast sampling's audit come from the whole view.
const MIN_FRAME_RAYS: u64 = 1024;
/// Shaders index buffers with 32 bits.
const MAX_ITEMS: u64 = 1 << 24;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub budget_bytes: u64,
    pub limits: Limits,
    /// This is `None` when images are only compared.
    pub rays: Option<Demand>,
    pub tiles: Demand,
    /// A trainer's items are packets of 64 rays.
    pub training: Option<Workload>,
    /// LPIPS's items are the columns of a strip of the image.
    pub lpips: Option<Workload>,
    /// The greatest width and height of the frames.
    pub frame: [u32; 2],
    pub max_rays: Option<u32>,
    pub max_tile: Option<u32>,
}

/// Work that shares the budget with the rays and the tiles.
#[derive(Clone, Debug)]
pub(crate) struct Workload {
    pub demand: Demand,
    /// The most items that the work has at once.
    pub max_items: u32,
    /// The user's own cap on the items.
    pub requested: Option<u32>,
}

/// Something that bounds a batch or a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Limit {
    /// The user's own cap on the batch or the tile.
    Request,
    Frame,
    Budget,
    Binding,
    Buffer,
    Dispatch,
    Time,
}

/// The largest size that one limit allows.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Bound {
    pub limit: Limit,
    pub allows: u32,
}

/// A size, and every bound that it respects.
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub size: u32,
    pub limited_by: Limit,
    pub bounds: Vec<Bound>,
}

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    /// The number of rays in a batch.
    pub batch: Option<Choice>,
    /// The number of packets in a training batch.
    pub training: Option<Choice>,
    /// The number of columns in a strip of LPIPS.
    pub lpips: Option<Choice>,
    /// A tile's side, without its halo.
    pub tile: Choice,
    /// The number of pixels in the largest tile, with its halo.
    pub tile_pixels: u64,
    pub buffers: Vec<PlannedBuffer>,
    pub least_bytes: u64,
}

impl Plan {
    pub fn new(request: &Request) -> Result<Self> {
        let Request { budget_bytes, limits, rays, tiles, training, lpips, frame: [width, height], .. } = request;
        let tile_pixels = |side: u64| -> u64 {
            [width, height].map(|&extent| side.min(extent.into()) + 2 * u64::from(MAX_HALO)).iter().product()
        };
        let least_tile_bytes = tiles.bytes(tile_pixels(1));
        let demands = [training, lpips].into_iter().flatten().map(|work| &work.demand).chain(rays);
        let least_bytes = least_tile_bytes + demands.map(|demand| demand.bytes(1)).sum::<u64>();
        let mut surplus = budget_bytes.checked_sub(least_bytes).ok_or_else(|| too_small(request, least_bytes))?;

        // Training takes the most time and LPIPS the next most, so they are sized first, each from a share of the surplus.
        let mut size = |Workload { demand, max_items, requested }: &Workload, n_quarters: u64| {
            let bytes = demand.bytes(1) + surplus / 4 * n_quarters;
            let choice = choose(demand, |n| n, bytes, limits, (*max_items).into(), *requested);
            choice.inspect(|choice| surplus -= demand.bytes(choice.size.into()) - demand.bytes(1))
        };
        let packets = training.as_ref().map(|work| size(work, 3)).transpose()?;
        let columns = lpips.as_ref().map(|work| size(work, if rays.is_some() { 2 } else { 3 })).transpose()?;

        // A quarter of the remaining surplus is reserved for tiles. They also get whatever the ray batch leaves unused.
        let (longest_side, max_tile) = (u64::from(*width.max(height)), request.max_tile.or(Some(DEFAULT_MAX_TILE)));
        let choose_tile = |bytes: u64| choose(tiles, tile_pixels, bytes, limits, longest_side, max_tile);
        let ray_bytes = |n_rays: u32| rays.as_ref().map_or(0, |rays| rays.bytes(n_rays.into()));
        let left = surplus + ray_bytes(1) + least_tile_bytes;
        let reserved = tiles.bytes(tile_pixels(choose_tile(least_tile_bytes + surplus / 4)?.size.into()));
        let n_pixels = (u64::from(*width) * u64::from(*height)).max(MIN_FRAME_RAYS);
        let choose_batch = |rays| choose(rays, |n| n, left - reserved, limits, n_pixels, request.max_rays);
        let batch = rays.as_ref().map(choose_batch).transpose()?;
        let n_rays = batch.as_ref().map_or(0, |batch| batch.size);
        let tile = choose_tile(left - ray_bytes(n_rays))?;

        let tile_pixels = tile_pixels(tile.size.into());
        let mut buffers = Vec::from_iter(rays.iter().flat_map(|rays| rays.buffers(n_rays.into())));
        buffers.extend(tiles.buffers(tile_pixels));
        for (work, choice) in training.iter().zip(&packets).chain(lpips.iter().zip(&columns)) {
            buffers.extend(work.demand.buffers(choice.size.into()));
        }
        Ok(Self { batch, training: packets, lpips: columns, tile, tile_pixels, buffers, least_bytes })
    }

    pub fn n_rays_per_batch(&self) -> u32 {
        self.batch.as_ref().map_or(0, |batch| batch.size)
    }

    pub fn n_packets(&self) -> u32 {
        self.training.as_ref().map_or(0, |packets| packets.size)
    }

    pub fn total_bytes(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.bytes).sum()
    }
}

/// Finds the largest size whose `n_items` is within every limit.
fn choose(
    demand: &Demand,
    n_items: impl Fn(u64) -> u64,
    budget_bytes: u64,
    limits: &Limits,
    frame: u64,
    requested: Option<u32>,
) -> Result<Choice> {
    let largest = |fits: &dyn Fn(u64) -> bool| {
        let (mut low, mut high) = (0, MAX_ITEMS);
        while low < high {
            let middle = (low + high).div_ceil(2);
            let n = n_items(middle);
            if n <= MAX_ITEMS && fits(n) { low = middle } else { high = middle - 1 }
        }
        low as u32
    };
    // Staging buffers are only copied from and to, and never bound.
    let can_bind = |buffer: PlannedBuffer| buffer.purpose == Use::Staging || buffer.bytes <= limits.max_binding_bytes;
    let bounds = [
        (Limit::Request, requested),
        (Limit::Frame, Some(frame.min(u32::MAX.into()) as u32)),
        (Limit::Budget, Some(largest(&|n| demand.bytes(n) <= budget_bytes))),
        (Limit::Binding, Some(largest(&|n| demand.buffers(n).all(can_bind)))),
        (Limit::Buffer, Some(largest(&|n| demand.buffers(n).all(|it| it.bytes <= limits.max_buffer_bytes)))),
        (Limit::Dispatch, Some(largest(&|n| n.div_ceil(demand.items_per_workgroup) <= limits.max_workgroups))),
        // The time limit is only an estimate, so it always allows at least one item.
        (Limit::Time, Some(largest(&|n| n * demand.flops_per_item <= limits.max_flops_per_submission).max(1))),
    ];
    let bounds: Vec<Bound> =
        bounds.into_iter().filter_map(|(limit, allows)| Some(Bound { limit, allows: allows? })).collect();
    let tightest = bounds.iter().fold(bounds[0], |best, &bound| if bound.allows < best.allows { bound } else { best });
    if tightest.allows == 0 {
        let cause = format!("the {:?} limit leaves no room for a single ray or pixel", tightest.limit).to_lowercase();
        let remedy = "choose another `device`; the command `raybatch devices` lists their limits";
        return Err(Error::budget(cause, remedy).about([Setting::Device]));
    }
    Ok(Choice { size: tightest.allows, limited_by: tightest.limit, bounds })
}

fn too_small(request: &Request, least_bytes: u64) -> Error {
    let work = match (&request.training, &request.rays) {
        (Some(_), _) => "training this model",
        (None, Some(_)) => "the model and one ray",
        (None, None) => "one tile",
    };
    let lpips = if request.lpips.is_some() { ", with LPIPS" } else { "" };
    let cause =
        format!("the memory budget is too small for {work}{lpips}: the least that would do is {least_bytes} bytes");
    Error::budget(cause, format!("use `memory={}KiB` or more", least_bytes.div_ceil(1024))).about([Setting::Memory])
}
