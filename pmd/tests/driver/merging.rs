//! LRO: TCP segments arrive as one, with headers that a stack can trust.

use std::time::Duration;

use cxpmd::{Checksum, FlowTarget, L4Type, Packet, PortConfig};
use cxpmd_testkit::driver::rig::{Rig, config, open, pool, refusal, spec};
use cxpmd_testkit::driver::sketch::{Above, CUSTOMER, Sketch};

use crate::flows::rule;

const MSS: usize = 1400;

fn merging(len: usize) -> impl Fn(&mut PortConfig) {
    move |config| (config.lro, config.scatter, config.rx_descriptors) = (Some(len), true, 64)
}

/// The segments from `first` to `last` of a stream as one. Each has its own ACK, window and hop limit.
fn segments(flow: &Sketch, first: usize, last: usize, flags: u8) -> Sketch {
    flow.with(|it| {
        let (sequence, ack, window) = ((first * MSS) as u32, 100 + last as u32, 900 - last as u16);
        (it.above, it.hop_limit) = (Above::Tcp { flags, sequence, ack, window }, 64 - last as u8);
        it.payload = (first * MSS..(last + 1) * MSS).map(|at| (at % 251) as u8).collect();
    })
}

fn stream(flow: &Sketch, count: usize) -> Vec<Vec<u8>> {
    (0..count)
        .map(|at| segments(flow, at, at, if at + 1 == count { 0x18 } else { 0x10 }).bytes())
        .collect()
}

fn summary(packet: &Packet) -> (Vec<u8>, Option<usize>) {
    assert_eq!(
        (packet.l4_checksum(), packet.packet_type().l4),
        (Checksum::Good, Some(L4Type::Tcp))
    );
    (packet.to_vec(), packet.lro_segments())
}

#[test]
fn segments_become_the_one_that_the_sender_could_have_sent() {
    for (options, buffer_len) in
        [("", 2048), ("profile=cx4lx", 2048), ("rx_vec_en=0", 16384), ("mprq_en=1", 1024)]
    {
        let mut rig = Rig::with_buffers(options, 1200, buffer_len, merging(16384));
        let formats = rig.port.formats();
        assert_eq!((formats.compressed_completions, formats.strides), (false, 0));
        let tagged = Sketch::usual(false, Above::TCP).with(|it| it.tags.push([CUSTOMER, 5]));
        for flow in [Sketch::usual(false, Above::TCP), Sketch::usual(true, Above::TCP), tagged] {
            // Enough rounds to wrap the ring.
            for count in (1..=11).cycle().take(40) {
                let arrived: Vec<_> =
                    rig.receive(&stream(&flow, count))[0].iter().map(summary).collect();
                assert!(
                    arrived
                        == [(
                            segments(&flow, 0, count - 1, 0x18).bytes(),
                            (count > 1).then_some(count)
                        )],
                    "{options} {count}"
                );
            }
        }
        rig.close();
    }
}

#[test]
fn a_merged_frame_keeps_to_the_limit_and_has_its_mark_tag_and_time() {
    let mut rig = Rig::new("", |config| {
        merging(4500)(config);
        (config.strip_vlan, config.timestamps) = (true, true);
    });
    let mut marking = rule(FlowTarget::Queue(0), |_| {});
    marking.mark = Some(cxpmd::FlowRule::MAX_MARK);
    rig.port.create_flow(&marking).unwrap();
    let flow = Sketch::usual(false, Above::TCP);
    let arrived = rig.receive(&stream(&flow.with(|it| it.tags.push([CUSTOMER, 5])), 8)).remove(0);
    let expected = [(0, 2, 0x10), (3, 5, 0x10), (6, 7, 0x18)];
    let expected = expected.map(|(first, last, flags)| {
        (segments(&flow, first, last, flags).bytes(), Some(last - first + 1))
    });
    assert!(Vec::from_iter(arrived.iter().map(summary)) == expected);
    assert!(arrived.iter().all(|it| (it.mark(), it.vlan()) == (marking.mark, Some(5)) && it.timestamp().is_some()));
    drop(arrived);
    rig.close();
}

#[test]
fn a_flow_that_pauses_is_delivered_after_the_timeout() {
    let mut rig = Rig::new("lro_timeout_usec=1024", merging(8192));
    let flow = Sketch::usual(false, Above::TCP);
    stream(&flow, 3)[..2].iter().for_each(|frame| rig.probe.inject(frame));
    let mut burst = cxpmd::Burst::new(4);
    for (micros, count) in [(10, 0), (900, 0), (200, 1)] {
        rig.model.step(Duration::from_micros(micros));
        assert_eq!(rig.rx[0].rx_burst(&mut burst), Ok(count));
    }
    assert!(summary(&burst[0]) == (segments(&flow, 0, 1, 0x10).bytes(), Some(2)));
    drop(burst);
    rig.close();
}

#[test]
fn settings_that_lro_cannot_have_are_refused_with_the_cause() {
    let cases: [(_, _, fn(&mut PortConfig), _); 5] = [
        ("", 2048, |it| it.lro = Some(1000), "it takes 1518 to 65280"),
        ("", 2048, |it| it.lro = Some(65_535), "it takes 1518 to 65280"),
        ("", 2048, |it| it.lro = Some(8192), "LRO's frames of up to 8192 bytes do not fit"),
        ("", 64, |it| (it.lro, it.scatter) = (Some(2000), true), "at least 128 bytes"),
        ("lro_timeout_usec=5", 2048, |it| it.lro = Some(2048), "[8, 16, 32, 1024]"),
    ];
    for (options, buffer_len, change, cause) in cases {
        let (device, ..) = open(&spec(options));
        let why = refusal(device.open_port(&config(change), &pool(&device, 8192, buffer_len)));
        assert!(why.contains(cause), "{why}");
    }
}
