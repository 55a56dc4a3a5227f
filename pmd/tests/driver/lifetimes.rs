//! Handles go in any order, and settings that cannot work are refused.

use std::any::Any;

use cxpmd::{Error, PortConfig};
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::{self, Rig};

#[test]
fn handles_may_be_dropped_in_any_order_while_frames_arrive() {
    for seed in 0..24 {
        let mut rig = Rig::new("", |config| (config.rx_queues, config.tx_queues) = (2, 2));
        let packet = rig.receive(&[udp(64, 1)]).into_iter().flatten().next().unwrap();
        let Rig { rx, tx, port, pool, device, model, probe } = rig;
        let mut handles: Vec<Box<dyn Any>> = vec![Box::new(port), Box::new(device), Box::new(pool)];
        handles.extend(rx.into_iter().map(|queue| Box::new(queue) as _));
        handles.extend(tx.into_iter().map(|queue| Box::new(queue) as _));
        fastrand::Rng::with_seed(seed).shuffle(&mut handles);
        for handle in handles {
            (0..8).for_each(|serial| probe.inject(&udp(64, serial)));
            drop(handle);
            model.step(rig::TICK);
        }
        assert_eq!(packet.data(), udp(64, 1));
        assert_eq!(model.leaks(), Default::default(), "seed {seed}");
        assert_eq!((model.stats().commands_refused, model.stats().dma_faults), (0, 0));
    }
}

#[test]
fn a_dropped_receive_queue_lends_the_card_none_of_its_buffers() {
    let mut rig = Rig::with_buffers("", 128, 2048, |_| {});
    rig.rx.clear();
    let all: Vec<_> = std::iter::from_fn(|| rig.pool.packet_from(&[7; 64])).collect();
    rig.receive(&[udp(64, 1)]);
    assert!(all.len() == 128 && all.iter().all(|packet| packet.data() == [7; 64]));
}

#[test]
fn a_device_has_one_port_at_a_time_and_closes_only_after_it() {
    let Rig { rx, tx, port, pool, device, probe, model } = Rig::new("", |_| {});
    let refusal = device.open_port(&PortConfig::default(), &pool).unwrap_err();
    assert!(refusal.to_string().contains("open already"), "{refusal}");
    assert!(matches!(device.clone().close(), Err(Error::InUse)));
    drop((rx, tx, port));

    let again =
        device.open_port(&rig::config(|config| config.rx_descriptors = 100), &pool).unwrap();
    assert_eq!(again.port.config().rx_descriptors, 128);
    let mut rig = Rig { rx: again.rx, tx: again.tx, port: again.port, pool, device, model, probe };
    assert_eq!(rig.received_bytes(&[udp(64, 1)]), [udp(64, 1)]);
    rig.close();
}

#[test]
fn settings_that_cannot_work_are_refused_with_their_numbers_and_leave_nothing_behind() {
    let (device, model, _) = rig::open(&rig::spec(""));
    let (pool, large) = (rig::pool(&device, 512, 2048), rig::pool(&device, 128, 20_000));
    let refusal =
        |pool, change: fn(&mut PortConfig)| match device.open_port(&rig::config(change), pool) {
            Err(Error::Config(message)) => message,
            other => panic!("{other:?}"),
        };
    for (message, expected) in [
        (refusal(&pool, |c| c.rx_descriptors = 4_000_000_000), "4000000000 receive descriptors"),
        (refusal(&pool, |c| c.tx_descriptors = 0), "1 to 32768"),
        (refusal(&pool, |c| c.rx_queues = usize::MAX), "0 to 2048"),
        (refusal(&pool, |c| c.mtu = usize::MAX), "bytes of MTU"),
        (refusal(&pool, |c| c.mtu = 9000), "9018 bytes do not fit the pool's buffers of 2048"),
        (refusal(&pool, |c| c.rx_queues = 5), "need 640 buffers, and the pool has 512 free"),
        (refusal(&large, |c| c.mtu = 15_000), "frames of 15022 bytes"),
    ] {
        assert!(message.contains(expected), "{message}");
    }
    device.close().unwrap();
    assert_eq!(model.leaks(), Default::default());
}
