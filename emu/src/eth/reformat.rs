//! Packet reformat contexts, with which a flow entry puts a frame into a tunnel or takes an IP packet
//! out of one.

use cxpmd_prm::{
    Bytes, CapabilityType, FlowTableType, Opcode, ReformatType, Status,
    alloc_packet_reformat_context_in as alloc_in, alloc_packet_reformat_context_out,
    dealloc_packet_reformat_context_in, flow_table_nic_cap, flow_table_prop_layout as properties,
    packet_reformat_context_in as context,
};
use etherparse::IpNumber;

use super::checksum;
use super::tunnel::Parsed;
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, Refusal, ensure, require};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::objects::{Kind, Object, Table};
use crate::port::headers::{ETHERNET_LEN, Headers, UDP_LEN, UDP_LENGTH_AT, VLAN_LEN, set_be16};

pub(super) const COMMANDS: &[HandlerWith<Table<Reformat>>] = &[
    (Opcode::ALLOC_PACKET_REFORMAT_CONTEXT, Needs::Ethernet, alloc),
    (Opcode::DEALLOC_PACKET_REFORMAT_CONTEXT, Needs::Ethernet, |contexts, hca, command| {
        let number = command.only(dealloc_packet_reformat_context_in::PACKET_REFORMAT_ID)?;
        hca.objects.destroy(contexts, number).map(drop)
    }),
];

pub(super) struct Reformat {
    kind: ReformatType,
    headers: Vec<u8>,
}

impl Object for Reformat {
    const KIND: Kind = Kind::Reformat;
}

fn alloc(contexts: &mut Table<Reformat>, hca: &mut Hca, command: &mut Command) -> Outcome {
    let offers = |field| hca.capabilities.get(CapabilityType::FLOW_TABLE, field);
    let most = offers(flow_table_nic_cap::MAX_ENCAP_HEADER_SIZE) as usize;
    let limit = 1 << offers(flow_table_nic_cap::LOG_MAX_PACKET_REFORMAT_CONTEXT);
    ensure(most > 0, Status::BAD_OP_ERR, "this firmware reformats no packets")?;
    let place = alloc_in::PACKET_REFORMAT_CONTEXT;
    let kind = ReformatType(command.get8(place.field(context::REFORMAT_TYPE)));
    let len = command.get(place.field(context::REFORMAT_DATA_SIZE)) as usize;
    require((1..=most).contains(&len), "the size of the headers is out of range")?;
    let data = Bytes::new(place.offset + context::REFORMAT_DATA.offset, len);
    let is_whole = data.byte() + len <= command.input().len();
    ensure(is_whole, Status::BAD_INP_LEN_ERR, "the input is shorter than its headers")?;
    let headers = command.bytes(data);
    command.finish()?;
    // ASSUMED: firmware checks that the headers are such as rdma-core and DPDK allow.
    let is_sound = match kind {
        ReformatType::L3_TUNNEL_TO_L2 => [ETHERNET_LEN, ETHERNET_LEN + VLAN_LEN].contains(&len),
        ReformatType::L2_TO_L2_TUNNEL | ReformatType::L2_TO_L3_TUNNEL => {
            let ip = Headers::parse(&headers).ip;
            ip.is_some_and(|ip| ip.protocol != IpNumber::UDP || ip.payload + UDP_LEN <= len)
        }
        _ => return Err(Refusal::bad_parameter("the model lacks this kind of reformat")),
    };
    require(is_sound, "the headers do not suit this kind of reformat")?;
    let number = hca.objects.create(contexts, Reformat { kind, headers }, limit, Vec::new())?;
    command.reply(alloc_packet_reformat_context_out::PACKET_REFORMAT_ID, number)
}

impl Reformat {
    pub fn decapsulates(&self) -> bool {
        self.kind == ReformatType::L3_TUNNEL_TO_L2
    }

    /// Whether an entry of this type of table may use it.
    pub fn is_offered(&self, hca: &Hca, table: FlowTableType) -> bool {
        let capability = match self.kind {
            ReformatType::L3_TUNNEL_TO_L2 => properties::REFORMAT_L3_TUNNEL_TO_L2,
            ReformatType::L2_TO_L3_TUNNEL => properties::REFORMAT_L2_TO_L3_TUNNEL,
            _ => properties::REFORMAT,
        };
        hca.capabilities.flow_table(table, capability) != 0
    }

    /// Replaces all that is before a tunnel's inner IP header with the context's Ethernet header.
    pub fn decapsulate(&self, frame: &mut Vec<u8>, parsed: &Parsed) {
        if let Some(ip) = parsed.tunnel.and_then(|tunnel| tunnel.inner.ip) {
            strip_outer(frame, parsed, ip.start);
            frame.splice(..0, self.headers.iter().copied());
        }
    }

    /// Puts the context's headers in front, with their lengths and IPv4's checksum filled in.
    ///
    /// ASSUMED: the other fields stay as they are. A card may put a hash in UDP's source port.
    pub fn encapsulate(&self, frame: &mut Vec<u8>) {
        let is_bridged = self.kind == ReformatType::L2_TO_L2_TUNNEL;
        let replaced = if is_bridged { 0 } else { Headers::parse(frame).l2_len.min(frame.len()) };
        frame.splice(..replaced, self.headers.iter().copied());
        let Some(ip) = Headers::parse(&self.headers).ip else { return };
        ip.set_end(frame);
        if ip.protocol == IpNumber::UDP {
            let len = frame.len() - ip.payload;
            set_be16(frame, ip.payload + UDP_LENGTH_AT, len as u16);
        }
        checksum::fill_network(frame, &ip);
    }
}

/// An entry's own action `DECAP`, which leaves the Ethernet frame that a tunnel carries.
///
/// ASSUMED: a frame that has no such tunnel stays as it is.
pub(super) fn decapsulate_ethernet(frame: &mut Vec<u8>, parsed: &Parsed) {
    if let Some(start) = parsed.tunnel.and_then(|tunnel| tunnel.inner.start) {
        strip_outer(frame, parsed, start);
    }
}

/// Removes what is before `start`, and any padding after the outer IP packet.
fn strip_outer(frame: &mut Vec<u8>, parsed: &Parsed, start: usize) {
    if let Some(outer) = parsed.outer.ip.filter(|outer| outer.end >= start + ETHERNET_LEN) {
        frame.truncate(outer.end);
    }
    frame.drain(..start);
}
