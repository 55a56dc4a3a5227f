//! A worker makes no syscall and allocates nothing. Both are watched from inside the thread.

#![cfg(all(feature = "emu", target_arch = "x86_64"))]
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cxpmd::emu::{Pace, wire};
use cxpmd::rdma::{Access, DciConfig, Path, Refused, Request};
use cxpmd::{Burst, Device, Framing, PoolConfig, PortConfig, Worker};

const PR_SET_SYSCALL_USER_DISPATCH: libc::c_int = 59;
const PACKETS: u64 = 1_000_000;

thread_local! {
    /// The kernel reads this on each syscall, and raises SIGSYS in its place while it is set.
    static WATCHING: Cell<bool> = const { Cell::new(false) };
    static SYSCALLS: Cell<u32> = const { Cell::new(0) };
    static HEAP_CALLS: Cell<u32> = const { Cell::new(0) };
    static HEAP_BYTES: Cell<usize> = const { Cell::new(0) };
}

struct CountingAllocator;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_CALLS.set(HEAP_CALLS.get().wrapping_add(1));
        HEAP_BYTES.set(HEAP_BYTES.get().wrapping_add(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HEAP_CALLS.set(HEAP_CALLS.get().wrapping_add(1));
        HEAP_BYTES.set(HEAP_BYTES.get().wrapping_sub(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

extern "C" fn on_syscall(_signal: libc::c_int) {
    // Returning from a handler is a syscall too, so only the first is counted.
    WATCHING.set(false);
    SYSCALLS.set(SYSCALLS.get() + 1);
}

/// Whether `work` made a syscall, and how often it used the heap.
fn watch(work: impl FnOnce()) -> (bool, u32) {
    let selector = WATCHING.with(Cell::as_ptr);
    // SAFETY: the handler touches only this thread's cells, and the selector lives as long as it.
    let status = unsafe {
        libc::signal(libc::SIGSYS, on_syscall as *const () as libc::sighandler_t);
        libc::prctl(PR_SET_SYSCALL_USER_DISPATCH, 1usize, 0usize, 0usize, selector)
    };
    assert_eq!(status, 0, "watching syscalls needs Linux 5.11");
    SYSCALLS.set(0);
    HEAP_CALLS.set(0);
    WATCHING.set(true);
    black_box(selector);
    work();
    black_box(selector);
    WATCHING.set(false);
    (SYSCALLS.get() > 0, HEAP_CALLS.get())
}

#[test]
fn the_watch_sees_a_syscall_and_an_allocation() {
    assert_eq!(watch(|| _ = black_box(std::process::id())), (true, 0));
    assert_eq!(watch(|| drop(black_box(Box::new(1)))), (false, 2));
}

#[test]
fn a_worker_forwards_a_million_packets_with_no_syscall_and_no_allocation() {
    let tuned = "cx6dx,mprq_en=1,txq_inline_mpw=128";
    for (profile, vector) in [("cx6dx", true), ("cx6dx", false), ("cx4lx", true), (tuned, true)] {
        let device = cxpmd::open(&format!("emu,profile={profile},gen=64,count={PACKETS}")).unwrap();
        let pool = device.create_pool(&PoolConfig::default()).unwrap();
        let mut config = PortConfig::default();
        config.vector = vector;
        let mut ethernet = device.open_port(&config, &pool).unwrap();
        let (mut rx, mut tx) = (ethernet.rx.remove(0), ethernet.tx.remove(0));

        // SAFETY: it has no preconditions.
        let core = unsafe { libc::sched_getcpu() } as usize;
        let worker = Worker::spawn(core, move |stop| {
            let mut burst = Burst::new(32);
            let seen = watch(|| {
                while tx.stats().packets < PACKETS && !stop.requested() {
                    rx.rx_burst(&mut burst).unwrap();
                    tx.tx_burst(&mut burst).unwrap();
                }
            });
            tx.flush(Duration::from_secs(60)).unwrap();
            seen
        });
        let (worker, start) = (worker.unwrap(), Instant::now());
        let mut counted = 0;
        while !worker.is_finished() && start.elapsed() < Duration::from_secs(300) {
            // The control side reads the counters while the worker runs.
            let now = ethernet.port.stats().unwrap().rx().packets;
            assert!(now >= std::mem::replace(&mut counted, now));
            std::thread::sleep(Duration::from_millis(20));
        }
        assert_eq!(worker.stop().unwrap(), (false, 0), "{profile}");
        assert_eq!(device.model().unwrap().stats().frames_out, PACKETS);
    }
}

#[test]
#[cfg(feature = "monitor")]
fn rings_send_buffers_checksum_updates_and_metrics_make_no_syscall_and_no_allocation() {
    const COUNT: u64 = 50_000;
    let device = cxpmd::open(&format!("emu,gen=64,count={COUNT},max_qp=1")).unwrap();
    let monitor = cxpmd::Monitor::start(&Default::default(), [&device]).unwrap();
    let mut counter = monitor.counter("forwarded", "", &[]).unwrap();
    let mut gauge = monitor.gauge("backlog", "", &[]).unwrap();
    let mut load = monitor.worker_load(0).unwrap();
    let pool = device.create_pool(&PoolConfig::default()).unwrap();
    let mut config = PortConfig::default();
    config.tx_queues = 3;
    let mut ethernet = device.open_port(&config, &pool).unwrap();
    let (rx, tx) = (&mut ethernet.rx[0], &mut ethernet.tx);
    // It is smaller than a burst, so that packets are left over too.
    let (mut producer, mut consumer) = cxpmd::packet_ring(20).unwrap();
    let mut buffer = cxpmd::TxBuffer::new(3, 4).unwrap();
    let (mut received, mut handed) = (Burst::new(32), Burst::new(32));
    cxpmd_mem::raw::prepare_thread();
    let seen = watch(|| {
        while tx.iter().map(|queue| queue.stats().packets).sum::<u64>() < COUNT {
            rx.rx_burst(&mut received).unwrap();
            producer.enqueue_burst(&mut received).unwrap();
            gauge.set(consumer.waiting() as f64);
            let count = consumer.dequeue_burst(&mut handed).unwrap();
            for (index, mut packet) in handed.drain().enumerate() {
                let udp = packet.data_mut()[34..].as_chunks_mut().0;
                let [port, checksum] = udp.get_disjoint_mut([1, 3]).unwrap();
                *checksum = cxpmd::update_udp_checksum(*checksum, *port, [0, 53]);
                *port = [0, 53];
                while let Err(unsent) = buffer.push(tx, index % 3, packet) {
                    packet = unsent.packet;
                }
            }
            buffer.flush(tx).unwrap();
            counter.add(count as u64);
            load.time_poll(count > 0);
        }
    });
    assert_eq!(seen, (false, 0));
    tx.iter_mut().for_each(|queue| queue.flush(Duration::from_secs(60)).unwrap());
    assert_eq!(device.model().unwrap().stats().frames_out, COUNT);
}

/// A flag that is set after five minutes, since reading the clock may be a syscall.
fn deadline() -> Arc<AtomicBool> {
    let deadline = Arc::new(AtomicBool::new(false));
    let alarm = Arc::clone(&deadline);
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(300));
        alarm.store(true, Relaxed);
    });
    deadline
}

fn cabled_devices() -> [Device; 2] {
    let open = |wire| Device::open_on_wire(&"emu".parse().unwrap(), wire, Pace::Threaded).unwrap();
    <[_; 2]>::from(wire::pair()).map(open)
}

#[test]
fn a_worker_posts_polls_and_recovers_rdma_with_no_syscall_and_no_allocation() {
    const ROUNDS: u64 = 200;
    const BATCH: u64 = 16;
    let [near, far] = cabled_devices().map(|device| device.rdma().unwrap());
    let mut inbox = far.create_receive_queue(&Default::default()).unwrap();
    far.create_buffers(64, 64).unwrap().into_iter().for_each(|buffer| inbox.post(buffer).unwrap());
    let target = far.create_dct(&Default::default(), &inbox).unwrap();
    let region = far.create_region(8, Access::ATOMIC).unwrap();
    let mut config = DciConfig::default();
    // However long the model waits for a core.
    config.retries.timeout = 0;
    let mut pool = near.create_dci_pool(1, &config).unwrap();
    let peer = pool.add_peer(&near.address_handle(&target.endpoint(), &Path::default()).unwrap());
    // It never has a buffer, and competes for the one initiator until it is cancelled.
    let silent = far.create_receive_queue(&Default::default()).unwrap();
    let silent = far.create_dct(&Default::default(), &silent).unwrap();
    let stalled =
        pool.add_peer(&near.address_handle(&silent.endpoint(), &Path::default()).unwrap());
    let [mut rc, mut served] =
        [&near, &far].map(|end| end.create_rc(&Default::default(), None).unwrap());
    let mut options = cxpmd::rdma::ConnectOptions::default();
    options.retries = config.retries;
    rc.connect(&served.endpoint(), &options).unwrap();
    served.connect(&rc.endpoint(), &options).unwrap();

    let (at, mut failed, mut arrived) = (region.remote(), 0, 0);
    let deadline = deadline();
    let seen = watch(|| {
        for round in 0..ROUNDS {
            for _ in 0..BATCH {
                pool.enqueue(peer, Request::send(b"hello")).unwrap();
                rc.enqueue(Request::fetch_and_add(at, 1)).unwrap();
            }
            if round % 50 == 49 {
                pool.enqueue(peer, Request::write(b"denied", at)).unwrap();
            }
            let is_stalling = (20..23).contains(&(round % 50));
            match round % 50 {
                20 => pool.enqueue(stalled, Request::send(b"anyone?")).unwrap(),
                23 => pool.cancel(stalled).unwrap(),
                _ => {}
            }
            pool.ring_doorbell();
            rc.ring_doorbell();
            while pool.outstanding() + rc.outstanding() > usize::from(is_stalling)
                || pool.is_stalled(stalled) != is_stalling
                || pool.working() == 0
                || arrived < (round + 1) * BATCH
            {
                assert!(!deadline.load(Relaxed));
                failed += pool.poll().is_some_and(|done| done.completion.result.is_err()) as u64;
                failed += rc.poll().is_some_and(|done| done.result.is_err()) as u64;
                if let Some(arrival) = inbox.poll() {
                    arrived += 1;
                    inbox.post(arrival.buffer).unwrap();
                }
            }
        }
    });
    assert_eq!(seen, (false, 0));
    assert_eq!((failed, region.load(0)), (2 * ROUNDS / 50, Ok(ROUNDS * BATCH)));
}

#[test]
fn a_shared_cq_is_posted_to_and_polled_with_no_syscall_and_no_allocation() {
    const ROUNDS: usize = 50;
    let [near, far] = cabled_devices().map(|device| device.rdma().unwrap());
    let region = far.create_region(8, Access::ATOMIC).unwrap();
    let mut cq = near.create_completion_queue(1024).unwrap();
    let mut options = cxpmd::rdma::ConnectOptions::default();
    // However long the model waits for a core.
    options.retries.timeout = 0;
    let connections = [(); 8].map(|()| {
        let id = cq.add_rc(&Default::default(), None).unwrap();
        let mut served = far.create_rc(&Default::default(), None).unwrap();
        served.connect(&cq.rc(id).unwrap().endpoint(), &options).unwrap();
        cq.rc(id).unwrap().connect(&served.endpoint(), &options).unwrap();
        (id, served)
    });
    let (at, deadline, mut failed) = (region.remote(), deadline(), 0);
    let seen = watch(|| {
        for round in 0..=ROUNDS {
            for &(id, _) in &connections {
                let mut member = cq.rc(id).unwrap();
                member.enqueue(Request::write(b"", at).unsignalled()).unwrap();
                member.enqueue(Request::fetch_and_add(at, 1)).unwrap();
                // All of them fail in the last round.
                let bytes: &[u8] = if round == ROUNDS { b"denied" } else { b"" };
                member.enqueue(Request::write(bytes, at)).unwrap();
            }
            cq.ring_doorbell();
            let mut due = 2 * connections.len();
            while due > 0 {
                assert!(!deadline.load(Relaxed));
                if let Some(done) = cq.poll() {
                    failed += usize::from(done.completion.result.is_err());
                    due -= 1;
                }
            }
        }
    });
    assert_eq!(seen, (false, 0));
    assert_eq!((failed, region.load(0)), (8, Ok(8 * (ROUNDS as u64 + 1))));
    assert_eq!(std::iter::from_fn(|| cq.take_failure()).count(), 8);
}

#[test]
fn a_worker_lends_its_own_memory_through_windows_with_no_syscall_and_no_allocation() {
    const ROUNDS: u64 = 200;
    let rdma = cxpmd::open("emu").unwrap().rdma().unwrap();
    let mut memory = rdma.register(vec![0; 100]).unwrap();
    let mut buffer = memory.buffer(3, 8).unwrap();
    let mut windows = rdma.create_window_pool(1).unwrap();
    let mut rc = rdma.create_rc(&Default::default(), None).unwrap();
    let mut options = cxpmd::rdma::ConnectOptions::default();
    // However long the model waits for a core.
    options.retries.timeout = 0;
    rc.connect(&rc.endpoint(), &options).unwrap();
    fn next<T>(deadline: &AtomicBool, poll: impl FnMut() -> Option<T>) -> T {
        let polls = std::iter::repeat_with(poll).take_while(|_| !deadline.load(Relaxed));
        polls.flatten().next().unwrap()
    }
    let (mut kept, deadline) = (None, deadline());
    let seen = watch(|| {
        for round in 0..ROUNDS {
            let window = windows.bind(buffer, Access::WRITE).unwrap();
            let remote = next(&deadline, || windows.poll()).remote.unwrap();
            rc.post(Request::write(&round.to_ne_bytes(), remote)).unwrap();
            next(&deadline, || rc.poll()).result.unwrap();
            windows.invalidate(window).unwrap();
            buffer = next(&deadline, || windows.poll()).buffer.unwrap();
            assert_eq!(buffer[..], round.to_ne_bytes());
        }
        kept = Some(buffer);
    });
    assert_eq!(seen, (false, 0));
}

#[test]
fn a_worker_bridges_ethernet_and_rdma_with_no_syscall_and_no_allocation() {
    const COUNT: u64 = 20_000;
    let options = format!("emu,gen=100,count={COUNT},max_qp=1,mprq_en=1,neighbours=off");
    let device = cxpmd::open(&options).unwrap();
    let (rdma, pool) = (device.rdma().unwrap(), device.create_pool(&Default::default()).unwrap());
    let mut ethernet = device.open_port(&PortConfig::default(), &pool).unwrap();
    let (rx, tx) = (&mut ethernet.rx[0], &mut ethernet.tx[0]);
    let mut adapter = rdma.create_packet_adapter(&pool, 512).unwrap();
    adapter.add_source(rx).unwrap();
    // Messages arrive in buffers and in packets by turns.
    let mut inbox = rdma.create_receive_queue(&Default::default()).unwrap();
    for buffer in rdma.create_buffers(64, 128).unwrap() {
        inbox.post(buffer).unwrap();
        inbox.post(adapter.buffer_of(pool.alloc().unwrap()).unwrap()).unwrap();
    }
    let mut pair = rdma.create_rc(&Default::default(), Some(&inbox)).unwrap();
    let mut options = cxpmd::rdma::ConnectOptions::default();
    options.retries.timeout = 0;
    pair.connect(&pair.endpoint(), &options).unwrap();

    let (mut received, mut sending, mut turn) = (Burst::new(32), Burst::new(1), 0);
    let deadline = deadline();
    cxpmd_mem::raw::prepare_thread();
    let seen = watch(|| {
        while tx.stats().packets + tx.stats().dropped() < COUNT {
            assert!(!deadline.load(Relaxed));
            while let Some(done) = pair.poll() {
                done.result.unwrap();
                adapter.packet_of(done.buffer.unwrap()).unwrap();
            }
            if pair.room() >= 32 {
                rx.rx_burst(&mut received).unwrap();
            }
            for (index, mut packet) in received.drain().enumerate() {
                match index % 3 {
                    0 => packet = pool.attach(packet.share()).unwrap(),
                    1 => packet.chain(pool.alloc().unwrap()),
                    _ => {}
                }
                pair.post(Request::send(adapter.buffer_of(packet).unwrap())).unwrap();
            }
            while let Some(mut buffer) = tx.poll_buffer().unwrap() {
                buffer.reset();
                inbox.post(buffer).unwrap();
            }
            match inbox.poll().map(|arrival| adapter.packet_of(arrival.buffer)) {
                Some(Ok(packet)) => {
                    sending.push(packet).unwrap();
                    while tx.tx_burst(&mut sending).unwrap() == 0 {}
                    inbox.post(adapter.buffer_of(pool.alloc().unwrap()).unwrap()).unwrap();
                }
                Some(Err(Refused { rejected: mut buffer, .. })) => {
                    turn += 1;
                    let (start, len) =
                        (*buffer.first_chunk::<42>().unwrap(), [0, 14, 42][turn % 3]);
                    buffer.trim_front(len).unwrap();
                    let framing = Framing::with_header(&start[..len]).l4_checksum();
                    while let Err(full) = tx.post_buffer(buffer, framing) {
                        assert!(full.reason.is_transient());
                        buffer = full.rejected;
                    }
                }
                None => {}
            }
        }
    });
    assert_eq!((seen, turn > 0), ((false, 0), true));
    tx.flush(Duration::from_secs(60)).unwrap();
    assert_eq!((tx.stats().packets, tx.stats().copied), (COUNT, 0));
}

#[test]
fn a_pool_needs_at_most_128_bytes_a_peer_and_nothing_of_the_card() {
    let device = cxpmd::open("emu").unwrap();
    let rdma = device.rdma().unwrap();
    let target = rdma
        .create_dct(&Default::default(), &rdma.create_receive_queue(&Default::default()).unwrap())
        .unwrap();
    let mut pool = rdma.create_dci_pool(8, &DciConfig::default()).unwrap();
    let (held, before) = (device.model().unwrap().leaks(), HEAP_BYTES.get());
    for peers in 1..=10_000 {
        pool.add_peer(&rdma.address_handle(&target.endpoint(), &Path::default()).unwrap());
        let bytes = HEAP_BYTES.get().wrapping_sub(before);
        assert!((64 * peers..=128 * peers.max(2)).contains(&bytes), "{bytes} for {peers} peers");
    }
    assert_eq!(device.model().unwrap().leaks(), held);
}

/// Whether reading the clock is a syscall depends on the host, so only the heap is held to zero.
#[test]
fn a_worker_that_is_captured_allocates_nothing() {
    let device = cxpmd::open("emu,gen=64,count=10000,max_qp=1").unwrap();
    let pool = device.create_pool(&PoolConfig::default()).unwrap();
    let capture = device.capture(&Default::default(), std::io::sink()).unwrap();
    let mut ethernet = device.open_port(&PortConfig::default(), &pool).unwrap();
    let (rx, tx, mut burst) = (&mut ethernet.rx[0], &mut ethernet.tx[0], Burst::new(32));
    let (_, heap_calls) = watch(|| {
        while tx.stats().packets < 10_000 {
            rx.rx_burst(&mut burst).unwrap();
            tx.tx_burst(&mut burst).unwrap();
        }
    });
    assert_eq!((heap_calls, capture.stop().unwrap().frames), (0, 20_000));
}
