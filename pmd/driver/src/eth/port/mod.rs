//! Opening a port, and controlling it while its queues run.

mod flows;

use std::collections::{BTreeMap, BTreeSet};
use std::slice;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};

use cxpmd_mem::{Pool, Tunnel};

use super::capture::Taps;
use super::filter::Filter;
use super::flow::{Contexts, Rules, Setting};
use super::monitor::{PortState, QueueRef};
use super::queues::QueueResources;
use super::rq_state::RqCounterSets;
use super::tirs::Tirs;
use super::vxlan_ports::VxlanPorts;
use super::{
    FlowTarget, Formats, PortConfig, PortMonitor, Queues, Rss, RxQueue, Tuning, TxQueue, queues,
};
use crate::counters::PortCounters;
use crate::error::{Error, ErrorKind, Result};
use crate::port::steering::{Client, Part, Request};
use crate::port::{MacAddress, Vport, link, vport_context};
use crate::status;
use crate::sync::lock;

/// A function's place for its one Ethernet port: what lasts while that is opened and closed.
#[derive(Default)]
pub(crate) struct PortSlot {
    is_taken: AtomicBool,
    /// From the device string, for whatever a port's own settings leave open.
    device_tuning: Tuning,
    pub taps: Arc<Taps>,
    /// Of the port that was opened last.
    monitor: Mutex<Option<PortMonitor>>,
}

impl PortSlot {
    pub fn new(device_tuning: Tuning) -> Self {
        Self { device_tuning, ..Self::default() }
    }

    pub fn monitor(&self) -> Option<PortMonitor> {
        lock(&self.monitor).clone()
    }
}

/// An open port: its settings, filters and flow rules, and while it runs its TIRs. The public
/// [`Port`](crate::Port) wraps it, and documents the methods.
pub(crate) struct OpenPort {
    config: Arc<PortConfig>,
    rules: Rules,
    contexts: Contexts,
    vxlan_ports: VxlanPorts,
    /// `None` while it is stopped.
    tirs: Option<Tirs>,
    resources: Option<QueueResources>,
    /// How often its RSS or its queues have changed.
    generation: u64,
    monitor: PortMonitor,
    formats: Formats,
    vport: Arc<Vport>,
    claim: Claim,
}

/// Holds the slot, so that no second port opens.
struct Claim(Arc<PortSlot>);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.is_taken.store(false, Release);
    }
}

impl OpenPort {
    /// The port is stopped at first.
    pub fn new(vport: &Arc<Vport>, slot: &Arc<PortSlot>, config: &PortConfig) -> Result<Self> {
        let function = &vport.function;
        if slot.is_taken.swap(true, Acquire) {
            return Err(Error::config(
                ErrorKind::AlreadyStarted,
                format!("the port of {} is open already", function.name()),
            ));
        }
        let claim = Claim(Arc::clone(slot));
        let config = Arc::new(config.clone().fit(function.capabilities())?);
        let mut vxlan_ports = VxlanPorts::default();
        vxlan_ports.set(&function.control, &config.vxlan_ports)?;
        let counters = PortCounters::new(function)?;
        let state =
            PortState { vport: Arc::clone(vport), config: config.clone(), counters, queues: None };
        let monitor = PortMonitor::new(state);
        *lock(&slot.monitor) = Some(monitor.clone());
        Ok(Self {
            config,
            rules: Rules::default(),
            contexts: Contexts::default(),
            vxlan_ports,
            tirs: None,
            resources: None,
            generation: 0,
            monitor,
            formats: Formats::default(),
            vport: Arc::clone(vport),
            claim,
        })
    }

    pub fn config(&self) -> &PortConfig {
        &self.config
    }

    pub fn formats(&self) -> Formats {
        self.formats
    }

    pub fn monitor(&self) -> &PortMonitor {
        &self.monitor
    }

    pub fn is_running(&self) -> bool {
        self.tirs.is_some()
    }

