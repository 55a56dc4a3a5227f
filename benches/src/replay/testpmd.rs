//! The loops of cx-testpmd's modes, for the rows of `benches/compare` whose cost is mostly the mode's.

use std::mem;

use cxpmd::MacAddress;
use cxpmd_apps::testpmd::modes::{Csum, Egress, Forward, TupleSwap};
use cxpmd_apps::testpmd::{Settings, Stream};

use super::Workload;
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
    port: Forwarding,
}

impl<F: Replayed> Testpmd<F> {
    pub fn new(setup: Setup) -> Result<Self> {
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
        Ok(Self { mode, stream: Stream::new(rx, tx, setup.burst), burst: setup.burst, port })
    }
}

impl<F: Replayed> Workload for Testpmd<F> {
    fn round_len(&self) -> usize {
        self.port.round_len()
    }

    fn warm_up_rounds(&self) -> usize {
        self.port.warm_up_rounds()
    }

    fn prepare(&mut self) -> Result<()> {
        self.port.prepare()
    }

    #[inline(always)]
    fn round(&mut self) -> Result<()> {
        for _ in 0..self.round_len() / self.burst {
            self.mode.step(&mut self.stream)?;
        }
        Ok(())
    }

    fn verify(&mut self, total: usize) -> Result<()> {
        self.port.prepare()?;
        self.port.verify_count(total)
    }
}
