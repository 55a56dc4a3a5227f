//! The card's counters for flow rules.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use cxpmd_prm::{
    FLOW_COUNTER_BULK_UNIT, Opcode, alloc_flow_counter_in, alloc_flow_counter_out, cmd_hca_cap,
    dealloc_flow_counter_in, flow_table_prop_layout, query_flow_counter_in, query_flow_counter_out,
    traffic_counter,
};

use super::ageing::{Activity, Ageing};
use crate::control::{Control, Object, ObjectBuilder};
use crate::error::Result;
use crate::firmware::Command;
use crate::resources::Function;

/// What a rule has counted since it was made.
#[doc(alias = "rte_flow_query_count")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlowCount {
    /// The frames that it took.
    pub packets: u64,
    /// Their bytes.
    pub bytes: u64,
}

impl FlowCount {
    /// The increase from `before`. Counters are reused, and never cleared.
    pub(crate) fn since(self, before: Self) -> Self {
        Self {
            packets: self.packets.wrapping_sub(before.packets),
            bytes: self.bytes.wrapping_sub(before.bytes),
        }
    }
}

#[derive(Clone)]
pub(crate) struct FlowCounter {
    pub id: u32,
    /// The bulk allocation that it is part of.
    pub block: Arc<Object>,
}

/// A counter while a rule has it.
pub(crate) struct CounterLease {
    pub counter: FlowCounter,
    /// Its value when the rule got it.
    pub before: FlowCount,
    pub ageing: Option<Ageing>,
    /// Its bank, and its block there.
    home: (usize, usize),
}

impl CounterLease {
    pub fn count(&self) -> Result<FlowCount> {
        Ok(self.counter.read()?.since(self.before))
    }

    /// Goes on from what another counter has counted.
    pub fn carry(&mut self, count: FlowCount) {
        self.before = self.before.since(count);
    }
}

impl FlowCounter {
    fn read(&self) -> Result<FlowCount> {
        Ok(read(self.block.control(), self.id, 1)?[0])
    }
}

/// A port's flow counters. None is cleared or freed while the port is open, and drop rules take
/// theirs from a bank of their own. So that bank's sum is all that rules have ever dropped,
/// destroyed rules included.
pub(crate) struct FlowCounters {
    control: Control,
    /// `flow_counter_bulk` for each allocation, or 0 to allocate singly. `None` if the card has no
    /// flow counters.
    bulk: Option<u32>,
    /// For rules that pass, and for those that drop.
    banks: [Bank; 2],
    /// `None` until the VLAN filter is first used. Then its counter, if the card has counters.
    vlan_filter: Option<Option<FlowCounter>>,
    /// By the number of each rule that counts: its counter, and the count when the rule got it.
    pub counted_rules: BTreeMap<u32, (FlowCounter, FlowCount)>,
}

#[derive(Default)]
struct Bank {
    blocks: Vec<Block>,
    /// Those of them that have free counters.
    open: BTreeSet<usize>,
}

struct Block {
    object: Arc<Object>,
    /// The places of its free counters, each with its value if that is known.
    free: Vec<(u32, Option<FlowCount>)>,
    activity: Weak<Activity>,
}

impl FlowCounters {
    pub fn new(function: &Function) -> Self {
        let caps = function.capabilities();
        // Each bit stands for a bulk size; the lowest one is enough.
        let offered = caps.general.get(cmd_hca_cap::FLOW_COUNTER_BULK_ALLOC);
        let exist = caps.receive_table(flow_table_prop_layout::FLOW_COUNTER) != 0;
        let bulk = exist.then_some(offered & offered.wrapping_neg());
        Self {
            control: function.control.clone(),
            bulk,
            banks: Default::default(),
            vlan_filter: None,
            counted_rules: BTreeMap::new(),
        }
    }

    pub fn control(&self) -> &Control {
        &self.control
    }

    /// A counter, if the card has any.
    pub fn take(&mut self, for_drops: bool, ages: bool) -> Result<Option<CounterLease>> {
        let Some(bulk) = self.bulk else { return Ok(None) };
        let (Bank { blocks, open }, len) =
            (&mut self.banks[usize::from(for_drops)], block_len(bulk));
        if open.is_empty() {
            // A new counter is zero, as Linux takes it to be.
            let free = (0..len).rev().map(|place| (place, Some(FlowCount::default()))).collect();
            blocks.push(Block {
                object: allocate(&self.control, bulk)?,
                free,
                activity: Weak::new(),
            });
            open.insert(blocks.len() - 1);
        }
        let index = *open.first().expect("one was just added");
        let Block { object, free, activity } = &mut blocks[index];
        if let Some((_, None)) = free.last() {
            let counts = read(&self.control, object.number(), len)?;
            free.iter_mut().for_each(|(place, count)| *count = Some(counts[*place as usize]));
        }
        let Some((place, Some(before))) = free.pop() else { unreachable!("it is open, and read") };
        if free.is_empty() {
            open.remove(&index);
        }
        let ageing = ages.then(|| {
            let shared = activity.upgrade();
            let shared =
                shared.unwrap_or_else(|| Activity::watch(&self.control, object.number(), len));
            *activity = Arc::downgrade(&shared);
            Ageing::new(shared, place as usize, before)
        });
        let id = object.number().wrapping_add(place);
        let (counter, home) =
            (FlowCounter { id, block: Arc::clone(object) }, (for_drops.into(), index));
        Ok(Some(CounterLease { counter, before, ageing, home }))
    }

