//! Public captures from the tcpdump project and the pcapng test generator.

use std::fs;

use cxpmd_testkit::{pcap, reference};

use crate::support::*;

fn path(name: &str) -> String {
    reference::path("captures").join(name).display().to_string()
}

fn check(name: &str, count: usize, notices: &[&str]) {
    let path = path(name);
    let replay = || drain(&mut *connect(&format!("rx_pcap={path}")).unwrap());
    let (frames, error) = expect_notices(notices, replay);
    assert!(error.is_none(), "{error:?}");
    assert_eq!(frames.len(), count, "{name}");
    let by_another_parser = pcap::parse(&fs::read(path).unwrap()).into_iter().map(padded);
    assert!(frames.into_iter().eq(by_another_parser), "{name}");
}

#[test]
#[ignore = "needs the captures under CXPMD_REFERENCE_DATA"]
fn tcpdump_captures() {
    for (name, count) in [
        ("afs", 601),
        ("mptcp-v0", 264),
        ("vxlan", 10),
        ("geneve", 39),
        ("icmpv6", 5),
        ("802.1ad_QinQ", 2),
        ("LLDP_and_CDP", 12),
        ("ssh", 54),
        ("bgp-4byte-asn", 91),
        ("gso-ipv4", 1),
        ("bigtcp-ipv4", 1),
    ] {
        check(&format!("{name}.pcap"), count, &[]);
    }
    let cooked = path("tcp-handshake-nano.pcap");
    assert_refused(connect(&format!("rx_pcap={cooked}")), &[&cooked, "Linux cooked", "Ethernet"]);
}

#[test]
#[ignore = "needs the captures under CXPMD_REFERENCE_DATA"]
fn pcapng_captures_in_both_byte_orders() {
    for (number, count, notices) in [
        (1, 4, &[][..]),
        (2, 0, &[]),
        (4, 4, &["cut frames short"]),
        (6, 4, &["link type", "96 of its 314 bytes"]),
        (7, 1, &["cut frames short"]),
        (9, 2, &[]),
        (10, 4, &[]),
        (16, 4, &[]),
    ] {
        for order in ["be", "le"] {
            check(&format!("pcapng/test{number:03}-{order}.pcapng"), count, notices);
        }
    }
}
