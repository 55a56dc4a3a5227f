//! Memory keys: the only way from an address in a WQE or a packet to the host's memory.

mod access;
pub mod umr;

use cxpmd_prm::{
    ADAPTER_PAGE_SHIFT, AccessMode, Array, Bits, OPEN, UMR_FLEX_ALIGNMENT, cmd_hca_cap,
    create_mkey_in, create_mkey_umem, mkc,
};

pub(crate) use self::access::{Access, KeyError, KeyedAddress};
use super::capabilities::Capabilities;
use super::command::{Command, Outcome, Refusal, require};
use super::objects::{Id, Kind, Object, Objects, Table};
use super::ring::{PAGE_FLAGS, PageList};
use super::umem::Umem;

/// The `qpn` of a key that any queue may use.
const ANY_QP: u32 = 0xff_ffff;
const PAGE_SHIFTS: std::ops::RangeInclusive<u32> = ADAPTER_PAGE_SHIFT..=31;
/// The translation list, as 64-bit words: one for an MTT entry, and two for a KLM or KSM entry.
const LIST: Array = Array::new(create_mkey_in::KLM_PAS_MTT.offset, 64, OPEN);
const OCTWORD_LEN: usize = 16;
const WORDS_PER_OCTWORD: u64 = 2;
/// ASSUMED: the values of the special keys. No queue of the model may use the reserved one.
pub(crate) const RESERVED_LKEY: u32 = 0x200;
/// Keys that read as zeros, and drop what is written through them.
pub(crate) const NULL_KEY: u32 = 0x300;
pub(crate) const DUMP_FILL_KEY: u32 = 0x700;

/// The fields of the context that any key may have.
const CONTEXT_FIELDS: [Bits; 16] = [
    mkc::FREE,
    mkc::UMR_EN,
    mkc::A,
    mkc::RW,
    mkc::RR,
    mkc::LW,
    mkc::LR,
    mkc::ACCESS_MODE_1_0,
    mkc::QPN,
    mkc::MKEY_7_0,
    mkc::EN_RINVAL,
    mkc::PD,
    mkc::START_ADDR,
    mkc::LEN,
    mkc::TRANSLATIONS_OCTWORD_SIZE,
    mkc::LOG_PAGE_SIZE,
];

type Context = [u8; mkc::BYTES];

pub(crate) struct Mkey {
    context: Context,
    /// As much of its translation list as has been given.
    list: Vec<u64>,
    /// Its bytes, if a umem holds them in place of the list.
    umem: Option<PageList>,
}

impl Object for Mkey {
    const KIND: Kind = Kind::Mkey;
}

impl Mkey {
    /// Reads a whole `CREATE_MKEY`. Gives the new object, and the objects that it uses.
    pub fn read(
        capabilities: &Capabilities,
        objects: &Objects,
        umems: &Table<Umem>,
        command: &mut Command,
    ) -> Outcome<(Self, Vec<Id>)> {
        let place = create_mkey_in::MEMORY_KEY_MKEY_ENTRY;
        let mut context = [0; mkc::BYTES];
        // The model's accesses are always in order, which a relaxed key allows too.
        let relaxed = [
            (mkc::RELAXED_ORDERING_WRITE, cmd_hca_cap::RELAXED_ORDERING_WRITE),
            (mkc::RELAXED_ORDERING_READ, cmd_hca_cap::RELAXED_ORDERING_READ),
            (mkc::RELAXED_ORDERING_READ, cmd_hca_cap::RELAXED_ORDERING_READ_PCI_ENABLED),
        ];
        let relaxed = relaxed.into_iter().filter(|&(_, needs)| capabilities.has(needs));
        for field in CONTEXT_FIELDS.into_iter().chain(relaxed.map(|(field, _)| field)) {
            field.set(&mut context, command.get(place.field(field)));
        }
        let may_be_strict = !capabilities.has(cmd_hca_cap::MKC_ORDER_WRITE_AFTER_WRITE_RO_ONLY);
        let is_relaxed = mkc::RELAXED_ORDERING_WRITE.is_set(&context);
        require(is_relaxed || may_be_strict, "this firmware has only keys with relaxed ordering")?;
        require(mkc::QPN.get32(&context) == ANY_QP, "a key's qpn must be 0xffffff")?;
        let offered = capabilities.has(cmd_hca_cap::FIXED_BUFFER_SIZE);
        require(offered || mode(&context) != AccessMode::KSM, "this firmware has no KSM keys")?;
        let needed = words_needed(&context).map_err(Refusal::bad_parameter)?;
        let mut key = Self { context, list: Vec::new(), umem: None };
        let mut uses = vec![Kind::Pd.id(key.pd())];
        // Linux sets `mkey_umem_valid` in every key that a process creates through DEVX.
        let from_user = command.flag(create_mkey_in::MKEY_UMEM_VALID);
        if mode(&context) == AccessMode::PA {
            require(!from_user, "a process may not have a physical key")?;
            mkc::LENGTH64.set(&mut key.context, command.flag(place.field(mkc::LENGTH64)));
        } else if from_user && mode(&context) == AccessMode::MTT {
            command.ignore([create_mkey_in::TRANSLATIONS_OCTWORD_ACTUAL_SIZE]);
            let number = command.get32(create_mkey_umem::MKEY_UMEM_ID);
            let offset = command.get(create_mkey_umem::MKEY_UMEM_OFFSET);
            key.umem = Some(objects.get(umems, number)?.0.part(offset, mkc::LEN.get(&context))?);
            uses.push(Kind::Umem.id(number));
        } else {
            key.list = read_list(command, &context, needed)?;
        }
        command.finish()?;
        Ok((key, uses))
    }

