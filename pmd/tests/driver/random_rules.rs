//! Random rules and frames, held to the reference matcher, also between any two commands of a change.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use cxpmd::error::ErrorKind;
use cxpmd::{Error, FlowDirection, FlowEdit, FlowId, FlowPattern, FlowRule, FlowTarget, IpVersion};
use cxpmd::{MacAddress, Masked, Packet, Port, Rss, TagKind, Tunnel};
use cxpmd_testkit::driver::rig::Rig;
use cxpmd_testkit::driver::sketch::{Above, CUSTOMER, SERVICE, Sketch, TUNNELS};
use fastrand::Rng;

use crate::reference_matcher::{Outcome, matches, walk};

const QUEUES: usize = 4;
const GROUPS: [u32; 5] = [0, 0, 1, 3, 1000];

/// Values come from small sets, so that rules and frames meet.
struct Dice(Rng);

impl Dice {
    fn pick<T: Clone>(&mut self, all: &[T]) -> T {
        all[self.0.usize(..all.len())].clone()
    }

    fn one_in(&mut self, odds: u8) -> bool {
        self.0.u8(..odds) == 0
    }

    fn maybe<T>(&mut self, odds: u8, value: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.one_in(odds).then(|| value(self))
    }

    fn address(&mut self, is_v6: bool) -> IpAddr {
        let all = if is_v6 {
            ["fd00::1", "fd00::9", "fd07:1::1"]
        } else {
            ["10.0.0.1", "10.0.0.9", "10.7.0.1"]
        };
        self.pick(&all).parse().unwrap()
    }

    fn port(&mut self) -> u16 {
        self.pick(&[53, 80, 1023, 1024, 1500, 40_000])
    }

    fn mac(&mut self) -> [u8; 6] {
        [2, 0, 0, 0, self.0.u8(..2), self.0.u8(1..3)]
    }

    fn packet(&mut self) -> Sketch {
        let flags = self.pick(&[0x02, 0x10, 0x12]);
        let icmp = Above::Icmp { kind: self.pick(&[3, 8]), code: self.0.u8(1..3) };
        let tcp = Above::Tcp { flags, sequence: 1, ack: 1, window: 9 };
        let (is_v6, above) = (
            self.one_in(3),
            self.pick(&[tcp.clone(), tcp, Above::Udp, Above::Udp, icmp, Above::Sctp]),
        );
        let mut packet = Sketch::usual(is_v6, above);
        packet.ends = [(); 2].map(|()| SocketAddr::new(self.address(is_v6), self.port()));
        // A fragment's checksum covers addresses that an edit could not adjust it for.
        packet.is_fragment = packet.above == Above::Sctp && self.one_in(2);
        self.dress(packet)
    }

    fn dress(&mut self, mut frame: Sketch) -> Sketch {
        frame.macs = Some([self.mac(), self.mac()]);
        for _ in 0..self.pick(&[0, 0, 1, 2]) {
            frame
                .tags
                .push([self.pick(&[CUSTOMER, CUSTOMER, SERVICE]), self.pick(&[5, 6, 0x6005])]);
        }
        (frame.class, frame.hop_limit) = (self.pick(&[0, 0xb9]), self.pick(&[1, 64]));
        frame
    }

    /// Its payload ends in `serial`.
    fn frame(&mut self, tunnels: &[Tunnel], serial: u8) -> Sketch {
        let mut inner = self.packet();
        inner.payload.push(serial);
        if self.one_in(2) {
            return inner;
        }
        let kind = self.pick(tunnels);
        if matches!(kind, Tunnel::Gre | Tunnel::Geneve) && self.one_in(2) {
            (inner.macs, inner.tags) = (None, Vec::new());
        }
        let mut frame = inner.inside(kind, self.one_in(3));
        if let Above::Tunnel { id, has_checksum, .. } = &mut frame.above {
            *id = id
                .and(Some(self.pick(&[1, 42, 0x12_3456])))
                .filter(|_| kind != Tunnel::Gre || !self.one_in(3));
            *has_checksum = self.one_in(3);
        }
        if kind == Tunnel::Vxlan && self.one_in(3) {
            frame.ends[1].set_port(8472);
        }
        self.dress(frame)
    }

