//! The data path alone, on rings that a stepped model prepares between timed rounds.
//!
//! There is no model thread. The model fills the receive ring and completes the sends, untimed;
//! then the forwarding loop runs for one round through the public API, timed.

use std::error::Error;
use std::time::Duration;

use cxpmd::emu::Pace;
use cxpmd::{
    Burst, Device, DeviceSpec, PagePolicy, PoolConfig, PortConfig, QueueError, RxQueue, TxQueue,
};

use crate::clock::cycles;

/// Packets between two turns of the model.
const ROUND: usize = 128;
/// Rounds before counting starts, so that every ring has wrapped.
const WARM_UP: usize = 32;
const FRAME_LEN: usize = 64;
/// Callgrind's pattern for the function that holds all the counted work.
pub const MEASURED: &str = "*replay::measured_round";

/// One thing to measure: `io` forwarding of 64-byte frames.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// What reports call it.
    pub name: &'static str,
    profile: &'static str,
    burst: usize,
    vector: bool,
}

/// All cases.
pub const CASES: [Case; 4] = [
    Case { name: "io", profile: "cx6dx", burst: 32, vector: true },
    Case { name: "io-portable", profile: "cx6dx", burst: 32, vector: false },
    Case { name: "io-burst1", profile: "cx6dx", burst: 1, vector: true },
    Case { name: "io-cx4lx", profile: "cx4lx", burst: 32, vector: true },
];

/// The packets that [`Case::run`] measures in so many rounds.
pub fn packets_in(rounds: usize) -> usize {
    rounds * ROUND
}

impl Case {
    /// Runs it, and gives the median round's cycles a packet. It fails unless the model sent every
    /// packet.
    pub fn run(&self, rounds: usize) -> Result<f64, Box<dyn Error>> {
        let mac = [2, 0, 0, 0, 0, 1];
        let text = format!(
            "emu,profile={},gen={FRAME_LEN},max_qp=1,mac={}",
            self.profile,
            cxpmd::MacAddress(mac)
        );
        let mut spec: DeviceSpec = text.parse()?;
        spec.options.pages = PagePolicy::Ordinary;
        let wire = spec.model_options().ok_or("not the model")?.wire().connect(mac)?;
        let device = Device::open_on_wire(&spec, wire, Pace::Stepped)?;
        let model = device.model().ok_or("not the model")?;
        let mut config = PortConfig::default();
        config.vector = self.vector;
        let mut ethernet =
            device.open_port(&config, &device.create_pool(&PoolConfig::default())?)?;
        let (rx, tx) = (&mut ethernet.rx[0], &mut ethernet.tx[0]);

        let mut burst = Burst::new(self.burst);
        let mut times = Vec::with_capacity(rounds);
        for round in 0..WARM_UP + rounds {
            while model.step(Duration::from_micros(1)) {}
            if round < WARM_UP {
                forward(rx, tx, &mut burst)?;
            } else {
                let start = cycles();
                measured_round(rx, tx, &mut burst)?;
                times.push(cycles() - start);
            }
        }
        while tx.reclaim()? > 0 {
            model.step(Duration::from_micros(1));
        }
        let (sent, expected) = (model.stats().frames_out, packets_in(WARM_UP + rounds) as u64);
        if sent != expected || tx.stats().bytes != expected * FRAME_LEN as u64 {
            return Err(format!("{}: {sent} of {expected} packets were sent", self.name).into());
        }
        times.sort_unstable();
        Ok(*times.get(rounds / 2).ok_or("no round was run")? as f64 / ROUND as f64)
    }
}

#[inline(never)]
fn measured_round(rx: &mut RxQueue, tx: &mut TxQueue, burst: &mut Burst) -> Result<(), QueueError> {
    forward(rx, tx, burst)
}

#[inline(always)]
fn forward(rx: &mut RxQueue, tx: &mut TxQueue, burst: &mut Burst) -> Result<(), QueueError> {
    for _ in 0..ROUND / burst.capacity() {
        rx.rx_burst(burst)?;
        tx.tx_burst(burst)?;
    }
    Ok(())
}
