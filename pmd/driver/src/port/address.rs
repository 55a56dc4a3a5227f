//! The vport's own MAC address, which Ethernet may change unless RDMA is using it.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::steering::{Client, Request, VportFilter};
use super::{MacAddress, Vport};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::lock;

pub(super) struct OwnAddress {
    /// Written only with `holds` locked. It is atomic so that a reader never waits for the
    /// firmware.
    bits: AtomicU64,
    /// How many [`MacHold`]s exist. It is locked before the steering is.
    holds: Mutex<usize>,
}

impl OwnAddress {
    pub fn new(mac: MacAddress) -> Self {
        Self { bits: mac.to_bits().into(), holds: Mutex::default() }
    }
}

impl Vport {
    pub fn mac(&self) -> MacAddress {
        MacAddress::from_bits(self.address.bits.load(Relaxed))
    }

    /// Changes the address together with the steering `requests` that follow from it, or neither.
    pub fn change_mac(&self, mac: MacAddress, requests: BTreeMap<Client, Request>) -> Result<()> {
        let holds = lock(&self.address.holds);
        if *holds > 0 && self.mac() != mac {
            return Err(Error::config(
                ErrorKind::Busy,
                format!("RDMA is using the address {}", self.mac()),
            ));
        }
        self.steering().submit(&self.function, requests)?;
        self.address.bits.store(mac.to_bits(), Relaxed);
        Ok(())
    }
}

/// Keeps the address from changing, and has the e-switch deliver its frames even while no Ethernet
/// port is open.
pub(crate) struct MacHold(Arc<Vport>);

impl MacHold {
    pub fn take(vport: &Arc<Vport>) -> Result<Self> {
        let mut holds = lock(&vport.address.holds);
        let vport_filter =
            VportFilter { addresses: [vport.mac()].into(), ..VportFilter::default() };
        let request = Request { vport_filter, ..Request::default() };
        vport.steering().submit(&vport.function, [(Client::MacHolds, request)].into())?;
        *holds += 1;
        Ok(Self(Arc::clone(vport)))
    }

    pub fn vport(&self) -> &Vport {
        &self.0
    }
}

impl Drop for MacHold {
    fn drop(&mut self) {
        let mut holds = lock(&self.0.address.holds);
        *holds -= 1;
        if *holds == 0 {
            self.0.steering().withdraw(&self.0.function, [Client::MacHolds]);
        }
    }
}
