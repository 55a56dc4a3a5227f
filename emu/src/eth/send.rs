//! From send WQEs onto the wire.

use cxpmd_prm::{
    ChecksumFlags, CqeOpcode, InlineMode, OPC_MOD_MPW, QueueState, SEND_DOORBELL_RECORD,
    SEND_WQE_BB, SEND_WQE_DS, WqeControl, WqeOpcode, cqe64,
    per_protocol_networking_offload_caps as offloads, wqe_ctrl_seg as control, wqe_data_seg,
    wqe_eth_seg, wqe_inline_seg,
};

use super::egress::Egress;
use super::lso::Segmentation;
use super::offloads::Offloads;
use super::state::Ethernet;
use super::steering::Walk;
use super::vlan;
use super::work_queue::WorkQueue;
use crate::hca::cqe::Failure;
use crate::hca::mkey::{KeyError, KeyedAddress, umr};
use crate::hca::{Hca, cq};
use crate::host::Host;
use crate::port::cable::Cable;
use crate::port::headers::{ETHERNET_LEN, Headers, Transport, UDP_LEN};

/// About the most frames and WQEs that one step takes from one queue.
const BATCH: usize = 64;
const MAX_WQE_LEN: usize = 1024;
/// The most that a WQE may gather, as `max_lso_cap` allows.
const MAX_MESSAGE_LEN: usize = 1 << 18;
/// Where the segments start if no header is inlined.
const SEGMENTS_AT: usize = control::BYTES + wqe_eth_seg::BYTES;
const INLINE_HEADER_AT: usize = control::BYTES + wqe_eth_seg::INLINE_HDR_START.byte();
/// Where `fm_ce_se` has the completion mode.
const COMPLETION_MODE_BITS: u8 = WqeControl::CQ_UPDATE_AND_EQE.0;
/// The completion mode, in `fm_ce_se`, that asks for the first error and no flush.
const ONLY_FIRST_ERROR: u8 = 0x04;

/// Buffers that are kept between frames, so that none allocates.
pub(crate) struct Sender {
    wqe: Box<[u8; MAX_WQE_LEN]>,
    frame: Box<[u8]>,
    /// What an LSO WQE has gathered.
    message: Vec<u8>,
    walk: Walk,
}

impl Default for Sender {
    fn default() -> Self {
        let frame = vec![0; MAX_MESSAGE_LEN].into();
        Self { wqe: Box::new([0; MAX_WQE_LEN]), frame, message: Vec::new(), walk: Walk::default() }
    }
}

/// How far a WQE got.
enum Progress {
    Done,
    /// The wire is full. It holds where to go on: a byte offset in an enhanced multi-packet WQE, or
    /// else the index of a frame.
    WireFull(Option<usize>),
}

/// One WQE being carried out.
struct Work<'a> {
    hca: &'a mut Hca,
    eth: &'a mut Ethernet,
    walk: &'a mut Walk,
    host: &'a mut dyn Host,
    cable: &'a mut Cable,
    wqe: &'a [u8],
    frame: &'a mut [u8],
    message: &'a mut Vec<u8>,
    pd: u32,
    min_inline: InlineMode,
    allows_swp: bool,
    frames: usize,
}

impl Sender {
    pub fn step(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        cable: &mut Cable,
    ) -> bool {
        let (mut worked, mut index) = (false, 0);
        while let Some(&number) = eth.sqs.busy.get(index) {
            worked |= self.serve(eth, hca, host, cable, number);
            match eth.sqs.table.get_mut(number) {
                Some(sq) if sq.rung || sq.queue.backlog() > 0 => index += 1,
                resting => {
                    if let Some(sq) = resting {
                        (sq.busy, sq.due) = (false, None);
                    }
                    eth.sqs.busy.remove(index);
                }
            }
        }
        worked
    }

