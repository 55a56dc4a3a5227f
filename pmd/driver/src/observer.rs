//! Looking at a device from outside the application's own code.

use std::sync::{Arc, Mutex, Weak};

use crate::capture::Taps;
use crate::dma::lock;
use crate::nic::Shared;
use crate::{Nic, PortMonitor};

/// What a function keeps for those who look at it.
#[derive(Default)]
pub(crate) struct Observed {
    pub taps: Arc<Taps>,
    /// Of the port that was opened last.
    pub port: Mutex<Option<PortMonitor>>,
    /// Held by an observer while it has a handle, so that closing never finds one in its way.
    pub visit: Arc<Mutex<()>>,
}

/// A handle that does not keep its function open. It is for `cxpmd`'s monitor, and no part of the
/// API.
#[doc(hidden)]
pub struct Observer {
    nic: Weak<Shared>,
    visit: Arc<Mutex<()>>,
}

impl Nic {
    #[doc(hidden)]
    pub fn observer(&self) -> Observer {
        Observer { nic: Arc::downgrade(&self.0), visit: Arc::clone(&self.0.observed.visit) }
    }
}

impl Observer {
    /// Shows `look` the function and its port, unless the function is closed.
    pub fn visit<T>(&self, look: impl FnOnce(&Nic, Option<PortMonitor>) -> T) -> Option<T> {
        let _visit = lock(&self.visit);
        let nic = Nic(self.nic.upgrade()?);
        let port = lock(&nic.0.observed.port).clone();
        Some(look(&nic, port))
    }
}
