//! Registered memory with one owner: the application, or the card while it is posted.

mod loan;
mod packets;

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, iter, slice};

use cxpmd_prm::TERMINATE_SCATTER_LIST_LKEY;

pub use self::packets::PacketAdapter;
use self::packets::Wrapped;
use super::claims::Claim;
use super::registration::{MAX_REGISTERED, Registration};
use super::sge::Sge;
use super::{Domain, OutOfRange, Refusal, Region};
use crate::control::Object;
use crate::error::{Error, Result, in_range};
use crate::resources::Part;
use crate::rings::Segment;

/// Registered bytes that no peer can reach, so they can be used as a plain slice. Posting a buffer
/// moves it to the card, and its completion gives it back.
///
/// The slice is the first [`len`](slice::len) bytes of the [capacity](Buffer::capacity): all of it
/// in a new buffer, and the message in one that has received. Buffers that are
/// [chained](Buffer::chain) are posted as the SGEs of one request.
///
/// It comes from [`Rdma::create_buffers`](crate::Rdma::create_buffers), or is a part of the
/// application's [own memory](super::Registered), or is [a packet](PacketAdapter). Ethernet can
/// [send it](crate::TxQueue::post_buffer) too.
#[doc(alias("ibv_sge", "SGE"))]
pub struct Buffer(ManuallyDrop<Box<Inner>>);

/// The `domain_if_unchained` of a chain. Domain ids start at 1.
const CHAINED: u32 = 0;
/// The most that one call makes.
const MAX_BUFFERS: usize = 1 << 24;

struct Inner {
    /// The data segment for its whole capacity, encoded once so that posting a receive only copies
    /// it. Its address is that of `start` in the mkey, which need not be the pointer.
    receive_segment: Segment,
    start: NonNull<u8>,
    len: u32,
    capacity: u32,
    /// The bytes before `start` that are the buffer's too.
    headroom: u32,
    lkey: u32,
    domain: u32,
    /// See [`Buffer::domain_if_unchained`].
    domain_if_unchained: u32,
    next: Option<Buffer>,
    tag: u64,
    backing: Backing,
}

/// What keeps a buffer's bytes alive, and its alone.
enum Backing {
    /// Memory that was allocated for it and its siblings.
    Allocated(Arc<Registration>),
    /// A part of the application's memory.
    Claimed(Arc<Registration>, Arc<Claim>),
    /// A buffer of a pool.
    Packet(Wrapped),
}

impl Backing {
    fn domain(&self) -> &Domain {
        match self {
            Self::Allocated(memory) | Self::Claimed(memory, _) => &memory.owner,
            Self::Packet(wrapped) => wrapped.domain(),
        }
    }

    /// See [`Buffer::outlive`].
    fn outlive(self, queues: &[&Object]) {
        match self {
            Self::Allocated(memory) => queues.iter().for_each(|queue| memory.key.outlive(queue)),
            Self::Claimed(memory, claim) => queues.iter().for_each(|queue| {
                memory.key.outlive(queue);
                queue.keep(Arc::clone(&claim));
            }),
            Self::Packet(wrapped) => wrapped.outlive(queues),
        }
    }
}

// SAFETY: `Inner` owns its bytes as a `Box<[u8]>` does.
unsafe impl Send for Inner {}
// SAFETY: as above.
unsafe impl Sync for Inner {}

impl Buffer {
    /// Registers memory for `count` buffers of `len` bytes, each on cache lines of its own.
    pub(crate) fn create(domain: &Arc<Domain>, count: usize, len: usize) -> Result<Vec<Self>> {
        const CACHE_LINE: usize = 64;
        in_range("the length of a buffer", len, 1..=domain.limits.max_message)?;
        let stride = len.next_multiple_of(CACHE_LINE);
        let most = MAX_BUFFERS.min(MAX_REGISTERED / stride);
        in_range("the number of buffers of this length", count, 1..=most)?;
        let memory = Arc::new(Registration::private(domain, count * stride)?);
        assert!(memory.is_private());
        let backing = || Backing::Allocated(Arc::clone(&memory));
        // SAFETY: the memory is new and zeroed, no peer has its key, and the ranges are disjoint.
        (0..count)
            .map(|index| unsafe { Self::new(&memory, backing(), index * stride, len) })
            .collect()
    }

