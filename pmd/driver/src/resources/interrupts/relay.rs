//! The thread that serves the vectors on which several queues sleep. It starts with the first.

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::error::{Error, Result};
use crate::sync::lock;
use crate::wait::{Wakeup, os_error};

const THREAD_NAME: &str = "cx-interrupts";
/// The epoll key that ends the thread. The others are indices of handlers.
const STOP: u64 = u64::MAX;

type Handler = (Arc<Wakeup>, Arc<dyn Fn() + Send + Sync>);

pub(super) struct Relay {
    /// The cores of the thread that opened the device. The one that starts the relay may be a
    /// worker, whose core it must not inherit.
    cores: Option<CpuSet>,
    running: Mutex<Option<(Arc<Shared>, JoinHandle<()>)>>,
}

struct Shared {
    epoll: OwnedFd,
    stop: Wakeup,
    handlers: Mutex<Vec<Handler>>,
}

impl Relay {
    pub fn new() -> Self {
        Self { cores: sched_getaffinity(None).ok(), running: Mutex::default() }
    }

    /// Has the thread call `handler` whenever the returned eventfd has been raised.
    pub fn add(&self, handler: impl Fn() + Send + Sync + 'static) -> Result<Arc<Wakeup>> {
        let mut running = lock(&self.running);
        let (shared, _) = match &mut *running {
            Some(started) => started,
            none => none.insert(self.start()?),
        };
        let (wakeup, mut handlers) = (Arc::new(Wakeup::default()), lock(&shared.handlers));
        shared.watch(&wakeup, handlers.len() as u64)?;
        handlers.push((Arc::clone(&wakeup), Arc::new(handler)));
        Ok(wakeup)
    }

    fn start(&self) -> Result<(Arc<Shared>, JoinHandle<()>)> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)
            .map_err(|cause| os_error("make an epoll set for shared interrupts", cause))?;
        let shared =
            Arc::new(Shared { epoll, stop: Wakeup::default(), handlers: Mutex::default() });
        shared.watch(&shared.stop, STOP)?;
        let (theirs, cores) = (Arc::clone(&shared), self.cores);
        let thread = thread::Builder::new().name(THREAD_NAME.into()).spawn(move || {
            // On failure wake-ups are only slower.
            let _ = cores.map(|cores| sched_setaffinity(None, &cores));
            theirs.serve();
        });
        Ok((shared, thread.map_err(Error::Spawn)?))
    }
}

impl Shared {
    /// Edge-triggered, so that the eventfd need never be read.
    fn watch(&self, wakeup: &Wakeup, key: u64) -> Result<()> {
        let flags = EventFlags::IN | EventFlags::ET;
        epoll::add(&self.epoll, wakeup.fd()?, EventData::new_u64(key), flags)
            .map_err(|cause| os_error("watch a shared interrupt", cause))
    }

    fn serve(&self) {
        let mut events = [MaybeUninit::uninit(); super::MAX_VECTORS];
        loop {
            let ready = match epoll::wait(&self.epoll, &mut events, None) {
                Ok((ready, _)) => ready,
                Err(Errno::INTR) => continue,
                Err(cause) => return tracing::warn!("{THREAD_NAME} cannot wait: {cause}"),
            };
            for key in ready.iter().map(|event| event.data.u64()) {
                if key == STOP {
                    return;
                }
                // Cloned, since `add` is called with a lock that the handler takes.
                let handler = Arc::clone(&lock(&self.handlers)[key as usize].1);
                handler();
            }
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some((shared, thread)) = lock(&self.running).take() {
            shared.stop.raise();
            // A panic has been printed already.
            drop(thread.join());
        }
    }
}
