//! Making a set of queues, and changing them while they run.

use std::sync::Arc;

use cxpmd_mem::Pool;
use cxpmd_prm::{InlineMode, MODIFY_RQ_VSD, Opcode, QueueState, modify_rq_in, rqc};

use super::formats::QueuePlan;
use super::tirs::Tirs;
use super::{PortConfig, RxQueue, Tuning, TxQueue, monitor};
use crate::control::Object;
use crate::counters::{CounterSet, QueueCounters};
use crate::error::Result;
use crate::firmware::Command;
use crate::port::{Trust, Vport, qos, transport, vport_context};

/// The queues of a started port. Move each to the worker that is to poll it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Queues {
    /// The receive queues.
    pub rx: Vec<RxQueue>,
    /// The send queues.
    pub tx: Vec<TxQueue>,
}

/// What a running port keeps in order to replace a queue.
pub(super) struct QueueResources {
    pub plan: QueuePlan,
    pub tis: Arc<Object>,
}

/// Creates an RQ for each of `rx` and an SQ for each of `tx`. No frame is steered to them yet.
pub(super) fn create(
    vport: &Arc<Vport>,
    config: &PortConfig,
    device_tuning: Tuning,
    pool: &Pool,
    counter_set: &CounterSet,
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
    let tx = tx.iter().map(|own| TxQueue::new(vport, config, &plan, &tis, own));
    let tx = tx.collect::<Result<Vec<_>>>()?;
    let rx = rx.iter().map(|own| RxQueue::new(function, config, &plan, counter_set, own));
    let rx = rx.collect::<Result<Vec<_>>>()?;
    let objects = rx.iter().map(RxQueue::object).collect();
    let tirs = Tirs::new(objects, domain, function.capabilities().limits(), config.loopback);
    Ok((Queues { rx, tx }, tirs, QueueResources { plan, tis }))
}

/// Turns VLAN stripping on or off in each receive queue that runs.
pub(super) fn set_vlan_stripping(queues: &[Arc<Object>], on: bool) -> Result<()> {
    for queue in queues {
        if monitor::query_state(queue, false)? == QueueState::RDY {
            let modify = Command::new(Opcode::MODIFY_RQ, modify_rq_in::BYTES)
                .with(modify_rq_in::RQN, queue.number())
                .with(modify_rq_in::RQ_STATE, QueueState::RDY)
                .with(modify_rq_in::MODIFY_BITMASK, MODIFY_RQ_VSD)
                .with(modify_rq_in::CTX.field(rqc::STATE), QueueState::RDY)
                .with(modify_rq_in::CTX.field(rqc::VSD), !on);
            queue.control().execute(modify)?;
        }
    }
    Ok(())
}
