//! `ACCESS_REG`: the port's settings and counters, and a few of the firmware's own.

mod link;
mod module;
mod port_counters;
mod qos;

use cxpmd_prm::{
    Bits, Bytes, OPEN, Opcode, RegisterAccess, RegisterId, access_register_in, access_register_out,
    cmd_hca_cap, default_timeout, dtor_reg, mcam_reg, pcam_reg, pcam_regs_5000_to_507f, pmtu_reg,
};

use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, Refusal, require};
use crate::hca::dispatch::{Handler, Needs};
use crate::port::{MAX_MTU, MIN_MTU, PORT_NUMBER};

const DATA_OFFSET: usize = access_register_in::REGISTER_DATA.offset;
/// The multiplier of a timeout that is given in seconds.
const SECONDS: u8 = 1;

pub(super) const COMMANDS: &[Handler] = &[(Opcode::ACCESS_REG, Needs::BootPages, access)];

/// Reads or writes one register.
type Register = fn(&mut Hca, &mut Access) -> Outcome;

/// Each register, with the general capability that it needs.
const REGISTERS: &[(RegisterId, Option<Bits>, Register)] = &[
    (RegisterId::HOST_ENDIANNESS, None, host_endianness),
    (RegisterId::NODE_DESC, None, node_description),
    (RegisterId::PMTU, None, pmtu),
    (RegisterId::PAOS, None, link::paos),
    (RegisterId::PTYS, None, link::ptys),
    (RegisterId::PPLM, Some(cmd_hca_cap::PCAM_REG), link::pplm),
    (RegisterId::PPCNT, None, port_counters::ppcnt),
    (RegisterId::PFCC, None, qos::pfcc),
    (RegisterId::QCAM, Some(cmd_hca_cap::QCAM_REG), qos::qcam),
    (RegisterId::QPTS, Some(cmd_hca_cap::QCAM_REG), qos::qpts),
    (RegisterId::QPDPM, Some(cmd_hca_cap::QCAM_REG), qos::qpdpm),
    (RegisterId::PMLP, None, module::pmlp),
    (RegisterId::MCIA, None, module::mcia),
    (RegisterId::PDDR, None, module::pddr),
    (RegisterId::MPEIN, Some(cmd_hca_cap::MCAM_REG), module::mpein),
    (RegisterId::DTOR, Some(cmd_hca_cap::DTOR), dtor),
    (RegisterId::PCAM, Some(cmd_hca_cap::PCAM_REG), pcam),
    (RegisterId::MCAM, Some(cmd_hca_cap::MCAM_REG), mcam),
];

/// An `ACCESS_REG` command, whose fields are read by their offsets in the register.
struct Access<'a, 'b> {
    command: &'a mut Command<'b>,
    writes: bool,
}

impl Access<'_, '_> {
    fn get(&mut self, field: Bits) -> u64 {
        self.command.get(Bits::new(DATA_OFFSET + field.offset, field.width))
    }

    /// Accepts the rest of the register: drivers write back what they have read.
    fn finish(&mut self) -> Outcome {
        self.command.bytes(Bytes::new(DATA_OFFSET, OPEN));
        self.command.finish()
    }

    fn finish_read_only(&mut self) -> Outcome {
        require(!self.writes, "the register cannot be written")?;
        self.finish()
    }

    fn check_port(&mut self, local_port: Bits) -> Outcome {
        require(self.get(local_port) == u64::from(PORT_NUMBER), "local_port must be 1")?;
        local_port.set(self.data(), PORT_NUMBER);
        Ok(())
    }

    fn data(&mut self) -> &mut [u8] {
        access_register_out::REGISTER_DATA.bytes().of_mut(self.command.output)
    }
}

fn access(hca: &mut Hca, command: &mut Command) -> Outcome {
    let mode = RegisterAccess(command.op_mod());
    require(mode.name().is_some(), "a register is either read or written")?;
    let id = RegisterId(command.get(access_register_in::REGISTER_ID) as u16);
    let offered = |needs: Option<Bits>| needs.is_none_or(|field| hca.capabilities.has(field));
    let register = REGISTERS.iter().find(|register| register.0 == id && offered(register.1));
    let (_, _, run) =
        register.ok_or_else(|| Refusal::bad_parameter("no such register").about(id))?;
    run(hca, &mut Access { command, writes: mode == RegisterAccess::WRITE })
        .map_err(|refusal| refusal.about(id))
}

/// It concerns only the byte order of atomic operations.
fn host_endianness(_: &mut Hca, access: &mut Access) -> Outcome {
    access.finish()
}

fn node_description(hca: &mut Hca, access: &mut Access) -> Outcome {
    access.finish_read_only()?;
    Bytes::new(0, OPEN).set(access.data(), hca.profile.board_id.as_bytes());
    Ok(())
}

fn pmtu(hca: &mut Hca, access: &mut Access) -> Outcome {
    access.check_port(pmtu_reg::LOCAL_PORT)?;
    let mtu = access.get(pmtu_reg::ADMIN_MTU) as usize;
    access.finish()?;
    require(!access.writes || (MIN_MTU..=MAX_MTU).contains(&mtu), "the MTU is out of range")?;
    if access.writes {
        hca.port.mtu = mtu;
    }
    pmtu_reg::MAX_MTU.set(access.data(), MAX_MTU as u64);
    pmtu_reg::ADMIN_MTU.set(access.data(), hca.port.mtu as u64);
    pmtu_reg::OPER_MTU.set(access.data(), hca.port.mtu as u64);
    Ok(())
}

/// The values are a ConnectX-6 Dx's. ASSUMED: zero, which means the driver's default, for the rest.
fn dtor(_: &mut Hca, access: &mut Access) -> Outcome {
    access.finish_read_only()?;
    for (timeout, seconds) in [
        (dtor_reg::PCIE_TOGGLE_TO, 2u32),
        (dtor_reg::FW_RESET_TO, 60),
        (dtor_reg::FLUSH_ON_ERR_TO, 2),
        (dtor_reg::TEAR_DOWN_TO, 10),
        (dtor_reg::RECLAIM_PAGES_TO, 5),
        (dtor_reg::RECLAIM_VFS_PAGES_TO, 120),
    ] {
        timeout.field(default_timeout::TO_MULTIPLIER).set(access.data(), SECONDS);
        timeout.field(default_timeout::TO_VALUE).set(access.data(), seconds);
    }
    Ok(())
}

/// Says which optional port registers and features there are. A VF has none of the registers.
fn pcam(hca: &mut Hca, access: &mut Access) -> Outcome {
    access.finish_read_only()?;
    let counters = pcam_reg::REGS_5000_TO_507F.field(pcam_regs_5000_to_507f::PPCNT);
    counters.set(access.data(), !hca.profile.pci.is_vf);
    link::announce(hca, access.data());
    Ok(())
}

/// Says which optional management registers and features there are: only the slot's power.
fn mcam(hca: &mut Hca, access: &mut Access) -> Outcome {
    let group = access.get(mcam_reg::ACCESS_REG_GROUP);
    mcam_reg::ACCESS_REG_GROUP.set(access.data(), group);
    mcam_reg::PCI_STATUS_AND_POWER.set(access.data(), !hca.profile.pci.is_vf);
    access.finish_read_only()
}
