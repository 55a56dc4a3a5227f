//! The consumer's side of a CQ.

use cxpmd_mem::{Window, barrier};
use cxpmd_prm::explain::Side;
use cxpmd_prm::{Bits, CqeFormat, CqeOpcode, CqeSyndrome, cq_doorbell_record, cqe64, err_cqe};

use super::DoorbellRecord;
use crate::error::QueueError;
use crate::error::rdma::WorkError;

const OP_OWN: usize = cqe64::OWNER.byte();

/// `value` in a field of `op_own`, the CQE's last byte.
const fn in_op_own(field: Bits, value: u8) -> u8 {
    field.in_word(value as u32) as u8
}

/// A pointer to a CQE.
#[derive(Clone, Copy)]
pub(crate) struct Cqe(*const u8);

impl Cqe {
    /// The bits of `op_own` that the driver compares: the opcode, the format and the owner bit.
    pub const KIND: u8 = !in_op_own(cqe64::SOLICITED, 1);
    /// The format bits of a title, the CQE that heads a run of compressed ones.
    pub const COMPRESSED: u8 = in_op_own(cqe64::FORMAT, CqeFormat::COMPRESSED.0);
    /// The bit of a kind that changes with each pass through the ring.
    pub const OWNER: u8 = in_op_own(cqe64::OWNER, 1);

    #[inline(always)]
    pub fn as_ptr(self) -> *const u8 {
        self.0
    }

    /// The CQE `count` entries further on.
    ///
    /// # Safety
    ///
    /// It is inside the ring.
    #[inline(always)]
    pub unsafe fn add(self, count: usize) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { self.0.add(count * cqe64::BYTES) })
    }

    /// The [`Cqe::KIND`] bits.
    #[inline(always)]
    pub fn kind(self) -> u8 {
        self.load::<u8>(OP_OWN) & Self::KIND
    }

    /// A field that lies within one 32-bit word.
    #[inline(always)]
    pub fn get(self, field: Bits) -> u32 {
        field.from_word(u32::from_be(self.load(field.word())))
    }

    /// The aligned integer at `offset`, as it lies in memory.
    #[inline(always)]
    pub fn load<T: Copy + Into<u64>>(self, offset: usize) -> T {
        assert!(offset.is_multiple_of(size_of::<T>()) && offset < cqe64::BYTES);
        // SAFETY: the offset is aligned and inside the CQE, whose ring its queue keeps mapped.
        unsafe { self.0.add(offset).cast::<T>().read_volatile() }
    }

    /// The [`CompletionRing::summary`] of an uncompressed CQE with `opcode`, for the WQE whose
    /// big-endian counter is `counter`.
    #[inline(always)]
    pub const fn summary_of(opcode: CqeOpcode, counter: u16) -> u32 {
        (in_op_own(cqe64::OPCODE, opcode.0) as u32) << 24 | counter as u32
    }

    /// The last word of a CQE is the WQE counter, a signature and `op_own`. The XOR makes the owner
    /// bit zero in a CQE that is software's, and the mask drops the signature and the solicited
    /// bit.
    #[inline(always)]
    fn summary(self, owner_bit: u32) -> u32 {
        const _: () = assert!(cqe64::WQE_COUNTER.byte() + 3 == OP_OWN);
        let word = u32::from_le(self.load(cqe64::WQE_COUNTER.word()));
        barrier::from_device();
        (word ^ owner_bit) & (u32::from(Self::KIND) << 24 | 0xffff)
    }

    pub fn opcode(self) -> CqeOpcode {
        CqeOpcode(self.get(cqe64::OPCODE) as u8)
    }

    /// The error for an error CQE, or for a CQE that the queue did not expect.
    #[cold]
    pub fn to_error(self) -> QueueError {
        QueueError::from_cqe(&std::array::from_fn::<u8, { cqe64::BYTES }, _>(|at| self.load(at)))
    }

    /// The error in an RDMA error CQE.
    pub fn to_work_error(self, side: Side) -> WorkError {
        let syndrome = CqeSyndrome(self.get(err_cqe::SYNDROME) as u8);
        WorkError::new(syndrome, self.get(err_cqe::VENDOR_ERR_SYND) as u8, side)
    }
}

