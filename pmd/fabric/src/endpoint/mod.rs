//! An `FI_EP_RDM` endpoint: one DCT with its SRQ, and a pool of DCIs.
//!
//! The card makes delivery reliable and keeps each peer's packets in order, so the protocol adds
//! only matching, rendezvous and credit.
//!
//! | File | Job |
//! |---|---|
//! | `peers` | The table of peers, and their credit |
//! | `transmit` | Posting to the pool, and its completions |
//! | `send`, `receive` | Starting sends; posting receives, and the packets that arrive |
//! | `short` | The fast paths of both, for short messages |
//! | `rendezvous` | Moving a message once it has been matched |
//! | `rma`, `atomic` | Reads and writes; atomics |
//! | `failures` | Dead peers, malformed packets, a failed card, and closing |

mod atomic;
mod failures;
mod peers;
mod receive;
mod rendezvous;
mod rma;
mod send;
mod short;
#[cfg(test)]
#[expect(unsafe_code, reason = "the tests lend buffers as an application does")]
mod tests;
mod transmit;

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cxpmd::rdma::{DcEndpoint, Dct, DctConfig, ReceiveConfig, ReceiveQueue};
use hashbrown::{HashMap, HashSet};
use slab::Slab;

pub use self::atomic::{Atomic, AtomicClass, Datatype};
pub use self::failures::PROBE_INTERVAL;
use self::peers::Peers;
use self::receive::{Arrived, Matcher, MultiReceive};
pub use self::receive::{Probe, Receive};
use self::rendezvous::{Incoming, Outgoing};
pub use self::rma::Target;
pub use self::send::Send;
use self::transmit::{Task, Transmitter};
use crate::abi::*;
use crate::av::AddressTable;
use crate::completion::{Eq, Sink, clear};
use crate::device::Card;
use crate::error::{AGAIN, Errno, Result, refuse};
use crate::memory::MemoryRegions;
use crate::settings::Settings;
use crate::wire::MAX_PACKET;

/// The most arrivals, and the most send completions, in one round of progress.
const BATCH: usize = 64;
/// The rounds of progress between looks at the clock.
const CLOCK_ROUNDS: u32 = 32;

/// What an endpoint has been bound to.
#[derive(Default)]
pub struct Bindings {
    pub send: Sink,
    pub receive: Sink,
    pub read: Sink,
    pub write: Sink,
    /// `FI_COMPLETION`, unless the CQ was bound with `FI_SELECTIVE_COMPLETION`.
    pub forced_tx: u64,
    pub forced_rx: u64,
    /// With the addresses of the endpoint's `fid` and context.
    pub eq: Option<(Arc<Eq>, (usize, usize))>,
    pub av: Option<Arc<Mutex<AddressTable>>>,
}

impl Bindings {
    /// The sinks of those of `FI_SEND`, `FI_RECV`, `FI_READ` and `FI_WRITE` that are in `kinds`.
    pub fn sinks(&mut self, kinds: u64) -> impl Iterator<Item = &mut Sink> {
        let Self { send, receive, read, write, .. } = self;
        let all = [(FI_SEND, send), (FI_RECV, receive), (FI_READ, read), (FI_WRITE, write)];
        all.into_iter().filter(move |(kind, _)| kinds & kind != 0).map(|(_, sink)| sink)
    }
}

/// Where the flags of a transmit call come from.
#[derive(Clone, Copy)]
pub enum Flags {
    /// The endpoint's defaults.
    Default,
    /// The call's own argument.
    Given(u64),
    /// None: it is an inject call, whose success has no entry.
    Inject,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Disabled,
    Running,
    /// Running, and a thread may be asleep on its interrupts.
    Armed,
    /// The card has failed, with this errno.
    Broken(i32),
}

