//! Bounds the time that teardown takes. Each QP takes several firmware commands to destroy, so
//! thousands take many seconds, whereas resetting the function frees them all at once.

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
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// A flag that says that the traffic is over and teardown has begun.
#[derive(Clone, Default)]
pub struct Teardown(Arc<AtomicBool>);

impl Teardown {
    pub fn begin(&self) {
        self.0.store(true, Relaxed);
    }

    /// Calls `run`, and aborts the devices if it has not returned [`GRACE`] after teardown began or
    /// a signal came.
    pub fn abort_if_slow(
        &self,
        devices: &[Device],
        interrupt: &Interrupt,
        run: impl FnOnce() -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (running, finished) = mpsc::channel::<()>();
        let guard = move || {
            let outlasts = |time| finished.recv_timeout(time) == Err(Timeout);
            while !self.0.load(Relaxed) && !interrupt.requested() && outlasts(CHECK_INTERVAL) {}
            if outlasts(GRACE) {
                devices.iter().for_each(|device| device.abort());
            }
        };
        thread::scope(|scope| {
            let _running = running;
            let watcher = thread::Builder::new().name("cx-ending".into());
            watcher
                .spawn_scoped(scope, guard)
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
        let teardown = Teardown::default();
        let ran = teardown.abort_if_slow(&devices, &Interrupt::catch().unwrap(), || {
            let pair = devices[0].rdma()?.create_rc(&Default::default(), None)?;
            devices[0].model().unwrap().ignore_command(Opcode::DESTROY_QP);
            teardown.begin();
            drop(pair);
            Ok(())
        });
        // A command that had timed out would be reported here.
        let [device] = devices;
        assert!(ran.is_ok() && device.close().is_ok());
    }
}
