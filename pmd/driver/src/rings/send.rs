//! The producer's side of an SQ, for Ethernet and RDMA alike.
//!
//! A *block* is a WQEBB, the 64 bytes that a WQE's place is counted in. A *segment* is a DS, the 16
//! bytes that its size is counted in.

use std::marker::PhantomData;
use std::sync::Arc;

use cxpmd_mem::{Window, barrier};
use cxpmd_prm::{
    SEND_DOORBELL_RECORD, SEND_WQE_BB, SEND_WQE_DS, WqeControl, WqeOpcode, wqe_ctrl_seg,
    wqe_data_seg, wqe_inline_seg,
};

use super::DoorbellRecord;

pub(crate) const SEGMENTS_PER_BLOCK: usize = SEND_WQE_BB / SEND_WQE_DS;

/// One BlueFlame register of a UAR. Queues can share it as long as each doorbell is a single 64-bit
/// store.
pub(crate) struct DoorbellRegister {
    /// Its two buffers, between which doorbells alternate.
    pub halves: Window,
    /// Whether it is mapped write-combined.
    pub is_combined: bool,
    /// Whether it has one user at most, which may therefore copy whole WQEs to it.
    pub is_exclusive: bool,
}

/// Sixteen bytes of a WQE, as two big-endian halves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(16))]
pub(crate) struct Segment(pub [u64; 2]);

impl Segment {
    /// A data segment, which is the card's form of an SGE. A length of 0 would mean 2 GiB.
    #[inline(always)]
    pub fn data(len: u32, lkey: u32, address: u64) -> Self {
        const _: () = assert!(wqe_data_seg::LKEY.word() == 4 && wqe_data_seg::ADDR.word() == 8);
        Self([(u64::from(len) << 32 | u64::from(lkey)).to_be(), address.to_be()])
    }

    /// The address in a data segment.
    #[inline(always)]
    pub fn address(self) -> u64 {
        u64::from_be(self.0[1])
    }

    #[inline(always)]
    pub fn from_bytes(bytes: [u8; SEND_WQE_DS]) -> Self {
        let halves = bytes.as_chunks().0;
        Self([u64::from_ne_bytes(halves[0]), u64::from_ne_bytes(halves[1])])
    }

    pub fn to_bytes(self) -> [u8; SEND_WQE_DS] {
        std::array::from_fn(|at| self.0[at / 8].to_ne_bytes()[at % 8])
    }

    /// Writes it with one 16-byte store. That is cheaper for a segment that is copied whole; one
    /// that is computed is better written as two halves.
    ///
    /// # Safety
    ///
    /// As for [`std::ptr::write`].
    #[inline(always)]
    pub(super) unsafe fn store(self, to: *mut Self) {
        #[cfg(target_arch = "x86_64")]
        type Whole = std::arch::x86_64::__m128i;
        #[cfg(not(target_arch = "x86_64"))]
        type Whole = u128;
        // SAFETY: the caller's promise, and both types are any sixteen aligned bytes.
        unsafe { to.cast::<Whole>().write(std::mem::transmute::<Self, Whole>(self)) };
    }
}

/// The 16-bit WQE counter, kept in the top half of a word. It then wraps without a mask, and one
/// byte swap of the word gives it in big-endian order in the low half.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct WqeCounter(u32);

impl WqeCounter {
    #[inline(always)]
    fn get(self) -> u16 {
        (self.0 >> 16) as u16
    }

    #[inline(always)]
    fn big_endian(self) -> u32 {
        self.0.swap_bytes()
    }

    /// The counter after a WQE of `segments`.
    #[inline(always)]
    fn after(self, segments: usize) -> Self {
        let blocks = blocks_for(segments);
        Self(self.0.wrapping_add((blocks as u32) << 16))
    }

    /// The counter times the size of a block.
    #[inline(always)]
    fn bytes(self) -> usize {
        (self.0 >> (16 - SEND_WQE_BB.ilog2())) as usize
    }
}

/// Where a ring's next WQE goes. It copies the ring's fields, because the compiler would otherwise
/// load them again after each store to the WQE.
pub(crate) struct NextWqe<'a> {
    blocks: *mut u8,
    start: usize,
    mask: usize,
    _ring: PhantomData<&'a mut SendRing>,
}

