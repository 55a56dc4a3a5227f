//! The pcapng format: sections, each with its own byte order and interfaces.

use pcap_file::Endianness;

use super::source::{Fault, Fields, Source, bounded};
use super::{LINK_TYPE_ETHERNET, MAX_FRAME_LEN, Record};

/// The type of a section's first block, which reads the same in both byte orders.
pub(super) const SECTION_HEADER: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];
const INTERFACE: u32 = 1;
const OBSOLETE_PACKET: u32 = 2;
const SIMPLE_PACKET: u32 = 3;
const ENHANCED_PACKET: u32 = 6;

const BYTE_ORDER_MAGIC: u32 = 0x1a2b_3c4d;
const MAJOR_VERSION: u16 = 1;
/// Blocks, packets and options are padded to whole words.
const WORD: usize = 4;
/// The type, and the length before and after the body.
const BLOCK_OVERHEAD: usize = 3 * WORD;
const TIMESTAMP_LEN: usize = 8;

const OPTION_END: u16 = 0;
const OPTION_PACKET_FLAGS: u16 = 2;
const OPTION_INTERFACE_FCS_LEN: u16 = 13;
const FLAGS_FCS_LEN_SHIFT: u32 = 5;
const FLAGS_FCS_LEN_MASK: u32 = 0xf;

/// A block that is read into memory: a frame and room for its options.
const MAX_READ_BLOCK_LEN: usize = 2 * MAX_FRAME_LEN;
/// A block that is passed over, such as a table of names or of TLS secrets.
const MAX_SKIPPED_BLOCK_LEN: usize = 256 << 20;
const MAX_INTERFACES: usize = 1 << 16;

struct Interface {
    link_type: u16,
    /// 0 for no limit.
    snap_len: u32,
    fcs_len: usize,
}

pub(super) struct PcapNg {
    order: Endianness,
    interfaces: Vec<Interface>,
    /// Ethernet if any interface so far was, and otherwise the last one's.
    pub(super) link_type: Option<u16>,
}

impl PcapNg {
    /// Reads the first section's header, whose type has been read.
    pub(super) fn open(source: &mut Source) -> Result<Self, Fault> {
        let mut file = Self { order: Endianness::Little, interfaces: Vec::new(), link_type: None };
        file.start_section(source)?;
        Ok(file)
    }

    pub(super) fn next_record(
        &mut self,
        source: &mut Source,
        body: &mut Vec<u8>,
    ) -> Result<Option<Record>, Fault> {
        while !source.at_end()? {
            let kind = source.array::<WORD>()?;
            if kind == SECTION_HEADER {
                self.start_section(source)?;
                continue;
            }
            let kind = self.fields(&kind).u32()?;
            let len = source.array()?;
            if !matches!(kind, INTERFACE | OBSOLETE_PACKET | SIMPLE_PACKET | ENHANCED_PACKET) {
                source.skip(self.body_len(len, 0, MAX_SKIPPED_BLOCK_LEN)?)?;
                end_block(source, len)?;
                continue;
            }
            source.fill(body, self.body_len(len, 0, MAX_READ_BLOCK_LEN)?)?;
            end_block(source, len)?;
            match kind {
                INTERFACE => self.add_interface(body)?,
                SIMPLE_PACKET => return self.simple_packet(body).map(Some),
                _ => return self.packet(kind, body).map(Some),
            }
        }
        Ok(None)
    }

