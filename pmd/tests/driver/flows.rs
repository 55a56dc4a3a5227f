//! Flow rules: what they match, what they do, and their order.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd::emu::Which;
use cxpmd::{
    Burst, Error, FlowId, FlowPattern, FlowRule, FlowTarget, IpVersion, MacAddress, Masked, Rss,
    RssFields,
};
use cxpmd_prm::{Opcode, Status};
use cxpmd_testkit::driver::frames::{SENDER, Transport, addressed, between, tagged, udp};
use cxpmd_testkit::driver::rig::{Rig, TICK, refusal};
use fastrand::Rng;

const TCP: u8 = 6;
const UDP: u8 = 17;

type Shape = fn(&mut FlowPattern);

pub fn rule(target: FlowTarget, shape: impl FnOnce(&mut FlowPattern)) -> FlowRule {
    let mut pattern = FlowPattern::default();
    shape(&mut pattern);
    FlowRule::new(pattern, target)
}

/// Takes the frames that [`udp`] makes from the serials that agree with `port`.
pub fn from_port(port: impl Into<Masked<u16>>, target: FlowTarget) -> FlowRule {
    rule(target, |it| (it.ip_protocol, it.src_port) = (Some(UDP.into()), Some(port.into())))
}

/// All that no rule takes goes to the first.
fn four_queues(options: &str) -> Rig {
    Rig::new(options, |config| (config.rx_queues, config.rss) = (4, None))
}

fn queue_of(rig: &mut Rig, frame: Vec<u8>) -> Option<usize> {
    rig.receive_one(frame).map(|(queue, _)| queue)
}

fn net(address: &str, len: u8) -> Option<Masked<IpAddr>> {
    Some(Masked::prefix(address.parse().unwrap(), len).unwrap())
}

fn samples() -> Vec<Vec<u8>> {
    let frame = |source: &str, target: &str, transport| {
        let [source, target] = [source, target].map(|end| end.parse::<SocketAddr>().unwrap());
        between(source, target, transport, &[0; 20])
    };
    let edited = |mut frame: Vec<u8>, edits: &[(usize, u8)]| {
        edits.iter().for_each(|&(at, byte)| frame[at] = byte);
        frame
    };
    let (udp4, tcp4) = (
        frame("10.1.0.1:1000", "10.2.0.1:53", Transport::Udp),
        frame("10.1.1.1:1001", "10.3.0.1:53", Transport::Tcp),
    );
    vec![
        udp4.clone(),
        tcp4.clone(),
        frame("[fd00::1]:1000", "[fd01::a01:1]:53", Transport::Udp),
        frame("[fd02::1]:2000", "[fd00::2]:80", Transport::Tcp),
        tagged(udp4.clone(), 0x6005),
        tagged(tcp4.clone(), 6),
        // Another sender, with DSCP 46, one hop left and SYN set.
        edited(tcp4, &[(11, 0x77), (15, 46 << 2), (22, 1), (47, 2)]),
        // ARP's type, to broadcast.
        addressed(edited(udp4, &[(13, 6)]), MacAddress::BROADCAST),
    ]
}

#[test]
fn each_field_and_mask_takes_just_its_frames() {
    const GROUP: MacAddress = MacAddress([1, 0, 0, 0, 0, 0]);
    let cases: [(Shape, &[usize]); 19] = [
        (|_| {}, &[0, 1, 2, 3, 4, 5, 6, 7]),
        (|it| it.src_mac = Some(MacAddress(SENDER).into()), &[0, 1, 2, 3, 4, 5, 7]),
        (|it| it.dst_mac = Some(Masked { value: MacAddress::BROADCAST, mask: GROUP }), &[7]),
        (|it| it.ether_type = Some(0x0806.into()), &[7]),
        (|it| it.tagged = Some(true), &[4, 5]),
        (|it| it.tagged = Some(false), &[0, 1, 2, 3, 6, 7]),
        (|it| it.vlan_tci = Some(Masked { value: 5, mask: 0xfff }), &[4]),
        (|it| it.vlan_tci = Some(Masked { value: 0, mask: 0xe000 }), &[5]),
        (|it| it.ip_version = Some(IpVersion::V6), &[2, 3]),
        (|it| it.src_ip = net("10.1.0.99", 24), &[0, 4]),
        (|it| it.dst_ip = net("0.0.0.0", 0), &[0, 1, 4, 5, 6]),
        (|it| it.src_ip = net("fd00::", 15), &[2]),
        (|it| it.dst_ip = net("fd00::2", 128), &[3]),
        (|it| it.ip_protocol = Some(UDP.into()), &[0, 2, 4]),
        (|it| it.traffic_class = Some(Masked { value: 46 << 2, mask: 0xfc }), &[6]),
        (|it| it.hop_limit = Some(Masked { value: 0, mask: 0xfe }), &[6]),
        (|it| (it.ip_protocol, it.dst_port) = (Some(TCP.into()), Some(53.into())), &[1, 5, 6]),
        (|it| (it.ip_protocol, it.src_port) = (Some(UDP.into()), Some(1000.into())), &[0, 2, 4]),
        (|it| (it.ip_protocol, it.tcp_flags) = (Some(TCP.into()), Some(2.into())), &[6]),
    ];
    for profile in ["cx6dx", "vf"] {
        let mut rig = four_queues(&format!("profile={profile}"));
        for (shape, taken) in cases {
            let rule = rule(FlowTarget::Queue(3), shape);
            let id = rig.port.create_flow(&rule).unwrap();
            for (place, frame) in samples().into_iter().enumerate() {
                let expected = if taken.contains(&place) { 3 } else { 0 };
                assert_eq!(queue_of(&mut rig, frame), Some(expected), "{place} by {rule:?}");
            }
            rig.port.destroy_flow(id).unwrap();
        }
        rig.close();
    }
}

