//! The commands that create and link flow tables, and create their groups and entries.

use std::ops::Range;
use std::sync::Arc;

use cxpmd_prm::{
    Bits, DestinationType, FlowAction, MissAction, Nested, Opcode, create_flow_group_in,
    create_flow_group_out, create_flow_table_in, create_flow_table_out, delete_fte_in,
    dest_format_struct, destroy_flow_group_in, destroy_flow_table_in, flow_context,
    flow_counter_list, flow_table_context as context, fte_match_set_lyr_2_4, modify_flow_table_in,
    set_flow_table_root_in, set_fte_in, vlan,
};

use super::entry::{Action, Edits, Entry, FlowDirection, Onward};
use super::matching::Packed;
use crate::control::{Control, Object, ObjectBuilder};
use crate::error::Result;
use crate::firmware::Command;

/// The one bit of `MODIFY_FLOW_TABLE`'s `modify_field_select`.
const SELECT_MISS: u8 = 1;
const WHOLE_TAG: Bits = Bits::new(vlan::ETHTYPE.offset, 32);

/// What a table is made with, and keeps for life.
#[derive(Clone)]
pub(super) struct TableShape {
    pub direction: FlowDirection,
    pub level: u32,
    pub size: usize,
    /// Firmware refuses these two while its e-switch does the same work, so they are set on need.
    pub decapsulates: bool,
    pub reformats: bool,
    /// Where frames go that miss, or that an entry passes on.
    pub next: Option<Arc<Object>>,
}

impl TableShape {
    pub fn allows(&self, edits: &Edits) -> bool {
        (self.decapsulates || !edits.decapsulates) && (self.reformats || edits.reformat.is_none())
    }
}

/// A flow table in the card.
pub(super) struct Table {
    pub object: Arc<Object>,
    pub shape: TableShape,
}

/// Every flow command has the table's type and number at the same place.
fn command(opcode: Opcode, len: usize, direction: FlowDirection, table: u32) -> Command {
    Command::new(opcode, len)
        .with(destroy_flow_table_in::TABLE_TYPE, direction.table_type())
        .with(destroy_flow_table_in::TABLE_ID, table)
}

fn with_miss(command: Command, place: Nested, next: Option<&Arc<Object>>) -> Command {
    let action = next.map_or(MissAction::DEF, |_| MissAction::FWD);
    command
        .with(place.field(context::TABLE_MISS_ACTION), action)
        .with(place.field(context::TABLE_MISS_ID), next.map_or(0, |table| table.number()))
}

impl Table {
    // ASSUMED: a second table of the root's level may exist while the first is the root.
    pub fn create(control: &Control, shape: TableShape) -> Result<Self> {
        let command = |opcode, len| command(opcode, len, shape.direction, 0);
        let place = create_flow_table_in::FLOW_TABLE_CONTEXT;
        let create = command(Opcode::CREATE_FLOW_TABLE, create_flow_table_in::BYTES)
            .with(place.field(context::LEVEL), shape.level)
            .with(place.field(context::LOG_SIZE), shape.size.ilog2())
            .with(place.field(context::DECAP_EN), shape.decapsulates)
            .with(place.field(context::REFORMAT_EN), shape.reformats);
        let builder = ObjectBuilder::new(
            with_miss(create, place, shape.next.as_ref()),
            command(Opcode::DESTROY_FLOW_TABLE, destroy_flow_table_in::BYTES),
        )
        .numbered(create_flow_table_out::TABLE_ID, destroy_flow_table_in::TABLE_ID);
        let object = shape.next.iter().fold(builder, ObjectBuilder::needs).create(control)?;
        Ok(Self { object, shape })
    }

    pub fn control(&self) -> &Control {
        self.object.control()
    }

    fn command(&self, opcode: Opcode, len: usize) -> Command {
        command(opcode, len, self.shape.direction, self.object.number())
    }

    pub fn make_root(&self) -> Result<()> {
        let set = self.command(Opcode::SET_FLOW_TABLE_ROOT, set_flow_table_root_in::BYTES);
        self.control().execute(set).map(drop)
    }

    /// Sends the frames that miss to `next`, in place of any other table.
    pub fn lead_to(&self, next: &Self) -> Result<()> {
        let modify = self
            .command(Opcode::MODIFY_FLOW_TABLE, modify_flow_table_in::BYTES)
            .with(modify_flow_table_in::MODIFY_FIELD_SELECT, SELECT_MISS);
        let place = modify_flow_table_in::FLOW_TABLE_CONTEXT;
        self.control().execute(with_miss(modify, place, Some(&next.object)))?;
        self.object.needs_only(&next.object);
        Ok(())
    }

