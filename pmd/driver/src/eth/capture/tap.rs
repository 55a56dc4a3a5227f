//! The taps in a device's queues, and the switch that turns them on.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};
use std::time::Instant;

use cxpmd_mem::{Burst, Packet, raw};

use super::CaptureOptions;
use super::ring::{Frame, Ring};
use crate::error::QueueError;
use crate::sync::lock;

/// The rings of one device share this many bytes, within the limits below.
const ALL_RINGS: usize = 64 << 20;
/// It holds the longest frame that a capture keeps.
const SMALLEST_RING: usize = 512 << 10;
const LARGEST_RING: usize = 8 << 20;

/// Nanoseconds on the clock that all taps share. With the TSC, reading it is no syscall.
pub(super) fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

/// Where a queue's frames are copied while a capture runs.
#[derive(Default)]
pub(crate) struct Tap(Arc<TapState>);

/// A queue with a tap.
pub(crate) trait Tapped {
    fn tap(&self) -> &Tap;
}

#[derive(Default)]
#[repr(align(128))]
struct TapState {
    on: AtomicBool,
    snap_len: AtomicUsize,
    /// The value of `copied` at which this queue alone has given the capture all its frames.
    copy_limit: AtomicU64,
    copied: AtomicU64,
    dropped: AtomicU64,
    /// Made by the first capture and kept, since a worker may be in it at any time.
    ring: OnceLock<Ring>,
}

/// The first packets of a burst, copied into the ring but not yet visible to the reader. A send
/// queue learns only afterwards how many of them it took.
struct Staged {
    wanted: usize,
    fitted: usize,
}

impl Tap {
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.0.on.load(Relaxed)
    }

    /// Runs `receive`, and copies what it adds to `burst`.
    #[cold]
    #[inline(never)]
    pub fn receive<Q: Tapped>(
        queue: &mut Q,
        burst: &mut Burst,
        receive: impl FnOnce(&mut Q, &mut Burst) -> Result<usize, QueueError>,
    ) -> Result<usize, QueueError> {
        let count = receive(queue, burst)?;
        let tap_state = &queue.tap().0;
        tap_state.publish(&tap_state.stage(&burst[burst.len() - count..], Packet::vlan), count);
        Ok(count)
    }

    /// Runs `send`, and copies what it takes from `burst`. Those packets are gone by then, so all
    /// are copied first.
    #[cold]
    #[inline(never)]
    pub fn send<Q: Tapped>(
        queue: &mut Q,
        burst: &mut Burst,
        send: impl FnOnce(&mut Q, &mut Burst) -> Result<usize, QueueError>,
    ) -> Result<usize, QueueError> {
        let staged = queue.tap().0.stage(burst, Packet::requested_vlan);
        let count = send(queue, burst)?;
        queue.tap().0.publish(&staged, count);
        Ok(count)
    }

    /// Copies one frame that a send queue has taken.
    #[cold]
    pub fn copy(&self, frame: &impl raw::Frame, tag: Option<u16>) {
        self.0.publish(&self.0.stage(std::slice::from_ref(frame), |_| tag), 1);
    }
}

impl TapState {
    fn stage<F: raw::Frame>(&self, packets: &[F], tag: impl Fn(&F) -> Option<u16>) -> Staged {
        let is_wanted = !packets.is_empty() && self.on.load(Acquire);
        let Some(ring) = self.ring.get().filter(|_| is_wanted) else {
            return Staged { wanted: 0, fitted: 0 };
        };
        let allowed = self.copy_limit.load(Relaxed).saturating_sub(self.copied.load(Relaxed));
        let wanted = allowed.min(packets.len() as u64) as usize;
        let (time, snap_len) = (now(), self.snap_len.load(Relaxed));
        let ends = packets[..wanted].iter().scan(ring.end(), |at, packet| {
            *at = ring.stage(*at, time, packet, tag(packet), snap_len)?;
            Some(())
        });
        Staged { wanted, fitted: ends.count() }
    }

    /// Makes the first `count` packets visible, and counts those that did not fit as dropped.
    fn publish(&self, staged: &Staged, count: usize) {
        let (wanted, fitted) = (staged.wanted.min(count), staged.fitted.min(count));
        let Some(ring) = self.ring.get().filter(|_| wanted > 0) else { return };
        ring.publish(fitted);
        // Only this thread writes them.
        self.copied.store(self.copied.load(Relaxed) + fitted as u64, Relaxed);
        self.dropped.store(self.dropped.load(Relaxed) + (wanted - fitted) as u64, Relaxed);
    }
}

