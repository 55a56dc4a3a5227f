//! Looking at a device from outside the application's own code.

use std::sync::{Arc, Weak};

use cxpmd_mem::Pool;

use crate::error::{Failure, Result};
use crate::eth::PortMonitor;
use crate::nic::{Nic, Shared};
use crate::port::Vport;
use crate::sync::lock;

/// A handle that does not keep its function open. It is for `cxpmd`'s monitor, and no part of the
/// API.
pub struct Observer {
    vport: Weak<Vport>,
    shared: Arc<Shared>,
    failure: Box<dyn Fn() -> Option<Failure> + Send + Sync>,
}

impl Observer {
    /// An observer of `nic`.
    pub fn new(nic: &Nic) -> Self {
        let failure = Box::new(nic.vport.function.control.failure_reader());
        Self { vport: Arc::downgrade(&nic.vport), shared: Arc::clone(&nic.shared), failure }
    }

    /// As [`Nic::health`], and never behind a visit that waits for the firmware. A closed function
    /// has not failed.
    pub fn health(&self) -> Result<()> {
        (self.failure)().map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// The pools that `nic` created or that its queues use, in the order of their numbers.
    pub fn pools(nic: &Nic) -> Vec<Pool> {
        nic.vport.function.pools()
    }

    /// Shows `look` the function and its port, unless the function is closed.
    pub fn visit<T>(&self, look: impl FnOnce(&Nic, Option<PortMonitor>) -> T) -> Option<T> {
        let _observing = lock(&self.shared.observing);
        let nic = Nic { vport: self.vport.upgrade()?, shared: Arc::clone(&self.shared) };
        Some(look(&nic, self.shared.ethernet.monitor()))
    }
}
