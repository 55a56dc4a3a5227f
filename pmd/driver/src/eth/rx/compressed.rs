//! CQE compression. The card writes one full CQE, the title, for a run of similar frames, and an
//! 8-byte mini CQE for each of them. Linux calls the run a compression session.
//!
//! The whole run is copied out of the CQ at once, and its slots are released. So it can be
//! delivered over any number of bursts, and the CQ cannot overrun when the RQ is refilled
//! meanwhile.

use cxpmd_prm::{CqeOpcode, MINI_CQE_ARRAY_SIZE, cqe64};

use crate::eth::kernels::{MiniCqe, Portable};
use crate::rings::{CompletionRing, Cqe, SavedCqe, keep_loop_rolled, spaced};

type MiniArray = [MiniCqe; MINI_CQE_ARRAY_SIZE];

pub(super) struct CompressedCqes {
    /// The mini CQEs from `next` to `end` are yet to be delivered.
    next: usize,
    end: usize,
    /// Room for a whole ring's.
    arrays: Vec<MiniArray>,
    /// What the title says of all its packets: their flags, and whether they have a flow mark or a
    /// stripped tag.
    flags: u16,
    has_metadata: bool,
    title: SavedCqe,
}

impl CompressedCqes {
    /// For a ring of `slots`, which is 0 if it does not compress.
    pub fn new(slots: usize) -> Self {
        Self {
            next: 0,
            end: 0,
            arrays: spaced(slots / MINI_CQE_ARRAY_SIZE),
            flags: 0,
            has_metadata: false,
            title: SavedCqe([0; cqe64::BYTES]),
        }
    }

    /// Copies out the run whose title is at the front of `ring`. False if that CQE is no valid
    /// title.
    #[inline(always)]
    pub fn open(&mut self, ring: &mut CompletionRing) -> bool {
        let title = ring.front();
        let kind = ring.kind_of(CqeOpcode::RESP_SEND) | Cqe::COMPRESSED;
        let count = title.get(cqe64::BYTE_CNT) as usize;
        let arrays = self.arrays.get_mut(..count.div_ceil(MINI_CQE_ARRAY_SIZE));
        let Some([first, others @ ..]) = arrays.filter(|_| title.kind() == kind && count > 1)
        else {
            return false;
        };
        // SAFETY: each is a slot of the ring, which is as long as a title or an array. The card
        // writes the title last, and the caller has seen it.
        unsafe {
            self.title.0 = title.as_ptr().cast::<[u8; cqe64::BYTES]>().read();
            *first = ring.ahead(1).as_ptr().cast::<MiniArray>().read();
            for (index, array) in (1..).zip(others) {
                *array =
                    ring.ahead(index * MINI_CQE_ARRAY_SIZE).as_ptr().cast::<MiniArray>().read();
                keep_loop_rolled();
            }
        }
        (self.next, self.end) = (0, count);
        (self.flags, self.has_metadata) = (Portable::flags(title), Portable::has_metadata(title));
        ring.discard(count);
        ring.release();
        true
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.next != self.end
    }

    /// The mini CQEs that are yet to be delivered.
    #[inline(always)]
    pub fn minis(&self) -> &[MiniCqe] {
        // SAFETY: `open` kept `end` inside the arrays, and `advance` keeps `next` from passing it.
        unsafe { self.arrays.as_flattened().get_unchecked(self.next..self.end) }
    }

    #[inline(always)]
    pub fn flags(&self) -> u16 {
        self.flags
    }

    #[inline(always)]
    pub fn has_metadata(&self) -> bool {
        self.has_metadata
    }

    #[inline(always)]
    pub fn title(&self) -> Cqe {
        self.title.view()
    }

    /// # Safety
    ///
    /// [`CompressedCqes::minis`] has `count` or more.
    #[inline(always)]
    pub unsafe fn advance(&mut self, count: usize) {
        self.next += count;
    }
}
