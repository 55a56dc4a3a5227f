//! UARs (doorbell pages), protection domains (PD), transport domains and memory keys (mkey).

layouts! {
    /// The input of `ALLOC_UAR`.
    alloc_uar_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
    }

    /// The output of `ALLOC_UAR`.
    alloc_uar_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        UAR: Bits(0x48, 24),
    }

    /// The input of `DEALLOC_UAR`.
    dealloc_uar_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        UAR: Bits(0x48, 24),
    }

    /// The input of `ALLOC_PD`.
    alloc_pd_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
    }

    /// The output of `ALLOC_PD`.
    alloc_pd_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        PD: Bits(0x48, 24),
    }

    /// The input of `DEALLOC_PD`.
    dealloc_pd_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        PD: Bits(0x48, 24),
    }

    /// The input of `ALLOC_TRANSPORT_DOMAIN`.
    alloc_transport_domain_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
    }

    /// The output of `ALLOC_TRANSPORT_DOMAIN`.
    alloc_transport_domain_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        TRANSPORT_DOMAIN: Bits(0x48, 24),
    }

    /// The input of `DEALLOC_TRANSPORT_DOMAIN`.
    dealloc_transport_domain_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        TRANSPORT_DOMAIN: Bits(0x48, 24),
    }

    /// The input of `CREATE_MKEY`.
    create_mkey_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        PG_ACCESS: Bits(0x60, 1),
        MKEY_UMEM_VALID: Bits(0x61, 1),
        DATA_DIRECT: Bits(0x62, 1),
        MEMORY_KEY_MKEY_ENTRY: Nested(0x80, &mkc::LAYOUT),
        TRANSLATIONS_OCTWORD_ACTUAL_SIZE: Bits(0x300, 32),
        KLM_PAS_MTT: Array(0x880, 32, OPEN),
    }

    /// The output of `CREATE_MKEY`.
    create_mkey_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        MKEY_INDEX: Bits(0x48, 24),
    }

    /// The input of `DESTROY_MKEY`.
    destroy_mkey_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        MKEY_INDEX: Bits(0x48, 24),
    }

    /// A memory key's context.
    mkc[0x200] {
        FREE: Bits(0x1, 1),
        ACCESS_MODE_4_2: Bits(0x3, 3),
        RELAXED_ORDERING_WRITE: Bits(0xd, 1),
        SMALL_FENCE_ON_RDMA_READ_RESPONSE: Bits(0xf, 1),
        UMR_EN: Bits(0x10, 1),
        A: Bits(0x11, 1),
        RW: Bits(0x12, 1),
        RR: Bits(0x13, 1),
        LW: Bits(0x14, 1),
        LR: Bits(0x15, 1),
        ACCESS_MODE_1_0: Bits(0x16, 2),
        MA_TRANSLATION_MODE: Bits(0x1a, 2),
        QPN: Bits(0x20, 24),
        MKEY_7_0: Bits(0x38, 8),
        LENGTH64: Bits(0x60, 1),
        BSF_EN: Bits(0x61, 1),
        SYNC_UMR: Bits(0x62, 1),
        EXPECTED_SIGERR_COUNT: Bits(0x65, 1),
        EN_RINVAL: Bits(0x67, 1),
        PD: Bits(0x68, 24),
        START_ADDR: Bits(0x80, 64),
        LEN: Bits(0xc0, 64),
        BSF_OCTWORD_SIZE: Bits(0x100, 32),
        CROSSING_TARGET_VHCA_ID: Bits(0x180, 16),
        TRANSLATIONS_OCTWORD_SIZE: Bits(0x1a0, 32),
        RELAXED_ORDERING_READ: Bits(0x1d9, 1),
        LOG_PAGE_SIZE: Bits(0x1da, 6),
    }
}

codes! {
    /// How a memory key translates addresses.
    AccessMode(u8) {
        PA = 0,
        MTT = 1,
        KLMS = 2,
        KSM = 3,
    }
}
