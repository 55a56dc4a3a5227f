//! DevX user contexts (UCTX), which own objects for a process, their memory (UMEM), and XRC
//! domains.

/// The `uid` of objects that every user context may use.
pub const SHARED_RESOURCE_UID: u16 = 0xffff;

layouts! {
    /// What a user context may do.
    uctx[0x180] {
        CAP: Bits(0x0, 32),
    }

    /// The input of `CREATE_UCTX`.
    create_uctx_in[0x200] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        UCTX: Nested(0x80, &uctx::LAYOUT),
    }

    /// The output of `CREATE_UCTX`.
    create_uctx_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        UID: Bits(0x50, 16),
    }

    /// The input of `DESTROY_UCTX`.
    destroy_uctx_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        UID: Bits(0x50, 16),
    }

    /// Pinned pages, in which a user context may place queues.
    umem[0x100] {
        ATS: Bits(0x80, 1),
        LOG_PAGE_SIZE: Bits(0x9b, 5),
        PAGE_OFFSET: Bits(0xa0, 32),
        NUM_OF_MTT: Bits(0xc0, 64),
        MTT: Array(0x100, 64, OPEN),
    }

    /// The input of `CREATE_UMEM`.
    create_umem_in[0x180] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        UMEM: Nested(0x80, &umem::LAYOUT),
    }

    /// The output of `CREATE_UMEM`.
    create_umem_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        UMEM_ID: Bits(0x48, 24),
    }

    /// The input of `DESTROY_UMEM`.
    destroy_umem_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        UMEM_ID: Bits(0x48, 24),
    }

    /// The fields of `CREATE_CQ` that place the queue in a umem.
    create_cq_umem[0x880] {
        DBR_UMEM_ID: Bits(0xa0, 32),
        CQ_UMEM_OFFSET: Bits(0x280, 64),
        CQ_UMEM_ID: Bits(0x2c0, 32),
    }

    /// The fields of `CREATE_MKEY` that back the mkey with a umem.
    create_mkey_umem[0x880] {
        MKEY_UMEM_ID: Bits(0x320, 32),
        MKEY_UMEM_OFFSET: Bits(0x340, 64),
    }

    /// The input of `ALLOC_XRCD`.
    alloc_xrcd_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
    }

    /// The output of `ALLOC_XRCD`.
    alloc_xrcd_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        XRCD: Bits(0x48, 24),
    }

    /// The input of `DEALLOC_XRCD`.
    dealloc_xrcd_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        XRCD: Bits(0x48, 24),
    }
}

codes! {
    /// A privilege of a user context.
    UctxCap(u32) {
        RAW_TX = 1,
        INTERNAL_DEV_RES = 2,
    }
}
