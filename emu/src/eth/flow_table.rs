//! Flow tables and their groups. Only the NIC receive domain exists.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use cxpmd_prm::{
    Bits, CapabilityType, FlowTableType, MissAction, Nested, Opcode, Status, create_flow_group_in,
    create_flow_group_out, create_flow_table_in, create_flow_table_out, destroy_flow_group_in,
    destroy_flow_table_in, flow_table_context as context, flow_table_nic_cap,
    flow_table_prop_layout as properties, fte_match_param, modify_flow_table_in,
    set_flow_table_root_in,
};

use super::steering::{self, Rule};
use crate::card::Card;
use crate::firmware::command::{Command, Outcome, Refusal, ensure, require};
use crate::firmware::objects::Id;
use crate::firmware::{Handler, Needs};

const SYNDROME_VPORT_WITHOUT_FLAG: u32 = 0x754a4;
const SYNDROME_GROUP_HAS_ENTRIES: u32 = 0x563e2f;
const SYNDROME_CRITERION_WITHOUT_MASK: u32 = 0x7e1580;
const SYNDROME_MASK_WITHOUT_CRITERION: u32 = 0x17faa8;
/// The one bit of `MODIFY_FLOW_TABLE`'s `modify_field_select`.
const SELECT_MISS: u64 = 1;
/// Each bit of `match_criteria_enable` stands for so many bytes of the mask.
const CRITERION_LEN: usize = fte_match_param::OUTER_HEADERS.layout.bits / 8;

pub(crate) const COMMANDS: &[Handler] = &[
    (Opcode::CREATE_FLOW_TABLE, Needs::Ethernet, create),
    (Opcode::MODIFY_FLOW_TABLE, Needs::Ethernet, modify),
    (Opcode::DESTROY_FLOW_TABLE, Needs::Ethernet, destroy),
    (Opcode::SET_FLOW_TABLE_ROOT, Needs::Ethernet, set_root),
    (Opcode::CREATE_FLOW_GROUP, Needs::Ethernet, create_group),
    (Opcode::DESTROY_FLOW_GROUP, Needs::Ethernet, destroy_group),
];

pub(crate) struct FlowTable {
    pub(super) level: u8,
    size: u64,
    /// The table that gets the frames which match nothing here.
    pub(super) miss: Option<u32>,
    /// By their indices, which is the order in which they are tried.
    pub(super) rules: BTreeMap<u32, Rule>,
    /// The first and the last index of each group.
    groups: BTreeMap<u32, u32>,
}

/// A range of a table's indices whose entries all compare the same bits.
pub(crate) struct FlowGroup {
    table: u32,
    pub(super) indices: RangeInclusive<u32>,
    pub(super) mask: Vec<u8>,
}

/// A capability of the receive tables.
pub(super) fn property(card: &Card, field: Bits) -> u64 {
    let field = flow_table_nic_cap::FLOW_TABLE_PROPERTIES_NIC_RECEIVE.field(field);
    card.capabilities.get(CapabilityType::FLOW_TABLE, field)
}

/// Checks the vport and the type of table, which all flow commands have in the same place.
fn check_domain(command: &mut Command) -> Outcome {
    let names_vport = command.flag(create_flow_table_in::VPORT_NUMBER)
        && !create_flow_table_in::OTHER_VPORT.is_set(command.input());
    require(!names_vport, "a vport number is given without other_vport")
        .map_err(|refusal| refusal.real(SYNDROME_VPORT_WITHOUT_FLAG))?;
    let kind = FlowTableType(command.get8(create_flow_table_in::TABLE_TYPE));
    require(kind == FlowTableType::NIC_RX, "the model has only NIC receive tables")
}

/// Reads the number of the table that a command is about, and checks that it exists.
pub(super) fn table_of(card: &Card, command: &mut Command, field: Bits) -> Outcome<u32> {
    check_domain(command)?;
    let number = command.get32(field);
    card.objects.get::<FlowTable>(number).map(|_| number)
}

/// Frames go only to higher levels, so they cannot loop.
pub(super) fn check_jump(card: &Card, from_level: u8, to: u32) -> Outcome {
    let rises = card.objects.get::<FlowTable>(to)?.level > from_level;
    require(rises, "a table may forward only to one of a higher level")
}

/// Whether a table can name another for the frames that miss in it.
pub(crate) fn has_miss_tables(card: &Card) -> bool {
    property(card, properties::IDENTIFIED_MISS_TABLE_MODE) != 0
}

fn read_miss(card: &Card, command: &mut Command, place: Nested, level: u8) -> Outcome<Option<u32>> {
    if !has_miss_tables(card) {
        return Ok(None);
    }
    match MissAction(command.get8(place.field(context::TABLE_MISS_ACTION))) {
        MissAction::DEF => Ok(None),
        MissAction::FWD => {
            let next = command.get32(place.field(context::TABLE_MISS_ID));
            check_jump(card, level, next).map(|()| Some(next))
        }
        _ => Err(Refusal::bad_parameter("the function lacks this action on a miss")),
    }
}

