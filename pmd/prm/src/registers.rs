//! Port and management registers, reached through `ACCESS_REG`.

layouts! {
    /// The input of `ACCESS_REG`.
    access_register_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        REGISTER_ID: Bits(0x50, 16),
        ARGUMENT: Bits(0x60, 32),
        REGISTER_DATA: Array(0x80, 32, OPEN),
    }

    /// The output of `ACCESS_REG`.
    access_register_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        REGISTER_DATA: Array(0x80, 32, OPEN),
    }

    /// The port's MTU.
    pmtu_reg[0x80] {
        LOCAL_PORT: Bits(0x8, 8),
        MAX_MTU: Bits(0x20, 16),
        ADMIN_MTU: Bits(0x40, 16),
        OPER_MTU: Bits(0x60, 16),
    }

    /// The port's administrative and operational state.
    paos_reg[0x80] {
        SWID: Bits(0x0, 8),
        LOCAL_PORT: Bits(0x8, 8),
        ADMIN_STATUS: Bits(0x14, 4),
        OPER_STATUS: Bits(0x1c, 4),
        ASE: Bits(0x20, 1),
        EE: Bits(0x21, 1),
        E: Bits(0x3e, 2),
    }

    /// The port's speeds.
    ptys_reg[0x200] {
        AN_DISABLE_ADMIN: Bits(0x1, 1),
        AN_DISABLE_CAP: Bits(0x2, 1),
        LOCAL_PORT: Bits(0x8, 8),
        PLANE_IND: Bits(0x18, 4),
        PROTO_MASK: Bits(0x1d, 3),
        AN_STATUS: Bits(0x20, 4),
        DATA_RATE_OPER: Bits(0x30, 16),
        EXT_ETH_PROTO_CAPABILITY: Bits(0x40, 32),
        ETH_PROTO_CAPABILITY: Bits(0x60, 32),
        IB_LINK_WIDTH_CAPABILITY: Bits(0x80, 16),
        IB_PROTO_CAPABILITY: Bits(0x90, 16),
        EXT_ETH_PROTO_ADMIN: Bits(0xa0, 32),
        ETH_PROTO_ADMIN: Bits(0xc0, 32),
        IB_LINK_WIDTH_ADMIN: Bits(0xe0, 16),
        IB_PROTO_ADMIN: Bits(0xf0, 16),
        EXT_ETH_PROTO_OPER: Bits(0x100, 32),
        ETH_PROTO_OPER: Bits(0x120, 32),
        IB_LINK_WIDTH_OPER: Bits(0x140, 16),
        IB_PROTO_OPER: Bits(0x150, 16),
        CONNECTOR_TYPE: Bits(0x17c, 4),
        ETH_PROTO_LP_ADVERTISE: Bits(0x180, 32),
    }

    /// One group of the port's counters.
    ppcnt_reg[0x800] {
        SWID: Bits(0x0, 8),
        LOCAL_PORT: Bits(0x8, 8),
        PNAT: Bits(0x10, 2),
        GRP: Bits(0x1a, 6),
        CLR: Bits(0x20, 1),
        PLANE_IND: Bits(0x34, 4),
        PRIO_TC: Bits(0x3b, 5),
        COUNTER_SET: Bytes(0x40, 248),
    }

    /// The firmware's default timeouts.
    dtor_reg[0x200] {
        PCIE_TOGGLE_TO: Nested(0x20, &default_timeout::LAYOUT),
        HEALTH_POLL_TO: Nested(0xa0, &default_timeout::LAYOUT),
        FULL_CRDUMP_TO: Nested(0xc0, &default_timeout::LAYOUT),
        FW_RESET_TO: Nested(0xe0, &default_timeout::LAYOUT),
        FLUSH_ON_ERR_TO: Nested(0x100, &default_timeout::LAYOUT),
        PCI_SYNC_UPDATE_TO: Nested(0x120, &default_timeout::LAYOUT),
        TEAR_DOWN_TO: Nested(0x140, &default_timeout::LAYOUT),
        FSM_REACTIVATE_TO: Nested(0x160, &default_timeout::LAYOUT),
        RECLAIM_PAGES_TO: Nested(0x180, &default_timeout::LAYOUT),
        RECLAIM_VFS_PAGES_TO: Nested(0x1a0, &default_timeout::LAYOUT),
        RESET_UNLOAD_TO: Nested(0x1c0, &default_timeout::LAYOUT),
    }

    /// One timeout: a value and its unit.
    default_timeout[0x20] {
        TO_MULTIPLIER: Bits(0x0, 3),
        TO_VALUE: Bits(0xc, 20),
    }

    /// Which optional port registers and features there are.
    pcam_reg[0x280] {
        FEATURE_GROUP: Bits(0x8, 8),
        ACCESS_REG_GROUP: Bits(0x18, 8),
        REGS_5000_TO_507F: Nested(0x40, &pcam_regs_5000_to_507f::LAYOUT),
        ENHANCED_FEATURES: Nested(0x140, &crate::pcam_enhanced_features::LAYOUT),
    }

    /// A bit for each optional port register.
    pcam_regs_5000_to_507f[0x80] {
        PPLM: Bits(0x5c, 1),
        PPCNT: Bits(0x77, 1),
    }

    /// Which optional management registers and features there are.
    mcam_reg[0x240] {
        FEATURE_GROUP: Bits(0x8, 8),
        ACCESS_REG_GROUP: Bits(0x18, 8),
        PCI_STATUS_AND_POWER: Bits(0x1ae, 1),
    }
}

codes! {
    /// A register.
    RegisterId(u16) {
        QPTS = 0x4002,
        QPDPM = 0x4013,
        QCAM = 0x4019,
        PMLP = 0x5002,
        PMTU = 0x5003,
        PTYS = 0x5004,
        PAOS = 0x5006,
        PFCC = 0x5007,
        PPCNT = 0x5008,
        PPLM = 0x5023,
        PDDR = 0x5031,
        PCAM = 0x507f,
        NODE_DESC = 0x6001,
        HOST_ENDIANNESS = 0x7004,
        MCIA = 0x9014,
        MPEIN = 0x9050,
        MCAM = 0x907f,
        DTOR = 0xc00e,
    }

    /// The `op_mod` of `ACCESS_REG`.
    RegisterAccess(u16) {
        WRITE = 0,
        READ = 1,
    }

    /// The values of `admin_status` and `oper_status`.
    PortStatus(u8) {
        UP = 1,
        DOWN = 2,
    }
}
