//! `AsyncQueue`, under tokio.

use std::future::Future;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use cxpmd::emu::{Pace, wire};
use cxpmd::error::ErrorKind;
use cxpmd::rdma::Request;
use cxpmd::{AsyncQueue, Burst};
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::Rig;
use tokio::task::yield_now;
use tokio::time::timeout;

use crate::rdma::pool_with_peer;
use crate::rig::*;
use crate::support::*;

/// Polls a future once, and cancels it.
async fn try_once<T>(future: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        value = future => Some(value),
        () = std::future::ready(()) => None,
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn spawned_tasks_await_messages_and_completions() {
    let net = Net::on_wires(["timing=irregular"; 2], wire::pair(), Pace::Threaded);
    let mut inbox = AsyncQueue::new(net.b.receive_queue());
    let (pool, peer, _target) = pool_with_peer(&net, 2, &inbox);
    (0..100).for_each(|_| inbox.post(net.b.buffer(&[0; 8])).unwrap());
    let server = tokio::spawn(async move {
        for serial in 0..100 {
            assert_eq!(inbox.recv().await.unwrap().buffer[..], [serial]);
        }
    });
    let client = tokio::spawn(async move {
        let mut pool = AsyncQueue::new(pool);
        for serial in 0..100 {
            pool.enqueue(peer, Request::send(&[serial])).unwrap();
            assert_eq!(pool.completion().await.unwrap().completion.result, Ok(()));
        }
    });
    timeout(LONG, async { tokio::try_join!(server, client) }).await.unwrap().unwrap();
}

#[tokio::test]
async fn cancelled_futures_lose_no_buffer() {
    let net = Net::new("timing=irregular");
    let Link { ends: Ends::Rc(near, _far), inbox } = net.link(Transport::Rc) else {
        unreachable!()
    };
    let (mut near, mut inbox) = (AsyncQueue::new(near), AsyncQueue::new(inbox));
    for serial in 0..100 {
        inbox.post(net.b.buffer(&[0; 8])).unwrap();
        near.post(Request::send(net.a.buffer(&[serial]))).unwrap();
    }
    let (mut arrived, mut returned, mut cancelled) = (Vec::new(), Vec::new(), 0);
    for round in 0..100_000 {
        // The task seldom yields, so that futures are also cancelled for want of tokio's budget.
        if round % 100 == 0 {
            yield_now().await;
        }
        net.step(TICK);
        let (arrival, done) = (try_once(inbox.recv()).await, try_once(near.completion()).await);
        cancelled += usize::from(arrival.is_none()) + usize::from(done.is_none());
        arrived.extend(arrival.map(|arrival| arrival.unwrap().buffer[0]));
        returned.extend(done.map(|done| done.unwrap().buffer.unwrap()[0]));
        if arrived.len() + returned.len() == 200 {
            break;
        }
    }
    assert!(cancelled > 0);
    assert!(arrived.into_iter().eq(0..100) && returned.into_iter().eq(0..100));
}

#[tokio::test]
async fn a_cancelled_send_leaves_the_rest_in_the_burst() {
    let mut rig = Rig::new("", |_| {});
    let (mut tx, mut burst) = (AsyncQueue::new(rig.tx.remove(0)), burst_of(&rig.pool, 1000));
    while try_once(async { tx.send(&mut burst).await.and(tx.flush().await) }).await.is_none() {
        rig.settle();
        yield_now().await;
    }
    assert!(rig.probe.take_sent().into_iter().eq((0..1000).map(|serial| udp(64, serial))));
    drop(tx);
    rig.close();
}

#[tokio::test]
async fn a_buffer_that_ethernet_sent_wakes_its_task_after_a_cancelled_wait() {
    let mut rig = Rig::new("", |_| {});
    let (mut tx, frame) = (AsyncQueue::new(rig.tx.remove(0)), udp(64, 1));
    let mut buffer = rig.device.rdma().unwrap().create_buffers(1, 64).unwrap().remove(0);
    buffer.copy_from_slice(&frame);
    tx.enqueue_buffer(buffer, Default::default()).unwrap();
    assert!(try_once(tx.sent_buffer()).await.is_none());
    let task = tokio::spawn(async move { tx.sent_buffer().await.unwrap().to_vec() });
    yield_now().await;
    rig.settle();
    assert_eq!(timeout(LONG, task).await.unwrap().unwrap(), frame);
}

#[tokio::test]
async fn a_frame_and_then_a_failure_wake_a_task_whose_queue_was_replaced() {
    let (mut old, mut rig) = (Rig::new("", |_| {}), Rig::new("", |_| {}));
    let (mut rx, mut burst) = (AsyncQueue::new(old.rx.remove(0)), Burst::new(4));
    assert!(timeout(Duration::from_millis(1), rx.recv(&mut burst)).await.is_err());
    *rx = rig.rx.remove(0);
    let task = tokio::spawn(async move { (rx.recv(&mut burst).await, rx.recv(&mut burst).await) });
    yield_now().await;
    rig.probe.inject(&udp(64, 0));
    rig.settle();
    rig.device.abort();
    let (first, second) = timeout(LONG, task).await.unwrap().unwrap();
    assert_eq!((first.unwrap(), second.unwrap_err().kind()), (1, ErrorKind::Cancelled));
}

#[tokio::test]
async fn a_flush_sleeps_although_a_sent_buffer_could_be_taken_back() {
    let mut rig = Rig::new("", |_| {});
    let mut tx = AsyncQueue::new(rig.tx.remove(0));
    let buffer = rig.device.rdma().unwrap().create_buffers(1, 64).unwrap().remove(0);
    tx.post_buffer(buffer, Default::default()).unwrap();
    rig.settle();
    tx.flush().await.unwrap();
    tx.send(&mut burst_of(&rig.pool, 1)).await.unwrap();
    let (mut flush, mut polls) = (pin!(tx.flush()), 0);
    let counted = std::future::poll_fn(|context| {
        polls += 1;
        flush.as_mut().poll(context)
    });
    assert!(timeout(Duration::from_millis(50), counted).await.is_err());
    assert!(polls < 5, "it was polled {polls} times");
    rig.settle();
    timeout(LONG, flush).await.unwrap().unwrap();
}

#[tokio::test]
async fn several_tasks_await_clones_of_one_stop() {
    let stop = cxpmd::Stop::default();
    let tasks = [(); 3].map(|()| {
        let mut stop = AsyncQueue::new(stop.clone());
        tokio::spawn(async move { stop.ready().await })
    });
    yield_now().await;
    assert!(!tasks.iter().any(|task| task.is_finished()));
    stop.request();
    for task in tasks {
        timeout(LONG, task).await.unwrap().unwrap().unwrap();
    }
}

#[test]
fn awaiting_outside_a_runtime_is_an_error() {
    let mut tx = AsyncQueue::new(Rig::new("", |_| {}).tx.remove(0));
    let Poll::Ready(outcome) = pin!(tx.ready()).poll(&mut Context::from_waker(Waker::noop()))
    else {
        panic!("nothing could wake it");
    };
    assert_fails(outcome, "cannot await a queue");
}
