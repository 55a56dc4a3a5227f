//! A ring size and a pool for each queue.

use cxpmd::error::ErrorKind;
use cxpmd::{Burst, Packet, Pool, PoolConfig, PortConfig};
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::{Rig, pool, refusal};

use crate::queue_stops::{burst_of, bytes, cards, frames};

fn ring_sizes(rig: &Rig) -> [Vec<usize>; 2] {
    let port = rig.port.monitor();
    let rx = (0..rig.rx.len()).map(|index| port.rx_queue_info(index).unwrap().descriptors);
    let tx = (0..rig.tx.len()).map(|index| port.tx_queue_info(index).unwrap().descriptors);
    [rx.collect(), tx.collect()]
}

fn in_use(pool: &Pool) -> usize {
    pool.capacity() - pool.available()
}

fn pool_with_headroom(rig: &Rig, buffer_len: usize, headroom: usize) -> Pool {
    let mut config = PoolConfig::default();
    (config.buffers, config.buffer_len, config.headroom) = (2048, buffer_len, headroom);
    rig.device.create_pool(&config).unwrap()
}

#[test]
fn each_ring_holds_as_many_as_it_was_given() {
    let mut rig = Rig::new("", |config| {
        (config.rx_queues, config.tx_queues) = (3, 2);
        (config.rx_queue(0).descriptors, config.rx_queue(2).descriptors) = (Some(1), Some(300));
        config.tx_queue(1).descriptors = Some(256);
    });
    assert_eq!(ring_sizes(&rig), [vec![64, 128, 512], vec![128, 256]]);
    assert_eq!(rig.port.config().rx_queue_config[&2].descriptors, Some(512));
    assert_eq!([rig.port.config().rx_buffers(2048), in_use(&rig.pool)], [704; 2]);
    let arrived: Vec<_> = rig.receive(&frames(3000)).iter().map(Vec::len).collect();
    assert_eq!(arrived, [64, 128, 512]);
    for (index, size) in [(0, 128), (1, 256)] {
        let mut burst = burst_of(&rig, &frames(300));
        assert_eq!(rig.tx[index].tx_burst(&mut burst).unwrap(), size);
    }
    rig.close();
}

#[test]
fn each_queue_receives_into_its_pool_and_forwarding_copies_nothing() {
    for card in cards() {
        let mut rig = Rig::new(&card, |config| (config.rx_queues, config.scatter) = (3, true));
        let frames: Vec<_> = (0..60).map(|serial| udp(60 + 24 * serial, serial as u32)).collect();
        let expected = bytes(rig.receive(&frames));
        let own = [pool_with_headroom(&rig, 512, 64), pool_with_headroom(&rig, 4096, 256)];
        rig.restart(|port| {
            let change = |config: &mut PortConfig| {
                config.rx_queue(1).pool = Some(own[0].clone());
                config.rx_queue(2).pool = Some(own[1].clone());
                config.rx_queue(2).descriptors = Some(256);
            };
            port.configure(change).unwrap();
        });
        let (config, has_strides) = (rig.port.config(), rig.port.formats().strides > 0);
        let needs = [
            config.rx_buffers(2048),
            config.rx_queue_buffers(1, 512),
            config.rx_queue_buffers(2, 4096),
        ];
        assert_eq!(needs, [128, 4 * 128, 256]);
        let taken = [&rig.pool, &own[0], &own[1]].map(in_use);
        assert_eq!(taken, if has_strides { [0; 3] } else { needs }, "{card}");
        for _ in 0..8 {
            let arrived = rig.receive(&frames);
            for (packets, headroom) in arrived.iter().zip([rig.pool.headroom(), 64, 256]) {
                assert!(packets.iter().all(|packet| packet.headroom() == headroom), "{card}");
            }
            let is_chain = |packet: &Packet| packet.segments().count() > 1;
            assert_eq!(arrived[1].iter().any(is_chain), !has_strides);
            assert_eq!(rig.send(arrived.into_iter().flatten().collect()), expected.concat());
        }
        assert_eq!(rig.tx[0].stats().copied, 0, "{card}");
        rig.close();
        assert_eq!(own.each_ref().map(in_use), [0, 0]);
    }
}

#[test]
fn a_pool_that_runs_dry_starves_only_its_own_queue() {
    let mut rig = Rig::new("", |config| config.rx_queues = 2);
    let shares: Vec<_> = rig.receive(&frames(100)).iter().map(Vec::len).collect();
    let small = pool(&rig.device, 128, 2048);
    rig.restart(|port| port.configure(|it| it.rx_queue(1).pool = Some(small.clone())).unwrap());
    let mut kept = Vec::new();
    for _ in 0..10 {
        let mut arrived = rig.receive(&frames(100));
        assert_eq!(arrived[0].len(), shares[0]);
        kept.append(&mut arrived[1]);
    }
    let drops = rig.port.stats().unwrap().drops;
    assert_eq!((kept.len(), drops.pool_empty as usize), (128, 10 * shares[1] - 128));
}

