//! pcap and pcapng files.

use std::io::Cursor;

use cxpmd_emu::wire::capture::{CaptureReader, MAX_FRAME_LEN};
use cxpmd_testkit::tape::Tape;

/// A gzip header with no file name, and the start of a final, uncompressed DEFLATE block.
const GZIP_HEADER: [u8; 11] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 1];

fn pcap() -> Vec<u32> {
    let header = [0xa1b2_c3d4, 0x0004_0002, 0, 0, 0xffff, 1];
    [&header[..], &[0, 0, 64, 64], &[7; 16], &[1, 0, 16, 90], &[8; 4]].concat()
}

/// A section, an interface, a block to skip, and each kind of packet block.
fn pcapng() -> Vec<u32> {
    let blocks: [(u32, &[u32]); 6] = [
        (0x0a0d_0d0a, &[0x1a2b_3c4d, 1, !0, !0]),
        (1, &[1, 0, 0x0001_000d, 32, 0]),
        (4, &[0]),
        (6, &[0, 0, 0, 16, 16, 7, 7, 7, 7, 0x0004_0002, 4 << 5, 0]),
        (3, &[8, 8, 8]),
        (2, &[0, 0, 0, 4, 60, 9]),
    ];
    let block = |(kind, body): (u32, &[u32])| {
        let len = 4 * (body.len() as u32 + 3);
        [&[kind, len], body, &[len]].concat()
    };
    blocks.into_iter().flat_map(block).collect()
}

fn gzip(file: &[u8]) -> Vec<u8> {
    let len = file.len() as u16;
    let trailer = [crc32fast::hash(file), len.into()].map(u32::to_le_bytes).concat();
    [&GZIP_HEADER[..], &len.to_le_bytes(), &(!len).to_le_bytes(), file, &trailer].concat()
}

/// Reads a damaged capture to its end. An error must name the file.
pub fn file(tape: &mut Tape) -> bool {
    let mut words = if tape.one_in(3) { pcap() } else { pcapng() };
    for _ in 0..tape.below(3) {
        let at = tape.below(words.len());
        words[at] = tape.number() as u32;
    }
    let mut file: Vec<_> = words.into_iter().flat_map(u32::to_le_bytes).collect();
    if tape.one_in(4) {
        file = gzip(&file);
    }
    (0..tape.below(3)).for_each(|_| tape.damage(&mut file));
    let read = CaptureReader::new("name", Cursor::new(file)).and_then(|mut reader| {
        while let Some(frame) = reader.next_frame()? {
            assert!(frame.len() <= MAX_FRAME_LEN);
        }
        Ok(())
    });
    read.inspect_err(|error| assert!(error.to_string().starts_with("name: "), "{error}")).is_ok()
}
