//! DC initiators, which choose their target with each request, and their streams.

use std::sync::Arc;
use std::{fmt, iter};

use cxpmd_prm::{Opcode, QpOptionalHigh, QpService, ads, qpc, qpc_ext, rts2rts_qp_in};

use super::path::check_priority;
use super::queue_pair::{QueuePair, Shape, in_path};
use super::send::{Destination, SendQueue};
use super::{
    AddressHandle, Completion, CounterSet, Domain, ErrorKind, QueueState, Refusal, Refused,
    Request, Retries, SendConfig, WorkError, in_range,
};
use crate::control::DeferredStep;
use crate::error::{Error, Result};
use crate::firmware::Command;

/// How to make a [`Dci`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DciConfig {
    /// Its send queue.
    pub send: SendConfig,
    /// How long requests are tried.
    pub retries: Retries,
    /// The Ethernet priority of its packets, from 0 to 7.
    pub priority: u8,
    /// How many streams run side by side, a power of two up to
    /// [`RdmaLimits::max_streams`](super::RdmaLimits::max_streams). The default is 1.
    pub streams: usize,
    /// How many streams, once they have failed at one time, stop the whole initiator: a power of
    /// two up to [`RdmaLimits::max_errored_streams`](super::RdmaLimits::max_errored_streams). With
    /// the default of 1, any error stops it, and streams are not isolated.
    pub errored_streams: usize,
    /// Where it counts. The default is the device's own set.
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

/// A DC initiator: one send queue that reaches any number of targets. One thread posts and polls,
/// with no syscall; the other methods wait for the firmware.
///
/// Requests take effect in order within a stream, and complete in order across all. A failed
/// request stops its stream, or the whole initiator; see [`DciConfig::errored_streams`]. A
/// [`DciPool`](super::DciPool) recovers from that by itself.
pub struct Dci {
    // Dropped first, so that the queue pair is destroyed before RoCE is turned off.
    pub(super) queue: SendQueue,
    pub(super) pair: QueuePair,
    /// For each stream, whether it has failed.
    failed: Box<[bool]>,
    /// Whether any ever has, which spares most requests the look.
    has_failed_stream: bool,
    errored_limit: usize,
    retries: Retries,
    priority: u8,
}

impl Dci {
    pub(crate) fn new(domain: &Arc<Domain>, config: &DciConfig) -> Result<Self> {
        domain.require_dc()?;
        config.retries.check()?;
        check_priority(config.priority)?;
        let limits = &domain.limits;
        let concurrent = log_of("streams", config.streams, limits.max_streams)?;
        let errored =
            log_of("errored_streams", config.errored_streams, limits.max_errored_streams)?;
        let shape = Shape {
            service: QpService::DCI,
            send: &config.send,
            receive: None,
            counters: config.counters.as_ref(),
            fields: &[
                (qpc::LOG_NUM_DCI_STREAM_CHANNELS, concurrent),
                (qpc::LOG_NUM_DCI_ERRORED_STREAMS, errored),
            ],
        };
        let (pair, queue) = QueuePair::create(domain, &shape)?;
        let mut initiator = Self {
            pair,
            queue,
            failed: vec![false; config.streams].into(),
            has_failed_stream: false,
            errored_limit: config.errored_streams,
            retries: config.retries,
            priority: config.priority,
        };
        initiator.run(initiator.start_steps())?;
        initiator.queue.open();
        Ok(initiator)
    }

    /// It has no peer, and still passes through each state.
    fn start_steps(&self) -> Vec<DeferredStep> {
        let (pair, domain) = (&self.pair, &self.pair.domain);
        let priority = [(in_path(ads::ETH_PRIO), self.priority.into())];
        let commands = [
            pair.to_init(&[]),
            pair.to_ready_to_receive(domain.mtu, 0, &priority),
            pair.to_ready_to_send(self.retries, domain.limits.max_dc_reads_issued, 0),
        ];
        commands.map(DeferredStep::Execute).into()
    }

    /// What takes it from any state to a working one.
    pub(super) fn reset_steps(&self) -> Vec<DeferredStep> {
        let reset = DeferredStep::Execute(self.pair.bare_transition(Opcode::TO_RST_QP));
        [reset, DeferredStep::Clear(self.pair.record.clone())]
            .into_iter()
            .chain(self.start_steps())
            .collect()
    }

    fn run(&self, steps: Vec<DeferredStep>) -> Result<()> {
        steps.into_iter().try_for_each(|step| match step {
            DeferredStep::Execute(command) => self.pair.execute(command),
            DeferredStep::Clear(memory) => {
                memory.clear();
                Ok(())
            }
        })
    }

    /// After [`Dci::reset_steps`]: the requests that are left. At `None` it works again.
    pub(super) fn poll_after_reset(&mut self) -> Option<Completion> {
        self.queue.poll_after_reset().or_else(|| {
            self.failed.fill(false);
            self.pair.watch().forget();
            self.queue.open();
            None
        })
    }

    /// The card's number for it.
    pub fn number(&self) -> u32 {
        self.pair.number()
    }

    /// How many streams it has.
    #[inline]
    pub fn streams(&self) -> usize {
        self.failed.len()
    }

