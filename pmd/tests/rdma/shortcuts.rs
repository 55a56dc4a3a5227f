//! `try_send`, `poll_tags` and `poll_in_place`, mixed with the calls that they shortcut.

use cxpmd::rdma::{DciConfig, DciPool, Dct, PeerId, ReceiveConfig, ReceiveQueue, Request};

use crate::rig::*;

const MAX_INLINE: usize = 172;

struct Bench {
    pool: DciPool,
    /// Two peers with one target.
    peers: [PeerId; 2],
    inbox: ReceiveQueue,
    _target: Dct,
    net: Net,
}

impl Bench {
    fn new(options: &str, buffers: usize) -> Self {
        let net = Net::new(options);
        let config =
            with(|it: &mut DciConfig| (it.send.depth, it.send.max_inline) = (8, MAX_INLINE));
        let mut pool = net.a.rdma.create_dci_pool(1, &config).unwrap();
        let mut inbox =
            net.b.rdma.create_receive_queue(&with(|it: &mut ReceiveConfig| it.depth = 15)).unwrap();
        for buffer in net.b.rdma.create_buffers(buffers, 256).unwrap() {
            inbox.post(buffer).unwrap();
        }
        let target = net.b.rdma.create_dct(&Default::default(), &inbox).unwrap();
        let address = net.a.rdma.address_handle(&target.endpoint(), &Default::default()).unwrap();
        Self { peers: [(); 2].map(|()| pool.add_peer(&address)), pool, inbox, _target: target, net }
    }
}

#[test]
fn any_mix_with_the_general_calls_delivers_and_completes_in_order() {
    const MESSAGES: u64 = 3000;
    let message = |number: u64| pattern(number, 4 + (number * 7) as usize % (MAX_INLINE - 3));
    // With all buffers posted, the SRQ's free list has only its tail.
    for (options, buffers) in [("", 15), ("timing=irregular,seed=3", 9)] {
        let Bench { mut pool, peers: [peer, _], mut inbox, _target, net } =
            Bench::new(options, buffers);
        let rng = &mut fastrand::Rng::with_seed(1);
        let (mut sent, mut completed, mut arrived, mut shortcuts) = (0, 0, 0, [0; 3]);
        while completed < MESSAGES || arrived < MESSAGES {
            while sent < MESSAGES && pool.outstanding() < 8 && sent - arrived < buffers as u64 {
                let bytes = message(sent);
                let (header, payload) = bytes.split_first_chunk::<4>().unwrap();
                if rng.u8(..4) > 0 && pool.try_send(peer, *header, payload, sent) {
                    shortcuts[0] += 1;
                } else if rng.bool() {
                    pool.post(peer, Request::send(&bytes[..]).tag(sent)).unwrap();
                } else {
                    pool.post(peer, Request::send(net.a.buffer(&bytes)).tag(sent)).unwrap();
                }
                sent += 1;
            }
            net.step(TICK);
            while let Some(done) = pool.poll() {
                assert_eq!((done.completion.tag, done.completion.result), (completed, Ok(())));
                completed += 1;
                pool.poll_tags(|tag| {
                    assert_eq!(tag, completed);
                    let takes = rng.u8(..8) > 0;
                    completed += u64::from(takes);
                    shortcuts[1] += u64::from(takes);
                    takes
                });
                assert_eq!(pool.outstanding() as u64, sent - completed);
            }
            loop {
                let take = |bytes: &[u8]| {
                    assert_eq!(bytes, message(arrived));
                    rng.u8(..8) > 0
                };
                if inbox.poll_in_place(take) {
                    shortcuts[2] += 1;
                } else {
                    let Some(arrival) = inbox.poll() else { break };
                    assert_eq!(arrival.buffer[..], message(arrived));
                    inbox.post(arrival.buffer).unwrap();
                }
                arrived += 1;
                assert_eq!(inbox.posted(), buffers);
            }
        }
        assert!(shortcuts.iter().all(|&count| count > 100), "{shortcuts:?}");
    }
}

#[test]
fn try_send_declines_what_would_wait_or_be_refused() {
    let mut it = Bench::new("", 15);
    let [first, second] = it.peers;
    assert!(!it.pool.try_send(first, [0], &[0; MAX_INLINE], 0));
    assert!(it.pool.has_initiator_for(second) && it.pool.try_send(first, [0], &[], 0));
    assert!(!it.pool.has_initiator_for(second) && !it.pool.try_send(second, [0], &[], 0));
    assert_eq!((0..20).filter(|_| it.pool.try_send(first, [0], &[], 0)).count(), 7);
    (0..8).for_each(|_| it.net.until(|| it.pool.poll()).completion.result.unwrap());

    // It does not pass a peer that waits.
    assert!(it.pool.try_send(first, [0], &[], 0));
    it.pool.post(second, Request::send(b"x")).unwrap();
    assert!(!it.pool.try_send(first, [0], &[], 0));
    (0..2).for_each(|_| it.net.until(|| it.pool.poll()).completion.result.unwrap());

    it.pool.remove_peer(first).unwrap();
    assert!(!it.pool.try_send(first, [0], &[], 0));
    assert_eq!(it.pool.outstanding(), 0);
}

#[test]
fn a_short_send_is_repeated_when_its_peer_had_no_buffer() {
    let mut it = Bench::new("", 1);
    assert!((0..2).all(|number| it.pool.try_send(it.peers[0], *b"head", &[number; 9], 0)));
    it.net.until(|| {
        it.pool.poll();
        it.pool.is_stalled(it.peers[0]).then_some(())
    });
    for number in 0..2 {
        let due = [&b"head"[..], &[number; 9]].concat();
        cxpmd_testkit::wait::eventually("the message", || {
            it.net.step(TICK);
            it.pool.poll();
            it.inbox.poll_in_place(|bytes| bytes == due)
        });
    }
}
