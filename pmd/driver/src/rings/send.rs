//! The producer's side of a send queue.

use std::sync::Arc;

use cxpmd_mem::{Window, barrier};
use cxpmd_prm::{
    Bits, SEND_DOORBELL_RECORD, SEND_WQE_BB, SEND_WQE_DS, WqeControl, WqeOpcode, wqe_ctrl_seg,
    wqe_data_seg,
};

use super::Record;
use crate::resources::DoorbellRegister;

pub(crate) const SEGMENTS_PER_BLOCK: usize = SEND_WQE_BB / SEND_WQE_DS;

/// Sixteen bytes of a WQE, as two big-endian halves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(16))]
pub(crate) struct Segment(pub [u64; 2]);

impl Segment {
    /// A pointer to `len` bytes. A length of 0 would mean 2 GiB.
    #[inline(always)]
    pub fn data(len: u32, key: u32, address: u64) -> Self {
        const _: () = assert!(wqe_data_seg::LKEY.word() == 4 && wqe_data_seg::ADDR.word() == 8);
        Self([(u64::from(len) << 32 | u64::from(key)).to_be(), address.to_be()])
    }

    #[inline(always)]
    pub fn from_bytes(bytes: [u8; SEND_WQE_DS]) -> Self {
        let halves = bytes.as_chunks().0;
        Self([u64::from_ne_bytes(halves[0]), u64::from_ne_bytes(halves[1])])
    }
}

pub(crate) struct SendRing {
    blocks: Window,
    size: u16,
    /// One less than the ring's bytes.
    mask: usize,
    /// Counters of blocks, which wrap as the card's do: the next, and the first that is not free.
    produced: u16,
    limit: u16,
    /// `produced` at the last doorbell.
    rung: u16,
    /// The first eight bytes of the last WQE, which are the doorbell's value.
    last_words: u64,
    /// The same with only the queue's number.
    number: u64,
    record: Record,
    register: Window,
    /// Counts this ring among the register's users.
    doorbell: Arc<DoorbellRegister>,
    is_combined: bool,
    /// Doorbells alternate between the register's halves.
    half: usize,
    other_half: usize,
}

impl SendRing {
    /// Takes `size` blocks, a power of two below 65,536.
    pub fn new(
        blocks: Window,
        size: usize,
        number: u32,
        record: &Window,
        doorbell: Arc<DoorbellRegister>,
    ) -> Self {
        let register = doorbell.halves.clone();
        assert!(size.is_power_of_two() && blocks.contains(0, size * SEND_WQE_BB));
        assert!(blocks.as_ptr().cast::<Segment>().is_aligned());
        assert!(register.len() >= size_of::<u64>() && register.as_ptr().cast::<u64>().is_aligned());
        let mask = size * SEND_WQE_BB - 1;
        let size = size.try_into().expect("the ring's size was checked against the limits");
        Self {
            blocks,
            size,
            mask,
            produced: 0,
            limit: size,
            rung: 0,
            last_words: 0,
            number: u64::from(wqe_ctrl_seg::QPN.in_word(number)).to_be(),
            record: Record::new(record, SEND_DOORBELL_RECORD),
            half: 0,
            other_half: register.len() / 2 / size_of::<u64>() * size_of::<u64>(),
            register,
            is_combined: doorbell.is_combined,
            doorbell,
        }
    }

    #[inline(always)]
    pub fn produced(&self) -> u16 {
        self.produced
    }

    /// The counter that a completion of the last WQE will carry.
    #[inline(always)]
    pub fn last(&self) -> u16 {
        wqe_ctrl_seg::WQE_INDEX.from_word((u64::from_be(self.last_words) >> 32) as u32) as u16
    }

    /// Frees the blocks before `counter`, an earlier value of [`SendRing::produced`].
    #[inline(always)]
    pub fn complete(&mut self, counter: u16) {
        self.limit = counter.wrapping_add(self.size);
    }

    /// Starts again from the first block, as the card does once it has reset the queue.
    pub fn restart(&mut self) {
        (self.produced, self.limit, self.rung) = (0, self.size, 0);
        self.record.publish(0);
    }

    /// The most segments that the next WQE can have.
    #[inline(always)]
    pub fn room(&self) -> usize {
        usize::from(self.limit.wrapping_sub(self.produced)) * SEGMENTS_PER_BLOCK
    }