pub struct Endpoint {
    state: State,
    /// Dropped first, so that the card has stopped using memory when its registration goes.
    tx: Transmitter,
    dct: Dct,
    srq: ReceiveQueue,
    /// Set while it takes nothing from `srq`, since peers have filled its receive CQ.
    is_paused: bool,
    pub bindings: Bindings,
    /// Those of its `fi_info`.
    caps: u64,
    pub tx_op_flags: u64,
    pub rx_op_flags: u64,
    pub min_multi_recv: usize,
    peers: Peers,
    /// For untagged messages, and for tagged ones.
    matchers: [Matcher; 2],
    /// What the unexpected and claimed messages count as, together.
    held: usize,
    /// By the context of the peek that claimed them.
    claimed: HashMap<usize, Arrived>,
    multi_receives: Slab<MultiReceive>,
    /// Rendezvous transfers, by ids that are never used again.
    outgoing: HashMap<u64, Outgoing>,
    incoming: HashMap<u64, Incoming>,
    last_transfer: u64,
    /// Incoming transfers that are over but for their FIN, by their peer and its id for them.
    answering: HashMap<(u32, u64), Incoming>,
    /// What the protocol has yet to post.
    tasks: VecDeque<Task>,
    /// The peers that a send without credit, or a directed peek, has waited for since the last probe.
    starved: HashSet<u32>,
    rounds_to_clock: u32,
    next_probe: Instant,
    time_wait: Duration,
    malformed: u64,
    zero_copy_min: usize,
    unexpected_max: usize,
    regions: Arc<MemoryRegions>,
    pub card: Arc<Card>,
}

impl Endpoint {
    pub fn new(
        card: &Arc<Card>,
        regions: &Arc<MemoryRegions>,
        settings: &Settings,
        caps: u64,
    ) -> Result<Self> {
        let mut srq = card.rdma.create_receive_queue(&ReceiveConfig::default())?;
        for buffer in card.rdma.create_buffers(srq.room(), MAX_PACKET)? {
            srq.post(buffer).map_err(cxpmd::Error::from)?;
        }
        let dct = card.rdma.create_dct(&DctConfig::default(), &srq)?;
        Ok(Self {
            state: State::Disabled,
            tx: Transmitter::new(card, settings, dct.endpoint().key)?,
            dct,
            srq,
            is_paused: false,
            bindings: Bindings::default(),
            caps,
            tx_op_flags: 0,
            rx_op_flags: 0,
            min_multi_recv: 64,
            peers: Peers::default(),
            matchers: Default::default(),
            held: 0,
            claimed: HashMap::new(),
            multi_receives: Slab::new(),
            outgoing: HashMap::new(),
            incoming: HashMap::new(),
            last_transfer: 0,
            answering: HashMap::new(),
            tasks: VecDeque::new(),
            starved: HashSet::new(),
            rounds_to_clock: CLOCK_ROUNDS,
            next_probe: Instant::now() + PROBE_INTERVAL,
            time_wait: settings.time_wait,
            malformed: 0,
            zero_copy_min: settings.zero_copy_min,
            unexpected_max: settings.unexpected_max,
            regions: Arc::clone(regions),
            card: Arc::clone(card),
        })
    }

    pub fn target(&self) -> DcEndpoint {
        self.dct.endpoint()
    }

