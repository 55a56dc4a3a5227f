//! What a shared CQ keeps about one member, and what it does alike for RC QPs and DCIs.

use std::ops::Range;

use super::MemberId;
use crate::error::Result;
use crate::rdma::queue_pair::QueuePair;
use crate::rdma::send::SendQueue;
use crate::rdma::{Completion, Dci, RcQueue, WorkError};

pub(super) struct Entry {
    pub id: MemberId,
    /// The QP number, which each of its CQEs must have.
    pub number: u32,
    /// Whether it has been listed for `take_failure` since its last reset.
    pub has_failed: bool,
    /// Whether it is in `Members::unrung`.
    pub is_unrung: bool,
    /// Its part of the CQ's atomic results, unless it has its own.
    pub atomic_words: Option<Range<usize>>,
    pub queue: Queue,
}

pub(super) enum Queue {
    Rc(RcQueue),
    Dci(Dci),
}

/// Evaluates `$body` with `$it` bound to the queue pair, of either type.
macro_rules! either {
    ($queue:expr, $it:ident => $body:expr) => {
        match $queue {
            Queue::Rc($it) => $body,
            Queue::Dci($it) => $body,
        }
    };
}

impl Queue {
    #[inline(always)]
    pub fn sq(&mut self) -> &mut SendQueue {
        either!(self, it => &mut it.sq)
    }

    pub fn qp(&self) -> &QueuePair {
        either!(self, it => &it.qp)
    }

    pub fn check(&self) -> Result<()> {
        either!(self, it => it.check())
    }

    pub fn memory_len(&self) -> usize {
        either!(self, it => it.memory_len())
    }

    #[cold]
    pub fn on_error(&mut self, stream: u16, error: WorkError) {
        either!(self, it => it.on_error(stream, error));
    }

    /// Takes the QP to RESET.
    pub fn halt(&mut self) -> Result<()> {
        either!(self, it => it.halt())
    }

    /// Takes the QP from RESET to the state in which it was created.
    pub fn start(&mut self) -> Result<()> {
        either!(self, it => it.start())
    }

    pub fn poll_after_reset(&mut self) -> Option<Completion> {
        either!(self, it => it.poll_after_reset())
    }
}
