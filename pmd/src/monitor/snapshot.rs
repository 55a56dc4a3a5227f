//! All that the monitor shows of the devices, read at one time.

use std::sync::Arc;

use cxpmd_driver::Observer;
use cxpmd_mem::raw;

use super::application::Application;
use super::probes::Probes;
use crate::rdma::Counters;
use crate::{
    FlowCount, FlowId, Link, Nic, Pool, PortMonitor, PortStats, QueueInfo, Result, Statistic,
    TxStats,
};

/// What a monitor reads.
#[derive(Default)]
pub(super) struct Sources {
    pub observers: Vec<Observer>,
    pub application: Arc<Application>,
    pub probes: Arc<Probes>,
}

/// One device. Whatever is absent or could not be read is empty.
#[derive(Default)]
pub(super) struct Snapshot {
    /// Its index in the monitor's list, which is shown as `port`.
    pub number: usize,
    pub name: String,
    pub firmware: String,
    /// The first thing that went wrong, with the card or with reading it.
    pub fault: Option<String>,
    pub link: Option<Link>,
    pub is_running: bool,
    pub stats: Option<PortStats>,
    pub rx_queues: Vec<QueueInfo>,
    pub tx_queues: Vec<QueueInfo>,
    pub xstats: Vec<Statistic>,
    pub rdma: Counters,
    pub pools: Vec<Occupancy>,
    /// The rules that count.
    pub rules: Vec<(FlowId, FlowCount)>,
}

/// How full one pool is.
pub(super) struct Occupancy {
    /// The pool's number in the process, so a pool that two devices share has the same on both.
    pub number: usize,
    pub buffer_len: usize,
    pub buffers: usize,
    pub free: usize,
}

impl Occupancy {
    fn of(pool: &Pool) -> Self {
        Self {
            number: raw::pool_number(pool).into(),
            buffer_len: pool.buffer_len(),
            buffers: pool.capacity(),
            free: pool.available(),
        }
    }
}

impl Sources {
    /// The devices that are still open.
    pub fn read_devices(&self) -> Vec<Snapshot> {
        let read = |(number, observer): (usize, &Observer)| {
            observer.visit(|nic, port| {
                let (name, firmware) = (nic.name().into(), nic.firmware_version().to_string());
                let mut snapshot = Snapshot { number, name, firmware, ..Snapshot::default() };
                let read = snapshot.fill(nic, port.as_ref());
                snapshot.fault = nic.health().and(read).err().map(|error| error.to_string());
                snapshot
            })
        };
        self.observers.iter().enumerate().filter_map(read).collect()
    }
}

impl Snapshot {
    /// Stops at the first error, since on a card that does not answer each command would time out.
    fn fill(&mut self, nic: &Nic, port: Option<&PortMonitor>) -> Result<()> {
        self.pools = Observer::pools(nic).iter().map(Occupancy::of).collect();
        self.link = Some(nic.link()?);
        if let Some(rdma) = nic.active_rdma() {
            self.rdma = rdma.counters()?;
        }
        let Some(port) = port else { return Ok(()) };
        match self.fill_port(port) {
            // Not a fault: the application has closed the port or changed its queues.
            Err(crate::Error::Config(_)) => Ok(()),
            outcome => outcome,
        }
    }

    fn fill_port(&mut self, port: &PortMonitor) -> Result<()> {
        self.stats = Some(port.stats()?);
        self.is_running = port.is_running();
        self.xstats = port.xstats()?;
        self.rules = port.flow_counts()?;
        let config = port.config()?;
        let rx = (0..config.rx_queues).map(|queue| port.rx_queue_info(queue));
        self.rx_queues = rx.collect::<Result<_>>()?;
        let tx = (0..config.tx_queues).map(|queue| port.tx_queue_info(queue));
        self.tx_queues = tx.collect::<Result<_>>()?;
        Ok(())
    }

    /// The counts of lost frames, as (direction, cause, count).
    pub fn drops(&self) -> Vec<(&'static str, &'static str, Option<u64>)> {
        let Some(stats) = &self.stats else { return Vec::new() };
        let TxStats { too_short, too_long, bad_offload, .. } = stats.tx();
        let tx = [("too short", too_short), ("too long", too_long), ("bad offload", bad_offload)];
        let rx = stats.drops.causes().into_iter().map(|(cause, count)| ("rx", cause, count));
        rx.chain(tx.map(|(cause, count)| ("tx", cause, Some(count)))).collect()
    }

    /// Each queue of the port, receive queues first.
    pub fn queues(&self) -> Vec<Queue> {
        let Some(stats) = &self.stats else { return Vec::new() };
        let rx = stats.rx_queues.iter().map(|it| (it.packets, it.bytes)).enumerate();
        let tx = stats.tx_queues.iter().map(|it| (it.packets, it.bytes)).enumerate();
        let queue = |direction, infos: &[QueueInfo], (index, (packets, bytes))| Queue {
            direction,
            index,
            info: infos.get(index).copied(),
            packets,
            bytes,
        };
        let rx = rx.map(|counts| queue("rx", &self.rx_queues, counts));
        rx.chain(tx.map(|counts| queue("tx", &self.tx_queues, counts))).collect()
    }

    /// The counters under Linux's names, as (group, name, value). The group is `ethtool` or `rdma`.
    pub fn counters(&self) -> impl Iterator<Item = (&'static str, &str, Option<u64>)> {
        let ethernet = self.xstats.iter().map(|it| ("ethtool", &*it.name, it.value));
        ethernet.chain(self.rdma.iter().map(|(name, value)| ("rdma", name, Some(value))))
    }
}

pub(super) struct Queue {
    pub direction: &'static str,
    pub index: usize,
    pub info: Option<QueueInfo>,
    pub packets: u64,
    pub bytes: u64,
}
