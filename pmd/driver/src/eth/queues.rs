//! Making a port's queues, all at once or one in place of another.

use std::sync::Arc;

use cxpmd_mem::Pool;
use cxpmd_prm::InlineMode;

use super::formats::QueuePlan;
use super::rq_state::RqCounterSets;
use super::tirs::{TirSettings, Tirs};
use super::vxlan_ports::KnownPorts;
use super::{PortConfig, RxQueue, Tuning, TxQueue};
use crate::control::Object;
use crate::counters::{QueueCounters, RxCounters, TxCounters};
use crate::error::Result;
use crate::port::{Trust, Vport, qos, transport, vport_context};
use crate::resources::Function;

/// The queues of a started port. Move each to the worker that is to poll it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Queues {
    /// The receive queues.
    pub rx: Vec<RxQueue>,
    /// The send queues.
    pub tx: Vec<TxQueue>,
}

/// What it takes to make a queue. A running port keeps it in order to replace one.
#[derive(Clone)]
pub(super) struct QueueResources {
    pub plan: QueuePlan,
    tis: Arc<Object>,
    sets: RqCounterSets,
    vxlan_ports: Arc<KnownPorts>,
}

impl QueueResources {
    pub fn rx_queue(
        &self,
        function: &Function,
        config: &PortConfig,
        index: usize,
        counters: &Arc<RxCounters>,
    ) -> Result<RxQueue> {
        let mut queue = RxQueue::new(function, config, &self.plan, index, &self.sets, counters)?;
        if config.rx_queue_config.get(&index).is_some_and(|own| own.deferred_start) {
            queue.stop()?;
        }
        Ok(queue)
    }

    pub fn tx_queue(
        &self,
        vport: &Arc<Vport>,
        config: &PortConfig,
        index: usize,
        counters: &Arc<TxCounters>,
    ) -> Result<TxQueue> {
        let mut queue = TxQueue::new(
            vport,
            config,
            &self.plan,
            index,
            (&self.tis, &self.vxlan_ports),
            counters,
        )?;
        if config.tx_queue_config.get(&index).is_some_and(|own| own.deferred_start) {
            queue.stop()?;
        }
        Ok(queue)
    }
}

/// Creates an RQ for each of `rx` and an SQ for each of `tx`. No frame is steered to them yet.
pub(super) fn create(
    vport: &Arc<Vport>,
    config: &PortConfig,
    device_tuning: Tuning,
    pool: &Pool,
    (sets, vxlan_ports): (RqCounterSets, Arc<KnownPorts>),
    (rx, tx): &QueueCounters,
) -> Result<(Queues, Tirs, QueueResources)> {
    let function = &vport.function;
    let domain =
        vport.transport_domain.get_or_create(|| transport::create_domain(&function.control))?;
    let tis = transport::create_tis(&domain)?;
    let inline_mode = match vport_context::inline_mode(function)? {
        // The card reads the priority from the inlined headers, so those must include the DSCP.
        InlineMode::L2 if qos::read_trust(function)? == Some(Trust::Dscp) => InlineMode::IP,
        mode => mode,
    };
    let plan = QueuePlan::new(function, config, device_tuning, pool, inline_mode)?;
    let resources = QueueResources { plan, tis, sets, vxlan_ports };
    let tx = (0..).zip(tx).map(|(index, own)| resources.tx_queue(vport, config, index, own));
    let tx = tx.collect::<Result<Vec<_>>>()?;
    let rx = (0..).zip(rx).map(|(index, own)| resources.rx_queue(function, config, index, own));
    let rx = rx.collect::<Result<Vec<_>>>()?;
    let settings =
        TirSettings::new(function.capabilities(), domain, config.loopback, resources.plan.lro);
    let tirs = Tirs::new(&rx, settings);
    Ok((Queues { rx, tx }, tirs, resources))
}
