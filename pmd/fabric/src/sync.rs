//! Locking.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic is caught where it would leave the provider, so a poisoned lock must not refuse all
/// later calls.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
