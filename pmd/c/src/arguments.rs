//! Checking and reading what C passes: pointers, text, arrays and structures that can grow.

use std::ffi::{CStr, c_char, c_int};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::slice;
use std::time::Duration;

use crate::error::{Failure, Result, invalid};

/// Far above any structure, and below any pointer or negative number that is passed by mistake.
const MAX_STRUCT_SIZE: usize = 4096;

#[inline(always)]
pub(crate) fn need<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| is_null(name))
}

#[cold]
fn is_null(name: &str) -> Failure {
    Failure::new(libc::EINVAL, format_args!("{name} is NULL"))
}

/// The start of an array, which may be NULL if it is empty. Its count fits a returned `int`.
#[inline(always)]
pub(crate) fn array_start<T>(start: *const T, count: usize, name: &str) -> Result<NonNull<T>> {
    match NonNull::new(start.cast_mut()) {
        Some(start) if count <= c_int::MAX as usize => Ok(start),
        None if count == 0 => Ok(NonNull::dangling()),
        start => Err(bad_array(start.is_none(), count, name)),
    }
}

#[cold]
fn bad_array(is_missing: bool, count: usize, name: &str) -> Failure {
    if is_missing {
        return is_null(name);
    }
    Failure::new(libc::EINVAL, format_args!("{name} cannot have {count} elements"))
}

/// # Safety
///
/// `start` is NULL, or points to `count` values that nothing changes during `'a`.
#[inline(always)]
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    let start = array_start(start, count, name)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { slice::from_raw_parts(start.as_ptr(), count) })
}

/// # Safety
///
/// `start` is NULL, or a C string that nothing changes during `'a`.
pub(crate) unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    need(NonNull::new(start.cast_mut()), name)?;
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(start) }
        .to_str()
        .or_else(|_| invalid(format_args!("{name} is not UTF-8")))
}

/// Copies `text` and a NUL, and returns its length.
///
/// # Safety
///
/// `out` is NULL, or has room for `size` bytes.
pub(crate) unsafe fn write_text(text: &str, out: *mut c_char, size: usize) -> Result<c_int> {
    let out = need(NonNull::new(out), "text")?.cast::<u8>().as_ptr();
    if text.len() >= size {
        let why = format_args!("the text takes {} bytes, and has room for {size}", text.len() + 1);
        return Err(Failure::new(libc::ERANGE, why));
    }
    // SAFETY: the caller's promise, and it fits.
    unsafe {
        out.copy_from(text.as_ptr(), text.len());
        out.add(text.len()).write(0);
    }
    Ok(saturated(text.len()))
}

/// As much of `text` as fits with a NUL.
pub(crate) fn fixed_text<const LEN: usize>(text: &str) -> [c_char; LEN] {
    let mut out = [0; LEN];
    out[..LEN - 1].iter_mut().zip(text.bytes()).for_each(|(out, byte)| *out = byte as c_char);
    out
}

/// Flags that a later release defines must fail, or its programs would run on without their
/// effect.
#[inline(always)]
pub(crate) fn known_flags(flags: u32, known: u32, name: &str) -> Result<()> {
    match flags & !known {
        0 => Ok(()),
        others => Err(unknown(name, others)),
    }
}

/// A later release may give the field a meaning.
pub(crate) fn check_reserved(reserved: u64) -> Result<()> {
    if reserved == 0 { Ok(()) } else { invalid("the field `reserved` must be 0") }
}

#[cold]
pub(crate) fn unknown(name: &str, value: u32) -> Failure {
    Failure::new(libc::EINVAL, format_args!("this release of cxpmd knows no {name} {value:#x}"))
}

#[inline(always)]
pub(crate) fn flag_if(is_set: bool, flag: u32) -> u32 {
    if is_set { flag } else { 0 }
}

#[inline(always)]
pub(crate) fn narrow<T: TryFrom<u64>>(value: impl Into<u64>, name: &str) -> Result<T> {
    let value = value.into();
    T::try_from(value).or_else(|_| invalid(format_args!("{value} is too large for {name}")))
}

#[inline(always)]
pub(crate) fn saturated(count: usize) -> c_int {
    count.try_into().unwrap_or(c_int::MAX)
}

pub(crate) fn field(value: usize) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}

pub(crate) fn timeout(milliseconds: c_int) -> Duration {
    u64::try_from(milliseconds).map_or(Duration::MAX, Duration::from_millis)
}

/// A structure to which later releases may add fields, so that the caller's may be of any size.
///
/// # Safety
///
/// It is `repr(C)` with no padding, and any bytes are a valid value.
pub(crate) unsafe trait Growable: Copy {
    /// Its name in C, for messages.
    const NAME: &str;
    /// Its size in the first release that had it. A smaller one is a mistake, such as a pointer's.
    const FIRST_SIZE: usize;
}

/// Declares structures [`Growable`], each `from` its first size. They are aligned to 8, so that they
/// can gain a field of any type.
macro_rules! growable {
    ($($name:ident from $size:literal),*) => {$(
        // SAFETY: C structures here have only integers and raw pointers, and .ci/api compiles the
        // header with -Wpadded.
        unsafe impl $crate::arguments::Growable for $name {
            const NAME: &str = concat!("struct ", stringify!($name));
            const FIRST_SIZE: usize = $size;
        }
        const _: () = assert!(size_of::<$name>() >= $size && align_of::<$name>() == 8);
    )*};
}
pub(crate) use growable;

