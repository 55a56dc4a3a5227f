//! Reading and writing through memory keys.

use std::ops::Range;

use cxpmd_prm::{AccessMode, Bits, klm, mkc};

use super::{ANY_QP, DUMP_FILL_KEY, Mkey, NULL_KEY, WORDS_PER_OCTWORD, index_of, mode};
use crate::hca::cqe::Failure;
use crate::hca::objects::Table;
use crate::hca::ring::PAGE_FLAGS;
use crate::host::{DmaFault, Host};

/// The `max_indirection` of every profile.
const MAX_INDIRECTION: u8 = 4;

/// What may be done through a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    LocalRead,
    LocalWrite,
    RemoteRead,
    RemoteWrite,
    Atomic,
}

impl Access {
    #[inline]
    fn right(self) -> Bits {
        match self {
            Self::LocalRead => mkc::LR,
            Self::LocalWrite => mkc::LW,
            Self::RemoteRead => mkc::RR,
            Self::RemoteWrite => mkc::RW,
            Self::Atomic => mkc::A,
        }
    }

    /// The right that it needs of the keys that an indirect key points to. As with the MR under a
    /// memory window, that is a local one.
    fn local(self) -> Self {
        match self {
            Self::LocalRead | Self::RemoteRead => Self::LocalRead,
            Self::LocalWrite | Self::RemoteWrite | Self::Atomic => Self::LocalWrite,
        }
    }
}

/// Why memory could not be reached through a key.
#[derive(Clone, Copy, Debug)]
pub(crate) enum KeyError {
    NoSuchKey,
    WrongDomain,
    NotAllowed,
    OutOfBounds,
    ReadFault(DmaFault),
    WriteFault(DmaFault),
}

impl KeyError {
    /// The error CQE that it gives a local access.
    #[cold]
    pub fn failure(self) -> Failure {
        match self {
            Self::NoSuchKey => Failure::bad_key("the key does not exist, or is free"),
            Self::WrongDomain => Failure::bad_key("the key is of another protection domain"),
            Self::NotAllowed => Failure::bad_key("the key does not allow the access"),
            Self::OutOfBounds => Failure::OUT_OF_BOUNDS,
            Self::ReadFault(fault) => Failure::read_fault(fault),
            Self::WriteFault(fault) => Failure::write_fault(fault),
        }
    }
}

/// An address with its lkey or rkey, and the PD of the queue that uses it.
#[derive(Clone, Copy)]
pub(crate) struct KeyedAddress {
    pub key: u32,
    pub pd: u32,
    pub address: u64,
}

/// Where a byte of a key lies.
enum Place {
    Host(u64),
    /// Behind another key.
    Key(KeyedAddress),
}

/// Called for each contiguous part of an access, with its I/O address, or `None` for a null key.
type Visit<'a> = dyn FnMut(Option<u64>, Range<usize>) -> Result<(), KeyError> + 'a;

impl Mkey {
    /// The place of an address inside the key, and how many bytes follow it there.
    #[inline(always)]
    fn locate(&self, address: u64) -> Option<(Place, u64)> {
        let context = &self.context;
        if mode(context) == AccessMode::PA {
            return Some((Place::Host(address), u64::MAX));
        }
        let start = mkc::START_ADDR.get(context);
        if let Some(pages) = &self.umem {
            let (iova, room) = pages.locate(address - start);
            return Some((Place::Host(iova), room as u64));
        }
        let shift = mkc::LOG_PAGE_SIZE.get32(context);
        // MTT pages are aligned, but a KSM key's first entry begins at the key's start.
        let base = if mode(context) == AccessMode::KSM { start } else { start >> shift << shift };
        let index = usize::try_from((address - base) >> shift).ok()?;
        let inside = (address - base) & ((1 << shift) - 1);
        let room = (1 << shift) - inside;
        match mode(context) {
            AccessMode::MTT => {
                let page = self.list.get(index)? & !PAGE_FLAGS;
                Some((Place::Host(page.wrapping_add(inside)), room))
            }
            AccessMode::KSM => Some((self.through_entry(self.entries().nth(index)?, inside), room)),
            _ => self.locate_in_klms(address - start),
        }
    }

    fn locate_in_klms(&self, mut offset: u64) -> Option<(Place, u64)> {
        for entry in self.entries() {
            let len = klm::BCOUNT.get(&entry[0].to_be_bytes());
            match offset.checked_sub(len) {
                Some(beyond) => offset = beyond,
                None => return Some((self.through_entry(entry, offset), len - offset)),
            }
        }
        None
    }

    fn entries(&self) -> std::slice::ChunksExact<'_, u64> {
        self.list.chunks_exact(WORDS_PER_OCTWORD as usize)
    }

    fn through_entry(&self, entry: &[u64], offset: u64) -> Place {
        let key = klm::KEY.get32(&entry[0].to_be_bytes());
        Place::Key(KeyedAddress { key, pd: self.pd(), address: entry[1].wrapping_add(offset) })
    }

    #[inline]
    fn covers(&self, address: u64, len: usize) -> bool {
        let end = |start| address.checked_sub(start)?.checked_add(len as u64);
        if mkc::LENGTH64.is_set(&self.context) {
            return end(0).is_some();
        }
        end(mkc::START_ADDR.get(&self.context))
            .is_some_and(|end| end <= mkc::LEN.get(&self.context))
    }
}

