//! Classic pcap with nanosecond times.

use std::io::{self, BufWriter, Write};
use std::time::{Duration, SystemTime};

use super::ring::Frame;
use super::tap;

const NANOSECOND_MAGIC: u32 = 0xa1b2_3c4d;
/// 2.4, as two little-endian halves.
const VERSION: u32 = 4 << 16 | 2;
const LINK_TYPE_ETHERNET: u32 = 1;
/// A VLAN tag follows the two addresses.
const TAG_OFFSET: usize = 12;
const TAG_PROTOCOL: u16 = 0x8100;
const BUFFER: usize = 64 << 10;

pub(super) struct Pcap<W: Write> {
    out: BufWriter<W>,
    snap_len: usize,
    /// When the taps' clock started, since 1970.
    origin: Duration,
}

impl<W: Write> Pcap<W> {
    /// Writes the header at once, so that a file that takes nothing fails here.
    pub fn new(out: W, snap_len: usize) -> io::Result<Self> {
        let today = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let origin = today.saturating_sub(Duration::from_nanos(tap::now()));
        let mut pcap = Self { out: BufWriter::with_capacity(BUFFER, out), snap_len, origin };
        pcap.put(&[NANOSECOND_MAGIC, VERSION, 0, 0, snap_len as u32, LINK_TYPE_ETHERNET])?;
        pcap.flush()?;
        Ok(pcap)
    }

    pub fn write(&mut self, frame: Frame) -> io::Result<()> {
        let Frame { time, mut len, tag, mut bytes } = frame;
        if let Some(tci) = tag {
            let tag = (u32::from(TAG_PROTOCOL) << 16 | u32::from(tci)).to_be_bytes();
            if bytes.len() >= TAG_OFFSET {
                bytes.splice(TAG_OFFSET..TAG_OFFSET, tag);
            }
            len += tag.len();
        }
        bytes.truncate(self.snap_len);
        let time = self.origin + Duration::from_nanos(time);
        self.put(&[time.as_secs() as u32, time.subsec_nanos(), bytes.len() as u32, len as u32])?;
        self.out.write_all(&bytes)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn put(&mut self, words: &[u32]) -> io::Result<()> {
        words.iter().try_for_each(|word| self.out.write_all(&word.to_le_bytes()))
    }
}
