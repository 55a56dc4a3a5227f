//! Dead peers, malformed packets, a failed card, and closing.
//!
//! A peer is dead once a packet to it may have been lost, since what it has received is then
//! unknown. It stays so. If it is heard from again it gets a reset, so that it gives up on us too.

use std::time::{Duration, Instant};

use cxpmd::rdma::{ErrorKind, WorkError};

use super::peers::cost;
use super::transmit::{Op, Task};
use super::{CLOCK_ROUNDS, Endpoint, State};
use crate::abi::*;
use crate::completion::{Event, Report};
use crate::error::Failure;
use crate::wire::Control;

/// How often the peers that an endpoint waits for are probed.
pub const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// How long closing waits for injected messages and FINs to leave, and a failed card for its WRs.
const LINGER: Duration = Duration::from_secs(5);
/// How many malformed packets are logged.
const MAX_LOGGED: u64 = 16;

impl Endpoint {
    /// What a dead peer's operations fail with.
    pub(super) fn death_of(&self, peer: u32) -> Option<Failure> {
        let errno = self.peers[peer].death;
        let why = match errno {
            0 => return None,
            FI_EHOSTUNREACH => "the peer has stopped answering, or has given up on this endpoint",
            FI_EREMOTEIO => "the peer has sent a malformed message",
            _ => "the card has failed a request to the peer",
        };
        Some(Failure::new(errno, why))
    }

    /// A WR has failed. If it `has_culprit`, it was flushed behind another that failed.
    #[cold]
    pub(super) fn on_error(&mut self, peer: u32, op: Op, error: WorkError, has_culprit: bool) {
        let is_one_sided = matches!(op, Op::Rma(_) | Op::Loop(_) | Op::Read { .. });
        // A request that the card refuses is not executed, nor is any behind it.
        let own_errno = match error.kind() {
            ErrorKind::RemoteAccess | ErrorKind::LocalProtection if is_one_sided => Some(FI_EACCES),
            ErrorKind::RemoteInvalidRequest if is_one_sided => Some(FI_EINVAL),
            ErrorKind::Flushed if has_culprit => Some(FI_ECANCELED),
            _ => None,
        };
        if own_errno.is_none() && self.peers[peer].death == 0 {
            // A wrong DC key means that another endpoint has the DCT's number by now.
            let is_gone =
                matches!(error.kind(), ErrorKind::RetriesExceeded | ErrorKind::RemoteAccess);
            tracing::info!("peer {:#x} is taken for dead: {error}", self.peers[peer].id);
            self.take_last_arrivals();
            self.give_up_on(peer, if is_gone { FI_EHOSTUNREACH } else { FI_EIO });
        }
        let failure = self.death_of(peer).unwrap_or_else(|| match own_errno {
            Some(FI_ECANCELED) | None => {
                Failure::new(FI_ECANCELED, "an earlier operation to the same peer has failed")
            }
            Some(errno) => Failure::new(errno, error.to_string()),
        });
        self.fail_op(peer, op, failure);
    }

    /// Reports the application's operations. The protocol's own are repeated if they were only
    /// flushed.
    fn fail_op(&mut self, peer: u32, op: Op, failure: Failure) {
        let repeats = failure.errno == FI_ECANCELED;
        match op {
            Op::Eager(report, cost) => {
                self.add_credit(peer, cost);
                self.bindings.send.complete(report.entry().failed(failure));
            }
            Op::Rma(rma) => self.fail_rma(rma, failure),
            Op::Loop(it) => self.fail_loop(peer, &it, failure),
            Op::Control(control) => match *control {
                Control::ReadyToSend(_, announcement) => {
                    self.add_credit(peer, cost(0));
                    self.finish_outgoing(announcement.id, Some(failure));
                }
                Control::Reset => self.peers[peer].is_resetting = false,
                // The messages behind it have been flushed too, so the next one says hello again.
                Control::Hello(_) => {
                    (self.peers[peer].is_introduced, self.peers[peer].credit) = (false, 0)
                }
                control if repeats => self.tasks.push_back(Task::Control(peer, control)),
                _ => {}
            },
            Op::Data { id, offset } if repeats => self.rewind(id, offset),
            Op::Read { id, offset } => {
                if repeats {
                    self.rewind(id, offset)
                } else {
                    self.fail_incoming(id, &failure)
                }
                self.on_read_done(id);
            }
            Op::Data { .. } | Op::Probe => {}
        }
    }

