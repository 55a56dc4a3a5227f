//! `cx-tool module`, and the notices that every program gives of the module and the slot.

use serde_json::{Value, json};

use crate::support::{Run, run};

fn on(command: &str, options: &str) -> Run {
    let line = format!("{command} -d emu,max_qp=1,{options}");
    run(&line.split(' ').collect::<Vec<_>>(), b"")
}

fn object(run: Run) -> Value {
    assert_eq!(run.status, Some(0), "{}", run.notices);
    serde_json::from_str(&run.out).unwrap()
}

#[test]
fn optics_and_a_cable_are_described() {
    let optics = "\
Identifier          : 0x03 (SFP)
Standard            : SFF-8472
Medium              : optical
Vendor name         : CXPMD
Vendor OUI          : 02:c5:00
Vendor PN           : SFP28-SR
Vendor rev          : A1
Vendor SN           : MODEL0000042
Date code           : 260131
Laser wavelength    : 850 nm
Module temperature  : 41.50 C
Module voltage      : 3.2951 V
Rx power (lane 1)   : 0.7943 mW / -1.00 dBm
Tx power (lane 1)   : 0.8913 mW / -0.50 dBm
Tx bias (lane 1)    : 7.000 mA
";
    assert_eq!(on("module", "module=sfp28").out, optics);
    let cable = on("module", "module=qsfp28-copper").out;
    assert!(cable.ends_with("Cable length        : 2 m\nDiagnostics         : none\n"), "{cable}");

    let json = object(on("module --json", ""));
    let lane = json!({
        "lane": 4, "rx_power_mw": 0.6918, "rx_power_dbm": -1.6, "tx_power_mw": 0.955,
        "tx_power_dbm": -0.2, "tx_bias_ma": 7.3,
    });
    assert_eq!((&json["lanes"][3], &json["temperature_c"]), (&lane, &json!(41.5)));
    assert_eq!((&json["present"], &json["part_number"]), (&json!(true), &json!("QSFP28-SR4")));
}

#[test]
fn raw_pages_are_printed_and_a_stored_copy_is_decoded() {
    let page = on("module --page 0 --i2c 0x51", "module=sfp28").out;
    let row = "00000060: 29 80 80 B7 0D AC 22 D1 1F 07 00 00 00 00 00 00 | ).....\".........\n";
    assert!(page.starts_with("I2C address 0x51, page 0x00") && page.contains(row), "{page}");

    let pages = object(on("module --hex --json", "module=qsfp112"))["pages"].take();
    let pages = pages.as_array().unwrap();
    assert_eq!(Vec::from_iter(pages.iter().map(|it| it["page"].clone())), [0, 0, 1, 2, 0x11]);
    let hex: String = pages.iter().map(|page| page["hex"].as_str().unwrap()).collect();
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    let bytes: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect();
    let stored = |bytes: &[u8]| run(&["module", "--file", "/dev/stdin"], bytes);
    assert_eq!(stored(&bytes).out, on("module", "module=qsfp112").out);
    for (bad, why) in [(&bytes[..100], "not 100"), (&[0; 5000], "at most 640 bytes")] {
        let run = stored(bad);
        assert!(run.status == Some(2) && run.notices.contains(why), "{}", run.notices);
    }
}

#[test]
fn an_empty_cage_a_stuck_bus_and_a_vf_are_each_named() {
    assert_eq!(object(on("module --json", "module=none")), json!({ "present": false }));
    for (options, why) in [
        ("module_fault=bus_stuck", "cannot read the module: its I2C bus gave an error"),
        ("profile=vf", "the module belongs to the physical port, and emu is a VF; use its PF"),
    ] {
        let run = on("module", options);
        assert!(run.status != Some(0) && run.notices.contains(why), "{}", run.notices);
    }
}

#[test]
fn info_warns_of_a_slow_slot_a_bad_cable_and_too_little_power() {
    let sound = on("info --json", "");
    assert!(!sound.notices.contains("emu: "), "{}", sound.notices);
    assert_eq!(object(sound)["pcie"]["is_limited"], false);

    let run = on("info --json", "pcie=3x8,module_fault=bad_cable,slot_power=25");
    for notice in [
        "emu: the PCIe link trained at 63.008 Gb/s (8 GT/s x8), below the card's 252.048 Gb/s",
        "emu: module 1: cable error: bad or shorted cable",
        "emu: the PCIe slot gives insufficient power (25 W)",
    ] {
        assert!(run.notices.contains(notice), "{}", run.notices);
    }
    let pcie = json!({
        "is_limited": true, "limiting_bridge": null,
        "available": { "gt_per_s": 8.0, "width": 8, "mbps": 63_008 },
        "capable": { "gt_per_s": 16.0, "width": 16, "mbps": 252_048 },
    });
    assert_eq!(object(run)["pcie"], pcie);
}
