//! The entries of flow tables.

use cxpmd_prm::{
    DestinationType, FlowAction, Opcode, Status, delete_fte_in, dest_format_struct, flow_context,
    flow_counter_list, flow_table_prop_layout as properties, set_fte_in,
};

use super::flow_counter;
use super::flow_match::Pattern;
use super::flow_table::{Destination, FlowEntry, Flows, Rule, check_jump, group_in, table_of};
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, Refusal, require};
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

fn read_destinations(
    flows: &Flows,
    hca: &Hca,
    command: &mut Command,
    level: u8,
) -> Outcome<Vec<Destination>> {
    let at = |field| set_fte_in::FLOW_CONTEXT.field(field);
    let action = FlowAction(command.get(at(flow_context::ACTION)) as u16 & !FlowAction::COUNT.0);
    let count = command.get(at(flow_context::DESTINATION_LIST_SIZE));
    let sensible = match action {
        FlowAction::FWD_DEST => count > 0,
        // `ALLOW` drops too: nothing comes after the receive tables.
        FlowAction::DROP | FlowAction::ALLOW => count == 0,
        _ => return Err(Refusal::bad_parameter("the model lacks this action")),
    };
    require(sensible, "an entry has destinations exactly if it forwards")?;
    let limit = 1 << hca.capabilities.flow_table(properties::LOG_MAX_DESTINATION);
    require(count <= limit, "the entry has too many destinations")?;
    let destinations = (0..count as usize).map(|index| {
        let place = flow_context::DESTINATION.at(index);
        let number = command.get32(at(place.field(dest_format_struct::DESTINATION_ID)));
        match DestinationType(command.get8(at(place.field(dest_format_struct::DESTINATION_TYPE)))) {
            DestinationType::TIR => Ok(Destination::Tir(number)),
            DestinationType::FLOW_TABLE => {
                check_jump(flows, hca, level, number).map(|()| Destination::Table(number))
            }
            _ => Err(Refusal::bad_parameter("a receive table forwards to TIRs and tables only")),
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

fn uses(group: u32, destinations: &[Destination], counter: Option<u32>) -> Vec<Id> {
    let ids = destinations.iter().map(|&destination| match destination {
        Destination::Tir(number) => Kind::Tir.id(number),
        Destination::Table(number) => Kind::FlowTable.id(number),
    });
    ids.chain(counter.map(flow_counter::block_of)).chain([Kind::FlowGroup.id(group)]).collect()
}

fn set(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    let at = |field| set_fte_in::FLOW_CONTEXT.field(field);
    let op_mod = command.op_mod();
    require(op_mod <= OP_MOD_MODIFY, "an entry is either added or changed")?;
    let changes = command.get8(set_fte_in::MODIFY_ENABLE_MASK);
    let known = MODIFY_ACTION | MODIFY_FLOW_TAG | MODIFY_DESTINATIONS | MODIFY_COUNTERS;
    require(changes & !known == 0, "no such part of an entry")?;
    let number = table_of(flows, hca, command, set_fte_in::TABLE_ID)?;
    let table = hca.objects.get(&flows.tables, number)?;
    let index = command.get32(set_fte_in::FLOW_INDEX);
    let group_number = command.get32(at(flow_context::GROUP_ID));
    let tag = command.get32(at(flow_context::FLOW_TAG));
    let value = command.bytes(flow_context::MATCH_VALUE.inside(set_fte_in::FLOW_CONTEXT).bytes());
    let destinations = read_destinations(flows, hca, command, table.level)?;
    let counter = read_counter(flows, command, destinations.len())?;
    command.finish()?;

    let group = group_in(flows, hca, number, group_number)?;
    require(group.indices.contains(&index), "the index is outside the group")?;
    let inside_mask = value.iter().zip(&group.mask).all(|(value, mask)| value & !mask == 0);
    require(inside_mask, "the value has a bit that the group's mask lacks")
        .map_err(|refusal| refusal.with_syndrome(SYNDROME_VALUE_OUTSIDE_MASK))?;
    let pattern = Pattern::new(&group.mask, &value);
    match (table.rules.get(&index), op_mod == OP_MOD_MODIFY) {
        (None, false) => {
            let limit = 1 << hca.capabilities.flow_table(properties::LOG_MAX_FLOW);
            let uses = uses(group_number, &destinations, counter);
            let entry = hca.objects.create(&mut flows.entries, FlowEntry, limit, uses)?;
            let rule = Rule { entry, pattern, tag, destinations, counter };
            hca.objects.get_mut(&mut flows.tables, number)?.rules.insert(index, rule);
        }
        (Some(old), true) => {
            require(
                hca.capabilities.flow_table(properties::FLOW_MODIFY_EN) != 0,
                "entries cannot be changed",
            )?;
            let redirects = changes & (MODIFY_ACTION | MODIFY_DESTINATIONS) != 0;
            let destinations = if redirects { destinations } else { old.destinations.clone() };
            let recounts = changes & (MODIFY_ACTION | MODIFY_COUNTERS) != 0;
            let (entry, counter) = (old.entry, if recounts { counter } else { old.counter });
            hca.objects
                .relink(Kind::FlowEntry.id(entry), uses(group_number, &destinations, counter))?;
            let rules = &mut hca.objects.get_mut(&mut flows.tables, number)?.rules;
            let rule = rules.get_mut(&index).ok_or_else(no_such_entry)?;
            (rule.destinations, rule.counter) = (destinations, counter);
            if changes & MODIFY_FLOW_TAG != 0 {
                rule.tag = tag;
            }
        }
        (Some(_), false) => {
            return Err(Refusal::new(Status::BAD_RES_STATE_ERR, "the index is in use"));
        }
        (None, true) => return Err(no_such_entry()),
    }
    Ok(())
}

fn delete(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    let number = table_of(flows, hca, command, delete_fte_in::TABLE_ID)?;
    let index = command.only(delete_fte_in::FLOW_INDEX)?;
    let rules = &mut hca.objects.get_mut(&mut flows.tables, number)?.rules;
    let rule = rules.remove(&index).ok_or_else(no_such_entry)?;
    hca.objects.destroy(&mut flows.entries, rule.entry).map(drop)
}
