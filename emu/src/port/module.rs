//! The modules that can be plugged in, and their memory. Offsets are those of SFF-8472, SFF-8636
//! and CMIS. The values are made up, and differ from lane to lane so that a mix-up shows.

use std::collections::BTreeMap;
use std::ops::Range;

use cxpmd_prm::{I2C_ADDR_HIGH, I2C_ADDR_LOW};

const HALF: usize = 128;
const VENDOR: &str = "CXPMD";
/// Locally administered, so that it is nobody's.
const OUI: [u8; 3] = [0x02, 0xc5, 0x00];
const REVISION: &str = "A1";
const SERIAL_NUMBER: &str = "MODEL0000042";
const DATE_CODE: &str = "260131";

/// 41.5 °C and 3.2951 V.
const TEMPERATURE: u16 = 41 * 256 + 128;
const VOLTAGE: u16 = 32_951;
/// Lanes 1 to 4, in steps of 0.1 µW and of 2 µA.
const RX_POWER: [u16; 4] = [7943, 7586, 7244, 6918];
const TX_POWER: [u16; 4] = [8913, 9120, 9333, 9550];
const TX_BIAS: [u16; 4] = [3500, 3550, 3600, 3650];
/// The high and low alarms, then the high and low warnings.
const TEMPERATURE_LIMITS: [u16; 4] = [80 * 256, (-10i16 * 256).cast_unsigned(), 70 * 256, 0];
const VOLTAGE_LIMITS: [u16; 4] = [36_300, 29_700, 34_650, 31_350];
const RX_POWER_LIMITS: [u16; 4] = [34_674, 468, 17_378, 933];
const TX_POWER_LIMITS: [u16; 4] = [31_623, 724, 15_849, 1445];
const TX_BIAS_LIMITS: [u16; 4] = [6000, 1000, 5500, 1500];
const WAVELENGTH_NM: u16 = 850;
const CABLE_METRES: u8 = 2;
const CONNECTOR_LC: u8 = 0x07;
const CONNECTOR_MPO: u8 = 0x0c;
const CONNECTOR_PIGTAIL: u8 = 0x21;
const CONNECTOR_NOT_SEPARABLE: u8 = 0x23;
const PASSIVE_COPPER: u8 = 0x0a;

/// A module that the model can have in its cage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModuleKind {
    /// An optical SFP28, which follows SFF-8472.
    Sfp28,
    /// A passive copper cable with SFP28 plugs.
    Sfp28Copper,
    /// An optical QSFP28, which follows SFF-8636.
    Qsfp28,
    /// A passive copper cable with QSFP28 plugs.
    Qsfp28Copper,
    /// An optical QSFP112, which follows CMIS.
    Qsfp112,
    /// A passive copper cable with QSFP112 plugs.
    Qsfp112Copper,
}

impl ModuleKind {
    pub(crate) const NAMES: [(&str, Self); 6] = [
        ("sfp28", Self::Sfp28),
        ("sfp28-copper", Self::Sfp28Copper),
        ("qsfp28", Self::Qsfp28),
        ("qsfp28-copper", Self::Qsfp28Copper),
        ("qsfp112", Self::Qsfp112),
        ("qsfp112-copper", Self::Qsfp112Copper),
    ];

