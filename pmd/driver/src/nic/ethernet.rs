//! The public handle to a function's Ethernet port.

use std::time::Duration;
use std::{fmt, slice};

use cxpmd_mem::Pool;

use super::Nic;
use crate::counters::{FlowCount, PortStats};
use crate::error::Result;
use crate::eth::{
    FlowId, FlowRule, Formats, OpenPort, PortConfig, PortMonitor, Queues, RxQueue, TxQueue,
};
use crate::port::MacAddress;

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
#[doc(alias = "ethdev")]
pub struct Port {
    pub(super) inner: OpenPort,
    pub(super) nic: Nic,
}

impl Port {
    /// The function that it belongs to.
    pub fn nic(&self) -> &Nic {
        &self.nic
    }

    /// Its settings now, with the ring sizes as they were rounded.
    #[doc(alias = "rte_eth_dev_conf_get")]
    pub fn config(&self) -> &PortConfig {
        self.inner.config()
    }

    /// The formats that were chosen for its queues when it was last started.
    #[doc(alias("rte_eth_rx_burst_mode_get", "rte_eth_tx_burst_mode_get"))]
    pub fn formats(&self) -> Formats {
        self.inner.formats()
    }

    /// Reads the counters of its queues, and its lost frames by cause.
    #[doc(alias = "rte_eth_stats_get")]
    pub fn stats(&self) -> Result<PortStats> {
        self.inner.monitor().stats()
    }

    /// A handle by which any thread can read its counters and state.
    pub fn monitor(&self) -> PortMonitor {
        self.inner.monitor().clone()
    }

    /// Whether it is started, as it is when opened.
    pub fn is_running(&self) -> bool {
        self.inner.is_running()
    }

    /// Stops frames from arriving, if they were. Its queues still give what they hold, and are to
    /// be dropped then. Its settings, rules and counters stay.
    ///
    /// # Errors
    ///
    /// If the card has failed. The port is stopped all the same.
    #[doc(alias = "rte_eth_dev_stop")]
    pub fn stop(&mut self) -> Result<()> {
        self.inner.stop()
    }

    /// Starts a stopped port with new queues, which receive into `pool` unless they have their own.
    /// The old ones must be gone.
    #[doc(alias = "rte_eth_dev_start")]
    pub fn start(&mut self, pool: &Pool) -> Result<Queues> {
        self.inner.start(pool)
    }

    /// Changes its settings. Those that [`PortConfig`] calls live change while it runs, and no
    /// frame is lost that both the old and the new ones accept. The others need it stopped.
    #[doc(alias = "rte_eth_dev_configure")]
    pub fn configure(&mut self, change: impl FnOnce(&mut PortConfig)) -> Result<()> {
        self.inner.configure(change)
    }

    /// Receives frames for any address, or stops doing so.
    #[doc(alias("rte_eth_promiscuous_enable", "rte_eth_promiscuous_disable"))]
    pub fn set_promiscuous(&mut self, on: bool) -> Result<()> {
        self.configure(|config| config.promiscuous = on)
    }

    /// Receives all multicast frames, or stops doing so.
    #[doc(alias("rte_eth_allmulticast_enable", "rte_eth_allmulticast_disable"))]
    pub fn set_all_multicast(&mut self, on: bool) -> Result<()> {
        self.configure(|config| config.all_multicast = on)
    }

    /// Changes the function's own address, [`Nic::mac`], until the device is closed. It is refused
    /// while RDMA uses the address.
    #[doc(alias = "rte_eth_dev_default_mac_addr_set")]
    pub fn set_mac(&mut self, mac: MacAddress) -> Result<()> {
        self.inner.set_mac(mac)
    }

    /// The indirection table as the card has it: a frame goes to the queue at its hash modulo the
    /// length. It is empty without RSS.
    #[doc(alias = "rte_eth_dev_rss_reta_query")]
    pub fn rss_table(&self) -> Vec<usize> {
        self.inner.rss_table()
    }
}

