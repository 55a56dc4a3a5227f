//! Pause, priority flow control and the trust mode, which belong to the physical port.

use cxpmd_prm::{
    InlineMode, RegisterAccess, RegisterId, TrustState, cmd_hca_cap, pfcc_reg, qcam_reg, qpts_reg,
};

use super::admin::require_port;
use super::{Vport, vport_context};
use crate::error::{Error, ErrorKind, Result};
use crate::firmware::PORT;
use crate::resources::Function;

/// Link-level flow control. `rx` obeys the pause frames that arrive, and `tx` sends them.
#[doc(alias("rte_eth_fc_conf", "PFC"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowControl {
    /// Pause frames stop all traffic. With neither direction there is no flow control.
    Pause {
        /// Whether to stop sending when asked.
        rx: bool,
        /// Whether to ask when the port's buffer fills.
        tx: bool,
    },
    /// Priority flow control (PFC). Bit N stands for priority N.
    Priority {
        /// The priorities that stop when asked.
        rx: u8,
        /// The priorities that ask.
        tx: u8,
    },
}

/// Which field of a frame gives its priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trust {
    /// The priority of its VLAN tag.
    Pcp,
    /// Its IP header's DSCP, by the card's map. That starts as the DSCP divided by 8.
    Dscp,
}

/// Says whether PFC changed, so that the link must train again.
pub(super) fn set_flow_control(function: &Function, wanted: FlowControl) -> Result<bool> {
    let priorities = |setting| match setting {
        FlowControl::Pause { .. } => (0, 0),
        FlowControl::Priority { rx, tx } => (rx, tx),
    };
    let (rx, tx) = priorities(wanted);
    let changes_pfc = priorities(flow_control(function)?) != (rx, tx);
    let write = |fill: &dyn Fn(&mut [u8])| {
        let mut setting = [0; pfcc_reg::BYTES];
        pfcc_reg::LOCAL_PORT.set(&mut setting, PORT);
        fill(&mut setting);
        function.control.register(RegisterAccess::WRITE, RegisterId::PFCC, &setting).map(drop)
    };
    // The two exclude each other, and this write turns pause off.
    if changes_pfc {
        write(&|setting| {
            pfcc_reg::PRIO_MASK_RX.set(setting, u8::MAX);
            pfcc_reg::PRIO_MASK_TX.set(setting, u8::MAX);
            pfcc_reg::PFCRX.set(setting, rx);
            pfcc_reg::PFCTX.set(setting, tx);
        })?;
    }
    if (rx, tx) == (0, 0) {
        write(&|setting| {
            pfcc_reg::PPRX.set(setting, matches!(wanted, FlowControl::Pause { rx: true, .. }));
            pfcc_reg::PPTX.set(setting, matches!(wanted, FlowControl::Pause { tx: true, .. }));
        })?;
    }
    Ok(changes_pfc)
}

/// Whether the port runs priority flow control, as far as the function can tell.
pub(crate) fn has_pfc(function: &Function) -> Result<bool> {
    Ok(function.capabilities().owns_port()
        && matches!(flow_control(function)?, FlowControl::Priority { .. }))
}

pub(crate) fn trust(function: &Function) -> Result<Trust> {
    require_port(function, "the trust mode")?;
    read_trust(function).map(|trust| trust.unwrap_or(Trust::Pcp))
}

pub(crate) fn set_trust(vport: &Vport, wanted: Trust) -> Result<()> {
    let function = &vport.function;
    if trust(function)? == wanted {
        return Ok(());
    }
    if read_trust(function)?.is_none() {
        return Err(Error::Unsupported("this firmware trusts only the VLAN priority".into()));
    }
    vport.transport_domain.while_locked(|has_queues| {
        if has_queues && vport_context::inline_mode(function)? == InlineMode::L2 {
            let why =
                "this card's send queues depend on the trust mode; stop the port and drop them";
            return Err(Error::config(ErrorKind::Busy, why));
        }
        let mut setting = [0; qpts_reg::BYTES];
        qpts_reg::LOCAL_PORT.set(&mut setting, PORT);
        let state = if wanted == Trust::Dscp { TrustState::DSCP } else { TrustState::PCP };
        qpts_reg::TRUST_STATE.set(&mut setting, state);
        function.control.register(RegisterAccess::WRITE, RegisterId::QPTS, &setting).map(drop)
    })
}

pub(crate) fn flow_control(function: &Function) -> Result<FlowControl> {
    require_port(function, "flow control")?;
    let mut query = [0; pfcc_reg::BYTES];
    pfcc_reg::LOCAL_PORT.set(&mut query, PORT);
    let state = function.control.register(RegisterAccess::READ, RegisterId::PFCC, &query)?;
    Ok(match [pfcc_reg::PFCRX, pfcc_reg::PFCTX].map(|field| field.get(&state) as u8) {
        [0, 0] => FlowControl::Pause {
            rx: pfcc_reg::PPRX.is_set(&state),
            tx: pfcc_reg::PPTX.is_set(&state),
        },
        [rx, tx] => FlowControl::Priority { rx, tx },
    })
}

/// `None` if the function has no such register.
pub(crate) fn read_trust(function: &Function) -> Result<Option<Trust>> {
    let read = |id, query: &[u8]| function.control.register(RegisterAccess::READ, id, query);
    if !function.capabilities().general.has(cmd_hca_cap::QCAM_REG)
        || !qcam_reg::QPTS.is_set(&read(RegisterId::QCAM, &[0; qcam_reg::BYTES])?)
    {
        return Ok(None);
    }
    let mut query = [0; qpts_reg::BYTES];
    qpts_reg::LOCAL_PORT.set(&mut query, PORT);
    let state = TrustState::read(qpts_reg::TRUST_STATE, &read(RegisterId::QPTS, &query)?);
    Ok(Some(if state == TrustState::DSCP { Trust::Dscp } else { Trust::Pcp }))
}
