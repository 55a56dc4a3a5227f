//! RoCE: its objects, and the transports RC, DC and UD.
//!
//! A send WQE goes from a QP's [`send_queue`] to its transport. For RC that is one [`requester`],
//! and for a [`dci`] one for each stream. An arriving request goes to the [`responder`] of its QP
//! or of its [`dct_connection`]. No step scans QPs for work: those that have some are queued in the
//! [`scheduler`].

mod atomic;
mod completion;
mod dci;
mod dct;
mod dct_connection;
mod egress;
mod env;
mod fields;
mod frame;
mod gid;
mod packet;
mod path;
mod payload;
mod qp;
mod receive_queue;
mod receives;
mod requester;
mod responder;
mod scheduler;
mod send_queue;
mod sg_list;
mod srq;
mod timers;
mod ud;
mod wqe;

use std::time::Duration;

use cxpmd_prm::wqe_ctrl_seg;

use self::dct::Dcts;
use self::dct_connection::DctConnections;
use self::egress::Egress;
use self::env::{Env, Shared};
use self::frame::RoceFrame;
use self::packet::{Arrival, CNP_OPCODE, Packet, Service};
use self::path::Path;
use self::qp::Qps;
use self::scheduler::{Role, Sender};
use crate::hca::Hca;
use crate::hca::dispatch::Dispatch;
use crate::host::Host;
use crate::port::cable::Cable;
use crate::stats::Stats;

/// The most packets that one sender sends in a turn.
const PACKETS_PER_TURN: usize = 32;
/// The most turns that send in one step, for responders and again for requesters.
const TURNS_PER_STEP: usize = 16;
/// The most frames that a step puts on the wire. A peer takes more than this in its step, so none
/// pile up between two models.
const FRAMES_PER_STEP: u64 = 48;
/// How many of those are kept for requesters while any are waiting.
const FRAMES_FOR_REQUESTS: u64 = 16;

/// A function's RoCE objects and state.
#[derive(Default)]
pub(crate) struct Roce {
    shared: Shared,
    qps: Qps,
    dcts: Dcts,
    connections: DctConnections,
}

impl Roce {
    pub fn offer_commands(&mut self, dispatch: &mut Dispatch) {
        let Self { shared, qps, dcts, .. } = self;
        dispatch
            .offer_via(dct::COMMANDS, |run, hca, command| run(dcts, &shared.gids, hca, command));
        dispatch.offer_with(gid::COMMANDS, &mut shared.gids);
        dispatch.offer_via(qp::COMMANDS, |run, hca, command| run(qps, shared, hca, command));
        dispatch.offer_with(srq::COMMANDS, &mut shared.srqs);
    }

    /// Whether no doorbell waits to be served, no packet to be sent, and no DCT to be drained.
    pub fn is_idle(&self) -> bool {
        self.shared.is_idle() && self.dcts.draining.is_empty()
    }

    /// Moves the clock of the transports' timers; see [`timers::Clock`].
    #[inline]
    pub fn advance_clock(&mut self, now: Duration, is_real_time: bool) {
        self.shared.clock.advance(now, is_real_time);
    }

    /// Lets a sleep that the model chose count towards the timers.
    pub fn note_sleep(&mut self, time: Duration) {
        self.shared.clock.note_sleep(time);
    }

    /// The time until the first timer expires.
    pub fn next_timer(&self) -> Option<Duration> {
        let timers = [self.shared.scheduler.next_alarm(), self.connections.next_sweep()];
        Some(timers.into_iter().flatten().min()?.saturating_sub(self.shared.clock.now()))
    }

    /// A send doorbell. False if no QP of that number is ready on the UAR.
    pub fn ring(&mut self, hca: &mut Hca, uar: u32, qpn: u32) -> bool {
        let is_ready = self.shared.scheduler.is_watching(uar, qpn);
        if is_ready && let Some(qp) = self.qps.get_mut(qpn) {
            qp.ring(&mut self.shared.scheduler, hca);
        }
        is_ready
    }

    /// Has the next step ring every QP on a UAR whose doorbell record has changed.
    pub fn ring_all(&mut self, uar: u32) {
        self.shared.scheduler.note_rung_uar(uar);
    }

    /// The doorbell with these two words has been followed by the rest of its WQE.
    pub fn note_blueflame(&mut self, stats: &mut Stats, [first, second]: [u32; 2]) {
        if let Some(qp) = self.qps.get_mut(wqe_ctrl_seg::QPN.from_word(second)) {
            qp.note_blueflame(stats, wqe_ctrl_seg::WQE_INDEX.from_word(first) as u16);
        }
    }

    /// Ends each drain of a DCT whose time has come or, in a `skip_delays`, all.
    #[inline]
    pub fn finish_draining(&mut self, hca: &mut Hca, host: &mut dyn Host, skip_delays: bool) {
        while let Some((number, _)) =
            self.dcts.draining.pop_front_if(|drain| skip_delays || drain.1 <= hca.now)
        {
            self.connections.close_all_of(&mut Env { shared: &mut self.shared, hca, host }, number);
            dct::finish_drain(&mut self.dcts, hca, host, number);
        }
    }

    /// Takes a frame from the wire if it is RoCE for one of the function's GIDs.
    #[inline]
    pub fn take(&mut self, hca: &mut Hca, host: &mut dyn Host, frame: &[u8]) -> bool {
        hca.vport.roce_enabled
            && !self.shared.gids.is_empty()
            && self.take_if_addressed(hca, host, frame)
    }

