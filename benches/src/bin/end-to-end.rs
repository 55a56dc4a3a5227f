//! Start-up time, packet rate and resident memory of the driver and the model together.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use cxpmd::{Burst, Ethernet, PagePolicy, PoolConfig, PortConfig};
use cxpmd_benches::Result;
use cxpmd_testkit::process::resident;

const SHORT_RUN: Duration = Duration::from_millis(200);
const MIB: f64 = (1 << 20) as f64;
const FIRMWARE_PAGE: usize = 4096;
/// A receive descriptor and its completion, and the same for sending.
const RING_BYTES_PER_DESCRIPTOR: usize = 16 + 64 + 64 + 64;
/// What a process may take beside its pools, rings and firmware pages.
const ALLOWANCE: f64 = 32.0 * MIB;
/// How much resident memory may grow during the long run.
const MAX_GROWTH: f64 = MIB;

/// Forwards 64-byte frames through the model and its thread, and reports how soon the port was
/// ready, the packet rate and resident memory. Fails if that is over its bound, or grows.
#[derive(Parser)]
struct Arguments {
    /// Receive queues, and as many send queues
    #[arg(long, default_value_t = 1)]
    queues: usize,
}

fn main() -> ExitCode {
    cxpmd_benches::exit_code("end-to-end", run(&Arguments::parse()))
}

fn run(&Arguments { queues }: &Arguments) -> Result<()> {
    let mut spec: cxpmd::DeviceSpec = "emu,gen=64".parse()?;
    // Hugepages are not counted as resident.
    spec.options.pages = PagePolicy::Ordinary;
    let (mut config, mut pool) = (PortConfig::default(), PoolConfig::default());
    (config.rx_queues, config.tx_queues) = (queues, queues);
    pool.buffers = pool.buffers.max(2 * config.rx_buffers(pool.buffer_len));

    let start = Instant::now();
    let device = cxpmd::Device::open(&spec)?;
    let mut ethernet = device.open_port(&config, &device.create_pool(&pool)?)?;
    println!("port ready in {:.1} ms", start.elapsed().as_secs_f64() * 1e3);

    forward(&mut ethernet, SHORT_RUN)?;
    let after_short_run = resident()? as f64;
    let rate = forward(&mut ethernet, 10 * SHORT_RUN)?;
    let after_long_run = resident()? as f64;
    println!("{:.2} Mpps, {:.1} ns a packet", rate / 1e6, 1e9 / rate);

    let firmware = device.model().ok_or("not the model")?.leaks().pages * FIRMWARE_PAGE;
    let rings = queues * config.rx_descriptors * RING_BYTES_PER_DESCRIPTOR;
    let needed = (pool.memory_len() + rings + firmware) as f64;
    println!(
        "resident {:.1} MiB, and {:.1} after ten times as long; pool, rings and firmware are {:.1}",
        after_short_run / MIB,
        after_long_run / MIB,
        needed / MIB
    );
    if after_long_run > (needed + ALLOWANCE).min(after_short_run + MAX_GROWTH) {
        return Err("resident memory has grown, or is more than 32 MiB above those".into());
    }
    Ok(())
}

/// Forwards for `time`, and returns the packets a second.
fn forward(Ethernet { rx, tx, .. }: &mut Ethernet, time: Duration) -> Result<f64> {
    let (mut burst, mut packets, start) = (Burst::default(), 0, Instant::now());
    while start.elapsed() < time {
        for _ in 0..100 {
            for (rx, tx) in rx.iter_mut().zip(&mut *tx) {
                rx.rx_burst(&mut burst)?;
                packets += tx.tx_burst(&mut burst)?;
            }
        }
    }
    Ok(packets as f64 / start.elapsed().as_secs_f64())
}
