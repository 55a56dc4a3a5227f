//! Capturing from the queues.

use std::fs::File;
use std::sync::mpsc;
use std::time::SystemTime;

use cxpmd::{Burst, Capture, CaptureOptions, Packet};
use cxpmd_testkit::driver::frames::{tagged, udp};
use cxpmd_testkit::driver::rig::{Rig, refusal};
use cxpmd_testkit::wait::eventually;
use pcap_file::pcap::{PcapPacket, PcapReader};
use tempfile::NamedTempFile;

use crate::trace::Stuck;

fn options(change: impl FnOnce(&mut CaptureOptions)) -> CaptureOptions {
    let mut options = CaptureOptions::default();
    change(&mut options);
    options
}

pub fn start(rig: &Rig, change: impl FnOnce(&mut CaptureOptions)) -> (Capture, NamedTempFile) {
    let file = NamedTempFile::new().unwrap();
    (rig.device.capture(&options(change), file.reopen().unwrap()).unwrap(), file)
}

fn records(file: &NamedTempFile) -> Vec<PcapPacket<'static>> {
    let mut reader = PcapReader::new(file.reopen().unwrap()).unwrap();
    std::iter::from_fn(|| Some(reader.next_packet()?.unwrap().into_owned())).collect()
}

/// Stops a capture that must have lost nothing.
pub fn finish((capture, file): (Capture, NamedTempFile)) -> Vec<Vec<u8>> {
    let (stats, records) = (capture.stop().unwrap(), records(&file));
    assert_eq!((stats.frames, stats.dropped), (records.len() as u64, 0));
    records.iter().map(|record| record.data().to_vec()).collect()
}

fn frames(count: usize) -> Vec<Vec<u8>> {
    (0..count).map(|serial| udp(60 + serial * 131 % 1450, serial as u32)).collect()
}

fn packets(rig: &Rig, frames: &[Vec<u8>]) -> Vec<Packet> {
    frames.iter().map(|frame| rig.pool.packet_from(frame).unwrap()).collect()
}

#[test]
fn frames_are_captured_whole_in_order_and_with_the_time_of_day() {
    for device in ["", "profile=cx4lx", "txq_inline_mpw=256,txqs_min_inline=0"] {
        // Long frames are chains.
        let mut rig = Rig::with_buffers(device, 2048, 501, |config| config.scatter = true);
        let (frames, before) = (frames(50), SystemTime::UNIX_EPOCH.elapsed().unwrap());
        rig.receive(&frames[..3]);
        let running = start(&rig, |_| {});
        let file = running.1.reopen().unwrap();
        let mut arrived = rig.receive(&frames).remove(0);
        arrived.iter_mut().for_each(|packet| packet.data_mut()[0] = 0xaa);
        let sent = rig.send(arrived);
        assert!(sent.len() == 50 && finish(running) == [frames, sent].concat(), "{device}");
        let time = PcapReader::new(file).unwrap().next_packet().unwrap().unwrap().timestamp();
        assert!(time.abs_diff(before).as_secs() < 600);
        rig.close();
    }
}

#[test]
fn queues_that_replace_others_are_captured() {
    let (mut rig, frames) = (Rig::new("", |_| {}), frames(5));
    let running = start(&rig, |_| {});
    (rig.rx, rig.tx) = Default::default();
    rig.rx.push(rig.port.replace_rx_queue(0).unwrap());
    rig.tx.push(rig.port.replace_tx_queue(0).unwrap());
    let arrived = rig.receive(&frames).remove(0);
    let sent = rig.send(arrived);
    assert!(sent.len() == 5 && finish(running) == [frames, sent].concat());
    rig.close();
}

#[test]
fn a_packet_that_a_full_ring_refuses_is_captured_only_when_it_is_taken() {
    let (mut rig, frames) = (Rig::new("", |_| {}), frames(500));
    let running = start(&rig, |_| {});
    assert!(rig.send(packets(&rig, &frames)) == frames && finish(running) == frames);
}

