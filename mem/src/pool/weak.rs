//! A handle for watching a pool.

use std::sync::{Arc, Weak};

use super::{Owner, Pool};

/// Refers to a pool without keeping it alive.
pub struct WeakPool(Weak<Owner>);

impl WeakPool {
    /// A handle to `pool`.
    pub fn new(pool: &Pool) -> Self {
        Self(Arc::downgrade(&pool.0))
    }

    /// The pool, unless every [`Pool`] value for it has been dropped.
    pub fn upgrade(&self) -> Option<Pool> {
        self.0.upgrade().map(Pool)
    }
}
