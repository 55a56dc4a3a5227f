//! Offloads

use std::ffi::c_int;
use std::mem::MaybeUninit;

use cxpmd::{Checksum, L3Type, L4Type, Packet, PacketType, Tso, Tunnel};

use crate::arguments::{flag_if, known_flags, need, saturated, unknown};
use crate::error::{Result, call, status};
use crate::packet::cxpmd_packet;

/// The outer headers of a received frame. A fragment is neither TCP nor UDP.
pub const CXPMD_PTYPE_IPV4: u32 = 1 << 0;
pub const CXPMD_PTYPE_IPV6: u32 = 1 << 1;
pub const CXPMD_PTYPE_TCP: u32 = 1 << 2;
pub const CXPMD_PTYPE_UDP: u32 = 1 << 3;
pub const CXPMD_PTYPE_FRAGMENT: u32 = 1 << 4;
pub const CXPMD_PTYPE_VLAN: u32 = 1 << 5;

fn type_flags(found: PacketType) -> c_int {
    let flags = flag_if(found.l3 == Some(L3Type::Ipv4), CXPMD_PTYPE_IPV4)
        | flag_if(found.l3 == Some(L3Type::Ipv6), CXPMD_PTYPE_IPV6)
        | flag_if(found.l4 == Some(L4Type::Tcp), CXPMD_PTYPE_TCP)
        | flag_if(found.l4 == Some(L4Type::Udp), CXPMD_PTYPE_UDP)
        | flag_if(found.is_fragment, CXPMD_PTYPE_FRAGMENT)
        | flag_if(found.is_tagged, CXPMD_PTYPE_VLAN);
    flags.cast_signed()
}

/// Returns the CXPMD_PTYPE_* flags of what the card found.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_type(packet: Option<&cxpmd_packet>) -> c_int {
    call(|| Ok(type_flags(cxpmd_packet::get(packet)?.packet_type())))
}

/// The status of a received checksum. It is unknown if there is no such header, or in a fragment.
pub const CXPMD_CHECKSUM_UNKNOWN: c_int = 0;
pub const CXPMD_CHECKSUM_GOOD: c_int = 1;
pub const CXPMD_CHECKSUM_BAD: c_int = 2;

fn verdict(checksum: Checksum) -> c_int {
    match checksum {
        Checksum::Good => CXPMD_CHECKSUM_GOOD,
        Checksum::Bad => CXPMD_CHECKSUM_BAD,
        _ => CXPMD_CHECKSUM_UNKNOWN,
    }
}

/// Returns the CXPMD_CHECKSUM_* of the IPv4 header. If the card did not confirm it, this verifies
/// it in software, so call it before changing the packet.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_ip_checksum(packet: Option<&cxpmd_packet>) -> c_int {
    call(|| Ok(verdict(cxpmd_packet::get(packet)?.ip_checksum())))
}

/// The same for TCP or UDP.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_l4_checksum(packet: Option<&cxpmd_packet>) -> c_int {
    call(|| Ok(verdict(cxpmd_packet::get(packet)?.l4_checksum())))
}

#[inline(always)]
fn metadata<T>(
    packet: Option<&cxpmd_packet>,
    (out, name): (Option<&mut MaybeUninit<T>>, &str),
    get: impl FnOnce(&Packet) -> Option<T>,
) -> c_int {
    call(|| {
        let out = need(out, name)?;
        Ok(get(cxpmd_packet::get(packet)?).map(|value| out.write(value)).is_some().into())
    })
}

/// Returns 1 and the TCI if the card stripped a VLAN tag, and otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_vlan(
    packet: Option<&cxpmd_packet>,
    tci: Option<&mut MaybeUninit<u16>>,
) -> c_int {
    metadata(packet, (tci, "tci"), Packet::vlan)
}

/// Returns 1 and the mark if a flow rule set one, and otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_mark(
    packet: Option<&cxpmd_packet>,
    mark: Option<&mut MaybeUninit<u32>>,
) -> c_int {
    metadata(packet, (mark, "mark"), Packet::mark)
}

/// Returns 1 if a flow rule flagged or marked it, and otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_is_flagged(packet: Option<&cxpmd_packet>) -> c_int {
    call(|| Ok(cxpmd_packet::get(packet)?.is_flagged().into()))
}

/// Returns how many TCP segments LRO merged into it, or 0 if it merged none.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_lro_segments(packet: Option<&cxpmd_packet>) -> c_int {
    call(|| Ok(saturated(cxpmd_packet::get(packet)?.lro_segments().unwrap_or(0))))
}

/// Returns 1 and the time of arrival if the port has CXPMD_PORT_TIMESTAMPS, and otherwise 0. The
/// time is in the ticks of cxpmd_read_clock().
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_timestamp(
    packet: Option<&cxpmd_packet>,
    ticks: Option<&mut MaybeUninit<u64>>,
) -> c_int {
    metadata(packet, (ticks, "ticks"), Packet::timestamp)
}

/// The checksums that the card can fill in: the IPv4 header's, and TCP's or UDP's.
pub const CXPMD_TX_IP_CHECKSUM: u32 = 1 << 0;
pub const CXPMD_TX_L4_CHECKSUM: u32 = 1 << 1;

fn check_checksum_flags(flags: u32) -> Result<()> {
    known_flags(flags, CXPMD_TX_IP_CHECKSUM | CXPMD_TX_L4_CHECKSUM, "checksum flag")
}

