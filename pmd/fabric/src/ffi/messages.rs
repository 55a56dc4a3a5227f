//! The calls of `fi_msg` and `fi_tagged`. Each only gathers its arguments for [`send`] or [`receive`].

use std::ptr::null_mut;

use super::endpoint::{attempt, with};
use super::{buffer, status};
use crate::abi::*;
use crate::endpoint::{Endpoint, Flags, Probe, Receive, Send};
use crate::error::{Errno, Result, refuse};
use crate::memory::UserMemory;
use crate::offer::UNSUPPORTED_FLAGS;
use crate::wire::Envelope;

pub const fn ops<const LOCKED: bool>() -> (fi_ops_msg, fi_ops_tagged) {
    let untagged = fi_ops_msg {
        size: size_of::<fi_ops_msg>(),
        recv: recv::<LOCKED>,
        recvv: recvv::<LOCKED>,
        recvmsg: recvmsg::<LOCKED>,
        send: send_plain::<LOCKED>,
        sendv: sendv::<LOCKED>,
        sendmsg: sendmsg::<LOCKED>,
        inject: inject::<LOCKED>,
        senddata: senddata::<LOCKED>,
        injectdata: injectdata::<LOCKED>,
    };
    let tagged = fi_ops_tagged {
        size: size_of::<fi_ops_tagged>(),
        recv: trecv::<LOCKED>,
        recvv: trecvv::<LOCKED>,
        recvmsg: trecvmsg::<LOCKED>,
        send: tsend::<LOCKED>,
        sendv: tsendv::<LOCKED>,
        sendmsg: tsendmsg::<LOCKED>,
        inject: tinject::<LOCKED>,
        senddata: tsenddata::<LOCKED>,
        injectdata: tinjectdata::<LOCKED>,
    };
    (untagged, tagged)
}

/// A buffer with its `desc`, or why there is none.
pub type Lent = Result<(UserMemory, usize)>;

/// # Safety
///
/// As for [`UserMemory::new`].
#[inline(always)]
pub unsafe fn lent(start: Pointer, len: usize, desc: Pointer) -> Lent {
    // SAFETY: the caller's promise.
    Ok((unsafe { UserMemory::new(start, len) }?, desc.addr()))
}

/// The CQ data of a call that has flags. Only its low half is carried, as `cq_data_size` says.
pub fn data_if_flagged(data: u64, flags: u64) -> Option<u32> {
    (flags & FI_REMOTE_CQ_DATA != 0).then_some(data as u32)
}

/// Defines calls whose whole body relies on the contract: the endpoint is open, and the buffers
/// are lent until the operation completes.
macro_rules! calls {
    ($(fn $name:ident $(<$flag:ident>)? ($($argument:ident: $type:ty),*) $body:block)*) => {$(
        unsafe extern "C" fn $name $(<const $flag: bool>)? ($($argument: $type),*) -> isize {
            // SAFETY: the contract.
            unsafe { $body }
        }
    )*};
}
pub(super) use calls;

/// # Safety
///
/// `ep` is an open endpoint.
#[inline(always)]
unsafe fn send<const LOCKED: bool>(
    ep: Ep,
    lent: Lent,
    to: u64,
    envelope: Envelope,
    context: Pointer,
    flags: Flags,
) -> isize {
    let (memory, desc) = match lent {
        Ok(lent) => lent,
        Err(Errno(errno)) => return -errno as isize,
    };
    let send = move |endpoint: &Endpoint| Send {
        memory,
        desc,
        to,
        envelope,
        context,
        flags: endpoint.tx_flags(flags),
    };
    // SAFETY: the caller's promise.
    unsafe {
        let is_sent = attempt::<LOCKED>(
            ep,
            #[inline(always)]
            |endpoint| endpoint.try_send(send(endpoint)),
        );
        if is_sent { 0 } else { with(ep, move |endpoint| endpoint.send(send(endpoint))) }
    }
}

