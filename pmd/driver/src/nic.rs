//! A started ConnectX function.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use cxpmd_mem::{PagePolicy, Pool, PoolConfig};
use cxpmd_vfio::Device;

use crate::dma::lock;
use crate::eth::steering::Steering;
use crate::eth::{self, link, vport};
use crate::observer::Observed;
use crate::rdma::{self, Network};
use crate::resources::Function;
use crate::{
    CommandTrace, Ethernet, Event, FirmwareVersion, Limits, Link, MacAddress, PortConfig, Result,
};

/// How to start a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NicOptions {
    /// The pages for rings, pools and the firmware.
    pub pages: PagePolicy,
    /// How many queue pairs the firmware is to prepare for, as far as it can. Each costs it some
    /// host memory. The default is 131,072.
    pub max_qp: Option<usize>,
    /// The address to receive at, in place of the function's own.
    pub mac: Option<MacAddress>,
    /// Its IP addresses, routers and VLAN.
    pub network: Network,
    /// How long a command may take. The default is what the firmware states, or a minute.
    pub command_timeout: Option<Duration>,
    /// How long the firmware's health counter may stand still. The default is 6 seconds.
    pub health_timeout: Duration,
    /// A trace that is to have every command, from the first.
    pub trace: Option<CommandTrace>,
    /// The formats of its queues, where [`PortConfig::tuning`] leaves them open.
    pub tuning: crate::Tuning,
    /// Whether a lone request is written to the card with its doorbell, which saves the card a
    /// read and costs the CPU two fences and a copy. On a card it needs root. It is off by default.
    pub blueflame: bool,
}

impl Default for NicOptions {
    fn default() -> Self {
        Self {
            pages: PagePolicy::default(),
            max_qp: None,
            mac: None,
            network: Network::default(),
            command_timeout: None,
            health_timeout: Duration::from_secs(6),
            trace: None,
            tuning: Default::default(),
            blueflame: false,
        }
    }
}

/// A started ConnectX function. Clones share it, from any thread.
///
/// It stops when the last clone, port and queue is gone, in whatever order they go.
#[derive(Clone)]
pub struct Nic(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub function: Function,
    /// Changed only with `steering` locked.
    pub mac: AtomicU64,
    firmware_version: FirmwareVersion,
    network: Network,
    pub rdma: rdma::Current,
    pub observed: Observed,
    steering: Mutex<Steering>,
}

impl Nic {
    /// Resets the function, starts its firmware and brings its link up.
    pub fn start(device: Box<dyn Device>, options: &NicOptions) -> Result<Self> {
        options.mac.into_iter().try_for_each(vport::check_mac)?;
        options.network.check()?;
        let function = Function::start(device.into(), options)?;
        let firmware_version = FirmwareVersion::read(&*function.device);
        let mac = vport::choose_mac(&function, options.mac)?.to_bits().into();
        link::bring_up(&function)?;
        let (network, rdma) = (options.network.clone(), rdma::Current::default());
        Ok(Self(Arc::new(Shared {
            function,
            network,
            rdma,
            mac,
            firmware_version,
            observed: Observed::default(),
            steering: Mutex::default(),
        })))
    }

    /// What messages call it, such as its PCI address.
    pub fn name(&self) -> &str {
        &self.function().device.info().name
    }

    /// Whether it is an SR-IOV virtual function, which its PF may restrict.
    pub fn is_virtual_function(&self) -> bool {
        self.function().device.info().is_virtual_function()
    }

    /// Its PCI device id, which says what kind of ConnectX it is.
    pub fn pci_device_id(&self) -> u16 {
        self.function().device.info().device_id
    }

    /// Its NUMA node, where the host has several.
    pub fn numa_node(&self) -> Option<u32> {
        self.function().device.info().numa_node
    }

    /// The firmware that it runs.
    pub fn firmware_version(&self) -> FirmwareVersion {
        self.0.firmware_version
    }

    /// What the firmware allows it.
    pub fn limits(&self) -> Limits {
        self.function().capabilities().limits()
    }

    /// The address that it receives at.
    pub fn mac(&self) -> MacAddress {
        MacAddress::from_bits(self.0.mac.load(Relaxed))
    }

    /// The IP addresses, routers and VLAN that it was started with.
    pub fn network(&self) -> &Network {
        &self.0.network
    }

    /// The state of its link now.
    pub fn link(&self) -> Result<Link> {
        link::query(self.function())
    }

    /// An error if the card has failed. It asks nothing of the card, so it is cheap.
    pub fn health(&self) -> Result<()> {
        self.function().control.failure().map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Events from now on. A receiver that leaves 1,024 unread misses later ones.
    pub fn events(&self) -> Receiver<Event> {
        self.function().control.subscribe()
    }

    /// Sends its firmware commands to `trace` from now on, for as long as that runs.
    pub fn trace_commands(&self, trace: &CommandTrace) {
        self.function().control.tracer().add(trace);
    }

    /// A pool on this function's NUMA node and kind of pages. Any device can use it.
    pub fn create_pool(&self, config: &PoolConfig) -> Result<Pool> {
        Ok(Pool::new(config, self.function().heap.placement())?)
    }

    /// Opens the Ethernet port, which receives into `pool` from then on. A function has one port.
    pub fn open_port(&self, config: &PortConfig, pool: &Pool) -> Result<Ethernet> {
        eth::open(self, config, pool)
    }

    /// Stops the function at once, for a program that is ending and cannot wait for thousands of
    /// queues to be destroyed one by one.
    ///
    /// No queue moves after this, and every command fails with [`Failure::Aborted`], those that
    /// other threads wait for too. So dropping a handle takes no time. When the last is gone, the
    /// function is reset and the memory freed.
    ///
    /// [`Failure::Aborted`]: crate::Failure::Aborted
    pub fn abort(&self) {
        self.function().control.abort();
    }

    /// Stops the function and reports what dropping it could only log: an object that the
    /// firmware would not destroy, or pages that it kept.
    pub fn close(self) -> Result<()> {
        let visit = Arc::clone(&self.0.observed.visit);
        let _no_observer = lock(&visit);
        let control = self.function().control.clone();
        drop(self);
        control.close()
    }

    pub(crate) fn steering(&self) -> MutexGuard<'_, Steering> {
        lock(&self.0.steering)
    }

    pub(crate) fn function(&self) -> &Function {
        &self.0.function
    }
}

impl AsRef<Self> for Nic {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for Nic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nic").field("name", &self.name()).field("mac", &self.mac()).finish()
    }
}
