//! `rx_pcap=` and the capture reader.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Write};
use std::thread;

use cxpmd_emu::wire::WireError;
use cxpmd_emu::wire::capture::CaptureReader;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::capture_files::Order::{Big, Little};
use crate::capture_files::*;
use crate::support::*;

fn replay(file: &[u8]) -> Result<(Frames, Option<WireError>), WireError> {
    let scratch = Scratch::new();
    Ok(drain(&mut *connect(&format!("rx_pcap={}", scratch.file("input", file)))?))
}

#[track_caller]
fn replay_whole(file: &[u8]) -> Frames {
    let (frames, error) = replay(file).unwrap();
    assert!(error.is_none(), "{error:?}");
    frames
}

fn frames(lengths: &[usize]) -> Frames {
    (0..).zip(lengths).map(|(number, len)| frame(number, *len)).collect()
}

#[test]
fn every_format_gives_the_same_padded_frames() {
    let sent = frames(&[42, 60, 61, 1514, 80_066, 18]);
    let expected: Frames = sent.iter().map(padded).collect();
    for plain in plain_formats(&sent) {
        let (head, tail) = plain.split_at(101);
        for file in [gzip(&plain), [gzip(head), gzip(&[]), gzip(tail)].concat(), plain] {
            assert_eq!(expect_notices(&[], || replay_whole(&file)), expected);
        }
    }
}

#[test]
fn a_capture_without_frames_is_drained_at_once() {
    for file in plain_formats(&[]).into_iter().chain([Big.section()]) {
        assert_eq!(replay_whole(&file), Frames::new());
    }
}

#[test]
fn sections_have_their_own_byte_order_and_interfaces() {
    let sent = frames(&[61, 62, 63, 64]);
    let file = [
        Big.section(),
        Big.interface(RAW_IP, 0, &[]),
        Big.simple(&[0x45; 20], 20),
        Big.block(0xbad, &[&[1; 100_001]]),
        Big.interface(ETHERNET, 0, &[]),
        Big.obsolete(1, &sent[0]),
        Big.enhanced(0, &[0x45; 20], &[]),
        Big.enhanced(1, &sent[1], &[]),
        Little.section(),
        Little.interface(ETHERNET, 0, &[]),
        Little.simple(&sent[2], 63),
        Little.obsolete(0, &sent[3]),
    ];
    let notice = "frame 1 has link type 101";
    assert_eq!(expect_notices(&[notice], || replay_whole(&file.concat())), sent);
}

#[test]
fn frames_cut_short_are_passed_on_with_one_notice() {
    let cut = frame(1, 70);
    let header = Big.pcap_header(MICROSECONDS, ETHERNET.into());
    let classic = [header, Big.record(&cut, 1514).repeat(2)].concat();
    let simple =
        [Big.section(), Big.interface(ETHERNET, 70, &[]), Big.simple(&cut, 1514).repeat(2)];
    for file in [classic, simple.concat()] {
        let frames = expect_notices(&["70 of its 1514 bytes"], || replay_whole(&file));
        assert_eq!(frames, [&cut[..]; 2]);
    }
}

#[test]
fn a_stated_check_sequence_is_removed() {
    let with_fcs = frame(1, 104);
    let bare = &with_fcs[..100];
    for order in Order::BOTH {
        let classic = |link, captured| {
            [order.pcap_header(MICROSECONDS, link), order.record(captured, 104)].concat()
        };
        let next_generation = |interface: &[u8], packet: &[u8]| {
            let interface = order.interface(ETHERNET, 0, interface);
            [order.section(), interface, order.enhanced(0, &with_fcs, packet)].concat()
        };
        for file in [
            classic(0x2400_0001, &with_fcs),
            classic(0x2400_0001, &with_fcs[..102]),
            next_generation(&order.option(13, &[4]), &[]),
            next_generation(&order.option(13, &[32]), &[]),
            next_generation(&[], &order.option(2, &order.words(&[4 << 5 | 1]))),
        ] {
            assert_eq!(expect_notices(&[], || replay_whole(&file)), [bare]);
        }
        let without_the_flag = classic(0x2000_0001, &with_fcs);
        assert_eq!(replay_whole(&without_the_flag), [&with_fcs[..]]);
    }
}

#[test]
fn what_is_no_ethernet_capture_is_refused_by_name() {
    let cooked = [Big.section(), Big.interface(LINUX_COOKED, 0, &[]), Big.simple(&[0; 20], 20)];
    for (file, why) in [
        (Vec::new(), "empty"),
        (gzip(&[]), "empty"),
        (b"hi".to_vec(), "not a pcap or pcapng"),
        (gzip(b"some lines of text"), "not a pcap or pcapng"),
        (Big.pcap(MICROSECONDS, &[])[..20].to_vec(), "cut off"),
        (Little.pcap_header(NANOSECONDS, LINUX_COOKED.into()), "Linux cooked"),
        (cooked.concat(), "not an Ethernet capture"),
    ] {
        assert_refused(replay(&file), &["/input", why]);
    }
    let scratch = Scratch::new();
    for (path, why) in [(scratch.path("gone"), "No such file"), (scratch.path(""), "directory")] {
        assert_refused(connect(&format!("rx_pcap={path}")), &[&path, why]);
    }
}

