//! Adding completions to CQs, and arming them.
//!
//! A completion is first delayed, if the timing is irregular; then compressed, if it is a frame's
//! and the CQ compresses; and then written.

mod compression;
mod queue;

use cxpmd_prm::{
    CqErrorSyndrome, CqStatus, CqeFormat, MINI_CQE_ARRAY_SIZE, cq_doorbell_record as record, cqe64,
};

use self::compression::{LONGEST_WAIT, Session, shared_part};
use self::queue::Arming;
pub(crate) use self::queue::Cq;
use super::Hca;
use super::cqe::Cqe;
use super::event::Event;
use super::ring::COUNTER_MASK;
use crate::fault_injection::Lie;
use crate::host::Host;

/// Adds a completion to a queue, now or, on an irregular card, later.
#[inline]
pub(crate) fn complete(hca: &mut Hca, host: &mut dyn Host, number: u32, cqe: &mut Cqe) {
    add(hca, host, number, cqe, None);
}

/// Adds a completion whose 128-byte entry starts with up to 64 bytes of `data`.
pub(crate) fn complete_with_data(
    hca: &mut Hca,
    host: &mut dyn Host,
    number: u32,
    cqe: &mut Cqe,
    data: &[u8],
) {
    if let Some(cq) = hca.cqs.get_mut(number).filter(|cq| cq.status == CqStatus::OK) {
        cq.data.push_back(std::array::from_fn(|at| data.get(at).copied().unwrap_or(0)));
        hca.stats.bus_cqe_bytes += cqe64::BYTES as u64;
        cqe64::FORMAT.set(cqe, CqeFormat::INLINE_DATA64_SEG);
        add(hca, host, number, cqe, None);
    }
}

/// Adds the completion of a received frame, or a filler CQE: only these may be compressed.
/// `advance` is how far `wqe_counter` moves on for the next one: 1, or the strides used on an MPRQ.
#[inline]
pub(crate) fn complete_frame(
    hca: &mut Hca,
    host: &mut dyn Host,
    number: u32,
    cqe: &mut Cqe,
    advance: u16,
) {
    add(hca, host, number, cqe, Some(advance));
}

#[inline]
fn add(hca: &mut Hca, host: &mut dyn Host, number: u32, cqe: &mut Cqe, advance: Option<u16>) {
    if !hca.timing.is_irregular() {
        add_now(hca, host, number, cqe, advance);
    } else if let Some(cq) = hca.cqs.get_mut(number) {
        if cq.delayed.is_empty() {
            cq.delayed_until = hca.now + hca.timing.delay();
            hca.delayed_cqs.push(number);
        }
        cq.delayed.push_back((*cqe, advance));
    }
}

#[inline]
fn add_now(hca: &mut Hca, host: &mut dyn Host, number: u32, cqe: &mut Cqe, advance: Option<u16>) {
    if let Some(advance) = advance {
        compress(hca, host, number, cqe, advance);
    } else {
        end_session(hca, host, number);
        write(hca, host, number, cqe, 1);
    }
}