    /// A mask that keeps the value's lowest bit that is set, since a field that a frame lacks is 0.
    fn masked<T: TryFrom<u32> + Into<u32> + Copy>(
        &mut self,
        odds: u8,
        value: T,
    ) -> Option<Masked<T>> {
        let (bits, all) = (value.into(), u32::MAX >> (32 - 8 * size_of::<T>()));
        let mask =
            (self.pick(&[all, all, self.0.clone().u32(..)]) | bits & bits.wrapping_neg()) & all;
        self.maybe(odds, |_| Masked { value, mask: mask.try_into().ok().unwrap() })
    }

    /// One that matches `frame`.
    fn pattern(&mut self, frame: &Sketch, odds: u8) -> FlowPattern {
        let mut it = FlowPattern::default();
        if let Some([destination, source]) = frame.macs {
            it.dst_mac = self.maybe(3 * odds, |_| MacAddress(destination).into());
            it.src_mac = self.maybe(3 * odds, |_| MacAddress(source).into());
            let kind = |dice: &mut Self, own| {
                dice.pick(&[
                    TagKind::Either,
                    if own == SERVICE { TagKind::Service } else { TagKind::Customer },
                ])
            };
            match frame.tags[..] {
                _ if !self.one_in(odds) => {}
                [] => it.tagged = Some(false),
                [[own, tci], ref rest @ ..] => {
                    (it.tag_kind, it.vlan_tci) = (Some(kind(self, own)), self.masked(2, tci));
                    match rest {
                        [] => it.second_tagged = self.maybe(2, |_| false),
                        &[[own, tci], ..] => {
                            (it.second_tag_kind, it.second_vlan_tci) =
                                (Some(kind(self, own)), self.masked(2, tci))
                        }
                    }
                }
            }
        }
        let version = if frame.ends[0].is_ipv4() { IpVersion::V4 } else { IpVersion::V6 };
        it.ip_version = self.maybe(2, |_| version);
        let mut prefix = |at: usize| {
            self.maybe(2 * odds, |dice| {
                Masked::prefix(frame.ends[at].ip(), dice.pick(&[16, 29, 32])).unwrap()
            })
        };
        (it.src_ip, it.dst_ip) = (prefix(0), prefix(1));
        (it.traffic_class, it.hop_limit) =
            (self.masked(3 * odds, frame.class), self.masked(3 * odds, frame.hop_limit));
        it.fragment = self.maybe(3 * odds, |_| frame.is_fragment);
        if let (Above::Tunnel { kind, id, has_checksum, inner }, false) =
            (&frame.above, self.one_in(4))
        {
            (it.tunnel, it.tunnel_id) = (Some(*kind), id.and_then(|id| self.masked(2, id)));
            if matches!(kind, Tunnel::Gre | Tunnel::Geneve) {
                it.tunnel_protocol = self.maybe(2, |_| inner.carried_type().into());
            }
            let flags = Masked { value: u16::from(*has_checksum) << 15, mask: 0x9000 };
            it.gre_flags = self.maybe(3, |_| flags).filter(|_| *kind == Tunnel::Gre);
            it.inner = self.maybe(2, |dice| Box::new(dice.pattern(inner, odds)));
        } else if self.one_in(2) {
            it.ip_protocol = Some(frame.protocol().into());
            self.above_ip(&mut it, frame);
        }
        it
    }

    fn above_ip(&mut self, it: &mut FlowPattern, frame: &Sketch) {
        if [6, 17].contains(&frame.protocol()) {
            let [source, destination] = frame.ends.map(|end| end.port());
            let around = |dice: &mut Self, port: u16| {
                port - dice.0.u16(..40)..=port + dice.pick(&[0, 3, 600])
            };
            (it.src_port, it.dst_port) = (self.masked(4, source), self.masked(4, destination));
            it.src_ports = self.maybe(8, |dice| around(dice, source));
            it.dst_ports = self.maybe(3, |dice| around(dice, destination));
        }
        match frame.above {
            Above::Tcp { flags, .. } => it.tcp_flags = self.masked(3, flags),
            Above::Icmp { kind, code } => {
                (it.icmp_type, it.icmp_code) = (self.masked(2, kind), self.masked(2, code))
            }
            _ => {}
        }
    }