#[test]
fn priority_decides_first_and_then_the_deeper_header() {
    let mut rig = four_queues("");
    let broad = rule(FlowTarget::Queue(1), |it| it.src_ip = net("198.18.0.1", 32));
    let mut urgent = rule(FlowTarget::Queue(3), |_| {});
    let mut rules = [broad, from_port(7, FlowTarget::Queue(2))];
    for rule in &mut rules {
        rule.priority = 1;
        rig.port.create_flow(rule).unwrap();
    }
    let queues = |rig: &mut Rig| [7, 8].map(|serial| queue_of(rig, udp(64, serial)).unwrap());
    assert_eq!(queues(&mut rig), [2, 1]);
    urgent.priority = 2;
    rig.port.create_flow(&urgent).unwrap();
    assert_eq!(queues(&mut rig), [2, 1]);
    urgent.priority = 0;
    assert_eq!(rig.port.create_flow(&urgent).unwrap(), FlowId(3));
    assert_eq!(queues(&mut rig), [3, 3]);
    rig.port.flush_flows().unwrap();
    assert_eq!((queues(&mut rig), rig.port.flows().count()), ([0, 0], 0));
    assert_eq!(rig.port.create_flow(&urgent).unwrap(), FlowId(0));
    rig.close();
}

#[test]
fn marks_reach_the_packet_on_a_queue_that_was_opened_without_any() {
    for vector in [true, false] {
        let mut rig = Rig::new("", |config| config.vector = vector);
        let marks = [(5, 0), (6, 42), (13, FlowRule::MAX_MARK)];
        for (port, mark) in marks {
            let mut rule = from_port(port, FlowTarget::Queue(0));
            rule.mark = Some(mark);
            rig.port.create_flow(&rule).unwrap();
        }
        let frames: Vec<_> = (0..20).map(|serial| udp(64, serial)).collect();
        let packets = rig.receive(&frames).remove(0);
        let seen = (0..).zip(&packets).filter_map(|(port, packet)| Some((port, packet.mark()?)));
        assert_eq!((packets.len(), seen.collect::<Vec<_>>()), (20, marks.to_vec()));
        drop(packets);
        rig.close();
    }
}

#[test]
fn an_rss_rule_spreads_over_its_own_queues_by_its_own_fields() {
    let mut rig = four_queues("");
    let mut rss = Rss::default();
    (rss.table, rss.fields) = (vec![2, 3], RssFields::UDP);
    rig.port.create_flow(&rule(FlowTarget::Rss(rss), |it| it.tagged = Some(true))).unwrap();
    let frames: Vec<_> = (0..64).map(|serial| tagged(udp(64, serial), 1)).collect();
    let queues = rig.receive(&frames);
    for (queue, packets) in queues.iter().enumerate() {
        assert_eq!(packets.len() > 16, queue >= 2);
        assert!(packets.iter().all(|packet| packet.rss_hash() as usize % 2 + 2 == queue));
    }
    drop(queues);
    let unhashed = samples().swap_remove(5);
    assert_eq!(rig.receive_one(unhashed).map(|(queue, it)| (queue, it.rss_hash())), Some((2, 0)));
    rig.close();
}

