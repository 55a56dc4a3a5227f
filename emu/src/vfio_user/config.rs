//! PCI configuration space, with its capabilities where a real card has them.

use crate::pcie::Pcie;
use crate::profile::PciIdentity;

pub const CONFIG_LEN: usize = 4096;

pub const COMMAND: usize = 0x04;
pub const COMMAND_BUS_MASTER: u32 = 1 << 2;
pub const BAR0: usize = 0x10;
pub const DEVICE_CONTROL: usize = EXPRESS + 0x08;
pub const DEVICE_CONTROL_RESET: u32 = 1 << 15;

const VENDOR_ID: usize = 0x00;
const DEVICE_ID: usize = 0x02;
const STATUS: usize = 0x06;
const CLASS: usize = 0x09;
const CACHE_LINE_SIZE: usize = 0x0c;
const SUBSYSTEM_VENDOR_ID: usize = 0x2c;
const SUBSYSTEM_ID: usize = 0x2e;
const CAPABILITIES: usize = 0x34;
const INTERRUPT_LINE: usize = 0x3c;

const EXPRESS: usize = 0x60;
const EXPRESS_FLAGS: usize = EXPRESS + 0x02;
const DEVICE_CAPABILITIES: usize = EXPRESS + 0x04;
const LINK_CAPABILITIES: usize = EXPRESS + 0x0c;
const LINK_CONTROL: usize = EXPRESS + 0x10;
const LINK_STATUS: usize = EXPRESS + 0x12;
const DEVICE_CONTROL_2: usize = EXPRESS + 0x28;
const LINK_CAPABILITIES_2: usize = EXPRESS + 0x2c;

const MSIX: usize = 0x9c;
const MSIX_CONTROL: usize = MSIX + 0x02;
const MSIX_TABLE: usize = MSIX + 0x04;
const MSIX_PBA: usize = MSIX + 0x08;

/// The gateway to the card's internal address spaces. Linux warns of a card without one. Ours can
/// be locked, and its status stays 0, which says that the chosen space is not supported.
const GATEWAY: usize = 0xc0;
const GATEWAY_SPACE: usize = GATEWAY + 0x04;
const GATEWAY_TICKET: usize = GATEWAY + 0x08;
const GATEWAY_SEMAPHORE: usize = GATEWAY + 0x0c;
const GATEWAY_LEN: u32 = 0x18;

/// Memory space, bus master, parity and system errors, and INTx disable.
const COMMAND_WRITABLE: u32 = 0x0546;
const STATUS_HAS_CAPABILITIES: u32 = 1 << 4;
const CLASS_ETHERNET: u32 = 0x02_0000;
const BAR_64_BIT_PREFETCHABLE: u32 = 0xc;
const ID_VENDOR: u32 = 0x09;
const ID_EXPRESS: u32 = 0x10;
const ID_MSIX: u32 = 0x11;
const EXPRESS_V2_ENDPOINT: u32 = 2;
/// Function-level reset, role-based errors, any exit latency, extended tags, 512-byte payloads.
const DEVICE_ABILITIES: u32 = 1 << 28 | 1 << 15 | 0x3f << 6 | 1 << 5 | 2;
/// 512-byte read requests and relaxed ordering, as the PCIe specification has them at reset.
const DEVICE_CONTROL_DEFAULT: u32 = 2 << 12 | 1 << 4;
const LINK_SPEEDS_TO_16_GT: u32 = 0xf << 1;
const MSIX_ENABLE_AND_MASK: u32 = 0xc000;
/// Both are in BAR 0. The client emulates them, as it does for a card under the kernel's VFIO.
const MSIX_TABLE_OFFSET: u32 = 0x2000;
const MSIX_PBA_OFFSET: u32 = 0x3000;

pub struct ConfigSpace {
    bytes: Vec<u8>,
    writable: Vec<u8>,
}