impl NextWqe<'_> {
    /// As [`SendRing::write`].
    #[inline(always)]
    pub fn write(&mut self, position: usize, segment: Segment) {
        let offset = offset_from(self.start, position, self.mask);
        // SAFETY: the offset is masked to the ring, whose bounds and alignment `new` checked.
        unsafe { self.blocks.add(offset).cast::<Segment>().write(segment) };
    }
}

/// Writes WQEs of one opcode up to the ring's end, with the ring's state in registers. They count
/// only after [`SendRing::commit_run`].
pub(crate) struct WqeRun {
    last: *mut Segment,
    next: *mut Segment,
    /// The next control segment's first word, with the opcode and the counter. A ring's size divides
    /// 2^16, so the counter does not wrap within a run.
    first_word: u32,
    /// Its second word without the size, big-endian.
    number: u32,
}

impl WqeRun {
    /// Where the next WQE starts.
    #[inline(always)]
    pub fn next(&self) -> *mut Segment {
        self.next
    }

    /// Ends the next WQE, of `segments` in all, by writing its control segment.
    ///
    /// # Safety
    ///
    /// The WQE lies in what [`SendRing::front`] gave when the run began.
    #[inline(always)]
    pub unsafe fn push(&mut self, segments: usize) {
        let size = wqe_ctrl_seg::DS.in_word(segments as u32).to_be();
        // SAFETY: the caller's promise.
        unsafe {
            self.next.cast::<[u32; 4]>().write([self.first_word.to_be(), self.number | size, 0, 0])
        };
        let blocks = blocks_for(segments);
        (self.last, self.next) = (self.next, self.next.wrapping_add(blocks * SEGMENTS_PER_BLOCK));
        self.first_word += blocks as u32 * wqe_ctrl_seg::WQE_INDEX.in_word(1);
    }
}

pub(crate) struct SendRing {
    blocks: Window,
    size: u16,
    /// One less than the ring's bytes.
    mask: usize,
    /// The counter of the next block to write, and of the first one that the card still has.
    produced: WqeCounter,
    limit: u16,
    /// `produced` at the last doorbell.
    doorbelled: WqeCounter,
    /// The first eight bytes of the last WQE, which are the doorbell's value.
    doorbell_words: u64,
    /// Those eight bytes with only the QPN or SQN filled in.
    number: u64,
    record: DoorbellRecord,
    /// The half of the register that is next. Doorbells alternate between the two.
    register: *mut u64,
    /// XORed into `register`, it gives the other half.
    other_half: usize,
    /// Keeps the register mapped. The reference count tells the allocator how many rings use it.
    doorbell: Arc<DoorbellRegister>,
    is_combined: bool,
}

// SAFETY: the pointer is into a window that `doorbell` has, and that any thread may use.
unsafe impl Send for SendRing {}
// SAFETY: as above.
unsafe impl Sync for SendRing {}

impl SendRing {
    /// Takes `size` blocks, a power of two below 65,536.
    pub fn new(
        blocks: Window,
        size: usize,
        number: u32,
        record: &Window,
        doorbell: Arc<DoorbellRegister>,
    ) -> Self {
        let (register, start) = (&doorbell.halves, doorbell.halves.as_ptr().addr());
        assert!(size.is_power_of_two() && blocks.contains(0, size * SEND_WQE_BB));
        assert!(blocks.as_ptr().cast::<Segment>().is_aligned());
        assert!(register.len() >= size_of::<u64>() && register.as_ptr().cast::<u64>().is_aligned());
        let mask = size * SEND_WQE_BB - 1;
        let size = size.try_into().expect("the ring's size was checked against the limits");
        Self {
            blocks,
            size,
            mask,
            produced: WqeCounter::default(),
            limit: size,
            doorbelled: WqeCounter::default(),
            doorbell_words: 0,
            number: u64::from(wqe_ctrl_seg::QPN.in_word(number)).to_be(),
            record: DoorbellRecord::new(record, SEND_DOORBELL_RECORD),
            register: register.as_ptr().cast(),
            other_half: start ^ (start + half_len(register)),
            is_combined: doorbell.is_combined,
            doorbell,
        }
    }

