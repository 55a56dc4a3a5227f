//! Writing and parsing captures without the model's own reader and writer, which are under test.

use pcap_file::DataLink;
use pcap_file::pcap::PcapParser;
use pcap_file::pcapng::{Block, PcapNgParser};

/// A little-endian pcap file that holds `frames`.
pub fn write(frames: &[Vec<u8>]) -> Vec<u8> {
    let mut file = [0xa1b2_c3d4, 0x0004_0002, 0, 0, 0xffff, 1].map(u32::to_le_bytes).concat();
    for frame in frames {
        let len = frame.len() as u32;
        file.extend([0, 0, len, len].map(u32::to_le_bytes).concat());
        file.extend(frame);
    }
    file
}

/// The Ethernet frames of a pcap or pcapng file, which must not be cut short.
pub fn parse(file: &[u8]) -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    if let Ok((mut rest, parser)) = PcapParser::new(file) {
        while !rest.is_empty() {
            let (after, record) = parser.next_raw_packet(rest).unwrap();
            frames.push(record.data.to_vec());
            rest = after;
        }
        return frames;
    }
    let (mut rest, mut parser) = PcapNgParser::new(file).unwrap();
    while !rest.is_empty() {
        let (after, block) = parser.next_block(rest).unwrap();
        let is_ethernet = |id: u32| parser.interfaces()[id as usize].linktype == DataLink::ETHERNET;
        match block {
            Block::EnhancedPacket(it) if is_ethernet(it.interface_id) => {
                frames.push(it.data.into())
            }
            Block::SimplePacket(it) if is_ethernet(0) => frames.push(it.data.into()),
            _ => {}
        }
        rest = after;
    }
    frames
}
