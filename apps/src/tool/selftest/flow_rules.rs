//! The checks of flow rules.

use std::time::Duration;

use cxpmd::{
    Device, FlowDirection, FlowEdit, FlowId, FlowPattern, FlowRule, FlowTarget, IpVersion, TagKind,
};
use etherparse::Ipv4Header;

use super::check::{Check, Outcome, ensure, expect, wait_for, with};
use super::looped_port::{HOSTS, LoopedPort};

pub const CHECKS: &[Check] = &[
    Check::feature("Ethernet: flow rules that steer and mark", steering_rules),
    Check::feature("Ethernet: flow rules that drop and count", dropping_rules),
    Check::feature("Ethernet: flow rules on fragments", fragment_rules),
    Check::feature("Ethernet: flow rules that jump and pass", chained_rules),
    Check::feature("Ethernet: flow rules that rewrite", rewriting_rules),
    Check::feature("Ethernet: flow rules that push, set and pop tags", tagging_rules),
    Check::feature("Ethernet: flow rules that age", ageing_rules),
    Check::feature("Ethernet: a flow rule's actions change", changing_rules),
    Check::feature("Ethernet: a flow table grows", many_rules),
    Check::feature("assumed by cxpmd: two flow groups may hold equal entries", moving_rules),
    Check::model_assumption(
        "assumed by the model: flow counters leave out the check sequence",
        counted_bytes,
    ),
];

pub fn to_udp_port(port: u16, target: FlowTarget) -> FlowRule {
    const UDP: u8 = 17;
    let pattern = with(|udp: &mut FlowPattern| {
        (udp.ip_protocol, udp.dst_port) = (Some(UDP.into()), Some(port.into()))
    });
    FlowRule::new(pattern, target)
}

fn counting(port: &mut LoopedPort, mut rule: FlowRule) -> Outcome<FlowId> {
    rule.count = true;
    Ok(port.ethernet.port.create_flow(&rule)?)
}

/// The bytes that a rule has counted, once it has counted `packets`.
fn bytes_of(port: &LoopedPort, rule: FlowId, packets: u64) -> Outcome<u64> {
    wait_for("a rule's count", || {
        let count = port.ethernet.port.query_flow(rule)?;
        Ok((count.packets == packets).then_some(count.bytes))
    })
}

fn steering_rules(device: &Device) -> Outcome {
    let mut port = LoopedPort::open(device, |config| (config.rx_queues, config.rss) = (2, None))?;
    let mut steer = to_udp_port(1, FlowTarget::Queue(1));
    steer.mark = Some(77);
    port.ethernet.port.create_flow(&steer)?;
    let came = port.echo(&[port.udp([9, 1], 64), port.udp([9, 3], 64)])?;
    let seen: Vec<_> = came.iter().map(|(queue, packet)| (*queue, packet.mark())).collect();
    expect("the queues and marks", seen, vec![(1, Some(77)), (0, None)])
}

fn dropping_rules(device: &Device) -> Outcome {
    let mut port = LoopedPort::open(device, |_| {})?;
    let dropping = counting(&mut port, to_udp_port(2, FlowTarget::Drop))?;
    let packets = [2, 2, 3].map(|to| port.packet(&port.udp([9, to], 64)));
    port.exchange(packets.into_iter().collect::<Outcome<_>>()?, 1)?;
    bytes_of(&port, dropping, 2)?;
    // The port reads its rules' counters in bulk.
    expect("the port's count of drops by rule", port.ethernet.port.stats()?.drops.by_rule, Some(2))
}

