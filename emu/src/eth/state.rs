//! A function's Ethernet objects, and the commands and doorbells that reach them.

use super::flow_table::{self, Flows};
use super::loopback::Loopback;
use super::rq::{self, Rqs};
use super::rqt::{self, Rqt};
use super::sq::{self, Sqs};
use super::tir::{self, Tir};
use super::tis::{self, Tis};
use super::tunnel::{self, Parser};
use super::{flow_counter, flow_entry, modify_header, reformat};
use crate::hca::Hca;
use crate::hca::dispatch::Dispatch;
use crate::hca::objects::Table;
use crate::host::Host;

#[derive(Default)]
pub(crate) struct Ethernet {
    pub(super) parser: Parser,
    pub(super) flows: Flows,
    pub(super) tirs: Table<Tir>,
    pub(super) rqts: Table<Rqt>,
    pub(super) rqs: Rqs,
    tises: Table<Tis>,
    pub(super) sqs: Sqs,
    pub(super) loopback: Loopback,
}

impl Ethernet {
    pub fn offer_commands(&mut self, dispatch: &mut Dispatch) {
        dispatch.offer_with(flow_counter::COMMANDS, &mut self.flows.counters);
        dispatch.offer_with(flow_entry::COMMANDS, &mut self.flows);
        dispatch.offer_with(flow_table::COMMANDS, &mut self.flows);
        dispatch.offer_with(modify_header::COMMANDS, &mut self.flows.modify_headers);
        dispatch.offer_with(reformat::COMMANDS, &mut self.flows.reformats);
        dispatch.offer_with(rq::COMMANDS, &mut self.rqs);
        dispatch.offer_with(rqt::COMMANDS, &mut self.rqts);
        dispatch.offer_with(sq::COMMANDS, &mut self.sqs);
        dispatch.offer_via(tir::COMMANDS, |run, hca, command| {
            run(&mut self.tirs, &mut self.loopback, hca, command)
        });
        dispatch.offer_with(tis::COMMANDS, &mut self.tises);
        dispatch.offer_with(tunnel::COMMANDS, &mut self.parser);
    }

    /// A send doorbell. False if no SQ of that number is ready on the UAR.
    pub fn ring(&mut self, uar: u32, sqn: u32) -> bool {
        sq::wake(&mut self.sqs, uar, sqn)
    }

    /// Rings every SQ on a UAR.
    pub fn ring_all(&mut self, uar: u32) {
        for sqn in self.sqs.table.span() {
            self.ring(uar, sqn);
        }
    }

    /// Flushes one buffer of each RQ that is in error, and says whether there was any.
    #[inline]
    pub fn flush_failed_rqs(&mut self, hca: &mut Hca, host: &mut dyn Host) -> bool {
        rq::flush_failed(&mut self.rqs, hca, host)
    }

    /// Whether no doorbell waits to be served, and no merged frame to be delivered.
    pub fn is_idle(&self) -> bool {
        self.sqs.busy.is_empty() && self.rqs.merging.is_empty()
    }
}
