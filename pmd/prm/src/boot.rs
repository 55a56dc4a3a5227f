//! Commands that start and stop a function.

layouts! {
    /// The input of `ENABLE_HCA`.
    enable_hca_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        EMBEDDED_CPU_FUNCTION: Bits(0x40, 1),
        FUNCTION_ID: Bits(0x50, 16),
    }

    /// The input of `DISABLE_HCA`.
    disable_hca_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        EMBEDDED_CPU_FUNCTION: Bits(0x40, 1),
        FUNCTION_ID: Bits(0x50, 16),
    }

    /// The input of `QUERY_ISSI`.
    query_issi_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
    }

    /// The output of `QUERY_ISSI`.
    query_issi_out[0x380] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        CURRENT_ISSI: Bits(0x50, 16),
        SUPPORTED_ISSI_DW0: Bits(0x360, 32),
    }

    /// The input of `SET_ISSI`.
    set_issi_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        CURRENT_ISSI: Bits(0x50, 16),
    }

    /// The input of `QUERY_PAGES`.
    query_pages_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        EMBEDDED_CPU_FUNCTION: Bits(0x40, 1),
        FUNCTION_ID: Bits(0x50, 16),
    }

    /// The output of `QUERY_PAGES`.
    query_pages_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        EMBEDDED_CPU_FUNCTION: Bits(0x40, 1),
        FUNCTION_ID: Bits(0x50, 16),
        NUM_PAGES: Bits(0x60, 32),
    }

    /// The input of `MANAGE_PAGES`.
    manage_pages_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        EMBEDDED_CPU_FUNCTION: Bits(0x40, 1),
        FUNCTION_ID: Bits(0x50, 16),
        INPUT_NUM_ENTRIES: Bits(0x60, 32),
        PAS: Array(0x80, 64, OPEN),
    }

    /// The output of `MANAGE_PAGES`.
    manage_pages_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        OUTPUT_NUM_ENTRIES: Bits(0x40, 32),
        PAS: Array(0x80, 64, OPEN),
    }

    /// The input of `INIT_HCA`.
    init_hca_in[0x100] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        SW_VHCA_ID: Bits(0x62, 14),
        SW_OWNER_ID: Array(0x80, 32, 4),
    }

    /// The input of `TEARDOWN_HCA`.
    teardown_hca_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        PROFILE: Bits(0x50, 16),
    }

    /// The output of `TEARDOWN_HCA`.
    teardown_hca_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        STATE: Bits(0x7f, 1),
    }

    /// The input of `NOP`.
    nop_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
    }

    /// The input of `SET_DRIVER_VERSION`.
    set_driver_version_in[0x280] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        DRIVER_VERSION: Array(0x80, 8, 64),
    }

    /// The input of `QUERY_SPECIAL_CONTEXTS`.
    query_special_contexts_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
    }

    /// The output of `QUERY_SPECIAL_CONTEXTS`.
    query_special_contexts_out[0x100] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        DUMP_FILL_MKEY: Bits(0x40, 32),
        RESD_LKEY: Bits(0x60, 32),
        NULL_MKEY: Bits(0x80, 32),
        TERMINATE_SCATTER_LIST_MKEY: Bits(0xa0, 32),
        REPEATED_MKEY: Bits(0xc0, 32),
    }

    /// The input of `QUERY_ADAPTER`.
    query_adapter_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
    }

    /// The output of `QUERY_ADAPTER`.
    query_adapter_out[0x880] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        QUERY_ADAPTER_STRUCT: Nested(0x80, &query_adapter_param_block::LAYOUT),
    }

    /// The vendor and board of a card.
    query_adapter_param_block[0x800] {
        IEEE_VENDOR_ID: Bits(0xc8, 24),
        VSD_VENDOR_ID: Bits(0xf0, 16),
        VSD: Array(0x100, 8, 208),
        VSD_CONTD_PSID: Array(0x780, 8, 16),
    }
}

codes! {
    /// Which pages `QUERY_PAGES` asks about.
    PageStage(u16) {
        BOOT_PAGES = 1,
        INIT_PAGES = 2,
        REGULAR_PAGES = 3,
    }

    /// What `MANAGE_PAGES` does.
    PageAction(u16) {
        ALLOCATION_FAIL = 0,
        ALLOCATION_SUCCESS = 1,
        HCA_RETURN_PAGES = 2,
    }

    /// How `TEARDOWN_HCA` stops the function.
    TeardownProfile(u16) {
        GRACEFUL_CLOSE = 0,
        FORCE_CLOSE = 1,
        PREPARE_FAST_TEARDOWN = 2,
    }
}
