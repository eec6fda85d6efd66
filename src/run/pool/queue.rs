//! The queue from which a pool's devices take their work.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::{iter, thread};

use super::{DeviceWorker, Pool};
use crate::error::{Error, Result};
use crate::render::ViewRenderer;
use crate::sync::lock;

impl Pool {
    /// Divides `items` among the devices, and returns the results in any order. An item that a device fails on goes to
    /// another. A device's last result is passed to `finish` while it works on its next item, so it has two at most.
    pub fn share<I: Send, R: Send, T: Send>(
        &mut self,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(&mut DeviceWorker, &mut I) -> Result<R> + Sync,
        finish: impl Fn(R) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (waiting, finished) = (Mutex::new(VecDeque::from_iter(items)), Mutex::new(Vec::new()));
        let next = || lock(&waiting).pop_front();
        let finish = |result: R| finish(result).map(|result| lock(&finished).push(result));
        // This returns the device's fault, if it had one. Any other error ends the work of all devices.
        let work_through = |worker: &mut DeviceWorker, first: I| {
            let outcome = thread::scope(|scope| {
                let mut finishing = None;
                for mut item in iter::once(first).chain(iter::from_fn(next)) {
                    let result = work(worker, &mut item);
                    finishing.take().map_or(Ok(()), joined)?;
                    match result {
                        Ok(result) => finishing = Some(scope.spawn(|| finish(result))),
                        Err(error) if error.is_device_fault() => {
                            lock(&waiting).push_front(item);
                            return Ok(Some(error));
                        }
                        Err(error) => return Err(error),
                    }
                }
                finishing.map_or(Ok(()), joined).map(|()| None)
            });
            outcome.inspect_err(|_| lock(&waiting).clear())
        };
        // This loops because a failed device puts its item back, perhaps after the others have found the queue empty.
        while !lock(&waiting).is_empty() {
            let working = self.workers.iter_mut().enumerate().filter(|(_, worker)| worker.failure.is_none());
            let assigned = Vec::from_iter(working.zip(iter::from_fn(next)));
            for (index, fault) in in_parallel(assigned, |((index, worker), first)| (index, work_through(worker, first)))
            {
                fault?.map_or(Ok(()), |fault| self.retire(index, fault))?;
            }
        }
        Ok(std::mem::take(&mut lock(&finished)))
    }

    /// Runs `work` on the first device that has not failed, and on the next if that fails.
    pub fn on_any<T: Send>(&mut self, work: impl Fn(&mut DeviceWorker) -> Result<T> + Sync) -> Result<T> {
        Ok(self.share([()], |worker, ()| work(worker), Ok)?.remove(0))
    }

    /// Runs `work` on the renderer of the first device that works. It runs again after a fault.
    pub fn with_renderer<T: Send>(&mut self, work: impl Fn(&mut ViewRenderer) -> Result<T> + Sync) -> Result<T> {
        self.on_any(|worker| worker.device.attempt(|(renderer, _)| work(renderer)))
    }

    /// Gives a device no more work, or returns its `fault` if it is the last.
    fn retire(&mut self, index: usize, fault: Error) -> Result<()> {
        if self.workers.iter().filter(|worker| worker.failure.is_none()).count() == 1 {
            return Err(fault);
        }
        log::warn!("{} hands its work to the other devices: {}", self.workers[index].label, fault.without_remedy());
        self.workers[index].failure = Some(fault.without_remedy());
        Ok(())
    }
}

/// Runs the first item on this thread, and each of the others on a thread of its own.
pub(super) fn in_parallel<I: Send, O: Send>(items: impl IntoIterator<Item = I>, run: impl Fn(I) -> O + Sync) -> Vec<O> {
    let mut items = items.into_iter();
    let (first, run) = (items.next(), &run);
    thread::scope(|scope| {
        let others: Vec<_> = items.map(|item| scope.spawn(move || run(item))).collect();
        first.map(run).into_iter().chain(others.into_iter().map(joined)).collect()
    })
}

pub(in crate::run) fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