    #[inline(always)]
    pub fn produced(&self) -> u16 {
        self.produced.get()
    }

    /// The counter that a completion of the last WQE will carry.
    #[inline(always)]
    pub fn last(&self) -> u16 {
        wqe_ctrl_seg::WQE_INDEX.from_word((u64::from_be(self.doorbell_words) >> 32) as u32) as u16
    }

    /// Frees the blocks before `counter`, an earlier value of [`SendRing::produced`].
    #[inline(always)]
    pub fn complete(&mut self, counter: u16) {
        self.limit = counter.wrapping_add(self.size);
    }

    /// Starts again from the first block, as the card does once it has reset the queue.
    pub fn restart(&mut self) {
        (self.produced, self.limit, self.doorbelled) =
            (WqeCounter::default(), self.size, WqeCounter::default());
        self.record.publish(0);
    }

    /// The most segments that the next WQE can have.
    #[inline(always)]
    pub fn room(&self) -> usize {
        usize::from(self.limit.wrapping_sub(self.produced())) * SEGMENTS_PER_BLOCK
    }

    /// Where the next WQE starts, and how many segments it can have without wrapping.
    #[inline(always)]
    pub fn front(&self) -> (*mut Segment, usize) {
        let offset = self.next_offset(0);
        (self.at(offset), self.room().min((self.mask + 1 - offset) / SEND_WQE_DS))
    }

    /// Writes segment `position` of the next WQE, wrapping at the ring's end. The WQE must fit
    /// in [`SendRing::room`].
    #[inline(always)]
    pub fn write(&mut self, position: usize, segment: Segment) {
        self.next_wqe().write(position, segment);
    }

