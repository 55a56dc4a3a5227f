//! Reliable connections: a queue pair for each peer.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

use cxpmd_prm::{AtomicMode, EventType, Opcode, QpOptional, QpService, ads, qpc};

use super::gids::Gid;
use super::network::gid_bytes;
use super::queue_pair::{MAX_TIMER_CODE, QueuePair, Shape, in_path, in_transition};
use super::send::SendQueue;
use super::{
    Access, Completion, CounterSet, Domain, Path, QueueState, RcEndpoint, ReceiveQueue, ReceiverId,
    Refused, Request, Retries, SendConfig, WorkError, in_range, random,
};
use crate::error::{Error, ErrorKind, Result};

/// 0.64 ms, which perftest and most applications use.
pub(super) const DEFAULT_RNR_TIMER: u8 = 12;
/// The card raises the event as soon as it has flushed one receive.
const LAST_WQE_TIMEOUT: Duration = Duration::from_secs(1);

/// How to make an [`RcQueue`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RcConfig {
    /// Its send queue.
    pub send: SendConfig,
    /// What its peer may do, in regions that allow it too. The default is all that the card can.
    pub access: Access,
    /// Where it counts. The default is the device's own set.
    pub counters: Option<CounterSet>,
    /// The port's address that it uses. The default is the first that was given, or else the
    /// link-local one.
    pub source: Option<std::net::IpAddr>,
}

impl Default for RcConfig {
    fn default() -> Self {
        Self { send: SendConfig::default(), access: Access::ALL, counters: None, source: None }
    }
}

/// How an [`RcQueue`] talks to its peer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectOptions {
    /// The way there. Its `source` is the queue pair's, if it has one.
    pub path: Path,
    /// How long requests are tried.
    pub retries: Retries,
    /// How long the peer is told to wait when there is no receive buffer, in verbs' code: from 1
    /// (10 µs) to 31 (492 ms), or 0 (655 ms). The default is 12, which is 0.64 ms.
    pub min_rnr_timer: u8,
}

impl Default for ConnectOptions {
    fn default() -> Self {
        Self {
            path: Path::default(),
            retries: Retries::default(),
            min_rnr_timer: DEFAULT_RNR_TIMER,
        }
    }
}

/// An RC queue pair. Exchange [endpoints](RcQueue::endpoint) with the peer, [connect](RcQueue::connect)
/// on both sides, and then one thread posts and polls, with no syscall.
///
/// The other methods wait for the firmware. After any failed request it stops, and flushes the
/// rest, until it is [reset](RcQueue::reset).
pub struct RcQueue {
    // Dropped first, so that the queue pair is destroyed before RoCE is turned off.
    queue: SendQueue,
    pair: QueuePair,
    source: Arc<Gid>,
    access: Access,
    id: ReceiverId,
    psn: u32,
    /// Whether it has left the state in which it can connect.
    is_used: bool,
    receives: bool,
}

impl RcQueue {
    pub(crate) fn new(
        domain: &Arc<Domain>,
        config: &RcConfig,
        receive: Option<&ReceiveQueue>,
    ) -> Result<Self> {
        let source = domain.gids.source(config.source)?;
        let receive = receive.map(|queue| queue.attachment(domain)).transpose()?;
        let id = domain.next_receiver();
        let shape = Shape {
            service: QpService::RC,
            send: &config.send,
            receive: receive.as_ref(),
            counters: config.counters.as_ref(),
            fields: &[(qpc::USER_INDEX, id.0)],
        };
        let (pair, queue) = QueuePair::create(domain, &shape)?;
        let access =
            Access { atomic: config.access.atomic && domain.limits.rc_atomics, ..config.access };
        let receives = receive.is_some();
        let mut created =
            Self { pair, queue, source, access, id, psn: 0, is_used: false, receives };
        created.prepare()?;
        Ok(created)
    }

    fn prepare(&mut self) -> Result<()> {
        self.pair.execute(self.pair.to_init(&[(qpc::RWE, self.access.write.into())]))?;
        // Packets of an earlier connection then fall outside the window.
        self.psn = (random() & qpc::NEXT_SEND_PSN.max()) as u32;
        self.is_used = false;
        Ok(())
    }