#[test]
fn a_fault_comes_after_the_frames_before_it() {
    let good = frames(&[60, 70]);
    let (classic, next_generation) = (Big.pcap(MICROSECONDS, &good), Big.pcapng(&good));
    let mut mismatched = Big.enhanced(0, &good[0], &[]);
    *mismatched.last_mut().unwrap() += 4;
    for (start, fault, why) in [
        (&classic, Big.record(&good[0], 60)[..30].to_vec(), "cut off"),
        (&classic, Big.words(&[0, 0, u32::MAX, u32::MAX]), "claims 4294967295 bytes"),
        (&next_generation, Big.words(&[6, 0xffff_fffc]), "claims 4294967292 bytes"),
        (&next_generation, Big.words(&[0xbad, 0xffff_fffc]), "claims 4294967292 bytes"),
        (&next_generation, Big.words(&[6, 0]), "0 bytes long"),
        (&next_generation, Big.words(&[6, 33]), "33 bytes long"),
        (&next_generation, Big.enhanced(1, &good[0], &[]), "interface 1"),
        (&next_generation, Big.simple(&good[0], 100), "too short"),
        (&next_generation, mismatched, "differ"),
    ] {
        let plain = [&start[..], &fault].concat();
        for file in [gzip(&plain), plain] {
            let (frames, error) = replay(&file).unwrap();
            assert_eq!(frames, good);
            assert_failed(error, &["/input", "frame 3", why]);
        }
    }
}

#[test]
fn damaged_gzip_is_not_taken_for_the_end() {
    let good = frames(&[60, 70]);
    let mut file = gzip(&Big.pcap(MICROSECONDS, &good));
    let checksum_at = file.len() - 8;
    let cut = file[..checksum_at].to_vec();
    file[checksum_at] ^= 1;
    for (file, why) in [(cut, "cut off"), (file, "checksum")] {
        let (frames, error) = replay(&file).unwrap();
        assert_eq!(frames, good);
        assert_failed(error, &["/input", why]);
    }
}

#[test]
fn a_pipe_never_blocks_the_model() {
    let scratch = Scratch::new();
    let fifo = scratch.fifo("pipe");
    let sent = frames(&[60, 70]);
    let mut pipe = File::options().read(true).write(true).open(&fifo).unwrap();
    pipe.write_all(&Big.pcap(MICROSECONDS, &sent[..1])).unwrap();
    let mut wire = connect(&format!("rx_pcap={fifo}")).unwrap();
    assert_eq!(receive(&mut *wire), sent[0]);
    assert!(wire.peek(ZERO).unwrap().is_none());
    assert_eq!(wire.drained(), Some(false));
    assert!(is_readable(&*wire, 30));
    rustix::io::read(wire.descriptor().unwrap(), &mut [0; 8]).unwrap();
    pipe.write_all(&Big.record(&sent[1], 70)).unwrap();
    assert!(is_readable(&*wire, 30));
    drop(pipe);
    assert!(matches!(drain(&mut *wire), (rest, None) if rest == sent[1..]));
}

#[test]
fn text_from_a_pipe_is_an_error() {
    let scratch = Scratch::new();
    let fifo = scratch.fifo("pipe");
    let error = thread::scope(|scope| {
        scope.spawn(|| fs::write(&fifo, "no capture").unwrap());
        connect(&format!("rx_pcap={fifo}")).map_or_else(Some, |mut wire| drain(&mut *wire).1)
    });
    assert_mentions(&error.unwrap().to_string(), &[&fifo, "not a pcap"]);
}

#[test]
fn an_endless_capture_streams() {
    // Zeros read as one empty record after another.
    let endless = Cursor::new(Big.pcap(MICROSECONDS, &[])).chain(io::repeat(0));
    let mut reader = CaptureReader::new("endless", endless).unwrap();
    for _ in 0..100_000 {
        assert_eq!(reader.next_frame().unwrap(), Some(&[][..]));
    }
}

/// The frames of a file up to its end or fault, and whether there was a fault.
fn read_bytes(file: &[u8]) -> (Frames, bool) {
    let mut frames = Frames::new();
    let read = CaptureReader::new("name", Cursor::new(file.to_vec())).and_then(|mut reader| {
        while let Some(frame) = reader.next_frame()? {
            frames.push(frame.to_vec());
        }
        Ok(())
    });
    (frames, read.inspect_err(|error| assert_mentions(&error.to_string(), &["name: "])).is_err())
}

proptest! {
    #[test]
    fn a_cut_anywhere_keeps_the_whole_frames(
        sent in vec(vec(any::<u8>(), 0..90), 1..5), format in 0..6_usize, cut: Index,
    ) {
        let prefix = |count: usize| plain_formats(&sent[..count]).swap_remove(format);
        let (file, start) = (prefix(sent.len()), prefix(0).len());
        let len = start + cut.index(file.len() - start);
        let whole = (0..sent.len()).rfind(|count| prefix(*count).len() <= len).unwrap();
        let between_frames = prefix(whole).len() == len;
        prop_assert_eq!(read_bytes(&file[..len]), (sent[..whole].to_vec(), !between_frames));

        let zipped = gzip(&file);
        let (frames, failed) = read_bytes(&zipped[..cut.index(zipped.len())]);
        prop_assert!(failed && sent.starts_with(&frames));
    }

    #[test]
    fn corruption_spares_the_frames_before_it(
        sent in vec(vec(any::<u8>(), 0..40), 1..5),
        format in 0..6_usize,
        damage in vec(any::<(Index, u8)>(), 1..6),
    ) {
        let corrupt = |file: &[u8]| {
            let mut file = file.to_vec();
            for (at, byte) in &damage {
                *at.get_mut(&mut file) = *byte;
            }
            file
        };
        let file = plain_formats(&sent).swap_remove(format);
        let first = damage.iter().map(|(at, _)| at.index(file.len())).min().unwrap();
        let (frames, _) = read_bytes(&corrupt(&file));
        prop_assert!(frames.starts_with(&read_bytes(&file[..first]).0));

        let (frames, failed) = read_bytes(&corrupt(&gzip(&file)));
        prop_assert!(failed || frames == sent);
    }
}
