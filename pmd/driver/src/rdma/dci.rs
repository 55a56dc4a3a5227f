//! DC initiators (DCIs), which name a target in each WR, and their streams.

use std::iter;
use std::sync::Arc;

use cxpmd_prm::{Opcode, QpOptional, QpOptionalHigh, QpService, ads, qpc, qpc_ext, rts2rts_qp_in};

use super::path::check_priority;
use super::queue_pair::{QpInitAttr, QueuePair, SendCq, in_path};
use super::send::{Destination, SendQueue, post_method, send_queue_methods};
use super::{
    AddressHandle, Completion, CounterSet, Domain, ErrorKind, Refusal, Refused, Request, Retries,
    SendConfig, WorkError,
};
use crate::control::DeferredStep;
use crate::error::{Error, Result, in_range};
use crate::firmware::Command;

/// How to make a [`Dci`].
#[doc(alias("mlx5dv_dc_init_attr", "mlx5dv_dci_streams"))]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DciConfig {
    /// Its send queue.
    pub send: SendConfig,
    /// The timeout and the retry counts.
    pub retries: Retries,
    /// The Ethernet priority of its packets, from 0 to 7.
    pub priority: u8,
    /// How many streams execute concurrently: a power of two up to
    /// [`RdmaLimits::max_streams`](super::RdmaLimits::max_streams). The default is 1.
    #[doc(alias = "log_num_concurent")]
    pub streams: usize,
    /// The whole initiator stops when this many streams are in error at once. It is a power of two
    /// up to [`RdmaLimits::max_errored_streams`](super::RdmaLimits::max_errored_streams). With the
    /// default of 1, any error stops all streams.
    #[doc(alias = "log_num_errored")]
    pub errored_streams: usize,
    /// The counter set that it adds to. The default is the device's own.
    pub counters: Option<CounterSet>,
}

impl Default for DciConfig {
    fn default() -> Self {
        Self {
            send: SendConfig::default(),
            retries: Retries::default(),
            priority: 0,
            streams: 1,
            errored_streams: 1,
            counters: None,
        }
    }
}

/// A DC initiator (DCI): one send queue that reaches any number of targets. One thread posts and
/// polls, with no syscall. Resetting and querying wait for the firmware.
///
/// Requests execute in order within a stream, and complete in order across all streams. A failed
/// request stops its stream or the whole initiator; see [`DciConfig::errored_streams`]. A
/// [`DciPool`](super::DciPool) recovers from errors by itself.
#[doc(alias("MLX5DV_DCTYPE_DCI", "mlx5dv_qp_ex", "ibv_qp", "QP"))]
pub struct Dci {
    // Dropped before `qp`, which keeps RoCE on, because `sq` also holds the QP's firmware object.
    pub(super) sq: SendQueue,
    pub(super) qp: QueuePair,
    /// For each stream, whether it has failed.
    failed: Box<[bool]>,
    /// Whether any stream has ever failed. Until one has, `enqueue` need not load `failed[0]`.
    has_failed_stream: bool,
    max_errored: usize,
    retries: Retries,
    priority: u8,
}

impl Dci {
    pub(crate) fn new(domain: &Arc<Domain>, config: &DciConfig) -> Result<Self> {
        Self::create(domain, config, SendCq::own(domain)?)
    }