    /// Some are not allowed for the pattern or the card.
    fn actions(&mut self, rule: &mut FlowRule, sample: &Sketch) {
        let is_egress = rule.direction == FlowDirection::Egress;
        let mut rss = Rss::default();
        (rss.table, rss.inner) = (vec![self.0.usize(..QUEUES)], self.one_in(2));
        let own = if is_egress {
            [FlowTarget::Send, FlowTarget::Send]
        } else {
            [FlowTarget::Queue(self.0.usize(..QUEUES)), FlowTarget::Rss(rss)]
        };
        let jump = FlowTarget::Jump(self.pick(&GROUPS[2..]));
        rule.target = self.pick(
            &[
                &own[..],
                &own,
                &[FlowTarget::Drop, FlowTarget::Pass, FlowTarget::Pass, jump.clone(), jump],
            ]
            .concat(),
        );
        let marks = !is_egress && rule.target != FlowTarget::Drop;
        rule.mark = self.maybe(2, |dice| dice.0.u32(..1000)).filter(|_| marks);
        (rule.flag, rule.count) = (marks && rule.mark.is_none() && self.one_in(4), self.one_in(2));

        let inner = sample.inner().filter(|_| rule.pattern.tunnel.is_some() && self.one_in(2));
        let is_v6 = inner.unwrap_or(sample).ends[0].is_ipv6();
        let new_header =
            |inner: &Sketch| [&[2; 12][..], &inner.ether_type().to_be_bytes()].concat();
        let leave = inner.map(|it| {
            if self.one_in(2) {
                FlowEdit::Decapsulate
            } else {
                FlowEdit::DecapsulateIp(new_header(it))
            }
        });
        let outer = |kind, is_v6| {
            sample
                .with(|it| it.macs = it.macs.filter(|_| kind == Tunnel::Vxlan))
                .inside(kind, is_v6)
                .outer_headers()
        };
        let edits = [
            FlowEdit::PopVlan,
            FlowEdit::SetSrcMac(MacAddress(self.mac())),
            FlowEdit::SetDstMac(MacAddress(self.mac())),
            FlowEdit::SetVlanId(6),
            FlowEdit::SetSrcIp(self.address(is_v6)),
            FlowEdit::SetDstIp(self.address(is_v6)),
            FlowEdit::SetDscp(46),
            self.pick(&[FlowEdit::SetHopLimit(1), FlowEdit::DecrementHopLimit]),
            FlowEdit::SetSrcPort(self.port()),
            FlowEdit::PushVlan(self.pick(&[TagKind::Customer, TagKind::Service]), 5),
            FlowEdit::Encapsulate(outer(Tunnel::Vxlan, false)),
        ];
        rule.edits =
            leave.into_iter().chain(edits.into_iter().filter(|_| self.one_in(9))).collect();
        // The card parses two tags and one tunnel, and it does not adjust ICMPv6's checksum.
        let goes_on = matches!(rule.target, FlowTarget::Pass | FlowTarget::Jump(_));
        let hashes = matches!(rule.target, FlowTarget::Rss(_));
        let hashed =
            if inner.is_some() { rule.pattern.inner.as_deref() } else { Some(&rule.pattern) };
        let has_ports = hashed
            .is_some_and(|it| [6, 17].map(|it: u8| Some(it.into())).contains(&it.ip_protocol));
        rule.edits.retain(|edit| match edit {
            FlowEdit::PushVlan(..) | FlowEdit::Encapsulate(_) => !goes_on && !hashes,
            FlowEdit::SetSrcIp(_) | FlowEdit::SetDstIp(_) => has_ports,
            _ => true,
        });
    }
}

struct Trial {
    rig: Rig,
    dice: Dice,
    frames: Vec<Sketch>,
    rules: BTreeMap<FlowId, FlowRule>,
    isolated: bool,
    /// How many frames met two rules or more, were edited, and could be judged at all.
    seen: [usize; 3],
}

fn outcome_of((queue, packet): &(usize, Packet)) -> Outcome {
    let (mark, is_flagged, hash) = (packet.mark(), packet.is_flagged(), Some(packet.rss_hash()));
    Outcome { queue: *queue, mark, is_flagged, hash, bytes: packet.to_vec() }
}

