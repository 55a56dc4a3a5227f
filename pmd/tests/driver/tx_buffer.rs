//! The send buffer.

use cxpmd::error::ErrorKind;
use cxpmd::{Error, Packet, TxBuffer, TxBufferError, Unsent};
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::{Rig, refusal};
use fastrand::Rng;

fn three_queues(options: &str) -> Rig {
    Rig::new(options, |config| config.tx_queues = 3)
}

/// Its length says which queue it is for.
fn frame(queue: usize, serial: u32) -> Vec<u8> {
    udp(100 + queue, serial)
}

fn push(rig: &mut Rig, buffer: &mut TxBuffer, queue: usize, serial: u32) -> Result<(), Unsent> {
    buffer.push(&mut rig.tx, queue, rig.pool.packet_from(&frame(queue, serial)).unwrap())
}

fn taken(rig: &Rig) -> Vec<u64> {
    rig.tx.iter().map(|queue| queue.stats().packets).collect()
}

#[test]
fn a_batch_goes_when_it_is_full_and_the_rest_on_flush() {
    let (mut rig, mut buffer) = (three_queues(""), TxBuffer::new(3, 4).unwrap());
    for serial in 0..3 {
        (0..2).for_each(|queue| push(&mut rig, &mut buffer, queue, serial).unwrap());
    }
    assert_eq!(taken(&rig), [0, 0, 0]);
    push(&mut rig, &mut buffer, 1, 3).unwrap();
    assert_eq!(taken(&rig), [0, 4, 0]);
    assert_eq!(buffer.flush(&mut rig.tx), Ok(0));
    assert_eq!(taken(&rig), [3, 4, 0]);
    rig.close();
}

#[test]
fn with_full_rings_each_packet_is_sent_in_order_or_handed_back() {
    for (seed, batch) in [1, 2, 7, 32, 200].into_iter().enumerate() {
        let mut rig = three_queues(&format!("timing=irregular,seed={seed}"));
        let (mut buffer, mut random) =
            (TxBuffer::new(3, batch).unwrap(), Rng::with_seed(seed as _));
        let (mut accepted, mut refused) = ([const { Vec::new() }; 3], 0);
        for serial in 0..6000 {
            let queue = random.usize(..3);
            match push(&mut rig, &mut buffer, queue, serial) {
                Ok(()) => accepted[queue].push(frame(queue, serial)),
                Err(unsent) => {
                    assert_eq!(unsent.reason, TxBufferError::Full { queue });
                    assert_eq!(unsent.packet.data(), frame(queue, serial));
                    assert_eq!(Error::from(unsent).kind(), ErrorKind::WouldBlock);
                    refused += 1;
                }
            }
            if random.u8(..100) == 0 {
                let waiting = buffer.flush(&mut rig.tx).unwrap();
                let sent = taken(&rig).iter().sum::<u64>() as usize;
                assert_eq!(sent + waiting + refused, serial as usize + 1);
            }
            if serial % 1500 == 1499 {
                rig.settle();
            }
        }
        while buffer.flush(&mut rig.tx).unwrap() > 0 {
            rig.settle();
        }
        rig.finish_sending();
        let mut sent = rig.probe.take_sent();
        sent.sort_by_key(Vec::len);
        assert!(sent == accepted.concat() && refused > 0, "batches of {batch}");
        rig.close();
    }
}

#[test]
fn packets_for_a_stopped_queue_wait_for_its_start() {
    let (mut rig, mut buffer) = (three_queues(""), TxBuffer::new(3, 2).unwrap());
    rig.tx[1].stop().unwrap();
    let outcomes = [0, 1, 2].map(|serial| push(&mut rig, &mut buffer, 1, serial));
    let reasons = outcomes.map(|outcome| outcome.err().map(|unsent| unsent.reason));
    assert_eq!(reasons, [None, None, Some(TxBufferError::Full { queue: 1 })]);
    assert_eq!(buffer.flush(&mut rig.tx), Ok(2));
    rig.tx[1].start().unwrap();
    assert_eq!(buffer.flush(&mut rig.tx), Ok(0));
    rig.finish_sending();
    assert_eq!(rig.probe.take_sent(), [0, 1].map(|serial| frame(1, serial)));
}

