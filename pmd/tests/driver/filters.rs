//! Address and VLAN filters, RSS and VLAN stripping, changed on a running port.

use std::net::SocketAddr;

use cxpmd::{MacAddress, Packet, PortConfig, Rss, RssFields};
use cxpmd_testkit::driver::frames::{Transport, addressed, between, tagged, udp};
use cxpmd_testkit::driver::rig::{MAC, Rig, refusal};

fn station(last: u8) -> MacAddress {
    MacAddress([2, 0, 0, 0, 1, last])
}

fn group(last: u8) -> MacAddress {
    MacAddress([1, 0, 0x5e, 0, 0, last])
}

/// The places in `frames` of those that arrive.
fn arriving(rig: &mut Rig, frames: &[Vec<u8>]) -> Vec<usize> {
    let place = |frame: &Vec<u8>| frames.iter().position(|sent| sent == frame).unwrap();
    rig.received_bytes(frames).iter().map(place).collect()
}

fn hash_and_queue(rig: &mut Rig, source: &str, target: &str, transport: Transport) -> (u32, usize) {
    let ends = [source, target].map(|end| end.parse::<SocketAddr>().unwrap());
    let (queue, packet) = rig.receive_one(between(ends[0], ends[1], transport, &[0; 20])).unwrap();
    (packet.rss_hash(), queue)
}

fn change_rss(rig: &mut Rig, change: impl FnOnce(&mut Rss)) {
    rig.port.configure(|config| change(config.rss.as_mut().unwrap())).unwrap();
}

#[test]
fn extra_addresses_come_and_go_one_by_one() {
    let to = [MAC, station(1), station(2), group(1), group(2)];
    let frames = to.map(|destination| addressed(udp(64, 0), destination));
    for profile in ["cx6dx", "cx4lx"] {
        let mut rig = Rig::new(&format!("profile={profile}"), |_| {});
        rig.port.configure(|config| config.addresses.extend(&to[1..4])).unwrap();
        assert_eq!(arriving(&mut rig, &frames), [0, 1, 2, 3]);
        rig.port.configure(|config| config.addresses = [station(2), group(2)].into()).unwrap();
        assert_eq!(arriving(&mut rig, &frames), [0, 2, 4]);
        rig.port.set_all_multicast(true).unwrap();
        assert_eq!(arriving(&mut rig, &frames), [0, 2, 3, 4]);
        rig.close();
    }
}

#[test]
fn an_untrusted_vf_can_join_groups() {
    let frames = [group(1), group(2)].map(|destination| addressed(udp(64, 0), destination));
    let mut rig = Rig::new("profile=vf", |config| config.addresses = [group(2)].into());
    assert_eq!(arriving(&mut rig, &frames), [1]);
    rig.close();
}

#[test]
fn a_new_own_address_replaces_the_old() {
    let frames = [MAC, station(1)].map(|destination| addressed(udp(64, 0), destination));
    let mut rig = Rig::new("", |_| {});
    rig.port.set_mac(station(1)).unwrap();
    assert_eq!((rig.device.mac(), arriving(&mut rig, &frames)), (station(1), vec![1]));
    assert!(refusal(rig.port.set_mac(group(1))).contains("no unicast address"));
    rig.restart(|port| port.set_mac(MAC).unwrap());
    assert_eq!(arriving(&mut rig, &frames), [0]);
    rig.close();
}

