//! A QP's send queue: WQEs are fetched from its ring, and completed in the same order.

use std::collections::VecDeque;

use cxpmd_prm::{
    CqeOpcode, SEND_DOORBELL_RECORD, SEND_WQE_BB, SEND_WQE_DS, WqeControl, cqe64,
    wqe_ctrl_seg as control, wqe_ctrl_seg_dci,
};

use super::completion::CqeWriter;
use crate::hca::Hca;
use crate::hca::cqe::Failure;
use crate::hca::ring::PageList;
use crate::host::{DmaFault, Host};
use crate::stats::Stats;

/// What a request that has succeeded leaves for its completion.
#[derive(Default)]
pub(super) struct Success {
    pub len: usize,
    pub inline: Vec<u8>,
}

/// A WQE that has been fetched and not yet completed.
pub(super) struct Entry {
    index: u16,
    opcode: u8,
    /// The completion mode: the two `ce` bits of `fm_ce_se`.
    mode: u8,
    pub stream: u16,
    pub outcome: Option<Result<Success, Failure>>,
}

impl Entry {
    /// Writes its completion, if it has failed or asks for one.
    pub fn complete(
        &self,
        hca: &mut Hca,
        host: &mut dyn Host,
        cqe_writer: &CqeWriter,
        outcome: Result<&Success, Failure>,
    ) {
        let mut cqe = cqe_writer.begin(self.index, 0);
        cqe64::WQE_OPCODE.set(&mut cqe, self.opcode);
        match outcome {
            Ok(_) if self.mode & WqeControl::CQ_UPDATE.0 == 0 => {}
            Ok(success) => {
                cqe64::BYTE_CNT.set(&mut cqe, success.len as u64);
                cqe64::SOLICITED.set(&mut cqe, self.mode == WqeControl::CQ_UPDATE_AND_EQE.0);
                cqe_writer.succeed(hca, host, &mut cqe, &success.inline);
            }
            Err(failure) => cqe_writer.fail(hca, host, &mut cqe, CqeOpcode::REQ_ERR, failure),
        }
    }
}

/// The WQEs in flight, oldest first. DCI streams finish them in any order, but they complete in
/// this one.
#[derive(Default)]
pub(super) struct Outstanding {
    entries: VecDeque<Entry>,
    first_serial: u64,
}

impl Outstanding {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_oldest(&self, serial: u64) -> bool {
        serial == self.first_serial
    }

    pub fn set_outcome(&mut self, serial: u64, outcome: Result<Success, Failure>) {
        if let Some(entry) = self.entries.get_mut(serial.wrapping_sub(self.first_serial) as usize) {
            entry.outcome = Some(outcome);
        }
    }

    /// Takes the oldest WQE if it has an outcome or, with `even_unfinished`, in any case.
    pub fn retire(&mut self, even_unfinished: bool) -> Option<Entry> {
        let entry =
            self.entries.pop_front_if(|entry| even_unfinished || entry.outcome.is_some())?;
        self.first_serial += 1;
        Some(entry)
    }
}

/// A WQE straight from the ring.
pub(super) struct Fetched {
    pub serial: u64,
    pub stream: u16,
    pub bytes: Result<Vec<u8>, Failure>,
}

pub(super) struct SendQueue {
    ring: PageList,
    log_size: u32,
    longest_wqe: usize,
    pub record: u64,
    /// The counter in the doorbell record when that was last read.
    pub posted: u16,
    /// The count of blocks that have been fetched.
    pub fetched: u16,
    pub outstanding: Outstanding,
    /// Whether the next WQE has come with its doorbell.
    has_copy: bool,
    /// The index and the length of the last WQE, if it was counted as read.
    last_read: Option<(u16, u64)>,
}

impl SendQueue {
    pub fn new(ring: PageList, log_size: u32, longest_wqe: usize, record: u64) -> Self {
        let outstanding = Outstanding::default();
        Self {
            ring,
            log_size,
            longest_wqe,
            record,
            posted: 0,
            fetched: 0,
            outstanding,
            has_copy: false,
            last_read: None,
        }
    }

    pub fn reset(&mut self) {
        (self.posted, self.fetched, self.outstanding) = (0, 0, Outstanding::default());
        (self.has_copy, self.last_read) = (false, None);
    }

