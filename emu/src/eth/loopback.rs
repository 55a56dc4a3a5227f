//! Frames that the function sends to itself, as Linux's self-test does.
//!
//! ASSUMED: a unicast frame to one of the function's own addresses turns back, and stays off the
//! wire, only while a TIR takes such frames. Transport domains make no difference.

use std::collections::VecDeque;

use cxpmd_prm::SelfLoopbackBlock;

use super::Cast;
use crate::card::Card;

#[derive(Default)]
pub(crate) struct Loopback {
    /// The kinds of frame that any TIR takes, as in its `self_lb_block`.
    wanted: u8,
    pub(super) frames: VecDeque<Vec<u8>>,
}

/// The bit of `self_lb_block` that lets a frame in.
pub(super) fn kind_of(frame: &[u8]) -> u8 {
    match Cast::of(frame) {
        Cast::Unicast => SelfLoopbackBlock::BLOCK_UNICAST.0,
        _ => SelfLoopbackBlock::BLOCK_MULTICAST.0,
    }
}

/// To be called when a TIR has come, changed or gone.
pub(super) fn recount(card: &mut Card) {
    let tirs = card.objects.tirs.iter();
    card.steering.loopback.wanted = tirs.fold(0, |wanted, (_, tir)| wanted | tir.own_frames);
}

/// Keeps a copy of a sent frame for the receiver if it loops, and says whether it goes no further.
#[inline]
pub(super) fn turn_back(card: &mut Card, frame: &[u8]) -> bool {
    card.steering.loopback.wanted != 0 && offer(card, frame)
}

#[cold]
fn offer(card: &mut Card, frame: &[u8]) -> bool {
    if card.steering.loopback.wanted & kind_of(frame) == 0 || !card.vport.loops(frame) {
        return false;
    }
    card.steering.loopback.frames.push_back(frame.to_vec());
    card.stats.frames_looped += 1;
    let stays_inside = Cast::of(frame) == Cast::Unicast;
    if stays_inside {
        card.vport.counters.sent.count(frame);
    }
    stays_inside
}
