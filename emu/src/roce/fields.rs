//! The context fields that QPs and DCTs share, and the checks on them.

use cxpmd_prm::{AtomicMode, PathMtu, RequesterScatter, ResponderScatter, Status, cmd_hca_cap};

use super::completion::{LONG_DATA, SHORT_DATA};
use crate::hca::Hca;
use crate::hca::command::{Outcome, Refusal, ensure, require};
use crate::hca::objects::Kind;
use crate::port::PORT_NUMBER;

/// ASSUMED: how many of its QPs a function keeps for itself. Real ones keep some too.
const RESERVED_QPS: u64 = 8;
const SYNDROME_TOO_MANY_QPS: u32 = 0x65b500;

pub(super) fn require_enabled(hca: &Hca) -> Outcome {
    require(hca.vport.roce_enabled, "roce_en is not set in the vport context")
}

/// QPs and DCTs come out of one allowance.
pub(super) fn check_qp_allowance(hca: &Hca) -> Outcome {
    let used = (hca.objects.count(Kind::Qp) + hca.objects.count(Kind::Dct)) as u64;
    let fits = used + RESERVED_QPS < hca.capabilities.limit(cmd_hca_cap::LOG_MAX_QP);
    ensure(fits, Status::BAD_RES_ERR, "the function may have no more QPs")
        .map_err(|refusal| refusal.with_syndrome(SYNDROME_TOO_MANY_QPS))
}

pub(super) fn check_port(port: u32, pkey_index: u32) -> Outcome {
    require(port == u32::from(PORT_NUMBER), "no such port")?;
    require(pkey_index == 0, "RoCE has only the default partition")
}

/// The path MTU in bytes: code 1 is 256, and each further code doubles it.
pub(super) fn mtu_of(code: u32) -> Outcome<usize> {
    require(PathMtu(code as u8).name().is_some(), "no such path MTU").map(|()| 128 << code)
}

/// The mode of a responder, unless it serves no atomic operations.
pub(super) fn atomic_mode(enabled: u32, mode: u32) -> Outcome<Option<AtomicMode>> {
    let is_known = AtomicMode(mode as u8).name().is_some();
    require(is_known || mode == 0, "the model's atomic operations have at most 8 bytes")?;
    Ok((enabled != 0 && is_known).then_some(AtomicMode(mode as u8)))
}

/// The most data that `cs_req` or `cs_res` lets the card scatter to a CQE of `cq`.
pub(super) fn inline_limit(hca: &Hca, code: u32, of_requester: bool, cq: u32) -> Outcome<usize> {
    let limit = match (of_requester, RequesterScatter(code as u8), ResponderScatter(code as u8)) {
        _ if code == 0 => return Ok(0),
        (true, RequesterScatter::UP_TO_32B, _) | (false, _, ResponderScatter::UP_TO_32B) => {
            SHORT_DATA
        }
        (true, RequesterScatter::UP_TO_64B, _) | (false, _, ResponderScatter::UP_TO_64B) => {
            LONG_DATA
        }
        _ => return Err(Refusal::bad_parameter("no such mode of scatter to CQE")),
    };
    let offered = hca.capabilities.has(cmd_hca_cap::SCTR_DATA_CQE);
    require(offered, "the function has no scatter to CQE")?;
    let fits = limit == SHORT_DATA || hca.objects.get(&hca.cqs, cq)?.has_long_entries();
    require(fits, "64 bytes of data need 128-byte CQEs").map(|()| limit)
}
