//! The inner loops for any CPU. The vector loops finish their odd packets here.

use std::mem::MaybeUninit;

use cxpmd_mem::barrier;
use cxpmd_mem::raw::{Handle, flag, virtual_address};
use cxpmd_prm::{Bits, ChecksumFlags, L3HeaderType, cqe64};

use super::{Done, Kernels, SESSION_FLAGS, Session};
use crate::rings::{Cqe, Segment};

/// Where a CQE has its two bytes of header flags.
pub(super) const FLAGS_OFFSET: usize = cqe64::L4_OK.byte();

/// A field of those two bytes, at its place after a little-endian load of them.
const fn as_flag(field: Bits, value: u32) -> u16 {
    ((field.in_word(value) >> 16) as u16).swap_bytes()
}

const _: () = {
    assert!(as_flag(cqe64::L3_OK, 1) == flag::L3_OK && as_flag(cqe64::L4_OK, 1) == flag::L4_OK);
    assert!(as_flag(cqe64::L3_HDR_TYPE, L3HeaderType::IPV4.0 as u32) == flag::IPV4);
    assert!(as_flag(cqe64::L3_HDR_TYPE, L3HeaderType::IPV6.0 as u32) == flag::IPV6);
    assert!(as_flag(cqe64::L4_HDR_TYPE, !0) == flag::L4_TYPE);
    assert!(as_flag(cqe64::IP_FRAG, 1) == flag::FRAGMENT);
    assert!(ChecksumFlags::L3_CSUM.0 as u16 == flag::FILL_L3);
    assert!(ChecksumFlags::L4_CSUM.0 as u16 == flag::FILL_L4);
};

pub(in crate::eth) struct Portable;

impl Portable {
    /// The packet that `cqe` announces, as `len` bytes in `buffer`.
    #[inline(always)]
    pub fn handle(cqe: Cqe, buffer: u64, len: u16) -> Handle {
        let flags = u16::from_le(cqe.load(FLAGS_OFFSET)) & flag::FROM_CARD;
        Handle { address: buffer, len, flags, hash: cqe.get(cqe64::RSS_HASH_RESULT) }
    }
}

impl Kernels for Portable {
    #[inline(always)]
    unsafe fn receive(
        first: Cqe,
        kind: u8,
        buffers: &[u64],
        max_len: u16,
        out: &mut [MaybeUninit<Handle>],
    ) -> Done {
        let mut done = Done::default();
        for (&buffer, place) in buffers.iter().zip(out) {
            // SAFETY: the ring has an entry for each buffer.
            let cqe = unsafe { first.add(done.packets) };
            if cqe.kind() != kind {
                break;
            }
            barrier::from_device();
            let len = (cqe.get(cqe64::BYTE_CNT) as u16).min(max_len);
            place.write(Self::handle(cqe, buffer, len));
            done.packets += 1;
            done.bytes += usize::from(len);
        }
        done
    }

    #[inline(always)]
    unsafe fn post(buffers: &[u64], len: u16, key: u32, out: *mut Segment) {
        for (index, &buffer) in buffers.iter().enumerate() {
            // SAFETY: `out` has room for each buffer.
            unsafe {
                out.add(index).write(Segment::data(len.into(), key, virtual_address(buffer)))
            };
        }
    }

    #[inline(always)]
    unsafe fn point_to(
        packets: &[Handle],
        session: &Session,
        checksums: u16,
        out: *mut Segment,
        keep: &mut [Handle],
    ) -> Done {
        let mut done = Done::default();
        for (&packet, kept) in packets.iter().zip(keep) {
            if packet.pool() != session.pool
                || packet.flags & SESSION_FLAGS != checksums
                || !(session.min_len..=session.max_len).contains(&packet.len)
            {
                break;
            }
            let pointer =
                Segment::data(packet.len.into(), session.key, virtual_address(packet.address));
            // SAFETY: `out` has room for each packet.
            unsafe { out.add(done.packets).write(pointer) };
            *kept = packet;
            done.packets += 1;
            done.bytes += usize::from(packet.len);
        }
        done
    }
}
