//! Sending RoCE packets: onto the wire, or back to the function itself.

use std::convert::Infallible;
use std::time::Duration;

use super::env::{Env, Shared};
use super::frame;
use super::packet::Packet;
use super::path::Path;
use crate::hca::Hca;
use crate::port::FCS_LEN;
use crate::port::cable::Cable;

/// The frames that loopback holds before it holds their senders back.
const LOOP_DEPTH: usize = 256;

/// Sends the packets of one sender's turn.
pub(super) struct Egress<'a> {
    cable: &'a mut Cable,
    /// How many more packets the turn has.
    allowance: usize,
    /// Whether a packet was left waiting, for the wire or for the next turn.
    pub held_back: bool,
    pub has_sent: bool,
}

fn is_local(shared: &Shared, path: &Path) -> bool {
    path.destination_mac == path.source_mac || shared.gids.has_mac(path.destination_mac)
}

impl<'a> Egress<'a> {
    pub fn new(cable: &'a mut Cable, allowance: usize) -> Self {
        Self { cable, allowance, held_back: false, has_sent: false }
    }

    /// Whether a packet may be sent now. Ask only with a packet to send, since a refusal sets
    /// `held_back`.
    #[inline]
    pub fn has_room(&mut self, env: &Env, path: &Path) -> bool {
        let has_room = self.allowance > 0
            && if is_local(env.shared, path) {
                env.shared.looped.len() < LOOP_DEPTH
            } else {
                !self.is_wire_full(env.hca)
            };
        self.held_back |= !has_room;
        has_room
    }

    /// When a packet could last have been sent on `path`: now, unless the wire is full.
    pub fn last_open(&mut self, env: &Env, path: &Path) -> Duration {
        let is_open = is_local(env.shared, path) || !self.is_wire_full(env.hca);
        if is_open { env.shared.clock.now() } else { env.shared.last_sent }
    }

    #[inline]
    fn is_wire_full(&mut self, hca: &Hca) -> bool {
        hca.port.is_up() && self.cable.is_full(hca.now)
    }

    pub fn send(&mut self, env: &mut Env, path: &Path, packet: Packet) {
        let Ok(()) = self.send_with(env, path, packet, 0, |_, _| Ok::<(), Infallible>(()));
    }

    /// Sends a packet with the `len` bytes of payload that `fill` gives, unless that fails.
    #[inline]
    pub fn send_with<E>(
        &mut self,
        env: &mut Env,
        path: &Path,
        packet: Packet,
        len: usize,
        fill: impl FnOnce(&mut Env, &mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut frame = std::mem::take(&mut env.shared.frame);
        let start = frame::begin(&mut frame, path);
        let payload = packet.write(&mut frame, len);
        let filled = fill(env, &mut frame[payload]);
        if filled.is_ok() {
            let id = &mut env.shared.last_ipv4_id;
            *id = id.wrapping_add(1);
            frame::finish(&mut frame, start, path, *id);
            self.transmit(env, path, &frame);
        }
        env.shared.frame = frame;
        filled
    }

    fn transmit(&mut self, env: &mut Env, path: &Path, frame: &[u8]) {
        let hca = &mut *env.hca;
        (self.allowance, self.has_sent) = (self.allowance.saturating_sub(1), true);
        if is_local(env.shared, path) && hca.port.is_up() {
            hca.stats.rdma_frames_looped += 1;
            hca.vport.counters.looped.count(frame);
            env.shared.looped.push_back(frame.to_vec());
        } else if frame.len() + FCS_LEN > hca.port.mtu.min(hca.vport.mtu) {
            tracing::debug!("a RoCE frame of {} bytes is longer than the MTU", frame.len());
            hca.stats.unsent_too_long += 1;
            return hca.vport.counters.send_errors.count(frame);
        } else if hca.port.is_up() && self.cable.send(padded(frame, &mut [0; _]), hca.now) {
            env.shared.last_sent = env.shared.clock.now();
            hca.stats.frames_out += 1;
            hca.stats.rdma_frames_out += 1;
            hca.port.count_sent(frame);
        } else {
            hca.stats.unsent_port_down += 1;
            hca.diagnostics.sent_while_down += 1;
            return;
        }
        hca.vport.counters.rdma_sent.count(frame);
    }

    pub fn send_disconnects(&mut self, env: &mut Env) {
        while let Some(&(path, packet)) = env.shared.disconnects.front()
            && self.has_room(env, &path)
        {
            env.shared.disconnects.pop_front();
            self.send(env, &path, packet);
        }
    }
}

/// Pads a frame to Ethernet's minimum. Only an empty send over IPv4 is shorter.
fn padded<'a>(frame: &'a [u8], shortest: &'a mut [u8; crate::wire::MIN_FRAME_LEN]) -> &'a [u8] {
    match shortest.get_mut(..frame.len()) {
        Some(start) => {
            start.copy_from_slice(frame);
            shortest
        }
        None => frame,
    }
}
