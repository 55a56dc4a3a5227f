//! Peers that break the protocol.

use super::*;
use crate::endpoint::peers::{WINDOW, cost};
use crate::wire::{Announcement, MAX_PAYLOAD};

const LONG: usize = 3 * MAX_PAYLOAD;
const CANARY: u8 = 0xc5;

/// A node that has announced a message to the impostor (context 1), and has asked it for one
/// (context 2).
struct MidTransfer {
    node: Node,
    impostor: Impostor,
    outgoing: u64,
    incoming: u64,
    /// The receive's buffer is the middle third.
    guarded: Bytes,
}

impl MidTransfer {
    fn start(rig: &Rig, mut node: Node) -> Self {
        let mut impostor = rig.impostor(&node);
        node.send(Bytes::random(LONG), impostor.address, 1, 1);
        let outgoing = impostor.expect(&mut node, |it| match it {
            Control::ReadyToSend(_, announcement) => Some(announcement.id),
            _ => None,
        });
        let guarded = Bytes::of(vec![CANARY; 3 * LONG]);
        node.receive(guarded.0.split(LONG).1.split(LONG).0, impostor.address, 2, 2);
        let announcement = Announcement { id: 77, len: 2 * LONG as u64, source: None };
        let rts = Control::ReadyToSend(Envelope::new(Some(2), None), announcement);
        impostor.send(&impostor.encode(rts));
        let incoming = impostor.expect(&mut node, |it| match it {
            Control::ClearToSend { id: 77, reply_to, .. } => Some(reply_to),
            _ => None,
        });
        Self { node, impostor, outgoing, incoming, guarded }
    }

    fn assert_guards(&self) {
        let bytes = self.guarded.get();
        assert!(bytes[..LONG].iter().chain(&bytes[2 * LONG..]).all(|&byte| byte == CANARY));
    }
}

fn assert_still_works(node: &mut Node) {
    let (sent, received) = (Bytes::random(LONG), Bytes::of(vec![0; LONG]));
    node.receive(received.0, node.address, 999, 3);
    node.send(sent, node.address, 999, 4);
    assert_eq!(node.outcomes(2), [(3, 0), (4, 0)]);
    assert_eq!(sent.get(), received.get());
}

fn assert_reports(node: &mut Node, words: &str) {
    let entry = node.next();
    assert_eq!(outcome(&entry), (0, FI_EREMOTEIO), "{words}");
    let why = entry.failure.unwrap().0.why;
    assert!(why.contains(words), "{why}");
}

fn with_byte(mut packet: Vec<u8>, at: usize, byte: u8) -> Vec<u8> {
    packet[at] = byte;
    packet
}