    pub fn context(&self) -> &[u8] {
        &self.context
    }

    #[inline]
    pub fn pd(&self) -> u32 {
        mkc::PD.get32(&self.context)
    }
}

/// The mkey index of an lkey or rkey, whose low byte is the variant that the driver chooses.
#[inline]
fn index_of(key: u32) -> u32 {
    key >> u8::BITS
}

#[inline]
fn mode(context: &Context) -> AccessMode {
    AccessMode::read(mkc::ACCESS_MODE_1_0, context)
}

/// How many words the key's list may have. It is rounded up to 64 bytes, since Linux's UMRs write
/// that much even to a key that it created with less.
fn room(context: &Context) -> u64 {
    let octwords = mkc::TRANSLATIONS_OCTWORD_SIZE.get(context);
    octwords.next_multiple_of((UMR_FLEX_ALIGNMENT / OCTWORD_LEN) as u64) * WORDS_PER_OCTWORD
}

/// How many words of its list the key's range needs, or why the context is invalid.
fn words_needed(context: &Context) -> Result<u64, &'static str> {
    let (start, len) = (mkc::START_ADDR.get(context), mkc::LEN.get(context));
    start.checked_add(len.saturating_sub(1)).ok_or("the key's range wraps")?;
    let shift = mkc::LOG_PAGE_SIZE.get32(context);
    let entries = || (start & ((1 << shift) - 1)).saturating_add(len).div_ceil(1 << shift);
    match mode(context) {
        _ if mkc::FREE.is_set(context) => Ok(0),
        AccessMode::MTT if PAGE_SHIFTS.contains(&shift) => Ok(entries()),
        AccessMode::MTT => Err("a key's pages are from 4 KiB to 2 GiB"),
        AccessMode::KSM => Ok(entries().saturating_mul(WORDS_PER_OCTWORD)),
        _ => Ok(0),
    }
}

fn read_list(command: &mut Command, context: &Context, needed: u64) -> Outcome<Vec<u64>> {
    let given = command.get(create_mkey_in::TRANSLATIONS_OCTWORD_ACTUAL_SIZE);
    let fits = given <= mkc::TRANSLATIONS_OCTWORD_SIZE.get(context);
    require(fits, "more translations are given than the key has room for")?;
    let list = command.list(LIST, given * WORDS_PER_OCTWORD)?;
    require(needed <= list.len() as u64, "the translations do not cover the key")?;
    let shift = mkc::LOG_PAGE_SIZE.get32(context);
    let is_aligned = |page: &u64| (page & !PAGE_FLAGS).trailing_zeros() >= shift;
    let aligned =
        mode(context) != AccessMode::MTT || list[..needed as usize].iter().all(is_aligned);
    require(aligned, "an address in the page list is not aligned to the page size").map(|()| list)
}