    pub fn give_back(&mut self, lease: CounterLease) {
        let (FlowCounter { id, block }, (bank, index)) = (lease.counter, lease.home);
        self.banks[bank].blocks[index].free.push((id.wrapping_sub(block.number()), None));
        self.banks[bank].open.insert(index);
    }

    /// The counter that all entries of the VLAN filter share, if the card has any.
    pub fn for_vlan_filter(&mut self) -> Result<Option<FlowCounter>> {
        if self.vlan_filter.is_none() {
            let block = self.bulk.map(|_| allocate(&self.control, 0)).transpose()?;
            self.vlan_filter = Some(block.map(|block| FlowCounter { id: block.number(), block }));
        }
        Ok(self.vlan_filter.clone().flatten())
    }

    /// The frames that the VLAN filter has dropped.
    pub fn refused_by_vlan(&self) -> Result<Option<u64>> {
        let Some(counter) = &self.vlan_filter else { return Ok(Some(0)) };
        counter.as_ref().map(|counter| Ok(counter.read()?.packets)).transpose()
    }

    /// The frames that rules have dropped.
    pub fn dropped(&self) -> Result<Option<u64>> {
        let Some(bulk) = self.bulk else { return Ok(None) };
        let mut sum = 0u64;
        for block in &self.banks[1].blocks {
            let counts = read(&self.control, block.object.number(), block_len(bulk))?;
            sum = counts.iter().fold(sum, |sum, count| sum.wrapping_add(count.packets));
        }
        Ok(Some(sum))
    }

    /// What each of `counted_rules` has counted, with one command for each block of counters.
    pub fn read_counted_rules(&self) -> Result<Vec<(u32, FlowCount)>> {
        let (len, mut blocks) = (block_len(self.bulk.unwrap_or(0)), BTreeMap::new());
        let read_rule = |(&rule, (counter, before)): (_, &(FlowCounter, FlowCount))| {
            let first = counter.block.number();
            let counts = match blocks.entry(first) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(read(&self.control, first, len)?),
            };
            Ok((rule, counts[counter.id.wrapping_sub(first) as usize].since(*before)))
        };
        self.counted_rules.iter().map(read_rule).collect()
    }
}

fn block_len(bulk: u32) -> u32 {
    (bulk * FLOW_COUNTER_BULK_UNIT as u32).max(1)
}

fn allocate(control: &Control, bulk: u32) -> Result<Arc<Object>> {
    ObjectBuilder::new(
        Command::new(Opcode::ALLOC_FLOW_COUNTER, alloc_flow_counter_in::BYTES)
            .with(alloc_flow_counter_in::FLOW_COUNTER_BULK, bulk),
        Command::new(Opcode::DEALLOC_FLOW_COUNTER, dealloc_flow_counter_in::BYTES),
    )
    .numbered(alloc_flow_counter_out::FLOW_COUNTER_ID, dealloc_flow_counter_in::FLOW_COUNTER_ID)
    .create(control)
}

/// Reads `count` counters with consecutive ids.
fn read(control: &Control, first: u32, count: u32) -> Result<Vec<FlowCount>> {
    Ok(counts_in(&control.execute(query(first, count))?, count).collect())
}

pub(super) fn query(first: u32, count: u32) -> Command {
    Command::new(Opcode::QUERY_FLOW_COUNTER, query_flow_counter_in::BYTES)
        .with(query_flow_counter_in::FLOW_COUNTER_ID, first)
        .with(query_flow_counter_in::NUM_OF_COUNTERS, if count > 1 { count } else { 0 })
        .reply(query_flow_counter_out::FLOW_STATISTICS.end(count as usize))
}

pub(super) fn counts_in(reply: &[u8], count: u32) -> impl Iterator<Item = FlowCount> {
    let all = (0..count as usize).map(|place| query_flow_counter_out::FLOW_STATISTICS.at(place));
    all.map(|counter| FlowCount {
        packets: counter.field(traffic_counter::PACKETS).get(reply),
        bytes: counter.field(traffic_counter::OCTETS).get(reply),
    })
}
