//! A read-only view of a port, for other threads.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use cxpmd_prm::{
    CqStatus, Opcode, QueueState as Code, cqc, query_cq_in, query_cq_out, query_rq_in,
    query_rq_out, query_sq_in, query_sq_out, rqc, sqc,
};

use super::PortConfig;
use crate::control::Object;
use crate::counters::{PortCounters, PortStats, Statistic};
use crate::error::{Error, ErrorKind, Result};
use crate::firmware::Command;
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
    pub queues: Option<[Vec<Weak<Object>>; 2]>,
}

/// What the card says of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueInfo {
    /// The firmware's number for it, as in events and logs. It is 0 while it does not exist.
    pub number: u32,
    /// The size of its ring.
    pub descriptors: usize,
    /// Whether it works.
    pub state: QueueState,
}

/// Whether a queue works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueueState {
    /// It does.
    Running,
    /// The port is stopped, or the queue was dropped.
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

    pub(super) fn replace_queue(
        &self,
        sends: bool,
        index: usize,
        queue: &Arc<Object>,
    ) -> Result<()> {
        self.with(|state| {
            if let Some(queues) = &mut state.queues {
                queues[usize::from(sends)][index] = Arc::downgrade(queue);
            }
            Ok(())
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
                true => ("send", config.tx_queues, config.tx_descriptors),
                false => ("receive", config.rx_queues, config.rx_descriptors),
            };
            if index >= count {
                return Err(Error::no_such_queue(kind, index, count));
            }
            let queue =
                queues.as_ref().and_then(|all| all[usize::from(sends)].get(index)?.upgrade());
            let state = match queue.as_ref().map(|queue| query_state(queue, sends)).transpose()? {
                Some(Code::RDY) => QueueState::Running,
                Some(Code::RST) | None => QueueState::Stopped,
                Some(_) => QueueState::Failed,
            };
            Ok(QueueInfo { number: queue.map_or(0, |queue| queue.number()), descriptors, state })
        })
    }
}

impl fmt::Debug for PortMonitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PortMonitor").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A queue whose completion queue has failed counts as failed too, since nothing more comes of it.
pub(super) fn query_state(queue: &Object, sends: bool) -> Result<Code> {
    let (query, [state, completions]) = if sends {
        let query = Command::new(Opcode::QUERY_SQ, query_sq_in::BYTES).reply(query_sq_out::BYTES);
        let fields = [sqc::STATE, sqc::CQN].map(|field| query_sq_out::SQ_CONTEXT.field(field));
        (query.with(query_sq_in::SQN, queue.number()), fields)
    } else {
        let query = Command::new(Opcode::QUERY_RQ, query_rq_in::BYTES).reply(query_rq_out::BYTES);
        let fields = [rqc::STATE, rqc::CQN].map(|field| query_rq_out::RQ_CONTEXT.field(field));
        (query.with(query_rq_in::RQN, queue.number()), fields)
    };
    let reply = queue.control().execute(query)?;
    let query = Command::new(Opcode::QUERY_CQ, query_cq_in::BYTES)
        .with(query_cq_in::CQN, completions.get(&reply))
        .reply(query_cq_out::BYTES);
    let status = query_cq_out::CQ_CONTEXT.field(cqc::STATUS);
    let is_sound = CqStatus::read(status, &queue.control().execute(query)?) == CqStatus::OK;
    Ok(if is_sound { Code::read(state, &reply) } else { Code::ERR })
}
