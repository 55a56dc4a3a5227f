//! The classic pcap format.

use pcap_file::Endianness;
use pcap_file::pcap::PcapHeader;

use super::source::{Fault, Fields, Source, bounded};
use super::{MAX_FRAME_LEN, Record};

/// For micro- and nanosecond timestamps.
const MAGICS: [u32; 2] = [0xa1b2_c3d4, 0xa1b2_3c4d];
const HEADER_LEN_AFTER_MAGIC: usize = 20;
const MAJOR_VERSION: u16 = 2;
pub(super) const RECORD_HEADER_LEN: usize = 16;
const TIMESTAMP_LEN: usize = 8;
/// In the link type's word: the top four bits give the check sequence's length in 16-bit words.
const FCS_LEN_PRESENT: u32 = 1 << 26;
const FCS_WORDS_SHIFT: u32 = 28;

pub(super) struct Pcap {
    order: Endianness,
    pub(super) link_type: u16,
    fcs_len: usize,
}

impl Pcap {
    pub(super) fn has_magic(magic: [u8; 4]) -> bool {
        MAGICS.iter().any(|known| magic == known.to_be_bytes() || magic == known.to_le_bytes())
    }

    /// Reads the rest of the file header.
    pub(super) fn open(magic: [u8; 4], source: &mut Source) -> Result<Self, Fault> {
        let bytes = [&magic[..], &source.array::<HEADER_LEN_AFTER_MAGIC>()?].concat();
        let (_, header) =
            PcapHeader::from_slice(&bytes).map_err(|error| Fault::Corrupt(error.to_string()))?;
        if header.version_major != MAJOR_VERSION {
            let version = header.version_major;
            return Err(Fault::Unsupported(format!("pcap version {version} is not supported")));
        }
        let link = u32::from(header.datalink);
        let fcs_words = if link & FCS_LEN_PRESENT == 0 { 0 } else { link >> FCS_WORDS_SHIFT };
        Ok(Self {
            order: header.endianness,
            link_type: link as u16,
            fcs_len: fcs_words as usize * size_of::<u16>(),
        })
    }

    pub(super) fn next_record(
        &self,
        source: &mut Source,
        buffer: &mut Vec<u8>,
    ) -> Result<Option<Record>, Fault> {
        if source.at_end()? {
            return Ok(None);
        }
        let header = source.array::<RECORD_HEADER_LEN>()?;
        let mut fields = Fields { rest: &header[TIMESTAMP_LEN..], order: self.order };
        let captured_len = bounded(fields.u32()?, MAX_FRAME_LEN)?;
        source.fill(buffer, captured_len)?;
        Ok(Some(Record {
            captured: 0..captured_len,
            original_len: fields.u32()? as usize,
            fcs_len: self.fcs_len,
            link_type: self.link_type,
        }))
    }
}
