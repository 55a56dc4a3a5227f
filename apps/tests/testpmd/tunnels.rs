//! Offloads for tunnels, and LRO.

use cxpmd::Tunnel;
use cxpmd_testkit::driver::sketch::{Above, Sketch, TUNNELS};

use crate::support::*;

const CSUM: &str = "set fwd csum; csum mac-swap off 0; csum parse-tunnel on 0";

fn segment(first: usize, len: usize) -> Sketch {
    let tcp = Above::Tcp { flags: 0x10, sequence: first as u32, ack: 1, window: 9 };
    Sketch::usual(true, tcp)
        .with(|it| it.payload = (first..first + len).map(|at| at as u8).collect())
}

#[test]
fn csum_mends_the_inner_checksums_by_software_or_by_the_card() {
    let right: Frames = TUNNELS.map(|kind| segment(0, 99).inside(kind, false).bytes()).into();
    let mut wrong = right.clone();
    wrong.iter_mut().for_each(|frame| *frame.iter_mut().nth_back(99 + 2).unwrap() ^= 1);
    let folder = Folder::with_input(&wrong);
    for by in ["sw", "hw"] {
        let setup = format!("{CSUM}; csum set tcp {by} 0; csum set outer-ip {by} 0");
        let report = folder.forward_after("", &setup, "");
        assert_eq!(report.count("Bad-l4csum"), TUNNELS.len());
        assert_frames(&folder.frames("out.pcap"), &right, by);
    }
}

#[test]
fn tunnel_tso_cuts_vxlan_on_a_port_that_was_added() {
    let on_port = |inner: Sketch| {
        inner.inside(Tunnel::Vxlan, true).with(|it| it.ends[1].set_port(8472)).bytes()
    };
    let folder = Folder::with_input(&[on_port(segment(0, 1000))]);
    folder.forward_after(
        "",
        &format!("{CSUM}; rx_vxlan_port add 8472 0; tunnel_tso set 400 0"),
        "",
    );
    let parts = [(0, 400), (400, 400), (800, 200)].map(|(at, len)| on_port(segment(at, len)));
    assert_frames(&folder.frames("out.pcap"), &parts, "");
}

#[test]
fn the_inner_level_gives_a_tunnel_the_hash_of_its_packet() {
    let inner = segment(0, 9);
    let folder = Folder::with_input(&[inner.bytes(), inner.inside(Tunnel::Geneve, false).bytes()]);
    for (options, setup, are_equal) in [
        ("", "", false),
        ("--rss-level-inner", "", true),
        ("", "port config all rss level-inner", true),
        ("--rss-level-inner", "port config all rss level-outer", false),
    ] {
        let (options, setup) = (format!("--rxq 2 {options}"), format!("{setup}; set verbose 1"));
        let hashes = folder.forward_after(&options, &setup, "").numbers("hash=");
        assert_eq!(hashes[0] == hashes[1], are_equal, "{options} {setup}");
    }
}

#[test]
fn lro_merges_what_tso_cuts_again() {
    let parts: Frames = (0..4).map(|at| segment(at * 1400, 1400).bytes()).collect();
    let folder = Folder::with_input(&parts);
    let setup = "set fwd csum; csum mac-swap off 0; tso set 1400 0";
    let report = folder.forward_after("--enable-lro --rxd 64", setup, "");
    assert_eq!(report.count("RX-packets"), 1);
    assert_frames(&folder.frames("out.pcap"), &parts, "");
}
