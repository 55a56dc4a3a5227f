//! The AVX2 or NEON loops against the portable ones, also on inputs that no working card would give.
//!
//! A vector loop hands what it does not take to the portable one, so equal results alone would not
//! show that it did anything. Where it can stop early, the test also checks that it took every
//! whole group.

use cxpmd_mem::{Region, Window};
use cxpmd_prm::{CqeOpcode, cqe64};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::rings::CompletionRing;

const MOST: usize = 64;
const CHECK: ByteCountCheck = ByteCountCheck { stride_bits: 1 << 16, max_len: 1919 };
/// Fewer on Arm, where they run under emulation.
const CASES: u32 = if cfg!(target_arch = "aarch64") { 250 } else { 2000 };
const POOL: u16 = 7;
const LENS: RangeInclusive<u16> = 14..=1518;

fn window(len: usize) -> Window {
    Region::sparse(len).unwrap().into()
}

/// Nearly always `usual`, so that long runs occur as well as breaks at every place.
fn mostly<T: std::fmt::Debug>(
    usual: impl Strategy<Value = T> + 'static,
    odd: impl Strategy<Value = T> + 'static,
) -> impl Strategy<Value = T> {
    prop_oneof![60 => usual, 1 => odd]
}

fn packet() -> impl Strategy<Value = Handle> {
    let pool = mostly(Just(POOL), any::<u16>());
    let edges = select(vec![0, 13, 14, 1518, 1519, u16::MAX]);
    let len = mostly(LENS, edges);
    let flags =
        mostly(any::<u16>().prop_map(|flags| flags & !EMPW_FLAGS | flag::TX_L4_CSUM), any::<u16>());
    (pool, 0..1u64 << 48, len, flags, any::<u32>()).prop_map(|(pool, address, len, flags, hash)| {
        Handle { address: u64::from(pool) << 48 | address, len, flags, hash }
    })
}

/// Nearly always one that fits, and otherwise one at the edge or any.
fn byte_count() -> impl Strategy<Value = u32> {
    let len = u32::from(CHECK.max_len);
    let edges = [len, CHECK.stride_bits | (len + 1), 2 << 16 | len, 1 << 31 | CHECK.stride_bits];
    mostly(
        (0..=len).prop_map(|len| CHECK.stride_bits | len),
        prop_oneof![select(edges.to_vec()), any::<u32>()],
    )
}

fn collected(
    kernel: impl FnOnce(&mut [MaybeUninit<Handle>]) -> Processed,
) -> (Processed, Vec<Handle>) {
    let mut out = [MaybeUninit::new(Handle::default()); MOST];
    let done = kernel(&mut out);
    // SAFETY: all were initialised above.
    (done, out.iter().map(|handle| unsafe { handle.assume_init() }).collect())
}

fn received<K: Kernels>(ring: &CompletionRing, buffers: &[u64]) -> (Processed, Vec<Handle>) {
    let kind = ring.kind_of(CqeOpcode::RESP_SEND);
    // SAFETY: the ring and `out` have `MOST` entries, and the caller checked the CPU.
    collected(|out| unsafe { K::receive(ring.front(), kind, buffers, CHECK, out) })
}

fn expanded<K: Kernels>(minis: &[MiniCqe], buffers: &[u64]) -> (Processed, Vec<Handle>) {
    // SAFETY: there is a mini CQE for each buffer, and the caller checked the CPU.
    collected(|out| unsafe { K::expand(minis, flag::IPV4, buffers, CHECK, out) })
}

fn posted<K: Kernels>(buffers: &[u64], len: u16, lkey: u32) -> [Segment; MOST] {
    let mut out = [Segment::default(); MOST];
    // SAFETY: `out` has `MOST` entries, and the caller checked the CPU.
    unsafe { K::post(buffers, len, lkey, out.as_mut_ptr()) };
    out
}

fn data_segments<K: Kernels>(
    packets: &[Handle],
    like: Like,
) -> (Processed, [Segment; MOST], [Handle; MOST]) {
    let (mut out, mut keep) = ([Segment::default(); MOST], [Handle::default(); MOST]);
    // SAFETY: both have `MOST` entries, and the caller checked the CPU.
    let done = unsafe {
        K::write_data_segments(
            packets,
            &EmpwFilter::new(POOL, 0x1234_5678, LENS),
            like,
            out.as_mut_ptr(),
            &mut keep,
        )
    };
    (done, out, keep)
}

/// How many packets a `*_groups` function takes, when the portable loop takes `all`.
fn whole_groups(all: Processed, group: usize) -> usize {
    all.packets / group * group
}

