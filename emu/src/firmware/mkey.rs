//! Memory keys: the only way from an address in a WQE to the host's memory.

use cxpmd_prm::{
    ADAPTER_PAGE_SHIFT, AccessMode, Array, OPEN, Opcode, TERMINATE_SCATTER_LIST_LKEY, cmd_hca_cap,
    create_mkey_in, create_mkey_out, destroy_mkey_in, mkc, query_special_contexts_out,
};

use super::command::{Command, Outcome, Refusal, require};
use super::cq::Failure;
use super::domains::Pd;
use super::objects::{Id, Table};
use super::ring::PageList;
use super::{Handler, Needs};
use crate::card::Card;
use crate::{DmaFault, Host};

/// The `qpn` of a key that any queue may use.
const ANY_QP: u64 = 0xff_ffff;
const MAX_PAGE_SHIFT: u32 = 31;
/// The low bits of a translation entry say whether the page is present, for on-demand paging.
const MTT_FLAGS: u64 = 0b11;
const MTTS: Array = Array::new(create_mkey_in::KLM_PAS_MTT.offset, 64, OPEN);
const MTTS_PER_OCTWORD: u64 = 2;
/// ASSUMED: the value of the reserved key. No queue of the model may use it.
const RESERVED_LKEY: u32 = 0x200;

pub(super) const COMMANDS: &[Handler] = &[
    (Opcode::CREATE_MKEY, Needs::InitHca, create),
    (Opcode::DESTROY_MKEY, Needs::InitHca, |card, command| {
        card.objects.destroy::<Mkey>(command.only(destroy_mkey_in::MKEY_INDEX)?).map(drop)
    }),
    (Opcode::QUERY_SPECIAL_CONTEXTS, Needs::InitHca, query_special_contexts),
];

/// What may be done through a key.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    LocalRead,
    LocalWrite,
}

pub(crate) struct Mkey {
    pub pd: u32,
    /// The low byte of the key, which the driver chooses.
    variant: u8,
    /// Whether each [`Access`] is allowed.
    allows: [bool; 2],
    start: u64,
    len: u64,
    translation: Translation,
}

enum Translation {
    /// The key is free, and gives access to nothing.
    Free,
    /// Addresses are I/O addresses.
    Physical,
    Pages(PageList),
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

/// An address in a WQE, with its key and the protection domain of its queue.
#[derive(Clone, Copy)]
pub(crate) struct Pointer {
    pub key: u32,
    pub pd: u32,
    pub address: u64,
}

impl Table<Mkey> {
    #[inline]
    pub fn read(&self, host: &mut dyn Host, from: Pointer, out: &mut [u8]) -> Result<(), KeyError> {
        let key = self.check(from, out.len(), Access::LocalRead)?;
        match &key.translation {
            Translation::Pages(pages) => pages.read(host, from.address - key.start, out),
            _ => host.read(from.address, out),
        }
        .map_err(KeyError::ReadFault)
    }

    #[inline]
    pub fn write(&self, host: &mut dyn Host, to: Pointer, bytes: &[u8]) -> Result<(), KeyError> {
        let key = self.check(to, bytes.len(), Access::LocalWrite)?;
        match &key.translation {
            Translation::Pages(pages) => pages.write(host, to.address - key.start, bytes),
            _ => host.write(to.address, bytes),
        }
        .map_err(KeyError::WriteFault)
    }

