//! Ports

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cxpmd::{MacAddress, Port, PortConfig, Rss, RssFields, RxQueue, TxQueue};

use crate::arguments::{self, array, field, flag_if, growable, known_flags, need};
use crate::device::cxpmd_device;
use crate::error::{Failure, Result, call, create, destroy, status};
use crate::packet::cxpmd_pool;
use crate::queue::{cxpmd_rx_queue, cxpmd_tx_queue};
use crate::wait::Kind;

/// A device's Ethernet port. Threads may share it. No call on it stalls a thread that polls its
/// queues, and a change that fails leaves it as it was.
pub struct cxpmd_port(Mutex<OpenPort>);

pub(crate) struct OpenPort {
    pub port: Port,
    rx: Vec<Lent<cxpmd_rx_queue>>,
    tx: Vec<Lent<cxpmd_tx_queue>>,
}

/// Owns a queue without a `Box`, since workers use the queue while another thread has the port.
struct Lent<T>(NonNull<T>);

impl<T> Lent<T> {
    fn new(queue: T) -> Self {
        Self(Box::leak(Box::new(queue)).into())
    }

    fn at(queues: &[Self], index: u32) -> Result<*mut T> {
        let why = format_args!("the port has {} such queues, and no queue {index}", queues.len());
        let queue = queues.get(index as usize).ok_or_else(|| Failure::new(libc::ENOENT, why))?;
        Ok(queue.0.as_ptr())
    }
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        // SAFETY: it is the box of `new`, and the header says when C must stop using it.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl OpenPort {
    fn set_queues(&mut self, rx: Vec<RxQueue>, tx: Vec<TxQueue>) {
        self.rx = rx.into_iter().map(|it| Lent::new(cxpmd_rx_queue(Kind::RX, it))).collect();
        self.tx = tx.into_iter().map(|it| Lent::new(cxpmd_tx_queue(Kind::TX, it))).collect();
    }
}

pub(crate) fn lock(port: Option<&cxpmd_port>) -> Result<MutexGuard<'_, OpenPort>> {
    Ok(need(port, "port")?.0.lock().unwrap_or_else(PoisonError::into_inner))
}

fn configure(port: Option<&cxpmd_port>, change: impl FnOnce(&mut PortConfig)) -> Result<()> {
    Ok(lock(port)?.port.configure(change)?)
}

/// Live: receive any address, on any VLAN.
pub const CXPMD_PORT_PROMISCUOUS: u32 = 1 << 0;
/// Live: receive all multicast.
pub const CXPMD_PORT_ALL_MULTICAST: u32 = 1 << 1;
/// Live: of tagged frames, receive only VLAN 0 and those of cxpmd_port_allow_vlan().
pub const CXPMD_PORT_VLAN_FILTER: u32 = 1 << 2;
/// Live: move the outer 802.1Q tag to cxpmd_packet_vlan().
pub const CXPMD_PORT_STRIP_VLAN: u32 = 1 << 3;
/// A frame that is longer than one buffer arrives as a chain.
pub const CXPMD_PORT_SCATTER: u32 = 1 << 4;
/// Packets have a cxpmd_packet_timestamp().
pub const CXPMD_PORT_TIMESTAMPS: u32 = 1 << 5;
/// Frames that are sent to the port's own unicast addresses come back inside the card.
pub const CXPMD_PORT_LOOPBACK: u32 = 1 << 6;
/// Live: the card looks into tunnels, for cxpmd_packet_tunnel() and the inner checksums.
pub const CXPMD_PORT_PARSE_TUNNELS: u32 = 1 << 7;
/// Live: receive only what flow rules send to a queue.
pub const CXPMD_PORT_ISOLATED: u32 = 1 << 8;

fn switches(config: &mut PortConfig) -> [(u32, &mut bool); 9] {
    [
        (CXPMD_PORT_PROMISCUOUS, &mut config.promiscuous),
        (CXPMD_PORT_ALL_MULTICAST, &mut config.all_multicast),
        (CXPMD_PORT_VLAN_FILTER, &mut config.vlan_filter),
        (CXPMD_PORT_STRIP_VLAN, &mut config.strip_vlan),
        (CXPMD_PORT_SCATTER, &mut config.scatter),
        (CXPMD_PORT_TIMESTAMPS, &mut config.timestamps),
        (CXPMD_PORT_LOOPBACK, &mut config.loopback),
        (CXPMD_PORT_PARSE_TUNNELS, &mut config.parse_tunnels),
        (CXPMD_PORT_ISOLATED, &mut config.isolated),
    ]
}

