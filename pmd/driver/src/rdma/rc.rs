//! Reliable connections: a queue pair for each peer.

use std::iter;
use std::sync::Arc;
use std::time::Duration;

use cxpmd_prm::{EventType, Opcode, QpOptional, QpService, ads, qpc};

use super::gids::Gid;
use super::network::gid_bytes;
use super::queue_pair::{MAX_TIMER_CODE, QpInitAttr, QueuePair, SendCq, in_path, in_transition};
use super::send::{SendQueue, post_method, send_queue_methods};
use super::{
    Access, Completion, CounterSet, Domain, Path, QueueState, RcEndpoint, ReceiveQueue, ReceiverId,
    Refused, Request, Retries, SendConfig, WorkError,
};
use crate::error::{Error, ErrorKind, Result, in_range};
use crate::random::random;
use crate::rings::Segment;

/// 0.64 ms, which perftest and most applications use.
pub(super) const DEFAULT_RNR_TIMER: u8 = 12;
/// How long to wait for the Last WQE Reached event. The card has at most one receive to flush
/// first.
const LAST_WQE_TIMEOUT: Duration = Duration::from_secs(1);

/// How to make an [`RcQueue`].
#[doc(alias = "ibv_qp_init_attr")]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RcConfig {
    /// Its send queue.
    pub send: SendConfig,
    /// The `qp_access_flags`: what its peer may do, in regions that allow it too. The default is
    /// all that the card supports.
    #[doc(alias = "qp_access_flags")]
    pub access: Access,
    /// The counter set that it adds to. The default is the device's own.
    pub counters: Option<CounterSet>,
    /// Its source address (SGID). The default is the first address that the port was given, or else
    /// the link-local one.
    #[doc(alias = "sgid_index")]
    pub source: Option<std::net::IpAddr>,
}

impl Default for RcConfig {
    fn default() -> Self {
        Self { send: SendConfig::default(), access: Access::ALL, counters: None, source: None }
    }
}

/// How an [`RcQueue`] talks to its peer.
#[doc(alias = "ibv_qp_attr")]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectOptions {
    /// The path to the peer. If it has a `source`, that must be the queue pair's.
    #[doc(alias = "ah_attr")]
    pub path: Path,
    /// The timeout and the retry counts.
    pub retries: Retries,
    /// How long an RNR NAK tells the peer to wait when there is no receive buffer, in verbs'
    /// encoding: from 1 (10 µs) to 31 (492 ms), or 0 (655 ms). The default is 12, which is 0.64 ms.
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

/// An RC queue pair. Exchange [endpoints](RcQueue::endpoint) with the peer,
/// [connect](RcQueue::connect) on both sides, and then one thread posts and polls, with no syscall.
///
/// Connecting, resetting and querying wait for the firmware. After any failed request the queue
/// pair stops and flushes the rest, until it is [reset](RcQueue::reset).
#[doc(alias("ibv_qp", "IBV_QPT_RC", "QP"))]
pub struct RcQueue {
    // Dropped before `qp`, which keeps RoCE on, because `sq` also holds the QP's firmware object.
    pub(super) sq: SendQueue,
    pub(super) qp: QueuePair,
    source: Arc<Gid>,
    access: Access,
    id: ReceiverId,
    /// The first PSN that it sends.
    psn: u32,
    /// Whether the QP has left INIT, the only state in which it can connect.
    needs_reset: bool,
    has_srq: bool,
    /// Whether the QP may hold a WQE of its SRQ: from RTR until it is in RESET again.
    may_be_receiving: bool,
}

impl RcQueue {
    pub(crate) fn new(
        domain: &Arc<Domain>,
        config: &RcConfig,
        receive: Option<&ReceiveQueue>,
    ) -> Result<Self> {
        Self::create(domain, config, receive, SendCq::own(domain)?)
    }

    pub(super) fn create(
        domain: &Arc<Domain>,
        config: &RcConfig,
        receive: Option<&ReceiveQueue>,
        cq: SendCq,
    ) -> Result<Self> {
        let source = domain.gids.source(config.source)?;
        let srq = receive.map(|queue| queue.attachment(domain)).transpose()?;
        let id = cq.user_index().unwrap_or_else(|| domain.next_receiver());
        let attr = QpInitAttr {
            service: QpService::RC,
            send: &config.send,
            srq: srq.as_ref(),
            counters: config.counters.as_ref(),
            fields: &[(qpc::USER_INDEX, id.0)],
        };
        let (qp, sq) = QueuePair::create(domain, &attr, cq)?;
        let access =
            Access { atomic: config.access.atomic && domain.limits.rc_atomics, ..config.access };
        let has_srq = srq.is_some();
        let mut created = Self {
            qp,
            sq,
            source,
            access,
            id,
            psn: 0,
            needs_reset: false,
            has_srq,
            may_be_receiving: false,
        };
        created.start()?;
        Ok(created)
    }

