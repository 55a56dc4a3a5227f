//! Completion queues (CQs).

use std::os::fd::OwnedFd;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::waiting::{Waitable, control};
use super::{
    Domain, ErrorText, Object, basic_ops, count, describe, give_error_text, or_zeros, status,
};
use crate::abi::*;
use crate::completion::{Cq, Sleepers, raise};
use crate::error::{AGAIN, Errno, Result, refuse};
use crate::wait::Progress;

/// The least [`Cq::limit`].
const MIN_SIZE: usize = 4096;

pub struct CompletionQueue {
    pub cq: Rc<Cq>,
    pub progress: Progress,
    /// How often `fi_cq_signal` has been called, and how many of those a blocking call has seen.
    signals: AtomicU64,
    signals_seen: AtomicU64,
    eventfd: Option<Arc<OwnedFd>>,
    text: ErrorText,
    pub domain: Arc<Domain>,
}

impl Object for CompletionQueue {
    type C = fid_cq;
    const CLASS: usize = FI_CLASS_CQ;

    fn check_unused(&self) -> Result<()> {
        self.domain.enter(|| self.progress.endpoints.check_none("CQ"))
    }
}

impl Waitable for CompletionQueue {
    fn parts(&self) -> (&Domain, &Progress, &Sleepers) {
        (&self.domain, &self.progress, &self.cq.sleepers)
    }

    fn has_news(&self) -> bool {
        self.is_signalled_since(self.signals_seen.load(SeqCst))
            || self.cq.entries.borrow().len() > 0
    }
}

impl CompletionQueue {
    fn is_signalled_since(&self, seen: u64) -> bool {
        let signals = self.signals.load(SeqCst);
        self.signals_seen.store(signals, SeqCst);
        signals != seen
    }

    /// Moves up to `room` successes out, and stops before an error. Each format `E` is the start of
    /// the tagged one.
    ///
    /// # Safety
    ///
    /// `out` has room for that many entries, and so has `sources` unless it is null.
    #[inline(always)]
    unsafe fn take<E>(&self, out: Pointer, room: usize, sources: *mut u64) -> Result<usize> {
        let mut entries = self.cq.entries.borrow_mut();
        let successes = entries.successes();
        if successes.is_empty() {
            return Err(if entries.len() == 0 { AGAIN } else { Errno(FI_EAVAIL) });
        }
        let taken = &successes[..successes.len().min(room)];
        // SAFETY: the caller's promise, and `E` is no longer than the fields.
        unsafe {
            for (at, entry) in taken.iter().enumerate() {
                out.cast::<E>().add(at).write((&raw const entry.fields).cast::<E>().read());
            }
            for (at, entry) in taken.iter().enumerate().filter(|_| !sources.is_null()) {
                sources.add(at).write(entry.source);
            }
        }
        let count = taken.len();
        entries.consume(count);
        Ok(count)
    }
}

static FID_OPS: fi_ops =
    fi_ops { control: control::<CompletionQueue>, ..basic_ops::<CompletionQueue>() };

const fn ops<E>() -> fi_ops_cq {
    assert!(size_of::<E>() <= size_of::<fi_cq_tagged_entry>());
    fi_ops_cq {
        size: size_of::<fi_ops_cq>(),
        read: read::<E>,
        readfrom: readfrom::<E>,
        readerr,
        sread: sread::<E>,
        sreadfrom: sreadfrom::<E>,
        signal,
        strerror: describe,
    }
}

pub unsafe extern "C" fn open(
    domain: *mut fid_domain,
    attr: *mut fi_cq_attr,
    out: *mut *mut fid_cq,
    context: Pointer,
) -> i32 {
    status(|| {
        // SAFETY: the contract.
        let (domain, asked) = unsafe { (Arc::clone(<Arc<Domain>>::at(domain)), or_zeros(attr)) };
        let ops = match asked.format {
            FI_CQ_FORMAT_UNSPEC | FI_CQ_FORMAT_CONTEXT => const { &ops::<fi_cq_entry>() },
            FI_CQ_FORMAT_MSG => const { &ops::<fi_cq_msg_entry>() },
            FI_CQ_FORMAT_DATA => const { &ops::<fi_cq_data_entry>() },
            FI_CQ_FORMAT_TAGGED => const { &ops::<fi_cq_tagged_entry>() },
            format => return refuse(FI_EINVAL, format_args!("there is no CQ format {format}")),
        };
        if asked.flags & !FI_AFFINITY != 0 {
            return refuse(FI_EBADFLAGS, "a CQ takes no flag but FI_AFFINITY");
        }
        let progress = Progress::new(asked.wait_obj)?;
        let queue = CompletionQueue {
            cq: Rc::new(Cq { limit: asked.size.max(MIN_SIZE), ..Cq::default() }),
            eventfd: progress.eventfd(),
            progress,
            signals: AtomicU64::new(0),
            signals_seen: AtomicU64::new(0),
            text: ErrorText::new([0; _]),
            domain,
        };
        // SAFETY: the contract.
        unsafe {
            if let Some(attr) = attr.as_mut().filter(|attr| attr.format == FI_CQ_FORMAT_UNSPEC) {
                attr.format = FI_CQ_FORMAT_CONTEXT;
            }
            queue.publish(fid_cq { fid: CompletionQueue::fid(context, &FID_OPS), ops }, out);
        }
        Ok(())
    })
}

