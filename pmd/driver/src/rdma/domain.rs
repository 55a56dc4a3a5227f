//! RoCE while it is turned on: what all of a function's RDMA objects share.

use std::net::IpAddr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use cxpmd_prm::qpc;

use super::counters::VportTotals;
use super::gids::GidTable;
use super::neighbours::Neighbours;
use super::network::check_unicast;
use super::{
    CounterSet, Counters, IpPrefix, Network, RdmaLimits, ResponderOptions, TransportLimits,
};
use crate::control::{Object, SharedObject};
use crate::dma::DmaHeap;
use crate::error::{Error, Result};
use crate::port::{MacAddress, MacHold, RoceEnabled, Vport};
use crate::random::random;
use crate::resources::Function;
use crate::sync::{lock, pause};

/// The bytes of a RoCE packet other than its payload: Ethernet with a VLAN tag, IPv6, UDP, and the
/// transport headers with room for DC's.
const PACKET_OVERHEAD: usize = 18 + 40 + 8 + 80;

/// Identifies an RC queue pair or a DC target in [`Arrival`](super::Arrival)s. The firmware reuses
/// a QP number at once, but the next queue pair gets a new id, so a late arrival is not mistaken
/// for one of a new connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ReceiverId(pub(super) u32);

impl From<ReceiverId> for u32 {
    #[inline]
    fn from(id: ReceiverId) -> Self {
        id.0
    }
}

/// Holds a function's [`Domain`] while it has one, without keeping it alive.
pub(crate) struct DomainSlot {
    pub network: Network,
    responder: ResponderOptions,
    /// The domain, and its `_teardown_token`, which lives until the domain is fully torn down.
    current: Mutex<(Weak<Domain>, Weak<()>)>,
}

/// The state that all of a function's RDMA objects share. RoCE is on while it lives. It is not a
/// protection domain: the function has one of those, which Ethernet uses too.
pub(crate) struct Domain {
    /// Unique in the process, and never 0. Each SGE carries it, so that a queue can refuse memory
    /// that was registered with another device.
    pub id: u32,
    pub limits: RdmaLimits,
    pub network: Network,
    responder: ResponderOptions,
    /// The heap for registered memory. It is separate from the rings' heap, so that no page holds
    /// both a ring and memory that peers may write.
    pub heap: DmaHeap,
    /// Chooses the low byte of the next region's mkey.
    pub next_key_variant: AtomicU32,
    next_receiver: AtomicU32,
    pub counters: CounterSet,
    vport_totals: VportTotals,
    pub(super) empty_srq: SharedObject,
    /// Started when the port is first given an address or must resolve one. Until then it has no
    /// thread.
    neighbours: Mutex<Option<Neighbours>>,
    pub(super) gids: GidTable,
    _mac: MacHold,
    _enabled: RoceEnabled,
    /// Dropped after RoCE is off again, which lets another domain start.
    _teardown_token: Arc<()>,
    pub vport: Arc<Vport>,
}

impl DomainSlot {
    pub fn new(network: Network, responder: ResponderOptions) -> Self {
        Self { network, responder, current: Mutex::default() }
    }

    pub fn get(&self) -> Option<Arc<Domain>> {
        lock(&self.current).0.upgrade()
    }

    pub fn get_or_start(&self, vport: &Arc<Vport>) -> Result<Arc<Domain>> {
        let mut current = lock(&self.current);
        if let Some(domain) = current.0.upgrade() {
            return Ok(domain);
        }
        // Another thread may still be taking the last one down. Each of its commands has a
        // deadline.
        let start = Instant::now();
        while current.1.strong_count() > 0 {
            pause(start.elapsed());
        }
        let teardown_token = Arc::new(());
        current.1 = Arc::downgrade(&teardown_token);
        let domain = Arc::new(Domain::start(vport, self, teardown_token)?);
        current.0 = Arc::downgrade(&domain);
        Ok(domain)
    }
}

