//! Stopping and starting one queue while the others run.

use cxpmd::QueueState::{Running, Stopped};
use cxpmd::emu::{Status, Which};
use cxpmd::{Burst, Packet, PortConfig, QueueState};
use cxpmd_prm::Opcode;
use cxpmd_testkit::driver::frames::{tagged, udp};
use cxpmd_testkit::driver::rig::{PROFILES, Rig};

/// Every card, and every format with the card's timing irregular.
pub fn cards() -> impl Iterator<Item = String> {
    let formats = ["", "rxq_cqe_comp_en=0,txq_mpw_en=0", "mprq_en=1", "txq_inline_mpw=128"];
    let irregular = formats.map(|format| format!("timing=irregular,seed=3,{format}"));
    PROFILES.map(|profile| format!("profile={profile}")).into_iter().chain(irregular)
}

pub fn frames(count: usize) -> Vec<Vec<u8>> {
    (0..count).map(|serial| udp(64 + serial % 3 * 100, serial as u32)).collect()
}

pub fn burst_of(rig: &Rig, frames: &[Vec<u8>]) -> Burst {
    let mut burst = Burst::new(frames.len());
    frames.iter().for_each(|frame| burst.push(rig.pool.packet_from(frame).unwrap()).unwrap());
    burst
}

pub fn bytes(queues: Vec<Vec<Packet>>) -> Vec<Vec<Vec<u8>>> {
    queues.iter().map(|packets| packets.iter().map(Packet::to_vec).collect()).collect()
}

fn two_each(config: &mut PortConfig) {
    (config.rx_queues, config.tx_queues) = (2, 2);
}

/// What the card says of receive queues 0 and 1, and of send queues 0 and 1.
fn states(rig: &Rig) -> [QueueState; 4] {
    let port = rig.port.monitor();
    let [rx, tx] =
        [[0, 1].map(|it| port.rx_queue_info(it)), [0, 1].map(|it| port.tx_queue_info(it))];
    let states: Vec<_> = rx.into_iter().chain(tx).map(|info| info.unwrap().state).collect();
    states.try_into().unwrap()
}

#[test]
fn a_stopped_receive_queue_counts_its_frames_and_the_other_loses_none() {
    for card in cards() {
        let (mut rig, frames) = (Rig::new(&card, two_each), frames(70));
        let all = bytes(rig.receive(&frames));
        let share = all[1].len() as u64;
        assert!(share > 10 && all[0].len() > 10);
        // That firmware cannot move an RQ to another counter set.
        let counts_apart = card != "profile=cx4lx";
        // The rings wrap, and each stop finds them somewhere else.
        for round in 1..=6 {
            frames.iter().for_each(|frame| rig.probe.inject(frame));
            rig.settle();
            assert_eq!(rig.rx[1].rx_burst(&mut Burst::new(3)).unwrap(), 3);
            rig.rx[1].stop().unwrap();
            rig.rx[1].stop().unwrap();
            assert_eq!(states(&rig), [Running, Stopped, Running, Running], "{card}");
            assert_eq!(rig.rx[0].rx_burst(&mut Burst::new(70)).unwrap(), all[0].len());
            for room in [1, 32] {
                assert_eq!(rig.rx[1].rx_burst(&mut Burst::new(room)).unwrap(), 0);
            }
            assert_eq!(bytes(rig.receive(&frames)), [all[0].clone(), vec![]], "{card}");
            assert_eq!((rig.rx[1].is_running(), rig.rx[1].backlog()), (false, 0));

            rig.rx[1].start().unwrap();
            rig.rx[1].start().unwrap();
            assert_eq!(states(&rig), [Running; 4]);
            assert_eq!(bytes(rig.receive(&frames)), all, "{card}");
            let drops = rig.port.stats().unwrap().drops;
            let missed = if counts_apart { drops.queue_stopped } else { drops.ring_full };
            assert_eq!((drops.unread, missed), (round * (share - 3), round * share), "{card}");
            assert_eq!(drops.total(), drops.unread + missed, "{card}");
        }
        assert_eq!(
            rig.xstats()["rx_if_down_packets"],
            Some(if counts_apart { 6 * share } else { 0 })
        );
        rig.close();
    }
}

