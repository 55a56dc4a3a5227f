//! Tunnels: their headers, and what the card has found inside those that it received.

use std::fmt;

use super::datagram::{Datagram, Fields, IPV4, IPV6, UDP, UDP_LEN};
use super::{Checksum, Frame, Packet, PacketType};
use crate::raw::flag;

const GRE: u8 = 47;
const IPV4_IN_IP: u8 = 4;
const IPV6_IN_IP: u8 = 41;
const GENEVE_PORT: u16 = 6081;
/// What GRE and GENEVE call an Ethernet frame.
pub(super) const BRIDGED: u16 = 0x6558;
/// UDP's header with that of VXLAN, or that of GENEVE without options.
pub(super) const UDP_TUNNEL_LEN: usize = UDP_LEN + 8;
/// The flags of GRE's first byte. Each adds a word to the header, in this order.
pub(super) const GRE_CHECKSUM: u8 = 0x80;
const GRE_KEY: u8 = 0x20;
pub(super) const GRE_SEQUENCE: u8 = 0x10;
pub(super) const WORD: usize = 4;

/// A kind of tunnel, over IPv4 or IPv6.
#[doc(alias("RTE_PTYPE_TUNNEL_MASK", "RTE_MBUF_F_TX_TUNNEL_MASK"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tunnel {
    /// VXLAN, which carries Ethernet over UDP.
    Vxlan,
    /// GENEVE, which carries Ethernet or IP over UDP port 6081.
    Geneve,
    /// GRE, which carries Ethernet or IP. NVGRE is GRE with a key, around Ethernet.
    #[doc(alias = "NVGRE")]
    Gre,
    /// IPv4 or IPv6, directly in IP.
    #[doc(alias = "IPIP")]
    IpInIp,
}

impl fmt::Display for Tunnel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Vxlan => "VXLAN",
            Self::Geneve => "GENEVE",
            Self::Gre => "GRE",
            Self::IpInIp => "IP in IP",
        })
    }
}

/// The tunnel of a received frame. See [`Packet::tunnel`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TunnelHeader {
    /// Its kind.
    pub kind: Tunnel,
    /// The VNI of VXLAN or GENEVE, or GRE's key if it has one.
    #[doc(alias = "VNI")]
    pub id: Option<u32>,
    /// The bytes before what it carries, which [`Packet::trim_front`] can remove.
    pub len: usize,
    /// Whether it carries an Ethernet frame, and not a bare packet.
    pub carries_ethernet: bool,
}

/// The outer headers of a frame.
pub(super) struct Outer {
    pub kind: Tunnel,
    pub datagram: Datagram,
    /// The EtherType of what it carries, and where that starts.
    carried: (u16, usize),
}

impl Outer {
    /// Those of a tunnel that is `stated`, or else that the card would find.
    #[inline(always)]
    pub fn of(frame: &impl Frame, stated: Option<Tunnel>) -> Option<Self> {
        let datagram = Datagram::at(frame, frame.network_header(0)?)?;
        let at = datagram.payload.start;
        let over_udp = || match frame.word(at + 2)? {
            GENEVE_PORT => Some(Tunnel::Geneve),
            _ => Some(Tunnel::Vxlan),
        };
        let kind = match datagram.protocol {
            UDP => stated
                .or_else(over_udp)
                .filter(|it| matches!(it, Tunnel::Vxlan | Tunnel::Geneve))?,
            GRE => Tunnel::Gre,
            IPV4_IN_IP | IPV6_IN_IP => Tunnel::IpInIp,
            _ => return None,
        };
        let carried = match kind {
            _ if stated.is_some_and(|stated| stated != kind) => return None,
            Tunnel::Vxlan => (BRIDGED, at + UDP_TUNNEL_LEN),
            Tunnel::Geneve => {
                let [first, _, protocol @ ..] = frame.bytes::<4>(at + UDP_LEN)?;
                (
                    u16::from_be_bytes(protocol),
                    at + UDP_TUNNEL_LEN + usize::from(first & 0x3f) * WORD,
                )
            }
            Tunnel::Gre => {
                let [first, _, protocol @ ..] = frame.bytes::<4>(at)?;
                let words = 1 + (first & (GRE_CHECKSUM | GRE_KEY | GRE_SEQUENCE)).count_ones();
                (u16::from_be_bytes(protocol), at + words as usize * WORD)
            }
            Tunnel::IpInIp => (if datagram.protocol == IPV4_IN_IP { IPV4 } else { IPV6 }, at),
        };
        Some(Self { kind, datagram, carried })
    }