#[test]
fn a_queue_gets_new_settings_when_it_is_replaced_and_the_other_keeps_its_frames() {
    for card in ["", "mprq_en=1", "profile=cx4lx,timing=irregular"] {
        let (mut rig, frames) = (Rig::new(card, |config| config.rx_queues = 2), frames(80));
        let expected = bytes(rig.receive(&frames));
        let own = pool_with_headroom(&rig, 2048, 192);
        let change = |config: &mut PortConfig| {
            (config.rx_queue(1).descriptors, config.rx_queue(1).pool) =
                (Some(1024), Some(own.clone()));
            config.tx_queue(0).descriptors = Some(64);
        };
        rig.port.configure(change).unwrap();
        assert_eq!(ring_sizes(&rig), [vec![128, 128], vec![128]], "{card}");

        frames.iter().for_each(|frame| rig.probe.inject(frame));
        rig.settle();
        drop((rig.rx.pop(), rig.tx.pop()));
        rig.rx.push(rig.port.replace_rx_queue(1).unwrap());
        rig.tx.push(rig.port.replace_tx_queue(0).unwrap());
        assert_eq!(ring_sizes(&rig), [vec![128, 1024], vec![64]], "{card}");
        assert_eq!(rig.rx[0].rx_burst(&mut Burst::new(80)).unwrap(), expected[0].len());
        let arrived = rig.receive(&frames);
        assert_eq!((arrived[1][0].headroom(), rig.rx[1].pool().headroom()), (192, 192));
        assert_eq!(rig.send(arrived.into_iter().flatten().collect()), expected.concat());
        assert_eq!(rig.tx[0].stats().copied, 0, "{card}");
        rig.close();
    }
}

#[test]
fn a_refusal_names_the_queue_and_changes_nothing() {
    let mut rig = Rig::new("", |config| config.rx_queues = 3);
    let (short, few) = (pool(&rig.device, 2048, 512), pool(&rig.device, 200, 2048));
    let before = rig.port.config().clone();
    let mut refused = |change: &dyn Fn(&mut PortConfig), kind, text: &str| {
        let error = rig.port.configure(change).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(text), "{error}");
    };
    let (missing, invalid) = (ErrorKind::NotFound, ErrorKind::InvalidInput);
    refused(&|it| it.rx_queue(3).deferred_start = true, missing, "no receive queue 3");
    refused(&|it| it.tx_queue(1).descriptors = Some(64), missing, "no send queue 1");
    refused(&|it| it.rx_queue(2).descriptors = Some(0), invalid, "for receive queue 2");
    refused(&|it| it.tx_queue(0).descriptors = Some(usize::MAX), invalid, "for send queue 0");
    refused(&|it| it.rx_queue(1).pool = Some(short.clone()), invalid, "receive queue 1: frames");
    assert_eq!(rig.port.config(), &before);

    let change = |config: &mut PortConfig| {
        (config.rx_queue(1).pool, config.rx_queue(2).pool) = (Some(few.clone()), Some(few.clone()));
        config.rx_queue(2).descriptors = Some(256);
    };
    rig.port.configure(change).unwrap();
    assert_ne!(rig.port.config(), &before);
    rig.rx.pop();
    let why = refusal(rig.port.replace_rx_queue(2));
    assert!(why.contains("receive queue 2 needs 256 buffers, and the pool has 200"), "{why}");
    rig.port.stop().unwrap();
    (rig.rx, rig.tx) = Default::default();
    let why = refusal(rig.port.start(&rig.pool));
    assert!(why.contains("receive queues [1, 2] need 384 buffers"), "{why}");
    rig.restart(|port| port.configure(|config| *config = before).unwrap());
    rig.close();
}

#[test]
fn a_pool_whose_headroom_fills_a_running_ports_strides_is_refused() {
    let mut rig = Rig::new("mprq_en=1,mprq_log_stride_size=9", |_| {});
    let roomy = pool_with_headroom(&rig, 2048, 512);
    rig.port.configure(|config| config.rx_queue(0).pool = Some(roomy)).unwrap();
    rig.rx.clear();
    assert!(refusal(rig.port.replace_rx_queue(0)).contains("too short for 512 of headroom"));
    rig.close();
}
