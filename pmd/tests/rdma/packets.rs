//! Packets as RDMA buffers.

use std::iter;

use cxpmd::rdma::{
    Access, Buffer, ErrorKind, PacketAdapter, Path, ReceiveConfig, Refusal, Request,
};
use cxpmd::{Burst, Checksum, Ethernet, Framing, Packet, Pool, PortConfig};
use cxpmd_prm::{Opcode, Status};
use cxpmd_testkit::driver::frames::{self, IPV4_CHECKSUM_AT, UDP_CHECKSUM_AT, udp};
use cxpmd_testkit::driver::rig::{PROFILES, config, pool};

use crate::rig::*;

fn cards() -> impl Iterator<Item = String> {
    let formats = ["", "mprq_en=1"].map(|format| format!("timing=irregular,seed=5,{format}"));
    PROFILES.map(|profile| format!("profile={profile}")).into_iter().chain(formats)
}

/// Runs `test` on each transport that each card has.
fn on_every_card(test: impl Fn(&Net, &mut Link)) {
    let mut settings = Settings::default();
    (settings.send.max_segments, settings.receive.max_segments) = (8, 3);
    for (card, transport) in cards().flat_map(|card| TRANSPORTS.map(|it| (card.clone(), it))) {
        let net = Net::new(&card);
        if transport == Transport::Rc || net.a.rdma.limits().dc {
            println!("{transport:?} on {card}");
            test(&net, &mut net.link_with(transport, &settings));
        }
        net.close();
    }
}

fn adapter(node: &Node, buffers: usize, buffer_len: usize) -> (PacketAdapter, Pool) {
    let pool = pool(&node.device, buffers, buffer_len);
    (node.rdma.create_packet_adapter(&pool, 1).unwrap(), pool)
}

fn port(node: &Node, pool: &Pool, change: impl FnOnce(&mut PortConfig)) -> Ethernet {
    let mut config = config(change);
    config.promiscuous = true;
    node.device.open_port(&config, pool).unwrap()
}

/// Sends a packet from one port, and returns what the other receives.
fn carry(net: &Net, from: &mut Ethernet, to: &mut Ethernet, packet: Packet) -> Packet {
    let mut burst = Burst::new(1);
    burst.push(packet).unwrap();
    assert_eq!(from.tx[0].tx_burst(&mut burst), Ok(1));
    net.until(|| (from.tx[0].reclaim() == Ok(0)).then_some(()));
    net.until(|| to.rx[0].rx_burst(&mut burst).map(|_| burst.drain().next()).unwrap())
}

/// The address and the length of each piece that is not empty.
fn extents(packet: &Packet) -> Vec<(u64, usize)> {
    let pieces = packet.segments().filter(|piece| !piece.is_empty());
    pieces.map(|piece| (piece.as_ptr().addr() as u64, piece.len())).collect()
}

/// Sends `packet` from `a`. Checks that the WQE points to the packet's own bytes, that they arrive,
/// and that the packet comes back as it was.
#[track_caller]
fn send_in_place(net: &Net, link: &mut Link, adapter: &mut PacketAdapter, packet: Packet) {
    let (bytes, pieces, headroom) = (packet.to_vec(), extents(&packet), packet.headroom());
    link.inbox.post(net.b.buffer(&[0; 4096])).unwrap();
    net.a.model.record_wqes(true);
    let done = link.succeed(net, Request::send(adapter.buffer_of(packet).unwrap()));
    let wqe = net.a.model.take_wqes().pop().unwrap().bytes;
    let data_segments = wqe[wqe.len() - 16 * pieces.len()..].as_chunks::<16>().0.iter();
    let named = data_segments.map(|&segment| u128::from_be_bytes(segment));
    assert_eq!(Vec::from_iter(named.map(|it| (it as u64, (it >> 96) as usize))), pieces);
    assert_eq!(*link.arrival(net).buffer, bytes);
    let back = adapter.packet_of(done.buffer.unwrap()).unwrap();
    assert_eq!((back.to_vec(), extents(&back), back.headroom()), (bytes, pieces, headroom));
}

