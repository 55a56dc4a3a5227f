//! Each operation, in each of its forms, on both transports.

use cxpmd::rdma::{Access, Buffer, Operation, Request};

use crate::rig::*;

fn each_operation(net: &Net, link: &mut Link) {
    let region = net.b.rdma.create_region(20_000, Access::ALL).unwrap();
    for len in [0, 1, 64, 1023, 1024, 1025, 10_000] {
        let bytes = pattern(len as u64, len);
        link.inbox.post(net.b.buffer(&[0; 10_000])).unwrap();
        let sent = link.succeed(net, Request::send(net.a.buffer(&bytes)).tag(7));
        assert_eq!((sent.tag, sent.operation, sent.previous), (7, Operation::Send, None));
        let arrived = link.arrival(net);
        assert_eq!((arrived.result, arrived.len, arrived.immediate), (Ok(()), len, None));
        assert_eq!(*arrived.buffer, bytes);

        let at = region.remote().at(13);
        link.succeed(net, Request::write(sent.buffer.unwrap(), at));
        assert_eq!(contents(&region)[13..][..len], bytes);
        let read = link.succeed(net, Request::read(net.a.buffer(&vec![0; len]), at));
        assert_eq!(*read.buffer.unwrap(), bytes);
    }
    let word = region.remote().at(16_000);
    region.store(16_000, u64::MAX - 1).unwrap();
    assert_eq!(link.succeed(net, Request::fetch_and_add(word, 5)).previous, Some(u64::MAX - 1));
    assert_eq!(link.succeed(net, Request::compare_and_swap(word, 4, 9)).previous, Some(3));
    assert_eq!(region.load(16_000), Ok(3));
    assert_eq!(link.succeed(net, Request::compare_and_swap(word, 3, 1 << 40)).previous, Some(3));
    assert_eq!(region.load(16_000), Ok(1 << 40));
}

#[test]
fn every_operation_works_on_every_profile_however_late_the_card_is() {
    for options in ["", "profile=cx5", "profile=vf", "timing=irregular,seed=1", "roce_mtu=256"] {
        on_both(options, &Settings::default(), each_operation);
    }
    let net = Net::new("profile=cx4lx");
    each_operation(&net, &mut net.link(Transport::Rc));
    assert_fails(net.a.rdma.create_dci(&Default::default()), "has no DC transport");
    assert_fails(net.a.rdma.create_dct(&Default::default(), &net.a.receive_queue()), "no DC");
    net.close();
}

#[test]
fn an_immediate_arrives_with_a_send_and_with_a_write() {
    on_both("", &Settings::default(), |net, link| {
        let region = net.b.rdma.create_region(3000, Access::WRITE).unwrap();
        let bytes = pattern(1, 3000);
        (0..2).for_each(|_| link.inbox.post(net.b.buffer(&[9; 100])).unwrap());
        link.succeed(net, Request::send_with_immediate(b"hello", 0x0102_0304));
        link.succeed(net, Request::write_with_immediate(net.a.buffer(&bytes), region.remote(), 0));
        let [send, write] = [link.arrival(net), link.arrival(net)];
        assert_eq!((send.immediate, &send.buffer[..]), (Some(0x0102_0304), &b"hello"[..]));
        assert_eq!(
            (write.operation, write.immediate, write.len),
            (Operation::Write, Some(0), 3000)
        );
        assert!(write.buffer.is_empty());
        assert_eq!(contents(&region), bytes);
        let receiver = match &link.ends {
            Ends::Rc(_, far) => far.id(),
            Ends::Dc(.., target) => target.id(),
        };
        assert_eq!([send.receiver, write.receiver], [receiver; 2]);
    });
}

fn chain_of(node: &Node, lens: &[usize]) -> Buffer {
    let buffers = lens.iter().map(|&len| node.buffer(&pattern(len as u64, len)));
    let join = |mut chain: Buffer, buffer| {
        chain.chain(buffer);
        chain
    };
    buffers.reduce(join).unwrap()
}

#[test]
fn every_inlined_length_arrives_across_the_rings_end_in_any_kind_of_buffer() {
    for (inline, lens) in [(true, &[300][..]), (false, &[300]), (true, &[5, 40, 255])] {
        let settings = with(|settings: &mut Settings| {
            (settings.send.depth, settings.send.max_inline) = (2, 172);
            (settings.receive.depth, settings.receive.inline) = (3, inline);
            settings.receive.max_segments = lens.len() * lens.len();
        });
        on_both("", &settings, |net, link| {
            let mut buffer = chain_of(&net.b, lens);
            for len in 0..=172 {
                let bytes = pattern(len as u64, len);
                link.inbox.post(buffer).unwrap();
                link.succeed(net, Request::send(&bytes[..]));
                buffer = link.arrival(net).buffer;
                assert_eq!(joined(&buffer), bytes);
            }
        });
    }
}

