//! The registers of pause, priority flow control and trust.

use cxpmd_prm::{Bits, TrustState, pfcc_reg, qcam_reg, qpdpm_dscp_reg, qpdpm_reg, qpts_reg};

use super::Access;
use crate::hca::Hca;
use crate::hca::command::{Outcome, require};
use crate::port::priority::{FlowControl, PRIORITIES};

/// For sending and for receiving: the global pause bit, the PFC priorities, and the mask of the
/// priorities that a write changes.
const DIRECTIONS: [[Bits; 3]; 2] = [
    [pfcc_reg::PPTX, pfcc_reg::PFCTX, pfcc_reg::PRIO_MASK_TX],
    [pfcc_reg::PPRX, pfcc_reg::PFCRX, pfcc_reg::PRIO_MASK_RX],
];
/// These need `pfcc_mask`, which `PCAM` does not offer.
const PARTIAL_WRITES: [Bits; 5] = [
    pfcc_reg::PPAN_MASK_N,
    pfcc_reg::PPTX_MASK_N,
    pfcc_reg::PPRX_MASK_N,
    pfcc_reg::MINOR_STALL_MASK,
    pfcc_reg::CRITICAL_STALL_MASK,
];

pub(super) fn pfcc(hca: &mut Hca, access: &mut Access) -> Outcome {
    access.check_port(pfcc_reg::LOCAL_PORT)?;
    let settings = &mut hca.port.priorities;
    let mut both = [settings.sending, settings.receiving];
    access.finish()?;
    if access.writes {
        require(!hca.profile.pci.is_vf, "a VF cannot set the port's flow control")?;
        let whole = PARTIAL_WRITES.iter().all(|&mask| access.get(mask) == 0);
        require(whole, "this firmware has no pfcc_mask")?;
        for (control, fields) in both.iter_mut().zip(DIRECTIONS) {
            let [pause, wanted, mask] = fields.map(|field| access.get(field) as u8);
            let priorities = control.priorities & !mask | wanted & mask;
            // ASSUMED: that a card refuses this, and does not pick one of the two.
            require(pause == 0 || priorities == 0, "global pause and PFC exclude each other")?;
            *control = FlowControl { global_pause: pause != 0, priorities };
        }
        [settings.sending, settings.receiving] = both;
    }
    for (control, [pause, priorities, _]) in both.into_iter().zip(DIRECTIONS) {
        pause.set(access.data(), control.global_pause);
        priorities.set(access.data(), control.priorities);
    }
    pfcc_reg::APTX.set(access.data(), settings.sending.global_pause);
    pfcc_reg::APRX.set(access.data(), settings.receiving.global_pause);
    Ok(())
}

/// Says which optional registers there are: those of trust.
pub(super) fn qcam(_: &mut Hca, access: &mut Access) -> Outcome {
    access.finish_read_only()?;
    qcam_reg::QPTS.set(access.data(), true);
    qcam_reg::QPDPM.set(access.data(), true);
    Ok(())
}

pub(super) fn qpts(hca: &mut Hca, access: &mut Access) -> Outcome {
    access.check_port(qpts_reg::LOCAL_PORT)?;
    access.finish()?;
    if access.writes {
        let trust = TrustState(access.get(qpts_reg::TRUST_STATE) as u8);
        require(trust.name().is_some(), "a port trusts either PCP or DSCP")?;
        hca.port.priorities.trust = trust;
    }
    qpts_reg::TRUST_STATE.set(access.data(), hca.port.priorities.trust);
    Ok(())
}

pub(super) fn qpdpm(hca: &mut Hca, access: &mut Access) -> Outcome {
    access.check_port(qpdpm_reg::LOCAL_PORT)?;
    access.finish()?;
    let mut table = hca.port.priorities.of_dscp;
    for (dscp, priority) in table.iter_mut().enumerate() {
        let at = |field| qpdpm_reg::DSCP.at(dscp).field(field);
        if access.writes && access.get(at(qpdpm_dscp_reg::E)) != 0 {
            *priority = access.get(at(qpdpm_dscp_reg::PRIO)) as u8;
            require(usize::from(*priority) < PRIORITIES, "no such priority")?;
        }
        at(qpdpm_dscp_reg::PRIO).set(access.data(), *priority);
    }
    hca.port.priorities.of_dscp = table;
    Ok(())
}
