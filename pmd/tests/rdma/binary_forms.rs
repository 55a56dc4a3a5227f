//! The bytes that peers exchange, serde's use of them, and cutting a `Remote`.

use std::collections::HashSet;

use cxpmd::rdma::{DcEndpoint, OutOfRange, RcEndpoint, Remote};
use serde_test::{Compact, Configure, Token, assert_de_tokens_error, assert_tokens};

use crate::rig::*;

const RC_TEXT: &str =
    "rc,ip=10.0.0.1,mac=02:c5:00:00:00:01,number=0x1a2,psn=0x5bd17e,mtu=2048,max_reads=16";
#[rustfmt::skip]
const RC_BYTES: [u8; 36] = [
    1, 1, 0x08, 0x00, 0, 0, 0x01, 0xa2,
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 10, 0, 0, 1,
    0x02, 0xc5, 0, 0, 0, 0x01, 1, 16,
    0, 0x5b, 0xd1, 0x7e,
];
const DC_TEXT: &str = "dc,ip=fd00::1,number=0xabcdef,key=0x9c1f0e5b7a33d204,mtu=1024";
#[rustfmt::skip]
const DC_BYTES: [u8; 40] = [
    2, 1, 0x04, 0x00, 0, 0xab, 0xcd, 0xef,
    0xfd, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1,
    0, 0, 0, 0, 0, 0, 0, 0,
    0x9c, 0x1f, 0x0e, 0x5b, 0x7a, 0x33, 0xd2, 0x04,
];
const REMOTE_TEXT: &str = "region,address=0x3b9e41c7d2a05000,len=4294971392,key=0x1c2d01";
#[rustfmt::skip]
const REMOTE_BYTES: [u8; 20] = [
    0x3b, 0x9e, 0x41, 0xc7, 0xd2, 0xa0, 0x50, 0x00,
    0, 0, 0, 1, 0, 0, 0x10, 0,
    0, 0x1c, 0x2d, 0x01,
];

fn samples() -> (RcEndpoint, DcEndpoint, Remote) {
    (RC_TEXT.parse().unwrap(), DC_TEXT.parse().unwrap(), REMOTE_TEXT.parse().unwrap())
}

fn with<const LEN: usize>(mut bytes: [u8; LEN], offset: usize, byte: u8) -> Vec<u8> {
    bytes[offset] = byte;
    bytes.to_vec()
}

#[test]
fn the_binary_forms_stay_as_they_are_documented() {
    let (rc, dc, remote) = samples();
    assert_eq!((rc.to_bytes(), RcEndpoint::from_bytes(&RC_BYTES).unwrap()), (RC_BYTES, rc));
    assert_eq!((dc.to_bytes(), DcEndpoint::from_bytes(&DC_BYTES).unwrap()), (DC_BYTES, dc));
    assert_eq!(remote.to_bytes(), REMOTE_BYTES);
    assert_eq!(Remote::from_bytes(&REMOTE_BYTES).unwrap(), remote);
}

#[test]
fn only_a_target_with_another_max_reads_than_16_needs_version_2() {
    assert_eq!(samples().1.max_reads, 16);
    let text = format!("{DC_TEXT},max_reads=64");
    let (dc, mut bytes) = (text.parse::<DcEndpoint>().unwrap(), DC_BYTES);
    (bytes[1], bytes[31]) = (2, 64);
    assert_eq!((dc.to_string(), dc.to_bytes()), (text, bytes));
    assert_eq!(DcEndpoint::from_bytes(&bytes).unwrap(), dc);
    assert_fails(DcEndpoint::from_bytes(&with(bytes, 31, 0)), "max_reads is 0");
    assert_fails(DcEndpoint::from_bytes(&with(bytes, 31, 16)), "must have version 1");
    assert_fails(DcEndpoint::from_bytes(&with(bytes, 1, 3)), "reads only versions 1 to 2");
}

