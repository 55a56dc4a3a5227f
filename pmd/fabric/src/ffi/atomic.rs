//! The calls of `fi_atomic`. Operands are copied into the WQE, so no `desc` matters.

use std::ptr::null_mut;
use std::sync::Arc;

use super::endpoint::with;
use super::messages::calls;
use super::rma::Place;
use super::{Domain, Object, only, status};
use crate::abi::*;
use crate::endpoint::{Atomic, AtomicClass, Datatype, Flags, Target};
use crate::error::{Errno, Result, refuse};
use crate::memory::UserMemory;

pub static OPS: fi_ops_atomic = fi_ops_atomic {
    size: size_of::<fi_ops_atomic>(),
    write,
    writev,
    writemsg,
    inject,
    readwrite,
    readwritev,
    readwritemsg,
    compwrite,
    compwritev,
    compwritemsg,
    writevalid: valid::<0>,
    readwritevalid: valid::<FI_FETCH_ATOMIC>,
    compwritevalid: valid::<FI_COMPARE_ATOMIC>,
};

/// One of a call's lists of elements, or why it is not valid.
type Elements = Result<fi_ioc>;

/// A call's buffers, which tell its class.
#[derive(Clone, Copy)]
enum Buffers {
    Write { operand: Elements },
    Fetch { operand: Elements, result: Elements },
    Compare { operand: Elements, compare: Elements, result: Elements },
}

fn array(addr: Pointer, count: usize) -> Elements {
    Ok(fi_ioc { addr, count })
}

/// # Safety
///
/// `list` has `len` entries.
unsafe fn list(list: Ioc, len: usize) -> Elements {
    // SAFETY: the caller's promise.
    unsafe { only(list, len) }?.map_or(array(null_mut(), 0), Ok)
}

/// # Safety
///
/// The contract.
unsafe fn start(
    ep: Ep,
    buffers: Buffers,
    place: Result<Place>,
    (datatype, op): (u32, u32),
    context: Pointer,
    flags: Flags,
) -> isize {
    let (class, operand, compare, result) = match buffers {
        Buffers::Write { operand } => (AtomicClass::Write, operand, None, None),
        Buffers::Fetch { operand, result } => (AtomicClass::Fetch, operand, None, Some(result)),
        Buffers::Compare { operand, compare, result } => {
            (AtomicClass::Compare, operand, Some(compare), Some(result))
        }
    };
    // SAFETY: the caller's promise.
    unsafe {
        with(ep, |endpoint| {
            let Some(datatype) = Datatype::for_operation(&endpoint.card, class, datatype, op)
            else {
                let why = format!("the card has no atomic operation {op} on datatype {datatype}");
                return refuse(FI_EOPNOTSUPP, why);
            };
            let element = |elements: Option<Elements>| match elements.transpose()? {
                None => Ok(UserMemory::EMPTY),
                Some(fi_ioc { addr, count: 1 }) => UserMemory::new(addr, datatype.size),
                Some(fi_ioc { count, .. }) => {
                    refuse(FI_EMSGSIZE, format_args!("an atomic has one element, not {count}"))
                }
            };
            let operand = element((op != FI_ATOMIC_READ).then_some(operand))?;
            let atomic = Atomic {
                class,
                op,
                datatype,
                operand,
                compare: element(compare)?,
                result: element(result)?,
            };
            let (peer, address, key) = place?;
            endpoint.atomic(
                atomic,
                Target { peer, address, key, context, flags: endpoint.tx_flags(flags) },
            )
        })
    }
}

/// `buffers` gets the message's operand.
///
/// # Safety
///
/// The contract.
unsafe fn start_message(
    ep: Ep,
    msg: &fi_msg_atomic,
    flags: u64,
    buffers: impl FnOnce(Elements) -> Buffers,
) -> isize {
    // SAFETY: the caller's promise.
    unsafe {
        let place = only(msg.rma_iov, msg.rma_iov_count).and_then(|remote| match remote {
            Some(fi_rma_ioc { addr, count: 1.., key }) => Ok((msg.addr, addr, key)),
            _ => refuse(FI_EINVAL, "an atomic's rma_iov has no element"),
        });
        let buffers = buffers(list(msg.msg_iov, msg.iov_count));
        start(ep, buffers, place, (msg.datatype, msg.op), msg.context, Flags::Given(flags))
    }
}

