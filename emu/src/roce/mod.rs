//! RoCE: its objects, and the transports RC, DC and UD.
//!
//! A send WQE goes from a QP's [`send_queue`] to its transport. For RC that is one [`requester`],
//! and for a [`dci`] one for each stream. An arriving request goes to the [`responder`] of its QP or
//! of its [`dct_connection`]. No step scans QPs for work: those that have some are queued in the
//! [`scheduler`].

mod completion;
mod datagram;
mod dci;
mod dct;
mod dct_connection;
mod env;
mod fields;
mod frame;
mod gid;
mod message;
mod outlet;
mod packet;
mod path;
mod qp;
mod receive_queue;
mod receives;
mod requester;
mod responder;
mod scheduler;
mod send_queue;
mod srq;
mod timers;
mod wqe;

use std::time::Duration;

use cxpmd_prm::wqe_ctrl_seg;

use self::dct::Dcts;
use self::dct_connection::DctConnections;
use self::env::{Env, Shared};
use self::frame::Envelope;
use self::outlet::Outlet;
use self::packet::{Arrival, CONGESTION_NOTICE, Packet, Service};
use self::path::Path;
use self::qp::Qps;
use self::scheduler::{Party, Role};
use crate::hca::Hca;
use crate::hca::dispatch::Dispatch;
use crate::host::Host;
use crate::port::cable::Cable;
use crate::stats::Stats;

/// The most packets in one turn.
const PACKETS_A_TURN: usize = 32;
/// A step gives this many turns that send, to responders and again to requesters.
const TURNS_A_STEP: usize = 16;
/// The most that a step puts on the wire. A port takes more in one, so none pile up between two.
const FRAMES_A_STEP: u64 = 48;
/// The share that answers leave to requests.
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

    /// Ends each drain of a DCT whose time has come or, in a `hurry`, all.
    #[inline]
    pub fn finish_draining(&mut self, hca: &mut Hca, host: &mut dyn Host, hurry: bool) {
        while let Some((number, _)) =
            self.dcts.draining.pop_front_if(|drain| hurry || drain.1 <= hca.now)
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
        let envelope = Envelope::open(frame).filter(|roce| self.shared.gids.is_end_of(&roce.path));
        let Some(envelope) = envelope else { return false };
        hca.stats.frames_to_rdma += 1;
        hca.port.count_received(frame);
        hca.vport.counters.rdma_received.count(frame);
        hca.diagnostics.congestion_marks += u64::from(envelope.path.met_congestion());
        self.deliver(hca, host, &envelope);
        true
    }

    /// Delivers the frames that the function has sent to itself.
    fn loop_back(&mut self, hca: &mut Hca, host: &mut dyn Host) -> bool {
        let worked = !self.shared.looped.is_empty();
        while let Some(frame) = self.shared.looped.pop_front() {
            let is_ours = |path: &Path| *path == Path::LOOPBACK || self.shared.gids.is_end_of(path);
            match Envelope::open(&frame).filter(|roce| is_ours(&roce.path)) {
                Some(envelope) => {
                    hca.vport.counters.rdma_received.count(&frame);
                    self.deliver(hca, host, &envelope);
                }
                None => hca.stats.rdma_strays += 1,
            }
        }
        worked
    }

    /// Checks a frame's ICRC, and gives its packet to the QP or the DCT that it names.
    fn deliver(&mut self, hca: &mut Hca, host: &mut dyn Host, envelope: &Envelope) {
        let Some(bytes) = envelope.transport() else {
            hca.stats.rdma_bad_icrc += 1;
            return;
        };
        if bytes.first() == Some(&CONGESTION_NOTICE) {
            hca.diagnostics.congestion_notices += 1;
            return;
        }
        let env = &mut Env { shared: &mut self.shared, hca, host };
        let is_taken = Packet::read(bytes).is_some_and(|(packet, payload)| {
            let network_header = envelope.network_header();
            let arrival = Arrival { path: &envelope.path, network_header, packet, payload };
            if packet.service == Service::Dynamic && !packet.operation.is_response() {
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
                qp.sound_alarm(&mut env.shared.scheduler, time);
            }
        }
        let last_frame = env.hca.stats.rdma_frames_out + FRAMES_A_STEP;
        let kept = if env.shared.scheduler.line(Role::Requester).is_empty() {
            0
        } else {
            FRAMES_FOR_REQUESTS
        };
        worked |= give_turns(qps, connections, env, cable, Role::Responder, last_frame - kept);
        worked |= give_turns(qps, connections, env, cable, Role::Requester, last_frame);
        let mut outlet = Outlet::new(cable, PACKETS_A_TURN * TURNS_A_STEP);
        outlet.send_disconnects(env);
        worked || outlet.has_sent
    }
}

/// Gives a turn to each waiting sender of one role. It stops early after [`TURNS_A_STEP`] turns,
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
    for _ in 0..env.shared.scheduler.line(role).begin_pass(|| cable.is_full(env.hca.now)) {
        let frames = last_frame.saturating_sub(env.hca.stats.rdma_frames_out) as usize;
        if turns == TURNS_A_STEP || frames == 0 {
            break;
        }
        let Some(party) = env.shared.scheduler.line(role).next() else { break };
        let outlet = &mut Outlet::new(cable, env.hca.timing.batch(PACKETS_A_TURN).min(frames));
        match party {
            Party::Requester(number) => {
                worked |= qps.get_mut(number).is_some_and(|qp| qp.request(env, outlet))
            }
            Party::Responder(number) => {
                if let Some(qp) = qps.get_mut(number) {
                    qp.answer(env, outlet);
                }
            }
            Party::DctConnection(tag) => connections.answer(env, outlet, tag),
        }
        worked |= outlet.has_sent;
        turns += usize::from(outlet.has_sent || outlet.held_back);
        if outlet.held_back && !outlet.has_sent {
            env.shared.scheduler.line(role).pass(party);
        }
    }
    worked
}
