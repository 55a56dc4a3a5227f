//! `cx-tool decode` on what real cards have reported.

use cxpmd_testkit::reference;
use serde_json::{Value, json};

use crate::support::{assert_findings, decode, disguises};

/// The findings that a report must give, from its bytes and from what its authors stated.
fn expected(report: &Value) -> Vec<Value> {
    let hex = report["hex64"].as_str().unwrap();
    let field = |byte: usize, len: usize| u64::from_str_radix(&hex[2 * byte..][..2 * len], 16);
    let side = if field(63, 1).unwrap() >> 4 == 0xd { "requester" } else { "responder" };
    let mut cqe = json!({
        "kind": "error_cqe", "side": side, "vendor_syndrome": field(54, 1).unwrap(),
        "syndrome": field(55, 1).unwrap(), "qpn": field(57, 3).unwrap(),
        "wqe_counter": field(60, 2).unwrap(),
    });
    let stated = &report["stated"];
    for key in ["status", "side", "qpn", "syndrome", "hw_error_syndrome", "wqe_opcode"] {
        if !stated[key].is_null() {
            cqe[key] = stated[key].clone();
        }
    }
    let wqe = json!({"kind": "wqe", "qpn": stated["qpn"], "wqe_index": stated["wqe_index"]});
    [cqe].into_iter().chain(report.get("wqe_hex").map(|_| wqe)).collect()
}

#[test]
#[ignore = "needs CXPMD_REFERENCE_DATA"]
fn every_real_error_cqe_is_explained() {
    let file = reference::text("silicon/error-cqes.json");
    let reports: Vec<Value> = serde_json::from_str(&file).unwrap();
    let texts: Vec<_> = reports.iter().map(|it| it["text_as_printed"].as_str().unwrap()).collect();
    let all: Vec<_> = reports.iter().flat_map(expected).collect();
    assert!(all.len() >= 16);
    for log in disguises(&texts.join("\n")).into_iter().chain([file]) {
        assert_findings(&decode(&log), &all, &log);
    }
    for (report, text) in reports.iter().zip(texts) {
        let found = decode(text);
        assert_findings(&found, &expected(report), text);
        let stated = report["stated"]["cause"].as_str().unwrap_or_default();
        for word in ["IOMMU", "inlined", "padded", "free", "no receive"] {
            let ours = found[0]["causes"][0].as_str().unwrap();
            assert!(!stated.contains(word) || ours.contains(word), "{stated}: {ours}");
        }
    }
}

#[test]
#[ignore = "needs CXPMD_REFERENCE_DATA"]
fn every_real_command_failure_is_explained() {
    let file = reference::text("silicon/command-failures.md");
    let failures = file.split("## Health").next().unwrap();
    let is_failure = |line: &&str| {
        line.contains("delivery status") || line.contains("syndrome") && line.contains("0x")
    };
    let lines: Vec<_> = failures.lines().filter(is_failure).collect();
    assert!(lines.len() >= 24);
    let mut all = Vec::new();
    for line in lines {
        let syndrome = line.split("syndrome").nth(1).map(|rest| {
            let digits = rest.split_once("0x").unwrap().1;
            let digits = digits.split(|letter: char| !letter.is_ascii_hexdigit()).next().unwrap();
            u32::from_str_radix(digits, 16).unwrap()
        });
        let expected = json!({"kind": "failed_command", "syndrome": syndrome});
        let found = decode(line);
        assert_findings(&found, std::slice::from_ref(&expected), line);
        let has_reported_cause = line.starts_with('|') && syndrome.is_some_and(|code| code != 0);
        let cause = found[0]["causes"][0].as_str().unwrap();
        assert_eq!(cause.starts_with("reported"), has_reported_cause, "{line}: {cause}");
        if let Some(logged) = line.split('`').nth(1).filter(|text| text.contains("op_mod")) {
            let ours = found[0]["summary"].as_str().unwrap();
            assert!(logged.replace("erred", "failed").starts_with(ours), "{logged}: {ours}");
            for log in disguises(logged) {
                assert_findings(&decode(&log), &[json!({ "summary": ours })], &log);
            }
        }
        all.push(expected);
    }
    assert_findings(&decode(failures), &all, failures);
}

#[test]
#[ignore = "needs CXPMD_REFERENCE_DATA"]
fn every_real_health_buffer_is_explained() {
    let file = reference::text("silicon/command-failures.md");
    let table = file.split("## Health").nth(1).unwrap().lines().filter(|row| row.starts_with("| "));
    let rows: Vec<Vec<_>> = table.map(|row| row.split('|').map(str::trim).collect()).collect();
    for column in 2..7 {
        let log: String = rows.iter().map(|row| format!("{} {}\n", row[1], row[column])).collect();
        let cell = |name| rows.iter().find(|row| row[1] == name).unwrap()[column];
        let (code, words) =
            cell("synd").split_once(' ').unwrap_or(("0xff", "PCI function is gone"));
        let syndrome = u8::from_str_radix(&code[2..], 16).unwrap();
        let found = decode(&log);
        assert_findings(
            &found[..1],
            &[json!({"syndrome": syndrome, "firmware": cell("fw_ver")})],
            &log,
        );
        assert!(found[0]["summary"].as_str().unwrap().contains(words), "{found:?}");
    }
}
