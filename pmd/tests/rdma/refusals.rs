//! Mistakes that the driver catches before the card sees them.

use cxpmd::rdma::{
    Access, ConnectOptions, DciConfig, DctConfig, OutOfRange, RcConfig, ReceiveConfig, Refusal,
    Request, SendConfig,
};

use crate::rig::*;

#[test]
fn a_refused_request_keeps_its_buffer_and_does_the_queue_no_harm() {
    let settings = with(|settings: &mut Settings| settings.send.depth = 2);
    on_both("", &settings, |net, link| {
        let region = net.b.rdma.create_region(16, Access::ALL).unwrap();
        let near = net.a.rdma.create_region(16, Access::NONE).unwrap();
        let (at, span) = (region.remote(), near.span(0, 1).unwrap());
        assert_eq!(link.refusal(Request::send(&[0; 65])), Refusal::InlineTooLong);
        assert_eq!(link.refusal(Request::send(&[span; 5][..])), Refusal::TooManySegments);
        assert_eq!(link.refusal(Request::write(&[0; 9], at.at(8))), Refusal::PastRemoteEnd);
        assert_eq!(link.refusal(Request::read(span, at.at(u64::MAX))), Refusal::PastRemoteEnd);
        assert_eq!(link.refusal(Request::fetch_and_add(at.at(16), 1)), Refusal::PastRemoteEnd);
        assert_eq!(link.refusal(Request::fetch_and_add(at.at(4), 1)), Refusal::Misaligned);
        assert_eq!(link.refusal(Request::send(net.b.buffer(b"x"))), Refusal::ForeignMemory);
        assert_eq!(link.refusal(Request::send(region.span(0, 1).unwrap())), Refusal::ForeignMemory);

        (0..2).for_each(|_| link.enqueue(Request::write(&[1], at)).unwrap());
        let refused = link.enqueue(Request::write(net.a.buffer(b"kept"), at)).unwrap_err();
        assert!(refused.reason == Refusal::Full && refused.reason.is_transient());
        link.ring_doorbell();
        (0..2).for_each(|_| net.until(|| link.poll()).result.unwrap());
        link.succeed(net, refused.rejected);
        assert_eq!(contents(&region)[..5], *b"kept\0");
    });
}

#[test]
fn a_receive_queue_gives_back_what_it_cannot_take() {
    let net = Net::new("");
    let config = with(|config: &mut ReceiveConfig| config.depth = 2);
    let mut queue = net.a.rdma.create_receive_queue(&config).unwrap();
    assert_eq!(queue.post(net.b.buffer(b"x")).unwrap_err().reason, Refusal::ForeignMemory);
    let mut chain = net.a.buffer(b"x");
    chain.chain(net.a.buffer(b"y"));
    assert_eq!(queue.post(chain).unwrap_err().reason, Refusal::TooManySegments);
    (0..3).for_each(|_| queue.post(net.a.buffer(b"x")).unwrap());
    assert_eq!((queue.posted(), queue.room()), (3, 0));
    let refused = queue.post(net.a.buffer(b"kept")).unwrap_err();
    assert_eq!((refused.reason, &refused.rejected[..]), (Refusal::Full, &b"kept"[..]));
    assert_fails(net.b.rdma.create_rc(&RcConfig::default(), Some(&queue)), "another device's");
}

#[test]
fn bytes_outside_a_buffer_or_region_are_an_error() {
    let node = Node::alone("");
    let region = node.rdma.create_region(20, Access::NONE).unwrap();
    assert!(region.write(19, &[1]).is_ok() && region.span(20, 0).is_ok());
    assert!(region.write(19, &[2, 2]).is_err() && region.read(usize::MAX, &mut [0; 2]).is_err());
    assert!(region.span(1, usize::MAX).is_err() && region.load(16).is_err());
    assert_eq!(region.store(4, 1), Err(OutOfRange::Misaligned(4)));
    assert_eq!(contents(&region), [&[0; 19][..], &[1]].concat());
    let mut buffer = node.buffer(b"abc");
    assert_eq!(
        buffer.assign(b"abcd").unwrap_err().to_string(),
        "4 bytes at offset 0 do not fit in 3"
    );
    assert_eq!(*buffer, *b"abc");
}

