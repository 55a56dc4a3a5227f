//! RDMA buffers that an Ethernet send queue sends as frames.

use std::iter;
use std::time::Duration;

use cxpmd::emu::Status;
use cxpmd::rdma::{Buffer, Rdma, Refusal};
use cxpmd::{Framing, Packet, Tso, TxStats};
use cxpmd_prm::Opcode;
use cxpmd_testkit::driver::frames::{IPV4_CHECKSUM_AT, Transport, between, tagged, udp};
use cxpmd_testkit::driver::rig::Rig;

use crate::capture;
use crate::checksums::{spoilt, to, unusual};
use crate::queue_stops::{burst_of, cards, frames};

fn buffers(rdma: &Rdma, contents: &[impl AsRef<[u8]>]) -> Vec<Buffer> {
    let longest = contents.iter().map(|bytes| bytes.as_ref().len()).fold(1, usize::max);
    let mut buffers = rdma.create_buffers(contents.len(), longest).unwrap();
    iter::zip(&mut buffers, contents).for_each(|(it, bytes)| it.assign(bytes.as_ref()).unwrap());
    buffers
}

fn chain(buffers: impl IntoIterator<Item = Buffer>) -> Buffer {
    let mut buffers = buffers.into_iter();
    let mut first = buffers.next().unwrap();
    buffers.for_each(|next| first.chain(next));
    first
}

/// Waits for every buffer that queue 0 holds.
fn take_back(rig: &mut Rig) -> Vec<Buffer> {
    let mut back = Vec::new();
    for _ in 0..10 {
        back.extend(iter::from_fn(|| rig.tx[0].poll_buffer().unwrap()));
        if rig.tx[0].buffers_held() == 0 {
            return back;
        }
        rig.settle();
    }
    panic!("some buffers never came back");
}

/// What a frame asks for, as a packet or as a buffer.
#[derive(Clone, Copy, Debug)]
struct Requests {
    ip: bool,
    l4: bool,
    vlan: Option<u16>,
    tso: Option<Tso>,
}

impl Requests {
    fn of_packet(self, mut packet: Packet) -> Packet {
        self.ip.then(|| packet.request_ip_checksum());
        self.l4.then(|| packet.request_l4_checksum());
        self.vlan.into_iter().for_each(|tci| packet.request_vlan(tci));
        self.tso.into_iter().for_each(|tso| packet.request_tso(tso));
        packet
    }

    fn behind(self, header: &[u8]) -> Framing<'_> {
        let framing = Framing::with_header(header);
        let framing = if self.ip { framing.ip_checksum() } else { framing };
        let framing = if self.l4 { framing.l4_checksum() } else { framing };
        let framing = self.vlan.map_or(framing, |tci| framing.vlan(tci));
        self.tso.map_or(framing, |tso| framing.tso(tso))
    }
}

/// A frame, its requests, and how many of its bytes may be given as a header.
fn random_frame(random: &mut fastrand::Rng) -> (Vec<u8>, Requests, usize) {
    let vlan = (random.u8(..4) == 0).then(|| random.u16(1..4095));
    let mut requests = Requests { ip: random.bool(), l4: random.bool(), vlan, tso: None };
    let frame = match random.u8(..10) {
        0 => spoilt(random.choice(unusual()).unwrap()),
        1 => udp(60, 1)[..random.usize(..60)].to_vec(),
        2 => udp(random.usize(1510..1525), 2),
        3 => tagged(tagged(udp(100, 3), 5), 6),
        4 => spoilt(to("[fd00::2]:2", Transport::Udp)),
        5 => to("10.0.0.2:2", Transport::Icmp),
        6 => {
            let [source, target] = ["10.0.0.1:5", "10.0.0.2:80"].map(|it| it.parse().unwrap());
            requests.tso = Some(Tso { header_len: 54, mss: 1400 });
            let payload: Vec<_> = iter::repeat_with(|| random.u8(..)).take(3000).collect();
            return (between(source, target, Transport::Tcp, &payload), requests, 54);
        }
        _ => {
            let mut frame = udp(random.usize(42..400), 4);
            frame[IPV4_CHECKSUM_AT] ^= 1;
            frame[40] ^= 1;
            frame
        }
    };
    let most = frame.len().min(256);
    (frame, requests, most)
}

