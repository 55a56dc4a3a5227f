//! The error CQE that stopped an Ethernet queue.

use std::fmt;

use cxpmd_prm::explain::{FailedCompletion, REOPEN, Side};
use cxpmd_prm::{CqeOpcode, CqeSyndrome, cqe64, err_cqe};

/// The error CQE that stopped an Ethernet queue. Every later call on that queue returns the same
/// error, and not one of the flushes that follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueError {
    opcode: CqeOpcode,
    syndrome: CqeSyndrome,
    vendor_syndrome: u8,
    wqe_counter: u16,
}

impl QueueError {
    #[cold]
    pub(crate) fn from_cqe(cqe: &[u8]) -> Self {
        Self {
            opcode: CqeOpcode::read(cqe64::OPCODE, cqe),
            syndrome: CqeSyndrome::read(err_cqe::SYNDROME, cqe),
            vendor_syndrome: err_cqe::VENDOR_ERR_SYND.get(cqe) as u8,
            wqe_counter: cqe64::WQE_COUNTER.get(cqe) as u16,
        }
    }

    /// The syndrome, or `None` if the CQE was no error CQE but one that the driver did not expect.
    pub fn syndrome(&self) -> Option<u8> {
        Side::of_error(self.opcode).map(|_| self.syndrome.0)
    }

    /// The vendor's finer syndrome.
    pub fn vendor_syndrome(&self) -> Option<u8> {
        self.syndrome().map(|_| self.vendor_syndrome)
    }
}

impl std::error::Error for QueueError {}

impl fmt::Display for QueueError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a queue stopped at WQE {}: ", self.wqe_counter)?;
        let side = Side::of_error(self.opcode);
        if side.is_none() {
            return write!(f, "the card wrote an unexpected completion, {}; {REOPEN}", self.opcode);
        }
        let (syndrome, vendor_syndrome) = (self.syndrome, Some(self.vendor_syndrome));
        FailedCompletion { side, syndrome, vendor_syndrome, ..Default::default() }.fmt(f)
    }
}
