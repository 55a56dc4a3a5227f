//! MPRQs (striding RQs): each WQE gives one buffer, which frames fill stride by stride.

use cxpmd_prm::{
    MPWQE_LOG_NUM_STRIDES_BASE, MPWQE_LOG_NUM_STRIDES_EXT_BASE, MPWQE_LOG_NUM_STRIDES_MAX,
    MPWQE_LOG_STRIDE_SZ_BASE, Nested, WqType, cmd_hca_cap, cqe64, mpwrq_cqe_bc as count, wq,
    wqe_data_seg, wqe_srq_next_seg,
};

use super::work_queue::WorkQueue;
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, require};
use crate::hca::cqe::{Cqe, Failure};
use crate::hca::mkey::{KeyError, KeyedAddress, Mkey};
use crate::hca::objects::Table;
use crate::host::Host;

/// A WQE has a link to the next, which a cyclic queue ignores, and then one data segment.
const WQE_LEN: usize = wqe_srq_next_seg::BYTES + wqe_data_seg::BYTES;
/// What `two_byte_shift_en` puts before each frame, to align its IP header.
const SHIFT: [u8; 2] = [0; 2];

pub(super) struct Strides {
    per_wqe: usize,
    log_len: u32,
    padding: &'static [u8],
    is_linked: bool,
    /// The WQE that is being filled, once it has been read.
    wqe: Option<[u8; WQE_LEN]>,
    /// Its index, in a linked list.
    head: u16,
    /// How many of its strides are taken.
    used: usize,
}

impl Strides {
    /// Reads from the `wq` at `place` how a queue's buffers are divided, if they are.
    pub fn read(
        hca: &Hca,
        command: &mut Command,
        place: Nested,
        queue: &WorkQueue,
    ) -> Outcome<Option<Self>> {
        if queue.kind == WqType::CYCLIC {
            return Ok(None);
        }
        let has = |field| hca.capabilities.has(field);
        require(has(cmd_hca_cap::STRIDING_RQ), "the function has no multi-packet receive queues")?;
        require(1 << queue.log_stride >= WQE_LEN, "a multi-packet WQE has two segments")?;
        let field = wq::LOG_WQE_NUM_OF_STRIDES;
        let above_base = command.get32(place.field(field));
        // The field is a two's complement offset from the base, so large values stand for fewer.
        let log_count = match MPWQE_LOG_NUM_STRIDES_BASE + above_base {
            log_count @ ..=MPWQE_LOG_NUM_STRIDES_MAX => log_count,
            beyond => beyond - (1 << field.width),
        };
        let fewest = if has(cmd_hca_cap::EXT_STRIDE_NUM_RANGE) {
            MPWQE_LOG_NUM_STRIDES_EXT_BASE
        } else {
            MPWQE_LOG_NUM_STRIDES_BASE
        };
        require(log_count >= fewest, "the number of strides is out of range")?;
        Ok(Some(Self {
            per_wqe: 1 << log_count,
            log_len: MPWQE_LOG_STRIDE_SZ_BASE + command.get32(place.field(wq::LOG_WQE_STRIDE_SIZE)),
            padding: if command.flag(place.field(wq::TWO_BYTE_SHIFT_EN)) { &SHIFT } else { &[] },
            is_linked: queue.kind == WqType::LINKED_LIST_STRIDING_RQ,
            wqe: None,
            head: 0,
            used: 0,
        }))
    }

    pub fn reset(&mut self) {
        (self.wqe, self.head, self.used) = (None, 0, 0);
    }

    #[inline]
    pub fn needed_for(&self, frame_len: usize) -> usize {
        (self.padding.len() + frame_len + (1 << self.log_len) - 1) >> self.log_len
    }

    #[inline]
    pub fn left(&self) -> usize {
        self.per_wqe - self.used
    }

    /// The longest frame that the rest of the WQE holds.
    pub fn room(&self) -> usize {
        (self.left() << self.log_len).saturating_sub(self.padding.len())
    }

    /// Whether the next frame starts a WQE.
    #[inline]
    pub fn is_fresh(&self) -> bool {
        self.used == 0
    }

    /// Writes a frame to the next strides.
    #[inline]
    pub fn store(
        &mut self,
        queue: &WorkQueue,
        mkeys: &Table<Mkey>,
        host: &mut dyn Host,
        frame: &[u8],
    ) -> Result<(), Failure> {
        let (per_wqe, log_len) = (self.per_wqe, self.log_len);
        let buffer = &self.fetch(queue, host)?[wqe_srq_next_seg::BYTES..];
        // ASSUMED: both errors, which no driver is known to cause.
        if wqe_data_seg::BYTE_COUNT.get(buffer) < (per_wqe as u64) << log_len {
            return Err(Failure::bad_wqe("the buffer is shorter than its strides"));
        }
        let (key, start) = (wqe_data_seg::LKEY.get32(buffer), wqe_data_seg::ADDR.get(buffer));
        if self.needed_for(frame.len()) > self.left() {
            return Err(Failure::bad_length("the frame is longer than all the strides of a WQE"));
        }
        let address = start.wrapping_add((self.used as u64) << log_len);
        let mut to = KeyedAddress { key, pd: queue.pd, address };
        if !self.padding.is_empty() {
            mkeys.write(host, to, self.padding).map_err(KeyError::failure)?;
            to.address = address.wrapping_add(self.padding.len() as u64);
        }
        mkeys.write(host, to, frame).map_err(KeyError::failure)
    }

    /// The WQE that is being filled, which is read only once.
    #[inline]
    pub fn fetch(&mut self, queue: &WorkQueue, host: &mut dyn Host) -> Result<&[u8], Failure> {
        let wqe = match &mut self.wqe {
            Some(wqe) => wqe,
            unread => {
                let offset = match u64::from(self.head) {
                    _ if !self.is_linked => queue.next_offset(),
                    head if head >> queue.log_size == 0 => head << queue.log_stride,
                    _ => return Err(Failure::bad_wqe("a link leads out of the ring")),
                };
                let mut wqe = [0; WQE_LEN];
                queue.ring.read(host, offset, &mut wqe).map_err(Failure::read_fault)?;
                unread.insert(wqe)
            }
        };
        Ok(wqe)
    }

    /// Takes the next `strides` strides, and names them in their completion.
    #[inline]
    pub fn consume(&mut self, queue: &mut WorkQueue, cqe: &mut Cqe, strides: usize) {
        cqe64::WQE_ID.set(cqe, if self.is_linked { self.head } else { queue.served });
        cqe64::WQE_COUNTER.set(cqe, self.used as u64);
        count::CONSUMED_STRIDES.set(&mut cqe[cqe64::BYTE_CNT.byte()..], strides as u64);
        self.used += strides;
        if self.used == self.per_wqe {
            let link = self.wqe.take().map(|wqe| wqe_srq_next_seg::NEXT_WQE_INDEX.get(&wqe) as u16);
            (self.head, self.used) = (link.unwrap_or(self.head), 0);
            queue.served = queue.served.wrapping_add(1);
        }
    }
}