    pub fn stop(&mut self) -> Result<()> {
        if let Some(_gone) = self.tirs.take().zip(self.resources.take()) {
            let filter =
                Filter { config: &self.config, mac: self.vport.mac(), generation: self.generation };
            let rules = self.rules.iter().map(|(id, _)| Client::Rule(id.0));
            let clients = rules.chain(filter.parts().into_iter().map(Client::Filter));
            self.vport.steering().withdraw(&self.vport.function, clients);
            self.monitor.for_each_rq(|rq| {
                rq.note_port_stopped();
                Ok(())
            })?;
            self.publish(None)?;
            status::report(self.vport.function.name(), format_args!("the port is stopped"));
        }
        self.vport.function.health()
    }

    pub fn start(&mut self, pool: &Pool) -> Result<Queues> {
        if self.is_running() {
            return Err(Error::config(ErrorKind::AlreadyStarted, "the port is started already"));
        }
        let (vport, config) = (&self.vport, &self.config);
        let (function, slot) = (&vport.function, &self.claim.0);
        let (queues, mut tirs, resources) = self.monitor.with(|state| {
            let counters = state.counters.lend(config.rx_queues, config.tx_queues)?;
            config.check_pools(function.capabilities(), pool)?;
            vport.set_max_frame_len(config.max_frame_len())?;
            let PortCounters { set, stopped, .. } = &state.counters;
            let sets = RqCounterSets::new(function.capabilities(), &set.object, stopped);
            let shared = (sets, Arc::clone(&self.vxlan_ports.known));
            queues::create(vport, config, slot.device_tuning, pool, shared, &counters)
        })?;
        vport_context::set_loopback(function, config.loopback)?;
        slot.taps.add(&queues.rx, &queues.tx);
        let mut requests = flows::requests(self.rules.iter(), &mut tirs, config)?;
        let filter = Filter { config, mac: vport.mac(), generation: self.generation };
        requests.extend(filter_requests(&self.monitor, &mut tirs, filter, filter.parts())?);
        vport.steering().submit(function, requests)?;
        self.formats = resources.plan.formats;
        (self.tirs, self.resources) = (Some(tirs), Some(resources));
        self.publish(Some(&queues))?;
        let (name, PortConfig { rx_queues, tx_queues, mtu, .. }) =
            (self.vport.function.name(), &*self.config);
        let queues_made = format_args!("{rx_queues} receive and {tx_queues} send queue(s)");
        status::report(name, format_args!("the port is started: {queues_made}, MTU {mtu}"));
        tracing::debug!("{name}: {:?}", self.formats);
        Ok(queues)
    }

    pub fn configure(&mut self, change: impl FnOnce(&mut PortConfig)) -> Result<()> {
        let function = &self.vport.function;
        let caps = function.capabilities();
        let mut config = PortConfig::clone(&self.config);
        change(&mut config);
        let config = Arc::new(config.fit(caps)?);
        if self.is_running() && !config.differs_only_live(&self.config) {
            let why = "only filters, VLAN stripping, RSS, tunnels and single queues' settings \
                       change while the port runs; stop it first";
            return Err(Error::config(ErrorKind::Busy, why));
        }
        if (config.rx_queues, &config.vxlan_ports)
            != (self.config.rx_queues, &self.config.vxlan_ports)
        {
            self.rules.check(Setting { caps, config: &config })?;
        }
        if config.mtu != self.config.mtu {
            link::check_max_frame_len(function, config.max_frame_len())?;
        }
        // Otherwise steering refuses the addresses that are too many.
        if !self.is_running() || config.rx_queues == 0 {
            Filter { config: &config, mac: self.vport.mac(), generation: self.generation }
                .check(caps)?;
        }
        let (control, old) = (function.control.clone(), Arc::clone(&self.config));
        let ports = self.vxlan_ports.set(&control, &config.vxlan_ports);
        if let Err(error) = ports.and_then(|()| self.apply(&config, &old)) {
            let ports = self.vxlan_ports.set(&control, &old.vxlan_ports);
            if let Err(error) = ports.and_then(|()| self.renew_rules(&old, &config)) {
                tracing::warn!("some rules may follow the settings that were refused: {error}");
            }
            return Err(error);
        }
        self.config = Arc::clone(&config);
        self.monitor.with(|state| {
            state.config = config;
            Ok(())
        })
    }