#[test]
fn a_buffer_leaves_and_counts_as_a_packet_would_however_it_is_cut() {
    for (seed, card) in (0..).zip(cards()) {
        let (mut rig, mut random) = (Rig::new(&card, |_| {}), fastrand::Rng::with_seed(seed));
        let mut spare = rig.device.rdma().unwrap().create_buffers(3, 4096).unwrap();
        for _ in 0..600 {
            let (frame, requests, most) = random_frame(&mut random);
            let before = rig.tx[0].stats();
            let packet = requests.of_packet(rig.pool.packet_from(&frame).unwrap());
            let (expected, counted) = (rig.send(vec![packet]), rig.tx[0].stats() - before);

            let header = [0, 0, 14, 42, 62, random.usize(..=most)][random.usize(..6)].min(most);
            let mut cuts = vec![header, frame.len()];
            cuts.extend(
                (0..[0, 0, 1, 2][random.usize(..4)]).map(|_| random.usize(header..=frame.len())),
            );
            cuts.sort_unstable();
            let pieces = cuts.windows(2).map(|cut| {
                let mut piece = spare.pop().unwrap();
                piece.assign(&frame[cut[0]..cut[1]]).unwrap();
                piece
            });
            let (buffer, before) = (chain(pieces), rig.tx[0].stats());
            rig.tx[0].post_buffer(buffer, requests.behind(&frame[..header])).unwrap();
            let mut back = take_back(&mut rig).pop();
            let case = format!("{card}: {requests:?} cut at {cuts:?} of {frame:02x?}");
            assert_eq!(rig.probe.take_sent(), expected, "{case}");
            assert_eq!(rig.tx[0].stats() - before, counted, "{case}");
            for cut in cuts.windows(2) {
                let mut piece = back.unwrap();
                back = piece.unchain();
                assert_eq!(*piece, frame[cut[0]..cut[1]], "{case}");
                spare.push(piece);
            }
        }
        let TxStats { too_short, too_long, bad_offload, copied, .. } = rig.tx[0].stats();
        assert!(too_short > 0 && too_long > 0 && bad_offload > 0 && copied == 0);
        drop(spare);
        rig.close();
    }
}

#[test]
fn the_card_reads_the_buffer_where_it_lies() {
    let frame = udp(1000, 1);
    for (card, header) in cards().flat_map(|card| [0, 14, 42].map(|len| (card.clone(), len))) {
        let mut rig = Rig::new(&card, |_| {});
        let buffer = buffers(&rig.device.rdma().unwrap(), &[&frame[header..]]).remove(0);
        let (framing, address) = (Framing::with_header(&frame[..header]), buffer.as_ptr());
        rig.tx[0].post_buffer(buffer, framing).unwrap();
        let buffer = take_back(&mut rig).remove(0);
        assert_eq!((buffer.as_ptr(), rig.probe.take_sent()), (address, vec![frame.clone()]));

        // No more than an L2 header is inlined, so the card's read starts in these bytes.
        rig.model.deny_dma(Some(buffer[..=18].as_ptr_range()));
        rig.tx[0].post_buffer(buffer, framing).unwrap();
        rig.settle();
        assert!(rig.tx[0].poll_buffer().is_err(), "{card} {header}");
        assert_eq!((rig.model.stats().dma_faults, rig.probe.take_sent().len()), (1, 0));
    }
}

#[test]
fn a_part_of_the_applications_memory_is_sent_and_stays_claimed_meanwhile() {
    for card in cards() {
        let (mut rig, frame) = (Rig::new(&card, |_| {}), udp(1000, 1));
        let bytes = [&[0; 4001][..], &frame, &[0; 99]].concat();
        let mut memory = rig.device.rdma().unwrap().register(bytes).unwrap();
        let mut part = memory.buffer(3990, 1011).unwrap();
        part.trim_front(11).unwrap();
        rig.tx[0].post_buffer(part, Framing::default()).unwrap();
        assert!(memory.buffer(5000, 1).is_err());
        let part = take_back(&mut rig).remove(0);
        rig.tx[0].post_buffer(part, Framing::default()).unwrap();
        take_back(&mut rig);
        assert_eq!(rig.probe.take_sent(), [frame.clone(), frame]);
        memory.deregister().unwrap();
        rig.close();
    }
}

