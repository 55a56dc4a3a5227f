//! The handles that applications hold: [`Nic`], and its [`Port`] and [`Rdma`]. They document the
//! API, and leave the work to the layers below.

mod bridge;
mod diagnosis;
mod ethernet;
mod link;
#[allow(unsafe_code)]
mod memory;
mod options;
mod rdma;

use std::fmt;
use std::io::Write;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};

use cxpmd_mem::{Placement, Pool, PoolConfig};
use cxpmd_vfio::Device;

pub use self::ethernet::{Ethernet, Port};
pub use self::options::NicOptions;
pub use self::rdma::Rdma;
use crate::control::{Control, Event};
use crate::counters::{self, Statistic};
use crate::dma::DmaHeap;
use crate::error::{HealthReport, Result};
use crate::eth::{Capture, CaptureOptions, OpenPort, PortConfig, PortSlot, Queues};
use crate::firmware::{BootOptions, FirmwareVersion, Limits, health};
use crate::port::{FlowControl, MacAddress, PortQuery, Trust, Vport, eswitch, qos, vport_context};
use crate::rdma::{DomainSlot, Network, RdmaLimits, ResponderOptions};
use crate::resources::{ClockSync, Function, clock};
use crate::status;
use crate::sync::lock;
use crate::trace::CommandTrace;

/// A started ConnectX function. Clones share it, from any thread.
///
/// It stops when the last clone, port and queue is gone, in whatever order they go.
#[doc(alias("rte_eth_dev", "ibv_context", "HCA"))]
#[derive(Clone)]
pub struct Nic {
    pub(crate) vport: Arc<Vport>,
    pub(crate) shared: Arc<Shared>,
}

/// What the clones of a [`Nic`] share beside the vport. None of it keeps the function open.
pub(crate) struct Shared {
    firmware_version: FirmwareVersion,
    pub ethernet: Arc<PortSlot>,
    rdma: DomainSlot,
    /// Locked while an observer has a `Nic`, so that [`Nic::close`] never mistakes it for a live
    /// handle.
    pub observing: Mutex<()>,
}

impl Nic {
    /// Resets the function, starts its firmware and asks for its link. That takes some seconds to
    /// come up: see [`Nic::wait_for_link`].
    pub fn start(device: Box<dyn Device>, options: &NicOptions) -> Result<Self> {
        options.mac.into_iter().try_for_each(vport_context::check_mac)?;
        options.network.check()?;
        let function = start_function(device.into(), options)?;
        let responder = ResponderOptions { tuning: options.tuning };
        let shared = Shared {
            firmware_version: FirmwareVersion::read(&*function.device),
            ethernet: Arc::new(PortSlot::new(options.tuning)),
            rdma: DomainSlot::new(options.network.clone(), responder),
            observing: Mutex::default(),
        };
        let vport = Arc::new(Vport::new(function, options.mac, options.enable_link)?);
        Ok(Self { vport, shared: Arc::new(shared) }).inspect(Self::report_start)
    }

    fn report_start(&self) {
        let (id, firmware, mac) = (self.pci_device_id(), self.firmware_version(), self.mac());
        let kind = if self.is_virtual_function() { "VF" } else { "PF" };
        let node = self.numa_node().map(|node| format!(", NUMA node {node}")).unwrap_or_default();
        let what = format_args!("started: {kind} {id:04x}, firmware {firmware}, MAC {mac}{node}");
        status::report(self.name(), what);
        tracing::debug!("{}: {:?}", self.name(), self.limits());
    }

