//! The process-wide table that owns every pool's [`Store`], so that a packet finds its pool by
//! number and needs no reference count. A store is freed once every `Pool` value for it has been
//! dropped and all its buffers are back.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::store::Store;
use crate::Error;

const POOLS: usize = 1024;

static BY_NUMBER: [AtomicPtr<Store>; POOLS] = [const { AtomicPtr::new(ptr::null_mut()) }; POOLS];
static OWNED: Mutex<Vec<Arc<Store>>> = Mutex::new(Vec::new());

fn owned() -> MutexGuard<'static, Vec<Arc<Store>>> {
    OWNED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Adds the store that `build` makes for a free pool number. Number 0 is never given.
pub(super) fn add(build: impl FnOnce(u16) -> Store) -> Result<Arc<Store>, Error> {
    free_finished();
    let mut owned = owned();
    let number = (1..POOLS).find(|&number| BY_NUMBER[number].load(Acquire).is_null());
    let number =
        number.ok_or_else(|| Error::Pool(format!("a process may have {} pools", POOLS - 1)))?;
    let store = Arc::new(build(number as u16));
    BY_NUMBER[number].store(Arc::as_ptr(&store).cast_mut(), Release);
    owned.push(Arc::clone(&store));
    Ok(store)
}

/// The store of a pool.
///
/// # Safety
///
/// The caller owns a buffer of that pool for as long as it uses the reference.
#[inline(always)]
pub(crate) unsafe fn store<'a>(number: u16) -> &'a Store {
    // SAFETY: a store is not freed while a buffer is allocated, so its entry is still valid.
    unsafe { &*BY_NUMBER.get_unchecked(usize::from(number)).load(Acquire) }
}

pub(super) fn free_finished() {
    owned().retain(|store| {
        let finished = store.is_finished();
        if finished {
            BY_NUMBER[usize::from(store.geometry.number())].store(ptr::null_mut(), Release);
        }
        !finished
    });
}

/// Empties this thread's cache in every pool.
pub(super) fn flush_caches() {
    owned().iter().for_each(|store| store.flush_cache());
    free_finished();
}
