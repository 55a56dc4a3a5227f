//! How much memory a run takes, and whether the host can give it.

use std::collections::{BTreeMap, BTreeSet};

use cxpmd::{DeviceSpec, PagePolicy, PoolConfig, PortConfig};
use cxpmd_vfio::{Error, Host};

use super::Settings;
use super::checks::{MAX_BURST, ring_size};
use super::routes;
use crate::Failure;

/// About what a function's firmware asks for. The true figure is known only once it runs.
const FIRMWARE_BYTES: usize = 64 << 20;
/// Memory is taken in whole hugepages.
const HUGEPAGE: usize = 2 << 20;
/// A descriptor and its completion, at their largest.
const BYTES_PER_DESCRIPTOR: usize = 128;

/// The configuration of the pool that the ports in `sharers` receive into; the run has `ports`
/// ports in all. Unless the user sizes it, it has a buffer for every ring entry, burst and cache
/// that its buffers can reach, so it cannot run out.
pub(super) fn pool_config(settings: &Settings, sharers: &[PortConfig], ports: usize) -> PoolConfig {
    let mut pool = PoolConfig::default();
    let whole_frames =
        sharers.iter().filter(|port| !port.scatter).map(PortConfig::max_received_len);
    let fitting = whole_frames.fold(pool.buffer_len, usize::max);
    pool.buffer_len = settings.buffer_size.map_or(fitting, |size| size - pool.headroom);
    pool.cache = settings.buffer_cache.unwrap_or(pool.cache);
    // The shell can raise both while the pool is in use.
    let (burst, workers) = match settings.has_shell() {
        true => (
            MAX_BURST,
            settings.lcores().len().min(ports * settings.rx_queues.max(settings.tx_queues)),
        ),
        false => (settings.burst, settings.forwarding_cores),
    };
    let segments = sharers.iter().map(|port| port.max_received_len().div_ceil(pool.buffer_len));
    let usual_ring = ring_size(settings.tx_descriptors);
    let sending = settings.tx_queues * (usual_ring + burst);
    let own_rings = sharers.iter().flat_map(|port| port.tx_queue_config.values());
    let beyond_usual: usize =
        own_rings.filter_map(|queue| queue.descriptors?.checked_sub(usual_ring)).sum();
    // The sharers' own send rings, and their partners'.
    let senders = ports.min(2 * sharers.len());
    let moving = sharers.len() * settings.rx_queues * burst + senders * sending + beyond_usual;
    let ample = in_receive_rings(sharers, &pool)
        + moving * segments.max().unwrap_or(1)
        + (workers + 1) * pool.cache;
    pool.buffers = settings.buffers.unwrap_or(ample);
    pool
}

/// The configuration of a pool for one receive ring of `port` alone, which has `descriptors`.
pub(super) fn ring_pool_config(
    settings: &Settings,
    port: &PortConfig,
    descriptors: usize,
    ports: usize,
) -> Result<PoolConfig, Failure> {
    let (mut settings, mut port) = (settings.clone(), port.clone());
    (settings.rx_queues, settings.tx_queues) = (1, 1);
    (port.rx_queues, port.rx_descriptors) = (1, descriptors);
    port.rx_queue_config.clear();
    let sharers = [port];
    let pool = pool_config(&settings, &sharers, ports);
    check_pool(&settings, &sharers, &pool).map(|()| pool)
}

/// Takes away the receive queues' own pools, so that a start sizes one pool for all.
pub(super) fn share_pool(port: &mut PortConfig) {
    port.rx_queue_config.values_mut().for_each(|queue| queue.pool = None);
}

fn in_receive_rings(sharers: &[PortConfig], pool: &PoolConfig) -> usize {
    sharers.iter().map(|port| port.rx_buffers(pool.buffer_len)).sum()
}

/// Refuses a pool that the user has sized too small for its `sharers`.
pub(super) fn check_pool(
    settings: &Settings,
    sharers: &[PortConfig],
    pool: &PoolConfig,
) -> Result<(), Failure> {
    let receiving = sharers.iter().filter(|port| port.rx_queues > 0 && !port.scatter);
    let longest = receiving.map(PortConfig::max_received_len).max().unwrap_or(0);
    let PoolConfig { buffers, buffer_len, headroom, .. } = *pool;
    if longest > buffer_len {
        let why = format_args!(
            "is {}, which leaves {buffer_len} bytes after the headroom, and frames are up to \
             {longest} bytes long; raise it to {}, or add --enable-scatter",
            buffer_len + headroom,
            longest + headroom
        );
        return Err(settings.refusal("mbuf-size", why));
    }
    let in_rings = in_receive_rings(sharers, pool);
    let needed = in_rings + sharers.len() * settings.tx_queues.max(1) * settings.burst;
    if needed > buffers {
        let why = format_args!(
            "is {buffers}, and must be at least {needed}: {in_rings} to fill the receive rings of \
             {} port(s), and a burst for each send queue",
            sharers.len()
        );
        return Err(settings.refusal("total-num-mbufs", why));
    }
    Ok(())
}

