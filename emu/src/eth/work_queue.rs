//! What send and receive queues have in common: a ring, a doorbell record and a state.

use cxpmd_prm::{
    Bits, Nested, QueueState, Status, TimestampFormat, WqType, cmd_hca_cap, cqe64, wq,
};

use crate::hca::Hca;
use crate::hca::clock::Clock;
use crate::hca::command::{Command, Outcome, ensure, require};
use crate::hca::cqe::Cqe;
use crate::hca::objects::{Id, Kind};
use crate::hca::ring::PageList;
use crate::hca::umem::{QueueFields, QueueMemory};

/// Where `CREATE_SQ` or `CREATE_RQ` has the fields that `sqc` and `rqc` have in common.
pub(super) struct Context {
    pub place: Nested,
    pub wq: Nested,
    pub state: Bits,
    pub flush_in_error: Bits,
    pub timestamp_format: Bits,
    /// The capability that says which clocks it may ask for.
    pub clocks: Bits,
    pub user_index: Bits,
    pub cqn: Bits,
    /// The capabilities that bound the stride.
    pub log_strides: [Bits; 2],
    pub kinds: &'static [WqType],
}

pub(super) struct WorkQueue {
    pub kind: WqType,
    pub ring: PageList,
    umems: Vec<Id>,
    pub log_size: u32,
    pub log_stride: u32,
    /// The address of the doorbell record.
    pub record: u64,
    pub pd: u32,
    pub cq: u32,
    pub clock: Clock,
    user_index: u32,
    pub flushes_in_error: bool,
    pub state: QueueState,
    /// The counter in the doorbell record when that was last read.
    pub posted: u16,
    /// The count of strides that have been served.
    pub served: u16,
    /// As it was created, for a query.
    context: Vec<u8>,
}

impl WorkQueue {
    pub fn read(hca: &Hca, command: &mut Command, context: &Context) -> Outcome<Self> {
        let at = |field| context.place.field(field);
        let place = context.wq.inside(context.place);
        let state = QueueState(command.get8(at(context.state)));
        require(state == QueueState::RST, "a queue is created in the reset state")?;
        let format = TimestampFormat(command.get8(at(context.timestamp_format)));
        let clock = Clock::chosen(format, hca.capabilities.general(context.clocks))?;
        let kind = WqType(command.get8(place.field(wq::WQ_TYPE)));
        require(context.kinds.contains(&kind), "the model has no such type of queue")?;
        let log_size = command.get32(place.field(wq::LOG_WQ_SZ));
        let log_stride = command.get32(place.field(wq::LOG_WQ_STRIDE));
        let [least, most] = context.log_strides.map(|field| hca.capabilities.general(field));
        require((least..=most).contains(&log_stride.into()), "the stride is out of range")?;
        let fits = u64::from(log_size) <= hca.capabilities.general(cmd_hca_cap::LOG_MAX_WQ_SZ);
        require(fits, "the queue is larger than log_max_wq_sz")?;
        let (fields, len) = (QueueFields::of_wq(place), 1 << (log_size + log_stride));
        let QueueMemory { ring, record, uses: umems } =
            QueueMemory::read(&hca.objects, &hca.umems, command, &fields, len)?;
        require(record.is_multiple_of(4), "the doorbell record is misaligned")?;
        Ok(Self {
            kind,
            clock,
            ring,
            umems,
            log_size,
            log_stride,
            record,
            pd: command.get32(place.field(wq::PD)),
            cq: command.get32(at(context.cqn)),
            user_index: command.get32(at(context.user_index)),
            flushes_in_error: command.flag(at(context.flush_in_error)),
            state,
            posted: 0,
            served: 0,
            context: context.place.bytes().of(command.input()).to_vec(),
        })
    }

    /// Its CQ and its PD. Linux gives no PD to the receive queue that it drops frames with.
    pub fn uses(&self) -> Vec<Id> {
        let pd = (self.pd != 0).then(|| Kind::Pd.id(self.pd));
        pd.into_iter().chain([Kind::Cq.id(self.cq)]).chain(self.umems.clone()).collect()
    }

    /// Checks a command that says the queue is in state `from`, and would take it to `to`.
    pub fn check_transition(&self, from: QueueState, to: QueueState) -> Outcome {
        let agrees = from == self.state;
        ensure(agrees, Status::BAD_RES_STATE_ERR, "the queue is not in the state that is named")?;
        let allowed = matches!(
            (from, to),
            (QueueState::RST | QueueState::RDY, QueueState::RDY)
                | (QueueState::RDY, QueueState::ERR)
                | (QueueState::RDY | QueueState::ERR, QueueState::RST)
        );
        require(allowed, "a queue cannot go between these states")
    }

    pub fn enter(&mut self, state: QueueState) {
        self.state = state;
        if state == QueueState::RST {
            (self.posted, self.served) = (0, 0);
        }
    }

    /// Fills in the output of `QUERY_SQ` or `QUERY_RQ`, which has the context where the create
    /// command has.
    pub fn describe(&self, output: &mut [u8], context: &Context) {
        context.place.bytes().set(output, &self.context);
        let out = context.place.of_mut(output);
        context.state.set(out, self.state);
        context.wq.field(wq::HW_COUNTER).set(out, self.served);
        context.wq.field(wq::SW_COUNTER).set(out, self.posted);
    }

    /// The strides that are posted and not yet served.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.posted.wrapping_sub(self.served).into()
    }

    /// Where in the ring the next stride is.
    #[inline]
    pub fn next_offset(&self) -> u64 {
        (u64::from(self.served) % (1 << self.log_size)) << self.log_stride
    }

    /// The CQE of the next WQE, with only the fields that every CQE has.
    #[inline]
    pub fn completion(&self, number: u32) -> Cqe {
        let mut cqe = [0; cqe64::BYTES];
        cqe64::SRQN.set(&mut cqe, self.user_index);
        cqe64::QPN.set(&mut cqe, number);
        cqe64::WQE_COUNTER.set(&mut cqe, self.served);
        cqe
    }
}
