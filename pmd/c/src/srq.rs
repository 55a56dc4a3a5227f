//! Receiving messages

use std::ffi::c_int;

use cxpmd::rdma::{Buffer, ReceiveConfig, ReceiveQueue, Refusal};

use crate::arguments::{self, array, field, growable, need};
use crate::error::{Result, call, create, destroy, invalid, status};
use crate::memory::{cxpmd_rdma, cxpmd_sge};
use crate::wait::Kind;
use crate::work::{cxpmd_wc, poll_into};

/// A shared receive queue with its own CQ, for the messages of any number of RC queue pairs and DC
/// targets. Its receives stay posted when one of those fails.
#[cfg_attr(true, repr(C))]
pub struct cxpmd_srq {
    kind: Kind,
    pub(crate) queue: ReceiveQueue,
    /// The queue takes only buffers. There is one for each SGE that can be posted, and it is
    /// redirected to the SGE's bytes, so that posting allocates nothing.
    spare: Vec<Buffer>,
    max_sge: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_srq_config {
    /// How many receives it holds, rounded up to one less than a power of two. The default is
    /// 511.
    depth: u32,
    /// The default is 1.
    max_sge: u32,
    /// Must be 0.
    reserved: u64,
}

growable!(cxpmd_srq_config from 16);

impl Default for cxpmd_srq_config {
    fn default() -> Self {
        let config = ReceiveConfig::default();
        Self { depth: field(config.depth), max_sge: field(config.max_segments), reserved: 0 }
    }
}

/// Makes the buffers of a chain spare again.
#[inline(always)]
fn recycle(chain: Buffer, spare: &mut Vec<Buffer>) {
    let mut rest = Some(chain);
    while let Some(mut buffer) = rest {
        rest = buffer.unchain();
        spare.push(buffer);
    }
}

impl cxpmd_srq {
    /// # Safety
    ///
    /// The SGEs' bytes are the card's until the receive completes or the queue is destroyed.
    #[inline(always)]
    unsafe fn post(&mut self, wr_id: u64, sges: &[cxpmd_sge]) -> Result<()> {
        if sges.len() > self.max_sge {
            return Err(Refusal::TooManySegments.into());
        } else if self.queue.room() == 0 {
            return Err(Refusal::Full.into());
        }
        let first = self.spare.len() - sges.len();
        for (buffer, sge) in self.spare[first..].iter_mut().zip(sges) {
            let (region, offset) = sge.place()?;
            // SAFETY: the caller's promise. A spare buffer's bytes are not used.
            unsafe { buffer.redirect(region, offset, sge.length) }?;
        }
        let join = |tail, mut head: Buffer| {
            head.chain(tail);
            head
        };
        let Some(mut chain) = self.spare.drain(first..).rev().reduce(join) else {
            return invalid("a receive needs an SGE, which may have a length of 0");
        };
        chain.set_tag(wr_id);
        self.queue.post(chain).map_err(|refused| {
            recycle(refused.rejected, &mut self.spare);
            refused.reason.into()
        })
    }
}

/// Fills in the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_srq_config_init(
    config: *mut cxpmd_srq_config,
    size: usize,
) -> c_int {
    // SAFETY: the caller gives room for it.
    status(|| unsafe { arguments::write(config, size, Default::default()) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_srq_create(
    rdma: Option<&cxpmd_rdma>,
    config: *const cxpmd_srq_config,
    size: usize,
) -> Option<Box<cxpmd_srq>> {
    create(|| {
        let rdma = &need(rdma, "rdma")?.0;
        // SAFETY: the caller gives a structure of that size.
        let given = unsafe { arguments::read(config, size, Default::default()) }?;
        arguments::check_reserved(given.reserved)?;
        let (mut config, max_sge) = (ReceiveConfig::default(), given.max_sge as usize);
        (config.depth, config.max_segments) = (given.depth as usize, max_sge);
        let queue = rdma.create_receive_queue(&config)?;
        let spare = rdma.create_buffers(queue.room() * max_sge, 1)?;
        Ok(cxpmd_srq { kind: Kind::SRQ, queue, spare, max_sge })
    })
}

/// Queue pairs and targets that still use it go on filling its receives, until they are destroyed
/// or the memory is deregistered.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_srq_destroy(srq: Option<Box<cxpmd_srq>>) -> c_int {
    destroy(srq)
}

/// Posts one receive, or fails with -EAGAIN if the queue is full. All of its bytes are the card's
/// until it completes, and those past the end of the message may change too. Even for a write with
/// an immediate it needs an SGE in an mr, which may have a length of 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_srq_post(
    srq: Option<&mut cxpmd_srq>,
    wr_id: u64,
    sg_list: *const cxpmd_sge,
    num_sge: usize,
) -> c_int {
    // SAFETY: the caller gives that many SGEs, and lends their bytes.
    status(|| unsafe { need(srq, "srq")?.post(wr_id, array(sg_list, num_sge, "sg_list")?) })
}

/// Stores up to `count` completions of receives, and returns how many. It never waits. Receives
/// may complete in any order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_srq_poll(
    srq: Option<&mut cxpmd_srq>,
    wcs: *mut cxpmd_wc,
    count: usize,
    size: usize,
) -> c_int {
    call(|| {
        let cxpmd_srq { queue, spare, .. } = need(srq, "srq")?;
        let next = || {
            let arrival = queue.poll()?;
            let polled = (cxpmd_wc::of_receive(&arrival), arrival.result);
            recycle(arrival.buffer, spare);
            Some(polled)
        };
        // SAFETY: the caller gives room for that many.
        unsafe { poll_into(wcs, count, size, next) }
    })
}

/// Fails if the queue or the card has failed. Call it when nothing has arrived for a while.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_srq_check(srq: Option<&cxpmd_srq>) -> c_int {
    status(|| Ok(need(srq, "srq")?.queue.check()?))
}