    /// Takes the QP from RESET to INIT.
    pub(super) fn start(&mut self) -> Result<()> {
        self.qp.execute(self.qp.to_init(&[(qpc::RWE, self.access.write.into())]))?;
        // A new random PSN, so that late packets of an earlier connection are not accepted.
        self.psn = (random() & qpc::NEXT_SEND_PSN.max()) as u32;
        self.needs_reset = false;
        Ok(())
    }

    /// What the peer needs in order to connect. It changes with each reset.
    pub fn endpoint(&self) -> RcEndpoint {
        let domain = &self.qp.domain;
        RcEndpoint {
            ip: self.source.address.ip(),
            mac: Some(self.source.mac),
            number: self.qp.number(),
            psn: self.psn,
            mtu: domain.network.roce_mtu,
            max_reads: domain.limits.rc.max_responder_reads,
        }
    }

    /// Its id in [`Arrival`](super::Arrival)s.
    pub fn id(&self) -> ReceiverId {
        self.id
    }

    /// Takes the queue pair through RTR to RTS. The path MTU is the smaller of the two ends'.
    #[doc(alias = "ibv_modify_qp")]
    pub fn connect(&mut self, peer: &RcEndpoint, options: &ConnectOptions) -> Result<()> {
        if self.needs_reset {
            return Err(self.wrong_state("has been connected before; reset it first"));
        }
        peer.check()?;
        options.retries.check()?;
        check_rnr_timer(options.min_rnr_timer)?;
        let (domain, own) = (&self.qp.domain, self.source.address.ip());
        if let Some(other) = options.path.source.filter(|&source| source != own) {
            return Err(Error::Config(format!("the queue pair's address is {own}, not {other}")));
        }
        let path = Path { source: Some(own), ..options.path.clone() };
        let route = domain.route(peer.ip, peer.mac, &path)?;

        // Remote reads and atomics are enabled here and not in INIT, along with the responder
        // resources (`log_rra_max`) that they need.
        let Access { read, write, atomic, .. } = self.access;
        let opt_param_mask = QpOptional::RRE.0 | QpOptional::RWE.0 | QpOptional::RAE.0;
        let fields = [
            (qpc::RRE, read.into()),
            (qpc::RWE, write.into()),
            (qpc::RAE, atomic.into()),
            (qpc::ATOMIC_MODE, domain.limits.rc.atomic_mode(atomic).into()),
            (qpc::REMOTE_QPN, peer.number),
            (qpc::NEXT_RCV_PSN, peer.psn),
            (qpc::MIN_RNR_NAK, options.min_rnr_timer.into()),
            (qpc::LOG_RRA_MAX, domain.limits.rc.max_responder_reads.ilog2()),
            (in_path(ads::SRC_ADDR_INDEX), route.sgid_index.into()),
            (in_path(ads::HOP_LIMIT), path.hop_limit.into()),
            (in_path(ads::TCLASS), path.traffic_class.into()),
            (in_path(ads::DSCP), path.dscp().into()),
            (in_path(ads::FLOW_LABEL), path.flow_label),
            (in_path(ads::UDP_SPORT), route.udp_port.into()),
            (in_path(ads::ETH_PRIO), path.priority.into()),
            (in_path(ads::RMAC_47_32), (route.next_hop.to_bits() >> 32) as u32),
            (in_path(ads::RMAC_31_0), route.next_hop.to_bits() as u32),
        ];
        let mut to_rtr =
            self.qp.to_rtr(peer.mtu.min(domain.network.roce_mtu), opt_param_mask, &fields);
        let address = in_transition(in_path(ads::RGID_RIP.at(0))).byte();
        to_rtr.input[address..][..16].copy_from_slice(&gid_bytes(peer.ip));
        let max_rd_atomic = peer.max_reads.min(domain.limits.rc.max_reads);
        (self.needs_reset, self.may_be_receiving) = (true, self.has_srq);
        self.qp.execute(to_rtr)?;
        self.qp.execute(self.qp.to_rts(options.retries, max_rd_atomic, self.psn))?;
        self.sq.open();
        Ok(())
    }