#[test]
fn bursts_of_one_are_captured_too() {
    let (mut rig, frames, mut burst) = (Rig::new("", |_| {}), frames(1), Burst::new(1));
    let running = start(&rig, |_| {});
    rig.probe.inject(&frames[0]);
    rig.settle();
    rig.rx[0].rx_burst(&mut burst).unwrap();
    rig.tx[0].tx_burst(&mut burst).unwrap();
    rig.finish_sending();
    assert_eq!(finish(running), [frames.clone(), frames].concat());
}

#[test]
fn tags_that_the_card_strips_or_inserts_are_shown_as_on_the_wire() {
    let mut rig = Rig::new("", |config| config.strip_vlan = true);
    let running = start(&rig, |_| {});
    let mut arrived = rig.receive(&[tagged(udp(100, 1), 0x2005)]).remove(0);
    arrived[0].request_vlan(7);
    rig.send(arrived);
    assert_eq!(finish(running), [0x2005, 7].map(|tci| tagged(udp(100, 1), tci)));
}

#[test]
fn direction_count_and_snap_length_limit_it() {
    let (mut rig, frames) = (Rig::new("", |_| {}), frames(20));
    for (rx, expected) in [(true, &frames[..10]), (false, &frames[10..])] {
        let running = start(&rig, |options| (options.rx, options.tx) = (rx, !rx));
        rig.receive(&frames[..10]);
        rig.send(packets(&rig, &frames[10..]));
        assert!(finish(running) == expected);
    }
    let (capture, file) = start(&rig, |options| (options.count, options.snap_len) = (Some(3), 61));
    rig.receive(&frames);
    eventually("the count", || capture.is_finished());
    let kept = records(&file);
    let kept = kept.iter().map(|record| (record.data(), record.orig_len() as usize));
    assert!(kept.eq(frames[..3].iter().map(|frame| (&frame[..frame.len().min(61)], frame.len()))));
}

#[test]
fn it_goes_on_over_all_queues_through_a_restart() {
    let (mut rig, mut frames) = (Rig::new("", |_| {}), frames(100));
    let running = start(&rig, |_| {});
    rig.receive(&frames[..50]);
    rig.restart(|port| port.configure(|config| config.rx_queues = 4).unwrap());
    assert!(rig.receive(&frames[50..]).iter().all(|queue| !queue.is_empty()));
    let mut captured = finish(running);
    captured.sort();
    frames.sort();
    assert!(captured == frames);
}

#[test]
fn a_stuck_writer_costs_no_traffic_and_every_frame_is_written_or_counted() {
    let (mut rig, frames) = (Rig::new("", |_| {}), vec![udp(1514, 1); 100]);
    let (file, (gate, stuck)) = (NamedTempFile::new().unwrap(), mpsc::channel());
    // For the file's header.
    gate.send(()).unwrap();
    let capture = rig.device.capture(&options(|_| {}), Stuck(stuck, file.reopen().unwrap()));
    // More than the ring and the writer's hands hold.
    (0..120).for_each(|_| assert_eq!(rig.receive(&frames)[0].len(), 100));
    drop(gate);
    let (stats, records) = (capture.unwrap().stop().unwrap(), records(&file));
    assert!(stats.dropped > 0 && stats.frames + stats.dropped == 12_000, "{stats:?}");
    assert!(
        records.len() as u64 == stats.frames && records.iter().all(|it| it.data() == frames[0])
    );

    let running = start(&rig, |_| {});
    rig.receive(&frames);
    assert!(finish(running) == frames);
}

#[test]
fn what_cannot_work_is_refused_and_leaves_the_taps_free() {
    let rig = Rig::new("", |_| {});
    let refused = |options| refusal(rig.device.capture(&options, Vec::new()));
    assert!(refused(options(|it| (it.rx, it.tx) = (false, false))).contains("direction"));
    assert!(refused(options(|it| it.count = Some(0))).contains("above 0"));
    assert!(refused(options(|it| it.snap_len = 1 << 32)).contains("1 to 262144"));
    let full = rig.device.capture(&options(|_| {}), File::create("/dev/full").unwrap());
    assert!(full.unwrap_err().to_string().starts_with("cannot write the capture: No space"));
    let _running = start(&rig, |_| {});
    assert!(refused(options(|_| {})).contains("captured already"));
}
