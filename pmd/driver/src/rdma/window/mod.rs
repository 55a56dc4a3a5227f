//! Memory windows: keys that a worker points at one range for one request, by UMR WQEs.
//!
//! The windows are of type 1, which every QP and DCT of the function honours. Their WQEs go on an
//! RC QP that is connected to itself and does nothing else, as in UCX. So a dead peer, which stops
//! the queue that talks to it, can never keep memory from being taken back.

mod umr;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use cxpmd_prm::cmd_hca_cap;

use self::umr::{BIND_SEGMENTS, KLM_ENTRIES};
use super::request::Data;
use super::sge::Sge;
use super::{
    Access, Buffer, ConnectOptions, Domain, Exposed, IpPrefix, RcConfig, RcQueue, Refusal, Refused,
    Remote, SendConfig, TransportLimits, WorkError,
};
use crate::control::Object;
use crate::error::{Error, Result, in_range};
use crate::resources::WindowAddresses;
use crate::rings::Segment;
use crate::wait::{Wakeup, waitable};

/// Each window may have a bind and an invalidation outstanding.
const WQES_PER_WINDOW: usize = 2;

/// One binding of a window, from [`WindowPool::bind`] until its invalidation has been polled. No
/// later binding has the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowId {
    index: u32,
    address: u64,
}

impl WindowId {
    /// The window's number, below the pool's count, for a table of the application's own.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }
}

/// The completion of a bind or of an invalidation. A pool gives them in the order of the calls.
#[doc(alias("IBV_WC_BIND_MW", "IBV_WC_LOCAL_INV"))]
#[derive(Debug)]
#[non_exhaustive]
pub struct WindowCompletion {
    /// The binding.
    pub window: WindowId,
    /// The status. After an error the pool has stopped, and [`WindowPool::close`] gives back its
    /// buffers.
    pub result: Result<(), WorkError>,
    /// After a bind, what to tell the peer.
    pub remote: Option<Remote>,
    /// After an invalidation, the buffer or chain that was bound.
    pub buffer: Option<Buffer>,
}

struct Window {
    key: Arc<Object>,
    /// Its latest binding.
    remote: Remote,
    /// Whether that has been posted, and its invalidation has not.
    is_bound: bool,
    buffer: Option<Buffer>,
}

/// Memory windows (MWs), each of which gives peers one range until it is taken back. One thread
/// binds, invalidates and polls, with no firmware command, syscall or allocation.
///
/// 1. [`bind`](WindowPool::bind) a buffer or a span. Its completion has the [`Remote`].
/// 2. Send that to the peer, which may use it on any queue pair or target of this function.
/// 3. [`invalidate`](WindowPool::invalidate) it. Once that has completed, no peer can reach the
///    bytes, even with a request that was under way, and the completion has the buffer.
///
/// Each binding gets a new rkey and new addresses, so a late request fails with
/// [`RemoteAccess`](super::ErrorKind::RemoteAccess). The pool uses one queue pair.
#[doc(alias("ibv_mw", "ibv_alloc_mw", "MW", "UMR"))]
pub struct WindowPool {
    queue: RcQueue,
    windows: Box<[Window]>,
    /// The free windows, oldest first, so that an rkey repeats as seldom as it can.
    free: VecDeque<u32>,
    addresses: WindowAddresses,
    domain: u32,
    may_set_atomic: bool,
}

/// A WR's `wr_id` is its window's index, with this bit for an invalidation.
const IS_INVALIDATION: u64 = 1 << 32;

impl WindowPool {
    pub(crate) fn new(domain: &Arc<Domain>, count: usize) -> Result<Self> {
        let (function, limits) = (domain.function(), &domain.limits);
        let caps = &function.capabilities().general;
        if limits.max_windows == 0 {
            let name = function.name();
            let lack = format!("the firmware of {name} has no memory windows; update it");
            return Err(Error::Unsupported(lack));
        }
        in_range("the number of a pool's windows", count, 1..=limits.max_windows)?;
        let queue = Self::create_queue(domain, count)?;
        let create = |_| {
            let key = function.create_window_key(KLM_ENTRIES)?;
            // A WQE must not outlive its key, whose number may pass to another pool's window.
            queue.qp.object().needs(&key);
            let remote = Remote::new(0, 0, key.number() << u8::BITS);
            Ok(Window { key, remote, is_bound: false, buffer: None })
        };
        Ok(Self {
            windows: (0..count).map(create).collect::<Result<_>>()?,
            queue,
            free: (0..count as u32).collect(),
            addresses: WindowAddresses::new(),
            domain: domain.id,
            may_set_atomic: limits.has_atomics()
                && !caps.has(cmd_hca_cap::UMR_MODIFY_ATOMIC_DISABLED),
        })
    }

