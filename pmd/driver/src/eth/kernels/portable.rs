//! The inner loops for any CPU. The vector loops also use them, for the packets after their last
//! whole group.

use std::mem::MaybeUninit;

use cxpmd_mem::barrier;
use cxpmd_mem::raw::{self, Handle, flag, virtual_address};
use cxpmd_prm::{Bits, ChecksumFlags, L3HeaderType, cqe64};

use super::{ByteCountCheck, EmpwFilter, Kernels, Like, MiniCqe, Processed};
use crate::rings::{Cqe, Segment};

/// Where a CQE has its two bytes of header flags.
pub(super) const FLAGS_OFFSET: usize = cqe64::L4_OK.byte();

/// The flag in those bytes that says that a VLAN tag was stripped.
pub(super) const STRIPPED: u16 = as_flag(cqe64::VLAN_STRIPPED, 1);
/// A CQE's last eight bytes hold both the flow tag and `op_own`, so one load gets both.
pub(super) const TAIL_OFFSET: usize = cqe64::QPN.word();
/// The flow tag, in a little-endian load of those bytes.
pub(super) const TAIL_FLOW_TAG: u64 = cqe64::QPN.in_word(!0).swap_bytes() as u64;

/// A [`Cqe::kind`], at its place in such a load.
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

    /// Whether a completion has a flow mark or a stripped tag.
    #[inline(always)]
    pub fn has_metadata(cqe: Cqe) -> bool {
        Self::metadata_bits(cqe) != 0
    }

    /// Zero unless [`Portable::has_metadata`].
    #[inline(always)]
    pub fn metadata_bits(cqe: Cqe) -> u64 {
        let stripped = u16::from_le(cqe.load(FLAGS_OFFSET)) & STRIPPED;
        u64::from_le(cqe.load(TAIL_OFFSET)) & TAIL_FLOW_TAG | u64::from(stripped)
    }

    /// One turn of [`Kernels::receive`], for a CQE of the right kind.
    #[inline(always)]
    pub fn receive_one(cqe: Cqe, address: u64, check: ByteCountCheck) -> Option<Handle> {
        let len = check.len(cqe.get(cqe64::BYTE_CNT))?;
        Some(Handle {
            address,
            len,
            flags: Self::flags(cqe),
            hash: cqe.get(cqe64::RSS_HASH_RESULT),
        })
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
        let (mut done, mut metadata) = (Processed::default(), 0);
        for &buffer in buffers {
            // SAFETY: the ring has an entry, and `out` a place, for each buffer.
            let (cqe, place) =
                unsafe { (first.add(done.packets), out.get_unchecked_mut(done.packets)) };
            if cqe.kind() != kind {
                break;
            }
            barrier::from_device();
            let Some(handle) = Self::receive_one(cqe, buffer, check) else { break };
            place.write(handle);
            metadata |= Self::metadata_bits(cqe);
            done.add(handle.len.into());
        }
        Processed { has_metadata: metadata != 0, ..done }
    }

    #[inline(always)]
    unsafe fn expand(
        minis: &[MiniCqe],
        flags: u16,
        buffers: &[u64],
        check: ByteCountCheck,
        out: &mut [MaybeUninit<Handle>],
    ) -> Processed {
        // The XOR is that of `ByteCountCheck::len`, and leaves room for the flags.
        let (expected, flags) = (u64::from(check.stride_bits), u64::from(flags) << 16);
        let mut done = Processed::default();
        for &buffer in buffers {
            // SAFETY: there is a mini CQE, and a place in `out`, for each buffer.
            let (mini, place) =
                unsafe { (minis.get_unchecked(done.packets), out.get_unchecked_mut(done.packets)) };
            let fields = mini.hash_and_byte_count() ^ expected;
            if fields as u32 > check.max_len.into() {
                break;
            }
            Handle::write_words(place, buffer, fields | flags);
            done.add(fields as u32 as usize);
        }
        done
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
        Like { wanted, skip }: Like,
        out: *mut Segment,
        keep: &mut [Handle],
    ) -> Processed {
        // The loop never forms a whole length, since it is short of registers.
        let (filter, mut done) = (empw.filter(wanted).less(skip.into()), Processed::default());
        for (packet, kept) in packets.iter().zip(keep) {
            let Some(len) = filter.len(packet) else { break };
            let rest = empw.pointing_to(packet.address + u64::from(skip), len);
            // SAFETY: `out` has room for each packet.
            unsafe { out.add(done.packets).write(rest) };
            *kept = *packet;
            done.add(len);
        }
        Processed { bytes: done.bytes + done.packets * usize::from(skip), ..done }
    }
}
