//! Opening a port, and controlling it while its queues run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd_mem::Pool;

use super::flow::Rules;
use super::monitor::View;
use super::queues::Supplies;
use super::steering::{Client, Filter, Part, Receivers, Request};
use super::{Formats, Queues, RxQueue, TxQueue, link, queues, vport};
use crate::counters::PortCounters;
use crate::dma::lock;
use crate::{
    Error, FlowCount, FlowId, FlowRule, FlowTarget, MacAddress, Nic, PortConfig, PortMonitor,
    PortStats, Result,
};

/// An open port and its queues. Move each queue to the worker that is to poll it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ethernet {
    /// The control side. Frames arrive for as long as it lives and is not stopped.
    pub port: Port,
    /// The receive queues.
    pub rx: Vec<RxQueue>,
    /// The send queues.
    pub tx: Vec<TxQueue>,
}

/// The control side of an open port. Using it never stops a worker, and a change that fails leaves
/// the port as it was.
pub struct Port {
    config: Arc<PortConfig>,
    rules: Rules,
    /// `None` while it is stopped.
    receivers: Option<Receivers>,
    supplies: Option<Supplies>,
    /// How often its RSS or its queues have changed.
    edition: u64,
    monitor: PortMonitor,
    formats: Formats,
    claim: Claim,
}

/// The right to be the function's one port.
struct Claim(Nic);

impl Claim {
    fn take(nic: &Nic) -> Result<Self> {
        if std::mem::replace(&mut nic.steering().has_port, true) {
            return Err(Error::Config(format!("the port of {} is open already", nic.name())));
        }
        Ok(Self(nic.clone()))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.steering().has_port = false;
    }
}

pub(crate) fn open(nic: &Nic, config: &PortConfig, pool: &Pool) -> Result<Ethernet> {
    let claim = Claim::take(nic)?;
    let config = Arc::new(config.clone().fit(nic.function().capabilities())?);
    let counters = PortCounters::new(nic.function())?;
    let monitor =
        PortMonitor::new(View { nic: nic.clone(), config: config.clone(), counters, queues: None });
    *lock(&nic.0.observed.port) = Some(monitor.clone());
    let mut port = Port {
        config,
        rules: Rules::default(),
        receivers: None,
        supplies: None,
        edition: 0,
        monitor,
        formats: Formats::default(),
        claim,
    };
    let Queues { rx, tx } = port.start(pool)?;
    Ok(Ethernet { port, rx, tx })
}

impl Port {
    /// The function that it belongs to.
    pub fn nic(&self) -> &Nic {
        &self.claim.0
    }

    /// Its settings now, with the ring sizes as they were rounded.
    pub fn config(&self) -> &PortConfig {
        &self.config
    }

    /// The formats that were chosen for its queues when it was last started.
    pub fn formats(&self) -> Formats {
        self.formats
    }

    /// Reads the counters of its queues, and its lost frames by cause.
    pub fn stats(&self) -> Result<PortStats> {
        self.monitor.stats()
    }

    /// A handle by which any thread can read its counters and state.
    pub fn monitor(&self) -> PortMonitor {
        self.monitor.clone()
    }

    /// Whether it is started, as it is when opened.
    pub fn is_running(&self) -> bool {
        self.receivers.is_some()
    }

    /// Stops frames from arriving, if they were. Its queues still give what they hold, and are to
    /// be dropped then. Its settings, rules and counters stay.
    ///
    /// # Errors
    ///
    /// If the card has failed. The port is stopped all the same.
    pub fn stop(&mut self) -> Result<()> {
        if let Some(_gone) = self.receivers.take().zip(self.supplies.take()) {
            let filter =
                Filter { config: &self.config, mac: self.nic().mac(), edition: self.edition };
            let rules = self.rules.iter().map(|(id, _)| Client::Rule(id));
            let clients = rules.chain(filter.parts().into_iter().map(Client::Filter));
            self.nic().steering().withdraw(self.nic().function(), clients);
            self.publish(None, None)?;
        }
        self.nic().health()
    }