/// Replacing one queue, because it has failed or to give it other settings. The old one is dropped
/// first, which frees and counts what it held. The other queues run on, and the counters and rules
/// stay.
impl Port {
    /// A new receive queue in place of the one at `index`, which must have been dropped. After an
    /// error, frames for it are lost until a call succeeds.
    ///
    /// It gets the settings that [`PortConfig::rx_queue_config`] has by then. If those have changed,
    /// call [`TxQueue::add_source`] on the send queues that exist, or they may copy its packets.
    pub fn replace_rx_queue(&mut self, index: usize) -> Result<RxQueue> {
        self.inner.replace_rx_queue(index)
    }

    /// A new send queue in place of the one at `index`, which must have been dropped. It knows
    /// only the port's own pools.
    pub fn replace_tx_queue(&mut self, index: usize) -> Result<TxQueue> {
        self.inner.replace_tx_queue(index)
    }
}

/// Flow rules. They can be made and destroyed while the port runs or is stopped, and no frame is
/// lost by it.
impl Port {
    /// Says whether [`Port::create_flow`] would take a rule, and changes nothing.
    #[doc(alias = "rte_flow_validate")]
    pub fn validate_flow(&self, rule: &FlowRule) -> Result<()> {
        self.inner.validate_flow(rule)
    }

    /// Adds a rule. It is refused if another of its group has the same pattern and priority.
    #[doc(alias("rte_flow_create", "ibv_create_flow"))]
    pub fn create_flow(&mut self, rule: &FlowRule) -> Result<FlowId> {
        Ok(self.inner.create_flows(slice::from_ref(rule))?[0])
    }

    /// Adds all of `rules` or none, with several firmware commands in flight, and returns their
    /// numbers. They come into force during the call, in any order.
    #[doc(alias("rte_flow_async_create", "rte_flow_push"))]
    pub fn create_flows(&mut self, rules: &[FlowRule]) -> Result<Vec<FlowId>> {
        self.inner.create_flows(rules)
    }

    /// Changes what a rule does: anything but its pattern, priority, group and direction. Each frame
    /// gets either all the old actions or all the new. Its count goes on, and its age starts anew.
    #[doc(alias = "rte_flow_actions_update")]
    pub fn update_flow(&mut self, id: FlowId, change: impl FnOnce(&mut FlowRule)) -> Result<()> {
        self.inner.update_flow(id, change)
    }

    /// One of its rules.
    pub fn flow(&self, id: FlowId) -> Option<&FlowRule> {
        self.inner.flow(id)
    }

    /// Its rules, in order of their numbers.
    pub fn flows(&self) -> impl Iterator<Item = (FlowId, &FlowRule)> {
        self.inner.flows()
    }

    /// What a rule with [`FlowRule::count`] has counted.
    #[doc(alias = "rte_flow_query")]
    pub fn query_flow(&self, id: FlowId) -> Result<FlowCount> {
        self.inner.query_flow(id)
    }

    /// How long a rule with [`FlowRule::age`] has had no frame. It may be up to a second more.
    #[doc(alias = "rte_flow_query_age")]
    pub fn flow_idle_time(&self, id: FlowId) -> Result<Duration> {
        self.inner.flow_idle_time(id)
    }

    /// The rules that have had no frame for their [`FlowRule::age`]. They stay in force until they
    /// are destroyed, and a frame takes one off the list again.
    #[doc(alias = "rte_flow_get_aged_flows")]
    pub fn aged_flows(&self) -> Result<Vec<FlowId>> {
        self.inner.aged_flows()
    }

    /// Removes a rule.
    #[doc(alias("rte_flow_destroy", "ibv_destroy_flow"))]
    pub fn destroy_flow(&mut self, id: FlowId) -> Result<()> {
        self.inner.destroy_flows(&[id])
    }

    /// Removes rules, with several firmware commands in flight. If one does not exist, all stay.
    #[doc(alias = "rte_flow_async_destroy")]
    pub fn destroy_flows(&mut self, ids: &[FlowId]) -> Result<()> {
        self.inner.destroy_flows(ids)
    }

    /// Removes every rule.
    #[doc(alias = "rte_flow_flush")]
    pub fn flush_flows(&mut self) -> Result<()> {
        self.inner.destroy_flows(&Vec::from_iter(self.flows().map(|(id, _)| id)))
    }
}

impl fmt::Debug for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port").field("nic", &self.nic).field("config", self.config()).finish()
    }
}
