//! A small pair of queues for the driver's own ARP and neighbour discovery, which works whether or
//! not the application has the port open.
//!
//! No card can match ARP's fields, or the target of a neighbour message. So the channel gets a copy
//! of every frame that might be for it, and the application's port still gets all that it would
//! without the channel.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use cxpmd_mem::{Pool, PoolConfig};
use cxpmd_prm::fte_match_set_lyr_2_4 as headers;

use super::rq_state::RqCounterSets;
use super::{Masked, PortConfig, RxQueue, Tuning, TxQueue, config, queues};
use crate::control::Object;
use crate::counters::CounterSet;
use crate::error::Result;
use crate::port::steering::matching::{Level, Match};
use crate::port::steering::{Action, Client, Key, Rank, Request};
use crate::port::{IpVersion, MacAddress, MacHold, Vport};

const ETHERTYPE_ARP: u16 = 0x0806;
const ICMPV6: u8 = 58;
const DESCRIPTORS: usize = 64;
/// The solicited-node groups are this, with the last 24 bits of an address.
const SOLICITED_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 1, 0xff00, 0);

/// One of the function's own addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LocalAddress {
    pub address: IpAddr,
    /// `None` for untagged frames.
    pub vlan: Option<u16>,
}

/// A function must have at most one, since steering knows it as one client. RDMA's domain, of
/// which there is one at a time, owns it.
pub(crate) struct SideChannel {
    // Dropped first, so that frames stop coming before the queue does.
    steered: Steered,
    /// Tags are not stripped.
    pub rx: RxQueue,
    pub tx: TxQueue,
    pub pool: Pool,
}

/// Withdraws the channel's flow table entries when it is dropped.
struct Steered {
    tir: Arc<Object>,
    hold: MacHold,
}

impl SideChannel {
    pub fn open(
        vport: &Arc<Vport>,
        device_tuning: Tuning,
        local_addresses: &[LocalAddress],
    ) -> Result<Self> {
        let function = &vport.function;
        let config = PortConfig {
            rx_descriptors: DESCRIPTORS,
            tx_descriptors: DESCRIPTORS,
            tuning: Tuning::for_light_traffic(),
            ..Default::default()
        };
        let config = config.fit(function.capabilities())?;
        let mut buffers = PoolConfig::default();
        // Any thread may poll, so none may keep buffers to itself.
        (buffers.buffers, buffers.cache) = (4 * DESCRIPTORS, 0);
        let pool = function.create_pool(&buffers)?;
        let counters = (vec![Arc::default()], vec![Arc::default()]);
        let counter_set = CounterSet::new(&function.control)?;
        let sets =
            RqCounterSets::new(function.capabilities(), &counter_set.object, &Default::default());
        let (mut made, mut tirs, _) = queues::create(
            vport,
            &config,
            device_tuning,
            &pool,
            (sets, Arc::default()),
            &counters,
        )?;
        let (tir, hold) = (tirs.direct(0, false)?, MacHold::take(vport)?);
        let (rx, tx) = (made.rx.remove(0), made.tx.remove(0));
        let mut channel = Self { steered: Steered { tir, hold }, rx, tx, pool };
        channel.set_addresses(local_addresses)?;
        Ok(channel)
    }

    /// Replaces the addresses, and loses no frame for one that stays.
    pub fn set_addresses(&mut self, local_addresses: &[LocalAddress]) -> Result<()> {
        let vport = self.steered.hold.vport();
        let mut request = Request::default();
        for local in local_addresses {
            local.vlan.into_iter().try_for_each(config::check_vlan)?;
            let (group, kinds) = local.frames(vport.mac());
            request.vport_filter.addresses.insert(group);
            request.entries.extend(kinds.map(|frames| {
                let key = Key::new(Rank::SideChannel, 0, frames.pack());
                (key, Action { tirs: vec![Arc::clone(&self.steered.tir)], ..Action::default() })
            }));
        }
        vport.steering().submit(&vport.function, [(Client::SideChannel, request)].into())
    }
}

impl Drop for Steered {
    fn drop(&mut self) {
        let vport = self.hold.vport();
        vport.steering().withdraw(&vport.function, [Client::SideChannel]);
    }
}

impl LocalAddress {
    /// The multicast or broadcast address that requests for this address are sent to; and two
    /// matches, for those requests and for unicast to the function.
    fn frames(self, mac: MacAddress) -> (MacAddress, [Match; 2]) {
        let on_vlan = |id| Match::ANY.tagged().exactly(headers::FIRST_VID, id);
        let link = self.vlan.map_or(Match::ANY.untagged(), on_vlan);
        let IpAddr::V6(address) = self.address else {
            let arp = link.exactly(headers::ETHERTYPE, ETHERTYPE_ARP);
            return (MacAddress::BROADCAST, [MacAddress::BROADCAST, mac].map(|to| arp.sent_to(to)));
        };
        let solicited =
            Ipv6Addr::from_bits(SOLICITED_NODES.to_bits() | address.to_bits() & 0xff_ffff);
        let [.., a, b, c, d] = solicited.octets();
        let icmp = link.over(Level::Outer, IpVersion::V6).exactly(headers::IP_PROTOCOL, ICMPV6);
        let frames = [solicited, address].map(|to| {
            let to = Masked::from(IpAddr::V6(to));
            icmp.address(Level::Outer, headers::DST_IPV4_DST_IPV6, to.value, to.mask)
        });
        (MacAddress([0x33, 0x33, a, b, c, d]), frames)
    }
}