impl ConfigSpace {
    /// As it is after a reset.
    pub fn new(pci: PciIdentity, trained: Pcie) -> Self {
        let bar_mask = !(pci.bar_len - 1);
        // Offset, length, value, and the bits that can be written.
        let registers: [(usize, usize, u32, u32); _] = [
            (VENDOR_ID, 2, pci.vendor_id.into(), 0),
            (DEVICE_ID, 2, pci.device_id.into(), 0),
            (COMMAND, 2, 0, COMMAND_WRITABLE),
            (STATUS, 2, STATUS_HAS_CAPABILITIES, 0),
            (CLASS, 3, CLASS_ETHERNET, 0),
            (CACHE_LINE_SIZE, 1, 0, !0),
            (BAR0, 4, BAR_64_BIT_PREFETCHABLE, bar_mask as u32),
            (BAR0 + 4, 4, 0, (bar_mask >> 32) as u32),
            (SUBSYSTEM_VENDOR_ID, 2, pci.vendor_id.into(), 0),
            (SUBSYSTEM_ID, 2, pci.subsystem_id.into(), 0),
            (CAPABILITIES, 1, EXPRESS as u32, 0),
            (INTERRUPT_LINE, 1, 0, !0),
            (EXPRESS, 2, (MSIX as u32) << 8 | ID_EXPRESS, 0),
            (EXPRESS_FLAGS, 2, EXPRESS_V2_ENDPOINT, 0),
            (DEVICE_CAPABILITIES, 4, DEVICE_ABILITIES, 0),
            (DEVICE_CONTROL, 2, DEVICE_CONTROL_DEFAULT, !0),
            (LINK_CAPABILITIES, 4, Pcie::CAPABLE.register(), 0),
            (LINK_CONTROL, 2, 0, !0),
            (LINK_STATUS, 2, trained.register(), 0),
            (DEVICE_CONTROL_2, 2, 0, !0),
            (LINK_CAPABILITIES_2, 4, LINK_SPEEDS_TO_16_GT, 0),
            (MSIX, 2, (GATEWAY as u32) << 8 | ID_MSIX, 0),
            (MSIX_CONTROL, 2, u32::from(pci.msix_vectors) - 1, MSIX_ENABLE_AND_MASK),
            (MSIX_TABLE, 4, MSIX_TABLE_OFFSET, 0),
            (MSIX_PBA, 4, MSIX_PBA_OFFSET, 0),
            (GATEWAY, 3, GATEWAY_LEN << 16 | ID_VENDOR, 0),
            (GATEWAY_SPACE, 2, 0, !0),
            (GATEWAY_TICKET, 4, 1, 0),
            (GATEWAY_SEMAPHORE, 4, 0, !0),
        ];
        let mut space = Self { bytes: vec![0; CONFIG_LEN], writable: vec![0; CONFIG_LEN] };
        for (offset, len, value, writable) in registers {
            space.bytes[offset..][..len].copy_from_slice(&value.to_le_bytes()[..len]);
            space.writable[offset..][..len].copy_from_slice(&writable.to_le_bytes()[..len]);
        }
        space
    }

    /// The access must lie inside [`CONFIG_LEN`].
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        out.copy_from_slice(&self.bytes[offset..][..out.len()]);
    }

    /// The access must lie inside [`CONFIG_LEN`].
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        for (at, new) in (offset..).zip(bytes) {
            self.bytes[at] = self.bytes[at] & !self.writable[at] | new & self.writable[at];
        }
    }

    pub fn bus_master(&self) -> bool {
        self.has(COMMAND, COMMAND_BUS_MASTER)
    }

    /// Whether software has asked for a function-level reset.
    pub fn reset_requested(&self) -> bool {
        self.has(DEVICE_CONTROL, DEVICE_CONTROL_RESET)
    }

    fn has(&self, register: usize, bit: u32) -> bool {
        u32::from(u16::from_le_bytes([self.bytes[register], self.bytes[register + 1]])) & bit != 0
    }
}