/// A tap that the running capture reads.
struct Source {
    tap_state: Arc<TapState>,
    /// The tap's count of drops when it was last read.
    dropped: u64,
}

impl Source {
    fn start(tap_state: Arc<TapState>, options: &CaptureOptions, queues: usize) -> Self {
        let share = (ALL_RINGS / queues.next_power_of_two()).clamp(SMALLEST_RING, LARGEST_RING);
        tap_state.ring.get_or_init(|| Ring::new(share)).skip_all();
        let copy_limit =
            tap_state.copied.load(Relaxed).saturating_add(options.count.unwrap_or(u64::MAX));
        tap_state.copy_limit.store(copy_limit, Relaxed);
        tap_state.snap_len.store(options.snap_len, Relaxed);
        let dropped = tap_state.dropped.load(Relaxed);
        tap_state.on.store(true, Release);
        Self { tap_state, dropped }
    }
}

/// The taps of one device.
#[derive(Default)]
pub(crate) struct Taps(Mutex<State>);

#[derive(Default)]
struct State {
    rx: Vec<Weak<TapState>>,
    tx: Vec<Weak<TapState>>,
    running: Option<CaptureOptions>,
    /// Turned on, and not yet taken over by the [`TapReader`].
    started: Vec<Source>,
}

impl State {
    /// If a capture is running, turns on the taps from these indices on.
    fn start_from(&mut self, rx: usize, tx: usize) {
        let Some(options) = &self.running else { return };
        let sides = [(options.rx, &self.rx[rx..]), (options.tx, &self.tx[tx..])];
        let tap_states = sides.into_iter().filter(|side| side.0).flat_map(|side| side.1);
        let queues = self.rx.len() + self.tx.len();
        let start = |tap_state| Source::start(tap_state, options, queues);
        self.started.extend(tap_states.filter_map(Weak::upgrade).map(start));
    }
}

impl Taps {
    /// Makes new queues part of every capture, a running one too.
    pub fn add(&self, rx: &[impl Tapped], tx: &[impl Tapped]) {
        fn extend(tap_states: &mut Vec<Weak<TapState>>, queues: &[impl Tapped]) -> usize {
            tap_states.retain(|tap_state| tap_state.strong_count() > 0);
            tap_states.extend(queues.iter().map(|queue| Arc::downgrade(&queue.tap().0)));
            tap_states.len() - queues.len()
        }
        let mut state = lock(&self.0);
        let (rx, tx) = (extend(&mut state.rx, rx), extend(&mut state.tx, tx));
        state.start_from(rx, tx);
    }

    /// Turns them on, unless they are on already.
    pub(super) fn start(self: &Arc<Self>, options: &CaptureOptions) -> Option<TapReader> {
        let mut state = lock(&self.0);
        if state.running.is_some() {
            return None;
        }
        // Starts the clock, so that no worker has to.
        now();
        state.running = Some(options.clone());
        state.start_from(0, 0);
        Some(TapReader { taps: Arc::clone(self), sources: Vec::new() })
    }
}

/// The reading side of a device's taps. Dropping it turns them off.
pub(super) struct TapReader {
    taps: Arc<Taps>,
    sources: Vec<Source>,
}

impl TapReader {
    /// Takes the frames so far in the order of their times, and says how many were dropped since
    /// the last call.
    pub fn take(&mut self) -> (Vec<Frame>, u64) {
        // One cut-off time for all rings, or a forwarded frame could appear to leave before it
        // came.
        let until = now();
        self.sources.append(&mut lock(&self.taps.0).started);
        let (mut frames, mut dropped) = (Vec::new(), 0);
        self.sources.retain_mut(|source| {
            let has_queue = Arc::strong_count(&source.tap_state) > 1;
            std::sync::atomic::fence(Acquire);
            if let Some(ring) = source.tap_state.ring.get() {
                ring.take(if has_queue { until } else { u64::MAX }, &mut frames);
            }
            let total = source.tap_state.dropped.load(Relaxed);
            dropped += total - std::mem::replace(&mut source.dropped, total);
            has_queue
        });
        frames.sort_by_key(|frame| frame.time);
        (frames, dropped)
    }
}

impl Drop for TapReader {
    fn drop(&mut self) {
        let mut state = lock(&self.taps.0);
        state.running = None;
        for source in state.started.drain(..).chain(self.sources.drain(..)) {
            source.tap_state.on.store(false, Relaxed);
        }
    }
}
