//! A worker makes no syscall and allocates nothing. Both are watched from inside the thread.

#![cfg(all(feature = "emu", target_arch = "x86_64"))]
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::time::{Duration, Instant};

use cxpmd::{Burst, PoolConfig, PortConfig, Worker};

const PR_SET_SYSCALL_USER_DISPATCH: libc::c_int = 59;
const PACKETS: u64 = 1_000_000;

thread_local! {
    /// The kernel reads this on each syscall, and raises SIGSYS in its place while it is set.
    static WATCHING: Cell<bool> = const { Cell::new(false) };
    static SYSCALLS: Cell<u32> = const { Cell::new(0) };
    static HEAP_CALLS: Cell<u32> = const { Cell::new(0) };
}

struct CountingAllocator;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_CALLS.set(HEAP_CALLS.get().wrapping_add(1));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HEAP_CALLS.set(HEAP_CALLS.get().wrapping_add(1));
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
