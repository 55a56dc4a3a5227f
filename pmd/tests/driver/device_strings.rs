//! What device strings mean, and what they are refused with.

use cxpmd::{DeviceSpec, Error, MacAddress, PagePolicy};

#[test]
fn a_card_needs_hugepages_and_the_model_only_prefers_them() {
    let card: DeviceSpec = "3B:00.1, mac=02-00-00-00-00-AB,max_qp=5000,".parse().unwrap();
    assert_eq!(card.address().unwrap().to_string(), "0000:3b:00.1");
    assert_eq!(card.options.mac, Some(MacAddress([2, 0, 0, 0, 0, 0xab])));
    assert_eq!((card.options.max_qp, card.options.pages), (Some(5000), PagePolicy::RequireHuge));
    let model: DeviceSpec = "emu".parse().unwrap();
    assert_eq!((model.address(), model.options.pages), (None, PagePolicy::PreferHuge));
}

#[test]
fn a_bad_string_is_refused_with_the_part_at_fault() {
    for (text, expected) in [
        ("", "expected a PCI address"),
        ("eth0", "expected a PCI address"),
        ("3b:00.0,gen=64", "gen=64: unknown option; a card takes mac"),
        ("emu,gen", "\"gen\" is not key=value"),
        ("emu,gen=64,gen=128", "gen is given twice"),
        ("emu,profile=cx9", "profile=cx9: expected one of cx6dx"),
        ("3b:00.0,mprq_en=yes", "mprq_en=yes: expected 0 or 1"),
        ("emu,mprq_log_stride_num=64", "expected a base 2 logarithm"),
        ("emu,txq_inline_mpw=-1", "txq_inline_mpw=-1: expected a whole number"),
        ("emu,max_qp=0", "max_qp=0"),
        ("emu,mac=02:00", "is not a MAC address"),
    ] {
        match text.parse::<DeviceSpec>() {
            Err(Error::Config(message)) => assert!(message.contains(expected), "{message}"),
            other => panic!("{text}: {other:?}"),
        }
    }
}
