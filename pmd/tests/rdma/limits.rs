//! On each profile, a limit that `RdmaLimits` states can be used, and one more cannot.

use cxpmd::emu::Pace;
use cxpmd::rdma::{
    Access, ConnectOptions, DciConfig, RcConfig, Refusal, Request, SendConfig, TransportLimits,
};
use cxpmd_testkit::driver::rig::PROFILES;

use crate::rig::*;

fn on_each(test: impl Fn(&Net, Transport, TransportLimits)) {
    for profile in PROFILES {
        let net = Net::new(&format!("profile={profile}"));
        let limits = net.a.rdma.limits();
        assert_eq!(limits.dci.is_some(), limits.dc);
        for (transport, limits) in TRANSPORTS.into_iter().zip([Some(limits.rc), limits.dci]) {
            println!("{transport:?} on {profile}");
            limits.inspect(|&limits| test(&net, transport, limits));
        }
        net.close();
    }
}

fn config(depth: usize, max_inline: usize, max_segments: usize) -> SendConfig {
    with(|it: &mut SendConfig| {
        (it.depth, it.max_inline, it.max_segments) = (depth, max_inline, max_segments);
    })
}

fn create(net: &Net, transport: Transport, send: SendConfig) -> cxpmd::Result<()> {
    let rdma = &net.a.rdma;
    match transport {
        Transport::Rc => rdma.create_rc(&with(|it: &mut RcConfig| it.send = send), None).map(drop),
        Transport::Dc => rdma.create_dci(&with(|it: &mut DciConfig| it.send = send)).map(drop),
    }
}

fn link(net: &Net, transport: Transport, send: SendConfig) -> Link {
    net.link_with(transport, &Settings { send, ..Settings::default() })
}

#[test]
fn the_longest_inline_write_arrives() {
    on_each(|net, transport, TransportLimits { max_inline, .. }| {
        assert_fails(create(net, transport, config(4, max_inline + 1, 1)), "max_inline is");
        let mut link = link(net, transport, config(4, max_inline, 1));
        let far = net.b.rdma.create_region(max_inline + 1, Access::WRITE).unwrap();
        let bytes = pattern(1, max_inline + 1);
        assert_eq!(link.refusal(Request::write(&bytes[..], far.remote())), Refusal::InlineTooLong);
        link.succeed(net, Request::write(&bytes[..max_inline], far.remote()));
        assert_eq!(contents(&far)[..max_inline], bytes[..max_inline]);
    });
}

#[test]
fn a_write_gathers_and_a_read_scatters_the_most_segments() {
    on_each(|net, transport, TransportLimits { max_segments, max_read_segments, .. }| {
        assert_fails(create(net, transport, config(4, 0, max_segments + 1)), "max_segments is");
        let mut link = link(net, transport, config(4, 0, max_segments));
        let [near, far] =
            [&net.a, &net.b].map(|it| it.rdma.create_region(64, Access::ALL).unwrap());
        let spans: Vec<_> = (0..=max_segments).map(|at| near.span(at, 1).unwrap()).collect();
        let (sent, read) = (pattern(1, 64), pattern(2, 64));

        near.write(0, &sent).unwrap();
        let write = |count| Request::write(&spans[..count], far.remote());
        assert_eq!(link.refusal(write(max_segments + 1)), Refusal::TooManySegments);
        link.succeed(net, write(max_segments));
        assert_eq!(contents(&far)[..max_segments], sent[..max_segments]);

        far.write(0, &read).unwrap();
        let fill = |count| Request::read(&spans[..count], far.remote());
        assert_eq!(link.refusal(fill(max_read_segments + 1)), Refusal::TooManySegments);
        link.succeed(net, fill(max_read_segments));
        assert_eq!(contents(&near)[..max_read_segments], read[..max_read_segments]);
    });
}

#[test]
fn the_deepest_queue_can_be_made_for_each_size_of_request() {
    on_each(|net, transport, limits| {
        assert_eq!(limits.max_depth_for(&config(1, 0, 1)), limits.max_depth);
        assert_eq!(limits.max_depth_for(&config(1, usize::MAX, 1)), 0);
        for (inline, segments) in
            [(0, 1), (64, 4), (limits.max_inline, 1), (0, limits.max_segments)]
        {
            let depth = limits.max_depth_for(&config(1, inline, segments));
            create(net, transport, config(depth, inline, segments)).unwrap();
            let fault = format!("is {}, and must be from 1 to {depth}", depth + 1);
            assert_fails(create(net, transport, config(depth + 1, inline, segments)), &fault);
        }
    });
}

#[test]
fn one_read_too_many_waits_in_its_queue() {
    /// The BTH's opcode in an untagged RoCEv2 frame over IPv6, without the transport's bits.
    fn is_read(frame: &[u8]) -> bool {
        frame[14 + 40 + 8] & 0x1f == 0x0c
    }
    for profile in PROFILES {
        let options = format!("profile={profile},dc_max_reads=128");
        let (net, sent) = Net::tapped([&options; 2], Pace::Stepped);
        let limits = net.a.rdma.limits();
        for (transport, limits) in TRANSPORTS.into_iter().zip([Some(limits.rc), limits.dci]) {
            let Some(TransportLimits { max_reads, .. }) = limits else { continue };
            let mut link = net.link(transport);
            let [near, far] =
                [&net.a, &net.b].map(|it| it.rdma.create_region(8, Access::READ).unwrap());
            let read = || Request::read(near.span(0, 8).unwrap(), far.remote());
            (0..=max_reads).for_each(|_| link.enqueue(read()).unwrap());
            sent();
            link.ring_doorbell();
            let mut on_the_wire = 0;
            for _ in 0..100 {
                // The responder accepts a DC connection, and then stands still and answers no read.
                if on_the_wire == 0 {
                    net.b.model.step(TICK);
                }
                net.a.model.step(TICK);
                on_the_wire += sent()[0].iter().filter(|frame| is_read(frame)).count();
            }
            assert_eq!(on_the_wire, max_reads, "{transport:?} on {profile}");
            (0..=max_reads).for_each(|_| net.until(|| link.poll()).result.unwrap());
        }
        net.close();
    }
}

#[test]
fn an_rc_endpoint_offers_the_responders_reads_and_a_peer_that_offers_more_can_connect() {
    on_each(|net, transport, limits| {
        if transport == Transport::Rc {
            let mut pair = net.a.rdma.create_rc(&RcConfig::default(), None).unwrap();
            let mut peer = pair.endpoint();
            assert_eq!(peer.max_reads, limits.max_responder_reads);
            peer.max_reads = 2 * limits.max_reads;
            pair.connect(&peer, &ConnectOptions::default()).unwrap();
        }
    });
}
