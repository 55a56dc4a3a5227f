//! The blocking calls and wait objects, which CQs and counters have alike.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::counter::Cntr;
use super::cq::CompletionQueue;
use super::{Domain, Object, status};
use crate::abi::*;
use crate::completion::Sleepers;
use crate::error::{AGAIN, Errno, Result, refuse};
use crate::wait::{Progress, new_eventfd};

/// A call's `timeout` in milliseconds. A negative one is none.
pub fn time_limit(timeout: i32) -> Duration {
    u64::try_from(timeout).map_or(Duration::MAX, Duration::from_millis)
}

/// A CQ or a counter.
pub trait Waitable {
    fn parts(&self) -> (&Domain, &Progress, &Sleepers);

    /// Whether the application has something to read. It is called within the domain's lock.
    fn has_news(&self) -> bool;

    /// Makes progress until `attempt` gives a result. `None` means that the time is up, and
    /// `FI_EAGAIN` that a signal handler has run. The lock is held for `attempt`, and not while asleep.
    fn block<T>(&self, timeout: i32, mut attempt: impl FnMut() -> Option<T>) -> Result<Option<T>> {
        let (domain, progress, sleepers) = self.parts();
        if progress.wait_obj == FI_WAIT_NONE {
            return refuse(FI_ENOSYS, "a blocking call needs a wait_obj other than FI_WAIT_NONE");
        }
        let (start, limit) = (Instant::now(), time_limit(timeout));
        let mut own: Option<Arc<OwnedFd>> = None;
        let outcome = loop {
            let left = limit.saturating_sub(start.elapsed());
            let round = domain.enter(|| -> Result<_> {
                progress.run();
                let result = attempt();
                if result.is_some() || left.is_zero() || progress.wait_obj == FI_WAIT_YIELD {
                    return Ok((result, None));
                }
                let own = match &own {
                    Some(own) => own,
                    None => own.insert(new_eventfd()?),
                };
                let sleep = progress.prepare_sleep(sleepers, own)?;
                // Arming may complete operations, and a signal may have come before it.
                Ok((attempt(), Some(sleep)))
            });
            match round {
                Ok((None, Some(sleep))) => {
                    if !sleep.take(left) {
                        break Err(AGAIN);
                    }
                }
                Ok((None, None)) if !left.is_zero() => std::thread::yield_now(),
                ended => break ended.map(|(result, _)| result),
            }
        };
        own.inspect(|own| sleepers.remove(own));
        outcome
    }

    fn try_wait(&self) -> Result<()> {
        let (domain, progress, sleepers) = self.parts();
        domain.enter(|| {
            let is_idle = progress.try_wait(sleepers)?;
            if !self.has_news() && is_idle { Ok(()) } else { Err(AGAIN) }
        })
    }
}

pub unsafe extern "C" fn trywait(_: *mut fid_fabric, objects: *mut *mut fid, len: i32) -> i32 {
    status(|| {
        (0..len.max(0) as usize).try_for_each(|index| {
            // SAFETY: by the contract, there are `len` open objects.
            let (cq, counter) = unsafe {
                let object = objects.add(index).read();
                (CompletionQueue::downcast(object), Cntr::downcast(object))
            };
            match (cq, counter) {
                (Some(cq), _) => cq.try_wait(),
                (_, Some(counter)) => counter.try_wait(),
                _ => refuse(FI_EINVAL, "fi_trywait takes only CQs and counters"),
            }
        })
    })
}

/// `fi_control` of a CQ or a counter.
pub unsafe extern "C" fn control<T: Object + Waitable>(
    object: *mut fid,
    command: i32,
    out: Pointer,
) -> i32 {
    status(|| {
        // SAFETY: the contract.
        let (_, progress, _) = unsafe { T::at(object) }.parts();
        let value = match command {
            FI_GETWAIT => progress.raw_fd().ok_or(Errno(FI_ENODATA))?,
            FI_GETWAITOBJ => progress.wait_obj as i32,
            _ => return Err(Errno(FI_ENOSYS)),
        };
        // SAFETY: by the contract, both commands give an `int`.
        unsafe { out.cast::<i32>().write(value) };
        Ok(())
    })
}