fn fragment_rules(device: &Device) -> Outcome {
    const FLAGS_AND_OFFSET: usize = 14 + 6;
    let mut port = LoopedPort::open(device, |config| (config.rx_queues, config.rss) = (2, None))?;
    let fragments = with(|pattern: &mut FlowPattern| {
        (pattern.ip_version, pattern.fragment) = (Some(IpVersion::V4), Some(true));
    });
    port.ethernet.port.create_flow(&FlowRule::new(fragments, FlowTarget::Queue(1)))?;
    // A whole datagram, a first fragment and a last one.
    let frames = [0x4000u16, 0x2000, 0x0010].map(|word| {
        let mut frame = port.udp([9, 1], 74);
        frame[FLAGS_AND_OFFSET..][..2].copy_from_slice(&word.to_be_bytes());
        let header = Ipv4Header::from_slice(&frame[14..]).expect("we made it").0;
        frame[FLAGS_AND_OFFSET + 4..][..2]
            .copy_from_slice(&header.calc_header_checksum().to_be_bytes());
        frame
    });
    let queues: Vec<_> = port.echo(&frames)?.iter().map(|came| came.0).collect();
    expect("the queues", queues, vec![0, 1, 1])
}

/// The mark of a rule with no fate must outlast two more tables.
fn chained_rules(device: &Device) -> Outcome {
    let mut port = LoopedPort::open(device, |config| (config.rx_queues, config.rss) = (2, None))?;
    let mut rules = [
        FlowRule::new(FlowPattern::default(), FlowTarget::Pass),
        to_udp_port(1, FlowTarget::Jump(1)),
        to_udp_port(1, FlowTarget::Queue(1)),
    ];
    (rules[0].mark, rules[1].priority, rules[2].group) = (Some(5), 1, 1);
    port.ethernet.port.create_flows(&rules)?;
    let came = port.echo(&[port.udp([9, 1], 64), port.udp([9, 3], 64)])?;
    let seen: Vec<_> = came.iter().map(|(queue, packet)| (*queue, packet.mark())).collect();
    expect("the queues and marks", seen, vec![(1, Some(5)), (0, Some(5))])
}

/// Has a rule edit what is sent to a port, or what arrives for it.
pub fn editing(
    port: &mut LoopedPort,
    mut rule: FlowRule,
    edits: impl Into<Vec<FlowEdit>>,
) -> Outcome {
    if rule.target == FlowTarget::Send {
        rule.direction = FlowDirection::Egress;
    }
    rule.edits = edits.into();
    Ok(port.ethernet.port.create_flow(&rule).map(drop)?)
}

pub fn becomes(port: &mut LoopedPort, sent: &[u8], expected: &[u8], step: &str) -> Outcome {
    let came = port.loop_back(port.packet(sent)?)?;
    ensure(came.to_vec() == expected, || format!("the frame is wrong after {step}"))
}

fn rewriting_rules(device: &Device) -> Outcome {
    let mut port = LoopedPort::open(device, |_| {})?;
    for (to, target) in [(1, FlowTarget::Queue(0)), (2, FlowTarget::Send)] {
        let mut rule = to_udp_port(to, target);
        rule.pattern.ip_version = Some(IpVersion::V4);
        editing(&mut port, rule, [FlowEdit::SetSrcIp(HOSTS[1].into()), FlowEdit::SetSrcPort(77)])?;
        let (sent, expected) =
            (port.udp([9, to], 64), port.udp_between([HOSTS[1]; 2], [77, to], 64));
        becomes(&mut port, &sent, &expected, "a rewrite")?;
    }
    Ok(())
}

fn tagging_rules(device: &Device) -> Outcome {
    let mut port = LoopedPort::open(device, |_| {})?;
    let [plain, other] = [1, 2].map(|to| port.udp([9, to], 64));
    let tagged = |frame: &[u8], id| [&frame[..12], &[0x81, 0, 0, id], &frame[12..]].concat();
    let of_tagged = |to| {
        let mut rule = to_udp_port(to, FlowTarget::Queue(0));
        rule.pattern.tagged = Some(true);
        rule
    };
    let push = FlowEdit::PushVlan(TagKind::Customer, 5);
    editing(&mut port, to_udp_port(1, FlowTarget::Send), [push])?;
    becomes(&mut port, &plain, &tagged(&plain, 5), "a push")?;
    editing(&mut port, of_tagged(1), [FlowEdit::SetVlanId(6)])?;
    becomes(&mut port, &plain, &tagged(&plain, 6), "a new id")?;
    editing(&mut port, of_tagged(2), [FlowEdit::PopVlan])?;
    becomes(&mut port, &tagged(&other, 5), &other, "a pop")
}

