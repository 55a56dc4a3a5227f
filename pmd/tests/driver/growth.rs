//! Ten times as many rules, addresses or VLANs cost at most 15 times the commands, in any order.

use cxpmd::emu::CommandRecord;
use cxpmd::{FlowTarget, IpVersion, MacAddress, Masked, PortConfig, Rss};
use cxpmd_prm::Opcode;
use cxpmd_testkit::driver::frames::{addressed, tagged, udp};
use cxpmd_testkit::driver::rig::{Rig, refusal};
use fastrand::Rng;

use crate::flows::{from_port, rule};

/// The number that comes at a turn, of so many turns. No two are the same.
type Order = fn(u16, u16) -> u16;

const ORDERS: [(&str, Order); 6] = [
    ("ascending", |turn, _| turn),
    ("descending", |turn, count| count - 1 - turn),
    ("inwards", |turn, count| if turn % 2 == 0 { count - 1 - turn / 2 } else { turn / 2 }),
    ("outwards", |turn, count| count / 2 + turn / 2 - turn % 2 * turn),
    ("halving", |turn, count| {
        let mut all: Vec<_> = (0..count).collect();
        all.sort_by_key(|number| number.reverse_bits());
        all[usize::from(turn)]
    }),
    ("random", |turn, count| {
        let mut all: Vec<_> = (0..count).collect();
        Rng::with_seed(1).shuffle(&mut all);
        all[usize::from(turn)]
    }),
];

fn commands(rig: &mut Rig, work: impl FnOnce(&mut Rig)) -> u64 {
    let before = rig.model.stats().commands;
    work(rig);
    rig.model.stats().commands - before
}

/// `cost` gives the commands that adding so many takes, and removing them.
#[track_caller]
fn assert_linear(case: &str, few: u16, cost: impl Fn(u16) -> [u64; 2]) {
    let (small, large) = (cost(few), cost(10 * few));
    println!("{case}: {small:?} for {few}, {large:?} for ten times that");
    assert!(large[0] <= 15 * small[0] && large[1] <= 15 * small[1], "{case}: {small:?} {large:?}");
}

/// Rule `turn` takes source port `turn`; `shape` may make it take more.
fn rules(
    count: u16,
    priority: impl Fn(u16) -> u16,
    shape: fn(u16, &mut cxpmd::FlowRule),
) -> [u64; 2] {
    let mut rig = Rig::new("", |config| config.rx_queues = 2);
    let mut made = Vec::new();
    let adding = commands(&mut rig, |rig| {
        for turn in 0..count {
            let mut rule = from_port(turn, FlowTarget::Queue(1));
            (rule.priority, rule.mark) = (priority(turn).into(), Some(turn.into()));
            shape(turn, &mut rule);
            made.push((rig.port.create_flow(&rule).unwrap(), rule));
        }
    });
    for port in (0..count).step_by(usize::from(count / 10)) {
        let takes = |it: Masked<u16>| port & it.mask == it.value & it.mask;
        let matching = made.iter().filter(|(_, rule)| rule.pattern.src_port.is_some_and(takes));
        let best = matching.min_by_key(|(_, rule)| rule.priority).unwrap();
        assert_eq!(rig.receive_one(udp(64, port.into())).unwrap().1.mark(), best.1.mark);
    }
    let removing = commands(&mut rig, |rig| {
        made.iter().for_each(|&(id, _)| rig.port.destroy_flow(id).unwrap());
    });
    rig.close();
    [adding, removing]
}

#[test]
fn rules_from_both_ends_of_the_priorities_take_a_few_commands_each() {
    let priority = |turn| if turn % 2 == 0 { 60_000 - turn / 2 } else { turn / 2 };
    let [adding, _] = rules(300, priority, |_, _| {});
    assert!(adding < 4 * 300, "{adding} commands");
}

#[test]
fn rules_of_one_mask_cost_in_proportion() {
    for (name, order) in ORDERS {
        assert_linear(name, 100, |count| rules(count, |turn| order(turn, count), |_, _| {}));
    }
}

#[test]
fn overlapping_rules_of_many_masks_cost_in_proportion() {
    let shape = |turn, rule: &mut cxpmd::FlowRule| {
        rule.pattern.ip_version = Some(IpVersion::V4);
        rule.pattern.src_port = Some(Masked { value: turn, mask: !(turn % 61) });
    };
    for (name, order) in ORDERS {
        assert_linear(name, 100, |count| rules(count, |turn| 7 * order(turn, count), shape));
    }
}

#[test]
fn rules_that_take_several_groups_cost_in_proportion() {
    let shape = |turn, rule: &mut cxpmd::FlowRule| {
        rule.target = FlowTarget::Rss(Rss::default());
        rule.pattern.vlan_tci = Some(Masked::from(turn));
    };
    for (name, order) in &ORDERS[..3] {
        assert_linear(name, 30, |count| {
            let mut rig = Rig::new("", |config| config.rx_queues = 2);
            let adding = commands(&mut rig, |rig| {
                for turn in 0..count {
                    let mut rule = rule(FlowTarget::Drop, |_| {});
                    rule.priority = order(turn, count).into();
                    shape(turn, &mut rule);
                    rig.port.create_flow(&rule).unwrap();
                }
            });
            [adding, commands(&mut rig, |rig| rig.port.flush_flows().unwrap())]
        });
    }
}

