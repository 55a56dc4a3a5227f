//! Public captures from the tcpdump project and the pcapng test generator.

use std::{env, fs};

use pcap_file::DataLink;
use pcap_file::pcap::PcapParser;
use pcap_file::pcapng::{Block, PcapNgParser};

use crate::support::*;

fn path(name: &str) -> String {
    let folder = env::var("CXPMD_REFERENCE_DATA").expect("CXPMD_REFERENCE_DATA names the folder");
    format!("{folder}/captures/{name}")
}

/// The Ethernet frames as another parser finds them.
fn second_opinion(file: &[u8]) -> Frames {
    let mut frames = Frames::new();
    if let Ok((mut rest, parser)) = PcapParser::new(file) {
        while let Ok((after, packet)) = parser.next_raw_packet(rest) {
            frames.push(padded(&packet.data));
            rest = after;
        }
        return frames;
    }
    let (mut rest, mut parser) = PcapNgParser::new(file).unwrap();
    while !rest.is_empty() {
        let block;
        (rest, block) = parser.next_block(rest).unwrap();
        let (interface, data) = match block {
            Block::EnhancedPacket(packet) => (packet.interface_id as usize, packet.data),
            Block::SimplePacket(packet) => (0, packet.data),
            _ => continue,
        };
        if parser.interfaces()[interface].linktype == DataLink::ETHERNET {
            frames.push(padded(&data));
        }
    }
    frames
}

fn check(name: &str, count: usize, notices: &[&str]) {
    let path = path(name);
    let replay = || drain(&mut *connect(&format!("rx_pcap={path}")).unwrap());
    let (frames, error) = expect_notices(notices, replay);
    assert!(error.is_none(), "{error:?}");
    assert_eq!(frames.len(), count, "{name}");
    assert!(frames == second_opinion(&fs::read(path).unwrap()), "{name}");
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
