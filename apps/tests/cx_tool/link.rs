//! `cx-tool link`

use serde_json::{Value, json};

use crate::support::{Run, run};

fn link(line: &str) -> Run {
    run(&["link"].into_iter().chain(line.split(' ')).collect::<Vec<_>>(), b"")
}

#[track_caller]
fn shown(line: &str, keys: &[&str]) -> Value {
    let run = link(&format!("{line} --json"));
    assert_eq!(run.status, Some(0), "{}", run.notices);
    let all: Value = serde_json::from_str(&run.out).unwrap();
    keys.iter().map(|key| all.pointer(key).unwrap().clone()).collect()
}

#[test]
fn it_leaves_a_port_down_unless_asked_and_then_waits_for_the_link() {
    let keys = ["/enabled", "/up", "/speed_mbps"];
    assert_eq!(shown("-d emu,link_delay=100", &keys), json!([false, false, null]));
    assert_eq!(shown("-d emu,link_delay=100 --up", &keys), json!([true, true, 100_000]));
    assert_eq!(shown("-d emu --down", &keys), json!([false, false, null]));
    let mismatch = "-d emu,peer_fec=off --fec rs --no-wait";
    assert_eq!(shown(mismatch, &keys), json!([true, false, null]));
}

#[test]
fn it_shows_what_it_has_set() {
    let keys = ["/autonegotiation", "/speed_mbps", "/fec/active", "/pause", "/pfc/tx", "/trust"];
    assert_eq!(
        shown("-d emu --speed 25000 --fec baser --pfc 3,4 --trust dscp", &keys),
        json!([false, 25_000, "baser", { "rx": false, "tx": false }, [3, 4], "dscp"])
    );
    assert_eq!(
        shown("-d emu --advertise 10000,50000 --pause rx --pfc off", &keys),
        json!([true, 50_000, "rs", { "rx": true, "tx": false }, [], "pcp"])
    );
    let text = link("-d emu,profile=cx4lx").out;
    assert!(text.contains("speeds.supported            1000 10000 25000\n"), "{text}");
}

#[test]
fn a_vf_shows_its_link_and_sets_nothing() {
    let keys = ["/speed_mbps", "/enabled", "/fec", "/pause"];
    assert_eq!(shown("-d emu,profile=vf", &keys), json!([100_000, null, null, null]));
    for setting in ["--up", "--down", "--speed auto", "--fec rs", "--pause off", "--pfc 3"] {
        let run = link(&format!("-d emu,profile=vf {setting}"));
        assert!(run.status == Some(2) && run.notices.contains("use its PF"), "{}", run.notices);
    }
}

#[test]
fn bad_settings_are_bad_usage() {
    for (setting, words) in [
        ("--pfc 3,8", "from 0 to 7"),
        ("--pfc 3 --pause tx", "exclude each other"),
        ("--speed fast", "expected Mbit/s"),
        ("--speed 25", "cannot run at 25 Mbit/s"),
    ] {
        let run = link(&format!("-d emu {setting}"));
        assert!(run.status == Some(2) && run.notices.contains(words), "{}", run.notices);
    }
}

#[test]
fn it_gives_the_cards_reason_for_a_link_that_is_down() {
    for (line, cause, code) in [
        ("emu --down", "disabled", 1),
        ("emu,module=none", "no_cable", 1024),
        ("emu,peer_speed=25000 --advertise 100000", "autonegotiation", 39),
        ("emu,peer_fec=off --speed 25000 --fec rs", "logical_mismatch", 13),
    ] {
        let keys = ["/down_reason/cause", "/down_reason/code"];
        assert_eq!(shown(&format!("-d {line} --no-wait"), &keys), json!([cause, code]));
    }
    for line in ["-d emu", "-d emu,profile=vf,link_fault=5 --no-wait"] {
        assert_eq!(shown(line, &["/down_reason"]), json!([null]));
    }
}
