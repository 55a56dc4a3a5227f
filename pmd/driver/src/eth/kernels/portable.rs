//! The inner loops for any CPU. The AVX2 loops also use them, for the packets after their last
//! whole group.

use std::mem::MaybeUninit;

use cxpmd_mem::barrier;
use cxpmd_mem::raw::{self, Handle, flag, virtual_address};
use cxpmd_prm::{Bits, ChecksumFlags, L3HeaderType, cqe64};

use super::{ByteCountCheck, EmpwFilter, Kernels, MiniCqe, Processed};
use crate::rings::{Cqe, Segment};

/// Where a CQE has its two bytes of header flags.
pub(super) const FLAGS_OFFSET: usize = cqe64::L4_OK.byte();

/// The flag in those bytes that says that a VLAN tag was stripped.
pub(super) const STRIPPED: u16 = as_flag(cqe64::VLAN_STRIPPED, 1);
/// A CQE's last eight bytes hold both the flow tag and `op_own`, so one load checks both.
const TAIL_OFFSET: usize = cqe64::QPN.word();
/// The flow tag and the [`Cqe::KIND`] bits, in a little-endian load of those bytes.
pub(super) const TAIL_BITS: u64 = cqe64::QPN.in_word(!0).swap_bytes() as u64 | tail_of(Cqe::KIND);

/// Those bits in a CQE of `kind` with no flow tag.
pub(super) const fn tail_of(kind: u8) -> u64 {
    (kind as u64) << 56
}

/// A field of the flags' two bytes, at its place after a little-endian load of them.
const fn as_flag(field: Bits, value: u32) -> u16 {
    ((field.in_word(value) >> 16) as u16).swap_bytes()
}

const _: () = {
    assert!(as_flag(cqe64::L3_OK, 1) == flag::L3_OK && as_flag(cqe64::L4_OK, 1) == flag::L4_OK);
    assert!(as_flag(cqe64::L3_HDR_TYPE, L3HeaderType::IPV4.0 as u32) == flag::IPV4);
    assert!(as_flag(cqe64::L3_HDR_TYPE, L3HeaderType::IPV6.0 as u32) == flag::IPV6);
    assert!(as_flag(cqe64::L4_HDR_TYPE, !0) == flag::L4_TYPE);
    assert!(as_flag(cqe64::IP_FRAG, 1) == flag::FRAGMENT);
    assert!(ChecksumFlags::L3_CSUM.0 as u16 == flag::TX_L3_CSUM);
    assert!(ChecksumFlags::L4_CSUM.0 as u16 == flag::TX_L4_CSUM);
};

pub(in crate::eth) struct Portable;

impl Portable {
    /// The [`flag::FROM_CQE`] flags of a completion.
    #[inline(always)]
    pub fn flags(cqe: Cqe) -> u16 {
        u16::from_le(cqe.load(FLAGS_OFFSET)) & flag::FROM_CQE
    }

    /// The same, if it is of `kind` and has neither a mark nor a stripped tag.
    #[inline(always)]
    pub fn plain_flags(cqe: Cqe, kind: u8) -> Option<u16> {
        if u64::from_le(cqe.load(TAIL_OFFSET)) & TAIL_BITS != tail_of(kind) {
            return None;
        }
        barrier::from_device();
        let flags = u16::from_le(cqe.load(FLAGS_OFFSET));
        (flags & STRIPPED == 0).then_some(flags & flag::FROM_CQE)
    }

    /// One turn of [`Kernels::receive`].
    #[inline(always)]
    pub fn receive_one(cqe: Cqe, kind: u8, address: u64, check: ByteCountCheck) -> Option<Handle> {
        let flags = Self::plain_flags(cqe, kind)?;
        let len = check.len(cqe.get(cqe64::BYTE_CNT))?;
        Some(Handle { address, len, flags, hash: cqe.get(cqe64::RSS_HASH_RESULT) })
    }

    /// One turn of [`Kernels::expand`].
    #[inline(always)]
    pub fn expand_one(
        mini: MiniCqe,
        flags: u16,
        address: u64,
        check: ByteCountCheck,
    ) -> Option<Handle> {
        Some(Handle { address, len: check.len(mini.byte_count())?, flags, hash: mini.hash() })
    }
}

/// Writes handles to `out` until one is `None`.
#[inline(always)]
fn collect(
    handles: impl Iterator<Item = Option<Handle>>,
    out: &mut [MaybeUninit<Handle>],
) -> Processed {
    let mut done = Processed::default();
    for (handle, place) in handles.zip(out) {
        let Some(handle) = handle else { break };
        place.write(handle);
        done.packets += 1;
        done.bytes += usize::from(handle.len);
    }
    done
}

impl Kernels for Portable {
    #[inline(never)]
    unsafe fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    unsafe fn free(packets: &[Handle]) {
        // SAFETY: the caller's promise.
        unsafe { raw::free_portable(packets) }
    }

    #[inline(always)]
    unsafe fn receive(
        first: Cqe,
        kind: u8,
        buffers: &[u64],
        check: ByteCountCheck,
        out: &mut [MaybeUninit<Handle>],
    ) -> Processed {
        // SAFETY: the ring has an entry for each buffer.
        let cqe = |index| unsafe { first.add(index) };
        let buffers = buffers.iter().enumerate();
        collect(buffers.map(|(index, &to)| Self::receive_one(cqe(index), kind, to, check)), out)
    }

    #[inline(always)]
    unsafe fn expand(
        minis: &[MiniCqe],
        flags: u16,
        buffers: &[u64],
        check: ByteCountCheck,
        out: &mut [MaybeUninit<Handle>],
    ) -> Processed {
        let pairs = minis.iter().zip(buffers);
        collect(pairs.map(|(&mini, &to)| Self::expand_one(mini, flags, to, check)), out)
    }

    #[inline(always)]
    unsafe fn post(buffers: &[u64], len: u16, lkey: u32, out: *mut Segment) {
        for (index, &buffer) in buffers.iter().enumerate() {
            // SAFETY: `out` has room for each buffer.
            unsafe {
                out.add(index).write(Segment::data(len.into(), lkey, virtual_address(buffer)))
            };
        }
    }

    #[inline(always)]
    unsafe fn write_data_segments(
        packets: &[Handle],
        empw: &EmpwFilter,
        checksums: u16,
        out: *mut Segment,
        keep: &mut [Handle],
    ) -> Processed {
        let mut done = Processed::default();
        for (packet, kept) in packets.iter().zip(keep) {
            if !empw.admits(packet, checksums) {
                break;
            }
            // SAFETY: `out` has room for each packet.
            unsafe { out.add(done.packets).write(empw.data_segment(packet)) };
            *kept = *packet;
            done.packets += 1;
            done.bytes += usize::from(packet.len);
        }
        done
    }
}
