//! When queues take buffers from their pools, and when they give them back.

use cxpmd::{Burst, Packet};
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::Rig;

fn jumbo(buffers: usize) -> Rig {
    Rig::with_buffers("", buffers, 2048, |config| (config.mtu, config.scatter) = (9000, true))
}

#[test]
fn inlined_packets_are_freed_at_once_unless_one_of_their_burst_goes_by_pointer() {
    for (last_len, held) in [(128, 0), (129, 32)] {
        let mut rig = Rig::new("txq_inline_mpw=128", |_| {});
        let frames: Vec<_> =
            (0..32).map(|at| udp(if at < 31 { 64 } else { last_len }, at)).collect();
        let (mut burst, free) = (Burst::new(32), rig.pool.available());
        frames.iter().for_each(|it| burst.push(rig.pool.packet_from(it).unwrap()).unwrap());
        assert_eq!(rig.tx[0].tx_burst(&mut burst).unwrap(), 32);
        assert_eq!((free - rig.pool.available(), rig.tx[0].backlog()), (held, 32));
        // The card has not run yet, so it would send these bytes if it read a freed buffer.
        rig.pool.alloc_burst(&mut burst, 200);
        burst.drain().for_each(|mut packet| packet.data_mut().fill(0xee));
        rig.finish_sending();
        assert_eq!(rig.probe.take_sent(), frames);
        rig.close();
    }
}

#[test]
fn a_short_frame_on_a_port_with_scatter_takes_one_buffer() {
    let mut rig = jumbo(2048);
    let free = rig.pool.available();
    let frames: Vec<_> = (0..64).map(|serial| udp(64, serial)).collect();
    let packets = rig.receive(&frames).remove(0);
    assert_eq!((packets.len(), free - rig.pool.available()), (64, 64));
    drop(packets);
    rig.close();
}

#[test]
fn a_queue_with_scatter_keeps_going_while_its_pool_is_empty_and_fills_up_afterwards() {
    let mut rig = jumbo(1100);
    let mut hoard: Vec<Packet> = std::iter::from_fn(|| rig.pool.alloc()).collect();
    // The queue has 1,024 buffers, so it must use the tails that these frames leave.
    for serial in 0..600 {
        let frames = [udp(if serial % 50 == 0 { 9014 } else { 64 }, serial)];
        let packets = rig.receive(&frames).remove(0);
        assert_eq!(packets.iter().map(Packet::to_vec).collect::<Vec<_>>(), frames, "{serial}");
        hoard.extend(packets);
    }
    assert!(rig.rx[0].stats().pool_empty > 0);
    drop(hoard);
    rig.receive(&[]);
    let frames: Vec<_> = (0..128).map(|serial| udp(9014, serial)).collect();
    assert_eq!(rig.received_bytes(&frames), frames);
    rig.close();
}

#[test]
fn stopping_a_queue_with_scatter_frees_every_buffer_of_its_descriptors() {
    let mut rig = jumbo(2048);
    let frames: Vec<_> = (0..20).map(|serial| udp(64 + 470 * serial as usize, serial)).collect();
    for _ in 0..3 {
        assert_eq!(rig.received_bytes(&frames), frames);
        rig.rx[0].stop().unwrap();
        assert_eq!(rig.pool.available(), 2048);
        rig.rx[0].start().unwrap();
    }
    rig.close();
}

#[test]
fn shared_bytes_are_freed_when_the_last_clone_has_left() {
    let mut rig = Rig::new("", |_| {});
    let (frame, free) = (udp(1000, 1), rig.pool.available());
    let shared = rig.pool.packet_from(&frame).unwrap().share();
    let mut clones: Vec<_> = (0..50).map(|_| rig.pool.attach(shared.clone()).unwrap()).collect();
    let last = clones.split_off(49);
    drop(shared);
    assert_eq!(rig.send(clones), vec![frame.clone(); 49]);
    assert_eq!(free - rig.pool.available(), 2);
    assert_eq!(rig.send(last), [frame]);
    assert_eq!((rig.pool.available(), rig.tx[0].stats().copied), (free, 0));
    rig.close();
}
