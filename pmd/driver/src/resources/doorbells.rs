//! Send doorbells: a register of its own for each queue while UARs last, shared ones after that.

use std::sync::Arc;

use cxpmd_mem::Window;
use cxpmd_prm::{
    ADAPTER_PAGE_SIZE, Opcode, UAR_BLUEFLAME, alloc_uar_in, alloc_uar_out, cmd_hca_cap,
    dealloc_uar_in,
};

use super::Function;
use crate::control::{Object, Recipe};
use crate::dma::lock;
use crate::firmware::{Command, uar_page};
use crate::{Error, Result};

/// A VF's BAR has room for 256 UARs in all.
const MAX_UARS: usize = 64;
/// A UAR has four registers, but the last two are for the card's "fast path".
const REGISTERS_PER_UAR: usize = 2;

#[derive(Default)]
pub(super) struct Doorbells {
    registers: Vec<Arc<DoorbellRegister>>,
}

/// One BlueFlame register. Sharing is safe, because a doorbell is a single 64-bit store.
pub(crate) struct DoorbellRegister {
    pub uar: Arc<Object>,
    /// Both halves.
    pub halves: Window,
}

impl Function {
    /// The register with the fewest users.
    pub fn doorbell_register(&self) -> Result<Arc<DoorbellRegister>> {
        let registers = &mut lock(&self.doorbells).registers;
        let all_used = registers.iter().all(|register| Arc::strong_count(register) > 1);
        if all_used && registers.len() < MAX_UARS * REGISTERS_PER_UAR {
            match self.allocate_uar() {
                Ok(more) => registers.extend(more),
                Err(error) if error.is_shortage() && !registers.is_empty() => {}
                Err(error) => return Err(error),
            }
        }
        let least_used = registers.iter().min_by_key(|register| Arc::strong_count(register));
        Ok(Arc::clone(least_used.expect("a UAR was allocated above")))
    }

    fn allocate_uar(&self) -> Result<Vec<Arc<DoorbellRegister>>> {
        let uar = Recipe::new(
            Command::new(Opcode::ALLOC_UAR, alloc_uar_in::BYTES),
            Command::new(Opcode::DEALLOC_UAR, dealloc_uar_in::BYTES),
        )
        .numbered(alloc_uar_out::UAR, dealloc_uar_in::UAR)
        .create(&self.control)?;
        let page = uar_page(&*self.device, self.capabilities(), uar.number())?;
        // A function without BlueFlame states no size, and still has the doorbell.
        let stated = self.capabilities().general.count(cmd_hca_cap::LOG_BF_REG_SIZE);
        let len = stated.clamp(size_of::<u64>(), ADAPTER_PAGE_SIZE);
        let count = if stated > size_of::<u64>() { REGISTERS_PER_UAR } else { 1 };
        let register = |index| {
            let halves = page.slice(UAR_BLUEFLAME + index * len, len).ok_or_else(|| {
                Error::Firmware(format!("BlueFlame registers of {stated} bytes do not fit a UAR"))
            })?;
            Ok(Arc::new(DoorbellRegister { uar: Arc::clone(&uar), halves }))
        };
        (0..count).map(register).collect()
    }
}