    #[inline]
    fn check(&self, pointer: Pointer, len: usize, access: Access) -> Result<&Mkey, KeyError> {
        let key = self.get(pointer.key >> 8).ok_or(KeyError::NoSuchKey)?;
        let offset = pointer.address.checked_sub(key.start);
        let end = offset.and_then(|offset| offset.checked_add(len as u64));
        if key.variant != pointer.key as u8 || matches!(key.translation, Translation::Free) {
            Err(KeyError::NoSuchKey)
        } else if key.pd != pointer.pd {
            Err(KeyError::WrongDomain)
        } else if !key.allows[access as usize] {
            Err(KeyError::NotAllowed)
        } else if end.is_none_or(|end| end > key.len) {
            Err(KeyError::OutOfBounds)
        } else {
            Ok(key)
        }
    }
}

fn create(card: &mut Card, command: &mut Command) -> Outcome {
    let at = |field| create_mkey_in::MEMORY_KEY_MKEY_ENTRY.field(field);
    // Nothing remote reaches the model, and its accesses are always in order.
    command.ignore([mkc::RR, mkc::RW, mkc::A, mkc::UMR_EN].map(at));
    for (field, capability) in [
        (mkc::RELAXED_ORDERING_WRITE, cmd_hca_cap::RELAXED_ORDERING_WRITE),
        (mkc::RELAXED_ORDERING_READ, cmd_hca_cap::RELAXED_ORDERING_READ),
    ] {
        command.ignore(card.capabilities.has(capability).then(|| at(field)));
    }
    require(command.get(at(mkc::QPN)) == ANY_QP, "a key's qpn must be 0xffffff")?;
    let (mut start, mut len) = (command.get(at(mkc::START_ADDR)), command.get(at(mkc::LEN)));
    require(start.checked_add(len.saturating_sub(1)).is_some(), "the key's range wraps")?;
    let mode = AccessMode(command.get8(at(mkc::ACCESS_MODE_1_0)));
    if mode == AccessMode::PA && command.flag(at(mkc::LENGTH64)) {
        (start, len) = (0, u64::MAX);
    }
    let free = command.flag(at(mkc::FREE));
    let translation = match mode {
        AccessMode::PA if free => Translation::Free,
        AccessMode::PA => Translation::Physical,
        AccessMode::MTT => read_translation(command, free, start, len)?,
        _ => return Err(Refusal::bad_parameter("the model has only PA and MTT keys")),
    };
    let pd = command.get32(at(mkc::PD));
    let variant = command.get8(at(mkc::MKEY_7_0));
    let allows = [mkc::LR, mkc::LW].map(|field| command.flag(at(field)));
    command.finish()?;
    let key = Mkey { pd, variant, allows, start, len, translation };
    let limit = card.capabilities.limit(cmd_hca_cap::LOG_MAX_MKEY);
    let index = card.objects.create(key, limit, vec![Id::of::<Pd>(pd)])?;
    command.reply(create_mkey_out::MKEY_INDEX, index)
}

fn read_translation(
    command: &mut Command,
    free: bool,
    start: u64,
    len: u64,
) -> Outcome<Translation> {
    let at = |field| create_mkey_in::MEMORY_KEY_MKEY_ENTRY.field(field);
    let shift = command.get32(at(mkc::LOG_PAGE_SIZE));
    let room = command.get(at(mkc::TRANSLATIONS_OCTWORD_SIZE));
    let given = command.get(create_mkey_in::TRANSLATIONS_OCTWORD_ACTUAL_SIZE);
    require(given <= room, "more translations are given than the key has room for")?;
    let mut pages = command.list(MTTS, given * MTTS_PER_OCTWORD)?;
    if free {
        return Ok(Translation::Free);
    }
    let sizes = ADAPTER_PAGE_SHIFT..=MAX_PAGE_SHIFT;
    require(sizes.contains(&shift), "a key's pages are from 4 KiB to 2 GiB")?;
    let in_first_page = start & ((1 << shift) - 1);
    let needed = in_first_page.saturating_add(len).div_ceil(1 << shift);
    require(needed <= pages.len() as u64, "the translations do not cover the key")?;
    pages.truncate(needed as usize);
    pages.iter_mut().for_each(|page| *page &= !MTT_FLAGS);
    PageList::new(pages, shift, in_first_page).map(Translation::Pages)
}

fn query_special_contexts(card: &mut Card, command: &mut Command) -> Outcome {
    command.finish()?;
    if card.capabilities.has(cmd_hca_cap::TERMINATE_SCATTER_LIST_MKEY) {
        let field = query_special_contexts_out::TERMINATE_SCATTER_LIST_MKEY;
        command.reply(field, TERMINATE_SCATTER_LIST_LKEY)?;
    }
    command.reply(query_special_contexts_out::RESD_LKEY, RESERVED_LKEY)
}