fn pool_bytes(settings: &Settings, sharers: usize, ports: usize) -> usize {
    let sharers = vec![settings.port_config(); sharers];
    pool_config(settings, &sharers, ports).memory_len().next_multiple_of(HUGEPAGE)
}

/// What one port takes beside its pool.
fn port_bytes(settings: &Settings) -> usize {
    let descriptors = settings.rx_queues * ring_size(settings.rx_descriptors)
        + settings.tx_queues * ring_size(settings.tx_descriptors);
    FIRMWARE_BYTES + (descriptors * BYTES_PER_DESCRIPTOR).next_multiple_of(HUGEPAGE)
}

/// The lengths of the blocks of DMA memory that a run with default settings maps on so many ports.
pub fn default_memory_need(ports: usize) -> Vec<usize> {
    let settings = Settings::default();
    [port_bytes(&settings), pool_bytes(&settings, ports, ports)].repeat(ports)
}

/// Checks hugepages and the memlock limit against the total need of all cards, so that the user has
/// to raise a limit only once.
pub(super) fn check_host(
    host: &Host,
    settings: &Settings,
    devices: &[DeviceSpec],
) -> Result<(), Failure> {
    let mut nodes = BTreeMap::new();
    for (port, device) in devices.iter().enumerate() {
        let Some(address) = device.address() else { continue };
        // Report first that a card cannot be opened at all.
        if let Some(error) = host.diagnose(address, &[]).into_iter().next() {
            return Err(error.into());
        }
        nodes.insert(port, host.function(address)?.numa_node());
    }
    let sharers = |node| nodes.values().filter(|&other| other == node).count();
    let pool = |node| pool_bytes(settings, sharers(node), devices.len());
    let routes = routes::plan(settings, &Vec::from_iter(0..devices.len()));
    let source = |port| routes.iter().find(|it| it.tx_port == port).map_or(port, |it| it.rx_port);
    let mut locked = 0;
    for (port, node) in &nodes {
        let mut page = HUGEPAGE;
        if devices[*port].options.pages == PagePolicy::RequireHuge {
            let mut blocks = vec![port_bytes(settings); sharers(node)];
            blocks.push(pool(node));
            page = host.check_hugepages(&blocks, *node).map_err(Error::from)?.size.bytes();
        }
        // A pool is locked once for each card that maps it.
        let other_pool = match nodes.get(&source(*port)) {
            Some(other) if other == node => 0,
            Some(other) => pool(other),
            None => pool_bytes(settings, devices.len() - nodes.len(), devices.len()),
        };
        let mapped = [port_bytes(settings), pool(node), other_pool];
        locked += mapped.iter().map(|len| len.next_multiple_of(page)).sum::<usize>();
    }
    // A node that is short takes pages from the others, so all must fit together too.
    let needs_huge = |port: &usize| devices[*port].options.pages == PagePolicy::RequireHuge;
    let huge = || nodes.iter().filter(|(port, _)| needs_huge(port)).map(|(_, node)| node);
    let distinct = BTreeSet::from_iter(huge());
    if distinct.len() > 1 {
        let blocks = huge().map(|_| port_bytes(settings)).chain(distinct.into_iter().map(pool));
        host.check_hugepages(&Vec::from_iter(blocks), None).map_err(Error::from)?;
    }
    if locked > 0 {
        host.check_memlock(locked).map_err(Error::from)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use cxpmd_testkit::fake_tree::{CX6DX, FakeTree};

    use super::*;

    #[test]
    fn cards_on_two_nodes_must_fit_in_the_hosts_hugepages_together() {
        let (tree, settings) = (FakeTree::new(), Settings::default());
        let devices = [("0000:3b:00.0", 0), ("0000:af:00.0", 1)].map(|(address, node)| {
            tree.add_function(address, CX6DX, Some(12 + node), "vfio-pci");
            tree.write_attribute(address, "numa_node", &node.to_string());
            address.parse::<DeviceSpec>().unwrap()
        });
        tree.write("sys/devices/system/node/online", "0-1");
        let need = 2 * (port_bytes(&settings) + pool_bytes(&settings, 1, 2)) / HUGEPAGE;
        let check = |free| {
            tree.set_hugepages("kernel/mm", 2048, free);
            tree.set_hugepages("devices/system/node/node0", 2048, free);
            tree.set_hugepages("devices/system/node/node1", 2048, 0);
            check_host(&Host::at(tree.root()), &settings, &devices)
        };
        check(need).unwrap();
        let fault = check(need - 1).unwrap_err().to_string();
        assert!(fault.contains(&format!("{need} of 2 MiB needed, {} free", need - 1)), "{fault}");
    }
}
