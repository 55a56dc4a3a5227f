//! The inner loop of a bulk free: copies the buffer addresses out of packet handles, and checks
//! that all of them can go straight into one pool's cache.

use std::ptr;

use crate::raw::{Handle, fast_path_word, flag};

/// How the handles differ from packets of the expected pool with no flags: the OR of the
/// differences of their [`fast_path_word`]s.
#[derive(Clone, Copy)]
pub(crate) struct Gathered(u64);

impl Gathered {
    /// Whether the addresses are all that the packets own, as the pool lists them.
    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        self.0 & fast_path_word(!0, 0, flag::MORE_PARTS | flag::MOVED) == 0
    }

    /// The same, but that they may point anywhere in their buffers.
    #[inline(always)]
    pub(crate) fn is_only_moved(self) -> bool {
        self.0 & fast_path_word(!0, 0, flag::MORE_PARTS) == 0
    }
}

/// Copies each handle's address to `out`, which has the same length.
///
/// It ORs whole words together, so that the loop has no branch and vectorises.
#[inline(always)]
pub(crate) fn portable(pool: u16, handles: &[Handle], out: &mut [u64]) -> Gathered {
    // SAFETY: a handle is two aligned words with no padding.
    let words = unsafe { &*(ptr::from_ref(handles) as *const [[u64; 2]]) };
    // A handle's second word, its `tail`, holds the length, the flags and the RSS hash.
    let (mut other_pools, mut tails) = (0, 0);
    for (place, &[address, tail]) in out.iter_mut().zip(words) {
        *place = address;
        other_pools |= address ^ fast_path_word(pool, 0, 0) << 32;
        tails |= tail;
    }
    Gathered(other_pools >> 32 | tails << 32)
}

/// As [`portable`], eight handles at a time. The order of the addresses may change, since AVX2
/// unpacks within 128-bit lanes and a free list needs no order.
#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn avx2(pool: u16, handles: &[Handle], out: &mut [u64]) -> Gathered {
    use std::arch::x86_64::*;

    let (groups, rest) = handles.as_chunks::<8>();
    let (places, other_places) = out[..handles.len()].as_chunks_mut::<8>();
    let plain = fast_path_word(pool, 0, 0);
    let expected = _mm256_set1_epi64x(plain.cast_signed());
    let mut differences = _mm256_setzero_si256();
    for (group, places) in groups.iter().zip(places) {
        for half in 0..2 {
            // SAFETY: eight handles are four vectors long, and their eight addresses two.
            unsafe {
                let pair = |index| _mm256_loadu_si256(group.as_ptr().cast::<__m256i>().add(index));
                let (one, other) = (pair(2 * half), pair(2 * half + 1));
                let addresses = _mm256_unpacklo_epi64(one, other);
                _mm256_storeu_si256(places.as_mut_ptr().cast::<__m256i>().add(half), addresses);
                let difference =
                    _mm256_xor_si256(crate::raw::fast_path_words(one, other), expected);
                differences = _mm256_or_si256(differences, difference);
            }
        }
    }
    let halves = _mm_or_si128(
        _mm256_castsi256_si128(differences),
        _mm256_extracti128_si256::<1>(differences),
    );
    let mut all =
        _mm_cvtsi128_si64(_mm_or_si128(halves, _mm_unpackhi_epi64(halves, halves))) as u64;
    for (handle, place) in rest.iter().zip(other_places) {
        *place = handle.address;
        all |= handle.fast_path_word() ^ plain;
    }
    Gathered(all)
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn both_paths_find_a_packet_that_cannot_be_freed_in_bulk_at_any_index() {
        assert!(is_x86_feature_detected!("avx2"), "this CPU has no AVX2 to test");
        let flags = !(flag::MORE_PARTS | flag::MOVED);
        let plain = |index: u64| Handle { address: 7 << 48 | index, len: !0, flags, hash: !0 };
        let misfits = [
            (Handle { address: 6 << 48, ..plain(0) }, (false, false)),
            (Handle { flags: flag::MOVED, ..plain(0) }, (false, true)),
            (Handle { flags: flag::CHAINED, ..plain(0) }, (false, false)),
            (Handle { flags: flag::ATTACHED, ..plain(0) }, (false, false)),
        ];
        let both = |handles: &[Handle]| {
            let mut outs = [vec![0; handles.len()], vec![0; handles.len()]];
            // SAFETY: the CPU was checked above.
            let results =
                [portable(7, handles, &mut outs[0]), unsafe { avx2(7, handles, &mut outs[1]) }];
            outs[1].sort_unstable();
            (results.map(|it| (it.is_plain(), it.is_only_moved())), outs)
        };
        for len in 0..27 {
            let handles: Vec<_> = (0..len).map(plain).collect();
            let addresses: Vec<_> = handles.iter().map(|handle| handle.address).collect();
            assert_eq!(both(&handles), ([(true, true); 2], [addresses.clone(), addresses]));
            for (place, (misfit, verdict)) in
                (0..handles.len()).flat_map(|at| misfits.map(|s| (at, s)))
            {
                let mut mixed = handles.clone();
                mixed[place] = misfit;
                assert_eq!(both(&mixed).0, [verdict; 2]);
            }
        }
    }
}
