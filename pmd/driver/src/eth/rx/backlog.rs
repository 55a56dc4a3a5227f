//! Counting the frames that wait in a receive ring, without consuming them.

use cxpmd_prm::{CqeFormat, CqeOpcode, MINI_CQE_ARRAY_SIZE, cqe64, mini_cqe8};

use super::RxQueue;
use super::general::{is_filler, is_length_error};

impl RxQueue {
    /// How many frames wait in the ring: what [`RxQueue::rx_burst`] would deliver to a burst with
    /// room for all. It reads their CQEs, so its cost grows with the count, but it makes no syscall
    /// and consumes nothing.
    #[doc(alias = "rte_eth_rx_queue_count")]
    pub fn backlog(&self) -> usize {
        let opened = self.compressed.minis().iter();
        let mut frames = opened.filter(|mini| self.has_frame(mini.byte_count())).count();
        let mut slot = 0;
        while let Some(cqe) = self.completions.peek_ahead(slot) {
            let byte_count = cqe.get(cqe64::BYTE_CNT);
            if is_length_error(cqe) {
                slot += 1;
            } else if cqe.opcode() != CqeOpcode::RESP_SEND {
                break;
            } else if cqe.get(cqe64::FORMAT) != u32::from(CqeFormat::COMPRESSED.0) {
                frames += usize::from(self.has_frame(byte_count));
                slot += 1;
            } else if let count @ 2.. = byte_count as usize
                && slot + count <= self.completions.size()
            {
                frames += self.frames_in_run(slot, count);
                slot += count;
            } else {
                break;
            }
        }
        frames.min(self.outstanding())
    }

    /// The frames among the `count` compressed CQEs whose title is `title` slots from the front.
    fn frames_in_run(&self, title: usize, count: usize) -> usize {
        if self.stride_len == 0 {
            return count;
        }
        let byte_count = |index: usize| {
            // Each array is in the slot of its first mini CQE, but for the one that the title
            // displaces.
            let place = index % MINI_CQE_ARRAY_SIZE;
            let array = self.completions.ahead(title + (index - place).max(1));
            u32::from_be(array.load(place * mini_cqe8::BYTES + mini_cqe8::BYTE_CNT.word()))
        };
        (0..count).filter(|&index| self.has_frame(byte_count(index))).count()
    }

    fn has_frame(&self, byte_count: u32) -> bool {
        self.stride_len == 0 || !is_filler(byte_count)
    }
}