/// `tag` is the tag and the ignore mask of a tagged receive.
///
/// # Safety
///
/// `ep` is an open endpoint.
#[inline(always)]
unsafe fn receive<const LOCKED: bool>(
    ep: Ep,
    lent: Lent,
    from: u64,
    tag: Option<(u64, u64)>,
    context: Pointer,
    flags: Option<u64>,
) -> isize {
    if flags.is_some_and(|flags| flags & (UNSUPPORTED_FLAGS | FI_PEEK | FI_CLAIM | FI_DISCARD) != 0)
    {
        return status(|| refuse(FI_EBADFLAGS, "a receive has a flag that is not offered for it"))
            as isize;
    }
    let (memory, desc) = match lent {
        Ok(lent) => lent,
        Err(Errno(errno)) => return -errno as isize,
    };
    let (is_tagged, (tag, ignore)) = (tag.is_some(), tag.unwrap_or_default());
    let receive = move |endpoint: &Endpoint| {
        let flags = flags.unwrap_or(endpoint.rx_op_flags) | endpoint.bindings.forced_rx;
        Receive::new(memory, desc, context, is_tagged, flags)
    };
    // SAFETY: the caller's promise.
    unsafe {
        let is_posted = attempt::<LOCKED>(
            ep,
            #[inline(always)]
            |endpoint| endpoint.try_receive(receive(endpoint), from, tag, ignore),
        );
        if is_posted {
            0
        } else {
            with(ep, move |endpoint| endpoint.receive(receive(endpoint), from, tag, ignore))
        }
    }
}

/// `fi_trecvmsg` with `FI_PEEK` or `FI_CLAIM`. A peek gives no data, so its buffer is ignored.
///
/// # Safety
///
/// The contract.
unsafe fn probe(ep: Ep, msg: &fi_msg_tagged, flags: u64) -> isize {
    let (claims, discards) = (flags & FI_CLAIM != 0, flags & FI_DISCARD != 0);
    // SAFETY: the caller's promise.
    unsafe {
        with(ep, |endpoint| {
            let takes_data = flags & (FI_PEEK | FI_DISCARD) == 0;
            let (memory, desc) =
                buffer(msg.msg_iov, msg.desc, if takes_data { msg.iov_count } else { 0 })?;
            // A peek's only result is its entry.
            let forced =
                if flags & FI_PEEK == 0 { endpoint.bindings.forced_rx } else { FI_COMPLETION };
            let receive = Receive::new(memory, desc, msg.context, true, flags | forced);
            let then = match (claims, discards) {
                _ if flags & FI_PEEK == 0 => return endpoint.receive_claimed(receive, discards),
                (false, false) => Probe::Leave,
                (true, false) => Probe::Claim,
                (false, true) => Probe::Discard,
                (true, true) => return refuse(FI_EBADFLAGS, "a peek either claims or discards"),
            };
            endpoint.peek(receive, msg.addr, msg.tag, msg.ignore, then)
        })
    }
}

#[inline(always)]
fn untagged(data: Option<u32>) -> Envelope {
    Envelope::new(None, data)
}

#[inline(always)]
fn tagged(tag: u64, data: Option<u32>) -> Envelope {
    Envelope::new(Some(tag), data)
}

