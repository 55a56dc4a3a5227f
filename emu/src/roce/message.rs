//! A message's bytes, as the data segments of a WQE lay them out.

use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use cxpmd_prm::{SEND_WQE_DS, TERMINATE_SCATTER_LIST_LKEY, wqe_data_seg, wqe_inline_seg};

use crate::hca::Hca;
use crate::hca::cqe::Failure;
use crate::hca::mkey::{Access, KeyError, Pointer};
use crate::host::Host;
use crate::stats::Stats;

/// What a byte count of zero stands for.
const LONGEST_SEGMENT: usize = 1 << 31;

enum Segment {
    Memory(Pointer),
    Inline(Box<[u8]>),
}

#[derive(Default)]
pub(super) struct Message {
    segments: Vec<(Segment, usize)>,
    len: usize,
}

impl Message {
    /// From the segments that end a send WQE.
    pub fn of_send(stats: &mut Stats, mut segments: &[u8], pd: u32) -> Result<Self, Failure> {
        let mut message = Self::default();
        while !segments.is_empty() {
            let mut taken = wqe_data_seg::BYTES;
            if wqe_inline_seg::INLINE.is_set(segments) {
                let len = wqe_inline_seg::BYTE_COUNT.get(segments) as usize;
                let data = wqe_inline_seg::DATA.of(segments).get(..len);
                let data = data.ok_or(Failure::bad_length("inlined data is cut short"))?;
                message.push(Segment::Inline(data.into()), len);
                taken = (wqe_inline_seg::BYTES + len).next_multiple_of(SEND_WQE_DS);
                stats.inline_segments += 1;
            } else {
                message.push_pointer(segments, pd);
                stats.pointer_segments += 1;
            }
            segments = segments.get(taken..).unwrap_or_default();
        }
        Ok(message)
    }

    /// From the scatter list of a receive WQE.
    pub fn of_receive(segments: &[u8], pd: u32) -> Self {
        let mut message = Self::default();
        segments
            .chunks_exact(wqe_data_seg::BYTES)
            .take_while(|segment| wqe_data_seg::LKEY.get32(segment) != TERMINATE_SCATTER_LIST_LKEY)
            .for_each(|segment| message.push_pointer(segment, pd));
        message
    }

    fn push_pointer(&mut self, segment: &[u8], pd: u32) {
        let (key, address) = (wqe_data_seg::LKEY.get32(segment), wqe_data_seg::ADDR.get(segment));
        let len = wqe_inline_seg::BYTE_COUNT.get(segment) as usize;
        let len = if len == 0 { LONGEST_SEGMENT } else { len };
        self.push(Segment::Memory(Pointer { key, pd, address }), len);
    }

    fn push(&mut self, segment: Segment, len: usize) {
        self.segments.push((segment, len));
        self.len += len;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn has_inline_data(&self) -> bool {
        self.segments.iter().any(|(segment, _)| matches!(segment, Segment::Inline(_)))
    }

    /// Whether the keys allow `access` to all of it.
    pub fn check(&self, hca: &Hca, access: Access) -> Result<(), Failure> {
        self.each_part(0, self.len, |segment, _, part| match *segment {
            Segment::Memory(at) => hca.mkeys.check(at, part.len(), access),
            Segment::Inline(_) => Ok(()),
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
            Segment::Memory(start) => {
                read(hca, host, after(*start, skip), Access::LocalRead, &mut out[part])
            }
            Segment::Inline(data) => {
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
            Segment::Memory(start) => {
                write(hca, host, after(start, skip), Access::LocalWrite, &bytes[part])
            }
            Segment::Inline(_) => Err(KeyError::NotAllowed),
        })
    }

    pub fn check_room(&self, len: usize) -> Result<(), Failure> {
        let too_long = Failure::bad_length("the message is longer than the WQE's buffers");
        if len <= self.len { Ok(()) } else { Err(too_long) }
    }

    /// Visits each segment that holds some of the `len` bytes from `offset`, with where in it they
    /// start and which of them they are.
    #[inline]
    fn each_part(
        &self,
        mut offset: usize,
        len: usize,
        mut visit: impl FnMut(&Segment, usize, Range<usize>) -> Result<(), KeyError>,
    ) -> Result<(), Failure> {
        let mut done = 0;
        for (segment, segment_len) in &self.segments {
            let here = segment_len.saturating_sub(offset).min(len - done);
            if here > 0 {
                visit(segment, offset, done..done + here).map_err(KeyError::failure)?;
            }
            (offset, done) = (offset.saturating_sub(*segment_len), done + here);
        }
        Ok(())
    }
}

pub(super) fn after(pointer: Pointer, len: usize) -> Pointer {
    Pointer { address: pointer.address.wrapping_add(len as u64), ..pointer }
}

/// One read of payload over the bus.
pub(super) fn read(
    hca: &mut Hca,
    host: &mut dyn Host,
    at: Pointer,
    access: Access,
    out: &mut [u8],
) -> Result<(), KeyError> {
    if out.is_empty() {
        return Ok(());
    }
    hca.stats.rdma_payload_reads += 1;
    hca.mkeys.read_as(host, at, access, out)
}

pub(super) fn write(
    hca: &Hca,
    host: &mut dyn Host,
    at: Pointer,
    access: Access,
    bytes: &[u8],
) -> Result<(), KeyError> {
    hca.mkeys.write_as(host, at, access, bytes)
}

/// Writes the last byte last, as a card does: programs wait for a message by watching it.
pub(super) fn write_in_order(
    hca: &Hca,
    host: &mut dyn Host,
    at: Pointer,
    bytes: &[u8],
) -> Result<(), KeyError> {
    let Some((&last, body)) = bytes.split_last() else { return Ok(()) };
    write(hca, host, at, Access::RemoteWrite, body)?;
    fence(Ordering::Release);
    write(hca, host, after(at, body.len()), Access::RemoteWrite, &[last])
}
