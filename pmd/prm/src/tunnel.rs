//! The tunnels that a card parses, and the commands that give VXLAN further UDP ports.

/// The UDP port on which a card parses VXLAN without being told.
pub const VXLAN_UDP_PORT: u16 = 4789;
/// The UDP port on which it parses GENEVE.
pub const GENEVE_UDP_PORT: u16 = 6081;
/// How many ports VXLAN may have if `max_vxlan_udp_ports` is 0.
pub const DEFAULT_VXLAN_UDP_PORTS: usize = 4;

layouts! {
    /// The input of `ADD_VXLAN_UDP_DPORT`.
    add_vxlan_udp_dport_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        VXLAN_UDP_PORT: Bits(0x70, 16),
    }

    /// The input of `DELETE_VXLAN_UDP_DPORT`.
    delete_vxlan_udp_dport_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        VXLAN_UDP_PORT: Bits(0x70, 16),
    }
}

codes! {
    /// The bits of an Ethernet segment's `swp_flags`. With the software parser (SWP), a WQE says
    /// where its headers are and of what kind, so the card need not know the tunnel.
    SwpFlags(u8) {
        INNER_L3_IPV6 = 1 << 0,
        INNER_L4_UDP = 1 << 1,
        OUTER_L3_IPV6 = 1 << 4,
        OUTER_L4_UDP = 1 << 5,
    }
}
