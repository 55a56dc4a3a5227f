//! The three inner loops of the data path, once portably and once in AVX2.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

use std::mem::MaybeUninit;

use cxpmd_mem::raw::{Handle, flag};

#[cfg(target_arch = "x86_64")]
pub(super) use self::avx2::Avx2;
pub(super) use self::portable::Portable;
use crate::rings::{Cqe, Segment};

/// The checksum requests, which all packets of a session share.
pub(super) const FILL_CHECKSUMS: u16 = flag::FILL_L3 | flag::FILL_L4;
/// The flags that decide whether a packet can join a session.
const SESSION_FLAGS: u16 = FILL_CHECKSUMS | flag::SPECIAL;

/// How many packets a loop handled, and their bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Done {
    pub packets: usize,
    pub bytes: usize,
}

/// Which packets can share one multi-packet WQE.
#[derive(Clone, Copy, Debug)]
pub(super) struct Session {
    pub pool: u16,
    /// That pool's memory key.
    pub key: u32,
    pub min_len: u16,
    pub max_len: u16,
}

/// All methods are `unsafe` also because the CPU must have what the implementation uses.
pub(super) trait Kernels {
    /// Turns completions from `first` on into handles to `buffers`, for as long as they are of
    /// `kind`. Lengths are cut to `max_len`, whatever the card says.
    ///
    /// # Safety
    ///
    /// The ring has `buffers.len()` entries from `first` on, and `out` is no shorter.
    unsafe fn receive(
        first: Cqe,
        kind: u8,
        buffers: &[u64],
        max_len: u16,
        out: &mut [MaybeUninit<Handle>],
    ) -> Done;

    /// Writes a receive descriptor of `len` bytes for each buffer.
    ///
    /// # Safety
    ///
    /// `out` has room for them.
    unsafe fn post(buffers: &[u64], len: u16, key: u32, out: *mut Segment);

    /// Writes a pointer to each packet and keeps its handle, for as long as they fit `session`
    /// and ask for just the `checksums`.
    ///
    /// # Safety
    ///
    /// `out` and `keep` have room for all `packets`.
    unsafe fn point_to(
        packets: &[Handle],
        session: &Session,
        checksums: u16,
        out: *mut Segment,
        keep: &mut [Handle],
    ) -> Done;
}

/// Whether [`Avx2`], and the functions that inline it, can run here.
pub(super) fn has_vector_path() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("movbe");
    #[cfg(not(target_arch = "x86_64"))]
    false
}