calls! {
    fn recv<LOCKED>(ep: Ep, buf: Pointer, len: usize, desc: Pointer, from: u64, context: Pointer) {
        receive::<LOCKED>(ep, lent(buf, len, desc), from, None, context, None)
    }
    fn recvv<LOCKED>(ep: Ep, iov: Iov, descs: Descs, count: usize, from: u64, context: Pointer) {
        receive::<LOCKED>(ep, buffer(iov, descs, count), from, None, context, None)
    }
    fn recvmsg<LOCKED>(ep: Ep, msg: *const fi_msg, flags: u64) {
        let fi_msg { msg_iov, desc, iov_count, addr, context, .. } = *msg;
        receive::<LOCKED>(ep, buffer(msg_iov, desc, iov_count), addr, None, context, Some(flags))
    }
    fn send_plain<LOCKED>(ep: Ep, buf: Pointer, len: usize, desc: Pointer, to: u64, context: Pointer) {
        send::<LOCKED>(ep, lent(buf, len, desc), to, untagged(None), context, Flags::Default)
    }
    fn sendv<LOCKED>(ep: Ep, iov: Iov, descs: Descs, count: usize, to: u64, context: Pointer) {
        send::<LOCKED>(ep, buffer(iov, descs, count), to, untagged(None), context, Flags::Default)
    }
    fn sendmsg<LOCKED>(ep: Ep, msg: *const fi_msg, flags: u64) {
        let fi_msg { msg_iov, desc, iov_count, addr, context, data } = *msg;
        let envelope = untagged(data_if_flagged(data, flags));
        send::<LOCKED>(ep, buffer(msg_iov, desc, iov_count), addr, envelope, context, Flags::Given(flags))
    }
    fn inject<LOCKED>(ep: Ep, buf: Pointer, len: usize, to: u64) {
        send::<LOCKED>(ep, lent(buf, len, null_mut()), to, untagged(None), null_mut(), Flags::Inject)
    }
    fn senddata<LOCKED>(ep: Ep, buf: Pointer, len: usize, desc: Pointer, data: u64, to: u64, context: Pointer) {
        send::<LOCKED>(ep, lent(buf, len, desc), to, untagged(Some(data as u32)), context, Flags::Default)
    }
    fn injectdata<LOCKED>(ep: Ep, buf: Pointer, len: usize, data: u64, to: u64) {
        let envelope = untagged(Some(data as u32));
        send::<LOCKED>(ep, lent(buf, len, null_mut()), to, envelope, null_mut(), Flags::Inject)
    }

    fn trecv<LOCKED>(ep: Ep, buf: Pointer, len: usize, desc: Pointer, from: u64, tag: u64, ignore: u64, context: Pointer) {
        receive::<LOCKED>(ep, lent(buf, len, desc), from, Some((tag, ignore)), context, None)
    }
    fn trecvv<LOCKED>(ep: Ep, iov: Iov, descs: Descs, count: usize, from: u64, tag: u64, ignore: u64, context: Pointer) {
        receive::<LOCKED>(ep, buffer(iov, descs, count), from, Some((tag, ignore)), context, None)
    }
    fn trecvmsg<LOCKED>(ep: Ep, msg: *const fi_msg_tagged, flags: u64) {
        if flags & (FI_PEEK | FI_CLAIM) != 0 {
            return probe(ep, &*msg, flags);
        } else if flags & FI_MULTI_RECV != 0 {
            return status(|| refuse(FI_EBADFLAGS, "FI_MULTI_RECV is for untagged receives")) as isize;
        }
        let fi_msg_tagged { msg_iov, desc, iov_count, addr, tag, ignore, context, .. } = *msg;
        receive::<LOCKED>(ep, buffer(msg_iov, desc, iov_count), addr, Some((tag, ignore)), context, Some(flags))
    }
    fn tsend<LOCKED>(ep: Ep, buf: Pointer, len: usize, desc: Pointer, to: u64, tag: u64, context: Pointer) {
        send::<LOCKED>(ep, lent(buf, len, desc), to, tagged(tag, None), context, Flags::Default)
    }
    fn tsendv<LOCKED>(ep: Ep, iov: Iov, descs: Descs, count: usize, to: u64, tag: u64, context: Pointer) {
        send::<LOCKED>(ep, buffer(iov, descs, count), to, tagged(tag, None), context, Flags::Default)
    }
    fn tsendmsg<LOCKED>(ep: Ep, msg: *const fi_msg_tagged, flags: u64) {
        let fi_msg_tagged { msg_iov, desc, iov_count, addr, tag, context, data, .. } = *msg;
        let envelope = tagged(tag, data_if_flagged(data, flags));
        send::<LOCKED>(ep, buffer(msg_iov, desc, iov_count), addr, envelope, context, Flags::Given(flags))
    }
    fn tinject<LOCKED>(ep: Ep, buf: Pointer, len: usize, to: u64, tag: u64) {
        send::<LOCKED>(ep, lent(buf, len, null_mut()), to, tagged(tag, None), null_mut(), Flags::Inject)
    }
    fn tsenddata<LOCKED>(ep: Ep, buf: Pointer, len: usize, desc: Pointer, data: u64, to: u64, tag: u64, context: Pointer) {
        send::<LOCKED>(ep, lent(buf, len, desc), to, tagged(tag, Some(data as u32)), context, Flags::Default)
    }
    fn tinjectdata<LOCKED>(ep: Ep, buf: Pointer, len: usize, data: u64, to: u64, tag: u64) {
        let envelope = tagged(tag, Some(data as u32));
        send::<LOCKED>(ep, lent(buf, len, null_mut()), to, envelope, null_mut(), Flags::Inject)
    }
}
