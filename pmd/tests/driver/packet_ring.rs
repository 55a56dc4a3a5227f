//! Rings that hand packets between threads.

use std::collections::VecDeque;
use std::thread;

use cxpmd::error::ErrorKind;
use cxpmd::{Burst, Error, Packet, Pool, PoolConfig, RingClosed, packet_ring};
use cxpmd_testkit::driver::rig::{self, refusal};
use fastrand::Rng;

fn pool() -> Pool {
    rig::pool(&rig::open(&rig::spec("")).0, 1024, 64)
}

fn numbered(pool: &Pool, serial: u32) -> Packet {
    pool.packet_from(&serial.to_be_bytes()).unwrap()
}

fn serial(packet: &Packet) -> u32 {
    u32::from_be_bytes(packet.data().try_into().unwrap())
}

#[test]
fn a_ring_moves_what_fits_in_order_and_leaves_the_rest() {
    let pool = pool();
    for seed in 0..50 {
        let mut random = Rng::with_seed(seed);
        let [capacity, offered, taken] = [70, 40, 40].map(|most| random.usize(1..most));
        let (mut producer, mut consumer) = packet_ring(capacity).unwrap();
        let (mut input, mut output) = (Burst::new(offered), Burst::new(taken));
        let [mut before, mut inside, mut after] = [(); 3].map(|()| VecDeque::new());
        let mut serials = 0..;
        for _ in 0..300 {
            match random.u8(..4) {
                0 => {
                    let new: Vec<_> =
                        serials.by_ref().take(random.usize(..=input.room())).collect();
                    input.fill_from(new.iter().map(|&serial| numbered(&pool, serial)));
                    before.extend(new);
                }
                1 => {
                    let count = before.len().min(capacity - inside.len());
                    assert_eq!(producer.enqueue_burst(&mut input), Ok(count), "seed {seed}");
                    inside.extend(before.drain(..count));
                }
                2 => {
                    let count = inside.len().min(taken - after.len());
                    assert_eq!(consumer.dequeue_burst(&mut output), Ok(count), "seed {seed}");
                    after.extend(inside.drain(..count));
                }
                _ => {
                    let count = random.usize(..50);
                    let expected = after.drain(..count.min(after.len()));
                    assert!(output.drain_front(count).map(|it| serial(&it)).eq(expected));
                }
            }
            assert!(input.iter().map(serial).eq(before.iter().copied()), "seed {seed}");
            assert!(output.iter().map(serial).eq(after.iter().copied()), "seed {seed}");
            let held = inside.len();
            assert_eq!((consumer.waiting(), producer.room()), (held, capacity - held));
            assert_eq!(pool.available(), pool.capacity() - before.len() - held - after.len());
        }
    }
    assert_eq!(pool.available(), pool.capacity());
}

#[test]
fn filling_a_burst_takes_no_packet_that_does_not_fit() {
    let (pool, mut burst) = (pool(), Burst::new(3));
    let mut packets = (0..5).map(|serial| numbered(&pool, serial));
    assert_eq!([burst.fill_from(&mut packets), burst.fill_from(&mut packets)], [3, 0]);
    assert!(burst.drain().chain(packets).map(|packet| serial(&packet)).eq(0..5));
}

#[test]
fn the_consumer_gets_every_packet_of_a_producer_that_ends_on_another_thread() {
    let pool = pool();
    for total in 0..200 {
        let (mut producer, mut consumer) = packet_ring(16).unwrap();
        let theirs = pool.clone();
        let producing = thread::spawn(move || {
            let mut packets = (0..total).map(|serial| numbered(&theirs, serial));
            let mut burst = Burst::new(7);
            while burst.fill_from(&mut packets) > 0 || !burst.is_empty() {
                if producer.enqueue_burst(&mut burst).unwrap() == 0 {
                    thread::yield_now();
                }
            }
        });
        let (mut burst, mut arrived) = (Burst::new(5), Vec::new());
        while let Ok(count) = consumer.dequeue_burst(&mut burst) {
            arrived.extend(burst.drain().map(|packet| serial(&packet)));
            if count == 0 {
                thread::yield_now();
            }
        }
        producing.join().unwrap();
        assert!(arrived.into_iter().eq(0..total));
    }
}

#[test]
fn a_full_burst_is_not_told_that_a_ring_with_packets_has_closed() {
    let (pool, mut burst) = (pool(), Burst::new(2));
    let (mut producer, mut consumer) = packet_ring(8).unwrap();
    for _ in 0..2 {
        pool.alloc_burst(&mut burst, 60);
        producer.enqueue_burst(&mut burst).unwrap();
    }
    drop(producer);
    assert_eq!([(); 2].map(|()| consumer.dequeue_burst(&mut burst)), [Ok(2), Ok(0)]);
    burst.clear();
    assert_eq!([(); 2].map(|()| consumer.dequeue_burst(&mut burst)), [Ok(2), Err(RingClosed)]);
}

#[test]
fn dropping_the_consumer_frees_the_packets_and_the_producer_keeps_its_own() {
    let (pool, mut burst) = (pool(), Burst::new(30));
    let (mut producer, consumer) = packet_ring(20).unwrap();
    pool.alloc_burst(&mut burst, 60);
    assert_eq!(producer.enqueue_burst(&mut burst), Ok(20));
    drop(consumer);
    assert_eq!((producer.enqueue_burst(&mut burst), burst.len()), (Err(RingClosed), 10));
    assert_eq!(pool.available(), pool.capacity() - 10);
    assert_eq!(Error::from(RingClosed).kind(), ErrorKind::InvalidState);
}

#[test]
fn a_ring_of_an_impossible_size_is_refused() {
    for capacity in [0, PoolConfig::MAX_BUFFERS + 1, usize::MAX] {
        assert!(refusal(packet_ring(capacity)).ends_with(&format!("packets, not {capacity}")));
    }
}
