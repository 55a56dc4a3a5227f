//! The files, pipes and standard streams of the model's wires and of the programs.
//!
//! An [`OutputFile`] is locked against other runs, and is left as it was until its run starts.
//! Every wait for the other end of a pipe ends once the program is asked to [`stop`].

mod input;
mod lock;
mod output;
mod pending;
mod sink;
pub mod stop;

use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub use self::input::{InputFile, InputLock};
pub(crate) use self::lock::Lock;
pub use self::output::OutputFile;
pub(crate) use self::output::is_stdout;
pub(crate) use self::pending::Deferral;
pub use self::pending::PendingOutputs;
pub use self::sink::Sink;

/// Waits for at most [`stop::CHECK_PERIOD`], and says whether `file` is ready or has failed.
fn poll_briefly(file: impl AsFd, events: PollFlags) -> bool {
    let limit = Timespec { tv_sec: 0, tv_nsec: stop::CHECK_PERIOD.subsec_nanos().into() };
    poll(&mut [PollFd::new(&file, events)], Some(&limit)) == Ok(1)
}
