//! Making, binding and closing an endpoint, and its options.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::av::AddressVector;
use super::counter::Cntr;
use super::cq::CompletionQueue;
use super::eq::EventQueue;
use super::{Domain, Object, absent, atomic, basic_ops, give_bytes, info, messages, rma, status};
use crate::abi::*;
use crate::endpoint::{Bindings, Endpoint};
use crate::error::{Errno, Result, refuse};
use crate::name;
use crate::offer::{RX_OP_FLAGS, TX_OP_FLAGS, WRITE_ORDER};
use crate::wait::{Endpoints, SharedEndpoint};

struct OpenEndpoint {
    endpoint: SharedEndpoint,
    /// The lists that have it, of the objects that it is bound to.
    lists: RefCell<Vec<Rc<Endpoints>>>,
    domain: Arc<Domain>,
}

impl Object for OpenEndpoint {
    type C = fid_ep;
    const CLASS: usize = FI_CLASS_EP;
}

impl Drop for OpenEndpoint {
    fn drop(&mut self) {
        self.domain.enter(|| {
            self.lists.take().into_iter().for_each(|list| list.remove(&self.endpoint));
            self.endpoint.borrow_mut().bindings = Bindings::default();
        });
        // Nothing else reaches it now, so other threads need not wait for this.
        self.endpoint.borrow_mut().linger();
    }
}

/// Runs a call's body on an endpoint, within its domain's lock.
///
/// # Safety
///
/// `ep` is an open endpoint.
#[inline(always)]
pub unsafe fn with<P>(ep: *mut P, body: impl FnOnce(&mut Endpoint) -> Result<()>) -> isize {
    // SAFETY: the caller's promise.
    let open = unsafe { OpenEndpoint::at(ep) };
    status(
        #[inline(always)]
        || {
            open.domain.enter(
                #[inline(always)]
                || body(&mut open.endpoint.borrow_mut()),
            )
        },
    ) as isize
}

/// Runs a fast path, which cannot panic, without what [`with`] spends on catching that. An endpoint
/// has the calls that are `LOCKED` if its domain has a lock.
///
/// # Safety
///
/// `ep` is an open endpoint.
#[inline(always)]
pub unsafe fn attempt<const LOCKED: bool>(
    ep: Ep,
    fast_path: impl FnOnce(&mut Endpoint) -> bool,
) -> bool {
    // SAFETY: the caller's promise. The endpoint is borrowed only within the lock, by calls that
    // run none of the application's code.
    unsafe {
        let open = OpenEndpoint::at(ep);
        if LOCKED {
            open.domain.enter(
                #[inline(always)]
                || fast_path(&mut *open.endpoint.as_ptr()),
            )
        } else {
            fast_path(&mut *open.endpoint.as_ptr())
        }
    }
}

static FID_OPS: fi_ops = fi_ops { bind, control, ..basic_ops::<OpenEndpoint>() };
static OPS: fi_ops_ep = fi_ops_ep {
    size: size_of::<fi_ops_ep>(),
    cancel,
    getopt,
    setopt,
    tx_ctx: absent,
    rx_ctx: absent,
    rx_size_left: absent,
    tx_size_left: absent,
};
static CM_OPS: fi_ops_cm = fi_ops_cm {
    size: size_of::<fi_ops_cm>(),
    setname: absent,
    getname,
    getpeer: absent,
    connect: absent,
    listen: absent,
    accept: absent,
    reject: absent,
    shutdown: absent,
    join: absent,
};
static COLLECTIVE_OPS: fi_ops_collective = fi_ops_collective {
    size: size_of::<fi_ops_collective>(),
    barrier: absent,
    broadcast: absent,
    alltoall: absent,
    allreduce: absent,
    allgather: absent,
    reduce_scatter: absent,
    reduce: absent,
    scatter: absent,
    gather: absent,
    msg: absent,
    barrier2: absent,
};

