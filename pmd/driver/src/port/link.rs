//! The physical port: its state, speed and MTU.

use std::thread;
use std::time::{Duration, Instant};

use cxpmd_prm::{
    Opcode, PortStatus, RegisterAccess, RegisterId, VportState, paos_reg, pmtu_reg, ptys_reg,
    query_vport_state_in, query_vport_state_out,
};

use crate::error::{Error, Result};
use crate::firmware::{Command, PORT};
use crate::resources::Function;

/// The card's MTUs count the frame check sequence.
pub(crate) const FCS_LEN: usize = 4;
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
const PROTOCOL_ETHERNET: u8 = 1 << 2;

/// Speeds in Mbit/s, each with the bits of `ext_eth_proto_oper` and of `eth_proto_oper` that
/// stand for it.
const SPEEDS: [(u32, &[u32], &[u32]); 13] = [
    (100, &[0], &[24]),
    (1000, &[1], &[0, 1, 25]),
    (5000, &[3], &[]),
    (10_000, &[4], &[2, 3, 4, 12, 13, 14, 26]),
    (20_000, &[], &[5]),
    (25_000, &[6], &[27, 28, 29]),
    (40_000, &[5], &[6, 7, 15, 16]),
    (50_000, &[7, 8], &[18, 30, 31]),
    (56_000, &[], &[8]),
    (100_000, &[9, 10, 11], &[20, 21, 22, 23]),
    (200_000, &[12, 13], &[]),
    (400_000, &[15, 16], &[]),
    (800_000, &[19], &[]),
];

/// The state of a link.
#[doc(alias = "rte_eth_link")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// Whether frames can pass.
    pub up: bool,
    /// The speed in Mbit/s, while it is up in a mode that cxpmd knows.
    pub speed_mbps: Option<u32>,
}

impl Link {
    /// How long a link may take to come up. It is what DPDK allows.
    pub const TRAINING_TIME: Duration = Duration::from_secs(9);
}

/// Waits until the link is up or `limit` has passed, and returns its state then.
pub(crate) fn wait(function: &Function, limit: Duration) -> Result<Link> {
    let (start, mut link) = (Instant::now(), query(function)?);
    if !link.up && !limit.is_zero() {
        tracing::info!("waiting for the link of {} to come up", function.name());
    }
    while !link.up && start.elapsed() < limit {
        thread::sleep(CHECK_INTERVAL.min(limit.saturating_sub(start.elapsed())));
        link = query(function)?;
    }
    Ok(link)
}

pub(crate) fn query(function: &Function) -> Result<Link> {
    let query = Command::new(Opcode::QUERY_VPORT_STATE, query_vport_state_in::BYTES);
    let reply = function.control.execute(query)?;
    let up = VportState::read(query_vport_state_out::STATE, &reply) == VportState::UP;
    let speed_mbps = if up { speed(function)? } else { None };
    Ok(Link { up, speed_mbps })
}

fn speed(function: &Function) -> Result<Option<u32>> {
    let mut query = [0; ptys_reg::BYTES];
    ptys_reg::LOCAL_PORT.set(&mut query, PORT);
    ptys_reg::PROTO_MASK.set(&mut query, PROTOCOL_ETHERNET);
    let modes = function.control.register(RegisterAccess::READ, RegisterId::PTYS, &query)?;
    let is_extended = ptys_reg::EXT_ETH_PROTO_CAPABILITY.is_set(&modes);
    let field = if is_extended { ptys_reg::EXT_ETH_PROTO_OPER } else { ptys_reg::ETH_PROTO_OPER };
    let active = field.get(&modes);
    let found = SPEEDS.iter().find(|(_, extended, legacy)| {
        let bits = if is_extended { extended } else { legacy };
        bits.iter().any(|bit| active & 1 << bit != 0)
    });
    Ok(found.map(|speed| speed.0))
}

/// Sets the port administratively up, where that is this function's to do.
pub(super) fn bring_up(function: &Function) -> Result<()> {
    if function.capabilities().owns_port() { set_status(function, PortStatus::UP) } else { Ok(()) }
}

pub(super) fn set_status(function: &Function, status: PortStatus) -> Result<()> {
    let mut state = [0; paos_reg::BYTES];
    paos_reg::LOCAL_PORT.set(&mut state, PORT);
    paos_reg::ADMIN_STATUS.set(&mut state, status);
    paos_reg::ASE.set(&mut state, true);
    function.control.register(RegisterAccess::WRITE, RegisterId::PAOS, &state).map(drop)
}

/// An error if `frame_len` is above the card's maximum. Otherwise it returns the port's current
/// MTU.
pub(crate) fn check_max_frame_len(function: &Function, frame_len: usize) -> Result<u64> {
    let mut query = [0; pmtu_reg::BYTES];
    pmtu_reg::LOCAL_PORT.set(&mut query, PORT);
    let state = function.control.register(RegisterAccess::READ, RegisterId::PMTU, &query)?;
    let (wanted, most) = ((frame_len + FCS_LEN) as u64, pmtu_reg::MAX_MTU.get(&state));
    if wanted > most {
        return Err(Error::Config(format!(
            "frames of {wanted} bytes, with a VLAN tag and check sequence, are longer than the \
             {most} that the card takes"
        )));
    }
    Ok(pmtu_reg::OPER_MTU.get(&state))
}

/// Sets the physical port's MTU. A VF cannot, and only warns if its PF's is too low.
pub(super) fn set_max_frame_len(function: &Function, frame_len: usize) -> Result<()> {
    let (wanted, current) =
        ((frame_len + FCS_LEN) as u64, check_max_frame_len(function, frame_len)?);
    if function.capabilities().owns_port() {
        let mut setting = [0; pmtu_reg::BYTES];
        pmtu_reg::LOCAL_PORT.set(&mut setting, PORT);
        pmtu_reg::ADMIN_MTU.set(&mut setting, wanted);
        function.control.register(RegisterAccess::WRITE, RegisterId::PMTU, &setting)?;
    } else if wanted > current {
        tracing::warn!(
            "the physical port passes frames of only {current} bytes: raise the PF's MTU"
        );
    }
    Ok(())
}