    /// Starts a stopped port with new queues, which receive into `pool`. The old ones must be gone.
    pub fn start(&mut self, pool: &Pool) -> Result<Queues> {
        if self.is_running() {
            return Err(Error::Config("the port is started already".into()));
        }
        let (nic, config) = (&self.claim.0, &self.config);
        let function = nic.function();
        let (queues, mut receivers, supplies) = self.monitor.with(|view| {
            let counters = view.counters.lend(config)?;
            config.check_pool(function.capabilities(), pool)?;
            link::set_max_frame_len(function, config.max_frame_len())?;
            vport::set_max_frame_len(function, config.max_frame_len())?;
            queues::create(nic, config, pool, &view.counters.set, &counters)
        })?;
        vport::set_loopback(function, config.loopback)?;
        nic.0.observed.taps.add(&queues.rx, &queues.tx);
        let mut requests = self.rules.requests(&mut receivers)?;
        let filter = Filter { config, mac: nic.mac(), edition: self.edition };
        requests.extend(filter_requests(&self.monitor, &mut receivers, filter, filter.parts())?);
        nic.steering().submit(function, requests)?;
        self.formats = supplies.plan.formats;
        (self.receivers, self.supplies) = (Some(receivers), Some(supplies));
        self.publish(Some(&queues), Some(pool))?;
        Ok(queues)
    }

    /// Changes its settings. Those that [`PortConfig`] calls live change while it runs, and no
    /// frame is lost that both the old and the new ones accept. The others need it stopped.
    pub fn configure(&mut self, change: impl FnOnce(&mut PortConfig)) -> Result<()> {
        let function = self.claim.0.function();
        let caps = function.capabilities();
        let mut config = PortConfig::clone(&self.config);
        change(&mut config);
        let config = Arc::new(config.fit(caps)?);
        if self.is_running() && !config.differs_only_live(&self.config) {
            let why =
                "only filters, VLAN stripping and RSS change while the port runs; stop it first";
            return Err(Error::Config(why.into()));
        }
        if config.rx_queues != self.config.rx_queues {
            self.rules.check_queues(config.rx_queues, caps)?;
        }
        if config.mtu != self.config.mtu {
            link::check_max_frame_len(function, config.max_frame_len())?;
        }
        // Otherwise steering refuses the addresses that are too many.
        if !self.is_running() || config.rx_queues == 0 {
            Filter { config: &config, mac: self.nic().mac(), edition: self.edition }.check(caps)?;
        }
        self.apply(&config)?;
        self.config = Arc::clone(&config);
        self.monitor.with(|view| {
            view.config = config;
            Ok(())
        })
    }

    /// Receives frames for any address, or stops doing so.
    pub fn set_promiscuous(&mut self, on: bool) -> Result<()> {
        self.configure(|config| config.promiscuous = on)
    }

    /// Receives all multicast frames, or stops doing so.
    pub fn set_all_multicast(&mut self, on: bool) -> Result<()> {
        self.configure(|config| config.all_multicast = on)
    }

    /// Changes the function's own address, [`Nic::mac`], until the device is closed. It is refused
    /// while RDMA uses the address.
    pub fn set_mac(&mut self, mac: MacAddress) -> Result<()> {
        let nic = &self.claim.0;
        vport::check_mac(mac)?;
        vport::choose_mac(nic.function(), Some(mac))?;
        let old = Filter { config: &self.config, mac: nic.mac(), edition: self.edition };
        let (new, receivers) = (Filter { mac, ..old }, self.receivers.as_mut());
        let request =
            receivers.map(|to| filter_requests(&self.monitor, to, new, new.changes_from(&old)));
        let request = request.transpose()?.unwrap_or_default();
        let mut steering = nic.steering();
        if steering.mac_holders > 0 && nic.mac() != mac {
            return Err(Error::Config(format!("RDMA is using the address {}", nic.mac())));
        }
        steering.submit(nic.function(), request)?;
        nic.0.mac.store(mac.to_bits(), Relaxed);
        Ok(())
    }

