//! Packet capture files.
//!
//! The `pcap-file` crate writes them, and decodes the classic header and the link types. Its
//! readers do not suit a replay: they take 8 MB each and fill it before they report an absurd
//! length, and then as an end of file; and they give up over what a replay never uses, such as a
//! frame longer than the stated snapshot length, an odd timestamp, or a comment that is not UTF-8.

mod pcap;
mod pcapng;
mod reader;
mod source;
mod writer;

pub use reader::{CaptureReader, read_frames};
pub use writer::CaptureWriter;

/// The longest frame that is read from a capture. A record that claims more is corrupt: Linux's
/// largest aggregates are half of this.
pub const MAX_FRAME_LEN: usize = 1 << 20;

const LINK_TYPE_ETHERNET: u16 = 1;

/// One packet in the buffer that a format's parser filled.
struct Record {
    captured: std::ops::Range<usize>,
    original_len: usize,
    /// How much of the original length is a frame check sequence.
    fcs_len: usize,
    link_type: u16,
}
