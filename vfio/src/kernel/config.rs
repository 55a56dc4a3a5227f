//! PCI configuration space, through the VFIO device file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::lock;
use crate::wait;

const DEVICE_ID: u64 = 0x02;
const COMMAND: u64 = 0x04;
const COMMAND_MEMORY: u16 = 1 << 1;
const COMMAND_MASTER: u16 = 1 << 2;
const STATUS: u64 = 0x06;
const STATUS_HAS_CAPABILITIES: u16 = 1 << 4;
const FIRST_CAPABILITY: u64 = 0x34;
/// The low two bits of a capability pointer are reserved.
const POINTER_MASK: u8 = 0xfc;
/// As many as fit in the first 256 bytes.
const MAX_CAPABILITIES: usize = 48;
const EXPRESS_CAPABILITY: u8 = 0x10;
const EXPRESS_DEVICE_STATUS: u64 = 0x0a;
const TRANSACTIONS_PENDING: u16 = 1 << 5;

/// A little over the 700 ms that Linux gives pending transactions before a reset.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

pub(super) struct ConfigSpace {
    file: Arc<File>,
    offset: u64,
    /// Held from reading the command register until the new value is confirmed.
    command_lock: Mutex<()>,
}

impl ConfigSpace {
    pub(super) fn new(file: Arc<File>, offset: u64) -> Self {
        Self { file, offset, command_lock: Mutex::new(()) }
    }

    /// Checks that this region really is the configuration space. vfio-ioctls misnumbers the
    /// regions after one that it could not query, and a write would then go to the wrong region.
    pub(super) fn check_identity(&self, device_id: u16) -> io::Result<()> {
        match self.read(DEVICE_ID)? {
            found if found == device_id => Ok(()),
            found => Err(io::Error::other(format!(
                "its configuration space gives device id {found:04x}, not {device_id:04x}"
            ))),
        }
    }

    /// Also turns the memory space on. After turning mastering off, waits until no DMA is left.
    pub(super) fn set_bus_master(&self, enabled: bool) -> io::Result<()> {
        const MASK: u16 = COMMAND_MEMORY | COMMAND_MASTER;
        let _guard = lock(&self.command_lock);
        let wanted = if enabled { MASK } else { COMMAND_MEMORY };
        let command = self.read(COMMAND)? & !MASK | wanted;
        self.file.write_all_at(&command.to_le_bytes(), self.offset + COMMAND)?;
        // By PCIe's ordering rules, this read also flushes the function's earlier DMA writes.
        let found = self.read(COMMAND)?;
        if found & MASK != wanted {
            let message = format!("its command register reads {found:#06x}, not {command:#06x}");
            return Err(io::Error::other(message));
        }
        if enabled { Ok(()) } else { self.wait_for_dma_reads() }
    }

    fn wait_for_dma_reads(&self) -> io::Result<()> {
        let Some(express) = self.find_capability(EXPRESS_CAPABILITY)? else { return Ok(()) };
        wait::poll(DRAIN_LIMIT, "it still has transactions pending", || {
            let status = self.read(express + EXPRESS_DEVICE_STATUS)?;
            Ok((status & TRANSACTIONS_PENDING == 0).then_some(()))
        })
    }

    fn find_capability(&self, wanted: u8) -> io::Result<Option<u64>> {
        if self.read(STATUS)? & STATUS_HAS_CAPABILITIES == 0 {
            return Ok(None);
        }
        let [mut pointer, _] = self.read(FIRST_CAPABILITY)?.to_le_bytes();
        for _ in 0..MAX_CAPABILITIES {
            let at = u64::from(pointer & POINTER_MASK);
            if at == 0 {
                break;
            }
            let [id, next] = self.read(at)?.to_le_bytes();
            if id == wanted {
                return Ok(Some(at));
            }
            pointer = next;
        }
        Ok(None)
    }

    /// All ones means that the function did not answer, since no register read here has that value.
    fn read(&self, register: u64) -> io::Result<u16> {
        let mut bytes = [0; 2];
        self.file.read_exact_at(&mut bytes, self.offset + register)?;
        match u16::from_le_bytes(bytes) {
            u16::MAX => Err(io::Error::other("it does not answer, as if it had been removed")),
            value => Ok(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OFFSET: u64 = 0x7000;

    /// A function with INTx disabled, and power management at 0x40 before PCI Express at 0x60.
    fn space(changes: &[(u64, u16)]) -> ConfigSpace {
        let file = tempfile::tempfile().unwrap();
        file.set_len(OFFSET + 256).unwrap();
        let usual =
            [(2, 0x101d), (4, 0x400), (6, 0x10), (0x34, 0x40), (0x40, 0x6001), (0x60, 0x10)];
        for (register, value) in usual.iter().chain(changes) {
            file.write_all_at(&value.to_le_bytes(), OFFSET + register).unwrap();
        }
        ConfigSpace::new(Arc::new(file), OFFSET)
    }

    #[test]
    fn mastering_comes_and_goes_while_memory_stays_on_and_other_bits_are_kept() {
        let space = space(&[]);
        space.set_bus_master(true).unwrap();
        assert_eq!(space.read(4).unwrap(), 0x406);
        space.set_bus_master(false).unwrap();
        assert_eq!(space.read(4).unwrap(), 0x402);
    }

    #[test]
    fn a_write_that_does_not_stick_is_an_error() {
        let zeros = File::options().read(true).write(true).open("/dev/zero").unwrap();
        let error = ConfigSpace::new(Arc::new(zeros), 0).set_bus_master(true).unwrap_err();
        assert_eq!(error.to_string(), "its command register reads 0x0000, not 0x0006");
    }

    #[test]
    fn stopping_fails_while_transactions_are_pending_or_the_function_is_gone() {
        let error = space(&[(0x6a, 0x20)]).set_bus_master(false).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
        let error = space(&[(4, 0xffff)]).set_bus_master(false).unwrap_err();
        assert!(error.to_string().contains("removed"), "{error}");
    }

    #[test]
    fn a_capability_list_that_loops_comes_to_an_end() {
        assert_eq!(space(&[(0x40, 0x4001)]).find_capability(EXPRESS_CAPABILITY).unwrap(), None);
    }

    #[test]
    fn another_devices_space_is_noticed() {
        assert!(space(&[]).check_identity(0x101d).is_ok());
        assert!(space(&[]).check_identity(0x1015).is_err());
    }
}