#[test]
fn buffers_and_packets_leave_in_the_order_given_and_buffers_come_back_in_theirs() {
    for card in cards() {
        let (mut rig, mut random) = (Rig::new(&card, |_| {}), fastrand::Rng::with_seed(1));
        let (frames, mut at, mut refusals) = (frames(3000), 0, 0);
        let mut spare = rig.device.rdma().unwrap().create_buffers(200, 300).unwrap();
        let (mut lent, mut back) = (Vec::new(), Vec::new());
        while at < frames.len() {
            match random.u8(..100) {
                0 => rig.settle(),
                1..4 => rig.tx[0].ring_doorbell(),
                4..8 => iter::from_fn(|| rig.tx[0].poll_buffer().unwrap()).for_each(|buffer| {
                    back.push(buffer.as_ptr());
                    spare.push(buffer);
                }),
                8..30 => {
                    let end = frames.len().min(at + random.usize(..12));
                    let mut burst = burst_of(&rig, &frames[at..end]);
                    at += rig.tx[0].tx_burst(&mut burst).unwrap();
                }
                kind => {
                    let (header, rest) = frames[at].split_at([0, 42, 60][usize::from(kind % 3)]);
                    let mut buffer = spare.pop().unwrap();
                    buffer.assign(rest).unwrap();
                    let address = buffer.as_ptr();
                    if let Err(full) =
                        rig.tx[0].enqueue_buffer(buffer, Framing::with_header(header))
                    {
                        assert_eq!(full.reason, Refusal::Full);
                        spare.push(full.rejected);
                        refusals += 1;
                    } else {
                        lent.push(address);
                        at += 1;
                    }
                }
            }
        }
        back.extend(take_back(&mut rig).iter().map(|buffer| buffer.as_ptr()));
        rig.finish_sending();
        assert!(rig.probe.take_sent() == frames && back == lent && refusals > 0, "{card}");
        drop(spare);
        rig.close();
    }
}

#[test]
fn a_batch_costs_one_doorbell_and_one_completion_and_none_comes_back_early() {
    let (mut rig, frames) = (Rig::new("", |_| {}), frames(129));
    let mut all = buffers(&rig.device.rdma().unwrap(), &frames);
    let (extra, before) = (all.pop().unwrap(), rig.model.stats());
    all.into_iter().for_each(|it| rig.tx[0].enqueue_buffer(it, Framing::default()).unwrap());
    rig.tx[0].ring_doorbell();
    assert!(rig.tx[0].poll_buffer().unwrap().is_none());
    assert_eq!((rig.tx[0].buffers_held(), rig.tx[0].backlog()), (128, 128));
    rig.settle();
    // The ring is free again, but nobody has taken the buffers.
    let refused = rig.tx[0].post_buffer(extra, Framing::default()).unwrap_err().reason;
    assert_eq!((refused, take_back(&mut rig).len()), (Refusal::Full, 128));
    let after = rig.model.stats();
    assert_eq!((after.doorbells - before.doorbells, after.cqes - before.cqes), (1, 1));
    rig.close();
}

#[test]
fn a_wait_ends_while_a_buffer_can_be_taken_back() {
    let mut rig = Rig::new("", |_| {});
    for buffer in buffers(&rig.device.rdma().unwrap(), &frames(2)) {
        rig.tx[0].enqueue_buffer(buffer, Framing::default()).unwrap();
    }
    // Arming rings the doorbell.
    assert!(rig.tx[0].arm().unwrap());
    rig.settle();
    for _ in 0..2 {
        assert!(rig.tx[0].wait(Duration::ZERO).unwrap());
        assert!(rig.tx[0].poll_buffer().unwrap().is_some());
    }
    assert!(!rig.tx[0].wait(Duration::ZERO).unwrap());
    rig.close();
}

#[test]
fn what_the_queue_cannot_take_is_handed_back_or_counted() {
    let [mut rig, other] = [(); 2].map(|()| Rig::new("", |_| {}));
    let (rdma, frame) = (rig.device.rdma().unwrap(), udp(500, 1));
    let own = || buffers(&rdma, &[&frame]).remove(0);
    let foreign = || buffers(&other.device.rdma().unwrap(), &[&frame]).remove(0);
    // The queue checks a device's first buffer differently from its later ones.
    for _ in 0..2 {
        for buffer in [foreign(), chain([own(), foreign()]), chain([foreign(), own()])] {
            let refused = rig.tx[0].post_buffer(buffer, Framing::default()).unwrap_err();
            assert_eq!((refused.reason, &*refused.rejected), (Refusal::ForeignMemory, &frame[..]));
        }
        let refused = rig.tx[0].post_buffer(own(), Framing::with_header(&frame[..257]));
        assert_eq!(refused.unwrap_err().reason, Refusal::HeaderTooLong);
        rig.tx[0].post_buffer(own(), Framing::default()).unwrap();
    }
    let crumbs = chain(buffers(&rdma, &Vec::from_iter(frame.chunks(5))));
    rig.tx[0].post_buffer(crumbs, Framing::default()).unwrap();
    let tcp = to("10.0.0.2:2", Transport::Tcp);
    let past_headers = Framing::with_header(&tcp).tso(Tso { header_len: 54, mss: 100 });
    rig.tx[0].post_buffer(own(), past_headers).unwrap();
    assert_eq!((take_back(&mut rig).len(), rig.probe.take_sent()), (4, vec![frame.clone(); 2]));
    let TxStats { packets, too_long, bad_offload, .. } = rig.tx[0].stats();
    assert_eq!((packets, too_long, bad_offload), (2, 1, 1));
    drop(rdma);
    rig.close();
}