    /// What messages call it, such as its PCI address.
    pub fn name(&self) -> &str {
        self.function().name()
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
    #[doc(alias = "rte_eth_dev_socket_id")]
    pub fn numa_node(&self) -> Option<u32> {
        self.function().device.info().numa_node
    }

    /// The firmware that it runs.
    #[doc(alias = "rte_eth_dev_fw_version_get")]
    pub fn firmware_version(&self) -> FirmwareVersion {
        self.shared.firmware_version
    }

    /// What the firmware allows it.
    #[doc(alias("rte_eth_dev_info_get", "ibv_query_device"))]
    pub fn limits(&self) -> Limits {
        self.function().capabilities().limits()
    }

    /// The address that it receives at.
    #[doc(alias = "rte_eth_macaddr_get")]
    pub fn mac(&self) -> MacAddress {
        self.vport.mac()
    }

    /// The IP addresses, routers and VLAN that it was started with.
    pub fn network(&self) -> &Network {
        &self.shared.rdma.network
    }

    /// An error if the card has failed. It asks nothing of the card, so it is cheap.
    pub fn health(&self) -> Result<()> {
        self.function().health()
    }

    /// What the firmware's health buffer holds now, if anything. Unless the report
    /// [needs a reset](HealthReport::needs_reset) it is only a warning, and may be an old one.
    pub fn health_report(&self) -> Result<Option<HealthReport>> {
        Ok(health::report(&*self.function().device)?)
    }

    /// Whether [`Event::ReleaseRequested`] has come, so that the program should close the device. It
    /// is one load, so a polling loop may ask.
    pub fn is_release_requested(&self) -> bool {
        self.function().control.is_release_requested()
    }

    /// Events from now on. A receiver that leaves 1,024 unread misses later ones.
    #[doc(alias("rte_eth_dev_callback_register", "ibv_get_async_event"))]
    pub fn events(&self) -> Receiver<Event> {
        self.function().control.subscribe()
    }

    /// Sends its firmware commands to `trace` from now on, for as long as that runs.
    pub fn trace_commands(&self, trace: &CommandTrace) {
        self.function().control.tracer().add(trace);
    }

    /// A pool on this function's NUMA node and kind of pages. Any device can use it.
    #[doc(alias = "rte_pktmbuf_pool_create")]
    pub fn create_pool(&self, config: &PoolConfig) -> Result<Pool> {
        self.function().create_pool(config)
    }

    /// Opens the Ethernet port, which receives into `pool` from then on. A function has one port.
    #[doc(alias("rte_eth_dev_configure", "rte_eth_rx_queue_setup", "rte_eth_tx_queue_setup"))]
    pub fn open_port(&self, config: &PortConfig, pool: &Pool) -> Result<Ethernet> {
        let mut inner = OpenPort::new(&self.vport, &self.shared.ethernet, config)?;
        let Queues { rx, tx } = inner.start(pool)?;
        Ok(Ethernet { port: Port { inner, nic: self.clone() }, rx, tx })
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
    #[doc(alias("rte_eth_dev_close", "ibv_close_device"))]
    pub fn close(self) -> Result<()> {
        let shared = Arc::clone(&self.shared);
        let _no_observer = lock(&shared.observing);
        let control = self.function().control.clone();
        drop(self);
        control.close()
    }

    fn function(&self) -> &Function {
        &self.vport.function
    }
}

fn start_function(device: Arc<dyn Device>, options: &NicOptions) -> Result<Function> {
    let placement = Placement { pages: options.pages, node: device.info().numa_node };
    let heap = Arc::new(DmaHeap::new(Arc::clone(&device), placement));
    let started = Control::start(
        Arc::clone(&device),
        Arc::clone(&heap),
        BootOptions { max_qp: options.max_qp, command_timeout: options.command_timeout },
        options.health_timeout,
        options.trace.as_ref(),
    )?;
    Function::new(device, heap, started, options.blueflame, options.relaxed_ordering)
}

/// Counters, the clock and captures.
impl Nic {
    /// The part of [`PortMonitor::xstats`](crate::PortMonitor::xstats) that needs no open port: the
    /// counters of the function and the physical port. They are the card's own values, which
    /// include what it counted before the device was opened.
    pub fn xstats(&self) -> Result<Vec<Statistic>> {
        counters::card_statistics(self.function(), qos::has_pfc(self.function())?)
    }

    /// The card's clock now, in the ticks of [`Packet::timestamp`](cxpmd_mem::Packet::timestamp).
    /// It reads registers over PCIe, which is too slow to do for each packet.
    #[doc(alias("rte_eth_read_clock", "ibv_query_rt_values_ex"))]
    pub fn clock_ticks(&self) -> Result<u64> {
        clock::ticks(&*self.function().device, self.function().capabilities())
    }

    /// The ticks of its clock in a second, if the firmware says.
    #[doc(alias = "hca_core_clock")]
    pub fn clock_hz(&self) -> Option<u64> {
        clock::hz(self.function().capabilities())
    }

    /// Whether that clock is the card's real-time one, as where the firmware offers no other. Its
    /// ticks are nanoseconds. cxpmd never sets it, but another function's driver may.
    pub fn has_real_time_clock(&self) -> bool {
        clock::is_real_time(self.function().capabilities())
    }

    /// Reads its clock beside the host's, to convert timestamps to the host's time.
    #[doc(alias = "mlx5dv_get_clock_info")]
    pub fn sync_clock(&self) -> Result<ClockSync> {
        ClockSync::new(self.function())
    }

    /// Brings what its [`Nic::sync_clock`] gave up to date, and measures the clock's true rate. It
    /// reads registers, and sends no command.
    pub fn resync_clock(&self, sync: &mut ClockSync) -> Result<()> {
        sync.update(self.function())
    }

    /// Writes the frames that pass through the port's queues to `out`, as pcap. Any thread may ask,
    /// whoever polls the queues, and it goes on through stops and starts of the port. A device has
    /// one capture at a time.
    ///
    /// Each worker copies its frames into a ring, which the capture's own thread empties. When
    /// that falls behind, the capture loses frames and counts them; the worker never waits.
    #[doc(alias = "rte_pdump_enable")]
    pub fn capture(
        &self,
        options: &CaptureOptions,
        out: impl Write + Send + 'static,
    ) -> Result<Capture> {
        Capture::start(&self.shared.ethernet.taps, self.name(), options, out)
    }
}

/// The settings of the physical port. A VF gets [`Error::Unsupported`](crate::Error::Unsupported)
/// from each.
impl Nic {
    /// The port's flow control.
    #[doc(alias = "rte_eth_dev_flow_ctrl_get")]
    pub fn flow_control(&self) -> Result<FlowControl> {
        qos::flow_control(self.function())
    }

    /// Sets the port's flow control. As in Linux, a change of PFC has the link train again.
    #[doc(alias("rte_eth_dev_flow_ctrl_set", "rte_eth_dev_priority_flow_ctrl_set"))]
    pub fn set_flow_control(&self, wanted: FlowControl) -> Result<()> {
        self.vport.set_flow_control(wanted)
    }

    /// The port's trust mode.
    pub fn trust(&self) -> Result<Trust> {
        qos::trust(self.function())
    }

    /// Sets the port's trust mode. A card that needs headers inlined, as a ConnectX-4 Lx does,
    /// needs more of them for [`Trust::Dscp`], so there it must be set before any queue exists.
    pub fn set_trust(&self, wanted: Trust) -> Result<()> {
        qos::set_trust(&self.vport, wanted)
    }
}

/// The e-switch.
impl Nic {
    /// The function's own vport.
    #[doc(alias = "mlx5dv_query_port")]
    pub fn query_port(&self) -> Result<PortQuery> {
        eswitch::query_port(self.function())
    }

    /// For the e-switch's owner, any vport: 0 is the PF, and VFs count from 1.
    pub fn query_vport(&self, vport: u16) -> Result<PortQuery> {
        eswitch::query_vport(self.function(), vport)
    }
}

/// RDMA.
impl Nic {
    /// Turns RoCE on, unless it is on already, with the addresses of [`Nic::network`]. It stays on
    /// for as long as the handle, or anything made with it, lives. Ethernet works beside it.
    #[doc(alias = "ibv_alloc_pd")]
    pub fn rdma(&self) -> Result<Rdma> {
        Ok(Rdma { domain: self.shared.rdma.get_or_start(&self.vport)?, nic: self.clone() })
    }

    /// The RDMA handle, if RoCE is on now.
    pub fn active_rdma(&self) -> Option<Rdma> {
        Some(Rdma { domain: self.shared.rdma.get()?, nic: self.clone() })
    }

    /// What the firmware offers RDMA, or why the function has none. This does not turn RoCE on.
    pub fn rdma_limits(&self) -> Result<RdmaLimits> {
        RdmaLimits::of(self.function())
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
