//! CQE compression: which completions may share a title, and when a session ends.
//!
//! ASSUMED: all of when a card compresses. DPDK and Linux confirm only the layout.

use std::time::Duration;

use cxpmd_prm::{
    Bits, CqeFormat, MINI_CQE_ARRAY_SIZE, MiniCqeFormat, cmd_hca_cap, cqc, cqe64, create_cq_in,
    mini_cqe8, mpwrq_cqe_bc,
};

use super::{Cq, Cqe, write};
use crate::card::Card;
use crate::firmware::command::{Command, Outcome, require};
use crate::{DmaFault, Host};

/// How long a session waits for a driver that neither posts buffers nor reports its progress.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// What a mini CQE carries, or a driver that asks for compression does without.
const NOT_SHARED: [Bits; 5] = [
    cqe64::BYTE_CNT,
    cqe64::WQE_COUNTER,
    cqe64::TIMESTAMP,
    cqe64::RSS_HASH_RESULT,
    cqe64::CHECK_SUM,
];

/// Why the card has stopped taking frames, for now.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pause {
    /// It has done enough for one step.
    Breath,
    /// A frame waits for a buffer.
    Starved,
    /// No frame is coming.
    Dry,
}

/// The completions of frames that a queue has gathered and not yet written.
pub(super) struct Session {
    format: MiniCqeFormat,
    /// The card's `cqe_compression_max_num`.
    longest: usize,
    /// The length at which this one ends.
    limit: usize,
    first: Cqe,
    /// `first` without the fields that are not shared.
    shared: Cqe,
    minis: Vec<[u8; mini_cqe8::BYTES]>,
    /// The `wqe_counter` that a driver would work out for one more completion.
    next_counter: u16,
    /// When the card last paused with this session longer than before. `None` until then.
    grew_at: Option<Duration>,
    /// Whether the queue is among the card's compressing ones.
    listed: bool,
}

impl Session {
    /// Reads from `CREATE_CQ` whether, and how, the queue compresses.
    pub fn read(card: &Card, command: &mut Command, entry_len: u64) -> Outcome<Option<Box<Self>>> {
        let at = |field| create_cq_in::CQ_CONTEXT.field(field);
        let format = MiniCqeFormat(command.get8(at(cqc::MINI_CQE_RES_FORMAT)));
        if !command.flag(at(cqc::CQE_COMP_EN)) {
            return Ok(None);
        }
        let capabilities = &card.capabilities;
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
    fn admits(&self, cqe: &Cqe) -> bool {
        // A filler describes no frame, so it need only be of the same queue and WQE.
        let ends_the_wqe = || {
            mpwrq_cqe_bc::FILLER.is_set(&cqe[cqe64::BYTE_CNT.byte()..])
                && [cqe64::WQE_ID, cqe64::SRQN].iter().all(|at| at.get(cqe) == at.get(&self.first))
        };
        cqe64::WQE_COUNTER.get(cqe) == u64::from(self.next_counter)
            && (shared_part(cqe) == self.shared || ends_the_wqe())
    }

    #[inline]
    fn push(&mut self, cqe: &Cqe, advance: u16) {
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

    /// Unless it is empty: what its first slot is to hold, and how many slots it takes.
    fn title(&self) -> Option<(Cqe, usize)> {
        let (mut title, count) = (self.first, self.len());
        if count > 1 {
            cqe64::FORMAT.set(&mut title, CqeFormat::COMPRESSED);
            cqe64::BYTE_CNT.set(&mut title, count as u64);
        }
        (count > 0).then_some((title, count))
    }
}

#[inline]
fn shared_part(cqe: &Cqe) -> Cqe {
    let mut shared = *cqe;
    for field in NOT_SHARED {
        field.set(&mut shared, 0u8);
    }
    shared
}

/// Writes the mini CQEs of the session whose title is about to take the next slot.
pub(super) fn write_arrays(cq: &Cq, host: &mut dyn Host) -> Result<(), DmaFault> {
    let minis = cq.session.iter().flat_map(|session| session.minis.chunks(MINI_CQE_ARRAY_SIZE));
    for (index, minis) in minis.enumerate() {
        let (mut array, bytes) = ([0; cqe64::BYTES], minis.as_flattened());
        array[..bytes.len()].copy_from_slice(bytes);
        let slot = (index * MINI_CQE_ARRAY_SIZE).max(1) as u32;
        host.write(cq.slot(cq.produced.wrapping_add(slot)), &array)?;
    }
    Ok(())
}

/// Adds a frame's completion to the queue's session, or writes it if the queue does not compress.
#[inline]
pub(super) fn gather(
    card: &mut Card,
    host: &mut dyn Host,
    number: u32,
    cqe: &mut Cqe,
    advance: u16,
) {
    let Some(session) = card.objects.cqs.get(number).and_then(|cq| cq.session.as_ref()) else {
        return write(card, host, number, cqe, 1);
    };
    if session.len() > 0 && !session.admits(cqe) {
        end(card, host, number);
    }
    let Some(cq) = card.objects.cqs.get_mut(number) else { return };
    // DPDK's vector code reads a session without wrapping, so a card's must stop at the ring's end.
    let to_ring_end = (1 << cq.log_size) - cq.produced as usize % (1 << cq.log_size);
    let Some(session) = &mut cq.session else { return };
    if session.len() == 0 {
        session.limit = card.timing.batch(session.longest).min(to_ring_end);
        (session.first, session.shared) = (*cqe, shared_part(cqe));
        if !std::mem::replace(&mut session.listed, true) {
            card.compressing_cqs.push(number);
        }
    }
    session.push(cqe, advance);
    if session.len() >= session.limit {
        end(card, host, number);
    }
}

/// Writes what the queue has gathered, if anything. One completion alone is written as it is.
#[inline]
pub(super) fn end(card: &mut Card, host: &mut dyn Host, number: u32) {
    if let Some((mut title, count)) = session_of(card, number).and_then(|session| session.title()) {
        write(card, host, number, &mut title, count);
        if let Some(session) = session_of(card, number) {
            session.minis.clear();
        }
    }
}

#[inline]
fn session_of(card: &mut Card, number: u32) -> Option<&mut Session> {
    card.objects.cqs.get_mut(number)?.session.as_deref_mut()
}

/// Ends each session that should not outlast the pause, and says whether there was any.
///
/// While frames keep coming, sessions are the same whatever the driver's pace and batches.
pub(crate) fn pause(card: &mut Card, host: &mut dyn Host, pause: Pause) -> bool {
    let mut worked = false;
    for index in (0..card.compressing_cqs.len()).rev() {
        let number = card.compressing_cqs[index];
        if let Some(cq) = card.objects.cqs.get_mut(number) {
            let all_taken = pause == Pause::Starved && cq.is_caught_up(host);
            let Some(session) = &mut cq.session else { continue };
            let has_grown = session.grew_at.is_none();
            let waited = card.now - *session.grew_at.get_or_insert(card.now);
            let goes_on = match pause {
                Pause::Breath => has_grown,
                Pause::Starved => !all_taken && waited < LONGEST_WAIT,
                Pause::Dry => false,
            };
            if goes_on && session.len() > 0 {
                continue;
            }
            session.listed = false;
            worked |= session.len() > 0;
            end(card, host, number);
        }
        card.compressing_cqs.swap_remove(index);
    }
    worked
}