    /// The optics for a port of this speed.
    pub(crate) fn for_speed(mbps: u32) -> Self {
        match mbps {
            ..=25_000 => Self::Sfp28,
            25_001..=100_000 => Self::Qsfp28,
            _ => Self::Qsfp112,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Module {
    /// By I2C address and page. Only page 0 uses its lower half, which all pages share.
    pages: BTreeMap<(u8, u8), [u8; 2 * HALF]>,
    /// A flat memory ignores the page number.
    is_flat: bool,
}

/// A page that is being filled in.
struct Page<'a>(&'a mut [u8]);

impl Page<'_> {
    fn bytes(&mut self, at: usize, bytes: &[u8]) -> &mut Self {
        self.0[at..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    fn words(&mut self, at: usize, words: &[u16]) -> &mut Self {
        self.bytes(at, &Vec::from_iter(words.iter().flat_map(|word| word.to_be_bytes())))
    }

    fn text(&mut self, place: Range<usize>, text: &str) -> &mut Self {
        self.bytes(place.start, format!("{text:0$}", place.len()).as_bytes())
    }

    /// Puts the sum of these bytes after them.
    fn sum(&mut self, of: Range<usize>) -> &mut Self {
        self.0[of.end] = self.0[of.clone()].iter().fold(0, |sum, &byte| sum.wrapping_add(byte));
        self
    }
}

impl Module {
    pub fn new(kind: ModuleKind) -> Self {
        use ModuleKind::*;
        let is_copper = matches!(kind, Sfp28Copper | Qsfp28Copper | Qsfp112Copper);
        let is_flat = is_copper || kind == Sfp28;
        let mut module = Self { pages: BTreeMap::new(), is_flat };
        match kind {
            Sfp28 | Sfp28Copper => module.fill_sff8472(is_copper),
            Qsfp28 | Qsfp28Copper => module.fill_sff8636(is_copper),
            Qsfp112 | Qsfp112Copper => module.fill_cmis(is_copper),
        }
        module
    }

    /// `None` if nothing answers at `address`. A page that it lacks reads as zeros.
    pub fn read(&self, address: u8, page: u8, offset: u8) -> Option<u8> {
        self.pages.get(&(address, 0))?;
        let bytes = self.pages.get(&(address, self.select(page, offset)));
        Some(bytes.map_or(0, |bytes| bytes[usize::from(offset)]))
    }

    /// What does not fit in the page is left out.
    pub fn write(&mut self, address: u8, page: u8, offset: u8, bytes: &[u8]) {
        for (offset, &byte) in (offset..=u8::MAX).zip(bytes) {
            self.page(address, self.select(page, offset)).bytes(offset.into(), &[byte]);
        }
    }

    fn select(&self, page: u8, offset: u8) -> u8 {
        if self.is_flat || usize::from(offset) < HALF { 0 } else { page }
    }

    fn page(&mut self, address: u8, page: u8) -> Page<'_> {
        Page(self.pages.entry((address, page)).or_insert([0; 2 * HALF]))
    }

    fn fill_sff8472(&mut self, is_copper: bool) {
        let mut page = self.page(I2C_ADDR_LOW, 0);
        if is_copper {
            page.bytes(2, &[CONNECTOR_PIGTAIL]).text(40..56, "SFP28-CR");
            // A passive cable, its length, 25GBASE-CR, and its compliance.
            page.bytes(8, &[0x04]).bytes(18, &[CABLE_METRES]).bytes(36, &[0x0b]).bytes(60, &[1]);
        } else {
            page.bytes(2, &[CONNECTOR_LC]).text(40..56, "SFP28-SR").words(60, &[WAVELENGTH_NM]);
            // 25GBASE-SR; calibrated diagnostics of average power, with alarms.
            page.bytes(36, &[0x02]).bytes(92, &[0x68, 0x80, 0x08]);
        }
        // An SFP with this memory, at 25.75 GBd.
        page.bytes(0, &[0x03, 0x04]).bytes(12, &[0xff]).bytes(66, &[103]);
        page.text(20..36, VENDOR).bytes(37, &OUI).text(56..60, REVISION);
        page.text(68..84, SERIAL_NUMBER).text(84..92, DATE_CODE).sum(0..63).sum(64..95);
        if !is_copper {
            let limits = [
                TEMPERATURE_LIMITS,
                VOLTAGE_LIMITS,
                TX_BIAS_LIMITS,
                TX_POWER_LIMITS,
                RX_POWER_LIMITS,
            ];
            let readings = [TEMPERATURE, VOLTAGE, TX_BIAS[0], TX_POWER[0], RX_POWER[0]];
            self.page(I2C_ADDR_HIGH, 0)
                .words(0, limits.as_flattened())
                .sum(0..95)
                .words(96, &readings);
        }
    }

    fn fill_sff8636(&mut self, is_copper: bool) {
        let mut page = self.page(I2C_ADDR_LOW, 0);
        if is_copper {
            page.bytes(130, &[CONNECTOR_NOT_SEPARABLE]).text(168..184, "QSFP28-CR4");
            // A flat memory, the cable, its attenuation, and 100GBASE-CR4.
            page.bytes(2, &[0x04]).bytes(146, &[CABLE_METRES, PASSIVE_COPPER << 4]);
            page.bytes(186, &[4, 6, 8, 12]).bytes(192, &[0x0b]);
        } else {
            page.bytes(130, &[CONNECTOR_MPO]).text(168..184, "QSFP28-SR4");
            page.words(22, &[TEMPERATURE]).words(26, &[VOLTAGE]);
            page.words(34, [RX_POWER, TX_BIAS, TX_POWER].as_flattened());
            // Its reach on OM4, 100GBASE-SR4, and all four kinds of monitor.
            page.bytes(146, &[50]).bytes(192, &[0x02]).bytes(220, &[0x3c]);
            page.words(186, &[WAVELENGTH_NM * 20]);
        }
        // A QSFP28 of revision 2.10, with an extended compliance code.
        page.bytes(0, &[0x11, 0x08]).bytes(128, &[0x11]).bytes(131, &[0x80]);
        page.text(148..164, VENDOR).bytes(165, &OUI).text(184..186, REVISION);
        page.text(196..212, SERIAL_NUMBER).text(212..220, DATE_CODE).sum(128..191).sum(192..223);
        if !is_copper {
            let mut page = self.page(I2C_ADDR_LOW, 3);
            page.words(128, &TEMPERATURE_LIMITS).words(144, &VOLTAGE_LIMITS);
            page.words(176, [RX_POWER_LIMITS, TX_BIAS_LIMITS, TX_POWER_LIMITS].as_flattened());
        }
    }

    fn fill_cmis(&mut self, is_copper: bool) {
        let mut page = self.page(I2C_ADDR_LOW, 0);
        if is_copper {
            // A flat memory, passive copper, and a length in metres.
            page.bytes(2, &[0x80]).bytes(85, &[3]).bytes(212, &[PASSIVE_COPPER]);
            page.bytes(202, &[0x40 | CABLE_METRES, CONNECTOR_NOT_SEPARABLE]);
            page.text(148..164, "QSFP112-CR4");
        } else {
            // Multimode fibre.
            page.bytes(85, &[1]).bytes(203, &[CONNECTOR_MPO]).words(14, &[TEMPERATURE, VOLTAGE]);
            page.text(148..164, "QSFP112-SR4");
        }
        // A QSFP with CMIS 5.0, which is ready and lacks lanes 5 to 8.
        page.bytes(0, &[0x1e, 0x50]).bytes(3, &[0x07]).bytes(128, &[0x1e]).bytes(210, &[0xf0]);
        page.text(129..145, VENDOR).bytes(145, &OUI).text(164..166, REVISION);
        page.text(166..182, SERIAL_NUMBER).text(182..190, DATE_CODE).text(190..200, "");
        page.sum(128..222);
        if is_copper {
            return;
        }
        // It monitors temperature and voltage, and each lane's bias and both powers.
        let mut page = self.page(I2C_ADDR_LOW, 1);
        page.words(138, &[WAVELENGTH_NM * 20]).bytes(151, &[0x10]).bytes(159, &[0x03, 0x07]);
        page.sum(130..255);
        let mut page = self.page(I2C_ADDR_LOW, 2);
        page.words(128, &TEMPERATURE_LIMITS).words(136, &VOLTAGE_LIMITS);
        page.words(176, [TX_POWER_LIMITS, TX_BIAS_LIMITS, RX_POWER_LIMITS].as_flattened());
        page.sum(128..255);
        self.page(I2C_ADDR_LOW, 0x11)
            .words(154, &TX_POWER)
            .words(170, &TX_BIAS)
            .words(186, &RX_POWER);
    }
}