    /// Counts the WQE at `index` as one that came by BlueFlame, unless others wait before it. Over
    /// vfio-user the copy comes a word at a time, so the WQE may already have been fetched. Its
    /// read is then taken back out of the counts.
    pub fn note_blueflame(&mut self, stats: &mut Stats, index: u16) {
        if index == self.fetched {
            self.has_copy = true;
        } else if let Some((_, len)) = self.last_read.take_if(|last| last.0 == index) {
            stats.rdma_wqe_reads -= 1;
            stats.bus_send_wqe_bytes -= len;
        }
    }

    pub fn read_record(&mut self, host: &mut dyn Host) -> Result<(), DmaFault> {
        let address = self.record.wrapping_add(SEND_DOORBELL_RECORD as u64);
        host.load_be32(address).map(|counter| self.posted = counter as u16)
    }

    fn backlog(&self) -> usize {
        self.posted.wrapping_sub(self.fetched).into()
    }

    pub fn has_backlog(&self) -> bool {
        self.posted != self.fetched
    }

    /// Fetches the next WQE, if one is posted, and adds it to `outstanding`.
    pub fn fetch(&mut self, hca: &mut Hca, host: &mut dyn Host, qp: u32) -> Option<Fetched> {
        if !self.has_backlog() {
            return None;
        }
        let mut wqe = vec![0; SEND_WQE_BB];
        let read = self.read(host, qp, &mut wqe);
        let len = control::DS.get(&wqe) as usize * SEND_WQE_DS;
        let blocks = len.div_ceil(SEND_WQE_BB).clamp(1, self.backlog());
        let stream = wqe_ctrl_seg_dci::DCI_STREAM_CHANNEL_ID.get(&wqe) as u16;
        let serial = self.outstanding.first_serial + self.outstanding.len() as u64;
        self.outstanding.entries.push_back(Entry {
            index: self.fetched,
            opcode: control::OPCODE.get(&wqe) as u8,
            mode: control::FM_CE_SE.get(&wqe) as u8 & WqeControl::CQ_UPDATE_AND_EQE.0,
            stream,
            outcome: None,
        });
        let is_read = !std::mem::take(&mut self.has_copy);
        self.last_read = is_read.then_some((self.fetched, (blocks * SEND_WQE_BB) as u64));
        self.fetched = self.fetched.wrapping_add(blocks as u16);
        hca.stats.rdma_wqes += 1;
        hca.stats.rdma_wqe_reads += u64::from(is_read);
        hca.stats.bus_send_wqe_bytes += self.last_read.map_or(0, |(_, len)| len);
        wqe.truncate(len);
        Some(Fetched { serial, stream, bytes: read.map(|()| wqe) })
    }

    /// Reads the first block into `wqe`, and then as many more as that says.
    fn read(&self, host: &mut dyn Host, qp: u32, wqe: &mut Vec<u8>) -> Result<(), Failure> {
        let blocks_in_ring = 1 << self.log_size;
        let mut read_block = |number: usize, block: &mut [u8]| {
            let offset = (usize::from(self.fetched) + number) % blocks_in_ring * SEND_WQE_BB;
            self.ring.read(host, offset as u64, block).map_err(Failure::read_fault)
        };
        read_block(0, wqe)?;
        let len = control::DS.get(wqe) as usize * SEND_WQE_DS;
        let checks = [
            (self.backlog() <= blocks_in_ring, "more is posted than the ring holds"),
            (control::WQE_INDEX.get(wqe) == u64::from(self.fetched), "the WQE's index is wrong"),
            (control::QPN.get32(wqe) == qp, "the WQE names another queue pair"),
            (len <= self.longest_wqe, "the WQE is longer than the firmware allows"),
            (
                (1..=self.backlog() * SEND_WQE_BB).contains(&len),
                "the WQE is empty, or not all posted",
            ),
        ];
        if let Some((_, problem)) = checks.into_iter().find(|check| !check.0) {
            return Err(Failure::bad_wqe(problem));
        }
        wqe.resize(len.next_multiple_of(SEND_WQE_BB), 0);
        let mut later = wqe.chunks_mut(SEND_WQE_BB).enumerate().skip(1);
        later.try_for_each(|(number, block)| read_block(number, block))
    }
}