    #[inline(always)]
    pub fn next_wqe(&mut self) -> NextWqe<'_> {
        let (blocks, start) = (self.blocks.as_ptr(), self.produced.bytes());
        NextWqe { blocks, start, mask: self.mask, _ring: PhantomData }
    }

    /// How many blocks are free before the ring's end.
    #[inline(always)]
    pub fn contiguous_blocks(&self) -> usize {
        self.front().1 / SEGMENTS_PER_BLOCK
    }

    #[inline(always)]
    pub fn run(&mut self, opcode: WqeOpcode) -> WqeRun {
        let first_word = wqe_ctrl_seg::WQE_INDEX.in_word(self.produced().into())
            | wqe_ctrl_seg::OPCODE.in_word(opcode.0.into());
        let (number, next) =
            ((u64::from_be(self.number) as u32).to_be(), self.at(self.next_offset(0)));
        WqeRun { last: next, next, first_word, number }
    }

    /// # Safety
    ///
    /// It is this ring's latest run, and has one WQE or more.
    #[inline(always)]
    pub unsafe fn commit_run(&mut self, run: &WqeRun) {
        self.produced = WqeCounter(wqe_ctrl_seg::WQE_INDEX.from_word(run.first_word) << 16);
        // SAFETY: the caller's promise, so it points to a control segment in the ring.
        self.doorbell_words = unsafe { run.last.read() }.0[0];
    }

    /// Segment `position` of the WQE that was written at `counter`, until another takes its place.
    pub fn read(&self, counter: u16, position: usize) -> Segment {
        // SAFETY: the offset is masked to the ring, whose bounds and alignment `new` checked.
        unsafe { self.at(self.offset(counter, position)).read() }
    }

    /// Writes the segments after the next WQE's control segment that share its block, and so
    /// cannot wrap.
    #[inline(always)]
    pub fn write_first_block(&mut self, segments: &[Segment; SEGMENTS_PER_BLOCK - 1]) {
        let after_control = self.at(self.next_offset(0)).wrapping_add(1);
        // SAFETY: the block is inside the ring, whose bounds and alignment `new` checked.
        unsafe { after_control.cast::<[Segment; SEGMENTS_PER_BLOCK - 1]>().write(*segments) };
    }

    /// Ends the next WQE, of `segments` in all, by writing its control segment.
    #[inline(always)]
    pub fn commit(&mut self, opcode: WqeOpcode, segments: usize) {
        self.commit_with(opcode, segments, 0);
    }

    /// As [`SendRing::commit`], with `options` as the control segment's second half. Returns the
    /// WQE's counter, big-endian.
    #[inline(always)]
    pub fn commit_with(&mut self, opcode: WqeOpcode, segments: usize, options: u64) -> u32 {
        self.commit_with_opmod(opcode, 0, segments, options)
    }

    /// As [`SendRing::commit_with`], with an opcode modifier.
    #[inline(always)]
    pub fn commit_with_opmod(
        &mut self,
        opcode: WqeOpcode,
        opmod: u8,
        segments: usize,
        options: u64,
    ) -> u32 {
        let (control, counter) = (self.at(self.next_offset(0)), self.produced);
        let opmod = u64::from(wqe_ctrl_seg::OPMOD.in_word(opmod.into())) << 32;
        let words = control_words(self.number, counter, opcode, segments) | opmod.to_be();
        (self.doorbell_words, self.produced) = (words, counter.after(segments));
        // SAFETY: the offset is masked to the ring, whose bounds and alignment `new` checked.
        unsafe { control.write(Segment([words, options.to_be()])) };
        counter.big_endian()
    }

    /// Writes a whole WQE, with `body` after its control segment, as [`SendRing::commit_with`]
    /// does. The ring's state is read only once.
    #[inline(always)]
    pub fn push<const LEN: usize>(
        &mut self,
        opcode: WqeOpcode,
        options: u64,
        body: [Segment; LEN],
    ) -> u32 {
        let places: [_; LEN] = std::array::from_fn(|index| self.at(self.next_offset(1 + index)));
        let counter = self.commit_with(opcode, 1 + LEN, options);
        for index in 0..LEN {
            // SAFETY: the offset is masked to the ring, whose bounds and alignment `new` checked.
            unsafe { body[index].store(places[index]) };
        }
        counter
    }

    /// Whether an inline segment of `len` bytes, at the start of the next WQE's second block, would
    /// end before the ring does.
    #[inline(always)]
    pub fn fits_inline(&self, len: usize) -> bool {
        self.next_offset(SEGMENTS_PER_BLOCK) + wqe_inline_seg::BYTES + len - 1 <= self.mask
    }

    /// As [`SendRing::push`], for a WQE that has `first` in the rest of its first block, and then
    /// `header` and `payload` inlined. The ring [must fit them](SendRing::fits_inline).
    #[inline(always)]
    pub fn push_inline<const LEN: usize>(
        &mut self,
        (opcode, options): (WqeOpcode, u64),
        first: &[Segment; SEGMENTS_PER_BLOCK - 1],
        (header, payload): ([u8; LEN], &[u8]),
    ) -> u32 {
        let len = LEN + payload.len();
        assert!(self.fits_inline(len));
        let [control, inline] = [0, SEGMENTS_PER_BLOCK].map(|at| self.at(self.next_offset(at)));
        let segments = SEGMENTS_PER_BLOCK + (wqe_inline_seg::BYTES + len).div_ceil(SEND_WQE_DS);
        let counter = self.commit_with(opcode, segments, options);
        // SAFETY: the first block and those bytes lie in the ring, whose bounds and alignment `new`
        // checked.
        unsafe {
            control.add(1).cast::<[Segment; SEGMENTS_PER_BLOCK - 1]>().write(*first);
            inline.cast::<u32>().write((wqe_inline_seg::INLINE.in_word(1) | len as u32).to_be());
            let data = inline.cast::<u8>().add(wqe_inline_seg::BYTES);
            data.cast::<[u8; LEN]>().write(header);
            copy_few(payload, data.add(LEN));
        }
        counter
    }

    /// Asks for a CQE for the last WQE, before its doorbell is rung.
    #[inline(always)]
    pub fn signal_last(&mut self) {
        let control = self.at(self.offset(self.last(), 0)).cast::<u8>();
        // SAFETY: the byte is in a control segment inside the ring.
        unsafe { control.add(wqe_ctrl_seg::FM_CE_SE.byte()).write(WqeControl::CQ_UPDATE.0) };
    }

    /// Hands all committed WQEs to the card.
    #[inline(always)]
    pub fn ring(&mut self) {
        let (produced, register, words) = (self.produced, self.register, self.doorbell_words);
        let first_new = std::mem::replace(&mut self.doorbelled, produced);
        self.register = register.map_addr(|address| address ^ self.other_half);
        self.record.publish(produced.get().into());
        if self.is_combined {
            std::hint::cold_path();
            return self.ring_blueflame(first_new.get(), register);
        }
        barrier::before_doorbell();
        // SAFETY: both halves are aligned, and inside the register.
        unsafe { register.write_volatile(words) };
    }

    /// Whether a WQE has been committed since the last doorbell.
    #[inline(always)]
    pub fn is_unrung(&self) -> bool {
        self.doorbelled != self.produced
    }

    pub(super) fn doorbell_value(&self) -> u64 {
        self.doorbell_words
    }

    /// The most bytes that may be written to a half of the register.
    pub(super) fn longest_copy(&self) -> usize {
        if self.doorbell.is_exclusive { half_len(&self.doorbell.halves) } else { 0 }
    }

    /// Where in the ring the WQE that starts at `counter` has its segment `position`.
    #[inline(always)]
    pub(super) fn offset(&self, counter: u16, position: usize) -> usize {
        offset_from(usize::from(counter) * SEND_WQE_BB, position, self.mask)
    }

    #[inline(always)]
    fn next_offset(&self, position: usize) -> usize {
        offset_from(self.produced.bytes(), position, self.mask)
    }

    #[inline(always)]
    pub(super) fn at(&self, offset: usize) -> *mut Segment {
        self.blocks.as_ptr().wrapping_add(offset).cast()
    }
}

