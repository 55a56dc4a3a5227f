//! Bursts against a plain vector, and what another language may know of packets and bursts.

use std::mem::{self, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};

use cxpmd_mem::{Burst, Packet, Placement, Pool, PoolConfig, raw};
use proptest::prelude::*;

const CAPACITY: usize = 12;

fn pool() -> Pool {
    let mut config = PoolConfig::default();
    (config.buffers, config.buffer_len) = (64, 64);
    Pool::new(&config, Placement::ORDINARY).unwrap()
}

fn numbers(packets: &[Packet]) -> Vec<u8> {
    packets.iter().map(|packet| packet.data()[0]).collect()
}

fn counting(pool: &Pool, count: u8) -> Burst {
    let mut burst = Burst::new(CAPACITY);
    burst.fill_from((0..count).map(|number| pool.packet_from(&[number]).unwrap()));
    burst
}

proptest! {
    #[test]
    fn a_burst_holds_what_a_vector_does_and_frees_the_rest(
        steps in prop::collection::vec((0..6, any::<u8>(), 0..16_usize), 0..40),
    ) {
        let pool = pool();
        let (mut burst, mut expected) = (Burst::new(CAPACITY), Vec::new());
        for (step, number, count) in steps {
            let packet = |number| pool.packet_from(&[number]).unwrap();
            match step {
                0 => expected.extend(burst.push(packet(number)).ok().map(|()| number)),
                1 => prop_assert_eq!(burst.pop().map(|it| it.data()[0]), expected.pop()),
                2 => {
                    let more = || (number..=u8::MAX).take(count);
                    expected.extend(more().take(CAPACITY - expected.len()));
                    burst.fill_from(more().map(packet));
                }
                3 => {
                    burst.retain(|it| it.data()[0] % 3 != number % 3);
                    expected.retain(|it| it % 3 != number % 3);
                }
                4 => {
                    // Only some are taken, so the iterator must free the others.
                    let (drain, wanted) = (burst.drain_front(count), usize::from(number % 8));
                    prop_assert_eq!(drain.len(), count.min(expected.len()));
                    let taken: Vec<_> = drain.take(wanted).collect();
                    let front: Vec<_> = expected.drain(..count.min(expected.len())).take(wanted).collect();
                    prop_assert_eq!(numbers(&taken), front);
                }
                _ => {
                    let taken: Vec<_> = burst.drain().collect();
                    prop_assert_eq!(numbers(&taken), mem::take(&mut expected));
                }
            }
            prop_assert_eq!(&numbers(&burst), &expected);
            prop_assert_eq!(pool.available() + expected.len(), pool.capacity());
        }
        drop(burst);
        prop_assert_eq!(pool.available(), pool.capacity());
    }
}

#[test]
fn a_panic_in_retain_leaves_the_packets_that_were_not_judged() {
    let pool = pool();
    let mut burst = counting(&pool, 6);
    let keep_even = |packet: &mut Packet| {
        assert_ne!(packet.data()[0], 3);
        packet.data()[0].is_multiple_of(2)
    };
    catch_unwind(AssertUnwindSafe(|| burst.retain(keep_even))).unwrap_err();
    assert_eq!(numbers(&burst), [0, 2, 3, 4, 5]);
    assert_eq!(pool.available() + 5, pool.capacity());
}

#[test]
fn a_forgotten_drain_frees_no_packet_twice() {
    let pool = pool();
    let mut burst = counting(&pool, 4);
    let mut drain = burst.drain_front(2);
    drop(drain.next());
    mem::forget(drain);
    drop(burst);
    assert_eq!(pool.available() + 3, pool.capacity());
}

#[test]
#[allow(unsafe_code)]
fn a_burst_in_the_callers_array_fills_only_its_own_slots() {
    let pool = pool();
    let mut slots = [const { MaybeUninit::<Packet>::zeroed() }; 4];
    // SAFETY: the array outlives the burst, which has no packets yet and is not dropped.
    let mut burst = unsafe { Burst::from_raw_parts(NonNull::from(&mut slots).cast(), 0, 3) };
    assert_eq!(pool.alloc_burst(&mut burst, 9), 3);
    // SAFETY: the burst has filled three slots, and the last is still zeros.
    let (packets, last) = unsafe {
        let [a, b, c, last] = slots;
        ([a, b, c].map(|it| it.assume_init()), last.as_ptr().cast::<[u8; 16]>().read())
    };
    assert_eq!((packets.map(|packet| packet.len()), last), ([9; 3], [0; 16]));
    assert_eq!(pool.available(), pool.capacity());
}

#[test]
#[allow(unsafe_code)]
fn a_packet_has_its_documented_layout() {
    #[repr(C)]
    struct Fields(u64, u16, u16, u32);

    let (_first, pool) = (pool(), pool());
    let (mut plain, chain) = (pool.packet_from(&[1; 40]).unwrap(), pool.packet_from(&[2; 99]));
    raw::describe(&mut plain, u16::MAX, 0x1234_5678, None);
    plain.trim_front(3).unwrap();
    let clone = pool.attach(pool.packet_from(&[3; 9]).unwrap().share()).unwrap();
    for packet in [plain, chain.unwrap(), clone] {
        // SAFETY: that is the layout which is under test, and it has only integers.
        let Fields(address, len, flags, hash) =
            unsafe { ptr::from_ref(&packet).cast::<Fields>().read() };
        assert_eq!(address & Packet::ADDRESS_MASK, packet.data().as_ptr().addr() as u64);
        assert_eq!((usize::from(len), hash), (packet.data().len(), packet.rss_hash()));
        assert_eq!(flags & Packet::MORE_SEGMENTS == 0, packet.len() == packet.data().len());
    }
}
