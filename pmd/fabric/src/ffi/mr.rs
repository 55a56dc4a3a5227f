//! `fi_mr_reg` and its variants. They take no domain lock, so any thread may call them.

use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Arc;

use super::{Domain, Object, basic_ops, buffer, status};
use crate::abi::*;
use crate::error::refuse;

const ACCESS: u64 = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;

struct Mr {
    domain: Arc<Domain>,
    desc: usize,
}

impl Object for Mr {
    type C = fid_mr;
    const CLASS: usize = FI_CLASS_MR;
}

impl Drop for Mr {
    fn drop(&mut self) {
        self.domain.regions.remove(self.desc);
    }
}

static FID_OPS: fi_ops = basic_ops::<Mr>();
pub static OPS: fi_ops_mr = fi_ops_mr { size: size_of::<fi_ops_mr>(), reg, regv, regattr };

unsafe extern "C" fn reg(
    domain: *mut fid,
    iov_base: Pointer,
    iov_len: usize,
    access: u64,
    offset: u64,
    key: u64,
    flags: u64,
    out: *mut *mut fid_mr,
    context: Pointer,
) -> i32 {
    let iov = libc::iovec { iov_base, iov_len };
    // SAFETY: the contract.
    unsafe { regv(domain, &iov, 1, access, offset, key, flags, out, context) }
}

unsafe extern "C" fn regv(
    domain: *mut fid,
    iov: Iov,
    iov_count: usize,
    access: u64,
    offset: u64,
    _requested_key: u64,
    flags: u64,
    out: *mut *mut fid_mr,
    context: Pointer,
) -> i32 {
    status(|| {
        if flags != 0 {
            return refuse(FI_EBADFLAGS, format_args!("an MR takes no flags, and has {flags:#x}"));
        } else if offset != 0 {
            return refuse(FI_EINVAL, "an MR's offset must be 0");
        }
        // SAFETY: by the contract, the memory stays mapped until the MR is closed.
        let (domain, (memory, _)) =
            unsafe { (<Arc<Domain>>::at(domain), buffer(iov, null_mut(), iov_count)?) };
        let (desc, key) = domain.regions.insert(memory, access & ACCESS)?;
        let c =
            fid_mr { fid: Mr::fid(context, &FID_OPS), mem_desc: without_provenance_mut(desc), key };
        // SAFETY: the contract.
        unsafe { Mr { domain: Arc::clone(domain), desc }.publish(c, out) };
        Ok(())
    })
}

unsafe extern "C" fn regattr(
    domain: *mut fid,
    attr: *const fi_mr_attr,
    flags: u64,
    out: *mut *mut fid_mr,
) -> i32 {
    // SAFETY: the contract. `iface` is not read, since it counts only with `FI_HMEM`.
    unsafe {
        if (*attr).auth_key_size != 0 {
            return status(|| refuse(FI_EINVAL, "an MR can have no authorization key"));
        }
        let (iov, count, access) = ((*attr).mr_iov, (*attr).iov_count, (*attr).access);
        regv(domain, iov, count, access, (*attr).offset, 0, flags, out, (*attr).context)
    }
}