    /// The most windows of one pool.
    pub(super) fn most_for(rc: &TransportLimits) -> usize {
        rc.max_depth_for(&Self::send_config(1)) / WQES_PER_WINDOW
    }

    fn send_config(count: usize) -> SendConfig {
        // A WQE has room for one more segment than `max_segments`: the remote address.
        SendConfig {
            depth: WQES_PER_WINDOW * count,
            max_inline: 0,
            max_segments: BIND_SEGMENTS - 1,
        }
    }

    fn create_queue(domain: &Arc<Domain>, count: usize) -> Result<RcQueue> {
        let send = Self::send_config(count);
        // The link-local address, which the application has no reason to remove.
        let source = Some(IpPrefix::link_local(domain.vport.mac()).ip());
        let config = RcConfig { send, access: Access::NONE, source, ..RcConfig::default() };
        let mut queue = RcQueue::new(domain, &config, None)?;
        queue.connect(&queue.endpoint(), &ConnectOptions::default())?;
        Ok(queue)
    }

    /// Starts to give peers `access` to `memory`: a [`Buffer`], a [`Span`](super::Span), or up to
    /// four of either, which peers see joined. A buffer stays in the pool until it is invalidated.
    ///
    /// A span does not keep its memory registered, and a window cannot make read-only memory
    /// writable. In both cases peers' requests fail.
    #[doc(alias("ibv_bind_mw", "IBV_WR_BIND_MW"))]
    #[inline]
    pub fn bind<'a>(
        &mut self,
        memory: impl Into<Exposed<'a>>,
        access: Access,
    ) -> Result<WindowId, Refused<Option<Buffer>>> {
        let data = memory.into().0;
        let admitted = self.admit(&data, access);
        let buffer = data.into_buffer();
        let (index, entries, len) = match admitted {
            Ok(admitted) => admitted,
            Err(reason) => return Err(Refused { reason, rejected: buffer }),
        };
        let window = &mut self.windows[index as usize];
        let (old_rkey, address) =
            (window.remote.key(), self.addresses.take(entries[0].address(), len));
        // Only the low byte changes. 0 is kept for private memory.
        let rkey = old_rkey & !0xff | (old_rkey % 0x100 % 0xff + 1);
        (window.remote, window.is_bound) = (Remote::new(address, len, rkey), true);
        window.buffer = buffer;
        let body = umr::bind(window.remote, access, self.may_set_atomic, entries);
        self.queue.post_umr(old_rkey, body, index.into());
        Ok(WindowId { index, address })
    }

    /// Takes a free window for `data`. Returns its index, the KLM entries and their total length.
    #[inline(always)]
    fn admit(
        &mut self,
        data: &Data<'_>,
        access: Access,
    ) -> Result<(u32, [Segment; KLM_ENTRIES], u64), Refusal> {
        let (entries, len) = match data {
            Data::Buffer(buffer) if !buffer.is_chained() => {
                self.entries([buffer.sge()].into_iter())
            }
            Data::Buffer(chain) if chain.has_shared_bytes() => Err(Refusal::SharedBytes),
            Data::Buffer(chain) => self.entries(chain.segments().map(Buffer::sge)),
            Data::Span(span) => self.entries([span.0].into_iter()),
            Data::Spans(spans) => self.entries(spans.iter().map(|span| span.0)),
            Data::Inline(_) | Data::Operands(..) => unreachable!("no `Exposed` is made of these"),
        }?;
        if access.atomic && !self.may_set_atomic {
            return Err(Refusal::NoAtomics);
        } else if self.queue.has_stopped() {
            return Err(Refusal::Failed);
        }
        Ok((self.free.pop_front().ok_or(Refusal::NoFreeWindow)?, entries, len))
    }

    #[inline(always)]
    fn entries(
        &self,
        sges: impl Iterator<Item = Sge>,
    ) -> Result<([Segment; KLM_ENTRIES], u64), Refusal> {
        let (mut entries, mut len) = ([Segment::default(); KLM_ENTRIES], 0);
        // An empty SGE is left out, since the card reads a byte count of 0 as 2 GiB.
        for (at, sge) in sges.filter(|sge| sge.len > 0).enumerate() {
            if sge.domain != self.domain {
                return Err(Refusal::ForeignMemory);
            }
            *entries.get_mut(at).ok_or(Refusal::WindowTooFragmented)? = sge.segment;
            len += u64::from(sge.len);
        }
        if len == 0 { Err(Refusal::EmptyWindow) } else { Ok((entries, len)) }
    }

    /// Starts to take a window back. Its bind need not have completed.
    #[doc(alias("IBV_WR_LOCAL_INV", "ibv_wr_local_inv"))]
    #[inline]
    pub fn invalidate(&mut self, id: WindowId) -> Result<(), Refusal> {
        let is_it = |window: &&mut Window| window.is_bound && window.remote.address() == id.address;
        let window = self.windows.get_mut(id.index()).filter(is_it).ok_or(Refusal::NoSuchWindow)?;
        if self.queue.has_stopped() {
            return Err(Refusal::Failed);
        }
        window.is_bound = false;
        let rkey = window.remote.key();
        self.queue.post_umr(rkey, umr::invalidate(rkey), IS_INVALIDATION | u64::from(id.index));
        Ok(())
    }

    /// The next completion, if there is one. It never waits.
    #[doc(alias = "ibv_poll_cq")]
    #[inline(always)]
    pub fn poll(&mut self) -> Option<WindowCompletion> {
        let super::Completion { result, tag, .. } = self.queue.poll()?;
        let (index, is_invalidation) = (tag as u32, tag & IS_INVALIDATION != 0);
        let window = &mut self.windows[index as usize];
        // After an invalid CQE, the later ones prove nothing either.
        let result =
            if self.queue.has_stopped() { result.and(Err(WorkError::FLUSHED)) } else { result };
        let (remote, buffer) = match result {
            Ok(()) if is_invalidation => {
                self.free.push_back(index);
                (None, window.buffer.take())
            }
            Ok(()) => (Some(window.remote), None),
            Err(_) => (None, None),
        };
        let window = WindowId { index, address: window.remote.address() };
        Some(WindowCompletion { window, result, remote, buffer })
    }

    /// How many more windows can be bound now.
    #[inline]
    pub fn room(&self) -> usize {
        self.free.len().min(self.queue.room())
    }

    /// How many binds and invalidations have not been completed by [`poll`](WindowPool::poll).
    #[inline]
    pub fn outstanding(&self) -> usize {
        self.queue.outstanding()
    }

    /// Returns the error that stopped the pool or the device, if there is one. It sends no command.
    pub fn check(&self) -> Result<()> {
        self.queue.check()
    }

    fn wakeup(&self) -> &Wakeup {
        self.queue.wakeup()
    }

    fn prepare_to_sleep(&mut self) -> Result<bool> {
        self.queue.arm()
    }

    /// Has the firmware destroy every window, and returns the buffers that the pool still holds.
    /// Dropping the pool does the same, and drops them.
    #[doc(alias = "ibv_dealloc_mw")]
    pub fn close(mut self) -> Result<Vec<Buffer>> {
        self.queue.reset()?;
        self.windows.iter().try_for_each(|window| window.key.destroy_now())?;
        Ok(self.windows.iter_mut().filter_map(|window| window.buffer.take()).collect())
    }
}

waitable!(
    /// Sleeps until [`poll`](Self::poll) has a completion.
    WindowPool
);

/// Peers reach a bound buffer until its window is destroyed, and a bind may run until the QP is.
impl Drop for WindowPool {
    fn drop(&mut self) {
        for Window { key, buffer, .. } in &mut self.windows {
            if let Some(buffer) = buffer.take() {
                buffer.outlive(&[key, self.queue.qp.object()]);
            }
        }
    }
}

impl fmt::Debug for WindowPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WindowPool")
            .field("windows", &self.windows.len())
            .field("room", &self.room())
            .finish_non_exhaustive()
    }
}
