//! What is measured.

use super::Run;
use super::ethernet::{Forwarding, Mode, Setup};
use crate::Result;

/// One thing to measure.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// What reports call it.
    pub name: &'static str,
    setup: Setup,
}

impl Case {
    /// Measures at least `count` packets. It fails unless the model saw each one intact.
    pub fn run(&self, count: usize) -> Result<Run> {
        super::run(&mut Forwarding::new(self.setup)?, count)
    }
}

const IO: Setup = Setup {
    mode: Mode::Io,
    options: "",
    burst: 32,
    vector: true,
    queues: 1,
    descriptors: 1024,
    frame_len: 64,
    buffer_len: 2048,
};
/// 136 MiB of buffers, which the rings go through in turn.
const LARGE: Setup = Setup { descriptors: 32768, ..IO };
const JUMBO: Setup = Setup { frame_len: 9000, buffer_len: 9216, ..IO };
const PLAIN_CQES: &str = "rxq_cqe_comp_en=0";

const fn case(name: &'static str, setup: Setup) -> Case {
    Case { name, setup }
}

/// All cases.
pub const CASES: &[Case] = &[
    case("io", IO),
    case("io-plain-cqe", Setup { options: PLAIN_CQES, ..IO }),
    case("io-multi-packet", Setup { options: "mprq_en=1", ..IO }),
    case("io-inline", Setup { options: "txq_inline_mpw=128", ..IO }),
    case("io-burst1", Setup { options: PLAIN_CQES, burst: 1, ..IO }),
    case("io-portable", Setup { vector: false, ..IO }),
    case("io-cx4lx", Setup { options: "profile=cx4lx", ..IO }),
    case("macswap", Setup { mode: Mode::MacSwap, ..IO }),
    case("rxonly", Setup { mode: Mode::RxOnly, ..IO }),
    case("txonly", Setup { mode: Mode::TxOnly, ..IO }),
    case("io-8-queues", Setup { options: "txq_inline_mpw=0", queues: 8, ..IO }),
    case("io-64-queues", Setup { options: "txq_inline_mpw=0", queues: 64, ..IO }),
    case("io-1500", Setup { frame_len: 1500, ..IO }),
    case("io-9000", JUMBO),
    case("io-9000-chained", Setup { buffer_len: 2048, ..JUMBO }),
    case("io-large-pool", LARGE),
    case("macswap-large-pool", Setup { mode: Mode::MacSwap, ..LARGE }),
];
