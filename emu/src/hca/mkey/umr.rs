//! The UMR WQE, by which a send queue registers, changes or frees a memory key.

use cxpmd_prm::{
    AccessMode, Bits, MkeyMask, UMR_FLEX_ALIGNMENT, UmrFlag, cmd_hca_cap, mkc, wqe_ctrl_seg,
    wqe_data_seg, wqe_umr_ctrl_seg as control,
};

use super::access::{KeyError, KeyedAddress};
use super::{Context, OCTWORD_LEN, index_of, mode, room, words_needed};
use crate::hca::Hca;
use crate::hca::cqe::Failure;
use crate::hca::objects::Kind;
use crate::hca::uid::Uid;
use crate::host::Host;

/// The model's own limit, as for a list that a command brings. It maps 32 GiB in 4 KiB pages.
const MAX_LIST_LEN: usize = 64 << 20;
const WORD_LEN: usize = size_of::<u64>();

/// The field of the context that each bit of the mask changes.
const CHANGEABLE: [(MkeyMask, Bits); 14] = [
    (MkeyMask::LEN, mkc::LEN),
    (MkeyMask::PAGE_SIZE, mkc::LOG_PAGE_SIZE),
    (MkeyMask::START_ADDR, mkc::START_ADDR),
    (MkeyMask::PD, mkc::PD),
    (MkeyMask::EN_RINVAL, mkc::EN_RINVAL),
    (MkeyMask::KEY, mkc::MKEY_7_0),
    (MkeyMask::QPN, mkc::QPN),
    (MkeyMask::LR, mkc::LR),
    (MkeyMask::LW, mkc::LW),
    (MkeyMask::RR, mkc::RR),
    (MkeyMask::RW, mkc::RW),
    (MkeyMask::A, mkc::A),
    (MkeyMask::SMALL_FENCE, mkc::SMALL_FENCE_ON_RDMA_READ_RESPONSE),
    (MkeyMask::FREE, mkc::FREE),
];

fn well_formed(holds: bool, reason: &'static str) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::bad_wqe(reason)) }
}

fn allowed(holds: bool, reason: &'static str) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::bad_binding(reason)) }
}

/// The segments of the WQE.
struct Umr<'a> {
    head: &'a [u8],
    control: &'a [u8],
    context: &'a [u8],
    /// The list, or the pointer to it.
    rest: &'a [u8],
}

impl<'a> Umr<'a> {
    fn parse(wqe: &'a [u8]) -> Option<Self> {
        let (head, wqe) = wqe.split_at_checked(wqe_ctrl_seg::BYTES)?;
        let (control, wqe) = wqe.split_at_checked(control::BYTES)?;
        let (context, rest) = wqe.split_at_checked(mkc::BYTES)?;
        Some(Self { head, control, context, rest })
    }

    fn has(&self, flag: UmrFlag) -> bool {
        control::FLAGS.get(self.control) & u64::from(flag) != 0
    }

    /// Checks what the WQE expects of the key, and gives the key's new context.
    fn apply_to(&self, mut context: Context) -> Result<Context, Failure> {
        allowed(mkc::UMR_EN.is_set(&context), "the key was created without umr_en")?;
        let free = mkc::FREE.is_set(&context);
        allowed(free || !self.has(UmrFlag::CHECK_NOT_FREE), "the key is not free")?;
        allowed(!free || !self.has(UmrFlag::CHECK_FREE), "the key is free")?;
        let bound = mkc::QPN.get(&context) == wqe_ctrl_seg::QPN.get(self.head);
        let any = mkc::QPN.get32(&context) == super::ANY_QP;
        allowed(bound || any || !self.has(UmrFlag::CHECK_QPN), "the key is another queue's")?;
        let mut mask = control::MKEY_MASK.get(self.control);
        for (bit, field) in CHANGEABLE {
            if mask & bit.0 != 0 {
                field.set(&mut context, field.get(self.context));
            }
            mask &= !bit.0;
        }
        well_formed(mask == 0, "the UMR's mask has a field that cannot be changed")?;
        let needed = words_needed(&context).map_err(Failure::bad_binding)?;
        allowed(needed <= room(&context), "the key is longer than its list can be")?;
        Ok(context)
    }

