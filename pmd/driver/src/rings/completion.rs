//! The consumer's side of a completion queue.

use cxpmd_mem::{Window, barrier};
use cxpmd_prm::{Bits, CqeFormat, CqeOpcode, cq_doorbell_record, cqe64};

use super::Record;
use crate::QueueError;

const OP_OWN: usize = cqe64::OWNER.byte();

/// A field of the last byte, at its place in that byte.
const fn in_op_own(field: Bits, value: u8) -> u8 {
    field.in_word(value as u32) as u8
}

/// A pointer to a CQE.
#[derive(Clone, Copy)]
pub(crate) struct Cqe(*const u8);

impl Cqe {
    /// The bits of the last byte that say whose a CQE is, and of what kind and format.
    pub const KIND: u8 = !in_op_own(cqe64::SOLICITED, 1);
    /// What the title of a compressed session has in those bits, beside a plain one's.
    pub const COMPRESSED: u8 = in_op_own(cqe64::FORMAT, CqeFormat::COMPRESSED.0);

    #[inline(always)]
    pub fn as_ptr(self) -> *const u8 {
        self.0
    }

    /// The CQE `count` places on.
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

    /// Its WQE counter, still big-endian, and above that what makes it other than of `kind`.
    #[inline(always)]
    pub fn summary(self, kind: u8) -> u32 {
        const _: () = assert!(cqe64::WQE_COUNTER.byte() + 3 == OP_OWN);
        let word = u32::from_le(self.load(cqe64::WQE_COUNTER.word()));
        let summary = (word ^ u32::from(kind) << 24) & (u32::from(Self::KIND) << 24 | 0xffff);
        barrier::from_device();
        summary
    }

    pub fn opcode(self) -> CqeOpcode {
        CqeOpcode(self.get(cqe64::OPCODE) as u8)
    }

    /// The error for a completion that is one, or that makes no sense.
    #[cold]
    pub fn to_error(self) -> QueueError {
        QueueError::from_cqe(&std::array::from_fn::<u8, { cqe64::BYTES }, _>(|at| self.load(at)))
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
    consumed: u32,
    /// What follows from `consumed`, since polls far outnumber completions: where the front entry
    /// is in the ring, and the owner bit that it has once it is written.
    offset: usize,
    lap: u8,
    record: Record,
}

impl<const ENTRY: usize> CompletionRing<ENTRY> {
    /// Where in an entry its CQE starts.
    const LEAD: usize = ENTRY - cqe64::BYTES;

    /// Takes `size` entries, a power of two, and marks each as the card's: zeros would look valid.
    pub fn new(entries: Window, size: usize, record: Window) -> Self {
        assert!(size.is_power_of_two() && entries.as_ptr().addr().is_multiple_of(cqe64::BYTES));
        let unused = in_op_own(cqe64::OPCODE, CqeOpcode::INVALID.0) | in_op_own(cqe64::OWNER, 1);
        (0..size).for_each(|index| entries.store_u8(index * ENTRY + Self::LEAD + OP_OWN, unused));
        let record = Record::new(&record, cq_doorbell_record::CONSUMER_INDEX.word());
        Self { entries, size: size as u32, consumed: 0, offset: 0, lap: 0, record }
    }

    /// The place of the next completion, written or not.
    #[inline(always)]
    pub fn front(&self) -> Cqe {
        // SAFETY: the offset is that of an entry, each of which `new` wrote with its bounds checked.
        Cqe(unsafe { self.entries.as_ptr().add(self.offset + Self::LEAD) })
    }

    /// The place that is `count` after the front.
    #[inline(always)]
    pub fn ahead(&self, count: usize) -> Cqe {
        let index = (self.consumed.wrapping_add(count as u32) & (self.size - 1)) as usize;
        // SAFETY: `new` wrote to each of `size` entries with its bounds checked.
        Cqe(unsafe { self.entries.as_ptr().add(index * ENTRY + Self::LEAD) })
    }

    /// Copies bytes of the front entry, from `offset` on, which must lie inside it.
    #[inline(always)]
    pub fn read_front(&self, offset: usize, out: &mut [u8]) {
        self.entries.read(self.offset + offset, out);
    }

    /// How many entries lie between the front and the ring's end.
    #[inline(always)]
    pub fn contiguous(&self) -> usize {
        self.size as usize - self.offset / ENTRY
    }

    /// The [`Cqe::kind`] of a plain completion with this opcode, written in the current lap.
    #[inline(always)]
    pub fn kind_of(&self, opcode: CqeOpcode) -> u8 {
        in_op_own(cqe64::OPCODE, opcode.0) | self.lap
    }

    /// The [`Cqe::summary`] of the front entry, if it is a plain success with `opcode`. Any other
    /// gives a value that no counter has. Its other fields may be read once that has matched.
    #[inline(always)]
    pub fn counter_at_front(&self, opcode: CqeOpcode) -> u32 {
        self.front().summary(self.kind_of(opcode))
    }

    /// How many entries from the front on, and before the ring's end, are plain successes with
    /// `opcode` and these summaries.
    #[inline(always)]
    pub fn count_matching<T>(
        &self,
        opcode: CqeOpcode,
        items: &[T],
        summary: impl Fn(&T) -> u32,
    ) -> usize {
        let (first, kind) = (self.front().0, self.kind_of(opcode));
        let items = &items[..items.len().min(self.contiguous())];
        let matches = |index: usize, item: &T| {
            Cqe(first.wrapping_add(index * ENTRY)).summary(kind) == summary(item)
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
        if (cqe.kind() ^ self.lap) & in_op_own(cqe64::OWNER, 1) != 0 {
            return None;
        }
        barrier::from_device();
        Some(cqe)
    }

    #[inline(always)]
    pub fn advance(&mut self, count: usize) {
        self.consumed = self.consumed.wrapping_add(count as u32);
        self.offset += count * ENTRY;
        if self.offset >= self.size as usize * ENTRY {
            std::hint::cold_path();
            self.offset = (self.consumed & (self.size - 1)) as usize * ENTRY;
            self.lap = u8::from(self.consumed & self.size != 0);
        }
    }

    /// Advances over the slots of a compressed session. The card has left most of them alone or
    /// filled them with other things, so each is marked as used, lest it look new in the next lap.
    #[inline(always)]
    pub fn discard(&mut self, mut count: usize) {
        while count > self.contiguous() {
            std::hint::cold_path();
            count -= self.discard_run(self.contiguous());
        }
        self.discard_run(count);
    }

    /// `run` must not pass the ring's end.
    #[inline(always)]
    fn discard_run(&mut self, run: usize) -> usize {
        let (first, used) = (self.front().0.cast_mut(), self.kind_of(CqeOpcode::INVALID));
        for slot in 0..run {
            // SAFETY: `run` entries lie between the front and the ring's end.
            unsafe { first.add(slot * ENTRY + OP_OWN).write(used) };
        }
        self.advance(run);
        run
    }

    /// Gives the entries that were advanced over back to the card.
    #[inline(always)]
    pub fn release(&self) {
        self.record.publish(cq_doorbell_record::CONSUMER_INDEX.in_word(self.consumed));
    }
}
