//! Where RDMA meets the wire: which frames are its own, whom they are for, and loopback.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use super::frame::{self, Envelope};
use super::packet::{CONGESTION_NOTICE, Packet, Service};
use super::path::Path;
use super::{Bus, qp, session};
use crate::Host;
use crate::card::Card;
use crate::eth::cable::Cable;
use crate::eth::port::FCS_LEN;

/// The frames that loopback holds before it holds their senders back.
const LOOP_DEPTH: usize = 256;

#[derive(Default)]
pub(super) struct State {
    /// Kept between frames, so that none allocates.
    frame: Vec<u8>,
    last_ipv4_id: u16,
    /// When the wire last took a frame, by the transports' clock.
    last_sent: Duration,
    /// Frames from the function to itself.
    looped: VecDeque<Vec<u8>>,
    /// Packets that outlive their connection, and that nothing sends again.
    farewells: VecDeque<(Path, Packet)>,
}

impl State {
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.looped.is_empty() && self.farewells.is_empty()
    }

    pub fn say_farewell(&mut self, path: Path, packet: Packet) {
        self.farewells.push_back((path, packet));
    }
}

/// A packet that has arrived whole.
pub(super) struct Arrival<'a> {
    pub path: &'a Path,
    pub network_header: &'a [u8],
    pub packet: Packet,
    pub payload: &'a [u8],
}

/// Takes a frame from the wire if it is RoCE for one of the port's addresses.
#[inline]
pub(crate) fn take(card: &mut Card, host: &mut dyn Host, frame: &[u8]) -> bool {
    card.roce.enabled && !card.roce.gids.is_empty() && take_if_addressed(card, host, frame)
}

fn take_if_addressed(card: &mut Card, host: &mut dyn Host, frame: &[u8]) -> bool {
    let envelope = Envelope::open(frame).filter(|roce| card.roce.gids.is_end_of(&roce.path));
    let Some(envelope) = envelope else { return false };
    card.stats.frames_to_rdma += 1;
    card.port.count_received(frame);
    card.vport.counters.rdma_received.count(frame);
    card.diagnostics.congestion_marks += u64::from(envelope.path.met_congestion());
    deliver(&mut Bus { card, host }, &envelope);
    true
}

fn deliver(bus: &mut Bus, envelope: &Envelope) {
    let Some(bytes) = envelope.transport() else {
        bus.card.stats.rdma_bad_icrc += 1;
        return;
    };
    if bytes.first() == Some(&CONGESTION_NOTICE) {
        bus.card.diagnostics.congestion_notices += 1;
        return;
    }
    let is_taken = Packet::read(bytes).is_some_and(|(packet, payload)| {
        let network_header = envelope.network_header();
        let arrival = Arrival { path: &envelope.path, network_header, packet, payload };
        if packet.service == Service::Dynamic && !packet.operation.is_response() {
            session::take(bus, &arrival)
        } else {
            qp::take(bus, &arrival)
        }
    });
    bus.card.stats.rdma_strays += u64::from(!is_taken);
}

/// Delivers the frames that the function has sent to itself.
pub(super) fn loop_back(bus: &mut Bus) -> bool {
    let worked = !bus.card.roce.port.looped.is_empty();
    while let Some(frame) = bus.card.roce.port.looped.pop_front() {
        let gids = &bus.card.roce.gids;
        let is_ours = |path: &Path| *path == Path::LOOPBACK || gids.is_end_of(path);
        match Envelope::open(&frame).filter(|roce| is_ours(&roce.path)) {
            Some(envelope) => {
                bus.card.vport.counters.rdma_received.count(&frame);
                deliver(bus, &envelope);
            }
            None => bus.card.stats.rdma_strays += 1,
        }
    }
    worked
}

/// The way out for packets, during one turn of one sender.
pub(super) struct Outlet<'a> {
    cable: &'a mut Cable,
    /// How many more packets the turn has.
    allowance: usize,
    /// Whether a packet was left waiting, for the wire or for the next turn.
    pub held_back: bool,
    pub has_sent: bool,
}

