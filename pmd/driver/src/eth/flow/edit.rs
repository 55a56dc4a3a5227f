//! The changes that a rule can make to its frames.

use std::net::IpAddr;

use super::TagKind;
use crate::port::MacAddress;

/// One change to a frame. The card keeps the checksums of IPv4, TCP and UDP right.
///
/// A rule's pattern must make sure of each header that it changes, such as TCP or UDP for a port.
/// The card first decapsulates, then pops a tag, sets fields and pushes a tag, and last
/// encapsulates, so a rule's edits must be in an order that has the same effect. After a
/// decapsulation they change what were the inner headers.
#[doc(alias("modify_field", "modify_header", "packet_reformat"))]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FlowEdit {
    /// Leaves the Ethernet frame that a tunnel carries.
    #[doc(alias("RTE_FLOW_ACTION_TYPE_VXLAN_DECAP", "RTE_FLOW_ACTION_TYPE_RAW_DECAP"))]
    Decapsulate,
    /// Leaves the IP packet that a tunnel carries, behind this Ethernet header of 14 or 18 bytes.
    DecapsulateIp(Vec<u8>),
    /// Removes the outer tag.
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_OF_POP_VLAN")]
    PopVlan,
    /// Sets the source MAC address.
    SetSrcMac(MacAddress),
    /// Sets the destination MAC address.
    SetDstMac(MacAddress),
    /// Sets the id in the outer tag.
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_OF_SET_VLAN_VID")]
    SetVlanId(u16),
    /// Sets the source IP address.
    SetSrcIp(IpAddr),
    /// Sets the destination IP address.
    SetDstIp(IpAddr),
    /// Sets the six bits of DSCP, and leaves those of ECN.
    SetDscp(u8),
    /// Sets the time to live, or hop limit.
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_SET_TTL")]
    SetHopLimit(u8),
    /// Takes one from it. That turns 0 into 255, so a router needs a rule for 0 and 1 before this.
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_DEC_TTL")]
    DecrementHopLimit,
    /// Sets the source port.
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_SET_TP_SRC")]
    SetSrcPort(u16),
    /// Sets the destination port.
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_SET_TP_DST")]
    SetDstPort(u16),
    /// Adds an outer tag of this kind, with this control field.
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_OF_PUSH_VLAN")]
    PushVlan(TagKind, u16),
    /// Puts these headers, from Ethernet's to the tunnel's, before the frame. The card fills in their
    /// lengths and IPv4's checksum, and UDP gets no checksum.
    #[doc(alias("RTE_FLOW_ACTION_TYPE_VXLAN_ENCAP", "RTE_FLOW_ACTION_TYPE_RAW_ENCAP"))]
    Encapsulate(Vec<u8>),
    /// The same in place of the frame's Ethernet header, for a tunnel that carries IP.
    EncapsulateIp(Vec<u8>),
}
