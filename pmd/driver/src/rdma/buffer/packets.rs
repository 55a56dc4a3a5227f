//! Packets as buffers. Each segment of a packet backs one buffer of a chain, so the chain can be
//! taken apart like any other.
//!
//! A pool's lkey allows PCIe relaxed ordering. That is sound here, because a buffer belongs to one
//! WR at a time and is read only after that WR's CQE, which does not pass the data.

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, hint, iter};

use cxpmd_mem::raw::{self, Handle, flag};
use cxpmd_mem::{Packet, Pool};

use super::{Backing, Buffer, CHAINED, Inner, MAX_BUFFERS, receive_segment};
use crate::control::Object;
use crate::error::{Result, in_range};
use crate::rdma::{Domain, Refusal, Refused};
use crate::resources::{Lkeys, Part};
use crate::rings::Segment;

/// The pools that an adapter knows. Its buffers keep this, so wrapping counts no reference.
struct Pools {
    lkeys: Lkeys,
    domain: Arc<Domain>,
}

/// What backs a buffer that was a segment of a packet.
pub(super) struct Wrapped {
    /// It has no next segment. `None` only while the box is spare, and so in no [`Buffer`].
    segment: Option<Packet>,
    /// They include the pools of the segment and of its shared bytes.
    pools: Arc<Pools>,
}

impl Wrapped {
    pub fn domain(&self) -> &Domain {
        &self.pools.domain
    }

    #[inline]
    pub fn has_shared_bytes(&self) -> bool {
        self.segment.as_ref().is_some_and(|it| Handle::of(it).flags & flag::ATTACHED != 0)
    }

    /// The bytes of a clone that follow the buffer's own.
    pub fn shared_parts(&self) -> impl Iterator<Item = Part<'_>> {
        let segments = self.segment.iter().filter(|_| self.has_shared_bytes());
        let parts = segments.flat_map(|it| iter::zip(Handle::of_parts(it), it.segments()).skip(1));
        parts.map(|(part, bytes)| Part {
            bytes,
            lkey: self.pools.lkeys.get(part.pool()).expect("it was checked when it was wrapped"),
            address: raw::virtual_address(part.address),
        })
    }

    /// See [`Buffer::outlive`]. The pool gets the segment back only after `queues` are gone.
    pub fn outlive(self, queues: &[&Object]) {
        let Some(segment) = self.segment.map(Arc::new) else { return };
        for queue in queues {
            let keys = Handle::of_parts(&segment).filter_map(|it| self.pools.lkeys.key(it.pool()));
            keys.for_each(|key| key.memory_key.outlive(queue));
            queue.keep(Arc::clone(&segment));
        }
    }
}

/// Turns [`Packet`]s into [`Buffer`]s and back, with no copy, so that any RDMA queue can send a
/// frame, or receive or read into a packet. It is for one thread at a time.
///
/// Pass each buffer to [`packet_of`](PacketAdapter::packet_of) when it is done with, even if the
/// packet is then dropped. Dropping the buffer itself frees its packet too, but the adapter must
/// then allocate a handle in its place.
pub struct PacketAdapter {
    /// Boxes with no segment and no next buffer, whose `pools` is this adapter's.
    #[expect(clippy::vec_box, reason = "the boxes are what is reused")]
    spare: Vec<Box<Inner>>,
    pools: Arc<Pools>,
}

impl PacketAdapter {
    pub(crate) fn new(domain: &Arc<Domain>, pool: &Pool, handles: usize) -> Result<Self> {
        in_range("the number of an adapter's handles", handles, 0..=MAX_BUFFERS)?;
        let lkeys = iter::once(domain.function().pool_key(pool)?).collect();
        Ok(Self::with_pools(Pools { lkeys, domain: Arc::clone(domain) }, handles))
    }

    fn with_pools(pools: Pools, handles: usize) -> Self {
        let pools = Arc::new(pools);
        Self { spare: (0..handles).map(|_| new_box(&pools)).collect(), pools }
    }

    /// Lets it take packets of another pool, which may be another card's. It waits for the firmware,
    /// so do it before polling starts.
    pub fn add_pool(&mut self, pool: &Pool) -> Result<()> {
        let Pools { lkeys, domain } = &*self.pools;
        if lkeys.get(raw::pool_number(pool)).is_none() {
            let (mut lkeys, domain) = (lkeys.clone(), Arc::clone(domain));
            lkeys.add(domain.function().pool_key(pool)?);
            *self = Self::with_pools(Pools { lkeys, domain }, self.spare.capacity());
        }
        Ok(())
    }

    /// The packet as a buffer, or as a chain with a buffer for each segment. A buffer has its
    /// segment's headroom, and its tailroom as spare capacity.
    ///
    /// A clone's shared bytes are sent after those of the buffer that they follow, and each piece
    /// counts as a segment of the request. They are in no buffer's slice, and a clone is refused
    /// for a receive, a read or a window.
    ///
    /// # Errors
    ///
    /// [`Refusal::UnknownPool`], if any of its bytes lie in a pool that the adapter was not given.
    #[inline(always)]
    pub fn buffer_of(&mut self, packet: Packet) -> Result<Buffer, Refused<Packet>> {
        let handle = *Handle::of(&packet);
        // `Handle::pool` would split the handle into pieces that are stored one by one.
        match self.pools.lkeys.get((handle.address >> raw::ADDRESS_BITS) as u16) {
            Some(lkey) if handle.flags & flag::MORE_PARTS == 0 => Ok(self.wrap(packet, lkey)),
            _ => self.wrap_parts(packet),
        }
    }

