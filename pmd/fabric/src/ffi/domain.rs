//! The domain, and its lock.

use std::sync::{Arc, Mutex, OnceLock};

use super::eq::EventQueue;
use super::fabric::Fabric;
use super::{
    Object, absent, atomic, av, basic_ops, check_childless, counter, cq, endpoint, info, mr, status,
};
use crate::abi::*;
use crate::completion::Eq;
use crate::device::Card;
use crate::error::{Result, refuse};
use crate::memory::MemoryRegions;
use crate::settings::Settings;
use crate::sync::lock;

/// What a domain's objects share. Each of them holds a reference.
pub struct Domain {
    /// `None` with `FI_THREAD_DOMAIN`, by which the application promises to do the locking.
    lock: Option<Mutex<()>>,
    pub regions: Arc<MemoryRegions>,
    pub card: Arc<Card>,
    pub settings: Settings,
    /// For endpoints that have none of their own.
    pub eq: OnceLock<Arc<Eq>>,
    _fabric: Arc<()>,
}

impl Domain {
    /// Runs `body` while no other thread uses the domain's endpoints, CQs and counters.
    #[inline(always)]
    pub fn enter<T>(&self, body: impl FnOnce() -> T) -> T {
        let _guard = self.lock.as_ref().map(lock);
        body()
    }

    pub fn has_lock(&self) -> bool {
        self.lock.is_some()
    }
}

impl Object for Arc<Domain> {
    type C = fid_domain;
    const CLASS: usize = FI_CLASS_DOMAIN;

    fn check_unused(&self) -> Result<()> {
        check_childless(self, "close the domain's endpoints, AVs, CQs, counters and MRs first")
    }
}

static FID_OPS: fi_ops = fi_ops { bind, ..basic_ops::<Arc<Domain>>() };
static OPS: fi_ops_domain = fi_ops_domain {
    size: size_of::<fi_ops_domain>(),
    av_open: av::open,
    cq_open: cq::open,
    endpoint: endpoint::open,
    scalable_ep: absent,
    cntr_open: counter::open,
    poll_open: absent,
    stx_ctx: absent,
    srx_ctx: absent,
    query_atomic: atomic::query,
    query_collective: absent,
    endpoint2: None,
};

pub unsafe extern "C" fn open(
    fabric: *mut fid_fabric,
    info: *mut fi_info,
    out: *mut *mut fid_domain,
    context: Pointer,
) -> i32 {
    status(|| {
        // SAFETY: the contract.
        let (fabric, granted) = unsafe { (Fabric::at(fabric), info::meet(info)) };
        let granted = granted.or_else(|why| refuse(FI_EINVAL, format_args!("fi_domain: {why}")))?;
        let settings = info::settings()?;
        let card = Card::take(&settings)?;
        let domain = Arc::new(Domain {
            lock: (granted.domain.threading != FI_THREAD_DOMAIN).then(Mutex::default),
            regions: Arc::new(MemoryRegions::new(card.rdma.clone())),
            card,
            settings,
            eq: OnceLock::new(),
            _fabric: Arc::clone(&fabric.0),
        });
        let c = fid_domain { fid: <Arc<Domain>>::fid(context, &FID_OPS), ops: &OPS, mr: &mr::OPS };
        // SAFETY: the contract.
        unsafe { domain.publish(c, out) };
        Ok(())
    })
}

unsafe extern "C" fn bind(domain: *mut fid, other: *mut fid, flags: u64) -> i32 {
    status(|| {
        // SAFETY: the contract.
        let (domain, queue) = unsafe { (<Arc<Domain>>::at(domain), EventQueue::downcast(other)) };
        match queue {
            _ if flags != 0 => refuse(FI_EBADFLAGS, "MRs are made at once, with no event"),
            Some(queue) if domain.eq.set(Arc::clone(&queue.eq)).is_ok() => Ok(()),
            _ => refuse(FI_EINVAL, "a domain can be bound only to one event queue"),
        }
    })
}
