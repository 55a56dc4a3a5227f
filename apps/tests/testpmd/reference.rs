//! Public captures, from the tcpdump project and the pcapng test generator.

use std::fs;
use std::path::Path;

use cxpmd_testkit::bytes::padded;
use cxpmd_testkit::reference;

use crate::support::*;

/// The captures that pass whole, with their frames and the words of each notice.
const FORWARDED: [(&str, usize, &[&str]); 17] = [
    ("afs", 601, &[]),
    ("mptcp-v0", 264, &[]),
    ("vxlan", 10, &[]),
    ("geneve", 39, &[]),
    ("icmpv6", 5, &[]),
    ("802.1ad_QinQ", 2, &[]),
    ("LLDP_and_CDP", 12, &[]),
    ("ssh", 54, &[]),
    ("bgp-4byte-asn", 91, &[]),
    ("test001", 4, &[]),
    ("test009", 2, &[]),
    ("test010", 4, &[]),
    ("test016", 4, &[]),
    ("test002", 0, &[]),
    ("test004", 4, &["short"]),
    ("test007", 1, &["short"]),
    ("test006", 4, &["short", "link type"]),
];

fn load(path: &Path) -> Folder {
    let folder = Folder::new();
    folder.write("in.pcap", fs::read(path).unwrap());
    folder
}

fn as_on_a_wire(frames: Frames) -> Frames {
    frames.into_iter().map(padded).collect()
}

fn check(path: &Path, device: &str) {
    let (folder, stem) = (load(path), path.file_stem().unwrap().to_str().unwrap());
    let name = stem.trim_end_matches("-le").trim_end_matches("-be");
    let case = format!("{stem} on {device}");
    match name {
        "tcp-handshake-nano" => return folder.forward(device, "", 2).assert_says_once("cooked"),
        "gso-ipv4" | "bigtcp-ipv4" => {
            let report = folder.forward(device, "", 0);
            assert_eq!((report.totals(), report.count("too long")), ([0, 1, 0, 0], 1), "{case}");
            assert!(folder.frames("out.pcap").is_empty(), "{case}");
            report.assert_says_once("dropped a frame");
            if name == "bigtcp-ipv4" {
                return;
            }
            report.assert_says_once("--max-pkt-len");
            assert_eq!(folder.forward(device, "--max-pkt-len=9000", 0).totals(), [1, 0, 1, 0]);
        }
        _ => {
            let &(_, count, notices) = FORWARDED.iter().find(|row| row.0 == name).expect(name);
            let report = folder.forward(device, "", 0);
            assert_eq!(report.totals(), [count, 0, count, 0], "{case}");
            let about_input: Vec<_> =
                report.notices.lines().filter(|line| line.contains("in.pcap")).collect();
            assert_eq!(about_input.len(), notices.len(), "{case}: {about_input:?}");
            notices.iter().for_each(|words| report.assert_says_once(words));
        }
    }
    assert_frames(&folder.frames("out.pcap"), &as_on_a_wire(folder.frames("in.pcap")), &case);
}

#[test]
#[ignore = "needs the captures under CXPMD_REFERENCE_DATA"]
fn every_capture_gives_what_it_must() {
    let folders = [reference::path("captures"), reference::path("captures").join("pcapng")]
        .map(|path| fs::read_dir(path).unwrap());
    let mut paths: Vec<_> = folders.into_iter().flatten().map(|it| it.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "pcap" || it == "pcapng"));
    assert_eq!(paths.len(), 28);
    for path in paths {
        check(&path, "profile=cx6dx");
        check(&path, "profile=cx4lx");
    }
}

#[test]
#[ignore = "needs the captures under CXPMD_REFERENCE_DATA"]
fn an_untrusted_vf_forwards_just_the_frames_addressed_to_it() {
    let folder = load(&reference::path("captures").join("ssh.pcap"));
    let all = as_on_a_wire(folder.frames("in.pcap"));
    let own = cxpmd::MacAddress(*all[0].first_chunk().unwrap());
    let expected: Frames = all.iter().filter(|frame| frame.starts_with(&own.0)).cloned().collect();
    assert!(expected.len() < all.len());

    let report = folder.forward(&format!("profile=vf,mac={own}"), "", 0);
    assert_frames(&folder.frames("out.pcap"), &expected, "vf");
    assert_eq!(report.count("other address"), all.len() - expected.len());
    report.assert_says_once("may not be promiscuous");
}
