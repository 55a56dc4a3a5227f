//! What goes into the flow table, and the commands that put it there.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use cxpmd_prm::{
    DestinationType, FlowAction, FlowTableType, MatchCriteria, Opcode, create_flow_group_in,
    create_flow_group_out, create_flow_table_in, create_flow_table_out, delete_fte_in,
    dest_format_struct, destroy_flow_group_in, destroy_flow_table_in, flow_context,
    flow_counter_list, flow_table_context, fte_match_param, set_flow_table_root_in, set_fte_in,
};

use super::matching::{Headers, Match};
use crate::control::{Control, Object, ObjectBuilder};
use crate::counters::FlowCounter;
use crate::error::Result;
use crate::firmware::Command;

/// Where an entry stands among the others; the least is tried first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Rank {
    /// Rules of one rank compare the same bits, so they overlap only if they are the same.
    Rule { priority: u32, detail: Reverse<(u8, u32)>, mask: Headers },
    /// What the VLAN filter drops.
    VlanDrop,
    /// Each change of RSS starts an edition, so that old and new entries can stand side by side.
    Filter { generation: u64 },
    /// What only the side channel wants.
    SideChannel,
}

impl Rank {
    /// How much later `other` ranks, if both are of rules. A step of priority counts as 1, and each
    /// thing that breaks a tie as less than any step of the one before it.
    pub(super) fn distance_to(&self, other: &Self) -> Option<f64> {
        /// More than any field after the priority can differ by.
        const RADIX: f64 = 1024.0;
        let digits = |rank: &Self| {
            let Self::Rule { priority, detail: Reverse((layer, bits)), mask } = *rank else {
                return None;
            };
            let leading = [priority.into(), -f64::from(layer), -f64::from(bits)];
            Some(mask.into_iter().rev().map(f64::from).chain(leading.into_iter().rev()))
        };
        let pairs = digits(self)?.zip(digits(other)?);
        Some(pairs.fold(0.0, |lesser, (own, other)| lesser / RADIX + (other - own)))
    }
}

/// An entry without its action. Keys sort in the order of the table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub rank: Rank,
    /// How few headers its receiver hashes.
    pub hash_level: u8,
    /// False for the part of an entry's frames that the side channel gets a copy of.
    pub is_whole: bool,
    pub frames: Match,
}

#[derive(Clone, Default)]
pub(crate) struct Action {
    /// Each gets a copy. With none, the frame is dropped.
    pub tirs: Vec<Arc<Object>>,
    /// Zero for none.
    pub flow_tag: u32,
    pub counter: Option<FlowCounter>,
}

pub(crate) type Entry = (Key, Action);

/// Every flow command has the table's type and number at the same place.
fn command(opcode: Opcode, len: usize, table: Option<&Object>) -> Command {
    Command::new(opcode, len)
        .with(destroy_flow_table_in::TABLE_TYPE, FlowTableType::NIC_RX)
        .with(destroy_flow_table_in::TABLE_ID, table.map_or(0, Object::number))
}

// ASSUMED: a second table of level 0 may exist while the first is the root.
pub(super) fn create_table(control: &Control, size: usize) -> Result<Arc<Object>> {
    let log_size = create_flow_table_in::FLOW_TABLE_CONTEXT.field(flow_table_context::LOG_SIZE);
    ObjectBuilder::new(
        command(Opcode::CREATE_FLOW_TABLE, create_flow_table_in::BYTES, None)
            .with(log_size, size.ilog2()),
        command(Opcode::DESTROY_FLOW_TABLE, destroy_flow_table_in::BYTES, None),
    )
    .numbered(create_flow_table_out::TABLE_ID, destroy_flow_table_in::TABLE_ID)
    .create(control)
}

pub(super) fn make_root(table: &Object) -> Result<()> {
    let set = command(Opcode::SET_FLOW_TABLE_ROOT, set_flow_table_root_in::BYTES, Some(table));
    table.control().execute(set).map(drop)
}

pub(super) fn create_group(
    table: &Arc<Object>,
    indices: &Range<usize>,
    mask: &Headers,
) -> Result<Arc<Object>> {
    // The firmware refuses a criteria bit whose mask is empty.
    let criteria = u8::from(*mask != Match::ANY.mask) << MatchCriteria::OUTER_HEADERS.0;
    let mut create = command(Opcode::CREATE_FLOW_GROUP, create_flow_group_in::BYTES, Some(table))
        .with(create_flow_group_in::START_FLOW_INDEX, indices.start as u64)
        .with(create_flow_group_in::END_FLOW_INDEX, indices.end as u64 - 1)
        .with(create_flow_group_in::MATCH_CRITERIA_ENABLE, criteria);
    let masks = create_flow_group_in::MATCH_CRITERIA.of_mut(&mut create.input);
    fte_match_param::OUTER_HEADERS.bytes().set(masks, mask);
    let destroy = command(Opcode::DESTROY_FLOW_GROUP, destroy_flow_group_in::BYTES, Some(table));
    ObjectBuilder::new(create, destroy)
        .numbered(create_flow_group_out::GROUP_ID, destroy_flow_group_in::GROUP_ID)
        .needs(table)
        .create(table.control())
}

pub(super) fn create_entry(
    table: &Object,
    group: &Arc<Object>,
    index: usize,
    (key, action): &Entry,
) -> Result<Arc<Object>> {
    let (tirs, counter) = (&action.tirs, action.counter.as_ref());
    let listed = tirs.len() + usize::from(counter.is_some());
    let len = set_fte_in::BYTES + listed * dest_format_struct::BYTES;
    let mut set = command(Opcode::SET_FLOW_TABLE_ENTRY, len, Some(table))
        .with(set_fte_in::FLOW_INDEX, index as u64);
    let context = set_fte_in::FLOW_CONTEXT.of_mut(&mut set.input);
    let fate = if tirs.is_empty() { FlowAction::DROP } else { FlowAction::FWD_DEST };
    flow_context::GROUP_ID.set(context, group.number());
    flow_context::FLOW_TAG.set(context, action.flow_tag);
    flow_context::ACTION.set(context, fate.0 | counter.map_or(0, |_| FlowAction::COUNT.0));
    flow_context::DESTINATION_LIST_SIZE.set(context, tirs.len() as u64);
    let values = flow_context::MATCH_VALUE.of_mut(context);
    fte_match_param::OUTER_HEADERS.bytes().set(values, &key.frames.value);
    for (place, tir) in tirs.iter().enumerate() {
        let destination = flow_context::DESTINATION.at(place).of_mut(context);
        dest_format_struct::DESTINATION_TYPE.set(destination, DestinationType::TIR);
        dest_format_struct::DESTINATION_ID.set(destination, tir.number());
    }
    if let Some(counter) = counter {
        flow_context::FLOW_COUNTER_LIST_SIZE.set(context, 1u8);
        let place = flow_context::DESTINATION.at(tirs.len());
        place.field(flow_counter_list::FLOW_COUNTER_ID).set(context, counter.id);
    }

    let delete = command(Opcode::DELETE_FLOW_TABLE_ENTRY, delete_fte_in::BYTES, Some(table))
        .with(delete_fte_in::FLOW_INDEX, index as u64);
    let used = tirs.iter().chain(counter.map(|counter| &counter.block));
    used.fold(ObjectBuilder::new(set, delete).needs(group), ObjectBuilder::needs)
        .create(table.control())
}