    fn fields<'a>(&self, rest: &'a [u8]) -> Fields<'a> {
        Fields { rest, order: self.order }
    }

    /// What is left of the body of a block of length `len`, of which `read` bytes are read.
    fn body_len(&self, len: [u8; WORD], read: usize, limit: usize) -> Result<usize, Fault> {
        let len = bounded(self.fields(&len).u32()?, limit)?;
        let left = len.checked_sub(BLOCK_OVERHEAD + read).filter(|left| left.is_multiple_of(WORD));
        left.ok_or_else(|| Fault::Corrupt(format!("no block can be {len} bytes long")))
    }

    fn start_section(&mut self, source: &mut Source) -> Result<(), Fault> {
        let len = source.array()?;
        self.order = match source.array::<WORD>()? {
            magic if magic == BYTE_ORDER_MAGIC.to_be_bytes() => Endianness::Big,
            magic if magic == BYTE_ORDER_MAGIC.to_le_bytes() => Endianness::Little,
            _ => return Err(Fault::Corrupt("a section does not state its byte order".into())),
        };
        let version = self.fields(&source.array::<WORD>()?).u16()?;
        if version != MAJOR_VERSION {
            return Err(Fault::Unsupported(format!("pcapng version {version} is not supported")));
        }
        source.skip(self.body_len(len, 2 * WORD, MAX_SKIPPED_BLOCK_LEN)?)?;
        self.interfaces.clear();
        end_block(source, len)
    }

    fn add_interface(&mut self, body: &[u8]) -> Result<(), Fault> {
        if self.interfaces.len() == MAX_INTERFACES {
            return Err(Fault::Corrupt(format!("a section has over {MAX_INTERFACES} interfaces")));
        }
        let mut fields = self.fields(body);
        let (link_type, _reserved, snap_len) = (fields.u16()?, fields.u16()?, fields.u32()?);
        // The specification says bits and its example gives bytes; writers follow either.
        let fcs_len = match find_option(fields, OPTION_INTERFACE_FCS_LEN) {
            Some(&[bits]) if u32::from(bits) >= u8::BITS => usize::from(bits) / u8::BITS as usize,
            Some(&[bytes]) => bytes.into(),
            _ => 0,
        };
        self.interfaces.push(Interface { link_type, snap_len, fcs_len });
        if self.link_type != Some(LINK_TYPE_ETHERNET) {
            self.link_type = Some(link_type);
        }
        Ok(())
    }

    fn interface(&self, id: u32) -> Result<&Interface, Fault> {
        let unknown = || Fault::Corrupt(format!("interface {id} has not been described"));
        self.interfaces.get(id as usize).ok_or_else(unknown)
    }

    fn simple_packet(&self, body: &[u8]) -> Result<Record, Fault> {
        let interface = self.interface(0)?;
        let mut fields = self.fields(body);
        let original_len = fields.u32()?;
        let captured_len = match interface.snap_len {
            0 => original_len,
            snap_len => original_len.min(snap_len),
        };
        interface.take_packet(body, &mut fields, captured_len, original_len)
    }

    /// An enhanced packet block, or the obsolete one, which differs only in its first word.
    fn packet(&self, kind: u32, body: &[u8]) -> Result<Record, Fault> {
        let mut fields = self.fields(body);
        let mut first = self.fields(fields.bytes(WORD)?);
        let id = if kind == OBSOLETE_PACKET { first.u16()?.into() } else { first.u32()? };
        fields.bytes(TIMESTAMP_LEN)?;
        let (captured_len, original_len) = (fields.u32()?, fields.u32()?);
        let mut record =
            self.interface(id)?.take_packet(body, &mut fields, captured_len, original_len)?;
        let flags = find_option(fields, OPTION_PACKET_FLAGS);
        let flags = flags.and_then(|flags| self.fields(flags).u32().ok()).unwrap_or(0);
        let fcs_len = flags >> FLAGS_FCS_LEN_SHIFT & FLAGS_FCS_LEN_MASK;
        if fcs_len != 0 {
            record.fcs_len = fcs_len as usize;
        }
        Ok(record)
    }
}

impl Interface {
    /// Takes a packet's padded bytes from `fields`, which is the unread end of `body`.
    fn take_packet(
        &self,
        body: &[u8],
        fields: &mut Fields<'_>,
        captured_len: u32,
        original_len: u32,
    ) -> Result<Record, Fault> {
        let start = body.len() - fields.rest.len();
        let captured_len = bounded(captured_len, MAX_FRAME_LEN)?;
        fields.bytes(captured_len.next_multiple_of(WORD))?;
        Ok(Record {
            captured: start..start + captured_len,
            original_len: original_len as usize,
            fcs_len: self.fcs_len,
            link_type: self.link_type,
        })
    }
}

fn end_block(source: &mut Source, len: [u8; WORD]) -> Result<(), Fault> {
    if source.array()? == len {
        Ok(())
    } else {
        Err(Fault::Corrupt("the lengths before and after a block differ".into()))
    }
}

/// A malformed list of options ends the search: the block's own length keeps the file in step.
fn find_option(mut options: Fields<'_>, wanted: u16) -> Option<&[u8]> {
    loop {
        let code = options.u16().ok().filter(|code| *code != OPTION_END)?;
        let len = usize::from(options.u16().ok()?);
        let padded = options.bytes(len.next_multiple_of(WORD)).ok()?;
        if code == wanted {
            return Some(&padded[..len]);
        }
    }
}
