//! `cx-tool info` on each of the model's profiles.

use serde_json::{Value, json};

use crate::support::run;

fn info(device: &str) -> Value {
    let run = run(&["info", "-d", device, "--json"], b"");
    assert_eq!(run.status, Some(0), "{}", run.notices);
    serde_json::from_str(&run.out).unwrap()
}

#[test]
fn json_says_what_the_library_does_and_null_for_what_a_device_lacks() {
    for profile in ["cx6dx", "cx5", "cx4lx", "vf", "cx7"] {
        let name = format!("emu,profile={profile},max_qp=20000");
        let (info, device) = (info(&name), cxpmd::open(&name).unwrap());
        assert_eq!(info["firmware"], device.firmware_version().to_string());
        assert_eq!(info["limits"]["max_qp"], device.limits().max_qp);
        assert_eq!(info["dc"]["supported"], device.limits().dc);
        assert_eq!(info["dc"]["max_streams"].is_null(), !device.limits().dc);
        let rdma = device.rdma_limits().unwrap();
        for (name, limits) in [("rc", Some(rdma.rc)), ("dc", rdma.dci)] {
            for (key, value) in [
                ("max_inline", limits.map(|it| it.max_inline)),
                ("max_segments", limits.map(|it| it.max_segments)),
                ("max_read_segments", limits.map(|it| it.max_read_segments)),
                ("max_reads", limits.map(|it| it.max_reads)),
                ("max_responder_reads", limits.map(|it| it.max_responder_reads)),
                ("max_depth", limits.map(|it| it.max_depth)),
                ("max_depth_at_defaults", limits.map(|it| it.max_depth_for(&Default::default()))),
            ] {
                assert_eq!(info[name].get(key), Some(&json!(value)), "{name}.{key}");
            }
            assert_eq!(info[name]["masked_atomics"], json!(limits.map(|_| true)), "{name}");
        }
        let port = device.query_port().unwrap();
        let expected = json!({
            "vport": port.vport, "vport_vhca_id": port.vport_vhca_id, "reg_c0": null,
            "esw_owner_vhca_id": port.esw_owner_vhca_id,
            "vport_steering_icm_rx": port.vport_steering_icm_rx,
            "vport_steering_icm_tx": port.vport_steering_icm_tx,
        });
        assert_eq!(info["port"], expected);
        assert_eq!(info["port"]["esw_owner_vhca_id"].is_null(), profile == "vf");
        assert_eq!(
            info["port"]["vport_steering_icm_rx"].is_null(),
            !["cx6dx", "cx7"].contains(&profile)
        );
    }
}

#[test]
fn an_old_health_syndrome_is_shown_and_warned_of_once_and_fails_nothing() {
    assert_eq!(info("emu")["health"]["syndrome"], Value::Null);
    let health = &info("emu,health=warning")["health"];
    assert_eq!((&health["syndrome"], &health["needs_reset"]), (&json!(0x10), &json!(false)));
    let run = run(&["info", "-d", "emu,health=warning"], b"");
    assert_eq!(run.notices.matches("an old health warning").count(), 1, "{}", run.notices);
    assert!(run.out.contains("high temperature"), "{}", run.out);
}

#[test]
fn text_has_a_line_for_each_key() {
    let out = run(&["info", "-d", "emu,profile=cx4lx,max_qp=1"], b"").out;
    let lines: Vec<_> =
        out.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).collect();
    for expected in [
        ["firmware", "14.12.1220"],
        ["dc.supported", "no"],
        ["port.reg_c0", "-"],
        ["rc.max_inline", "972"],
        ["dc.max_inline", "-"],
    ] {
        assert!(lines.iter().any(|line| *line == expected), "{out}");
    }
}

#[test]
fn a_bad_device_string_is_bad_usage() {
    let run = run(&["info", "-d", "emu,profile=cx9"], b"");
    assert!(
        run.status == Some(2) && run.out.is_empty() && run.notices.contains("cx9"),
        "{}",
        run.notices
    );
}
