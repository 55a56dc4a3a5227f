//! The packets that one call receives or sends.

use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::{fmt, slice};

use super::Packet;
use crate::raw::{self, Handle};

/// Unused slots at the end, which prevent false sharing between the bursts of different workers.
/// They span 128 bytes because CPUs prefetch cache lines in pairs.
const PADDING: usize = 128 / size_of::<Packet>();

/// A list of packets with a fixed capacity, so that using it never allocates. It dereferences to a
/// slice, and takes the place of the array of mbuf pointers in DPDK's burst calls.
#[doc(alias("rx_pkts", "tx_pkts"))]
pub struct Burst {
    /// `capacity` slots, of which the first `len` hold packets. It is no `Vec`, because
    /// [`Burst::from_raw_parts`] lends it slots that no allocator gave.
    start: NonNull<Packet>,
    len: usize,
    capacity: usize,
}

// SAFETY: it owns its packets as a `Vec` does.
unsafe impl Send for Burst where Packet: Send {}
// SAFETY: as above.
unsafe impl Sync for Burst where Packet: Sync {}

impl Burst {
    /// An empty burst with room for `capacity` packets.
    pub fn new(capacity: usize) -> Self {
        let slots = Box::<[Packet]>::new_uninit_slice(capacity.saturating_add(PADDING));
        Self { start: NonNull::from(Box::leak(slots)).cast(), len: 0, capacity }
    }

    /// A burst in the caller's array of `capacity` slots, such as one of a C program. Its packets
    /// are always in the first [`len`](slice::len) slots, and are the caller's again afterwards.
    ///
    /// # Safety
    ///
    /// - The slots are aligned and writable, and nothing else uses them while the burst does.
    /// - The first `len` hold packets, and `len` is at most `capacity`.
    /// - The burst is never dropped, as it would be if another were assigned to it.
    #[inline(always)]
    pub unsafe fn from_raw_parts(
        start: NonNull<Packet>,
        len: usize,
        capacity: usize,
    ) -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self { start, len, capacity })
    }

    /// The most packets that it holds.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// How many more packets fit.
    #[inline]
    pub fn room(&self) -> usize {
        self.capacity() - self.len()
    }

    /// Adds a packet at the end, or hands it back if the burst is full.
    #[inline]
    pub fn push(&mut self, packet: Packet) -> Result<(), Packet> {
        if self.room() == 0 {
            return Err(packet);
        }
        // SAFETY: there is a free slot after the last packet.
        unsafe { self.start.add(self.len).write(packet) };
        self.len += 1;
        Ok(())
    }

    /// Takes the last packet.
    #[inline]
    pub fn pop(&mut self) -> Option<Packet> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: that slot holds the last packet, which the burst has just given up.
        Some(unsafe { self.start.add(self.len).read() })
    }

    /// Takes all packets, in order.
    #[inline]
    pub fn drain(&mut self) -> impl ExactSizeIterator<Item = Packet> {
        Drain::new(self, usize::MAX)
    }

    /// Takes the first `count` packets, or all if there are fewer, in order.
    #[inline]
    pub fn drain_front(&mut self, count: usize) -> impl ExactSizeIterator<Item = Packet> {
        Drain::new(self, count)
    }

    /// Adds packets at the end until the burst is full, and returns how many. It takes no more from
    /// `packets` than fit.
    #[inline]
    pub fn fill_from(&mut self, packets: impl IntoIterator<Item = Packet>) -> usize {
        let mut count = 0;
        for (slot, packet) in self.spare().iter_mut().zip(packets) {
            slot.write(ManuallyDrop::new(packet).0);
            count += 1;
        }
        // SAFETY: that many slots after the last packet were just written.
        unsafe { self.grow(count) };
        count
    }

    /// Keeps, in order, the packets for which `keep` is true, and drops the others.
    #[inline]
    pub fn retain(&mut self, mut keep: impl FnMut(&mut Packet) -> bool) {
        // If `keep` panics, dropping this closes the gap before the packets that it has not judged.
        let mut gap = Gap::new(self, 0);
        while gap.end < gap.total {
            // SAFETY: the slot at the gap's end holds a packet. It is moved to the gap's start or
            // dropped, and either way the gap then includes the slot.
            unsafe {
                let mut slot = gap.burst.start.add(gap.end);
                let is_kept = keep(slot.as_mut());
                gap.end += 1;
                if is_kept {
                    gap.burst.start.add(gap.burst.len).write(slot.read());
                    gap.burst.len += 1;
                } else {
                    slot.drop_in_place();
                }
            }
        }
    }

    /// Frees all packets in bulk, which is cheaper than dropping them one by one.
    #[doc(alias = "rte_pktmbuf_free_bulk")]
    #[inline]
    pub fn clear(&mut self) {
        if !self.is_empty() {
            // SAFETY: the burst owns the packets, and forgets them at once.
            unsafe { raw::free(Handle::of_all(self)) };
            self.len = 0;
        }
    }

    #[inline(always)]
    pub(crate) fn spare(&mut self) -> &mut [MaybeUninit<Handle>] {
        // SAFETY: these are the free slots, and a packet is a transparent wrapper of a handle.
        unsafe { slice::from_raw_parts_mut(self.start.add(self.len).as_ptr().cast(), self.room()) }
    }

    /// # Safety
    ///
    /// The first `count` slots of [`Burst::spare`] hold handles, whose ownership passes to the
    /// burst.
    #[inline(always)]
    pub(crate) unsafe fn grow(&mut self, count: usize) {
        self.len += count;
    }

    /// Removes the first `count` packets without dropping them.
    #[inline(always)]
    pub(crate) fn forget_first(&mut self, count: usize) {
        let left = self.len().saturating_sub(count);
        if left > 0 {
            // SAFETY: the packets that stay are moved to the front, and only they are kept.
            unsafe { self.start.copy_from(self.start.add(count), left) };
        }
        self.len = left;
    }
}

