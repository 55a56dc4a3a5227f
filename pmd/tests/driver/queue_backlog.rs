//! How many frames wait in a ring.

use cxpmd::Burst;
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::Rig;
use fastrand::Rng;

use crate::queue_stops::{burst_of, cards, frames};

#[test]
fn the_receive_backlog_is_what_has_arrived_and_was_not_polled() {
    // Long frames take several of these strides, so that WQEs end in fillers.
    let small_strides = "mprq_en=1,mprq_log_stride_size=8,mprq_log_stride_num=6";
    let with_fillers = ["", ",timing=irregular", ",rxq_cqe_comp_en=0"];
    for card in cards().chain(with_fillers.map(|more| format!("{small_strides}{more}"))) {
        let mut rig = Rig::new(&card, |config| config.rx_descriptors = 512);
        let (mut random, mut waiting) = (Rng::with_seed(5), 0);
        for serial in 0..300 {
            let count = random.usize(..=40 - waiting);
            (0..count).for_each(|_| rig.probe.inject(&udp(random.usize(60..1500), serial)));
            rig.settle();
            waiting += count;
            assert_eq!([rig.rx[0].backlog(), rig.rx[0].backlog()], [waiting; 2], "{card}");
            let room = random.choice([1, 3, 17, 64]).unwrap();
            assert_eq!(rig.rx[0].rx_burst(&mut Burst::new(room)).unwrap(), waiting.min(room));
            waiting -= waiting.min(room);
            assert_eq!(rig.rx[0].backlog(), waiting, "{card}");
        }
        let stats = rig.model.stats();
        assert!(stats.filler_cqes > 0 || !card.starts_with(small_strides));
        assert_eq!(stats.compressed_cqes > 0, rig.port.formats().compressed_completions, "{card}");
        rig.close();
    }
}

#[test]
fn a_full_ring_counts_whole_wherever_it_starts_and_a_chain_counts_once() {
    for card in ["", "rxq_cqe_comp_en=0", "timing=irregular"] {
        let mut rig = Rig::with_buffers(card, 2048, 512, |config| config.scatter = true);
        for _ in 0..5 {
            rig.receive(&frames(96));
            (0..200).for_each(|serial| rig.probe.inject(&udp(1400, serial)));
            rig.settle();
            assert_eq!(rig.rx[0].backlog(), 128, "{card}");
            assert_eq!(rig.rx[0].rx_burst(&mut Burst::new(200)).unwrap(), 128);
        }
        rig.close();
    }
}

#[test]
fn the_send_backlog_falls_as_the_card_reports_and_frees_nothing() {
    for card in cards() {
        let (mut rig, frames) = (Rig::new(&card, |_| {}), frames(40));
        for _ in 0..10 {
            for (count, backlog) in [(40, 40), (5, 45)] {
                let mut burst = burst_of(&rig, &frames[..count]);
                rig.tx[0].tx_burst(&mut burst).unwrap();
                assert_eq!(rig.tx[0].backlog(), backlog, "{card}");
            }
            let free = rig.pool.available();
            rig.settle();
            // The last five were too few to ask for a CQE.
            assert_eq!((rig.tx[0].backlog(), rig.pool.available()), (5, free), "{card}");
            assert_eq!(rig.tx[0].reclaim().unwrap(), 5);
            rig.settle();
            assert_eq!(rig.tx[0].backlog(), 0);
            rig.finish_sending();
        }
        rig.close();
    }
}
