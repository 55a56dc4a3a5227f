//! The application misbehaves. The model sees no DMA to memory that is gone.

use std::{mem, thread};

use cxpmd::rdma::{Access, Request};
use cxpmd::{Burst, Error, Packet, Worker};

use crate::load::{FORMATS, FRAME_LEN, Load, ROUND};

fn receive(load: &mut Load, queue: usize) -> Burst {
    let mut burst = Burst::new(64);
    load.offer();
    load.settle();
    load.rx[queue].rx_burst(&mut burst).unwrap();
    load.rx[1 - queue].rx_burst(&mut Burst::new(64)).unwrap();
    burst
}

#[test]
fn a_worker_that_panics_loses_no_buffer_and_its_queue_is_replaced() {
    let mut load = Load::new("");
    load.offer();
    load.settle();
    let mut queue = load.rx.remove(0);
    let core = core_in_use();
    let worker = Worker::spawn(core, move |_| {
        let mut burst = Burst::new(4);
        queue.rx_burst(&mut burst).unwrap();
        panic!("holding {} packets", burst.len());
    });
    let outcome: cxpmd::Result<()> = worker.unwrap().stop();
    assert!(
        matches!(outcome, Err(Error::Panicked { message, .. }) if message == "holding 4 packets")
    );
    load.rx.insert(0, load.port.replace_rx_queue(0).unwrap());
    assert_eq!(load.rx[0].stats().unread, ROUND - 4);
    assert_eq!(load.round(), [ROUND, 2 * ROUND]);
    load.close().0.unwrap();
}

fn core_in_use() -> usize {
    let status = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
    // The field after the name's closing bracket is the third, and the processor the 39th.
    status.rsplit_once(") ").unwrap().1.split(' ').nth(36).unwrap().parse().unwrap()
}

#[test]
fn a_pool_that_runs_dry_is_counted_and_the_port_resumes_when_it_refills() {
    for options in ["", "timing=irregular"] {
        let mut load = Load::new(options);
        let hoard: Vec<Packet> = std::iter::from_fn(|| load.pool.alloc()).collect();
        let mut kept = Vec::new();
        for _ in 0..10 {
            load.offer();
            load.settle();
            for queue in &mut load.rx {
                let mut burst = Burst::new(64);
                queue.rx_burst(&mut burst).unwrap();
                kept.extend(burst.drain());
            }
        }
        let drops = load.port.stats().unwrap().drops;
        assert_eq!((kept.len() as u64 + drops.pool_empty, drops.ring_full), (20 * ROUND, 0));
        assert!(drops.pool_empty > 0);
        drop((hoard, kept));
        load.forward();
        assert_eq!(load.round(), [ROUND; 2]);
        load.close().0.unwrap();
    }
}

#[test]
fn packets_outlive_their_port_device_pool_and_thread_and_go_out_through_another_device() {
    for options in FORMATS {
        let mut first = Load::new(options);
        let (mut burst, model) = (receive(&mut first, 0), first.model.clone());
        thread::spawn(move || drop(first)).join().unwrap();
        assert_eq!((burst.len() as u64, model.leaks().dma_maps), (ROUND, 0));

        let mut second = Load::new("");
        second.tx[0].tx_burst(&mut burst).unwrap();
        second.settle();
        assert_eq!(second.probe.take_sent(), vec![Load::frame(0, FRAME_LEN); ROUND as usize]);
        assert_eq!((second.tx[0].stats().copied, second.model.stats().dma_faults), (ROUND, 0));
    }
}

#[test]
fn forgetting_any_handles_leaves_the_card_only_memory_that_is_still_there() {
    for seed in crate::seeds(10) {
        let mut load = Load::new(&format!("timing=irregular,seed={seed}"));
        let rdma = load.nic.rdma().unwrap();
        let mut inbox = rdma.create_receive_queue(&Default::default()).unwrap();
        let mut pair = rdma.create_rc(&Default::default(), Some(&inbox)).unwrap();
        pair.connect(&pair.endpoint(), &Default::default()).unwrap();
        let region = rdma.create_region(1 << 20, Access::ALL).unwrap();
        let [received, sent, read] = rdma.create_buffers(3, 1 << 19).unwrap().try_into().unwrap();
        inbox.post(received).unwrap();
        pair.post(Request::send(sent)).unwrap();
        pair.post(Request::read(read, region.remote())).unwrap();
        let mut burst = Burst::new(1);
        burst.push(load.pool.packet_from(&Load::frame(0, FRAME_LEN)).unwrap()).unwrap();
        load.tx[0].tx_burst(&mut burst).unwrap();

        let Load { rx, tx, port, pool, nic, model, probe, .. } = load;
        let mut handles: Vec<Box<dyn Send>> =
            vec![Box::new(rx), Box::new(tx), Box::new(port), Box::new(pool)];
        handles.extend([Box::new(nic) as _, Box::new(rdma) as _, Box::new(inbox) as _]);
        handles.extend([Box::new(pair) as _, Box::new(region) as _]);
        let mut random = fastrand::Rng::with_seed(seed);
        random.shuffle(&mut handles);
        for handle in handles {
            match random.u8(..4) {
                0 => mem::forget(handle),
                1 => thread::spawn(move || drop(handle)).join().unwrap(),
                _ => drop(handle),
            }
            probe.inject(&Load::frame(0, FRAME_LEN));
            model.step(std::time::Duration::from_micros(300));
        }
        assert_eq!(model.stats().dma_faults, 0, "seed {seed}");
    }
}