    fn serve(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        cable: &mut Cable,
        number: u32,
    ) -> bool {
        let Some(sq) = eth.sqs.table.get_mut(number) else { return false };
        if hca.now < *sq.due.get_or_insert_with(|| hca.now + hca.timing.delay()) {
            return false;
        }
        sq.due = None;
        let rung = std::mem::take(&mut sq.rung);
        if rung {
            match host.load_be32(sq.queue.record.wrapping_add(SEND_DOORBELL_RECORD as u64)) {
                Ok(counter) => sq.queue.posted = counter as u16,
                Err(fault) => {
                    sq.queue.enter(QueueState::ERR);
                    hca.stats.note_fault(fault, "reading a send queue's doorbell record");
                }
            }
        }
        let (batch, mut done) = (hca.timing.batch(BATCH), 0);
        while done < batch
            && let Some(cost) = self.serve_wqe(eth, hca, host, cable, number)
        {
            done += cost;
        }
        rung || done > 0
    }

    /// Serves the next WQE, or a part of it, and says how much work that was, if any.
    fn serve_wqe(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        cable: &mut Cable,
        number: u32,
    ) -> Option<usize> {
        let sq = eth.sqs.table.get_mut(number).filter(|sq| sq.queue.backlog() > 0)?;
        let failed_before = sq.queue.state == QueueState::ERR;
        if failed_before && !sq.queue.flushes_in_error {
            sq.queue.served = sq.queue.posted;
            return None;
        }
        let fetched = fetch(&sq.queue, host, number, &mut self.wqe);
        let (mut cqe, cqn) = (sq.queue.completion(number), sq.queue.cq);
        let (pd, min_inline, may_send) = (sq.queue.pd, sq.min_inline, sq.may_send);
        let (resume_at, allows_legacy) = (sq.resume_at.take(), sq.allows_legacy_multi_packet);
        let (allows_swp, allows_umr) = (sq.allows_swp, sq.allows_umr);
        let (outcome, frames) = match fetched {
            _ if failed_before => (Err(Failure::FLUSHED), 0),
            Err(failure) => (Err(failure), 0),
            Ok(len)
                if allows_umr
                    && WqeOpcode::read(control::OPCODE, &self.wqe[..]) == WqeOpcode::UMR =>
            {
                (umr::execute(hca, host, pd, &self.wqe[..len]).map(|()| Progress::Done), 0)
            }
            Ok(len) => {
                let (wqe, frame, message) =
                    (&self.wqe[..len], &mut self.frame[..], &mut self.message);
                let mut work = Work {
                    hca,
                    eth,
                    walk: &mut self.walk,
                    host,
                    cable,
                    wqe,
                    frame,
                    message,
                    pd,
                    min_inline,
                    allows_swp,
                    frames: 0,
                };
                (work.carry_out(may_send, allows_legacy, resume_at), work.frames)
            }
        };

        let sq = eth.sqs.table.get_mut(number)?;
        if let Ok(Progress::WireFull(resume_at)) = outcome {
            sq.resume_at = resume_at;
            return (frames > 0).then_some(frames);
        }
        let blocks = wqe_len(&self.wqe[..]).div_ceil(SEND_WQE_BB).clamp(1, sq.queue.backlog());
        sq.queue.served = sq.queue.served.wrapping_add(blocks as u16);
        hca.stats.bus_send_wqe_bytes += (blocks * SEND_WQE_BB) as u64;
        let mode = control::FM_CE_SE.get(&self.wqe[..]) as u8 & COMPLETION_MODE_BITS;
        cqe64::WQE_OPCODE.set(&mut cqe, control::OPCODE.get(&self.wqe[..]));
        let completes = match outcome {
            Ok(_) if mode & WqeControl::CQ_UPDATE.0 == 0 => false,
            Ok(_) => {
                cqe64::TIMESTAMP.set(&mut cqe, sq.queue.clock.read(hca, hca.now));
                cqe64::SOLICITED.set(&mut cqe, mode == WqeControl::CQ_UPDATE_AND_EQE.0);
                true
            }
            Err(_) if failed_before && mode == ONLY_FIRST_ERROR => false,
            Err(failure) => {
                sq.queue.enter(QueueState::ERR);
                hca.diagnostics.error_queues += u64::from(!failed_before);
                failure.report(&mut hca.stats, &mut cqe, CqeOpcode::REQ_ERR);
                true
            }
        };
        if completes {
            cq::complete(hca, host, cqn, &mut cqe);
        }
        Some(frames.max(1))
    }
}

