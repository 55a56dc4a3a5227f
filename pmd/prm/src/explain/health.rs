//! The health buffer's syndromes.

use super::Explanation;
use crate::HealthSyndrome;

/// The message for a health counter that has stopped advancing.
pub const STALLED: &str = "the firmware's health counter has stopped";
/// The cure for firmware that a function's reset does not bring back.
pub const RESET_FIRMWARE: &str = "reset the whole card with `mlxfwreset -d ADDRESS reset`, which \
    interrupts its other functions too, or reboot the host";

/// A health syndrome in words, with its likely cause.
pub fn health(syndrome: HealthSyndrome) -> Explanation {
    const FIRMWARE: &str =
        "the firmware has crashed; update it, and give NVIDIA the ext_synd and assert values";
    const HARDWARE: &str = "the card may be faulty, badly seated or short of power";
    const PAGES: &str =
        "the card could not use host pages that it was lent; look for IOMMU faults or PCIe errors";
    const EVENTS: &str = "an event queue was not read in time, or was destroyed while in use";
    let (words, cause) = match syndrome {
        HealthSyndrome::FW_INTERNAL_ERR => ("firmware internal error", FIRMWARE),
        HealthSyndrome::DEAD_IRISC => ("irisc not responding", FIRMWARE),
        HealthSyndrome::HW_FATAL_ERR => ("unrecoverable hardware error", HARDWARE),
        HealthSyndrome::FW_CRC_ERR => ("firmware CRC error", "the firmware's image is damaged"),
        HealthSyndrome::ICM_FETCH_PCI_ERR => ("ICM fetch PCI error", PAGES),
        HealthSyndrome::ICM_PAGE_ERR => ("ICM page error", PAGES),
        HealthSyndrome::ICM_PCI_POISONED_ERR => ("ICM fetch PCI data poisoned error", PAGES),
        HealthSyndrome::ASYNCHRONOUS_EQ_BUF_OVERRUN => ("async EQ buffer overrun", EVENTS),
        HealthSyndrome::EQ_IN_ERR => ("EQ error", EVENTS),
        HealthSyndrome::EQ_INV => ("invalid EQ referenced", EVENTS),
        HealthSyndrome::FFSER_ERR => ("FFSER error", HARDWARE),
        HealthSyndrome::HIGH_TEMP_ERR => ("high temperature", "the card needs more airflow"),
        HealthSyndrome(u8::MAX) => (
            "the PCI function is gone",
            "it reads as all ones, as after removal, a reset or a PCIe error",
        ),
        _ => ("unrecognised error", FIRMWARE),
    };
    Explanation { summary: format!("{words} (synd {:#x})", syndrome.0), causes: vec![cause] }
}
