//! Sleeping until one of some queues has work.

mod wakeup;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

pub(crate) use self::wakeup::{Wakeup, os_error};
use crate::error::Result;

/// Something that a thread can sleep on: a queue, a [`Stop`](crate::Stop) or a [`Waker`].
///
/// Each queue also has these methods as its own, so the trait is needed only for [`wait_any`] and
/// for generic code. Implement it to let a socket or a type that wraps a queue join a wait.
pub trait Waitable {
    /// Prepares for a sleep on [`fd`](Self::fd), and returns whether the caller may sleep.
    ///
    /// After `true`, the descriptor becomes readable when there is work or an error. It may also
    /// become readable for nothing. After `false` there is work already: poll, and arm again.
    ///
    /// # Errors
    ///
    /// If no more work can come, as after the card has failed or the queue has stopped. Work that
    /// came before is reported first. Also if the host gives the device no interrupts.
    #[doc(alias("ibv_req_notify_cq", "rte_eth_dev_rx_intr_enable"))]
    fn arm(&mut self) -> Result<bool>;

    /// The file descriptor to give to `epoll` or `poll`, for reading. It is the same on each call.
    /// Never read from it: [`arm`](Self::arm) does that.
    #[doc(alias("ibv_comp_channel", "rte_eth_dev_rx_intr_ctl_q_get_fd"))]
    fn fd(&self) -> Result<Arc<OwnedFd>>;
}

/// Sleeps until one of `queues` has work, and returns the index of the first that has. Others may
/// have work too. It returns `None` after `timeout`, and never times out with [`Duration::MAX`].
///
/// The queues may be of any kinds and devices. Each costs a syscall on each call, so for hundreds
/// give their [descriptors](Waitable::fd) to `epoll`.
///
/// # Errors
///
/// Those of [`Waitable::arm`], for any of the queues.
#[doc(alias("rte_epoll_wait", "ibv_get_cq_event"))]
pub fn wait_any(queues: &mut [&mut dyn Waitable], timeout: Duration) -> Result<Option<usize>> {
    let deadline = Instant::now().checked_add(timeout);
    for (index, queue) in queues.iter_mut().enumerate() {
        if !queue.arm()? {
            return Ok(Some(index));
        }
    }
    let fds = queues.iter().map(|queue| queue.fd()).collect::<Result<Vec<_>>>()?;
    let mut polled: Vec<_> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    loop {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        match poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref()) {
            Ok(0) => return Ok(None),
            Ok(_) => {}
            Err(Errno::INTR) => continue,
            Err(cause) => return Err(os_error("sleep on the queues", cause)),
        }
        for (index, queue) in queues.iter_mut().enumerate() {
            if !polled[index].revents().is_empty() && !queue.arm()? {
                return Ok(Some(index));
            }
        }
        if left == Some(Duration::ZERO) {
            return Ok(None);
        }
    }
}

/// Makes a queue [`Waitable`], and gives it `wait`, `arm` and `fd` as methods of its own.
///
/// The queue has the methods `prepare_to_sleep(&mut self)`, which is [`Waitable::arm`], and
/// `wakeup(&self)`. The doc comment says what work ends a wait.
macro_rules! waitable {
    ($(#[$work:meta])* $name:ty) => {
        /// Sleeping. None of this costs anything until it is first called.
        impl $name {
            $(#[$work])*
            ///
            /// It returns true at once if that is so already, and false after `timeout`.
            /// [`wait_any`](crate::wait_any) waits for several queues.
            ///
            /// # Errors
            ///
            /// Those of [`Waitable::arm`](crate::Waitable::arm).
            pub fn wait(&mut self, timeout: ::std::time::Duration) -> $crate::error::Result<bool> {
                Ok($crate::wait::wait_any(&mut [self], timeout)?.is_some())
            }

            /// Prepares for a sleep on [`fd`](Self::fd), and returns false if there is work
            /// already. See [`Waitable::arm`](crate::Waitable::arm).
            pub fn arm(&mut self) -> $crate::error::Result<bool> {
                self.prepare_to_sleep()
            }

            /// The file descriptor for `epoll`, which is of use only after [`arm`](Self::arm).
            pub fn fd(&self) -> $crate::error::Result<::std::sync::Arc<::std::os::fd::OwnedFd>> {
                self.wakeup().fd().cloned()
            }
        }

        impl $crate::wait::Waitable for $name {
            fn arm(&mut self) -> $crate::error::Result<bool> {
                Self::arm(self)
            }

            fn fd(&self) -> $crate::error::Result<::std::sync::Arc<::std::os::fd::OwnedFd>> {
                Self::fd(self)
            }
        }
    };
}

pub(crate) use waitable;

/// Ends another thread's [`wait_any`], as when there is something for it to send. That thread waits
/// on a clone.
#[derive(Clone, Debug, Default)]
pub struct Waker(Arc<(AtomicBool, Wakeup)>);

impl Waker {
    /// Ends the current wait, or else the next one. Calls between two waits count as one.
    pub fn wake(&self) {
        let (is_woken, wakeup) = &*self.0;
        if !is_woken.swap(true, Release) {
            wakeup.raise();
        }
    }
}

impl Waitable for Waker {
    fn arm(&mut self) -> Result<bool> {
        let (is_woken, wakeup) = &*self.0;
        wakeup.clear()?;
        Ok(!is_woken.swap(false, Acquire))
    }

    fn fd(&self) -> Result<Arc<OwnedFd>> {
        self.0.1.fd().cloned()
    }
}