/// The formats of the queues are options of the device string, as in DPDK's devargs.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_port_config {
    /// CXPMD_PORT_*. The default is none.
    flags: u32,
    /// The default is 1 of each. RSS spreads flows over the receive queues.
    rx_queues: u32,
    tx_queues: u32,
    /// Rounded up to a power of two of at least 64. The default is 1,024.
    rx_descriptors: u32,
    tx_descriptors: u32,
    /// Without the Ethernet header and one VLAN tag. The default is 1,500.
    mtu: u32,
    /// Must be 0.
    reserved: u64,
    /// The longest frame into which the card merges TCP segments, or 0 for no LRO, which is the
    /// default. More than a buffer holds needs CXPMD_PORT_SCATTER.
    max_lro_len: u64,
}

impl cxpmd_port_config {
    fn of(mut config: PortConfig) -> Self {
        Self {
            flags: switches(&mut config).into_iter().map(|(flag, on)| flag_if(*on, flag)).sum(),
            rx_queues: field(config.rx_queues),
            tx_queues: field(config.tx_queues),
            rx_descriptors: field(config.rx_descriptors),
            tx_descriptors: field(config.tx_descriptors),
            mtu: field(config.mtu),
            reserved: 0,
            max_lro_len: config.lro.unwrap_or(0) as u64,
        }
    }

    /// # Safety
    ///
    /// As for [`arguments::read`].
    unsafe fn apply(given: *const Self, size: usize, mut config: PortConfig) -> Result<PortConfig> {
        // SAFETY: the caller's promise.
        let given = unsafe { arguments::read(given, size, Self::of(config.clone())) }?;
        arguments::check_reserved(given.reserved)?;
        let switches = switches(&mut config);
        known_flags(given.flags, switches.iter().map(|(flag, _)| flag).sum(), "port flag")?;
        switches.into_iter().for_each(|(flag, on)| *on = given.flags & flag != 0);
        (config.rx_queues, config.tx_queues) = (given.rx_queues as usize, given.tx_queues as usize);
        config.rx_descriptors = given.rx_descriptors as usize;
        config.tx_descriptors = given.tx_descriptors as usize;
        config.mtu = given.mtu as usize;
        config.lro = Some(given.max_lro_len as usize).filter(|&len| len > 0);
        Ok(config)
    }
}

/// Fills in the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_port_config_init(
    config: *mut cxpmd_port_config,
    size: usize,
) -> c_int {
    // SAFETY: the caller gives room for it.
    status(|| unsafe { arguments::write(config, size, cxpmd_port_config::of(Default::default())) })
}

/// Opens and starts the device's one port, which receives into `pool` from then on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_port_open(
    device: Option<&cxpmd_device>,
    pool: Option<&cxpmd_pool>,
    config: *const cxpmd_port_config,
    size: usize,
) -> Option<Box<cxpmd_port>> {
    create(|| {
        // SAFETY: the caller gives a structure of that size.
        let config = unsafe { cxpmd_port_config::apply(config, size, PortConfig::default()) }?;
        let ethernet = need(device, "device")?.0.open_port(&config, &need(pool, "pool")?.0)?;
        let mut port = OpenPort { port: ethernet.port, rx: Vec::new(), tx: Vec::new() };
        port.set_queues(ethernet.rx, ethernet.tx);
        Ok(cxpmd_port(Mutex::new(port)))
    })
}

/// Closes the port and frees its queues, which no thread may be using.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_port_close(port: Option<Box<cxpmd_port>>) -> c_int {
    destroy(port)
}

/// One of its receive queues. The pointer is valid until the port is closed or started again.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_port_rx_queue(
    port: Option<&cxpmd_port>,
    index: u32,
) -> *mut cxpmd_rx_queue {
    call(|| Lent::at(&lock(port)?.rx, index))
}

/// The same for a send queue.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_port_tx_queue(
    port: Option<&cxpmd_port>,
    index: u32,
) -> *mut cxpmd_tx_queue {
    call(|| Lent::at(&lock(port)?.tx, index))
}

