//! RDMA and its memory

use std::ffi::{c_int, c_void};

use cxpmd::rdma::{Access, Rdma, Region, Span};

use crate::arguments::{self, field, flag_if, growable, known_flags, need};
use crate::device::cxpmd_device;
use crate::error::{Failure, Result, create, destroy, invalid, status};

/// A device's RoCEv2, which does the jobs of ibv_context and ibv_pd. Threads may share it. Its
/// addresses are options of the device string, such as "ip=10.0.0.1/24".
pub struct cxpmd_rdma(pub(crate) Rdma);

/// Turns RoCE on, beside Ethernet. It stays on until this handle and all that was made with it
/// are gone.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_rdma_open(device: Option<&cxpmd_device>) -> Option<Box<cxpmd_rdma>> {
    create(|| Ok(cxpmd_rdma(need(device, "device")?.0.rdma()?)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_rdma_close(rdma: Option<Box<cxpmd_rdma>>) -> c_int {
    destroy(rdma)
}

/// What the firmware offers. Atomics are compare-and-swap and fetch-and-add of 64 bits. The other
/// operations, and all those of 32 bits, are masked atomics, which both ends must have.
pub const CXPMD_CAP_DC: u32 = 1 << 0;
pub const CXPMD_CAP_RC_ATOMICS: u32 = 1 << 1;
pub const CXPMD_CAP_DC_ATOMICS: u32 = 1 << 2;
pub const CXPMD_CAP_RC_MASKED_ATOMICS: u32 = 1 << 3;
pub const CXPMD_CAP_DC_MASKED_ATOMICS: u32 = 1 << 4;
/// All memory has CXPMD_ACCESS_RELAXED_ORDERING, since the firmware refuses a key without it.
pub const CXPMD_CAP_ALWAYS_RELAXED: u32 = 1 << 5;

/// Those of DC are 0 without it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_rdma_limits {
    max_message: u64,
    /// CXPMD_CAP_*.
    flags: u32,
    /// Queue pairs, initiators and targets together.
    max_qp: u32,
    max_srq_depth: u32,
    max_srq_sge: u32,
    /// A depth is for no inline data and one SGE. Larger requests lower it.
    rc_max_depth: u32,
    rc_max_inline: u32,
    rc_max_sge: u32,
    dc_max_depth: u32,
    dc_max_inline: u32,
    dc_max_sge: u32,
    max_streams: u32,
    max_errored_streams: u32,
}

growable!(cxpmd_rdma_limits from 56);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_rdma_query(
    rdma: Option<&cxpmd_rdma>,
    limits: *mut cxpmd_rdma_limits,
    size: usize,
) -> c_int {
    status(|| {
        let all = need(rdma, "rdma")?.0.limits();
        let (rc, dc) = (all.rc, all.dci);
        let value = cxpmd_rdma_limits {
            max_message: all.max_message as u64,
            flags: flag_if(all.dc, CXPMD_CAP_DC)
                | flag_if(all.rc_atomics, CXPMD_CAP_RC_ATOMICS)
                | flag_if(all.dc_atomics, CXPMD_CAP_DC_ATOMICS)
                | flag_if(rc.masked_atomics, CXPMD_CAP_RC_MASKED_ATOMICS)
                | flag_if(dc.is_some_and(|dc| dc.masked_atomics), CXPMD_CAP_DC_MASKED_ATOMICS)
                | flag_if(all.requires_relaxed_ordering, CXPMD_CAP_ALWAYS_RELAXED),
            max_qp: field(all.max_qp),
            max_srq_depth: field(all.max_receive_depth),
            max_srq_sge: field(all.max_receive_segments),
            rc_max_depth: field(rc.max_depth),
            rc_max_inline: field(rc.max_inline),
            rc_max_sge: field(rc.max_segments),
            dc_max_depth: dc.map_or(0, |dc| field(dc.max_depth)),
            dc_max_inline: dc.map_or(0, |dc| field(dc.max_inline)),
            dc_max_sge: dc.map_or(0, |dc| field(dc.max_segments)),
            max_streams: dc.map_or(0, |_| field(all.max_streams)),
            max_errored_streams: dc.map_or(0, |_| field(all.max_errored_streams)),
        };
        // SAFETY: the caller gives room for it.
        unsafe { arguments::write(limits, size, value) }
    })
}

/// Access flags. Receives and reads need local writes, and so do remote writes and atomics. Memory
/// without them may be mapped read-only.
pub const CXPMD_ACCESS_LOCAL_WRITE: u32 = 1 << 0;
pub const CXPMD_ACCESS_REMOTE_WRITE: u32 = 1 << 1;
pub const CXPMD_ACCESS_REMOTE_READ: u32 = 1 << 2;
pub const CXPMD_ACCESS_REMOTE_ATOMIC: u32 = 1 << 3;
/// Writes may land in any order, so a write's last byte says nothing of the others. A completion
/// does.
pub const CXPMD_ACCESS_RELAXED_ORDERING: u32 = 1 << 4;

pub(crate) const REMOTE_ACCESS: u32 =
    CXPMD_ACCESS_REMOTE_WRITE | CXPMD_ACCESS_REMOTE_READ | CXPMD_ACCESS_REMOTE_ATOMIC;

pub(crate) fn access_of(flags: u32) -> Result<Access> {
    let rights = [
        (CXPMD_ACCESS_LOCAL_WRITE, Access::NONE),
        (CXPMD_ACCESS_REMOTE_WRITE, Access::WRITE),
        (CXPMD_ACCESS_REMOTE_READ, Access::READ),
        (CXPMD_ACCESS_REMOTE_ATOMIC, Access::ATOMIC),
        (CXPMD_ACCESS_RELAXED_ORDERING, Access::RELAXED_ORDERING),
    ];
    known_flags(flags, rights.iter().map(|(flag, _)| flag).sum(), "access flag")?;
    let given = rights.into_iter().filter(|(flag, _)| flags & flag != 0);
    Ok(given.fold(Access::NONE, |all, (_, right)| all | right))
}

/// Registered memory. Threads may share it.
pub struct cxpmd_mr {
    pub(crate) region: Region,
    start: usize,
    is_writable: bool,
}

/// Pins and registers `len` bytes of any alignment, as ibv_reg_mr() does. Peers name them by their
/// addresses in this process. They must stay mapped until they are deregistered.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_mr_register(
    rdma: Option<&cxpmd_rdma>,
    addr: *mut c_void,
    len: usize,
    access: u32,
) -> Option<Box<cxpmd_mr>> {
    create(|| {
        let (rdma, start, rights) = (&need(rdma, "rdma")?.0, addr.cast::<u8>(), access_of(access)?);
        let is_writable = access & CXPMD_ACCESS_LOCAL_WRITE != 0;
        let region = if is_writable {
            // SAFETY: the caller keeps the bytes mapped, and C has no references to them.
            unsafe { rdma.register_raw_region(start, len, rights) }
        } else if access & (CXPMD_ACCESS_REMOTE_WRITE | CXPMD_ACCESS_REMOTE_ATOMIC) != 0 {
            return invalid("remote writes and atomics need CXPMD_ACCESS_LOCAL_WRITE too");
        } else {
            // SAFETY: as above.
            unsafe { rdma.register_raw_read_only(start, len, rights) }
        };
        Ok(cxpmd_mr { region: region?, start: start.addr(), is_writable })
    })
}