    pub(super) fn create(domain: &Arc<Domain>, config: &DciConfig, cq: SendCq) -> Result<Self> {
        domain.require_dc()?;
        config.retries.check()?;
        check_priority(config.priority)?;
        let limits = &domain.limits;
        let concurrent = log_of("streams", config.streams, limits.max_streams)?;
        let errored =
            log_of("errored_streams", config.errored_streams, limits.max_errored_streams)?;
        let attr = QpInitAttr {
            service: QpService::DCI,
            send: &config.send,
            srq: None,
            counters: config.counters.as_ref(),
            fields: &[
                (qpc::LOG_NUM_DCI_STREAM_CHANNELS, concurrent),
                (qpc::LOG_NUM_DCI_ERRORED_STREAMS, errored),
                (qpc::USER_INDEX, cq.user_index().map_or(0, |index| index.0)),
            ],
        };
        let (qp, sq) = QueuePair::create(domain, &attr, cq)?;
        let mut dci = Self {
            qp,
            sq,
            failed: vec![false; config.streams].into(),
            has_failed_stream: false,
            max_errored: config.errored_streams,
            retries: config.retries,
            priority: config.priority,
        };
        dci.start()?;
        dci.sq.open();
        Ok(dci)
    }

    /// The steps from RESET to RTS. A DCI has no peer, but must still pass through INIT and RTR.
    fn start_steps(&self) -> Vec<DeferredStep> {
        let (qp, domain) = (&self.qp, &self.qp.domain);
        let mut fields = vec![(in_path(ads::ETH_PRIO), self.priority.into())];
        let mut opt_param_mask = 0;
        // A DCI serves nothing, but UCX sets these on the DCIs that send its masked atomics.
        if let Some(dc) = domain.limits.dci.filter(|dc| dc.masked_atomics) {
            fields.extend([(qpc::RAE, 1), (qpc::ATOMIC_MODE, dc.atomic_mode(true).into())]);
            opt_param_mask = QpOptional::RAE.0;
        }
        let max_rd_atomic = domain.limits.dci.map_or(1, |dc| domain.network.dci_reads(&dc));
        let commands = [
            qp.to_init(&[]),
            qp.to_rtr(domain.network.roce_mtu, opt_param_mask, &fields),
            qp.to_rts(self.retries, max_rd_atomic, 0),
        ];
        commands.map(DeferredStep::Execute).into()
    }

    /// Takes the QP from RESET to RTS.
    pub(super) fn start(&self) -> Result<()> {
        self.qp.run(self.start_steps())
    }

    /// Takes the QP from any state to RESET.
    pub(super) fn halt(&mut self) -> Result<()> {
        self.sq.stop(WorkError::FLUSHED);
        self.qp.run(self.qp.reset_steps())
    }

    /// The steps that take it from any state through RESET to RTS.
    pub(super) fn reset_steps(&self) -> Vec<DeferredStep> {
        self.qp.reset_steps().into_iter().chain(self.start_steps()).collect()
    }

    /// Polls the WRs that are left after [`Dci::reset_steps`]. At `None` it accepts WRs again.
    pub(super) fn poll_after_reset(&mut self) -> Option<Completion> {
        self.sq.poll_after_reset().or_else(|| {
            self.failed.fill(false);
            self.qp.watch().forget();
            self.sq.open();
            None
        })
    }

    /// Its QP number.
    #[doc(alias = "qp_num")]
    pub fn number(&self) -> u32 {
        self.qp.number()
    }

    /// How many streams it has.
    #[inline]
    pub fn streams(&self) -> usize {
        self.failed.len()
    }

    /// Whether the other streams go on when one fails.
    pub fn isolates_streams(&self) -> bool {
        self.max_errored > 1
    }

    post_method!(to: &AddressHandle);