    /// What the peer needs in order to connect. It changes with each reset.
    pub fn endpoint(&self) -> RcEndpoint {
        let domain = &self.pair.domain;
        RcEndpoint {
            ip: self.source.address.ip(),
            mac: Some(self.source.mac),
            number: self.pair.number(),
            psn: self.psn,
            mtu: domain.mtu,
            max_reads: domain.limits.max_reads_served,
        }
    }

    /// What its [`Arrival`](super::Arrival)s name it by.
    pub fn id(&self) -> ReceiverId {
        self.id
    }

    /// Connects it. Packets carry the smaller of the two ends' MTUs.
    pub fn connect(&mut self, peer: &RcEndpoint, options: &ConnectOptions) -> Result<()> {
        if self.is_used {
            return Err(self.wrong_state("has been connected before; reset it first"));
        }
        peer.check()?;
        options.retries.check()?;
        check_rnr_timer(options.min_rnr_timer)?;
        let (domain, own) = (&self.pair.domain, self.source.address.ip());
        if let Some(other) = options.path.source.filter(|&source| source != own) {
            return Err(Error::Config(format!("the queue pair's address is {own}, not {other}")));
        }
        let path = Path { source: Some(own), ..options.path.clone() };
        let route = domain.route(peer.ip, peer.mac, &path)?;

        // Reads and atomic requests are allowed only now, with the resources that serve them.
        let Access { read, write, atomic } = self.access;
        let optional = QpOptional::RRE.0 | QpOptional::RWE.0 | QpOptional::RAE.0;
        let fields = [
            (qpc::RRE, read.into()),
            (qpc::RWE, write.into()),
            (qpc::RAE, atomic.into()),
            (qpc::ATOMIC_MODE, if atomic { AtomicMode::IB_SPEC.0.into() } else { 0 }),
            (qpc::REMOTE_QPN, peer.number),
            (qpc::NEXT_RCV_PSN, peer.psn),
            (qpc::MIN_RNR_NAK, options.min_rnr_timer.into()),
            (qpc::LOG_RRA_MAX, domain.limits.max_reads_served.ilog2()),
            (in_path(ads::SRC_ADDR_INDEX), route.source_index.into()),
            (in_path(ads::HOP_LIMIT), path.hop_limit.into()),
            (in_path(ads::TCLASS), path.traffic_class.into()),
            (in_path(ads::DSCP), path.dscp().into()),
            (in_path(ads::FLOW_LABEL), path.flow_label),
            (in_path(ads::UDP_SPORT), route.udp_port.into()),
            (in_path(ads::ETH_PRIO), path.priority.into()),
            (in_path(ads::RMAC_47_32), (route.next_hop.to_bits() >> 32) as u32),
            (in_path(ads::RMAC_31_0), route.next_hop.to_bits() as u32),
        ];
        let mut receive =
            self.pair.to_ready_to_receive(peer.mtu.min(domain.mtu), optional, &fields);
        let address = in_transition(in_path(ads::RGID_RIP.at(0))).byte();
        receive.input[address..][..16].copy_from_slice(&gid_bytes(peer.ip));
        let reads = peer.max_reads.min(domain.limits.max_reads_issued);
        self.is_used = true;
        self.pair.execute(receive)?;
        self.pair.execute(self.pair.to_ready_to_send(options.retries, reads, self.psn))?;
        self.queue.open();
        Ok(())
    }