    /// Whether the other streams go on when one fails.
    pub fn isolates_streams(&self) -> bool {
        self.errored_limit > 1
    }

    /// Posts a request on stream 0, and rings the doorbell.
    #[inline(always)]
    pub fn post<'a>(
        &mut self,
        to: &AddressHandle,
        request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        self.enqueue(to, request)?;
        self.ring_doorbell();
        Ok(())
    }

    /// Adds a request on stream 0 to a batch, which starts at the next doorbell.
    #[inline(always)]
    pub fn enqueue<'a>(
        &mut self,
        to: &AddressHandle,
        request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        if self.has_failed_stream && self.failed[0] {
            return Refusal::StreamFailed.of(request);
        }
        self.queue.enqueue(request, Some(Destination { vector: &to.0, stream: 0 }))
    }

    /// Adds a request on `stream` to a batch, which starts at the next doorbell.
    #[inline(always)]
    pub fn enqueue_on<'a>(
        &mut self,
        stream: u16,
        to: &AddressHandle,
        request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        match self.failed.get(usize::from(stream)) {
            Some(false) => self.queue.enqueue(request, Some(Destination { vector: &to.0, stream })),
            Some(true) => Refusal::StreamFailed.of(request),
            None => Refusal::NoSuchStream.of(request),
        }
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
            self.note_failure(completion.stream, error);
        }
        Some(completion)
    }

    /// Works out from a failed request whether its stream has stopped, or the whole initiator.
    #[cold]
    fn note_failure(&mut self, stream: u16, error: WorkError) {
        let stream = usize::from(stream);
        if self.failed[stream] || self.queue.error().is_some() {
            return;
        }
        let failed = self.failed.iter().filter(|&&failed| failed).count();
        // A flush on a stream that had no error of its own shows that all have stopped.
        if error.kind() == ErrorKind::Flushed || failed + 1 >= self.errored_limit {
            self.failed.fill(false);
            self.queue.stop(error);
        } else {
            (self.failed[stream], self.has_failed_stream) = (true, true);
        }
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

    /// As [`RcQueue::memory_len`](super::RcQueue::memory_len).
    pub fn memory_len(&self) -> usize {
        size_of::<Self>() + self.pair.dma_len + self.queue.memory_len()
    }

    /// The streams that have failed by themselves, and wait for [`Dci::reset_stream`].
    pub fn failed_streams(&self) -> impl Iterator<Item = u16> {
        (0..=u16::MAX).zip(&self.failed).filter_map(|(stream, &failed)| failed.then_some(stream))
    }

    /// The error that stopped all of it, or the device, if any has. It asks nothing of the card;
    /// call it when nothing has completed for a while.
    pub fn check(&self) -> Result<()> {
        self.pair.check(&self.queue)
    }

    /// Asks the card for its state.
    pub fn state(&self) -> Result<QueueState> {
        self.pair.state()
    }

    /// Makes a failed stream work again, once all its requests have been polled.
    pub fn reset_stream(&mut self, stream: u16) -> Result<()> {
        in_range("the stream", stream.into(), 0..=self.streams() - 1)?;
        let number = self.number();
        let refuse = |fault: &str| Err(Error::State(format!("initiator {number:#x} {fault}")));
        if !self.isolates_streams() {
            return refuse("does not isolate its streams; reset all of it");
        } else if self.queue.error().is_some() {
            return refuse("has stopped as a whole; reset all of it");
        } else if !self.failed[usize::from(stream)] {
            return refuse(&format!("has seen no error on stream {stream}"));
        } else if self.queue.outstanding_on(stream) > 0 {
            return refuse(&format!("has requests left on stream {stream}; poll them first"));
        }
        let reset = Command::new(Opcode::RTS2RTS_QP, rts2rts_qp_in::BYTES + qpc_ext::BYTES)
            .with(rts2rts_qp_in::QPN, self.number())
            .with(rts2rts_qp_in::QPC_EXT, true)
            .with(rts2rts_qp_in::OPT_PARAM_MASK_95_32, QpOptionalHigh::DCI_STREAM_CHANNEL_ID)
            .with(rts2rts_qp_in::QPC_DATA_EXT.field(qpc_ext::DCI_STREAM_CHANNEL_ID), stream);
        self.pair.execute(reset)?;
        self.failed[usize::from(stream)] = false;
        Ok(())
    }

    /// Makes all of it work again, from any state. It returns what is left of the completions, in
    /// which the requests that were cut short are flushed.
    pub fn reset(&mut self) -> Result<Vec<Completion>> {
        self.queue.stop(WorkError::ABANDONED);
        self.run(self.reset_steps())?;
        Ok(iter::from_fn(|| self.poll_after_reset()).collect())
    }
}

fn log_of(setting: &str, count: usize, most: usize) -> Result<u32> {
    if count > most {
        let offer = format!("{count} {setting} were asked for, and the firmware offers {most}");
        return Err(Error::Unsupported(offer));
    }
    let fault =
        || Error::Config(format!("an initiator's {setting} must be a power of two, not {count}"));
    count.is_power_of_two().then(|| count.ilog2()).ok_or_else(fault)
}

impl fmt::Debug for Dci {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dci")
            .field("number", &self.number())
            .field("outstanding", &self.outstanding())
            .finish_non_exhaustive()
    }
}
