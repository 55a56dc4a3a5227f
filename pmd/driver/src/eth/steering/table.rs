//! The root receive flow table, built whole from a list of rules.
//!
//! There is one table, because an untrusted VF may have no other. A change builds a new table
//! and makes it the root, so no frame meets a half-made one.

use std::sync::Arc;

use cxpmd_prm::{
    Bits, DestinationType, FlowAction, FlowTableType, MatchCriteria, Opcode, create_flow_group_in,
    create_flow_group_out, create_flow_table_in, create_flow_table_out, delete_fte_in,
    dest_format_struct, destroy_flow_group_in, destroy_flow_table_in, flow_context,
    flow_table_context, fte_match_param, fte_match_set_lyr_2_4 as headers, set_flow_table_root_in,
    set_fte_in,
};

use crate::Result;
use crate::control::{Control, Object, Recipe};
use crate::firmware::Command;

/// Which frames a rule takes, by their outer headers.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Match {
    mask: [u8; headers::BYTES],
    value: [u8; headers::BYTES],
}

impl Match {
    pub const ANY: Self = Self { mask: [0; headers::BYTES], value: [0; headers::BYTES] };

    pub fn masked(mut self, field: Bits, value: u64, mask: u64) -> Self {
        field.set(&mut self.mask, mask);
        field.set(&mut self.value, value & mask);
        self
    }

    pub fn exactly(self, field: Bits, value: impl Into<u64>) -> Self {
        self.masked(field, value.into(), field.max())
    }
}

pub(super) struct Rule {
    pub frames: Match,
    /// The receive interface that gets them.
    pub target: Arc<Object>,
}

pub(super) struct FlowTable {
    /// They keep their groups and the table alive.
    _entries: Vec<Arc<Object>>,
}

impl FlowTable {
    /// Builds a table in which earlier rules win, and makes it the root.
    pub fn install(control: &Control, rules: &[Rule]) -> Result<Self> {
        let table = create_table(control, rules.len())?;
        let mut entries = Vec::with_capacity(rules.len());
        for alike in rules.chunk_by(|one, next| one.frames.mask == next.frames.mask) {
            let group = create_group(&table, entries.len(), alike)?;
            for rule in alike {
                entries.push(create_entry(&table, &group, entries.len(), rule)?);
            }
        }
        let len = set_flow_table_root_in::BYTES;
        control.execute(table_command(Opcode::SET_FLOW_TABLE_ROOT, len, Some(&table)))?;
        Ok(Self { _entries: entries })
    }
}

/// Every flow command has the table's type and number at the same place.
fn table_command(opcode: Opcode, len: usize, table: Option<&Object>) -> Command {
    Command::new(opcode, len)
        .with(destroy_flow_table_in::TABLE_TYPE, FlowTableType::NIC_RX)
        .with(destroy_flow_table_in::TABLE_ID, table.map_or(0, Object::number))
}

// ASSUMED: a second table of level 0 may exist while the first is the root.
fn create_table(control: &Control, entries: usize) -> Result<Arc<Object>> {
    let log_size = create_flow_table_in::FLOW_TABLE_CONTEXT.field(flow_table_context::LOG_SIZE);
    Recipe::new(
        table_command(Opcode::CREATE_FLOW_TABLE, create_flow_table_in::BYTES, None)
            .with(log_size, entries.next_power_of_two().ilog2()),
        table_command(Opcode::DESTROY_FLOW_TABLE, destroy_flow_table_in::BYTES, None),
    )
    .numbered(create_flow_table_out::TABLE_ID, destroy_flow_table_in::TABLE_ID)
    .create(control)
}

fn create_group(table: &Arc<Object>, first: usize, rules: &[Rule]) -> Result<Arc<Object>> {
    let mask = &rules[0].frames.mask;
    // The firmware refuses a criteria bit whose mask is empty.
    let criteria = u8::from(*mask != Match::ANY.mask) << MatchCriteria::OUTER_HEADERS.0;
    let mut create =
        table_command(Opcode::CREATE_FLOW_GROUP, create_flow_group_in::BYTES, Some(table))
            .with(create_flow_group_in::START_FLOW_INDEX, first as u64)
            .with(create_flow_group_in::END_FLOW_INDEX, (first + rules.len() - 1) as u64)
            .with(create_flow_group_in::MATCH_CRITERIA_ENABLE, criteria);
    let masks = create_flow_group_in::MATCH_CRITERIA.of_mut(&mut create.input);
    fte_match_param::OUTER_HEADERS.bytes().set(masks, mask);
    let destroy =
        table_command(Opcode::DESTROY_FLOW_GROUP, destroy_flow_group_in::BYTES, Some(table));
    Recipe::new(create, destroy)
        .numbered(create_flow_group_out::GROUP_ID, destroy_flow_group_in::GROUP_ID)
        .needs(table)
        .create(table.control())
}

fn create_entry(
    table: &Object,
    group: &Arc<Object>,
    index: usize,
    rule: &Rule,
) -> Result<Arc<Object>> {
    let len = set_fte_in::BYTES + dest_format_struct::BYTES;
    let mut set = table_command(Opcode::SET_FLOW_TABLE_ENTRY, len, Some(table))
        .with(set_fte_in::FLOW_INDEX, index as u64);
    let context = set_fte_in::FLOW_CONTEXT.of_mut(&mut set.input);
    flow_context::GROUP_ID.set(context, group.number());
    flow_context::ACTION.set(context, FlowAction::FWD_DEST);
    flow_context::DESTINATION_LIST_SIZE.set(context, 1u8);
    let values = flow_context::MATCH_VALUE.of_mut(context);
    fte_match_param::OUTER_HEADERS.bytes().set(values, &rule.frames.value);
    let destination = flow_context::DESTINATION.at(0).of_mut(context);
    dest_format_struct::DESTINATION_TYPE.set(destination, DestinationType::TIR);
    dest_format_struct::DESTINATION_ID.set(destination, rule.target.number());

    let delete = table_command(Opcode::DELETE_FLOW_TABLE_ENTRY, delete_fte_in::BYTES, Some(table))
        .with(delete_fte_in::FLOW_INDEX, index as u64);
    Recipe::new(set, delete).needs(group).needs(&rule.target).create(table.control())
}
