//! The public handle to a function's RDMA.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use super::Nic;
use crate::error::Result;
use crate::port::MacAddress;
use crate::rdma::{
    Access, AddressHandle, Buffer, CompletionQueue, CounterSet, Counters, DcEndpoint, Dci,
    DciConfig, DciPool, Dct, DctConfig, Domain, IpPrefix, Path, RcConfig, RcQueue, RdmaLimits,
    ReceiveConfig, ReceiveQueue, Region, WindowPool,
};

/// A function's RDMA, which creates all other RDMA objects. It stands for both the `ibv_context`
/// and the `ibv_pd` of verbs. Clones share it, from any thread.
#[doc(alias("ibv_context", "ibv_pd"))]
#[derive(Clone)]
pub struct Rdma {
    pub(super) domain: Arc<Domain>,
    pub(super) nic: Nic,
}

impl Rdma {
    /// The function that it belongs to.
    pub fn nic(&self) -> &Nic {
        &self.nic
    }

    /// What the firmware offers.
    #[doc(alias = "ibv_query_device")]
    pub fn limits(&self) -> RdmaLimits {
        self.domain.limits
    }

    /// The port's addresses, which are its GIDs. The first is the default, and the last the
    /// link-local one.
    #[doc(alias("ibv_query_gid", "ibv_query_gid_table", "GID"))]
    pub fn addresses(&self) -> Vec<IpPrefix> {
        self.domain.addresses()
    }

    /// Gives the port another address.
    pub fn add_address(&self, address: IpPrefix) -> Result<()> {
        self.domain.add_address(address)
    }

    /// Removes an address, unless a queue pair or target uses it. Requests then fail if their
    /// [`AddressHandle`] has it as its source.
    pub fn remove_address(&self, ip: IpAddr) -> Result<()> {
        self.domain.remove_address(ip)
    }

    /// Finds the MAC address of a host on the link, by ARP or neighbour discovery. It first waits
    /// for a link that is still training.
    #[doc(alias = "ibv_resolve_eth_l2_from_gid")]
    pub fn resolve(&self, ip: IpAddr) -> Result<MacAddress> {
        self.domain.resolve(ip.to_canonical())
    }

    /// Allocates and registers `count` zeroed buffers of `len` bytes each. Their memory is freed
    /// when the last of them is dropped.
    #[doc(alias = "ibv_reg_mr")]
    pub fn create_buffers(&self, count: usize, len: usize) -> Result<Vec<Buffer>> {
        Buffer::create(&self.domain, count, len)
    }

    /// Allocates and registers `len` zeroed bytes, which peers may use as far as `access` allows.
    #[doc(alias = "ibv_reg_mr")]
    pub fn create_region(&self, len: usize, access: Access) -> Result<Region> {
        Region::new(&self.domain, len, access)
    }

    /// Makes `count` memory windows, up to [`RdmaLimits::max_windows`].
    #[doc(alias = "ibv_alloc_mw")]
    pub fn create_window_pool(&self, count: usize) -> Result<WindowPool> {
        WindowPool::new(&self.domain, count)
    }

    /// Makes a shared receive queue (SRQ) and its CQ, with no buffers yet.
    #[doc(alias = "ibv_create_srq")]
    pub fn create_receive_queue(&self, config: &ReceiveConfig) -> Result<ReceiveQueue> {
        ReceiveQueue::new(&self.domain, config)
    }

    /// Makes an RC queue pair in INIT, with a CQ for its send queue. Its messages arrive on
    /// `receive`. Without one it serves only writes, reads and atomic requests.
    #[doc(alias = "ibv_create_qp")]
    pub fn create_rc(&self, config: &RcConfig, receive: Option<&ReceiveQueue>) -> Result<RcQueue> {
        RcQueue::new(&self.domain, config, receive)
    }

    /// Makes a CQ that many RC queue pairs and initiators can share. Their depths may add up to
    /// `capacity`, rounded up to a power of two.
    #[doc(alias = "ibv_create_cq")]
    pub fn create_completion_queue(&self, capacity: usize) -> Result<CompletionQueue> {
        CompletionQueue::new(&self.domain, capacity)
    }

    /// Makes a DC target (DCT), whose messages arrive on `receive`.
    #[doc(alias = "mlx5dv_create_qp")]
    pub fn create_dct(&self, config: &DctConfig, receive: &ReceiveQueue) -> Result<Dct> {
        Dct::new(&self.domain, config, receive)
    }

    /// Makes a DC initiator (DCI) in RTS, with its own CQ.
    #[doc(alias = "mlx5dv_create_qp")]
    pub fn create_dci(&self, config: &DciConfig) -> Result<Dci> {
        Dci::new(&self.domain, config)
    }

    /// Makes a pool of 1 to 64 DC initiators.
    pub fn create_dci_pool(&self, initiators: usize, config: &DciConfig) -> Result<DciPool> {
        DciPool::new(&self.domain, initiators, config)
    }

    /// Makes the address handle with which this function's initiators reach a DC target. It may
    /// have to [resolve](Rdma::resolve) the next hop.
    #[doc(alias = "ibv_create_ah")]
    pub fn address_handle(&self, target: &DcEndpoint, path: &Path) -> Result<AddressHandle> {
        AddressHandle::new(&self.domain, target, path)
    }

    /// Makes a counter set, with which some queue pairs and targets can be counted apart from the
    /// rest.
    pub fn create_counter_set(&self) -> Result<CounterSet> {
        CounterSet::new(&self.domain.vport)
    }

    /// The queue counters of everything that has no set of its own, and the function's congestion
    /// and RDMA traffic counters.
    #[doc(alias = "hw_counters")]
    pub fn counters(&self) -> Result<Counters> {
        self.domain.read_counters()
    }

    /// For the e-switch's owner, the queue and traffic counters of a vport: 0 is the PF, and VFs
    /// count from 1. They are widened to 64 bits from the first call on.
    pub fn vport_counters(&self, vport: u16) -> Result<Counters> {
        self.domain.read_vport_counters(vport)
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
