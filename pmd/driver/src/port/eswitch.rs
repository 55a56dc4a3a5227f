//! Where a function stands in the card's e-switch, as `mlx5dv_query_port` tells it.

use cxpmd_prm::{
    CapabilityType, Opcode, VportNumber, cmd_hca_cap, esw_vport_context, flow_table_eswitch_cap,
    flow_table_prop_layout, query_esw_vport_context_in, query_esw_vport_context_out,
    query_hca_cap_in,
};

use crate::error::{Error, Result};
use crate::firmware::Command;
use crate::firmware::capabilities::{Page, Which};
use crate::resources::Function;

/// A vport's place in the e-switch. Each part is there only if the device gives it.
#[doc(alias = "mlx5dv_port")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortQuery {
    /// Its number. A VF is not told its own.
    pub vport: Option<u16>,
    /// The VHCA id of the function behind it. The uplink has none.
    pub vport_vhca_id: Option<u16>,
    /// The VHCA id of the e-switch's owner.
    pub esw_owner_vhca_id: Option<u16>,
    /// The address that software steering sends its received frames to.
    pub vport_steering_icm_rx: Option<u64>,
    /// The address that software steering sends its sent frames to.
    pub vport_steering_icm_tx: Option<u64>,
    /// The value and the mask that mark its frames in metadata register C0. Whoever manages the
    /// e-switch makes them up, and cxpmd does not manage it, so there are none today.
    pub reg_c0: Option<(u32, u32)>,
}

impl PortQuery {
    /// The number of the vport that stands for the physical port.
    pub const UPLINK: u16 = VportNumber::UPLINK.0;
}

/// The function's own vport.
pub(crate) fn query_port(function: &Function) -> Result<PortQuery> {
    if owns_eswitch(function) {
        return query_vport(function, VportNumber::PF.0);
    }
    Ok(PortQuery { vport_vhca_id: Some(vhca_id(function)), ..PortQuery::default() })
}

/// For the e-switch's owner, any vport: 0 is the PF, and VFs count from 1.
pub(crate) fn query_vport(function: &Function, vport: u16) -> Result<PortQuery> {
    if !owns_eswitch(function) {
        let name = function.name();
        let fault = format!("{name} does not own the e-switch, so it can query only its own port");
        return Err(Error::Unsupported(fault));
    }
    let vport_vhca_id = match VportNumber(vport) {
        VportNumber::UPLINK => None,
        VportNumber::PF => Some(vhca_id(function)),
        _ => Some(vhca_id_of(function, vport).map_err(|error| error.for_vport(vport))?),
    };
    let [rx, tx] = steering_addresses(function, vport)?.map(|icm| (icm != 0).then_some(icm));
    Ok(PortQuery {
        vport: Some(vport),
        vport_vhca_id,
        esw_owner_vhca_id: Some(vhca_id(function)),
        vport_steering_icm_rx: rx,
        vport_steering_icm_tx: tx,
        reg_c0: None,
    })
}

fn owns_eswitch(function: &Function) -> bool {
    function.capabilities().general.has(cmd_hca_cap::ESWITCH_MANAGER)
}

fn vhca_id(function: &Function) -> u16 {
    function.capabilities().general.get(cmd_hca_cap::VHCA_ID) as u16
}

fn vhca_id_of(function: &Function, vport: u16) -> Result<u16> {
    let query = Page::query(CapabilityType::GENERAL, Which::Current)
        .with(query_hca_cap_in::OTHER_FUNCTION, true)
        .with(query_hca_cap_in::FUNCTION_ID, vport);
    let caps = Page::from_reply(&function.control.execute(query)?);
    Ok(caps.get(cmd_hca_cap::VHCA_ID) as u16)
}

/// Zeros where the firmware does not let software steer.
fn steering_addresses(function: &Function, vport: u16) -> Result<[u64; 2]> {
    use flow_table_eswitch_cap as table;
    let control = &function.control;
    let query = Page::query(CapabilityType::ESWITCH_FLOW_TABLE, Which::Current);
    let caps = Page::from_reply(&control.execute(query)?);
    let offers = |field| caps.has(table::FLOW_TABLE_PROPERTIES_NIC_ESW_FDB.field(field));
    if !offers(flow_table_prop_layout::SW_OWNER) && !offers(flow_table_prop_layout::SW_OWNER_V2) {
        return Ok([0; 2]);
    }
    if vport == PortQuery::UPLINK {
        let fields =
            [table::SW_STEERING_UPLINK_ICM_ADDRESS_RX, table::SW_STEERING_UPLINK_ICM_ADDRESS_TX];
        return Ok(fields.map(|field| caps.get64(field)));
    }
    let query = Command::new(Opcode::QUERY_ESW_VPORT_CONTEXT, query_esw_vport_context_in::BYTES)
        .with(query_esw_vport_context_in::OTHER_VPORT, true)
        .with(query_esw_vport_context_in::VPORT_NUMBER, vport);
    let reply = control.execute(query.reply(query_esw_vport_context_out::BYTES))?;
    let fields = [
        esw_vport_context::SW_STEERING_VPORT_ICM_ADDRESS_RX,
        esw_vport_context::SW_STEERING_VPORT_ICM_ADDRESS_TX,
    ];
    Ok(fields.map(|field| field.get(query_esw_vport_context_out::ESW_VPORT_CONTEXT.of(&reply))))
}
