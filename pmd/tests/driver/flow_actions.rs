//! What rules do beside steering: groups, edits, ageing, updates and batches. `random_rules` holds
//! their mixes to a reference; here are their limits, their costs and their failures.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use cxpmd::emu::Which;
use cxpmd::error::ErrorKind;
use cxpmd::{FlowDirection, FlowEdit, FlowId, FlowPattern, FlowRule, FlowTarget, IpVersion};
use cxpmd::{MacAddress, Masked, Rss, TagKind, Tunnel};
use cxpmd_prm::{Opcode, Status};
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::{Rig, refusal};
use cxpmd_testkit::driver::sketch::{Above, Sketch};

use crate::flows::{from_port, rule};

type Change = fn(&mut FlowRule);

fn two_queues(options: &str) -> Rig {
    Rig::new(options, |config| (config.rx_queues, config.rss) = (2, None))
}

fn changed(mut rule: FlowRule, change: impl FnOnce(&mut FlowRule)) -> FlowRule {
    change(&mut rule);
    rule
}

fn fate(rig: &mut Rig, serial: u32) -> Option<(usize, Option<u32>)> {
    rig.receive_one(udp(64, serial)).map(|(queue, packet)| (queue, packet.mark()))
}

fn outer(kind: Tunnel) -> Vec<u8> {
    Sketch::usual(false, Above::Udp).inside(kind, false).outer_headers()
}

fn egress(rule: &mut FlowRule, edit: FlowEdit) {
    (rule.direction, rule.target, rule.edits) =
        (FlowDirection::Egress, FlowTarget::Send, vec![edit]);
}

#[test]
fn a_pattern_that_no_frame_can_match_is_refused() {
    fn inside(pattern: &mut FlowPattern, tunnel: Tunnel) -> &mut FlowPattern {
        pattern.tunnel = Some(tunnel);
        pattern.inner_mut()
    }
    let cases: [(fn(&mut FlowPattern), _); 17] = [
        (|it| it.tunnel_id = Some(1.into()), "no tunnel"),
        (
            |it| (it.tunnel, it.tunnel_id) = (Some(Tunnel::Vxlan), Some((1 << 24).into())),
            "goes up to 16777215",
        ),
        (
            |it| (it.tunnel, it.tunnel_id) = (Some(Tunnel::IpInIp), Some(1.into())),
            "which IP in IP lacks",
        ),
        (
            |it| (it.tunnel, it.ip_protocol) = (Some(Tunnel::Gre), Some(17.into())),
            "not that of GRE",
        ),
        (
            |it| (it.tunnel, it.dst_port) = (Some(Tunnel::Geneve), Some(1.into())),
            "not that of GENEVE",
        ),
        (|it| (it.tunnel, it.fragment) = (Some(Tunnel::Gre), Some(true)), "wants fragments"),
        (|it| (it.tunnel, it.ether_type) = (Some(Tunnel::Gre), Some(0x806.into())), "not theirs"),
        (|it| inside(it, Tunnel::Vxlan).tunnel = Some(Tunnel::Gre), "only one"),
        (|it| inside(it, Tunnel::IpInIp).tagged = Some(true), "carries no Ethernet"),
        (|it| inside(it, Tunnel::IpInIp).ether_type = Some(0x806.into()), "does not carry"),
        (
            |it| {
                (it.ip_protocol, inside(it, Tunnel::IpInIp).ip_version) =
                    (Some(4.into()), Some(IpVersion::V6))
            },
            "carries something else",
        ),
        (
            |it| {
                (it.tunnel_protocol, inside(it, Tunnel::Gre).hop_limit) =
                    (Some(0x8847.into()), Some(1.into()))
            },
            "carries something else",
        ),
        (
            |it| {
                (it.tunnel, it.tunnel_id, it.gre_flags) =
                    (Some(Tunnel::Gre), Some(1.into()), Some(Masked { value: 0, mask: 0x2000 }))
            },
            "flag clear",
        ),
        (|it| (it.tagged, it.second_vlan_tci) = (Some(false), Some(1.into())), "both no VLAN tag"),
        (|it| (it.ip_protocol, it.icmp_type) = (Some(6.into()), Some(8.into())), "neither ICMP"),
        (
            |it| {
                (it.ip_protocol, it.icmp_code, it.ip_version) =
                    (Some(1.into()), Some(8.into()), Some(IpVersion::V6))
            },
            "mixes",
        ),
        (
            |it| {
                (it.ip_protocol, it.dst_port, it.dst_ports) =
                    (Some(6.into()), Some(9.into()), Some(10..=20))
            },
            "holds none",
        ),
    ];
    let mut rig = two_queues("");
    for (shape, cause) in cases {
        let why = refusal(rig.port.create_flow(&rule(FlowTarget::Drop, shape)));
        assert!(why.contains(cause), "{why}: not {cause}");
    }
    rig.close();
}

