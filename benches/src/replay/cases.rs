//! The list of cases, and what each runs.

use cxpmd::emu::{Pace, wire};
use cxpmd::{Device, DeviceSpec, PagePolicy};

use super::ethernet::{Forwarding, Mode, Setup};
use super::handoff::{Handoff, Through};
use super::peers::{Peers, PoolWrites};
use super::rdma::{BATCH, DcWrites, RcSends};
use super::{Run, run};
use crate::Result;

/// One thing to measure.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// Its name on the command line, in reports and in `benches/instructions.toml`.
    pub name: &'static str,
    work: Work,
}

#[derive(Clone, Copy, Debug)]
enum Work {
    Ethernet(Setup),
    Handoff(Setup, Through),
    DcWrite,
    DcWriteInlined,
    DcWrites,
    RcSends,
    DcPool,
    DcPeers(usize),
    RcPeers(usize),
}

impl Case {
    /// Whether its set-up may take minutes under Callgrind. Such a case runs only when named.
    pub fn is_slow(&self) -> bool {
        matches!(self.work, Work::DcPeers(100..) | Work::RcPeers(100..))
    }

    /// Measures at least `count` packets or operations. It fails unless each arrived intact.
    #[inline(never)]
    pub fn run(&self, count: usize) -> Result<Run> {
        if let Work::Ethernet(setup) = self.work {
            return run(|| Forwarding::new(setup), count);
        }
        if let Work::Handoff(setup, through) = self.work {
            return run(|| Handoff::new(setup, through), count);
        }
        let mut spec: DeviceSpec = "emu,ip=10.0.0.1/24,neighbours=off,max_qp=32768".parse()?;
        spec.options.pages = PagePolicy::Ordinary;
        self.run_on(&Device::open_on_wire(&spec, wire::memory().0, Pace::Stepped)?, count)
    }

    /// Runs an RDMA case on `device`, which may be a card.
    pub fn run_on(&self, device: &Device, count: usize) -> Result<Run> {
        match self.work {
            Work::Ethernet(_) | Work::Handoff(..) => {
                Err(format!("{} runs only on a stepped model", self.name).into())
            }
            Work::DcWrite => run(|| DcWrites::<1, false>::new(device), count / BATCH),
            Work::DcWriteInlined => run(|| DcWrites::<1, true>::new(device), count / BATCH),
            Work::DcWrites => run(|| DcWrites::<BATCH, false>::new(device), count),
            Work::RcSends => run(|| RcSends::new(device), count),
            Work::DcPool => run(|| PoolWrites::new(device), count),
            Work::DcPeers(peers) => run(|| Peers::dc(device, peers), count.max(peers)),
            Work::RcPeers(peers) => run(|| Peers::rc(device, peers), count.max(peers)),
        }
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
    Case { name, work: Work::Ethernet(setup) }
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
    case("checksums", Setup { mode: Mode::Checksums, ..IO }),
    case("rxonly", Setup { mode: Mode::RxOnly, ..IO }),
    case("txonly", Setup { mode: Mode::TxOnly, ..IO }),
    case("txonly-checksums", Setup { mode: Mode::TxChecksums, ..IO }),
    case("io-8-queues", Setup { options: "txq_inline_mpw=0", queues: 8, ..IO }),
    case("io-64-queues", Setup { options: "txq_inline_mpw=0", queues: 64, ..IO }),
    case("io-1500", Setup { frame_len: 1500, ..IO }),
    case("io-9000", JUMBO),
    case("io-9000-chained", Setup { buffer_len: 2048, ..JUMBO }),
    case("io-large-pool", LARGE),
    case("macswap-large-pool", Setup { mode: Mode::MacSwap, ..LARGE }),
    case("nat", Setup { mode: Mode::Nat, ..IO }),
    Case { name: "io-ring", work: Work::Handoff(IO, Through::Ring) },
    Case {
        name: "io-tx-buffer",
        work: Work::Handoff(Setup { queues: 4, ..IO }, Through::TxBuffer),
    },
    Case { name: "dc-write-1", work: Work::DcWrite },
    Case { name: "dc-write-inline", work: Work::DcWriteInlined },
    Case { name: "dc-write-32", work: Work::DcWrites },
    Case { name: "rc-send-32", work: Work::RcSends },
    Case { name: "dc-pool", work: Work::DcPool },
    Case { name: "dc-4-peers", work: Work::DcPeers(4) },
    Case { name: "dc-10-peers", work: Work::DcPeers(10) },
    Case { name: "dc-100-peers", work: Work::DcPeers(100) },
    Case { name: "dc-1000-peers", work: Work::DcPeers(1_000) },
    Case { name: "dc-10000-peers", work: Work::DcPeers(10_000) },
    Case { name: "rc-10-peers", work: Work::RcPeers(10) },
    Case { name: "rc-100-peers", work: Work::RcPeers(100) },
    Case { name: "rc-1000-peers", work: Work::RcPeers(1_000) },
    Case { name: "rc-10000-peers", work: Work::RcPeers(10_000) },
];
