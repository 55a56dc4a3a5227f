//! Registered memory that is lent to an Ethernet send queue. RDMA's buffers are such memory, and
//! these traits are all that the queue knows of them.

use std::any::Any;

use super::Function;
use crate::control::Object;
use crate::rings::Segment;

/// Contiguous registered bytes.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub bytes: &'a [u8],
    pub lkey: u32,
    /// The address of the first byte, as WQEs have it.
    pub address: u64,
}

impl Part<'_> {
    /// The data segment for all but its first `skip` bytes, which must leave some.
    #[inline(always)]
    pub fn segment_after(&self, skip: usize) -> Segment {
        debug_assert!(skip < self.bytes.len());
        Segment::data((self.bytes.len() - skip) as u32, self.lkey, self.address + skip as u64)
    }
}

/// Memory that stays registered, in place and unchanged for as long as it or its [`Loan`] is held.
pub(crate) trait Lendable: Sized {
    /// The id of its RDMA domain, if all of it is registered with `function`.
    fn domain_on(&self, function: &Function) -> Option<u32>;

    /// Its bytes, if they are contiguous and of that domain.
    fn only_part(&self, domain: u32) -> Option<Part<'_>>;

    /// All its bytes, in order. A part may be empty.
    fn parts(&self) -> impl Iterator<Item = Part<'_>>;

    /// Hides its type, without allocating.
    fn lend(self) -> Box<dyn Loan>;

    /// The reverse of [`Lendable::lend`].
    fn take_back(loan: Box<dyn Loan>) -> Self;
}

pub(crate) trait Loan: Any + Send + Sync {
    /// Ends the loan while a WQE of `queue` may still name the memory.
    fn outlive(self: Box<Self>, queue: &Object);
}
