//! Receiving one completion at a time: chains, stripped tags, timestamps and errors.

use cxpmd_mem::raw::{self, Handle, Received};
use cxpmd_mem::{Burst, Packet};
use cxpmd_prm::{CqeOpcode, CqeSyndrome, cqe64, err_cqe};

use super::RxQueue;
use crate::QueueError;
use crate::eth::kernels::Portable;
use crate::rings::Cqe;

impl RxQueue {
    /// A completion that stops the queue is left in the ring, so every later call meets it again.
    #[inline(never)]
    pub(super) fn receive_general(&mut self, burst: &mut Burst) -> Result<(), QueueError> {
        while burst.room() > 0
            && let Some(cqe) = self.completions.peek()
        {
            let is_frame = cqe.kind() == self.completions.kind_of(CqeOpcode::RESP_SEND);
            if self.outstanding() == 0 || !(is_frame || is_length_error(cqe)) {
                return Err(cqe.to_error());
            }
            let used = if is_frame {
                let (packet, used) = self.assemble(cqe);
                self.counters.packets.add(1);
                self.counters.bytes.add(packet.len());
                burst.push(packet).expect("the burst has room");
                used
            } else {
                self.counters.too_long.add(1);
                0
            };
            // SAFETY: the card has given back the whole descriptor, and no packet has these.
            unsafe { raw::give(&self.pool, &self.next_descriptor()[used..]) };
            self.consumed = self.consumed.wrapping_add(1 << self.log_segments);
            self.completions.advance(1);
        }
        Ok(())
    }

    /// The frame in the next descriptor, and how many of its buffers it takes.
    fn assemble(&self, cqe: Cqe) -> (Packet, usize) {
        let (buffers, buffer_len) = (self.next_descriptor(), usize::from(self.buffer_len));
        let len = (cqe.get(cqe64::BYTE_CNT) as usize).min(buffers.len() * buffer_len);
        let len_of = |segment: usize| (len - segment * buffer_len).min(buffer_len) as u16;
        let used = len.div_ceil(buffer_len).max(1);
        // SAFETY: the card has given the buffer back, the length fits, and the caller moves on.
        let mut packet = unsafe { Portable::handle(cqe, buffers[0], len_of(0)).own() };
        for (segment, &buffer) in buffers.iter().enumerate().take(used).skip(1) {
            // SAFETY: as above.
            packet.chain(unsafe { Handle::new(buffer, len_of(segment)).own() });
        }
        let stripped = cqe.get(cqe64::VLAN_STRIPPED) != 0;
        let received = Received {
            vlan: stripped.then(|| cqe.get(cqe64::VLAN_INFO) as u16),
            mark: cqe.get(cqe64::QPN).checked_sub(1),
            timestamp: self.timestamps.then(|| u64::from_be(cqe.load(cqe64::TIMESTAMP.byte()))),
        };
        received.attach_to(&mut packet);
        (packet, used)
    }

    fn next_descriptor(&self) -> &[u64] {
        &self.buffers[self.index(self.consumed)..][..1 << self.log_segments]
    }
}

/// The one error that costs a descriptor and leaves the queue running.
fn is_length_error(cqe: Cqe) -> bool {
    let syndrome = CqeSyndrome(cqe.get(err_cqe::SYNDROME) as u8);
    cqe.opcode() == CqeOpcode::RESP_ERR && syndrome == CqeSyndrome::LOCAL_LENGTH_ERR
}