    /// Posts a request, and rings the doorbell.
    #[inline(always)]
    pub fn post<'a>(&mut self, request: Request<'a>) -> Result<(), Refused<Request<'a>>> {
        self.enqueue(request)?;
        self.ring_doorbell();
        Ok(())
    }

    /// Adds a request to a batch, which starts at the next doorbell.
    #[inline(always)]
    pub fn enqueue<'a>(&mut self, request: Request<'a>) -> Result<(), Refused<Request<'a>>> {
        self.queue.enqueue(request, None)
    }

    /// Hands all enqueued requests to the card.
    #[inline(always)]
    pub fn ring_doorbell(&mut self) {
        self.queue.ring_doorbell();
    }

    /// The next completion.
    #[inline(always)]
    pub fn poll(&mut self) -> Option<Completion> {
        let completion = self.queue.poll()?;
        if let Err(error) = completion.result {
            self.queue.stop(error);
        }
        Some(completion)
    }

    /// How many requests have not been seen to complete.
    #[inline]
    pub fn outstanding(&self) -> usize {
        self.queue.outstanding()
    }

    /// How many more requests it takes now.
    #[inline]
    pub fn room(&self) -> usize {
        self.queue.room()
    }

    /// About how many bytes of host memory it takes, its rings included. What the firmware keeps
    /// for it is left out, since the firmware does not say.
    pub fn memory_len(&self) -> usize {
        size_of::<Self>() + self.pair.dma_len + self.queue.memory_len()
    }

    /// The error that stopped it or the device, if any has. It asks nothing of the card; call it
    /// when nothing has completed for a while.
    pub fn check(&self) -> Result<()> {
        self.pair.check(&self.queue)
    }

    /// Asks the card for its state.
    pub fn state(&self) -> Result<QueueState> {
        self.pair.state()
    }

    /// Asks the card for its [`ConnectOptions::min_rnr_timer`].
    pub fn min_rnr_timer(&self) -> Result<u8> {
        Ok(qpc::MIN_RNR_NAK.get(&self.pair.query()?) as u8)
    }

    /// Changes its [`ConnectOptions::min_rnr_timer`] while it is connected.
    pub fn set_min_rnr_timer(&mut self, code: u8) -> Result<()> {
        check_rnr_timer(code)?;
        match self.state()? {
            QueueState::Ready => {}
            QueueState::Unconnected => return Err(self.wrong_state("is not connected")),
            QueueState::Failed => {
                let why =
                    format!("queue pair {:#x} has stopped after an error", self.pair.number());
                return Err(Error::state(ErrorKind::QueueFailed, why));
            }
        }
        let timer = [(qpc::MIN_RNR_NAK, code.into())];
        self.pair.execute(self.pair.transition(
            Opcode::RTS2RTS_QP,
            QpOptional::RNR_TIMEOUT.0,
            &timer,
        ))
    }

    /// Ends the connection, and makes it ready for another. It returns what is left of the
    /// completions, in which the requests that were cut short are flushed.
    pub fn reset(&mut self) -> Result<Vec<Completion>> {
        self.queue.stop(WorkError::ABANDONED);
        self.give_back_receive()?;
        self.is_used = true;
        self.pair.execute(self.pair.bare_transition(Opcode::TO_RST_QP))?;
        self.pair.watch().forget();
        self.pair.record.clear();
        self.prepare()?;
        Ok(iter::from_fn(|| self.queue.poll_after_reset()).collect())
    }

    /// A buffer that it was filling comes back to the shared queue only through the error state.
    fn give_back_receive(&self) -> Result<()> {
        if self.receives && self.is_used {
            self.pair.execute(self.pair.bare_transition(Opcode::TO_ERR_QP))?;
            if !self.pair.watch().wait(EventType::SRQ_LAST_WQE, LAST_WQE_TIMEOUT) {
                tracing::debug!(
                    "queue pair {:#x} did not report its last receive",
                    self.pair.number()
                );
            }
        }
        Ok(())
    }

    fn wrong_state(&self, fault: &str) -> Error {
        Error::State(format!("queue pair {:#x} {fault}", self.pair.number()))
    }
}

pub(super) fn check_rnr_timer(code: u8) -> Result<()> {
    in_range("the minimum RNR timer code", code, 0..=MAX_TIMER_CODE)
}

impl Drop for RcQueue {
    fn drop(&mut self) {
        self.pair.domain.function().control.report_at_close(self.give_back_receive());
    }
}

impl fmt::Debug for RcQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RcQueue")
            .field("number", &self.pair.number())
            .field("outstanding", &self.outstanding())
            .finish_non_exhaustive()
    }
}
