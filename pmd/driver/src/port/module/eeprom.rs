//! A copy of a module's memory, and which pages it is made of.

use std::fmt;

use cxpmd_prm::{I2C_ADDR_HIGH, I2C_ADDR_LOW};

use super::description::{self, Module, ModuleStandard};
use super::{cmis, sff8472, sff8636};
use crate::error::{Error, Result};

/// A module shows 256 bytes at a time: a lower half that stays, and an upper one that is paged.
pub(super) const HALF: usize = 128;

/// A place in a module's memory.
#[doc(alias = "ethtool_module_eeprom")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModulePage {
    /// 0x50, or 0x51 for an SFP module's diagnostics. The standards write these as A0h and A2h.
    pub i2c_address: u8,
    /// The page that is seen from offset 128 on.
    pub page: u8,
    /// The first byte.
    pub offset: u8,
}

impl ModulePage {
    pub(super) const LOWER: Self = Self::new(I2C_ADDR_LOW, 0, 0);

    /// The place at `offset` of a page.
    pub const fn new(i2c_address: u8, page: u8, offset: u8) -> Self {
        Self { i2c_address, page, offset }
    }

    const fn upper(page: u8) -> Self {
        Self::new(I2C_ADDR_LOW, page, HALF as u8)
    }
}

impl fmt::Display for ModulePage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "I2C address {:#04x}, page {:#04x}, offset {}",
            self.i2c_address, self.page, self.offset
        )
    }
}

/// The halves to read of the module whose lower memory this is, and how many of them name it.
pub(super) fn layout(lower: &[u8]) -> (&'static [ModulePage], usize) {
    use ModulePage as Page;
    const SFF_8472: &[Page] = &[
        Page::LOWER,
        Page::upper(0),
        Page::new(I2C_ADDR_HIGH, 0, 0),
        Page::new(I2C_ADDR_HIGH, 0, HALF as u8),
    ];
    const SFF_8636: &[Page] =
        &[Page::LOWER, Page::upper(0), Page::upper(1), Page::upper(2), Page::upper(3)];
    const CMIS: &[Page] =
        &[Page::LOWER, Page::upper(0), Page::upper(1), Page::upper(2), Page::upper(0x11)];
    let (all, is_paged, needed) = match description::kind(lower[0]).1 {
        Some(ModuleStandard::Sff8472) => (SFF_8472, sff8472::has_diagnostics(lower), 1),
        Some(ModuleStandard::Sff8636) => (SFF_8636, sff8636::is_paged(lower), 2),
        Some(ModuleStandard::Cmis) => (CMIS, cmis::is_paged(lower), 2),
        None => (CMIS, false, 1),
    };
    (if is_paged { all } else { &all[..2] }, needed)
}

/// Whether the module may lack a page and still have those after it. Nothing is decoded from one.
pub(super) fn is_optional(lower: &[u8], page: ModulePage) -> bool {
    description::kind(lower[0]).1 == Some(ModuleStandard::Sff8636) && matches!(page.page, 1 | 2)
}

/// A module's memory at one moment, in pieces of 128 bytes.
///
/// | Standard | Pieces |
/// |---|---|
/// | SFF-8472 | Two at 0x50, and with diagnostics two at 0x51 |
/// | SFF-8636 | The lower memory and page 0; unless the memory is flat, pages 1 and 2 (zeros if it lacks them) and 3 |
/// | CMIS | The lower memory and page 0; unless the memory is flat, pages 1, 2 and 0x11 |
///
/// The first two are laid out as `ethtool -m INTERFACE raw on` writes them.
#[doc(alias = "rte_dev_eeprom_info")]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModuleEeprom(Vec<u8>);

impl ModuleEeprom {
    /// The most bytes that one has.
    pub const MAX_LEN: usize = 5 * HALF;

    /// Takes a copy that was stored. Pieces that the module does not have are left out.
    ///
    /// # Errors
    ///
    /// If it is not whole pieces, is longer than [`Self::MAX_LEN`], or lacks the vendor's page.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let len = bytes.len();
        if len == 0 || len > Self::MAX_LEN || !len.is_multiple_of(HALF) {
            let most = Self::MAX_LEN;
            return Err(Error::Config(format!(
                "a module's EEPROM is a multiple of {HALF} bytes, from {HALF} to {most}, not {len}"
            )));
        }
        let (pages, needed) = layout(bytes);
        if len < needed * HALF {
            let (kind, least) = (description::kind(bytes[0]).0, needed * HALF);
            let why =
                format!("the EEPROM of a {kind} module has at least {least} bytes, not {len}");
            return Err(Error::Config(why));
        }
        Ok(Self(bytes[..len.min(pages.len() * HALF)].into()))
    }

    /// All its pieces, one after the other.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Each piece, with its place in the module.
    pub fn pages(&self) -> impl Iterator<Item = (ModulePage, &[u8])> {
        layout(&self.0).0.iter().copied().zip(self.0.chunks(HALF))
    }

    /// What it says.
    pub fn decode(&self) -> Module {
        let mut module = Module::of_kind(self.0[0]);
        match module.standard {
            Some(ModuleStandard::Sff8472) => sff8472::decode(self, &mut module),
            Some(ModuleStandard::Sff8636) => sff8636::decode(self, &mut module),
            Some(ModuleStandard::Cmis) => cmis::decode(self, &mut module),
            None => {}
        }
        module
    }

    /// The 256 bytes that are seen with a page selected, so that the standards' offsets apply.
    /// `None` if the piece at `place` was not read. An upper half that was not read is zeros.
    pub(super) fn view(&self, place: ModulePage) -> Option<[u8; 2 * HALF]> {
        let piece = |wanted| self.pages().find(|found| found.0 == wanted).map(|found| found.1);
        piece(place)?;
        let mut view = [0; 2 * HALF];
        let halves = [
            ModulePage { page: 0, offset: 0, ..place },
            ModulePage { offset: HALF as u8, ..place },
        ];
        for (half, bytes) in view.chunks_mut(HALF).zip(halves.map(piece)) {
            bytes.inspect(|bytes| half.copy_from_slice(bytes));
        }
        Some(view)
    }

    /// The view with an upper page at the usual address.
    pub(super) fn page(&self, page: u8) -> Option<[u8; 2 * HALF]> {
        self.view(ModulePage::upper(page))
    }
}
