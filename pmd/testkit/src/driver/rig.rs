//! A port on a stepped model, with a probe at the other end of its cable.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use cxpmd::emu::wire::{self, Probe};
use cxpmd::emu::{Model, Pace, Which};
use cxpmd::{
    Burst, Device, DeviceSpec, MacAddress, Nic, Packet, Pool, PoolConfig, Port, PortConfig,
    RxQueue, TxQueue,
};

/// The port's address.
pub const MAC: MacAddress = MacAddress([2, 0, 0, 0, 0, 1]);
/// Every card that the model can be.
pub const PROFILES: [&str; 6] = ["cx6dx", "cx5", "cx4lx", "vf", "cx6dx-no-stream-isolation", "cx7"];
/// How far one step advances the model's clock.
pub const TICK: Duration = Duration::from_micros(10);

/// The device string `emu`, with [`MAC`] and `options`.
pub fn spec(options: &str) -> DeviceSpec {
    let mut spec: DeviceSpec = format!("emu,mac={MAC},{options}").parse().unwrap();
    // With the default, the firmware would take 50 MiB of pages in each test.
    spec.options.max_qp = Some(1);
    spec
}

/// Opens a model that runs only when stepped. The probe is the far end of its cable.
pub fn open(spec: &DeviceSpec) -> (Device, Model, Probe) {
    let (wire, probe) = wire::memory();
    let device = Device::open_on_wire(spec, wire, Pace::Stepped).unwrap();
    let model = device.model().unwrap().clone();
    (device, model, probe)
}

/// Creates a pool of `buffers` buffers.
pub fn pool(device: &Nic, buffers: usize, buffer_len: usize) -> Pool {
    let mut config = PoolConfig::default();
    (config.buffers, config.buffer_len) = (buffers, buffer_len);
    device.create_pool(&config).unwrap()
}

/// A port's settings after `change`. Its rings are small, so that tests wrap them often.
pub fn config(change: impl FnOnce(&mut PortConfig)) -> PortConfig {
    let mut config = PortConfig::default();
    (config.rx_descriptors, config.tx_descriptors) = (128, 128);
    change(&mut config);
    config
}

/// The message of an `Error::Config`. Panics on any other outcome.
#[track_caller]
pub fn refusal<T: std::fmt::Debug>(outcome: cxpmd::Result<T>) -> String {
    match outcome {
        Err(cxpmd::Error::Config(message)) => message,
        other => panic!("expected a refusal, not {other:?}"),
    }
}

/// A started port on a stepped model.
pub struct Rig {
    /// The receive queues.
    pub rx: Vec<RxQueue>,
    /// The send queues.
    pub tx: Vec<TxQueue>,
    /// The port.
    pub port: Port,
    /// The pool that the receive queues use.
    pub pool: Pool,
    /// The driver's handle of the card.
    pub device: Device,
    /// The model's handle of the same card.
    pub model: Model,
    /// The far end of the cable.
    pub probe: Probe,
}

impl Rig {
    /// Starts a port from [`spec`] and [`config`], with 2,048 buffers of 2,048 bytes.
    pub fn new(options: &str, change: impl FnOnce(&mut PortConfig)) -> Self {
        Self::with_buffers(options, 2048, 2048, change)
    }

    /// [`Self::new`] with a pool of another shape.
    pub fn with_buffers(
        options: &str,
        buffers: usize,
        buffer_len: usize,
        change: impl FnOnce(&mut PortConfig),
    ) -> Self {
        let (device, model, probe) = open(&spec(options));
        let pool = pool(&device, buffers, buffer_len);
        let ethernet = device.open_port(&config(change), &pool).unwrap();
        Self { rx: ethernet.rx, tx: ethernet.tx, port: ethernet.port, pool, device, model, probe }
    }

    /// Steps the model until it has nothing left to do.
    pub fn settle(&self) {
        for _ in 0..1_000_000 {
            self.model.step(TICK);
            if self.model.is_idle() && self.probe.pending() == 0 {
                return;
            }
        }
        panic!("the model never became idle");
    }

    /// Injects `frames`, and returns the packets that each queue receives.
    pub fn receive(&mut self, frames: &[Vec<u8>]) -> Vec<Vec<Packet>> {
        frames.iter().for_each(|frame| self.probe.inject(frame));
        self.settle();
        let drain = |queue: &mut RxQueue| {
            let mut burst = Burst::new(frames.len() + 1);
            queue.rx_burst(&mut burst).unwrap();
            burst.drain().collect()
        };
        self.rx.iter_mut().map(drain).collect()
    }