    /// The bytes of `claim`.
    ///
    /// # Safety
    ///
    /// `claim` is on the bytes of `memory`, which are initialised and writable, and which nothing
    /// accesses without a claim.
    pub(super) unsafe fn claimed(memory: &Arc<Registration>, claim: Claim) -> Result<Self> {
        let (offset, len) = claim.extent();
        // SAFETY: the caller's promise.
        unsafe {
            Self::new(memory, Backing::Claimed(Arc::clone(memory), Arc::new(claim)), offset, len)
        }
    }

    /// # Safety
    ///
    /// The bytes are initialised, and are this buffer's alone while `backing` lives.
    unsafe fn new(
        memory: &Registration,
        backing: Backing,
        offset: usize,
        len: usize,
    ) -> Result<Self> {
        let sge = memory.span(offset, len)?.0;
        let start = NonNull::new(memory.bytes.as_ptr().wrapping_add(offset));
        Ok(Self(ManuallyDrop::new(Box::new(Inner {
            receive_segment: sge.segment,
            start: start.expect("no memory is at address 0"),
            len: sge.len,
            capacity: sge.len,
            headroom: 0,
            lkey: memory.key.lkey,
            domain: sge.domain,
            domain_if_unchained: sge.domain,
            next: None,
            tag: 0,
            backing,
        }))))
    }

    /// The most bytes that it can hold, after its [headroom](Buffer::headroom).
    #[inline]
    pub fn capacity(&self) -> usize {
        self.0.capacity as usize
    }

    /// Sets how many bytes a request sends from it or reads into it. Added bytes hold old data.
    #[inline]
    pub fn set_len(&mut self, len: usize) -> Result<(), OutOfRange> {
        OutOfRange::check(0, len, self.capacity())?;
        self.0.len = len as u32;
        Ok(())
    }

    /// Replaces its contents with a copy of `bytes`.
    #[inline]
    pub fn assign(&mut self, bytes: &[u8]) -> Result<(), OutOfRange> {
        self.set_len(bytes.len())?;
        self.copy_from_slice(bytes);
        Ok(())
    }

    /// The bytes that [`Buffer::prepend`] can add: those that were trimmed.
    #[inline]
    pub fn headroom(&self) -> usize {
        self.0.headroom as usize
    }

    /// Removes bytes from the front, such as a header, without moving the rest. They are left out
    /// of its capacity too, so a receive does not fill them, until [`Buffer::reset`].
    #[inline]
    pub fn trim_front(&mut self, len: usize) -> Result<(), OutOfRange> {
        OutOfRange::check(0, len, self.len())?;
        let headroom = self.0.headroom + len as u32;
        self.0.set_headroom(headroom);
        Ok(())
    }

    /// Grows it at the front, into its headroom, and returns the new bytes. They hold old data.
    #[inline]
    pub fn prepend(&mut self, len: usize) -> Result<&mut [u8], OutOfRange> {
        let headroom = self.headroom();
        let left = headroom.checked_sub(len).ok_or(OutOfRange::NoHeadroom { len, headroom })?;
        self.0.set_headroom(left as u32);
        Ok(&mut self[..len])
    }

    /// Makes its slice all of its bytes again, as when it was new. It stays in its chain.
    #[inline]
    pub fn reset(&mut self) {
        self.0.set_headroom(0);
        self.0.len = self.0.capacity;
    }

    /// The number that [`Buffer::set_tag`] gave it, or 0.
    #[inline]
    pub fn tag(&self) -> u64 {
        self.0.tag
    }

    /// Gives it a number of the application's, by which to know it when it comes back. That does
    /// the job of a receive's `wr_id`.
    #[doc(alias = "wr_id")]
    #[inline]
    pub fn set_tag(&mut self, tag: u64) {
        self.0.tag = tag;
    }