pub unsafe extern "C" fn open(
    domain: *mut fid_domain,
    info: *mut fi_info,
    out: *mut *mut fid_ep,
    context: Pointer,
) -> i32 {
    status(|| {
        // SAFETY: the contract.
        let (domain, granted) =
            unsafe { (Arc::clone(<Arc<Domain>>::at(domain)), info::meet(info)) };
        let granted =
            granted.or_else(|why| refuse(FI_EINVAL, format_args!("fi_endpoint: {why}")))?;
        if granted.tx.msg_order & WRITE_ORDER != 0 && domain.card.is_relaxed {
            return refuse(
                FI_EOPNOTSUPP,
                "FI_ORDER_WAW does not hold with the card's relaxed ordering",
            );
        }
        let mut endpoint =
            Endpoint::new(&domain.card, &domain.regions, &domain.settings, granted.info.caps)?;
        (endpoint.tx_op_flags, endpoint.rx_op_flags) = (granted.tx.op_flags, granted.rx.op_flags);
        let (msg, tagged) = if domain.has_lock() {
            const { &messages::ops::<true>() }
        } else {
            const { &messages::ops::<false>() }
        };
        let c = fid_ep {
            fid: OpenEndpoint::fid(context, &FID_OPS),
            ops: &OPS,
            cm: &CM_OPS,
            msg,
            rma: &rma::OPS,
            tagged,
            atomic: &atomic::OPS,
            collective: &COLLECTIVE_OPS,
        };
        let endpoint = Rc::new(RefCell::new(endpoint));
        // SAFETY: the contract.
        unsafe { OpenEndpoint { endpoint, lists: RefCell::default(), domain }.publish(c, out) };
        Ok(())
    })
}

impl OpenEndpoint {
    fn check_same_domain(&self, other: &Arc<Domain>) -> Result<()> {
        if Arc::ptr_eq(&self.domain, other) {
            return Ok(());
        }
        refuse(FI_EDOMAIN, "an endpoint can be bound only to objects of its own domain")
    }

    fn join(&self, list: &Rc<Endpoints>) -> Result<()> {
        list.add(&self.endpoint)?;
        self.lists.borrow_mut().push(Rc::clone(list));
        Ok(())
    }

    fn bind_av(&self, av: &AddressVector) -> Result<()> {
        self.check_same_domain(&av.domain)?;
        if self.endpoint.borrow().bindings.av.is_some() {
            return refuse(FI_EINVAL, "the endpoint has an address vector already");
        }
        self.join(&av.endpoints)?;
        self.endpoint.borrow_mut().bindings.av = Some(Arc::clone(&av.table));
        Ok(())
    }

    fn bind_cq(&self, queue: &CompletionQueue, flags: u64) -> Result<()> {
        self.check_same_domain(&queue.domain)?;
        if flags & !(FI_SEND | FI_RECV | FI_SELECTIVE_COMPLETION) != 0
            || flags & (FI_SEND | FI_RECV) == 0
        {
            return refuse(
                FI_EBADFLAGS,
                "a CQ is bound with FI_TRANSMIT or FI_RECV, and may be selective",
            );
        }
        // `FI_TRANSMIT` has the value of `FI_SEND`, and here covers reads and writes too.
        let kinds = if flags & FI_SEND == 0 { flags } else { flags | FI_READ | FI_WRITE };
        if self.endpoint.borrow_mut().bindings.sinks(kinds).any(|sink| sink.cq.is_some()) {
            return refuse(FI_EINVAL, "the endpoint has a CQ for that direction already");
        }
        self.join(&queue.progress.endpoints)?;
        let bindings = &mut self.endpoint.borrow_mut().bindings;
        bindings.sinks(kinds).for_each(|sink| sink.cq = Some(Rc::clone(&queue.cq)));
        let forced = if flags & FI_SELECTIVE_COMPLETION == 0 { FI_COMPLETION } else { 0 };
        bindings.forced_tx |= if flags & FI_SEND == 0 { 0 } else { forced };
        bindings.forced_rx |= if flags & FI_RECV == 0 { 0 } else { forced };
        Ok(())
    }

    fn bind_counter(&self, counter: &Cntr, flags: u64) -> Result<()> {
        self.check_same_domain(&counter.domain)?;
        if flags & !(FI_SEND | FI_RECV | FI_READ | FI_WRITE) != 0 || flags == 0 {
            return refuse(FI_EBADFLAGS, "a counter counts FI_SEND, FI_RECV, FI_READ or FI_WRITE");
        } else if self
            .endpoint
            .borrow_mut()
            .bindings
            .sinks(flags)
            .any(|sink| sink.counter.is_some())
        {
            return refuse(FI_EINVAL, "the endpoint has a counter for those operations already");
        }
        self.join(&counter.progress.endpoints)?;
        let bindings = &mut self.endpoint.borrow_mut().bindings;
        bindings.sinks(flags).for_each(|sink| sink.counter = Some(Rc::clone(&counter.counter)));
        Ok(())
    }
}

/// What an EQ's entries say of an endpoint.
///
/// # Safety
///
/// `ep` is an open endpoint.
unsafe fn identity(ep: *mut fid) -> (usize, usize) {
    // SAFETY: the caller's promise.
    (ep.expose_provenance(), unsafe { (*ep).context }.expose_provenance())
}

