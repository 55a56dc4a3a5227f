//! DC targets: their keys, timers and draining.

use std::sync::mpsc::Receiver;
use std::time::Duration;

use cxpmd::Event;
use cxpmd::rdma::{Access, DciConfig, DctConfig, ErrorKind, Path, Request};

use crate::rig::*;

fn next(events: &Receiver<Event>) -> Event {
    events.recv_timeout(Duration::from_secs(60)).unwrap()
}

#[test]
fn a_key_is_random_unless_it_is_given() {
    let node = Node::alone("");
    let inbox = node.receive_queue();
    let key = |key| {
        node.rdma
            .create_dct(&with(|dct: &mut DctConfig| dct.key = key), &inbox)
            .unwrap()
            .endpoint()
            .key
    };
    assert_ne!(key(None), key(None));
    assert_eq!(key(Some(0)), 0);
}

#[test]
fn a_wrong_key_changes_nothing_and_is_counted_and_reported_once_when_asked() {
    let net = Net::new("");
    let (events, inbox) = (net.b.device.events(), net.b.receive_queue());
    let mut target = net.b.rdma.create_dct(&DctConfig::default(), &inbox).unwrap();
    let region = net.b.rdma.create_region(4, Access::ALL).unwrap();
    let mut wrong = target.endpoint();
    wrong.key ^= 1 << 63;
    let [right, wrong] = [target.endpoint(), wrong]
        .map(|to| net.a.rdma.address_handle(&to, &Path::default()).unwrap());
    let mut initiator =
        net.a.rdma.create_dci(&with(|dci: &mut DciConfig| dci.retries = impatient())).unwrap();

    target.report_next_key_violation().unwrap();
    let mut counted = 0;
    for _ in 0..2 {
        initiator.post(&wrong, Request::write(b"evil", region.remote())).unwrap();
        net.until(|| initiator.poll()).result.unwrap_err();
        assert!(initiator.reset().unwrap().is_empty());
        let violations = target.query().unwrap().key_violations;
        assert!(violations > std::mem::replace(&mut counted, violations));
    }
    assert_eq!((contents(&region), net.b.counter("rx_write_requests")), (vec![0; 4], 0));
    initiator.post(&right, Request::write(b"good", region.remote())).unwrap();
    net.until(|| initiator.poll()).result.unwrap();
    assert_eq!(contents(&region), b"good");

    target.drain().unwrap();
    assert!(
        matches!(next(&events), Event::KeyViolation { target: number, .. } if number == target.number())
    );
    assert!(
        matches!(next(&events), Event::TargetDrained { target: number, .. } if number == target.number())
    );
}

#[test]
fn a_drained_target_takes_no_request_and_can_be_destroyed() {
    let net = Net::new("");
    let settings = with(|settings: &mut Settings| settings.retries = impatient());
    let mut link = net.link_with(Transport::Dc, &settings);
    let region = net.b.rdma.create_region(1, Access::WRITE).unwrap();
    link.succeed(&net, Request::write(&[1], region.remote()));
    let Ends::Dc(.., target) = &mut link.ends else { unreachable!() };
    assert!(target.query().unwrap().active);
    target.drain().unwrap();
    assert!(!target.query().unwrap().active);
    link.run(&net, Request::write(&[2], region.remote())).result.unwrap_err();
    assert_eq!(contents(&region), [1]);
    let Ends::Dc(initiator, _, target) = link.ends else { unreachable!() };
    target.destroy().unwrap();
    drop((initiator, link.inbox, region));
    net.close();
}

#[test]
fn a_targets_rnr_timer_sets_how_long_initiators_wait() {
    let net = Net::new("");
    let config = with(|dct: &mut DctConfig| dct.min_rnr_timer = 22);
    let target = net.b.rdma.create_dct(&config, &net.b.receive_queue()).unwrap();
    assert_eq!(target.query().unwrap().min_rnr_timer, 22);
    let to = net.a.rdma.address_handle(&target.endpoint(), &Path::default()).unwrap();
    let mut initiator =
        net.a.rdma.create_dci(&with(|dci: &mut DciConfig| dci.retries.rnr_count = 1)).unwrap();
    initiator.post(&to, Request::send(b"x")).unwrap();
    // Code 22 is 20.48 ms.
    (0..2).for_each(|_| net.settle());
    assert!(initiator.poll().is_none());
    net.settle();
    assert_eq!(initiator.poll().unwrap().result.unwrap_err().kind(), ErrorKind::RnrRetriesExceeded);
}

#[test]
fn one_initiator_alternates_between_targets_that_share_a_receive_queue() {
    let net = Net::new("");
    let mut inbox = net.b.receive_queue();
    let targets = [(); 3].map(|()| net.b.rdma.create_dct(&DctConfig::default(), &inbox).unwrap());
    let mut initiator = net.a.rdma.create_dci(&DciConfig::default()).unwrap();
    for (turn, buffer) in (0..).zip(net.b.rdma.create_buffers(30, 8).unwrap()) {
        inbox.post(buffer).unwrap();
        let to =
            net.a.rdma.address_handle(&targets[turn % 3].endpoint(), &Path::default()).unwrap();
        initiator.enqueue(&to, Request::send(&[turn as u8])).unwrap();
    }
    initiator.ring_doorbell();
    for turn in 0..30 {
        let arrival = net.until(|| inbox.poll());
        assert_eq!((arrival.buffer[0], arrival.receiver), (turn as u8, targets[turn % 3].id()));
    }
    assert_eq!(net.b.counter("rx_dct_connect"), 30);
}
