//! A read-only view of a port, for other threads.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use cxpmd_mem::raw;
use cxpmd_prm::QueueState as Code;

use super::rq_state::RqState;
use super::work_queue::query_state;
use super::{FlowId, PortConfig, RxQueue, TxQueue};
use crate::control::Object;
use crate::counters::{FlowCount, PortCounters, PortStats, Statistic};
use crate::error::{Error, ErrorKind, Result};
use crate::port::{Link, MacAddress, Vport, link, qos};
use crate::sync::lock;

/// Reads a port's counters and state from any thread, through its stops and starts, and never
/// holds up a worker. It keeps nothing open: once the [`Port`](crate::Port) is dropped, it fails.
#[derive(Clone)]
pub struct PortMonitor {
    name: Arc<str>,
    state: Arc<Mutex<Option<PortState>>>,
}

/// What a port shares with its monitors.
pub(super) struct PortState {
    pub vport: Arc<Vport>,
    pub config: Arc<PortConfig>,
    pub counters: PortCounters,
    /// The receive queues and the send queues, while the port runs.
    pub queues: Option<[Vec<QueueRef>; 2]>,
}

/// What a port knows of a queue that it has handed out. It does not keep the queue alive.
pub(super) struct QueueRef {
    object: Weak<Object>,
    descriptors: usize,
    /// Only a receive queue has these.
    rq: Weak<RqState>,
    pool: Option<usize>,
}

impl QueueRef {
    pub fn rx(queue: &RxQueue, descriptors: usize) -> Self {
        let (object, rq) = (Arc::downgrade(&queue.object()), Arc::downgrade(queue.state()));
        Self { object, descriptors, rq, pool: Some(raw::pool_number(queue.source()).into()) }
    }

    pub fn tx(queue: &TxQueue, descriptors: usize) -> Self {
        Self { object: Arc::downgrade(&queue.object()), descriptors, rq: Weak::new(), pool: None }
    }
}

/// What the card says of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueInfo {
    /// The firmware's number for it, as in events and logs. It is 0 while it does not exist.
    pub number: u32,
    /// The size of its ring, or while it does not exist the size that it is set to have.
    pub descriptors: usize,
    /// Whether it works.
    pub state: QueueState,
    /// While a receive queue exists, the number that the metrics give the pool which fills its
    /// ring. For a multi-packet queue that is the port's pool of strides.
    pub pool: Option<usize>,
}

/// Whether a queue works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueueState {
    /// It does.
    Running,
    /// It or its port is stopped, or it was dropped.
    Stopped,
    /// The card has stopped it after an error. Drop it, and have the port replace it.
    Failed,
}

impl PortMonitor {
    pub(super) fn new(state: PortState) -> Self {
        Self { name: state.vport.function.name().into(), state: Arc::new(Mutex::new(Some(state))) }
    }

    /// Waits for any reader, and lets go of the function.
    pub(super) fn close(&self) {
        lock(&self.state).take();
    }

    pub(super) fn with<T>(&self, work: impl FnOnce(&mut PortState) -> Result<T>) -> Result<T> {
        let closed = || {
            Error::config(ErrorKind::InvalidState, format!("the port of {} is closed", self.name))
        };
        work(lock(&self.state).as_mut().ok_or_else(closed)?)
    }

    pub(super) fn replace_queue(&self, sends: bool, index: usize, queue: QueueRef) -> Result<()> {
        self.with(|state| {
            if let Some(queues) = &mut state.queues {
                queues[usize::from(sends)][index] = queue;
            }
            Ok(())
        })
    }

    /// Calls `change` for each receive queue that exists.
    pub(super) fn for_each_rq(&self, change: impl Fn(&RqState) -> Result<()>) -> Result<()> {
        self.with(|state| {
            let rx = state.queues.iter().flat_map(|[rx, _]| rx);
            rx.filter_map(|queue| queue.rq.upgrade()).try_for_each(|rq| change(&rq))
        })
    }

    /// The name of its function.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the port is open and started.
    pub fn is_running(&self) -> bool {
        self.with(|state| Ok(state.queues.is_some())).unwrap_or(false)
    }

    /// The counters of its queues, and its lost frames by cause.
    pub fn stats(&self) -> Result<PortStats> {
        self.with(|state| state.counters.read(&state.vport.function))
    }

    /// The counters of its queues, its function and the physical port since it was opened, under
    /// Linux's names.
    #[doc(alias = "rte_eth_xstats_get")]
    pub fn xstats(&self) -> Result<Vec<Statistic>> {
        self.with(|PortState { vport, counters, .. }| {
            counters.read_extended(&vport.function, qos::has_pfc(&vport.function)?)
        })
    }

    /// What each rule with [`FlowRule::count`](crate::FlowRule::count) has counted, in the order of
    /// their numbers.
    pub fn flow_counts(&self) -> Result<Vec<(FlowId, FlowCount)>> {
        let counts = self.with(|state| state.counters.flows.read_counted_rules())?;
        Ok(counts.into_iter().map(|(rule, count)| (FlowId(rule), count)).collect())
    }

    /// The state of its link.
    pub fn link(&self) -> Result<Link> {
        self.with(|state| link::query(&state.vport.function))
    }

    /// Its address.
    pub fn mac(&self) -> Result<MacAddress> {
        self.with(|state| Ok(state.vport.mac()))
    }

    /// Its settings.
    pub fn config(&self) -> Result<PortConfig> {
        self.with(|state| Ok(PortConfig::clone(&state.config)))
    }

    /// Asks the card about a receive queue.
    #[doc(alias = "rte_eth_rx_queue_info_get")]
    pub fn rx_queue_info(&self, index: usize) -> Result<QueueInfo> {
        self.queue_info(false, index)
    }

    /// Asks the card about a send queue.
    #[doc(alias = "rte_eth_tx_queue_info_get")]
    pub fn tx_queue_info(&self, index: usize) -> Result<QueueInfo> {
        self.queue_info(true, index)
    }

    fn queue_info(&self, sends: bool, index: usize) -> Result<QueueInfo> {
        self.with(|PortState { config, queues, .. }| {
            let (kind, count, descriptors) = match sends {
                true => ("send", config.tx_queues, config.tx_ring_size(index)),
                false => ("receive", config.rx_queues, config.rx_ring_size(index)),
            };
            if index >= count {
                return Err(Error::no_such_queue(kind, index, count));
            }
            let queue = queues.as_ref().and_then(|all| all[usize::from(sends)].get(index));
            let Some((queue, object)) = queue.and_then(|it| Some((it, it.object.upgrade()?)))
            else {
                return Ok(QueueInfo {
                    number: 0,
                    descriptors,
                    state: QueueState::Stopped,
                    pool: None,
                });
            };
            let rq = queue.rq.upgrade();
            let pool = queue.pool.filter(|_| rq.is_some());
            let code = rq.map_or_else(|| query_state(&object, sends), |rq| rq.query());
            let state = match code? {
                Code::RDY => QueueState::Running,
                Code::RST => QueueState::Stopped,
                _ => QueueState::Failed,
            };
            Ok(QueueInfo { number: object.number(), descriptors: queue.descriptors, state, pool })
        })
    }
}

impl fmt::Debug for PortMonitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PortMonitor").field("name", &self.name).finish_non_exhaustive()
    }
}