fn is_as(found: Option<Outcome>, expected: &Option<Outcome>) -> bool {
    let hash = expected.as_ref().and_then(|it| it.hash);
    found.map(|it| Outcome { hash: hash.and(it.hash), ..it }) == *expected
}

impl Trial {
    fn new(profile: &str, seed: u64) -> Self {
        let (mut dice, isolated) = (Dice(Rng::with_seed(seed)), seed.is_multiple_of(3));
        let rig = Rig::new(&format!("profile={profile}"), |config| {
            (config.rx_queues, config.rss, config.mtu) = (QUEUES, None, 2000);
            (config.promiscuous, config.isolated, config.vxlan_ports) =
                (true, isolated, [8472].into());
        });
        let tunnels: Vec<_> = TUNNELS
            .into_iter()
            .filter(|&it| rig.device.limits().tunnels().any(|own| own == it))
            .collect();
        let frames = (0..60).map(|serial| dice.frame(&tunnels, serial)).collect();
        Self { rig, dice, frames, rules: BTreeMap::new(), isolated, seen: [0; 3] }
    }

    /// One that the port takes. Its pattern is never the reason for a refusal, since it has a frame.
    fn rule(&mut self) -> FlowRule {
        loop {
            let (sample, odds) = (self.dice.pick(&self.frames), self.dice.pick(&[2, 6]));
            let mut rule = FlowRule::new(self.dice.pattern(&sample, odds), FlowTarget::Drop);
            assert!(matches(&rule.pattern, &sample), "{rule:?} {sample:?}");
            (rule.group, rule.priority) = (self.dice.pick(&GROUPS), self.dice.0.u32(..40));
            rule.direction =
                if self.dice.one_in(4) { FlowDirection::Egress } else { FlowDirection::Ingress };
            self.dice.actions(&mut rule, &sample);
            match self.rig.port.validate_flow(&rule) {
                Ok(()) => return rule,
                Err(Error::Config(why)) => {
                    assert!(!why.contains("flow pattern"), "{why}: {rule:?}")
                }
                Err(error) => assert_eq!(error.kind(), ErrorKind::Unsupported),
            }
        }
    }

    /// Sends and receives every frame once, and checks where it goes and what counts it.
    fn check_at_rest(&mut self) {
        let Self { rig, frames, rules, isolated, seen, .. } = self;
        let counts = |port: &Port| {
            Vec::from_iter(rules.keys().map(|&id| port.query_flow(id).ok().map(|it| it.packets)))
        };
        let list: Vec<_> = rules.values().collect();
        for (frame, direction) in
            frames.iter().flat_map(|it| [(it, FlowDirection::Ingress), (it, FlowDirection::Egress)])
        {
            let Some(expected) = walk(&list, direction, *isolated, frame) else { continue };
            let mut counted = counts(&rig.port);
            expected.hits.iter().for_each(|&at| counted[at] = counted[at].map(|count| count + 1));
            let found = match direction {
                FlowDirection::Ingress => rig.receive_one(frame.bytes()).as_ref().map(outcome_of),
                _ => rig
                    .send(vec![rig.pool.packet_from(&frame.bytes()).unwrap()])
                    .pop()
                    .map(|bytes| Outcome { bytes, hash: Some(0), ..Outcome::default() }),
            };
            let acted: Vec<_> = expected.hits.iter().map(|&at| list[at]).collect();
            let story =
                format!("{frame:?}\ngave {found:?}\nnot {:?}\nafter {acted:?}", expected.outcome);
            assert!(is_as(found, &expected.outcome), "{story}");
            assert_eq!(counts(&rig.port), counted, "{story}");
            let is_edited = expected.outcome.is_some_and(|it| it.bytes != frame.bytes());
            for (count, is) in seen.iter_mut().zip([acted.len() > 1, is_edited, true]) {
                *count += usize::from(is);
            }
        }
    }

