//! One PCI function, put together from its parts. Commands and doorbells are routed to them here.

use cxpmd_prm::{Opcode, wqe_ctrl_seg};

use crate::eth::Ethernet;
use crate::firmware::{Firmware, boot, eq, inert};
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome};
use crate::hca::dispatch::{Dispatch, Needs};
use crate::roce::Roce;
use crate::stats::Leaks;

pub(crate) struct Card {
    pub hca: Hca,
    pub firmware: Firmware,
    pub eth: Ethernet,
    pub roce: Roce,
    /// What teardowns and resets found still alive.
    abandoned: Leaks,
}

impl Card {
    pub fn new(hca: Hca) -> Self {
        let (firmware, eth, roce, abandoned) = Default::default();
        Self { hca, firmware, eth, roce, abandoned }
    }

    /// A function-level reset.
    pub fn reset(&mut self) {
        self.abandon_objects();
        self.abandoned.abandoned_pages += self.firmware.pages.held_in_all();
        self.firmware = Firmware::default();
        self.hca.reset();
    }

    /// Destroys every object at once, and remembers that the driver had not.
    fn abandon_objects(&mut self) {
        for (kind, count) in self.hca.objects.census() {
            *self.abandoned.abandoned_objects.entry(kind).or_default() += count;
        }
        self.hca.clear_objects();
        self.firmware.clear_objects();
        self.eth = Ethernet::default();
        self.roce = Roce::default();
    }

    /// The objects and pages that the driver has not given back.
    pub fn leaks(&self) -> Leaks {
        let (objects, pages) = (self.hca.objects.census(), self.firmware.pages.held_in_all());
        Leaks { objects, pages, ..self.abandoned.clone() }
    }

    /// Whether no doorbell waits to be served, and no completion or event to be written.
    pub fn is_idle(&self) -> bool {
        let Hca { delayed_cqs, compressing_cqs, events, .. } = &self.hca;
        let all_written = delayed_cqs.is_empty() && compressing_cqs.is_empty() && events.is_empty();
        all_written && self.eth.is_idle() && self.roce.is_idle()
    }

    /// Carries out a firmware command.
    pub fn execute(&mut self, command: &mut Command) -> Outcome {
        let reached = boot::progress(&self.firmware.pages, &self.hca);
        if inert::accepts(&self.hca, command) {
            return Needs::BootPages.check(reached);
        }
        let mut dispatch = Dispatch::new(&mut self.hca, command, reached);
        self.firmware.offer_commands(&mut dispatch);
        self.eth.offer_commands(&mut dispatch);
        self.roce.offer_commands(&mut dispatch);
        dispatch.finish()?;
        if command.opcode() == Opcode::TEARDOWN_HCA {
            self.abandon_objects();
        }
        Ok(())
    }

    /// The doorbell of an SQ or a QP, by its second word, which holds the queue's number.
    pub fn ring_send_queue(&mut self, uar: u32, word: u32) {
        self.hca.stats.doorbells += 1;
        self.hca.stats.bus_doorbell_bytes += size_of::<u64>() as u64;
        let number = wqe_ctrl_seg::QPN.from_word(word);
        if !self.eth.ring(uar, number) && !self.roce.ring(&mut self.hca, uar, number) {
            tracing::debug!("UAR {uar:#x} was rung for SQ {number:#x}, which is not ready on it");
            self.hca.stats.stray_doorbells += 1;
        }
    }

    /// Rings every SQ and QP on a UAR, since a doorbell for any of them may have been overwritten.
    pub fn ring_all_send_queues(&mut self, uar: u32) {
        self.roce.ring_all(uar);
        self.eth.ring_all(uar);
    }

    /// The doorbell with these two words has been followed by the rest of its WQE.
    pub fn note_blueflame(&mut self, doorbell: [u32; 2]) {
        self.roce.note_blueflame(&mut self.hca.stats, doorbell);
    }

    /// A write to one of the two EQ registers of a UAR.
    pub fn ring_eq(&mut self, uar: u32, word: u32, arm: bool) {
        eq::ring(&mut self.firmware.eqs, &mut self.hca, uar, word, arm);
    }
}
