//! Firmware objects that are shared by all who need the same.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use super::Object;
use crate::error::Result;

/// It keeps none alive, so each is destroyed with its last user.
pub(crate) struct ObjectCache<K>(HashMap<K, Weak<Object>>);

impl<K> Default for ObjectCache<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash> ObjectCache<K> {
    pub fn get(&self, key: &K) -> Option<Arc<Object>> {
        self.0.get(key)?.upgrade()
    }

    pub fn insert(&mut self, key: K, object: &Arc<Object>) {
        // Dead entries are swept only when the map is full, which keeps insertion amortised O(1).
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, known| known.strong_count() > 0);
            self.0.reserve(self.0.len());
        }
        self.0.insert(key, Arc::downgrade(object));
    }

    pub fn get_or_create(
        &mut self,
        key: K,
        create: impl FnOnce() -> Result<Arc<Object>>,
    ) -> Result<Arc<Object>> {
        self.get(&key).map_or_else(|| create().inspect(|object| self.insert(key, object)), Ok)
    }
}