    /// Takes what is in the SRQ, since a peer that has just closed may have sent what we wait for.
    fn take_last_arrivals(&mut self) {
        if self.is_running() {
            (0..self.srq.posted()).take_while(|_| self.take_arrival()).for_each(drop);
        }
    }

    /// Marks a peer as dead, and fails all that waits for it.
    pub(super) fn give_up_on(&mut self, index: u32, errno: i32) {
        let peer = &mut self.peers[index];
        if peer.death != 0 {
            return;
        }
        (peer.death, peer.credit) = (errno, 0);
        self.tx.pool.cancel(peer.pool_id).expect("no peer is ever removed from the pool");
        let failure = self.death_of(index).expect("it is dead");
        self.fail_waiting(|peer| peer == index, &failure);
        if errno != FI_EHOSTUNREACH {
            self.reset_if_dead(index);
        }
    }

    /// Fails the transfers and posted receives of the chosen peers, in the order of their start.
    fn fail_waiting(&mut self, is_chosen: impl Fn(u32) -> bool, failure: &Failure) {
        let outgoing = self.outgoing.iter().map(|(&id, it)| (id, it.peer));
        let incoming = self.incoming.iter().map(|(&id, it)| (id, it.header.peer));
        let mut ids: Vec<_> = outgoing.chain(incoming).filter(|it| is_chosen(it.1)).collect();
        ids.sort_unstable();
        for (id, _) in ids {
            self.finish_outgoing(id, Some(failure.clone()));
            self.fail_incoming(id, failure);
        }
        let answered: Vec<_> =
            self.answering.keys().copied().filter(|it| is_chosen(it.0)).collect();
        answered.into_iter().for_each(|(peer, id)| self.on_answered(peer, id));
        for kind in 0..self.matchers.len() {
            let posted = &mut self.matchers[kind].posted;
            for receive in posted.extract(usize::MAX, |pattern, _| is_chosen(pattern.source)) {
                self.fail_posted(receive, failure.clone());
            }
        }
    }

    pub(super) fn reset_if_dead(&mut self, index: u32) {
        let peer = &mut self.peers[index];
        if peer.death != 0 && !std::mem::replace(&mut peer.is_resetting, true) {
            self.tasks.push_back(Task::Control(index, Control::Reset));
        }
    }

    /// Reports a packet that breaks the protocol. A known peer's stream then has a gap, so it is
    /// dead.
    #[cold]
    pub(super) fn on_malformed(&mut self, peer: Option<u32>, why: String) {
        let failure = Failure::new(FI_EREMOTEIO, format!("a malformed message has arrived: {why}"));
        self.malformed += 1;
        if self.malformed <= MAX_LOGGED {
            tracing::warn!("{}", failure.why);
        }
        self.report_to_endpoint(failure);
        if let Some(peer) = peer {
            self.give_up_on(peer, FI_EREMOTEIO);
        }
    }

    fn report_to_endpoint(&mut self, failure: Failure) {
        if let Some((ref eq, (fid, context))) = self.bindings.eq {
            return eq.push(Event { fid, context, failure });
        }
        let report = Report { context: std::ptr::null_mut(), flags: FI_RECV };
        self.report_unasked(report.entry().failed(failure));
    }

    /// Whether a sleeper must wake for [`Endpoint::probe_if_due`].
    pub fn needs_timer(&self) -> bool {
        let has_directed = self.matchers.iter().any(|it| it.posted.has_directed());
        let has_transfers = !self.outgoing.is_empty() || !self.incoming.is_empty();
        self.is_running() && (has_directed || has_transfers || !self.starved.is_empty())
    }

