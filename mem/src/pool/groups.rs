//! Buffers that are taken a group at a time, end to end, so that a card can fill them as one.
//!
//! Each comes back by itself, like any buffer, and the group is free again with the last.

use crossbeam_utils::CachePadded;

use super::Geometry;
use super::depot::{Depot, Uncounted};
use super::sync::atomic::AtomicU32;
use super::sync::atomic::Ordering::{AcqRel, Relaxed};

pub(super) struct Groups {
    /// Has one buffer for each group, at the address of its first member.
    geometry: Geometry,
    members: usize,
    member_stride: u64,
    /// How many members of each group are out.
    users: Box<[CachePadded<AtomicU32>]>,
    free: Depot,
}

/// Members of one group that are on their way back. As with [`Uncounted`], the pool may be freed
/// as soon as they are released.
pub(super) struct Run<'a> {
    users: &'a AtomicU32,
    group: u64,
    pub(super) len: usize,
}

impl Run<'_> {
    /// If they were the group's last, returns it for [`Groups::put`].
    pub(super) fn release(self) -> Option<u64> {
        let len = self.len as u32;
        (self.users.fetch_sub(len, AcqRel) == len).then_some(self.group)
    }
}

impl Groups {
    /// A card starts at the first member's data and so ends past the last member, by as much as
    /// the headroom. An unused buffer after each group takes that.
    pub(super) const GUARDS: usize = 1;

    pub(super) fn new(buffers: &Geometry, members: usize) -> Self {
        let span = members + Self::GUARDS;
        let count = buffers.buffers / span;
        let geometry =
            Geometry { stride: buffers.stride * span as u64, buffers: count, ..*buffers };
        Self {
            geometry,
            members,
            member_stride: buffers.stride,
            users: (0..count).map(|_| CachePadded::default()).collect(),
            free: Depot::filled(&geometry),
        }
    }

    /// The buffers of the free groups, guards included.
    pub(super) fn available(&self) -> usize {
        self.free.len() * (self.members + Self::GUARDS)
    }

    /// Fills the start of `out` with the members of whole groups, and returns how much.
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

    /// The first of `buffers`, and all after it that are of the same group.
    pub(super) fn first_run(&self, buffers: &[u64]) -> Run<'_> {
        let index = self.geometry.index_of(buffers[0]);
        let group = self.geometry.buffer(index);
        let is_stranger = |&buffer: &u64| buffer.wrapping_sub(group) >= self.geometry.stride;
        let len = buffers.iter().position(is_stranger).unwrap_or(buffers.len());
        Run { users: &self.users[index], group, len }
    }

    pub(super) fn put(&self, group: u64) -> Uncounted<'_> {
        self.free.put(&self.geometry, &[group])
    }
}
