//! Stopping a function, from whatever stage it reached.

use std::mem;
use std::time::{Duration, Instant};

use cxpmd_prm::{
    Opcode, TeardownProfile, dealloc_uar_in, destroy_eq_in, disable_hca_in, teardown_hca_in,
};

use super::{Command, Firmware, Stage};
use crate::error::{Error, Result};
use crate::sync::pause;

/// How long the firmware may go on returning no pages. Real cards state the same limit.
const RECLAIM_TIMEOUT: Duration = Duration::from_secs(5);

impl Firmware {
    /// Stops the function: by commands if the firmware still answers, and otherwise by turning bus
    /// mastering off and resetting it. Its memory is freed once it is known to have stopped, and
    /// leaked otherwise.
    pub fn shut_down(&mut self) -> Result<()> {
        let Some(queue) = &self.queue else {
            return Ok(self.device.set_bus_master(false)?);
        };
        let listening = !queue.has_timed_out && self.check_alive().is_ok();
        let orderly = listening.then(|| self.undo_start());
        let quiet = self.device.set_bus_master(false);
        let clean = matches!(orderly, Some(Ok(()))) && quiet.is_ok() && !self.has_orphans;
        let reset = (!clean).then(|| self.device.reset());

        let memory = (self.queue.take(), mem::take(&mut self.kept), self.take_pages());
        if quiet.is_err() && !matches!(reset, Some(Ok(()))) {
            tracing::warn!("{} cannot be stopped: leaking its memory", self.device.info().name);
            mem::forget(memory);
        }
        orderly.transpose()?;
        reset.transpose()?;
        Ok(())
    }

    fn undo_start(&mut self) -> Result<()> {
        if let Some(events) = self.events.take() {
            let destroy = Command::new(Opcode::DESTROY_EQ, destroy_eq_in::BYTES);
            self.execute(destroy.with(destroy_eq_in::EQ_NUMBER, events.number()))?;
        }
        if let Some(uar) = self.uar.take() {
            let free = Command::new(Opcode::DEALLOC_UAR, dealloc_uar_in::BYTES);
            self.execute(free.with(dealloc_uar_in::UAR, uar))?;
        }
        if self.stage >= Stage::Initialised {
            let teardown = Command::new(Opcode::TEARDOWN_HCA, teardown_hca_in::BYTES);
            self.execute(teardown.with(teardown_hca_in::PROFILE, TeardownProfile::GRACEFUL_CLOSE))?;
        }
        self.reclaim_all_pages()?;
        if mem::replace(&mut self.stage, Stage::Reset) >= Stage::Enabled {
            self.execute(Command::new(Opcode::DISABLE_HCA, disable_hca_in::BYTES))?;
        }
        Ok(())
    }

    fn reclaim_all_pages(&mut self) -> Result<()> {
        let mut progress = Instant::now();
        while let Some(request) = self.pages.outstanding() {
            if self.transfer_pages(request)? > 0 {
                progress = Instant::now();
            } else if progress.elapsed() > RECLAIM_TIMEOUT {
                let what = "getting the pages back from the firmware";
                return Err(Error::TimedOut { what, limit: RECLAIM_TIMEOUT });
            } else {
                pause(progress.elapsed());
            }
        }
        Ok(())
    }
}

/// A panic on the control thread must not free memory under a running card.
impl Drop for Firmware {
    fn drop(&mut self) {
        if self.queue.is_some()
            && let Err(error) = self.shut_down()
        {
            tracing::warn!("{error}");
        }
    }
}
