//! Every mix of offloads, chains and formats, on seeded random traffic with random edits. The vector
//! and the portable path must each give what plain operations on byte vectors give.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use cxpmd::{Burst, FlowPattern, FlowRule, FlowTarget, L3Type, L4Type, Packet, Pool};
use cxpmd_testkit::driver::frames::{IPV4_CHECKSUM_AT, Transport, between, tagged};
use cxpmd_testkit::driver::rig::{Rig, TICK};
use fastrand::Rng;

const RECEIVING: [&str; 3] = ["rxq_cqe_comp_en=0", "rxq_cqe_comp_en=1", "mprq_en=1"];
const FRAMES: usize = 400;
const BUFFER_LEN: usize = 2048;
/// Frames to these ports get the port as their mark.
const MARKED_PORTS: [u16; 2] = [7, 8];
const HEADER: [u8; 22] = [2; 22];

#[derive(Clone, Copy, Debug)]
struct Features {
    mark: bool,
    strip_vlan: bool,
    timestamps: bool,
    scatter: bool,
}

/// What neighbouring frames mostly have in common, so that they compress and share WQEs.
#[derive(Clone, Copy)]
struct Flow {
    is_ipv6: bool,
    transport: Transport,
    is_fragment: bool,
    port: u16,
    tag: Option<u16>,
    edit: Edit,
    insert: Option<u16>,
}

#[derive(Clone, Copy, Debug)]
enum Edit {
    None,
    /// Spoils the IPv4 checksum, and asks for both.
    Checksums,
    Prepend,
    Trim,
    Chain,
    /// Sends it twice: as it is, and behind a header.
    Mirror,
    /// Sends each half behind a header.
    Split,
    Drop,
}

/// What the application can see of a packet.
#[derive(Debug, PartialEq)]
struct Seen {
    bytes: Vec<u8>,
    mark: Option<u32>,
    vlan: Option<u16>,
    has_timestamp: bool,
    kind: (Option<L3Type>, Option<L4Type>, bool, bool),
}

impl Seen {
    fn of(packet: &Packet) -> Self {
        let kind = packet.packet_type();
        Self {
            bytes: packet.to_vec(),
            mark: packet.mark(),
            vlan: packet.vlan(),
            has_timestamp: packet.timestamp().is_some(),
            kind: (kind.l3, kind.l4, kind.is_fragment, kind.is_tagged),
        }
    }
}

impl Flow {
    fn random(random: &mut Rng) -> Self {
        use Edit::*;
        let mut tag = || (random.u8(..3) == 0).then(|| random.u16(..) & 0xefff | 1);
        let (tag, insert, is_ipv6) = (tag(), tag(), random.u8(..4) == 0);
        let edits = [None, None, Checksums, Prepend, Trim, Chain, Mirror, Split, Drop];
        Self {
            is_ipv6,
            transport: random.choice([Transport::Udp, Transport::Tcp, Transport::Icmp]).unwrap(),
            is_fragment: !is_ipv6 && random.u8(..8) == 0,
            port: random.u16(7..11),
            tag,
            edit: random.choice(edits).unwrap(),
            insert,
        }
    }

    fn l4(&self) -> Option<L4Type> {
        match self.transport {
            _ if self.is_fragment => None,
            Transport::Tcp => Some(L4Type::Tcp),
            Transport::Udp => Some(L4Type::Udp),
            Transport::Icmp => None,
        }
    }

