//! Opening a port, and controlling it while its queues run.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Release};

use cxpmd_mem::Pool;
use cxpmd_prm::{
    Opcode, alloc_transport_domain_in, alloc_transport_domain_out, create_tis_in, create_tis_out,
    dealloc_transport_domain_in, destroy_tis_in, tisc,
};

use super::steering::{Filter, Steering};
use super::{RxQueue, TxQueue, link, vport};
use crate::control::{Control, Object, Recipe};
use crate::counters::PortCounters;
use crate::firmware::Command;
use crate::{Error, Nic, PortConfig, PortStats, Result};

/// An open port and its queues. Move each queue to the worker that is to poll it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ethernet {
    /// The control side. Frames arrive for as long as it lives.
    pub port: Port,
    /// The receive queues.
    pub rx: Vec<RxQueue>,
    /// The send queues.
    pub tx: Vec<TxQueue>,
}

/// The control side of an open port. Using it never stops a worker.
pub struct Port {
    /// `None` without receive queues.
    steering: Option<Steering>,
    counters: PortCounters,
    config: PortConfig,
    claim: Claim,
}

/// The right to the function's one root flow table.
struct Claim(Nic);

impl Claim {
    fn take(nic: &Nic) -> Result<Self> {
        if nic.0.has_port.swap(true, AcqRel) {
            return Err(Error::Config(format!("the port of {} is open already", nic.name())));
        }
        Ok(Self(nic.clone()))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.0.has_port.store(false, Release);
    }
}

pub(crate) fn open(nic: &Nic, config: &PortConfig, pool: &Pool) -> Result<Ethernet> {
    let claim = Claim::take(nic)?;
    let function = nic.function();
    let config = config.fit(function.capabilities(), pool)?;
    link::set_max_frame_len(function, config.max_frame_len())?;
    vport::set_max_frame_len(function, config.max_frame_len())?;

    let key = function.pool_key(pool)?;
    let counters = PortCounters::new(function, config.rx_queues, config.tx_queues)?;
    let domain = create_transport_domain(&function.control)?;
    let interface = create_send_interface(&domain)?;
    let inline_mode = vport::inline_mode(function)?;
    let tx = counters
        .tx
        .iter()
        .map(|own| TxQueue::new(nic, &config, &key, &interface, inline_mode, own));
    let tx = tx.collect::<Result<Vec<_>>>()?;
    let rx =
        counters.rx.iter().map(|own| RxQueue::new(function, &config, &key, &counters.set, own));
    let rx = rx.collect::<Result<Vec<_>>>()?;

    let queues: Vec<_> = rx.iter().map(RxQueue::object).collect();
    let steering =
        (!queues.is_empty()).then(|| Steering::new(function, &config, nic.mac(), &domain, &queues));
    let port = Port { steering: steering.transpose()?, counters, config, claim };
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

    /// Reads all its counters.
    pub fn stats(&self) -> Result<PortStats> {
        self.counters.read(self.nic().function())
    }

    /// Receives frames for any address, or stops doing so.
    pub fn set_promiscuous(&mut self, on: bool) -> Result<()> {
        self.change_filter(|filter| filter.promiscuous = on)?;
        self.config.promiscuous = on;
        Ok(())
    }

    /// Receives all multicast frames, or stops doing so.
    pub fn set_all_multicast(&mut self, on: bool) -> Result<()> {
        self.change_filter(|filter| filter.all_multicast = on)?;
        self.config.all_multicast = on;
        Ok(())
    }

    fn change_filter(&mut self, change: impl FnOnce(&mut Filter)) -> Result<()> {
        let Some(steering) = &mut self.steering else { return Ok(()) };
        let mut filter = steering.filter();
        change(&mut filter);
        steering.set_filter(self.claim.0.function(), filter)
    }
}

impl fmt::Debug for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port").field("nic", self.nic()).field("config", &self.config).finish()
    }
}

fn create_transport_domain(control: &Control) -> Result<Arc<Object>> {
    Recipe::new(
        Command::new(Opcode::ALLOC_TRANSPORT_DOMAIN, alloc_transport_domain_in::BYTES),
        Command::new(Opcode::DEALLOC_TRANSPORT_DOMAIN, dealloc_transport_domain_in::BYTES),
    )
    .numbered(
        alloc_transport_domain_out::TRANSPORT_DOMAIN,
        dealloc_transport_domain_in::TRANSPORT_DOMAIN,
    )
    .create(control)
}

fn create_send_interface(domain: &Arc<Object>) -> Result<Arc<Object>> {
    let create = Command::new(Opcode::CREATE_TIS, create_tis_in::BYTES)
        .with(create_tis_in::CTX.field(tisc::TRANSPORT_DOMAIN), domain.number());
    Recipe::new(create, Command::new(Opcode::DESTROY_TIS, destroy_tis_in::BYTES))
        .numbered(create_tis_out::TISN, destroy_tis_in::TISN)
        .needs(domain)
        .create(domain.control())
}