impl Domain {
    fn start(vport: &Arc<Vport>, slot: &DomainSlot, teardown_token: Arc<()>) -> Result<Self> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let (function, network) = (&vport.function, &slot.network);
        let limits = RdmaLimits::of(function)?;
        let enabled = RoceEnabled::new(vport, network.roce_mtu + PACKET_OVERHEAD)?;
        let domain = Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            limits,
            network: network.clone(),
            responder: slot.responder,
            empty_srq: SharedObject::default(),
            heap: DmaHeap::new(Arc::clone(&function.device), function.heap.placement()),
            next_key_variant: (random() as u32).into(),
            next_receiver: 0.into(),
            counters: CounterSet::new(vport)?,
            vport_totals: VportTotals::default(),
            neighbours: Mutex::default(),
            gids: GidTable::default(),
            _mac: MacHold::take(vport)?,
            _enabled: enabled,
            _teardown_token: teardown_token,
            vport: Arc::clone(vport),
        };
        let link_local = IpPrefix::link_local(vport.mac());
        domain.gids.add(function, link_local, vport.mac(), network.vlan)?;
        for &address in network.addresses.iter().filter(|given| given.ip() != link_local.ip()) {
            domain.add_address(address)?;
        }
        Ok(domain)
    }

    pub fn function(&self) -> &Function {
        &self.vport.function
    }

    pub fn read_counters(&self) -> Result<Counters> {
        self.counters.read()?.with_function(self.function())
    }

    pub fn read_vport_counters(&self, vport: u16) -> Result<Counters> {
        self.vport_totals.read(self.function(), vport)
    }

    pub fn addresses(&self) -> Vec<IpPrefix> {
        self.gids.addresses()
    }

    pub fn add_address(&self, address: IpPrefix) -> Result<()> {
        self.gids.add(self.function(), address, self.vport.mac(), self.network.vlan)?;
        self.update_responder().inspect_err(|_| drop(self.gids.remove(address.ip())))
    }

    pub fn remove_address(&self, ip: IpAddr) -> Result<()> {
        self.gids.remove(ip.to_canonical())?;
        self.update_responder()
    }

    /// Gives the ARP and neighbour discovery responder the current addresses, starting it if need
    /// be.
    fn update_responder(&self) -> Result<()> {
        let mut neighbours = lock(&self.neighbours);
        match &*neighbours {
            Some(running) => return running.set_addresses(self.ips()),
            None if !self.network.neighbour_discovery => {}
            None => {
                *neighbours = Some(Neighbours::start(
                    &self.vport,
                    self.responder,
                    self.network.vlan,
                    self.ips(),
                )?)
            }
        }
        Ok(())
    }

    pub fn resolve(&self, ip: IpAddr) -> Result<MacAddress> {
        check_unicast(ip)?;
        if self.ips().contains(&ip) {
            return Ok(self.vport.mac());
        }
        let from = self.gids.source_towards(ip)?.address.ip();
        if lock(&self.neighbours).is_none() {
            self.update_responder()?;
        }
        let resolver = lock(&self.neighbours).as_ref().map(Neighbours::resolver);
        let off = || {
            Error::Config(format!("neighbour discovery is off, so give the MAC address of {ip}"))
        };
        let resolver = resolver.ok_or_else(off)?;
        self.vport.wait_for_training()?;
        resolver.resolve(ip, from)
    }

    fn ips(&self) -> Vec<IpAddr> {
        self.gids.addresses().iter().map(|address| address.ip()).collect()
    }

    /// The `user_index` for a new QP or DCT. It skips the largest value, which selects version 0
    /// CQEs.
    pub fn next_receiver(&self) -> ReceiverId {
        ReceiverId(self.next_receiver.fetch_add(1, Relaxed) % qpc::USER_INDEX.max() as u32)
    }

    /// The set that was asked for, or else the domain's own.
    pub fn counter_set<'a>(&'a self, asked: Option<&'a CounterSet>) -> Result<&'a Arc<Object>> {
        asked.unwrap_or(&self.counters).object(&self.vport)
    }

    pub fn require_dc(&self) -> Result<&TransportLimits> {
        let lack = || {
            Error::Unsupported(format!("{} has no DC transport; use RC", self.function().name()))
        };
        self.limits.dci.as_ref().ok_or_else(lack)
    }

    /// Turns the firmware's out-of-resources status for a QP or DCT into
    /// [`Error::OutOfQueuePairs`].
    pub fn explain_shortage(&self, error: Error) -> Error {
        match (error.is_shortage(), error) {
            (true, Error::Command(refusal)) => {
                Error::OutOfQueuePairs { max_qp: self.limits.max_qp, refusal }
            }
            (_, other) => other,
        }
    }
}