#[test]
fn counts_start_at_zero_and_drops_by_rule_outlast_their_rules() {
    let mut rig = four_queues("");
    for round in 1..=2 {
        let ids = [(1, FlowTarget::Queue(1)), (2, FlowTarget::Drop)].map(|(port, target)| {
            let mut rule = from_port(port, target);
            rule.count = true;
            rig.port.create_flow(&rule).unwrap()
        });
        let silent = rig.port.create_flow(&from_port(3, FlowTarget::Drop)).unwrap();
        let received = rig.receive(&[1, 1, 2, 3, 4].map(|serial| udp(100, serial)));
        assert_eq!(received.into_iter().map(|queue| queue.len()).collect::<Vec<_>>(), [1, 2, 0, 0]);
        let counts = ids.map(|id| rig.port.query_flow(id).unwrap());
        assert_eq!(counts.map(|count| (count.packets, count.bytes)), [(2, 200), (1, 100)]);
        assert!(refusal(rig.port.query_flow(silent)).contains("does not count"));
        rig.port.flush_flows().unwrap();
        let drops = rig.port.stats().unwrap().drops;
        assert_eq!((drops.by_rule, drops.total()), (Some(2 * round), 2 * round));
    }
    rig.close();
}

#[test]
fn an_old_card_steers_and_drops_and_says_what_it_lacks() {
    let mut rig = four_queues("profile=cx4lx");
    rig.port.create_flow(&from_port(1, FlowTarget::Queue(1))).unwrap();
    rig.port.create_flow(&from_port(2, FlowTarget::Drop)).unwrap();
    assert_eq!([1, 2].map(|serial| queue_of(&mut rig, udp(64, serial))), [Some(1), None]);
    assert_eq!(rig.port.stats().unwrap().drops.by_rule, None);
    let mut counting = from_port(3, FlowTarget::Drop);
    counting.count = true;
    let by_hops = rule(FlowTarget::Drop, |it| it.hop_limit = Some(1.into()));
    for (rule, expected) in [(counting, "no flow counters"), (by_hops, "match the hop limit")] {
        let refused = rig.port.validate_flow(&rule);
        assert!(matches!(refused, Err(Error::Unsupported(why)) if why.contains(expected)));
    }
    rig.close();
}

#[test]
fn senseless_rules_are_refused_alike_by_validate_and_create() {
    let mut rig = four_queues("");
    let good = from_port(1, FlowTarget::Queue(1));
    rig.port.validate_flow(&good).unwrap();
    assert_eq!(queue_of(&mut rig, udp(64, 1)), Some(0));
    rig.port.create_flow(&good).unwrap();
    let shaped = |shape: Shape| rule(FlowTarget::Drop, shape);
    let marked = |mark, target| {
        let mut rule = from_port(2, target);
        rule.mark = Some(mark);
        rule
    };
    for (rule, expected) in [
        (from_port(1, FlowTarget::Drop), "flow rule 0 has the same pattern"),
        (from_port(2, FlowTarget::Queue(4)), "names queue 4, and the port has 4"),
        (marked(u32::MAX, FlowTarget::Queue(0)), "above the highest"),
        (marked(1, FlowTarget::Drop), "cannot mark"),
        (shaped(|it| it.dst_port = Some(1.into())), "neither TCP nor UDP"),
        (shaped(|it| it.tcp_flags = Some(1.into())), "is not TCP"),
        (shaped(|it| (it.src_ip, it.dst_ip) = (net("::1", 9), net("1.1.1.1", 9))), "mixes"),
        (shaped(|it| (it.ether_type, it.src_ip) = (Some(6.into()), net("::", 1))), "not theirs"),
        (shaped(|it| (it.ether_type, it.hop_limit) = (Some(6.into()), Some(1.into()))), "theirs"),
        (shaped(|it| it.ether_type = Some(0x8100.into())), "a tag's Ethernet type"),
        (shaped(|it| (it.tagged, it.vlan_tci) = (Some(false), Some(1.into()))), "no VLAN tag"),
    ] {
        let message = refusal(rig.port.validate_flow(&rule));
        assert!(message.contains(expected), "{message}");
        assert_eq!(refusal(rig.port.create_flow(&rule)), message);
    }
    assert!(refusal(rig.port.destroy_flow(FlowId(1))).contains("no flow rule 1"));
    assert!(refusal(Masked::prefix([1, 2, 3, 4].into(), 33)).contains("up to 32 bits"));
    assert_eq!(rig.port.flows().collect::<Vec<_>>(), [(FlowId(0), &good)]);
    rig.close();
}

