//! RDMA over RoCEv2: reliable connections (RC), and the Dynamically Connected transport (DC), with
//! which a few initiators reach any number of targets.
//!
//! [`Nic::rdma`] gives the [`Rdma`] handle that makes everything else. Making, changing and
//! dropping objects waits for the firmware; posting and polling make no syscall.
//!
//! | To | Use |
//! |---|---|
//! | Hold data that is yours until posted | [`Buffer`] |
//! | Hold data that peers may reach | [`Region`], [`Span`], [`Remote`] |
//! | Take messages | [`ReceiveQueue`] |
//! | Talk to one peer | [`RcQueue`] |
//! | Be reached by many | [`Dct`] |
//! | Reach many | [`DciPool`], or a bare [`Dci`] |

mod atomic_copy;
#[allow(unsafe_code)]
mod buffer;
mod completion;
mod counters;
mod dci;
mod dct;
mod domain;
mod endpoint;
mod gids;
mod limits;
mod neighbours;
mod network;
mod path;
mod pool;
mod queue_pair;
mod rc;
mod receive;
mod region;
mod registration;
mod request;
mod send;
mod slot;
mod wqe;

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

pub use self::buffer::Buffer;
pub use self::completion::{Arrival, Completion, ErrorKind, ReceiverId, WorkError};
pub use self::counters::{CounterSet, Counters};
pub use self::dci::{Dci, DciConfig};
pub use self::dct::{Dct, DctConfig, DctStatus};
pub(crate) use self::domain::Current;
use self::domain::Domain;
pub use self::endpoint::{DcEndpoint, RcEndpoint, Remote};
pub use self::limits::RdmaLimits;
pub use self::network::{IpPrefix, Network};
pub use self::path::{AddressHandle, Path};
pub use self::pool::{DciPool, PeerCompletion, PeerId};
pub use self::queue_pair::{QueueState, Retries};
pub use self::rc::{ConnectOptions, RcConfig, RcQueue};
pub use self::receive::{ReceiveConfig, ReceiveQueue};
pub use self::region::{Access, OutOfRange, Region, Span};
use self::registration::Registration;
pub use self::request::{Operation, Refusal, Refused, Request, Sink, Source};
pub use self::send::SendConfig;
use crate::{Error, MacAddress, Nic, Result};

/// The most that one call registers. Far above any use, so that a slip is refused at once.
const MAX_REGISTERED: usize = 1 << 40;
const MAX_BUFFERS: usize = 1 << 24;
const CACHE_LINE: usize = 64;

impl Nic {
    /// Turns RoCE on, unless it is on already, with the addresses of [`Nic::network`]. It stays on
    /// for as long as the handle, or anything made with it, lives. Ethernet works beside it.
    pub fn rdma(&self) -> Result<Rdma> {
        self.0.rdma.get_or_start(self).map(Rdma)
    }

    /// The RDMA handle, if RoCE is on now.
    pub fn active_rdma(&self) -> Option<Rdma> {
        self.0.rdma.get().map(Rdma)
    }

    /// What the firmware offers RDMA, or why the function has none. This does not turn RoCE on.
    pub fn rdma_limits(&self) -> Result<RdmaLimits> {
        RdmaLimits::of(self.function())
    }
}

/// A function's RDMA. Clones share it, from any thread.
#[derive(Clone)]
pub struct Rdma(Arc<Domain>);

impl Rdma {
    /// The function that it belongs to.
    pub fn nic(&self) -> &Nic {
        &self.0.nic
    }

    /// What the firmware offers.
    pub fn limits(&self) -> RdmaLimits {
        self.0.limits
    }

    /// The port's addresses, which are its GIDs. The first is the default, and the last the
    /// link-local one.
    pub fn addresses(&self) -> Vec<IpPrefix> {
        self.0.gids.addresses()
    }

    /// Gives the port another address.
    pub fn add_address(&self, address: IpPrefix) -> Result<()> {
        self.0.add_address(address)
    }

    /// Takes away an address that no queue pair or target has. Requests fail if their
    /// [`AddressHandle`] was made to come from it.
    pub fn remove_address(&self, ip: IpAddr) -> Result<()> {
        self.0.remove_address(ip)
    }

