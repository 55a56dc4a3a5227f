//! Queue pairs

use std::collections::VecDeque;
use std::ffi::{c_char, c_int};
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::ptr;
use std::sync::Arc;

use cxpmd::rdma::{
    Completion, ConnectOptions, Dci, DciConfig, Path, RcConfig, RcQueue, Refusal, Retries,
    SendConfig,
};
use cxpmd::{MacAddress, Waitable};

use crate::arguments::{
    self, Structs, field, growable, known_flags, narrow, need, text, write_text,
};
use crate::dc::Peers;
use crate::error::{Result, call, create, destroy, invalid, status};
use crate::memory::{REMOTE_ACCESS, access_of, cxpmd_rdma};
use crate::srq::cxpmd_srq;
use crate::wait::Kind;
use crate::work::{Polled, Scratch, cxpmd_wc, cxpmd_wr, poll_into};

/// A send queue with its own CQ: an RC queue pair, a DC initiator (DCI), or a pool of DCIs.
#[cfg_attr(true, repr(C))]
pub struct cxpmd_qp {
    kind: Kind,
    pub(crate) transport: Transport,
    scratch: Scratch,
    /// What a reset left unpolled.
    leftovers: VecDeque<Completion>,
}

pub(crate) enum Transport {
    /// With the timers for each connection, and no path yet.
    Rc(RcQueue, ConnectOptions),
    Dci(Dci),
    Pool(Peers),
}

/// Evaluates `$action` with `$queue` bound to the queue of any transport.
macro_rules! on_queue {
    ($transport:expr, $queue:ident => $action:expr) => {
        match $transport {
            Transport::Rc($queue, _) => $action,
            Transport::Dci($queue) => $action,
            Transport::Pool(Peers { pool: $queue, .. }) => $action,
        }
    };
}

impl cxpmd_qp {
    pub(crate) fn new(transport: Transport, config: &SendConfig) -> Self {
        Self {
            kind: Kind::QP,
            transport,
            scratch: Scratch::new(config),
            leftovers: VecDeque::new(),
        }
    }

    fn rc(qp: Option<&Self>) -> Result<&RcQueue> {
        match &need(qp, "qp")?.transport {
            Transport::Rc(queue, _) => Ok(queue),
            _ => invalid(NOT_RC),
        }
    }

    /// # Safety
    ///
    /// As for [`cxpmd_wr::request`], and its `ah` is NULL or a handle.
    #[inline(always)]
    unsafe fn enqueue(&mut self, wr: &cxpmd_wr) -> Result<()> {
        // SAFETY: the caller's promise.
        let request = unsafe { wr.request(&mut self.scratch) }?;
        let outcome = match &mut self.transport {
            Transport::Dci(queue) => {
                // SAFETY: the caller's promise.
                let ah = need(unsafe { wr.ah.as_ref() }, "a DCI's request's ah")?;
                queue.enqueue_on(narrow(wr.stream, "a stream")?, &ah.0, request)
            }
            _ if wr.stream != 0 => return Err(Refusal::NoSuchStream.into()),
            Transport::Rc(queue, _) => queue.enqueue(request),
            Transport::Pool(peers) => peers.pool.enqueue(peers.id(wr.peer)?, request),
        };
        outcome.map_err(|refused| refused.reason.into())
    }

    #[inline(always)]
    fn poll(&mut self) -> Option<Polled> {
        let (completion, peer) = match (self.leftovers.pop_front(), &mut self.transport) {
            (Some(completion), _) => (completion, 0),
            (None, Transport::Rc(queue, _)) => (queue.poll()?, 0),
            (None, Transport::Dci(queue)) => (queue.poll()?, 0),
            (None, Transport::Pool(peers)) => {
                peers.pool.poll().map(|it| (it.completion, it.peer.index()))?
            }
        };
        Some(cxpmd_wc::of_request(completion, peer as u32))
    }
}