#[test]
fn an_ipv6_extension_header_is_refused_as_a_protocol() {
    let mut rig = four_queues("");
    let by = |version, protocol: u8| {
        rule(FlowTarget::Drop, |it| {
            (it.ip_version, it.ip_protocol) = (version, Some(protocol.into()))
        })
    };
    for protocol in 0..=u8::MAX {
        let mut frame = samples().swap_remove(2);
        (frame[20], frame[54], frame[55]) = (protocol, UDP, 0);
        rig.port.validate_flow(&by(Some(IpVersion::V4), protocol)).unwrap();
        for version in [Some(IpVersion::V6), None] {
            match rig.port.create_flow(&by(version, protocol)) {
                Ok(_) => assert_eq!(queue_of(&mut rig, frame.clone()), None, "{protocol}"),
                refused => {
                    assert!(refusal(refused).contains("extension header"));
                    assert!([0, 43, 44, 60].contains(&protocol));
                }
            }
            rig.port.flush_flows().unwrap();
        }
    }
    rig.close();
}

#[test]
fn random_rules_act_as_a_search_of_the_list_would() {
    let mut random = Rng::with_seed(1);
    let mut rig = four_queues("");
    let mut rules: Vec<(FlowId, u32, Masked<u16>, usize)> = Vec::new();
    for turn in 0..1500 {
        if random.usize(..400) < rules.len() {
            rig.port.destroy_flow(rules.swap_remove(random.usize(..rules.len())).0).unwrap();
        } else {
            let mask = u16::MAX << random.u32(..5);
            let (port, queue) =
                (Masked { value: random.u16(..512) & mask, mask }, random.usize(1..4));
            let mut rule = from_port(port, FlowTarget::Queue(queue));
            rule.priority = random.u32(..30);
            let is_new = !rules.iter().any(|known| (known.1, known.2) == (rule.priority, port));
            let created = rig.port.create_flow(&rule);
            assert_eq!(created.is_ok(), is_new, "{created:?}");
            rules.extend(created.ok().map(|id| (id, rule.priority, port, queue)));
        }
        for port in (0..8).map(|_| random.u16(..512)) {
            let matching = rules.iter().filter(|rule| port & rule.2.mask == rule.2.value);
            let best = matching.min_by_key(|rule| (rule.1, rule.2.mask.count_zeros()));
            let expected = best.map_or(0, |rule| rule.3);
            assert_eq!(queue_of(&mut rig, udp(64, port.into())), Some(expected), "turn {turn}");
        }
    }
    rig.close();
}

#[test]
fn thousands_of_rules_cost_a_few_commands_each_in_any_order_of_priority() {
    const RULES: u16 = 2000;
    let orders: [fn(u16) -> u32; 4] = [
        |_| 0,
        |port| port.into(),
        |port| (RULES - port).into(),
        |port| Rng::with_seed(port.into()).u32(..8),
    ];
    for priority_of in orders {
        let mut rig = four_queues("");
        let before = rig.model.stats().commands;
        for port in 0..RULES {
            let mut rule = from_port(port, FlowTarget::Queue(usize::from(port % 3 + 1)));
            (rule.pattern.ip_version, rule.priority) = (Some(IpVersion::V4), priority_of(port));
            rig.port.create_flow(&rule).unwrap();
        }
        let commands = rig.model.stats().commands - before;
        assert!(commands < 10 * u64::from(RULES), "{commands} commands");
        for port in (0..RULES).step_by(7) {
            assert_eq!(queue_of(&mut rig, udp(64, port.into())), Some(usize::from(port % 3 + 1)));
        }
        rig.close();
    }
}

#[test]
fn no_frame_is_lost_or_misled_while_rules_filters_and_rss_change() {
    let mut rig = Rig::new("", |config| config.rx_queues = 4);
    rig.port.create_flow(&from_port(9999, FlowTarget::Queue(3))).unwrap();
    let hash = rig.receive_one(udp(64, 5000)).unwrap().1.rss_hash();
    let Rig { rx, port, model, probe, .. } = &mut rig;
    let done = AtomicBool::new(false);
    let rounds = std::thread::scope(|scope| {
        let traffic = scope.spawn(|| {
            let (mut burst, mut rounds) = (Burst::new(4), 0);
            while !done.load(Relaxed) {
                [9999, 5000].into_iter().for_each(|serial| probe.inject(&udp(64, serial)));
                model.step(TICK);
                let mut seen = Vec::new();
                for (index, queue) in rx.iter_mut().enumerate() {
                    queue.rx_burst(&mut burst).unwrap();
                    seen.extend(burst.drain().map(|packet| (packet.rss_hash(), index)));
                }
                seen.sort_unstable();
                assert!(matches!(seen[..], [(0, 3), (other, _)] if other == hash), "{seen:?}");
                rounds += 1;
                std::thread::yield_now();
            }
            rounds
        });
        let churn = (0..60).try_for_each(|turn| {
            let mut rule = from_port(turn, FlowTarget::Drop);
            rule.priority = u32::from(turn) * 7 % 11;
            port.create_flow(&rule)?;
            port.configure(|config| match turn % 4 {
                0 => config.promiscuous ^= true,
                1 => config.vlan_filter ^= true,
                2 => config.rss.as_mut().unwrap().table = vec![usize::from(turn) % 3],
                _ => config.all_multicast ^= true,
            })
        });
        done.store(true, Relaxed);
        churn.unwrap();
        traffic.join().unwrap()
    });
    assert!(rounds > 0);
    assert_eq!(rig.port.stats().unwrap().drops.total(), 0);
    rig.close();
}