    /// A transmit call's flags, with `FI_COMPLETION` if its success is to have an entry.
    #[inline(always)]
    pub fn tx_flags(&self, flags: Flags) -> u64 {
        match flags {
            Flags::Default => self.tx_op_flags | self.bindings.forced_tx,
            Flags::Given(flags) => flags | self.bindings.forced_tx,
            Flags::Inject => FI_INJECT,
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.state != State::Disabled
    }

    pub fn enable(&mut self) -> Result<()> {
        let Bindings { send, receive, read, write, av, .. } = &self.bindings;
        let is_missing = |caps, sinks: &[&Sink]| {
            self.caps & caps != 0 && sinks.iter().all(|it| it.cq.is_none() && it.counter.is_none())
        };
        if av.is_none() {
            return refuse(FI_ENOAV, "bind an address vector to the endpoint before fi_enable");
        } else if is_missing(FI_SEND | FI_READ | FI_WRITE, &[send, read, write]) {
            return refuse(FI_ENOCQ, "the endpoint transmits, and has no CQ or counter for that");
        } else if is_missing(FI_RECV, &[receive]) {
            return refuse(FI_ENOCQ, "the endpoint receives, and has no CQ or counter for that");
        }
        if !self.is_enabled() {
            self.state = State::Running;
            self.rouse();
        }
        Ok(())
    }

    /// Comes before each of the application's operations.
    #[inline(always)]
    fn admit(&mut self) -> Result<()> {
        if self.state == State::Running { Ok(()) } else { self.admit_slowly() }
    }

    #[cold]
    fn admit_slowly(&mut self) -> Result<()> {
        match self.state {
            State::Disabled => refuse(FI_EOPBADSTATE, "the endpoint is used before fi_enable"),
            State::Broken(errno) => Err(Errno(errno)),
            // The operation may use a DCI that was idle, and so was not armed.
            State::Running | State::Armed => {
                self.rouse();
                Ok(())
            }
        }
    }

    /// Wakes those who sleep on it, so that they arm it again.
    fn rouse(&mut self) {
        if self.state == State::Armed {
            self.state = State::Running;
        }
        self.bindings.sinks(u64::MAX).for_each(|sink| sink.wake());
    }

    /// Refuses an operation for now, after a round of progress that may make room for it.
    #[cold]
    fn again<T>(&mut self) -> Result<T> {
        self.progress();
        Err(AGAIN)
    }

    #[inline(always)]
    fn is_running(&self) -> bool {
        matches!(self.state, State::Running | State::Armed)
    }

    /// One round of progress.
    #[inline(never)]
    pub fn progress(&mut self) {
        if !self.is_running() {
            return;
        }
        if self.is_paused {
            self.resume_if_read();
        }
        let mut left = BATCH;
        while left > 0 && !self.is_paused {
            left -= self.take_short_arrivals(left);
            if left == 0 || !self.take_arrival() {
                break;
            }
            left -= 1;
        }
        for _ in 0..BATCH {
            if !self.take_completion() {
                break;
            }
        }
        self.rounds_to_clock -= 1;
        if self.rounds_to_clock == 0 {
            self.probe_if_due();
        }
        if !self.tasks.is_empty() {
            self.run_tasks(BATCH);
        }
    }

    #[cold]
    fn resume_if_read(&mut self) {
        if self.is_paused && !self.bindings.receive.is_full() {
            self.is_paused = false;
            self.rouse();
        }
    }

    /// The eventfds that [`Endpoint::arm`] arms.
    pub fn descriptors(&self) -> Result<[Arc<OwnedFd>; 2]> {
        Ok([self.srq.fd()?, self.tx.pool.fd()?])
    }

    /// Returns whether it is idle, and will raise a descriptor when that ends.
    pub fn arm(&mut self) -> bool {
        if self.is_running() {
            self.probe_if_due();
            self.run_tasks(usize::MAX);
            self.resume_if_read();
        }
        // A failed card leaves both descriptors readable, and unread packets the SRQ's.
        if !self.is_running() {
            self.descriptors().iter().flatten().for_each(|fd| clear(fd));
            return true;
        }
        let armed = if self.is_paused {
            self.srq.fd().map(|fd| clear(&fd)).map(|()| true)
        } else {
            self.srq.arm()
        };
        let armed = armed.and_then(|is_idle| Ok(is_idle && self.tx.pool.arm()?));
        match armed {
            Ok(true) => self.state = State::Armed,
            // Arming may have cleared a descriptor before another thread saw it.
            Ok(false) => self.rouse(),
            Err(ref error) => self.break_down(error),
        }
        matches!(armed, Ok(true))
    }
}