calls! {
    fn write(ep: Ep, buf: Pointer, count: usize, _desc: Pointer, peer: u64, at: u64, key: u64, datatype: u32, op: u32, context: Pointer) {
        let buffers = Buffers::Write { operand: array(buf, count) };
        start(ep, buffers, Ok((peer, at, key)), (datatype, op), context, Flags::Default)
    }
    fn writev(ep: Ep, iov: Ioc, _descs: Descs, count: usize, peer: u64, at: u64, key: u64, datatype: u32, op: u32, context: Pointer) {
        let buffers = Buffers::Write { operand: list(iov, count) };
        start(ep, buffers, Ok((peer, at, key)), (datatype, op), context, Flags::Default)
    }
    fn writemsg(ep: Ep, msg: *const fi_msg_atomic, flags: u64) {
        start_message(ep, &*msg, flags, |operand| Buffers::Write { operand })
    }
    fn inject(ep: Ep, buf: Pointer, count: usize, peer: u64, at: u64, key: u64, datatype: u32, op: u32) {
        let buffers = Buffers::Write { operand: array(buf, count) };
        start(ep, buffers, Ok((peer, at, key)), (datatype, op), null_mut(), Flags::Inject)
    }
    fn readwrite(ep: Ep, buf: Pointer, count: usize, _desc: Pointer, result: Pointer, _result_desc: Pointer, peer: u64, at: u64, key: u64, datatype: u32, op: u32, context: Pointer) {
        let buffers = Buffers::Fetch { operand: array(buf, count), result: array(result, count) };
        start(ep, buffers, Ok((peer, at, key)), (datatype, op), context, Flags::Default)
    }
    fn readwritev(ep: Ep, iov: Ioc, _descs: Descs, count: usize, results: Ioc, _result_descs: Descs, result_count: usize, peer: u64, at: u64, key: u64, datatype: u32, op: u32, context: Pointer) {
        let buffers = Buffers::Fetch { operand: list(iov, count), result: list(results, result_count) };
        start(ep, buffers, Ok((peer, at, key)), (datatype, op), context, Flags::Default)
    }
    fn readwritemsg(ep: Ep, msg: *const fi_msg_atomic, results: Ioc, _descs: Descs, result_count: usize, flags: u64) {
        let result = list(results, result_count);
        start_message(ep, &*msg, flags, |operand| Buffers::Fetch { operand, result })
    }
    fn compwrite(ep: Ep, buf: Pointer, count: usize, _desc: Pointer, compare: Pointer, _compare_desc: Pointer, result: Pointer, _result_desc: Pointer, peer: u64, at: u64, key: u64, datatype: u32, op: u32, context: Pointer) {
        let [operand, compare, result] = [buf, compare, result].map(|it| array(it, count));
        let buffers = Buffers::Compare { operand, compare, result };
        start(ep, buffers, Ok((peer, at, key)), (datatype, op), context, Flags::Default)
    }
    fn compwritev(ep: Ep, iov: Ioc, _descs: Descs, count: usize, compares: Ioc, _compare_descs: Descs, compare_count: usize, results: Ioc, _result_descs: Descs, result_count: usize, peer: u64, at: u64, key: u64, datatype: u32, op: u32, context: Pointer) {
        let (compare, result) = (list(compares, compare_count), list(results, result_count));
        let buffers = Buffers::Compare { operand: list(iov, count), compare, result };
        start(ep, buffers, Ok((peer, at, key)), (datatype, op), context, Flags::Default)
    }
    fn compwritemsg(ep: Ep, msg: *const fi_msg_atomic, compares: Ioc, _compare_descs: Descs, compare_count: usize, results: Ioc, _result_descs: Descs, result_count: usize, flags: u64) {
        let (compare, result) = (list(compares, compare_count), list(results, result_count));
        start_message(ep, &*msg, flags, |operand| Buffers::Compare { operand, compare, result })
    }
}

/// The class that the flags of `fi_query_atomic` name.
fn class_of(flags: u64) -> Result<AtomicClass> {
    match flags {
        0 => Ok(AtomicClass::Write),
        FI_FETCH_ATOMIC => Ok(AtomicClass::Fetch),
        FI_COMPARE_ATOMIC => Ok(AtomicClass::Compare),
        _ if flags & FI_TAGGED != 0 => Err(Errno(FI_EOPNOTSUPP)),
        _ => refuse(FI_EBADFLAGS, "an atomic is queried with FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC"),
    }
}

unsafe extern "C" fn valid<const FLAGS: u64>(
    ep: Ep,
    datatype: u32,
    op: u32,
    count: *mut usize,
) -> i32 {
    // SAFETY: the contract.
    unsafe {
        with(ep, |endpoint| {
            Datatype::for_operation(&endpoint.card, class_of(FLAGS)?, datatype, op)
                .ok_or(Errno(FI_EOPNOTSUPP))?;
            count.as_mut().into_iter().for_each(|count| *count = 1);
            Ok(())
        }) as i32
    }
}

pub unsafe extern "C" fn query(
    domain: *mut fid_domain,
    datatype: u32,
    op: u32,
    out: *mut fi_atomic_attr,
    flags: u64,
) -> i32 {
    status(|| {
        // SAFETY: the contract.
        let (domain, out) = unsafe { (<Arc<Domain>>::at(domain), out.as_mut()) };
        let Datatype { size, .. } =
            Datatype::for_operation(&domain.card, class_of(flags)?, datatype, op)
                .ok_or(Errno(FI_EOPNOTSUPP))?;
        out.into_iter().for_each(|out| *out = fi_atomic_attr { count: 1, size });
        Ok(())
    })
}
