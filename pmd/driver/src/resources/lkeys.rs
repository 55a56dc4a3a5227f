//! The pools that a queue can send from without copying.

use std::sync::Arc;

use cxpmd_mem::Pool;
use cxpmd_mem::raw::{self, Handle, Records, virtual_address};

use super::PoolKey;
use crate::rings::Segment;

#[derive(Clone, Default)]
pub(crate) struct Lkeys {
    /// Indexed by a pool's number, so that a lookup costs the same however many pools there are.
    by_pool: Vec<Option<u32>>,
    /// Keeps the keys valid.
    keys: Vec<Arc<PoolKey>>,
}

impl Lkeys {
    pub fn add(&mut self, key: Arc<PoolKey>) {
        let number = usize::from(raw::pool_number(&key.pool));
        self.by_pool.resize(self.by_pool.len().max(number + 1), None);
        self.by_pool[number] = Some(key.memory_key.lkey);
        self.keys.push(key);
    }

    #[inline(always)]
    pub fn get(&self, pool: u16) -> Option<u32> {
        *self.by_pool.get(usize::from(pool))?
    }

    pub fn key(&self, pool: u16) -> Option<&Arc<PoolKey>> {
        self.keys.iter().find(|key| raw::pool_number(&key.pool) == pool)
    }

    pub fn records(&self, pool: u16) -> Option<Records> {
        Some(raw::records(&self.key(pool)?.pool))
    }

    /// A data segment that points to `part`, if its pool is known.
    #[inline(always)]
    pub fn data_segment(&self, part: &Handle) -> Option<Segment> {
        Some(Segment::data(part.len.into(), self.get(part.pool())?, virtual_address(part.address)))
    }

    /// The pool that was added first, which for a send queue is its port's own.
    pub fn own_pool(&self) -> &Pool {
        &self.keys[0].pool
    }
}

impl FromIterator<Arc<PoolKey>> for Lkeys {
    fn from_iter<I: IntoIterator<Item = Arc<PoolKey>>>(keys: I) -> Self {
        let mut lkeys = Self::default();
        keys.into_iter().for_each(|key| lkeys.add(key));
        lkeys
    }
}