    /// Adds a request on stream 0 to a batch, which starts at the next
    /// [doorbell](Dci::ring_doorbell).
    #[doc(alias = "mlx5dv_wr_set_dc_addr")]
    #[inline(always)]
    pub fn enqueue<'a>(
        &mut self,
        to: &AddressHandle,
        request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        if self.has_failed_stream && self.failed[0] {
            return Refusal::StreamFailed.reject(request);
        }
        self.sq.enqueue(request, Some(Destination { av: &to.0, stream: 0 }))
    }

    /// Adds a request on `stream` to a batch, which starts at the next
    /// [doorbell](Dci::ring_doorbell).
    #[doc(alias = "mlx5dv_wr_set_dc_addr_stream")]
    #[inline(always)]
    pub fn enqueue_on<'a>(
        &mut self,
        stream: u16,
        to: &AddressHandle,
        request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        match self.failed.get(usize::from(stream)) {
            Some(false) => self.sq.enqueue(request, Some(Destination { av: &to.0, stream })),
            Some(true) => Refusal::StreamFailed.reject(request),
            None => Refusal::NoSuchStream.reject(request),
        }
    }

    /// Works out from a failed WR whether only its stream has stopped, or the whole DCI.
    #[cold]
    pub(super) fn on_error(&mut self, stream: u16, error: WorkError) {
        let stream = usize::from(stream);
        if self.failed[stream] || self.sq.error().is_some() {
            return;
        }
        let failed = self.failed.iter().filter(|&&failed| failed).count();
        // A flush on a stream that had no error of its own means that the whole QP is in ERR.
        if error.kind() == ErrorKind::Flushed || failed + 1 >= self.max_errored {
            self.failed.fill(false);
            self.sq.stop(error);
        } else {
            (self.failed[stream], self.has_failed_stream) = (true, true);
        }
    }

    /// The streams that have stopped while the others go on. Each needs [`Dci::reset_stream`].
    pub fn failed_streams(&self) -> impl Iterator<Item = u16> {
        (0..=u16::MAX).zip(&self.failed).filter_map(|(stream, &failed)| failed.then_some(stream))
    }

    /// Makes a failed stream work again, once all its requests have been polled.
    #[doc(alias = "mlx5dv_dci_stream_id_reset")]
    pub fn reset_stream(&mut self, stream: u16) -> Result<()> {
        in_range("the stream", stream.into(), 0..=self.streams() - 1)?;
        let number = self.number();
        let refuse = |fault: &str| Err(Error::State(format!("initiator {number:#x} {fault}")));
        if !self.isolates_streams() {
            return refuse("does not isolate its streams; reset all of it");
        } else if self.sq.error().is_some() {
            return refuse("has stopped as a whole; reset all of it");
        } else if !self.failed[usize::from(stream)] {
            return refuse(&format!("has seen no error on stream {stream}"));
        } else if self.sq.outstanding_on(stream) > 0 {
            return refuse(&format!("has requests left on stream {stream}; poll them first"));
        }
        let reset = Command::new(Opcode::RTS2RTS_QP, rts2rts_qp_in::BYTES + qpc_ext::BYTES)
            .with(rts2rts_qp_in::QPN, self.number())
            .with(rts2rts_qp_in::QPC_EXT, true)
            .with(rts2rts_qp_in::OPT_PARAM_MASK_95_32, QpOptionalHigh::DCI_STREAM_CHANNEL_ID)
            .with(rts2rts_qp_in::QPC_DATA_EXT.field(qpc_ext::DCI_STREAM_CHANNEL_ID), stream);
        self.qp.execute(reset)?;
        self.failed[usize::from(stream)] = false;
        Ok(())
    }

    /// Takes the initiator from any state through RESET to RTS. Returns the completions that had
    /// not been polled. Requests that had not finished are flushed.
    #[doc(alias("ibv_modify_qp", "IBV_QPS_RESET"))]
    pub fn reset(&mut self) -> Result<Vec<Completion>> {
        self.halt()?;
        self.start()?;
        Ok(iter::from_fn(|| self.poll_after_reset()).collect())
    }
}

send_queue_methods!(Dci);

/// Log2 of a stream setting, which must be a power of two up to `most`.
fn log_of(setting: &str, count: usize, most: usize) -> Result<u32> {
    if count > most {
        let offer = format!("{count} {setting} were asked for, and the firmware offers {most}");
        return Err(Error::Unsupported(offer));
    }
    let fault =
        || Error::Config(format!("an initiator's {setting} must be a power of two, not {count}"));
    count.is_power_of_two().then(|| count.ilog2()).ok_or_else(fault)
}