    pub fn set_mac(&mut self, mac: MacAddress) -> Result<()> {
        let vport = &self.vport;
        vport_context::check_mac(mac)?;
        vport_context::choose_mac(&vport.function, Some(mac))?;
        let old = Filter { config: &self.config, mac: vport.mac(), generation: self.generation };
        let (new, tirs) = (Filter { mac, ..old }, self.tirs.as_mut());
        let request =
            tirs.map(|to| filter_requests(&self.monitor, to, new, new.changes_from(&old)));
        let request = request.transpose()?.unwrap_or_default();
        vport.change_mac(mac, request)
    }

    pub fn rss_table(&self) -> Vec<usize> {
        let full = |rss: &Rss| {
            rss.full_table(self.config.rx_queues, &self.vport.function.capabilities().limits())
        };
        self.config.rss.as_ref().map(full).unwrap_or_default()
    }

    /// Replaces the entries of the rules for which `config` differs from `old`.
    fn renew_rules(&mut self, config: &PortConfig, old: &PortConfig) -> Result<()> {
        let has_other_tirs = config.parses_tunnels() != old.parses_tunnels();
        let has_other_ports = config.vxlan_ports != old.vxlan_ports;
        let Some(tirs) = self.tirs.as_mut().filter(|_| has_other_tirs || has_other_ports) else {
            return Ok(());
        };
        let stale = self.rules.iter().filter(|(_, rule)| {
            let has_tirs = matches!(rule.given.target, FlowTarget::Queue(_) | FlowTarget::Rss(_));
            match rule.given.pattern.tunnel {
                None => has_other_tirs && has_tirs,
                tunnel => has_other_ports && tunnel == Some(Tunnel::Vxlan),
            }
        });
        let requests = flows::requests(stale, tirs, config)?;
        self.vport.steering().submit(&self.vport.function, requests)
    }

    /// Brings a running port from the live settings of `old` to those of `config`.
    fn apply(&mut self, config: &PortConfig, old: &PortConfig) -> Result<()> {
        self.renew_rules(config, old)?;
        let (vport, Some(tirs)) = (&self.vport, &mut self.tirs) else { return Ok(()) };
        let has_other_tirs = (&config.rss, config.parse_tunnels) != (&old.rss, old.parse_tunnels);
        let generation = self.generation + u64::from(has_other_tirs);
        let new = Filter { config, mac: vport.mac(), generation };
        let parts = new.changes_from(&Filter { config: old, generation: self.generation, ..new });
        let request = filter_requests(&self.monitor, tirs, new, parts)?;
        let strip = |on| match config.strip_vlan == old.strip_vlan {
            true => Ok(()),
            false => self.monitor.for_each_rq(|rq| rq.set_vlan_stripping(on)),
        };
        let outcome = strip(config.strip_vlan)
            .and_then(|()| vport.steering().submit(&vport.function, request));
        if outcome.is_ok() {
            self.generation = generation;
        } else if let Err(error) = strip(old.strip_vlan) {
            tracing::warn!("the queues may differ in whether they strip VLAN tags: {error}");
        }
        outcome
    }

    /// Tells the monitors of a start or a stop.
    fn publish(&self, queues: Option<&Queues>) -> Result<()> {
        self.monitor.with(|state| {
            state.counters.set_pools(self.pools());
            state.queues = queues.map(|Queues { rx, tx }| {
                let rx = (0..).zip(rx).map(|(index, queue)| self.rx_ref(index, queue));
                let tx = (0..).zip(tx).map(|(index, queue)| self.tx_ref(index, queue));
                [rx.collect(), tx.collect()]
            });
            Ok(())
        })
    }

