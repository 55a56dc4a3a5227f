//! Walks a frame through the flow tables of one direction.

use cxpmd_prm::FlowTableType;

use super::flow_counter::FlowCounters;
use super::flow_match::{Key, key_of};
use super::flow_table::{Destination, Flows, Rule};
use super::tunnel::{Parsed, Parser};
use crate::hca::capabilities::Capabilities;
use crate::hca::objects::Table;

/// Entries that ignore levels can make a loop. ASSUMED: a card drops a frame that meets so many
/// tables.
const MAX_TABLES: usize = 256;

/// How a frame's walk ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The last table had no entry for it.
    Missed,
    /// An entry let it through without naming a destination.
    Allowed,
    /// An entry dropped it, or forwarded it to TIRs.
    Taken,
}

/// A frame and what the parser found in it.
#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub bytes: &'a [u8],
    pub parsed: &'a Parsed,
}

/// What a walk leaves behind. It is kept between frames, so that only edits allocate.
#[derive(Default)]
pub(super) struct Walk {
    /// The counter of each entry that matched, and the length that the frame had there.
    counters: Vec<(u32, usize)>,
    /// The frame as each entry that edits has left it.
    edited: Vec<(Vec<u8>, Parsed)>,
    pub exits: Vec<Exit>,
}

/// A TIR that gets the frame.
#[derive(Clone, Copy)]
pub(super) struct Exit {
    pub tir: u32,
    pub flow_tag: u32,
    pub metadata: [u8; 4],
    /// How many entries had edited the frame by then.
    pub edits: usize,
}

impl Walk {
    #[inline]
    pub fn run(
        &mut self,
        (flows, parser, capabilities): (&Flows, &Parser, &Capabilities),
        kind: FlowTableType,
        frame: Frame,
    ) -> Verdict {
        let mut key = key_of(frame.bytes, frame.parsed);
        self.counters.clear();
        self.edited.clear();
        self.exits.clear();
        let (mut next, mut flow_tag, mut verdict) = (flows.root(kind), 0, Verdict::Missed);
        let mut metadata = [0; 4];
        for _ in 0..MAX_TABLES {
            let Some(table) = next.take().and_then(|number| flows.tables.get(number)) else {
                return verdict;
            };
            let Some(rule) = table.find(&key) else {
                (next, verdict) = (table.miss, Verdict::Missed);
                continue;
            };
            verdict = if rule.allows { Verdict::Allowed } else { Verdict::Taken };
            if let Some(counter) = rule.counter {
                self.counters.push((counter, self.last_form(frame).bytes.len()));
            }
            if rule.tag != 0 {
                flow_tag = rule.tag;
            }
            if !rule.edits.are_none() {
                key = self.edit((flows, parser, capabilities), rule, frame, &mut metadata);
            }
            for &destination in &rule.destinations {
                match destination {
                    Destination::Table(number) => next = Some(number),
                    Destination::Tir(tir) => {
                        self.exits.push(Exit { tir, flow_tag, metadata, edits: self.edited.len() });
                    }
                }
            }
        }
        Verdict::Taken
    }

    /// Later tables and the TIR see the frame as the entry has left it.
    #[inline(never)]
    fn edit(
        &mut self,
        (flows, parser, capabilities): (&Flows, &Parser, &Capabilities),
        rule: &Rule,
        original: Frame,
        metadata: &mut [u8; 4],
    ) -> Key {
        let Frame { bytes, parsed } = self.last_form(original);
        let bytes = rule.edits.apply(flows, bytes, parsed, metadata);
        let parsed = parser.parse(capabilities, &bytes);
        let key = key_of(&bytes, &parsed);
        self.edited.push((bytes, parsed));
        key
    }

    /// The frame after so many `edits`.
    #[inline]
    pub fn form<'a>(&'a self, original: Frame<'a>, edits: usize) -> Frame<'a> {
        let edited = edits.checked_sub(1).map(|index| &self.edited[index]);
        edited.map_or(original, |(bytes, parsed)| Frame { bytes, parsed })
    }

    #[inline]
    pub fn last_form<'a>(&'a self, original: Frame<'a>) -> Frame<'a> {
        self.form(original, self.edited.len())
    }

    /// Adds the frame to its entries' counters. It is apart from `run`, since a frame that waits for
    /// a buffer is steered many times.
    ///
    /// ASSUMED: an entry counts the bytes that the frame has before the entry's own edits.
    #[inline]
    pub fn count(&self, counters: &mut Table<FlowCounters>) {
        for &(id, len) in &self.counters {
            if let Some(tally) = counters.counter(id) {
                (tally.frames, tally.bytes) = (tally.frames + 1, tally.bytes + len as u64);
            }
        }
    }
}
