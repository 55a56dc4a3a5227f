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
use super::receive::Placeholder;
use super::{CounterSet, IpPrefix, RdmaLimits, ReceiverId, random};
use crate::control::Object;
use crate::dma::{DmaHeap, lock};
use crate::eth::side_channel::MacHold;
use crate::eth::vport;
use crate::firmware::pause;
use crate::resources::Function;
use crate::{Error, MacAddress, Nic, Result};

/// What a packet has beside its payload: Ethernet with a tag, IPv6, UDP, and transport headers with
/// room for DC's.
const PACKET_OVERHEAD: usize = 18 + 40 + 8 + 80;

/// A function's link to its domain, which does not keep it alive.
#[derive(Default)]
pub(crate) struct Current(Mutex<(Weak<Domain>, Weak<()>)>);

pub(super) struct Domain {
    /// No other domain of the process has it, so it tells which device memory is registered with.
    /// Counts from 1.
    pub id: u32,
    pub limits: RdmaLimits,
    pub mtu: usize,
    /// Apart from the rings' heap, so that no page holds both a ring and what peers may write.
    pub heap: DmaHeap,
    pub next_variant: AtomicU32,
    next_receiver: AtomicU32,
    pub counters: CounterSet,
    pub vport_totals: VportTotals,
    pub placeholder: Placeholder,
    /// Started by the first address or question, so that a port with neither has no thread for it.
    neighbours: Mutex<Option<Neighbours>>,
    pub gids: GidTable,
    _mac: MacHold,
    _enabled: Enabled,
    pub nic: Nic,
}

/// Turns RoCE off when it is dropped, and then lets another domain start.
struct Enabled {
    nic: Nic,
    _claim: Arc<()>,
}

impl Drop for Enabled {
    fn drop(&mut self) {
        let function = self.nic.function();
        function.least_frame_len.store(0, Relaxed);
        function.control.report_at_close(vport::enable_roce(function, false));
    }
}

impl Current {
    pub(super) fn get(&self) -> Option<Arc<Domain>> {
        lock(&self.0).0.upgrade()
    }

    pub(super) fn get_or_start(&self, nic: &Nic) -> Result<Arc<Domain>> {
        let mut current = lock(&self.0);
        if let Some(domain) = current.0.upgrade() {
            return Ok(domain);
        }
        // Another thread may still be taking the last one down. Each of its commands has a deadline.
        let start = Instant::now();
        while current.1.strong_count() > 0 {
            pause(start.elapsed());
        }
        let claim = Arc::new(());
        current.1 = Arc::downgrade(&claim);
        let domain = Arc::new(Domain::start(nic, claim)?);
        current.0 = Arc::downgrade(&domain);
        Ok(domain)
    }
}

impl Domain {
    fn start(nic: &Nic, claim: Arc<()>) -> Result<Self> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let (function, network) = (nic.function(), nic.network());
        let limits = RdmaLimits::of(function)?;
        let enabled = Enabled { nic: nic.clone(), _claim: claim };
        vport::keep_room_for_frames(function, network.roce_mtu + PACKET_OVERHEAD)?;
        vport::enable_roce(function, true)?;
        let domain = Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            limits,
            mtu: network.roce_mtu,
            placeholder: Placeholder::default(),
            heap: DmaHeap::new(Arc::clone(&function.device), function.heap.placement()),
            next_variant: (random() as u32).into(),
            next_receiver: 0.into(),
            counters: CounterSet::new(nic)?,
            vport_totals: VportTotals::default(),
            neighbours: Mutex::default(),
            gids: GidTable::default(),
            _mac: MacHold::take(nic)?,
            _enabled: enabled,
            nic: nic.clone(),
        };
        let link_local = IpPrefix::link_local(nic.mac());
        domain.gids.add(function, link_local, nic.mac(), network.vlan)?;
        for &address in network.addresses.iter().filter(|given| given.ip() != link_local.ip()) {
            domain.add_address(address)?;
        }
        Ok(domain)
    }

    pub fn function(&self) -> &Function {
        self.nic.function()
    }

    pub fn add_address(&self, address: IpPrefix) -> Result<()> {
        self.gids.add(self.function(), address, self.nic.mac(), self.nic.network().vlan)?;
        self.announce().inspect_err(|_| drop(self.gids.remove(address.ip())))
    }

    pub fn remove_address(&self, ip: IpAddr) -> Result<()> {
        self.gids.remove(ip.to_canonical())?;
        self.announce()
    }

    /// Has the port answer for the addresses that it has now.
    fn announce(&self) -> Result<()> {
        let mut neighbours = lock(&self.neighbours);
        match &*neighbours {
            Some(running) => return running.adopt(self.ips()),
            None if !self.nic.network().neighbour_discovery => {}
            None => *neighbours = Some(Neighbours::start(&self.nic, self.ips())?),
        }
        Ok(())
    }

    pub fn resolve(&self, ip: IpAddr) -> Result<MacAddress> {
        check_unicast(ip)?;
        if self.ips().contains(&ip) {
            return Ok(self.nic.mac());
        }
        let from = self.gids.source_towards(ip)?.address.ip();
        if lock(&self.neighbours).is_none() {
            self.announce()?;
        }
        let resolver = lock(&self.neighbours).as_ref().map(Neighbours::resolver);
        let off = || {
            Error::Config(format!("neighbour discovery is off, so give the MAC address of {ip}"))
        };
        resolver.ok_or_else(off)?.resolve(ip, from)
    }

    fn ips(&self) -> Vec<IpAddr> {
        self.gids.addresses().iter().map(|address| address.ip()).collect()
    }

    /// The largest `user_index` would ask for another format of CQE.
    pub fn next_receiver(&self) -> ReceiverId {
        ReceiverId(self.next_receiver.fetch_add(1, Relaxed) % qpc::USER_INDEX.max() as u32)
    }

    /// The set that was asked for, or else the domain's own.
    pub fn counter_set<'a>(&'a self, asked: Option<&'a CounterSet>) -> Result<&'a Arc<Object>> {
        asked.unwrap_or(&self.counters).object(&self.nic)
    }

    pub fn require_dc(&self) -> Result<()> {
        let lack =
            || Error::Unsupported(format!("{} has no DC transport; use RC", self.nic.name()));
        self.limits.dc.then_some(()).ok_or_else(lack)
    }

    /// Says what it means when the firmware has no more queue pairs to give.
    pub fn explain_shortage(&self, error: Error) -> Error {
        match (error.is_shortage(), error) {
            (true, Error::Command(refusal)) => {
                Error::OutOfQueuePairs { max_qp: self.limits.max_qp, refusal }
            }
            (_, other) => other,
        }
    }
}
