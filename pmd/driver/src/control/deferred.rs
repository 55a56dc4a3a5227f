//! Firmware commands that a worker can start without a syscall, a lock or a wait. They are built in
//! advance; the worker sets a flag, and the control thread polls it and runs them.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use cxpmd_mem::Window;

use super::{Control, Request};
use crate::error::Error;
use crate::firmware::Command;
use crate::sync::pause;
use crate::wait::Wakeup;

pub(crate) enum DeferredStep {
    Execute(Command),
    Clear(Window),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Idle,
    Running,
    Done,
    /// A step failed. The commands cannot be started again.
    Failed,
}

const IDLE: u8 = 0;
const ASKED: u8 = 1;
const RUNNING: u8 = 2;
const DONE: u8 = 3;
const FAILED: u8 = 4;

/// What the worker and the control thread share.
pub(super) struct Sequence {
    steps: Vec<DeferredStep>,
    state: AtomicU8,
    failure: OnceLock<Error>,
    /// Raised when it is done or has failed, since the worker may be asleep.
    wakeup: Arc<Wakeup>,
}

impl Sequence {
    /// Marks it as running if the worker has asked for that, and returns whether it has.
    pub fn claim(&self) -> bool {
        self.state.compare_exchange(ASKED, RUNNING, AcqRel, Acquire).is_ok()
    }

    /// Carries out the steps from `from` up to the next command, and returns that command and the
    /// index after it. `None` when it is done.
    pub fn advance(&self, from: usize) -> Option<(Command, usize)> {
        for (index, step) in self.steps.iter().enumerate().skip(from) {
            match step {
                DeferredStep::Execute(command) => return Some((command.clone(), index + 1)),
                DeferredStep::Clear(memory) => memory.clear(),
            }
        }
        self.state.store(DONE, Release);
        self.wakeup.raise();
        None
    }

    pub fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.state.store(FAILED, Release);
        self.wakeup.raise();
    }
}

/// The worker's handle. Dropping it waits until none of its commands is running.
pub(crate) struct DeferredCommands(Arc<Sequence>);

impl Control {
    pub fn defer(&self, steps: Vec<DeferredStep>, wakeup: &Arc<Wakeup>) -> DeferredCommands {
        let (failure, wakeup) = (OnceLock::new(), Arc::clone(wakeup));
        let sequence = Arc::new(Sequence { steps, state: IDLE.into(), failure, wakeup });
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

    /// Asks the control thread to run them. They must be idle.
    pub fn start(&mut self) {
        self.0.state.store(ASKED, Release);
    }

    /// Goes from done back to idle.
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
        // This ends: each command has a deadline, and a control thread that exits drops its
        // reference.
        let start = Instant::now();
        while self.0.state.load(Acquire) == RUNNING && Arc::strong_count(&self.0) > 1 {
            pause(start.elapsed());
        }
    }
}
