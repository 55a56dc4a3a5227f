//! An application of the libfabric provider, without libfabric. Like libfabric's inline wrappers,
//! it calls through the provider's tables of functions.
//!
//! `SAFETY` comments say *open* for this: an object stays open while its owner here lives, each
//! table has the call, and [`Words`] outlive any operation.

use std::cell::Cell;
use std::mem::zeroed;
use std::ptr::{null, null_mut, without_provenance_mut};
use std::rc::Rc;
use std::sync::Arc;

use cxpmd::Device;
use cxpmd_fi::abi::*;
use cxpmd_fi::{Card, name};

use crate::Result;

/// An endpoint's address.
pub type Name = [u8; name::BYTES];
/// Memory that the provider or a stepped model may use after a call has returned.
pub type Words = &'static [Cell<u64>];

/// `len` words that are never freed.
pub fn words(len: usize) -> Words {
    vec![Cell::new(0); len].leak()
}

#[inline(always)]
fn start_of(words: Words) -> Pointer {
    words.as_ptr().cast_mut().cast()
}

#[inline(always)]
fn check(call: &'static str, status: isize) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(failure(call, status)) }
}

#[cold]
fn failure(call: &str, status: isize) -> Box<dyn std::error::Error> {
    format!("{call} returned {status}").into()
}

/// An object that is closed when it is dropped. `T` starts with a `fid`.
struct Open<T>(*mut T);

impl<T> Open<T> {
    fn by(call: &'static str, open: impl FnOnce(*mut *mut T) -> i32) -> Result<Self> {
        let mut object = null_mut();
        check(call, open(&raw mut object) as isize).map(|()| Self(object))
    }

    fn fid(&self) -> *mut fid {
        self.0.cast()
    }
}

impl<T> Drop for Open<T> {
    fn drop(&mut self) {
        // SAFETY: open, and this is its last use.
        unsafe { ((*(*self.fid()).ops).close)(self.fid()) };
    }
}

/// A domain on a given device. Its fields close in order.
pub struct Domain {
    domain: Open<fid_domain>,
    _fabric: Open<fid_fabric>,
    /// From `fi_getinfo`. Only libfabric can free it.
    info: *mut fi_info,
    _card: Arc<Card>,
}

impl Domain {
    /// Asks for the capabilities `caps` and an `FI_THREAD_*`.
    pub fn open(device: &Device, caps: u64, threading: u32) -> Result<Rc<Self>> {
        let (_card, provider) = (cxpmd_fi::use_device(device.clone())?, cxpmd_fi::fi_prov_ini());
        let mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
        let (api, mut info) = (version(1, 18), null_mut());
        // SAFETY: hints of all zeros ask for nothing, and each call gets what the last one made.
        unsafe {
            let mut attributes = fi_domain_attr { threading, mr_mode, ..zeroed() };
            let hints = fi_info { caps, domain_attr: &raw mut attributes, ..zeroed() };
            let status = ((*provider).getinfo)(api, null(), null(), 0, &hints, &raw mut info);
            check("fi_getinfo", status as isize)?;
            let fabric = Open::by("fi_fabric", |out| {
                ((*provider).fabric)((*info).fabric_attr, out, null_mut())
            })?;
            let domain = Open::by("fi_domain", |out| {
                ((*(*fabric.0).ops).domain)(fabric.0, info, out, null_mut())
            })?;
            Ok(Rc::new(Self { domain, _fabric: fabric, info, _card }))
        }
    }

    /// An enabled endpoint, with an address vector and a CQ of its own.
    pub fn endpoint(self: &Rc<Self>) -> Result<Endpoint> {
        let domain = self.domain.0;
        // SAFETY: open, and attributes of all zeros are the defaults.
        unsafe {
            let (ops, none) = (&*(*domain).ops, null_mut());
            let mut format = fi_cq_attr { format: FI_CQ_FORMAT_TAGGED, ..zeroed() };
            let av = Open::by("fi_av_open", |out| (ops.av_open)(domain, &mut zeroed(), out, none))?;
            let cq = Open::by("fi_cq_open", |out| (ops.cq_open)(domain, &mut format, out, none))?;
            let ep = Open::by("fi_endpoint", |out| (ops.endpoint)(domain, self.info, out, none))?;
            let fi_ops { bind, control, .. } = *(*ep.fid()).ops;
            check("fi_ep_bind", bind(ep.fid(), av.fid(), 0) as isize)?;
            check("fi_ep_bind", bind(ep.fid(), cq.fid(), FI_SEND | FI_RECV) as isize)?;
            check("fi_enable", control(ep.fid(), FI_ENABLE, none) as isize)?;
            Ok(Endpoint { ep, cq, av, _domain: Rc::clone(self) })
        }
    }

    /// `fi_mr_reg`, for any access.
    pub fn register(self: &Rc<Self>, words: Words) -> Result<Region> {
        let access = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
        let (domain, start, len) = (self.domain.fid(), start_of(words), size_of_val(words));
        // SAFETY: open.
        unsafe {
            let reg = (*(*self.domain.0).mr).reg;
            let mr =
                Open::by("fi_mr_reg", |out| reg(domain, start, len, access, 0, 0, 0, out, start))?;
            let fid_mr { mem_desc, key, .. } = *mr.0;
            Ok(Region { desc: Desc(mem_desc), key, _mr: mr, _domain: Rc::clone(self) })
        }
    }
}

/// A `desc`, which only the provider reads.
#[derive(Clone, Copy)]
pub struct Desc(Pointer);

impl Desc {
    /// For memory that is not registered.
    pub const NONE: Self = Self(null_mut());
}

/// A memory region.
pub struct Region {
    /// For local use.
    pub desc: Desc,
    /// For a peer.
    pub key: u64,
    _mr: Open<fid_mr>,
    _domain: Rc<Domain>,
}

