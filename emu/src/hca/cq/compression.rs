//! CQE compression: which completions may share a title, and when a session ends.
//!
//! ASSUMED: all of when a card compresses. DPDK and Linux confirm only the layout.

use std::time::Duration;

use cxpmd_prm::{
    Bits, CqeFormat, MiniCqeFormat, cmd_hca_cap, cqc, cqe64, create_cq_in, mini_cqe8, mpwrq_cqe_bc,
};

use crate::hca::capabilities::Capabilities;
use crate::hca::command::{Command, Outcome, require};
use crate::hca::cqe::Cqe;

/// How long a session stays open while frames wait for buffers and the driver does not poll.
pub(super) const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// The fields that may differ within a session: a mini CQE carries them, or compression loses them.
const NOT_SHARED: [Bits; 5] = [
    cqe64::BYTE_CNT,
    cqe64::WQE_COUNTER,
    cqe64::TIMESTAMP,
    cqe64::RSS_HASH_RESULT,
    cqe64::CHECK_SUM,
];

/// The completions of frames that a queue has gathered and not yet written.
pub(super) struct Session {
    format: MiniCqeFormat,
    /// The card's `cqe_compression_max_num`.
    pub longest: usize,
    /// The length at which this one ends.
    pub limit: usize,
    pub first: Cqe,
    /// `first` without the fields that are not shared.
    pub shared: Cqe,
    pub minis: Vec<[u8; mini_cqe8::BYTES]>,
    /// The `wqe_counter` that a driver would work out for one more completion.
    next_counter: u16,
    /// The first pause since the session last grew. `None` until that pause.
    pub grew_at: Option<Duration>,
    /// Whether the CQ is in `Hca::compressing_cqs`.
    pub listed: bool,
}

impl Session {
    /// Reads from `CREATE_CQ` whether, and how, the queue compresses.
    pub fn read(
        capabilities: &Capabilities,
        command: &mut Command,
        entry_len: u64,
    ) -> Outcome<Option<Box<Self>>> {
        let at = |field| create_cq_in::CQ_CONTEXT.field(field);
        let format = MiniCqeFormat(command.get8(at(cqc::MINI_CQE_RES_FORMAT)));
        if !command.flag(at(cqc::CQE_COMP_EN)) {
            return Ok(None);
        }

        let offered = capabilities.has(if entry_len == cqe64::BYTES as u64 {
            cmd_hca_cap::CQE_COMPRESSION
        } else {
            cmd_hca_cap::CQE_COMPRESSION_128
        });
        require(offered, "the function does not compress CQEs of this size")?;
        let offered = match format {
            MiniCqeFormat::HASH | MiniCqeFormat::CSUM => true,
            MiniCqeFormat::CSUM_STRIDX => capabilities.has(cmd_hca_cap::MINI_CQE_RESP_STRIDE_INDEX),
            _ => false,
        };
        require(offered, "the function lacks this format of mini CQE")?;
        Ok(Some(Box::new(Self {
            format,
            longest: capabilities.general(cmd_hca_cap::CQE_COMPRESSION_MAX_NUM) as usize,
            limit: 0,
            first: [0; cqe64::BYTES],
            shared: [0; cqe64::BYTES],
            minis: Vec::new(),
            next_counter: 0,
            grew_at: None,
            listed: false,
        })))
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.minis.len()
    }

    /// Whether a driver would rebuild this completion from the title and a mini CQE.
    #[inline]
    pub fn admits(&self, cqe: &Cqe) -> bool {
        // A filler describes no frame, so it need only be of the same queue and WQE.
        let ends_the_wqe = || {
            mpwrq_cqe_bc::FILLER.is_set(&cqe[cqe64::BYTE_CNT.byte()..])
                && [cqe64::WQE_ID, cqe64::SRQN].iter().all(|at| at.get(cqe) == at.get(&self.first))
        };
        cqe64::WQE_COUNTER.get(cqe) == u64::from(self.next_counter)
            && (shared_part(cqe) == self.shared || ends_the_wqe())
    }

    #[inline]
    pub fn push(&mut self, cqe: &Cqe, advance: u16) {
        let (mut mini, counter) = ([0; mini_cqe8::BYTES], cqe64::WQE_COUNTER.get(cqe) as u16);
        mini_cqe8::BYTE_CNT.set(&mut mini, cqe64::BYTE_CNT.get(cqe));
        if self.format == MiniCqeFormat::HASH {
            mini_cqe8::RX_HASH_RESULT.set(&mut mini, cqe64::RSS_HASH_RESULT.get(cqe));
        } else {
            mini_cqe8::CHECKSUM.set(&mut mini, cqe64::CHECK_SUM.get(cqe));
        }
        if self.format == MiniCqeFormat::CSUM_STRIDX {
            mini_cqe8::STRIDX.set(&mut mini, counter);
        }
        self.minis.push(mini);
        (self.next_counter, self.grew_at) = (counter.wrapping_add(advance), None);
    }

    /// The title CQE and the number of slots that the session takes, unless it is empty.
    pub fn title(&self) -> Option<(Cqe, usize)> {
        let (mut title, count) = (self.first, self.len());
        if count > 1 {
            cqe64::FORMAT.set(&mut title, CqeFormat::COMPRESSED);
            cqe64::BYTE_CNT.set(&mut title, count as u64);
        }
        (count > 0).then_some((title, count))
    }
}

#[inline]
pub(super) fn shared_part(cqe: &Cqe) -> Cqe {
    let mut shared = *cqe;
    for field in NOT_SHARED {
        field.set(&mut shared, 0u8);
    }
    shared
}
