//! The calls of `fi_rma`.

use std::ptr::null_mut;

use super::endpoint::with;
use super::messages::{Lent, calls, data_if_flagged, lent};
use super::{buffer, only};
use crate::abi::*;
use crate::endpoint::{Flags, Target};
use crate::error::{Result, refuse};

pub static OPS: fi_ops_rma = fi_ops_rma {
    size: size_of::<fi_ops_rma>(),
    read,
    readv,
    readmsg,
    write,
    writev,
    writemsg,
    inject,
    writedata,
    injectdata,
};

/// The peer's `fi_addr_t`, and the address and key at it.
pub type Place = (u64, u64, u64);

enum Kind {
    Read,
    /// With its CQ data.
    Write(Option<u32>),
}

/// # Safety
///
/// `ep` is an open endpoint.
unsafe fn transfer(
    ep: Ep,
    kind: Kind,
    lent: Lent,
    place: Result<Place>,
    context: Pointer,
    flags: Flags,
) -> isize {
    // SAFETY: the caller's promise.
    unsafe {
        with(ep, |endpoint| {
            let ((memory, desc), (peer, address, key)) = (lent?, place?);
            let target = Target { peer, address, key, context, flags: endpoint.tx_flags(flags) };
            match kind {
                Kind::Read => endpoint.read(
                    memory,
                    desc,
                    Target { flags: target.flags & !FI_INJECT, ..target },
                ),
                Kind::Write(data) => endpoint.write(memory, desc, data, target),
            }
        })
    }
}

/// # Safety
///
/// The contract.
unsafe fn transfer_message(ep: Ep, kind: Kind, msg: &fi_msg_rma, flags: u64) -> isize {
    // SAFETY: the caller's promise.
    unsafe {
        let lent = buffer(msg.msg_iov, msg.desc, msg.iov_count);
        let len = lent.map_or(0, |(memory, _)| memory.len());
        let place = only(msg.rma_iov, msg.rma_iov_count).and_then(|remote| match remote {
            Some(remote) if remote.len >= len => Ok((msg.addr, remote.addr, remote.key)),
            _ => refuse(FI_EINVAL, "rma_iov is shorter than the local buffer"),
        });
        transfer(ep, kind, lent, place, msg.context, Flags::Given(flags))
    }
}

calls! {
    fn read(ep: Ep, buf: Pointer, len: usize, desc: Pointer, peer: u64, at: u64, key: u64, context: Pointer) {
        transfer(ep, Kind::Read, lent(buf, len, desc), Ok((peer, at, key)), context, Flags::Default)
    }
    fn readv(ep: Ep, iov: Iov, descs: Descs, count: usize, peer: u64, at: u64, key: u64, context: Pointer) {
        transfer(ep, Kind::Read, buffer(iov, descs, count), Ok((peer, at, key)), context, Flags::Default)
    }
    fn readmsg(ep: Ep, msg: *const fi_msg_rma, flags: u64) {
        transfer_message(ep, Kind::Read, &*msg, flags)
    }
    fn write(ep: Ep, buf: Pointer, len: usize, desc: Pointer, peer: u64, at: u64, key: u64, context: Pointer) {
        transfer(ep, Kind::Write(None), lent(buf, len, desc), Ok((peer, at, key)), context, Flags::Default)
    }
    fn writev(ep: Ep, iov: Iov, descs: Descs, count: usize, peer: u64, at: u64, key: u64, context: Pointer) {
        let lent = buffer(iov, descs, count);
        transfer(ep, Kind::Write(None), lent, Ok((peer, at, key)), context, Flags::Default)
    }
    fn writemsg(ep: Ep, msg: *const fi_msg_rma, flags: u64) {
        transfer_message(ep, Kind::Write(data_if_flagged((*msg).data, flags)), &*msg, flags)
    }
    fn inject(ep: Ep, buf: Pointer, len: usize, peer: u64, at: u64, key: u64) {
        let lent = lent(buf, len, null_mut());
        transfer(ep, Kind::Write(None), lent, Ok((peer, at, key)), null_mut(), Flags::Inject)
    }
    fn writedata(ep: Ep, buf: Pointer, len: usize, desc: Pointer, data: u64, peer: u64, at: u64, key: u64, context: Pointer) {
        let kind = Kind::Write(Some(data as u32));
        transfer(ep, kind, lent(buf, len, desc), Ok((peer, at, key)), context, Flags::Default)
    }
    fn injectdata(ep: Ep, buf: Pointer, len: usize, data: u64, peer: u64, at: u64, key: u64) {
        let kind = Kind::Write(Some(data as u32));
        transfer(ep, kind, lent(buf, len, null_mut()), Ok((peer, at, key)), null_mut(), Flags::Inject)
    }
}
