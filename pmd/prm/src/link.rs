//! Link modes and forward error correction (FEC).

use crate::Bits;

layouts! {
    /// The port's FEC. Each field is a mask of [`FecMode`]s, and an `ADMIN` of 0 means automatic.
    pplm_reg[0x280] {
        LOCAL_PORT: Bits(0x8, 8),
        FEC_MODE_ACTIVE: Bits(0x68, 24),
        FEC_OVERRIDE_CAP_56G: Bits(0x8c, 4),
        FEC_OVERRIDE_CAP_100G: Bits(0x90, 4),
        FEC_OVERRIDE_CAP_50G: Bits(0x94, 4),
        FEC_OVERRIDE_CAP_25G: Bits(0x98, 4),
        FEC_OVERRIDE_CAP_10G_40G: Bits(0x9c, 4),
        FEC_OVERRIDE_ADMIN_56G: Bits(0xac, 4),
        FEC_OVERRIDE_ADMIN_100G: Bits(0xb0, 4),
        FEC_OVERRIDE_ADMIN_50G: Bits(0xb4, 4),
        FEC_OVERRIDE_ADMIN_25G: Bits(0xb8, 4),
        FEC_OVERRIDE_ADMIN_10G_40G: Bits(0xbc, 4),
        FEC_OVERRIDE_CAP_400G_8X: Bits(0xc0, 16),
        FEC_OVERRIDE_CAP_200G_4X: Bits(0xd0, 16),
        FEC_OVERRIDE_CAP_100G_2X: Bits(0xe0, 16),
        FEC_OVERRIDE_CAP_50G_1X: Bits(0xf0, 16),
        FEC_OVERRIDE_ADMIN_400G_8X: Bits(0x100, 16),
        FEC_OVERRIDE_ADMIN_200G_4X: Bits(0x110, 16),
        FEC_OVERRIDE_ADMIN_100G_2X: Bits(0x120, 16),
        FEC_OVERRIDE_ADMIN_50G_1X: Bits(0x130, 16),
        FEC_OVERRIDE_CAP_800G_8X: Bits(0x140, 16),
        FEC_OVERRIDE_CAP_400G_4X: Bits(0x150, 16),
        FEC_OVERRIDE_CAP_200G_2X: Bits(0x160, 16),
        FEC_OVERRIDE_CAP_100G_1X: Bits(0x170, 16),
        FEC_OVERRIDE_ADMIN_800G_8X: Bits(0x220, 16),
        FEC_OVERRIDE_ADMIN_400G_4X: Bits(0x230, 16),
        FEC_OVERRIDE_ADMIN_200G_2X: Bits(0x240, 16),
        FEC_OVERRIDE_ADMIN_100G_1X: Bits(0x250, 16),
    }

    /// The same register on firmware that has lanes of 200 Gbit/s, where it is longer.
    pplm_200g_reg[0x3c0] {
        FEC_OVERRIDE_CAP_1600G_8X: Bits(0x2c0, 16),
        FEC_OVERRIDE_CAP_800G_4X: Bits(0x2d0, 16),
        FEC_OVERRIDE_CAP_400G_2X: Bits(0x2e0, 16),
        FEC_OVERRIDE_CAP_200G_1X: Bits(0x2f0, 16),
        FEC_OVERRIDE_ADMIN_1600G_8X: Bits(0x300, 16),
        FEC_OVERRIDE_ADMIN_800G_4X: Bits(0x310, 16),
        FEC_OVERRIDE_ADMIN_400G_2X: Bits(0x320, 16),
        FEC_OVERRIDE_ADMIN_200G_1X: Bits(0x330, 16),
    }

    /// A bit for each optional feature of the port's registers.
    pcam_enhanced_features[0x80] {
        FEC_200G_PER_LANE_IN_PPLM: Bits(0x1d, 1),
        FEC_100G_PER_LANE_IN_PPLM: Bits(0x48, 1),
        FEC_50G_PER_LANE_IN_PPLM: Bits(0x68, 1),
        PTYS_EXTENDED_ETHERNET: Bits(0x72, 1),
    }
}

codes! {
    /// A kind of FEC, as the number of its bit in a field of `PPLM`.
    FecMode(u8) {
        NOFEC = 0,
        FIRECODE = 1,
        RS_528_514 = 2,
        RS_544_514_INTERLEAVED_QUAD = 4,
        RS_544_514 = 7,
        LLRS_272_257_1 = 9,
    }

    /// The `proto_mask` of `PTYS`.
    PortProtocol(u8) {
        EN = 4,
    }

    /// The `an_status` of `PTYS`.
    AnStatus(u8) {
        UNAVAILABLE = 0,
        COMPLETE = 1,
        FAILED = 2,
    }
}

impl FecMode {
    /// Its bit in a field of `PPLM`.
    pub const fn mask(self) -> u64 {
        1 << self.0
    }
}

/// A speed over a number of lanes, which several link modes may share.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// The speed in Mbit/s.
    pub mbps: u32,
    /// The lanes that carry it.
    pub lanes: u32,
    /// Its bits in the `eth_proto_*` and in the `ext_eth_proto_*` fields of `PTYS`.
    modes: [u32; 2],
    /// The fields of `PPLM` for the FEC that it offers and for the one that is asked for.
    pub fec: Option<[Bits; 2]>,
}

impl Rate {
    const fn new(mbps: u32, lanes: u32, legacy: &[u32], extended: &[u32]) -> Self {
        Self { mbps, lanes, modes: [mask(legacy), mask(extended)], fec: None }
    }

    const fn with_fec(self, capability: Bits, admin: Bits) -> Self {
        Self { fec: Some([capability, admin]), ..self }
    }