unsafe extern "C" fn bind(ep: *mut fid, other: *mut fid, flags: u64) -> i32 {
    // SAFETY: the contract, for both objects.
    status(|| unsafe {
        let open = OpenEndpoint::at(ep);
        open.domain.enter(|| {
            if open.endpoint.borrow().is_enabled() {
                refuse(FI_EOPBADSTATE, "an endpoint is bound before fi_enable")
            } else if let Some(av) = AddressVector::downcast(other) {
                open.bind_av(av)
            } else if let Some(queue) = CompletionQueue::downcast(other) {
                open.bind_cq(queue, flags)
            } else if let Some(counter) = Cntr::downcast(other) {
                open.bind_counter(counter, flags)
            } else if let Some(queue) = EventQueue::downcast(other) {
                open.endpoint.borrow_mut().bindings.eq =
                    Some((Arc::clone(&queue.eq), identity(ep)));
                Ok(())
            } else {
                refuse(FI_EINVAL, "an endpoint is bound to an AV, CQs, counters and an EQ")
            }
        })
    })
}

/// `FI_GETOPSFLAG` and `FI_SETOPSFLAG`. `flags` say which direction is meant.
fn exchange_op_flags(endpoint: &mut Endpoint, flags: &mut u64, sets: bool) -> Result<()> {
    let (current, allowed) = match *flags & (FI_SEND | FI_RECV) {
        FI_SEND => (&mut endpoint.tx_op_flags, TX_OP_FLAGS | FI_SEND),
        FI_RECV => (&mut endpoint.rx_op_flags, RX_OP_FLAGS | FI_RECV),
        _ => return refuse(FI_EINVAL, "the flags must have either FI_TRANSMIT or FI_RECV"),
    };
    if !sets {
        *flags = *current;
    } else if *flags & !allowed != 0 {
        return refuse(FI_EBADFLAGS, format_args!("{:#x} are no default flags", *flags & !allowed));
    } else {
        *current = *flags & !(FI_SEND | FI_RECV);
    }
    Ok(())
}

unsafe extern "C" fn control(ep: *mut fid, command: i32, argument: Pointer) -> i32 {
    // SAFETY: the contract. The argument of both commands that have one is a `uint64_t`.
    unsafe {
        with(ep, |endpoint| match command {
            FI_ENABLE => {
                let inherited =
                    OpenEndpoint::at(ep).domain.eq.get().map(|eq| (Arc::clone(eq), identity(ep)));
                endpoint.bindings.eq = endpoint.bindings.eq.take().or(inherited);
                endpoint.enable()
            }
            FI_GETOPSFLAG | FI_SETOPSFLAG => {
                exchange_op_flags(endpoint, &mut *argument.cast(), command == FI_SETOPSFLAG)
            }
            _ => Err(Errno(FI_ENOSYS)),
        }) as i32
    }
}

unsafe extern "C" fn cancel(ep: *mut fid, context: Pointer) -> isize {
    // SAFETY: the contract.
    unsafe {
        with(ep, |endpoint| {
            endpoint.cancel(context);
            Ok(())
        })
    }
}

/// Programs try options to learn whether they exist, so an unknown one is no warning.
fn check_option(level: i32, name: i32) -> Result<()> {
    if (level, name) == (FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV) {
        Ok(())
    } else {
        Err(Errno(FI_ENOPROTOOPT))
    }
}

fn check_fit(fits: bool) -> Result<()> {
    if fits { Ok(()) } else { Err(Errno(FI_ETOOSMALL)) }
}

unsafe extern "C" fn getopt(
    ep: *mut fid,
    level: i32,
    name: i32,
    out: Pointer,
    len: *mut usize,
) -> i32 {
    // SAFETY: the contract.
    unsafe {
        with(ep, |endpoint| {
            check_option(level, name)?;
            check_fit(give_bytes(&endpoint.min_multi_recv.to_ne_bytes(), out, len))
        }) as i32
    }
}

unsafe extern "C" fn setopt(
    ep: *mut fid,
    level: i32,
    name: i32,
    value: Pointer,
    len: usize,
) -> i32 {
    // SAFETY: the contract.
    unsafe {
        with(ep, |endpoint| {
            check_option(level, name)?;
            if len != size_of::<usize>() {
                return refuse(FI_EINVAL, "FI_OPT_MIN_MULTI_RECV is a size_t");
            }
            endpoint.min_multi_recv = value.cast::<usize>().read_unaligned();
            Ok(())
        }) as i32
    }
}

unsafe extern "C" fn getname(ep: *mut fid, out: Pointer, len: *mut usize) -> i32 {
    // SAFETY: the contract.
    unsafe {
        with(ep, |endpoint| check_fit(give_bytes(&name::encode(endpoint.target()), out, len)))
            as i32
    }
}