#[test]
fn a_received_frame_goes_out_from_where_the_card_put_it() {
    on_every_card(|net, link| {
        let (mut adapter, near_pool) = adapter(&net.a, 1024, 512);
        let far_pool = pool(&net.b.device, 512, 2048);
        let mut near = port(&net.a, &near_pool, |config| config.scatter = true);
        let mut far = port(&net.b, &far_pool, |_| {});
        adapter.add_source(&near.rx[0]).unwrap();
        for (serial, len) in (0..).zip([60, 300, 512, 513, 1514].repeat(3)) {
            let frame = frames::addressed(udp(len, serial), net.a.device.mac());
            let mut packet = carry(net, &mut far, &mut near, far_pool.packet_from(&frame).unwrap());
            assert_eq!(packet.to_vec(), frame);
            match serial % 3 {
                0 => packet.prepend(20).unwrap().fill(7),
                1 => packet.trim_front(42).unwrap(),
                _ => {}
            }
            send_in_place(net, link, &mut adapter, packet);
        }
        drop(near);
        assert_eq!(near_pool.available(), near_pool.capacity());
    });
}

#[test]
fn a_clone_is_sent_from_its_shared_bytes_which_nothing_can_write_to() {
    on_every_card(|net, link| {
        let ((mut adapter, own), other) = (adapter(&net.a, 16, 256), pool(&net.a.device, 8, 256));
        let bytes = pattern(1, 600);
        let shared = other.packet_from(&bytes).unwrap().share();
        let clone = || {
            let mut clone = own.attach(shared.slice(100..550).unwrap()).unwrap();
            clone.prepend(4).unwrap().copy_from_slice(b"head");
            clone
        };
        let refused = adapter.buffer_of(clone()).unwrap_err();
        assert_eq!((refused.reason, refused.rejected.len()), (Refusal::UnknownPool, 454));
        adapter.add_pool(&other).unwrap();
        let mut chain = own.packet_from(b"first").unwrap();
        chain.chain(clone());
        chain.chain(own.packet_from(b"last").unwrap());
        let of_clone = own.attach(clone().share()).unwrap();
        for packet in [refused.rejected, own.attach(shared.clone()).unwrap(), chain, of_clone] {
            send_in_place(net, link, &mut adapter, packet);
        }

        let region = net.b.rdma.create_region(4096, Access::READ).unwrap();
        let mut inbox = net
            .a
            .rdma
            .create_receive_queue(&with(|it: &mut ReceiveConfig| it.max_segments = 2))
            .unwrap();
        let mut buffer = adapter.buffer_of(clone()).unwrap();
        // Neither leaving a chain nor joining one hides that it is a clone.
        assert!(buffer.unchain().is_none() && *buffer == *b"head");
        for _ in 0..2 {
            let refused = link.enqueue(Request::read(buffer, region.remote())).unwrap_err();
            assert_eq!(refused.reason, Refusal::SharedBytes);
            let refused = inbox.post(refused.rejected.into_buffer().unwrap()).unwrap_err();
            assert_eq!(refused.reason, Refusal::SharedBytes);
            buffer = net.a.buffer(b"in front");
            buffer.chain(refused.rejected);
        }
        let mut buffer = adapter.buffer_of(clone()).unwrap();
        let mut single = net.a.receive_queue();
        buffer = single.post(buffer).unwrap_err().rejected;
        if net.a.rdma.limits().max_windows > 0 {
            let refused =
                net.a.rdma.create_window_pool(1).unwrap().bind(buffer, Access::WRITE).unwrap_err();
            assert_eq!(refused.reason, Refusal::SharedBytes);
            buffer = refused.rejected.unwrap();
        }
        buffer.reset();
        buffer.fill(0);
        assert_eq!(shared.original().to_vec(), bytes);
    });
}

