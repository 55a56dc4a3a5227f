//! The init segment at the start of BAR 0, and the command queue that it points to.

use crate::Opcode;

/// The size of a firmware page, of a UAR, and the unit of the `log_page_size` fields.
pub const ADAPTER_PAGE_SHIFT: u32 = 12;
/// [`ADAPTER_PAGE_SHIFT`] in bytes.
pub const ADAPTER_PAGE_SIZE: usize = 1 << ADAPTER_PAGE_SHIFT;
/// The revision of the command interface that all ConnectX firmware speaks.
pub const COMMAND_INTERFACE_REVISION: u32 = 5;
/// The `type` of every command queue entry.
pub const COMMAND_TRANSPORT_PCIE: u8 = 7;
/// Mailboxes start at a multiple of this.
pub const MAILBOX_ALIGN: usize = 1024;

layouts! {
    /// The registers at the start of BAR 0.
    init_seg[0x10080] {
        FW_REV_MINOR: Bits(0x0, 16),
        FW_REV_MAJOR: Bits(0x10, 16),
        CMD_INTERFACE_REV: Bits(0x20, 16),
        FW_REV_SUBMINOR: Bits(0x30, 16),
        CMDQ_ADDR_H: Bits(0x80, 32),
        CMDQ_ADDR_L: Bits(0xa0, 20),
        NIC_INTERFACE: Bits(0xb5, 3),
        LOG_CMDQ_SIZE: Bits(0xb8, 4),
        LOG_CMDQ_STRIDE: Bits(0xbc, 4),
        CMD_DBELL: Bits(0xc0, 32),
        INITIALIZING: Bits(0xfe0, 1),
        FW_RESET_SUPPORTED: Bits(0xfe1, 1),
        EMBEDDED_CPU: Bits(0xfe8, 1),
        HEALTH: Nested(0x1000, &health_buffer::LAYOUT),
        CMD_EXEC_TO: Nested(0x7fc0, &default_timeout::LAYOUT),
        CMD_Q_INIT_TO: Nested(0x7fe0, &default_timeout::LAYOUT),
        INTERNAL_TIMER_H: Bits(0x8000, 32),
        INTERNAL_TIMER_L: Bits(0x8020, 32),
        HEALTH_COUNTER: Bits(0x8088, 24),
        REAL_TIME_H: Bits(0x8200, 32),
        REAL_TIME_L: Bits(0x8220, 32),
    }

    /// The health buffer, in which the firmware describes its failure.
    health_buffer[0x200] {
        ASSERT_VAR: Array(0x0, 32, 6),
        ASSERT_EXIT_PTR: Bits(0x100, 32),
        ASSERT_CALLRA: Bits(0x120, 32),
        TIME: Bits(0x160, 32),
        FW_VER: Bits(0x180, 32),
        HW_ID: Bits(0x1a0, 32),
        RFR: Bits(0x1c0, 1),
        SEVERITY: Bits(0x1c5, 3),
        IRISC_INDEX: Bits(0x1e0, 8),
        SYND: Bits(0x1e8, 8),
        EXT_SYND: Bits(0x1f0, 16),
    }

    /// One slot of the command queue.
    cmd_queue_entry[0x200] {
        TYPE: Bits(0x0, 8),
        INPUT_LENGTH: Bits(0x20, 32),
        INPUT_MAILBOX: Bits(0x40, 64),
        INPUT_INLINE: Bytes(0x80, 16),
        OUTPUT_INLINE: Bytes(0x100, 16),
        OUTPUT_MAILBOX: Bits(0x180, 64),
        OUTPUT_LENGTH: Bits(0x1c0, 32),
        TOKEN: Bits(0x1e0, 8),
        SIGNATURE: Bits(0x1e8, 8),
        STATUS: Bits(0x1f8, 7),
        OWNERSHIP: Bits(0x1ff, 1),
    }

    /// One block of a command's input or output beyond the first 16 bytes.
    mailbox[0x1200] {
        DATA: Bytes(0x0, 512),
        NEXT: Bits(0x1180, 64),
        BLOCK_NUM: Bits(0x11c0, 32),
        TOKEN: Bits(0x11e8, 8),
        CTRL_SIG: Bits(0x11f0, 8),
        SIG: Bits(0x11f8, 8),
    }

    /// The header of every command's input.
    mbox_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
    }

    /// The header of every command's output, which for many commands is all of it.
    mbox_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
    }
}

codes! {
    /// The status in a command's output.
    Status(u8) {
        OK = 0x0,
        INT_ERR = 0x1,
        BAD_OP_ERR = 0x2,
        BAD_PARAM_ERR = 0x3,
        BAD_SYS_STATE_ERR = 0x4,
        BAD_RES_ERR = 0x5,
        RES_BUSY = 0x6,
        NOT_READY = 0x7,
        LIM_ERR = 0x8,
        BAD_RES_STATE_ERR = 0x9,
        IX_ERR = 0xa,
        NO_RES_ERR = 0xf,
        BAD_QP_STATE_ERR = 0x10,
        BAD_PKT_ERR = 0x30,
        BAD_SIZE_OUTS_CQES_ERR = 0x40,
        BAD_INP_LEN_ERR = 0x50,
        BAD_OUTP_LEN_ERR = 0x51,
    }

    /// The delivery status in a command queue entry: whether it and its mailboxes were well formed.
    Delivery(u8) {
        OK = 0x0,
        SIGNAT_ERR = 0x1,
        TOK_ERR = 0x2,
        BAD_BLK_NUM_ERR = 0x3,
        OUT_PTR_ALIGN_ERR = 0x4,
        IN_PTR_ALIGN_ERR = 0x5,
        FW_ERR = 0x6,
        IN_LENGTH_ERR = 0x7,
        OUT_LENGTH_ERR = 0x8,
        RES_FLD_NOT_CLR_ERR = 0x9,
        CMD_DESCR_ERR = 0x10,
    }

    /// The state of a function's command interface, in `nic_interface`.
    NicInterface(u8) {
        FULL_DRIVER = 0x0,
        DISABLED = 0x1,
        SW_RESET = 0x7,
    }

    /// What the health buffer reports.
    HealthSyndrome(u8) {
        FW_INTERNAL_ERR = 0x1,
        DEAD_IRISC = 0x7,
        HW_FATAL_ERR = 0x8,
        FW_CRC_ERR = 0x9,
        ICM_FETCH_PCI_ERR = 0xa,
        ICM_PAGE_ERR = 0xb,
        ASYNCHRONOUS_EQ_BUF_OVERRUN = 0xc,
        EQ_IN_ERR = 0xd,
        EQ_INV = 0xe,
        FFSER_ERR = 0xf,
        HIGH_TEMP_ERR = 0x10,
        ICM_PCI_POISONED_ERR = 0x12,
    }
}

/// A zeroed command input of `len` bytes that starts with `opcode`.
pub fn command(opcode: Opcode, len: usize) -> Vec<u8> {
    let mut input = vec![0; len];
    mbox_in::OPCODE.set(&mut input, opcode);
    input
}
