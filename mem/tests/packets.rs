//! Packet operations against a plain vector.

use cxpmd_mem::{Burst, Checksum, Packet, Placement, Pool, PoolConfig, Tso};
use proptest::prelude::*;

fn pool(buffers: usize, buffer_len: usize) -> Pool {
    let mut config = PoolConfig::default();
    (config.buffers, config.buffer_len) = (buffers, buffer_len);
    Pool::new(&config, Placement::ORDINARY).unwrap()
}

#[test]
fn a_packet_is_sixteen_bytes() {
    assert_eq!(size_of::<Packet>(), 16);
}

#[test]
fn a_change_that_does_not_fit_says_by_how_much_and_changes_nothing() {
    let pool = pool(4, 256);
    let mut packet = pool.packet_from(&[7; 200]).unwrap();
    let refusal = packet.append(57).unwrap_err();
    assert_eq!((refusal.wanted, refusal.available), (57, 56));
    assert_eq!(packet.prepend(129).unwrap_err().available, 128);
    assert_eq!(packet.trim_front(201).unwrap_err().available, 200);
    assert_eq!(packet.append(usize::MAX).unwrap_err().available, 56);
    assert_eq!(packet.data(), [7; 200]);
}

#[test]
fn a_packet_trimmed_to_the_very_end_of_its_buffer_goes_back_as_itself() {
    // 128 + 64 bytes is an odd number of cache lines already.
    let pool = pool(2, 64);
    let (mut first, mut second) =
        (pool.packet_from(&[1; 64]).unwrap(), pool.packet_from(&[2; 64]).unwrap());
    first.trim_front(64).unwrap();
    second.trim_front(64).unwrap();
    assert_eq!((first.headroom(), first.tailroom()), (192, 0));
    drop((first, second));
    let (first, second) = (pool.alloc().unwrap(), pool.alloc().unwrap());
    assert_ne!(first.data().as_ptr(), second.data().as_ptr());
}

#[test]
fn a_copy_keeps_requests_and_a_reused_buffer_forgets_them() {
    let (small, large) = (pool(8, 64), pool(1, 2048));
    let mut packet = small.packet_from(&[9; 300]).unwrap();
    let tso = Tso { header_len: 54, mss: 100 };
    packet.request_vlan(5);
    packet.request_tso(tso);
    let copy = large.copy(&packet).unwrap();
    assert_eq!((packet.segments().count(), copy.segments().count()), (5, 1));
    assert_eq!((copy.requested_vlan(), copy.requested_tso()), (Some(5), Some(tso)));
    assert_eq!(copy.data(), [9; 300]);
    drop(copy);

    let mut reused = large.alloc().unwrap();
    reused.request_vlan(6);
    assert_eq!((reused.requested_tso(), reused.vlan(), reused.mark()), (None, None, None));
    assert_eq!((reused.ip_checksum(), reused.timestamp()), (Checksum::Unknown, None));
}

#[test]
fn trimming_past_the_first_segment_frees_it_and_keeps_the_requests() {
    let pool = pool(4, 64);
    let bytes: Vec<u8> = (0..200).collect();
    let mut packet = pool.packet_from(&bytes).unwrap();
    packet.request_vlan(5);
    assert_eq!(packet.trim_front(201).unwrap_err().available, 200);
    packet.trim_front(130).unwrap();
    assert_eq!((packet.data(), pool.available()), (&bytes[130..192], 2));
    assert_eq!((packet.requested_vlan(), packet.len()), (Some(5), 70));
}

#[test]
fn reading_copies_only_what_lies_in_two_segments() {
    let bytes: Vec<u8> = (0..200).collect();
    let (packet, mut scratch) = (pool(4, 64).packet_from(&bytes).unwrap(), [0; 8]);
    assert_eq!(packet.read(64, &mut scratch), Some(&bytes[64..72]));
    assert_eq!(scratch, [0; 8]);
    assert_eq!(packet.read(60, &mut scratch), Some(&bytes[60..68]));
    assert_eq!(packet.read(193, &mut scratch), None);
    assert_eq!(packet.read(usize::MAX, &mut scratch), None);
}

#[test]
fn a_copy_that_runs_out_of_buffers_keeps_none() {
    let pool = pool(3, 64);
    assert!(pool.packet_from(&[0; 193]).is_none());
    assert_eq!(pool.available(), 3);
}

#[test]
fn a_very_long_chain_drops_without_recursion() {
    let pool = pool(200_000, 64);
    let packet = pool.packet_from(&vec![1; 200_000 * 64]).unwrap();
    assert_eq!(pool.available(), 0);
    drop(packet);
    assert_eq!(pool.available(), 200_000);
}

#[test]
fn a_burst_keeps_its_capacity_and_frees_mixed_packets_to_their_own_pools() {
    let (first, second) = (pool(256, 64), pool(256, 64));
    let mut burst = Burst::new(40);
    burst.push(second.packet_from(&[0; 100]).unwrap()).unwrap();
    assert_eq!(first.alloc_burst(&mut burst, 65), 0);
    assert_eq!(first.alloc_burst(&mut burst, 64), 39);
    assert!(burst.push(second.alloc().unwrap()).is_err());
    burst[35].prepend(4).unwrap();
    assert_eq!((first.available(), second.available()), (217, 254));
    burst.clear();
    assert_eq!((first.available(), second.available()), (256, 256));
    let all: Vec<Packet> = std::iter::from_fn(|| first.alloc()).collect();
    assert!(all.len() == 256 && all.iter().all(|packet| packet.headroom() == 128));
}

#[derive(Clone, Debug)]
enum Change {
    Prepend(Vec<u8>),
    Append(Vec<u8>),
    Chain(Vec<u8>),
    TrimFront(usize),
    Truncate(usize),
}

fn change() -> impl Strategy<Value = Change> {
    let bytes = |most| prop::collection::vec(any::<u8>(), 0..most);
    prop_oneof![
        bytes(150).prop_map(Change::Prepend),
        bytes(150).prop_map(Change::Append),
        bytes(400).prop_map(Change::Chain),
        (0..150usize).prop_map(Change::TrimFront),
        (0..900usize).prop_map(Change::Truncate),
    ]
}

proptest! {
    #[test]
    fn any_series_of_changes_gives_what_a_vector_gives(changes in prop::collection::vec(change(), 0..30)) {
        let pool = pool(200, 128);
        let (mut packet, mut expected) = (pool.alloc().unwrap(), Vec::new());
        for change in changes {
            match change {
                Change::Prepend(bytes) => if let Ok(room) = packet.prepend(bytes.len()) {
                    room.copy_from_slice(&bytes);
                    expected.splice(..0, bytes);
                },
                Change::Append(bytes) => if let Ok(room) = packet.append(bytes.len()) {
                    room.copy_from_slice(&bytes);
                    expected.extend(bytes);
                },
                Change::Chain(bytes) => {
                    packet.chain(pool.packet_from(&bytes).unwrap());
                    expected.extend(bytes);
                }
                Change::TrimFront(len) => if packet.trim_front(len).is_ok() {
                    expected.drain(..len);
                },
                Change::Truncate(len) => {
                    packet.truncate(len);
                    expected.truncate(len);
                }
            }
            prop_assert_eq!((packet.len(), &packet.to_vec()), (expected.len(), &expected));
            prop_assert_eq!(pool.available(), 200 - packet.segments().count());
        }
        drop(packet);
        prop_assert_eq!(pool.available(), 200);
    }
}