/// The arguments of a tagged call.
#[derive(Clone, Copy)]
pub struct Message {
    /// Its buffer.
    pub words: Words,
    /// That buffer's region.
    pub desc: Desc,
    /// The `fi_addr_t` of the other end.
    pub peer: u64,
    /// It serves as the context too.
    pub tag: u64,
}

impl Message {
    #[inline(always)]
    fn parts(self) -> (Pointer, usize, Pointer, Pointer) {
        let context = without_provenance_mut(self.tag as usize);
        (start_of(self.words), size_of_val(self.words), self.desc.0, context)
    }
}

/// Room for what one `fi_cq_read` gives.
pub struct Entries {
    all: [fi_cq_tagged_entry; 64],
    len: usize,
}

impl Default for Entries {
    fn default() -> Self {
        // SAFETY: an entry has only numbers and raw pointers.
        Self { all: unsafe { zeroed() }, len: 0 }
    }
}

impl Entries {
    /// Those of the last read, once.
    pub fn take(&mut self) -> &[fi_cq_tagged_entry] {
        &self.all[..std::mem::take(&mut self.len)]
    }
}

/// An `FI_EP_RDM` endpoint. Its fields close in order.
pub struct Endpoint {
    ep: Open<fid_ep>,
    cq: Open<fid_cq>,
    av: Open<fid_av>,
    _domain: Rc<Domain>,
}

impl Endpoint {
    /// `fi_getname`.
    pub fn name(&self) -> Result<Name> {
        let (mut name, mut len) = ([0; name::BYTES], name::BYTES);
        // SAFETY: open, and `name` has that room.
        let status = unsafe {
            ((*(*self.ep.0).cm).getname)(self.ep.fid(), name.as_mut_ptr().cast(), &raw mut len)
        };
        check("fi_getname", status as isize).map(|()| name)
    }

    /// `fi_av_insert` of one address.
    #[inline(always)]
    pub fn insert(&self, name: &Name) -> Result<u64> {
        let (av, name, mut address) = (self.av.0, name.as_ptr().cast_mut().cast(), 0);
        // SAFETY: open, and the name is only read.
        let count = unsafe { ((*(*av).ops).insert)(av, name, 1, &raw mut address, 0, null_mut()) };
        if count == 1 { Ok(address) } else { Err(failure("fi_av_insert", count as isize)) }
    }

    /// One `fi_cq_read`, which also makes progress.
    #[inline(always)]
    pub fn read(&self, entries: &mut Entries) -> Result<()> {
        let (cq, room) = (self.cq.0, &mut entries.all);
        // SAFETY: open, and the CQ has the tagged format.
        let count = unsafe { ((*(*cq).ops).read)(cq, room.as_mut_ptr().cast(), room.len()) };
        entries.len = count.max(0) as usize;
        if count >= 0 || count == -FI_EAGAIN as isize { Ok(()) } else { check("fi_cq_read", count) }
    }

    /// `fi_trecv`.
    #[inline(always)]
    pub fn receive(&self, it: Message, ignore: u64) -> Result<()> {
        let (ep, (start, len, desc, context)) = (self.ep.0, it.parts());
        // SAFETY: open.
        check("fi_trecv", unsafe {
            ((*(*ep).tagged).recv)(ep, start, len, desc, it.peer, it.tag, ignore, context)
        })
    }

    /// `fi_tsend`.
    #[inline(always)]
    pub fn send(&self, it: Message) -> Result<()> {
        let (ep, (start, len, desc, context)) = (self.ep.0, it.parts());
        // SAFETY: open.
        check("fi_tsend", unsafe {
            ((*(*ep).tagged).send)(ep, start, len, desc, it.peer, it.tag, context)
        })
    }

    /// `fi_tinject`.
    #[inline(always)]
    pub fn inject(&self, it: Message) -> Result<()> {
        let (ep, (start, len, ..)) = (self.ep.0, it.parts());
        // SAFETY: open.
        check("fi_tinject", unsafe { ((*(*ep).tagged).inject)(ep, start, len, it.peer, it.tag) })
    }

    /// `fi_tinjectdata`.
    #[inline(always)]
    pub fn inject_data(&self, it: Message, data: u64) -> Result<()> {
        let (ep, (start, len, ..)) = (self.ep.0, it.parts());
        // SAFETY: open.
        check("fi_tinjectdata", unsafe {
            ((*(*ep).tagged).injectdata)(ep, start, len, data, it.peer, it.tag)
        })
    }

    /// `fi_write` to words of this process, in the region that has `key`.
    #[inline(always)]
    pub fn write(&self, it: Message, to: Words, key: u64) -> Result<()> {
        let (ep, (start, len, desc, context)) = (self.ep.0, it.parts());
        let to = start_of(to).addr() as u64;
        // SAFETY: open, and the card keeps to the region.
        check("fi_write", unsafe {
            ((*(*ep).rma).write)(ep, start, len, desc, it.peer, to, key, context)
        })
    }

    /// `fi_fetch_atomic` with `FI_SUM` of the message's first word, which gets the old value.
    #[inline(always)]
    pub fn fetch_add(&self, it: Message, to: Words, key: u64) -> Result<()> {
        let (ep, (_, _, desc, context)) = (self.ep.0, it.parts());
        let (word, to) = (it.words[0].as_ptr().cast(), start_of(to).addr() as u64);
        // SAFETY: as for `write`. The provider reads the operand before it returns.
        check("fi_fetch_atomic", unsafe {
            let call = (*(*ep).atomic).readwrite;
            call(ep, word, 1, desc, word, desc, it.peer, to, key, FI_UINT64, FI_SUM, context)
        })
    }
}