    /// The inner EtherType, and the offset of the header that it names.
    #[inline(always)]
    pub fn inner_network(&self, frame: &impl Frame) -> Option<(u16, usize)> {
        match self.carried {
            (BRIDGED, at) => frame.network_header(at),
            bare => Some(bare),
        }
    }

    /// GRE's flags, or none for another kind.
    #[inline(always)]
    pub fn gre_flags(&self, frame: &impl Frame) -> u8 {
        let is_gre = self.kind == Tunnel::Gre;
        is_gre.then(|| frame.byte(self.datagram.payload.start)).flatten().unwrap_or(0)
    }

    #[inline(always)]
    fn id(&self, frame: &impl Frame) -> Option<u32> {
        let (at, flags) = (self.datagram.payload.start, self.gre_flags(frame));
        let read = |at| frame.bytes(at).map(u32::from_be_bytes);
        match self.kind {
            Tunnel::Vxlan | Tunnel::Geneve => Some(read(at + UDP_LEN + WORD)? >> 8),
            _ if flags & GRE_KEY == 0 => None,
            _ => read(at + WORD * (1 + usize::from(flags & GRE_CHECKSUM != 0))),
        }
    }
}

/// What the card says of a tunnel, if the port or the frame's rule has it parse them.
impl Packet {
    /// The tunnel that the card found. It reads the headers, so call it before changing them.
    #[inline]
    pub fn tunnel(&self) -> Option<TunnelHeader> {
        self.inner_flags()?;
        let outer = Outer::of(self, None)?;
        let (kind, id, (carried, len)) = (outer.kind, outer.id(self), outer.carried);
        Some(TunnelHeader { kind, id, len, carries_ethernet: carried == BRIDGED })
    }

    /// The headers inside its tunnel, if the card found one. The card reports no inner tag, so
    /// `is_tagged` is false.
    #[doc(alias("RTE_PTYPE_INNER_L3_MASK", "RTE_PTYPE_INNER_L4_MASK"))]
    #[inline]
    pub fn inner_packet_type(&self) -> Option<PacketType> {
        self.inner_flags().map(PacketType::of_flags)
    }

    /// [`Packet::ip_checksum`] for the packet inside its tunnel.
    #[inline]
    pub fn inner_ip_checksum(&self) -> Checksum {
        self.ip_status(self.inner_flags().unwrap_or(0), |it| it.ip_checksum_at(it.inner_network()))
    }

    /// [`Packet::l4_checksum`] for the packet inside its tunnel.
    #[inline]
    pub fn inner_l4_checksum(&self) -> Checksum {
        self.l4_status(self.inner_flags().unwrap_or(0), |packet| {
            packet.l4_checksum_of(packet.inner_network().and_then(|it| Datagram::at(packet, it)))
        })
    }

    /// The CQE's flags, which are then those of the inner packet, if the card found a tunnel.
    #[inline(always)]
    pub(super) fn inner_flags(&self) -> Option<u16> {
        (self.0.flags & flag::L4_TYPE == flag::TUNNEL)
            .then(|| Some(self.received()?.cqe_flags()))?
    }

    #[cold]
    fn inner_network(&self) -> Option<(u16, usize)> {
        Outer::of(self, None)?.inner_network(self)
    }
}

/// Checks the headers that a card is to put before frames, and clears any UDP checksum, which it
/// would not fill in. An error completes "headers that".
pub fn prepare_encapsulation(headers: &mut [u8]) -> Result<(), &'static str> {
    let frame = &&*headers;
    let network = frame.network_header(0).ok_or("end within Ethernet's")?;
    let ip = Datagram::at(frame, network).filter(|ip| ip.payload.start <= headers.len());
    let ip = ip.ok_or("have no whole IP header, or that of a fragment")?;
    let above = &mut headers[ip.payload.start..];
    match ip.protocol {
        UDP => above.get_mut(UDP_LEN - 2..UDP_LEN).ok_or("end within UDP's")?.fill(0),
        GRE if above.len() < WORD => return Err("end within GRE's"),
        GRE if above[0] & (GRE_CHECKSUM | GRE_SEQUENCE) != 0 => {
            return Err("have GRE's checksum or sequence number, which the card does not fill in");
        }
        _ => {}
    }
    Ok(())
}

/// The EtherType after any tags, and the length of the Ethernet header.
pub fn network_header(frame: &[u8]) -> Option<(u16, usize)> {
    frame.network_header(0)
}
