//! Threads that are pinned to a core and poll.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use core_affinity::CoreId;
use crossbeam_utils::CachePadded;

use crate::error::{Error, Result};
use crate::wait::{Waitable, Wakeup};

/// The size of the kernel's CPU set; `core_affinity` aborts beyond it.
const MAX_CORES: usize = libc::CPU_SETSIZE as usize;

/// Tells a worker's loop when to end. Clones share the request.
///
/// A worker that sleeps passes a clone to [`wait_any`](crate::wait_any) with its queues. From the
/// request on, it ends every such wait.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<CachePadded<(AtomicBool, Wakeup)>>);

impl Stop {
    /// Whether the worker should return. It costs one load.
    #[inline]
    pub fn requested(&self) -> bool {
        self.0.0.load(Ordering::Acquire)
    }

    /// Makes the request, from any thread. It takes no lock, so a signal handler may call it.
    pub fn request(&self) {
        let (is_requested, wakeup) = &**self.0;
        is_requested.store(true, Ordering::Release);
        wakeup.raise();
    }
}

impl Waitable for Stop {
    fn arm(&mut self) -> Result<bool> {
        // The eventfd is never cleared, since many threads may sleep on it.
        self.0.1.prepare()?;
        Ok(!self.requested())
    }

    fn fd(&self) -> Result<Arc<OwnedFd>> {
        self.0.1.fd().cloned()
    }
}

/// A thread named `cx-worker-N` that is pinned to core N. Dropping it stops it and waits.
///
/// Threads that it spawns inherit its one core, so open devices before, or elsewhere.
#[doc(alias = "lcore")]
#[derive(Debug)]
pub struct Worker<T> {
    stop: Stop,
    core: usize,
    thread: Option<JoinHandle<Option<T>>>,
}

impl<T: Send + 'static> Worker<T> {
    /// Runs `work` on `core`. It is to poll until [`Stop::requested`].
    #[doc(alias = "rte_eal_remote_launch")]
    pub fn spawn(core: usize, work: impl FnOnce(&Stop) -> T + Send + 'static) -> Result<Self> {
        let stop = Stop::default();
        let (report, pinned) = mpsc::sync_channel(1);
        let theirs = stop.clone();
        let body = move || {
            if core >= MAX_CORES || !core_affinity::set_for_current(CoreId { id: core }) {
                return None;
            }
            cxpmd_mem::raw::prepare_thread();
            report.send(()).ok()?;
            Some(work(&theirs))
        };
        let thread = thread::Builder::new().name(name(core)).spawn(body).map_err(Error::Spawn)?;
        let worker = Self { stop, core, thread: Some(thread) };
        pinned.recv().map_err(|_| {
            let usable = core_affinity::get_core_ids().unwrap_or_default();
            let usable: Vec<_> = usable.iter().map(|core| core.id).collect();
            Error::Config(format!(
                "core {core} does not exist or is closed to this process, which runs on {usable:?}"
            ))
        })?;
        Ok(worker)
    }

    /// Asks it to end, without waiting.
    pub fn request_stop(&self) {
        self.stop.request();
    }

    /// Whether it has returned or panicked.
    pub fn is_finished(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Asks it to end, waits, and gives what it returned.
    pub fn stop(self) -> Result<T> {
        self.request_stop();
        self.join()
    }

    /// Waits for it to return by itself.
    #[doc(alias = "rte_eal_wait_lcore")]
    pub fn join(mut self) -> Result<T> {
        match self.thread.take().map(JoinHandle::join) {
            Some(Ok(Some(value))) => Ok(value),
            Some(Err(panic)) => Err(Error::panicked(&name(self.core), &*panic)),
            _ => unreachable!("a worker that could not be pinned is never handed out"),
        }
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.stop.request();
        // A panic has been printed already, and there is nobody to hand it to.
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn name(core: usize) -> String {
    format!("cx-worker-{core}")
}
