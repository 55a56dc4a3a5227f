//! `--rx-interrupts`: a worker's sleep, and the record of how long it has slept.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cxpmd::{Waitable, Waker, WorkerLoad, wait_any};

use super::Stream;

/// How often a sleeping worker adds to its idle cycles, so that the metrics stay current.
const LOAD_PERIOD: Duration = Duration::from_secs(1);

/// What a worker sleeps on besides its queues, shared with the main thread.
#[derive(Default)]
pub(super) struct Sleeper {
    waker: Waker,
    clock: Mutex<SleepClock>,
}

#[derive(Default)]
struct SleepClock {
    /// The length of the sleeps that have ended.
    total: Duration,
    asleep_since: Option<Instant>,
}

impl Sleeper {
    /// Ends the worker's sleep, or else its next one.
    pub fn wake(&self) {
        self.waker.wake();
    }

    /// How long the worker has slept, up to this moment.
    pub fn time_asleep(&self) -> Duration {
        let clock = self.clock();
        clock.total + clock.asleep_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Sleeps until a stream can move packets or free some, or until [`Sleeper::wake`]. It adds one
    /// to `sleeps`, unless that is so already.
    pub fn sleep(
        &self,
        streams: &mut [Stream],
        load: &mut WorkerLoad,
        sleeps: &AtomicU64,
    ) -> cxpmd::Result<()> {
        let mut sources = Vec::new();
        if !streams.iter_mut().all(|stream| stream.list_awaited(&mut sources)) {
            return Ok(());
        }
        let mut last = LastToArm { waker: self.waker.clone(), sleeper: self, sleeps };
        sources.push(&mut last);
        let outcome = loop {
            let woken = wait_any(&mut sources, LOAD_PERIOD);
            load.time_poll(false);
            if !matches!(woken, Ok(None)) {
                break woken.map(drop);
            }
        };
        let mut clock = self.clock();
        if let Some(since) = clock.asleep_since.take() {
            clock.total += since.elapsed();
        }
        outcome
    }

    fn clock(&self) -> MutexGuard<'_, SleepClock> {
        self.clock.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The waker, at the end of a wait's list. Once it is armed, no queue had work, and a sleep begins.
struct LastToArm<'a> {
    waker: Waker,
    sleeper: &'a Sleeper,
    sleeps: &'a AtomicU64,
}

impl Waitable for LastToArm<'_> {
    fn arm(&mut self) -> cxpmd::Result<bool> {
        let is_armed = self.waker.arm()?;
        let mut clock = self.sleeper.clock();
        if is_armed && clock.asleep_since.is_none() {
            clock.asleep_since = Some(Instant::now());
            self.sleeps.fetch_add(1, Relaxed);
        }
        Ok(is_armed)
    }

    fn fd(&self) -> cxpmd::Result<Arc<OwnedFd>> {
        self.waker.fd()
    }
}
