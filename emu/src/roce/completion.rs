//! RDMA's CQEs: their error syndromes, the queue counters for those, and scatter to CQE.

use cxpmd_prm::{Bits, CqeFormat, CqeOpcode, CqeSyndrome, cqe64, query_q_counter_out as counter};

use crate::hca::clock::Clock;
use crate::hca::cqe::{Cqe, Failure};
use crate::hca::{Hca, cq};
use crate::host::Host;

/// The user index that asks for CQE version 0.
const NO_USER_INDEX: u32 = 0xff_ffff;
/// The most data that is scattered to a 64-byte CQE, and to the first half of a 128-byte one.
pub(super) const SHORT_DATA: usize = 32;
pub(super) const LONG_DATA: usize = 64;

const fn reported(syndrome: CqeSyndrome, vendor: u8, reason: &'static str) -> Failure {
    Failure::new(syndrome, vendor, [0, 0], reason)
}

pub(super) const REMOTE_INVALID_REQUEST: Failure =
    reported(CqeSyndrome::REMOTE_INVAL_REQ_ERR, 0x8a, "the peer finds the request invalid");
pub(super) const REMOTE_ACCESS: Failure =
    reported(CqeSyndrome::REMOTE_ACCESS_ERR, 0x88, "the peer refuses the key or the range");
pub(super) const REMOTE_OPERATION: Failure =
    reported(CqeSyndrome::REMOTE_OP_ERR, 0x89, "the peer could not carry it out");
pub(super) const RETRIES_EXCEEDED: Failure =
    reported(CqeSyndrome::TRANSPORT_RETRY_EXC_ERR, 0x81, "the peer does not answer");
pub(super) const RNR_RETRIES_EXCEEDED: Failure =
    reported(CqeSyndrome::RNR_RETRY_EXC_ERR, 0x87, "the peer has no receive posted");
/// ASSUMED: the vendor syndromes of a bad response and of a message that its sender gave up.
pub(super) const BAD_RESPONSE: Failure =
    reported(CqeSyndrome::BAD_RESP_ERR, 0, "the answer does not fit the request");
pub(super) const ABORTED: Failure =
    reported(CqeSyndrome::REMOTE_ABORTED_ERR, 0, "the sender gave the message up");

/// Writes the CQEs of one side of a QP or DCT.
#[derive(Clone, Copy, Default)]
pub(super) struct CqeWriter {
    pub number: u32,
    pub user_index: u32,
    pub cq: u32,
    pub counter_set: u32,
    pub clock: Clock,
    /// The most data that goes into a completion in place of the WQE's buffers.
    pub inline_limit: usize,
    /// A DCT's CQEs use their first 32 bytes for other fields, so data goes only to 128-byte CQEs.
    pub lacks_short_format: bool,
}

impl CqeWriter {
    /// The CQE of a WQE, with only the fields that every CQE has. `srq` is the WQE's SRQ, or zero.
    #[inline]
    pub fn begin(&self, wqe_counter: u16, srq: u32) -> Cqe {
        let mut cqe = [0; cqe64::BYTES];
        cqe64::SRQN
            .set(&mut cqe, if self.user_index == NO_USER_INDEX { srq } else { self.user_index });
        cqe64::QPN.set(&mut cqe, self.number);
        cqe64::WQE_COUNTER.set(&mut cqe, wqe_counter);
        cqe
    }

    pub fn takes_inline(&self, len: usize) -> bool {
        (1..=self.inline_limit).contains(&len)
    }

    /// Writes a successful CQE, with `inline` scattered to it.
    #[inline]
    pub fn succeed(&self, hca: &mut Hca, host: &mut dyn Host, cqe: &mut Cqe, inline: &[u8]) {
        cqe64::TIMESTAMP.set(cqe, self.clock.read(hca, hca.now));
        if !inline.is_empty() {
            hca.stats.cqes_with_data += 1;
            if inline.len() > SHORT_DATA || self.lacks_short_format {
                return cq::complete_with_data(hca, host, self.cq, cqe, inline);
            }
            cqe[..inline.len()].copy_from_slice(inline);
            cqe64::FORMAT.set(cqe, CqeFormat::INLINE_DATA32_SEG);
        }
        cq::complete(hca, host, self.cq, cqe);
    }

    #[cold]
    pub fn fail(
        &self,
        hca: &mut Hca,
        host: &mut dyn Host,
        cqe: &mut Cqe,
        side: CqeOpcode,
        failure: Failure,
    ) {
        let counters = match side {
            CqeOpcode::REQ_ERR => [Some(counter::REQ_CQE_ERROR), of_requester(failure.syndrome)],
            _ => [Some(counter::RESP_CQE_ERROR), of_responder(failure.syndrome)],
        };
        counters.into_iter().flatten().for_each(|counter| hca.count(self.counter_set, counter));
        failure.report(&mut hca.stats, cqe, side);
        cq::complete(hca, host, self.cq, cqe);
    }
}

fn of_requester(syndrome: CqeSyndrome) -> Option<Bits> {
    Some(match syndrome {
        CqeSyndrome::LOCAL_LENGTH_ERR => counter::REQ_LOCAL_LENGTH_ERROR,
        CqeSyndrome::LOCAL_QP_OP_ERR => counter::LOCAL_OPERATION_ERROR,
        CqeSyndrome::LOCAL_PROT_ERR => counter::REQ_LOCAL_PROTECTION,
        CqeSyndrome::WR_FLUSH_ERR => counter::REQ_CQE_FLUSH_ERROR,
        CqeSyndrome::MW_BIND_ERR => counter::REQ_MW_BINDING,
        CqeSyndrome::BAD_RESP_ERR => counter::REQ_BAD_RESPONSE,
        CqeSyndrome::REMOTE_INVAL_REQ_ERR => counter::REQ_REMOTE_INVALID_REQUEST,
        CqeSyndrome::REMOTE_ACCESS_ERR => counter::REQ_REMOTE_ACCESS_ERRORS,
        CqeSyndrome::REMOTE_OP_ERR => counter::REQ_REMOTE_OPERATION_ERRORS,
        CqeSyndrome::TRANSPORT_RETRY_EXC_ERR => counter::REQ_TRANSPORT_RETRIES_EXCEEDED,
        CqeSyndrome::RNR_RETRY_EXC_ERR => counter::REQ_RNR_RETRIES_EXCEEDED,
        _ => return None,
    })
}

fn of_responder(syndrome: CqeSyndrome) -> Option<Bits> {
    Some(match syndrome {
        CqeSyndrome::LOCAL_LENGTH_ERR => counter::RESP_LOCAL_LENGTH_ERROR,
        CqeSyndrome::LOCAL_QP_OP_ERR => counter::RESP_LOCAL_QP_ERROR,
        CqeSyndrome::LOCAL_PROT_ERR => counter::RESP_LOCAL_PROTECTION,
        CqeSyndrome::WR_FLUSH_ERR => counter::RESP_CQE_FLUSH_ERROR,
        _ => return None,
    })
}
