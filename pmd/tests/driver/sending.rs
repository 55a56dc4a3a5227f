//! What leaves for each kind of packet, on cards with and without multi-packet WQEs.

use cxpmd::{Burst, Packet, Pool, Tso};
use cxpmd_testkit::bytes::padded;
use cxpmd_testkit::driver::frames::{IPV4_CHECKSUM_AT, UDP_CHECKSUM_AT, tagged, udp};
use cxpmd_testkit::driver::rig::{self, PROFILES, Rig};

fn on_both_kinds(test: impl Fn(&mut Rig)) {
    for profile in ["cx6dx", "cx4lx"] {
        let mut rig = Rig::new(&format!("profile={profile}"), |_| {});
        test(&mut rig);
        rig.close();
    }
}

fn packets(pool: &Pool, frames: &[Vec<u8>]) -> Vec<Packet> {
    frames.iter().map(|frame| pool.packet_from(frame).unwrap()).collect()
}

fn in_pieces(pool: &Pool, frame: &[u8], piece_len: usize) -> Packet {
    let mut chain = pool.alloc().unwrap();
    frame.chunks(piece_len).for_each(|piece| chain.chain(pool.packet_from(piece).unwrap()));
    chain
}

#[test]
fn every_length_from_a_bare_header_up_leaves_as_it_was_but_padded() {
    let mut frames: Vec<_> = (14..=1518).map(|len| udp(1518, len as u32)[..len].to_vec()).collect();
    frames.extend((18..40).map(|len| tagged(tagged(udp(64, 1), 1), 2)[..len].to_vec()));
    let expected: Vec<_> = frames.iter().cloned().map(padded).collect();
    for profile in PROFILES {
        let mut rig = Rig::new(&format!("profile={profile}"), |_| {});
        assert!(rig.send(packets(&rig.pool, &frames)) == expected, "{profile}");
        rig.close();
    }
}

#[test]
fn a_burst_costs_one_wqe_one_doorbell_and_one_completion() {
    let mut rig = Rig::new("", |_| {});
    let frames: Vec<_> = (0..32).map(|serial| udp(64, serial)).collect();
    assert_eq!(rig.send(packets(&rig.pool, &frames)), frames);
    let stats = rig.model.stats();
    assert_eq!((stats.wqes_multi_packet, stats.doorbells, stats.cqes), (1, 1, 1));
    assert_eq!((stats.wqes_send, stats.wqes_nop, stats.pointer_segments), (0, 0, 32));
}

#[test]
fn a_full_ring_leaves_the_rest_of_the_burst_in_order() {
    on_both_kinds(|rig| {
        let frames: Vec<_> = (0..200).map(|serial| udp(64, serial)).collect();
        let mut burst = Burst::new(200);
        packets(&rig.pool, &frames).into_iter().for_each(|packet| burst.push(packet).unwrap());
        assert_eq!(rig.tx[0].tx_burst(&mut burst).unwrap(), 128);
        assert_eq!(rig.tx[0].tx_burst(&mut burst).unwrap(), 0);
        assert_eq!((burst.len(), burst[0].data()), (72, &frames[128][..]));
        assert_eq!(rig.send(burst.drain().collect()), frames);
    });
}

#[test]
fn packets_that_cannot_be_sent_are_counted_by_cause_and_stop_nothing() {
    on_both_kinds(|rig| {
        let frames =
            [udp(64, 1), vec![], vec![1; 13], udp(1519, 2), udp(1518, 3), udp(200, 4), udp(64, 5)];
        let mut all = packets(&rig.pool, &frames);
        all[4].request_vlan(1);
        all[5].request_tso(Tso { header_len: 54, mss: 0 });
        assert_eq!(rig.send(all), [udp(64, 1), udp(64, 5)]);
        let stats = rig.tx[0].stats();
        assert_eq!((stats.too_short, stats.too_long, stats.bad_offload), (2, 2, 1));
        assert_eq!((stats.packets, stats.bytes, stats.dropped()), (2, 128, 5));
    });
}

#[test]
fn the_card_fills_in_just_the_checksums_asked_for() {
    on_both_kinds(|rig| {
        let frame = |ip: bool, l4: bool| {
            let mut frame = udp(100, 3);
            for (_, at) in [(ip, IPV4_CHECKSUM_AT), (l4, UDP_CHECKSUM_AT)]
                .into_iter()
                .filter(|(kept, _)| !kept)
            {
                frame[at..at + 2].fill(0);
            }
            frame
        };
        let requests = [(true, true), (true, true), (false, false), (true, false), (false, true)];
        let ask = |(ip, l4)| {
            let mut packet = rig.pool.packet_from(&frame(false, false)).unwrap();
            if ip {
                packet.request_ip_checksum();
            }
            if l4 {
                packet.request_l4_checksum();
            }
            packet
        };
        let all = requests.map(ask).into();
        assert_eq!(rig.send(all), requests.map(|(ip, l4)| frame(ip, l4)));
    });
}