/// Copies with moves that may overlap. A call to `memcpy` would cost its caller more than the copy.
///
/// # Safety
///
/// `to` has room for `bytes`, and does not overlap them.
#[inline(always)]
unsafe fn copy_few(bytes: &[u8], to: *mut u8) {
    let (from, len) = (bytes.as_ptr(), bytes.len());
    // SAFETY: the caller's promise, and each move below lies within the bytes.
    let copy = |at, size| unsafe { to.add(at).copy_from_nonoverlapping(from.add(at), size) };
    if len >= 8 {
        let mut at = 0;
        while at < len - 8 {
            copy(at, 8);
            at += 8;
            super::keep_loop_rolled();
        }
        copy(len - 8, 8);
    } else if len >= 4 {
        [0, len - 4].into_iter().for_each(|at| copy(at, 4));
    } else if len > 0 {
        [0, len / 2, len - 1].into_iter().for_each(|at| copy(at, 1));
    }
}

/// The blocks that a WQE of `segments` takes.
#[inline(always)]
fn blocks_for(segments: usize) -> usize {
    (segments + SEGMENTS_PER_BLOCK - 1) >> SEGMENTS_PER_BLOCK.ilog2()
}

/// The first half of a control segment, given the one with only the QPN or SQN filled in.
#[inline(always)]
fn control_words(number: u64, counter: WqeCounter, opcode: WqeOpcode, segments: usize) -> u64 {
    // Each field is byte-swapped separately, so that the compiler folds the constant ones.
    let opcode = u64::from(wqe_ctrl_seg::OPCODE.in_word(opcode.0.into())) << 32;
    const _: () = assert!(wqe_ctrl_seg::WQE_INDEX.byte() == 1);
    let index = u64::from(counter.big_endian() << 8);
    number | (opcode | segments as u64).to_be() | index
}

/// The offset of segment `position` of the WQE at `start`, in a ring of `mask` + 1 bytes.
#[inline(always)]
fn offset_from(start: usize, position: usize, mask: usize) -> usize {
    let block = start + position / SEGMENTS_PER_BLOCK * SEND_WQE_BB;
    (block & mask) + position % SEGMENTS_PER_BLOCK * SEND_WQE_DS
}

/// The bytes of each half of a doorbell register, in whole words.
fn half_len(register: &Window) -> usize {
    register.len() / 2 / size_of::<u64>() * size_of::<u64>()
}