fn address(first: u8, number: u16) -> MacAddress {
    let [high, low] = number.to_be_bytes();
    MacAddress([first, 9, 0, 0, high, low])
}

fn vlan(number: u16) -> u16 {
    3 * number + 1
}

/// Adds `count` of something with `set`, one by one, and removes them again.
fn filters(
    count: u16,
    order: Order,
    set: impl Fn(&mut PortConfig, u16, bool),
    frame: impl Fn(u16) -> Vec<u8>,
) -> [u64; 2] {
    // As in testpmd, whose ports start promiscuous.
    let mut rig = Rig::new("", |config| config.promiscuous = true);
    rig.port.set_promiscuous(false).unwrap();
    let costs = [true, false].map(|is_added| {
        let cost = commands(&mut rig, |rig| {
            for number in (0..count).map(|turn| order(turn, count)) {
                rig.port.configure(|config| set(config, number, is_added)).unwrap();
            }
        });
        for number in [0, count / 2, count - 1, count] {
            assert_eq!(rig.receive_one(frame(number)).is_some(), is_added && number < count);
        }
        cost
    });
    rig.close();
    costs
}

fn set<T: Ord>(all: &mut std::collections::BTreeSet<T>, one: T, is_added: bool) {
    assert!(if is_added { all.insert(one) } else { all.remove(&one) });
}

fn set_vlan(config: &mut PortConfig, number: u16, is_added: bool) {
    config.vlan_filter = true;
    set(&mut config.vlans, vlan(number), is_added);
}

#[test]
fn addresses_cost_in_proportion() {
    for (first, few, (name, order)) in [(2, 100, ORDERS[2]), (1, 400, ORDERS[0])] {
        let change = |it: &mut PortConfig, at, on| set(&mut it.addresses, address(first, at), on);
        let frame = |at| addressed(udp(64, 0), address(first, at));
        assert_linear(name, few, |count| filters(count, order, change, frame));
    }
}

/// A rule of seven entries, which marks frames from address `turn` with that number.
fn spread(turn: u16, priority: u16) -> cxpmd::FlowRule {
    let mut rule = rule(FlowTarget::Rss(Rss::default()), |it| {
        it.src_mac = Some(address(2, turn).into());
    });
    (rule.priority, rule.mark) = (priority.into(), Some(turn.into()));
    rule
}

#[track_caller]
fn assert_marked(rig: &mut Rig, turns: impl Iterator<Item = u16>) {
    for turn in turns {
        let mut frame = udp(64, 0);
        frame[6..12].copy_from_slice(&address(2, turn).0);
        assert_eq!(rig.receive_one(frame).unwrap().1.mark(), Some(turn.into()));
    }
}

#[test]
fn the_table_fills_to_its_limit_and_then_refuses_by_name() {
    let mut rig = Rig::new("profile=vf", |config| config.rx_queues = 2);
    let is_taken = |&turn: &u16| rig.port.create_flow(&spread(turn, turn % 3)).is_ok();
    let made = (0..).take_while(is_taken).count() as u16;
    assert_eq!(made, (32768 - 14) / 7);
    assert!(refusal(rig.port.create_flow(&spread(made, 0))).contains("this card holds 32768"));
    assert!(rig.model.stats().commands < 8 * 32768, "{}", rig.model.stats().commands);
    assert_marked(&mut rig, (0..made).step_by(100));
    rig.close();
}

#[test]
fn a_table_that_is_full_of_nearly_empty_groups_is_built_anew() {
    const ROUND: u16 = 2500;
    let mut rig = Rig::new("profile=vf", |config| config.rx_queues = 2);
    rig.model.record_commands(true);
    let is_new_root = |it: CommandRecord| Opcode(it.opcode()) == Opcode::SET_FLOW_TABLE_ROOT;
    let mut kept = Vec::new();
    for round in 0..10 {
        let mut passing = Vec::new();
        for turn in round * ROUND..(round + 1) * ROUND {
            let id = rig.port.create_flow(&spread(turn, round)).unwrap();
            // So that each group keeps an entry, and with it all its indices.
            if turn % 50 == 0 {
                kept.push(turn)
            } else {
                passing.push(id)
            }
            if rig.model.take_commands().into_iter().any(is_new_root) {
                assert_marked(&mut rig, kept.into_iter().chain([turn]));
                return rig.close();
            }
        }
        passing.into_iter().for_each(|id| rig.port.destroy_flow(id).unwrap());
    }
    panic!("the table was never built anew");
}

#[test]
fn vlans_cost_in_proportion() {
    for (name, order) in ORDERS {
        let frame = |at| tagged(udp(64, 0), vlan(at));
        assert_linear(name, 70, |count| filters(count, order, set_vlan, frame));
    }
}

#[test]
fn addresses_and_vlans_together_cost_their_sum() {
    let change = |it: &mut PortConfig, at, on| {
        set(&mut it.addresses, address(2, at), on);
        set_vlan(it, at, on);
    };
    let frame = |at| tagged(addressed(udp(64, 0), address(2, at)), vlan(at / 2));
    assert_linear("both", 20, |count| filters(count, ORDERS[5].1, change, frame));
}
