//! Masked atomics through the public API, on one function that talks to itself.

use cxpmd::Device;
use cxpmd::rdma::{Access, AddressHandle, AtomicOp, Dci, DciConfig, Dct, Region, Request};

use super::Workload;
use super::rdma::{BATCH, targets, wait};
use crate::Result;

/// 64-bit swaps by DC, which are the longest atomic WQEs, [`BATCH`] to a doorbell. Each swaps in
/// its own number, so it must fetch that of the one before.
pub struct DcSwaps {
    device: Device,
    initiator: Dci,
    address: AddressHandle,
    word: Region,
    posted: u64,
    _target: Dct,
}

impl DcSwaps {
    pub fn new(device: &Device) -> Result<Self> {
        let rdma = device.rdma()?;
        let (initiator, (_target, address)) =
            (rdma.create_dci(&DciConfig::default())?, targets(&rdma, 1)?.remove(0));
        let word = rdma.create_region(size_of::<u64>(), Access::ATOMIC)?;
        let mut swaps =
            Self { device: device.clone(), initiator, address, word, posted: 0, _target };
        swaps.post()?;
        Ok(swaps)
    }

    #[inline(always)]
    fn post(&mut self) -> Result<()> {
        let at = self.word.remote();
        for number in (self.posted + 1..).take(BATCH) {
            let swap = Request::fetch_and_op(at, AtomicOp::Swap, number);
            self.initiator.enqueue(&self.address, swap).map_err(|it| it.reason)?;
        }
        self.posted += BATCH as u64;
        self.initiator.ring_doorbell();
        Ok(())
    }
}

impl Workload for DcSwaps {
    fn round_len(&self) -> usize {
        BATCH
    }

    fn prepare(&mut self) -> Result<()> {
        wait(&self.device, || Ok(self.word.load(0)? == self.posted))
    }

    #[inline(always)]
    fn round(&mut self) -> Result<()> {
        let mut due = self.posted - BATCH as u64;
        while due < self.posted {
            let Some(completion) = self.initiator.poll() else { continue };
            if completion.previous != Some(due) {
                completion.result?;
                return Err("a swap fetched the wrong value".into());
            }
            due += 1;
        }
        self.post()
    }

    fn verify(&mut self, _total: usize) -> Result<()> {
        self.prepare()
    }
}