#[test]
fn the_vlan_filter_passes_listed_ids_and_frames_of_no_vlan_unless_promiscuous() {
    let mut frames = [0xe000, 5, 0x2006, 7, 4095].map(|tci| tagged(udp(64, 0), tci)).to_vec();
    frames.push(udp(64, 0));
    let mut rig = Rig::new("", |config| config.vlans = [6, 7].into());
    assert_eq!(arriving(&mut rig, &frames), [0, 1, 2, 3, 4, 5]);
    rig.port.configure(|config| config.vlan_filter = true).unwrap();
    assert_eq!(arriving(&mut rig, &frames), [0, 2, 3, 5]);
    assert_eq!(rig.port.stats().unwrap().drops.no_rule, Some(2));
    rig.port.configure(|config| config.vlans = (1..4096).filter(|&id| id != 7).collect()).unwrap();
    assert_eq!(arriving(&mut rig, &frames), [0, 1, 2, 4, 5]);
    rig.port.set_promiscuous(true).unwrap();
    assert_eq!(arriving(&mut rig, &frames), [0, 1, 2, 3, 4, 5]);
    rig.close();
}

#[test]
fn a_vlan_that_is_refused_stays_so_at_every_step_of_a_change_and_counts_as_a_miss() {
    let mut service = tagged(udp(64, 0), 6);
    service[12..14].copy_from_slice(&[0x88, 0xa8]);
    let frames = [tagged(udp(64, 0), 6), tagged(udp(64, 0), 7), service, udp(64, 0)];
    let mut rig = Rig::new("", |config| (config.vlan_filter, config.vlans) = (true, [6].into()));
    let changes: [fn(&mut PortConfig); 4] = [
        |c| c.vlans.extend([4, 5, 900]),
        |c| c.addresses.extend((0..40).map(station)),
        |c| (c.rss, c.all_multicast) = (None, true),
        |c| c.vlans = [6].into(),
    ];
    let mut rounds = 0;
    for change in changes {
        rig.between_commands(
            &frames,
            |port| port.configure(change).unwrap(),
            |arrived| {
                let arrived: Vec<_> = arrived.iter().map(|(_, packet)| packet.to_vec()).collect();
                assert_eq!(arrived, [frames[0].clone(), frames[3].clone()]);
                rounds += 1;
            },
        );
    }
    let drops = rig.port.stats().unwrap().drops;
    assert_eq!((drops.no_rule, drops.total()), (Some(2 * rounds), 2 * rounds));
    assert_eq!(rig.xstats()["rx_steer_missed_packets"], drops.no_rule);
    rig.close();
}

#[test]
fn stripping_goes_on_and_off_under_a_running_queue() {
    let frames = vec![tagged(udp(100, 1), 0xa005); 9];
    for vector in [true, false] {
        let mut rig = Rig::new("", |config| config.vector = vector);
        for strips in [true, false, true] {
            rig.port.configure(|config| config.strip_vlan = strips).unwrap();
            let seen = |packet: &Packet| (packet.vlan(), packet.to_vec());
            let seen: Vec<_> = rig.receive(&frames)[0].iter().map(seen).collect();
            let expected =
                if strips { (Some(0xa005), udp(100, 1)) } else { (None, frames[0].clone()) };
            assert_eq!(seen, vec![expected; 9]);
        }
        rig.close();
    }
}

#[test]
fn the_key_and_the_fields_decide_the_hash() {
    let mut rig = Rig::new("", |config| config.rx_queues = 4);
    let hash =
        |rig: &mut Rig, source, target| hash_and_queue(rig, source, target, Transport::Tcp).0;
    let (source, target) = ("66.9.149.187:2794", "161.142.100.80:1766");
    assert_eq!(hash(&mut rig, source, target), 0x51cc_c178);
    change_rss(&mut rig, |rss| rss.fields = RssFields::ALL - RssFields::IPV4_TCP);
    assert_eq!(hash(&mut rig, source, target), 0x323e_8fc2);
    change_rss(&mut rig, |rss| rss.fields = RssFields::UDP | RssFields::IPV6);
    assert_eq!(hash(&mut rig, source, target), 0);

    // With only bit 31 of the key set, the hash is the input's first 32 bits in reverse.
    change_rss(&mut rig, |rss| rss.key = std::array::from_fn(|at| u8::from(at == 3)));
    for (only, address) in
        [(RssFields::L3_SRC_ONLY, [66, 9, 149, 187]), (RssFields::L3_DST_ONLY, [161, 142, 100, 80])]
    {
        change_rss(&mut rig, |rss| rss.fields = RssFields::IP | only);
        assert_eq!(hash(&mut rig, source, target), u32::from_be_bytes(address).reverse_bits());
    }
    change_rss(&mut rig, |rss| *rss = Rss::default());
    change_rss(&mut rig, |rss| rss.fields = RssFields::TCP | RssFields::L4_DST_ONLY);
    let first = hash(&mut rig, source, target);
    assert_eq!(hash(&mut rig, "66.9.149.187:1", target), first);
    assert_ne!(hash(&mut rig, source, "161.142.100.80:1"), first);
    rig.close();
}