    /// The application's pools that it uses while it runs.
    fn pools(&self) -> Vec<Pool> {
        self.resources.iter().flat_map(|it| it.plan.pools.of_application()).collect()
    }

    fn rx_ref(&self, index: usize, queue: &RxQueue) -> QueueRef {
        QueueRef::rx(queue, self.formats.receive_slots(&self.config, index))
    }

    fn tx_ref(&self, index: usize, queue: &TxQueue) -> QueueRef {
        QueueRef::tx(queue, self.config.tx_ring_size(index))
    }
}

impl OpenPort {
    pub fn replace_rx_queue(&mut self, index: usize) -> Result<RxQueue> {
        let (vport, config, function) = (&self.vport, &self.config, &self.vport.function);
        let (tirs, mut resources) =
            self.tirs.as_mut().zip(self.resources.clone()).ok_or_else(stopped)?;
        let counters =
            self.monitor.with(|state| state.counters.lend_rx(index, config.rx_queues))?;
        // A multi-packet queue takes no buffers from the application's pool.
        if !self.formats.has_strides() {
            let pool = config.rx_pool(index, &resources.plan.pools.of_port().pool);
            config.check_pool(function.capabilities(), pool, &[index])?;
        }
        resources.plan.pools.assign(function, config, &self.formats, index)?;
        let queue = resources.rx_queue(function, config, index, &counters)?;
        let (mut renewed, generation) = (tirs.with_queue(index, &queue), self.generation + 1);
        let stale = self.rules.iter().filter(|(_, rule)| match &rule.given.target {
            FlowTarget::Queue(target) => *target == index,
            FlowTarget::Rss(rss) => rss.table.is_empty() || rss.table.contains(&index),
            _ => false,
        });
        let mut requests = flows::requests(stale, &mut renewed, config)?;
        let filter = Filter { config, mac: vport.mac(), generation };
        requests.extend(filter_requests(&self.monitor, &mut renewed, filter, filter.parts())?);
        vport.steering().submit(&vport.function, requests)?;
        (*tirs, self.generation, self.resources) = (renewed, generation, Some(resources));
        self.claim.0.taps.add(slice::from_ref(&queue), &[] as &[TxQueue]);
        self.monitor.with(|state| {
            state.counters.set_pools(self.pools());
            Ok(())
        })?;
        self.monitor.replace_queue(false, index, self.rx_ref(index, &queue)).map(|()| queue)
    }

    pub fn replace_tx_queue(&mut self, index: usize) -> Result<TxQueue> {
        let resources = self.resources.as_ref().ok_or_else(stopped)?;
        let counters =
            self.monitor.with(|state| state.counters.lend_tx(index, self.config.tx_queues))?;
        let queue = resources.tx_queue(&self.vport, &self.config, index, &counters)?;
        self.claim.0.taps.add(&[] as &[RxQueue], slice::from_ref(&queue));
        self.monitor.replace_queue(true, index, self.tx_ref(index, &queue)).map(|()| queue)
    }
}

fn stopped() -> Error {
    Error::State("the port is stopped; starting it gives new queues".into())
}

impl Drop for OpenPort {
    fn drop(&mut self) {
        let stopped = self.stop();
        self.vport.function.control.report_at_close(stopped);
        self.monitor.close();
    }
}

/// What `parts` of the port's filter ask of steering, which is nothing without receive queues.
fn filter_requests(
    monitor: &PortMonitor,
    tirs: &mut Tirs,
    filter: Filter,
    parts: BTreeSet<Part>,
) -> Result<BTreeMap<Client, Request>> {
    if filter.config.rx_queues == 0 {
        return Ok(BTreeMap::new());
    }
    let refused = match filter.refuses_vlans() {
        true => monitor.with(|state| state.counters.flows.for_vlan_filter())?,
        false => None,
    };
    parts.into_iter().map(|part| filter.request(part, tirs, refused.as_ref())).collect()
}
