//! A frame's way from its send queue, through the transmit flow tables, to the wire.

use cxpmd_prm::FlowTableType;

use super::state::Ethernet;
use super::steering::{Frame, Verdict, Walk};
use crate::hca::Hca;
use crate::port::FCS_LEN;
use crate::port::cable::Cable;
use crate::port::headers::ETHERNET_LEN;

const MIN_FRAME_LEN: usize = 60;

pub(super) struct Egress<'a> {
    pub eth: &'a mut Ethernet,
    pub hca: &'a mut Hca,
    pub cable: &'a mut Cable,
}

impl Egress<'_> {
    /// Sends the first `len` bytes of `buffer`, which has room for padding.
    #[inline]
    pub fn send(mut self, walk: &mut Walk, buffer: &mut [u8], len: usize) {
        // ASSUMED: a frame of a bad length is dropped and counted, and its WQE succeeds.
        if len < ETHERNET_LEN {
            self.hca.stats.unsent_too_short += 1;
        } else if self.eth.flows.root(FlowTableType::NIC_TX).is_none() {
            self.emit(buffer, len);
        } else {
            self.steer(walk, &buffer[..len]);
        }
    }

    /// A frame that matches no entry is sent.
    ///
    /// ASSUMED: the tables come after checksums and segmentation, and before padding, the check of
    /// the MTU and loopback. RoCE's frames do not pass them.
    #[inline(never)]
    fn steer(&mut self, walk: &mut Walk, bytes: &[u8]) {
        let (eth, capabilities) = (&mut *self.eth, &self.hca.capabilities);
        let frame = Frame { bytes, parsed: &eth.parser.parse(capabilities, bytes) };
        let verdict =
            walk.run((&eth.flows, &eth.parser, capabilities), FlowTableType::NIC_TX, frame);
        walk.count(&mut eth.flows.counters);
        if verdict == Verdict::Taken {
            self.hca.stats.unsent_by_rule += 1;
            return;
        }
        let mut edited = walk.last_form(frame).bytes.to_vec();
        let len = edited.len();
        edited.resize(len.max(MIN_FRAME_LEN), 0);
        self.emit(&mut edited, len);
    }

    #[inline]
    fn emit(&mut self, buffer: &mut [u8], len: usize) {
        if len < MIN_FRAME_LEN {
            buffer[len..MIN_FRAME_LEN].fill(0);
        }
        let (hca, frame) = (&mut *self.hca, &buffer[..len.max(MIN_FRAME_LEN)]);
        if len + FCS_LEN > hca.port.mtu.min(hca.vport.mtu) {
            hca.stats.unsent_too_long += 1;
            hca.vport.counters.send_errors.count(frame);
        } else if self.eth.loopback.loop_back(hca, frame) {
        } else if hca.port.is_up() && self.cable.send(frame, hca.now) {
            hca.stats.frames_out += 1;
            hca.vport.counters.sent.count(frame);
            hca.port.count_sent(frame);
        } else {
            hca.stats.unsent_port_down += 1;
            hca.diagnostics.sent_while_down += 1;
        }
    }
}
