//! The card misbehaves under load.

use std::sync::mpsc::Receiver;

use cxpmd::emu::Model;
use cxpmd::rdma::{Access, ErrorKind, Request};
use cxpmd::{Burst, Error, Event, Failure, Nic, NicOptions, QueueError, QueueState};
use cxpmd_prm::HealthSyndrome;
use cxpmd_testkit::wait::eventually;

use crate::load::{FORMATS, FRAME_LEN, Load, ROUND};

const LOCAL_PROTECTION: Option<u8> = Some(4);

fn running(options: &str) -> Load {
    let mut load = Load::new(options);
    assert_eq!(load.round(), [ROUND; 2], "{options}");
    load
}

fn wait_for<T>(events: &Receiver<Event>, wanted: impl Fn(Event) -> Option<T>) -> T {
    let mut found = None;
    eventually("the event", || {
        found = events.try_iter().find_map(&wanted);
        found.is_some()
    });
    found.unwrap()
}

fn failure(event: Event) -> Option<Failure> {
    if let Event::Failed(failure) = event { Some(failure) } else { None }
}

#[test]
fn the_hosts_request_for_the_function_is_one_event_and_traffic_goes_on() {
    let mut load = running("");
    let events = load.nic.events();
    assert!(!load.nic.is_release_requested());
    load.model.request_release();
    wait_for(&events, |event| (event == Event::ReleaseRequested).then_some(()));
    assert!(load.nic.is_release_requested() && load.nic.health().is_ok());
    assert_eq!(load.round(), [ROUND; 2]);

    // The check that finds the failure comes after the one that finds the repeated request.
    load.model.request_release();
    load.model.remove();
    let next = wait_for(&events, |event| (event != Event::LinkUp).then_some(event));
    assert!(matches!(next, Event::Failed(_)), "{next:?}");
}

