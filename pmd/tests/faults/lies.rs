//! The card writes nonsense. Nothing panics, and nothing is reached out of bounds.

use std::collections::HashSet;

use cxpmd::Burst;
use cxpmd::emu::Lie;
use cxpmd::rdma::{Access, Buffer, ReceiveConfig, Request};

use crate::life::{live, new_card};
use crate::load::{FORMATS, Load};

#[test]
fn garbled_completions_give_no_packet_twice_or_past_its_buffer() {
    let mut lies = 0;
    for seed in crate::seeds(12) {
        let vector = seed / 4 % 2;
        let mut load =
            Load::new(&format!("seed={seed},rx_vec_en={vector},{}", FORMATS[seed as usize % 4]));
        load.model.lie(Lie::Completions, 0.1, seed);
        for round in 0..30 {
            load.offer();
            load.settle();
            let mut held = HashSet::new();
            let mut bursts = [(); 2].map(|()| Burst::new([64, 1, 7][round % 3]));
            for (queue, burst) in bursts.iter_mut().enumerate() {
                if load.rx[queue].rx_burst(burst).is_err() {
                    load.replace_rx(queue);
                }
                for segment in burst.iter().flat_map(|packet| packet.segments()) {
                    assert!(
                        segment.len() <= load.pool.buffer_len() && held.insert(segment.as_ptr())
                    );
                }
            }
            for (queue, burst) in bursts.iter_mut().enumerate() {
                if load.tx[queue].tx_burst(burst).is_err() {
                    load.replace_tx(queue);
                }
            }
        }
        load.settle();
        lies += load.model.stats().lies;
        load.close().0.unwrap();
    }
    assert!(lies > 200, "{lies}");
}

#[test]
fn garbled_rdma_completions_give_no_buffer_twice_or_past_its_end() {
    let mut garbled = 0;
    for seed in crate::seeds(20) {
        let load = Load::new("");
        let rdma = load.nic.rdma().unwrap();
        let mut config = ReceiveConfig::default();
        (config.depth, config.max_segments) = (15, 1 + seed as usize % 2);
        let mut inbox = rdma.create_receive_queue(&config).unwrap();
        let target = rdma.create_dct(&Default::default(), &inbox).unwrap();
        let mut pool = rdma.create_dci_pool(2, &Default::default()).unwrap();
        let peer =
            pool.add_peer(&rdma.address_handle(&target.endpoint(), &Default::default()).unwrap());
        let word = rdma.create_region(8, Access::ALL).unwrap();
        let mut spare = rdma.create_buffers(200, [40, 100][seed as usize / 2 % 2]).unwrap();
        load.model.lie(Lie::Completions, 0.2, seed);
        for round in 0..40 {
            let mut post = |buffer| inbox.post(buffer).err().map(|refused| refused.rejected);
            let rejected: Vec<Buffer> =
                spare.drain(..spare.len().min(2)).filter_map(&mut post).collect();
            spare.extend(rejected);
            let send = spare.pop().map_or(Request::send(&[7; 30]), Request::send);
            for request in [send, Request::fetch_and_add(word.remote(), round)] {
                spare.extend(
                    pool.post(peer, request)
                        .err()
                        .and_then(|refused| refused.rejected.into_buffer()),
                );
            }
            load.settle();
            spare.extend(
                std::iter::from_fn(|| pool.poll()).filter_map(|done| done.completion.buffer),
            );
            spare.extend(std::iter::from_fn(|| inbox.poll()).map(|arrival| arrival.buffer));
            let distinct: HashSet<_> = spare.iter().map(|buffer| buffer.as_ptr()).collect();
            assert!(
                distinct.len() == spare.len()
                    && spare.iter().all(|buffer| buffer.len() <= buffer.capacity())
            );
        }
        garbled += u32::from(inbox.check().is_err());
        assert_eq!(load.model.stats().dma_faults, 0);
    }
    assert!(garbled > 0);
}

#[test]
fn garbled_events_leave_the_control_thread_serving() {
    for seed in crate::seeds(4) {
        let mut load = Load::new("");
        load.model.lie(Lie::Events, 1.0, seed);
        for flap in 0..400 {
            load.model.set_link(flap % 2 == 1);
        }
        assert!(load.nic.link().unwrap().up && load.model.stats().lies >= 400);
        assert_eq!(load.round(), [crate::load::ROUND; 2]);
        let closed = load.close().0;
        assert!(!matches!(closed, Err(cxpmd::Error::Panicked { .. })), "{closed:?}");
    }
}

#[test]
fn garbled_replies_end_a_life_with_an_error_at_worst_and_free_its_memory() {
    let mut errors = 0;
    for seed in crate::seeds(150) {
        let (function, model) = new_card();
        model.lie(Lie::Replies, [0.01, 0.05, 0.3][seed as usize % 3], seed);
        let outcome = live(function);
        assert!(!matches!(outcome, Err(cxpmd::Error::Panicked { .. })), "seed {seed}: {outcome:?}");
        assert_eq!(model.leaks().dma_maps, 0, "seed {seed}");
        errors += u32::from(outcome.is_err());
    }
    assert!(errors > 0);
}