    pub fn group(&self, indices: &Range<usize>, mask: &Packed) -> ObjectBuilder {
        // Each bit stands for one part of the mask. The firmware refuses it if that part is empty.
        let mask = mask.unpack();
        let parts = mask.chunks(fte_match_set_lyr_2_4::BYTES).rev();
        let criteria =
            parts.fold(0, |bits, part| bits << 1 | u8::from(part.iter().any(|&it| it != 0)));
        let mut create = self
            .command(Opcode::CREATE_FLOW_GROUP, create_flow_group_in::BYTES)
            .with(create_flow_group_in::START_FLOW_INDEX, indices.start as u64)
            .with(create_flow_group_in::END_FLOW_INDEX, indices.end as u64 - 1)
            .with(create_flow_group_in::MATCH_CRITERIA_ENABLE, criteria);
        create_flow_group_in::MATCH_CRITERIA.of_mut(&mut create.input)[..mask.len()]
            .copy_from_slice(&mask);
        let destroy = self.command(Opcode::DESTROY_FLOW_GROUP, destroy_flow_group_in::BYTES);
        ObjectBuilder::new(create, destroy)
            .numbered(create_flow_group_out::GROUP_ID, destroy_flow_group_in::GROUP_ID)
            .needs(&self.object)
    }

    pub fn entry(&self, group: &Arc<Object>, index: usize, (key, action): &Entry) -> ObjectBuilder {
        let Action { tirs, onward, counter, edits, .. } = action;
        let table = match onward {
            Some(Onward::Pass) => self.shape.next.as_ref(),
            Some(Onward::Jump(_, table)) => table.as_ref(),
            Some(Onward::Send) | None => None,
        };
        let destinations = tirs.iter().map(|tir| (DestinationType::TIR, tir));
        let destinations = destinations.chain(table.map(|it| (DestinationType::FLOW_TABLE, it)));
        let count = destinations.clone().count();
        let listed = count + usize::from(counter.is_some());
        let len = set_fte_in::BYTES + listed * dest_format_struct::BYTES;
        let mut set = self
            .command(Opcode::SET_FLOW_TABLE_ENTRY, len)
            .with(set_fte_in::FLOW_INDEX, index as u64);
        let context = set_fte_in::FLOW_CONTEXT.of_mut(&mut set.input);
        describe(context, action, count);
        flow_context::GROUP_ID.set(context, group.number());
        let value = key.frames.value.unpack();
        flow_context::MATCH_VALUE.of_mut(context)[..value.len()].copy_from_slice(&value);
        for (place, (kind, object)) in destinations.clone().enumerate() {
            let destination = flow_context::DESTINATION.at(place).of_mut(context);
            dest_format_struct::DESTINATION_TYPE.set(destination, kind);
            dest_format_struct::DESTINATION_ID.set(destination, object.number());
        }

        let delete = self
            .command(Opcode::DELETE_FLOW_TABLE_ENTRY, delete_fte_in::BYTES)
            .with(delete_fte_in::FLOW_INDEX, index as u64);
        let used = destinations.map(|(_, object)| object).chain(counter.iter().map(|it| &it.block));
        let used = used.chain(&edits.modify_header).chain(&edits.reformat);
        used.fold(ObjectBuilder::new(set, delete).needs(group), ObjectBuilder::needs)
    }
}

/// Writes all that `action` does, but for its `destinations`.
fn describe(context: &mut [u8], action: &Action, destinations: usize) {
    let Action { onward, counter, edits, .. } = action;
    let fate = match onward {
        _ if destinations > 0 => FlowAction::FWD_DEST,
        Some(Onward::Send) => FlowAction::ALLOW,
        _ => FlowAction::DROP,
    };
    let others = [
        (counter.is_some(), FlowAction::COUNT),
        (edits.decapsulates, FlowAction::DECAP),
        (edits.pops_tag, FlowAction::VLAN_POP),
        (edits.modify_header.is_some(), FlowAction::MOD_HDR),
        (edits.pushed_tag.is_some(), FlowAction::VLAN_PUSH),
        (edits.reformat.is_some(), FlowAction::PACKET_REFORMAT),
    ];
    let bits = others.iter().filter(|it| it.0).fold(fate.0, |bits, (_, bit)| bits | bit.0);
    let number = |object: &Option<Arc<Object>>| object.as_ref().map_or(0, |it| it.number());
    flow_context::ACTION.set(context, bits);
    flow_context::FLOW_TAG.set(context, action.flow_tag);
    flow_context::MODIFY_HEADER_ID.set(context, number(&edits.modify_header));
    flow_context::PACKET_REFORMAT_ID.set(context, number(&edits.reformat));
    flow_context::PUSH_VLAN.field(WHOLE_TAG).set(context, edits.pushed_tag.unwrap_or(0));
    flow_context::DESTINATION_LIST_SIZE.set(context, destinations as u64);
    if let Some(counter) = counter {
        flow_context::FLOW_COUNTER_LIST_SIZE.set(context, 1u8);
        let place = flow_context::DESTINATION.at(destinations);
        place.field(flow_counter_list::FLOW_COUNTER_ID).set(context, counter.id);
    }
}
