//! Shares jobs among threads, each of which owns a worker with its scratch memory.

use std::sync::Mutex;

use bytemuck::Zeroable;
use rayon::prelude::*;

use crate::sync::lock;

/// Runs each job on whichever worker is free.
pub(super) fn share<W: Send, J>(
    workers: &mut [W],
    jobs: impl Iterator<Item = J> + Send,
    run: impl Fn(&mut W, J) + Sync,
) {
    let queue = Mutex::new(jobs);
    let next = || lock(&queue).next();
    workers.par_iter_mut().with_max_len(1).for_each(|worker| {
        while let Some(job) = next() {
            run(worker, job);
        }
    });
}

/// Maps `inputs` to outputs, with one job for each chunk.
pub(super) fn map<W: Send, I: Sync, O: Zeroable + Send>(
    workers: &mut [W],
    inputs: &[I],
    chunk: usize,
    run: impl Fn(&mut W, &[I], &mut [O]) + Sync,
) -> Vec<O> {
    // Zeroed pages are not touched until a worker writes them, so their faults are shared too.
    let mut outputs = bytemuck::zeroed_vec(inputs.len());
    let jobs = inputs.chunks(chunk).zip(outputs.chunks_mut(chunk));
    share(workers, jobs, |worker, (inputs, outputs)| run(worker, inputs, outputs));
    outputs
}