#[test]
fn a_capture_shows_each_frame_with_its_header_and_tag() {
    let (mut rig, frame) = (Rig::new("", |_| {}), udp(200, 1));
    let running = capture::start(&rig, |_| {});
    let pieces = [&frame[..], &frame[42..], &frame[14..99], &frame[99..]];
    let mut pieces = buffers(&rig.device.rdma().unwrap(), &pieces).into_iter();
    rig.tx[0].post_buffer(pieces.next().unwrap(), Framing::default()).unwrap();
    rig.tx[0].post_buffer(pieces.next().unwrap(), Framing::with_header(&frame[..42])).unwrap();
    rig.tx[0].post_buffer(chain(pieces), Framing::with_header(&frame[..14]).vlan(7)).unwrap();
    take_back(&mut rig);
    let expected = vec![frame.clone(), frame.clone(), tagged(frame, 7)];
    assert_eq!((&capture::finish(running), &rig.probe.take_sent()), (&expected, &expected));
    rig.close();
}

#[test]
fn a_failed_queue_keeps_its_unsent_buffers_until_it_is_stopped() {
    for card in cards() {
        let (mut rig, frames) = (Rig::new(&card, |_| {}), frames(4));
        let mut all = buffers(&rig.device.rdma().unwrap(), &frames);
        let last = all.pop().unwrap();
        rig.model.deny_dma(Some(all[1].as_ptr_range()));
        all.into_iter().for_each(|it| rig.tx[0].post_buffer(it, Framing::default()).unwrap());
        rig.settle();
        let tx = &mut rig.tx[0];
        assert_eq!(*tx.poll_buffer().unwrap().unwrap(), frames[0]);
        assert_eq!(tx.poll_buffer().unwrap_err(), tx.reclaim().unwrap_err());
        let refused = tx.post_buffer(last, Framing::default()).unwrap_err();
        assert_eq!(refused.reason, Refusal::Failed);

        rig.model.fail_command(Opcode::MODIFY_SQ, Status::INT_ERR);
        assert!(tx.stop().is_err() && tx.poll_buffer().is_err());
        tx.stop().unwrap();
        let refused = tx.post_buffer(refused.rejected, Framing::default()).unwrap_err();
        assert_eq!((refused.reason, tx.stats().unconfirmed), (Refusal::Full, 2));
        rig.model.deny_dma(None);
        tx.start().unwrap();
        for buffer in take_back(&mut rig).into_iter().chain([refused.rejected]) {
            rig.tx[0].post_buffer(buffer, Framing::default()).unwrap();
        }
        assert_eq!((take_back(&mut rig).len(), rig.probe.take_sent()), (3, frames), "{card}");
    }
}

#[test]
fn a_queue_that_cannot_be_destroyed_cannot_send_new_buffers() {
    let (mut rig, frame) = (Rig::new("", |_| {}), udp(1000, 1));
    let rdma = rig.device.rdma().unwrap();
    let buffer = buffers(&rdma, &[&frame]).remove(0);
    let address = buffer.as_ptr();
    rig.tx[0].post_buffer(buffer, Framing::default()).unwrap();
    rig.model.fail_command(Opcode::DESTROY_SQ, Status::INT_ERR);
    rig.port.stop().unwrap();
    rig.tx.clear();
    // Enough to take the key and the address of the first, had those been freed.
    let successors: Vec<_> = (0..4).flat_map(|_| buffers(&rdma, &[[0xca; 1000]])).collect();
    rig.settle();
    assert!(successors.iter().all(|new| new.as_ptr() != address));
    assert!(rig.probe.take_sent().iter().all(|sent| *sent == frame));
}