#[inline]
fn write(hca: &mut Hca, host: &mut dyn Host, number: u32, cqe: &mut Cqe, count: usize) {
    let Some(cq) = hca.cqs.get_mut(number).filter(|cq| cq.status == CqStatus::OK) else {
        return;
    };
    hca.stats.lies += u64::from(hca.faults.garble(Lie::Completions, cqe));
    let overruns = std::mem::take(&mut hca.faults.overruns_next);
    let syndrome = match if overruns { Ok(false) } else { cq.write(host, cqe, count) } {
        Ok(true) => {
            hca.stats.cqes += count as u64;
            hca.stats.bus_cqe_bytes += cqe64::BYTES as u64;
            if count > 1 {
                hca.stats.compressed_cqes += count as u64;
                hca.stats.compression_sessions += 1;
                let arrays = count.div_ceil(MINI_CQE_ARRAY_SIZE);
                hca.stats.bus_cqe_bytes += (arrays * cqe64::BYTES) as u64;
            }
            let solicited = cqe64::SOLICITED.is_set(cqe);
            if solicited {
                cq.solicited = cq.produced;
            }
            if cq.arming == Arming::Any || (cq.arming == Arming::Solicited && solicited) {
                hca.events.push_back(cq.fire(number));
            }
            return;
        }
        Ok(false) => {
            tracing::debug!("CQ {number:#x} overran");
            cq.status = CqStatus::CQ_OVERFLOW;
            hca.stats.cq_overruns += 1;
            hca.diagnostics.cq_overruns += 1;
            CqErrorSyndrome::CQ_OVERRUN
        }
        Err(fault) => {
            cq.status = CqStatus::CQ_WRITE_FAIL;
            hca.stats.note_fault(fault, "writing a completion");
            CqErrorSyndrome::CQ_ACCESS_VIOLATION_ERROR
        }
    };
    hca.events.push_back(Event::CqError { cq: number, syndrome });
}

/// Writes some of the delayed completions of each CQ whose time has come.
pub(crate) fn release_due(hca: &mut Hca, host: &mut dyn Host) -> bool {
    let mut worked = false;
    for index in (0..hca.delayed_cqs.len()).rev() {
        let number = hca.delayed_cqs[index];
        if let Some(cq) = hca.cqs.get_mut(number).filter(|cq| cq.delayed_until <= hca.now) {
            cq.delayed_until = hca.now + hca.timing.delay();
            let count = hca.timing.batch(cq.delayed.len());
            release(hca, host, number, count);
            worked = true;
        }
    }
    worked
}

/// Writes all of a CQ's delayed completions, as a card does before it answers a command that stops
/// a queue.
pub(crate) fn write_delayed(hca: &mut Hca, host: &mut dyn Host, number: u32) {
    release(hca, host, number, usize::MAX);
}

fn release(hca: &mut Hca, host: &mut dyn Host, number: u32, count: usize) {
    for _ in 0..count {
        let Some(cq) = hca.cqs.get_mut(number) else { return };
        let Some((mut cqe, advance)) = cq.delayed.pop_front() else { break };
        if cq.delayed.is_empty() {
            hca.delayed_cqs.retain(|&delayed| delayed != number);
        }
        add_now(hca, host, number, &mut cqe, advance);
    }
    end_session(hca, host, number);
}

/// A write to the CQ register of a UAR: the arming word of the doorbell record, and the CQ.
pub(crate) fn arm(hca: &mut Hca, uar: u32, word: u32, number: u32) {
    hca.stats.bus_doorbell_bytes += size_of::<u64>() as u64;
    let Some(cq) = hca.cqs.get_mut(number).filter(|cq| cq.uar == uar) else {
        hca.stats.stray_doorbells += 1;
        return;
    };
    hca.events.extend(arm_with(cq, number, word));
}

/// Applies an arming word, and gives the event if one is due at once.
fn arm_with(cq: &mut Cq, number: u32, word: u32) -> Option<Event> {
    // ASSUMED: any sequence number but the count of the CQ's events arms nothing. Drivers send that
    // count, and Linux puts another number in the record of a CQ that must not be armed.
    if record::ARM_SN.in_word(cq.events) != word & record::ARM_SN.in_word(u32::MAX) {
        return None;
    }
    let only_solicited = record::ARM_SOLICITED.from_word(word) != 0;
    let seen = record::ARM_CONSUMER_INDEX.from_word(word);
    let since = |count: u32| count.wrapping_sub(seen) & COUNTER_MASK;
    let latest = if only_solicited { cq.solicited } else { cq.produced };
    // Arming fires at once if such a CQE lies between the consumer index and the producer's.
    let has_unseen = (1..=since(cq.produced)).contains(&since(latest));
    if has_unseen {
        return Some(cq.fire(number));
    } else if cq.arming != Arming::Any {
        cq.arming = if only_solicited { Arming::Solicited } else { Arming::Any };
    }
    None
}