    /// Where the next WQE starts, and how many segments it can have without wrapping.
    #[inline(always)]
    pub fn front(&self) -> (*mut Segment, usize) {
        let offset = self.offset(self.produced, 0);
        (self.at(offset), self.room().min((self.mask + 1 - offset) / SEND_WQE_DS))
    }

    /// Writes segment `position` of the next WQE, wrapping at the ring's end. The WQE must fit
    /// in [`SendRing::room`].
    #[inline(always)]
    pub fn write(&mut self, position: usize, segment: Segment) {
        // SAFETY: the offset is masked to the ring, whose bounds and alignment `new` checked.
        unsafe { self.at(self.offset(self.produced, position)).write(segment) };
    }

    /// Writes the segments after the next WQE's control segment that share its block, and so
    /// cannot wrap.
    #[inline(always)]
    pub fn write_first_block(&mut self, segments: &[Segment; SEGMENTS_PER_BLOCK - 1]) {
        let after_control = self.at(self.offset(self.produced, 0)).wrapping_add(1);
        // SAFETY: the block is inside the ring, whose bounds and alignment `new` checked.
        unsafe { after_control.cast::<[Segment; SEGMENTS_PER_BLOCK - 1]>().write(*segments) };
    }

    /// Ends the next WQE, of `segments` in all, by writing its control segment.
    #[inline(always)]
    pub fn commit(&mut self, opcode: WqeOpcode, segments: usize) {
        self.commit_with(opcode, segments, 0);
    }

    /// As [`SendRing::commit`], with `options` as the control segment's second half.
    #[inline(always)]
    pub fn commit_with(&mut self, opcode: WqeOpcode, segments: usize, options: u64) {
        // Each part is swapped by itself, so that constant ones cost nothing.
        let in_first =
            |field: Bits, value: u16| (u64::from(field.in_word(value.into())) << 32).to_be();
        let constant = in_first(wqe_ctrl_seg::OPCODE, opcode.0.into()) | (segments as u64).to_be();
        self.last_words = self.number | constant | in_first(wqe_ctrl_seg::WQE_INDEX, self.produced);
        self.write(0, Segment([self.last_words, options.to_be()]));
        self.produced = self.produced.wrapping_add(
            ((segments + SEGMENTS_PER_BLOCK - 1) >> SEGMENTS_PER_BLOCK.ilog2()) as u16,
        );
    }

    /// Asks for a completion of the last WQE, which must not have been rung yet.
    #[inline(always)]
    pub fn signal_last(&mut self) {
        let control = self.at(self.offset(self.last(), 0)).cast::<u8>();
        // SAFETY: the byte is in a control segment inside the ring.
        unsafe { control.add(wqe_ctrl_seg::FM_CE_SE.byte()).write(WqeControl::CQ_UPDATE.0) };
    }

    /// Hands all committed WQEs to the card.
    #[inline(always)]
    pub fn ring(&mut self) {
        self.record.publish(self.produced.into());
        let register = self.register.as_ptr().wrapping_add(self.half).cast::<u64>();
        if self.is_combined {
            std::hint::cold_path();
            self.ring_combined(self.rung, register);
        } else {
            barrier::before_doorbell();
            // SAFETY: `half` is 0 or `other_half`, both aligned and inside the register.
            unsafe { register.write_volatile(self.last_words) };
        }
        self.half ^= self.other_half;
        self.rung = self.produced;
    }

    /// Whether a WQE has been committed since the last doorbell.
    #[inline(always)]
    pub fn is_unrung(&self) -> bool {
        self.rung != self.produced
    }

    pub(super) fn doorbell_value(&self) -> u64 {
        self.last_words
    }

    /// The most bytes that may be written to a half of the register.
    pub(super) fn longest_copy(&self) -> usize {
        if self.doorbell.is_exclusive { self.other_half } else { 0 }
    }

    /// Where in the ring the WQE that starts at `counter` has its segment `position`.
    #[inline(always)]
    pub(super) fn offset(&self, counter: u16, position: usize) -> usize {
        let block = usize::from(counter) + position / SEGMENTS_PER_BLOCK;
        ((block * SEND_WQE_BB) & self.mask) + position % SEGMENTS_PER_BLOCK * SEND_WQE_DS
    }

    #[inline(always)]
    pub(super) fn at(&self, offset: usize) -> *mut Segment {
        self.blocks.as_ptr().wrapping_add(offset).cast()
    }
}
