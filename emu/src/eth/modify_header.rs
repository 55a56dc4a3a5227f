//! Modify-header contexts: lists of fields that a flow entry sets in a frame, or adds to.

use cxpmd_prm::{
    ActionInField as Field, ActionType, Bits, FlowTableType, Opcode, Status,
    alloc_modify_header_context_in as alloc_in, alloc_modify_header_context_out,
    dealloc_modify_header_context_in, flow_table_prop_layout as properties, set_action_in,
};

use super::checksum;
use super::flow_table::read_kind;
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, Refusal, ensure, require};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::objects::{Kind, Object, Table};
use crate::port::headers::{Headers, TYPE_AT, Transport};

const SYNDROME_IN_USE: u32 = 0x1ab444;

pub(super) const COMMANDS: &[HandlerWith<Table<ModifyHeader>>] = &[
    (Opcode::ALLOC_MODIFY_HEADER_CONTEXT, Needs::Ethernet, alloc),
    (Opcode::DEALLOC_MODIFY_HEADER_CONTEXT, Needs::Ethernet, |contexts, hca, command| {
        let number = command.only(dealloc_modify_header_context_in::MODIFY_HEADER_ID)?;
        hca.objects.get(contexts, number)?;
        let destroyed = hca.objects.destroy(contexts, number);
        destroyed.map(drop).map_err(|refusal| refusal.with_syndrome(SYNDROME_IN_USE))
    }),
];

/// The header that a field is in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Header {
    Ethernet,
    /// The type after any tags.
    EtherType,
    Tag,
    /// The one field that both versions of IP have, at different offsets.
    Dscp,
    Ipv4,
    Ipv6,
    Tcp,
    Udp,
    /// None: it is a register that a receive CQE reports, in which Linux's tc notes its chain.
    Metadata,
}

/// Each field's header, and its offset and width there in bits.
const FIELDS: [(Field, Header, usize, usize); 25] = [
    (Field::OUT_DMAC_47_16, Header::Ethernet, 0, 32),
    (Field::OUT_DMAC_15_0, Header::Ethernet, 32, 16),
    (Field::OUT_SMAC_47_16, Header::Ethernet, 48, 32),
    (Field::OUT_SMAC_15_0, Header::Ethernet, 80, 16),
    (Field::OUT_ETHERTYPE, Header::EtherType, 0, 16),
    (Field::OUT_FIRST_VID, Header::Tag, 20, 12),
    (Field::OUT_IP_DSCP, Header::Dscp, 0, 6),
    (Field::OUT_IP_TTL, Header::Ipv4, 64, 8),
    (Field::OUT_SIPV4, Header::Ipv4, 96, 32),
    (Field::OUT_DIPV4, Header::Ipv4, 128, 32),
    (Field::OUT_IPV6_HOPLIMIT, Header::Ipv6, 56, 8),
    (Field::OUT_SIPV6_127_96, Header::Ipv6, 64, 32),
    (Field::OUT_SIPV6_95_64, Header::Ipv6, 96, 32),
    (Field::OUT_SIPV6_63_32, Header::Ipv6, 128, 32),
    (Field::OUT_SIPV6_31_0, Header::Ipv6, 160, 32),
    (Field::OUT_DIPV6_127_96, Header::Ipv6, 192, 32),
    (Field::OUT_DIPV6_95_64, Header::Ipv6, 224, 32),
    (Field::OUT_DIPV6_63_32, Header::Ipv6, 256, 32),
    (Field::OUT_DIPV6_31_0, Header::Ipv6, 288, 32),
    (Field::OUT_TCP_SPORT, Header::Tcp, 0, 16),
    (Field::OUT_TCP_DPORT, Header::Tcp, 16, 16),
    (Field::OUT_TCP_FLAGS, Header::Tcp, 103, 9),
    (Field::OUT_UDP_SPORT, Header::Udp, 0, 16),
    (Field::OUT_UDP_DPORT, Header::Udp, 16, 16),
    (Field::METADATA_REG_B, Header::Metadata, 0, 32),
];

struct Action {
    header: Header,
    /// From the start of the header.
    bits: Bits,
    adds: bool,
    data: u32,
}

pub(super) struct ModifyHeader {
    pub kind: FlowTableType,
    actions: Box<[Action]>,
}

impl Object for ModifyHeader {
    const KIND: Kind = Kind::ModifyHeader;
}