/// Stops frames from arriving. The queues still give what they hold. Settings, rules and counters
/// stay.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_port_stop(port: Option<&cxpmd_port>) -> c_int {
    status(|| Ok(lock(port)?.port.stop()?))
}

/// Starts a stopped port with new queues, which receive into `pool`. The old queues, which no
/// thread may be using, are freed even if that fails.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_port_start(port: Option<&cxpmd_port>, pool: Option<&cxpmd_pool>) -> c_int {
    status(|| {
        let (mut open, pool) = (lock(port)?, &need(pool, "pool")?.0);
        // A port that runs refuses the start, and keeps its queues.
        if !open.port.is_running() {
            open.set_queues(Vec::new(), Vec::new());
        }
        let queues = open.port.start(pool)?;
        open.set_queues(queues.rx, queues.tx);
        Ok(())
    })
}

/// Gives its settings now, with the ring sizes as they were rounded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_port_get_config(
    port: Option<&cxpmd_port>,
    config: *mut cxpmd_port_config,
    size: usize,
) -> c_int {
    status(|| {
        let value = cxpmd_port_config::of(lock(port)?.port.config().clone());
        // SAFETY: the caller gives room for it.
        unsafe { arguments::write(config, size, value) }
    })
}

/// Changes its settings; start from cxpmd_port_get_config(). The live flags change while it runs,
/// and lose no frame. The rest needs it stopped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_port_configure(
    port: Option<&cxpmd_port>,
    config: *const cxpmd_port_config,
    size: usize,
) -> c_int {
    status(|| {
        let port = &mut lock(port)?.port;
        need(NonNull::new(config.cast_mut()), "config")?;
        // SAFETY: the caller gives a structure of that size.
        let wanted = unsafe { cxpmd_port_config::apply(config, size, port.config().clone()) }?;
        Ok(port.configure(|config| *config = wanted)?)
    })
}

/// # Safety
///
/// `mac` is NULL, or points to six bytes.
unsafe fn mac_at(mac: *const u8) -> Result<MacAddress> {
    // SAFETY: the caller's promise.
    Ok(MacAddress(*need(unsafe { mac.cast::<[u8; 6]>().as_ref() }, "mac")?))
}

fn set_member<T: Ord>(set: &mut BTreeSet<T>, value: T, is_member: bool) {
    _ = if is_member { set.insert(value) } else { set.remove(&value) };
}

/// Changes the device's own address to the six bytes at `mac`, unless RDMA is using it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_port_set_mac(port: Option<&cxpmd_port>, mac: *const u8) -> c_int {
    // SAFETY: the caller gives six bytes.
    status(|| Ok(lock(port)?.port.set_mac(unsafe { mac_at(mac) }?)?))
}

/// Starts or stops receiving at a unicast or multicast address, beside its own and broadcast.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_port_allow_mac(
    port: Option<&cxpmd_port>,
    mac: *const u8,
    allow: bool,
) -> c_int {
    status(|| {
        // SAFETY: the caller gives six bytes.
        let mac = unsafe { mac_at(mac) }?;
        configure(port, |config| set_member(&mut config.addresses, mac, allow))
    })
}

/// Lets a VLAN id through CXPMD_PORT_VLAN_FILTER, or stops doing so.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_port_allow_vlan(port: Option<&cxpmd_port>, id: u16, allow: bool) -> c_int {
    status(|| configure(port, |config| set_member(&mut config.vlans, id, allow)))
}

/// Has the card parse VXLAN on a UDP port beside 4789, or stop doing so. A VF cannot.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_port_allow_vxlan_port(
    port: Option<&cxpmd_port>,
    udp_port: u16,
    allow: bool,
) -> c_int {
    status(|| configure(port, |config| set_member(&mut config.vxlan_ports, udp_port, allow)))
}

/// What RSS hashes: the addresses of any IP packet, or also the ports of TCP or UDP.
pub const CXPMD_RSS_IPV4: u32 = 1 << 0;
pub const CXPMD_RSS_IPV4_TCP: u32 = 1 << 1;
pub const CXPMD_RSS_IPV4_UDP: u32 = 1 << 2;
pub const CXPMD_RSS_IPV6: u32 = 1 << 3;
pub const CXPMD_RSS_IPV6_TCP: u32 = 1 << 4;
pub const CXPMD_RSS_IPV6_UDP: u32 = 1 << 5;
/// Only one of the two addresses or ports.
pub const CXPMD_RSS_L3_SRC_ONLY: u32 = 1 << 6;
pub const CXPMD_RSS_L3_DST_ONLY: u32 = 1 << 7;
pub const CXPMD_RSS_L4_SRC_ONLY: u32 = 1 << 8;
pub const CXPMD_RSS_L4_DST_ONLY: u32 = 1 << 9;
/// Both directions of a connection get one hash.
pub const CXPMD_RSS_SYMMETRIC: u32 = 1 << 10;
/// IP inside a tunnel is hashed in place of the outer headers.
pub const CXPMD_RSS_INNER: u32 = 1 << 11;

