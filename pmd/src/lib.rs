//! A poll-mode driver for NVIDIA ConnectX (mlx5) NICs.
//!
//! [`open`] takes a device string: a PCI address for a card that is bound to vfio-pci, or `emu`
//! for the software model. The same code drives both.
//!
//! ```
//! use cxpmd::{Burst, PoolConfig, PortConfig};
//!
//! // For a card: cxpmd::open("0000:3b:00.0")
//! let device = cxpmd::open("emu,gen=64,count=1000")?;
//! device.wait_for_link(cxpmd::Link::TRAINING_TIME)?;
//! let pool = device.create_pool(&PoolConfig::default())?;
//! let mut ethernet = device.open_port(&PortConfig::default(), &pool)?;
//! let (rx, tx) = (&mut ethernet.rx[0], &mut ethernet.tx[0]);
//!
//! let mut burst = Burst::new(32);
//! while tx.stats().packets < 1000 {
//!     rx.rx_burst(&mut burst)?;
//!     tx.tx_burst(&mut burst)?;
//! }
//! # Ok::<(), cxpmd::Error>(())
//! ```
//!
//! A queue is a value that one thread polls; move it to a [`Worker`]. Everything cleans up when it
//! is dropped, in any order. Notices go out as warnings of the `tracing` crate.

#![forbid(unsafe_code)]

#[cfg(feature = "tokio")]
mod async_queue;
mod checksum;
mod device;
pub mod error;
#[cfg(feature = "monitor")]
mod monitor;
pub mod rdma;
mod ring;
#[cfg(feature = "smoltcp")]
mod smoltcp_device;
mod spec;
mod tx_buffer;

#[cfg(feature = "tokio")]
pub use async_queue::AsyncQueue;
pub use checksum::{update_checksum, update_udp_checksum};
pub use cxpmd_driver::{
    Capture, CaptureOptions, CaptureStats, ClockSync, CommandError, CommandTrace, Drops, Error,
    Ethernet, Event, Failure, Fec, FecCapability, FecStatus, FirmwareVersion, FlowControl,
    FlowCount, FlowDirection, FlowEdit, FlowId, FlowPattern, FlowRule, FlowTarget, Formats,
    Framing, HealthReport, IpVersion, Limits, Link, LinkSpeed, LinkSpeeds, MacAddress, Masked, Nic,
    NicOptions, ParseMacError, Port, PortConfig, PortMonitor, PortQuery, PortStats, QueueError,
    QueueInfo, QueueState, Queues, Result, Rss, RssFields, RxQueue, RxQueueConfig, RxStats,
    Statistic, Stop, TagKind, Trust, Tuning, TxQueue, TxQueueConfig, TxStats, Waitable, Waker,
    Worker, wait_any,
};
pub use cxpmd_driver::{
    LinkDownCause, LinkDownReason, Module, ModuleAlarm, ModuleEeprom, ModuleFault, ModuleLane,
    ModuleLimits, ModulePage, ModuleReading, ModuleStandard, SlotPower,
};
#[cfg(feature = "emu")]
pub use cxpmd_emu as emu;
pub use cxpmd_mem::{
    Burst, Checksum, L3Type, L4Type, NoRoom, Packet, PacketType, PagePolicy, Pool, PoolConfig,
    SharedPacket, Tso, Tunnel, TunnelHeader,
};
pub use cxpmd_vfio::{ParseAddressError, PciAddress, PcieLink, PcieSlot};
pub use device::{Device, open};
#[cfg(feature = "monitor")]
#[doc(hidden)]
pub use monitor::protocol as monitor_protocol;
#[cfg(feature = "monitor")]
pub use monitor::{Counter, Gauge, Monitor, MonitorOptions, WorkerLoad};
pub use ring::{RingClosed, RingConsumer, RingProducer, packet_ring};
#[cfg(feature = "smoltcp")]
pub use smoltcp;
#[cfg(feature = "smoltcp")]
pub use smoltcp_device::SmoltcpDevice;
pub use spec::DeviceSpec;
pub use tx_buffer::{TxBuffer, TxBufferError, Unsent};

/// Has the manual's programs compiled with the other documentation tests.
#[cfg(all(doctest, feature = "emu", feature = "monitor"))]
#[doc = include_str!("../../docs/files.md")]
#[doc = include_str!("../../docs/library.md")]
#[doc = include_str!("../../docs/link.md")]
#[doc = include_str!("../../docs/operations.md")]
#[doc = include_str!("../../docs/rdma.md")]
#[doc = include_str!("../../docs/rdma-memory.md")]
#[doc = include_str!("../../docs/rdma-ethernet.md")]
struct Manual;

#[cfg(all(doctest, feature = "tokio"))]
#[doc = include_str!("../../docs/sleeping.md")]
struct SleepingManual;

#[cfg(doctest)]
mod forbidden;