/// A CQE that has been copied out of its ring.
#[repr(C, align(64))]
pub(crate) struct SavedCqe(pub [u8; cqe64::BYTES]);

impl SavedCqe {
    /// The pointer is for use before `self` moves or changes.
    #[inline(always)]
    pub fn view(&self) -> Cqe {
        Cqe(self.0.as_ptr())
    }
}

/// A ring of entries of `ENTRY` bytes, each of which ends in a CQE.
pub(crate) struct CompletionRing<const ENTRY: usize = { cqe64::BYTES }> {
    entries: Window,
    size: u32,
    /// The consumer index, cut at each wrap to the 24 bits that the card reads.
    consumed: u32,
    /// The next CQE, and the owner bit that it has once the card has written it, shifted to bit 24
    /// as in a summary. Both follow from `consumed`, but are cached because polls far outnumber
    /// completions.
    front: Cqe,
    owner_bit: u32,
    /// Where the CQE of an entry after the last would be.
    end: *const u8,
    record: DoorbellRecord,
}

// SAFETY: the pointers are into `entries`, which any thread may use.
unsafe impl<const ENTRY: usize> Send for CompletionRing<ENTRY> {}
// SAFETY: as above.
unsafe impl<const ENTRY: usize> Sync for CompletionRing<ENTRY> {}

impl<const ENTRY: usize> CompletionRing<ENTRY> {
    /// Where in an entry its CQE starts. A 128-byte entry has scattered data before it.
    const LEAD: usize = ENTRY - cqe64::BYTES;

    /// Takes `size` entries, a power of two, and marks each as the card's: zeros would look valid.
    pub fn new(entries: Window, size: usize, record: Window) -> Self {
        assert!(size.is_power_of_two() && entries.as_ptr().addr().is_multiple_of(cqe64::BYTES));
        let unused = in_op_own(cqe64::OPCODE, CqeOpcode::INVALID.0) | in_op_own(cqe64::OWNER, 1);
        (0..size).for_each(|index| entries.store_u8(index * ENTRY + Self::LEAD + OP_OWN, unused));
        let record = DoorbellRecord::new(&record, cq_doorbell_record::CONSUMER_INDEX.word());
        let front = Cqe(entries.as_ptr().wrapping_add(Self::LEAD));
        let end = front.0.wrapping_add(size * ENTRY);
        Self { entries, size: size as u32, consumed: 0, front, owner_bit: 0, end, record }
    }

    /// The next CQE, whether or not the card has written it.
    #[inline(always)]
    pub fn front(&self) -> Cqe {
        self.front
    }

    /// The CQE `count` entries after the front, wrapping at the end of the ring.
    #[inline(always)]
    pub fn ahead(&self, count: usize) -> Cqe {
        let index = (self.consumed.wrapping_add(count as u32) & (self.size - 1)) as usize;
        // SAFETY: `new` wrote to each of `size` entries with its bounds checked.
        Cqe(unsafe { self.entries.as_ptr().add(index * ENTRY + Self::LEAD) })
    }

    /// Copies bytes of the front entry, from `offset` on, which must lie inside it.
    #[inline(always)]
    pub fn read_front(&self, offset: usize, out: &mut [u8]) {
        assert!(offset <= ENTRY && out.len() <= ENTRY - offset);
        // SAFETY: the range lies inside the front entry.
        unsafe { self.front.0.sub(Self::LEAD).add(offset).copy_to(out.as_mut_ptr(), out.len()) };
    }