    /// A frame for the wire, and what the application is to see of it.
    fn frame(&self, features: Features, random: &mut Rng) -> (Vec<u8>, Seen) {
        let len = match random.u8(..12) {
            0 if features.scatter => random.usize(1..4) * BUFFER_LEN - random.usize(36..80),
            1 if features.scatter => random.usize(1400..8800),
            2 => random.usize(100..1380),
            _ => random.usize(40..100),
        };
        let payload: Vec<u8> = (0..len).map(|_| random.u8(..)).collect();
        let (ip, l3) = match self.is_ipv6 {
            true => (IpAddr::from(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1)), L3Type::Ipv6),
            false => (Ipv4Addr::new(198, 18, 0, 1).into(), L3Type::Ipv4),
        };
        let source = (ip, random.u16(..)).into();
        let mut bare = between(source, (ip, self.port).into(), self.transport, &payload);
        if self.is_fragment {
            let (mut header, _) = etherparse::Ipv4Header::from_slice(&bare[14..]).unwrap();
            header.fragment_offset = 8.try_into().unwrap();
            header.write(&mut &mut bare[14..]).unwrap();
        }
        let frame = self.tag.into_iter().fold(bare.clone(), tagged);
        let is_marked = features.mark && self.l4().is_some() && MARKED_PORTS.contains(&self.port);
        let seen = Seen {
            bytes: if features.strip_vlan { bare } else { frame.clone() },
            mark: is_marked.then_some(self.port.into()),
            vlan: self.tag.filter(|_| features.strip_vlan),
            has_timestamp: features.timestamps,
            kind: (Some(l3), self.l4(), self.is_fragment, self.tag.is_some()),
        };
        (frame, seen)
    }

    /// The packets to send for `packet`, each with the bytes that it is to have.
    fn edit(&self, mut packet: Packet, pool: &Pool, random: &mut Rng) -> Vec<(Packet, Vec<u8>)> {
        let bytes = packet.to_vec();
        let with_header = |mut packet: Packet, bytes: &[u8]| {
            packet.prepend(HEADER.len()).unwrap().copy_from_slice(&HEADER);
            (packet, [&HEADER, bytes].concat())
        };
        match self.edit {
            Edit::None => vec![(packet, bytes)],
            Edit::Checksums => {
                if !self.is_ipv6 {
                    let tag_len = if bytes[12] == 0x81 { 4 } else { 0 };
                    packet.data_mut()[IPV4_CHECKSUM_AT + tag_len] ^= 1;
                    packet.request_ip_checksum();
                }
                if self.l4().is_some() {
                    packet.request_l4_checksum();
                }
                vec![(packet, bytes)]
            }
            Edit::Prepend => vec![with_header(packet, &bytes)],
            Edit::Trim => {
                let len = random.usize(..bytes.len() - 60);
                packet.trim_front(len).unwrap();
                vec![with_header(packet, &bytes[len..])]
            }
            Edit::Chain => {
                packet.chain(pool.packet_from(&HEADER).unwrap());
                vec![(packet, [&bytes[..], &HEADER].concat())]
            }
            Edit::Mirror => {
                let shared = packet.share();
                let mirrored = with_header(pool.attach(shared.clone()).unwrap(), &bytes);
                vec![mirrored, (pool.attach(shared).unwrap(), bytes)]
            }
            Edit::Split => {
                let (mut back, at) = (packet.share(), random.usize(40..bytes.len() - 38));
                let front = pool.attach(back.split_to(at)).unwrap();
                let back = pool.attach(back).unwrap();
                vec![with_header(front, &bytes[..at]), with_header(back, &bytes[at..])]
            }
            Edit::Drop => Vec::new(),
        }
    }
}

fn open(options: &str, features: Features, vector: bool) -> Rig {
    let mut rig = Rig::with_buffers(options, 4096, BUFFER_LEN, |config| {
        (config.vector, config.scatter) = (vector, features.scatter);
        (config.strip_vlan, config.timestamps) = (features.strip_vlan, features.timestamps);
        config.mtu = if features.scatter { 9000 } else { 1500 };
    });
    for port in MARKED_PORTS.into_iter().filter(|_| features.mark) {
        for protocol in [6, 17] {
            let mut pattern = FlowPattern::default();
            (pattern.ip_protocol, pattern.dst_port) = (Some(protocol.into()), Some(port.into()));
            let mut rule = FlowRule::new(pattern, FlowTarget::Queue(0));
            rule.mark = Some(port.into());
            rig.port.create_flow(&rule).unwrap();
        }
    }
    rig
}

