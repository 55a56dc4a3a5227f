//! A port that forwards on two queues, on a stepped model.

use std::time::Duration;

use cxpmd::emu::wire::{self, Probe};
use cxpmd::emu::{self, Model, Pace};
use cxpmd::{
    Burst, DeviceSpec, FlowPattern, FlowRule, FlowTarget, Nic, Pool, PoolConfig, Port, PortConfig,
    QueueError, RxQueue, TxQueue,
};
use etherparse::PacketBuilder;

pub const FRAME_LEN: usize = 200;
/// Frames for each queue in a round.
pub const ROUND: u64 = 20;
/// The device strings of each way to receive and send.
pub const FORMATS: [&str; 4] =
    ["", "timing=irregular", "mprq_en=1,txq_inline_mpw=128", "profile=cx4lx,rxq_cqe_comp_en=0"];

pub struct Load {
    pub rx: Vec<RxQueue>,
    pub tx: Vec<TxQueue>,
    pub port: Port,
    pub pool: Pool,
    pub nic: Nic,
    pub model: Model,
    pub probe: Probe,
    spec: DeviceSpec,
}

impl Load {
    pub fn new(options: &str) -> Self {
        let mut spec: DeviceSpec = format!("emu,max_qp=1,{options}").parse().unwrap();
        spec.options.health_timeout = Duration::from_millis(300);
        let (wire, probe) = wire::memory();
        let (function, model) =
            emu::open_with(spec.model_options().unwrap(), wire, Pace::Stepped).unwrap();
        Self::start(function, spec, model, probe)
    }

    fn start(
        function: Box<dyn cxpmd_vfio::Device>,
        spec: DeviceSpec,
        model: Model,
        probe: Probe,
    ) -> Self {
        let nic = Nic::start(function, &spec.options).unwrap();
        let (mut buffers, mut config) = (PoolConfig::default(), PortConfig::default());
        (buffers.buffers, buffers.cache, config.promiscuous) = (1024, 0, true);
        (config.rx_queues, config.tx_queues, config.rx_descriptors, config.tx_descriptors) =
            (2, 2, 128, 128);
        // Queue 0 is reached through RSS, and queue 1 through a rule.
        config.rss.as_mut().unwrap().table = vec![0];
        let pool = nic.create_pool(&buffers).unwrap();
        let mut ethernet = nic.open_port(&config, &pool).unwrap();
        let mut second = FlowPattern::default();
        (second.ip_protocol, second.dst_port) = (Some(17.into()), Some(1.into()));
        ethernet.port.create_flow(&FlowRule::new(second, FlowTarget::Queue(1))).unwrap();
        Self {
            rx: ethernet.rx,
            tx: ethernet.tx,
            port: ethernet.port,
            pool,
            nic,
            model,
            probe,
            spec,
        }
    }

    pub fn frame(queue: u16, len: usize) -> Vec<u8> {
        let builder =
            PacketBuilder::ethernet2([2; 6], [4; 6]).ipv4([10, 0, 0, 1], [10, 0, 0, 2], 9);
        let mut frame = Vec::new();
        builder.udp(7, queue).write(&mut frame, &vec![queue as u8; len - 42]).unwrap();
        frame
    }

    pub fn offer(&self) {
        (0..2 * ROUND).for_each(|turn| self.probe.inject(&Self::frame(turn as u16 % 2, FRAME_LEN)));
    }

    /// Lets 3 ms pass, which is enough for the latest card.
    pub fn settle(&self) {
        (0..60).for_each(|_| _ = self.model.step(Duration::from_micros(50)));
    }

    /// Forwards what has arrived on each queue, and gives each pair's first error.
    pub fn forward(&mut self) -> Vec<Result<(), QueueError>> {
        let pair = |(rx, tx): (&mut RxQueue, &mut TxQueue)| {
            let mut burst = Burst::new(64);
            rx.rx_burst(&mut burst)?;
            tx.tx_burst(&mut burst)?;
            tx.reclaim().map(drop)
        };
        self.rx.iter_mut().zip(&mut self.tx).map(pair).collect()
    }

    /// Offers each queue a round of frames, and gives how many of each came back whole.
    pub fn round(&mut self) -> [u64; 2] {
        self.offer();
        for _ in 0..4 {
            self.settle();
            self.forward();
        }
        let sent = self.probe.take_sent();
        [0, 1].map(|queue| {
            sent.iter().filter(|frame| **frame == Self::frame(queue, FRAME_LEN)).count() as u64
        })
    }

    pub fn replace_rx(&mut self, index: usize) {
        self.rx.remove(index);
        self.rx.insert(index, self.port.replace_rx_queue(index).unwrap());
    }

    pub fn replace_tx(&mut self, index: usize) {
        self.tx.remove(index);
        self.tx.insert(index, self.port.replace_tx_queue(index).unwrap());
    }

    /// Closes the device, which must leave every buffer back, and gives what opens it again.
    pub fn close(self) -> (cxpmd::Result<()>, impl FnOnce() -> Self) {
        let Self { rx, tx, port, pool, nic, model, probe, spec } = self;
        drop((rx, tx, port));
        let closed = nic.close();
        assert_eq!((pool.available(), model.leaks().dma_maps), (pool.capacity(), 0));
        (closed, move || {
            // What waited on the cable is lost meanwhile.
            let function = model.reopen().unwrap().unwrap();
            model.step(Duration::from_millis(1));
            probe.take_sent();
            Self::start(function, spec, model, probe)
        })
    }
}
