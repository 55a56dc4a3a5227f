//! Link aggregation (LAG). The model has one port, so it can only say that there is none.

use cxpmd_prm::Opcode;

use crate::hca::dispatch::{Handler, Needs};

pub(super) const COMMANDS: &[Handler] = &[
    // The answer is all zeros. ASSUMED: that every function answers `QUERY_LAG`, with or without a
    // bond. UCX asks whatever the capabilities say, and logs a refusal as an error.
    (Opcode::QUERY_LAG, Needs::InitHca, |_, command| command.finish()),
];
