//! Event queues (EQs). With no connections and no asynchronous calls, they carry only errors.

use std::ptr::with_exposed_provenance_mut;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::fabric::Fabric;
use super::waiting::time_limit;
use super::{
    ErrorText, Object, absent, basic_ops, check_childless, count, describe, give_error_text,
    or_zeros, status,
};
use crate::abi::*;
use crate::completion::Eq;
use crate::error::{AGAIN, Errno, Result, refuse};
use crate::sync::lock;

pub struct EventQueue {
    pub eq: Arc<Eq>,
    text: Mutex<ErrorText>,
    _fabric: Arc<()>,
}

impl Object for EventQueue {
    type C = fid_eq;
    const CLASS: usize = FI_CLASS_EQ;

    fn check_unused(&self) -> Result<()> {
        check_childless(&self.eq, "close what is bound to the event queue first")
    }
}

static FID_OPS: fi_ops = basic_ops::<EventQueue>();
static OPS: fi_ops_eq = fi_ops_eq {
    size: size_of::<fi_ops_eq>(),
    read,
    readerr,
    write: absent,
    sread,
    strerror: describe,
};

pub unsafe extern "C" fn open(
    fabric: *mut fid_fabric,
    attr: *mut fi_eq_attr,
    out: *mut *mut fid_eq,
    context: Pointer,
) -> i32 {
    status(|| {
        // SAFETY: the contract.
        let (fabric, attr) = unsafe { (Fabric::at(fabric), or_zeros(attr)) };
        if attr.flags & !FI_AFFINITY != 0 {
            return refuse(FI_ENOSYS, "an event queue cannot be written");
        } else if !matches!(attr.wait_obj, FI_WAIT_NONE | FI_WAIT_UNSPEC | FI_WAIT_YIELD) {
            return refuse(FI_ENOSYS, "an event queue's wait_obj is FI_WAIT_NONE, UNSPEC or YIELD");
        }
        let text = Mutex::new(ErrorText::new([0; _]));
        let queue = EventQueue { eq: Arc::default(), text, _fabric: Arc::clone(&fabric.0) };
        // SAFETY: the contract.
        unsafe {
            queue.publish(fid_eq { fid: EventQueue::fid(context, &FID_OPS), ops: &OPS }, out)
        };
        Ok(())
    })
}

fn wait(queue: &EventQueue, limit: Duration) -> isize {
    count(|| Err(if queue.eq.wait(limit) { Errno(FI_EAVAIL) } else { AGAIN }))
}

unsafe extern "C" fn read(eq: *mut fid_eq, _: *mut u32, _: Pointer, _: usize, _: u64) -> isize {
    // SAFETY: the contract.
    wait(unsafe { EventQueue::at(eq) }, Duration::ZERO)
}

unsafe extern "C" fn sread(
    eq: *mut fid_eq,
    _: *mut u32,
    _: Pointer,
    _: usize,
    timeout: i32,
    _: u64,
) -> isize {
    // SAFETY: the contract.
    wait(unsafe { EventQueue::at(eq) }, time_limit(timeout))
}

unsafe extern "C" fn readerr(eq: *mut fid_eq, out: *mut fi_eq_err_entry, flags: u64) -> isize {
    count(|| {
        if flags != 0 {
            return refuse(FI_EBADFLAGS, "fi_eq_readerr takes no flags");
        }
        // SAFETY: the contract.
        let (queue, out) = unsafe { (EventQueue::at(eq), &mut *out) };
        let event = queue.eq.pop().ok_or(AGAIN)?;
        (out.fid, out.context) =
            (with_exposed_provenance_mut(event.fid), with_exposed_provenance_mut(event.context));
        (out.data, out.err, out.prov_errno) = (0, event.failure.errno, event.failure.errno);
        // SAFETY: the contract, and the lock.
        unsafe {
            give_error_text(
                &event.failure.why,
                &mut out.err_data,
                &mut out.err_data_size,
                &lock(&queue.text),
            )
        };
        Ok(size_of::<fi_eq_err_entry>())
    })
}
