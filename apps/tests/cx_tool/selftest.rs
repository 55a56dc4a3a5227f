//! `cx-tool selftest`, on each profile and on a model that fails.

use serde_json::{Value, json};

use crate::support::{Run, run};

/// The run, and its report as text.
fn selftest(options: &str) -> (Run, String) {
    let report = tempfile::NamedTempFile::new().unwrap();
    let device = format!("emu,max_qp=1,{options}");
    let run = run(&["selftest", "-d", &device, "--report", report.path().to_str().unwrap()], b"");
    (run, std::fs::read_to_string(report).unwrap())
}

fn named(report: &Value, result: &str) -> Vec<String> {
    let checks =
        report["checks"].as_array().unwrap().iter().filter(|check| check["result"] == result);
    checks.map(|check| check["name"].as_str().unwrap().into()).collect()
}

#[test]
fn each_profile_passes_and_skips_by_name_just_what_it_lacks() {
    for (options, lacking) in [
        ("timing=irregular", &[][..]),
        ("profile=cx6dx-no-stream-isolation", &["is isolated", "only its stream"]),
        ("profile=cx6dx-no-masked-atomics", &["masked atomics"]),
        ("profile=cx7", &[]),
        ("profile=cx7-relaxed-only", &[]),
        ("profile=cx5", &["stream"]),
        ("profile=vf", &["jumbo", "global pause"]),
        (
            "profile=cx4lx",
            &[
                "multi-packet send",
                "inlined",
                "drop and count",
                "jump and pass",
                "rules that rewrite",
                "pop tags",
                "rules that age",
                "inside IP in IP",
                "rules that encapsulate",
                "flow counters",
                "window",
                "access error",
                "DC",
                "arming a target",
            ],
        ),
        ("roce=off", &["RC", "DC", "arming a target", "receive length", "ARP"]),
    ] {
        let (run, report) = selftest(options);
        assert_eq!(run.status, Some(0), "{options}\n{}", run.out);
        let report: Value = serde_json::from_str(&report).unwrap();
        let is_lacking = |name: &String| lacking.iter().any(|word| name.contains(word));
        let [passed, skipped] = ["passed", "skipped"].map(|result| named(&report, result));
        assert!(skipped.iter().all(is_lacking) && !passed.iter().any(is_lacking), "{}", run.out);
        let summary =
            format!("{} passed, 0 failed, {} skipped, 0 differ", passed.len(), skipped.len());
        assert!(run.out.ends_with(&format!("{summary} on the model, not a card\n")), "{}", run.out);
        assert!(skipped.iter().all(|name| run.out.contains(&format!("skipped {name}: "))));
    }
}

#[test]
fn each_check_that_the_hardware_status_names_passes() {
    let page = include_str!("../../../docs/hardware-status.md");
    let table = page.split("\n## ").find(|section| section.starts_with("Only us")).unwrap();
    let last_cells = table.lines().filter_map(|row| row.rsplit_once(" | `"));
    let cited: Vec<_> = last_cells.map(|(_, cell)| cell.split('`').next().unwrap()).collect();
    let passed = named(&serde_json::from_str(&selftest("").1).unwrap(), "passed");
    assert!(cited.len() > 10, "{cited:?}");
    for name in cited {
        assert!(passed.iter().any(|check| check == name), "{name}");
    }
}

#[test]
fn a_failure_is_named_the_rest_still_run_and_the_report_has_the_command() {
    let (run, report) = selftest("fail=CREATE_DCT");
    assert_eq!(run.status, Some(1));
    assert!(run.out.contains("FAILED  DC: sends: CREATE_DCT(0x710)"), "{}", run.out);
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(named(&report, "failed"), ["DC: sends"]);
    assert_eq!(named(&report, "passed").last().unwrap(), "teardown");
    let refused =
        report["commands"].as_array().unwrap().iter().filter(|command| command["status"] != 0);
    let [refused] = refused.collect::<Vec<_>>()[..] else { panic!("not one refusal") };
    assert_eq!(refused["name"], "CREATE_DCT(0x710)");
    assert_eq!(refused["input"]["dct_context_entry.min_rnr_nak"], 12);
    assert_eq!(report["capabilities"]["cmd_hca_cap.current"]["dct"], 1);
}

#[test]
fn a_card_that_does_not_start_still_gets_a_report() {
    let (run, report) = selftest("fail=init_hca");
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!((run.status, named(&report, "failed")), (Some(1), vec!["bring-up".into()]));
    assert_eq!(report["capabilities"]["cmd_hca_cap.maximum"]["log_max_qp"], 18);
}

