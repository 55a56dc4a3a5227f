//! What a flow entry does to the bytes of a frame.

use cxpmd_prm::{
    Bits, FlowAction, flow_context, flow_table_prop_layout as properties, set_fte_in, vlan,
};
use etherparse::EtherType;

use super::flow_table::{FlowTable, Flows};
use super::reformat;
use super::tunnel::Parsed;
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, require};
use crate::hca::objects::{Id, Kind};
use crate::port::headers::{Headers, TYPE_AT, VLAN_LEN};

/// The bits of an entry's action that edit.
pub(super) const EDITS: u16 = FlowAction::DECAP.0
    | FlowAction::VLAN_POP.0
    | FlowAction::MOD_HDR.0
    | FlowAction::VLAN_PUSH.0
    | FlowAction::PACKET_REFORMAT.0;
/// The type, the priority, the drop bit and the id, as they lie in a frame.
const WHOLE_TAG: Bits = Bits::new(vlan::ETHTYPE.offset, 32);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Edits {
    decapsulates: bool,
    pops_tag: bool,
    modify_header: Option<u32>,
    pushed_tag: Option<u32>,
    reformat: Option<u32>,
}

impl Edits {
    /// Reads those of an entry for `table`, and checks them against the capabilities.
    pub fn read(
        flows: &Flows,
        hca: &Hca,
        command: &mut Command,
        table: &FlowTable,
        jumps: bool,
    ) -> Outcome<Self> {
        let at = |field| set_fte_in::FLOW_CONTEXT.field(field);
        let action = command.get(at(flow_context::ACTION));
        let has = |bit: FlowAction| action & u64::from(bit) != 0;
        let mut argument = |bit, field| has(bit).then(|| command.get32(at(field)));
        let edits = Self {
            decapsulates: has(FlowAction::DECAP),
            pops_tag: has(FlowAction::VLAN_POP),
            modify_header: argument(FlowAction::MOD_HDR, flow_context::MODIFY_HEADER_ID),
            pushed_tag: argument(FlowAction::VLAN_PUSH, flow_context::PUSH_VLAN.field(WHOLE_TAG)),
            reformat: argument(FlowAction::PACKET_REFORMAT, flow_context::PACKET_REFORMAT_ID),
        };
        if let Some(number) = edits.modify_header {
            let context = hca.objects.get(&flows.modify_headers, number)?;
            require(
                context.kind == table.kind,
                "the header actions are for another type of table",
            )?;
        }
        if let Some(number) = edits.reformat {
            let context = hca.objects.get(&flows.reformats, number)?;
            require(context.is_offered(hca, table.kind), "this type of table lacks that reformat")?;
            require(table.may_reformat, "the table was made without reformat_en")?;
            require(!(edits.decapsulates && context.decapsulates()), "it decapsulates twice")?;
        }
        require(table.may_decapsulate || !edits.decapsulates, "the table has no decap_en")?;
        let tag_types = [EtherType::VLAN_TAGGED_FRAME, EtherType::PROVIDER_BRIDGING];
        let is_tag = |tag: u32| tag_types.contains(&EtherType((tag >> 16) as u16));
        require(edits.pushed_tag.is_none_or(is_tag), "what is pushed is no VLAN tag")?;
        edits.check_capabilities(hca, table, jumps).map(|()| edits)
    }

    fn check_capabilities(&self, hca: &Hca, table: &FlowTable, jumps: bool) -> Outcome {
        let reformats = self.decapsulates || self.reformat.is_some();
        let (retags, modifies) =
            (self.pops_tag || self.pushed_tag.is_some(), self.modify_header.is_some());
        let needed = [
            (self.pops_tag, properties::POP_VLAN),
            (self.pushed_tag.is_some(), properties::PUSH_VLAN),
            (reformats && retags, properties::REFORMAT_AND_VLAN_ACTION),
            (reformats && modifies, properties::REFORMAT_AND_MODIFY_ACTION),
            (modifies && retags, properties::MODIFY_AND_VLAN_ACTION),
            (reformats && jumps, properties::REFORMAT_AND_FWD_TO_TABLE),
        ];
        let is_met = |&(is_needed, capability): &(bool, Bits)| {
            !is_needed || hca.capabilities.flow_table(table.kind, capability) != 0
        };
        require(
            needed.iter().all(is_met),
            "this type of table lacks an action, or this mix of them",
        )
    }

    pub fn uses(&self) -> impl Iterator<Item = Id> {
        let modify_header = self.modify_header.map(|number| Kind::ModifyHeader.id(number));
        modify_header.into_iter().chain(self.reformat.map(|number| Kind::Reformat.id(number)))
    }

    #[inline]
    pub fn are_none(&self) -> bool {
        *self == Self::default()
    }

    /// The order is the one in which rdma-core's steering has the hardware do them.
    pub fn apply(
        &self,
        flows: &Flows,
        frame: &[u8],
        parsed: &Parsed,
        metadata: &mut [u8; 4],
    ) -> Vec<u8> {
        let mut frame = frame.to_vec();
        let reformat = self.reformat.and_then(|number| flows.reformats.get(number));
        if self.decapsulates {
            reformat::decapsulate_ethernet(&mut frame, parsed);
        } else if let Some(context) = reformat.filter(|context| context.decapsulates()) {
            context.decapsulate(&mut frame, parsed);
        }
        let has_type = frame.len() >= TYPE_AT + VLAN_LEN;
        if self.pops_tag && has_type && Headers::parse(&frame).tag.is_some() {
            frame.drain(TYPE_AT..TYPE_AT + VLAN_LEN);
        }
        if let Some(context) = self.modify_header.and_then(|it| flows.modify_headers.get(it)) {
            context.apply(&mut frame, metadata);
        }
        if let Some(tag) = self.pushed_tag.filter(|_| frame.len() >= TYPE_AT) {
            frame.splice(TYPE_AT..TYPE_AT, tag.to_be_bytes());
        }
        if let Some(context) = reformat.filter(|context| !context.decapsulates()) {
            context.encapsulate(&mut frame);
        }
        frame
    }
}
