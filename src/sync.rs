//! Locking a mutex that another thread may have poisoned by a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: the panic is reported where its thread is joined, and a second one would only hide it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
