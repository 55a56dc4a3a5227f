//! Commands that a worker has the control thread run, without a syscall, a lock or a wait: they
//! are prepared beforehand, and the thread looks at a flag.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use cxpmd_mem::Window;

use super::{Control, Request};
use crate::error::Error;
use crate::firmware::Command;
use crate::sync::pause;

pub(crate) enum DeferredStep {
    Execute(Command),
    Clear(Window),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Idle,
    Running,
    Done,
    /// For good.
    Failed,
}

const IDLE: u8 = 0;
const ASKED: u8 = 1;
const RUNNING: u8 = 2;
const DONE: u8 = 3;
const FAILED: u8 = 4;

/// The control thread's side.
pub(super) struct Sequence {
    steps: Vec<DeferredStep>,
    state: AtomicU8,
    failure: OnceLock<Error>,
}

impl Sequence {
    /// Whether it was asked for; if so it now counts as running.
    pub fn claim(&self) -> bool {
        self.state.compare_exchange(ASKED, RUNNING, AcqRel, Acquire).is_ok()
    }

    /// Goes on from step `from`, and gives the next command with the step after it.
    pub fn advance(&self, from: usize) -> Option<(Command, usize)> {
        for (index, step) in self.steps.iter().enumerate().skip(from) {
            match step {
                DeferredStep::Execute(command) => return Some((command.clone(), index + 1)),
                DeferredStep::Clear(memory) => memory.clear(),
            }
        }
        self.state.store(DONE, Release);
        None
    }

    pub fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.state.store(FAILED, Release);
    }
}

/// The worker's side. Dropping it waits until none of its commands is running.
pub(crate) struct DeferredCommands(Arc<Sequence>);

impl Control {
    pub fn defer(&self, steps: Vec<DeferredStep>) -> DeferredCommands {
        let sequence = Arc::new(Sequence { steps, state: IDLE.into(), failure: OnceLock::new() });
        self.send(Request::Defer(Arc::downgrade(&sequence)));
        DeferredCommands(sequence)
    }
}

impl DeferredCommands {
    pub fn progress(&self) -> Progress {
        match self.0.state.load(Acquire) {
            IDLE => Progress::Idle,
            ASKED | RUNNING => Progress::Running,
            DONE => Progress::Done,
            _ => Progress::Failed,
        }
    }

    /// Asks for a run of one that is idle.
    pub fn start(&mut self) {
        self.0.state.store(ASKED, Release);
    }

    /// Makes one that is done idle again.
    pub fn acknowledge(&mut self) {
        self.0.state.store(IDLE, Release);
    }

    pub fn failure(&self) -> Option<&Error> {
        self.0.failure.get()
    }
}

impl Drop for DeferredCommands {
    fn drop(&mut self) {
        let _ = self.0.state.compare_exchange(ASKED, IDLE, AcqRel, Acquire);
        // Each command has a deadline, and a thread that ends lets go of the script.
        let start = Instant::now();
        while self.0.state.load(Acquire) == RUNNING && Arc::strong_count(&self.0) > 1 {
            pause(start.elapsed());
        }
    }
}