    fn take_if_addressed(&mut self, hca: &mut Hca, host: &mut dyn Host, frame: &[u8]) -> bool {
        let roce_frame =
            RoceFrame::parse(frame).filter(|roce| self.shared.gids.has_destination_of(&roce.path));
        let Some(roce_frame) = roce_frame else { return false };
        hca.stats.frames_to_rdma += 1;
        hca.port.count_received(frame);
        hca.vport.counters.rdma_received.count(frame);
        hca.diagnostics.congestion_marks += u64::from(roce_frame.path.met_congestion());
        self.deliver(hca, host, &roce_frame);
        true
    }

    /// Delivers the frames that the function has sent to itself.
    fn loop_back(&mut self, hca: &mut Hca, host: &mut dyn Host) -> bool {
        let worked = !self.shared.looped.is_empty();
        while let Some(frame) = self.shared.looped.pop_front() {
            let is_ours =
                |path: &Path| *path == Path::LOOPBACK || self.shared.gids.has_destination_of(path);
            match RoceFrame::parse(&frame).filter(|roce| is_ours(&roce.path)) {
                Some(roce_frame) => {
                    hca.vport.counters.rdma_received.count(&frame);
                    self.deliver(hca, host, &roce_frame);
                }
                None => hca.stats.rdma_strays += 1,
            }
        }
        worked
    }

    /// Checks a frame's ICRC, and gives its packet to the QP or the DCT that it names.
    fn deliver(&mut self, hca: &mut Hca, host: &mut dyn Host, roce_frame: &RoceFrame) {
        let Some(bytes) = roce_frame.transport() else {
            hca.stats.rdma_bad_icrc += 1;
            return;
        };
        if bytes.first() == Some(&CNP_OPCODE) {
            hca.diagnostics.congestion_notices += 1;
            return;
        }
        let env = &mut Env { shared: &mut self.shared, hca, host };
        let is_taken = Packet::read(bytes).is_some_and(|(packet, payload)| {
            let network_header = roce_frame.network_header();
            let arrival = Arrival { path: &roce_frame.path, network_header, packet, payload };
            if packet.service == Service::Dc && !packet.operation.is_response() {
                self.connections.take(&mut self.dcts.table, env, &arrival)
            } else {
                qp::take(&mut self.qps, env, &arrival)
            }
        });
        env.hca.stats.rdma_strays += u64::from(!is_taken);
    }

    /// Does a bounded amount of work, and says whether there was any.
    #[inline]
    pub fn step(&mut self, hca: &mut Hca, host: &mut dyn Host, cable: &mut Cable) -> bool {
        let now = self.shared.clock.now();
        let has_work = !self.shared.is_idle()
            || self.shared.scheduler.due_alarm(now).is_some()
            || self.connections.need_sweeping(now);
        has_work && self.work(hca, host, cable)
    }

    fn work(&mut self, hca: &mut Hca, host: &mut dyn Host, cable: &mut Cable) -> bool {
        let mut worked = self.loop_back(hca, host);
        let Self { shared, qps, connections, .. } = self;
        let env = &mut Env { shared, hca, host };
        while let Some(rung) = env.shared.scheduler.take_rung_qps(env.host) {
            for number in rung {
                if let Some(qp) = qps.get_mut(number) {
                    qp.ring(&mut env.shared.scheduler, env.hca);
                }
            }
        }
        connections.sweep(env);
        while let Some((time, number)) = env.shared.scheduler.take_due_alarm(env.now()) {
            if let Some(qp) = qps.get_mut(number) {
                qp.fire_alarm(&mut env.shared.scheduler, time);
            }
        }
        let last_frame = env.hca.stats.rdma_frames_out + FRAMES_PER_STEP;
        let kept = if env.shared.scheduler.run_queue(Role::Requester).is_empty() {
            0
        } else {
            FRAMES_FOR_REQUESTS
        };
        worked |= give_turns(qps, connections, env, cable, Role::Responder, last_frame - kept);
        worked |= give_turns(qps, connections, env, cable, Role::Requester, last_frame);
        let mut egress = Egress::new(cable, PACKETS_PER_TURN * TURNS_PER_STEP);
        egress.send_disconnects(env);
        worked || egress.has_sent
    }
}

/// Gives a turn to each waiting sender of one role. It stops early after [`TURNS_PER_STEP`] turns,
/// or once `rdma_frames_out` has reached `last_frame`.
fn give_turns(
    qps: &mut Qps,
    connections: &mut DctConnections,
    env: &mut Env,
    cable: &mut Cable,
    role: Role,
    last_frame: u64,
) -> bool {
    let (mut worked, mut turns) = (false, 0);
    for _ in 0..env.shared.scheduler.run_queue(role).begin_pass(|| cable.is_full(env.hca.now)) {
        let frames = last_frame.saturating_sub(env.hca.stats.rdma_frames_out) as usize;
        if turns == TURNS_PER_STEP || frames == 0 {
            break;
        }
        let Some(sender) = env.shared.scheduler.run_queue(role).next() else { break };
        let egress = &mut Egress::new(cable, env.hca.timing.batch(PACKETS_PER_TURN).min(frames));
        match sender {
            Sender::Requester(number) => {
                worked |= qps.get_mut(number).is_some_and(|qp| qp.request(env, egress))
            }
            Sender::Responder(number) => {
                if let Some(qp) = qps.get_mut(number) {
                    qp.answer(env, egress);
                }
            }
            Sender::DctConnection(tag) => connections.answer(env, egress, tag),
        }
        worked |= egress.has_sent;
        turns += usize::from(egress.has_sent || egress.held_back);
        if egress.held_back && !egress.has_sent {
            env.shared.scheduler.run_queue(role).block(sender);
        }
    }
    worked
}
