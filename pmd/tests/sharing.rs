//! No cache line of a port's heap is written for two queues. The heap is watched as they forward.

#![cfg(feature = "emu")]
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ptr;
use std::time::Duration;

use cxpmd::emu::{Pace, wire};
use cxpmd::{Burst, Device, MacAddress, PoolConfig, PortConfig};
use etherparse::PacketBuilder;

const LINE: usize = 64;
const QUEUES: usize = 4;
const MAC: MacAddress = MacAddress([2, 0, 0, 0, 0, 1]);

thread_local! {
    static IS_LISTING: Cell<bool> = const { Cell::new(false) };
    /// The start and length of each allocation that was made while listing.
    static LISTED: RefCell<Vec<(usize, usize)>> = const { RefCell::new(Vec::new()) };
}

/// Frees nothing, so that all that was listed can be read.
struct Hoarder;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Hoarder {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let memory = unsafe { System.alloc_zeroed(layout) };
        if IS_LISTING.replace(false) {
            LISTED.with_borrow_mut(|all| all.push((memory.expose_provenance(), layout.size())));
            IS_LISTING.set(true);
        }
        memory
    }

    unsafe fn dealloc(&self, _memory: *mut u8, _layout: Layout) {}
}

#[global_allocator]
static ALLOCATOR: Hoarder = Hoarder;

/// Adds the lines of `addresses` that `work` changes to `lines`. `bytes` is scratch.
fn note_changes(
    addresses: &[usize],
    bytes: &mut Vec<u8>,
    lines: &mut BTreeSet<usize>,
    work: impl FnOnce(),
) {
    // SAFETY: nothing is ever freed, and all was zeroed.
    let read =
        |&address: &usize| unsafe { ptr::with_exposed_provenance::<u8>(address).read_volatile() };
    bytes.clear();
    bytes.extend(addresses.iter().map(read));
    work();
    let changed = addresses.iter().zip(bytes).filter(|(address, old)| read(address) != **old);
    lines.extend(changed.map(|(address, _)| address / LINE));
}

#[test]
fn no_line_is_written_for_two_queues() {
    let (wire, probe) = wire::memory();
    let spec = format!("emu,max_qp=1,mac={MAC}").parse().unwrap();
    let device = Device::open_on_wire(&spec, wire, Pace::Stepped).unwrap();
    let (pool, mut config) =
        (device.create_pool(&PoolConfig::default()).unwrap(), PortConfig::default());
    (config.rx_queues, config.tx_queues) = (QUEUES, QUEUES);
    (config.rx_descriptors, config.tx_descriptors) = (64, 64);

    IS_LISTING.set(true);
    let mut ethernet = device.open_port(&config, &pool).unwrap();
    let mut bursts = [(); QUEUES].map(|()| Burst::new(4));
    IS_LISTING.set(false);
    let addresses: Vec<_> =
        LISTED.take().into_iter().flat_map(|(start, len)| start..start + len).collect();

    let (mut written, mut bytes) = ([const { BTreeSet::new() }; QUEUES], Vec::new());
    for round in 0..20 {
        for port in round * 50..(round + 1) * 50 {
            let mut frame = Vec::new();
            let headers = PacketBuilder::ethernet2([2; 6], MAC.0).ipv4([10; 4], [11; 4], 64);
            headers.udp(port, 9).write(&mut frame, &[0; 32]).unwrap();
            probe.inject(&frame);
        }
        while device.model().unwrap().step(Duration::from_micros(10)) {}
        for (queue, burst) in bursts.iter_mut().enumerate() {
            note_changes(&addresses, &mut bytes, &mut written[queue], || {
                while ethernet.rx[queue].rx_burst(burst).unwrap() > 0 {
                    ethernet.tx[queue].tx_burst(burst).unwrap();
                }
            });
        }
    }
    for (queue, lines) in written.iter().enumerate() {
        assert!(lines.len() >= 64 * 16 / LINE, "queue {queue} did not go round its ring");
        assert!(written[..queue].iter().all(|others| others.is_disjoint(lines)), "queue {queue}");
    }
}
