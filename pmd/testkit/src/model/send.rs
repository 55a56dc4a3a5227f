//! Ethernet send WQEs, and posting them to a [`Port`].

use cxpmd_prm::{wqe_ctrl_seg as control, *};
use etherparse::{IpHeaders, Ipv4Header, PacketBuilder, TcpHeader};

use super::host::PAGE;
use super::port::{Port, SIZE, data_segment};

fn whole_segments(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(SEND_WQE_DS), 0);
    bytes
}

/// An Ethernet segment, with `checksums` as its `cs_flags` and `header` inlined.
pub fn ethernet(checksums: u8, header: &[u8]) -> Vec<u8> {
    let mut segment = vec![0; wqe_eth_seg::INLINE_HDR_START.byte()];
    wqe_eth_seg::CS_FLAGS.set(&mut segment, checksums);
    wqe_eth_seg::INLINE_HDR_SZ.set(&mut segment, header.len() as u64);
    whole_segments([&segment, header].concat())
}

/// An inline data segment.
pub fn inline(data: &[u8]) -> Vec<u8> {
    whole_segments([&(1 << 31 | data.len() as u32).to_be_bytes(), data].concat())
}

/// A TCP frame with valid checksums. `flags[0]` sets CWR, and `flags[1]` sets PSH and FIN.
pub fn tcp(is_v6: bool, id: u16, sequence: u32, flags: [bool; 2], payload: &[u8]) -> Vec<u8> {
    let builder = PacketBuilder::ethernet2([2; 6], [4; 6]);
    let builder = if is_v6 {
        builder.ipv6([1; 16], [2; 16], 64)
    } else {
        let header = Ipv4Header { identification: id, ..Ipv4Header::default() };
        builder.ip(IpHeaders::Ipv4(header, Default::default()))
    };
    let mut header = TcpHeader::new(7, 9, sequence, 100);
    (header.ack, header.cwr, header.psh, header.fin) = (true, flags[0], flags[1], flags[1]);
    let mut frame = Vec::new();
    builder.tcp_header(header).write(&mut frame, payload).unwrap();
    frame
}

impl Port {
    /// Copies `data` to new host memory, and returns a data segment for it.
    pub fn buffer(&mut self, data: &[u8]) -> Vec<u8> {
        let address = self.allocate(PAGE);
        self.write(address, data);
        data_segment(self.key, address, data.len())
    }

    /// Writes a WQE and the doorbell record, but does not ring the doorbell.
    pub fn post_wqe(&mut self, opcode: WqeOpcode, signalled: bool, segments: &[Vec<u8>]) {
        let mut wqe = [vec![0; control::BYTES], segments.concat()].concat();
        let segments = (wqe.len() / SEND_WQE_DS) as u64;
        control::WQE_INDEX.set(&mut wqe, self.sq.count);
        control::OPCODE.set(&mut wqe, opcode);
        control::QPN.set(&mut wqe, self.sq.number);
        control::DS.set(&mut wqe, segments);
        control::FM_CE_SE.set(&mut wqe, if signalled { WqeControl::CQ_UPDATE.0 } else { 0 });
        for block in wqe.chunks(SEND_WQE_BB) {
            self.write(self.sq.buffer + self.sq.count % SIZE * SEND_WQE_BB as u64, block);
            self.sq.count += 1;
        }
        self.write(self.sq.record + 4, &(self.sq.count as u32).to_be_bytes());
    }

    /// Writes a 64-bit register of the port's UAR.
    pub fn write_uar(&mut self, register: usize, value: u64) {
        let offset = self.uar * PAGE + register as u64;
        self.bar_write(offset, &value.to_be_bytes());
    }

    /// Rings the SQ's doorbell, runs the card, and returns the new CQEs.
    pub fn ring_sq(&mut self) -> Vec<Vec<u8>> {
        self.write_uar(UAR_BLUEFLAME + 256, self.sq.number << 8);
        self.completions()
    }

    /// Posts an LSO WQE for `message`, with its first `inlined` bytes in the Ethernet segment.
    pub fn post_lso(&mut self, message: &[u8], inlined: usize, mss: u16) {
        let mut segment = ethernet(0xc0, &message[..inlined]);
        wqe_eth_seg::MSS.set(&mut segment, mss);
        let segments = [segment, self.buffer(&message[inlined..])];
        self.post_wqe(WqeOpcode::LSO, true, &segments);
    }
}