impl Table<Mkey> {
    #[inline]
    pub fn read(
        &self,
        host: &mut dyn Host,
        from: KeyedAddress,
        out: &mut [u8],
    ) -> Result<(), KeyError> {
        self.read_as(host, from, Access::LocalRead, out)
    }

    #[inline]
    pub fn write(
        &self,
        host: &mut dyn Host,
        to: KeyedAddress,
        bytes: &[u8],
    ) -> Result<(), KeyError> {
        self.write_as(host, to, Access::LocalWrite, bytes)
    }

    #[inline(always)]
    pub fn read_as(
        &self,
        host: &mut dyn Host,
        from: KeyedAddress,
        access: Access,
        out: &mut [u8],
    ) -> Result<(), KeyError> {
        if let Some(iova) = self.contiguous_iova(from, out.len(), access) {
            return host.read(iova, out).map_err(KeyError::ReadFault);
        }
        self.walk(from, 0..out.len(), access, MAX_INDIRECTION, &mut |iova, part| match iova {
            Some(iova) => host.read(iova, &mut out[part]).map_err(KeyError::ReadFault),
            None => {
                out[part].fill(0);
                Ok(())
            }
        })
    }

    #[inline(always)]
    pub fn write_as(
        &self,
        host: &mut dyn Host,
        to: KeyedAddress,
        access: Access,
        bytes: &[u8],
    ) -> Result<(), KeyError> {
        if let Some(iova) = self.contiguous_iova(to, bytes.len(), access) {
            return host.write(iova, bytes).map_err(KeyError::WriteFault);
        }
        self.walk(to, 0..bytes.len(), access, MAX_INDIRECTION, &mut |iova, part| {
            iova.map_or(Ok(()), |iova| host.write(iova, &bytes[part]).map_err(KeyError::WriteFault))
        })
    }

    /// Whether the keys allow the whole of an access. It touches no memory.
    pub fn check(&self, pointer: KeyedAddress, len: usize, access: Access) -> Result<(), KeyError> {
        self.walk(pointer, 0..len, access, MAX_INDIRECTION, &mut |_, _| Ok(()))
    }

    /// Whether `key` is a memory window that is bound to a QP other than `qp`.
    pub fn is_bound_elsewhere(&self, key: u32, qp: u32) -> bool {
        let bound = |key: &Mkey| ![ANY_QP, qp].contains(&mkc::QPN.get32(&key.context));
        self.get(index_of(key)).is_some_and(bound)
    }

    /// Frees a key, as a send with invalidate asks.
    pub fn invalidate(&mut self, key: u32, pd: u32, remote: bool) -> Result<(), KeyError> {
        let right = if remote { mkc::EN_RINVAL } else { mkc::UMR_EN };
        self.find(key, pd, right)?;
        let context = &mut self.get_mut(index_of(key)).ok_or(KeyError::NoSuchKey)?.context;
        mkc::FREE.set(context, true);
        mkc::QPN.set(context, ANY_QP);
        Ok(())
    }

    #[inline(always)]
    fn find(&self, number: u32, pd: u32, right: Bits) -> Result<&Mkey, KeyError> {
        let key = self.get(index_of(number)).ok_or(KeyError::NoSuchKey)?;
        if mkc::MKEY_7_0.get(&key.context) as u8 != number as u8 || mkc::FREE.is_set(&key.context) {
            Err(KeyError::NoSuchKey)
        } else if key.pd() != pd {
            Err(KeyError::WrongDomain)
        } else if !right.is_set(&key.context) {
            Err(KeyError::NotAllowed)
        } else {
            Ok(key)
        }
    }

    /// The fast path: the I/O address of an access that is allowed and lies in one page, as most
    /// do. Any other access, and every error, is left to [`Self::walk`].
    #[inline(always)]
    fn contiguous_iova(&self, pointer: KeyedAddress, len: usize, access: Access) -> Option<u64> {
        let key = self.find(pointer.key, pointer.pd, access.right()).ok()?;
        if len == 0 || !key.covers(pointer.address, len) {
            return None;
        }
        match key.locate(pointer.address)? {
            (Place::Host(iova), room) if len as u64 <= room => Some(iova),
            _ => None,
        }
    }

    /// Visits the `bytes` of an access, the first of which is at `pointer`.
    fn walk(
        &self,
        pointer: KeyedAddress,
        bytes: Range<usize>,
        access: Access,
        levels_left: u8,
        visit: &mut Visit,
    ) -> Result<(), KeyError> {
        if matches!(pointer.key, NULL_KEY | DUMP_FILL_KEY) && access == access.local() {
            return visit(None, bytes);
        }
        let key = self.find(pointer.key, pointer.pd, access.right())?;
        if !key.covers(pointer.address, bytes.len()) {
            return Err(KeyError::OutOfBounds);
        }
        let mut done = bytes.start;
        while done < bytes.end {
            let address = pointer.address + (done - bytes.start) as u64;
            let (place, room) = key.locate(address).ok_or(KeyError::OutOfBounds)?;
            let end = done + room.min((bytes.end - done) as u64) as usize;
            match place {
                Place::Host(iova) => visit(Some(iova), done..end)?,
                Place::Key(inner) => {
                    let levels_left = levels_left.checked_sub(1).ok_or(KeyError::NotAllowed)?;
                    self.walk(inner, done..end, access.local(), levels_left, visit)?;
                }
            }
            done = end;
        }
        Ok(())
    }
}
