//! Times a GPU's arithmetic. Apple's largest chips and the smallest laptops' GPUs are all called integrated, and the
//! first are thirty times as fast.

use std::time::Instant;

use super::Gpu;
use super::buffers::Buffers;
use super::handle::BufferList;
use super::program::{Program, pass};
use super::shader::{Shader, overrides, wgsl};
use crate::error::Result;
use crate::memory::{Allocation, Ledger, Use};

const N_TURNS: u32 = 1024;
/// A turn of `shaders/speed.wgsl` has eight fused products of four floats.
const FLOPS_PER_THREAD: f64 = 64.0 * N_TURNS as f64;
/// The dispatch grows until it takes this long, so that the submission's own cost does not count.
const TIMED_SECONDS: f64 = 0.01;
/// Every adapter allows a dispatch of this size.
const MAX_THREADS: usize = 1 << 21;

/// The operations a second that the device reaches at best.
pub(super) fn measure(gpu: &Gpu) -> Result<f64> {
    let mut list = BufferList::default();
    let result = list.fixed::<[f32; 4]>("result", 1);
    let [upload, download] = ["upload", "download"].map(|name| Allocation::fixed(name, Use::Staging, 16));
    let staging = list.staging(upload, download);
    // These few bytes are freed before any plan is made.
    let buffers = Buffers::new(gpu, &list, 0, &Ledger::new(u64::MAX))?;
    let shader = Shader::new("speed", wgsl!("speed").into()).bind(&[result.write()]);
    let program = Program::new(&buffers, shader, &overrides! { N_TURNS })?;
    let time = |n_threads: usize| {
        let (mut work, started) = (gpu.encoder(), Instant::now());
        buffers.run(&mut pass(&mut work), [&program], n_threads);
        buffers.fetch(staging, work, result, 1).map(|_| started.elapsed().as_secs_f64())
    };
    let mut n_threads = 1 << 11;
    loop {
        // The lesser of two times leaves out a compilation, and a clock that is still rising.
        let seconds = time(n_threads)?.min(time(n_threads)?);
        if seconds >= TIMED_SECONDS || n_threads == MAX_THREADS {
            return Ok(FLOPS_PER_THREAD * n_threads as f64 / seconds);
        }
        n_threads *= 4;
    }
}
