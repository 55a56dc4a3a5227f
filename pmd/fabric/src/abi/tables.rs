//! The tables of functions through which libfabric's inline calls reach a provider.

use std::ffi::c_char;

use super::*;

/// A call that the provider does not offer. It ignores its arguments, which the C calling
/// convention allows, and its error reads the same as an `int` and as a `ssize_t`.
pub type Absent = extern "C" fn() -> isize;
pub type Open<Parent, Attributes, Child> =
    unsafe extern "C" fn(*mut Parent, *mut Attributes, *mut *mut Child, Pointer) -> i32;
pub type Describe<Queue> =
    unsafe extern "C" fn(*mut Queue, i32, Pointer, *mut c_char, usize) -> *const c_char;
pub type Ep = *mut fid_ep;
pub type Iov = *const libc::iovec;
pub type Ioc = *const fi_ioc;
pub type Descs = *mut Pointer;

structures! {
    fi_provider {
        version: u32,
        fi_version: u32,
        context: [usize; 4],
        name: *const c_char,
        getinfo: unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info) -> i32,
        fabric: unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, Pointer) -> i32,
        cleanup: unsafe extern "C" fn(),
    }
    fi_ops {
        size: usize,
        close: unsafe extern "C" fn(*mut fid) -> i32,
        bind: unsafe extern "C" fn(*mut fid, *mut fid, u64) -> i32,
        control: unsafe extern "C" fn(*mut fid, i32, Pointer) -> i32,
        ops_open: Absent,
        tostr: Option<Absent>,
        ops_set: Option<Absent>,
    }
    fi_ops_fabric {
        size: usize,
        domain: Open<fid_fabric, fi_info, fid_domain>,
        passive_ep: Absent,
        eq_open: Open<fid_fabric, fi_eq_attr, fid_eq>,
        wait_open: Absent,
        trywait: unsafe extern "C" fn(*mut fid_fabric, *mut *mut fid, i32) -> i32,
        domain2: Option<Absent>,
    }
    fi_ops_domain {
        size: usize,
        av_open: Open<fid_domain, fi_av_attr, fid_av>,
        cq_open: Open<fid_domain, fi_cq_attr, fid_cq>,
        endpoint: Open<fid_domain, fi_info, fid_ep>,
        scalable_ep: Absent,
        cntr_open: Open<fid_domain, fi_cntr_attr, fid_cntr>,
        poll_open: Absent,
        stx_ctx: Absent,
        srx_ctx: Absent,
        query_atomic: unsafe extern "C" fn(*mut fid_domain, u32, u32, *mut fi_atomic_attr, u64) -> i32,
        query_collective: Absent,
        endpoint2: Option<Absent>,
    }
    fi_ops_mr {
        size: usize,
        reg: unsafe extern "C" fn(*mut fid, Pointer, usize, u64, u64, u64, u64, *mut *mut fid_mr, Pointer) -> i32,
        regv: unsafe extern "C" fn(*mut fid, Iov, usize, u64, u64, u64, u64, *mut *mut fid_mr, Pointer) -> i32,
        regattr: unsafe extern "C" fn(*mut fid, *const fi_mr_attr, u64, *mut *mut fid_mr) -> i32,
    }
    fi_ops_av {
        size: usize,
        insert: unsafe extern "C" fn(*mut fid_av, Pointer, usize, *mut u64, u64, Pointer) -> i32,
        insertsvc: Absent,
        insertsym: Absent,
        remove: unsafe extern "C" fn(*mut fid_av, *mut u64, usize, u64) -> i32,
        lookup: unsafe extern "C" fn(*mut fid_av, u64, Pointer, *mut usize) -> i32,
        straddr: unsafe extern "C" fn(*mut fid_av, Pointer, *mut c_char, *mut usize) -> *const c_char,
        av_set: Absent,
    }
    fi_ops_eq {
        size: usize,
        read: unsafe extern "C" fn(*mut fid_eq, *mut u32, Pointer, usize, u64) -> isize,
        readerr: unsafe extern "C" fn(*mut fid_eq, *mut fi_eq_err_entry, u64) -> isize,
        write: Absent,
        sread: unsafe extern "C" fn(*mut fid_eq, *mut u32, Pointer, usize, i32, u64) -> isize,
        strerror: Describe<fid_eq>,
    }
    fi_ops_cq {
        size: usize,
        read: unsafe extern "C" fn(*mut fid_cq, Pointer, usize) -> isize,
        readfrom: unsafe extern "C" fn(*mut fid_cq, Pointer, usize, *mut u64) -> isize,
        readerr: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_err_entry, u64) -> isize,
        sread: unsafe extern "C" fn(*mut fid_cq, Pointer, usize, Pointer, i32) -> isize,
        sreadfrom: unsafe extern "C" fn(*mut fid_cq, Pointer, usize, *mut u64, Pointer, i32) -> isize,
        signal: unsafe extern "C" fn(*mut fid_cq) -> i32,
        strerror: Describe<fid_cq>,
    }
    fi_ops_cntr {
        size: usize,
        read: unsafe extern "C" fn(*mut fid_cntr) -> u64,
        readerr: unsafe extern "C" fn(*mut fid_cntr) -> u64,
        add: unsafe extern "C" fn(*mut fid_cntr, u64) -> i32,
        set: unsafe extern "C" fn(*mut fid_cntr, u64) -> i32,
        wait: unsafe extern "C" fn(*mut fid_cntr, u64, i32) -> i32,
        adderr: unsafe extern "C" fn(*mut fid_cntr, u64) -> i32,
        seterr: unsafe extern "C" fn(*mut fid_cntr, u64) -> i32,
    }
    fi_ops_ep {
        size: usize,
        cancel: unsafe extern "C" fn(*mut fid, Pointer) -> isize,
        getopt: unsafe extern "C" fn(*mut fid, i32, i32, Pointer, *mut usize) -> i32,
        setopt: unsafe extern "C" fn(*mut fid, i32, i32, Pointer, usize) -> i32,
        tx_ctx: Absent,
        rx_ctx: Absent,
        rx_size_left: Absent,
        tx_size_left: Absent,
    }
    fi_ops_cm {
        size: usize,
        setname: Absent,
        getname: unsafe extern "C" fn(*mut fid, Pointer, *mut usize) -> i32,
        getpeer: Absent,
        connect: Absent,
        listen: Absent,
        accept: Absent,
        reject: Absent,
        shutdown: Absent,
        join: Absent,
    }
    fi_ops_msg {
        size: usize,
        recv: unsafe extern "C" fn(Ep, Pointer, usize, Pointer, u64, Pointer) -> isize,
        recvv: unsafe extern "C" fn(Ep, Iov, Descs, usize, u64, Pointer) -> isize,
        recvmsg: unsafe extern "C" fn(Ep, *const fi_msg, u64) -> isize,
        send: unsafe extern "C" fn(Ep, Pointer, usize, Pointer, u64, Pointer) -> isize,
        sendv: unsafe extern "C" fn(Ep, Iov, Descs, usize, u64, Pointer) -> isize,
        sendmsg: unsafe extern "C" fn(Ep, *const fi_msg, u64) -> isize,
        inject: unsafe extern "C" fn(Ep, Pointer, usize, u64) -> isize,
        senddata: unsafe extern "C" fn(Ep, Pointer, usize, Pointer, u64, u64, Pointer) -> isize,
        injectdata: unsafe extern "C" fn(Ep, Pointer, usize, u64, u64) -> isize,
    }
    fi_ops_tagged {
        size: usize,
        recv: unsafe extern "C" fn(Ep, Pointer, usize, Pointer, u64, u64, u64, Pointer) -> isize,
        recvv: unsafe extern "C" fn(Ep, Iov, Descs, usize, u64, u64, u64, Pointer) -> isize,
        recvmsg: unsafe extern "C" fn(Ep, *const fi_msg_tagged, u64) -> isize,
        send: unsafe extern "C" fn(Ep, Pointer, usize, Pointer, u64, u64, Pointer) -> isize,
        sendv: unsafe extern "C" fn(Ep, Iov, Descs, usize, u64, u64, Pointer) -> isize,
        sendmsg: unsafe extern "C" fn(Ep, *const fi_msg_tagged, u64) -> isize,
        inject: unsafe extern "C" fn(Ep, Pointer, usize, u64, u64) -> isize,
        senddata: unsafe extern "C" fn(Ep, Pointer, usize, Pointer, u64, u64, u64, Pointer) -> isize,
        injectdata: unsafe extern "C" fn(Ep, Pointer, usize, u64, u64, u64) -> isize,
    }
    fi_ops_rma {
        size: usize,
        read: unsafe extern "C" fn(Ep, Pointer, usize, Pointer, u64, u64, u64, Pointer) -> isize,
        readv: unsafe extern "C" fn(Ep, Iov, Descs, usize, u64, u64, u64, Pointer) -> isize,
        readmsg: unsafe extern "C" fn(Ep, *const fi_msg_rma, u64) -> isize,
        write: unsafe extern "C" fn(Ep, Pointer, usize, Pointer, u64, u64, u64, Pointer) -> isize,
        writev: unsafe extern "C" fn(Ep, Iov, Descs, usize, u64, u64, u64, Pointer) -> isize,
        writemsg: unsafe extern "C" fn(Ep, *const fi_msg_rma, u64) -> isize,
        inject: unsafe extern "C" fn(Ep, Pointer, usize, u64, u64, u64) -> isize,
        writedata: unsafe extern "C" fn(Ep, Pointer, usize, Pointer, u64, u64, u64, u64, Pointer) -> isize,
        injectdata: unsafe extern "C" fn(Ep, Pointer, usize, u64, u64, u64, u64) -> isize,
    }
    fi_ops_atomic {
        size: usize,
        write: unsafe extern "C" fn(Ep, Pointer, usize, Pointer, u64, u64, u64, u32, u32, Pointer) -> isize,
        writev: unsafe extern "C" fn(Ep, Ioc, Descs, usize, u64, u64, u64, u32, u32, Pointer) -> isize,
        writemsg: unsafe extern "C" fn(Ep, *const fi_msg_atomic, u64) -> isize,
        inject: unsafe extern "C" fn(Ep, Pointer, usize, u64, u64, u64, u32, u32) -> isize,
        readwrite: unsafe extern "C" fn(Ep, Pointer, usize, Pointer, Pointer, Pointer, u64, u64, u64, u32, u32, Pointer) -> isize,
        readwritev: unsafe extern "C" fn(Ep, Ioc, Descs, usize, Ioc, Descs, usize, u64, u64, u64, u32, u32, Pointer) -> isize,
        readwritemsg: unsafe extern "C" fn(Ep, *const fi_msg_atomic, Ioc, Descs, usize, u64) -> isize,
        compwrite: unsafe extern "C" fn(Ep, Pointer, usize, Pointer, Pointer, Pointer, Pointer, Pointer, u64, u64, u64, u32, u32, Pointer) -> isize,
        compwritev: unsafe extern "C" fn(Ep, Ioc, Descs, usize, Ioc, Descs, usize, Ioc, Descs, usize, u64, u64, u64, u32, u32, Pointer) -> isize,
        compwritemsg: unsafe extern "C" fn(Ep, *const fi_msg_atomic, Ioc, Descs, usize, Ioc, Descs, usize, u64) -> isize,
        writevalid: unsafe extern "C" fn(Ep, u32, u32, *mut usize) -> i32,
        readwritevalid: unsafe extern "C" fn(Ep, u32, u32, *mut usize) -> i32,
        compwritevalid: unsafe extern "C" fn(Ep, u32, u32, *mut usize) -> i32,
    }
    fi_ops_collective {
        size: usize,
        barrier: Absent,
        broadcast: Absent,
        alltoall: Absent,
        allreduce: Absent,
        allgather: Absent,
        reduce_scatter: Absent,
        reduce: Absent,
        scatter: Absent,
        gather: Absent,
        msg: Absent,
        barrier2: Absent,
    }
}