    /// The message that the card has scattered to the front CQE, if that has the `expected`
    /// [summary](Self::summary) but for its format. Up to 64 bytes lie in the first half of a
    /// 128-byte entry, or up to 32 at the start of the second.
    #[inline(always)]
    pub fn scattered(&self, expected: u32) -> Option<&[u8]> {
        const fn in_summary(format: CqeFormat) -> u32 {
            (in_op_own(cqe64::FORMAT, format.0) as u32) << 24
        }
        const { assert!(Self::LEAD == cqe64::BYTES) };
        let format = self.summary() ^ expected;
        let (start, most) = if format == in_summary(CqeFormat::INLINE_DATA64_SEG) {
            (self.front.0.wrapping_sub(Self::LEAD), Self::LEAD)
        } else if format == in_summary(CqeFormat::INLINE_DATA32_SEG) {
            (self.front.0, cqe64::BYTES / 2)
        } else {
            return None;
        };
        let len = self.front.get(cqe64::BYTE_CNT) as usize;
        // SAFETY: the bytes lie in the front entry. The card has written that, and leaves it alone
        // until it is consumed, which this borrow prevents.
        (len <= most).then(|| unsafe { std::slice::from_raw_parts(start, len) })
    }

    /// How many entries lie between the front and the ring's end.
    #[inline(always)]
    pub fn contiguous(&self) -> usize {
        (self.end.addr() - self.front.0.addr()) / ENTRY
    }

    /// The [`Cqe::kind`] of an uncompressed CQE with this opcode, written in the current pass
    /// through the ring.
    #[inline(always)]
    pub fn kind_of(&self, opcode: CqeOpcode) -> u8 {
        in_op_own(cqe64::OPCODE, opcode.0) | self.owner()
    }

    #[inline(always)]
    fn owner(&self) -> u8 {
        (self.owner_bit >> 24) as u8
    }

    /// The front CQE's opcode, format, ownership and WQE counter in one word. One comparison with
    /// [`Cqe::summary_of`] then shows that the CQE is written, is a success, and is for the
    /// expected WQE. Its other fields may be read after that.
    #[inline(always)]
    pub fn summary(&self) -> u32 {
        self.front.summary(self.owner_bit)
    }

    /// How many leading `items` have a CQE with their `summary`, from the front up to the ring's
    /// end. It checks four at a time, which the compiler unrolls.
    #[inline(always)]
    pub fn count_matching<T>(&self, items: &[T], summary: impl Fn(&T) -> u32) -> usize {
        let (first, owner_bit) = (self.front.0, self.owner_bit);
        let items = &items[..items.len().min(self.contiguous())];
        let matches = |index: usize, item: &T| {
            Cqe(first.wrapping_add(index * ENTRY)).summary(owner_bit) == summary(item)
        };
        let all_match = |(group, items): &(usize, &[T; 4])| {
            (0..4).all(|at| matches(4 * group + at, &items[at]))
        };
        let start = 4 * items.as_chunks().0.iter().enumerate().take_while(all_match).count();
        start + (start..items.len()).take_while(|&index| matches(index, &items[index])).count()
    }

    /// The next completion, if the card has written it.
    #[inline(always)]
    pub fn peek(&self) -> Option<Cqe> {
        let cqe = self.front();
        if (cqe.kind() ^ self.owner()) & Cqe::OWNER != 0 {
            return None;
        }
        barrier::from_device();
        Some(cqe)
    }

    /// The completion `count` entries after the front, if the card has written it. That entry must
    /// not lie inside a run of compressed CQEs.
    pub fn peek_ahead(&self, count: usize) -> Option<Cqe> {
        let (cqe, has_wrapped) = (self.ahead(count), count >= self.contiguous());
        let owner = (cqe.kind() ^ self.owner()) & Cqe::OWNER;
        barrier::from_device();
        (count < self.size() && (owner != 0) == has_wrapped).then_some(cqe)
    }