#[test]
fn bad_bytes_are_refused_with_their_fault() {
    let later_and_longer = [with(RC_BYTES, 1, 2), vec![0; 12]].concat();
    for (bytes, fault) in [
        (vec![], "it has 0 bytes, not 36"),
        (RC_BYTES[..35].to_vec(), "it has 35 bytes, not 36"),
        ([&RC_BYTES[..], &[0]].concat(), "it has 37 bytes, not 36"),
        (DC_BYTES.to_vec(), "the peer's rc description: its kind is dc"),
        (RC_TEXT.into(), "it starts with the byte 114, not with 1"),
        (later_and_longer, "it has version 2, and this cxpmd reads only version 1"),
        (with(RC_BYTES, 3, 1), "not 2049"),
        (with(RC_BYTES, 4, 1), "queue pair number is 16777634"),
        (with(RC_BYTES, 30, 0), "MAC flag"),
        (with(RC_BYTES, 30, 2), "MAC flag"),
        (with(RC_BYTES, 31, 0), "max_reads is 0"),
        (with(RC_BYTES, 32, 1), "PSN is 22794622"),
    ] {
        assert_fails(RcEndpoint::from_bytes(&bytes), fault);
    }
    assert_fails(DcEndpoint::from_bytes(&RC_BYTES), "its kind is rc");
    assert_fails(DcEndpoint::from_bytes(&with(DC_BYTES, 4, 1)), "the target's number");
    assert_fails(DcEndpoint::from_bytes(&with(DC_BYTES, 31, 1)), "reserved byte");
    assert_fails(Remote::from_bytes(&DC_BYTES), "it has 40 bytes, not 20");
}

#[test]
fn a_field_that_is_out_of_range_does_not_come_back_as_a_valid_one() {
    let (mut rc, mut dc, _) = samples();
    rc.max_reads += 1 << 8;
    let mut deep = dc;
    deep.max_reads += 1 << 8;
    assert_fails(DcEndpoint::from_bytes(&deep.to_bytes()), "max_reads");
    dc.mtu += 1 << 16;
    assert_fails(RcEndpoint::from_bytes(&rc.to_bytes()), "max_reads");
    assert_fails(DcEndpoint::from_bytes(&dc.to_bytes()), "RoCE MTU");
}

#[test]
fn endpoints_are_keys_of_hash_tables() {
    let (rc, dc, _) = samples();
    let mut other = dc;
    other.key += 1;
    assert_eq!(HashSet::from([dc, other, DcEndpoint::from_bytes(&DC_BYTES).unwrap()]).len(), 2);
    assert!(HashSet::from([rc]).contains(&RcEndpoint::from_bytes(&RC_BYTES).unwrap()));
}

#[test]
fn serde_uses_text_where_people_read_it_and_bytes_elsewhere() {
    let json = serde_json::json!([RC_TEXT, DC_TEXT, REMOTE_TEXT]);
    assert_eq!(serde_json::to_value(samples()).unwrap(), json);
    assert_eq!(serde_json::from_value(json).ok(), Some(samples()));

    let (rc, dc, remote) = samples();
    assert_tokens(&rc.compact(), &[Token::Bytes(&RC_BYTES)]);
    assert_tokens(&dc.compact(), &[Token::Bytes(&DC_BYTES)]);
    assert_tokens(&remote.compact(), &[Token::Bytes(&REMOTE_BYTES)]);
}

#[test]
fn serde_reads_bytes_inside_an_untagged_enum() {
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    #[serde(untagged)]
    enum Either {
        Rc(RcEndpoint),
        Dc(DcEndpoint),
    }
    assert_tokens(&Either::Dc(samples().1).compact(), &[Token::Bytes(&DC_BYTES)]);
}

#[test]
fn serde_refuses_what_the_parsers_refuse() {
    let read = serde_json::from_str::<DcEndpoint>;
    let fault = read(r#""dc,ip=10.0.0.1,number=1,key=1,mtu=1500""#).unwrap_err();
    assert!(fault.to_string().contains("not 1500"), "{fault}");
    let fault = read("7").unwrap_err();
    assert!(fault.to_string().contains("the text or the bytes of a DC endpoint"), "{fault}");
    assert_de_tokens_error::<Compact<DcEndpoint>>(
        &[Token::Bytes(&RC_BYTES)],
        "cannot read the peer's dc description: its kind is rc",
    );
}

#[test]
fn a_remote_is_cut_only_within_its_bounds() {
    let whole = Remote::new(0x1000, 5 << 30, 7);
    let part = whole.range(4 << 30, 100).unwrap();
    assert_eq!(part, Remote::new(0x1_0000_1000, 100, 7));
    assert_eq!(part.range(0, 100), Ok(part));
    assert_eq!(part.range(100, 0), Ok(Remote::new(0x1_0000_1064, 0, 7)));
    for (offset, len) in [(0, 101), (100, 1), (101, 0), (1, u64::MAX), (u64::MAX, 2)] {
        assert!(matches!(part.range(offset, len), Err(OutOfRange::PastEnd { size: 100, .. })));
    }
}
