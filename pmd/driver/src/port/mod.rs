//! What Ethernet and RDMA share of a function's port: the link, the vport with its MAC address and
//! MTU, QoS, and receive steering.

mod address;
pub(crate) mod admin;
pub(crate) mod diagnosis;
pub(crate) mod eswitch;
pub(crate) mod fec;
pub(crate) mod link;
mod mac;
pub(crate) mod module;
pub(crate) mod qos;
pub(crate) mod speed;
pub(crate) mod steering;
pub(crate) mod transport;
pub(crate) mod vport_context;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

pub(crate) use self::address::MacHold;
use self::address::OwnAddress;
pub use self::diagnosis::{LinkDownCause, LinkDownReason};
pub use self::eswitch::PortQuery;
pub use self::fec::{Fec, FecCapability, FecStatus};
pub use self::link::Link;
pub use self::mac::{MacAddress, ParseMacError};
pub use self::module::{
    Module, ModuleAlarm, ModuleEeprom, ModuleLane, ModuleLimits, ModulePage, ModuleReading,
    ModuleStandard,
};
pub use self::qos::{FlowControl, Trust};
pub use self::speed::{LinkSpeed, LinkSpeeds};
use self::steering::Steering;
pub use self::steering::{FlowDirection, IpVersion};
use crate::control::SharedObject;
use crate::error::Result;
use crate::resources::Function;
use crate::sync::lock;

/// A started function with its port. Each handle and queue that needs the function holds this,
/// and the function stops when the last is gone.
pub(crate) struct Vport {
    pub function: Function,
    /// It exists while any Ethernet queue does. There is one, since the card would loop frames back
    /// between two.
    pub transport_domain: SharedObject,
    address: OwnAddress,
    /// The longest RoCE frame, or 0 while RoCE is off. The MTU is never set below it.
    roce_frame_len: AtomicUsize,
    steering: Mutex<Steering>,
    /// When the link was last asked to come up. It is locked while the link is changed.
    link_asked_at: Mutex<Instant>,
}

impl Vport {
    /// Without `mac`, the vport has the function's permanent address.
    pub fn new(function: Function, mac: Option<MacAddress>, enable_link: bool) -> Result<Self> {
        let address = OwnAddress::new(vport_context::choose_mac(&function, mac)?);
        if enable_link {
            admin::bring_up(&function)?;
        }
        let (transport_domain, roce_frame_len, steering) = Default::default();
        let link_asked_at = Mutex::new(Instant::now());
        Ok(Self { function, transport_domain, address, roce_frame_len, steering, link_asked_at })
    }

    pub fn steering(&self) -> MutexGuard<'_, Steering> {
        lock(&self.steering)
    }

    /// Sets the MTU of the physical port and of the vport, to pass frames of `frame_len` bytes and
    /// RoCE's.
    pub fn set_max_frame_len(&self, frame_len: usize) -> Result<()> {
        let wanted = || frame_len.max(self.roce_frame_len.load(Relaxed));
        link::set_max_frame_len(&self.function, wanted())?;
        vport_context::set_max_frame_len(&self.function, wanted())
    }
}

/// The link's settings.
impl Vport {
    /// Waits for a link that may still be training, but not for one that has had its time.
    pub fn wait_for_training(&self) -> Result<()> {
        let left = Link::TRAINING_TIME.saturating_sub(lock(&self.link_asked_at).elapsed());
        if left.is_zero() { Ok(()) } else { link::wait(&self.function, left).map(drop) }
    }

    pub fn set_link_enabled(&self, up: bool) -> Result<()> {
        let mut asked_at = lock(&self.link_asked_at);
        admin::set_enabled(&self.function, up)?;
        if up {
            *asked_at = Instant::now();
        }
        Ok(())
    }

    pub fn set_link_speed(&self, wanted: &LinkSpeed) -> Result<()> {
        self.change_link(|function| speed::set(function, wanted))
    }

    pub fn set_fec(&self, wanted: Fec) -> Result<()> {
        self.change_link(|function| fec::set(function, wanted))
    }

    pub fn set_flow_control(&self, wanted: FlowControl) -> Result<()> {
        self.change_link(|function| qos::set_flow_control(function, wanted))
    }

    /// Has the link train again if `change` says so. One change runs at a time, or it could take
    /// the port that another has down for a moment to be set down.
    fn change_link(&self, change: impl FnOnce(&Function) -> Result<bool>) -> Result<()> {
        let mut asked_at = lock(&self.link_asked_at);
        if change(&self.function)? {
            admin::retrain(&self.function)?;
            *asked_at = Instant::now();
        }
        Ok(())
    }
}

/// Keeps RoCE turned on in the vport, until it is dropped.
pub(crate) struct RoceEnabled(Arc<Vport>);

impl RoceEnabled {
    /// Raises the MTU if it does not pass frames of `frame_len` bytes.
    pub fn new(vport: &Arc<Vport>, frame_len: usize) -> Result<Self> {
        // Made first, so that a failure below is undone too.
        let enabled = Self(Arc::clone(vport));
        vport.roce_frame_len.store(frame_len, Relaxed);
        vport.set_max_frame_len(vport_context::max_frame_len(&vport.function)?)?;
        vport_context::enable_roce(&vport.function, true)?;
        Ok(enabled)
    }
}

impl Drop for RoceEnabled {
    fn drop(&mut self) {
        let function = &self.0.function;
        self.0.roce_frame_len.store(0, Relaxed);
        function.control.report_at_close(vport_context::enable_roce(function, false));
    }
}
