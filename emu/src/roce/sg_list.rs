//! The scatter/gather list of a WQE: the SGEs or inline data that hold one message.

use std::ops::Range;

use cxpmd_prm::{SEND_WQE_DS, TERMINATE_SCATTER_LIST_LKEY, wqe_data_seg, wqe_inline_seg};

use super::payload;
use crate::hca::Hca;
use crate::hca::cqe::Failure;
use crate::hca::mkey::{Access, KeyError, KeyedAddress};
use crate::host::Host;
use crate::stats::Stats;

/// An SGE with a byte count of zero has this length.
const MAX_SGE_LEN: usize = 1 << 31;

enum Sge {
    Memory(KeyedAddress),
    Inline(Box<[u8]>),
}

#[derive(Default)]
pub(super) struct SgList {
    sges: Vec<(Sge, usize)>,
    len: usize,
}

impl SgList {
    /// From the segments that end a send WQE.
    pub fn of_send(stats: &mut Stats, mut segments: &[u8], pd: u32) -> Result<Self, Failure> {
        let mut sg_list = Self::default();
        while !segments.is_empty() {
            let mut taken = wqe_data_seg::BYTES;
            if wqe_inline_seg::INLINE.is_set(segments) {
                let len = wqe_inline_seg::BYTE_COUNT.get(segments) as usize;
                let data = wqe_inline_seg::DATA.of(segments).get(..len);
                let data = data.ok_or(Failure::bad_length("inlined data is cut short"))?;
                sg_list.push(Sge::Inline(data.into()), len);
                taken = (wqe_inline_seg::BYTES + len).next_multiple_of(SEND_WQE_DS);
                stats.inline_segments += 1;
            } else {
                sg_list.push_pointer(segments, pd);
                stats.pointer_segments += 1;
            }
            segments = segments.get(taken..).unwrap_or_default();
        }
        Ok(sg_list)
    }

    /// From the scatter list of a receive WQE.
    pub fn of_receive(segments: &[u8], pd: u32) -> Self {
        let mut sg_list = Self::default();
        segments
            .chunks_exact(wqe_data_seg::BYTES)
            .take_while(|segment| wqe_data_seg::LKEY.get32(segment) != TERMINATE_SCATTER_LIST_LKEY)
            .for_each(|segment| sg_list.push_pointer(segment, pd));
        sg_list
    }

    fn push_pointer(&mut self, segment: &[u8], pd: u32) {
        let (key, address) = (wqe_data_seg::LKEY.get32(segment), wqe_data_seg::ADDR.get(segment));
        let len = wqe_inline_seg::BYTE_COUNT.get(segment) as usize;
        let len = if len == 0 { MAX_SGE_LEN } else { len };
        self.push(Sge::Memory(KeyedAddress { key, pd, address }), len);
    }

    fn push(&mut self, segment: Sge, len: usize) {
        self.sges.push((segment, len));
        self.len += len;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn has_inline_data(&self) -> bool {
        self.sges.iter().any(|(segment, _)| matches!(segment, Sge::Inline(_)))
    }

    /// Whether the keys allow `access` to all of it.
    pub fn check(&self, hca: &Hca, access: Access) -> Result<(), Failure> {
        self.each_part(0, self.len, |segment, _, part| match *segment {
            Sge::Memory(at) => hca.mkeys.check(at, part.len(), access),
            Sge::Inline(_) => Ok(()),
        })
    }

    pub fn read(
        &self,
        hca: &mut Hca,
        host: &mut dyn Host,
        offset: usize,
        out: &mut [u8],
    ) -> Result<(), Failure> {
        self.each_part(offset, out.len(), |segment, skip, part| match segment {
            Sge::Memory(start) => payload::read(
                hca,
                host,
                payload::after(*start, skip),
                Access::LocalRead,
                &mut out[part],
            ),
            Sge::Inline(data) => {
                out[part.clone()].copy_from_slice(&data[skip..][..part.len()]);
                Ok(())
            }
        })
    }

    pub fn write(
        &self,
        hca: &Hca,
        host: &mut dyn Host,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Failure> {
        self.check_room(offset + bytes.len())?;
        self.each_part(offset, bytes.len(), |segment, skip, part| match *segment {
            Sge::Memory(start) => payload::write(
                hca,
                host,
                payload::after(start, skip),
                Access::LocalWrite,
                &bytes[part],
            ),
            Sge::Inline(_) => Err(KeyError::NotAllowed),
        })
    }

    pub fn check_room(&self, len: usize) -> Result<(), Failure> {
        let too_long = Failure::bad_length("the message is longer than the WQE's buffers");
        if len <= self.len { Ok(()) } else { Err(too_long) }
    }

    /// Visits each SGE that holds some of the `len` bytes from `offset`. `visit` gets the offset of
    /// its part in the SGE, and the part's range among those `len` bytes.
    #[inline]
    fn each_part(
        &self,
        mut offset: usize,
        len: usize,
        mut visit: impl FnMut(&Sge, usize, Range<usize>) -> Result<(), KeyError>,
    ) -> Result<(), Failure> {
        let mut done = 0;
        for (segment, segment_len) in &self.sges {
            let here = segment_len.saturating_sub(offset).min(len - done);
            if here > 0 {
                visit(segment, offset, done..done + here).map_err(KeyError::failure)?;
            }
            (offset, done) = (offset.saturating_sub(*segment_len), done + here);
        }
        Ok(())
    }
}