impl Drop for Burst {
    fn drop(&mut self) {
        let slots = self.start.as_ptr().cast::<MaybeUninit<Packet>>();
        // SAFETY: it owns the packets. Only a burst from `new` is dropped, so the slots are its box.
        unsafe {
            ptr::drop_in_place::<[Packet]>(&mut **self);
            drop(Box::from_raw(ptr::slice_from_raw_parts_mut(slots, self.capacity + PADDING)));
        }
    }
}

/// A burst with a gap from its `len` to `end`, and more packets from there to `total`. Dropping it
/// closes the gap, and forgetting it only leaks those packets.
struct Gap<'a> {
    burst: &'a mut Burst,
    end: usize,
    total: usize,
}

/// A panic cannot leave it, or the burst, in any state that dropping it does not mend.
impl std::panic::UnwindSafe for Gap<'_> {}

impl<'a> Gap<'a> {
    /// Opens a gap over the first `count` packets, or over all. Those pass to the caller.
    #[inline(always)]
    fn new(burst: &'a mut Burst, count: usize) -> Self {
        let total = mem::take(&mut burst.len);
        Self { burst, end: count.min(total), total }
    }
}

impl Drop for Gap<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let (start, after) = (self.burst.start, self.total - self.end);
        if after > 0 {
            // SAFETY: the packets after the gap move to its start, and are counted only there.
            unsafe { start.add(self.burst.len).copy_from(start.add(self.end), after) };
            self.burst.len += after;
        }
    }
}

/// Takes the packets in a gap. Those that are left are dropped with it.
struct Drain<'a> {
    gap: Gap<'a>,
    next: usize,
}

impl<'a> Drain<'a> {
    #[inline(always)]
    fn new(burst: &'a mut Burst, count: usize) -> Self {
        Self { gap: Gap::new(burst, count), next: 0 }
    }
}

impl Iterator for Drain<'_> {
    type Item = Packet;

    #[inline(always)]
    fn next(&mut self) -> Option<Packet> {
        if self.next == self.gap.end {
            return None;
        }
        // SAFETY: the slot is in the gap, and is read only this once.
        let packet = unsafe { self.gap.burst.start.add(self.next).read() };
        self.next += 1;
        Some(packet)
    }

    #[inline(always)]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.gap.end - self.next;
        (left, Some(left))
    }
}

impl ExactSizeIterator for Drain<'_> {}

impl Drop for Drain<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.for_each(drop);
    }
}

/// Room for 32 packets.
impl Default for Burst {
    fn default() -> Self {
        Self::new(32)
    }
}

impl Deref for Burst {
    type Target = [Packet];

    #[inline]
    fn deref(&self) -> &[Packet] {
        // SAFETY: the first `len` slots hold its packets.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Burst {
    #[inline]
    fn deref_mut(&mut self) -> &mut [Packet] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl fmt::Debug for Burst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