/// Each new rule comes between the last two, which soon leaves no room there.
fn crowding_rule(turn: u16) -> FlowRule {
    let mut rule =
        from_port(Masked { value: 0, mask: u16::MAX >> (turn % 3) }, FlowTarget::Queue(1));
    rule.priority = if turn.is_multiple_of(2) { turn.into() } else { 1 << (31 - turn / 2) };
    rule.mark = Some(rule.priority % 1000);
    rule
}

#[test]
fn no_frame_is_lost_or_misled_at_any_command_while_groups_move() {
    let mut rig = Rig::new("", |config| config.rx_queues = 4);
    let mut last = from_port(5, FlowTarget::Queue(3));
    last.priority = u32::MAX;
    rig.port.create_flow(&last).unwrap();
    rig.port.create_flow(&crowding_rule(0)).unwrap();
    let frames = [0, 5, 5000].map(|serial| udp(64, serial));
    let (queue, hash) = rig.receive_one(udp(64, 5000)).map(|it| (it.0, it.1.rss_hash())).unwrap();
    let mut expected = [(1, Some(0), 0), (3, None, 0), (queue, None, hash)];
    expected.sort_unstable();
    let mut steps = 0;
    let crowd = |port: &mut cxpmd::Port| {
        (1..16).for_each(|turn| _ = port.create_flow(&crowding_rule(turn)).unwrap());
    };
    rig.between_commands(&frames, crowd, |arrived| {
        let mut seen: Vec<_> =
            arrived.iter().map(|(at, it)| (*at, it.mark(), it.rss_hash())).collect();
        seen.sort_unstable();
        assert_eq!(seen, expected, "step {steps}");
        steps += 1;
    });
    assert!(steps > 15 * 3 + 20, "nothing moved in {steps} commands");
    rig.close();
}

#[test]
fn a_command_that_fails_while_groups_move_leaves_every_rule_in_force() {
    let mut rig = four_queues("");
    for turn in 0..16 {
        for opcode in [Opcode::CREATE_FLOW_GROUP, Opcode::SET_FLOW_TABLE_ENTRY] {
            rig.model.fail_command(opcode, Status::NO_RES_ERR);
            assert!(matches!(rig.port.create_flow(&crowding_rule(turn)), Err(Error::Command(_))));
            let taken = rig.receive_one(udp(64, 0)).map(|(queue, it)| (queue, it.mark()));
            assert_eq!(taken, Some(if turn == 0 { (0, None) } else { (1, Some(0)) }));
        }
        rig.port.create_flow(&crowding_rule(turn)).unwrap();
    }
    let Rig { rx, tx, port, device, model, .. } = rig;
    drop((rx, tx, port));
    device.close().unwrap();
    assert_eq!(model.leaks(), Default::default());
}

#[test]
fn a_rule_whose_command_fails_leaves_no_trace() {
    let mut rule = from_port(1, FlowTarget::Rss(Rss::default()));
    rule.count = true;
    for nth in 1.. {
        let mut rig = four_queues("");
        rig.model.fail_command(Which::Nth(nth), Status::NO_RES_ERR);
        let Err(error) = rig.port.create_flow(&rule) else {
            return assert!(nth > 5, "only {nth} commands");
        };
        assert!(matches!(error, Error::Command(_)), "{error}");
        assert_eq!(rig.receive_one(udp(64, 1)).unwrap().1.rss_hash(), 0);
        assert_eq!(rig.port.create_flow(&rule).unwrap(), FlowId(0));
        assert_ne!(rig.receive_one(udp(64, 1)).unwrap().1.rss_hash(), 0);
        let Rig { rx, tx, port, device, model, .. } = rig;
        drop((rx, tx, port));
        device.close().unwrap();
        assert_eq!(model.leaks(), Default::default());
    }
}