#[test]
fn actions_that_the_card_would_get_wrong_are_refused() {
    let cases: [(Change, _); 19] = [
        (|it| it.target = FlowTarget::Jump(0), "a higher group"),
        (|it| it.target = FlowTarget::Pass, "does nothing else"),
        (|it| it.target = FlowTarget::Send, "an ingress rule cannot"),
        (|it| it.direction = FlowDirection::Egress, "an egress rule cannot send"),
        (|it| (it.mark, it.flag) = (Some(1), true), "either marks"),
        (|it| it.age = Some(Duration::ZERO), "in no time"),
        (
            |it| (it.target, it.edits) = (FlowTarget::Drop, vec![FlowEdit::SetDscp(1)]),
            "cannot edit",
        ),
        (|it| it.edits = vec![FlowEdit::SetDscp(64)], "above the highest"),
        (|it| it.edits = vec![FlowEdit::DecrementHopLimit], "no version of IP"),
        (
            |it| it.edits = vec![FlowEdit::SetSrcIp(Ipv4Addr::LOCALHOST.into())],
            "not for that version",
        ),
        (
            |it| (it.pattern, it.edits) = (FlowPattern::default(), vec![FlowEdit::SetDstPort(1)]),
            "neither TCP nor UDP",
        ),
        (|it| it.edits = vec![FlowEdit::PopVlan], "does not want one"),
        (|it| it.edits = vec![FlowEdit::SetVlanId(1)], "does not want a tag"),
        (|it| it.edits = vec![FlowEdit::Decapsulate], "has no tunnel"),
        (|it| it.edits = vec![FlowEdit::SetDscp(1), FlowEdit::Decapsulate], "after another edit"),
        (
            |it| {
                (it.pattern, it.edits) = (
                    rule(FlowTarget::Drop, |it| it.tunnel = Some(Tunnel::Gre)).pattern,
                    vec![FlowEdit::Decapsulate],
                )
            },
            "other payloads",
        ),
        (|it| egress(it, FlowEdit::Encapsulate(vec![0; 14])), "no whole IP header"),
        (
            |it| egress(it, FlowEdit::Encapsulate(outer(Tunnel::Vxlan)[..40].into())),
            "end within UDP's",
        ),
        (|it| egress(it, FlowEdit::PushVlan(TagKind::Either, 1)), "of which kind"),
    ];
    let mut rig = two_queues("");
    for (change, cause) in cases {
        let why =
            refusal(rig.port.create_flow(&changed(from_port(1, FlowTarget::Queue(1)), change)));
        assert!(why.contains(cause), "{why}: not {cause}");
    }
    rig.close();
}

#[test]
fn what_a_card_lacks_is_refused_by_the_name_of_the_capability() {
    let cases: [(_, Change, _); 13] = [
        ("cx4lx", |it| it.group = 1, "identified_miss_table_mode"),
        (
            "cx4lx",
            |it| (it.target, it.flag) = (FlowTarget::Pass, true),
            "identified_miss_table_mode",
        ),
        ("cx4lx", |it| it.age = Some(Duration::MAX), "flow_counter"),
        (
            "cx4lx",
            |it| it.edits = vec![FlowEdit::SetSrcMac(MacAddress([2; 6]))],
            "max_modify_header_actions",
        ),
        ("cx4lx", |it| it.pattern.tunnel = Some(Tunnel::Geneve), "tunnel_stateless_geneve_rx"),
        (
            "cx4lx",
            |it| (it.pattern.tunnel, it.edits) = (Some(Tunnel::Vxlan), vec![FlowEdit::Decapsulate]),
            "decap",
        ),
        ("cx4lx", |it| it.pattern.hop_limit = Some(1.into()), "outer_ipv4_ttl"),
        (
            "cx5",
            |it| (it.pattern.ip_protocol, it.pattern.icmp_type) = (Some(1.into()), Some(8.into())),
            "flex_parser_protocols",
        ),
        (
            "cx6dx",
            |it| it.edits = vec![FlowEdit::PushVlan(TagKind::Customer, 1)],
            "on ingress: it lacks push_vlan",
        ),
        (
            "cx6dx",
            |it| it.edits = vec![FlowEdit::Encapsulate(outer(Tunnel::Gre))],
            "on ingress: it lacks reformat",
        ),
        (
            "cx6dx",
            |it| egress(it, FlowEdit::Encapsulate([outer(Tunnel::Gre), vec![0; 99]].concat())),
            "max_encap_header_size is 128",
        ),
        (
            "cx6dx",
            |it| it.edits = vec![FlowEdit::SetSrcMac(MacAddress([2; 6])); 9],
            "max_modify_header_actions is 16",
        ),
        (
            "cx6dx",
            |it| (it.pattern.ip_protocol, it.pattern.src_port) = (Some(132.into()), Some(1.into())),
            "SCTP's ports",
        ),
    ];
    for (profile, change, cause) in cases {
        let mut rig = two_queues(&format!("profile={profile}"));
        let error =
            rig.port.create_flow(&changed(rule(FlowTarget::Queue(1), |_| {}), change)).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.to_string().contains(cause),
            "{error}"
        );
        rig.close();
    }
}

