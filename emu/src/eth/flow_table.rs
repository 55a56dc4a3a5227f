//! Flow tables and their groups. Only the NIC receive domain exists.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use cxpmd_prm::{
    Bits, FlowTableType, MissAction, Nested, Opcode, Status, create_flow_group_in,
    create_flow_group_out, create_flow_table_in, create_flow_table_out, destroy_flow_group_in,
    destroy_flow_table_in, flow_table_context as context, flow_table_prop_layout as properties,
    fte_match_param, modify_flow_table_in, set_flow_table_root_in,
};

use super::flow_counter::FlowCounters;
use super::flow_match::{self, Pattern};
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, Refusal, ensure, require};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::objects::{Kind, Object, Table};

const SYNDROME_VPORT_WITHOUT_FLAG: u32 = 0x754a4;
const SYNDROME_GROUP_HAS_ENTRIES: u32 = 0x563e2f;
const SYNDROME_CRITERION_WITHOUT_MASK: u32 = 0x7e1580;
const SYNDROME_MASK_WITHOUT_CRITERION: u32 = 0x17faa8;
/// The one bit of `MODIFY_FLOW_TABLE`'s `modify_field_select`.
const SELECT_MISS: u64 = 1;
/// Each bit of `match_criteria_enable` stands for so many bytes of the mask.
const CRITERION_LEN: usize = fte_match_param::OUTER_HEADERS.layout.bits / 8;

pub(super) const COMMANDS: &[HandlerWith<Flows>] = &[
    (Opcode::CREATE_FLOW_TABLE, Needs::Ethernet, create),
    (Opcode::MODIFY_FLOW_TABLE, Needs::Ethernet, modify),
    (Opcode::DESTROY_FLOW_TABLE, Needs::Ethernet, destroy),
    (Opcode::SET_FLOW_TABLE_ROOT, Needs::Ethernet, set_root),
    (Opcode::CREATE_FLOW_GROUP, Needs::Ethernet, create_group),
    (Opcode::DESTROY_FLOW_GROUP, Needs::Ethernet, destroy_group),
];

pub(super) struct FlowTable {
    pub level: u8,
    size: u64,
    /// The table that gets the frames which match nothing here.
    pub miss: Option<u32>,
    /// By their indices, which is the order in which they are tried.
    pub rules: BTreeMap<u32, Rule>,
    /// The first and the last index of each group.
    groups: BTreeMap<u32, u32>,
}

impl Object for FlowTable {
    const KIND: Kind = Kind::FlowTable;
}

/// A range of a table's indices whose entries all compare the same bits.
pub(super) struct FlowGroup {
    table: u32,
    pub indices: RangeInclusive<u32>,
    pub mask: Vec<u8>,
}

impl Object for FlowGroup {
    const KIND: Kind = Kind::FlowGroup;
}

#[derive(Clone, Copy)]
pub(super) enum Destination {
    Tir(u32),
    Table(u32),
}

/// A flow table entry. With no destination it drops.
pub(super) struct Rule {
    /// The number of its [`FlowEntry`].
    pub entry: u32,
    pub pattern: Pattern,
    pub tag: u32,
    pub destinations: Vec<Destination>,
    pub counter: Option<u32>,
}

/// A [`Rule`]'s entry in the registry of objects, which keeps its group and destinations alive.
pub(super) struct FlowEntry;

impl Object for FlowEntry {
    const KIND: Kind = Kind::FlowEntry;
}

/// The flow tables, and all that is in them.
#[derive(Default)]
pub(super) struct Flows {
    /// The table that every frame starts in.
    pub root: Option<u32>,
    pub tables: Table<FlowTable>,
    groups: Table<FlowGroup>,
    pub entries: Table<FlowEntry>,
    pub counters: Table<FlowCounters>,
}

/// Checks the vport and the type of table, which all flow commands have in the same place.
fn check_domain(command: &mut Command) -> Outcome {
    let names_vport = command.flag(create_flow_table_in::VPORT_NUMBER)
        && !create_flow_table_in::OTHER_VPORT.is_set(command.input());
    require(!names_vport, "a vport number is given without other_vport")
        .map_err(|refusal| refusal.with_syndrome(SYNDROME_VPORT_WITHOUT_FLAG))?;
    let kind = FlowTableType(command.get8(create_flow_table_in::TABLE_TYPE));
    require(kind == FlowTableType::NIC_RX, "the model has only NIC receive tables")
}

/// Reads the number of the table that a command is about, and checks that it exists.
pub(super) fn table_of(
    flows: &Flows,
    hca: &Hca,
    command: &mut Command,
    field: Bits,
) -> Outcome<u32> {
    check_domain(command)?;
    let number = command.get32(field);
    hca.objects.get(&flows.tables, number).map(|_| number)
}

/// Frames go only to higher levels, so they cannot loop.
pub(super) fn check_jump(flows: &Flows, hca: &Hca, from_level: u8, to: u32) -> Outcome {
    let rises = hca.objects.get(&flows.tables, to)?.level > from_level;
    require(rises, "a table may forward only to one of a higher level")
}

fn read_miss(
    flows: &Flows,
    hca: &Hca,
    command: &mut Command,
    place: Nested,
    level: u8,
) -> Outcome<Option<u32>> {
    if !hca.capabilities.has_miss_tables() {
        return Ok(None);
    }
    match MissAction(command.get8(place.field(context::TABLE_MISS_ACTION))) {
        MissAction::DEF => Ok(None),
        MissAction::FWD => {
            let next = command.get32(place.field(context::TABLE_MISS_ID));
            check_jump(flows, hca, level, next).map(|()| Some(next))
        }
        _ => Err(Refusal::bad_parameter("the function lacks this action on a miss")),
    }
}

