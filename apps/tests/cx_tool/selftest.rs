//! `cx-tool selftest`, on each profile and on a model that fails.

use serde_json::Value;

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
        ("profile=cx6dx-no-stream-isolation", &["is isolated"]),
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
                "flow counters",
                "window",
                "DC",
                "arming a target",
            ],
        ),
        ("roce=off", &["RC", "DC", "arming a target", "receive length"]),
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
    let commands = report["commands"].as_array().unwrap();
    let names: Vec<_> = commands.iter().map(|command| command["name"].as_str().unwrap()).collect();
    // Only there is a group destroyed before the port closes, and another made after it.
    let steps = ["DELETE_FLOW", "DESTROY_FLOW_GROUP", "CREATE_FLOW_GROUP"];
    let is_move = |run: &[&str]| run.iter().zip(steps).all(|(name, step)| name.starts_with(step));
    assert!(names.windows(steps.len()).any(is_move));
}
