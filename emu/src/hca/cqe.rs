//! CQEs, and the syndromes with which an error CQE reports a failed WQE.

use cxpmd_prm::{CqeOpcode, CqeSyndrome, cqe64, err_cqe};

use crate::host::DmaFault;
use crate::stats::Stats;

pub(crate) type Cqe = [u8; cqe64::BYTES];

/// Why a WQE failed. The codes are those of error CQEs from real cards.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Failure {
    pub syndrome: CqeSyndrome,
    vendor: u8,
    /// The hardware syndrome and its type.
    hardware: [u8; 2],
    reason: &'static str,
    fault: Option<DmaFault>,
}

impl Failure {
    pub const FLUSHED: Self = Self::new(CqeSyndrome::WR_FLUSH_ERR, 0xf9, [0x01, 0], "flushed");
    /// ASSUMED: that these codes, seen on an Ethernet queue, stand for a key's bounds.
    pub const OUT_OF_BOUNDS: Self =
        Self::new(CqeSyndrome::LOCAL_PROT_ERR, 0x53, [0x9d, 0], "the data lies outside its key");
    pub const HEADERS_NOT_INLINED: Self =
        Self::new(CqeSyndrome::LOCAL_LENGTH_ERR, 0x68, [0x60, 0x10], "too little is inlined");

    pub const fn new(
        syndrome: CqeSyndrome,
        vendor: u8,
        hardware: [u8; 2],
        reason: &'static str,
    ) -> Self {
        Self { syndrome, vendor, hardware, reason, fault: None }
    }

    /// ASSUMED: the vendor syndrome, for all but the inlined headers.
    pub const fn bad_length(reason: &'static str) -> Self {
        Self::new(CqeSyndrome::LOCAL_LENGTH_ERR, 0x68, [0, 0], reason)
    }

    /// ASSUMED: that every malformed WQE gives what a malformed UMR was seen to.
    pub const fn bad_wqe(reason: &'static str) -> Self {
        Self::new(CqeSyndrome::LOCAL_QP_OP_ERR, 0x68, [0x86, 0], reason)
    }

    /// ASSUMED: that a wrong domain or permission gives what a free key was seen to.
    pub const fn bad_key(reason: &'static str) -> Self {
        Self::new(CqeSyndrome::LOCAL_PROT_ERR, 0x52, [0x93, 0], reason)
    }

    /// ASSUMED: that a UMR which its key does not allow fails as verbs say that a bind does.
    pub const fn bad_binding(reason: &'static str) -> Self {
        Self::new(CqeSyndrome::MW_BIND_ERR, 0x78, [0, 0], reason)
    }

    pub const fn read_fault(fault: DmaFault) -> Self {
        let failure = Self::new(CqeSyndrome::LOCAL_PROT_ERR, 0x51, [0x02, 0], "a read faulted");
        Self { fault: Some(fault), ..failure }
    }

    pub const fn write_fault(fault: DmaFault) -> Self {
        let failure = Self::new(CqeSyndrome::LOCAL_PROT_ERR, 0x56, [0xa9, 0], "a write faulted");
        Self { fault: Some(fault), ..failure }
    }

    /// Turns the completion of a WQE into its error completion, and counts it.
    #[cold]
    pub fn report(self, stats: &mut Stats, cqe: &mut Cqe, opcode: CqeOpcode) {
        if self.syndrome != CqeSyndrome::WR_FLUSH_ERR {
            let (queue, index) = (cqe64::QPN.get(cqe), cqe64::WQE_COUNTER.get(cqe));
            tracing::debug!("WQE {index} of queue {queue:#x} fails: {}", self.reason);
        }
        if let Some(fault) = self.fault {
            stats.note_fault(fault, "serving a WQE");
        }
        stats.error_cqes += 1;
        cqe64::TIMESTAMP.set(cqe, 0u8);
        err_cqe::HW_ERR_SYND.set(cqe, self.hardware[0]);
        err_cqe::HW_SYND_TYPE.set(cqe, self.hardware[1]);
        err_cqe::VENDOR_ERR_SYND.set(cqe, self.vendor);
        err_cqe::SYNDROME.set(cqe, self.syndrome);
        cqe64::OPCODE.set(cqe, opcode);
        cqe64::SOLICITED.set(cqe, true);
    }
}
