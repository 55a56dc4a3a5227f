//! A completion queue that many queue pairs share.

use cxpmd::AsyncQueue;
use cxpmd::emu::{Pace, wire};
use cxpmd::error::ErrorKind;
use cxpmd::rdma::{Access, CompletionQueue, ConnectOptions, MemberId, RcQueue, Request};
use tokio::time::timeout;

use crate::rig::*;
use crate::support::*;

/// A completion queue on `a` with three members, and their far ends on `b`.
fn connected(net: &Net) -> (CompletionQueue, [(MemberId, RcQueue); 3]) {
    let mut cq = net.a.rdma.create_completion_queue(512).unwrap();
    // However long a threaded model waits for a core.
    let options = with(|to: &mut ConnectOptions| to.retries.timeout = 0);
    let ends = [(); 3].map(|()| {
        let id = cq.add_rc(&Default::default(), None).unwrap();
        let mut far = net.b.rdma.create_rc(&Default::default(), None).unwrap();
        far.connect(&cq.rc(id).unwrap().endpoint(), &options).unwrap();
        cq.rc(id).unwrap().connect(&far.endpoint(), &options).unwrap();
        (id, far)
    });
    (cq, ends)
}

#[test]
fn arming_rings_the_members_doorbells_and_any_completion_wakes_it() {
    let net = Net::new("timing=irregular");
    let ((mut cq, ends), region) = (connected(&net), net.b.rdma.create_region(8, Access::ALL));
    let (region, ids) = (region.unwrap(), ends.each_ref().map(|end| end.0));
    let write = || Request::write(b"x", region.remote());
    for &id in ids.iter().cycle().take(7) {
        cq.rc(id).unwrap().enqueue(write()).unwrap();
        fall_asleep(&mut cq);
        net.settle();
        assert!(is_woken(&cq) && cq.wait(LONG).unwrap());
        assert_eq!(cq.poll().unwrap().member, id);
    }
    // A removal takes a CQE out of the ring, which must leave it armed at the right place.
    cq.rc(ids[0]).unwrap().post(write()).unwrap();
    net.settle();
    cq.rc(ids[0]).unwrap().enqueue(write()).unwrap();
    assert_eq!(cq.remove(ids[0]).unwrap().len(), 2);
    cq.rc(ids[1]).unwrap().enqueue(write()).unwrap();
    fall_asleep(&mut cq);
    net.settle();
    assert!(is_woken(&cq) && cq.poll().is_some_and(|done| done.member == ids[1]));
}

#[test]
fn a_members_failure_ends_one_wait_and_is_no_error() {
    let net = Net::new("");
    let (mut cq, mut ends) = connected(&net);
    let closed = net.a.rdma.create_region(8, Access::NONE).unwrap();
    for (_, far) in &mut ends[..2] {
        fall_asleep(&mut cq);
        far.post(Request::write(b"x", closed.remote())).unwrap();
        net.settle();
        assert!(wakes_within(&cq, LONG) && cq.wait(LONG).unwrap() && cq.poll().is_none());
    }
    fall_asleep(&mut cq);
    let failed: Vec<_> = std::iter::from_fn(|| cq.take_failure()).map(|it| it.0).collect();
    assert_eq!(failed, [ends[0].0, ends[1].0]);
}

#[test]
fn a_failure_of_the_cq_or_of_the_card_wakes_it_with_the_error() {
    let net = Net::new("");
    let ((mut cq, ends), (mut other, _ends)) = (connected(&net), connected(&net));
    let region = net.b.rdma.create_region(8, Access::ALL).unwrap();
    cq.rc(ends[0].0).unwrap().enqueue(Request::write(b"x", region.remote())).unwrap();
    fall_asleep(&mut cq);
    fall_asleep(&mut other);
    net.a.model.overrun_next_completion();
    net.settle();
    assert_fails(cq.wait(LONG), "has overrun");
    assert_fails(cq.check(), "has overrun");
    assert!(!is_woken(&other));
    net.a.model.remove();
    assert_eq!(other.wait(LONG).unwrap_err().kind(), ErrorKind::DeviceFailed);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_task_awaits_completions_and_failures() {
    let net = Net::on_wires(["timing=irregular"; 2], wire::pair(), Pace::Threaded);
    let (cq, mut ends) = connected(&net);
    let word = net.b.rdma.create_region(8, Access::ALL).unwrap();
    let closed = net.a.rdma.create_region(8, Access::NONE).unwrap();
    let task = tokio::spawn(async move {
        let mut cq = AsyncQueue::new(cq);
        for count in 0..300 {
            let id = ends[count as usize % 3].0;
            cq.rc(id).unwrap().enqueue(Request::fetch_and_add(word.remote(), 1)).unwrap();
            let done = cq.completion().await.unwrap().unwrap();
            assert_eq!((done.member, done.completion.previous), (id, Some(count)));
        }
        ends[2].1.post(Request::write(b"x", closed.remote())).unwrap();
        assert_eq!(cq.completion().await.unwrap().unwrap_err().0, ends[2].0);
    });
    timeout(LONG, task).await.unwrap().unwrap();
}
