//! Open ports, which lend their queues to streams.

use std::time::Instant;

use cxpmd::{Device, Ethernet, Pool, Port, RxQueue, TxQueue};

use super::modes::Egress;
use super::{Counters, Route, Settings, Stream, memory, routes};
use crate::Failure;

struct OpenPort {
    port: Port,
    /// `None` while a stream has it.
    rx: Vec<Option<RxQueue>>,
    tx: Vec<Option<TxQueue>>,
    unsent: Vec<u64>,
    pool: Pool,
}

/// The open port of every device. Dropping it closes them, and frees their pools.
pub struct Ports(Vec<OpenPort>);

/// Says which port a failure is about.
pub fn on_port<E: Into<Failure>>(port: usize) -> impl Fn(E) -> Failure {
    move |error| error.into().about(format_args!("port {port}"))
}

impl Ports {
    pub fn open(settings: &Settings, devices: &[Device]) -> Result<Self, Failure> {
        for (number, device) in devices.iter().enumerate() {
            settings.check_limits(&device.limits()).map_err(on_port(number))?;
        }
        let pools = create_pools(settings, devices)?;
        let mut config = settings.port_config();
        let mut ports = Vec::new();
        for (number, (device, pool)) in devices.iter().zip(&pools).enumerate() {
            let Ethernet { port, rx, mut tx, .. } =
                device.open_port(&config, pool).map_err(on_port(number))?;
            // With the ring sizes as they were rounded, the notice about that comes once.
            config = port.config().clone();
            let source = &pools[routes::partner(number, devices.len())];
            tx.iter_mut().try_for_each(|queue| queue.add_pool(source)).map_err(on_port(number))?;
            ports.push(OpenPort {
                port,
                unsent: vec![0; tx.len()],
                rx: rx.into_iter().map(Some).collect(),
                tx: tx.into_iter().map(Some).collect(),
                pool: pool.clone(),
            });
        }
        Ok(Self(ports))
    }

    /// Takes out the queues of `route`.
    pub fn lend(&mut self, route: &Route, settings: &Settings) -> (Stream, Egress) {
        let from = &mut self.0[route.rx_port];
        let rx = route.rx_queues.iter().filter_map(|&queue| from.rx[queue].take()).collect();
        let to = &mut self.0[route.tx_port];
        let tx = route.tx_queue.and_then(|queue| to.tx[queue].take());
        let peer = settings.peer(route.tx_port);
        let egress = Egress { mac: to.port.nic().mac(), peer, pool: to.pool.clone() };
        (Stream::new(rx, tx, settings.burst), egress)
    }

    /// Gives a stopped stream's last packets until `deadline` to leave, and puts its queues back.
    pub fn take_back(
        &mut self,
        route: &Route,
        mut stream: Stream,
        deadline: Instant,
    ) -> Result<(), Failure> {
        for (&queue, rx) in route.rx_queues.iter().zip(stream.rx) {
            self.0[route.rx_port].rx[queue] = Some(rx);
        }
        let (Some(queue), Some(mut tx)) = (route.tx_queue, stream.tx) else { return Ok(()) };
        let sent = send_last(&mut tx, &mut stream.burst, deadline);
        let (port, held) = (route.tx_port, tx.reclaim().unwrap_or(0));
        self.0[port].unsent[queue] += stream.burst.len() as u64;
        self.0[port].tx[queue] = Some(tx);
        match sent {
            // The link is down or paused, which is no fault of this run.
            Err(cxpmd::Error::TimedOut { .. }) => {
                tracing::warn!(
                    "port {port}: {held} packets counted as sent are still in queue {queue}"
                );
                Ok(())
            }
            sent => sent.map_err(on_port(port)),
        }
    }

    /// Reads each port's counters.
    pub fn counters(&self, devices: &[Device]) -> Result<Vec<Counters>, Failure> {
        let read = |(number, (open, device)): (usize, (&OpenPort, &Device))| {
            let stats = open.port.stats().map_err(on_port(number))?;
            Ok(Counters::new(stats, open.unsent.clone(), device.model().map(|model| model.stats())))
        };
        self.0.iter().zip(devices).enumerate().map(read).collect()
    }
}

fn send_last(tx: &mut TxQueue, burst: &mut cxpmd::Burst, deadline: Instant) -> cxpmd::Result<()> {
    loop {
        tx.flush(deadline.saturating_duration_since(Instant::now()))?;
        if burst.is_empty() || tx.tx_burst(burst)? == 0 {
            return Ok(());
        }
    }
}

/// A pool for each device. Those on one NUMA node share theirs; a model does not share with a
/// card, which may need other pages.
fn create_pools(settings: &Settings, devices: &[Device]) -> cxpmd::Result<Vec<Pool>> {
    let place = |device: &Device| (device.numa_node(), device.model().is_some());
    let mut pools: Vec<Pool> = Vec::new();
    for device in devices {
        let shares = |other: &Device| place(other) == place(device);
        let pool = match devices.iter().position(shares).and_then(|first| pools.get(first)) {
            Some(pool) => pool.clone(),
            None => {
                let sharers = devices.iter().filter(|other| shares(other)).count();
                device.create_pool(&memory::pool_config(settings, sharers, devices.len()))?
            }
        };
        pools.push(pool);
    }
    Ok(pools)
}