const NOT_RC: &str = "qp is not an RC queue pair";

impl Waitable for cxpmd_qp {
    fn arm(&mut self) -> cxpmd::Result<bool> {
        Ok(self.leftovers.is_empty() && on_queue!(&mut self.transport, queue => queue.arm())?)
    }

    fn fd(&self) -> cxpmd::Result<Arc<OwnedFd>> {
        on_queue!(&self.transport, queue => queue.fd())
    }
}

/// Each transport ignores the fields that are marked as another's.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_qp_config {
    /// How many requests may be outstanding, rounded up to a power of two. The default is 128.
    depth: u32,
    /// The defaults are 64 and 4. On RC, a swap, AND or OR of 64 bits needs a `max_sge` of 3 or
    /// more, or a `max_inline` of 29 or more.
    max_inline: u32,
    max_sge: u32,
    /// The ACK timeout is 4.096 us times 2 to this power, and 0 waits for ever. The default is
    /// 14.
    timeout: u8,
    /// From 0 to 7. The default is 7.
    retry_count: u8,
    /// From 0 to 6, or 7 for no limit, which is the default.
    rnr_retry: u8,
    /// RC: in verbs' encoding. The default is 12, which is 0.64 ms.
    min_rnr_timer: u8,
    /// RC: its own IP address, as text. The default of NULL stands for the port's first.
    source: *const c_char,
    /// RC: the CXPMD_ACCESS_REMOTE_* that its peer has, in memory that allows it too. The default
    /// is all.
    access: u32,
    /// DC: the Ethernet priority, from 0 to 7.
    priority: u32,
    /// DCI: how many streams execute concurrently, and how many must be in error to stop them
    /// all. Both are powers of two, and 1 by default.
    streams: u32,
    errored_streams: u32,
}

impl Default for cxpmd_qp_config {
    fn default() -> Self {
        let DciConfig { send, retries, priority, streams, errored_streams, .. } =
            DciConfig::default();
        Self {
            depth: field(send.depth),
            max_inline: field(send.max_inline),
            max_sge: field(send.max_segments),
            timeout: retries.timeout,
            retry_count: retries.count,
            rnr_retry: retries.rnr_count,
            min_rnr_timer: ConnectOptions::default().min_rnr_timer,
            source: ptr::null(),
            access: REMOTE_ACCESS,
            priority: priority.into(),
            streams: field(streams),
            errored_streams: field(errored_streams),
        }
    }
}

impl cxpmd_qp_config {
    fn send(&self) -> SendConfig {
        let mut send = SendConfig::default();
        (send.depth, send.max_inline) = (self.depth as usize, self.max_inline as usize);
        send.max_segments = self.max_sge as usize;
        send
    }

    fn retries(&self) -> Retries {
        let mut retries = Retries::default();
        (retries.timeout, retries.count) = (self.timeout, self.retry_count);
        retries.rnr_count = self.rnr_retry;
        retries
    }

    pub(crate) fn for_dci(&self) -> Result<DciConfig> {
        let mut config = DciConfig::default();
        (config.send, config.retries) = (self.send(), self.retries());
        config.priority = narrow(self.priority, "a priority")?;
        (config.streams, config.errored_streams) =
            (self.streams as usize, self.errored_streams as usize);
        Ok(config)
    }
}

/// Fills in the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_qp_config_init(config: *mut cxpmd_qp_config, size: usize) -> c_int {
    // SAFETY: the caller gives room for it.
    status(|| unsafe { arguments::write(config, size, Default::default()) })
}

/// The headers of packets to a peer, like ibv_ah_attr.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_path {
    /// One of the port's IP addresses, as text. The default of NULL stands for one that reaches
    /// the peer.
    source: *const c_char,
    /// It also picks the UDP source port. With the default of 0, that is random.
    flow_label: u32,
    /// The destination MAC address. The default of zeros stands for the peer's or the gateway's.
    next_hop: [u8; 6],
    /// Its upper six bits are the DSCP.
    traffic_class: u8,
    /// The Ethernet priority, from 0 to 7.
    priority: u8,
    /// The default is 64.
    hop_limit: u32,
}

