//! Flow tables and their groups. Only the NIC's receive and transmit domains exist.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use cxpmd_prm::{
    Bits, FlowTableType, MissAction, Nested, Opcode, Status, create_flow_group_in,
    create_flow_group_out, create_flow_table_in, create_flow_table_out, destroy_flow_group_in,
    destroy_flow_table_in, flow_table_context as context, flow_table_prop_layout as properties,
    fte_match_param, modify_flow_table_in, set_flow_table_root_in,
};

use super::flow_counter::FlowCounters;
use super::flow_edit::Edits;
use super::flow_match::{self, Key, Mask, Words};
use super::modify_header::ModifyHeader;
use super::reformat::Reformat;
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
/// Linux says that firmware takes each table from the first of these pools that holds it, by the
/// logarithm of its size, and that each pool has 2^24 entries.
const POOLS: [u64; 4] = [7, 16, 20, 22];
const LOG_POOL_ENTRIES: u64 = 24;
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
    pub kind: FlowTableType,
    pub level: u8,
    log_size: u64,
    pub may_decapsulate: bool,
    pub may_reformat: bool,
    /// The table that gets the frames which match nothing here.
    pub miss: Option<u32>,
    /// By their first indices, which is the order in which they are tried.
    groups: BTreeMap<u32, Lookup>,
    /// The masked value of the entry at each index.
    values: BTreeMap<u32, Box<[u64]>>,
}

/// The entries of a group by their values. No frame matches two, so their order does not matter.
/// But a group with no mask may have several, which are kept by their indices: Linux replaces the
/// entry for a chain's misses by adding the new one first.
struct Lookup {
    last_index: u32,
    mask: Mask,
    rules: BTreeMap<Box<[u64]>, Rule>,
}

impl FlowTable {
    /// The first entry that matches.
    #[inline]
    pub fn find(&self, key: &Key) -> Option<&Rule> {
        let mut room = [0; _];
        self.groups.values().find_map(|group| match group.mask.is_empty() {
            true => group.rules.values().next(),
            false => group.rules.get(group.mask.apply(key, &mut room)),
        })
    }

    pub fn rule(&mut self, index: u32) -> Option<&mut Rule> {
        let (_, group) = self.groups.range_mut(..=index).next_back()?;
        group.rules.get_mut(self.values.get(&index)?)
    }

    /// Whether the group of `index` has an entry for `value` already.
    pub fn has_value(&self, index: u32, value: &[u8]) -> bool {
        let (group, mut room): (_, Words) = (self.groups.range(..=index).next_back(), [0; _]);
        group.is_some_and(|(_, it)| it.rules.contains_key(it.mask.apply(value, &mut room)))
    }

    pub fn insert(&mut self, index: u32, value: &[u8], rule: Rule) {
        if let Some((_, group)) = self.groups.range_mut(..=index).next_back() {
            let value: Box<[u64]> = match group.mask.is_empty() {
                true => [index.into()].into(),
                false => group.mask.apply(value, &mut [0; _]).into(),
            };
            self.values.insert(index, value.clone());
            group.rules.insert(value, rule);
        }
    }