    /// The feature that says whether `PPLM` has its fields, unless it always has.
    pub fn fec_feature(&self) -> Option<Bits> {
        match self.mbps / self.lanes {
            50_000 => Some(pcam_enhanced_features::FEC_50G_PER_LANE_IN_PPLM),
            100_000 => Some(pcam_enhanced_features::FEC_100G_PER_LANE_IN_PPLM),
            200_000 => Some(pcam_enhanced_features::FEC_200G_PER_LANE_IN_PPLM),
            _ => None,
        }
    }

    /// The Reed-Solomon code that goes with the speed of its lanes.
    pub fn reed_solomon(&self) -> FecMode {
        match self.mbps / self.lanes {
            200_000 => FecMode::RS_544_514_INTERLEAVED_QUAD,
            50_000 | 100_000 => FecMode::RS_544_514,
            _ => FecMode::RS_528_514,
        }
    }
}

const fn mask(bits: &[u32]) -> u32 {
    match bits {
        [] => 0,
        [first, rest @ ..] => 1 << *first | mask(rest),
    }
}

/// Every rate, the slowest first.
#[rustfmt::skip]
pub static RATES: [Rate; 22] = {
    use {pplm_200g_reg::*, pplm_reg::*};
    [
        Rate::new(100, 1, &[24], &[0]),
        Rate::new(1000, 1, &[0, 1, 25], &[1]),
        Rate::new(5000, 1, &[], &[3]),
        Rate::new(10_000, 1, &[2, 3, 4, 12, 13, 14, 26], &[4])
            .with_fec(FEC_OVERRIDE_CAP_10G_40G, FEC_OVERRIDE_ADMIN_10G_40G),
        Rate::new(20_000, 2, &[5], &[]),
        Rate::new(25_000, 1, &[27, 28, 29], &[6]).with_fec(FEC_OVERRIDE_CAP_25G, FEC_OVERRIDE_ADMIN_25G),
        Rate::new(40_000, 4, &[6, 7, 15, 16], &[5])
            .with_fec(FEC_OVERRIDE_CAP_10G_40G, FEC_OVERRIDE_ADMIN_10G_40G),
        Rate::new(50_000, 1, &[], &[8]).with_fec(FEC_OVERRIDE_CAP_50G_1X, FEC_OVERRIDE_ADMIN_50G_1X),
        Rate::new(50_000, 2, &[18, 30, 31], &[7]).with_fec(FEC_OVERRIDE_CAP_50G, FEC_OVERRIDE_ADMIN_50G),
        Rate::new(56_000, 4, &[8], &[]).with_fec(FEC_OVERRIDE_CAP_56G, FEC_OVERRIDE_ADMIN_56G),
        Rate::new(100_000, 1, &[], &[11]).with_fec(FEC_OVERRIDE_CAP_100G_1X, FEC_OVERRIDE_ADMIN_100G_1X),
        Rate::new(100_000, 2, &[], &[10]).with_fec(FEC_OVERRIDE_CAP_100G_2X, FEC_OVERRIDE_ADMIN_100G_2X),
        Rate::new(100_000, 4, &[20, 21, 22, 23], &[9]).with_fec(FEC_OVERRIDE_CAP_100G, FEC_OVERRIDE_ADMIN_100G),
        Rate::new(200_000, 1, &[], &[14]).with_fec(FEC_OVERRIDE_CAP_200G_1X, FEC_OVERRIDE_ADMIN_200G_1X),
        Rate::new(200_000, 2, &[], &[13]).with_fec(FEC_OVERRIDE_CAP_200G_2X, FEC_OVERRIDE_ADMIN_200G_2X),
        Rate::new(200_000, 4, &[], &[12]).with_fec(FEC_OVERRIDE_CAP_200G_4X, FEC_OVERRIDE_ADMIN_200G_4X),
        Rate::new(400_000, 2, &[], &[17]).with_fec(FEC_OVERRIDE_CAP_400G_2X, FEC_OVERRIDE_ADMIN_400G_2X),
        Rate::new(400_000, 4, &[], &[16]).with_fec(FEC_OVERRIDE_CAP_400G_4X, FEC_OVERRIDE_ADMIN_400G_4X),
        Rate::new(400_000, 8, &[], &[15]).with_fec(FEC_OVERRIDE_CAP_400G_8X, FEC_OVERRIDE_ADMIN_400G_8X),
        Rate::new(800_000, 4, &[], &[20]).with_fec(FEC_OVERRIDE_CAP_800G_4X, FEC_OVERRIDE_ADMIN_800G_4X),
        Rate::new(800_000, 8, &[], &[19]).with_fec(FEC_OVERRIDE_CAP_800G_8X, FEC_OVERRIDE_ADMIN_800G_8X),
        Rate::new(1_600_000, 8, &[], &[23]).with_fec(FEC_OVERRIDE_CAP_1600G_8X, FEC_OVERRIDE_ADMIN_1600G_8X),
    ]
};

/// A set of link modes, as a field of `PTYS` holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkModes {
    /// Whether it is an `ext_eth_proto_*` field, whose bits mean other modes than the legacy ones.
    pub is_extended: bool,
    /// A bit for each mode.
    pub mask: u32,
}

impl LinkModes {
    /// The rates of its modes, the slowest first.
    pub fn rates(self) -> impl DoubleEndedIterator<Item = &'static Rate> {
        RATES.iter().filter(move |rate| self.mask & rate.modes[usize::from(self.is_extended)] != 0)
    }

    /// Those of its modes that have a `wanted` rate.
    pub fn only(self, wanted: impl Fn(&Rate) -> bool) -> Self {
        let rates = RATES.iter().filter(|rate| wanted(rate));
        let all = rates.fold(0, |all, rate| all | rate.modes[usize::from(self.is_extended)]);
        Self { mask: self.mask & all, ..self }
    }
}
