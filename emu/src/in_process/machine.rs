//! A card with the IOMMU, the doorbell pages and the clock that this process gives it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use cxpmd_mem::{IovaSpace, Region, Window};
use cxpmd_prm::{UAR_CQ_DOORBELL, UAR_EQ_ARM, UAR_EQ_UPDATE};

use crate::bar::send_doorbells;
use crate::error::Error;
use crate::hca::cq;
use crate::host::DmaMaps;
use crate::idle::Activity;
use crate::nic::Nic;
use crate::stats::Leaks;

/// What a 39-bit IOMMU allows on x86: all but the window that MSI writes go to.
const IOVA_RANGES: [RangeInclusive<u64>; 2] = [0..=0xfedf_ffff, 0xfef0_0000..=(1 << 39) - 1];

/// How many maps Linux's vfio_iommu_type1 allows by default.
const DMA_ENTRY_LIMIT: usize = u16::MAX as usize;

/// The offsets in a BlueFlame register of the two 64-bit words of a WQE's second segment.
const SECOND_SEGMENT: [usize; 2] = [16, 24];

/// What makes a model's time pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// The clock, with the process's one model thread doing the work.
    Threaded,
    /// [`Model::step`](super::Model::step) alone, so that a run repeats exactly. Commands are still
    /// answered, within the driver's register accesses, so that it can boot.
    Stepped,
}

/// A [`Machine`] behind a lock, for which every other thread goes before the model thread.
pub(super) struct Shared {
    machine: Mutex<Machine>,
    waiting: AtomicUsize,
}

impl Shared {
    pub fn new(nic: Nic, pace: Pace) -> Result<Self, Error> {
        let machine = Machine {
            bar: Region::sparse(nic.pci().bar_len as usize)?.into(),
            nic,
            latest_doorbell: None,
            refuses_interrupts: false,
            is_release_requested: false,
            maps: DmaMaps::default(),
            addresses: IovaSpace::new(IOVA_RANGES),
            mapped: BTreeMap::new(),
            started: (pace == Pace::Threaded).then(Instant::now),
            skipped: Duration::ZERO,
            is_plugged_in: true,
        };
        Ok(Self { machine: Mutex::new(machine), waiting: AtomicUsize::new(0) })
    }

