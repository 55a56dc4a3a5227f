//! Hardware layouts and codes of ConnectX (mlx5) NICs, under the names that the programmer's
//! reference manual (PRM) and Linux's `mlx5_ifc.h` give them.
//!
//! Each structure is a module of field constants that read and write plain byte slices:
//!
//! ```
//! use cxpmd_prm::{Opcode, command, cqc, create_cq_in};
//!
//! let mut input = command(Opcode::CREATE_CQ, create_cq_in::PAS.end(1));
//! cqc::LOG_CQ_SIZE.set(create_cq_in::CQ_CONTEXT.of_mut(&mut input), 10u8);
//! create_cq_in::PAS.at(0).set(&mut input, 0x20_0000u64);
//! assert_eq!(input[..2], [0x04, 0x00]);
//! assert_eq!(input[0x1c], 10);
//! ```

#![forbid(unsafe_code)]

#[macro_use]
mod code;
#[macro_use]
mod field;

pub mod explain;
mod opcode;

pub use code::CodeSet;
pub use field::{Array, Bits, Bytes, Layout, List, Member, Nested, OPEN};
pub use opcode::Opcode;

/// Declares the modules that hold a `layouts!` and a `codes!` table, so that none is left out of
/// [`layouts`] and [`code_sets`].
macro_rules! tables {
    ($($table:ident),* $(,)?) => {
        $(mod $table; pub use $table::*;)*

        /// Every structure in this crate.
        pub fn layouts() -> impl Iterator<Item = &'static Layout> {
            [$($table::LAYOUTS),*].into_iter().flatten().copied()
        }

        /// Every set of codes in this crate.
        pub fn code_sets() -> impl Iterator<Item = &'static CodeSet> {
            [opcode::CODES, $($table::CODES),*].into_iter().flatten().copied()
        }
    };
}

tables! {
    boot,
    capabilities,
    command_queue,
    completion,
    counters,
    eswitch,
    flow,
    formats,
    link,
    module,
    qos,
    rdma_qp,
    rdma_targets,
    rdma_wqe,
    registers,
    resources,
    rewrite,
    rings,
    transport,
    tunnel,
    umr,
    users,
    vport,
}
