//! Requests to stop: SIGINT (Ctrl-C), SIGTERM, SIGHUP, and the kernel's for a function.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

use cxpmd::{Event, Nic};
use cxpmd_emu::files::stop;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::Failure;

/// Signals this close together are one request: `timeout` signals its child and then the group.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(100);

/// Whether the kernel has asked for a function back. It is kept apart from the signals, so that a
/// SIGTERM that follows is still the first.
static MUST_RELEASE: AtomicBool = AtomicBool::new(false);

/// Whether the user has asked the program to stop. A second SIGINT or SIGTERM ends it at once.
///
/// Every loop of a program must poll [`Interrupt::requested`], and then shut down as usual.
/// [`Output`](crate::Output), notices and the types of [`files`](crate::files) poll it themselves:
/// a read, or a wait for a FIFO's other end, fails at once, and a write fails once a pipe has
/// accepted nothing for a second, or has not accepted everything after two. Any other call that can
/// block for long goes through [`Interrupt::unless_requested`].
#[derive(Clone, Debug)]
pub struct Interrupt(Arc<Mutex<Option<(Instant, i32)>>>);

impl Interrupt {
    /// Catches the signals from now on, but leaves SIGHUP ignored under `nohup`. Every call gives
    /// the same state, and [`run_program`](crate::run_program) makes the first.
    pub fn catch() -> Result<Self, Failure> {
        static CAUGHT: OnceLock<Result<Interrupt, Failure>> = OnceLock::new();
        CAUGHT.get_or_init(Self::start_watching).clone()
    }

    fn start_watching() -> Result<Self, Failure> {
        let failure = |error| Failure::Run(format!("cannot catch signals: {error}"));
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        let mut signals =
            Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup)).map_err(failure)?;
        let interrupt = Self(Arc::default());
        let theirs = interrupt.clone();
        let watch = move || {
            for signal in &mut signals {
                // A terminal that closes sends SIGHUP twice, from the shell and from the kernel.
                if theirs.note(signal).elapsed() > DUPLICATE_WINDOW && signal != SIGHUP {
                    // It fails only for a signal that it does not know.
                    let _ = emulate_default_handler(signal);
                }
            }
        };
        thread::Builder::new().name("cx-signals".into()).spawn(watch).map_err(failure)?;
        Ok(interrupt)
    }

    /// Records a signal, and gives the time of the first.
    fn note(&self, signal: i32) -> Instant {
        let mut first = self.first();
        let (time, strongest) = first.get_or_insert((Instant::now(), signal));
        if signal != SIGINT {
            *strongest = signal;
        }
        stop::request();
        *time
    }

    /// Stops the program as SIGTERM does, when the kernel asks for this function back.
    pub(crate) fn watch(&self, device: &Nic) -> Result<(), Failure> {
        let (events, interrupt) = (device.events(), self.clone());
        let has_come = device.is_release_requested();
        // The events end when the device is closed.
        let watch = move || {
            if has_come || events.iter().any(|event| event == Event::ReleaseRequested) {
                let _no_dismissal = interrupt.first();
                MUST_RELEASE.store(true, SeqCst);
                stop::request();
            }
        };
        let watcher = thread::Builder::new().name("cx-release".into()).spawn(watch);
        watcher.map(drop).map_err(|error| Failure::Run(format!("cannot start a thread: {error}")))
    }

    /// Whether a signal, or the kernel's request, has come.
    pub fn requested(&self) -> bool {
        self.first().is_some() || MUST_RELEASE.load(SeqCst)
    }

    /// Fails with "interrupted" if a signal has come.
    pub fn check() -> Result<(), Failure> {
        stop::check().map_err(|why| Failure::Run(why.to_string()))
    }

    /// Does `work` on a thread of its own, which is abandoned if a signal comes first.
    pub fn unless_requested<T: Send + 'static>(
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (done, outcome) = mpsc::channel();
        thread::Builder::new().spawn(move || done.send(work()).ok())?;
        loop {
            match outcome.recv_timeout(stop::CHECK_PERIOD) {
                Err(mpsc::RecvTimeoutError::Timeout) => stop::check()?,
                outcome => return outcome.map_err(io::Error::other)?,
            }
        }
    }

    /// Acts as SIGINT does, for a Ctrl-C that a line editor has read as a key.
    pub(crate) fn press_ctrl_c(&self) {
        self.note(SIGINT);
    }

    /// Clears a Ctrl-C that only interrupted one shell command. SIGTERM and SIGHUP stay pending.
    pub fn dismiss_ctrl_c(&self) {
        let mut first = self.first();
        if first.take_if(|(_, signal)| *signal == SIGINT).is_some() && !MUST_RELEASE.load(SeqCst) {
            stop::withdraw();
        }
    }

    /// Whether a request has come that [`Self::dismiss_ctrl_c`] does not clear.
    pub(crate) fn is_final(&self) -> bool {
        self.first().is_some_and(|(_, signal)| signal != SIGINT) || MUST_RELEASE.load(SeqCst)
    }

    fn first(&self) -> MutexGuard<'_, Option<(Instant, i32)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
