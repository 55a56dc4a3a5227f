//! Builds capture files byte by byte, apart from the code that reads them.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

pub const MICROSECONDS: u32 = 0xa1b2_c3d4;
pub const NANOSECONDS: u32 = 0xa1b2_3c4d;
pub const ETHERNET: u16 = 1;
pub const RAW_IP: u16 = 101;
pub const LINUX_COOKED: u16 = 113;

/// A byte order, and the parts of a file in it.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    Big,
    Little,
}

impl Order {
    pub const BOTH: [Self; 2] = [Self::Big, Self::Little];

    fn arrange<const N: usize>(self, mut big_endian: [u8; N]) -> [u8; N] {
        if matches!(self, Self::Little) {
            big_endian.reverse();
        }
        big_endian
    }

    pub fn words(self, words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| self.arrange(word.to_be_bytes())).collect()
    }

    fn halves(self, first: u16, second: u16) -> Vec<u8> {
        [first, second].map(|half| self.arrange(half.to_be_bytes())).concat()
    }

    /// Its snapshot length is 64, which longer frames then exceed, as they do in real files.
    pub fn pcap_header(self, magic: u32, link: u32) -> Vec<u8> {
        [self.words(&[magic]), self.halves(2, 4), self.words(&[0, 0, 64, link])].concat()
    }

    pub fn record(self, captured: &[u8], original_len: usize) -> Vec<u8> {
        let header = self.words(&[7, 999_999_999, captured.len() as u32, original_len as u32]);
        [&header, captured].concat()
    }

    pub fn pcap(self, magic: u32, frames: &[Vec<u8>]) -> Vec<u8> {
        let records = frames.iter().flat_map(|frame| self.record(frame, frame.len()));
        self.pcap_header(magic, ETHERNET.into()).into_iter().chain(records).collect()
    }

    /// Pads each part to whole words.
    pub fn block(self, kind: u32, parts: &[&[u8]]) -> Vec<u8> {
        let mut body = Vec::new();
        for part in parts {
            body.extend(*part);
            body.resize(body.len().next_multiple_of(4), 0);
        }
        let len = body.len() as u32 + 12;
        [self.words(&[kind, len]), body, self.words(&[len])].concat()
    }

    /// A comment that is not UTF-8, and then the option.
    pub fn option(self, code: u16, value: &[u8]) -> Vec<u8> {
        let comment = [&self.halves(1, 3)[..], b"\xe9t\xe9\0"].concat();
        [&comment[..], &self.halves(code, value.len() as u16), value].concat()
    }

    pub fn section(self) -> Vec<u8> {
        let magic = self.words(&[0x1a2b_3c4d]);
        self.block(0x0a0d_0d0a, &[&magic, &self.halves(1, 0), &[0xff; 8], &self.option(4, b"test")])
    }

    pub fn interface(self, link_type: u16, snap_len: u32, options: &[u8]) -> Vec<u8> {
        self.block(1, &[&self.halves(link_type, 0), &self.words(&[snap_len]), options])
    }

    pub fn obsolete(self, interface: u16, frame: &[u8]) -> Vec<u8> {
        let len = frame.len() as u32;
        self.block(2, &[&self.halves(interface, 9), &self.words(&[0, 0, len, len]), frame])
    }

    pub fn simple(self, captured: &[u8], original_len: u32) -> Vec<u8> {
        self.block(3, &[&self.words(&[original_len]), captured])
    }

    pub fn enhanced(self, interface: u32, frame: &[u8], options: &[u8]) -> Vec<u8> {
        let len = frame.len() as u32;
        self.block(6, &[&self.words(&[interface, u32::MAX, 0, len, len]), frame, options])
    }

    pub fn pcapng(self, frames: &[Vec<u8>]) -> Vec<u8> {
        let packets = frames.iter().flat_map(|frame| self.enhanced(0, frame, &[])).collect();
        [self.section(), self.interface(ETHERNET, 0, &[]), packets].concat()
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The same frames in each format and byte order.
pub fn plain_formats(frames: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let formats = |order: Order| {
        [order.pcap(MICROSECONDS, frames), order.pcap(NANOSECONDS, frames), order.pcapng(frames)]
    };
    Order::BOTH.map(formats).concat()
}