#[test]
fn a_known_peers_bad_packet_is_reported_and_fails_only_its_own_operations() {
    type Case = (&'static str, fn(&Impostor, u64, u64) -> Vec<u8>);
    let cases: [Case; 12] = [
        ("another version", |it, _, _| with_byte(it.eager(5, b"x"), 1, 9)),
        ("kind is unknown", |it, _, _| with_byte(it.eager(5, b"x"), 0, 200)),
        ("unknown flag", |it, _, _| with_byte(it.eager(5, b"x"), 3, 1)),
        ("does not suit", |it, _, _| it.eager(5, &[0; MAX_PAYLOAD + 1])),
        ("does not suit", |it, _, _| [it.encode(Control::Ping), vec![0]].concat()),
        ("another endpoint's address", |it, _, _| with_byte(it.hello(), 63, !it.hello()[63])),
        ("not announced", |it, id, _| it.encode(Control::Finished { id: id + 9, errno: 0 })),
        ("not announced", |it, _, id| it.encode(Control::ClearToSend { id, reply_to: 1, len: 1 })),
        ("more bytes", |it, id, _| {
            it.encode(Control::ClearToSend { id, reply_to: 1, len: LONG as u64 + 1 })
        }),
        ("not asked for", |it, id, _| it.data(id, 0, b"x")),
        ("not the next part", |it, _, id| it.data(id, LONG as u64, b"x")),
        ("not the next part", |it, _, id| it.data(id, u64::MAX, b"x")),
    ];
    let rig = Rig::new();
    let mut node = rig.node();
    for (words, packet) in cases {
        let mut it = MidTransfer::start(&rig, node);
        it.impostor.send(&packet(&it.impostor, it.outgoing, it.incoming));
        assert_reports(&mut it.node, words);
        assert_eq!(it.node.outcomes(2), [(1, FI_EREMOTEIO), (2, FI_EREMOTEIO)], "{words}");
        it.impostor.expect(&mut it.node, |it| (it == Control::Reset).then_some(()));
        it.assert_guards();
        node = it.node;
        assert_still_works(&mut node);
    }
}

#[test]
fn a_peer_cannot_end_or_fill_another_peers_transfer() {
    let rig = Rig::new();
    let mut it = MidTransfer::start(&rig, rig.node());
    for is_data in [false, true] {
        let mut other = rig.impostor(&it.node);
        other.send(&other.hello());
        let fin = other.encode(Control::Finished { id: it.outgoing, errno: 0 });
        other.send(&if is_data { other.data(it.incoming, 0, b"x") } else { fin });
        assert_reports(&mut it.node, if is_data { "not asked for" } else { "not announced" });
    }
    assert!(it.node.poll().is_none());
    assert_eq!(it.guarded.get(), [CANARY; 3 * LONG]);
}

#[test]
fn a_strangers_bad_packet_is_reported() {
    let rig = Rig::new();
    let mut node = rig.node();
    let mut impostor = rig.impostor(&node);
    for (words, packet) in [
        ("no whole header", vec![]),
        ("no whole header", vec![1; wire::HEADER - 1]),
        ("has not said hello", impostor.eager(999, b"x")),
        ("cannot read", with_byte(impostor.hello(), wire::HEADER, 7)),
        ("longer than any packet", vec![0; MAX_PACKET + 1]),
    ] {
        impostor.send(&packet);
        assert_reports(&mut node, words);
        assert_still_works(&mut node);
    }
}

#[test]
fn any_conversation_completes_each_operation_once_and_within_its_buffer() {
    let rig = Rig::new();
    let (mut node, mut errnos) = (rig.node(), Vec::new());
    for seed in 0..40 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut it = MidTransfer::start(&rig, node);
        let (peer, mut offset) = (&mut it.impostor, 0);
        let spare = Bytes::of(vec![0; 2 * rig.settings.zero_copy_min]);
        it.node.receive(spare.0, peer.address, 3, 5);
        for _ in 0..12 {
            let mut packet = match rng.u8(..8) {
                0..4 => {
                    offset += MAX_PAYLOAD as u64;
                    peer.data(it.incoming, offset - MAX_PAYLOAD as u64, &[1; MAX_PAYLOAD])
                }
                4 => {
                    let len = rng.u64(..=LONG as u64);
                    peer.encode(Control::ClearToSend { id: it.outgoing, reply_to: 1, len })
                }
                5 => peer.encode(Control::Finished { id: it.outgoing, errno: rng.u32(..2) }),
                6 => {
                    let source = rng.bool().then(|| (rng.u64(..), rng.u32(..)));
                    let announcement =
                        Announcement { id: 1, len: rng.u64(..) >> rng.u32(..64), source };
                    peer.encode(Control::ReadyToSend(Envelope::new(Some(3), None), announcement))
                }
                _ => peer.encode(Control::Credit(rng.u32(..))),
            };
            if rng.u8(..10) == 0 {
                let at = rng.usize(..packet.len().min(64));
                packet[at] = rng.u8(..);
            }
            peer.send(&packet);
            it.node.endpoint.progress();
        }
        peer.send(&peer.encode(Control::Reset));
        let mut contexts = Vec::new();
        while contexts.len() < 3 {
            let (context, errno) = outcome(&it.node.next());
            contexts.extend((context != 0).then_some(context));
            errnos.push(errno);
        }
        contexts.sort_unstable();
        assert_eq!(contexts, [1, 2, 5], "seed {seed}");
        it.assert_guards();
        node = it.node;
        // Only reports of malformed packets may be left.
        node.endpoint.progress();
        assert!(
            std::iter::from_fn(|| node.cq.entries.borrow_mut().pop())
                .all(|entry| outcome(&entry).0 == 0)
        );
    }
    assert_still_works(&mut node);
    assert!([0, FI_ETRUNC, FI_EREMOTEIO].iter().all(|errno| errnos.contains(errno)), "{errnos:?}");
}

#[test]
fn a_sender_that_ignores_its_credit_is_cut_off_and_heard_no_more() {
    let mut rig = Rig::new();
    rig.settings.unexpected_max = 1;
    let mut node = rig.node();
    let mut impostor = rig.impostor(&node);
    impostor.send(&impostor.hello());
    let allowed = WINDOW / cost(MAX_PAYLOAD);
    (0..allowed + 5).for_each(|_| impostor.send(&impostor.eager(5, &[1; MAX_PAYLOAD])));
    assert_reports(&mut node, "no credit");
    assert_eq!(node.endpoint.held, (allowed * cost(MAX_PAYLOAD)) as usize);

    // Its next message would come after a gap.
    node.receive(Bytes::random(8).0, FI_ADDR_UNSPEC, 6, 1);
    impostor.send(&impostor.eager(6, b"x"));
    assert_still_works(&mut node);
    assert!(node.poll().is_none());
}

#[test]
fn pings_whose_answers_are_not_taken_pile_nothing_up() {
    let rig = Rig::new();
    let mut node = rig.node();
    let mut impostor = rig.impostor(&node);
    impostor.send(&impostor.hello());
    for _ in 0..impostor.srq.posted() + 300 {
        impostor.send(&impostor.encode(Control::Ping));
        node.endpoint.progress();
    }
    assert!(node.endpoint.tx.pool.outstanding() > 0 && node.endpoint.tasks.is_empty());
}

#[test]
fn reports_that_nobody_reads_stop_at_the_size_of_the_cq() {
    let rig = Rig::new();
    let mut node = rig.node();
    let mut impostor = rig.impostor(&node);
    let count = node.cq.limit + 10;
    for _ in 0..count {
        impostor.send(b"noise");
        node.endpoint.progress();
    }
    assert_eq!(node.cq.entries.borrow().len(), node.cq.limit);
    assert_eq!(node.outcomes(count), vec![(0, FI_EREMOTEIO); count]);
}