    pub fn remove(&mut self, index: u32) -> Option<Rule> {
        let (_, group) = self.groups.range_mut(..=index).next_back()?;
        group.rules.remove(&self.values.remove(&index)?)
    }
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

/// A flow table entry. With no destination it drops, unless it allows.
#[derive(Clone)]
pub(super) struct Rule {
    /// The number of its [`FlowEntry`].
    pub entry: u32,
    pub allows: bool,
    pub edits: Edits,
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
    /// The tables that received and sent frames start in.
    roots: [Option<u32>; 2],
    pub tables: Table<FlowTable>,
    groups: Table<FlowGroup>,
    pub entries: Table<FlowEntry>,
    pub counters: Table<FlowCounters>,
    pub modify_headers: Table<ModifyHeader>,
    pub reformats: Table<Reformat>,
}

impl Flows {
    #[inline]
    pub fn root(&self, kind: FlowTableType) -> Option<u32> {
        self.roots[usize::from(kind.0)]
    }
}

/// Reads a type of table, and checks that the function has it.
pub(super) fn read_kind(hca: &Hca, command: &mut Command, field: Bits) -> Outcome<FlowTableType> {
    let kind = FlowTableType(command.get8(field));
    let offered = hca.capabilities.flow_table(kind, properties::FT_SUPPORT) != 0;
    require(offered, "the function lacks this type of table").map(|()| kind)
}

/// Checks the vport and the type of table, which all flow commands have in the same place.
fn read_domain(hca: &Hca, command: &mut Command) -> Outcome<FlowTableType> {
    let names_vport = command.flag(create_flow_table_in::VPORT_NUMBER)
        && !create_flow_table_in::OTHER_VPORT.is_set(command.input());
    require(!names_vport, "a vport number is given without other_vport")
        .map_err(|refusal| refusal.with_syndrome(SYNDROME_VPORT_WITHOUT_FLAG))?;
    read_kind(hca, command, create_flow_table_in::TABLE_TYPE)
}

/// Reads the number of the table that a command is about, and checks that it exists.
pub(super) fn table_of(
    flows: &Flows,
    hca: &Hca,
    command: &mut Command,
    field: Bits,
) -> Outcome<u32> {
    let (kind, number) = (read_domain(hca, command)?, command.get32(field));
    let is_of_kind = hca.objects.get(&flows.tables, number)?.kind == kind;
    ensure(is_of_kind, Status::BAD_RES_ERR, "the table is of another type").map(|()| number)
}

/// Frames stay in their domain. They go only to levels above `from_level`, so they cannot loop.
pub(super) fn check_jump(
    flows: &Flows,
    hca: &Hca,
    (kind, from_level): (FlowTableType, Option<u8>),
    to: u32,
) -> Outcome {
    let table = hca.objects.get(&flows.tables, to)?;
    require(table.kind == kind, "a table may forward only to one of its own type")?;
    require(Some(table.level) > from_level, "a table may forward only to one of a higher level")
}

fn read_miss(
    flows: &Flows,
    hca: &Hca,
    command: &mut Command,
    place: Nested,
    (kind, level): (FlowTableType, u8),
) -> Outcome<Option<u32>> {
    if !hca.capabilities.has_miss_tables() {
        return Ok(None);
    }
    match MissAction(command.get8(place.field(context::TABLE_MISS_ACTION))) {
        MissAction::DEF => Ok(None),
        MissAction::FWD => {
            let next = command.get32(place.field(context::TABLE_MISS_ID));
            check_jump(flows, hca, (kind, Some(level)), next).map(|()| Some(next))
        }
        _ => Err(Refusal::bad_parameter("the function lacks this action on a miss")),
    }
}

fn create(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    let kind = read_domain(hca, command)?;
    let offers = |field| hca.capabilities.flow_table(kind, field);
    let place = create_flow_table_in::FLOW_TABLE_CONTEXT;
    let level = command.get8(place.field(context::LEVEL));
    let log_size = command.get(place.field(context::LOG_SIZE));
    let may_decapsulate =
        offers(properties::DECAP) != 0 && command.flag(place.field(context::DECAP_EN));
    let reformats = offers(properties::REFORMAT) | offers(properties::REFORMAT_L3_TUNNEL_TO_L2);
    let may_reformat = reformats != 0 && command.flag(place.field(context::REFORMAT_EN));
    let miss = read_miss(flows, hca, command, place, (kind, level))?;
    command.finish()?;
    require(u64::from(level) <= offers(properties::MAX_FT_LEVEL), "the level is too high")?;
    require(log_size <= offers(properties::LOG_MAX_FT_SIZE), "the table is too large")?;
    check_pool(flows, log_size)?;
    let (groups, values) = Default::default();
    let table =
        FlowTable { kind, level, log_size, may_decapsulate, may_reformat, miss, groups, values };
    let limit = 1 << offers(properties::LOG_MAX_FT_NUM);
    let uses = miss.map(|next| Kind::FlowTable.id(next)).into_iter().collect();
    command.reply(
        create_flow_table_out::TABLE_ID,
        hca.objects.create(&mut flows.tables, table, limit, uses)?,
    )
}

fn check_pool(flows: &Flows, log_size: u64) -> Outcome {
    let pool_of = |log_size| POOLS.into_iter().find(|&pool| pool >= log_size);
    let pool = pool_of(log_size).unwrap_or(LOG_POOL_ENTRIES);
    let sharers = flows.tables.iter().filter(|(_, table)| pool_of(table.log_size) == Some(pool));
    let has_room = sharers.count() < 1 << (LOG_POOL_ENTRIES - pool);
    ensure(has_room, Status::NO_RES_ERR, "the pool of tables of this size is used up")
}

fn modify(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    let offered = hca.capabilities.flow_table(FlowTableType::NIC_RX, properties::FLOW_TABLE_MODIFY);
    ensure(offered != 0, Status::BAD_OP_ERR, "this firmware cannot change a flow table")?;
    let number = table_of(flows, hca, command, modify_flow_table_in::TABLE_ID)?;
    let selected = command.get(modify_flow_table_in::MODIFY_FIELD_SELECT);
    require(selected == SELECT_MISS, "only the action on a miss can be changed")?;
    let &FlowTable { kind, level, .. } = hca.objects.get(&flows.tables, number)?;
    let place = modify_flow_table_in::FLOW_TABLE_CONTEXT;
    let miss = read_miss(flows, hca, command, place, (kind, level))?;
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
    flows.roots = flows.roots.map(|root| root.filter(|&root| root != number));
    Ok(())
}

fn set_root(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    let number = table_of(flows, hca, command, set_flow_table_root_in::TABLE_ID)?;
    command.finish()?;
    let kind = hca.objects.get(&flows.tables, number)?.kind;
    flows.roots[usize::from(kind.0)] = Some(number);
    Ok(())
}

fn create_group(flows: &mut Flows, hca: &mut Hca, command: &mut Command) -> Outcome {
    let table = table_of(flows, hca, command, create_flow_group_in::TABLE_ID)?;
    let first = command.get32(create_flow_group_in::START_FLOW_INDEX);
    let last = command.get32(create_flow_group_in::END_FLOW_INDEX);
    let criteria = command.get8(create_flow_group_in::MATCH_CRITERIA_ENABLE);
    let mask = command.bytes(create_flow_group_in::MATCH_CRITERIA.bytes());
    command.finish()?;

    let FlowTable { kind, log_size, groups, .. } = hca.objects.get(&flows.tables, table)?;
    require(first <= last && last >> log_size == 0, "the group is not inside its table")?;
    let overlaps = groups.range(..=last).next_back().is_some_and(|(_, it)| first <= it.last_index);
    require(!overlaps, "the group overlaps another")?;
    for (bit, part) in mask.chunks(CRITERION_LEN).enumerate() {
        let (enabled, used) = (criteria >> bit & 1 != 0, part.iter().any(|&byte| byte != 0));
        require(used || !enabled, "a criterion is enabled, and its mask is zero")
            .map_err(|refusal| refusal.with_syndrome(SYNDROME_CRITERION_WITHOUT_MASK))?;
        require(enabled || !used, "a mask is set, and its criterion is not enabled")
            .map_err(|refusal| refusal.with_syndrome(SYNDROME_MASK_WITHOUT_CRITERION))?;
    }
    flow_match::check_mask(hca, *kind, &mask)?;
    let lookup = Lookup { last_index: last, mask: Mask::new(&mask), rules: BTreeMap::new() };
    let group = FlowGroup { table, indices: first..=last, mask };
    let number =
        hca.objects.create(&mut flows.groups, group, u64::MAX, vec![Kind::FlowTable.id(table)])?;
    if let Some(table) = flows.tables.get_mut(table) {
        table.groups.insert(first, lookup);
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