    post_method!();

    /// Adds a request to a batch, which starts at the next [doorbell](RcQueue::ring_doorbell).
    #[inline(always)]
    pub fn enqueue<'a>(&mut self, request: Request<'a>) -> Result<(), Refused<Request<'a>>> {
        self.sq.enqueue(request, None)
    }

    /// Posts a UMR WQE that changes `mkey`. The queue must have room.
    #[inline(always)]
    pub(super) fn post_umr<const LEN: usize>(
        &mut self,
        mkey: u32,
        body: [Segment; LEN],
        wr_id: u64,
    ) {
        self.sq.enqueue_umr(mkey, body, wr_id);
        self.sq.ring_after_enqueue();
    }

    #[inline]
    pub(super) fn has_stopped(&self) -> bool {
        self.sq.error().is_some()
    }

    /// Any failed WR moves an RC QP to ERR.
    #[inline(always)]
    pub(super) fn on_error(&mut self, _stream: u16, error: WorkError) {
        self.sq.stop(error);
    }

    /// Queries the firmware for its [`ConnectOptions::min_rnr_timer`].
    #[doc(alias = "ibv_query_qp")]
    pub fn min_rnr_timer(&self) -> Result<u8> {
        Ok(qpc::MIN_RNR_NAK.get(&self.qp.query()?) as u8)
    }

    /// Changes its [`ConnectOptions::min_rnr_timer`] while it is connected.
    #[doc(alias = "IBV_QP_MIN_RNR_TIMER")]
    pub fn set_min_rnr_timer(&mut self, code: u8) -> Result<()> {
        check_rnr_timer(code)?;
        match self.state()? {
            QueueState::Ready => {}
            QueueState::Unconnected => return Err(self.wrong_state("is not connected")),
            QueueState::Failed => {
                let why = format!("queue pair {:#x} has stopped after an error", self.qp.number());
                return Err(Error::state(ErrorKind::QueueFailed, why));
            }
        }
        let timer = [(qpc::MIN_RNR_NAK, code.into())];
        self.qp.execute(self.qp.transition(Opcode::RTS2RTS_QP, QpOptional::RNR_TIMEOUT.0, &timer))
    }

    /// Ends the connection, by way of RESET, so that the queue pair can connect again. Returns the
    /// completions that had not been polled. Requests that had not finished are flushed.
    #[doc(alias("ibv_modify_qp", "IBV_QPS_RESET"))]
    pub fn reset(&mut self) -> Result<Vec<Completion>> {
        self.halt()?;
        self.start()?;
        Ok(iter::from_fn(|| self.poll_after_reset()).collect())
    }

    /// Takes the QP from any state to RESET.
    pub(super) fn halt(&mut self) -> Result<()> {
        self.sq.stop(WorkError::FLUSHED);
        self.flush_receive()?;
        self.needs_reset = true;
        self.qp.run(self.qp.reset_steps())?;
        self.may_be_receiving = false;
        Ok(())
    }

    /// Polls the WRs that are left after [`RcQueue::halt`].
    pub(super) fn poll_after_reset(&mut self) -> Option<Completion> {
        self.sq.poll_after_reset().or_else(|| {
            // Not sooner, since the control thread may read an event just after the reply to 2RST.
            self.qp.watch().forget();
            None
        })
    }

    /// Moves the QP to ERR and waits for Last WQE Reached. Otherwise the SRQ would lose the WQE
    /// that the QP was filling.
    fn flush_receive(&self) -> Result<()> {
        if self.may_be_receiving {
            self.qp.execute(self.qp.bare_transition(Opcode::TO_ERR_QP))?;
            if !self.qp.watch().wait(EventType::SRQ_LAST_WQE, LAST_WQE_TIMEOUT) {
                tracing::debug!(
                    "queue pair {:#x} did not report its last receive",
                    self.qp.number()
                );
            }
        }
        Ok(())
    }

    fn wrong_state(&self, fault: &str) -> Error {
        Error::State(format!("queue pair {:#x} {fault}", self.qp.number()))
    }
}

send_queue_methods!(RcQueue);

pub(super) fn check_rnr_timer(code: u8) -> Result<()> {
    in_range("the minimum RNR timer code", code, 0..=MAX_TIMER_CODE)
}

impl Drop for RcQueue {
    fn drop(&mut self) {
        self.qp.domain.function().control.report_at_close(self.flush_receive());
    }
}