    /// The reverse of [`buffer_of`](PacketAdapter::buffer_of), for any adapter's buffer. The packet
    /// has the bytes that the buffer has now. Since those may be new, it has no receive metadata and
    /// no offload requests.
    ///
    /// # Errors
    ///
    /// [`Refusal::NotAPacket`], if the buffer or any of its chain is of another kind.
    #[inline(always)]
    pub fn packet_of(&mut self, buffer: Buffer) -> Result<Packet, Refused<Buffer>> {
        if buffer.0.next.is_none() && buffer.0.wrapped().is_some() {
            return Ok(self.unwrap(buffer));
        }
        self.unwrap_chain(buffer)
    }

    /// Wraps a packet of one segment, as if it had no shared bytes. `lkey` is its pool's.
    #[inline(always)]
    fn wrap(&mut self, segment: Packet, lkey: u32) -> Buffer {
        let mut inner = self.spare.pop().unwrap_or_else(|| new_box(&self.pools));
        let (handle, (headroom, capacity)) = (*Handle::of(&segment), raw::extent(&segment));
        let Backing::Packet(wrapped) = &mut inner.backing else { unreachable!("it was spare") };
        // A spare box has no segment. Forgetting that `None` saves the test for one to drop.
        std::mem::forget(wrapped.segment.replace(segment));
        // SAFETY: it points into the pool's memory.
        inner.start = unsafe { NonNull::new_unchecked(handle.pointer()) };
        (inner.len, inner.lkey) = (handle.len.into(), lkey);
        (inner.headroom, inner.capacity) = (headroom as u32, capacity as u32);
        inner.receive_segment =
            receive_segment(capacity as u32, lkey, raw::virtual_address(handle.address));
        Buffer(ManuallyDrop::new(inner))
    }

    #[inline(never)]
    fn wrap_parts(&mut self, mut packet: Packet) -> Result<Buffer, Refused<Packet>> {
        if !Handle::of_parts(&packet).all(|part| self.pools.lkeys.get(part.pool()).is_some()) {
            return Err(Refused { reason: Refusal::UnknownPool, rejected: packet });
        }
        let mut wrap = |segment: Packet| {
            let lkey = self.pools.lkeys.get(Handle::of(&segment).pool());
            let mut buffer = self.wrap(segment, lkey.expect("each part was checked"));
            if buffer.0.has_shared_bytes() {
                buffer.0.domain_if_unchained = CHAINED;
            }
            buffer
        };
        let mut rest = packet.unchain();
        let mut first = wrap(packet);
        let mut last = &mut first;
        while let Some(mut segment) = rest {
            rest = segment.unchain();
            last.chain(wrap(segment));
            last = last.next_mut().expect("it was just chained");
        }
        Ok(first)
    }

    /// Unwraps a buffer that has a segment and no next buffer.
    #[inline(always)]
    fn unwrap(&mut self, buffer: Buffer) -> Packet {
        let mut inner = buffer.into_box();
        let Backing::Packet(Wrapped { segment, pools }) = &mut inner.backing else {
            unreachable!("its backing was checked")
        };
        let segment = segment.take().expect("only a spare box has no segment");
        // SAFETY: a buffer's slice never leaves the extent that it was made with.
        let segment = unsafe { raw::reframe(segment, inner.start.as_ptr(), inner.len as usize) };
        if Arc::ptr_eq(pools, &self.pools) {
            (inner.domain_if_unchained, inner.tag) = (inner.domain, 0);
            self.spare.push(inner);
        } else {
            hint::cold_path();
            inner.free_chain();
        }
        segment
    }

    #[inline(never)]
    fn unwrap_chain(&mut self, mut buffer: Buffer) -> Result<Packet, Refused<Buffer>> {
        if !buffer.segments().all(|buffer| buffer.0.wrapped().is_some()) {
            return Err(Refused { reason: Refusal::NotAPacket, rejected: buffer });
        }
        let mut rest = buffer.unchain();
        let mut first = self.unwrap(buffer);
        let mut last = &mut first;
        while let Some(mut buffer) = rest {
            rest = buffer.unchain();
            last.chain(self.unwrap(buffer));
            last = last.next_mut().expect("it was just chained");
        }
        Ok(first)
    }
}

#[cold]
fn new_box(pools: &Arc<Pools>) -> Box<Inner> {
    Box::new(Inner {
        receive_segment: Segment::default(),
        start: NonNull::dangling(),
        len: 0,
        capacity: 0,
        headroom: 0,
        lkey: 0,
        domain: pools.domain.id,
        domain_if_unchained: pools.domain.id,
        next: None,
        tag: 0,
        backing: Backing::Packet(Wrapped { segment: None, pools: Arc::clone(pools) }),
    })
}

impl fmt::Debug for PacketAdapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PacketAdapter").field("spare", &self.spare.len()).finish_non_exhaustive()
    }
}