    /// Makes a random change. After each of its commands, every frame must fare as it would with each
    /// of the touched rules either as it was or as it will be.
    fn change_under_traffic(&mut self) {
        let (old, mut ids) = (self.rules.clone(), Vec::from_iter(self.rules.keys().copied()));
        self.dice.0.shuffle(&mut ids);
        ids.truncate(self.dice.0.usize(1..4));
        let (kind, next) = (self.dice.0.u8(..4), old.keys().last().map_or(0, |id| id.0 + 1));
        let new: Vec<_> = match kind {
            0 => ids.iter().map(|&id| (id, None)).collect(),
            1 if !ids.is_empty() => vec![(ids[0], Some(self.other_actions(&old[&ids[0]])))],
            _ => (next..next + self.dice.0.u32(1..4))
                .map(|id| (FlowId(id), Some(self.rule())))
                .collect(),
        };
        let allowed = self.frames.iter().map(|frame| {
            let mix = |chosen: usize| {
                let mut rules: BTreeMap<_, _> = old.iter().collect();
                for (_, (id, rule)) in
                    new.iter().enumerate().filter(|(at, _)| chosen >> at & 1 == 1)
                {
                    _ = if let Some(rule) = rule {
                        rules.insert(id, rule)
                    } else {
                        rules.remove(id)
                    };
                }
                let rules = Vec::from_iter(rules.into_values());
                walk(&rules, FlowDirection::Ingress, self.isolated, frame).map(|it| it.outcome)
            };
            (0..1 << new.len()).map(mix).collect::<Option<Vec<_>>>()
        });
        let allowed: Vec<_> = allowed.collect();
        let rules: Vec<_> = new.iter().filter_map(|it| it.1.clone()).collect();
        let change = |port: &mut Port| match kind {
            0 => port.destroy_flows(&ids).unwrap(),
            1 if !ids.is_empty() => port.update_flow(ids[0], |it| *it = rules[0].clone()).unwrap(),
            _ => {
                _ = port
                    .create_flows(&rules)
                    .inspect_err(|error| assert_eq!(error.kind(), ErrorKind::AlreadyExists))
            }
        };
        let frames: Vec<_> = self.frames.iter().map(Sketch::bytes).collect();
        self.rig.between_commands(&frames, change, |arrived| {
            for (serial, allowed) in
                allowed.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?)))
            {
                let own = || {
                    arrived
                        .iter()
                        .find(|it| it.1.data().last() == Some(&(serial as u8)))
                        .map(outcome_of)
                };
                assert!(
                    allowed.iter().any(|it| is_as(own(), it)),
                    "{:?} is not among {allowed:?} with {new:?}",
                    own()
                );
            }
        });
        self.rules = self.rig.port.flows().map(|(id, rule)| (id, rule.clone())).collect();
    }

    fn other_actions(&mut self, old: &FlowRule) -> FlowRule {
        loop {
            let sample = self.frames.iter().find(|frame| matches(&old.pattern, frame)).unwrap();
            let mut rule = old.clone();
            self.dice.actions(&mut rule, sample);
            if self
                .rig
                .port
                .validate_flow(&rule)
                .is_err_and(|it| it.kind() == ErrorKind::AlreadyExists)
            {
                return rule;
            }
        }
    }
}

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("CXPMD_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

#[test]
fn random_rules_act_as_the_reference_matcher_says() {
    let mut seen = [0; 3];
    for (seed, profile) in seeds(24).zip(["cx7", "cx6dx", "cx5", "cx7", "cx4lx"].iter().cycle()) {
        println!("seed {seed}");
        let mut trial = Trial::new(profile, seed);
        while trial.rules.len() < 30 {
            let rule = trial.rule();
            trial.rules.insert(trial.rig.port.create_flow(&rule).unwrap(), rule);
        }
        if seed % 2 == 1 {
            trial.rig.restart(|_| {});
        }
        trial.check_at_rest();
        seen = std::array::from_fn(|at| seen[at] + trial.seen[at]);
        trial.rig.close();
    }
    let [walked, edited, judged] = seen;
    assert!(judged > 100 * seeds(24).count() && 20 * walked.min(edited) > judged, "{seen:?}");
}

#[test]
fn no_frame_is_lost_or_misled_while_random_rules_change() {
    for (seed, profile) in seeds(4).zip(["cx7", "cx6dx", "cx7", "cx4lx"].iter().cycle()) {
        println!("seed {seed}");
        let mut trial = Trial::new(profile, 1000 + seed);
        (0..30).for_each(|_| trial.change_under_traffic());
        trial.check_at_rest();
        trial.rig.close();
    }
}
