//! Filters, RSS, and what a received packet says about itself.

use std::collections::HashSet;
use std::net::SocketAddr;

use cxpmd::{Checksum, MacAddress, Packet, Rss, RssFields};
use cxpmd_testkit::bytes::padded;
use cxpmd_testkit::driver::frames::{
    self, IPV4_CHECKSUM_AT, Transport, UDP_CHECKSUM_AT, addressed, tagged, udp,
};
use cxpmd_testkit::driver::rig::{MAC, PROFILES, Rig};
use cxpmd_testkit::reference;

const OTHER: MacAddress = MacAddress([2, 0, 0, 0, 0, 2]);
const GROUP: MacAddress = MacAddress([1, 0, 0x5e, 0, 0, 1]);

fn one_for_each_destination() -> [Vec<u8>; 4] {
    [MAC, MacAddress::BROADCAST, GROUP, OTHER].map(|destination| addressed(udp(64, 1), destination))
}

#[test]
fn the_filter_takes_own_and_broadcast_frames_then_multicast_then_all() {
    let frames = one_for_each_destination();
    for profile in ["cx6dx", "cx4lx"] {
        let mut rig = Rig::new(&format!("profile={profile}"), |_| {});
        assert_eq!(rig.received_bytes(&frames), frames[..2]);
        rig.port.set_all_multicast(true).unwrap();
        assert_eq!(rig.received_bytes(&frames), frames[..3]);
        rig.port.set_promiscuous(true).unwrap();
        assert_eq!(rig.received_bytes(&frames), frames);
        rig.port.set_promiscuous(false).unwrap();
        rig.port.set_all_multicast(false).unwrap();
        assert_eq!(rig.received_bytes(&frames), frames[..2]);
        rig.close();
    }
}

#[test]
fn an_untrusted_vf_gets_only_its_own_frames_whatever_it_asks() {
    let frames = one_for_each_destination();
    let mut rig = Rig::new("profile=vf", |config| config.promiscuous = true);
    assert_eq!(rig.received_bytes(&frames), frames[..2]);
    assert_eq!(rig.port.stats().unwrap().drops.total(), 0);
    rig.close();
}

#[test]
fn each_lost_frame_is_counted_under_its_cause() {
    let mut rig = Rig::new("", |_| {});
    let mut frames = vec![udp(1519, 0), addressed(udp(64, 0), GROUP), tagged(udp(1514, 0), 5)];
    frames.extend((0..130).map(|serial| udp(64, serial)));
    assert_eq!(rig.received_bytes(&frames), frames[2..130]);
    let stats = rig.port.stats().unwrap();
    assert_eq!(
        (stats.drops.too_long, stats.drops.no_rule, stats.drops.ring_full),
        (Some(1), Some(1), 3)
    );
    assert_eq!((stats.rx().packets, stats.rx().bytes), (128, 1518 + 127 * 64));
    rig.close();
}

fn hashes(rig: &mut Rig, source: SocketAddr, target: SocketAddr) -> [u32; 3] {
    [Transport::Tcp, Transport::Udp, Transport::Icmp].map(|transport| {
        let queues = rig.receive(&[frames::between(source, target, transport, &[0; 20])]);
        let queue = queues.iter().position(|packets| !packets.is_empty()).unwrap();
        let hash = queues[queue][0].rss_hash();
        assert_eq!(queue, hash as usize % queues.len());
        hash
    })
}

#[test]
fn rss_hashes_ports_only_for_the_protocols_asked() {
    let (source, target) =
        ("66.9.149.187:2794".parse().unwrap(), "161.142.100.80:1766".parse().unwrap());
    let (with_ports, without) = (0x51cc_c178, 0x323e_8fc2);
    for profile in PROFILES {
        let mut rig = Rig::new(&format!("profile={profile}"), |config| config.rx_queues = 4);
        assert_eq!(hashes(&mut rig, source, target), [with_ports, with_ports, without]);
        rig.close();
    }
    let mut rig =
        Rig::new("", |config| config.rss.as_mut().unwrap().fields = RssFields::IP | RssFields::TCP);
    assert_eq!(hashes(&mut rig, source, target), [with_ports, without, without]);
    let mut rig = Rig::new("", |config| (config.rx_queues, config.rss) = (2, None));
    assert_eq!(hashes(&mut rig, source, target), [0; 3]);
}

