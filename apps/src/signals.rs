//! Ctrl-C and SIGTERM.

use std::sync::{Arc, OnceLock};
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
pub struct Interrupt(Arc<OnceLock<Instant>>);

impl Interrupt {
    /// Catches SIGINT and SIGTERM from now on.
    pub fn catch() -> Result<Self, Failure> {
        let failure = |error| Failure::Run(format!("cannot catch signals: {error}"));
        let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(failure)?;
        let first = Arc::new(OnceLock::new());
        let interrupt = Self(Arc::clone(&first));
        let watch = move || {
            for signal in &mut signals {
                if first.get_or_init(Instant::now).elapsed() > ECHO {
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
        self.0.get().is_some()
    }
}
