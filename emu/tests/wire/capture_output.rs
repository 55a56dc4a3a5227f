//! `tx_pcap=`, and the guard on its path.

use std::fs::{self, File};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::process::{self, Stdio};
use std::time::Duration;
use std::{io, thread};

use cxpmd_emu::wire::capture::{CaptureReader, read_frames};
use cxpmd_emu::wire::check_paths;
use pcap_file::DataLink;
use pcap_file::pcap::PcapParser;

use crate::capture_files::{MICROSECONDS, Order};
use crate::support::*;

#[test]
fn sent_frames_become_classic_pcap_with_the_models_spacing() {
    let scratch = Scratch::new();
    let output = scratch.file("out", &[0xaa; 1 << 20]);
    let mut wire = connect(&format!("gen=64,count=1,tx_pcap={output}")).unwrap();
    assert_eq!(read_frames(&output).unwrap(), Frames::new());
    let sent: Frames = (0..100).map(|number| frame(number, 60 + 90 * number as usize)).collect();
    for (tick, frame) in (0..).zip(&sent) {
        wire.send(frame, Duration::from_millis(tick)).unwrap();
    }
    wire.flush().unwrap();
    assert_eq!(drain(&mut *wire).0.len(), 1);

    let bytes = fs::read(&output).unwrap();
    let (mut rest, parser) = PcapParser::new(&bytes).unwrap();
    assert_eq!(parser.header().datalink, DataLink::ETHERNET);
    let mut start = None;
    for (tick, frame) in (0..).zip(&sent) {
        let packet;
        (rest, packet) = parser.next_packet(rest).unwrap();
        assert_eq!((packet.data(), packet.orig_len() as usize), (&frame[..], frame.len()));
        let start = *start.get_or_insert(packet.timestamp());
        assert_eq!(packet.timestamp() - start, Duration::from_millis(tick));
    }
    assert!(rest.is_empty());
}

#[test]
fn a_full_disk_is_an_error_or_at_least_a_notice() {
    let sending = || {
        let mut wire = connect("tx_pcap=/dev/full").unwrap();
        wire.send(&frame(1, 60), ZERO).unwrap();
        wire
    };
    let mut wire = sending();
    assert_failed(wire.flush().err(), &["/dev/full", "No space"]);
    assert_failed(wire.send(&frame(2, 60), ZERO).err(), &["/dev/full", "No space"]);
    expect_notices(&["No space"], || drop(sending()));
}

#[test]
fn a_slow_pipe_holds_the_sender_back_and_loses_nothing() {
    let scratch = Scratch::new();
    let fifo = scratch.fifo("pipe");
    let _idle_reader =
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&fifo).unwrap();
    let mut wire = connect(&format!("tx_pcap={fifo}")).unwrap();
    let mut sent = Frames::new();
    while wire.ready_to_send(ZERO) {
        assert!(sent.len() < 10_000, "a full pipe must hold the sender back");
        sent.push(frame(sent.len() as u32, 1000));
        wire.send(sent.last().unwrap(), ZERO).unwrap();
    }
    assert!(!wire.try_flush().unwrap(), "the model's steps must not wait for the reader");
    let reader = thread::spawn(move || read_frames(fifo).unwrap());
    wire.flush().unwrap();
    assert!(wire.try_flush().unwrap());
    drop(wire);
    assert_eq!(reader.join().unwrap(), sent);
}

#[test]
fn a_closed_pipe_is_an_error() {
    let scratch = Scratch::new();
    let fifo = scratch.fifo("pipe");
    let mut wire = thread::scope(|scope| {
        scope.spawn(|| drop(CaptureReader::open(&fifo).unwrap()));
        connect(&format!("tx_pcap={fifo}")).unwrap()
    });
    let error = eventually(|| wire.send(&frame(1, 60), ZERO).and(wire.flush()).err());
    assert_failed(Some(error), &[&fifo, "Broken pipe"]);
}

#[test]
fn standard_output_takes_a_capture() {
    if rerun_argument().is_some() {
        // The test harness writes to standard output, so the capture gets standard error's file.
        rustix::stdio::dup2_stdout(io::stderr()).unwrap();
        assert!(options("tx_pcap=/dev/stdout").unwrap().writes_to_stdout());
        assert!(!options("tx_pcap=/dev/null").unwrap().writes_to_stdout());
        connect("tx_pcap=/dev/stdout").unwrap().send(&frame(1, 60), ZERO).unwrap();
        process::exit(0);
    }
    let scratch = Scratch::new();
    let piped = scratch.file("piped", &rerun(&[], "").output().unwrap().stderr);
    let redirected = scratch.path("redirected");
    let file = File::create(&redirected).unwrap();
    assert!(rerun(&[], "").stdout(Stdio::null()).stderr(file).status().unwrap().success());
    for path in [piped, redirected] {
        assert_eq!(read_frames(path).unwrap(), [frame(1, 60)]);
    }
}

fn check(ports: &[String]) -> Result<(), cxpmd_emu::wire::WireError> {
    let ports: Vec<_> = ports.iter().map(|port| options(port).unwrap()).collect();
    check_paths(&ports.iter().collect::<Vec<_>>())
}

#[test]
fn an_output_that_is_an_input_is_refused_in_any_spelling() {
    let scratch = Scratch::new();
    let capture = Order::Big.pcap(MICROSECONDS, &[frame(1, 60)]);
    let input = scratch.file("in", &capture);
    symlink("in", scratch.path("soft")).unwrap();
    fs::hard_link(&input, scratch.path("hard")).unwrap();
    fs::create_dir(scratch.path("sub")).unwrap();
    for output in ["in", "soft", "hard", "sub/.././in"].map(|name| scratch.path(name)) {
        let ports = [format!("tx_pcap={output}"), format!("rx_pcap={input}")];
        assert_refused(connect(&ports.join(",")), &[&ports[0], &ports[1]]);
        assert_refused(check(&ports), &[&ports[0], &ports[1]]);
    }
    assert_eq!(fs::read(&input).unwrap(), capture);
    let shared = format!("rx_pcap={input},tx_pcap=/dev/null");
    check(&[shared.clone(), shared]).unwrap();
}

#[test]
fn two_outputs_cannot_share_a_file_that_is_still_to_be_made() {
    let scratch = Scratch::new();
    symlink("new", scratch.path("dangling")).unwrap();
    let output = |name| format!("tx_pcap={}", scratch.path(name));
    for name in ["new", "./new", "dangling"] {
        assert_refused(check(&[output("new"), output(name)]), &["same file"]);
    }
    check(&[output("new"), output("other")]).unwrap();
    assert_eq!(scratch.entries().len(), 1);
}

#[test]
fn a_bad_input_leaves_an_existing_output_alone() {
    let scratch = Scratch::new();
    let (input, output) = (scratch.file("in", b"plain text"), scratch.file("out", b"precious"));
    let ports = [format!("tx_pcap={output}"), format!("rx_pcap={input}")];
    assert_refused(connect(&ports.join(",")), &[&input]);
    assert_refused(check(&ports), &[&input]);
    assert_eq!(fs::read(&output).unwrap(), b"precious");
}

#[test]
fn an_output_that_cannot_be_made_is_refused_by_name() {
    let output = Scratch::new().path("no/such/directory");
    assert_refused(connect(&format!("tx_pcap={output}")), &[&output, "cannot create"]);
}