fn create(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    check_domain(command)?;
    let place = create_flow_table_in::FLOW_TABLE_CONTEXT;
    let level = command.get8(place.field(context::LEVEL));
    let log_size = command.get(place.field(context::LOG_SIZE));
    let miss = read_miss(flows, hca, command, place, level)?;
    command.finish()?;
    require(
        u64::from(level) <= hca.capabilities.flow_table(properties::MAX_FT_LEVEL),
        "the level is too high",
    )?;
    require(
        log_size <= hca.capabilities.flow_table(properties::LOG_MAX_FT_SIZE),
        "the table is too large",
    )?;
    let table = FlowTable {
        level,
        size: 1 << log_size,
        miss,
        rules: BTreeMap::new(),
        groups: BTreeMap::new(),
    };
    let limit = 1 << hca.capabilities.flow_table(properties::LOG_MAX_FT_NUM);
    let uses = miss.map(|next| Kind::FlowTable.id(next)).into_iter().collect();
    command.reply(
        create_flow_table_out::TABLE_ID,
        hca.objects.create(&mut flows.tables, table, limit, uses)?,
    )
}

fn modify(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    let offered = hca.capabilities.flow_table(properties::FLOW_TABLE_MODIFY) != 0;
    ensure(offered, Status::BAD_OP_ERR, "this firmware cannot change a flow table")?;
    let number = table_of(flows, hca, command, modify_flow_table_in::TABLE_ID)?;
    let selected = command.get(modify_flow_table_in::MODIFY_FIELD_SELECT);
    require(selected == SELECT_MISS, "only the action on a miss can be changed")?;
    let level = hca.objects.get(&flows.tables, number)?.level;
    let miss = read_miss(flows, hca, command, modify_flow_table_in::FLOW_TABLE_CONTEXT, level)?;
    command.finish()?;
    hca.objects.relink(
        Kind::FlowTable.id(number),
        miss.map(|next| Kind::FlowTable.id(next)).into_iter().collect(),
    )?;
    hca.objects.get_mut(&mut flows.tables, number)?.miss = miss;
    Ok(())
}

fn destroy(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    let number = table_of(flows, hca, command, destroy_flow_table_in::TABLE_ID)?;
    command.finish()?;
    hca.objects.destroy(&mut flows.tables, number)?;
    // Linux destroys its last table while that is the root.
    flows.root.take_if(|root| *root == number);
    Ok(())
}

fn set_root(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    let number = table_of(flows, hca, command, set_flow_table_root_in::TABLE_ID)?;
    command.finish()?;
    flows.root = Some(number);
    Ok(())
}

fn create_group(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    let table = table_of(flows, hca, command, create_flow_group_in::TABLE_ID)?;
    let first = command.get32(create_flow_group_in::START_FLOW_INDEX);
    let last = command.get32(create_flow_group_in::END_FLOW_INDEX);
    let criteria = command.get8(create_flow_group_in::MATCH_CRITERIA_ENABLE);
    let mask = command.bytes(create_flow_group_in::MATCH_CRITERIA.bytes());
    command.finish()?;

    let FlowTable { size, groups, .. } = hca.objects.get(&flows.tables, table)?;
    require(first <= last && u64::from(last) < *size, "the group is not inside its table")?;
    let overlaps = groups.range(..=last).next_back().is_some_and(|(_, &end)| first <= end);
    require(!overlaps, "the group overlaps another")?;
    for (bit, part) in mask.chunks(CRITERION_LEN).enumerate() {
        let (enabled, used) = (criteria >> bit & 1 != 0, part.iter().any(|&byte| byte != 0));
        require(used || !enabled, "a criterion is enabled, and its mask is zero")
            .map_err(|refusal| refusal.with_syndrome(SYNDROME_CRITERION_WITHOUT_MASK))?;
        require(enabled || !used, "a mask is set, and its criterion is not enabled")
            .map_err(|refusal| refusal.with_syndrome(SYNDROME_MASK_WITHOUT_CRITERION))?;
    }
    flow_match::check_mask(hca, &mask)?;
    let group = FlowGroup { table, indices: first..=last, mask };
    let number =
        hca.objects.create(&mut flows.groups, group, u64::MAX, vec![Kind::FlowTable.id(table)])?;
    if let Some(table) = flows.tables.get_mut(table) {
        table.groups.insert(first, last);
    }
    command.reply(create_flow_group_out::GROUP_ID, number)
}

/// Checks that a group is in a table.
pub(super) fn group_in<'a>(
    flows: &'a Flows,
    hca: &Hca,
    table: u32,
    number: u32,
) -> Outcome<&'a FlowGroup> {
    let group = hca.objects.get(&flows.groups, number)?;
    ensure(group.table == table, Status::BAD_RES_ERR, "the group is in another table")?;
    Ok(group)
}

fn destroy_group(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    let table = table_of(flows, hca, command, destroy_flow_group_in::TABLE_ID)?;
    let number = command.only(destroy_flow_group_in::GROUP_ID)?;
    group_in(flows, hca, table, number)?;
    let destroyed = hca.objects.destroy(&mut flows.groups, number);
    let group = destroyed.map_err(|refusal| refusal.with_syndrome(SYNDROME_GROUP_HAS_ENTRIES))?;
    if let Some(table) = flows.tables.get_mut(table) {
        table.groups.remove(group.indices.start());
    }
    Ok(())
}