const RSS_FIELDS: [(u32, RssFields); 10] = [
    (CXPMD_RSS_IPV4, RssFields::IPV4),
    (CXPMD_RSS_IPV4_TCP, RssFields::IPV4_TCP),
    (CXPMD_RSS_IPV4_UDP, RssFields::IPV4_UDP),
    (CXPMD_RSS_IPV6, RssFields::IPV6),
    (CXPMD_RSS_IPV6_TCP, RssFields::IPV6_TCP),
    (CXPMD_RSS_IPV6_UDP, RssFields::IPV6_UDP),
    (CXPMD_RSS_L3_SRC_ONLY, RssFields::L3_SRC_ONLY),
    (CXPMD_RSS_L3_DST_ONLY, RssFields::L3_DST_ONLY),
    (CXPMD_RSS_L4_SRC_ONLY, RssFields::L4_SRC_ONLY),
    (CXPMD_RSS_L4_DST_ONLY, RssFields::L4_DST_ONLY),
];

#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_rss_config {
    /// CXPMD_RSS_*. The default is the first six. A frame that is not hashed goes to the table's
    /// first queue.
    flags: u32,
    /// The indirection table, which is repeated to fill the card's. The default of no entries
    /// stands for all queues in turn.
    table_len: u32,
    table: *const u16,
    /// The Toeplitz key. The default is Microsoft's.
    key: [u8; 40],
}

growable!(cxpmd_port_config from 32, cxpmd_rss_config from 56);

impl Default for cxpmd_rss_config {
    fn default() -> Self {
        let Rss { key, fields, .. } = Rss::default();
        let flags = RSS_FIELDS.iter().map(|&(flag, it)| flag_if(fields.contains(it), flag)).sum();
        Self { flags, table_len: 0, table: ptr::null(), key }
    }
}

impl cxpmd_rss_config {
    /// # Safety
    ///
    /// As for [`arguments::read`], and its table has `table_len` entries.
    pub(crate) unsafe fn read(given: *const Self, size: usize) -> Result<Rss> {
        // SAFETY: the caller's promise.
        let given = unsafe { arguments::read(given, size, Self::default()) }?;
        // SAFETY: the caller's promise.
        let table = unsafe { array(given.table, given.table_len as usize, "table") }?;
        let known: u32 = RSS_FIELDS.iter().map(|(flag, _)| flag).sum();
        known_flags(given.flags, known | CXPMD_RSS_SYMMETRIC | CXPMD_RSS_INNER, "RSS flag")?;
        let chosen = RSS_FIELDS.iter().filter(|(flag, _)| given.flags & flag != 0);
        let mut rss = Rss::default();
        rss.fields = chosen.fold(RssFields::NONE, |all, &(_, fields)| all | fields);
        (rss.key, rss.symmetric) = (given.key, given.flags & CXPMD_RSS_SYMMETRIC != 0);
        rss.inner = given.flags & CXPMD_RSS_INNER != 0;
        rss.table = table.iter().map(|&queue| queue.into()).collect();
        Ok(rss)
    }
}

/// Fills in the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_rss_config_init(
    config: *mut cxpmd_rss_config,
    size: usize,
) -> c_int {
    // SAFETY: the caller gives room for it.
    status(|| unsafe { arguments::write(config, size, Default::default()) })
}

/// Changes how the port spreads frames, also while it runs. With no flags, all go to one queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_port_set_rss(
    port: Option<&cxpmd_port>,
    config: *const cxpmd_rss_config,
    size: usize,
) -> c_int {
    status(|| {
        // SAFETY: the caller gives a structure of that size.
        let rss = unsafe { cxpmd_rss_config::read(config, size) }?;
        configure(port, |config| config.rss = Some(rss))
    })
}