growable!(cxpmd_qp_config from 40, cxpmd_path from 24);

impl Default for cxpmd_path {
    fn default() -> Self {
        let Path { flow_label, traffic_class, priority, hop_limit, .. } = Path::default();
        let hop_limit = hop_limit.into();
        Self {
            source: ptr::null(),
            flow_label,
            next_hop: [0; 6],
            traffic_class,
            priority,
            hop_limit,
        }
    }
}

/// # Safety
///
/// `source` is NULL or a C string.
unsafe fn source_address(source: *const c_char) -> Result<Option<IpAddr>> {
    if source.is_null() {
        return Ok(None);
    }
    // SAFETY: the caller's promise.
    let source = unsafe { text(source, "source") }?;
    source
        .parse()
        .map(Some)
        .or_else(|_| invalid(format_args!("the source `{source}` is no IP address")))
}

impl cxpmd_path {
    /// # Safety
    ///
    /// As for [`arguments::read`], and its source is NULL or a C string.
    pub(crate) unsafe fn read(given: *const Self, size: usize) -> Result<Path> {
        // SAFETY: the caller's promise.
        let given = unsafe { arguments::read(given, size, Self::default()) }?;
        let mut path = Path::default();
        // SAFETY: the caller's promise.
        path.source = unsafe { source_address(given.source) }?;
        path.next_hop = (given.next_hop != [0; 6]).then_some(MacAddress(given.next_hop));
        (path.traffic_class, path.priority) = (given.traffic_class, given.priority);
        (path.hop_limit, path.flow_label) =
            (narrow(given.hop_limit, "a hop limit")?, given.flow_label);
        Ok(path)
    }
}

/// Fills in the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_path_init(path: *mut cxpmd_path, size: usize) -> c_int {
    // SAFETY: the caller gives room for it.
    status(|| unsafe { arguments::write(path, size, Default::default()) })
}

/// The access flags of a queue pair or a target.
pub(crate) fn remote_access(flags: u32) -> Result<cxpmd::rdma::Access> {
    known_flags(flags, REMOTE_ACCESS, "remote access flag")?;
    access_of(flags)
}

/// Makes an RC queue pair, whose messages arrive on `srq`. With NULL for that, it serves only
/// writes, reads and atomics. No other thread may be using `srq`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_rc_create(
    rdma: Option<&cxpmd_rdma>,
    srq: Option<&cxpmd_srq>,
    config: *const cxpmd_qp_config,
    size: usize,
) -> Option<Box<cxpmd_qp>> {
    create(|| {
        // SAFETY: the caller gives a structure of that size.
        let given = unsafe { arguments::read(config, size, Default::default()) }?;
        let (mut config, mut timers) = (RcConfig::default(), ConnectOptions::default());
        (config.send, config.access) = (given.send(), remote_access(given.access)?);
        // SAFETY: the caller gives NULL or a string.
        config.source = unsafe { source_address(given.source) }?;
        (timers.retries, timers.min_rnr_timer) = (given.retries(), given.min_rnr_timer);
        let queue = need(rdma, "rdma")?.0.create_rc(&config, srq.map(|srq| &srq.queue))?;
        Ok(cxpmd_qp::new(Transport::Rc(queue, timers), &config.send))
    })
}

/// Room for the text of any endpoint, with its NUL.
#[expect(dead_code, reason = "it is for the header")]
pub const CXPMD_ENDPOINT_LEN: usize = 256;

/// Writes the text that its peer needs in order to connect, and returns its length. It changes
/// with each reset. For a verbs peer, write its text yourself:
/// "rc,ip=GID,number=QPN,psn=PSN,mtu=1024".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_rc_endpoint(
    qp: Option<&cxpmd_qp>,
    text: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the caller gives room for that many bytes.
    call(|| unsafe { write_text(&cxpmd_qp::rc(qp)?.endpoint().to_string(), text, size) })
}