    /// Makes it stand for the `len` bytes from `offset` in `region`, in place of its own. So a few
    /// buffers can receive into any bytes of any region, with no allocation or lock. As with a
    /// [`Span`](super::Span), the card fails on it once the region is gone.
    ///
    /// # Errors
    ///
    /// If the bytes are outside the region or read-only, the region is another device's, or the
    /// buffer was made from a packet. The buffer is then unchanged.
    ///
    /// # Safety
    ///
    /// Whenever the buffer's bytes are used, by its slice, by the card or by a `poll` that returns
    /// it, they are valid, and nothing else uses them.
    #[doc(alias = "ibv_recv_wr")]
    #[inline]
    pub unsafe fn redirect(&mut self, region: &Region, offset: usize, len: usize) -> Result<()> {
        let (sge, lkey, start) = region.writable(offset, len)?;
        let inner = &mut **self.0;
        if sge.domain != inner.domain {
            return Err(Refusal::ForeignMemory.into());
        } else if inner.wrapped().is_some() {
            return Err(Error::Config("a buffer that is a packet cannot be redirected".into()));
        }
        inner.start = NonNull::new(start).expect("no memory is at address 0");
        inner.receive_segment = receive_segment(sge.len, lkey, sge.segment.address());
        (inner.len, inner.capacity, inner.headroom, inner.lkey) = (sge.len, sge.len, 0, lkey);
        Ok(())
    }

    /// Adds `tail`, and what is chained to it, after this chain's last buffer.
    #[doc(alias = "sg_list")]
    pub fn chain(&mut self, tail: Self) {
        let mut last = &mut **self.0;
        while last.next.is_some() {
            last = &mut last.next.as_mut().expect("a next buffer was just seen").0;
        }
        (last.next, last.domain_if_unchained) = (Some(tail), CHAINED);
    }

    /// Splits off all buffers after this one.
    #[inline]
    pub fn unchain(&mut self) -> Option<Self> {
        self.0.domain_if_unchained =
            if self.0.has_shared_bytes() { CHAINED } else { self.0.domain };
        self.0.next.take()
    }

    /// This buffer and each that is chained to it.
    #[inline]
    pub fn segments(&self) -> impl Iterator<Item = &Self> + Clone {
        iter::successors(Some(self), |buffer| buffer.0.next.as_ref())
    }

    /// The next buffer of the chain.
    #[inline]
    pub fn next_mut(&mut self) -> Option<&mut Self> {
        self.0.next.as_mut()
    }

    /// Drops a buffer that a WQE of any of `queues` may still point to. The chain's memory and lkeys
    /// are neither freed nor reused until all of those are destroyed.
    pub(super) fn outlive(self, queues: &[&Object]) {
        let mut rest = Some(self);
        while let Some(mut buffer) = rest {
            rest = buffer.unchain();
            buffer.into_box().backing.outlive(queues);
        }
    }

    /// Whether it is more than one SGE: another buffer or a clone's shared bytes follow it.
    #[inline(always)]
    pub(super) fn is_chained(&self) -> bool {
        self.0.domain_if_unchained == CHAINED
    }

    /// Whether the chain has bytes of a clone, to which the card must never write.
    #[inline(always)]
    pub(super) fn has_shared_bytes(&self) -> bool {
        self.segments().any(|buffer| buffer.0.has_shared_bytes())
    }

    /// The SGEs with which the whole chain is sent, shared bytes included.
    pub(super) fn sges_to_send(&self) -> impl Iterator<Item = Sge> {
        self.segments().flat_map(|buffer| {
            let sge = |part: Part| {
                Sge::new(part.address, part.bytes.len() as u32, part.lkey, buffer.0.domain)
            };
            iter::once(buffer.sge()).chain(buffer.0.shared_parts().map(sge))
        })
    }

