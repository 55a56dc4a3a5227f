//! Forwarding with DC traffic, counter reads and reconfiguration going on. It has a process to
//! itself, since it measures memory. `CXPMD_SOAK_PACKETS` makes it longer.

#![cfg(feature = "emu")]

use std::time::{Duration, Instant};
use std::{env, thread};

use cxpmd::emu::Model;
use cxpmd::rdma::{Access, DciPool, Dct, Path, PeerId, Rdma, Region, Request};
use cxpmd::{Burst, FlowPattern, FlowRule, FlowTarget, PoolConfig, Port, PortConfig, Queues};
use cxpmd_testkit::process::resident_anonymous;

/// The port is stopped, and started in another shape, between stages.
const STAGES: u64 = 24;
const SHAPES: u64 = 4;
const PACKETS_FOR_EACH_REQUEST: u64 = 500;
const PATIENCE: Duration = Duration::from_secs(60);
/// What the allocator may keep of what was freed, where it grows by transparent hugepages.
const MEMORY_SLACK_KIB: usize = 3 * 2048;

/// Adds one, again and again, to a word behind a DC target of the same function.
struct Adder {
    initiators: DciPool,
    peer: PeerId,
    sum: Region,
    completed: u64,
    _target: Dct,
}

impl Adder {
    fn new(rdma: &Rdma) -> cxpmd::Result<Self> {
        let inbox = rdma.create_receive_queue(&Default::default())?;
        let target = rdma.create_dct(&Default::default(), &inbox)?;
        let mut initiators = rdma.create_dci_pool(2, &Default::default())?;
        let peer = initiators.add_peer(&rdma.address_handle(&target.endpoint(), &Path::default())?);
        let sum = rdma.create_region(8, Access::ATOMIC)?;
        Ok(Self { initiators, peer, sum, completed: 0, _target: target })
    }

    /// Moves towards `goal` additions, and says whether all are done.
    fn advance(&mut self, goal: u64) -> bool {
        while let Some(done) = self.initiators.poll() {
            done.completion.result.unwrap();
            assert_eq!(done.completion.previous, Some(self.completed));
            self.completed += 1;
        }
        let outstanding = self.initiators.outstanding() as u64;
        if outstanding < 8 && self.completed + outstanding < goal {
            self.initiators.post(self.peer, Request::fetch_and_add(self.sum.remote(), 1)).unwrap();
        }
        self.completed == goal
    }
}

/// Lets frames in until `total` reaches `goal`, and then sends off all that came.
fn forward(queues: &mut Queues, model: &Model, adder: &mut Adder, total: &mut u64, goal: u64) {
    let mut bursts: Vec<_> = queues.rx.iter().map(|_| Burst::new(32)).collect();
    let (mut last_progress, mut is_held) = (Instant::now(), false);
    model.hold_input(false);
    loop {
        let is_quiet = is_held && model.is_idle();
        let before = *total;
        for ((rx, tx), burst) in queues.rx.iter_mut().zip(&mut queues.tx).zip(&mut bursts) {
            *total += rx.rx_burst(burst).unwrap() as u64;
            tx.tx_burst(burst).unwrap();
        }
        let is_added = adder.advance(*total / PACKETS_FOR_EACH_REQUEST);
        if *total >= goal && !is_held {
            model.hold_input(true);
            is_held = true;
        } else if *total > before {
            last_progress = Instant::now();
        } else if is_quiet && is_added && bursts.iter().all(|burst| burst.is_empty()) {
            break;
        } else {
            assert!(last_progress.elapsed() < PATIENCE, "stuck at {total} packets");
            thread::yield_now();
        }
    }
    queues.tx.iter_mut().for_each(|tx| tx.flush(PATIENCE).unwrap());
}