/// Forwards traffic of every load, and returns the hash and timestamp of each packet.
fn forward(options: &str, features: Features, vector: bool, seed: u64) -> Vec<(u32, Option<u64>)> {
    let (mut rig, mut random) = (open(options, features, vector), Rng::with_seed(seed));
    let case = format!("{options}, {features:?}, vector: {vector}, seed {seed}");
    let (mut flow, mut due) = (Flow::random(&mut random), VecDeque::new());
    let (mut stamps, mut expected) = (Vec::new(), Vec::new());
    while stamps.len() < FRAMES {
        let arriving = random.choice([0, 1, 1, 2, 3, 4, 7, 20, 40]).unwrap();
        for _ in 0..if due.len() < 8 { arriving } else { 0 } {
            if random.u8(..10) == 0 {
                flow = Flow::random(&mut random);
            }
            let (frame, seen) = flow.frame(features, &mut random);
            rig.probe.inject(&frame);
            due.push_back((flow, seen));
        }
        rig.settle();
        let mut burst = Burst::new(random.choice([1, 3, 32, 32, 70]).unwrap());
        let count = rig.rx[0].rx_burst(&mut burst).unwrap();
        assert_eq!(count, due.len().min(burst.capacity()), "{case}");
        let mut sending = Burst::new(2 * burst.capacity());
        for (packet, (flow, seen)) in burst.drain().zip(due.drain(..count)) {
            assert_eq!(Seen::of(&packet), seen, "{case}");
            stamps.push((packet.rss_hash(), packet.timestamp()));
            for (mut packet, bytes) in flow.edit(packet, &rig.pool, &mut random) {
                flow.insert.into_iter().for_each(|tci| packet.request_vlan(tci));
                sending.push(packet).unwrap();
                expected.push((flow.edit, flow.insert.into_iter().fold(bytes, tagged)));
            }
        }
        while !sending.is_empty() {
            rig.tx[0].tx_burst(&mut sending).unwrap();
            rig.model.step(TICK);
        }
    }
    rig.finish_sending();
    let (sent, counted) = (rig.probe.take_sent(), rig.tx[0].stats());
    assert_eq!((sent.len(), counted.packets), (expected.len(), sent.len() as u64), "{case}");
    for (frame, (edit, bytes)) in sent.iter().zip(&expected) {
        assert_eq!(frame, bytes, "{edit:?}, {case}");
    }
    assert_eq!(counted.copied, 0, "{case}");
    assert_eq!(rig.model.stats().tags_inserted > 0, options.ends_with("cx5"), "{case}");
    rig.close();
    stamps
}

fn check_all_mixes(sending: &str) {
    for (receiving, first_seed) in RECEIVING.into_iter().zip([0, 100, 200]) {
        for bits in 0..16 {
            let [mark, strip_vlan, timestamps, scatter] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
            let features = Features { mark, strip_vlan, timestamps, scatter };
            let options = format!("{receiving},{sending}");
            let run = |vector| forward(&options, features, vector, first_seed + bits);
            assert_eq!(run(true), run(false), "{options}, {features:?}");
        }
    }
}

#[test]
fn every_mix_with_multi_packet_sends() {
    check_all_mixes("txq_mpw_en=1");
}

#[test]
fn every_mix_with_single_sends() {
    check_all_mixes("txq_mpw_en=0");
}

#[test]
fn every_mix_with_inlining() {
    check_all_mixes("txq_inline_mpw=128");
}

#[test]
fn every_mix_on_a_card_that_inserts_tags() {
    check_all_mixes("profile=cx5");
}

#[test]
fn every_mix_on_a_card_that_needs_inlined_headers() {
    check_all_mixes("profile=cx4lx");
}
