//! Counters.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use super::waiting::{Waitable, control};
use super::{Domain, Object, basic_ops, or_zeros, status};
use crate::abi::*;
use crate::completion::{Counter, Sleepers};
use crate::error::{Errno, Result, refuse};
use crate::wait::Progress;

pub struct Cntr {
    pub counter: Rc<Counter>,
    pub progress: Progress,
    /// Both values when the application last looked. `fi_trywait` refuses if either has changed.
    seen: Cell<(u64, u64)>,
    pub domain: Arc<Domain>,
}

impl Cntr {
    fn values(&self) -> (u64, u64) {
        (self.counter.successes.get(), self.counter.errors.get())
    }

    fn look(&self) -> (u64, u64) {
        self.seen.set(self.values());
        self.values()
    }
}

impl Object for Cntr {
    type C = fid_cntr;
    const CLASS: usize = FI_CLASS_CNTR;

    fn check_unused(&self) -> Result<()> {
        self.domain.enter(|| self.progress.endpoints.check_none("counter"))
    }
}

impl Waitable for Cntr {
    fn parts(&self) -> (&Domain, &Progress, &Sleepers) {
        (&self.domain, &self.progress, &self.counter.sleepers)
    }

    fn has_news(&self) -> bool {
        self.seen.replace(self.values()) != self.values()
    }
}

static FID_OPS: fi_ops = fi_ops { control: control::<Cntr>, ..basic_ops::<Cntr>() };
static OPS: fi_ops_cntr = fi_ops_cntr {
    size: size_of::<fi_ops_cntr>(),
    read: read::<false>,
    readerr: read::<true>,
    add: add::<false>,
    set: set::<false>,
    wait,
    adderr: add::<true>,
    seterr: set::<true>,
};

pub unsafe extern "C" fn open(
    domain: *mut fid_domain,
    attr: *mut fi_cntr_attr,
    out: *mut *mut fid_cntr,
    context: Pointer,
) -> i32 {
    status(|| {
        // SAFETY: the contract.
        let (domain, attr) = unsafe { (Arc::clone(<Arc<Domain>>::at(domain)), or_zeros(attr)) };
        if attr.events != FI_CNTR_EVENTS_COMP || attr.flags != 0 {
            return refuse(FI_ENOSYS, "a counter counts only completions, and takes no flags");
        }
        let progress = Progress::new(attr.wait_obj)?;
        let counter = Cntr { counter: Rc::default(), progress, seen: Cell::default(), domain };
        // SAFETY: the contract.
        unsafe { counter.publish(fid_cntr { fid: Cntr::fid(context, &FID_OPS), ops: &OPS }, out) };
        Ok(())
    })
}

unsafe extern "C" fn read<const ERRORS: bool>(counter: *mut fid_cntr) -> u64 {
    // SAFETY: the contract.
    let it = unsafe { Cntr::at(counter) };
    it.domain.enter(|| {
        // The call cannot fail, so after a panic it gives the count so far.
        let _ = catch_unwind(AssertUnwindSafe(|| it.progress.run()));
        let (successes, errors) = it.look();
        if ERRORS { errors } else { successes }
    })
}

unsafe extern "C" fn add<const ERRORS: bool>(counter: *mut fid_cntr, value: u64) -> i32 {
    // SAFETY: the contract.
    let it = unsafe { Cntr::at(counter) };
    it.domain.enter(|| it.counter.update(ERRORS, |count| count.wrapping_add(value)));
    0
}

unsafe extern "C" fn set<const ERRORS: bool>(counter: *mut fid_cntr, value: u64) -> i32 {
    // SAFETY: the contract.
    let it = unsafe { Cntr::at(counter) };
    it.domain.enter(|| it.counter.update(ERRORS, |_| value));
    0
}

unsafe extern "C" fn wait(counter: *mut fid_cntr, threshold: u64, timeout: i32) -> i32 {
    // SAFETY: the contract.
    let it = unsafe { Cntr::at(counter) };
    status(|| {
        let errors_before = it.domain.enter(|| it.values().1);
        let outcome = it.block(timeout, || match it.look() {
            (successes, _) if successes >= threshold => Some(Ok(())),
            (_, errors) => (errors != errors_before).then_some(Err(Errno(FI_EAVAIL))),
        });
        outcome?.unwrap_or(Err(Errno(FI_ETIMEDOUT)))
    })
}
