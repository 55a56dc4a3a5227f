//! Manual progress and sleeping, which CQs and counters do alike for the endpoints bound to them.

use std::cell::{Ref, RefCell};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, eventfd, poll};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};

use crate::abi::*;
use crate::completion::{Sleepers, clear, raise};
use crate::endpoint::{Endpoint, PROBE_INTERVAL};
use crate::error::{Result, refuse};

pub type SharedEndpoint = Rc<RefCell<Endpoint>>;

/// The endpoints that are bound to an object, which cannot close until they have.
#[derive(Default)]
pub struct Endpoints {
    list: RefCell<Vec<SharedEndpoint>>,
    /// The object's wait descriptor, which has their interrupts.
    fd: Option<WaitFd>,
}

impl Endpoints {
    #[inline(always)]
    pub fn all(&self) -> Ref<'_, Vec<SharedEndpoint>> {
        self.list.borrow()
    }

    pub fn add(&self, endpoint: &SharedEndpoint) -> Result<()> {
        if self.all().iter().any(|other| Rc::ptr_eq(other, endpoint)) {
            return Ok(());
        }
        if let Some(fd) = &self.fd {
            endpoint.borrow().descriptors()?.iter().try_for_each(|it| fd.add(it))?;
        }
        self.list.borrow_mut().push(Rc::clone(endpoint));
        Ok(())
    }

    pub fn remove(&self, endpoint: &SharedEndpoint) {
        self.list.borrow_mut().retain(|other| !Rc::ptr_eq(other, endpoint));
        // Closing them would not do, since a child of `fork` may have them too.
        if let Some(fd) = &self.fd {
            endpoint
                .borrow()
                .descriptors()
                .iter()
                .flatten()
                .for_each(|it| _ = epoll::delete(&fd.set, it));
        }
    }

    pub fn check_none(&self, object: &str) -> Result<()> {
        if self.all().is_empty() {
            return Ok(());
        }
        refuse(FI_EBUSY, format_args!("close the endpoints that are bound to the {object} first"))
    }
}

pub fn new_eventfd() -> Result<Arc<OwnedFd>> {
    Ok(Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
}

fn timespec(time: Duration) -> Timespec {
    Timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() }
}

/// The descriptor of `FI_WAIT_FD`: an epoll set of the endpoints' interrupts and of these two.
struct WaitFd {
    set: OwnedFd,
    event: Arc<OwnedFd>,
    /// It wakes the application when peers are due to be probed.
    timer: OwnedFd,
}

impl WaitFd {
    fn new() -> Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
        let it =
            Self { set: epoll::create(epoll::CreateFlags::CLOEXEC)?, event: new_eventfd()?, timer };
        it.add(&it.event)?;
        it.add(&it.timer)?;
        Ok(it)
    }

    fn add(&self, fd: &OwnedFd) -> Result<()> {
        Ok(epoll::add(&self.set, fd, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?)
    }
}

/// The endpoints that a CQ or a counter drives, and its wait object.
pub struct Progress {
    pub endpoints: Rc<Endpoints>,
    pub wait_obj: u32,
}

impl Progress {
    pub fn new(wait_obj: u32) -> Result<Self> {
        let fd = match wait_obj {
            FI_WAIT_NONE | FI_WAIT_YIELD => None,
            FI_WAIT_UNSPEC | FI_WAIT_FD => Some(WaitFd::new()?),
            _ => return refuse(FI_ENOSYS, "wait_obj must be FI_WAIT_NONE, UNSPEC, YIELD or FD"),
        };
        let wait_obj = if fd.is_some() { FI_WAIT_FD } else { wait_obj };
        Ok(Self { endpoints: Rc::new(Endpoints { list: RefCell::default(), fd }), wait_obj })
    }

    #[inline(always)]
    pub fn run(&self) {
        for endpoint in self.endpoints.all().iter() {
            endpoint.borrow_mut().progress();
        }
    }

    /// Returns whether all endpoints are idle, and will raise their descriptors when that ends.
    fn arm(&self) -> bool {
        self.endpoints.all().iter().all(|endpoint| endpoint.borrow_mut().arm())
    }

    pub fn raw_fd(&self) -> Option<RawFd> {
        self.endpoints.fd.as_ref().map(|fd| fd.set.as_raw_fd())
    }

    /// The eventfd in [`Progress::raw_fd`]'s set.
    pub fn eventfd(&self) -> Option<Arc<OwnedFd>> {
        self.endpoints.fd.as_ref().map(|fd| Arc::clone(&fd.event))
    }

    /// `fi_trywait`: whether the application may sleep on [`Progress::raw_fd`], unless it has a
    /// result to read.
    pub fn try_wait(&self, sleepers: &Sleepers) -> Result<bool> {
        let Some(fd) = &self.endpoints.fd else {
            return refuse(FI_EINVAL, "fi_trywait needs a CQ or a counter with FI_WAIT_FD");
        };
        self.run();
        clear(&fd.event);
        if !self.arm() {
            return Ok(false);
        }
        sleepers.add(&fd.event);
        let is_probing = self.endpoints.all().iter().any(|it| it.borrow().needs_timer());
        let delay = if is_probing { PROBE_INTERVAL } else { Duration::ZERO };
        let once = Itimerspec { it_interval: timespec(Duration::ZERO), it_value: timespec(delay) };
        // Setting it also clears it, and a delay of 0 stops it.
        rustix::time::timerfd_settime(&fd.timer, TimerfdTimerFlags::empty(), &once)?;
        Ok(true)
    }

    /// Prepares a blocking call's sleep, which is taken without the domain's lock. Each call has an
    /// eventfd of its own, so that no thread clears another's.
    pub fn prepare_sleep(&self, sleepers: &Sleepers, own: &Arc<OwnedFd>) -> Result<Sleep> {
        let mut fds = vec![Arc::clone(own)];
        clear(own);
        if self.arm() {
            for endpoint in self.endpoints.all().iter() {
                fds.extend(endpoint.borrow().descriptors()?);
            }
        } else {
            raise(own);
        }
        sleepers.add(own);
        Ok(Sleep(fds))
    }
}

pub struct Sleep(Vec<Arc<OwnedFd>>);

impl Sleep {
    /// Returns when there may be work, and in time for the next probe. It returns false if a signal
    /// handler has run.
    pub fn take(self, limit: Duration) -> bool {
        let mut fds: Vec<_> = self.0.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        poll(&mut fds, Some(&timespec(limit.min(PROBE_INTERVAL)))) != Err(rustix::io::Errno::INTR)
    }
}
