//! Turns a strip into batches of steps. A layer computes its next band when the layer after it needs those rows.

use std::ops::Range;

use super::layout::{BAND_ROWS, Capacity, Strip};
use super::{Band, Batch, Convolver, Step};
use crate::error::Result;
use crate::model::lpips::{IMAGE_CHANNELS, LpipsNetwork};

/// A tap's distances, from one position rightwards.
pub(crate) struct TapRow<'a> {
    pub tap: usize,
    pub position: [usize; 2],
    pub distances: &'a [f32],
}

/// Fills a slice with the network's RGB input from image 0 or 1, from a pixel rightwards.
type Source<'a> = &'a dyn Fn(usize, [usize; 2], &mut [f32]) -> Result<()>;

/// Passes every position of every tap to `sink` once. The network comes with its index in the convolver, and the
/// images must be large enough for it.
pub(crate) fn run(
    convolver: &mut dyn Convolver,
    network: (usize, &LpipsNetwork),
    capacity: Capacity,
    size: [usize; 2],
    source: Source<'_>,
    sink: &mut dyn FnMut(TapRow<'_>) -> Result<()>,
) -> Result<()> {
    for strip in Strip::all(network.1, size, capacity) {
        debug_assert!(capacity.holds(strip.needs));
        // The features start as zeros, so the padding above each plane is there already.
        let paddings = network.1.layers.iter().map(|layer| layer.stencil.padding as isize).chain([0]);
        let mut schedule = Schedule {
            convolver: &mut *convolver,
            network,
            source,
            sink: &mut *sink,
            held: paddings.map(|padding| -padding..0).collect(),
            batch: Batch { steps: vec![Step::Clear { start: 0, count: strip.needs.features }], ..Batch::default() },
            first_rows: vec![0; network.1.layers.len()],
            strip: &strip,
        };
        // A pool may leave out the last rows of its input, which a tap still counts.
        for (index, plane) in strip.planes.iter().enumerate().skip(1).rev() {
            while schedule.held[index].end < plane.size[1] as isize {
                schedule.held[index].start = schedule.held[index].end;
                schedule.add_band(index)?;
            }
        }
        schedule.flush()?;
    }
    Ok(())
}

struct Schedule<'a> {
    convolver: &'a mut dyn Convolver,
    network: (usize, &'a LpipsNetwork),
    source: Source<'a>,
    sink: &'a mut dyn FnMut(TapRow<'_>) -> Result<()>,
    strip: &'a Strip,
    /// The rows of each plane that are in the features once the steps so far have run.
    held: Vec<Range<isize>>,
    batch: Batch,
    /// The first row of each layer's band in the batch.
    first_rows: Vec<usize>,
}

impl Schedule<'_> {
    /// Adds the next band to a plane. Rows below the image are zeros.
    fn add_band(&mut self, index: usize) -> Result<()> {
        let (plane, first) = (&self.strip.planes[index], self.held[index].end);
        let end = first + plane.band_rows - (first - plane.band_end).rem_euclid(plane.band_rows);
        let inside = first..end.min(plane.size[1] as isize).max(first);
        match index {
            _ if inside.is_empty() => {}
            0 => self.read_pixels(inside.clone())?,
            _ => self.compute(index - 1, inside.clone())?,
        }
        if inside.end < end {
            let start = plane.block(plane.stored.start, inside.end - self.held[index].start).start;
            self.batch.steps.push(Step::Clear { start, count: 2 * (end - inside.end) as usize * plane.pitch() });
        }
        self.held[index].end = end;
        Ok(())
    }

    fn read_pixels(&mut self, rows: Range<isize>) -> Result<()> {
        // Pixels are copied in before a batch's steps, so the steps that make room for them must run first.
        self.flush()?;
        let plane = &self.strip.planes[0];
        self.batch.pixels_at = plane.block(plane.stored.start, rows.start - self.held[0].start).start;
        self.batch.pixels.resize(2 * rows.len() * plane.pitch(), 0.0);
        let mut rgb = vec![0.0; 3 * plane.computed.len()];
        for (index, row) in self.batch.pixels.chunks_mut(plane.pitch()).enumerate() {
            (self.source)(index % 2, [plane.computed.start as usize, rows.start as usize + index / 2], &mut rgb)?;
            let pixels = row.chunks_mut(IMAGE_CHANNELS).skip((plane.computed.start - plane.stored.start) as usize);
            pixels.zip(rgb.chunks(3)).for_each(|(pixel, rgb)| pixel[..3].copy_from_slice(rgb));
        }
        Ok(())
    }

    fn compute(&mut self, layer: usize, rows: Range<isize>) -> Result<()> {
        let (input, output) = (&self.strip.planes[layer], &self.strip.planes[layer + 1]);
        let stencil = self.network.1.layers[layer].stencil;
        while self.held[layer].end < stencil.end_of_inputs(rows.end) {
            self.add_band(layer)?;
        }
        if self.batch.steps.iter().any(|step| matches!(step, Step::Apply { band, .. } if band.layer == layer)) {
            self.flush()?;
        }

        let (held, row) = (self.held[layer].clone(), rows.start - self.held[layer + 1].start);
        let band = Band { layer, width: output.computed.len(), height: rows.len() };
        self.batch.steps.push(Step::Apply {
            band,
            from: input.block(stencil.first_input(output.computed.start), stencil.first_input(rows.start) - held.start),
            to: output.block(output.computed.start, row),
            phase: (rows.start - output.band_end).rem_euclid(BAND_ROWS as isize) as usize,
        });
        if self.network.1.layers[layer].linear.is_some() {
            let (band, from) = (Band { width: output.own.len(), ..band }, output.block(output.own.start, row));
            self.batch.steps.push(Step::Compare { band, from, to: self.batch.n_distances });
            self.batch.n_distances += band.width * band.height;
        }

        let kept = stencil.first_input(rows.end)..held.end;
        if !kept.is_empty() && rows.end < output.size[1] as isize {
            let [from, to] = [kept.start - held.start, 0].map(|row| input.block(input.stored.start, row).start);
            self.batch.steps.push(Step::Move { layer, from, to, count: 2 * kept.len() * input.pitch() });
        }
        self.held[layer].start = kept.start;
        self.first_rows[layer] = rows.start as usize;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let batch = std::mem::take(&mut self.batch);
        let distances = self.convolver.run(self.network.0, &batch)?;
        for step in batch.steps {
            let Step::Compare { band: Band { layer, width, height }, to, .. } = step else { continue };
            let tap = self.network.1.layers[..layer].iter().filter(|layer| layer.linear.is_some()).count();
            let x = self.strip.planes[layer + 1].own.start as usize;
            for (distances, y) in distances[to..].chunks(width).take(height).zip(self.first_rows[layer]..) {
                (self.sink)(TapRow { tap, position: [x, y], distances })?;
            }
        }
        Ok(())
    }
}
