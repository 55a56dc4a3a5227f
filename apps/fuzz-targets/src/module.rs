//! A module's EEPROM, whose bytes are whatever its maker wrote.

use std::sync::LazyLock;

use cxpmd::ModuleEeprom;
use cxpmd_apps::tool;
use cxpmd_testkit::tape::Tape;
use serde_json::Value;

const KINDS: [&str; 6] =
    ["sfp28", "sfp28-copper", "qsfp28", "qsfp28-copper", "qsfp112", "qsfp112-copper"];
const PIECE_LEN: usize = 128;
/// Where an SFP module says how it is calibrated, and a value that asks for floating point.
const EXTERNALLY_CALIBRATED: (usize, u8) = (92, 0x58);

static SAMPLES: LazyLock<[Vec<u8>; KINDS.len()]> = LazyLock::new(|| {
    KINDS.map(|kind| {
        let device = cxpmd::open(&format!("emu,max_qp=1,module={kind}")).unwrap();
        device.module_eeprom().unwrap().unwrap().as_bytes().into()
    })
});

/// Decodes a damaged EEPROM. Each field must stay on its own line of printable ASCII, and each
/// reading must be a number.
pub fn eeprom(tape: &mut Tape) -> bool {
    let mut bytes = tape.pick(&*SAMPLES).clone();
    if tape.one_in(4) {
        bytes[EXTERNALLY_CALIBRATED.0] = EXTERNALLY_CALIBRATED.1;
    }
    for _ in 0..tape.below(64) {
        tape.overwrite(&mut bytes);
    }
    match tape.below(4) {
        0 => tape.damage(&mut bytes),
        1 => bytes.resize(tape.below(7) * PIECE_LEN, tape.byte()),
        _ => {}
    }
    let Ok(eeprom) = ModuleEeprom::from_bytes(&bytes) else { return false };
    assert!(bytes.starts_with(eeprom.as_bytes()) && bytes.len() <= ModuleEeprom::MAX_LEN);
    assert_eq!(Vec::from_iter(eeprom.pages().flat_map(|page| page.1.to_vec())), eeprom.as_bytes());

    let module = eeprom.decode();
    let of_lanes = module.lanes.iter().flat_map(|it| [it.rx_power, it.tx_power, it.tx_bias]);
    let mut readings = of_lanes.chain([module.temperature, module.voltage]).flatten();
    assert!(readings.all(|it| it.value.is_finite() && it.dbm().is_none_or(f64::is_finite)));
    for line in tool::render_module(&module, false).split_terminator('\n') {
        assert!(line.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{line:?}");
        assert_eq!(line.find(": "), Some(20), "{line:?}");
    }
    let json: Value = serde_json::from_str(&tool::render_module(&module, true)).unwrap();
    assert_eq!(json["vendor"].as_str(), module.vendor.as_deref());
    true
}
