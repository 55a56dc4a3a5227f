//! The loops of cx-testpmd's modes, for the rows of `benches/compare` whose cost is mostly the mode's.

use std::mem;

use cxpmd::{Ethernet, MacAddress};
use cxpmd_apps::testpmd::modes::{Csum, Egress, Forward, TupleSwap};
use cxpmd_apps::testpmd::{Settings, Stream};

use super::Workload;
use super::driven::{Driven, Loop};
use super::edits::swap_addresses;
use super::ethernet::{Forwarding, Setup};
use super::traffic::{PEER_MAC, PORT_MAC};
use crate::Result;

/// A mode, and what it makes of a UDP frame from the peer.
pub trait Replayed: Forward {
    fn edit(frame: &mut [u8]);
}

impl Replayed for Csum {
    fn edit(frame: &mut [u8]) {
        swap_addresses(frame);
    }
}

impl Replayed for TupleSwap {
    fn edit(frame: &mut [u8]) {
        swap_addresses(frame);
        let (addresses, ports) = frame[26..38].split_at_mut(8);
        addresses.rotate_left(4);
        ports.rotate_left(2);
    }
}

pub struct Testpmd<F> {
    mode: F,
    stream: Stream,
    burst: usize,
}

impl<F: Replayed> Testpmd<F> {
    pub fn on_port(setup: Setup) -> Result<Driven<Self>> {
        let mut port = Forwarding::expecting(setup, |frame| {
            let mut edited = frame.to_vec();
            F::edit(&mut edited);
            Ok(edited)
        })?;
        let (rx, tx) = (mem::take(&mut port.ethernet.rx), port.ethernet.tx.pop());
        let mut egress =
            Egress::new(MacAddress(PORT_MAC), MacAddress(PEER_MAC), rx[0].pool().clone());
        (egress.offloads.ip_checksum, egress.offloads.udp_checksum) = (true, true);
        let mode = F::new(&Settings::default(), &egress);
        let by = Self { mode, stream: Stream::new(rx, tx, setup.burst), burst: setup.burst };
        Ok(Driven { by, port })
    }
}

/// The stream has taken the port's queues.
impl<F: Replayed> Loop for Testpmd<F> {
    #[inline(always)]
    fn round(&mut self, _: &mut Ethernet, packets: usize) -> Result<()> {
        for _ in 0..packets / self.burst {
            self.mode.step(&mut self.stream)?;
        }
        Ok(())
    }

    fn verify(port: &mut Forwarding, total: usize) -> Result<()> {
        port.prepare()?;
        port.verify_count(total)
    }
}