fn is_local(card: &Card, path: &Path) -> bool {
    path.destination_mac == path.source_mac || card.roce.gids.has_mac(path.destination_mac)
}

impl<'a> Outlet<'a> {
    pub fn new(cable: &'a mut Cable, allowance: usize) -> Self {
        Self { cable, allowance, held_back: false, has_sent: false }
    }

    /// Whether a packet may be sent now. Ask only with one to send.
    #[inline]
    pub fn has_room(&mut self, card: &Card, path: &Path) -> bool {
        let has_room = self.allowance > 0
            && if is_local(card, path) {
                card.roce.port.looped.len() < LOOP_DEPTH
            } else {
                !self.is_wire_full(card)
            };
        self.held_back |= !has_room;
        has_room
    }

    /// When the way to a peer was last open.
    pub fn last_open(&mut self, card: &Card, path: &Path) -> Duration {
        let is_open = is_local(card, path) || !self.is_wire_full(card);
        if is_open { card.roce.clock.now() } else { card.roce.port.last_sent }
    }

    #[inline]
    fn is_wire_full(&mut self, card: &Card) -> bool {
        card.port.is_up() && self.cable.is_full(card.now)
    }

    pub fn send(&mut self, bus: &mut Bus, path: &Path, packet: Packet) {
        let Ok(()) = self.send_with(bus, path, packet, 0, |_, _| Ok::<(), Infallible>(()));
    }

    /// Sends a packet with the `len` bytes of payload that `fill` gives, unless that fails.
    #[inline]
    pub fn send_with<E>(
        &mut self,
        bus: &mut Bus,
        path: &Path,
        packet: Packet,
        len: usize,
        fill: impl FnOnce(&mut Bus, &mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut frame = std::mem::take(&mut bus.card.roce.port.frame);
        let start = frame::begin(&mut frame, path);
        let payload = packet.write(&mut frame, len);
        let filled = fill(bus, &mut frame[payload]);
        if filled.is_ok() {
            let id = &mut bus.card.roce.port.last_ipv4_id;
            *id = id.wrapping_add(1);
            frame::finish(&mut frame, start, path, *id);
            self.transmit(bus.card, path, &frame);
        }
        bus.card.roce.port.frame = frame;
        filled
    }

    fn transmit(&mut self, card: &mut Card, path: &Path, frame: &[u8]) {
        (self.allowance, self.has_sent) = (self.allowance.saturating_sub(1), true);
        if is_local(card, path) {
            card.stats.rdma_frames_looped += 1;
            card.vport.counters.looped.count(frame);
            card.roce.port.looped.push_back(frame.to_vec());
        } else if frame.len() + FCS_LEN > card.port.mtu.min(card.vport.mtu) {
            tracing::debug!("a RoCE frame of {} bytes is longer than the MTU", frame.len());
            card.stats.unsent_too_long += 1;
            return card.vport.counters.send_errors.count(frame);
        } else if card.port.is_up() && self.cable.send(padded(frame, &mut [0; _]), card.now) {
            card.roce.port.last_sent = card.roce.clock.now();
            card.stats.frames_out += 1;
            card.stats.rdma_frames_out += 1;
            card.port.count_sent(frame);
        } else {
            card.stats.unsent_port_down += 1;
            card.diagnostics.sent_while_down += 1;
            return;
        }
        card.vport.counters.rdma_sent.count(frame);
    }

    pub fn send_farewells(&mut self, bus: &mut Bus) {
        while let Some(&(path, packet)) = bus.card.roce.port.farewells.front()
            && self.has_room(bus.card, &path)
        {
            bus.card.roce.port.farewells.pop_front();
            self.send(bus, &path, packet);
        }
    }
}

/// Only an empty send over IPv4 is shorter than a frame may be.
fn padded<'a>(frame: &'a [u8], shortest: &'a mut [u8; crate::wire::MIN_FRAME_LEN]) -> &'a [u8] {
    match shortest.get_mut(..frame.len()) {
        Some(start) => {
            start.copy_from_slice(frame);
            shortest
        }
        None => frame,
    }
}
