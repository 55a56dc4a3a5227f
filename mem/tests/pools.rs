//! Pools across threads and lifetimes.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::mpsc;
use std::{fs, iter, thread};

use cxpmd_mem::{Burst, Error, Packet, PagePolicy, Placement, Pool, PoolConfig, Region};

fn config(buffers: usize) -> PoolConfig {
    let mut config = PoolConfig::default();
    config.buffers = buffers;
    config
}

fn pool(buffers: usize) -> Pool {
    Pool::new(&config(buffers), Placement::ORDINARY).unwrap()
}

fn assert_each_buffer_is_there_once(pool: &Pool) {
    let all: Vec<Packet> = iter::from_fn(|| pool.alloc()).collect();
    let distinct: HashSet<_> = all.iter().map(|packet| packet.data().as_ptr()).collect();
    assert_eq!((all.len(), distinct.len()), (pool.capacity(), pool.capacity()));
}

#[test]
fn a_pool_of_any_size_gives_each_buffer_once() {
    for buffers in [1, 3, 31, 32, 33, 127, 1000] {
        let pool = pool(buffers);
        assert_each_buffer_is_there_once(&pool);
        assert_each_buffer_is_there_once(&pool);
        assert_eq!(pool.available(), buffers);
    }
}

#[test]
fn packets_made_on_some_threads_and_dropped_on_others_are_never_shared_or_lost() {
    let pool = pool(4096);
    let mut threads = Vec::new();
    for pair in 0..3u8 {
        let (sender, receiver) = mpsc::sync_channel::<Burst>(4);
        let pool = pool.clone();
        threads.push(thread::spawn(move || {
            for round in 0..5000usize {
                let mut burst = Burst::new(1 + round % 70);
                pool.alloc_burst(&mut burst, 2);
                burst.iter_mut().for_each(|p| p.data_mut().copy_from_slice(&[pair, round as u8]));
                sender.send(burst).unwrap();
            }
        }));
        threads.push(thread::spawn(move || {
            for (round, mut burst) in receiver.into_iter().enumerate() {
                assert!(burst.iter().all(|packet| packet.data() == [pair, round as u8]));
                if round % 2 == 0 {
                    burst.clear();
                }
            }
        }));
    }
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert_each_buffer_is_there_once(&pool);
}

#[test]
fn a_packet_dropped_while_its_thread_exits_comes_back() {
    thread_local!(static HELD: RefCell<Option<Packet>> = const { RefCell::new(None) });
    let pool = pool(512);
    for touch_first in [true, false] {
        let pool = pool.clone();
        let exiting = thread::spawn(move || {
            // The order of first use decides whether the cache goes before or after the packet.
            if touch_first {
                HELD.set(None);
            }
            HELD.set(pool.alloc());
        });
        exiting.join().unwrap();
    }
    assert_each_buffer_is_there_once(&pool);
}

#[test]
fn memory_stays_until_the_last_packet_and_then_goes() {
    let pool = pool(512);
    // SAFETY: only the count of owners is read.
    #[allow(unsafe_code)]
    let memory = std::sync::Arc::downgrade(unsafe { cxpmd_mem::raw::pool_region(&pool) });
    let packet = pool.packet_from(b"still here").unwrap();
    drop(pool);
    assert_eq!((packet.data(), memory.strong_count()), (&b"still here"[..], 1));
    thread::spawn(move || drop(packet)).join().unwrap();
    assert_eq!(memory.strong_count(), 0);
}

#[test]
fn settings_that_cannot_work_are_refused_with_their_numbers() {
    let refusal = |change: fn(&mut PoolConfig)| {
        let mut config = config(16);
        change(&mut config);
        Pool::new(&config, Placement::ORDINARY).unwrap_err().to_string()
    };
    assert!(refusal(|c| c.buffers = 0).contains("0 buffers"));
    assert!(refusal(|c| c.buffers = usize::MAX).contains("1 to 67108864"));
    assert!(refusal(|c| c.buffer_len = 65_500).contains("65500 bytes and 128 of headroom"));
    assert!(refusal(|c| c.headroom = usize::MAX).contains("65535"));
    assert!(refusal(|c| c.cache = 513).contains("513"));
}

#[test]
fn more_hugepages_than_any_host_has_are_refused_with_the_count() {
    let placement = Placement { pages: PagePolicy::RequireHuge, node: None };
    let refusal = Region::allocate(1 << 46, placement).unwrap_err();
    // The tests may run under a cgroup's limit.
    let is_shortage = matches!(refusal, Error::TooFewHugePages { needed: 33_554_432, .. });
    assert!(is_shortage || matches!(refusal, Error::HugePageLimit { .. }), "{refusal}");
}

#[test]
fn a_region_is_resident_aligned_and_kept_from_children() {
    let region = Region::allocate(3 << 20, Placement::ORDINARY).unwrap();
    let start = region.as_ptr().addr();
    assert_eq!(start % (2 << 20), 0);
    let holds_start = |line: &&str| {
        let range = line.split(' ').next().and_then(|range| range.split_once('-'));
        let hex = |text| usize::from_str_radix(text, 16).unwrap();
        range.is_some_and(|(from, to)| (hex(from)..hex(to)).contains(&start))
    };
    let maps = fs::read_to_string("/proc/self/smaps").unwrap();
    let field = |name| {
        let mut lines = maps.lines().skip_while(|line| !holds_start(line));
        lines.find_map(|line| line.strip_prefix(name)).unwrap().trim()
    };
    assert!(field("VmFlags:").split(' ').any(|flag| flag == "dc"));
    assert!(field("Rss:").trim_end_matches(" kB").parse::<usize>().unwrap() >= 3 << 10);
}