    /// The consumer index, of which only the low 24 bits count.
    pub fn consumed(&self) -> u32 {
        self.consumed
    }

    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// False if the card has not written the CQE after the front one, which is of `kind`. It is always
    /// true at the ring's end, which saves working out the owner bit of the next pass.
    #[inline(always)]
    pub fn may_have_second(&self, kind: u8) -> bool {
        let second = Cqe(self.front.0.wrapping_add(ENTRY));
        second.0 >= self.end || (second.kind() ^ kind) & Cqe::OWNER == 0
    }

    #[inline(always)]
    pub fn advance(&mut self, count: usize) {
        self.consumed = self.consumed.wrapping_add(count as u32);
        self.front.0 = self.front.0.wrapping_add(count * ENTRY);
        if self.front.0 >= self.end {
            std::hint::cold_path();
            self.consumed = cq_doorbell_record::CONSUMER_INDEX.in_word(self.consumed);
            self.front = self.ahead(0);
            self.owner_bit = u32::from(self.consumed & self.size != 0) << 24;
        }
    }

    /// Advances over the slots of a run of compressed CQEs. The card leaves most of them unwritten,
    /// or fills them with mini CQEs, so each gets the invalid opcode and the current owner bit.
    /// Otherwise it could look like a new CQE in the next pass.
    #[inline(always)]
    pub fn discard(&mut self, mut count: usize) {
        // SAFETY: each run ends at the ring's end, or before it.
        unsafe {
            while count > self.contiguous() {
                std::hint::cold_path();
                count -= self.discard_run::<false>(self.contiguous());
            }
            self.discard_run::<false>(count);
        }
    }

    /// [`CompletionRing::discard`] without a wrap. `FEW` keeps the loop from being unrolled.
    ///
    /// # Safety
    ///
    /// `run` entries lie between the front and the ring's end.
    #[inline(always)]
    pub unsafe fn discard_run<const FEW: bool>(&mut self, run: usize) -> usize {
        let (first, used) = (self.front().0.cast_mut(), self.kind_of(CqeOpcode::INVALID));
        for slot in 0..run {
            // SAFETY: the caller's promise.
            unsafe { first.add(slot * ENTRY + OP_OWN).write(used) };
            if FEW {
                super::keep_loop_rolled();
            }
        }
        self.advance(run);
        run
    }

    /// Advances over the front CQE, and lets the card reuse its entry.
    #[inline(always)]
    pub fn consume(&mut self) {
        self.advance(1);
        self.release();
    }

    /// Shows `keep` each CQE that the card has written, oldest first, and takes out those that it
    /// rejects. The others move towards the card's end of the ring, which leaves the freed entries
    /// at the front. None may be compressed.
    pub fn retain(&mut self, mut keep: impl FnMut(Cqe) -> bool) {
        let is_kept: Vec<_> = (0..).map_while(|at| self.peek_ahead(at).map(&mut keep)).collect();
        let mut freed = 0;
        for (at, &is_kept) in is_kept.iter().enumerate().rev() {
            if !is_kept {
                freed += 1;
            } else if freed > 0 {
                self.move_entry(at, at + freed);
            }
        }
        self.advance(freed);
        self.release();
    }

    /// Copies an entry to another place after the front. The place keeps its owner bit, since the
    /// ring's end may lie between the two.
    fn move_entry(&mut self, from: usize, to: usize) {
        let offset = |at: usize| (self.consumed as usize + at) % self.size() * ENTRY;
        let (mut entry, owner) = ([0; ENTRY], in_op_own(cqe64::OWNER, 1));
        self.entries.read(offset(from), &mut entry);
        let op_own = &mut entry[Self::LEAD + OP_OWN];
        *op_own = *op_own & !owner | self.ahead(to).kind() & owner;
        self.entries.write(offset(to), &entry);
    }

    /// Writes the consumer index to the doorbell record, so that the card may reuse those entries.
    #[inline(always)]
    pub fn release(&self) {
        self.record.publish(self.consumed);
    }
}
