//! How much memory a run takes, and whether the host can give it.

use std::collections::BTreeMap;

use cxpmd::{DeviceSpec, PagePolicy, PoolConfig};
use cxpmd_vfio::{Error, Host};

use super::Settings;
use super::routes::partner;
use crate::Failure;

/// About what a function's firmware asks for. The true figure is known only once it runs.
const FIRMWARE_BYTES: usize = 64 << 20;
/// Memory is taken in whole hugepages.
const HUGEPAGE: usize = 2 << 20;
/// A descriptor and its completion, at their largest.
const BYTES_PER_DESCRIPTOR: usize = 128;
/// The driver rounds smaller rings up to this.
const SMALLEST_RING: usize = 64;

/// The pool that `sharers` of all the `ports` receive into. It cannot run dry: it fills every
/// ring, burst and cache that its buffers can reach.
pub(super) fn pool_config(settings: &Settings, sharers: usize, ports: usize) -> PoolConfig {
    let port = settings.port_config();
    let mut pool = PoolConfig::default();
    pool.buffer_len = pool.buffer_len.max(port.max_frame_len());
    let receiving = port.rx_buffers(pool.buffer_len) + port.rx_queues * settings.burst;
    let sending = port.tx_queues * (ring_size(port.tx_descriptors) + settings.burst);
    // The sharers' own send rings, and their partners'.
    let senders = ports.min(2 * sharers);
    let threads = settings.forwarding_cores + 1;
    pool.buffers = sharers * receiving + senders * sending + threads * pool.cache;
    pool
}

fn ring_size(descriptors: usize) -> usize {
    descriptors.max(SMALLEST_RING).next_power_of_two()
}

fn pool_bytes(settings: &Settings, sharers: usize, ports: usize) -> usize {
    pool_config(settings, sharers, ports).memory_len().next_multiple_of(HUGEPAGE)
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

/// States the cards' whole need at once, so that the user does not raise a limit step by step.
pub(super) fn check_host(
    host: &Host,
    settings: &Settings,
    devices: &[DeviceSpec],
) -> Result<(), Failure> {
    let mut nodes = BTreeMap::new();
    for (port, device) in devices.iter().enumerate() {
        let Some(address) = device.address() else { continue };
        // A card that cannot be opened at all is the thing to mend first.
        if let Some(error) = host.diagnose(address, &[]).into_iter().next() {
            return Err(error.into());
        }
        nodes.insert(port, host.function(address)?.numa_node());
    }
    let sharers = |node| nodes.values().filter(|&other| other == node).count();
    let pool = |node| pool_bytes(settings, sharers(node), devices.len());
    let mut locked = 0;
    for (port, node) in &nodes {
        let mut page = HUGEPAGE;
        if devices[*port].options.pages == PagePolicy::RequireHuge {
            let mut blocks = vec![port_bytes(settings); sharers(node)];
            blocks.push(pool(node));
            page = host.check_hugepages(&blocks, *node).map_err(Error::from)?.bytes();
        }
        // A pool is locked once for each card that maps it.
        let other_pool = match nodes.get(&partner(*port, devices.len())) {
            Some(other) if other == node => 0,
            Some(other) => pool(other),
            None => pool_bytes(settings, devices.len() - nodes.len(), devices.len()),
        };
        let mapped = [port_bytes(settings), pool(node), other_pool];
        locked += mapped.iter().map(|len| len.next_multiple_of(page)).sum::<usize>();
    }
    if locked > 0 {
        host.check_memlock(locked).map_err(Error::from)?;
    }
    Ok(())
}
