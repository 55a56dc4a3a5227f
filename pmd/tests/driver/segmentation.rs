//! TSO: a large TCP packet leaves as the frames that a sender without it would have built.

use cxpmd::Tso;
use cxpmd_testkit::bytes::padded;
use cxpmd_testkit::driver::frames::{Transport, between, tagged};
use cxpmd_testkit::driver::rig::Rig;
use etherparse::{NetHeaders, PacketHeaders, TransportHeader};

const ENDS: [(&str, &str, u16); 2] =
    [("10.0.0.1:5", "10.0.0.2:80", 54), ("[fd00::1]:5", "[fd00::2]:80", 74)];

fn message(source: &str, target: &str, payload: &[u8]) -> Vec<u8> {
    between(source.parse().unwrap(), target.parse().unwrap(), Transport::Tcp, payload)
}

/// The frame for the `index`th `part` of `whole`, with lengths and checksums worked out afresh.
fn segment(whole: &[u8], index: usize, mss: usize, part: &[u8]) -> Vec<u8> {
    let headers = PacketHeaders::from_ethernet_slice(whole).unwrap();
    let Some(TransportHeader::Tcp(mut tcp)) = headers.transport else { panic!("not TCP") };
    tcp.sequence_number += (index * mss) as u32;
    let (mut frame, len) = (whole[..14].to_vec(), tcp.header_len() + part.len());
    match headers.net.unwrap() {
        NetHeaders::Ipv4(mut ip, _) => {
            ip.identification += index as u16;
            ip.set_payload_len(len).unwrap();
            tcp.checksum = tcp.calc_checksum_ipv4(&ip, part).unwrap();
            ip.write(&mut frame).unwrap();
        }
        NetHeaders::Ipv6(mut ip, _) => {
            ip.set_payload_length(len).unwrap();
            tcp.checksum = tcp.calc_checksum_ipv6(&ip, part).unwrap();
            ip.write(&mut frame).unwrap();
        }
        other => panic!("{other:?}"),
    }
    tcp.write(&mut frame).unwrap();
    [&frame, part].concat()
}

#[test]
fn a_chain_is_cut_at_the_mss_with_or_without_a_tag() {
    let bytes: Vec<u8> = (0..60_000u32).map(|at| (at % 251) as u8).collect();
    for profile in ["cx6dx", "cx4lx", "vf"] {
        let mut rig = Rig::new(&format!("profile={profile},timing=irregular"), |_| {});
        for (source, target, header_len) in ENDS {
            for (len, mss, tag) in
                [(1, 1400, None), (2800, 1400, None), (2801, 1400, Some(5)), (60_000, 536, None)]
            {
                let whole = message(source, target, &bytes[..len]);
                let mut packet = rig.pool.packet_from(&whole).unwrap();
                packet.request_tso(Tso { header_len, mss: mss as u16 });
                tag.into_iter().for_each(|tci| packet.request_vlan(tci));
                let expected = bytes[..len].chunks(mss).enumerate().map(|(index, part)| {
                    padded(tag.into_iter().fold(segment(&whole, index, mss, part), tagged))
                });
                assert!(rig.send(vec![packet]) == expected.collect::<Vec<_>>(), "{len} by {mss}");
            }
        }
        assert_eq!(rig.model.stats().wqes_lso, 8);
        rig.close();
    }
}

#[test]
fn a_request_that_cannot_be_met_is_counted_and_the_queue_goes_on() {
    let mut rig = Rig::new("", |_| {});
    let (source, target, header_len) = ENDS[0];
    let whole = message(source, target, &[7; 4000]);
    let mut not_tcp = whole.clone();
    not_tcp[23] = 1;
    let packets = [
        (&whole, header_len, 0),
        (&whole, header_len, 1465),
        (&whole, 20, 1000),
        (&whole, header_len + 4, 1000),
        (&not_tcp, header_len, 1000),
        (&whole, header_len, 1000),
    ]
    .map(|(frame, header_len, mss)| {
        let mut packet = rig.pool.packet_from(frame).unwrap();
        packet.request_tso(Tso { header_len, mss });
        packet
    });
    assert_eq!(rig.send(packets.into()).len(), 4);
    let stats = rig.tx[0].stats();
    assert_eq!((stats.bad_offload, stats.too_long, stats.packets), (4, 1, 1));
    rig.close();
}