#[test]
fn segments_are_gathered_and_scattered_and_empty_ones_are_passed_over() {
    on_both("", &Settings::default(), |net, link| {
        let far = net.b.rdma.create_region(3005, Access::ALL).unwrap();
        let chain = chain_of(&net.a, &[5, 0, 2000, 1000]);
        let bytes = joined(&chain);
        let written = link.succeed(net, Request::write(chain, far.remote()));
        assert_eq!(written.buffer.unwrap().segments().count(), 4);
        assert_eq!(contents(&far), bytes);

        let near = net.a.rdma.create_region(4000, Access::NONE).unwrap();
        let spans =
            [(2000, 1500), (1900, 0), (0, 1505)].map(|(at, len)| near.span(at, len).unwrap());
        link.succeed(net, Request::read(&spans[..], far.remote()));
        let read = contents(&near);
        assert_eq!([&read[2000..3500], &read[..1505]].concat(), bytes);
        assert!(read[1505..2000].iter().chain(&read[3500..]).all(|&byte| byte == 0));
    });
}

#[test]
fn a_message_of_megabytes_goes_both_ways_in_large_packets() {
    on_both("roce_mtu=4096", &Settings::default(), |net, link| {
        let bytes = pattern(3, (3 << 20) + 1);
        let region = net.b.rdma.create_region(bytes.len(), Access::ALL).unwrap();
        let mut buffer = link
            .succeed(net, Request::write(net.a.buffer(&bytes), region.remote()))
            .buffer
            .unwrap();
        buffer.fill(0);
        assert!(
            *link.succeed(net, Request::read(buffer, region.remote())).buffer.unwrap() == bytes
        );
        assert!(net.a.counter("tx_vport_rdma_unicast_packets") < 2 * (bytes.len() / 4096) as u64);
    });
}

#[test]
fn a_batch_waits_for_its_one_doorbell() {
    on_both("", &Settings::default(), |net, link| {
        let region = net.b.rdma.create_region(32, Access::WRITE).unwrap();
        for place in 0..32 {
            link.enqueue(Request::write(&[1], region.remote().at(place)).tag(place)).unwrap();
        }
        net.settle();
        assert_eq!(contents(&region), [0; 32]);
        let before = net.a.model.stats().bus_doorbell_bytes;
        link.ring_doorbell();
        (0..32).for_each(|place| assert_eq!(net.until(|| link.poll()).tag, place));
        link.ring_doorbell();
        net.settle();
        assert_eq!(net.a.model.stats().bus_doorbell_bytes - before, 8);
        assert_eq!(contents(&region), [1; 32]);
    });
}

#[test]
fn an_unsignalled_request_completes_only_if_it_has_something_to_hand_over() {
    on_both("", &Settings::default(), |net, link| {
        let region = net.b.rdma.create_region(8, Access::ALL).unwrap();
        let at = region.remote();
        link.enqueue(Request::write(&[3], at).unsignalled().tag(1)).unwrap();
        link.enqueue(Request::read(net.a.buffer(&[0]), at).unsignalled().tag(2)).unwrap();
        link.enqueue(Request::fetch_and_add(at, 1).fence().unsignalled().tag(3)).unwrap();
        link.ring_doorbell();
        net.settle();
        assert!(link.poll().is_none());
        let read = link.run(net, Request::write(&[], at).tag(4));
        assert_eq!((read.tag, &read.buffer.unwrap()[..]), (2, &[3][..]));
        let rest = [(); 3].map(|()| link.poll().map(|done| (done.tag, done.previous)));
        assert_eq!(rest, [Some((3, Some(3))), Some((4, None)), None]);
    });
}

#[test]
fn a_queue_of_nothing_but_unsignalled_requests_never_jams_across_counter_wrap() {
    for depth in [1, 64] {
        let settings = with(|settings: &mut Settings| settings.send.depth = depth);
        on_both("", &settings, |net, link| {
            let region = net.b.rdma.create_region(8, Access::WRITE).unwrap();
            let count = 1100 * depth as u64;
            for value in 1..=count {
                net.until(|| {
                    assert!(link.poll().is_none());
                    link.ring_doorbell();
                    let bytes = value.to_ne_bytes();
                    link.enqueue(Request::write(&bytes, region.remote()).unsignalled()).ok()
                });
            }
            link.ring_doorbell();
            net.until(|| (region.load(0) == Ok(count)).then_some(()));
        });
    }
}

#[test]
fn a_fenced_write_sends_what_the_read_before_it_fetched() {
    on_both("timing=irregular,seed=5", &Settings::default(), |net, link| {
        let far = net.b.rdma.create_region(16_000, Access::ALL).unwrap();
        let near = net.a.rdma.create_region(8000, Access::NONE).unwrap();
        let (span, bytes) = (near.span(0, 8000).unwrap(), pattern(8, 8000));
        far.write(0, &bytes).unwrap();
        link.enqueue(Request::read(span, far.remote()).unsignalled()).unwrap();
        link.succeed(net, Request::write(span, far.remote().at(8000)).fence());
        assert!(contents(&far)[8000..] == bytes);
    });
}
