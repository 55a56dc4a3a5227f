//! The free list of an MPRQ pool. Buffers are allocated in contiguous groups, so that a group can
//! back one WQE, with a buffer for each stride.
//!
//! Each buffer is freed on its own, like any other, and the group is free again once all are.

use crossbeam_utils::CachePadded;

use super::Geometry;
use super::depot::{Depot, Uncounted};
use super::sync::atomic::AtomicU32;
use super::sync::atomic::Ordering::{AcqRel, Relaxed};

pub(super) struct Groups {
    /// Treats each group as one large buffer, at the address of its first member.
    geometry: Geometry,
    members: usize,
    member_stride: u64,
    /// Each group's reference count: how many of its members are allocated.
    users: Box<[CachePadded<AtomicU32>]>,
    free: Depot,
}

/// Members of one group that are being freed together. Releasing them is a separate step for the
/// same reason as with [`Uncounted`]: another thread may free the pool right after it.
pub(super) struct Run<'a> {
    users: &'a AtomicU32,
    group: u64,
    pub(super) len: usize,
}

impl Run<'_> {
    /// Lowers the group's reference count. If that reaches 0, returns the group for
    /// [`Groups::put`].
    pub(super) fn release(self) -> Option<u64> {
        let len = self.len as u32;
        (self.users.fetch_sub(len, AcqRel) == len).then_some(self.group)
    }
}

impl Groups {
    /// The unused buffers after each group. The WQE points past the first member's headroom, so
    /// the card can write that many bytes beyond the last member. They land in the guard.
    pub(super) const GUARDS: usize = 1;

    /// The layout of the groups of `members` among `buffers`. `None` if the pool is too large.
    pub(super) fn geometry(buffers: &Geometry, members: usize) -> Option<Geometry> {
        buffers.in_spans(members + Self::GUARDS)
    }

    pub(super) fn new(buffers: &Geometry, members: usize) -> Self {
        let geometry = Self::geometry(buffers, members).expect("the pool's size was checked");
        Self {
            geometry,
            members,
            member_stride: buffers.stride(),
            users: (0..geometry.buffers).map(|_| CachePadded::default()).collect(),
            free: Depot::filled(&geometry),
        }
    }

    /// The number of buffers in the free groups, guards included.
    pub(super) fn available(&self) -> usize {
        self.free.len() * (self.members + Self::GUARDS)
    }

    /// Fills the start of `out` with the members of whole groups, and returns how many.
    pub(super) fn take(&self, out: &mut [u64]) -> usize {
        let mut taken = 0;
        for group in out.chunks_exact_mut(self.members) {
            if self.free.take(&self.geometry, &mut group[..1]) == 0 {
                break;
            }
            let mut address = group[0];
            self.users[self.geometry.index_of(address)].store(self.members as u32, Relaxed);
            for place in group {
                *place = address;
                address += self.member_stride;
            }
            taken += self.members;
        }
        taken
    }

    /// The longest prefix of `buffers` that belongs to one group.
    pub(super) fn first_run(&self, buffers: &[u64]) -> Run<'_> {
        let index = self.geometry.index_of(buffers[0]);
        let group = self.geometry.buffer(index);
        // An address below the group wraps around, so one comparison checks both bounds.
        let is_outside = |&buffer: &u64| buffer.wrapping_sub(group) >= self.geometry.stride();
        let len = buffers.iter().position(is_outside).unwrap_or(buffers.len());
        Run { users: &self.users[index], group, len }
    }

    pub(super) fn put(&self, group: u64) -> Uncounted<'_> {
        self.free.put(&self.geometry, &[group])
    }
}
