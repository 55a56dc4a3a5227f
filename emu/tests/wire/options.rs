//! Options that cannot work, alone or together.

use cxpmd_emu::wire::WireOptions;

use crate::support::*;

#[test]
fn a_bad_value_is_refused_with_its_option() {
    let bad = "gen=59 gen=65536 gen=big count=-1 count=1.5 rate=0 rate=99999999999 loss=1.1 \
               loss=NaN dup=-0.1 reorder=5% seed=18446744073709551616 tap=a/b tap=tap%d tap=.. \
               tap=sixteen-letters- batch=0 gen_vlan=4095";
    let empty = WireOptions::KEYS.iter().map(|key| format!("{key}="));
    for option in bad.split(' ').map(String::from).chain(empty) {
        assert_refused(options(&option), &[&option, "expected"]);
    }
}

#[test]
fn a_repeated_key_is_refused() {
    for key in WireOptions::KEYS {
        let option = format!("{key}={}", if *key == "gen" { 64 } else { 1 });
        assert_refused(options(&format!("{option},{option}")), &[&option, "twice"]);
    }
}

#[test]
fn impossible_combinations_name_both_options() {
    for (text, names) in [
        ("gen=64,rx_pcap=in", ["gen=", "rx_pcap="]),
        ("link=switch,gen=64", ["gen=", "link="]),
        ("count=5", ["count=", "gen="]),
        ("rx_pcap=in,rate=5", ["rate=", "gen="]),
        ("batch=4", ["batch=", "gen="]),
        ("rx_pcap=in,gen_vlan=5", ["gen_vlan=", "gen="]),
        ("gen=64,batch=4,rate=5", ["batch=", "rate="]),
        ("gen=64,batch=4,loss=0.5", ["batch=", "loss="]),
        ("tx_pcap=/dev/null,dup=0.5", ["dup=", "link="]),
    ] {
        assert_refused(connect(text), &names);
    }
}

#[test]
fn other_keys_are_left_to_the_caller() {
    assert!(!WireOptions::default().set("profile", "vf").unwrap());
}

#[test]
fn a_seed_alone_leaves_the_port_unplugged() {
    assert_eq!(options("seed=0x10").unwrap().seed(), 16);
    let mut wire = connect("seed=1").unwrap();
    assert!(wire.ready_to_send(ZERO));
    wire.send(&frame(1, 60), ZERO).unwrap();
    assert!(wire.peek(ZERO).unwrap().is_none());
    assert_eq!(wire.drained(), None);
}
