//! What a sleep and a wake-up cost, beside polling and beside a bare eventfd.

use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use cxpmd::emu::{Pace, wire};
use cxpmd::{Burst, Device, Ethernet, PoolConfig, PortConfig, Waker, wait_any};
use cxpmd_benches::Result;
use cxpmd_testkit::process::thread_cpu_time;

/// Between two frames, so that the receiver is fast asleep.
const GAP: Duration = Duration::from_micros(200);
const LIMIT: Duration = Duration::from_secs(10);
/// With the receive queue, more than the driver uses vectors, so that one of them shares its vector.
const SEND_QUEUES: usize = 32;

/// Sends single frames to a port's own address, and reports the time from each send until another
/// thread has the frame, and that thread's CPU time.
#[derive(Parser)]
struct Arguments {
    /// A card. The default is a model that the sender steps, so that no third thread takes part
    #[arg(long, value_name = "DEVICE")]
    on: Option<String>,
    /// For each row
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    frames: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Receiver {
    Polls,
    /// Woken by the sender, and not by the card.
    WaitsOnWaker,
    Waits,
}

fn main() -> ExitCode {
    cxpmd_benches::exit_code("wake-up", run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    let device = match &arguments.on {
        Some(name) => cxpmd::open(name)?,
        None => Device::open_on_wire(&"emu".parse()?, wire::memory().0, Pace::Stepped)?,
    };
    let mut config = PortConfig::default();
    (config.loopback, config.tx_queues, config.tx_descriptors) = (true, SEND_QUEUES, 128);
    let mut ethernet = device.open_port(&config, &device.create_pool(&PoolConfig::default())?)?;
    let row = |name, receiver, ethernet: &mut Ethernet| -> Result<()> {
        let (mut delays, cpu) = measure(&device, arguments, ethernet, receiver)?;
        delays.sort_unstable();
        let [median, high, cpu] = [delays[delays.len() / 2], delays[delays.len() * 99 / 100], cpu]
            .map(|time| time.as_secs_f64() * 1e6);
        println!("| {name} | {median:.1} | {high:.1} | {cpu:.1} |");
        Ok(())
    };
    println!("| The receiver | Median, µs | 99th percentile, µs | Its CPU time a frame, µs |");
    println!("|---|---|---|---|");
    row("Polls", Receiver::Polls, &mut ethernet)?;
    row("Sleeps on a bare eventfd", Receiver::WaitsOnWaker, &mut ethernet)?;
    row("Sleeps on its own vector", Receiver::Waits, &mut ethernet)?;
    for queue in &mut ethernet.tx {
        queue.arm()?;
    }
    row("Sleeps on a shared vector", Receiver::Waits, &mut ethernet)
}

/// The delay of each frame, and the receiver's CPU time for one.
fn measure(
    device: &Device,
    arguments: &Arguments,
    Ethernet { rx, tx, .. }: &mut Ethernet,
    receiver: Receiver,
) -> Result<(Vec<Duration>, Duration)> {
    let (rx, tx, pool) = (&mut rx[0], &mut tx[0], device.create_pool(&PoolConfig::default())?);
    tx.add_pool(&pool)?;
    let mut frame = [0; 64];
    frame[..6].copy_from_slice(&device.mac().0);
    let stepped = device.model().filter(|_| arguments.on.is_none());
    let (waker, (report, arrivals)) = (Waker::default(), mpsc::channel());
    let mut theirs = waker.clone();
    let receive = move || -> cxpmd::Result<Option<Duration>> {
        let (mut burst, start) = (Burst::new(1), thread_cpu_time());
        for _ in 0..arguments.frames {
            let since = Instant::now();
            if receiver == Receiver::WaitsOnWaker {
                wait_any(&mut [&mut theirs], LIMIT)?;
            }
            while rx.rx_burst(&mut burst)? == 0 {
                if since.elapsed() > LIMIT || receiver == Receiver::Waits && !rx.wait(LIMIT)? {
                    return Ok(None);
                }
            }
            let _ = report.send(Instant::now());
            burst.clear();
        }
        Ok(thread_cpu_time().zip(start).map(|(end, start)| end - start))
    };
    thread::scope(|scope| {
        let (receiving, mut burst, mut delays) = (scope.spawn(receive), Burst::new(1), Vec::new());
        thread::sleep(GAP);
        for _ in 0..arguments.frames {
            let packet = pool.packet_from(&frame).ok_or("the pool is empty")?;
            burst.push(packet).map_err(|_| "the send queue is full")?;
            let sent = Instant::now();
            tx.tx_burst(&mut burst)?;
            stepped.inspect(|model| _ = model.step(Duration::ZERO));
            if receiver == Receiver::WaitsOnWaker {
                waker.wake();
            }
            // Before the report is read, so that the receiver need not wake this thread.
            thread::sleep(GAP);
            let Ok(arrived) = arrivals.recv() else { break };
            delays.push(arrived - sent);
        }
        let cpu = receiving.join().map_err(|_| "the receiver panicked")??;
        let cpu = cpu.ok_or("a frame did not come back, or the kernel gives no CPU times")?;
        Ok((delays, cpu / arguments.frames))
    })
}