fn wqe_len(wqe: &[u8]) -> usize {
    control::DS.get(wqe) as usize * SEND_WQE_DS
}

/// Copies the next WQE out of its ring, around whose end it may wrap, and gives its length.
fn fetch(
    queue: &WorkQueue,
    host: &mut dyn Host,
    number: u32,
    wqe: &mut [u8; MAX_WQE_LEN],
) -> Result<usize, Failure> {
    let (start, ring_len) = (queue.next_offset(), SEND_WQE_BB << queue.log_size);
    wqe[..control::BYTES].fill(0);
    queue.ring.read(host, start, &mut wqe[..SEND_WQE_BB]).map_err(Failure::read_fault)?;
    let len = wqe_len(wqe);
    let problem = if queue.backlog() > 1 << queue.log_size {
        "more is posted than the ring holds"
    } else if control::WQE_INDEX.get(wqe) != u64::from(queue.served) {
        "the WQE's index is not the queue's counter"
    } else if control::QPN.get32(wqe) != number {
        "the WQE names another queue"
    } else if len == 0 || len.div_ceil(SEND_WQE_BB) > queue.backlog() {
        "the WQE is empty, or longer than what is posted"
    } else {
        let start = (start as usize + SEND_WQE_BB) % ring_len;
        let rest = &mut wqe[SEND_WQE_BB..len.max(SEND_WQE_BB)];
        let (to_end, wrapped) = rest.split_at_mut(rest.len().min(ring_len - start));
        queue.ring.read(host, start as u64, to_end).map_err(Failure::read_fault)?;
        queue.ring.read(host, 0, wrapped).map_err(Failure::read_fault)?;
        return Ok(len);
    };
    Err(Failure::bad_wqe(problem))
}