#[test]
fn an_ip_packet_can_be_sent_bare_in_a_tunnel() {
    let mut rig = two_queues("");
    let inner = Sketch::usual(false, Above::TCP);
    let expected = inner.with(|it| it.macs = None).inside(Tunnel::Geneve, true);
    // The card would leave a checksum as it is, and so wrong.
    let edit = FlowEdit::EncapsulateIp(expected.clone().with_outer_checksum().outer_headers());
    rig.port.create_flow(&changed(rule(FlowTarget::Drop, |_| {}), |it| egress(it, edit))).unwrap();
    assert_eq!(rig.send(vec![rig.pool.packet_from(&inner.bytes()).unwrap()]), [expected.bytes()]);
    rig.close();
}

#[test]
fn groups_of_any_numbers_come_in_any_order_up_to_the_limit() {
    let orders: [fn(u32) -> u32; 3] = [|turn| turn, |turn| 61 - turn, |turn| turn * 23 % 62];
    for (order, scale) in orders.into_iter().zip([1_000_000, 1000, 1]) {
        let mut rig = two_queues("");
        let link = |step: u32| {
            changed(rule(FlowTarget::Jump((step + 1) * scale), |_| {}), |it| {
                it.group = step * scale
            })
        };
        let last = changed(from_port(1, FlowTarget::Queue(1)), |it| {
            (it.group, it.mark) = (62 * scale, Some(7))
        });
        rig.port.create_flow(&last).unwrap();
        (0..62).for_each(|turn| _ = rig.port.create_flow(&link(order(turn))).unwrap());
        assert_eq!([1, 2].map(|serial| fate(&mut rig, serial)), [Some((1, Some(7))), None]);
        let counting = |priority| {
            changed(rule(FlowTarget::Pass, |_| {}), |it| {
                (it.group, it.priority, it.count) = (last.group, priority, true)
            })
        };
        let id = rig.port.create_flow(&counting(1)).unwrap();
        assert_eq!(rig.port.create_flow(&counting(2)).unwrap_err().kind(), ErrorKind::NoSpace);
        assert_eq!([1, 2].map(|serial| fate(&mut rig, serial)), [Some((1, Some(7))), None]);
        assert_eq!(rig.port.query_flow(id).unwrap().packets, 1);
        rig.port.flush_flows().unwrap();
        assert_eq!(fate(&mut rig, 1), Some((0, None)));
        rig.close();
    }
}

#[test]
fn rules_that_only_count_come_and_go_without_end() {
    let mut rig = two_queues("");
    rig.port.create_flow(&from_port(1, FlowTarget::Queue(1))).unwrap();
    let counting = |priority| {
        changed(rule(FlowTarget::Pass, |_| {}), |it| (it.priority, it.count) = (priority, true))
    };
    let mut ids = std::collections::VecDeque::new();
    for priority in (1..200).rev() {
        ids.push_back(rig.port.create_flow(&counting(priority)).unwrap());
        assert_eq!([1, 2].map(|serial| fate(&mut rig, serial).unwrap().0), [1, 0]);
        if ids.len() == 20 {
            assert_eq!(rig.port.query_flow(ids[0]).unwrap().packets, 20);
            rig.port.destroy_flow(ids.pop_front().unwrap()).unwrap();
        }
    }
    rig.close();
}