    /// Where the UMR's list goes in the key's: its offset in words, and its length in bytes.
    fn extent(&self, hca: &Hca, context: &Context) -> Result<(usize, usize), Failure> {
        let low = control::XLT_OFFSET.get(self.control);
        let high = control::XLT_OFFSET_47_16.get(self.control);
        let wide = hca.capabilities.has(cmd_hca_cap::UMR_EXTENDED_TRANSLATION_OFFSET);
        well_formed(high == 0 || wide, "this firmware's translation offsets have 16 bits")?;
        let offset = high << control::XLT_OFFSET.width | low;
        // Without the flag, the field is the length of a signature format.
        let is_offset = offset == 0 || self.has(UmrFlag::TRANSLATION_OFFSET_EN);
        well_formed(is_offset, "the model has no signature formats")?;
        let [offset, len] = [offset, control::XLT_OCTOWORDS.get(self.control)]
            .map(|octwords| octwords as usize * OCTWORD_LEN);
        let padded = (offset | len).is_multiple_of(UMR_FLEX_ALIGNMENT);
        well_formed(padded, "the UMR's list is not padded and aligned to 64 bytes")?;
        let room = if mode(context) == AccessMode::PA { 0 } else { room(context) };
        let fits = len == 0 || ((offset + len) / WORD_LEN) as u64 <= room;
        allowed(fits, "the UMR's list does not fit the key")?;
        let is_kept = len == 0 || offset + len <= MAX_LIST_LEN;
        allowed(is_kept, "the model keeps no list this long").map(|()| (offset / WORD_LEN, len))
    }

    fn list(
        &self,
        hca: &Hca,
        host: &mut dyn Host,
        pd: u32,
        len: usize,
    ) -> Result<Vec<u8>, Failure> {
        if self.has(UmrFlag::INLINE) || len == 0 {
            let list = self.rest.get(..len);
            return list.map(Vec::from).ok_or(Failure::bad_wqe("the UMR is shorter than its list"));
        }
        let agrees = wqe_data_seg::BYTE_COUNT.get(self.rest) == len as u64;
        well_formed(agrees, "the UMR's pointer does not have the length of its list")?;
        let (key, address) =
            (wqe_data_seg::LKEY.get32(self.rest), wqe_data_seg::ADDR.get(self.rest));
        let mut list = vec![0; len];
        let read = hca.mkeys.read(host, KeyedAddress { key, pd, address }, &mut list);
        read.map(|()| list).map_err(KeyError::failure)
    }
}

/// Carries out a whole UMR WQE for a queue of the PD `pd`. If it fails, the key is as it was.
pub(crate) fn execute(
    hca: &mut Hca,
    host: &mut dyn Host,
    pd: u32,
    wqe: &[u8],
) -> Result<(), Failure> {
    let umr = Umr::parse(wqe).ok_or(Failure::bad_wqe("the UMR is shorter than its segments"))?;
    let index = index_of(wqe_ctrl_seg::IMM.get32(umr.head));
    let missing = Failure::bad_binding("the key does not exist");
    let key = hca.mkeys.get(index).ok_or(missing)?;
    allowed(key.umem.is_none(), "a key in a umem cannot be changed")?;
    let context = umr.apply_to(key.context)?;
    let (old_pd, new_pd) = (key.pd(), mkc::PD.get32(&context));
    // ASSUMED: that the driver's own queues may move keys between domains, as Linux's does, and
    // that no other reaches beyond its domain.
    let privileged = hca.objects.owner(Kind::Pd.id(pd)) == Some(Uid::DRIVER);
    allowed(privileged || [old_pd, new_pd] == [pd; 2], "the key is of another protection domain")?;
    let (first, len) = umr.extent(hca, &context)?;
    let list = umr.list(hca, host, pd, len)?;
    if new_pd != old_pd {
        let moved = hca.objects.relink(Kind::Mkey.id(index), vec![Kind::Pd.id(new_pd)]);
        allowed(moved.is_ok(), "no such protection domain")?;
    }
    let key = hca.mkeys.get_mut(index).ok_or(missing)?;
    key.context = context;
    let (words, _) = list.as_chunks::<WORD_LEN>();
    if !words.is_empty() {
        key.list.resize(key.list.len().max(first + words.len()), 0);
        for (place, &word) in key.list[first..].iter_mut().zip(words) {
            *place = u64::from_be_bytes(word);
        }
    }
    hca.stats.wqes_umr += 1;
    Ok(())
}