    /// Checks the card, and probes each peer that we wait for. Nothing else would show that it has
    /// died, since we have no request outstanding to it.
    #[cold]
    pub(super) fn probe_if_due(&mut self) {
        self.rounds_to_clock = CLOCK_ROUNDS;
        let now = Instant::now();
        if now < self.next_probe {
            return;
        }
        self.next_probe = now + PROBE_INTERVAL;
        if let Err(error) = self.check_card() {
            return self.break_down(&error);
        }
        let mut awaited = std::mem::take(&mut self.starved);
        awaited.extend(self.outgoing.values().map(|it| it.peer));
        awaited.extend(self.incoming.values().map(|it| it.header.peer));
        awaited.extend(self.matchers.iter().flat_map(|it| it.posted.sources()));
        awaited.into_iter().for_each(|peer| self.probe(peer));
    }

    fn check_card(&mut self) -> cxpmd::Result<()> {
        self.srq.check()?;
        if let Err(error) = self.tx.pool.check() {
            if error.kind() == cxpmd::error::ErrorKind::DeviceFailed {
                return Err(error);
            }
            // Arming resets a DCI that has stopped with no CQE, and fails if none is left.
            self.tx.pool.arm()?;
            self.rouse();
        }
        Ok(())
    }

    /// A ping also finds a peer that has given up on us. But it takes a receive buffer, and the
    /// peer may make no progress for hours. So unanswered ones come at doubling intervals.
    fn probe(&mut self, index: u32) {
        let peer = &mut self.peers[index];
        if peer.death != 0 || self.tx.pool.is_stalled(peer.pool_id) {
            return;
        }
        peer.probes = peer.probes.wrapping_add(1);
        if peer.probes.is_power_of_two() {
            self.tasks.push_back(Task::Control(index, Control::Ping));
        } else {
            self.tx.post_probe(peer.pool_id);
        }
    }

    /// The card has failed, so nothing more will complete. Every operation fails now.
    pub(super) fn break_down(&mut self, error: &cxpmd::Error) {
        tracing::warn!("{error}");
        let failure = Failure::new(error.kind().errno(), error.to_string());
        self.state = State::Broken(failure.errno);
        for index in 0..self.peers.len() {
            self.peers[index].death = failure.errno;
            self.tx.pool.cancel(self.peers[index].pool_id).expect("no peer is ever removed");
        }
        // The pool flushes its WRs once their DCIs have been reset, or that has failed.
        let deadline = Instant::now() + LINGER;
        while self.tx.pool.outstanding() > 0 && Instant::now() < deadline {
            if !self.take_completion() {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self.fail_waiting(|_| true, &failure);
        self.run_tasks(usize::MAX);
        self.tasks.clear();
        if self.bindings.eq.is_some() {
            self.report_to_endpoint(failure);
        }
        self.rouse();
    }

    /// Lets what has been accepted for sending leave. It must have been unbound, since nothing is
    /// reported any more.
    pub fn linger(&mut self) {
        if !self.is_running() {
            return;
        }
        self.state = State::Disabled;
        let deadline = Instant::now() + LINGER;
        loop {
            // Arrivals are dropped, so that two peers that close at once do not stall each other.
            while let Some(arrival) = self.srq.poll().filter(|_| Instant::now() < deadline) {
                _ = self.srq.post(arrival.buffer);
            }
            while self.take_completion() {}
            self.tasks.retain(|task| {
                matches!(task, Task::Control(_, Control::Finished { .. }) | Task::Loop(..))
            });
            self.run_tasks(usize::MAX);
            // Short sends have no `Op`.
            let unimportant = self.tx.ops.iter().filter(|(_, op)| !op.must_leave()).count();
            if self.tasks.is_empty() && self.tx.pool.outstanding() == unimportant {
                // A peer that has missed our last ACK asks again, and the card answers by itself.
                return std::thread::sleep(self.time_wait);
            }
            let left = deadline.saturating_duration_since(Instant::now());
            let waited = cxpmd::wait_any(&mut [&mut self.tx.pool, &mut self.srq], left);
            if left.is_zero() || waited.is_err() {
                return tracing::warn!(
                    "an endpoint has closed before its peers took all its messages"
                );
            }
        }
    }
}

impl Op {
    /// Whether a peer may be waiting for it although its endpoint closes.
    fn must_leave(&self) -> bool {
        match self {
            Self::Eager(..) | Self::Rma(_) | Self::Loop(_) => true,
            Self::Control(control) => matches!(**control, Control::Finished { .. }),
            Self::Data { .. } | Self::Read { .. } | Self::Probe => false,
        }
    }
}