#[test]
fn a_message_or_a_read_lands_in_a_packet_that_ethernet_sends_with_offloads() {
    on_every_card(|net, link| {
        let ((mut near_adapter, near_pool), (mut far_adapter, far_pool)) =
            (adapter(&net.a, 1024, 2048), adapter(&net.b, 1024, 600));
        let mut near = port(&net.a, &near_pool, |_| {});
        let mut far = port(&net.b, &far_pool, |config| config.scatter = true);
        let region = net.b.rdma.create_region(2048, Access::READ).unwrap();
        let blank = |mut frame: Vec<u8>| {
            [IPV4_CHECKSUM_AT, UDP_CHECKSUM_AT].iter().for_each(|&at| frame[at..at + 2].fill(0));
            frame
        };
        let with_offloads = |mut packet: Packet| {
            packet.request_ip_checksum();
            packet.request_l4_checksum();
            packet
        };
        // The shortest comes inside its completion, and the longest fills three segments.
        for len in [60, 600, 1514] {
            let frame = frames::addressed(udp(len, 1), net.a.device.mac());
            let mut empty = far_pool.alloc().unwrap();
            (0..2).for_each(|_| empty.chain(far_pool.alloc().unwrap()));
            let address = empty.data().as_ptr();
            link.inbox.post(far_adapter.buffer_of(empty).unwrap()).unwrap();
            link.succeed(net, Request::send(net.a.buffer(&blank(frame.clone()))));
            let packet = far_adapter.packet_of(link.arrival(net).buffer).unwrap();
            assert_eq!((packet.data().as_ptr(), packet.len()), (address, len));
            let received = carry(net, &mut far, &mut near, with_offloads(packet));
            assert_eq!((received.to_vec(), received.l4_checksum()), (frame, Checksum::Good));

            // What the card found in the old bytes says nothing of the new ones.
            let frame = frames::addressed(udp(1574 - len, 2), net.b.device.mac());
            region.write(0, &blank(frame.clone())).unwrap();
            near_adapter.add_source(&near.rx[0]).unwrap();
            let address = received.data().as_ptr();
            let mut buffer = near_adapter.buffer_of(received).unwrap();
            buffer.set_len(frame.len()).unwrap();
            let done = link.succeed(net, Request::read(buffer, region.remote()));
            let packet = near_adapter.packet_of(done.buffer.unwrap()).unwrap();
            assert_eq!(
                (packet.data().as_ptr(), packet.l4_checksum()),
                (address, Checksum::Unknown)
            );
            assert_eq!(carry(net, &mut near, &mut far, with_offloads(packet)).to_vec(), frame);
        }
        assert_eq!([near, far].map(|port| port.tx[0].stats().copied), [0; 2]);
    });
}

#[test]
fn a_pool_of_initiators_keeps_packets_that_wait_and_gives_them_back() {
    let net = Net::new("timing=irregular,seed=2");
    let (mut adapter, packets) = adapter(&net.a, 64, 256);
    let mut initiators = net.a.rdma.create_dci_pool(1, &Default::default()).unwrap();
    let mut inbox = net.b.receive_queue();
    net.b.rdma.create_buffers(12, 1024).unwrap().into_iter().for_each(|it| inbox.post(it).unwrap());
    let targets = [(); 3].map(|()| net.b.rdma.create_dct(&Default::default(), &inbox).unwrap());
    let peers = targets.each_ref().map(|target| {
        initiators
            .add_peer(&net.a.rdma.address_handle(&target.endpoint(), &Path::default()).unwrap())
    });
    let shared = packets.packet_from(&pattern(1, 500)).unwrap().share();
    for peer in peers.repeat(2) {
        for packet in [packets.packet_from(&pattern(1, 500)), packets.attach(shared.clone()).ok()] {
            let buffer = adapter.buffer_of(packet.unwrap()).unwrap();
            initiators.post(peer, Request::send(buffer)).unwrap();
        }
    }
    drop(shared);
    for _ in 0..12 {
        let done = net.until(|| initiators.poll()).completion;
        assert_eq!(adapter.packet_of(done.buffer.unwrap()).unwrap().to_vec(), pattern(1, 500));
        assert_eq!(*net.until(|| inbox.poll()).buffer, pattern(1, 500));
    }
    assert_eq!(packets.available(), packets.capacity());
}