/// Arms each CQ of a UAR from its doorbell record, as firmware does after losing doorbells. In
/// process, one store to the register can overwrite another before the model sees it.
pub(crate) fn arm_overwritten(hca: &mut Hca, host: &mut dyn Host, uar: u32) {
    for number in hca.cqs.span() {
        if let Some(cq) =
            hca.cqs.get_mut(number).filter(|cq| cq.uar == uar && cq.arming != Arming::Any)
            && let Ok(word) = host.load_be32(cq.record + record::ARM_SN.word() as u64)
        {
            hca.events.extend(arm_with(cq, number, word));
        }
    }
}

/// Adds a frame's completion to the queue's session, or writes it if the queue does not compress.
#[inline]
fn compress(hca: &mut Hca, host: &mut dyn Host, number: u32, cqe: &mut Cqe, advance: u16) {
    let Some(session) = hca.cqs.get(number).and_then(|cq| cq.session.as_ref()) else {
        return write(hca, host, number, cqe, 1);
    };
    if session.len() > 0 && !session.admits(cqe) {
        end_session(hca, host, number);
    }
    let Some(cq) = hca.cqs.get_mut(number) else { return };
    // DPDK's vector code reads a session without wrapping, so a card's must stop at the ring's end.
    let to_ring_end = (1 << cq.log_size) - cq.produced as usize % (1 << cq.log_size);
    let Some(session) = &mut cq.session else { return };
    if session.len() == 0 {
        session.limit = hca.timing.batch(session.longest).min(to_ring_end);
        (session.first, session.shared) = (*cqe, shared_part(cqe));
        if !std::mem::replace(&mut session.listed, true) {
            hca.compressing_cqs.push(number);
        }
    }
    session.push(cqe, advance);
    if session.len() >= session.limit {
        end_session(hca, host, number);
    }
}

/// Writes the CQ's open compression session, if it has one. A session of one is written as a plain
/// CQE.
#[inline]
fn end_session(hca: &mut Hca, host: &mut dyn Host, number: u32) {
    if let Some((mut title, count)) = session_of(hca, number).and_then(|session| session.title()) {
        write(hca, host, number, &mut title, count);
        if let Some(session) = session_of(hca, number) {
            session.minis.clear();
        }
    }
}

#[inline]
fn session_of(hca: &mut Hca, number: u32) -> Option<&mut Session> {
    hca.cqs.get_mut(number)?.session.as_deref_mut()
}

/// Why the receiver has stopped taking frames for this step.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RxPause {
    /// It has taken a whole batch.
    BatchDone,
    /// A frame waits for a buffer.
    NoBuffer,
    /// No frame is coming.
    NoFrame,
}

/// Ends the compression sessions that should not stay open over this pause, and says whether any
/// did.
///
/// A session stays open while frames keep coming, so that its length does not depend on the
/// driver's pace or on the size of a batch.
pub(crate) fn pause(hca: &mut Hca, host: &mut dyn Host, pause: RxPause) -> bool {
    let mut worked = false;
    for index in (0..hca.compressing_cqs.len()).rev() {
        let number = hca.compressing_cqs[index];
        if let Some(cq) = hca.cqs.get_mut(number) {
            let all_taken = pause == RxPause::NoBuffer && cq.is_caught_up(host);
            let Some(session) = &mut cq.session else { continue };
            let has_grown = session.grew_at.is_none();
            let waited = hca.now - *session.grew_at.get_or_insert(hca.now);
            let goes_on = match pause {
                RxPause::BatchDone => has_grown,
                RxPause::NoBuffer => !all_taken && waited < LONGEST_WAIT,
                RxPause::NoFrame => false,
            };
            if goes_on && session.len() > 0 {
                continue;
            }
            session.listed = false;
            worked |= session.len() > 0;
            end_session(hca, host, number);
        }
        hca.compressing_cqs.swap_remove(index);
    }
    worked
}
