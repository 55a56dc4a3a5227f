//! Sleeping

use std::ffi::{c_int, c_void};
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;

use cxpmd::{Waitable, Waker, wait_any};

use crate::arguments::{array, need, saturated, timeout};
use crate::error::{Failure, Result, call, create, destroy, invalid, status};
use crate::qp::cxpmd_qp;
use crate::queue::{cxpmd_rx_queue, cxpmd_tx_queue};
use crate::srq::cxpmd_srq;

/// The first field of each handle that can be waited on, which says what a `void *` points to.
/// Their `repr(C)` is in a `cfg_attr`, which hides it from cbindgen and keeps them opaque.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Kind(u64);

impl Kind {
    pub(crate) const RX: Self = Self(u64::from_be_bytes(*b"cxpmd-rx"));
    pub(crate) const TX: Self = Self(u64::from_be_bytes(*b"cxpmd-tx"));
    pub(crate) const QP: Self = Self(u64::from_be_bytes(*b"cxpmd-qp"));
    pub(crate) const SRQ: Self = Self(u64::from_be_bytes(*b"cxpmdsrq"));
    const WAKER: Self = Self(u64::from_be_bytes(*b"cxpmdwak"));
}

/// What C waits on. A queue is borrowed only during each call, since C may name it twice.
enum Sleeper {
    Queue(NonNull<dyn Waitable>),
    /// A clone, since other threads use the handle meanwhile.
    Waker(Waker),
}

impl Sleeper {
    /// # Safety
    ///
    /// `handle` is NULL or a handle. If it is a queue, nothing else uses it while the value
    /// lives.
    unsafe fn new(handle: *mut c_void) -> Result<Self> {
        let handle = need(NonNull::new(handle), "queue")?;
        // SAFETY: the caller's promise. Any handle has eight bytes, which in these is the kind.
        unsafe {
            Ok(Self::Queue(match handle.cast::<Kind>().read_unaligned() {
                Kind::RX => NonNull::from(&mut handle.cast::<cxpmd_rx_queue>().as_mut().1),
                Kind::TX => NonNull::from(&mut handle.cast::<cxpmd_tx_queue>().as_mut().1),
                Kind::QP => handle.cast::<cxpmd_qp>(),
                Kind::SRQ => NonNull::from(&mut handle.cast::<cxpmd_srq>().as_mut().queue),
                Kind::WAKER => {
                    return Ok(Self::Waker(handle.cast::<cxpmd_waker>().as_ref().1.clone()));
                }
                _ => {
                    return invalid(
                        "only a cxpmd_rx_queue, tx_queue, qp, srq or waker can be waited on",
                    );
                }
            }))
        }
    }
}

impl Waitable for Sleeper {
    fn arm(&mut self) -> cxpmd::Result<bool> {
        match self {
            // SAFETY: `new`'s promise.
            Self::Queue(queue) => unsafe { queue.as_mut() }.arm(),
            Self::Waker(waker) => waker.arm(),
        }
    }

    fn fd(&self) -> cxpmd::Result<Arc<OwnedFd>> {
        match self {
            // SAFETY: `new`'s promise.
            Self::Queue(queue) => unsafe { queue.as_ref() }.fd(),
            Self::Waker(waker) => waker.fd(),
        }
    }
}

fn sleep(queues: &mut [&mut dyn Waitable], timeout_ms: c_int) -> Result<c_int> {
    let why = format_args!("no work came in {timeout_ms} ms");
    let index = wait_any(queues, timeout(timeout_ms))?;
    index.map(saturated).ok_or_else(|| Failure::new(libc::ETIMEDOUT, why))
}

/// Sleeps until `queue` has work, and returns 0, or -ETIMEDOUT. It takes none of the work, so
/// poll afterwards. A wait that could never end fails, as when the queue has stopped. A signal
/// does not end it; a waker does. `queue` is one of these:
///
///   struct cxpmd_rx_queue   has work when cxpmd_rx_burst() has a packet
///   struct cxpmd_tx_queue   when more packets have left, which makes room
///   struct cxpmd_qp         when cxpmd_qp_poll() has a completion, or work for which it returns 0
///   struct cxpmd_srq        when cxpmd_srq_poll() has a completion
///   struct cxpmd_waker      after cxpmd_wake(). A wait or cxpmd_arm() uses that up
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_wait(queue: *mut c_void, timeout_ms: c_int) -> c_int {
    // SAFETY: the caller gives a handle that it may use.
    call(|| sleep(&mut [&mut unsafe { Sleeper::new(queue) }?], timeout_ms))
}

/// The same for several, of any kinds and devices. Returns the index of the first that has work.
/// Each costs a syscall, so for hundreds use epoll.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_wait_any(
    queues: *const *mut c_void,
    count: usize,
    timeout_ms: c_int,
) -> c_int {
    call(|| {
        if count == 0 {
            return invalid("there is no queue to wait on");
        }
        // SAFETY: the caller gives that many handles that it may use.
        let sleepers =
            unsafe { array(queues, count, "queues")?.iter().map(|&it| Sleeper::new(it)) };
        let mut sleepers = sleepers.collect::<Result<Vec<_>>>()?;
        sleep(&mut sleepers.iter_mut().map(|it| it as _).collect::<Vec<_>>(), timeout_ms)
    })
}

/// Returns the queue's descriptor, for poll or epoll. It is the same each time. Never read or
/// close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_fd(queue: *mut c_void) -> c_int {
    // SAFETY: the caller gives a handle that it may use.
    call(|| Ok(unsafe { Sleeper::new(queue) }?.fd()?.as_raw_fd()))
}

/// Prepares for a sleep on cxpmd_fd(). After 1, the descriptor becomes readable for whatever
/// comes. After 0 there is work already: poll, and arm again. Arm again after posting, too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_arm(queue: *mut c_void) -> c_int {
    // SAFETY: the caller gives a handle that it may use.
    call(|| Ok(unsafe { Sleeper::new(queue) }?.arm()?.into()))
}

/// Ends the wait of a thread that has it among its queues. Threads may share it.
#[cfg_attr(true, repr(C))]
pub struct cxpmd_waker(Kind, Waker);

#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_waker_create() -> Option<Box<cxpmd_waker>> {
    create(|| Ok(cxpmd_waker(Kind::WAKER, Waker::default())))
}

#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_waker_destroy(waker: Option<Box<cxpmd_waker>>) -> c_int {
    destroy(waker)
}

/// Ends the current wait, or else the next one. A signal handler may call it.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_wake(waker: Option<&cxpmd_waker>) -> c_int {
    status(|| need(waker, "waker").map(|waker| waker.1.wake()))
}
