//! Starting a send.

use super::Endpoint;
use super::peers::cost;
use super::transmit::Op;
use crate::abi::*;
use crate::completion::Report;
use crate::error::{Result, refuse};
use crate::memory::UserMemory;
use crate::offer::{MAX_MESSAGE, UNSUPPORTED_FLAGS};
use crate::wire::{self, Envelope, MAX_PAYLOAD};

/// The levels of completion that need the receiver's answer.
pub const ANSWERED: u64 = FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

/// The arguments of any send call.
#[derive(Clone, Copy)]
pub struct Send {
    pub memory: UserMemory,
    pub desc: usize,
    pub to: u64,
    pub envelope: Envelope,
    pub context: Pointer,
    /// With `FI_COMPLETION` if a success is to have an entry.
    pub flags: u64,
}

impl Send {
    #[inline(always)]
    pub(super) fn report(&self) -> Report {
        let kind = if self.envelope.is_tagged() { FI_TAGGED } else { FI_MSG };
        Report { context: self.context, flags: FI_SEND | kind | self.flags & FI_COMPLETION }
    }
}

impl Endpoint {
    pub fn send(&mut self, send: Send) -> Result<()> {
        self.admit()?;
        let (index, len) = (self.peer_at(send.to)?, send.memory.len());
        check_transmit(send.flags, len, MAX_MESSAGE)?;
        if let Some(failure) = self.death_of(index) {
            self.bindings.send.complete(send.report().entry().failed(failure));
            return Ok(());
        }
        let is_eager = len <= MAX_PAYLOAD && send.flags & ANSWERED == 0;
        let cost = cost(if is_eager { len } else { 0 });
        if !self.introduce(index) || self.must_wait(index, send.flags) {
            return self.again();
        } else if self.peers[index].credit < cost {
            self.starved.insert(index);
            return self.again();
        }
        let is_posted = if is_eager {
            let header = wire::eager_header(self.tx.id, send.envelope);
            let op = Op::Eager(send.report(), cost);
            self.tx.post_packet(self.peers[index].pool_id, &header, send.memory.bytes(), op)
        } else {
            self.announce(index, &send)
        };
        if !is_posted {
            return self.again();
        }
        self.peers[index].credit -= cost;
        Ok(())
    }
}

/// The checks that sends and RMA share.
#[inline(always)]
pub(super) fn check_transmit(flags: u64, len: usize, max_len: usize) -> Result<()> {
    let max_len = if flags & FI_INJECT == 0 { max_len } else { MAX_PAYLOAD };
    if flags & UNSUPPORTED_FLAGS != 0 {
        refuse(
            FI_EBADFLAGS,
            "FI_FENCE, FI_TRIGGER, FI_MULTICAST and FI_COMMIT_COMPLETE are not offered",
        )
    } else if len > max_len {
        refuse(FI_EMSGSIZE, format_args!("{len} bytes are more than this call's {max_len}"))
    } else {
        Ok(())
    }
}
