//! Keeping the end of a run short. Each queue takes several commands to destroy, so thousands take
//! many seconds, where resetting the function frees them all at once.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::thread;
use std::time::Duration;

use cxpmd::Device;

use crate::{Failure, Interrupt};

/// How long a run that is over may go on destroying its queues one by one.
const GRACE: Duration = Duration::from_millis(500);
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

/// Whether the run has no more use for its devices.
#[derive(Clone, Default)]
pub struct Ending(Arc<AtomicBool>);

impl Ending {
    pub fn begin(&self) {
        self.0.store(true, Relaxed);
    }

    /// Does the `run`, and aborts the devices if it lasts too long after its end or a signal.
    pub fn bound(
        &self,
        devices: &[Device],
        interrupt: &Interrupt,
        run: impl FnOnce() -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (running, finished) = mpsc::channel::<()>();
        let watch = move || {
            let outlasts = |time| finished.recv_timeout(time) == Err(Timeout);
            while !self.0.load(Relaxed) && !interrupt.requested() && outlasts(LOOK_INTERVAL) {}
            if outlasts(GRACE) {
                devices.iter().for_each(|device| device.abort());
            }
        };
        thread::scope(|scope| {
            let _running = running;
            let watcher = thread::Builder::new().name("cx-ending".into());
            watcher
                .spawn_scoped(scope, watch)
                .map_err(|error| Failure::Run(format!("cannot start a thread: {error}")))?;
            run()
        })
    }
}

#[cfg(test)]
mod tests {
    use cxpmd_prm::Opcode;

    use super::*;

    #[test]
    fn a_run_that_is_over_waits_for_no_slow_command() {
        let devices = [Device::open(&"emu".parse().unwrap()).unwrap()];
        let ending = Ending::default();
        let ran = ending.bound(&devices, &Interrupt::catch().unwrap(), || {
            let pair = devices[0].rdma()?.create_rc(&Default::default(), None)?;
            devices[0].model().unwrap().ignore_command(Opcode::DESTROY_QP);
            ending.begin();
            drop(pair);
            Ok(())
        });
        // A command that had timed out would be reported here.
        let [device] = devices;
        assert!(ran.is_ok() && device.close().is_ok());
    }
}