    /// The indirection table as the card has it: a frame goes to the queue at its hash modulo the
    /// length. It is empty without RSS.
    pub fn rss_table(&self) -> Vec<usize> {
        let full = |rss: &crate::Rss| rss.full_table(self.config.rx_queues, &self.nic().limits());
        self.config.rss.as_ref().map(full).unwrap_or_default()
    }

    /// Brings a running port to the live settings of `config`.
    fn apply(&mut self, config: &PortConfig) -> Result<()> {
        let (nic, old) = (&self.claim.0, &self.config);
        let Some(receivers) = &mut self.receivers else { return Ok(()) };
        let edition = self.edition + u64::from(config.rss != old.rss);
        let new = Filter { config, mac: nic.mac(), edition };
        let parts = new.changes_from(&Filter { config: old, edition: self.edition, ..new });
        let request = filter_requests(&self.monitor, receivers, new, parts)?;
        let strip = |on| match config.strip_vlan == old.strip_vlan {
            true => Ok(()),
            false => queues::set_vlan_stripping(&receivers.queues, on),
        };
        let outcome =
            strip(config.strip_vlan).and_then(|()| nic.steering().submit(nic.function(), request));
        if outcome.is_ok() {
            self.edition = edition;
        } else if let Err(error) = strip(old.strip_vlan) {
            tracing::warn!("the queues may differ in whether they strip VLAN tags: {error}");
        }
        outcome
    }

    /// Tells the monitors of a start or a stop.
    fn publish(&self, queues: Option<&Queues>, pool: Option<&Pool>) -> Result<()> {
        self.monitor.with(|view| {
            view.counters.set_pool(pool.cloned());
            view.queues = queues.map(|Queues { rx, tx }| {
                let rx = rx.iter().map(|queue| Arc::downgrade(&queue.object()));
                [rx.collect(), tx.iter().map(|queue| Arc::downgrade(&queue.object())).collect()]
            });
            Ok(())
        })
    }
}

/// Recovery. A queue that has failed is dropped, which frees and counts what it held, and then
/// replaced. The other queues run on, and the counters and rules stay.
impl Port {
    /// A new receive queue in place of the one at `index`, which must have been dropped. The flow
    /// rules that name it are out of force for a moment, or after an error until a call succeeds.
    pub fn replace_rx_queue(&mut self, index: usize) -> Result<RxQueue> {
        let (nic, config) = (&self.claim.0, &self.config);
        let (receivers, supplies) =
            self.receivers.as_mut().zip(self.supplies.as_ref()).ok_or_else(stopped)?;
        let queue = self.monitor.with(|view| {
            let counters = view.counters.lend_rx(index, config)?;
            RxQueue::new(nic.function(), config, &supplies.plan, &view.counters.set, &counters)
        })?;
        let (mut renewed, edition) =
            (receivers.with_queue(index, queue.object()), self.edition + 1);
        let mut requests = self.rules.requests(&mut renewed)?;
        let filter = Filter { config, mac: nic.mac(), edition };
        requests.extend(filter_requests(&self.monitor, &mut renewed, filter, filter.parts())?);
        // The card takes no two entries that match alike, so a rule's old ones must go first.
        let stale = self.rules.iter().filter(|(_, rule)| match &rule.target {
            FlowTarget::Queue(target) => *target == index,
            FlowTarget::Rss(rss) => rss.table.is_empty() || rss.table.contains(&index),
            FlowTarget::Drop => false,
        });
        let mut steering = nic.steering();
        steering.withdraw(nic.function(), stale.map(|(id, _)| Client::Rule(id)));
        steering.submit(nic.function(), requests)?;
        drop(steering);
        (*receivers, self.edition) = (renewed, edition);
        self.monitor.replace_queue(false, index, &queue.object()).map(|()| queue)
    }