#[test]
fn a_symmetric_hash_is_the_same_both_ways() {
    let mut rig = Rig::new("", |config| config.rx_queues = 4);
    for symmetric in [false, true] {
        change_rss(&mut rig, |rss| rss.symmetric = symmetric);
        for (one, other) in [("10.0.0.1:5", "10.9.8.7:80"), ("[fd00::1]:5", "[fd07::9]:80")] {
            let there = hash_and_queue(&mut rig, one, other, Transport::Udp);
            let back = hash_and_queue(&mut rig, other, one, Transport::Udp);
            assert_eq!((there == back, there.0 != 0), (symmetric, true));
        }
    }
    rig.close();
}

#[test]
fn each_frame_goes_where_the_indirection_table_says() {
    let mut rig = Rig::new("", |config| config.rx_queues = 4);
    for table in [vec![3], vec![2, 0, 2], (0..2048).map(|entry| entry / 7 % 4).collect()] {
        change_rss(&mut rig, |rss| rss.table = table.clone());
        let full = rig.port.rss_table();
        assert!(full.starts_with(&table) && full.len().is_power_of_two());
        for serial in 0..50 {
            let (queue, packet) = rig.receive_one(udp(64, serial)).unwrap();
            assert_eq!(queue, full[packet.rss_hash() as usize % full.len()]);
        }
    }
    rig.port.configure(|config| config.rss = None).unwrap();
    assert!((0..20).all(|serial| rig.receive_one(udp(64, serial)).unwrap().0 == 0));
    rig.close();
}

#[test]
fn settings_that_cannot_work_are_refused_and_change_nothing() {
    let mut rig = Rig::new("", |config| config.rx_queues = 2);
    let before = rig.port.config().clone();
    fn rss(config: &mut PortConfig) -> &mut Rss {
        config.rss.as_mut().unwrap()
    }
    fn stations(count: u16) -> impl Iterator<Item = MacAddress> {
        (0..count).map(u16::to_be_bytes).map(|[high, low]| MacAddress([2, 9, 0, 0, high, low]))
    }
    type Change = fn(&mut PortConfig);
    let cases: [(Change, &str); 7] = [
        (|c| c.vlans = [4096].into(), "no VLAN 4096"),
        (|c| c.addresses = [MacAddress::default()].into(), "no address to receive at"),
        (|c| c.addresses = stations(1024).collect(), "1025 unicast addresses"),
        (|c| rss(c).table = vec![0, 2], "names queue 2, and the port has 2"),
        (|c| rss(c).table = vec![0; 2049], "the card takes 2048"),
        (|c| (rss(c).symmetric, rss(c).fields) = (true, RssFields::L3_SRC_ONLY), "symmetric"),
        (|c| c.mtu = 1000, "stop it first"),
    ];
    for (change, expected) in cases {
        let message = refusal(rig.port.configure(|config| {
            config.strip_vlan = true;
            change(config);
        }));
        assert!(message.contains(expected), "{message}");
        assert_eq!(*rig.port.config(), before);
    }
    assert_eq!(rig.receive_one(tagged(udp(64, 0), 3)).unwrap().1.vlan(), None);
    rig.close();
}