/// Has these checksums of the outer headers filled in as the packet is sent. Call it after
/// writing the headers, which need no pseudo-header sum. The send queue drops a packet whose
/// request cannot be met, such as ICMP or a fragment, and counts it in `tx_bad_offload`.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_request_checksums(
    packet: Option<&mut cxpmd_packet>,
    flags: u32,
) -> c_int {
    status(|| {
        let packet = cxpmd_packet::get_mut(packet)?;
        check_checksum_flags(flags)?;
        if flags & CXPMD_TX_IP_CHECKSUM != 0 {
            packet.request_ip_checksum();
        }
        if flags & CXPMD_TX_L4_CHECKSUM != 0 {
            packet.request_l4_checksum();
        }
        Ok(())
    })
}

/// Has an 802.1Q tag inserted as the packet is sent.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_request_vlan(packet: Option<&mut cxpmd_packet>, tci: u16) -> c_int {
    status(|| cxpmd_packet::get_mut(packet).map(|packet| packet.request_vlan(tci)))
}

/// Has the card cut TCP into segments of `mss` bytes, and fill in their checksums. `header_len`
/// covers exactly the Ethernet, IP and TCP headers.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_request_tso(
    packet: Option<&mut cxpmd_packet>,
    header_len: u16,
    mss: u16,
) -> c_int {
    status(|| cxpmd_packet::get_mut(packet).map(|it| it.request_tso(Tso { header_len, mss })))
}

/// The kinds of tunnel.
pub const CXPMD_TUNNEL_VXLAN: u32 = 1;
pub const CXPMD_TUNNEL_GENEVE: u32 = 2;
pub const CXPMD_TUNNEL_GRE: u32 = 3;
pub const CXPMD_TUNNEL_IP_IN_IP: u32 = 4;

const TUNNELS: [(u32, Tunnel); 4] = [
    (CXPMD_TUNNEL_VXLAN, Tunnel::Vxlan),
    (CXPMD_TUNNEL_GENEVE, Tunnel::Geneve),
    (CXPMD_TUNNEL_GRE, Tunnel::Gre),
    (CXPMD_TUNNEL_IP_IN_IP, Tunnel::IpInIp),
];

pub(crate) fn tunnel_of(number: u32) -> Result<Tunnel> {
    TUNNELS.iter().find(|it| it.0 == number).map(|it| it.1).ok_or_else(|| unknown("tunnel", number))
}

pub(crate) fn number_of(tunnel: Tunnel) -> u32 {
    TUNNELS.iter().find(|it| it.1 == tunnel).map_or(0, |it| it.0)
}

/// Returns the CXPMD_TUNNEL_* that the card found, or 0. It looks only with CXPMD_PORT_PARSE_TUNNELS,
/// with CXPMD_RSS_INNER, or for a rule that matches a tunnel. Unless NULL, `id` then gets the VNI or
/// GRE's key, or 0, and `len` the bytes before what it carries. Call it before changing the headers.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_tunnel(
    packet: Option<&cxpmd_packet>,
    id: Option<&mut MaybeUninit<u32>>,
    len: Option<&mut MaybeUninit<usize>>,
) -> c_int {
    call(|| {
        let Some(tunnel) = cxpmd_packet::get(packet)?.tunnel() else { return Ok(0) };
        _ = (id.map(|id| id.write(tunnel.id.unwrap_or(0))), len.map(|len| len.write(tunnel.len)));
        Ok(number_of(tunnel.kind).cast_signed())
    })
}

/// cxpmd_packet_type() for the headers inside that tunnel, without CXPMD_PTYPE_VLAN.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_inner_type(packet: Option<&cxpmd_packet>) -> c_int {
    call(|| Ok(cxpmd_packet::get(packet)?.inner_packet_type().map_or(0, type_flags)))
}

/// cxpmd_packet_ip_checksum() for the packet inside that tunnel.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_inner_ip_checksum(packet: Option<&cxpmd_packet>) -> c_int {
    call(|| Ok(verdict(cxpmd_packet::get(packet)?.inner_ip_checksum())))
}

/// The same for TCP or UDP.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_inner_l4_checksum(packet: Option<&cxpmd_packet>) -> c_int {
    call(|| Ok(verdict(cxpmd_packet::get(packet)?.inner_l4_checksum())))
}

/// cxpmd_packet_request_checksums() for the headers inside a `tunnel`, which is a CXPMD_TUNNEL_*.
/// The send queue keeps right an outer UDP checksum that is not 0, and GRE's.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_request_inner_checksums(
    packet: Option<&mut cxpmd_packet>,
    tunnel: u32,
    flags: u32,
) -> c_int {
    status(|| {
        let (packet, tunnel) = (cxpmd_packet::get_mut(packet)?, tunnel_of(tunnel)?);
        check_checksum_flags(flags)?;
        if flags & CXPMD_TX_IP_CHECKSUM != 0 {
            packet.request_inner_ip_checksum(tunnel);
        }
        if flags & CXPMD_TX_L4_CHECKSUM != 0 {
            packet.request_inner_l4_checksum(tunnel);
        }
        Ok(())
    })
}

/// cxpmd_packet_request_tso() for TCP inside a `tunnel`. `header_len` counts from the start of the
/// frame. The segments have no outer UDP checksum.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_request_inner_tso(
    packet: Option<&mut cxpmd_packet>,
    tunnel: u32,
    header_len: u16,
    mss: u16,
) -> c_int {
    status(|| {
        cxpmd_packet::get_mut(packet)?
            .request_inner_tso(tunnel_of(tunnel)?, Tso { header_len, mss });
        Ok(())
    })
}