/// Takes the memory from the card and from peers. Requests that still name it fail. The bytes of a
/// posted receive must stay valid all the same, until it completes or its SRQ is destroyed. If this
/// fails the handle is gone, but the card may still have the bytes: keep them until the device closes.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_mr_deregister(mr: Option<Box<cxpmd_mr>>) -> c_int {
    status(|| Ok(mr.map_or(Ok(()), |mr| mr.region.deregister())?))
}

/// The key that peers need, or 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_mr_rkey(mr: Option<&cxpmd_mr>) -> u32 {
    need(mr, "mr").map(|mr| mr.region.remote().key()).inspect_err(|it| it.set_errno()).unwrap_or(0)
}

/// Some bytes of `mr`, which takes the place of an lkey. Its size never changes.
#[repr(C)]
pub struct cxpmd_sge {
    pub(crate) addr: *const c_void,
    pub(crate) length: usize,
    mr: *const cxpmd_mr,
}

impl cxpmd_sge {
    /// Its region, and its offset in that.
    #[inline(always)]
    pub(crate) fn place(&self) -> Result<(&Region, usize)> {
        // SAFETY: only C makes an SGE, and it gives NULL or a handle.
        let mr = need(unsafe { self.mr.as_ref() }, "an SGE's mr")?;
        let offset = self.addr.addr().wrapping_sub(mr.start);
        if offset > mr.region.len() || self.length > mr.region.len() - offset {
            return Err(self.outside(mr));
        }
        Ok((&mr.region, offset))
    }

    /// The card would fail a read into other memory, and so stop the queue.
    #[inline(always)]
    pub(crate) fn check_writable(&self) -> Result<()> {
        // SAFETY: as in `place`.
        match unsafe { self.mr.as_ref() } {
            Some(mr) if !mr.is_writable => {
                invalid("a read needs an mr with CXPMD_ACCESS_LOCAL_WRITE")
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn outside(&self, mr: &cxpmd_mr) -> Failure {
        let (Self { addr, length, .. }, start, len) = (self, mr.start, mr.region.len());
        let why = format_args!(
            "an SGE of {length} bytes at {:p} is outside its mr of {len} at {start:#x}",
            *addr
        );
        Failure::new(libc::EINVAL, why)
    }

    #[inline(always)]
    pub(crate) fn span(&self) -> Result<Span> {
        let (region, offset) = self.place()?;
        Ok(region.span(offset, self.length)?)
    }
}
