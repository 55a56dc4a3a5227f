//! Requests that the card refuses. None changes a byte of the target.

use cxpmd::rdma::{Access, ErrorKind, Refusal, Region, Remote, Request};

use crate::rig::*;

const LEN: usize = 3000;

fn guarded(net: &Net, access: Access) -> Region {
    let region = net.b.rdma.create_region(LEN, access).unwrap();
    region.write(0, &pattern(1, LEN)).unwrap();
    region
}

/// A write, a read and an atomic request for the last bytes of `at`.
fn attempts(net: &Net, at: Remote) -> [Request<'static>; 3] {
    let (all, word) = (vec![7; at.len() as usize], at.at(at.len() - 8));
    [
        Request::write(net.a.buffer(&all), at),
        Request::read(net.a.buffer(&all), at),
        Request::fetch_and_add(word, 1),
    ]
}

#[test]
fn a_wrong_key_range_or_permission_is_a_remote_access_error() {
    type Case = (Access, fn(Remote) -> Remote);
    let cases: [Case; 5] = [
        (Access::ALL, |at| Remote::new(at.address(), at.len(), at.key() ^ 1)),
        (Access::ALL, |at| Remote::new(at.address(), at.len(), at.key() ^ 0x4000)),
        (Access::ALL, |at| Remote::new(at.address(), at.len() + 8, at.key())),
        (Access::ALL, |at| Remote::new(at.address() - 8, 8, at.key())),
        (Access::NONE, |at| at),
    ];
    for transport in TRANSPORTS {
        let net = Net::new("");
        let mut failures = 0;
        for ((access, spoil), which) in
            cases.iter().flat_map(|&case| (0..3).map(move |n| (case, n)))
        {
            let (region, mut link) = (guarded(&net, access), net.link(transport));
            let request = attempts(&net, spoil(region.remote())).into_iter().nth(which).unwrap();
            let failed = link.run(&net, request);
            assert_eq!(failed.result.unwrap_err().kind(), ErrorKind::RemoteAccess);
            assert!(failed.previous.is_none());
            assert!(failed.buffer.is_none_or(|buffer| buffer.iter().all(|&byte| byte == 7)));
            assert!(contents(&region) == pattern(1, LEN));
            failures += 1;
            assert_eq!(net.a.counter("req_remote_access_errors"), failures);
            assert_eq!(net.b.counter("resp_remote_access_errors"), failures);
        }
        net.close();
    }
}

#[test]
fn each_right_of_a_region_or_a_queue_grants_only_itself() {
    let rights = [Access::WRITE, Access::READ, Access::ATOMIC];
    for transport in TRANSPORTS {
        let net = Net::new("");
        for (granted, tried) in (0..3).flat_map(|granted| (0..3).map(move |tried| (granted, tried)))
        {
            for (of_region, of_queue) in
                [(rights[granted], Access::ALL), (Access::ALL, rights[granted])]
            {
                let settings = with(|settings: &mut Settings| settings.access = Some(of_queue));
                let (region, mut link) =
                    (guarded(&net, of_region), net.link_with(transport, &settings));
                let request = attempts(&net, region.remote()).into_iter().nth(tried).unwrap();
                assert_eq!(link.run(&net, request).result.is_ok(), granted == tried);
                assert!(granted == tried || contents(&region) == pattern(1, LEN));
            }
        }
    }
}

#[test]
fn access_ends_with_the_region_even_if_another_takes_its_place() {
    on_both("", &Settings::default(), |net, link| {
        let stale = guarded(net, Access::ALL).remote();
        let successor = guarded(net, Access::ALL);
        assert_eq!(successor.remote().key() >> 8, stale.key() >> 8);
        let failed = link.run(net, Request::write(&[1], stale));
        assert_eq!(failed.result.unwrap_err().kind(), ErrorKind::RemoteAccess);
        assert!(contents(&successor) == pattern(1, LEN));
    });
}

#[test]
fn a_span_that_outlives_its_region_cannot_reach_the_buffer_in_its_place() {
    on_both("", &Settings::default(), |net, link| {
        let far = guarded(net, Access::READ);
        let near = net.a.rdma.create_region(LEN, Access::NONE).unwrap();
        let stale = near.span(0, LEN).unwrap();
        drop(near);
        let buffer = net.a.buffer(&[5; LEN]);
        let failed = link.run(net, Request::read(stale, far.remote()));
        assert_eq!(failed.result.unwrap_err().kind(), ErrorKind::LocalProtection);
        assert_eq!(*buffer, [5; LEN]);
    });
}

#[test]
fn after_an_error_the_rest_is_flushed_with_its_buffers_and_the_first_error_is_kept() {
    on_both("", &Settings::default(), |net, link| {
        let (open, closed) = (guarded(net, Access::WRITE), guarded(net, Access::NONE));
        link.enqueue(Request::write(&[], open.remote()).unsignalled()).unwrap();
        link.enqueue(Request::write(&[1], closed.remote()).unsignalled().tag(1)).unwrap();
        link.enqueue(Request::write(&[2], open.remote()).unsignalled().tag(2)).unwrap();
        link.enqueue(Request::write(net.a.buffer(&[3]), open.remote()).tag(3)).unwrap();
        link.ring_doorbell();
        let seen = [(); 3].map(|()| net.until(|| link.poll()));
        let seen =
            seen.map(|done| (done.tag, done.result.unwrap_err().kind(), done.buffer.is_some()));
        let flushed = ErrorKind::Flushed;
        assert_eq!(
            seen,
            [(1, ErrorKind::RemoteAccess, false), (2, flushed, false), (3, flushed, true)]
        );
        assert_fails(link.check(), "remote access error");
        assert_eq!(link.refusal(Request::send(&[])), Refusal::Failed);
        assert!(contents(&open) == pattern(1, LEN));
    });
}

#[test]
fn a_message_longer_than_its_buffer_fails_at_both_ends() {
    on_both("", &Settings::default(), |net, link| {
        let [short, neighbour] = net.b.rdma.create_buffers(2, 128).unwrap().try_into().unwrap();
        link.inbox.post(short).unwrap();
        let failed = link.run(net, Request::send(net.a.buffer(&[1; 129])));
        assert_eq!(failed.result.unwrap_err().kind(), ErrorKind::RemoteInvalidRequest);
        let arrival = link.arrival(net);
        assert_eq!(arrival.result.unwrap_err().kind(), ErrorKind::LocalLength);
        assert!(arrival.buffer.is_empty() && *neighbour == [0; 128]);
        assert_eq!(net.b.counter("resp_local_length_error"), 1);
    });
}