#[test]
fn the_report_holds_no_address_identifier_or_key() {
    const MAC: u64 = 0x02ab_cdef_9876;
    let (_, text) = selftest("mac=02:ab:cd:ef:98:76,ip=10.77.88.99/24");
    let ip = u64::from(u32::from_be_bytes([10, 77, 88, 99]));
    let report: Value = serde_json::from_str(&text).unwrap();
    let sides = report["commands"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|command| [&command["input"], &command["output"]]);
    let fields: Vec<_> = sides.filter_map(Value::as_object).flatten().collect();
    assert!(fields.len() > 1000);
    for (name, value) in fields {
        let value = value.as_u64().unwrap();
        let is_mac = [0xffff_ffff, 0xff_ffff].iter().any(|mask| value & mask == MAC & mask);
        // Memory addresses, GUIDs and keys are the only numbers so large.
        assert!(!is_mac && value != ip && value <= u32::MAX.into(), "{name} is {value:#x}");
    }
    assert!(report["module"]["vendor"] == "CXPMD" && !text.contains("MODEL0000042"));
    assert!(!text.contains("10.77.88") && !text.to_lowercase().contains("cd:ef"));
}

#[test]
fn a_report_that_cannot_be_written_is_an_error() {
    let to = |path| run(&["selftest", "-d", "emu,fail=INIT_HCA", "--report", path], b"");
    let (missing, full) = (to("/no/such/folder/report"), to("/dev/full"));
    assert_eq!((missing.status, &*missing.out), (Some(2), ""));
    assert!(
        full.status == Some(1) && full.notices.contains("cannot write /dev/full"),
        "{}",
        full.notices
    );
}

#[test]
fn the_check_of_equal_entries_does_move_a_group() {
    let report: Value = serde_json::from_str(&selftest("roce=off").1).unwrap();
    let commands = report["commands"].as_array().unwrap().iter();
    let later = commands.skip_while(|it| it["input"]["flow_table_context.log_size"] != 20);
    let names: Vec<_> = later.map(|command| command["name"].as_str().unwrap()).collect();
    // After the check that grows a table, only there is a group destroyed before the port closes,
    // and another made after it.
    let steps = ["DELETE_FLOW", "DESTROY_FLOW_GROUP", "CREATE_FLOW_GROUP"];
    let is_move = |run: &[&str]| run.iter().zip(steps).all(|(name, step)| name.starts_with(step));
    assert!(names.windows(steps.len()).any(is_move));
}

#[test]
fn it_waits_for_the_link_and_only_warns_of_a_slow_slot_and_an_old_syndrome() {
    let (run, report) = selftest("roce=off,link_delay=300,pcie=3x8,slot_power=25,health=warning");
    assert_eq!(run.status, Some(0), "{}", run.out);
    for line in [
        "passed  link: comes up\nnote    link: up at 100 Gb/s\n",
        "warning PCIe slot: the PCIe link trained at 63.008 Gb/s",
        "warning slot power: the PCIe slot gives insufficient power (25 W)",
        "note    module: QSFP28 CXPMD QSFP28-SR4, 41.5 C, weakest rx power -1.60 dBm\n",
        "warning health buffer: it holds a syndrome",
    ] {
        assert!(run.out.contains(line), "{}", run.out);
    }
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["link"], json!({ "up": true, "speed_mbps": 100_000, "down_reason": null }));
    assert_eq!(report["pcie"]["available"]["mbps"], 63_008);
    assert_eq!(report["slot_power"], json!({ "watts": 25, "is_sufficient": false }));
    assert!(report["health"]["syndrome"].is_u64() && report["format"] == 1);
}

#[test]
fn without_a_cable_the_link_fails_and_what_needs_it_is_skipped() {
    let (run, report) = selftest("module=none");
    assert_eq!(run.status, Some(1));
    assert!(
        run.out.contains("FAILED  link: comes up: down: no cable is plugged in"),
        "{}",
        run.out
    );
    assert!(!run.notices.contains("waiting"), "{}", run.notices);
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(named(&report, "failed"), ["link: comes up"]);
    assert_eq!(report["link"]["down_reason"]["cause"], "no_cable");
    let passes_frames = |name: &String| ["Ethernet", "RC", "DC"].iter().any(|it| name.contains(it));
    assert!(!named(&report, "passed").iter().any(passes_frames), "{}", run.out);
    let skipped = named(&report, "skipped");
    assert!(skipped.iter().all(|it| run.out.contains(&format!("skipped {it}: it needs a cable"))));
    assert!(run.out.contains(&format!("so {} checks that need a cable did not", skipped.len())));
}

#[test]
fn a_link_that_stays_down_is_waited_for_and_fails_with_the_cards_reason() {
    let run = run(&["selftest", "-d", "emu,max_qp=1,link_fault=13", "--link-timeout=1"], b"");
    assert!(run.notices.contains("waiting up to 1s for the link of emu"), "{}", run.notices);
    let failure = "FAILED  link: comes up: still down after 1s: RS FEC is not locked (status 13)";
    assert!(run.out.contains(failure) && run.out.contains(" 1 failed"), "{}", run.out);
}