    /// A new send queue in place of the one at `index`, which must have been dropped. It knows
    /// only the port's own pool.
    pub fn replace_tx_queue(&mut self, index: usize) -> Result<TxQueue> {
        let Supplies { plan, interface } = self.supplies.as_ref().ok_or_else(stopped)?;
        let counters = self.monitor.with(|view| view.counters.lend_tx(index, &self.config))?;
        let queue = TxQueue::new(self.nic(), &self.config, plan, interface, &counters)?;
        self.monitor.replace_queue(true, index, &queue.object()).map(|()| queue)
    }
}

fn stopped() -> Error {
    Error::State("the port is stopped; starting it gives new queues".into())
}

/// Flow rules. They can be made and destroyed while the port runs or is stopped, and no frame is
/// lost by it.
impl Port {
    /// Says whether [`Port::create_flow`] would take a rule, and changes nothing.
    pub fn validate_flow(&self, rule: &FlowRule) -> Result<()> {
        let function = self.nic().function();
        let rule = self.rules.prepare(rule, self.config.rx_queues, function.capabilities())?;
        self.nic().steering().check_room(function, rule.most_entries())
    }

    /// Adds a rule. It is refused if another has the same pattern and priority.
    pub fn create_flow(&mut self, rule: &FlowRule) -> Result<FlowId> {
        let (nic, id) = (&self.claim.0, self.rules.next_id()?);
        let function = nic.function();
        let mut rule = self.rules.prepare(rule, self.config.rx_queues, function.capabilities())?;
        self.monitor.with(|view| rule.take_counter(&mut view.counters.flows))?;
        let installed = self.receivers.as_mut().map_or(Ok(()), |receivers| {
            let request = rule.request(receivers)?;
            nic.steering().submit(function, [(Client::Rule(id), request)].into())
        });
        self.rules.insert(id, rule);
        if let Err(error) = installed {
            self.forget_flow(id)?;
            return Err(error);
        }
        Ok(id)
    }

    /// Its rules, in order of their numbers.
    pub fn flows(&self) -> impl Iterator<Item = (FlowId, &FlowRule)> {
        self.rules.iter()
    }

    /// What a rule with [`FlowRule::count`] has counted.
    pub fn query_flow(&self, id: FlowId) -> Result<FlowCount> {
        self.rules.query(id)
    }

    /// Removes a rule.
    pub fn destroy_flow(&mut self, id: FlowId) -> Result<()> {
        self.nic().steering().withdraw(self.nic().function(), [Client::Rule(id)]);
        self.forget_flow(id)?;
        self.nic().health()
    }

    /// Removes every rule.
    pub fn flush_flows(&mut self) -> Result<()> {
        let ids: Vec<_> = self.rules.iter().map(|(id, _)| id).collect();
        self.nic()
            .steering()
            .withdraw(self.nic().function(), ids.iter().copied().map(Client::Rule));
        ids.into_iter().try_for_each(|id| self.forget_flow(id))?;
        self.nic().health()
    }

    fn forget_flow(&mut self, id: FlowId) -> Result<()> {
        let rule = self.rules.remove(id)?;
        self.monitor.with(|view| {
            rule.return_counter(&mut view.counters.flows);
            Ok(())
        })
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        let stopped = self.stop();
        self.nic().function().control.report_at_close(stopped);
        self.monitor.close();
    }
}

impl fmt::Debug for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port").field("nic", self.nic()).field("config", &self.config).finish()
    }
}

/// What `parts` of the port's filter ask of steering, which is nothing without receive queues.
fn filter_requests(
    monitor: &PortMonitor,
    receivers: &mut Receivers,
    filter: Filter,
    parts: BTreeSet<Part>,
) -> Result<BTreeMap<Client, Request>> {
    if filter.config.rx_queues == 0 {
        return Ok(BTreeMap::new());
    }
    let refused = match filter.refuses_vlans() {
        true => monitor.with(|view| view.counters.flows.for_vlan_filter())?,
        false => None,
    };
    parts.into_iter().map(|part| filter.request(part, receivers, refused.as_ref())).collect()
}