fn create(card: &mut Card, command: &mut Command) -> Outcome {
    check_domain(command)?;
    let place = create_flow_table_in::FLOW_TABLE_CONTEXT;
    let level = command.get8(place.field(context::LEVEL));
    let log_size = command.get(place.field(context::LOG_SIZE));
    let miss = read_miss(card, command, place, level)?;
    command.finish()?;
    require(u64::from(level) <= property(card, properties::MAX_FT_LEVEL), "the level is too high")?;
    require(log_size <= property(card, properties::LOG_MAX_FT_SIZE), "the table is too large")?;
    let table = FlowTable {
        level,
        size: 1 << log_size,
        miss,
        rules: BTreeMap::new(),
        groups: BTreeMap::new(),
    };
    let limit = 1 << property(card, properties::LOG_MAX_FT_NUM);
    let uses = miss.map(Id::of::<FlowTable>).into_iter().collect();
    command.reply(create_flow_table_out::TABLE_ID, card.objects.create(table, limit, uses)?)
}

fn modify(card: &mut Card, command: &mut Command) -> Outcome {
    let offered = property(card, properties::FLOW_TABLE_MODIFY) != 0;
    ensure(offered, Status::BAD_OP_ERR, "this firmware cannot change a flow table")?;
    let number = table_of(card, command, modify_flow_table_in::TABLE_ID)?;
    let selected = command.get(modify_flow_table_in::MODIFY_FIELD_SELECT);
    require(selected == SELECT_MISS, "only the action on a miss can be changed")?;
    let level = card.objects.get::<FlowTable>(number)?.level;
    let miss = read_miss(card, command, modify_flow_table_in::FLOW_TABLE_CONTEXT, level)?;
    command.finish()?;
    card.objects
        .relink::<FlowTable>(number, miss.map(Id::of::<FlowTable>).into_iter().collect())?;
    card.objects.get_mut::<FlowTable>(number)?.miss = miss;
    Ok(())
}

fn destroy(card: &mut Card, command: &mut Command) -> Outcome {
    let number = table_of(card, command, destroy_flow_table_in::TABLE_ID)?;
    command.finish()?;
    card.objects.destroy::<FlowTable>(number)?;
    // Linux destroys its last table while that is the root.
    card.steering.root.take_if(|root| *root == number);
    Ok(())
}

fn set_root(card: &mut Card, command: &mut Command) -> Outcome {
    let number = table_of(card, command, set_flow_table_root_in::TABLE_ID)?;
    command.finish()?;
    card.steering.root = Some(number);
    Ok(())
}

fn create_group(card: &mut Card, command: &mut Command) -> Outcome {
    let table = table_of(card, command, create_flow_group_in::TABLE_ID)?;
    let first = command.get32(create_flow_group_in::START_FLOW_INDEX);
    let last = command.get32(create_flow_group_in::END_FLOW_INDEX);
    let criteria = command.get8(create_flow_group_in::MATCH_CRITERIA_ENABLE);
    let mask = command.bytes(create_flow_group_in::MATCH_CRITERIA.bytes());
    command.finish()?;

    let FlowTable { size, groups, .. } = card.objects.get::<FlowTable>(table)?;
    require(first <= last && u64::from(last) < *size, "the group is not inside its table")?;
    let overlaps = groups.range(..=last).next_back().is_some_and(|(_, &end)| first <= end);
    require(!overlaps, "the group overlaps another")?;
    for (bit, part) in mask.chunks(CRITERION_LEN).enumerate() {
        let (enabled, used) = (criteria >> bit & 1 != 0, part.iter().any(|&byte| byte != 0));
        require(used || !enabled, "a criterion is enabled, and its mask is zero")
            .map_err(|refusal| refusal.real(SYNDROME_CRITERION_WITHOUT_MASK))?;
        require(enabled || !used, "a mask is set, and its criterion is not enabled")
            .map_err(|refusal| refusal.real(SYNDROME_MASK_WITHOUT_CRITERION))?;
    }
    steering::check_mask(card, &mask)?;
    let group = FlowGroup { table, indices: first..=last, mask };
    let number = card.objects.create(group, u64::MAX, vec![Id::of::<FlowTable>(table)])?;
    if let Some(table) = card.objects.flow_tables.get_mut(table) {
        table.groups.insert(first, last);
    }
    command.reply(create_flow_group_out::GROUP_ID, number)
}

/// Checks that a group is in a table.
pub(super) fn group_in(card: &Card, table: u32, number: u32) -> Outcome<&FlowGroup> {
    let group = card.objects.get::<FlowGroup>(number)?;
    ensure(group.table == table, Status::BAD_RES_ERR, "the group is in another table")?;
    Ok(group)
}

fn destroy_group(card: &mut Card, command: &mut Command) -> Outcome {
    let table = table_of(card, command, destroy_flow_group_in::TABLE_ID)?;
    let number = command.only(destroy_flow_group_in::GROUP_ID)?;
    group_in(card, table, number)?;
    let destroyed = card.objects.destroy::<FlowGroup>(number);
    let group = destroyed.map_err(|refusal| refusal.real(SYNDROME_GROUP_HAS_ENTRIES))?;
    if let Some(table) = card.objects.flow_tables.get_mut(table) {
        table.groups.remove(group.indices.start());
    }
    Ok(())
}