/// Room for what a `*_groups` function writes.
fn scratch() -> [[Handle; 2]; MOST / 2] {
    Default::default()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: CASES, rng_seed: RngSeed::Fixed(5), ..Default::default() })]

    #[test]
    fn receiving_agrees(
        entries in vec((any::<[u8; 64]>(), mostly(Just(4), 0..4usize), byte_count(), any::<u64>()), 0..=MOST),
        second_lap: bool,
    ) {
        assert!(has_vector_path(), "this CPU has no AVX2 to test");
        let memory = window(MOST * cqe64::BYTES);
        let mut ring = CompletionRing::new(memory.clone(), MOST, window(8));
        ring.advance(usize::from(second_lap) * MOST);
        for (index, (mut cqe, oddity, byte_count, _)) in entries.iter().copied().enumerate() {
            cqe[63] = cqe[63] & !Cqe::KIND | ring.kind_of(CqeOpcode::RESP_SEND);
            cqe[63] ^= [1, Cqe::COMPRESSED, 0, 0, 0][oddity];
            cqe64::QPN.set(&mut cqe, u32::from(oddity == 2) << (index % 24));
            cqe64::VLAN_STRIPPED.set(&mut cqe, oddity == 3);
            cqe64::BYTE_CNT.set(&mut cqe, byte_count);
            memory.write(index * cqe64::BYTES, &cqe);
        }
        let buffers: Vec<u64> = entries.iter().map(|entry| entry.3).collect();
        let (done, handles) = received::<Portable>(&ring, &buffers);
        let mut taken = entries.iter().take_while(|entry| entry.1 > 1 && CHECK.len(entry.2).is_some());
        prop_assert_eq!(done.packets, taken.clone().count());
        prop_assert_eq!(done.has_metadata, taken.any(|entry| entry.1 < 4));
        prop_assert!(handles.iter().all(|h| h.len <= CHECK.max_len && h.flags & !flag::FROM_CQE == 0));
        prop_assert_eq!(received::<Vector>(&ring, &buffers), (done, handles));
        let (kind, mut out) = (ring.kind_of(CqeOpcode::RESP_SEND), scratch());
        // SAFETY: the ring and `out` have `MOST` entries, and the CPU was checked.
        let vector = unsafe { groups::receive_groups(ring.front(), kind, &buffers, CHECK, out.as_mut_ptr().cast()) };
        prop_assert_eq!(vector.packets, whole_groups(done, 4));
    }

    #[test]
    fn expanding_agrees(entries in vec((any::<u32>(), byte_count(), any::<u64>()), 0..=MOST)) {
        assert!(has_vector_path(), "this CPU has no AVX2 to test");
        let minis: Vec<_> = entries.iter().map(|entry| MiniCqe([entry.0, entry.1.to_be()])).collect();
        let buffers: Vec<u64> = entries.iter().map(|entry| entry.2).collect();
        let (portable, mut out) = (expanded::<Portable>(&minis, &buffers), scratch());
        // SAFETY: there is a mini CQE and room in `out` for each buffer, and the CPU was checked.
        let vector = unsafe { groups::expand_groups(minis.as_ptr(), 0, &buffers, CHECK, out.as_mut_ptr().cast()) };
        prop_assert_eq!(vector.packets, whole_groups(portable.0, 8));
        prop_assert_eq!(expanded::<Vector>(&minis, &buffers), portable);
    }

    #[test]
    fn posting_agrees(buffers in vec(any::<u64>(), 0..=MOST), len: u16, lkey: u32) {
        assert!(has_vector_path(), "this CPU has no AVX2 to test");
        prop_assert_eq!(posted::<Vector>(&buffers, len, lkey), posted::<Portable>(&buffers, len, lkey));
    }

    #[test]
    fn data_segments_agree(packets in vec(packet(), 0..=MOST), skip in 0..14u16) {
        assert!(has_vector_path(), "this CPU has no AVX2 to test");
        let like = Like { wanted: flag::TX_L4_CSUM, skip };
        let (portable, mut out, mut keep) = (data_segments::<Portable>(&packets, like), scratch(), scratch());
        let (empw, out, keep) = (EmpwFilter::new(POOL, 0, LENS), out.as_mut_ptr(), keep.as_mut_ptr());
        // SAFETY: `out` and `keep` have `MOST` entries, and the CPU was checked.
        let vector = unsafe { groups::data_segment_groups(&packets, &empw, like, out.cast(), keep.cast()) };
        prop_assert_eq!(vector.packets, whole_groups(portable.0, 8));
        prop_assert_eq!(data_segments::<Vector>(&packets, like), portable);
    }
}
