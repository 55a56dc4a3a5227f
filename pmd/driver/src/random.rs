//! Random numbers for keys, PSNs and addresses.

use std::hash::{BuildHasher, RandomState};

/// A number that peers cannot predict: SipHash under a key from the kernel.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(0)
}
