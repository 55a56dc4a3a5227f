//! The answers to `/livez`, which fails when only a restart helps, and to `/readyz`, which fails
//! while traffic cannot pass.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use cxpmd_driver::Observer;

use super::snapshot::Sources;
use crate::{Error, Nic, PortMonitor, QueueState, Result};

/// What the probes know beside the devices.
#[derive(Debug, Default)]
pub(super) struct Probes {
    pub is_withheld: AtomicBool,
    worker_timeout: Option<Duration>,
    /// Each running worker's count of rounds, and when a probe first saw that count.
    progress: Mutex<BTreeMap<usize, (u64, Instant)>>,
}

impl Probes {
    pub fn new(worker_timeout: Option<Duration>) -> Self {
        Self { worker_timeout, ..Self::default() }
    }

    fn stalled_workers(&self, rounds: Vec<(usize, u64)>) -> Vec<String> {
        let Some(timeout) = self.worker_timeout else { return Vec::new() };
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let update = |(worker, count)| {
            let unchanged = progress.get(&worker).copied().filter(|&(seen, _)| seen == count);
            (worker, unchanged.unwrap_or((count, Instant::now())))
        };
        *progress = rounds.into_iter().map(update).collect();
        let stalled = progress.iter().filter(|(_, (_, since))| since.elapsed() > timeout);
        stalled.map(|(worker, _)| format!("worker {worker}: no round in {timeout:?}")).collect()
    }
}

/// Why the application must be restarted. This waits for no firmware command.
pub(super) fn liveness_faults(sources: &Sources) -> Vec<String> {
    let mut faults = device_faults(sources, |it| it.health().err().map(|why| why.to_string()));
    faults.extend(worker_faults(sources));
    faults
}

/// Why the application should be sent no traffic now.
pub(super) fn readiness_faults(sources: &Sources) -> Vec<String> {
    let mut faults = device_faults(sources, |observer| match observer.visit(obstacle) {
        Some(found) => found.unwrap_or_else(|error| Some(error.to_string())),
        None => Some("the device is closed".into()),
    });
    if sources.probes.worker_timeout.is_some() && sources.application.running_workers().is_empty() {
        faults.push("no worker is running".into());
    }
    faults.extend(worker_faults(sources));
    if sources.probes.is_withheld.load(Relaxed) {
        faults.push("the application says that it is not ready".into());
    }
    faults
}

fn worker_faults(sources: &Sources) -> Vec<String> {
    let mut faults = sources.probes.stalled_workers(sources.application.running_workers());
    let dead = sources.application.panicked_workers().into_iter();
    faults.extend(dead.map(|worker| format!("worker {worker}: it panicked")));
    faults
}

fn device_faults(sources: &Sources, examine: impl Fn(&Observer) -> Option<String>) -> Vec<String> {
    let ports = sources.observers.iter().enumerate();
    ports.filter_map(|(number, it)| Some(format!("port {number}: {}", examine(it)?))).collect()
}

/// The first thing that keeps traffic from passing through one device.
fn obstacle(nic: &Nic, port: Option<PortMonitor>) -> Result<Option<String>> {
    nic.health()?;
    if nic.is_release_requested() {
        return Ok(Some("the kernel has asked for the function back".into()));
    }
    if !nic.link()?.up {
        return Ok(Some("the link is down".into()));
    }
    match port.as_ref().map(port_obstacle) {
        // A device that does only RDMA has no Ethernet port, or has closed it.
        None | Some(Err(Error::Config(_))) => Ok(None),
        Some(found) => found,
    }
}

fn port_obstacle(port: &PortMonitor) -> Result<Option<String>> {
    let config = port.config()?;
    if !port.is_running() {
        return Ok(Some("the port is stopped".into()));
    }
    let rx = (0..config.rx_queues).map(|index| ("receive", index, port.rx_queue_info(index)));
    let tx = (0..config.tx_queues).map(|index| ("send", index, port.tx_queue_info(index)));
    for (kind, index, info) in rx.chain(tx) {
        if info?.state == QueueState::Failed {
            return Ok(Some(format!("{kind} queue {index} has failed")));
        }
    }
    Ok(None)
}
