//! libfabric's objects and calls.
//!
//! Every function here is called by the application through libfabric's inline wrappers, and
//! trusts what libfabric's manual demands of it: an object is open and of the call's class, and
//! each pointer is valid for what the call does with it. `SAFETY` comments call that *the contract*.
//!
//! The objects of a domain share `Rc`s and `RefCell`s across threads. That is sound because they
//! are used only within [`Domain::enter`].

mod atomic;
mod av;
mod counter;
mod cq;
mod domain;
mod endpoint;
mod eq;
mod fabric;
mod info;
mod messages;
mod mr;
mod rma;
mod waiting;

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::Arc;

use self::domain::Domain;
pub use self::fabric::fi_prov_ini;
use crate::abi::*;
use crate::error::{Errno, Result, refuse};
use crate::memory::UserMemory;
use crate::offer::MAX_ERROR_TEXT;

/// An object as the application has it: libfabric's structure `C`, and behind it the provider's.
#[repr(C)]
struct Handle<C, T> {
    c: C,
    inner: T,
}

/// The provider's part of one class of object.
trait Object: Sized {
    /// It starts with a `fid`.
    type C;
    const CLASS: usize;

    /// An error if others still use it.
    fn check_unused(&self) -> Result<()> {
        Ok(())
    }

    fn fid(context: Pointer, ops: &'static fi_ops) -> fid {
        fid { fclass: Self::CLASS, context, ops }
    }

    /// Gives the object to the application.
    ///
    /// # Safety
    ///
    /// `out` may be written.
    unsafe fn publish(self, c: Self::C, out: *mut *mut Self::C) {
        // SAFETY: the caller's promise.
        unsafe { out.write(Box::into_raw(Box::new(Handle { c, inner: self })).cast()) }
    }

    /// # Safety
    ///
    /// `object` is from [`Object::publish`] of this type, and stays open during `'a`.
    #[inline(always)]
    unsafe fn at<'a, P>(object: *mut P) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &(*object.cast::<Handle<Self::C, Self>>()).inner }
    }

    /// As [`Object::at`], for an object of any class.
    ///
    /// # Safety
    ///
    /// `object` is null, or is one of the provider's that stays open during `'a`.
    unsafe fn downcast<'a>(object: *mut fid) -> Option<&'a Self> {
        // SAFETY: the caller's promise, and each class has one type.
        unsafe { (object.as_ref()?.fclass == Self::CLASS).then(|| Self::at(object)) }
    }
}

/// The `fi_ops` of a class that can be closed, and nothing else.
const fn basic_ops<T: Object>() -> fi_ops {
    fi_ops {
        size: size_of::<fi_ops>(),
        close: close::<T>,
        bind: no_bind,
        control: no_control,
        ops_open: absent,
        tostr: None,
        ops_set: None,
    }
}

unsafe extern "C" fn close<T: Object>(object: *mut fid) -> i32 {
    status(|| {
        // SAFETY: the contract.
        unsafe { T::at(object) }.check_unused()?;
        // SAFETY: it is the box from `publish`, and the application does not use it again.
        drop(unsafe { Box::from_raw(object.cast::<Handle<T::C, T>>()) });
        Ok(())
    })
}

extern "C" fn no_bind(_: *mut fid, _: *mut fid, _: u64) -> i32 {
    -FI_ENOSYS
}

extern "C" fn no_control(_: *mut fid, _: i32, _: Pointer) -> i32 {
    -FI_ENOSYS
}

extern "C" fn absent() -> isize {
    -FI_ENOSYS as isize
}

/// Runs a call's body, and returns its count or its negated errno. No panic leaves it.
#[inline(always)]
fn count(body: impl FnOnce() -> Result<usize>) -> isize {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(count)) => count as isize,
        Ok(Err(Errno(errno))) => -errno as isize,
        Err(_) => -FI_EOTHER as isize,
    }
}

/// As [`count`], for a call that returns 0 or an error.
#[inline(always)]
fn status(body: impl FnOnce() -> Result<()>) -> i32 {
    count(|| body().map(|()| 0)) as i32
}

/// An error unless `shared` is the only reference, as it is when the object has no children.
fn check_childless<T>(shared: &Arc<T>, why: &str) -> Result<()> {
    if Arc::strong_count(shared) == 1 { Ok(()) } else { refuse(FI_EBUSY, why) }
}