impl Work<'_> {
    fn carry_out(
        &mut self,
        may_send: bool,
        allows_legacy: bool,
        resume_at: Option<usize>,
    ) -> Result<Progress, Failure> {
        let offers = |field| self.hca.capabilities.ethernet(field);
        match WqeOpcode::read(control::OPCODE, self.wqe) {
            WqeOpcode::NOP => {
                self.hca.stats.wqes_nop += 1;
                Ok(Progress::Done)
            }
            WqeOpcode::LSO
                if may_send
                    && allows_legacy
                    && control::OPMOD.get(self.wqe) == u64::from(OPC_MOD_MPW) =>
            {
                self.send_legacy_mpw(resume_at)
            }
            _ if control::OPMOD.is_set(self.wqe) => Err(Failure::bad_wqe("no such modifier")),
            _ if !may_send => Err(Failure::bad_wqe("a queue with no TIS cannot send")),
            WqeOpcode::SEND => self.send_one(),
            WqeOpcode::LSO => self.send_lso(resume_at),
            WqeOpcode::ENHANCED_MPSW if offers(offloads::ENHANCED_MULTI_PKT_SEND_WQE) != 0 => {
                self.send_empw(resume_at)
            }
            _ => Err(Failure::bad_wqe("the function lacks this opcode on a send queue")),
        }
    }

    /// Checks the Ethernet segment. Gives its offloads and the length of its inlined header,
    /// which is 0 if it has a tag to insert.
    fn ethernet_segment(&self) -> Result<(Offloads, usize), Failure> {
        let segment = self.wqe.get(control::BYTES..SEGMENTS_AT);
        let segment = segment.ok_or(Failure::bad_wqe("the WQE has no Ethernet segment"))?;
        let asked = Offloads::read(segment, self.allows_swp)?;
        if wqe_eth_seg::INSERT_VLAN.is_set(segment) {
            vlan::check_request(self.hca, self.wqe).map(|()| (asked, 0))
        } else {
            Ok((asked, wqe_eth_seg::INLINE_HDR_SZ.get(segment) as usize))
        }
    }

    fn send_one(&mut self) -> Result<Progress, Failure> {
        let (asked, inlined) = self.ethernet_segment()?;
        if self.is_wire_full() {
            return Ok(Progress::WireFull(None));
        }
        let mut len = self.gather_message(inlined)?;
        let segment = &self.wqe[control::BYTES..];
        if wqe_eth_seg::INSERT_VLAN.is_set(segment) && len >= ETHERNET_LEN {
            len = vlan::insert(segment, self.frame, len)?;
            self.hca.stats.tags_inserted += 1;
        }
        self.transmit(len, inlined, asked)?;
        self.hca.stats.wqes_send += 1;
        self.hca.stats.wqes_inline_header += u64::from(inlined > 0);
        Ok(Progress::Done)
    }

    fn send_lso(&mut self, resume_at: Option<usize>) -> Result<Progress, Failure> {
        let (asked, inlined) = self.ethernet_segment()?;
        if self.is_wire_full() {
            return Ok(Progress::WireFull(resume_at));
        }
        let (len, mss) = self.gather_for_splitting(inlined, resume_at.is_some())?;
        let header = &self.frame[..inlined];
        let found = asked.locate(&self.eth.parser, &self.hca.capabilities, header)?;
        if found.inner.is_none() && asked.asks(ChecksumFlags::L4_INNER_CSUM) {
            return Err(Failure::bad_wqe("the card finds no IP packet in a tunnel to segment"));
        }
        let segmentation = Segmentation::new(header, found, mss)?;
        for index in resume_at.unwrap_or(0)..segmentation.count(len) {
            if self.is_wire_full() {
                return Ok(Progress::WireFull(Some(index)));
            }
            let len = segmentation.write(self.message, index, self.frame);
            self.transmit(len, inlined, asked)?;
            self.hca.stats.lso_segments += 1;
        }
        self.hca.stats.wqes_lso += 1;
        Ok(Progress::Done)
    }

    /// A legacy multi-packet WQE gathers frames of `mss` bytes each, end to end.
    fn send_legacy_mpw(&mut self, resume_at: Option<usize>) -> Result<Progress, Failure> {
        let (asked, inlined) = self.ethernet_segment()?;
        let (len, mss) = self.gather_for_splitting(inlined, resume_at.is_some())?;
        if inlined > 0 || len == 0 || !len.is_multiple_of(mss) {
            return Err(Failure::bad_wqe("a legacy multi-packet WQE has only frames of its mss"));
        }
        for index in resume_at.unwrap_or(0)..len / mss {
            if self.is_wire_full() {
                return Ok(Progress::WireFull(Some(index)));
            }
            self.frame[..mss].copy_from_slice(&self.message[index * mss..][..mss]);
            // DPDK sends these by pointer on a ConnectX-4 Lx, so no header need be inlined.
            self.transmit(mss, mss, asked)?;
        }
        self.hca.stats.wqes_legacy_multi_packet += 1;
        Ok(Progress::Done)
    }

    /// Gathers into `message`, and gives its length and the WQE's `mss`.
    fn gather_for_splitting(
        &mut self,
        inlined: usize,
        again: bool,
    ) -> Result<(usize, usize), Failure> {
        // A WQE that was held up is gathered again, and its segments count only once.
        let counted = (self.hca.stats.pointer_segments, self.hca.stats.inline_segments);
        let len = self.gather_message(inlined)?;
        if again {
            (self.hca.stats.pointer_segments, self.hca.stats.inline_segments) = counted;
        }
        self.message.clear();
        self.message.extend_from_slice(&self.frame[..len]);
        Ok((len, wqe_eth_seg::MSS.get(&self.wqe[control::BYTES..]) as usize))
    }

    /// Gathers the inlined header and all segments, and gives their length.
    #[inline]
    fn gather_message(&mut self, inlined: usize) -> Result<usize, Failure> {
        let header_end = INLINE_HEADER_AT + inlined;
        let header = self.wqe.get(INLINE_HEADER_AT..header_end);
        let header = header.ok_or(Failure::bad_length("the inlined header is not all there"))?;
        self.frame[..inlined].copy_from_slice(header);
        let (mut at, mut len) = (header_end.next_multiple_of(SEND_WQE_DS), inlined);
        while at < self.wqe.len() {
            (at, len) = self.gather(at, len)?;
        }
        Ok(len)
    }

    /// Each segment of an enhanced multi-packet WQE is a frame.
    fn send_empw(&mut self, resume_at: Option<usize>) -> Result<Progress, Failure> {
        let (asked, inlined) = self.ethernet_segment()?;
        if inlined > 0 || self.wqe.len() == SEGMENTS_AT {
            return Err(Failure::bad_wqe("a multi-packet WQE has frames, and no inlined header"));
        }
        let mut at = resume_at.unwrap_or(SEGMENTS_AT);
        while at < self.wqe.len() {
            if self.is_wire_full() {
                return Ok(Progress::WireFull(Some(at)));
            }
            let is_inline = wqe_inline_seg::INLINE.is_set(&self.wqe[at..]);
            let (next, len) = self.gather(at, 0)?;
            self.transmit(len, if is_inline { len } else { 0 }, asked)?;
            at = next;
        }
        self.hca.stats.wqes_multi_packet += 1;
        Ok(Progress::Done)
    }

    #[inline]
    fn is_wire_full(&mut self) -> bool {
        self.hca.port.is_up() && self.cable.is_full(self.hca.now)
    }

    /// Appends the data segment at offset `at` of the WQE to a frame of `len` bytes. Gives the next
    /// segment's offset and the frame's new length.
    #[inline]
    fn gather(&mut self, at: usize, len: usize) -> Result<(usize, usize), Failure> {
        let segment = &self.wqe[at..];
        let count = wqe_inline_seg::BYTE_COUNT.get(segment) as usize;
        let place = self.frame.get_mut(len..len + count);
        let place = place.ok_or(Failure::bad_length("the message is too long"))?;
        if wqe_inline_seg::INLINE.is_set(segment) {
            let data = wqe_inline_seg::DATA.of(segment).get(..count);
            place.copy_from_slice(data.ok_or(Failure::bad_length("inlined data is cut short"))?);
            self.hca.stats.inline_segments += 1;
            let padded = (wqe_inline_seg::BYTES + count).next_multiple_of(SEND_WQE_DS);
            return Ok((at + padded, len + count));
        }
        if count == 0 {
            return Err(Failure::bad_length("a length of zero stands for 2 GiB"));
        }
        let (key, address) = (wqe_data_seg::LKEY.get32(segment), wqe_data_seg::ADDR.get(segment));
        let from = KeyedAddress { key, pd: self.pd, address };
        self.hca.mkeys.read(self.host, from, place).map_err(KeyError::failure)?;
        self.hca.stats.pointer_segments += 1;
        Ok((at + wqe_data_seg::BYTES, len + count))
    }

    /// Sends the gathered frame, of which the first `inlined` bytes were in the WQE.
    #[inline]
    fn transmit(&mut self, len: usize, inlined: usize, asked: Offloads) -> Result<(), Failure> {
        if self.min_inline != InlineMode::NONE
            && inlined < must_inline(self.min_inline, &self.frame[..len])
        {
            return Err(Failure::HEADERS_NOT_INLINED);
        }
        if asked.has_any() {
            let (frame, stats) = (&mut self.frame[..len], &mut self.hca.stats);
            asked.fill(frame, asked.locate(&self.eth.parser, &self.hca.capabilities, frame)?);
            stats.checksums_offloaded += u64::from(asked.asks(ChecksumFlags::L4_CSUM));
            stats.inner_checksums_offloaded += u64::from(asked.asks(ChecksumFlags::L4_INNER_CSUM));
            stats.frames_with_swp += u64::from(asked.uses_swp());
        }
        self.frames += 1;
        let Self { eth, walk, hca, cable, frame, .. } = self;
        Egress { eth, hca, cable }.send(walk, frame, len);
        Ok(())
    }
}

/// How much of a frame the WQE must hold: all headers up to the mode's, VLAN tags included.
fn must_inline(mode: InlineMode, frame: &[u8]) -> usize {
    let headers = Headers::parse(frame);
    let needed = match headers.ip.filter(|_| mode > InlineMode::L2) {
        None => headers.l2_len,
        Some(ip) => match ip.transport.filter(|_| mode == InlineMode::TCP_UDP) {
            None => ip.payload,
            Some(Transport::Udp) => ip.payload + UDP_LEN,
            Some(Transport::Tcp) => ip.payload + ip.tcp_header_len(frame),
        },
    };
    needed.min(frame.len())
}
