//! The bytes of a capture, unzipped if need be, and what can be wrong with them.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

use flate2::read::MultiGzDecoder;
use pcap_file::Endianness;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BUFFER_LEN: usize = 64 << 10;

/// Why reading cannot go on.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("the capture is cut off")]
    CutOff,
    #[error("the capture is corrupt ({0})")]
    Corrupt(String),
    #[error("{0}")]
    Unsupported(String),
    #[error("cannot be read ({0})")]
    Unreadable(io::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof => Self::CutOff,
            _ if error.raw_os_error().is_none() => Self::Corrupt(error.to_string()),
            _ => Self::Unreadable(error),
        }
    }
}

/// Passes a length that the file states, unless it is over `limit`.
pub(super) fn bounded(len: u32, limit: usize) -> Result<usize, Fault> {
    if len as usize > limit {
        return Err(Fault::Corrupt(format!("a record claims {len} bytes; the limit is {limit}")));
    }
    Ok(len as usize)
}

pub(super) struct Source(BufReader<Box<dyn Read + Send>>);

impl Source {
    /// Tells gzip by its content. It never seeks, so `input` may be a pipe.
    pub(super) fn new(mut input: impl Read + Send + 'static) -> Result<Self, Fault> {
        let mut start = Vec::new();
        input.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
        let zipped = start == GZIP_MAGIC;
        let whole = Cursor::new(start).chain(input);
        let plain: Box<dyn Read + Send> =
            if zipped { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };
        Ok(Self(BufReader::with_capacity(BUFFER_LEN, plain)))
    }

    pub(super) fn at_end(&mut self) -> Result<bool, Fault> {
        loop {
            match self.0.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                filled => return Ok(filled?.is_empty()),
            }
        }
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Replaces what `buffer` holds with the next `len` bytes.
    pub(super) fn fill(&mut self, buffer: &mut Vec<u8>, len: usize) -> Result<(), Fault> {
        buffer.resize(len, 0);
        Ok(self.0.read_exact(buffer)?)
    }

    pub(super) fn skip(&mut self, len: usize) -> Result<(), Fault> {
        let skipped = io::copy(&mut self.0.by_ref().take(len as u64), &mut io::sink())?;
        if skipped < len as u64 { Err(Fault::CutOff) } else { Ok(()) }
    }
}

/// Takes fields off the front of a header or block.
pub(super) struct Fields<'a> {
    pub(super) rest: &'a [u8],
    pub(super) order: Endianness,
}

impl<'a> Fields<'a> {
    pub(super) fn bytes(&mut self, len: usize) -> Result<&'a [u8], Fault> {
        let overrun = || Fault::Corrupt("a block is too short for what it holds".into());
        self.rest.split_off(..len).ok_or_else(overrun)
    }

    pub(super) fn u16(&mut self) -> Result<u16, Fault> {
        Ok(self.number(size_of::<u16>())? as u16)
    }

    pub(super) fn u32(&mut self) -> Result<u32, Fault> {
        self.number(size_of::<u32>())
    }

    fn number(&mut self, len: usize) -> Result<u32, Fault> {
        let bytes = self.bytes(len)?.iter();
        let append = |number: u32, byte: &u8| number << u8::BITS | u32::from(*byte);
        Ok(match self.order {
            Endianness::Big => bytes.fold(0, append),
            Endianness::Little => bytes.rfold(0, append),
        })
    }
}