/// The caller's array of a [`Growable`] structure, at the size that the caller was compiled with.
pub(crate) struct Structs<T> {
    start: NonNull<u8>,
    count: usize,
    size: usize,
    element: PhantomData<T>,
}

impl<T: Growable> Structs<T> {
    /// # Safety
    ///
    /// `start` is NULL, or points to `count` times `size` bytes. For as long as the value lives,
    /// they are initialised if it is to read them, and writable if it is to write them.
    #[inline(always)]
    pub(crate) unsafe fn new(start: *const T, count: usize, size: usize) -> Result<Self> {
        let start = array_start(start, count, T::NAME)?.cast();
        // The alignment never changes, so no release's size cuts a field in two.
        if !(T::FIRST_SIZE..=MAX_STRUCT_SIZE).contains(&size)
            || !size.is_multiple_of(align_of::<T>())
        {
            return Err(bad_size(T::NAME, size));
        }
        Ok(Self { start, count, size, element: PhantomData })
    }

    #[inline(always)]
    fn at(&self, index: usize) -> *mut u8 {
        assert!(index < self.count);
        self.start.as_ptr().wrapping_add(index * self.size)
    }

    /// Fields that the caller's structure lacks are taken from `base`.
    #[inline(always)]
    pub(crate) fn read(&self, index: usize, base: T) -> Result<T> {
        if self.size != size_of::<T>() {
            return self.read_resized(index, base);
        }
        // SAFETY: `new`'s promise, and any bytes are a `T`.
        Ok(unsafe { self.at(index).cast::<T>().read_unaligned() })
    }

    #[cold]
    fn read_resized(&self, index: usize, mut base: T) -> Result<T> {
        // SAFETY: `new`'s promise.
        let bytes = unsafe { slice::from_raw_parts(self.at(index), self.size) };
        let (known, newer) = bytes.split_at(self.size.min(size_of::<T>()));
        if newer.iter().any(|&byte| byte != 0) {
            let why = format_args!("{} sets a field that this release of cxpmd lacks", T::NAME);
            return Err(Failure::new(libc::E2BIG, why));
        }
        // SAFETY: they fit, and any bytes are a `T`.
        unsafe { ptr::from_mut(&mut base).cast::<u8>().copy_from(known.as_ptr(), known.len()) };
        Ok(base)
    }

    /// Fields that only the caller's structure has become zero.
    #[inline(always)]
    pub(crate) fn write(&mut self, index: usize, value: T) {
        if self.size != size_of::<T>() {
            return self.write_resized(index, value);
        }
        // SAFETY: `new`'s promise.
        unsafe { self.at(index).cast::<T>().write_unaligned(value) }
    }

    #[cold]
    fn write_resized(&mut self, index: usize, value: T) {
        let (out, known) = (self.at(index), self.size.min(size_of::<T>()));
        // SAFETY: `new`'s promise, and `T` has no padding to copy.
        unsafe {
            out.copy_from(ptr::from_ref(&value).cast(), known);
            out.add(known).write_bytes(0, self.size - known);
        }
    }

    /// Writes the first of `values` that fit, and returns how many there are in all.
    pub(crate) fn list(&mut self, values: impl Iterator<Item = T>) -> c_int {
        let write = |(index, value)| {
            if index < self.count {
                self.write(index, value);
            }
        };
        saturated(values.enumerate().map(write).count())
    }
}

#[cold]
fn bad_size(name: &str, size: usize) -> Failure {
    Failure::new(libc::EINVAL, format_args!("{size} is not the size of any {name}"))
}

/// Reads one structure. NULL stands for `base`, as do the fields that it lacks.
///
/// # Safety
///
/// `from` is NULL, or points to `size` initialised bytes.
pub(crate) unsafe fn read<T: Growable>(from: *const T, size: usize, base: T) -> Result<T> {
    // SAFETY: the caller's promise.
    if from.is_null() { Ok(base) } else { unsafe { Structs::new(from, 1, size) }?.read(0, base) }
}

/// # Safety
///
/// `to` is NULL, or has room for `size` bytes.
pub(crate) unsafe fn write<T: Growable>(to: *mut T, size: usize, value: T) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { Structs::new(to, 1, size) }?.write(0, value);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A structure that has gained its second field since its first release.
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Grown([u64; 2]);

    growable!(Grown from 8);

    #[test]
    fn an_older_callers_structure_is_read_and_written_only_as_far_as_it_goes() {
        let mut memory = [1_u64, 2, 3];
        let start = memory.as_mut_ptr().cast::<Grown>();
        // SAFETY: each size lies within `memory`.
        unsafe {
            assert_eq!(read(start, 8, Grown([7, 8])).ok().map(|it| it.0), Some([1, 8]));
            assert!(read(start, 0, Grown([7, 8])).is_err());
            let mut older = Structs::new(start, 2, 8).ok().unwrap();
            assert_eq!(older.list([Grown([4, 9]), Grown([5, 9])].into_iter()), 2);
        }
        assert_eq!(memory, [4, 5, 3]);
    }
}
