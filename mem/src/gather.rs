//! The inner loop of a bulk free: copies the buffer addresses out of packet handles, and checks
//! that all of them can go straight into one pool's cache.

use std::ptr;

use crate::raw::{ADDRESS_BITS, Handle, flag};

/// A packet with one of these flags must be freed on its own: its buffer's address has to be
/// computed, or it may own more segments.
const NOT_PLAIN: u16 = flag::MOVED | flag::EXTRA;

/// Copies each handle's address to `out`, which has the same length. Returns whether all packets
/// belong to `pool` and have no [`NOT_PLAIN`] flag; if not, the addresses must not be used.
///
/// It ORs whole words together and tests them once at the end, so that the loop has no branch and
/// vectorises.
#[inline(always)]
pub(crate) fn portable(pool: u16, handles: &[Handle], out: &mut [u64]) -> bool {
    // SAFETY: a handle is two aligned words with no padding.
    let words = unsafe { &*(ptr::from_ref(handles) as *const [[u64; 2]]) };
    // A handle's second word, its `tail`, holds the length, the flags and the RSS hash.
    let (mut other_pools, mut tails) = (0, 0);
    for (place, &[address, tail]) in out.iter_mut().zip(words) {
        *place = address;
        other_pools |= address ^ u64::from(pool) << ADDRESS_BITS;
        tails |= tail;
    }
    let [_, _, flags @ .., _, _, _, _] = tails.to_ne_bytes();
    other_pools >> ADDRESS_BITS == 0 && u16::from_ne_bytes(flags) & NOT_PLAIN == 0
}

/// As [`portable`], eight handles at a time. The order of the addresses may change, since AVX2
/// unpacks within 128-bit lanes and a free list needs no order.
#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn avx2(pool: u16, handles: &[Handle], out: &mut [u64]) -> bool {
    use std::arch::x86_64::*;

    let (groups, rest) = handles.as_chunks::<8>();
    let (places, other_places) = out[..handles.len()].as_chunks_mut::<8>();
    let expected = _mm256_set1_epi64x(crate::raw::fast_path_word(pool, 0, 0).cast_signed());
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
    let checked = _mm256_set1_epi64x(crate::raw::fast_path_word(!0, 0, NOT_PLAIN).cast_signed());
    let is_plain = |(handle, place): (&Handle, &mut u64)| {
        *place = handle.address;
        handle.pool() == pool && handle.flags & NOT_PLAIN == 0
    };
    _mm256_testz_si256(differences, checked) != 0 && rest.iter().zip(other_places).all(is_plain)
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn both_paths_find_a_packet_that_cannot_be_freed_in_bulk_at_any_index() {
        assert!(is_x86_feature_detected!("avx2"), "this CPU has no AVX2 to test");
        let plain =
            |index: u64| Handle { address: 7 << 48 | index, len: !0, flags: !NOT_PLAIN, hash: !0 };
        let misfits = [
            Handle { address: 6 << 48, ..plain(0) },
            Handle { flags: flag::MOVED, ..plain(0) },
            Handle { flags: flag::EXTRA, ..plain(0) },
        ];
        let both = |handles: &[Handle]| {
            let mut outs = [vec![0; handles.len()], vec![0; handles.len()]];
            // SAFETY: the CPU was checked above.
            let results =
                [portable(7, handles, &mut outs[0]), unsafe { avx2(7, handles, &mut outs[1]) }];
            outs[1].sort_unstable();
            (results, outs)
        };
        for len in 0..27 {
            let handles: Vec<_> = (0..len).map(plain).collect();
            let addresses: Vec<_> = handles.iter().map(|handle| handle.address).collect();
            assert_eq!(both(&handles), ([true; 2], [addresses.clone(), addresses]));
            for (place, misfit) in (0..handles.len()).flat_map(|at| misfits.map(|s| (at, s))) {
                let mut mixed = handles.clone();
                mixed[place] = misfit;
                assert_eq!(both(&mixed).0, [false; 2]);
            }
        }
    }
}
