//! From the wire, through the port's checks and the flow tables, to RQs.

use cxpmd_prm::FlowTableType;

use super::deliver::{Delivery, RxOutcome, Scratch, may_have_room_later};
use super::loopback;
use super::state::Ethernet;
use super::steering::{Frame, Verdict, Walk};
use super::tir::RxTarget;
use crate::hca::Hca;
use crate::hca::cq::{self, RxPause};
use crate::host::Host;
use crate::port::cable::Cable;
use crate::port::{FCS_LEN, MAX_MTU, priority};
use crate::wire::Arrival;

/// The most frames that one step takes.
const BATCH: usize = 64;

/// How a step left the wire's input.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Input {
    #[default]
    Open,
    /// It is held, or has an end and waits for the driver.
    Paused,
    /// A frame waits for a buffer.
    Blocked,
}

#[derive(Default)]
pub(crate) struct Receiver {
    /// While set, nothing is taken from the wire.
    pub held: bool,
    pub input: Input,
    walk: Walk,
    /// Kept between frames, so that none allocates.
    targets: Vec<RxTarget>,
    scratch: Scratch,
    has_warned_too_long: bool,
}

impl Receiver {
    /// Takes a batch of frames from the wire, and says whether there was any work.
    ///
    /// `divert` sees each frame that the port and the vport admit, before the flow tables do, and
    /// returns true for those that it takes. That is how RoCE gets its frames.
    pub fn step(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        cable: &mut Cable,
        divert: &mut impl FnMut(&mut Hca, &mut dyn Host, &[u8]) -> bool,
    ) -> bool {
        let frames_before = hca.stats.frames_in;
        while let Some(frame) = eth.loopback.frames.pop_front() {
            self.take_looped(eth, hca, host, &frame);
        }
        let pause = self.take_batch(eth, hca, host, cable, divert);
        let merged = !eth.rqs.merging.is_empty()
            && hca.is_alive()
            && Delivery { rqs: &mut eth.rqs, hca, host, scratch: &mut self.scratch }
                .end_idle_sessions();
        let paused = hca.is_alive() && cq::pause(hca, host, pause);
        merged | paused | (hca.stats.frames_in > frames_before)
    }

    fn take_batch(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        cable: &mut Cable,
        divert: &mut impl FnMut(&mut Hca, &mut dyn Host, &[u8]) -> bool,
    ) -> RxPause {
        self.input = Input::Open;
        if self.held || !is_listening(eth, hca) {
            let has_end = cable.drained().is_some();
            if self.held || has_end {
                self.input = Input::Paused;
                cable.skip_to(hca.now);
                // A link or a TAP does its I/O only when it is polled.
                if !has_end {
                    cable.peek(hca.now);
                }
                return RxPause::NoFrame;
            }
        }
        for _ in 0..BATCH {
            let Some(arrival) = cable.peek(hca.now) else { return RxPause::NoFrame };
            if !self.take(eth, hca, host, arrival, divert) {
                self.input = Input::Blocked;
                return RxPause::NoBuffer;
            }
            cable.consume();
            hca.stats.frames_in += 1;
        }
        RxPause::BatchDone
    }

    /// Receives or drops a frame and counts it, or else leaves it to wait and returns false.
    #[inline]
    fn take(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        arrival: Arrival,
        divert: &mut impl FnMut(&mut Hca, &mut dyn Host, &[u8]) -> bool,
    ) -> bool {
        let Arrival { frame, patient } = arrival;
        if patient && !is_listening(eth, hca) {
            return false;
        }
        if !self.admit(hca, frame) || divert(hca, host, frame) {
            return true;
        }
        let frame = Frame { bytes: frame, parsed: &eth.parser.parse(&hca.capabilities, frame) };
        let verdict = self.steer(eth, hca, frame);
        let mut delivery = Delivery { rqs: &mut eth.rqs, hca, host, scratch: &mut self.scratch };
        for to in &self.targets {
            delivery.make_way(self.walk.form(frame, to.exit.edits), to);
            let Delivery { rqs, hca, host, .. } = &mut delivery;
            if patient && may_have_room_later(&mut rqs.table, hca, *host, to.rq) {
                return false;
            }
        }
        hca.port.count_received(frame.bytes);
        self.deliver_to_all(eth, hca, host, frame, verdict);
        true
    }

    /// Receives a frame that the function has sent to itself, on the TIRs that allow it.
    #[cold]
    fn take_looped(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        bytes: &[u8],
    ) {
        let frame = Frame { bytes, parsed: &eth.parser.parse(&hca.capabilities, bytes) };
        let verdict = self.steer(eth, hca, frame);
        self.targets.retain(|to| to.self_lb_block & loopback::kind_of(bytes) != 0);
        let mut delivery = Delivery { rqs: &mut eth.rqs, hca, host, scratch: &mut self.scratch };
        for to in &self.targets {
            delivery.make_way(self.walk.form(frame, to.exit.edits), to);
        }
        self.deliver_to_all(eth, hca, host, frame, verdict);
    }