#[test]
fn a_peer_writes_into_a_packet_through_a_window() {
    on_both("timing=irregular", &Settings::default(), |net, link| {
        let (mut adapter, pool) = adapter(&net.b, 2, 2048);
        let mut windows = net.b.rdma.create_window_pool(2).unwrap();
        let [(window, remote), _] = [(); 2].map(|()| {
            let buffer = adapter.buffer_of(pool.packet_from(&[0; 1000]).unwrap()).unwrap();
            let window = windows.bind(buffer, Access::WRITE).unwrap();
            (window, net.until(|| windows.poll()).remote.unwrap())
        });
        link.succeed(net, Request::write(net.a.buffer(&pattern(1, 1000)), remote));
        windows.invalidate(window).unwrap();
        let buffer = net.until(|| windows.poll()).buffer.unwrap();
        assert_eq!(adapter.packet_of(buffer).unwrap().data(), pattern(1, 1000));
        drop(windows);
        assert_eq!(pool.available(), 2);
    });
}

#[test]
fn a_buffer_and_its_packet_have_the_same_room_and_edits() {
    let node = Node::alone("");
    let ((mut adapter, pool), (mut other, _)) = (adapter(&node, 8, 256), adapter(&node, 1, 64));
    let mut buffer = adapter.buffer_of(pool.packet_from(b"payload").unwrap()).unwrap();
    assert_eq!((&*buffer, buffer.headroom(), buffer.capacity()), (&b"payload"[..], 128, 256));
    buffer.prepend(2).unwrap().copy_from_slice(b"a ");
    let packet = adapter.packet_of(buffer).unwrap();
    assert_eq!(
        (packet.data(), packet.headroom(), packet.tailroom()),
        (&b"a payload"[..], 126, 249)
    );
    let mut buffer = adapter.buffer_of(packet).unwrap();
    assert_eq!((buffer.headroom(), buffer.capacity()), (126, 258));
    buffer.reset();

    let mut mixed = node.buffer(b"header");
    mixed.chain(buffer);
    let mut refused = adapter.packet_of(mixed).unwrap_err();
    assert_eq!(refused.reason, Refusal::NotAPacket);
    let packet = other.packet_of(refused.rejected.unchain().unwrap()).unwrap();
    assert_eq!((packet.len(), packet.headroom(), packet.tailroom()), (384, 0, 0));
    assert_eq!(adapter.packet_of(refused.rejected).unwrap_err().reason, Refusal::NotAPacket);
    assert_eq!(other.buffer_of(packet).unwrap_err().reason, Refusal::UnknownPool);

    // A chain is taken apart and outlives its adapter, and each part frees its own segment.
    let mut chain = adapter.buffer_of(pool.packet_from(&pattern(1, 600)).unwrap()).unwrap();
    drop((adapter, chain.unchain()));
    assert_eq!((&*chain, pool.available()), (&pattern(1, 600)[..256], 7));
    drop(chain);
    // Each buffer is listed at its own start again.
    let all: Vec<_> = iter::from_fn(|| pool.alloc()).map(|it| (it.tailroom(), it)).collect();
    let mut starts: Vec<_> = all.iter().map(|(_, it)| it.data().as_ptr().addr()).collect();
    starts.sort_unstable();
    assert!(all.len() == 8 && starts.windows(2).all(|it| it[1] - it[0] == starts[1] - starts[0]));
}

#[test]
fn a_packet_with_no_room_left_receives_nothing() {
    on_both("", &Settings::default(), |net, link| {
        let (mut adapter, pool) = adapter(&net.b, 8, 256);
        let mut all: Vec<_> = iter::from_fn(|| pool.packet_from(&[0xca; 256])).collect();
        all.sort_by_key(|packet| packet.data().as_ptr());
        let mut spent = all.remove(0);
        spent.trim_front(256).unwrap();
        link.inbox.post(adapter.buffer_of(spent).unwrap()).unwrap();
        let sent = link.run(net, Request::send(net.a.buffer(&[1; 1000])));
        assert_eq!(sent.result.unwrap_err().kind(), ErrorKind::RemoteInvalidRequest);
        assert!(all.iter().all(|packet| packet.data() == [0xca; 256]));
    });
}

