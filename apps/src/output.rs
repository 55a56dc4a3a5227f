//! Where a program's results go.

use std::fmt;
use std::io::{self, Write};
use std::process;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use cxpmd_emu::files::Sink;

use crate::{Failure, Interrupt};

static STDOUT: LazyLock<Mutex<Sink>> = LazyLock::new(|| Sink::inherited(io::stdout()).into());
static STDERR: LazyLock<Mutex<Sink>> = LazyLock::new(|| Sink::inherited(io::stderr()).into());

/// The first error of each stream, whichever thread met it.
static STDOUT_ERROR: OnceLock<io::Error> = OnceLock::new();
static STDERR_ERROR: OnceLock<io::Error> = OnceLock::new();

/// A standard stream. Unlike [`io::stdout`], it gives up on a full pipe after a signal.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

impl Write for Stream {
    /// Writes all of `bytes`, so that no other thread's text lands inside them.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sink = match self {
            Self::Stdout => &STDOUT,
            Self::Stderr => &STDERR,
        };
        sink.lock().unwrap_or_else(PoisonError::into_inner).write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A stream for results. `write!` to it returns nothing, so an output error cannot interrupt the
/// work; [`Output::finish`] reports it. A write to a full pipe blocks, but gives up soon after a
/// signal; see [`Interrupt`].
pub struct Output {
    is_stdout: bool,
}

impl Output {
    /// Standard output.
    pub fn stdout() -> Self {
        Self { is_stdout: true }
    }

    /// Standard error, for when standard output carries data.
    pub fn stderr() -> Self {
        Self { is_stdout: false }
    }

    /// What `write!` and `writeln!` call. The text goes out whole, so no notice can split it.
    pub fn write_fmt(&mut self, text: fmt::Arguments<'_>) {
        if !self.is_closed() {
            self.note(self.stream().write_all(text.to_string().as_bytes()));
        }
    }

    /// The same stream, for a writer that reports its own errors.
    pub(crate) fn stream(&self) -> Stream {
        if self.is_stdout { Stream::Stdout } else { Stream::Stderr }
    }

    /// Whether it is standard output.
    pub fn is_stdout(&self) -> bool {
        self.is_stdout
    }

    /// Whether a write has failed, after which all further output is dropped.
    pub fn is_closed(&self) -> bool {
        self.error().get().is_some()
    }

    /// Fails if results were lost, as to a full disk or a closed pipe.
    pub fn finish(self) -> Result<(), Failure> {
        let Some(error) = self.error().get() else { return Ok(()) };
        let name = if self.is_stdout { "output" } else { "error" };
        Err(Failure::Run(format!("cannot write to standard {name}: {error}")))
    }

    fn note(&self, written: io::Result<()>) {
        if let Err(error) = written {
            self.error().get_or_init(|| error);
        }
    }

    fn error(&self) -> &'static OnceLock<io::Error> {
        if self.is_stdout { &STDOUT_ERROR } else { &STDERR_ERROR }
    }
}

/// Prints the help, version or usage error that clap returned, and exits. `clap::Error::exit` would
/// report success for help that could not be written.
pub(crate) fn exit_with(program: &str, outcome: clap::Error) -> ! {
    let out = if outcome.use_stderr() { Output::stderr() } else { Output::stdout() };
    let status = outcome.exit_code();
    out.note(Interrupt::unless_requested(move || {
        outcome.print().and_then(|()| io::stdout().flush())
    }));
    if let Err(failure) = Output::stdout().finish() {
        writeln!(Output::stderr(), "{program}: {failure}");
        process::exit(1);
    }
    process::exit(status)
}
