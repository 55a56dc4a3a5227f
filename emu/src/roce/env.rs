//! What every step of the RoCE data path works with, beside its own QP or DC connection.

use std::collections::VecDeque;
use std::time::Duration;

use super::gid::GidTable;
use super::packet::Packet;
use super::path::Path;
use super::scheduler::Scheduler;
use super::srq::Srqs;
use super::timers::{Clock, QueueingDelay};
use crate::hca::Hca;
use crate::host::Host;

/// The RoCE state that all QPs and DCTs of a function share.
#[derive(Default)]
pub(super) struct Shared {
    pub clock: Clock,
    /// How long requesters have lately waited for their answers.
    pub queueing: QueueingDelay,
    pub scheduler: Scheduler,
    pub gids: GidTable,
    pub srqs: Srqs,
    /// The QP that gets what is sent to QP number 1.
    pub gsi_qpn: Option<u32>,
    /// The initiator's tag of the last DC connection from this function.
    pub last_connection: u32,

    /// The buffer that each frame is built in, so that none allocates.
    pub frame: Vec<u8>,
    pub last_ipv4_id: u16,
    /// When the wire last took a frame, by `clock`.
    pub last_sent: Duration,
    /// Frames from the function to itself.
    pub looped: VecDeque<Vec<u8>>,
    /// DC disconnect packets that wait for room. Their connections are gone, so each is sent once.
    pub disconnects: VecDeque<(Path, Packet)>,
}

impl Shared {
    /// Whether no doorbell waits to be served, and no packet to be sent.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.scheduler.is_empty() && self.looped.is_empty() && self.disconnects.is_empty()
    }
}

/// The three things that nearly every function of the data path borrows together.
pub(super) struct Env<'a> {
    pub shared: &'a mut Shared,
    pub hca: &'a mut Hca,
    pub host: &'a mut dyn Host,
}

impl Env<'_> {
    /// The time by the transports' [`Clock`].
    #[inline]
    pub fn now(&self) -> Duration {
        self.shared.clock.now()
    }
}