unsafe extern "C" fn read<E>(cq: *mut fid_cq, out: Pointer, room: usize) -> isize {
    // SAFETY: the contract.
    unsafe { readfrom::<E>(cq, out, room, null_mut()) }
}

#[inline(always)]
unsafe extern "C" fn readfrom<E>(
    cq: *mut fid_cq,
    out: Pointer,
    room: usize,
    sources: *mut u64,
) -> isize {
    // SAFETY: the contract.
    let queue = unsafe { CompletionQueue::at(cq) };
    count(|| {
        queue.domain.enter(|| {
            queue.progress.run();
            // SAFETY: the contract.
            unsafe { queue.take::<E>(out, room, sources) }
        })
    })
}

unsafe extern "C" fn sread<E>(
    cq: *mut fid_cq,
    out: Pointer,
    room: usize,
    condition: Pointer,
    timeout: i32,
) -> isize {
    // SAFETY: the contract.
    unsafe { sreadfrom::<E>(cq, out, room, null_mut(), condition, timeout) }
}

/// A threshold is only a hint, so any entry ends the wait.
unsafe extern "C" fn sreadfrom<E>(
    cq: *mut fid_cq,
    out: Pointer,
    room: usize,
    sources: *mut u64,
    _threshold: Pointer,
    timeout: i32,
) -> isize {
    // SAFETY: the contract.
    let queue = unsafe { CompletionQueue::at(cq) };
    let seen = queue.signals_seen.load(SeqCst);
    // SAFETY: the contract.
    let attempt = || match unsafe { queue.take::<E>(out, room, sources) } {
        Err(AGAIN) if !queue.is_signalled_since(seen) => None,
        outcome => Some(outcome),
    };
    count(|| queue.block(timeout, attempt)?.unwrap_or(Err(AGAIN)))
}

/// It takes no domain lock, since it is for another thread even with `FI_THREAD_DOMAIN`.
unsafe extern "C" fn signal(cq: *mut fid_cq) -> i32 {
    // SAFETY: the contract. Only fields that any thread may use are read.
    let queue = unsafe { CompletionQueue::at(cq) };
    status(|| {
        queue.signals.fetch_add(1, SeqCst);
        queue.cq.sleepers.wake();
        queue.eventfd.iter().for_each(|eventfd| raise(eventfd));
        Ok(())
    })
}

unsafe extern "C" fn readerr(cq: *mut fid_cq, out: *mut fi_cq_err_entry, _flags: u64) -> isize {
    // SAFETY: the contract.
    let (queue, out) = unsafe { (CompletionQueue::at(cq), &mut *out) };
    count(|| {
        queue.domain.enter(|| {
            let mut entries = queue.cq.entries.borrow_mut();
            let entry = if entries.successes().is_empty() { entries.pop() } else { None };
            let (fields, failure) =
                entry.and_then(|it| Some((it.fields, it.failure?))).ok_or(AGAIN)?;
            let fi_cq_tagged_entry { op_context, flags, len, buf, data, tag } = fields;
            let ((failure, olen), (mut err_data, mut err_data_size)) =
                (*failure, (out.err_data, out.err_data_size));
            // SAFETY: the contract, and the lock.
            unsafe {
                give_error_text(&failure.why, &mut err_data, &mut err_data_size, &queue.text)
            };
            let (err, prov_errno) = (failure.errno, failure.errno);
            *out = fi_cq_err_entry {
                op_context,
                flags,
                len,
                buf,
                data,
                tag,
                olen,
                err,
                prov_errno,
                err_data,
                err_data_size,
            };
            Ok(1)
        })
    })
}