/// The value at `pointer`, or all zeros if that is null.
///
/// # Safety
///
/// `pointer` is null or may be read, and all zeros are a valid `T`, as they are for libfabric's
/// attributes.
unsafe fn or_zeros<T>(pointer: *const T) -> T {
    // SAFETY: the caller's promise.
    unsafe { if pointer.is_null() { std::mem::zeroed() } else { pointer.read() } }
}

/// The only entry of a list, or `None` if it is empty.
///
/// # Safety
///
/// `list` has `len` entries.
#[inline(always)]
unsafe fn only<T>(list: *const T, len: usize) -> Result<Option<T>> {
    match len {
        0 => Ok(None),
        // SAFETY: the caller's promise.
        1 if !list.is_null() => Ok(Some(unsafe { list.read() })),
        1 => refuse(FI_EINVAL, "an I/O vector is NULL, and its count is not 0"),
        _ => refuse(FI_EINVAL, format_args!("an I/O vector has {len} entries, and the limit is 1")),
    }
}

/// The buffer and the `desc` of a call that takes an I/O vector.
///
/// # Safety
///
/// `iov` has `len` entries, and so has `descs` unless it is null. The buffer is lent as
/// [`UserMemory::new`] demands.
#[inline(always)]
unsafe fn buffer(iov: Iov, descs: Descs, len: usize) -> Result<(UserMemory, usize)> {
    // SAFETY: the caller's promise.
    unsafe {
        let Some(iov) = only(iov, len)? else { return Ok((UserMemory::EMPTY, 0)) };
        Ok((UserMemory::new(iov.iov_base, iov.iov_len)?, or_zeros(descs).addr()))
    }
}

/// Copies as much of `bytes` as fits in `*len` to `out`, and sets `*len` to their whole length.
/// Returns whether all did fit.
///
/// # Safety
///
/// `len` may be read and written, and `out` has room for that many bytes.
unsafe fn give_bytes(bytes: &[u8], out: Pointer, len: *mut usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let room = if out.is_null() { 0 } else { *len };
        ptr::copy_nonoverlapping(bytes.as_ptr(), out.cast(), room.min(bytes.len()));
        *len = bytes.len();
        room >= bytes.len()
    }
}

/// Writes as much of `text` as fits in `room` as a C string, and returns the bytes written.
///
/// # Safety
///
/// `out` has room for that many bytes. It may overlap `text`, which then is not used again.
unsafe fn give_text(text: *const [u8], out: *mut c_char, room: usize) -> usize {
    let Some(room) = room.checked_sub(1).filter(|_| !out.is_null()) else { return 0 };
    let len = text.len().min(room);
    // SAFETY: the caller's promise.
    unsafe {
        ptr::copy(text.cast(), out, len);
        out.add(len).write(0);
    }
    len + 1
}

/// Where an error's text stays until its queue is next read, if the application gives no room.
type ErrorText = std::cell::UnsafeCell<[c_char; MAX_ERROR_TEXT]>;

/// Fills an error entry's `err_data` and `err_data_size`, which on entry are the application's room.
///
/// # Safety
///
/// That room may be written, and no other thread uses `own`.
unsafe fn give_error_text(why: &str, data: &mut Pointer, size: &mut usize, own: &ErrorText) {
    if data.is_null() || *size == 0 {
        (*data, *size) = (own.get().cast(), MAX_ERROR_TEXT);
    }
    // SAFETY: the caller's promise.
    *size = unsafe { give_text(why.as_bytes(), data.cast(), MAX_ERROR_TEXT.min(*size)) };
}

/// `fi_cq_strerror` and `fi_eq_strerror`.
unsafe extern "C" fn describe<Queue>(
    _: *mut Queue,
    _: i32,
    err_data: Pointer,
    out: *mut c_char,
    room: usize,
) -> *const c_char {
    let text = if err_data.is_null() { c"an error of cxpmd".as_ptr() } else { err_data.cast() };
    // SAFETY: by the contract, `err_data` is from an error entry, and `out` has that room.
    let written = unsafe { give_text(CStr::from_ptr(text).to_bytes(), out, room) };
    if written == 0 { text } else { out }
}
