//! Walks a frame through the flow tables.

use super::flow_counter::FlowCounters;
use super::flow_match::key_of;
use super::flow_table::Destination;
use super::state::Ethernet;
use super::tir::RxTarget;
use crate::hca::objects::Table;
use crate::port::headers::Headers;

#[derive(Default)]
pub(super) struct Steering {
    /// The counters of the rules that the last frame matched.
    counters: Vec<u32>,
}

impl Steering {
    /// Adds each RQ that gets the frame to `targets`. False if the last table had no matching
    /// entry.
    #[inline]
    pub fn steer(
        &mut self,
        eth: &Ethernet,
        frame: &[u8],
        headers: &Headers,
        targets: &mut Vec<RxTarget>,
    ) -> bool {
        let key = key_of(frame, headers);
        self.counters.clear();
        let (mut next, mut tag, mut matched) = (eth.flows.root, 0, false);
        while let Some(table) = next.take().and_then(|number| eth.flows.tables.get(number)) {
            let rule = table.rules.values().find(|rule| rule.pattern.matches(&key));
            matched = rule.is_some();
            let Some(rule) = rule else {
                next = table.miss;
                continue;
            };
            self.counters.extend(rule.counter);
            if rule.tag != 0 {
                tag = rule.tag;
            }
            for &destination in &rule.destinations {
                match destination {
                    Destination::Table(number) => next = Some(number),
                    Destination::Tir(number) => {
                        let tir = eth.tirs.get(number);
                        targets
                            .extend(tir.and_then(|tir| tir.choose(&eth.rqts, frame, headers, tag)));
                    }
                }
            }
        }
        matched
    }

    /// Adds the frame that was last steered to its entries' counters. It is apart from `steer`,
    /// since a frame that waits for a buffer is steered many times.
    #[inline]
    pub fn count(&self, counters: &mut Table<FlowCounters>, frame: &[u8]) {
        for &id in &self.counters {
            if let Some(tally) = counters.counter(id) {
                tally.count(frame);
            }
        }
    }
}