    #[inline(always)]
    fn into_box(self) -> Box<Inner> {
        // SAFETY: the buffer is not used or dropped after this.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }

    /// The id of its domain, or [`CHAINED`] if it [is chained](Buffer::is_chained). Posting a receive checks
    /// both that it is the right device's and that it is a single SGE with one comparison.
    #[inline(always)]
    pub(super) fn domain_if_unchained(&self) -> u32 {
        self.0.domain_if_unchained
    }

    /// The SGE for its `len` bytes, without the rest of the chain. The WR must own the buffer.
    #[inline(always)]
    pub(super) fn sge(&self) -> Sge {
        let Inner { receive_segment, len, lkey, domain, .. } = **self.0;
        Sge::new(receive_segment.address(), len, lkey, domain)
    }

    /// The SGE for its whole capacity.
    #[inline(always)]
    pub(super) fn receive_sge(&self) -> Sge {
        Sge { segment: self.0.receive_segment, len: self.0.capacity, domain: self.0.domain }
    }

    /// Sets the chain's lengths to those of a received message of `len` bytes, which fills each
    /// buffer in turn. No length exceeds its capacity, whatever the CQE said.
    #[inline(always)]
    pub(super) fn set_received(&mut self, len: u32) {
        if len <= self.0.capacity && !self.is_chained() {
            self.0.len = len;
        } else {
            std::hint::cold_path();
            self.0.set_chain_len(len);
        }
    }
}

impl Inner {
    /// Moves the start, and leaves the end of the slice, which `headroom` must not pass.
    #[inline]
    fn set_headroom(&mut self, headroom: u32) {
        let step = headroom as isize - self.headroom as isize;
        let address = self.receive_segment.address().wrapping_add_signed(step as i64);
        self.len = (self.headroom + self.len).strict_sub(headroom);
        self.capacity = self.headroom + self.capacity - headroom;
        self.headroom = headroom;
        // SAFETY: the new start lies between the buffer's first byte and the end of its slice.
        self.start = unsafe { self.start.offset(step) };
        self.receive_segment = receive_segment(self.capacity, self.lkey, address);
    }

    #[inline(always)]
    fn wrapped(&self) -> Option<&Wrapped> {
        if let Backing::Packet(wrapped) = &self.backing { Some(wrapped) } else { None }
    }

    #[inline(always)]
    fn has_shared_bytes(&self) -> bool {
        self.wrapped().is_some_and(Wrapped::has_shared_bytes)
    }

    /// The bytes of a clone that follow its own.
    fn shared_parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.wrapped().into_iter().flat_map(Wrapped::shared_parts)
    }

    #[inline(never)]
    fn set_chain_len(&mut self, mut len: u32) {
        let mut segment = Some(self);
        while let Some(inner) = segment {
            inner.len = len.min(inner.capacity);
            len -= inner.len;
            segment = inner.next.as_mut().map(|next| &mut **next.0);
        }
    }

    /// A loop, not recursion, so that a long chain cannot overflow the stack.
    #[inline(never)]
    #[expect(clippy::boxed_local, reason = "freeing the box is its job")]
    fn free_chain(mut self: Box<Self>) {
        let mut next = self.next.take();
        while let Some(mut buffer) = next {
            next = buffer.unchain();
        }
    }
}

/// The card would read a byte count of 0 as 2 GiB, so a buffer with no room ends its scatter list.
#[inline(always)]
fn receive_segment(capacity: u32, lkey: u32, address: u64) -> Segment {
    Segment::data(capacity, if capacity == 0 { TERMINATE_SCATTER_LIST_LKEY } else { lkey }, address)
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are this buffer's alone, and initialised, as `new` requires.
        // The card touches them only while a queue holds the buffer, which then lends no slice. A
        // queue that drops a posted buffer calls `outlive`, so no later buffer gets its memory.
        unsafe { slice::from_raw_parts(self.0.start.as_ptr(), self.0.len as usize) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.0.start.as_ptr(), self.0.len as usize) }
    }
}

/// This passes the box by value, which is why it is in a `ManuallyDrop`. The default drop would
/// take the buffer's address, and so force each `Completion` and `Request` out of registers.
impl Drop for Buffer {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the buffer ends here.
        unsafe { ManuallyDrop::take(&mut self.0) }.free_chain();
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("len", &self.0.len)
            .field("capacity", &self.0.capacity)
            .field("segments", &self.segments().count())
            .finish()
    }
}
