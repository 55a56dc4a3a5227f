//! Shared packets and their clones.

use cxpmd_mem::{Burst, Packet, Placement, Pool, PoolConfig, SharedPacket, Tso};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

fn pool(buffers: usize, buffer_len: usize) -> Pool {
    let mut config = PoolConfig::default();
    (config.buffers, config.buffer_len) = (buffers, buffer_len);
    Pool::new(&config, Placement::ORDINARY).unwrap()
}

fn counting(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

fn bytes_of(shared: &SharedPacket) -> Vec<u8> {
    shared.segments().collect::<Vec<_>>().concat()
}

#[test]
fn a_clone_takes_one_buffer_at_any_length_and_points_to_the_original_bytes() {
    let pool = pool(200, 64);
    for len in [1, 64, 9000] {
        let packet = pool.packet_from(&counting(len)).unwrap();
        let places: Vec<_> = packet.segments().map(<[u8]>::as_ptr_range).collect();
        let (shared, free) = (packet.share(), pool.available());
        let clone = pool.attach(shared.clone()).unwrap();
        assert_eq!((pool.available(), clone.len(), clone.data().len()), (free - 1, len, 0));
        assert!(clone.segments().skip(1).map(<[u8]>::as_ptr_range).eq(places));
        drop(shared);
        assert_eq!((pool.available(), clone.to_vec()), (free - 1, counting(len)));
        drop(clone);
        assert_eq!(pool.available(), 200);
    }
}

#[test]
fn no_method_of_a_clone_reaches_the_shared_bytes() {
    let pool = pool(8, 256);
    let shared = pool.packet_from(&counting(100)).unwrap().share();
    let mut clone = pool.attach(shared.clone()).unwrap();
    assert!(clone.next_mut().is_none() && clone.unchain().is_none() && clone.data_mut().is_empty());
    assert_eq!((clone.tailroom(), clone.append(1).unwrap_err().available), (0, 0));
    clone.pull_up(20).unwrap().fill(0xff);
    clone.prepend(4).unwrap().fill(0xee);
    assert_eq!(clone.to_vec(), [&[0xee; 4], &[0xff; 20][..], &counting(100)[20..]].concat());
    assert_eq!(bytes_of(&shared), counting(100));
}

#[test]
fn requests_pass_to_a_clone_of_the_whole_and_are_then_its_own() {
    let (pool, tso) = (pool(8, 256), Tso { header_len: 54, mss: 100 });
    let mut packet = pool.packet_from(&counting(100)).unwrap();
    packet.request_vlan(5);
    packet.request_tso(tso);
    let shared = packet.share();
    let mut whole = pool.attach(shared.slice(..).unwrap()).unwrap();
    assert_eq!((whole.requested_vlan(), whole.requested_tso()), (Some(5), Some(tso)));
    whole.request_vlan(6);
    assert_eq!(shared.original().requested_vlan(), Some(5));
    let part = pool.attach(shared.slice(1..).unwrap()).unwrap();
    assert_eq!((part.requested_vlan(), part.requested_tso()), (None, None));
}

#[test]
fn an_empty_pool_hands_the_bytes_back() {
    let pool = pool(1, 64);
    let shared = pool.packet_from(&[3; 10]).unwrap().share();
    assert_eq!(bytes_of(&pool.attach(shared).unwrap_err()), [3; 10]);
    assert_eq!(pool.available(), 1);
}

#[test]
fn a_range_out_of_bounds_gives_no_slice() {
    let shared = pool(1, 64).packet_from(&[3; 10]).unwrap().share();
    let (five, four) = (5, 4);
    assert!(shared.slice(..11).is_none() && shared.slice(five..four).is_none());
    assert!(shared.slice(..=usize::MAX).is_none() && shared.slice(10..).unwrap().is_empty());
}

#[test]
fn clones_of_clones_are_read_and_dropped_without_recursion() {
    let pool = pool(100_001, 64);
    let mut packet = pool.packet_from(&[7; 60]).unwrap();
    for _ in 0..100_000 {
        packet = pool.attach(packet.share()).unwrap();
    }
    assert_eq!((pool.available(), packet.to_vec()), (0, vec![7; 60]));
    drop(packet);
    assert_eq!(pool.available(), 100_001);
}

#[test]
fn clones_outlive_their_pools_and_are_dropped_on_any_thread() {
    let (payloads, headers) = (pool(64, 64), pool(256, 64));
    let mut bursts = [(); 4].map(|()| Burst::new(32));
    for _ in 0..32 {
        let shared = payloads.packet_from(&counting(100)).unwrap().share();
        for burst in &mut bursts {
            burst.push(headers.attach(shared.clone()).unwrap()).unwrap();
        }
    }
    drop(headers);
    let threads = bursts.map(|mut burst| {
        std::thread::spawn(move || {
            assert!(burst.iter().all(|clone| clone.to_vec() == counting(100)));
            burst.clear();
        })
    });
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(payloads.available(), 64);
}

/// Each acts on one of the packets that are held. An `Index` is a place within it, or just past it.
#[derive(Clone, Debug)]
enum Change {
    New(usize),
    /// Puts two clones in its place: of all of it, and of a range.
    Clone(Index, Index),
    Split(Index),
    Prepend(usize),
    Append(usize),
    PullUp(Index),
    TrimFront(Index),
    Truncate(Index),
    ChainAnother,
    Copy,
    Drop,
}

fn change() -> impl Strategy<Value = Change> {
    prop_oneof![
        (0..400usize).prop_map(Change::New),
        any::<(Index, Index)>().prop_map(|(one, other)| Change::Clone(one, other)),
        any::<Index>().prop_map(Change::Split),
        (0..100usize).prop_map(Change::Prepend),
        (0..100usize).prop_map(Change::Append),
        any::<Index>().prop_map(Change::PullUp),
        any::<Index>().prop_map(Change::TrimFront),
        any::<Index>().prop_map(Change::Truncate),
        Just(Change::ChainAnother),
        Just(Change::Copy),
        Just(Change::Drop),
    ]
}

/// Applies `change` to a packet and to the vector that stands for it, and holds what results.
fn apply(
    change: Change,
    (mut packet, mut bytes): (Packet, Vec<u8>),
    held: &mut Vec<(Packet, Vec<u8>)>,
    pool: &Pool,
    fill: u8,
) {
    let within = |index: Index| index.index(bytes.len() + 1);
    match change {
        Change::New(len) => held.push((pool.packet_from(&counting(len)).unwrap(), counting(len))),
        Change::Clone(one, other) => {
            let range = within(one).min(within(other))..within(one).max(within(other));
            let shared = packet.share();
            let part = pool.attach(shared.slice(range.clone()).unwrap()).unwrap();
            held.push((part, bytes[range].to_vec()));
            packet = pool.attach(shared).unwrap();
        }
        Change::Split(at) => {
            let (at, mut rest) = (within(at), packet.share());
            held.push((pool.attach(rest.split_to(at)).unwrap(), bytes.drain(..at).collect()));
            packet = pool.attach(rest).unwrap();
        }
        Change::Prepend(len) => {
            if packet.prepend(len).map(|room| room.fill(fill)).is_ok() {
                bytes.splice(..0, vec![fill; len]);
            }
        }
        Change::Append(len) => {
            let fits = len <= packet.tailroom();
            assert_eq!(packet.append(len).map(|room| room.fill(fill)).is_ok(), fits);
            bytes.extend(vec![fill; len * usize::from(fits)]);
        }
        Change::PullUp(len) => {
            let len = within(len);
            if let Ok(start) = packet.pull_up(len) {
                assert_eq!(start, &bytes[..len]);
                start.fill(fill);
                bytes[..len].fill(fill);
            }
        }
        Change::TrimFront(len) => {
            let len = within(len);
            packet.trim_front(len).unwrap();
            bytes.drain(..len);
        }
        Change::Truncate(len) => {
            let len = within(len);
            packet.truncate(len);
            bytes.truncate(len);
        }
        Change::ChainAnother => {
            if let Some((tail, more)) = held.pop() {
                packet.chain(tail);
                bytes.extend(more);
            }
        }
        Change::Copy => packet = pool.copy(&packet).unwrap(),
        Change::Drop => return,
    }
    held.push((packet, bytes));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(3), ..Default::default() })]

    #[test]
    fn packets_that_share_bytes_change_as_separate_vectors_do(
        steps in prop::collection::vec((change(), any::<Index>(), any::<(Index, Index)>()), 0..60),
    ) {
        let (pool, mut held) = (pool(1024, 128), Vec::new());
        for (fill, (change, which, (offset, len))) in (0..).zip(steps) {
            let chosen = match held.len() {
                0 => (pool.packet_from(&counting(300)).unwrap(), counting(300)),
                count => held.swap_remove(which.index(count)),
            };
            apply(change, chosen, &mut held, &pool, fill);
            for (packet, bytes) in &held {
                prop_assert_eq!((packet.len(), &packet.to_vec()), (bytes.len(), bytes));
                let (offset, len) = (offset.index(bytes.len() + 2), len.index(150));
                let mut scratch = vec![0; len];
                prop_assert_eq!(packet.read(offset, &mut scratch), bytes.get(offset..offset + len));
            }
        }
        let mut burst = Burst::new(held.len());
        held.into_iter().for_each(|(packet, _)| burst.push(packet).unwrap());
        burst.clear();
        prop_assert_eq!(pool.available(), 1024);
    }
}
