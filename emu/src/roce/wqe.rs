//! What a send WQE asks for.

use cxpmd_prm::{
    FenceMode, MAX_SGE_RD, SEND_WQE_DS, WqeControl, WqeOpcode, av, wqe_ctrl_seg as control,
    wqe_raddr_seg,
};

use super::atomic::{Format, Operands};
use super::env::Env;
use super::packet::{Extra, Operation, Part, Service};
use super::path::Path;
use super::sg_list::SgList;
use crate::hca::cqe::Failure;
use crate::hca::mkey::Access;

const MAX_READ_WQE_LEN: usize = control::BYTES + wqe_raddr_seg::BYTES + MAX_SGE_RD * SEND_WQE_DS;
/// Where `fm_ce_se` has the fence.
const FENCE_BITS: u8 = 7 << 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Send(Extra),
    Write(Extra),
    Read,
    Atomic(Operation),
}

impl Verb {
    fn of(opcode: WqeOpcode) -> Option<Self> {
        Some(match opcode {
            WqeOpcode::SEND => Self::Send(Extra::None),
            WqeOpcode::SEND_IMM => Self::Send(Extra::Immediate),
            WqeOpcode::SEND_INVAL => Self::Send(Extra::Invalidate),
            WqeOpcode::RDMA_WRITE => Self::Write(Extra::None),
            WqeOpcode::RDMA_WRITE_IMM => Self::Write(Extra::Immediate),
            WqeOpcode::RDMA_READ => Self::Read,
            WqeOpcode::ATOMIC_CS => Self::Atomic(Operation::CompareSwap),
            WqeOpcode::ATOMIC_FA => Self::Atomic(Operation::FetchAdd),
            WqeOpcode::ATOMIC_MASKED_CS => Self::Atomic(Operation::MaskedCompareSwap),
            WqeOpcode::ATOMIC_MASKED_FA => Self::Atomic(Operation::MaskedFetchAdd),
            _ => return None,
        })
    }

    /// Whether the peer answers with data.
    pub fn is_read_or_atomic(self) -> bool {
        !matches!(self, Self::Send(_) | Self::Write(_))
    }

    pub fn is_atomic(self) -> bool {
        matches!(self, Self::Atomic(_))
    }

    pub fn operation(self, part: Part) -> Operation {
        let at_end = |extra| if part.ends() { extra } else { Extra::None };
        match self {
            Self::Send(extra) => Operation::Send(part, at_end(extra)),
            Self::Write(extra) => Operation::Write(part, at_end(extra)),
            Self::Read => Operation::Read,
            Self::Atomic(operation) => operation,
        }
    }
}

/// Which earlier requests must have finished before a request starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fence {
    Nothing,
    ReadsAndAtomics,
    Everything,
}

/// The destination of a DC or UD request, from its address vector.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Target {
    pub path: Path,
    pub qp: u32,
    pub access_key: u64,
}

impl Target {
    fn read(env: &Env, vector: &[u8], service: Service) -> Result<Self, Failure> {
        let key = if service == Service::Dc { av::DC_KEY } else { av::QKEY };
        let path = env.shared.gids.path_of_request(vector)?;
        Ok(Self { path, qp: av::DQP_DCT.get32(vector), access_key: key.get(vector) })
    }
}

/// What a QP's context allows of its requests.
#[derive(Clone, Copy, Default)]
pub(super) struct WqeLimits {
    pub service: Service,
    pub pd: u32,
    pub longest_message: usize,
    /// The longest answer that goes into its completion.
    pub inline_limit: usize,
}

pub(super) struct Request {
    /// Its place among all WQEs that its queue has had.
    pub serial: u64,
    pub verb: Verb,
    pub fence: Fence,
    pub solicited: bool,
    /// Immediate data, or the key to invalidate.
    pub extra: u32,
    pub address: u64,
    pub rkey: u32,
    pub operands: Operands,
    pub sg_list: SgList,
    /// Whether the answer goes into the completion, and not through the message's keys.
    pub answers_inline: bool,
}

impl Request {
    /// Parses a send, write, read or atomic WQE. For DC and UD it also gives the destination.
    pub fn read(
        env: &mut Env,
        wqe: &[u8],
        limits: &WqeLimits,
        serial: u64,
    ) -> Result<(Self, Option<Target>), Failure> {
        let verb = Verb::of(WqeOpcode::read(control::OPCODE, wqe))
            .filter(|verb| verb.is_atomic() || !control::OPMOD.is_set(wqe))
            .filter(|verb| {
                limits.service != Service::Ud
                    || matches!(verb, Verb::Send(Extra::None | Extra::Immediate))
            })
            .ok_or(Failure::bad_wqe("the queue pair lacks this opcode"))?;
        let format = verb.is_atomic().then(|| {
            Format::of(env.hca, limits.service, wqe)
                .ok_or(Failure::bad_wqe("the card lacks this atomic operation or its size"))
        });
        let format = format.transpose()?;
        let mut rest = &wqe[control::BYTES..];
        let mut take = |is_there: bool, len: usize| {
            let segment = rest.split_off(..if is_there { len } else { 0 });
            segment.ok_or(Failure::bad_wqe("the WQE is shorter than its segments"))
        };
        let vector = take(limits.service != Service::Rc, av::BYTES)?;
        let remote = take(!matches!(verb, Verb::Send(_)), wqe_raddr_seg::BYTES)?;
        let operands = take(verb.is_atomic(), format.as_ref().map_or(0, |format| format.len))?;
        let target = (!vector.is_empty()).then(|| Target::read(env, vector, limits.service));
        let (target, sg_list) =
            (target.transpose()?, SgList::of_send(&mut env.hca.stats, rest, limits.pd)?);

        if verb.is_read_or_atomic() && sg_list.has_inline_data() {
            return Err(Failure::bad_wqe("a read or an atomic operation has inlined data"));
        } else if verb == Verb::Read && wqe.len() > MAX_READ_WQE_LEN {
            return Err(Failure::bad_wqe("a read's WQE is longer than 512 bytes"));
        } else if format.as_ref().is_some_and(|format| sg_list.len() != format.word_len) {
            return Err(Failure::bad_length(
                "an atomic result's buffer is not the size of the word",
            ));
        } else if sg_list.len() > limits.longest_message {
            return Err(Failure::bad_length("the message is longer than the queue pair allows"));
        }
        let flags = control::FM_CE_SE.get(wqe) as u8;
        let answers_inline = verb.is_read_or_atomic()
            && flags & WqeControl::CQ_UPDATE.0 != 0
            && (1..=limits.inline_limit).contains(&sg_list.len());
        if !answers_inline {
            sg_list.check(
                env.hca,
                if verb.is_read_or_atomic() { Access::LocalWrite } else { Access::LocalRead },
            )?;
        }
        let request = Self {
            serial,
            verb,
            fence: match FenceMode(flags & FENCE_BITS) {
                FenceMode::NONE | FenceMode::INITIATOR_SMALL => Fence::Nothing,
                FenceMode::FENCE | FenceMode::SMALL_AND_FENCE => Fence::ReadsAndAtomics,
                FenceMode::STRONG_ORDERING => Fence::Everything,
                _ => return Err(Failure::bad_wqe("no such fence")),
            },
            solicited: flags & WqeControl::SOLICITED.0 != 0,
            extra: control::IMM.get32(wqe),
            address: wqe_raddr_seg::RADDR.get(remote),
            rkey: wqe_raddr_seg::RKEY.get32(remote),
            operands: format.map(|format| format.operands(operands)).unwrap_or_default(),
            sg_list,
            answers_inline,
        };
        Ok((request, target))
    }
}