/// Returns its number in the `receiver` of completions. Unlike a QP number, it is not soon
/// reused.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_rc_id(qp: Option<&cxpmd_qp>) -> c_int {
    call(|| Ok(u32::from(cxpmd_qp::rc(qp)?.id()).cast_signed()))
}

/// Takes it through RTR to RTS, towards the peer's endpoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_rc_connect(
    qp: Option<&mut cxpmd_qp>,
    endpoint: *const c_char,
    path: *const cxpmd_path,
    size: usize,
) -> c_int {
    status(|| {
        let Transport::Rc(queue, options) = &mut need(qp, "qp")?.transport else {
            return invalid(NOT_RC);
        };
        // SAFETY: the caller gives a string, and a structure of that size.
        let (peer, path) = unsafe { (text(endpoint, "endpoint")?, cxpmd_path::read(path, size)?) };
        options.path = path;
        Ok(queue.connect(&peer.parse()?, options)?)
    })
}

/// Posts requests in order with one doorbell, and returns how many. If it refuses one after the
/// first, it returns a short count, and errno and cxpmd_last_error() say why. With EAGAIN, poll
/// and try again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_qp_post(
    qp: Option<&mut cxpmd_qp>,
    wrs: *const cxpmd_wr,
    count: usize,
    size: usize,
) -> c_int {
    call(|| {
        // SAFETY: the caller gives that many.
        let (qp, wrs) = (need(qp, "qp")?, unsafe { Structs::new(wrs, count, size) }?);
        let mut posted = 0;
        while posted < count {
            // SAFETY: the caller gives the SGEs and the handles that each names.
            match wrs.read(posted, cxpmd_wr::ZERO).and_then(|wr| unsafe { qp.enqueue(&wr) }) {
                Ok(()) => posted += 1,
                Err(failure) if posted == 0 => return Err(failure),
                Err(failure) => {
                    failure.set_errno();
                    break;
                }
            }
        }
        on_queue!(&mut qp.transport, queue => queue.ring_doorbell());
        Ok(posted as c_int)
    })
}

/// Stores up to `count` completions of requests, in order, and returns how many. It never waits.
/// A failed request stops an RC queue pair, a DCI or its stream, which then flushes the rest
/// until it is reset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_qp_poll(
    qp: Option<&mut cxpmd_qp>,
    wcs: *mut cxpmd_wc,
    count: usize,
    size: usize,
) -> c_int {
    call(|| {
        let qp = need(qp, "qp")?;
        // SAFETY: the caller gives room for that many.
        unsafe { poll_into(wcs, count, size, || qp.poll()) }
    })
}

/// Fails if the whole queue or the card has failed. Call it when nothing has completed for a
/// while.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_qp_check(qp: Option<&cxpmd_qp>) -> c_int {
    status(|| Ok(on_queue!(&need(qp, "qp")?.transport, queue => queue.check())?))
}

/// Makes an RC queue pair or a DCI usable again; the former must then connect again. Requests
/// that had not finished are flushed, and polling gives their completions. A pool recovers by
/// itself.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_qp_reset(qp: Option<&mut cxpmd_qp>) -> c_int {
    status(|| {
        let qp = need(qp, "qp")?;
        qp.leftovers.extend(match &mut qp.transport {
            Transport::Rc(queue, _) => queue.reset()?,
            Transport::Dci(queue) => queue.reset()?,
            Transport::Pool(_) => {
                return invalid("a pool resets its own initiators; cancel a peer instead");
            }
        });
        Ok(())
    })
}

/// Requests may be outstanding. They give no completion.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_qp_destroy(qp: Option<Box<cxpmd_qp>>) -> c_int {
    destroy(qp)
}