#[test]
fn a_stopped_queue_gives_its_buffers_back_and_overflows_as_a_full_ring_once_started() {
    let mut rig = Rig::with_buffers("", 2048, 512, |config| config.scatter = true);
    assert_eq!(rig.pool.available(), 2048 - 4 * 128);
    rig.rx[0].stop().unwrap();
    assert!(rig.receive(&frames(1))[0].is_empty());
    assert_eq!(rig.pool.available(), 2048);

    let all: Vec<Packet> = std::iter::from_fn(|| rig.pool.alloc()).collect();
    rig.rx[0].start().unwrap();
    drop(all);
    assert_eq!(rig.rx[0].rx_burst(&mut Burst::new(32)).unwrap(), 0);
    assert_eq!(rig.pool.available(), 2048 - 4 * 128);
    // This reading ends the time in which drops are put down to the empty pool.
    rig.port.stats().unwrap();

    let long = vec![udp(1500, 1); 130];
    assert_eq!(rig.received_bytes(&long), long[..128]);
    let drops = rig.port.stats().unwrap().drops;
    assert_eq!((drops.queue_stopped, drops.ring_full), (1, 2));
    rig.close();
}

#[test]
fn a_stopped_send_queue_takes_nothing_and_the_other_sends_on() {
    for card in cards() {
        let (mut rig, frames) = (Rig::new(&card, two_each), frames(50));
        for _ in 0..4 {
            let mut burst = burst_of(&rig, &frames);
            assert_eq!(rig.tx[1].tx_burst(&mut burst).unwrap(), 50);
            rig.finish_sending();
            // Bursts of one have a path of their own.
            for _ in 0..2 {
                let mut one = burst_of(&rig, &frames[..1]);
                assert_eq!(rig.tx[1].tx_burst(&mut one).unwrap(), 1);
            }
            rig.finish_sending();
            assert_eq!(rig.probe.take_sent(), [&frames[..], &frames[..1], &frames[..1]].concat());
            rig.tx[1].stop().unwrap();
            rig.tx[1].stop().unwrap();
            assert_eq!(states(&rig), [Running, Running, Running, Stopped], "{card}");
            for count in [1, 50] {
                let mut burst = burst_of(&rig, &frames[..count]);
                assert_eq!((rig.tx[1].tx_burst(&mut burst).unwrap(), burst.len()), (0, count));
            }
            assert_eq!(rig.send(burst_of(&rig, &frames).drain().collect()), frames, "{card}");
            rig.tx[1].start().unwrap();
            rig.tx[1].start().unwrap();
        }
        assert_eq!(rig.tx[1].stats().unconfirmed, 0);
        rig.close();
    }
}

#[test]
fn packets_that_a_send_queue_holds_at_its_stop_are_freed_counted_and_never_sent() {
    for card in ["", "profile=cx4lx", "timing=irregular"] {
        let (mut rig, frames) = (Rig::new(card, |_| {}), frames(90));
        let (free, mut burst) = (rig.pool.available(), burst_of(&rig, &frames));
        assert_eq!(rig.tx[0].tx_burst(&mut burst).unwrap(), 90);
        // Nothing steps the model meanwhile.
        rig.tx[0].stop().unwrap();
        assert_eq!((rig.pool.available(), rig.tx[0].backlog()), (free, 0));
        let (sent, unconfirmed) = (rig.probe.take_sent().len(), rig.tx[0].stats().unconfirmed);
        assert!(unconfirmed > 0 && sent + unconfirmed as usize >= 90, "{card}");
        rig.tx[0].start().unwrap();
        for _ in 0..3 {
            assert_eq!(rig.send(burst_of(&rig, &frames).drain().collect()), frames, "{card}");
        }
        rig.close();
    }
}

