//! Masked (extended) atomics: which opcode, operands and masks give each [`AtomicOp`], as in UCX.
//!
//! A masked compare-and-swap compares the bits in `compare_mask`, and then replaces those in
//! `swap_mask`. A masked fetch-and-add drops the carry out of each bit in `field_boundary`.

use cxpmd_prm::{MaskedAtomicSize, WqeOpcode};

use super::Operation;

/// What [`Request::fetch_and_op`](super::Request::fetch_and_op) does to a word of the peer's.
#[doc(alias("uct_atomic_op_t", "fi_op"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AtomicOp {
    /// Adds the operand, wrapping.
    Add,
    /// Replaces the word with the operand.
    Swap,
    /// Bitwise AND with the operand.
    And,
    /// Bitwise OR with the operand.
    Or,
    /// Bitwise exclusive OR with the operand.
    Xor,
}

/// A masked atomic WR, without its target.
pub(super) struct MaskedAtomic {
    pub operation: Operation,
    pub size: MaskedAtomicSize,
    /// The halves of the operand segment. A compare-and-swap of 8 bytes has two segments, and
    /// compares no bit here, so for that they are `swap` and `swap_mask`.
    pub operands: (u64, u64),
}

impl MaskedAtomic {
    #[inline(always)]
    pub fn of64(op: AtomicOp, operand: u64) -> Self {
        let (operation, mask) = operation_and_mask(op, operand);
        Self { operation, size: MaskedAtomicSize::BYTES_8, operands: (operand, mask) }
    }

    #[inline(always)]
    pub fn of32(op: AtomicOp, operand: u32) -> Self {
        let (operation, mask) = operation_and_mask(op, operand.into());
        let operands = match operation {
            Operation::FetchAndAdd => (pair(operand, mask as u32), 0),
            _ => (pair(operand, 0), pair(mask as u32, 0)),
        };
        Self { operation, size: MaskedAtomicSize::BYTES_4, operands }
    }

    #[inline(always)]
    pub fn compare_and_swap32(compare: u32, swap: u32) -> Self {
        let operands = (pair(swap, compare), pair(u32::MAX, u32::MAX));
        Self { operation: Operation::CompareAndSwap, size: MaskedAtomicSize::BYTES_4, operands }
    }

    #[inline(always)]
    pub fn opcode(&self) -> WqeOpcode {
        match self.operation {
            Operation::FetchAndAdd => WqeOpcode::ATOMIC_MASKED_FA,
            _ => WqeOpcode::ATOMIC_MASKED_CS,
        }
    }
}

/// The card's operation, with its `field_boundary` or its `swap_mask`.
#[inline(always)]
fn operation_and_mask(op: AtomicOp, operand: u64) -> (Operation, u64) {
    match op {
        AtomicOp::Add => (Operation::FetchAndAdd, 0),
        // A sum without carries.
        AtomicOp::Xor => (Operation::FetchAndAdd, u64::MAX),
        AtomicOp::Swap => (Operation::CompareAndSwap, u64::MAX),
        AtomicOp::And => (Operation::CompareAndSwap, !operand),
        AtomicOp::Or => (Operation::CompareAndSwap, operand),
    }
}

/// Two 32-bit fields that follow each other in a WQE.
#[inline(always)]
fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) << 32 | u64::from(second)
}