/// Reads every counter, changes each live setting, and makes and destroys objects.
fn meddle(port: &mut Port, rdma: &Rdma, turn: u64) -> cxpmd::Result<()> {
    port.monitor().xstats()?;
    rdma.counters()?;
    let mut rule = FlowRule::new(FlowPattern::default(), FlowTarget::Queue(0));
    rule.count = true;
    let rule = port.create_flow(&rule)?;
    port.configure(|config| {
        (config.promiscuous, config.strip_vlan) = (turn & 1 == 0, turn & 2 == 0);
        config.rss.get_or_insert_default().key[0] = turn as u8;
    })?;
    port.query_flow(rule)?;
    port.destroy_flow(rule)?;
    Adder::new(rdma).map(drop)
}

fn reshape(config: &mut PortConfig, shape: u64) {
    config.rx_queues = 1 + shape as usize % 2;
    config.tx_queues = config.rx_queues;
    config.tuning.compress_completions = Some(shape != 1);
    config.tuning.multi_packet_receive = Some(shape == 2);
    config.tuning.inline_len = Some(if shape == 3 { 128 } else { 0 });
}

#[test]
fn every_packet_and_request_is_accounted_for_and_memory_stays_flat() -> cxpmd::Result<()> {
    let packets: u64 = env::var("CXPMD_SOAK_PACKETS").map_or(1_000_000, |it| it.parse().unwrap());
    let device = cxpmd::open("emu,gen=64,ip=10.0.0.1/24")?;
    let model = device.model().unwrap().clone();
    model.hold_input(true);
    let lost_before_the_port = model.stats().frames_in;
    let (pool, rdma) = (device.create_pool(&PoolConfig::default())?, device.rdma()?);
    let mut adder = Adder::new(&rdma)?;
    let mut port = device.open_port(&PortConfig::default(), &pool)?.port;

    let (mut total, mut turns, mut resident) = (0, 0, Vec::new());
    for stage in 0..STAGES {
        port.stop()?;
        assert_eq!(pool.available(), pool.capacity());
        resident.push(resident_anonymous().unwrap() >> 10);
        port.configure(|config| reshape(config, stage % SHAPES))?;
        let mut queues = port.start(&pool)?;
        for (rx, tx) in queues.rx.iter().zip(&mut queues.tx) {
            tx.add_source(rx)?;
        }
        let goal = (packets * (stage + 1)).div_ceil(STAGES);
        thread::scope(|scope| {
            let worker = scope.spawn(|| forward(&mut queues, &model, &mut adder, &mut total, goal));
            while !worker.is_finished() {
                meddle(&mut port, &rdma, turns).unwrap();
                turns += 1;
                thread::sleep(Duration::from_millis(20));
            }
        });
    }

    let (stats, wire) = (port.stats()?, model.stats());
    assert!(total >= packets && turns >= STAGES / 2, "{total} packets, {turns} turns");
    assert_eq!([stats.rx().packets, stats.tx().packets], [total; 2]);
    assert_eq!([stats.rx().bytes, stats.tx().bytes], [total * 64; 2]);
    assert_eq!((stats.drops.total(), stats.tx().dropped()), (0, 0));
    assert_eq!(wire.frames_in - lost_before_the_port, total);
    assert_eq!(wire.dma_faults + wire.error_cqes + wire.cq_overruns, 0);
    let requests = total / PACKETS_FOR_EACH_REQUEST;
    assert_eq!(adder.sum.load(0), Ok(requests));
    assert_eq!(rdma.counters()?.get("rx_atomic_requests"), Some(requests));
    let (early, late) = resident.split_at(2 * SHAPES as usize);
    let [early, late] = [early, late].map(|stages| *stages.iter().max().unwrap());
    println!("{total} packets, {requests} requests, {turns} changes; {early} KiB, then {late}");
    assert!(late <= early + MEMORY_SLACK_KIB, "memory grew: {resident:?}");

    drop((port, adder, rdma));
    device.close()?;
    assert!(model.leaks().is_empty() && pool.available() == pool.capacity());
    Ok(())
}
