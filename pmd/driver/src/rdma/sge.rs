//! Local memory as a WQE names it.

use crate::rings::Segment;

/// A scatter/gather element, like `ibv_sge`: an address, a length and an lkey.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sge {
    /// All three, encoded as a WQE's data segment.
    pub segment: Segment,
    pub len: u32,
    /// The id of the domain in which the lkey is valid.
    pub domain: u32,
}

impl Sge {
    #[inline(always)]
    pub fn new(address: u64, len: u32, lkey: u32, domain: u32) -> Self {
        Self { segment: Segment::data(len, lkey, address), len, domain }
    }
}
