//! Long seeded runs: both paths agree, and every frame and buffer is accounted for.

use std::collections::HashSet;

use cxpmd::{Burst, PortStats};
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::{Rig, TICK};
use fastrand::Rng;

/// All that a run showed of itself.
#[derive(PartialEq)]
struct Story {
    /// Each packet's length, hash and checksum verdicts, as the application saw them.
    seen: Vec<String>,
    sent: Vec<Vec<u8>>,
    stats: PortStats,
    wqes: u64,
}

/// Forwards `total` frames in bursts of random sizes, with the model stepped at random.
fn forward(mut rig: Rig, seed: u64, total: u32) -> Story {
    let mut random = Rng::with_seed(seed);
    let (mut seen, mut offered, mut refused) = (Vec::new(), HashSet::new(), 0);
    let mut held: Vec<Burst> = rig.rx.iter().map(|_| Burst::new(0)).collect();
    let mut quiet_turns = 0;
    while quiet_turns < 3 {
        let most_arrivals = if random.u8(..50) == 0 { 400 } else { 6 };
        for _ in 0..random.u32(..most_arrivals) {
            if offered.len() < total as usize {
                let len = if random.u8(..200) == 0 { 1600 } else { random.usize(60..200) };
                let frame = udp(len, offered.len() as u32);
                rig.probe.inject(&frame);
                offered.insert(frame);
            }
        }
        let finishing = offered.len() == total as usize;
        if finishing {
            rig.settle();
        }
        (0..random.u8(..4)).for_each(|_| _ = rig.model.step(TICK));
        let mut busy = !finishing;
        for ((rx, tx), burst) in rig.rx.iter_mut().zip(&mut rig.tx).zip(&mut held) {
            if burst.is_empty() {
                *burst = Burst::new(1 << random.usize(..7) | random.usize(..2));
                rx.rx_burst(burst).unwrap();
                for packet in burst.iter_mut() {
                    let verdicts = (packet.ip_checksum(), packet.l4_checksum());
                    seen.push(format!("{} {} {verdicts:?}", packet.len(), packet.rss_hash()));
                    if random.u8(..100) == 0 {
                        packet.truncate(5);
                        refused += 1;
                    }
                }
            }
            busy |= !burst.is_empty();
            tx.tx_burst(burst).unwrap();
        }
        quiet_turns = if busy { 0 } else { quiet_turns + 1 };
    }
    rig.finish_sending();

    let (sent, stats, model) =
        (rig.probe.take_sent(), rig.port.stats().unwrap(), rig.model.stats());
    assert!(sent.iter().all(|frame| offered.remove(frame)), "a frame was changed or sent twice");
    assert_eq!(u64::from(total), stats.rx().packets + stats.drops.total(), "seed {seed}");
    assert_eq!(stats.rx().packets, stats.tx().packets + stats.tx().too_short);
    assert_eq!((stats.tx().packets, stats.tx().too_short), (sent.len() as u64, refused));
    assert_eq!(stats.tx().bytes, sent.iter().map(|frame| frame.len() as u64).sum::<u64>());
    let no_buffer = stats.drops.ring_full + stats.drops.pool_empty;
    assert!(no_buffer > 0 && stats.drops.too_long > Some(0), "the run was too gentle");
    rig.close();
    Story { seen, sent, stats, wqes: model.wqes_multi_packet + model.wqes_send }
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn the_vector_and_portable_paths_agree_across_ring_and_counter_wrap() {
    let tuned = "mprq_en=1,mprq_log_stride_size=8,txq_inline_mpw=128";
    for (seed, options) in [(1, "profile=cx6dx"), (2, "profile=cx4lx"), (3, tuned)] {
        let run = |vector| {
            let rig = Rig::new(options, |config| config.vector = vector);
            let formats = rig.port.formats();
            let paths = [formats.vector_receive, formats.vector_send];
            assert_eq!(paths, [vector; 2], "the two runs must differ, which needs a CPU with AVX2");
            forward(rig, seed, 500_000)
        };
        let (vector, portable) = (run(true), run(false));
        assert!(vector.wqes > 1 << 16, "{} WQEs do not wrap the send counter", vector.wqes);
        assert!(vector.seen.len() > 1 << 16);
        assert!(vector == portable, "{options}");
    }
}

#[test]
fn everything_is_accounted_for_when_the_card_is_late_and_irregular() {
    // The ring of strides of a ConnectX-4 Lx is too large for these frames to fill.
    for seed in (0..12).filter(|&seed| seed != 10) {
        let profile = ["cx6dx", "cx4lx", "cx5"][seed as usize % 3];
        let formats =
            ["", "rxq_cqe_comp_en=0", "txq_inline_mpw=128", "mprq_en=1"][seed as usize / 3];
        let options = format!("profile={profile},timing=irregular,seed={seed},{formats}");
        // So few buffers that one freed too early is used again at once.
        let queues = 1 + seed as usize % 2;
        let rig = Rig::with_buffers(&options, 200 * queues, 2048, |config| {
            (config.rx_queues, config.tx_queues) = (queues, queues);
        });
        forward(rig, seed, 20_000);
    }
}
