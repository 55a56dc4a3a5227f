//! Arming, raced against a card that another thread runs with irregular timing.

use std::hint::spin_loop;

use cxpmd::rdma::{Buffer, Request};
use cxpmd::{Burst, wait_any};
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::Rig;
use fastrand::Rng;

use crate::rdma::requester;
use crate::rig::*;
use crate::support::*;

/// Lets the card get a random way ahead.
fn dawdle(random: &mut Rng) {
    (0..random.u32(..200)).for_each(|_| spin_loop());
}

/// In each round a few frames arrive, and each is waited for and taken alone.
fn race_frames(options: &str, rounds: u32) {
    let mut rig = Rig::new(&format!("timing=irregular,{options}"), |_| {});
    let (mut random, frame, mut burst) = (Rng::with_seed(1), udp(64, 0), Burst::new(1));
    let mut sleeps = 0;
    while_stepping(&[rig.model.clone()], || {
        for round in 0..rounds {
            let mut left = random.usize(1..4);
            (0..left).for_each(|_| rig.probe.inject(&frame));
            while left > 0 {
                dawdle(&mut random);
                if rig.rx[0].arm().unwrap() {
                    assert!(wakes_within(&rig.rx[0], LONG), "round {round} lost its wake-up");
                    sleeps += 1;
                }
                left -= rig.rx[0].rx_burst(&mut burst).unwrap();
                burst.clear();
            }
        }
    });
    println!("{rounds} rounds, {sleeps} sleeps");
    assert!(sleeps > 0);
    rig.close();
}

/// In each round a few messages are sent, and each end of each is waited for and taken alone.
fn race_messages(transport: Transport, shares_vectors: bool, rounds: u32) {
    let net = Net::new("timing=irregular,profile=vf");
    // Sleepers on every vector, which send the link's wake-ups through the relay.
    let others = (0..if shares_vectors { 11 } else { 0 }).flat_map(|_| [&net.a, &net.b]);
    let mut others: Vec<_> = others.map(Node::receive_queue).collect();
    others.iter_mut().for_each(|queue| fall_asleep(queue));
    let (mut link, mut random) = (net.link(transport), Rng::with_seed(2));
    let post = |link: &mut Link, buffer: Buffer| link.inbox.post(buffer).unwrap();
    (0..4).for_each(|_| post(&mut link, net.b.buffer(&[0; 8])));
    while_stepping(&[net.a.model.clone(), net.b.model.clone()], || {
        for round in 0..rounds {
            let count = random.usize(1..4);
            (0..count).for_each(|_| link.enqueue(Request::send(b"race")).unwrap());
            link.ring_doorbell();
            for _ in 0..count {
                dawdle(&mut random);
                assert!(link.inbox.wait(LONG).unwrap(), "round {round} lost an arrival");
                let arrival = link.inbox.poll().unwrap();
                post(&mut link, arrival.buffer);
            }
            for _ in 0..count {
                dawdle(&mut random);
                let woken = wait_any(&mut [requester(&mut link)], LONG).unwrap();
                assert!(woken.is_some(), "round {round} lost a completion");
                assert_eq!(link.poll().unwrap().result, Ok(()));
            }
        }
    });
    drop((link, others));
    net.close();
}

#[test]
fn no_wake_up_is_lost() {
    race_frames("", 5000);
    race_frames("mprq_en=1", 5000);
    race_messages(Transport::Rc, false, 5000);
    race_messages(Transport::Dc, true, 5000);
}

#[test]
#[ignore = "slow"]
fn a_million_rounds_of_frames_lose_no_wake_up() {
    race_frames("", 1_000_000);
}

#[test]
#[ignore = "slow"]
fn a_million_rounds_of_messages_lose_no_wake_up() {
    race_messages(Transport::Rc, false, 500_000);
    race_messages(Transport::Dc, true, 500_000);
}