#[test]
fn deferred_queues_wait_for_their_start_at_each_start_of_the_port() {
    let mut rig = Rig::new("", |config| {
        two_each(config);
        (config.rx_queue(0).deferred_start, config.tx_queue(1).deferred_start) = (true, true);
    });
    for _ in 0..2 {
        assert_eq!(states(&rig), [Stopped, Running, Running, Stopped]);
        assert_eq!(rig.pool.available(), 2048 - 128);
        assert!(rig.receive(&frames(20))[0].is_empty());
        rig.rx[0].start().unwrap();
        rig.tx[1].start().unwrap();
        assert_eq!(states(&rig), [Running; 4]);
        assert_eq!(rig.receive(&frames(20)).iter().flatten().count(), 20);
        rig.restart(|_| {});
    }
    rig.close();
}

#[test]
fn stripping_that_changes_while_a_queue_is_stopped_holds_once_it_starts() {
    let mut rig = Rig::new("", |_| {});
    for strips in [true, false] {
        rig.rx[0].stop().unwrap();
        rig.port.configure(|config| config.strip_vlan = strips).unwrap();
        rig.rx[0].start().unwrap();
        let (_, packet) = rig.receive_one(tagged(udp(64, 1), 5)).unwrap();
        assert_eq!(packet.vlan(), strips.then_some(5));
    }
    rig.close();
}

#[test]
fn a_receive_queue_survives_the_failure_of_each_command_of_a_stop_and_a_start() {
    let frames = frames(40);
    let (mut failed_stops, mut failed_starts) = (0, 0);
    for nth in 0..7 {
        let mut rig = Rig::new("timing=irregular", |_| {});
        rig.model.fail_command(Which::Nth(nth), Status::INT_ERR);
        if rig.rx[0].stop().is_err() {
            failed_stops += 1;
            // It has either all its buffers and works, or none.
            let (held, arrived) = if rig.rx[0].is_running() { (128, 40) } else { (0, 0) };
            assert_eq!(rig.pool.available(), 2048 - held);
            assert_eq!(rig.received_bytes(&frames), frames[..arrived]);
        } else if rig.rx[0].start().is_err() {
            failed_starts += 1;
            assert_eq!((rig.rx[0].is_running(), rig.pool.available()), (false, 2048));
        }
        rig.rx[0].start().unwrap();
        assert_eq!(rig.received_bytes(&frames), frames, "command {nth}");
        assert_eq!(rig.model.stats().dma_faults, 0);
    }
    assert_eq!((failed_stops, failed_starts), (3, 3));
}

#[test]
fn a_send_queue_keeps_its_packets_if_it_cannot_be_stopped() {
    let (mut rig, frames) = (Rig::new("", |_| {}), frames(20));
    let (mut burst, free) = (burst_of(&rig, &frames), rig.pool.available());
    rig.tx[0].tx_burst(&mut burst).unwrap();
    rig.model.fail_command(Opcode::MODIFY_SQ, Status::INT_ERR);
    assert!(rig.tx[0].stop().is_err() && rig.tx[0].is_running());
    assert_eq!(rig.pool.available(), free);
    rig.finish_sending();
    assert_eq!(rig.probe.take_sent(), frames);

    rig.tx[0].stop().unwrap();
    rig.model.fail_command(Opcode::MODIFY_SQ, Status::INT_ERR);
    assert!(rig.tx[0].start().is_err() && !rig.tx[0].is_running());
    rig.tx[0].start().unwrap();
    assert_eq!(rig.send(burst_of(&rig, &frames).drain().collect()), frames);
}

#[test]
fn stopped_queues_can_be_replaced_and_can_outlive_their_port() {
    let mut rig = Rig::new("", two_each);
    rig.rx.iter_mut().for_each(|queue| queue.stop().unwrap());
    rig.tx.iter_mut().for_each(|queue| queue.stop().unwrap());
    drop((rig.rx.pop(), rig.tx.pop()));
    rig.rx.push(rig.port.replace_rx_queue(1).unwrap());
    rig.tx.push(rig.port.replace_tx_queue(1).unwrap());
    assert_eq!(states(&rig), [Stopped, Running, Stopped, Running]);

    let Rig { mut rx, mut tx, port, pool, device, model, .. } = rig;
    drop(port);
    rx[0].start().and_then(|()| rx[1].stop()).and_then(|()| tx[0].start()).unwrap();
    drop((rx, tx));
    device.close().unwrap();
    assert_eq!((pool.available(), model.leaks()), (2048, Default::default()));
}