#[test]
fn a_tag_is_inserted_after_the_addresses() {
    on_both_kinds(|rig| {
        let frames = [udp(1514, 1), udp(64, 2)[..14].to_vec(), tagged(udp(64, 3), 9)];
        let mut all = packets(&rig.pool, &frames);
        all.iter_mut().for_each(|packet| packet.request_vlan(0x2007));
        assert_eq!(rig.send(all), frames.map(|frame| padded(tagged(frame, 0x2007))));
    });
}

#[test]
fn chains_leave_whole_however_they_are_cut_and_too_long_a_one_is_compacted() {
    on_both_kinds(|rig| {
        let frame = tagged(tagged(udp(400, 1), 1), 2);
        for (piece_len, copies) in [(400, 0), (17, 0), (8, 0), (5, 1)] {
            let chains = (0..20).map(|_| in_pieces(&rig.pool, &frame, piece_len)).collect();
            assert_eq!(rig.send(chains), vec![frame.clone(); 20]);
            assert_eq!(rig.tx[0].stats().copied, copies * 20);
        }
    });
}

/// An empty first segment sends a chain down the general path.
#[test]
fn plain_chains_leave_and_are_refused_as_on_the_general_path() {
    let frames = [udp(400, 1), udp(1518, 2), udp(1519, 3), udp(64, 4)[..13].to_vec(), udp(200, 5)];
    let outcome = |is_general: bool| {
        let mut rig = Rig::new("", |_| {});
        let mut sent = Vec::new();
        for piece_len in [7, 26, 27, 150].repeat(10) {
            let chain = |frame: &Vec<u8>| {
                let mut chain = in_pieces(&rig.pool, frame, piece_len);
                chain = if is_general { chain } else { chain.unchain().unwrap() };
                chain.request_ip_checksum();
                chain
            };
            sent.extend(rig.send(frames.iter().map(chain).collect()));
        }
        let counts = (rig.tx[0].stats(), rig.model.stats().pointer_segments);
        rig.close();
        (sent, counts)
    };
    let (short, general) = (outcome(false), outcome(true));
    assert_eq!(
        short.0,
        [0, 1, 4].repeat(40).into_iter().map(|at| frames[at].clone()).collect::<Vec<_>>()
    );
    assert_eq!(short, general);
}

#[test]
fn headroom_and_trimming_change_what_leaves() {
    on_both_kinds(|rig| {
        let inner = udp(100, 1);
        let mut all = rig.receive(&vec![inner.clone(); 8]).remove(0);
        all[2].prepend(50).unwrap().copy_from_slice(&udp(150, 2)[..50]);
        all[5].trim_front(20).unwrap();
        let mut expected = vec![inner.clone(); 8];
        (expected[2], expected[5]) = ([&udp(150, 2)[..50], &inner].concat(), inner[20..].to_vec());
        assert_eq!(rig.send(all), expected);
    });
}

#[test]
fn packets_of_another_device_are_copied_until_their_pool_is_added() {
    let (other_device, ..) = rig::open(&rig::spec(""));
    on_both_kinds(|rig| {
        let other = rig::pool(&other_device, 64, 2048);
        let frames: Vec<_> = (0..30).map(|serial| udp(90, serial)).collect();
        let mixed = |rig: &Rig| {
            let pools = [&other, &other, &rig.pool].into_iter().cycle();
            frames.iter().zip(pools).map(|(frame, pool)| pool.packet_from(frame).unwrap()).collect()
        };
        assert_eq!(rig.send(mixed(rig)), frames);
        rig.tx[0].add_pool(&other).unwrap();
        assert_eq!(rig.send(mixed(rig)), frames);
        assert_eq!((rig.tx[0].stats().copied, other.available()), (20, 64));
    });
}

#[test]
fn more_queues_than_a_small_bar_has_doorbells_all_send() {
    let mut rig = Rig::new("profile=vf", |config| config.tx_queues = 300);
    let mut burst = Burst::new(1);
    for (serial, queue) in rig.tx.iter_mut().enumerate() {
        burst.push(rig.pool.packet_from(&udp(64, serial as u32)).unwrap()).unwrap();
        assert_eq!(queue.tx_burst(&mut burst).unwrap(), 1);
    }
    rig.finish_sending();
    assert_eq!(rig.probe.take_sent().len(), 300);
    rig.close();
}
