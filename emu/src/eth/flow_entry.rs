//! The entries of flow tables.

use cxpmd_prm::{
    DestinationType, FlowAction, FlowTableType, Opcode, Status, delete_fte_in, dest_format_struct,
    flow_context, flow_counter_list, flow_table_prop_layout as properties, set_fte_in,
};

use super::flow_counter;
use super::flow_edit::{EDITS, Edits};
use super::flow_table::{
    Destination, FlowEntry, FlowTable, Flows, Rule, check_jump, group_in, table_of,
};
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, Refusal, ensure, require};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::objects::{Id, Kind};

const SYNDROME_VALUE_OUTSIDE_MASK: u32 = 0x3ad328;
/// The `op_mod` that changes an entry instead of adding it.
const OP_MOD_MODIFY: u16 = 1;
/// The bits of `modify_enable_mask`.
const MODIFY_ACTION: u8 = 1;
const MODIFY_FLOW_TAG: u8 = 1 << 1;
const MODIFY_DESTINATIONS: u8 = 1 << 2;
const MODIFY_COUNTERS: u8 = 1 << 3;

pub(super) const COMMANDS: &[HandlerWith<Flows>] = &[
    (Opcode::SET_FLOW_TABLE_ENTRY, Needs::Ethernet, set),
    (Opcode::DELETE_FLOW_TABLE_ENTRY, Needs::Ethernet, delete),
];

fn no_such_entry() -> Refusal {
    Refusal::new(Status::BAD_RES_ERR, "the table has no entry at this index")
}

/// The part of an entry's action that says where the frame goes.
fn read_fate(command: &mut Command) -> FlowAction {
    let action = command.get(set_fte_in::FLOW_CONTEXT.field(flow_context::ACTION)) as u16;
    FlowAction(action & !(FlowAction::COUNT.0 | EDITS))
}

fn read_destinations(
    flows: &Flows,
    hca: &Hca,
    command: &mut Command,
    table: &FlowTable,
) -> Outcome<Vec<Destination>> {
    let at = |field| set_fte_in::FLOW_CONTEXT.field(field);
    let offers = |field| hca.capabilities.flow_table(table.kind, field);
    let count = command.get(at(flow_context::DESTINATION_LIST_SIZE));
    let sensible = match read_fate(command) {
        FlowAction::FWD_DEST => count > 0,
        // A received frame that is allowed is dropped too: nothing comes after the tables.
        FlowAction::DROP | FlowAction::ALLOW => count == 0,
        _ => return Err(Refusal::bad_parameter("the model lacks this action")),
    };
    require(sensible, "an entry has destinations exactly if it forwards")?;
    let limit = 1 << offers(properties::LOG_MAX_DESTINATION);
    require(count <= limit, "the entry has too many destinations")?;
    let ignores_level =
        offers(properties::IGNORE_FLOW_LEVEL) != 0 && command.flag(set_fte_in::IGNORE_FLOW_LEVEL);
    let from = (table.kind, (!ignores_level).then_some(table.level));
    let destinations = (0..count as usize).map(|index| {
        let place = flow_context::DESTINATION.at(index);
        let number = command.get32(at(place.field(dest_format_struct::DESTINATION_ID)));
        match DestinationType(command.get8(at(place.field(dest_format_struct::DESTINATION_TYPE)))) {
            DestinationType::TIR if table.kind == FlowTableType::NIC_RX => {
                Ok(Destination::Tir(number))
            }
            DestinationType::FLOW_TABLE => {
                check_jump(flows, hca, from, number).map(|()| Destination::Table(number))
            }
            _ => {
                Err(Refusal::bad_parameter("a table forwards only to tables and, to receive, TIRs"))
            }
        }
    });
    let destinations = destinations.collect::<Outcome<Vec<_>>>()?;
    // ASSUMED: this limit, which also bounds the copies of a frame.
    let tables = destinations.iter().filter(|to| matches!(to, Destination::Table(_))).count();
    require(tables <= 1, "an entry forwards to at most one table").map(|()| destinations)
}

/// The counters follow the destinations. The profiles allow an entry one.
fn read_counter(flows: &Flows, command: &mut Command, destinations: usize) -> Outcome<Option<u32>> {
    let at = |field| set_fte_in::FLOW_CONTEXT.field(field);
    let counts = command.get(at(flow_context::ACTION)) & u64::from(FlowAction::COUNT) != 0;
    let listed = command.get(at(flow_context::FLOW_COUNTER_LIST_SIZE));
    require(listed == u64::from(counts), "an entry has one counter if it counts, and else none")?;
    if !counts {
        return Ok(None);
    }
    let place = flow_context::DESTINATION.at(destinations);
    let id = command.get32(at(place.field(flow_counter_list::FLOW_COUNTER_ID)));
    flow_counter::check(&flows.counters, id).map(|()| Some(id))
}

