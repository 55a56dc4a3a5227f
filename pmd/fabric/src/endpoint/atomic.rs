//! Atomics, on one integer of 32 or 64 bits.
//!
//! Most are one WR. The card has no minimum, maximum, product or logical operation, but Open MPI
//! uses those without asking, and aborts if they fail. So they are loops of compare-and-swap.

use cxpmd::rdma::{AtomicOp, Remote, Request};

use super::Endpoint;
use super::rma::{Rma, Target, report};
use super::transmit::{Op, Task};
use crate::abi::*;
use crate::completion::Report;
use crate::device::Card;
use crate::error::{Failure, Result, refuse};
use crate::memory::UserMemory;

/// Which family of calls an atomic comes by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AtomicClass {
    Write,
    Fetch,
    Compare,
}

#[derive(Clone, Copy)]
pub struct Datatype {
    pub size: usize,
    is_signed: bool,
}

fn is_loop(op: u32) -> bool {
    matches!(op, FI_MIN | FI_MAX | FI_PROD | FI_LOR | FI_LAND | FI_LXOR)
}

impl Datatype {
    /// `None` unless the card can do `op` on `datatype`.
    #[inline(always)]
    pub fn for_operation(card: &Card, class: AtomicClass, datatype: u32, op: u32) -> Option<Self> {
        let size = match datatype {
            FI_INT32 | FI_UINT32 => size_of::<u32>(),
            FI_INT64 | FI_UINT64 => size_of::<u64>(),
            _ => return None,
        };
        let has_masks = match (class, op) {
            (AtomicClass::Compare, FI_CSWAP) | (AtomicClass::Fetch, FI_ATOMIC_READ) => false,
            (AtomicClass::Compare, _) => return None,
            (_, FI_ATOMIC_WRITE | FI_BAND | FI_BOR | FI_BXOR) => true,
            _ if op == FI_SUM || is_loop(op) => false,
            _ => return None,
        };
        let it = Self { size, is_signed: matches!(datatype, FI_INT32 | FI_INT64) };
        let is_masked = has_masks || it.is_narrow();
        (card.limits.dc_atomics && (card.dci.masked_atomics || !is_masked)).then_some(it)
    }

    fn is_narrow(self) -> bool {
        self.size == size_of::<u32>()
    }

    /// The number that these bits stand for.
    fn value(self, bits: u64) -> i128 {
        match (self.is_signed, self.is_narrow()) {
            (true, true) => (bits as i32).into(),
            (true, false) => (bits as i64).into(),
            (false, _) => bits.into(),
        }
    }

    #[inline(always)]
    fn compare_and_swap(self, at: Remote, expected: u64, new: u64) -> Request<'static> {
        if self.is_narrow() {
            Request::compare_and_swap32(at, expected as u32, new as u32)
        } else {
            Request::compare_and_swap(at, expected, new)
        }
    }
}

/// An atomic operation on one element, whose bytes these buffers hold.
pub struct Atomic {
    pub class: AtomicClass,
    pub op: u32,
    pub datatype: Datatype,
    pub operand: UserMemory,
    pub compare: UserMemory,
    pub result: UserMemory,
}

/// The element in a buffer, or 0 if it is empty.
#[inline(always)]
fn bits(memory: UserMemory) -> u64 {
    match *memory.bytes() {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        ref bytes => bytes.try_into().map_or(0, u64::from_le_bytes),
    }
}

impl Atomic {
    #[inline(always)]
    fn request(&self, at: Remote) -> Request<'static> {
        let operand = bits(self.operand);
        let op = match self.op {
            FI_CSWAP => return self.datatype.compare_and_swap(at, bits(self.compare), operand),
            FI_ATOMIC_WRITE => AtomicOp::Swap,
            FI_BAND => AtomicOp::And,
            FI_BOR => AtomicOp::Or,
            FI_BXOR => AtomicOp::Xor,
            // A read has no operand, and so adds 0.
            _ => AtomicOp::Add,
        };
        if self.datatype.is_narrow() {
            Request::fetch_and_op32(at, op, operand as u32)
        } else {
            Request::fetch_and_op(at, op, operand)
        }
    }
}

/// An operation that is tried until the element has not changed since the last try.
#[derive(Clone)]
pub struct Loop {
    report: Report,
    result: UserMemory,
    at: Remote,
    op: u32,
    datatype: Datatype,
    operand: u64,
    /// What the last try found. The first guesses.
    expected: u64,
}

impl Loop {
    fn applied_to(&self, old: u64) -> u64 {
        let (left, right) = (old != 0, self.operand != 0);
        let by_value = |&bits: &u64| self.datatype.value(bits);
        match self.op {
            FI_MIN => std::cmp::min_by_key(old, self.operand, by_value),
            FI_MAX => std::cmp::max_by_key(old, self.operand, by_value),
            FI_PROD => old.wrapping_mul(self.operand) & u64::MAX >> (64 - 8 * self.datatype.size),
            FI_LOR => (left || right).into(),
            FI_LAND => (left && right).into(),
            _ => (left != right).into(),
        }
    }

    fn rma(&self) -> Rma {
        Rma { report: self.report, result: self.result, _region: None }
    }
}

impl Endpoint {
    pub fn atomic(&mut self, atomic: Atomic, target: Target) -> Result<()> {
        let Atomic { class, op, datatype, result, .. } = atomic;
        if target.address & (datatype.size as u64 - 1) != 0 {
            return refuse(
                FI_EINVAL,
                "an atomic's address must be a multiple of its datatype's size",
            );
        } else if target.flags & FI_REMOTE_CQ_DATA != 0 {
            return refuse(FI_EBADFLAGS, "an atomic cannot carry CQ data");
        }
        let report = report(
            &target,
            FI_ATOMIC | if class == AtomicClass::Write { FI_WRITE } else { FI_READ },
        );
        let Some((peer, at)) = self.start_rma(&target, report, datatype.size)? else {
            return Ok(());
        };
        if !is_loop(op) {
            return self.post_rma(peer, atomic.request(at), Rma { report, result, _region: None });
        }
        let it =
            Loop { report, result, at, op, datatype, operand: bits(atomic.operand), expected: 0 };
        if !self.continue_loop(peer, &it) {
            return self.again();
        }
        self.peers[peer].has_loop = true;
        Ok(())
    }

    /// Posts a loop's next try. Returns false if there is no room now.
    pub(super) fn continue_loop(&mut self, peer: u32, it: &Loop) -> bool {
        if let Some(failure) = self.death_of(peer) {
            self.fail_loop(peer, it, failure);
            return true;
        }
        let request = it.datatype.compare_and_swap(it.at, it.expected, it.applied_to(it.expected));
        self.tx.post(self.peers[peer].pool_id, request, Op::Loop(Box::new(it.clone()))).is_ok()
    }

    pub(super) fn on_loop_tried(&mut self, peer: u32, mut it: Box<Loop>, found: u64) {
        if found == it.expected || it.applied_to(found) == found {
            self.peers[peer].has_loop = false;
            return self.on_rma_done(it.rma(), None, Some(found));
        }
        it.expected = found;
        self.tasks.push_back(Task::Loop(peer, it));
    }

    pub(super) fn fail_loop(&mut self, peer: u32, it: &Loop, failure: Failure) {
        self.peers[peer].has_loop = false;
        self.fail_rma(it.rma(), failure);
    }
}