#[test]
fn a_failed_card_is_reported_gives_every_buffer_back_and_forwards_again_after_a_reset() {
    type Case = (fn(&Model), &'static str);
    let cases: [Case; 2] = [
        (|model| model.raise_health_syndrome(HealthSyndrome::DEAD_IRISC), "irisc not responding"),
        (Model::stop_health_counter, "health counter"),
    ];
    for (options, (strike, words)) in FORMATS.into_iter().zip(cases.into_iter().cycle()) {
        let mut load = running(options);
        let events = load.nic.events();
        load.offer();
        load.settle();
        load.forward();
        load.offer();
        strike(&load.model);
        assert!(wait_for(&events, failure).to_string().contains(words));
        assert!(matches!(load.nic.health(), Err(Error::Failed(_))));
        let model = load.model.clone();
        let (closed, reopen) = load.close();
        assert!(closed.is_err());
        assert_eq!((reopen().round(), model.stats().dma_faults), ([ROUND; 2], 0));
    }
}

#[test]
fn a_removed_card_is_reported_by_every_call_and_still_closes() {
    let mut load = running("");
    let (events, rdma) = (load.nic.events(), load.nic.rdma().unwrap());
    let mut pair = rdma.create_rc(&Default::default(), None).unwrap();
    pair.connect(&pair.endpoint(), &Default::default()).unwrap();
    let target = rdma
        .create_dct(&Default::default(), &rdma.create_receive_queue(&Default::default()).unwrap());
    load.offer();
    load.settle();
    load.forward();
    load.model.remove();
    pair.post(Request::send(b"lost")).unwrap();
    assert_eq!(wait_for(&events, failure), Failure::Removed);
    let calls = [
        load.nic.link().map(drop),
        load.port.stats().map(drop),
        pair.check(),
        target.unwrap().destroy(),
    ];
    for outcome in
        calls.into_iter().chain([pair.reset().map(drop), load.nic.clock_ticks().map(drop)])
    {
        assert!(outcome.unwrap_err().to_string().contains("no longer answers on the PCI bus"));
    }
    drop((pair, rdma));
    let model = load.model.clone();
    assert!(load.close().0.is_err());
    assert!(Nic::start(model.reopen().unwrap().unwrap(), &NicOptions::default()).is_err());
}

#[test]
fn link_flaps_and_page_requests_cost_only_the_frames_that_meet_a_dead_link() {
    for seed in crate::seeds(4) {
        let mut load = running(&format!("seed={seed},{}", FORMATS[seed as usize % FORMATS.len()]));
        let (events, mut random) = (load.nic.events(), fastrand::Rng::with_seed(seed));
        let pages = load.model.leaks().pages;
        for _ in 0..5 {
            let more = random.i32(1..2000);
            load.model.request_pages(more);
            assert_eq!(load.round(), [ROUND; 2]);
            eventually("more pages", || load.model.leaks().pages == pages + more as usize);
            load.model.request_pages(-more);
            load.model.set_link(false);
            wait_for(&events, |event| (event == Event::LinkDown).then_some(()));
            assert_eq!(load.round(), [0; 2]);
            load.model.set_link(true);
            wait_for(&events, |event| (event == Event::LinkUp).then_some(()));
            eventually("fewer pages", || load.model.leaks().pages == pages);
        }
        assert_eq!(load.round(), [ROUND; 2]);
        load.close().0.unwrap();
    }
}

#[test]
fn a_send_error_is_not_hidden_by_its_flushes_and_the_queue_is_replaced_beside_the_other() {
    for options in FORMATS {
        let mut load = running(options);
        let mut burst = Burst::new(3);
        for _ in 0..3 {
            burst.push(load.pool.packet_from(&Load::frame(0, FRAME_LEN)).unwrap()).unwrap();
        }
        load.model.deny_dma(Some(burst[1].data().as_ptr_range()));
        load.tx[0].tx_burst(&mut burst).unwrap();
        for _ in 0..2 {
            assert_eq!(load.round()[1], ROUND);
            let outcomes = load.forward();
            assert_eq!(
                (outcomes[0].unwrap_err().syndrome(), outcomes[1]),
                (LOCAL_PROTECTION, Ok(()))
            );
            load.model.deny_dma(None);
        }
        assert_eq!(load.port.monitor().tx_queue_info(0).unwrap().state, QueueState::Failed);
        assert!(
            load.port.replace_tx_queue(0).unwrap_err().to_string().contains("drop send queue 0")
        );
        assert!(load.port.replace_tx_queue(2).unwrap_err().to_string().contains("the port has 2"));

        load.replace_tx(0);
        let counted = load.tx[0].stats();
        assert_eq!(counted.packets - counted.unconfirmed, ROUND, "{options}");
        assert_eq!(load.round(), [ROUND; 2]);
        assert_eq!(load.port.monitor().tx_queue_info(0).unwrap().state, QueueState::Running);
        load.close().0.unwrap();
    }
}

#[test]
fn an_iommu_fault_stops_one_receive_queue_which_is_replaced_beside_the_other() {
    for (options, queue) in FORMATS.into_iter().flat_map(|options| [(options, 0), (options, 1)]) {
        let mut load = running(options);
        // All from the lowest to the highest buffer that the queue has had, while only it gets frames.
        let (mut burst, mut seen) = (Burst::new(64), Vec::new());
        let mut receive = |load: &mut Load| {
            (0..32).for_each(|_| load.probe.inject(&Load::frame(queue as u16, FRAME_LEN)));
            load.settle();
            burst.clear();
            load.rx[queue].rx_burst(&mut burst)?;
            Ok::<Vec<_>, QueueError>(burst.iter().map(|packet| packet.data().as_ptr()).collect())
        };
        (0..8).for_each(|_| seen.extend(receive(&mut load).unwrap()));
        seen.sort();
        load.model.deny_dma(Some(seen[0]..seen[seen.len() - 1]));
        let error = (0..20).find_map(|_| receive(&mut load).err());
        drop(burst);
        load.model.deny_dma(None);
        assert_eq!(load.round()[1 - queue], ROUND);
        assert_eq!(
            (error.unwrap().syndrome(), load.forward()[queue].err()),
            (LOCAL_PROTECTION, error)
        );
        load.replace_rx(queue);
        assert_eq!(load.round(), [ROUND; 2], "{options}");
        load.close().0.unwrap();
    }
}

#[test]
fn an_overrun_completion_queue_is_reported_and_its_queue_is_replaced() {
    for options in FORMATS {
        let mut load = running(options);
        let events = load.nic.events();
        load.model.overrun_next_completion();
        load.probe.inject(&Load::frame(1, FRAME_LEN));
        load.settle();
        wait_for(&events, |event| {
            matches!(event, Event::CompletionQueueError { syndrome: 1, .. }).then_some(())
        });
        assert_eq!(load.round(), [ROUND, 0]);
        let states = [0, 1].map(|queue| load.port.monitor().rx_queue_info(queue).unwrap().state);
        assert_eq!(states, [QueueState::Running, QueueState::Failed]);
        load.replace_rx(1);
        assert_eq!(load.round(), [ROUND; 2]);
        load.close().0.unwrap();
    }
}

#[test]
fn an_iommu_fault_fails_one_rdma_request_and_every_buffer_comes_back_once() {
    let load = running("");
    let rdma = load.nic.rdma().unwrap();
    let inbox = rdma.create_receive_queue(&Default::default()).unwrap();
    let target = rdma.create_dct(&Default::default(), &inbox).unwrap();
    let to = rdma.address_handle(&target.endpoint(), &Default::default()).unwrap();
    let (region, mut initiator) = (
        rdma.create_region(100, Access::WRITE).unwrap(),
        rdma.create_dci(&Default::default()).unwrap(),
    );
    let mut buffers = rdma.create_buffers(3, 100).unwrap();
    load.model.deny_dma(Some(buffers[1].as_ptr_range()));
    for expected in [[None, Some(ErrorKind::LocalProtection), Some(ErrorKind::Flushed)], [None; 3]]
    {
        buffers.drain(..).for_each(|buffer| {
            initiator.post(&to, Request::write(buffer, region.remote())).unwrap()
        });
        load.settle();
        let done: Vec<_> = std::iter::from_fn(|| initiator.poll()).collect();
        let errors: Vec<_> =
            done.iter().map(|done| done.result.err().map(|error| error.kind())).collect();
        assert_eq!(errors, expected);
        buffers.extend(done.into_iter().map(|done| done.buffer.unwrap()));
        load.model.deny_dma(None);
        assert!(initiator.reset().unwrap().is_empty());
    }
}
