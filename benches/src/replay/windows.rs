//! Memory windows over parts of the application's memory.

use cxpmd::Device;
use cxpmd::rdma::{Access, Buffer, Registered, WindowCompletion, WindowPool};

use super::Workload;
use super::rdma::{BATCH, TICK};
use crate::Result;

const LEN: usize = 4096;

/// One operation is a window's whole life: its bind, its invalidation, and polling for both.
pub struct Windows {
    device: Device,
    pool: WindowPool,
    memory: Registered<Vec<u8>>,
}

impl Windows {
    pub fn new(device: &Device) -> Result<Self> {
        let rdma = device.rdma()?;
        let (pool, mut memory) =
            (rdma.create_window_pool(BATCH)?, rdma.register(vec![0; BATCH * LEN])?);
        let buffers = memory.buffers(LEN)?;
        let mut windows = Self { device: device.clone(), pool, memory };
        buffers.into_iter().try_for_each(|buffer| windows.lend(buffer))?;
        Ok(windows)
    }

    #[inline(always)]
    fn lend(&mut self, buffer: Buffer) -> Result<()> {
        let window = self.pool.bind(buffer, Access::WRITE).map_err(|it| it.reason)?;
        Ok(self.pool.invalidate(window)?)
    }

    /// The buffer of the oldest window, once both its completions have come.
    #[inline(always)]
    fn take_back(&mut self) -> Result<Buffer> {
        loop {
            if let Some(WindowCompletion { result, buffer, .. }) = self.pool.poll() {
                result?;
                if let Some(buffer) = buffer {
                    return Ok(buffer);
                }
            }
        }
    }
}

impl Workload for Windows {
    fn round_len(&self) -> usize {
        BATCH
    }

    fn prepare(&mut self) -> Result<()> {
        while self.device.model().is_some_and(|model| model.step(TICK)) {}
        Ok(())
    }

    #[inline(always)]
    fn round(&mut self) -> Result<()> {
        for _ in 0..BATCH {
            let buffer = self.take_back()?;
            self.lend(buffer)?;
        }
        Ok(())
    }

    fn verify(&mut self, _total: usize) -> Result<()> {
        self.prepare()?;
        for index in 0..BATCH {
            let buffer = self.take_back()?;
            if self.memory.offset_of(&buffer) != Some(index * LEN) {
                return Err("a window gave back the wrong buffer".into());
            }
        }
        Ok(())
    }
}
