//! Allocating doorbell registers. Each send queue gets its own until the UARs run out, and then
//! they are shared.

use std::sync::Arc;

use cxpmd_prm::{
    ADAPTER_PAGE_SIZE, Opcode, UAR_BLUEFLAME, alloc_uar_in, alloc_uar_out, cmd_hca_cap,
    dealloc_uar_in,
};

use super::Function;
use crate::control::{Object, ObjectBuilder};
use crate::error::{Error, Result};
use crate::firmware::{Command, uar_page};
use crate::rings::DoorbellRegister;
use crate::sync::lock;

/// A VF's BAR has room for 256 UARs in all.
const MAX_UARS: usize = 64;
/// A UAR has four BlueFlame registers, but the last two are the card's "fast path" ones, which the
/// driver does not use.
const REGISTERS_PER_UAR: usize = 2;

pub(super) struct Doorbells {
    /// Whether the BAR is mapped write-combined, for BlueFlame.
    is_combined: bool,
    registers: Vec<Doorbell>,
}

impl Doorbells {
    pub fn new(is_combined: bool) -> Self {
        Self { is_combined, registers: Vec::new() }
    }
}

/// A doorbell register, and the UAR that a queue which rings it must name.
#[derive(Clone)]
pub(crate) struct Doorbell {
    pub uar: Arc<Object>,
    pub register: Arc<DoorbellRegister>,
}

impl Doorbell {
    /// How many queues ring it. [`Doorbells`] holds the one other reference.
    fn users(&self) -> usize {
        Arc::strong_count(&self.register) - 1
    }
}

impl Function {
    /// An unused register, or else the shared one with the fewest users. With BlueFlame, a queue
    /// that copies WQEs needs a register to itself, so the first UAR is set aside for sharing.
    pub fn doorbell(&self) -> Result<Doorbell> {
        let Doorbells { is_combined, registers } = &mut *lock(&self.doorbells);
        let copies = *is_combined && self.capabilities().general.has(cmd_hca_cap::BF);
        loop {
            let is_free = |it: &&Doorbell| it.users() == 0 && it.register.is_exclusive == copies;
            if let Some(free) = registers.iter().find(is_free) {
                return Ok(free.clone());
            } else if registers.len() >= MAX_UARS * REGISTERS_PER_UAR {
                break;
            }
            match self.allocate_uar(*is_combined, copies && !registers.is_empty()) {
                Ok(more) => registers.extend(more),
                Err(error) if error.is_shortage() && !registers.is_empty() => break,
                Err(error) => return Err(error),
            }
        }
        let shared = registers.iter().filter(|it| !it.register.is_exclusive);
        let least_used = shared.min_by_key(|it| it.users());
        Ok(least_used.expect("the first UAR is for sharing").clone())
    }

    pub(super) fn create_uar(&self) -> Result<Arc<Object>> {
        ObjectBuilder::new(
            Command::new(Opcode::ALLOC_UAR, alloc_uar_in::BYTES),
            Command::new(Opcode::DEALLOC_UAR, dealloc_uar_in::BYTES),
        )
        .numbered(alloc_uar_out::UAR, dealloc_uar_in::UAR)
        .create(&self.control)
    }

    fn allocate_uar(&self, is_combined: bool, is_exclusive: bool) -> Result<Vec<Doorbell>> {
        let uar = self.create_uar()?;
        let page = uar_page(&*self.device, uar.number())?;
        // A function without BlueFlame reports no register size, but still has the 8-byte doorbell.
        let stated = self.capabilities().general.count(cmd_hca_cap::LOG_BF_REG_SIZE);
        let len = stated.clamp(size_of::<u64>(), ADAPTER_PAGE_SIZE);
        let count = if stated > size_of::<u64>() { REGISTERS_PER_UAR } else { 1 };
        let register = |index| {
            let halves = page.slice(UAR_BLUEFLAME + index * len, len).ok_or_else(|| {
                Error::Firmware(format!("BlueFlame registers of {stated} bytes do not fit a UAR"))
            })?;
            let register = Arc::new(DoorbellRegister { halves, is_combined, is_exclusive });
            Ok(Doorbell { uar: Arc::clone(&uar), register })
        };
        (0..count).map(register).collect()
    }
}