    /// Puts each RQ that gets the frame in `targets`.
    #[inline(always)]
    fn steer(&mut self, eth: &Ethernet, hca: &Hca, frame: Frame) -> Verdict {
        let tables = (&eth.flows, &eth.parser, &hca.capabilities);
        let verdict = self.walk.run(tables, FlowTableType::NIC_RX, frame);
        self.targets.clear();
        for &exit in &self.walk.exits {
            let (tir, frame) = (eth.tirs.get(exit.tir), self.walk.form(frame, exit.edits));
            if let Some(tir) = tir
                && let Some(target) = tir.choose(&eth.rqts, frame, exit)
            {
                self.targets.push(target);
            }
        }
        verdict
    }

    /// Gives a steered frame to its RQs, and counts the outcome.
    #[inline(always)]
    fn deliver_to_all(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        frame: Frame,
        verdict: Verdict,
    ) {
        hca.vport.counters.received.count(frame.bytes);
        self.walk.count(&mut eth.flows.counters);
        let mut delivery = Delivery { rqs: &mut eth.rqs, hca, host, scratch: &mut self.scratch };
        let outcomes = self
            .targets
            .iter()
            .map(|to| delivery.deliver(self.walk.form(frame, to.exit.edits), to));
        match outcomes.min() {
            Some(RxOutcome::Received) => hca.stats.frames_received += 1,
            Some(RxOutcome::BadBuffer) => hca.stats.dropped_bad_buffer += 1,
            Some(RxOutcome::OutOfBuffer) => hca.stats.dropped_out_of_buffer += 1,
            Some(RxOutcome::QueueDown) => hca.stats.dropped_queue_down += 1,
            None if verdict != Verdict::Missed => hca.stats.dropped_by_rule += 1,
            None => count_miss(hca),
        }
    }

    /// Whether a frame gets as far as the flow tables. If not, it is counted where it stopped.
    #[inline]
    fn admit(&mut self, hca: &mut Hca, frame: &[u8]) -> bool {
        let len = frame.len() + FCS_LEN;
        if !hca.port.is_up() {
            hca.stats.dropped_port_down += 1;
            return false;
        }
        if hca.port.corruption.corrupts(hca.stats.frames_in) {
            hca.port.counters.bad_crc += 1;
            hca.stats.dropped_bad_crc += 1;
            return false;
        }
        if len > hca.port.mtu {
            hca.port.counters.too_long += 1;
            self.drop_too_long(hca, frame);
            return false;
        }
        if priority::is_mac_control(frame) {
            hca.port.take_mac_control(frame, hca.now);
            hca.stats.dropped_mac_control += 1;
            return false;
        }
        if !hca.vport.is_addressed_by(frame) {
            if hca.vport.trusted && hca.is_alive() {
                // ASSUMED: as on a PF that is alone on its port, whose flow tables see every frame.
                hca.vport.counters.received.count(frame);
                count_miss(hca);
            } else {
                hca.stats.dropped_not_addressed += 1;
            }
        } else if !hca.is_alive() {
            hca.stats.dropped_port_down += 1;
            hca.diagnostics.received_while_down += 1;
        } else if len > hca.vport.mtu {
            // ASSUMED: where a card counts these.
            hca.vport.counters.receive_errors.count(frame);
            self.drop_too_long(hca, frame);
        } else {
            return true;
        }
        hca.port.count_received(frame);
        false
    }

    #[cold]
    fn drop_too_long(&mut self, hca: &mut Hca, frame: &[u8]) {
        hca.stats.dropped_too_long += 1;
        if std::mem::replace(&mut self.has_warned_too_long, true) {
            return;
        }
        let (len, limit) = (frame.len(), hca.port.mtu.min(hca.vport.mtu) - FCS_LEN);
        let ceiling = if hca.profile.pci.is_vf { hca.port.mtu } else { MAX_MTU } - FCS_LEN;
        let cure = if len > ceiling {
            format!("no MTU or --max-pkt-len allows more than {ceiling}")
        } else {
            format!("raise the MTU, as with --max-pkt-len={}", len + FCS_LEN)
        };
        tracing::warn!(
            "dropped a frame of {len} bytes, since the port takes at most {limit}: {cure}; \
             further such frames are only counted"
        );
    }
}

fn count_miss(hca: &mut Hca) {
    hca.stats.dropped_no_rule += 1;
    hca.diagnostics.steering_discards += 1;
}

/// Whether the driver has a root flow table on a working port. A frame that is
/// [`patient`](Arrival::patient) waits for that.
#[inline]
fn is_listening(eth: &Ethernet, hca: &Hca) -> bool {
    hca.is_alive() && hca.port.is_up() && eth.flows.root(FlowTableType::NIC_RX).is_some()
}
