//! Address vectors (AVs). Inserting and looking up take only the table's own lock.

use std::ffi::c_char;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use cxpmd::rdma::Path;

use super::{Domain, Object, absent, basic_ops, count, give_bytes, give_text, or_zeros, status};
use crate::abi::*;
use crate::av::AddressTable;
use crate::error::{Result, refuse};
use crate::name;
use crate::sync::lock;
use crate::wait::Endpoints;

type Name = [u8; name::BYTES];

pub struct AddressVector {
    pub table: Arc<Mutex<AddressTable>>,
    pub endpoints: Rc<Endpoints>,
    pub domain: Arc<Domain>,
}

impl Object for AddressVector {
    type C = fid_av;
    const CLASS: usize = FI_CLASS_AV;

    fn check_unused(&self) -> Result<()> {
        self.domain.enter(|| self.endpoints.check_none("address vector"))
    }
}

impl AddressVector {
    fn insert(&self, name: &Name) -> Result<u64> {
        let target = name::decode(name)
            .or_else(|why| refuse(FI_EINVAL, format_args!("cannot insert an address: {why}")))?;
        // A peer that cannot be reached, as with another RoCE MTU, is refused now and not at a send.
        self.domain.card.rdma.address_handle(&target, &Path::default())?;
        let address = lock(&self.table).insert(target);
        address.map_or_else(|| refuse(FI_ENOMEM, "the address vector is full"), Ok)
    }

    fn remove(&self, address: u64) -> Result<()> {
        let Some(target) = lock(&self.table).remove(address) else {
            return refuse(FI_EINVAL, format_args!("there is no address {address:#x} to remove"));
        };
        for endpoint in self.endpoints.all().iter() {
            endpoint.borrow_mut().forget_address(address, target.key);
        }
        Ok(())
    }
}

static FID_OPS: fi_ops = basic_ops::<AddressVector>();
static OPS: fi_ops_av = fi_ops_av {
    size: size_of::<fi_ops_av>(),
    insert,
    insertsvc: absent,
    insertsym: absent,
    remove,
    lookup,
    straddr,
    av_set: absent,
};

pub unsafe extern "C" fn open(
    domain: *mut fid_domain,
    attr: *mut fi_av_attr,
    out: *mut *mut fid_av,
    context: Pointer,
) -> i32 {
    status(|| {
        // SAFETY: the contract.
        let (domain, asked) = unsafe { (<Arc<Domain>>::at(domain), or_zeros(attr)) };
        if !asked.name.is_null() || asked.flags & !FI_SYMMETRIC != 0 {
            return refuse(FI_ENOSYS, "an address vector can be neither shared nor asynchronous");
        } else if asked.r#type > FI_AV_TABLE || asked.rx_ctx_bits != 0 {
            return refuse(FI_EINVAL, "an address vector is a map or a table, with no rx_ctx_bits");
        }
        let av = AddressVector {
            table: Arc::default(),
            endpoints: Rc::default(),
            domain: Arc::clone(domain),
        };
        // SAFETY: the contract.
        unsafe {
            if let Some(attr) = attr.as_mut().filter(|attr| attr.r#type == FI_AV_UNSPEC) {
                attr.r#type = FI_AV_TABLE;
            }
            av.publish(fid_av { fid: AddressVector::fid(context, &FID_OPS), ops: &OPS }, out);
        }
        Ok(())
    })
}

unsafe extern "C" fn insert(
    av: *mut fid_av,
    names: Pointer,
    len: usize,
    out: *mut u64,
    flags: u64,
    errors: Pointer,
) -> i32 {
    count(|| {
        if flags & !(FI_MORE | FI_SYNC_ERR) != 0 {
            return refuse(FI_EBADFLAGS, "fi_av_insert takes only FI_MORE and FI_SYNC_ERR");
        } else if len > 0 && (names.is_null() || flags & FI_SYNC_ERR != 0 && errors.is_null()) {
            return refuse(
                FI_EINVAL,
                "fi_av_insert needs addresses, and with FI_SYNC_ERR a context",
            );
        }
        let insert_one = |&index: &usize| {
            // SAFETY: by the contract, each of the three arrays has `len` entries.
            unsafe {
                let inserted = AddressVector::at(av).insert(&*names.cast::<Name>().add(index));
                if !out.is_null() {
                    out.add(index).write(inserted.unwrap_or(FI_ADDR_NOTAVAIL));
                }
                if flags & FI_SYNC_ERR != 0 {
                    errors.cast::<i32>().add(index).write(inserted.err().map_or(0, |it| it.0));
                }
                inserted.is_ok()
            }
        };
        Ok((0..len).filter(insert_one).count())
    }) as i32
}

unsafe extern "C" fn remove(av: *mut fid_av, addresses: *mut u64, len: usize, flags: u64) -> i32 {
    status(|| {
        if flags != 0 {
            return refuse(FI_EBADFLAGS, "fi_av_remove takes no flags");
        }
        // SAFETY: the contract.
        let av = unsafe { AddressVector::at(av) };
        // SAFETY: by the contract, there are `len` addresses.
        let remove_one = |index| av.remove(unsafe { addresses.add(index).read() });
        av.domain.enter(|| (0..len).map(remove_one).fold(Ok(()), Result::and))
    })
}

unsafe extern "C" fn lookup(av: *mut fid_av, address: u64, out: Pointer, len: *mut usize) -> i32 {
    status(|| {
        // SAFETY: the contract.
        let Some(target) = lock(&unsafe { AddressVector::at(av) }.table).get(address) else {
            return refuse(FI_EINVAL, format_args!("there is no address {address:#x} to look up"));
        };
        // SAFETY: the contract.
        unsafe { give_bytes(&name::encode(target), out, len) };
        Ok(())
    })
}

unsafe extern "C" fn straddr(
    _: *mut fid_av,
    name: Pointer,
    out: *mut c_char,
    len: *mut usize,
) -> *const c_char {
    // SAFETY: the contract.
    unsafe {
        let target = name::decode(&*name.cast::<Name>());
        // The text leaves out the access key, since it goes to logs.
        let text = target
            .map_or("cxpmd://invalid".into(), |it| format!("cxpmd://[{}]:{}", it.ip, it.number));
        give_text(text.as_bytes(), out, *len);
        *len = text.len() + 1;
    }
    out
}
