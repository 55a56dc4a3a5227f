//! The tunnels that the card's parser knows, and the UDP ports on which it takes them for VXLAN.

use std::collections::BTreeSet;

use cxpmd_prm::{
    DEFAULT_VXLAN_UDP_PORTS, GENEVE_UDP_PORT, Opcode, Status, VXLAN_UDP_PORT,
    add_vxlan_udp_dport_in, per_protocol_networking_offload_caps as offloads,
};
use etherparse::{EtherType, IpNumber};

use crate::hca::Hca;
use crate::hca::capabilities::Capabilities;
use crate::hca::command::{Command, Outcome, ensure};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::port::headers::{ETHERNET_LEN, Headers, Ip, UDP_LEN, be16};

/// Transparent Ethernet bridging: what GRE and GENEVE call an Ethernet frame.
const BRIDGED: EtherType = EtherType(0x6558);
/// That of VXLAN, and that of GENEVE without options.
const UDP_TUNNEL_LEN: usize = 8;
/// The flags of GRE's first byte. Each adds a word to the header, in this order.
pub(super) const GRE_CHECKSUM: u8 = 0x80;
pub(super) const GRE_KEY: u8 = 0x20;
pub(super) const GRE_SEQUENCE: u8 = 0x10;
const WORD: usize = 4;

pub(super) const COMMANDS: &[HandlerWith<Parser>] = &[
    (Opcode::ADD_VXLAN_UDP_DPORT, Needs::Ethernet, |parser, hca, command| {
        let (port, ports) = (read_port(hca, command)?, &mut parser.vxlan_ports);
        let most = match hca.capabilities.ethernet(offloads::MAX_VXLAN_UDP_PORTS) {
            0 => DEFAULT_VXLAN_UDP_PORTS,
            stated => stated as usize,
        };
        ensure(!ports.contains(&port), Status::BAD_RES_STATE_ERR, "VXLAN has that port already")?;
        let further = ports.iter().chain([&port]).filter(|&&it| it != VXLAN_UDP_PORT).count();
        ensure(further < most, Status::LIM_ERR, "VXLAN may have no more ports")?;
        ports.insert(port);
        Ok(())
    }),
    (Opcode::DELETE_VXLAN_UDP_DPORT, Needs::Ethernet, |parser, hca, command| {
        let was_added = parser.vxlan_ports.remove(&read_port(hca, command)?);
        ensure(was_added, Status::BAD_RES_ERR, "VXLAN was not given that port")
    }),
];

/// ASSUMED: a VF is refused both commands, which Linux sends only from a PF.
fn read_port(hca: &Hca, command: &mut Command) -> Outcome<u16> {
    let offered = hca.capabilities.ethernet(offloads::TUNNEL_STATELESS_VXLAN) != 0;
    let reason = "the function cannot choose VXLAN's ports";
    ensure(offered && !hca.profile.pci.is_vf, Status::BAD_OP_ERR, reason)?;
    Ok(command.only(add_vxlan_udp_dport_in::VXLAN_UDP_PORT)? as u16)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TunnelKind {
    Vxlan,
    Geneve,
    Gre,
    IpInIp,
}

#[derive(Clone, Copy)]
pub(super) struct Tunnel {
    pub kind: TunnelKind,
    /// Where its own header starts.
    pub start: usize,
    pub inner: Headers,
}

/// All that the parser finds in a frame. It looks into one tunnel, and no deeper.
#[derive(Clone, Copy)]
pub(super) struct Parsed {
    pub outer: Headers,
    pub tunnel: Option<Tunnel>,
}

#[derive(Default)]
pub(super) struct Parser {
    /// Those that a driver has added. The standard port counts whether it is among them or not.
    vxlan_ports: BTreeSet<u16>,
}

impl Parser {
    #[inline(always)]
    pub fn parse(&self, capabilities: &Capabilities, frame: &[u8]) -> Parsed {
        // Built in place, since a copy of fields that were just written stalls the CPU.
        let mut parsed = Parsed { outer: Headers::parse(frame), tunnel: None };
        if let Some(ip) = &parsed.outer.ip
            && let Some(kind) = self.kind_of(frame, ip)
        {
            parsed.tunnel = Tunnel::parse(capabilities, kind, frame, ip);
        }
        parsed
    }

    #[inline]
    fn kind_of(&self, frame: &[u8], ip: &Ip) -> Option<TunnelKind> {
        match (ip.protocol, ip.ports(frame)[1]) {
            _ if ip.is_fragment => None,
            (IpNumber::UDP, port) if port == VXLAN_UDP_PORT || self.vxlan_ports.contains(&port) => {
                Some(TunnelKind::Vxlan)
            }
            (IpNumber::UDP, GENEVE_UDP_PORT) => Some(TunnelKind::Geneve),
            (IpNumber::GRE, _) => Some(TunnelKind::Gre),
            (IpNumber::IPV4 | IpNumber::IPV6, _) => Some(TunnelKind::IpInIp),
            _ => None,
        }
    }
}

impl Tunnel {
    /// ASSUMED: a card looks at neither VXLAN's flags nor the version of GENEVE or GRE.
    #[inline(never)]
    fn parse(capabilities: &Capabilities, kind: TunnelKind, frame: &[u8], ip: &Ip) -> Option<Self> {
        let start = ip.payload + if ip.protocol == IpNumber::UDP { UDP_LEN } else { 0 };
        let (first, named) = (*frame.get(start)?, EtherType(be16(frame, start + 2)));
        let (capability, len, carried) = match kind {
            TunnelKind::Vxlan => (offloads::TUNNEL_STATELESS_VXLAN, UDP_TUNNEL_LEN, BRIDGED),
            TunnelKind::Geneve => {
                let options = usize::from(first & 0x3f) * WORD;
                (offloads::TUNNEL_STATELESS_GENEVE_RX, UDP_TUNNEL_LEN + options, named)
            }
            TunnelKind::Gre => {
                let words = 1 + (first & (GRE_CHECKSUM | GRE_KEY | GRE_SEQUENCE)).count_ones();
                (offloads::TUNNEL_STATELESS_GRE, words as usize * WORD, named)
            }
            TunnelKind::IpInIp => {
                let is_v6 = ip.protocol == IpNumber::IPV6;
                let carried = if is_v6 { EtherType::IPV6 } else { EtherType::IPV4 };
                (offloads::TUNNEL_STATELESS_IP_OVER_IP, 0, carried)
            }
        };
        let payload = start + len;
        let inner = match carried {
            _ if capabilities.ethernet(capability) == 0 || payload > frame.len() => return None,
            BRIDGED if payload + ETHERNET_LEN > frame.len() => return None,
            BRIDGED => Headers::of_ethernet(frame, payload),
            _ => Headers::of_network(frame, payload, carried),
        };
        Some(Self { kind, start, inner })
    }

    /// GRE's key, if it has one.
    pub fn gre_key_at(&self, frame: &[u8]) -> Option<usize> {
        let flags = frame[self.start];
        let words = 1 + usize::from(flags & GRE_CHECKSUM != 0);
        (flags & GRE_KEY != 0).then_some(self.start + words * WORD)
    }
}
