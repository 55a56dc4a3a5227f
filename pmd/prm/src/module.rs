//! The port's module, the reason for a link that is down, the slot's power, and their events.

layouts! {
    /// Which module each lane of the port goes to.
    pmlp_reg[0x200] {
        LOCAL_PORT: Bits(0x8, 8),
        WIDTH: Bits(0x18, 8),
        LANE0_MODULE_MAPPING: Nested(0x20, &lane_2_module_mapping::LAYOUT),
    }

    /// Where one lane goes.
    lane_2_module_mapping[0x20] {
        MODULE: Bits(0x18, 8),
    }

    /// Some bytes of a module's memory.
    mcia_reg[0x480] {
        L: Bits(0x0, 1),
        MODULE: Bits(0x8, 8),
        STATUS: Bits(0x18, 8),
        I2C_DEVICE_ADDRESS: Bits(0x20, 8),
        PAGE_NUMBER: Bits(0x28, 8),
        DEVICE_ADDRESS: Bits(0x30, 16),
        SIZE: Bits(0x50, 16),
        DWORDS: Bytes(0x80, 128),
    }

    /// One page of the port's diagnostics.
    pddr_reg[0x800] {
        LOCAL_PORT: Bits(0x8, 8),
        PAGE_SELECT: Bits(0x38, 8),
        PAGE_DATA: Nested(0x40, &pddr_troubleshooting_page::LAYOUT),
    }

    /// What the firmware finds wrong with the link.
    pddr_troubleshooting_page[0x7c0] {
        GROUP_OPCODE: Bits(0x10, 16),
        STATUS_OPCODE: Bits(0x20, 32),
        STATUS_MESSAGE: Bytes(0x60, 236),
    }

    /// The PCIe slot, as the card sees it.
    mpein_reg[0x180] {
        PWR_STATUS: Bits(0xcd, 3),
        PCI_POWER: Bits(0xf4, 12),
    }

    /// The data of a module's event.
    eqe_port_module[0x38] {
        MODULE: Bits(0x8, 8),
        MODULE_STATUS: Bits(0x1c, 4),
        ERROR_TYPE: Bits(0x34, 4),
    }

    /// The data of a temperature warning: a bit for each sensor.
    eqe_temp_warning[0x80] {
        SENSOR_WARNING_MSB: Bits(0x0, 64),
        SENSOR_WARNING_LSB: Bits(0x40, 64),
    }
}

codes! {
    /// How a read of a module's memory went.
    MciaStatus(u8) {
        GOOD = 0,
        NO_EEPROM_MODULE = 1,
        MODULE_NOT_SUPPORTED = 2,
        MODULE_NOT_CONNECTED = 3,
        I2C_ERROR = 9,
        MODULE_DISABLED = 16,
    }

    /// A page of `PDDR`.
    PddrPage(u8) {
        TROUBLESHOOTING_INFO_PAGE = 1,
    }

    /// What has become of a module.
    ModuleStatus(u8) {
        PLUGGED = 1,
        UNPLUGGED = 2,
        ERROR = 3,
        DISABLED = 4,
    }

    /// What is wrong with a module.
    ModuleError(u8) {
        POWER_BUDGET_EXCEEDED = 0,
        LONG_RANGE_FOR_NON_MLNX = 1,
        BUS_STUCK = 2,
        NO_EEPROM_RETRY_TIMEOUT = 3,
        ENFORCE_PART_NUMBER_LIST = 4,
        UNKNOWN_IDENTIFIER = 5,
        HIGH_TEMPERATURE = 6,
        BAD_CABLE = 7,
        PCIE_POWER_SLOT_EXCEEDED = 0xc,
    }

    /// The subtype of a general event.
    GeneralSubtype(u8) {
        PCI_POWER_CHANGE_EVENT = 5,
    }

    /// What the slot has said of its power.
    PciPower(u8) {
        COULD_NOT_BE_READ = 0,
        SUFFICIENT_REPORTED = 1,
        INSUFFICIENT_REPORTED = 2,
    }
}

/// The I2C address that every module answers at.
pub const I2C_ADDR_LOW: u8 = 0x50;
/// The I2C address of an SFP module's diagnostics.
pub const I2C_ADDR_HIGH: u8 = 0x51;
/// The most bytes that every firmware reads with one `MCIA`.
pub const MCIA_MAX_BYTES: usize = 48;