fn ageing_rules(device: &Device) -> Outcome {
    let mut port = LoopedPort::open(device, |_| {})?;
    let mut rules = [1, 2].map(|to| to_udp_port(to, FlowTarget::Queue(0)));
    rules.iter_mut().for_each(|rule| rule.age = Some(Duration::from_millis(50)));
    let ids = port.ethernet.port.create_flows(&rules)?;
    wait_for("the ageing of both rules", || {
        Ok((port.ethernet.port.aged_flows()? == ids).then_some(()))
    })?;
    wait_for("the return of the rule with frames", || {
        port.echo(&[port.udp([9, 1], 64)])?;
        Ok((port.ethernet.port.aged_flows()? == ids[1..]).then_some(()))
    })
}

fn changing_rules(device: &Device) -> Outcome {
    let mut port = LoopedPort::open(device, |config| (config.rx_queues, config.rss) = (3, None))?;
    let id = port.ethernet.port.create_flow(&to_udp_port(1, FlowTarget::Queue(1)))?;
    for (queue, mark) in [(2, Some(7)), (1, Some(8)), (2, None)] {
        let change =
            |rule: &mut FlowRule| (rule.target, rule.mark) = (FlowTarget::Queue(queue), mark);
        port.ethernet.port.update_flow(id, change)?;
        let came = port.echo(&[port.udp([9, 1], 64)])?;
        expect("the queue and mark", (came[0].0, came[0].1.mark()), (queue, mark))?;
    }
    Ok(())
}

/// More than the first table keeps, if the card has a larger one.
fn many_rules(device: &Device) -> Outcome {
    const RULES: u16 = 70;
    let mut port = LoopedPort::open(device, |config| (config.rx_queues, config.rss) = (2, None))?;
    let rules: Vec<_> = (1..=RULES).map(|to| to_udp_port(to, FlowTarget::Queue(1))).collect();
    port.ethernet.port.create_flows(&rules)?;
    takes_ports_up_to(&mut port, RULES)
}

fn takes_ports_up_to(port: &mut LoopedPort, last: u16) -> Outcome {
    let frames: Vec<_> = (1..=last + 1).map(|to| port.udp([9, to], 64)).collect();
    let queues: Vec<_> = port.echo(&frames)?.iter().map(|came| came.0).collect();
    expect("the queues", queues, [vec![1; last.into()], vec![0]].concat())
}

/// Each rule's priority lies between those of the previous two. The flow table soon has no free
/// entries there, so the driver has to move flow groups.
fn moving_rules(device: &Device) -> Outcome {
    const RULES: u16 = 30;
    let mut port = LoopedPort::open(device, |config| (config.rx_queues, config.rss) = (2, None))?;
    for to in 1..=RULES {
        let mut rule = to_udp_port(to, FlowTarget::Queue(1));
        rule.priority = if to % 2 == 0 { to.into() } else { 1 << (31 - to / 2) };
        port.ethernet.port.create_flow(&rule)?;
    }
    takes_ports_up_to(&mut port, RULES)
}

fn counted_bytes(device: &Device) -> Outcome {
    let mut port = LoopedPort::open(device, |_| {})?;
    let rule = counting(&mut port, to_udp_port(1, FlowTarget::Queue(0)))?;
    port.echo(&[port.udp([9, 1], 100)])?;
    expect("the bytes of a frame of 100", bytes_of(&port, rule, 1)?, 100)
}