#[test]
fn another_cards_pool_can_be_added_but_its_buffers_are_refused() {
    on_both("", &Settings::default(), |net, link| {
        let ((mut near, _), (mut far, far_pool)) =
            (adapter(&net.a, 8, 256), adapter(&net.b, 8, 256));
        let foreign = far.buffer_of(far_pool.packet_from(&pattern(1, 100)).unwrap()).unwrap();
        let refused = link.enqueue(Request::send(foreign)).unwrap_err();
        assert_eq!(refused.reason, Refusal::ForeignMemory);
        let packet = near.packet_of(refused.rejected.into_buffer().unwrap()).unwrap();
        near.add_pool(&far_pool).unwrap();
        send_in_place(net, link, &mut near, packet);
    });
}

#[test]
fn ethernet_sends_a_wrapped_clone_behind_an_rdma_buffer() {
    let net = Net::new("");
    let ((mut adapter, near_pool), far_pool) =
        (adapter(&net.a, 512, 2048), pool(&net.b.device, 512, 2048));
    let [mut near, mut far] = [port(&net.a, &near_pool, |_| {}), port(&net.b, &far_pool, |_| {})];
    let frame = udp(1000, 1);
    let shared = near_pool.packet_from(&frame).unwrap().share();
    let mut clone =
        |from| adapter.buffer_of(near_pool.attach(shared.slice(from..).unwrap()).unwrap()).unwrap();
    let mut chain = net.a.buffer(&frame[..50]);
    chain.chain(clone(50));
    for buffer in [chain, clone(0)] {
        near.tx[0].post_buffer(buffer, Framing::default().l4_checksum()).unwrap();
        let _: Buffer = net.until(|| near.tx[0].poll_buffer().unwrap());
        let mut burst = Burst::new(1);
        net.until(|| (far.rx[0].rx_burst(&mut burst) == Ok(1)).then_some(()));
        assert_eq!(burst[0].data(), frame);
    }
}

#[test]
fn a_packet_stays_out_of_its_pool_while_a_dropped_receive_queue_may_fill_it() {
    for transport in TRANSPORTS {
        let net = Net::new("");
        let (mut link, (mut adapter, pool)) = (net.link(transport), adapter(&net.b, 4, 2048));
        link.inbox.post(adapter.buffer_of(pool.alloc().unwrap()).unwrap()).unwrap();
        link.inbox = net.b.receive_queue();
        drop(adapter);
        let others: Vec<_> = iter::from_fn(|| pool.packet_from(&[0xca; 1000])).collect();
        link.succeed(&net, Request::send(net.a.buffer(&[1; 1000])));
        assert!(others.len() == 3 && others.iter().all(|packet| packet.data() == [0xca; 1000]));
        drop((link, others));
        assert_eq!(pool.available(), 4);
        net.close();
    }
}

#[test]
fn packets_stay_out_of_their_pool_until_the_card_stops_if_a_queue_cannot_be_destroyed() {
    for transport in TRANSPORTS {
        let net = Net::new("");
        let (mut link, (mut adapter, pool)) = (net.link(transport), adapter(&net.a, 8, 256));
        let region = net.b.rdma.create_region(4096, Access::ALL).unwrap();
        let mut wrap = |packet: Option<Packet>| adapter.buffer_of(packet.unwrap()).unwrap();
        link.enqueue(Request::read(wrap(pool.packet_from(&[0; 300])), region.remote())).unwrap();
        let clone = pool.attach(pool.packet_from(&[0; 200]).unwrap().share());
        link.enqueue(Request::write(wrap(clone.ok()), region.remote())).unwrap();
        link.ring_doorbell();
        net.a.model.fail_command(Opcode::DESTROY_QP, Status::INT_ERR);
        drop((link, adapter));
        net.settle();
        assert_eq!(pool.available(), 4);
        drop(net);
        assert_eq!(pool.available(), 8);
    }
}
