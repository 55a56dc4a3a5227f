//! Frames that the function sends to itself, as Linux's self-test does.
//!
//! ASSUMED: a unicast frame to one of the function's own addresses turns back, and stays off the
//! wire, only while a TIR takes such frames. Transport domains make no difference.
//!
//! ASSUMED: nothing turns back while the link is down, be it Ethernet or RoCE.

use std::collections::VecDeque;

use cxpmd_prm::SelfLoopbackBlock;

use crate::hca::Hca;
use crate::port::traffic::MacKind;

#[derive(Default)]
pub(super) struct Loopback {
    /// The `self_lb_block` bits of all TIRs together. Despite the name, a set bit lets looped
    /// frames in.
    pub wanted: u8,
    pub frames: VecDeque<Vec<u8>>,
}

/// The bit of `self_lb_block` that lets a frame in.
pub(super) fn kind_of(frame: &[u8]) -> u8 {
    match MacKind::of(frame) {
        MacKind::Unicast => SelfLoopbackBlock::BLOCK_UNICAST.0,
        _ => SelfLoopbackBlock::BLOCK_MULTICAST.0,
    }
}

impl Loopback {
    /// Queues a copy of a sent frame for the receiver if it loops back. True if it must stay off
    /// the wire.
    #[inline]
    pub(super) fn loop_back(&mut self, hca: &mut Hca, frame: &[u8]) -> bool {
        self.wanted != 0 && self.offer(hca, frame)
    }

    #[cold]
    fn offer(&mut self, hca: &mut Hca, frame: &[u8]) -> bool {
        if self.wanted & kind_of(frame) == 0 || !hca.port.is_up() || !hca.vport.loops(frame) {
            return false;
        }
        self.frames.push_back(frame.to_vec());
        hca.stats.frames_looped += 1;
        let stays_inside = MacKind::of(frame) == MacKind::Unicast;
        if stays_inside {
            hca.vport.counters.sent.count(frame);
        }
        stays_inside
    }
}
