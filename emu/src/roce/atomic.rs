//! Atomic operations: their operands in a WQE, and what they make of a word.

use cxpmd_prm::{
    AtomicMode, AtomicOperations, Bits, CapabilityType, MaskedAtomicSize, WqeOpcode, atomic_caps,
    wqe_atomic_seg, wqe_ctrl_seg as control, wqe_masked_cs32_seg as cs32,
    wqe_masked_cs64_seg as cs64, wqe_masked_fa32_seg as fa32, wqe_masked_fa64_seg as fa64,
};

use super::packet::{Operation, Packet, Service};
use crate::hca::Hca;

/// The bytes of a standard atomic operation, and the most of a masked one in the model.
pub(super) const ATOMIC_LEN: usize = size_of::<u64>();

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Operands {
    /// What is swapped in or added; in the answer, what was there.
    pub swap_add: u64,
    pub compare: u64,
    /// A masked operation's `swap_mask` or `field_boundary`.
    pub mask: u64,
    pub compare_mask: u64,
}

/// Where a kind of atomic WQE has its operands.
pub(super) struct Format {
    /// The bytes of the target word.
    pub word_len: usize,
    /// The bytes of the operand segments.
    pub len: usize,
    /// In the order of [`Operands`].
    fields: [Option<Bits>; 4],
}

impl Format {
    /// That of an atomic WQE, unless the function lacks its operation or its size.
    pub fn of(hca: &Hca, service: Service, wqe: &[u8]) -> Option<Self> {
        use {AtomicOperations as Needs, MaskedAtomicSize as Size, WqeOpcode as Code};
        let plain = [Some(wqe_atomic_seg::SWAP_ADD), Some(wqe_atomic_seg::COMPARE), None, None];
        let add = |add, boundary| [Some(add), None, Some(boundary), None];
        let kind = (Code::read(control::OPCODE, wqe), Size::read(control::OPMOD, wqe));
        let (needs, word_len, len, fields) = match kind {
            (Code::ATOMIC_CS, Size(0)) => (Needs::CMP_SWAP, 8, wqe_atomic_seg::BYTES, plain),
            (Code::ATOMIC_FA, Size(0)) => (Needs::FETCH_ADD, 8, wqe_atomic_seg::BYTES, plain),
            (Code::ATOMIC_MASKED_CS, Size::BYTES_4) => {
                let fields = [cs32::SWAP, cs32::COMPARE, cs32::SWAP_MASK, cs32::COMPARE_MASK];
                (Needs::EXTENDED_CMP_SWAP, 4, cs32::BYTES, fields.map(Some))
            }
            (Code::ATOMIC_MASKED_CS, Size::BYTES_8) => {
                let fields = [cs64::SWAP, cs64::COMPARE, cs64::SWAP_MASK, cs64::COMPARE_MASK];
                (Needs::EXTENDED_CMP_SWAP, 8, cs64::BYTES, fields.map(Some))
            }
            (Code::ATOMIC_MASKED_FA, Size::BYTES_4) => {
                (Needs::EXTENDED_FETCH_ADD, 4, fa32::BYTES, add(fa32::ADD, fa32::FIELD_BOUNDARY))
            }
            (Code::ATOMIC_MASKED_FA, Size::BYTES_8) => {
                (Needs::EXTENDED_FETCH_ADD, 8, fa64::BYTES, add(fa64::ADD, fa64::FIELD_BOUNDARY))
            }
            _ => return None,
        };
        let has = |field, bit| hca.capabilities.get(CapabilityType::ATOMIC, field) & bit != 0;
        let sizes = match service {
            Service::Dc => atomic_caps::ATOMIC_SIZE_DC,
            _ => atomic_caps::ATOMIC_SIZE_QP,
        };
        (has(atomic_caps::ATOMIC_OPERATIONS, needs.0.into()) && has(sizes, word_len as u64))
            .then_some(Self { word_len, len, fields })
    }

    pub fn operands(&self, segments: &[u8]) -> Operands {
        let [swap_add, compare, mask, compare_mask] =
            self.fields.map(|field| field.map_or(0, |field| field.get(segments)));
        Operands { swap_add, compare, mask, compare_mask }
    }
}

/// The bytes of the word that a request is for, if a responder in `mode` serves it.
pub(super) fn served_len(mode: AtomicMode, request: &Packet) -> Option<usize> {
    let is_masked =
        matches!(request.operation, Operation::MaskedCompareSwap | Operation::MaskedFetchAdd);
    // ASSUMED: a masked atomic beyond the responder's `atomic_mode` is an invalid request.
    match (mode, request.len) {
        _ if !is_masked => Some(ATOMIC_LEN),
        (AtomicMode::ONLY_8B, len @ 8) | (AtomicMode::UP_TO_8B, len @ (4 | 8)) => {
            Some(len as usize)
        }
        _ => None,
    }
}

/// What a request makes of `word`, or `None` if its comparison fails.
pub(super) fn apply(request: &Packet, word: u64) -> Option<u64> {
    let Operands { swap_add, compare, mask, compare_mask } = request.operands;
    match request.operation {
        Operation::FetchAdd => Some(word.wrapping_add(swap_add)),
        // With the top bit of each field left out of the sum, no carry leaves a field.
        Operation::MaskedFetchAdd => {
            Some((word & !mask).wrapping_add(swap_add & !mask) ^ (word ^ swap_add) & mask)
        }
        Operation::MaskedCompareSwap => {
            ((word ^ compare) & compare_mask == 0).then_some(word & !mask | swap_add & mask)
        }
        _ => (word == compare).then_some(swap_add),
    }
}

/// The old value as the requester writes it, in the first `len` bytes. The endianness mode is only
/// for 8 bytes in memory: UCX reads a shorter result, or one in a CQE, as big-endian in either mode.
pub(super) fn result_bytes(
    hca: &Hca,
    original: u64,
    len: usize,
    is_in_cqe: bool,
) -> [u8; ATOMIC_LEN] {
    let mode = atomic_caps::ATOMIC_REQ_8B_ENDIANNESS_MODE;
    match (len, hca.capabilities.get(CapabilityType::ATOMIC, mode)) {
        (ATOMIC_LEN, 1..) if !is_in_cqe => original.to_le_bytes(),
        _ => (original << (8 * (ATOMIC_LEN - len))).to_be_bytes(),
    }
}