fn uses(group: u32, rule: &Rule) -> Vec<Id> {
    let ids = rule.destinations.iter().map(|&destination| match destination {
        Destination::Tir(number) => Kind::Tir.id(number),
        Destination::Table(number) => Kind::FlowTable.id(number),
    });
    let ids = ids.chain(rule.counter.map(flow_counter::block_of)).chain(rule.edits.uses());
    ids.chain([Kind::FlowGroup.id(group)]).collect()
}

/// Reads what an entry does. It has no number yet.
fn read_rule(flows: &Flows, hca: &Hca, command: &mut Command, table: &FlowTable) -> Outcome<Rule> {
    let tag = command.get32(set_fte_in::FLOW_CONTEXT.field(flow_context::FLOW_TAG));
    let destinations = read_destinations(flows, hca, command, table)?;
    let counter = read_counter(flows, command, destinations.len())?;
    let jumps = destinations.iter().any(|to| matches!(to, Destination::Table(_)));
    let (edits, fate) = (Edits::read(flows, hca, command, table, jumps)?, read_fate(command));
    // Linux and DPDK both refuse to ask for this.
    require(fate != FlowAction::DROP || edits.are_none(), "an entry that drops cannot edit")?;
    Ok(Rule { entry: 0, allows: fate == FlowAction::ALLOW, edits, tag, destinations, counter })
}

fn set(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    let op_mod = command.op_mod();
    require(op_mod <= OP_MOD_MODIFY, "an entry is either added or changed")?;
    let changes = command.get8(set_fte_in::MODIFY_ENABLE_MASK);
    let known = MODIFY_ACTION | MODIFY_FLOW_TAG | MODIFY_DESTINATIONS | MODIFY_COUNTERS;
    require(changes & !known == 0, "no such part of an entry")?;
    let number = table_of(flows, hca, command, set_fte_in::TABLE_ID)?;
    let table = hca.objects.get(&flows.tables, number)?;
    let index = command.get32(set_fte_in::FLOW_INDEX);
    let group_number = command.get32(set_fte_in::FLOW_CONTEXT.field(flow_context::GROUP_ID));
    let value = command.bytes(flow_context::MATCH_VALUE.inside(set_fte_in::FLOW_CONTEXT).bytes());
    let new = read_rule(flows, hca, command, table)?;
    command.finish()?;

    let group = group_in(flows, hca, number, group_number)?;
    require(group.indices.contains(&index), "the index is outside the group")?;
    let inside_mask = value.iter().zip(&group.mask).all(|(value, mask)| value & !mask == 0);
    require(inside_mask, "the value has a bit that the group's mask lacks")
        .map_err(|refusal| refusal.with_syndrome(SYNDROME_VALUE_OUTSIDE_MASK))?;
    let table = hca.objects.get_mut(&mut flows.tables, number)?;
    let kind = table.kind;
    let offers = |field| hca.capabilities.flow_table(kind, field);
    match (table.rule(index), op_mod == OP_MOD_MODIFY) {
        (None, false) => {
            // ASSUMED: a group with a mask takes no two entries of one value.
            let is_new = !table.has_value(index, &value);
            ensure(is_new, Status::BAD_RES_STATE_ERR, "the group has an entry of this value")?;
            let (limit, uses) = (1 << offers(properties::LOG_MAX_FLOW), uses(group_number, &new));
            let entry = hca.objects.create(&mut flows.entries, FlowEntry, limit, uses)?;
            table.insert(index, &value, Rule { entry, ..new });
        }
        (Some(old), true) => {
            require(offers(properties::FLOW_MODIFY_EN) != 0, "entries cannot be changed")?;
            let changed = changed(old.clone(), new, changes);
            hca.objects.relink(Kind::FlowEntry.id(old.entry), uses(group_number, &changed))?;
            *old = changed;
        }
        (Some(_), false) => {
            return Err(Refusal::new(Status::BAD_RES_STATE_ERR, "the index is in use"));
        }
        (None, true) => return Err(no_such_entry()),
    }
    Ok(())
}

/// `rule` with those parts of `new` that `changes` selects.
fn changed(mut rule: Rule, new: Rule, changes: u8) -> Rule {
    if changes & MODIFY_ACTION != 0 {
        (rule.allows, rule.edits) = (new.allows, new.edits);
    }
    if changes & (MODIFY_ACTION | MODIFY_DESTINATIONS) != 0 {
        rule.destinations = new.destinations;
    }
    if changes & (MODIFY_ACTION | MODIFY_COUNTERS) != 0 {
        rule.counter = new.counter;
    }
    if changes & MODIFY_FLOW_TAG != 0 {
        rule.tag = new.tag;
    }
    rule
}

fn delete(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    let number = table_of(flows, hca, command, delete_fte_in::TABLE_ID)?;
    let index = command.only(delete_fte_in::FLOW_INDEX)?;
    let table = hca.objects.get_mut(&mut flows.tables, number)?;
    let rule = table.remove(index).ok_or_else(no_such_entry)?;
    hca.objects.destroy(&mut flows.entries, rule.entry).map(drop)
}