fn alloc(contexts: &mut Table<ModifyHeader>, hca: &mut Hca, command: &mut Command) -> Outcome {
    let kind = read_kind(hca, command, alloc_in::TABLE_TYPE)?;
    let most = hca.capabilities.flow_table(kind, properties::MAX_MODIFY_HEADER_ACTIONS);
    ensure(most > 0, Status::BAD_OP_ERR, "this firmware rewrites no headers")?;
    let count = command.get(alloc_in::NUM_OF_ACTIONS);
    require((1..=most).contains(&count), "the number of actions is out of range")?;
    let actions = (0..count as usize).map(|index| read_action(command, index));
    let actions = actions.collect::<Outcome<Box<[_]>>>()?;
    command.finish()?;
    // rdma-core gives this as a limit of the hardware.
    let has = |header| actions.iter().any(|action| action.header == header);
    let mixes = (has(Header::Ipv4) && has(Header::Ipv6)) || (has(Header::Tcp) && has(Header::Udp));
    require(!mixes, "the actions are for two kinds of one layer")?;
    let limit = 1 << hca.capabilities.flow_table(kind, properties::LOG_MAX_MODIFY_HEADER_CONTEXT);
    let number = hca.objects.create(contexts, ModifyHeader { kind, actions }, limit, Vec::new())?;
    command.reply(alloc_modify_header_context_out::MODIFY_HEADER_ID, number)
}

fn read_action(command: &mut Command, index: usize) -> Outcome<Action> {
    let mut get = |field| command.get32(alloc_in::ACTIONS.at(index).field(field));
    let (kind, field) = (get(set_action_in::ACTION_TYPE), get(set_action_in::FIELD));
    let (low, len) = (get(set_action_in::OFFSET) as usize, get(set_action_in::LENGTH) as usize);
    let data = get(set_action_in::DATA);
    let known = FIELDS.into_iter().find(|known| u32::from(known.0.0) == field);
    let (field, header, offset, width) =
        known.ok_or_else(|| Refusal::bad_parameter("the model cannot change this field"))?;
    match ActionType(kind as u8) {
        ActionType::SET => {
            let len = if len == 0 { u32::BITS as usize } else { len };
            require(low + len <= width, "the bits to set are not inside their field")?;
            let bits = Bits::new(offset + width - low - len, len);
            Ok(Action { header, bits, adds: false, data })
        }
        // DPDK gives the field's width as the length, and Linux none.
        ActionType::ADD if [Field::OUT_IP_TTL, Field::OUT_IPV6_HOPLIMIT].contains(&field) => {
            Ok(Action { header, bits: Bits::new(offset, width), adds: true, data })
        }
        _ => Err(Refusal::bad_parameter("the model lacks this action on this field")),
    }
}

impl ModifyHeader {
    /// Changes the outer headers, and adjusts the checksums of IPv4, TCP and UDP to match.
    ///
    /// ASSUMED: an action on a header that the frame lacks does nothing, and a checksum that was
    /// wrong stays wrong.
    pub fn apply(&self, frame: &mut [u8], metadata: &mut [u8; 4]) {
        let headers = Headers::parse(frame);
        let before = headers.ip.map(|ip| checksum::Covered::of(frame, &ip));
        for action in &self.actions {
            if action.header == Header::Metadata {
                action.bits.set(metadata, action.data);
            }
            let Some(start) = action.header.first_bit(&headers) else { continue };
            let bits = Bits::new(start + action.bits.offset, action.bits.width);
            let old = if action.adds { bits.get(frame) } else { 0 };
            bits.set(frame, old + u64::from(action.data));
        }
        if let Some((ip, before)) = headers.ip.zip(before) {
            before.adjust(frame, &ip);
        }
    }
}

impl Header {
    fn first_bit(self, headers: &Headers) -> Option<usize> {
        let ip = headers.ip;
        let above = |kind| ip.filter(|ip| ip.transport == Some(kind)).map(|ip| ip.payload);
        let byte = match self {
            Self::Ethernet => 0,
            Self::EtherType => headers.l2_len - size_of::<u16>(),
            Self::Tag => headers.tag.map(|_| TYPE_AT)?,
            Self::Dscp => return ip.map(|ip| ip.start * 8 + if ip.is_v6 { 4 } else { 8 }),
            Self::Ipv4 | Self::Ipv6 => ip.filter(|ip| ip.is_v6 == (self == Self::Ipv6))?.start,
            Self::Tcp => above(Transport::Tcp)?,
            Self::Udp => above(Transport::Udp)?,
            Self::Metadata => return None,
        };
        Some(byte * 8)
    }
}
