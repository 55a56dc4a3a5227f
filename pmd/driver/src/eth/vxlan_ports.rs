//! The UDP ports on which the card parses VXLAN, beside the standard one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd_prm::{
    GENEVE_UDP_PORT, Opcode, VXLAN_UDP_PORT, add_vxlan_udp_dport_in, delete_vxlan_udp_dport_in,
};

use crate::control::{Control, Object, ObjectBuilder};
use crate::error::{Error, Result};
use crate::firmware::{Command, Limits};

/// The ports that the card has been given.
#[derive(Default)]
pub(super) struct VxlanPorts {
    added: BTreeMap<u16, Arc<Object>>,
    pub known: Arc<KnownPorts>,
}

/// The same, for send queues to read without a lock. A free place has 0.
#[derive(Default)]
pub(super) struct KnownPorts([AtomicU16; Limits::MAX_VXLAN_PORTS]);

impl KnownPorts {
    #[inline]
    pub fn has(&self, port: u16) -> bool {
        port == VXLAN_UDP_PORT || (port != 0 && self.0.iter().any(|it| it.load(Relaxed) == port))
    }

    fn replace(&self, old: u16, new: u16) {
        self.0.iter().find(|it| it.load(Relaxed) == old).inspect(|it| it.store(new, Relaxed));
    }
}

impl VxlanPorts {
    pub fn check(ports: &BTreeSet<u16>, limits: &Limits) -> Result<()> {
        let (count, most) = (further(ports).count(), limits.max_vxlan_ports);
        if let Some(port) = [0, GENEVE_UDP_PORT].iter().find(|port| ports.contains(port)) {
            Err(Error::Config(format!("UDP port {port} cannot be VXLAN's")))
        } else if count > 0 && most == 0 {
            let why = "the function cannot choose VXLAN's ports: that takes tunnel_stateless_vxlan \
                       and vport_group_manager, which a VF lacks";
            Err(Error::Unsupported(why.into()))
        } else if count > most {
            Err(Error::Config(format!(
                "VXLAN was given {count} ports beside {VXLAN_UDP_PORT}, and this card takes {most}"
            )))
        } else {
            Ok(())
        }
    }

    /// Gives the card these ports and no others. It has room for few, so the others go first.
    pub fn set(&mut self, control: &Control, ports: &BTreeSet<u16>) -> Result<()> {
        for (port, _object) in self.added.extract_if(.., |port, _| !ports.contains(port)) {
            self.known.replace(port, 0);
        }
        for port in Vec::from_iter(further(ports).filter(|port| !self.added.contains_key(port))) {
            let add = Command::new(Opcode::ADD_VXLAN_UDP_DPORT, add_vxlan_udp_dport_in::BYTES)
                .with(add_vxlan_udp_dport_in::VXLAN_UDP_PORT, port);
            let delete =
                Command::new(Opcode::DELETE_VXLAN_UDP_DPORT, delete_vxlan_udp_dport_in::BYTES)
                    .with(delete_vxlan_udp_dport_in::VXLAN_UDP_PORT, port);
            self.added.insert(port, ObjectBuilder::new(add, delete).create(control)?);
            self.known.replace(0, port);
        }
        Ok(())
    }
}

pub(super) fn further(ports: &BTreeSet<u16>) -> impl Iterator<Item = u16> {
    ports.iter().copied().filter(|&port| port != VXLAN_UDP_PORT)
}