#[test]
#[ignore = "needs toeplitz.json under CXPMD_REFERENCE_DATA"]
fn rss_gives_every_hash_of_the_reference_vectors() {
    let suite = reference::json("silicon/toeplitz.json");
    assert_eq!(suite["key_hex"], Rss::default().key.map(|byte| format!("{byte:02x}")).concat());
    let vectors = suite["vectors"].as_array().unwrap();
    assert_eq!(vectors.len(), 8);
    let mut rig = Rig::new("", |config| config.rx_queues = 8);
    for vector in vectors {
        let text = |key: &str| vector[key].as_str().unwrap();
        let end = |side| {
            let port = vector[format!("{side}_port")].as_u64().unwrap() as u16;
            SocketAddr::new(text(&format!("{side}_ip")).parse().unwrap(), port)
        };
        let hash = |key| u32::from_str_radix(&text(key)[2..], 16).unwrap();
        let expected = [hash("hash_l3l4"), hash("hash_l3l4"), hash("hash_l3")];
        assert_eq!(hashes(&mut rig, end("src"), end("dst")), expected);
    }
}

#[test]
fn flows_spread_over_any_number_of_queues_and_each_keeps_to_one() {
    let mut rig = Rig::new("", |config| config.rx_queues = 3);
    let frames: Vec<_> = (0..200).map(|serial| udp(64, serial % 100)).collect();
    let flows =
        |packets: &Vec<Packet>| packets.iter().map(Packet::to_vec).collect::<HashSet<_>>().len();
    let flows: Vec<_> = rig.receive(&frames).iter().map(flows).collect();
    assert!(flows.iter().all(|&count| count > 20), "{flows:?}");
    assert_eq!(flows.iter().sum::<usize>(), 100);
    rig.close();
}

#[test]
fn checksum_verdicts_are_the_same_on_every_path() {
    use Checksum::{Bad, Good, Unknown};
    let spoiled = |at: usize| {
        let mut frame = udp(80, 7);
        frame[at] ^= 1;
        frame
    };
    let six = frames::between(
        "[fd00::1]:1".parse().unwrap(),
        "[fd00::2]:2".parse().unwrap(),
        Transport::Tcp,
        &[],
    );
    let not_ip = padded([&MAC.0[..], &frames::SENDER, &[0x88, 0xb5]].concat());
    let frames = [udp(80, 7), spoiled(IPV4_CHECKSUM_AT), spoiled(UDP_CHECKSUM_AT), six, not_ip];
    for (vector, timestamps) in [(true, false), (false, false), (true, true)] {
        let mut rig =
            Rig::new("", |config| (config.vector, config.timestamps) = (vector, timestamps));
        let packets = rig.receive(&frames).remove(0);
        let ip: Vec<_> = packets.iter().map(Packet::ip_checksum).collect();
        assert_eq!(ip, [Good, Bad, Good, Unknown, Unknown]);
        let transport = [0, 2, 3, 4].map(|index| packets[index].l4_checksum());
        assert_eq!(transport, [Good, Bad, Good, Unknown]);
    }
}

#[test]
fn a_stripped_tag_and_the_time_of_arrival_travel_with_the_packet() {
    let mut rig = Rig::new("", |config| (config.strip_vlan, config.timestamps) = (true, true));
    let first = rig.receive(&[tagged(udp(100, 1), 0xa005)]).remove(0).remove(0);
    let second = rig.receive(&[udp(100, 2)]).remove(0).remove(0);
    assert_eq!((first.vlan(), first.to_vec()), (Some(0xa005), udp(100, 1)));
    assert_eq!((second.vlan(), second.mark()), (None, None));
    assert!(first.timestamp().unwrap() < second.timestamp().unwrap());
    drop((first, second));
    rig.close();
}

#[test]
fn long_frames_arrive_as_chains_and_leave_whole() {
    for profile in ["cx6dx", "cx4lx"] {
        let options = format!("profile={profile}");
        let mut rig =
            Rig::with_buffers(&options, 2048, 2048, |c| (c.mtu, c.scatter) = (9000, true));
        let frames = [60, 2048, 2049, 4096, 9014].map(|len| udp(len, len as u32));
        for _ in 0..60 {
            let packets = rig.receive(&frames).remove(0);
            let segments: Vec<_> = packets.iter().map(|packet| packet.segments().count()).collect();
            assert_eq!(segments, [1, 1, 2, 2, 5]);
            assert_eq!(rig.send(packets), frames);
        }
        rig.close();
    }
}

#[test]
fn a_pool_that_ran_dry_is_counted_and_the_queue_goes_on_when_buffers_return() {
    let mut rig = Rig::with_buffers("", 150, 2048, |_| {});
    let frames: Vec<_> = (0..100).map(|serial| udp(64, serial)).collect();
    let held = [rig.receive(&frames), rig.receive(&frames)];
    assert_eq!([held[0][0].len(), held[1][0].len()], [100, 50]);
    assert_eq!(rig.port.stats().unwrap().drops.pool_empty, 50);
    assert!(rig.rx[0].stats().pool_empty > 0);
    drop(held);
    rig.receive(&[]);
    assert_eq!(rig.received_bytes(&frames), frames);
    rig.close();
}