#[test]
fn an_isolated_port_receives_only_by_its_rules() {
    let mut rig = two_queues("");
    rig.port.configure(|config| config.isolated = true).unwrap();
    assert_eq!(fate(&mut rig, 1), None);
    rig.port.create_flow(&from_port(1, FlowTarget::Queue(1))).unwrap();
    let isolate = |on| move |port: &mut cxpmd::Port| port.configure(|it| it.isolated = on).unwrap();
    for (on, other) in [(false, Some((0, None))), (true, None)] {
        rig.between_commands(&[udp(64, 1)], isolate(on), |arrived| assert_eq!(arrived[0].0, 1));
        assert_eq!(fate(&mut rig, 2), other);
    }
    rig.close();
}

#[test]
fn an_update_keeps_the_count_and_one_that_fails_keeps_the_rule() {
    let mut rig = two_queues("");
    let id = rig
        .port
        .create_flow(&changed(from_port(1, FlowTarget::Queue(1)), |it| it.count = true))
        .unwrap();
    for (count, (target, queue)) in (1..).zip([
        (FlowTarget::Drop, None),
        (FlowTarget::Pass, Some(0)),
        (FlowTarget::Queue(1), Some(1)),
    ]) {
        rig.port.update_flow(id, |it| it.target = target).unwrap();
        assert_eq!(fate(&mut rig, 1).map(|it| it.0), queue);
        assert_eq!(rig.port.query_flow(id).unwrap().packets, count);
        assert_eq!(rig.port.monitor().flow_counts().unwrap()[0].1.packets, count);
    }
    assert_eq!(rig.port.stats().unwrap().drops.by_rule, Some(1));
    assert!(
        refusal(rig.port.update_flow(id, |it| it.priority = 1)).contains("only a rule's actions")
    );
    rig.model.fail_command(Opcode::SET_FLOW_TABLE_ENTRY, Status::NO_RES_ERR);
    assert!(rig.port.update_flow(id, |it| it.mark = Some(5)).is_err());
    assert_eq!((fate(&mut rig, 1), rig.port.flow(id).unwrap().mark), (Some((1, None)), None));
    assert_eq!(rig.port.query_flow(id).unwrap().packets, 4);
}

#[test]
fn a_batch_is_made_whole_or_not_at_all_whichever_command_fails() {
    let batch = [
        changed(from_port(1, FlowTarget::Jump(2)), |it| it.edits = vec![FlowEdit::SetDscp(3)]),
        changed(from_port(1, FlowTarget::Rss(Rss::default())), |it| {
            (it.group, it.mark) = (2, Some(9))
        }),
        changed(rule(FlowTarget::Pass, |_| {}), |it| (it.count, it.priority) = (true, 1)),
        changed(from_port(2, FlowTarget::Drop), |it| {
            egress(it, FlowEdit::Encapsulate(outer(Tunnel::Vxlan)))
        }),
    ];
    let mut rig = two_queues("");
    let twice = refusal(rig.port.create_flows(&[&batch[..], &batch[..1]].concat()));
    assert!(twice.contains("rule 4 of the batch: flow rule 0 has the same"), "{twice}");
    for failing in 0.. {
        let mut rig = two_queues("");
        rig.model.fail_command(Which::Nth(failing), Status::NO_RES_ERR);
        let is_made = rig.port.create_flows(&batch).is_ok();
        assert_eq!(rig.port.flows().count(), if is_made { 4 } else { 0 });
        assert_eq!(fate(&mut rig, 1).unwrap().1, is_made.then_some(9));
        assert_eq!(
            rig.send(vec![rig.pool.packet_from(&udp(64, 2)).unwrap()])[0].len() > 64,
            is_made
        );
        if is_made {
            return assert!(failing > 20);
        }
        rig.port.create_flows(&batch).unwrap();
        assert_eq!(fate(&mut rig, 1).unwrap().1, Some(9));
        let Rig { rx, tx, port, device, model, .. } = rig;
        drop((rx, tx, port));
        device.close().unwrap();
        assert_eq!(model.leaks(), Default::default());
    }
}