    /// Injects one frame, and returns its queue and packet unless it is dropped.
    pub fn receive_one(&mut self, frame: Vec<u8>) -> Option<(usize, Packet)> {
        let queues = self.receive(&[frame]).into_iter().enumerate();
        let mut all = queues.flat_map(|(queue, got)| got.into_iter().map(move |it| (queue, it)));
        let first = all.next();
        assert!(all.next().is_none(), "a frame arrived twice");
        first
    }

    /// Runs `change` one firmware command at a time. After each command it injects `frames`, and
    /// calls `check` with the packets that were received and their queues.
    pub fn between_commands(
        &mut self,
        frames: &[Vec<u8>],
        change: impl FnOnce(&mut Port) + Send,
        mut check: impl FnMut(Vec<(usize, Packet)>),
    ) {
        let Self { port, rx, model, probe, .. } = self;
        let (mut burst, mut checked) = (Burst::new(frames.len()), model.stats().commands);
        let (delay, done) = (Duration::from_secs(1), AtomicBool::new(false));
        // Each command is delayed, so that it completes only when this thread advances the clock.
        // Those that are in flight together get different delays.
        const IN_FLIGHT: u64 = 16;
        let last_delayed = AtomicU64::new(checked);
        let delay_next = |count: u64| {
            for number in (0..count).map(|_| last_delayed.fetch_add(1, Relaxed)) {
                model.delay_command(Which::Nth(0), delay * (1 + number % IN_FLIGHT) as u32);
            }
        };
        delay_next(2 * IN_FLIGHT);
        std::thread::scope(|scope| {
            let changing = scope.spawn(|| {
                change(port);
                done.store(true, Relaxed);
                // These use up the delays that are left.
                while model.stats().commands < last_delayed.load(Relaxed) {
                    port.nic().link().unwrap();
                }
            });
            while !changing.is_finished() {
                let answered = model.stats().commands;
                if answered > checked && !done.load(Relaxed) {
                    delay_next(answered - std::mem::replace(&mut checked, answered));
                    frames.iter().for_each(|frame| probe.inject(frame));
                    model.step(TICK);
                    let mut arrived = Vec::new();
                    for (index, queue) in rx.iter_mut().enumerate() {
                        queue.rx_burst(&mut burst).unwrap();
                        arrived.extend(burst.drain().map(|packet| (index, packet)));
                    }
                    check(arrived);
                }
                model.step(delay);
                std::thread::yield_now();
            }
        });
    }

    /// Stops the port, runs `meanwhile`, and starts the port again.
    pub fn restart(&mut self, meanwhile: impl FnOnce(&mut Port)) {
        self.port.stop().unwrap();
        (self.rx, self.tx) = Default::default();
        meanwhile(&mut self.port);
        let queues = self.port.start(&self.pool).unwrap();
        (self.rx, self.tx) = (queues.rx, queues.tx);
    }

    /// The port's extended statistics, by name.
    pub fn xstats(&self) -> HashMap<String, Option<u64>> {
        let all = self.port.monitor().xstats().unwrap();
        all.into_iter().map(|statistic| (statistic.name, statistic.value)).collect()
    }

    /// Injects `frames`, and returns the bytes of each packet that queue 0 receives.
    pub fn received_bytes(&mut self, frames: &[Vec<u8>]) -> Vec<Vec<u8>> {
        self.receive(frames)[0].iter().map(Packet::to_vec).collect()
    }

    /// Sends `packets` on queue 0, and returns the frames that the wire carried.
    pub fn send(&mut self, packets: Vec<Packet>) -> Vec<Vec<u8>> {
        let mut burst = Burst::new(packets.len());
        packets.into_iter().for_each(|packet| burst.push(packet).unwrap());
        for _ in 0..10_000 {
            self.tx[0].tx_burst(&mut burst).unwrap();
            if burst.is_empty() {
                self.finish_sending();
                return self.probe.take_sent();
            }
            self.settle();
        }
        panic!("{} packets were never taken", burst.len());
    }

    /// Steps the model until every sent packet has completed.
    pub fn finish_sending(&mut self) {
        for _ in 0..10 {
            if self.tx.iter_mut().map(|queue| queue.reclaim().unwrap()).sum::<usize>() == 0 {
                return;
            }
            self.settle();
        }
        panic!("sent packets never completed");
    }

    /// Closes everything, and checks that neither the driver nor the card has leaked anything.
    pub fn close(mut self) {
        self.finish_sending();
        let Self { rx, tx, port, pool, device, model, .. } = self;
        drop((rx, tx, port));
        device.close().unwrap();
        assert_eq!(pool.available(), pool.capacity());
        assert_eq!(model.leaks(), Default::default());
        let stats = model.stats();
        assert_eq!((stats.commands_refused, stats.dma_faults, stats.cq_overruns), (0, 0, 0));
    }
}
