//! Ctrl-C and SIGTERM.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::Failure;

/// Signals this close together are one request: `timeout` signals its child and then the group.
const ECHO: Duration = Duration::from_millis(100);

/// Whether the user has asked the program to stop. A second request ends it at once.
#[derive(Clone, Debug)]
pub struct Interrupt(Arc<Mutex<Option<(Instant, i32)>>>);

impl Interrupt {
    /// Catches SIGINT and SIGTERM from now on.
    pub fn catch() -> Result<Self, Failure> {
        static CAUGHT: OnceLock<Result<Interrupt, Failure>> = OnceLock::new();
        CAUGHT.get_or_init(Self::start_watching).clone()
    }

    fn start_watching() -> Result<Self, Failure> {
        let failure = |error| Failure::Run(format!("cannot catch signals: {error}"));
        let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(failure)?;
        let interrupt = Self(Arc::default());
        let theirs = interrupt.clone();
        let watch = move || {
            for signal in &mut signals {
                if theirs.first().get_or_insert((Instant::now(), signal)).0.elapsed() > ECHO {
                    // It fails only for a signal that it does not know.
                    let _ = emulate_default_handler(signal);
                }
            }
        };
        thread::Builder::new().name("cx-signals".into()).spawn(watch).map_err(failure)?;
        Ok(interrupt)
    }

    /// Whether a signal has come.
    pub fn requested(&self) -> bool {
        self.first().is_some()
    }

    /// Forgets a Ctrl-C that has done its work by ending one command. SIGTERM stands.
    pub fn dismiss_ctrl_c(&self) {
        self.first().take_if(|(_, signal)| *signal == SIGINT);
    }

    fn first(&self) -> MutexGuard<'_, Option<(Instant, i32)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