    pub fn lock(&self) -> MutexGuard<'_, Machine> {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let machine = self.machine.lock().unwrap_or_else(PoisonError::into_inner);
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        machine
    }

    /// Locks it unless another thread is waiting. A mutex is not fair, so the model thread, which
    /// takes it in a loop, would otherwise starve the others.
    pub fn lock_unless_wanted(&self) -> Option<MutexGuard<'_, Machine>> {
        let is_free = self.waiting.load(Ordering::Relaxed) == 0;
        is_free.then(|| self.machine.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Closes the wire when the application drops its last handle. The model thread drops the card only
/// later, and a process that exits before that would leave the socket of `link=` behind.
pub(super) struct WireOwner(pub Arc<Shared>);

impl Drop for WireOwner {
    fn drop(&mut self) {
        let cable = self.0.lock().nic.take_cable();
        drop(cable);
    }
}

pub(super) struct Machine {
    pub nic: Nic,
    /// The UAR pages are plain memory, which the driver stores to.
    pub bar: Window,
    /// The UAR and register of the latest send doorbell, and its words.
    latest_doorbell: Option<((u32, usize), [u32; 2])>,
    pub maps: DmaMaps,
    pub refuses_interrupts: bool,
    pub is_release_requested: bool,
    addresses: IovaSpace,
    /// The length and the region of each map that has addresses.
    mapped: BTreeMap<u64, (usize, Weak<Region>)>,
    /// Absent if only steps move the clock.
    started: Option<Instant>,
    /// The time that steps have added.
    pub skipped: Duration,
    /// Whether the driver still has the device.
    is_plugged_in: bool,
}

impl Machine {
    pub fn now(&self) -> Duration {
        self.skipped + self.started.map_or(Duration::ZERO, |started| started.elapsed())
    }

    pub fn step(&mut self) -> bool {
        let now = self.now();
        self.is_plugged_in && (self.take_doorbells() | self.nic.step(&mut self.maps, now))
    }

    /// What the card waits for, after a step that found no work.
    pub fn outlook(&self) -> Activity {
        if self.is_plugged_in { self.nic.outlook() } else { Activity::NONE }
    }

    /// Serves commands and events, and leaves the queues alone.
    pub fn step_firmware(&mut self) {
        let now = self.now();
        self.take_doorbells();
        self.nic.step_firmware(&mut self.maps, now, self.started.is_none());
    }

    /// Passes on each doorbell that the driver has stored, and zeroes its register, so that a
    /// second store of the same value is seen too.
    pub fn take_doorbells(&mut self) -> bool {
        let card = self.nic.card_mut();
        let (shift, mut found) = (card.hca.capabilities.uar_shift(), false);
        for uar in card.firmware.domains.uars.span() {
            let take = |register: usize| {
                let word = self.bar.atomic_u64(((uar as usize) << shift) + register);
                // A plain load first, since a swap would take the cache line from the driver's
                // core.
                let is_rung = word.load(Ordering::Relaxed) != 0;
                let value = is_rung.then(|| u64::from_be(word.swap(0, Ordering::Acquire)));
                value.map(|value| ((value >> 32) as u32, value as u32))
            };
            let mut rung = false;
            for register in send_doorbells() {
                if let Some((first, second)) = take(register) {
                    card.ring_send_queue(uar, second);
                    self.latest_doorbell = Some(((uar, register), [first, second]));
                    rung = true;
                }
                // A BlueFlame copy shows in the WQE's second segment, which is never all zeros in
                // an RDMA request. The driver writes it a word at a time, so it may show only on a
                // later look.
                if let Some((place, doorbell)) = self.latest_doorbell
                    && place == (uar, register)
                    && SECOND_SEGMENT.map(|offset| take(register + offset)) != [None; 2]
                {
                    card.note_blueflame(doorbell);
                }
            }
            if rung {
                card.ring_all_send_queues(uar);
            }
            if let Some((word, number)) = take(UAR_CQ_DOORBELL) {
                cq::arm(&mut card.hca, uar, word, number);
                cq::arm_overwritten(&mut card.hca, &mut self.maps, uar);
                rung = true;
            }
            for register in [UAR_EQ_UPDATE, UAR_EQ_ARM] {
                if let Some((word, _)) = take(register) {
                    card.ring_eq(uar, word, register == UAR_EQ_ARM);
                    rung = true;
                }
            }
            found |= rung;
        }
        found
    }

    pub fn reset(&mut self) {
        self.take_doorbells();
        let now = self.now();
        self.nic.reset(now);
    }

    pub fn map(&mut self, region: &Arc<Region>) -> Result<u64, cxpmd_vfio::Error> {
        if self.maps.len() >= DMA_ENTRY_LIMIT {
            return Err(cxpmd_vfio::Fault::TooManyDmaMaps.into());
        }
        let iova = self.addresses.allocate_for(region)?;
        // An IOMMU maps whole pages. Here the bytes around the region fault, so a stray DMA shows.
        self.maps.insert(iova, Arc::clone(region).into(), region.is_writable());
        self.mapped.insert(iova, (region.len(), Arc::downgrade(region)));
        Ok(iova)
    }

    /// Unmaps a region, and returns it unless it has gone. `None` if no map starts there.
    pub fn revoke(&mut self, iova: u64) -> Option<Option<Arc<Region>>> {
        let (len, region) = self.mapped.get(&iova)?;
        let region = region.upgrade();
        self.maps.remove(iova, *len as u64);
        Some(region)
    }

    /// Frees the addresses of a map that has been revoked.
    pub fn release(&mut self, iova: u64) {
        if let Some((len, _)) = self.mapped.remove(&iova) {
            self.addresses.release_for(iova, len);
        }
    }

    /// Stops the card and lets go of the driver's memory. What was left is still counted.
    pub fn unplug(&mut self) {
        self.nic.set_bus_master(false);
        self.maps.clear();
        self.maps.eventfds.clear();
        self.is_plugged_in = false;
        // The error is kept for whoever asks.
        let _ = self.nic.flush();
        // The wire lasts as long as any `Model`, and the next run need not wait for that.
        let _ = self.nic.set_files_locked(false);
    }

    /// False if a driver has the device already.
    pub fn plug_in(&mut self) -> bool {
        !std::mem::replace(&mut self.is_plugged_in, true)
    }

    pub fn pace(&self) -> Pace {
        if self.started.is_some() { Pace::Threaded } else { Pace::Stepped }
    }

    pub fn leaks(&self) -> Leaks {
        Leaks { dma_maps: self.mapped.len(), ..self.nic.leaks() }
    }
}
