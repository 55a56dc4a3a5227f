//! What a send queue keeps about a WR until it completes.

use cxpmd_prm::CqeOpcode;

use crate::rdma::{Buffer, Operation};
use crate::rings::Cqe;

/// An outstanding WR. The alignment makes its size a power of two, so that indexing is a shift.
#[derive(Default)]
#[repr(align(32))]
pub(super) struct Slot {
    pub wr_id: u64,
    pub buffer: Option<Buffer>,
    pub info: WrInfo,
}

/// A flag of [`WrInfo`]: the WR gives the application a completion only if it fails.
pub(super) const HIDE_SUCCESS: u32 = 1 << 16;
/// A flag of [`WrInfo`]: the WR is atomic, so its completion carries a result.
pub(super) const IS_ATOMIC: u32 = 1 << 17;
/// A flag of [`WrInfo`], only with [`IS_ATOMIC`]: the result has 4 bytes.
pub(super) const IS_32_BIT: u32 = 1 << 18;

/// The rest of a [`Slot`], packed into one word so that posting writes it with one store.
///
/// | Bits | Hold |
/// |---|---|
/// | 0 to 15 | The WQE counter, big-endian as in the CQE |
/// | 16 to 18 | [`HIDE_SUCCESS`], [`IS_ATOMIC`] and [`IS_32_BIT`] |
/// | 24 to 31 | The `op_own` byte of a requester's successful CQE, without the owner bit |
/// | 32 to 47 | The DCI stream |
/// | 56 to 63 | The [`Operation`] |
#[derive(Clone, Copy, Default)]
pub(super) struct WrInfo(u64);

impl WrInfo {
    /// `wqe_counter` is big-endian, as the ring returns it.
    #[inline(always)]
    pub fn new(wqe_counter: u32, flags: u32, stream: u16, operation: Operation) -> Self {
        let expected = Cqe::summary_of(CqeOpcode::REQ, 0) | wqe_counter | flags;
        Self(u64::from(expected) | u64::from(stream) << 32 | (operation as u64) << 56)
    }

    /// The low 32 bits, to compare with `CompletionRing::summary`. No summary has the flags' bits
    /// set, so a match means that the CQE is for this WQE, reports success, and needs neither
    /// hiding nor an atomic result.
    #[inline(always)]
    pub fn expected_cqe(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn has(self, flag: u32) -> bool {
        self.expected_cqe() & flag != 0
    }

    /// The ring's producer counter at the first WQEBB of the WQE.
    #[inline(always)]
    pub fn wqe_counter(self) -> u16 {
        (self.expected_cqe() as u16).swap_bytes()
    }

    #[inline(always)]
    pub fn stream(self) -> u16 {
        (self.0 >> 32) as u16
    }

    #[inline(always)]
    pub fn operation(self) -> Operation {
        use Operation::*;
        match (self.0 >> 56) as u8 {
            code if code == Send as u8 => Send,
            code if code == Write as u8 => Write,
            code if code == Read as u8 => Read,
            code if code == CompareAndSwap as u8 => CompareAndSwap,
            _ => FetchAndAdd,
        }
    }
}
