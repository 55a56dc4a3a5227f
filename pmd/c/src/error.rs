//! Errors

use std::cell::RefCell;
use std::ffi::{c_char, c_int};
use std::fmt;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::OnceLock;
use std::thread::{self, Thread};

const MESSAGE_LEN: usize = 2048;

thread_local! {
    /// An array, so that a refusal on the data path allocates nothing.
    static MESSAGE: RefCell<[u8; MESSAGE_LEN]> = const { RefCell::new([0; MESSAGE_LEN]) };
}

/// The errno value of a failure whose message has been recorded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Failure(pub c_int);

pub(crate) type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    #[cold]
    pub(crate) fn new(errno: c_int, message: impl fmt::Display) -> Self {
        MESSAGE.with_borrow_mut(|bytes| {
            let mut room = &mut bytes[..MESSAGE_LEN - 1];
            // It fails only if the message is too long, and its start is still of use.
            _ = write!(room, "{message}");
            let len = MESSAGE_LEN - 1 - room.len();
            bytes[len] = 0;
        });
        Self(errno)
    }

    #[cold]
    pub(crate) fn set_errno(self) {
        // SAFETY: the C library keeps this thread's errno there.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

impl<E: Into<cxpmd::Error>> From<E> for Failure {
    #[cold]
    fn from(error: E) -> Self {
        let error = error.into();
        Self::new(error.kind().errno(), error)
    }
}

#[inline]
pub(crate) fn invalid<T>(message: impl fmt::Display) -> Result<T> {
    Err(Failure::new(libc::EINVAL, message))
}

/// What a C function returns.
pub(crate) trait Returned {
    fn failed(errno: c_int) -> Self;
}

impl Returned for c_int {
    fn failed(errno: c_int) -> Self {
        -errno
    }
}

impl<T> Returned for Option<T> {
    fn failed(_: c_int) -> Self {
        None
    }
}

impl<T> Returned for *mut T {
    fn failed(_: c_int) -> Self {
        ptr::null_mut()
    }
}

impl<T> Returned for *const T {
    fn failed(_: c_int) -> Self {
        ptr::null()
    }
}

/// Runs the body of a C function, and turns its failure or its panic into what C expects.
#[inline(always)]
pub(crate) fn call<T: Returned>(body: impl FnOnce() -> Result<T>) -> T {
    let failure = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => return value,
        Ok(Err(failure)) => failure,
        Err(panic) => panicked(panic),
    };
    // Last, since whatever the body dropped may have made syscalls.
    failure.set_errno();
    T::failed(failure.0)
}

/// As [`call`], for a function that returns 0 on success.
#[inline(always)]
pub(crate) fn status(body: impl FnOnce() -> Result<()>) -> c_int {
    call(|| body().map(|()| 0))
}

/// As [`call`], for a function that returns a new handle.
pub(crate) fn create<T>(body: impl FnOnce() -> Result<T>) -> Option<Box<T>> {
    call(|| {
        keep_main_thread_reachable();
        Ok(Some(Box::new(body()?)))
    })
}

/// Rust's library allocates a handle for a thread that waits, never frees the main thread's, and
/// points only into its middle. Without a pointer to its start, Valgrind reports it as a leak.
fn keep_main_thread_reachable() {
    static MAIN: OnceLock<Thread> = OnceLock::new();
    // SAFETY: the call takes no arguments and cannot fail.
    if unsafe { libc::syscall(libc::SYS_gettid) } == std::process::id().into() {
        MAIN.get_or_init(thread::current);
    }
}

/// The body of a function that frees a handle.
pub(crate) fn destroy<T>(handle: Option<Box<T>>) -> c_int {
    call(|| {
        drop(handle);
        Ok(0)
    })
}

#[cold]
fn panicked(panic: Box<dyn std::any::Any + Send>) -> Failure {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
    Failure::new(libc::ENOTRECOVERABLE, format_args!("a bug in cxpmd, please report it: {text}"))
}

/// Why this thread's last failing call failed, and what to do. It is empty before the first, and
/// is overwritten by the next.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_last_error() -> *const c_char {
    MESSAGE.with(|bytes| bytes.as_ptr().cast_const().cast())
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    fn last_error() -> String {
        // SAFETY: it is this thread's message, which ends in a NUL.
        unsafe { CStr::from_ptr(cxpmd_last_error()) }.to_string_lossy().into_owned()
    }

    #[test]
    fn a_panic_becomes_an_error_with_its_message() {
        assert_eq!(status(|| panic!("slot {}", std::hint::black_box(7))), -libc::ENOTRECOVERABLE);
        assert!(last_error().ends_with("slot 7"));
        assert!(create::<u8>(|| panic!("constant")).is_none());
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOTRECOVERABLE));
        assert!(last_error().ends_with("constant"));
    }

    #[test]
    fn a_long_message_is_cut_and_a_short_one_replaces_it() {
        status(|| invalid("x".repeat(5000)));
        assert_eq!(last_error(), "x".repeat(MESSAGE_LEN - 1));
        status(|| invalid("short"));
        assert_eq!(last_error(), "short");
    }
}