/// Makes send queue 0 fail, with a packet that the card may not read.
fn fail_first_queue(rig: &mut Rig, buffer: &mut TxBuffer) {
    let packet = rig.pool.packet_from(&frame(0, 0)).unwrap();
    rig.model.deny_dma(Some(packet.data().as_ptr_range()));
    buffer.push(&mut rig.tx, 0, packet).unwrap();
    buffer.flush(&mut rig.tx).unwrap();
    rig.settle();
    rig.model.deny_dma(None);
}

#[test]
fn a_failed_queue_holds_up_no_other_and_its_packets_wait_for_its_replacement() {
    let (mut rig, mut buffer) = (three_queues(""), TxBuffer::new(3, 2).unwrap());
    fail_first_queue(&mut rig, &mut buffer);
    let failure = TxBufferError::Failed { queue: 0, cause: rig.tx[0].reclaim().unwrap_err() };
    for (queue, serial) in [(0, 1), (0, 2), (2, 3)] {
        push(&mut rig, &mut buffer, queue, serial).unwrap();
    }
    let unsent = push(&mut rig, &mut buffer, 0, 4).unwrap_err();
    assert_eq!((unsent.reason, unsent.packet.to_vec()), (failure, frame(0, 4)));
    assert_eq!(buffer.flush(&mut rig.tx), Err(failure));
    assert_eq!(Error::from(failure).kind(), ErrorKind::QueueFailed);
    rig.settle();
    assert_eq!(rig.probe.take_sent(), [frame(2, 3)]);

    drop(rig.tx.remove(0));
    rig.tx.insert(0, rig.port.replace_tx_queue(0).unwrap());
    buffer.push(&mut rig.tx, 0, unsent.packet).unwrap();
    assert_eq!(buffer.flush(&mut rig.tx), Ok(0));
    rig.finish_sending();
    assert_eq!(rig.probe.take_sent(), [1, 2, 4].map(|serial| frame(0, serial)));
}

#[test]
fn waiting_packets_can_be_taken_back_and_are_freed_with_the_buffer() {
    let (mut rig, mut buffer) = (three_queues(""), TxBuffer::new(3, 8).unwrap());
    (0..6).for_each(|serial| push(&mut rig, &mut buffer, serial as usize % 2, serial).unwrap());
    let back: Vec<_> = buffer.drain(1).collect();
    assert!(back.iter().map(Packet::to_vec).eq([1, 3, 5].map(|serial| frame(1, serial))));
    assert_eq!([1, 3].map(|queue| buffer.drain(queue).count()), [0, 0]);
    drop((back, buffer));
    rig.close();
}

#[test]
fn a_queue_that_is_missing_and_a_size_that_is_impossible_are_errors() {
    let mut rig = three_queues("");
    for (queues, queue) in [(2, 2), (5, 3)] {
        let mut buffer = TxBuffer::new(queues, 4).unwrap();
        let unsent = push(&mut rig, &mut buffer, queue, 1).unwrap_err();
        assert_eq!(unsent.reason, TxBufferError::NoSuchQueue { queue });
        assert_eq!(Error::from(unsent).kind(), ErrorKind::NotFound);

        push(&mut rig, &mut buffer, 1, 1).unwrap();
        assert_eq!(buffer.flush(&mut rig.tx[..1]), Err(TxBufferError::NoSuchQueue { queue: 1 }));
        assert_eq!(buffer.drain(1).count(), 1);
    }
    for (queues, batch) in [(0, 32), (1, 0), (2, TxBuffer::MAX_PACKETS), (usize::MAX, 2)] {
        let refusal = refusal(TxBuffer::new(queues, batch));
        assert!(
            refusal.ends_with(&format!("not {batch} for each of {queues} queues")),
            "{refusal}"
        );
    }
}
