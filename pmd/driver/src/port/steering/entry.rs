//! Flow table entries (FTEs), their order, and the commands that create tables, groups and entries.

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

/// The first thing that orders the entries of the table. The card tries the least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Rank {
    /// A flow rule. After its priority comes `detail`: the deepest header that it matches, and the
    /// number of bits. Rules of equal rank have the same mask, so no frame matches two.
    Rule { priority: u32, detail: Reverse<(u8, u32)>, mask: Headers },
    /// What the VLAN filter drops.
    VlanDrop,
    /// The port's accepted addresses. Each change of RSS starts a new generation, so that the new
    /// entries can be added before the old ones with the same match are removed.
    Filter { generation: u64 },
    /// What only the side channel wants.
    SideChannel,
}

impl Rank {
    /// How far after this rank `other` is, if both are of rules. One step of priority is 1, and
    /// each tie-breaker weighs less than one step of the field before it. Spacing uses this to
    /// leave room where later rules are likely to go.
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

/// An entry's match and place. Keys sort in the order of the table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub rank: Rank,
    /// 0 if its TIR hashes ports and addresses, 1 if only addresses, and 2 if nothing. So TCP and
    /// UDP are tried before other IP traffic, and that before the rest.
    pub hash_level: u8,
    /// False for the extra entry that covers another's overlap with the side channel, and so sorts
    /// before it.
    pub is_whole: bool,
    pub frames: Match,
}

#[derive(Clone, Default)]
pub(crate) struct Action {
    /// The destinations, each of which gets a copy. With none, the frame is dropped.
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