#[test]
fn a_batch_has_several_commands_in_flight() {
    let mut rig = two_queues("");
    let batch: Vec<_> = (0..8)
        .map(|port| {
            changed(from_port(port, FlowTarget::Queue(1)), |it| {
                it.pattern.ip_version = Some(IpVersion::V4)
            })
        })
        .collect();
    // The first entry is not answered until the model's clock moves, and the others must not wait.
    rig.model.delay_command(Opcode::SET_FLOW_TABLE_ENTRY, Duration::from_secs(1));
    let Rig { port, model, .. } = &mut rig;
    let before = model.stats().commands;
    std::thread::scope(|scope| {
        let making = scope.spawn(|| port.create_flows(&batch).unwrap());
        let started = Instant::now();
        while model.stats().commands < before + 9 && started.elapsed().as_secs() < 30 {
            std::thread::yield_now();
        }
        let (answered, is_finished) = (model.stats().commands - before, making.is_finished());
        model.step(Duration::from_secs(1));
        assert!(answered >= 9 && !is_finished, "{answered} commands");
    });
    rig.close();
}

#[test]
fn a_rule_ages_only_without_frames_and_a_frame_revives_it() {
    const AGE: Duration = Duration::from_millis(50);
    let mut rig = two_queues("");
    let ageing = |port, age| changed(from_port(port, FlowTarget::Queue(1)), |it| it.age = age);
    let ids = rig
        .port
        .create_flows(&[
            ageing(0, Some(AGE)),
            ageing(1, Some(AGE)),
            ageing(2, Some(Duration::MAX)),
            ageing(3, None),
        ])
        .unwrap();
    assert!(refusal(rig.port.flow_idle_time(ids[3])).contains("does not age"));
    assert!(refusal(rig.port.query_flow(ids[0])).contains("does not count"));
    std::thread::sleep(AGE);
    assert_eq!(rig.port.aged_flows().unwrap(), ids[..2]);
    let sent = Instant::now();
    assert_eq!(fate(&mut rig, 1), Some((1, None)));
    let (aged, idle) = (rig.port.aged_flows().unwrap(), rig.port.flow_idle_time(ids[1]).unwrap());
    assert!(
        idle <= sent.elapsed() && (aged == ids[..1] || sent.elapsed() >= AGE),
        "{aged:?} {idle:?}"
    );

    // With nobody asking, the driver still sees when the last frame came.
    fate(&mut rig, 2);
    let before = rig.model.stats().commands;
    rig.model.record_commands(true);
    let is_sample =
        |it: cxpmd::emu::CommandRecord| Opcode(it.opcode()) == Opcode::QUERY_FLOW_COUNTER;
    for _ in 0..2 {
        while !rig.model.take_commands().into_iter().any(is_sample) {
            assert!(
                sent.elapsed().as_secs() < 60,
                "{} commands, and no sample",
                rig.model.stats().commands - before
            );
            std::thread::sleep(AGE);
        }
    }
    assert!(rig.port.flow_idle_time(ids[2]).unwrap() >= Duration::from_millis(500));
    rig.close();
}

/// A connection of a NAT: counted, marked, and given an address and a port of its own.
fn connection(number: u32, priority: u32) -> FlowRule {
    changed(from_port(number as u16, FlowTarget::Queue(1)), |it| {
        it.pattern.dst_ip = Some(std::net::IpAddr::from([198, 18, (number >> 16) as u8, 2]).into());
        (it.priority, it.mark, it.count) = (priority, Some(number), true);
        it.edits =
            vec![FlowEdit::SetSrcIp(Ipv4Addr::from_bits(number).into()), FlowEdit::SetSrcPort(7)];
    })
}

#[test]
fn a_hundred_thousand_rules_take_no_more_than_three_commands_each_from_first_to_last() {
    const RULES: u32 = 100_000;
    const STEP: u32 = RULES / 10;
    let in_order = |number| changed(connection(number, number), |it| it.edits.clear());
    let shapes: [(_, &dyn Fn(u32) -> FlowRule); 3] = [
        (1, &|number| connection(number, 0)),
        (1000, &|number| connection(number, number % 7)),
        (100, &in_order),
    ];
    for (batch, shape) in shapes {
        let mut rig = two_queues("");
        for start in (0..RULES).step_by(STEP as usize) {
            let before = rig.model.stats().commands;
            let rules: Vec<_> = (start..start + STEP).map(shape).collect();
            rules.chunks(batch).for_each(|batch| _ = rig.port.create_flows(batch).unwrap());
            let each = (rig.model.stats().commands - before) as f64 / f64::from(STEP);
            println!("batches of {batch}, from rule {start}: {each} commands each");
            assert!(each <= 3.0, "{each} commands each from rule {start}");
        }
        for serial in [0, 999, 65_535] {
            assert_eq!(fate(&mut rig, serial), Some((1, Some(serial))));
            assert_eq!(rig.port.query_flow(FlowId(serial)).unwrap().packets, 1);
        }
        rig.close();
    }
}
