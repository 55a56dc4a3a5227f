//! Flow counters, which count the frames that match flow table entries.

use cxpmd_prm::{
    FLOW_COUNTER_BULK_UNIT, FlowTableType, Opcode, Status, alloc_flow_counter_in,
    alloc_flow_counter_out, cmd_hca_cap, dealloc_flow_counter_in,
    flow_table_prop_layout as properties, query_flow_counter_in as query_in,
    query_flow_counter_out, traffic_counter,
};

use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, Refusal, ensure, require};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::objects::{Id, Kind, Object, Table};
use crate::port::traffic::Tally;

/// A counter's id has its index in its block in this many low bits, and the block's number above
/// them. That is enough for the one bulk size that the profiles offer.
const PLACE_BITS: u32 = 9;
/// In a query of several counters, the first id and the count are multiples of this.
const QUERY_ALIGN: u32 = 4;

pub(super) const COMMANDS: &[HandlerWith<Table<FlowCounters>>] = &[
    (Opcode::ALLOC_FLOW_COUNTER, Needs::Ethernet, alloc),
    (Opcode::DEALLOC_FLOW_COUNTER, Needs::Ethernet, dealloc),
    (Opcode::QUERY_FLOW_COUNTER, Needs::Ethernet, query),
];

/// The counters that were allocated together. ASSUMED: octets leave out the frame check sequence.
pub(super) struct FlowCounters(Box<[Tally]>);

impl Object for FlowCounters {
    const KIND: Kind = Kind::FlowCounters;
}

fn split(id: u32) -> (u32, usize) {
    (id >> PLACE_BITS, id as usize % (1 << PLACE_BITS))
}

impl Table<FlowCounters> {
    #[inline]
    pub fn counter(&mut self, id: u32) -> Option<&mut Tally> {
        let (block, place) = split(id);
        self.get_mut(block)?.0.get_mut(place)
    }
}

/// Checks that a counter exists.
pub(super) fn check(blocks: &Table<FlowCounters>, id: u32) -> Outcome {
    let (block, place) = split(id);
    let exists = blocks.get(block).is_some_and(|block| place < block.0.len());
    ensure(exists, Status::BAD_RES_ERR, "no such flow counter")
}

/// The object that holds a counter.
pub(super) fn block_of(id: u32) -> Id {
    Kind::FlowCounters.id(split(id).0)
}

fn alloc(blocks: &mut Table<FlowCounters>, hca: &mut Hca, command: &mut Command) -> Outcome {
    let offered = hca.capabilities.flow_table(FlowTableType::NIC_RX, properties::FLOW_COUNTER) != 0;
    ensure(offered, Status::BAD_OP_ERR, "this firmware has no flow counters")?;
    let bulk = command.only(alloc_flow_counter_in::FLOW_COUNTER_BULK)?;
    let capabilities = &hca.capabilities;
    let offered = u64::from(bulk) == capabilities.general(cmd_hca_cap::FLOW_COUNTER_BULK_ALLOC);
    require(bulk == 0 || offered, "the function lacks this size of bulk")?;
    let count = (bulk as usize * FLOW_COUNTER_BULK_UNIT).max(1);
    let limit = capabilities.general(cmd_hca_cap::MAX_FLOW_COUNTER_31_16) << u16::BITS
        | capabilities.general(cmd_hca_cap::MAX_FLOW_COUNTER_15_0);
    let block = FlowCounters(vec![Tally::default(); count].into());
    let number = hca.objects.create(blocks, block, limit, Vec::new())?;
    command.reply(alloc_flow_counter_out::FLOW_COUNTER_ID, number << PLACE_BITS)
}

fn dealloc(blocks: &mut Table<FlowCounters>, hca: &mut Hca, command: &mut Command) -> Outcome {
    match split(command.only(dealloc_flow_counter_in::FLOW_COUNTER_ID)?) {
        (block, 0) => hca.objects.destroy(blocks, block).map(drop),
        _ => Err(Refusal::bad_parameter("a bulk of counters is freed whole, by its first id")),
    }
}

fn query(blocks: &mut Table<FlowCounters>, _: &mut Hca, command: &mut Command) -> Outcome {
    let clear = command.flag(query_in::CLEAR);
    let count = command.get32(query_in::NUM_OF_COUNTERS);
    let first = command.only(query_in::FLOW_COUNTER_ID)?;
    if count == 0 {
        check(blocks, first)?;
    } else {
        let aligned = first.is_multiple_of(QUERY_ALIGN) && count.is_multiple_of(QUERY_ALIGN);
        require(aligned, "a query of several counters is aligned to four")?;
    }
    // Linux queries ranges with unallocated ids in them, which read as zero.
    for (index, id) in (first..=u32::MAX).take(count.max(1) as usize).enumerate() {
        let Some(tally) = blocks.counter(id) else { continue };
        let place = query_flow_counter_out::FLOW_STATISTICS.at(index);
        command.reply(place.field(traffic_counter::PACKETS), tally.frames)?;
        command.reply(place.field(traffic_counter::OCTETS), tally.bytes)?;
        if clear {
            *tally = Tally::default();
        }
    }
    Ok(())
}