#[test]
fn a_setting_out_of_range_is_named_with_its_range_and_reaches_no_firmware() {
    let node = Node::alone("");
    {
        let (rdma, inbox) = (&node.rdma, node.receive_queue());
        let rc = |change: fn(&mut SendConfig)| {
            rdma.create_rc(&with(|rc: &mut RcConfig| change(&mut rc.send)), None)
        };
        assert_fails(rc(|send| send.depth = 0), "is 0, and must be from 1 to");
        assert_fails(rc(|send| send.depth = usize::MAX), "depth");
        assert_fails(rc(|send| send.max_inline = usize::MAX), "max_inline");
        assert_fails(rc(|send| send.max_segments = 1000), "max_segments");
        let receive = |change| rdma.create_receive_queue(&with::<ReceiveConfig>(change));
        assert_fails(receive(|queue: &mut ReceiveConfig| queue.depth = usize::MAX), "depth");
        assert_fails(rdma.create_buffers(usize::MAX, 64), "number of buffers");
        assert_fails(rdma.create_buffers(1, 4_000_000_000), "length of a buffer");
        assert_fails(rdma.create_region(0, Access::NONE), "length of a region");
        assert_fails(rdma.create_region(usize::MAX, Access::NONE), "length of a region");
        assert_fails(rdma.create_dci_pool(65, &DciConfig::default()), "from 1 to 64");
        assert_fails(
            rdma.create_dci(&with(|dci: &mut DciConfig| dci.priority = 8)),
            "priority is 8",
        );
        let timer = with(|dct: &mut DctConfig| dct.min_rnr_timer = 32);
        assert_fails(
            rdma.create_dct(&timer, &inbox),
            "RNR timer code is 32, and must be from 0 to 31",
        );

        let mut pair = rc(|_| {}).unwrap();
        let own = pair.endpoint();
        let mut connect = |change: fn(&mut ConnectOptions)| pair.connect(&own, &with(change));
        assert_fails(connect(|options| options.min_rnr_timer = 32), "RNR timer");
        assert_fails(connect(|options| options.retries.timeout = 32), "timeout");
        assert_fails(connect(|options| options.retries.count = 8), "retry count is 8");
        assert_fails(connect(|options| options.retries.rnr_count = 8), "RNR retry count");
        assert_fails(connect(|options| options.path.flow_label = 1 << 20), "flow label");
        connect(|_| {}).unwrap();
    }
    node.close();
}

#[test]
fn the_largest_queues_that_are_allowed_can_be_made() {
    let node = Node::alone("");
    let limits = node.rdma.limits();
    let deep = with(|queue: &mut ReceiveConfig| queue.depth = limits.max_receive_depth);
    assert_eq!(node.rdma.create_receive_queue(&deep).unwrap().room(), limits.max_receive_depth);
    let wide = with(|queue: &mut ReceiveConfig| queue.max_segments = limits.max_receive_segments);
    node.rdma.create_receive_queue(&wide).unwrap();
    let deep = with(|dci: &mut DciConfig| dci.send.depth = 8192);
    assert_eq!(node.rdma.create_dci(&deep).unwrap().room(), 8192);
    node.close();
}

#[test]
fn a_function_with_roce_off_says_so_and_still_has_ethernet() {
    let device = cxpmd::Device::open(&spec("roce=off")).unwrap();
    assert_fails(device.rdma(), "RoCE is turned off");
    assert_fails(device.rdma_limits(), "RoCE is turned off");
    let pool = device.create_pool(&Default::default()).unwrap();
    device.open_port(&Default::default(), &pool).unwrap();
}

#[test]
fn one_queue_pair_too_many_is_a_clear_error_and_one_less_makes_room() {
    let (node, pf) = (Node::alone("profile=vf"), Node::alone(""));
    let most = node.rdma.limits().max_qp;
    assert!(most < pf.rdma.limits().max_qp);
    let config = with(|rc: &mut RcConfig| rc.send.depth = 1);
    let mut pairs: Vec<_> =
        (0..=most).map_while(|_| node.rdma.create_rc(&config, None).ok()).collect();
    assert!((most / 2..=most).contains(&pairs.len()));
    let words = format!("no queue pair is left of the function's {most}");
    assert_fails(node.rdma.create_rc(&config, None), &words);
    assert_fails(node.rdma.create_dci(&DciConfig::default()), &words);
    pairs.pop();
    node.rdma.create_rc(&config, None).unwrap();
}