    /// Finds the MAC address of a host on the link, by ARP or neighbour discovery.
    pub fn resolve(&self, ip: IpAddr) -> Result<MacAddress> {
        self.0.resolve(ip.to_canonical())
    }

    /// Registers `count` zeroed buffers of `len` bytes each. Their memory goes with the last.
    pub fn create_buffers(&self, count: usize, len: usize) -> Result<Vec<Buffer>> {
        in_range("the length of a buffer", len, 1..=self.0.limits.max_message)?;
        let stride = len.next_multiple_of(CACHE_LINE);
        let most = MAX_BUFFERS.min(MAX_REGISTERED / stride);
        in_range("the number of buffers of this length", count, 1..=most)?;
        Ok(Buffer::cut(Registration::private(&self.0, count * stride)?, count, len as u32, stride))
    }

    /// Registers `len` zeroed bytes, which peers may use as far as `access` allows.
    pub fn create_region(&self, len: usize, access: Access) -> Result<Region> {
        in_range("the length of a region", len, 1..=MAX_REGISTERED)?;
        let limits = &self.0.limits;
        if access.atomic && !limits.rc_atomics && !limits.dc_atomics {
            return Err(Error::Unsupported(format!(
                "{} has no atomic operations",
                self.nic().name()
            )));
        }
        Ok(Region::new(Registration::shared(&self.0, len, access)?, limits.max_message))
    }

    /// Makes a shared receive queue, with no buffers yet.
    pub fn create_receive_queue(&self, config: &ReceiveConfig) -> Result<ReceiveQueue> {
        ReceiveQueue::new(&self.0, config)
    }

    /// Makes an RC queue pair, whose messages arrive on `receive`. Without one it takes only writes,
    /// reads and atomic requests.
    pub fn create_rc(&self, config: &RcConfig, receive: Option<&ReceiveQueue>) -> Result<RcQueue> {
        RcQueue::new(&self.0, config, receive)
    }

    /// Makes a DC target, whose messages arrive on `receive`.
    pub fn create_dct(&self, config: &DctConfig, receive: &ReceiveQueue) -> Result<Dct> {
        Dct::new(&self.0, config, receive)
    }

    /// Makes a DC initiator.
    pub fn create_dci(&self, config: &DciConfig) -> Result<Dci> {
        Dci::new(&self.0, config)
    }

    /// Makes a pool of 1 to 64 DC initiators.
    pub fn create_dci_pool(&self, initiators: usize, config: &DciConfig) -> Result<DciPool> {
        DciPool::new(&self.0, initiators, config)
    }

    /// Prepares the way to a DC target, for this function's initiators. It may have to
    /// [resolve](Rdma::resolve) the next hop.
    pub fn address_handle(&self, target: &DcEndpoint, path: &Path) -> Result<AddressHandle> {
        AddressHandle::new(&self.0, target, path)
    }

    /// Makes a set of counters, for some queue pairs and targets to count into by themselves.
    pub fn create_counter_set(&self) -> Result<CounterSet> {
        CounterSet::new(self.nic())
    }

    /// The queue counters of everything that has no set of its own, and the function's congestion
    /// and RDMA traffic counters.
    pub fn counters(&self) -> Result<Counters> {
        self.0.counters.read()?.with_function(self.0.function())
    }

    /// For the e-switch's owner, the queue and traffic counters of a vport: 0 is the PF, and VFs
    /// count from 1. They are widened to 64 bits from the first call on.
    pub fn vport_counters(&self, vport: u16) -> Result<Counters> {
        self.0.vport_totals.read(self.0.function(), vport)
    }
}

impl fmt::Debug for Rdma {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rdma")
            .field("nic", self.nic())
            .field("addresses", &self.addresses())
            .finish()
    }
}

fn in_range<T: PartialOrd + fmt::Display>(
    what: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    Err(Error::Config(format!("{what} is {value}, and must be from {least} to {most}")))
}

/// A number that peers cannot predict: SipHash under a key from the kernel.
fn random() -> u64 {
    RandomState::new().hash_one(0)
}
