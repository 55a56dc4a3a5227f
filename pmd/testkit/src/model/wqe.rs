//! Send WQEs, built a segment at a time.

use cxpmd_prm::{wqe_ctrl_seg as control, *};

use super::node::{Address, DC_KEY};

/// A send WQE: a control segment, an address vector for DC or UD, and the other segments.
#[derive(Clone)]
pub struct Wqe {
    control: [u8; control::BYTES],
    vector: Vec<u8>,
    rest: Vec<u8>,
}

impl Wqe {
    /// A signalled WQE that has only its control segment.
    pub fn new(opcode: WqeOpcode) -> Self {
        let wqe = Self { control: [0; control::BYTES], vector: Vec::new(), rest: Vec::new() };
        wqe.with(control::OPCODE, opcode).with(control::FM_CE_SE, WqeControl::CQ_UPDATE)
    }

    /// A send with inline data.
    pub fn send(data: &[u8]) -> Self {
        Self::new(WqeOpcode::SEND).inline(data)
    }

    /// An RDMA write, read or atomic on `address` under the `rkey` `key`.
    pub fn remote(opcode: WqeOpcode, key: u64, address: u64) -> Self {
        Self::new(opcode).then(&[address, key << 32].map(u64::to_be_bytes).concat())
    }

    /// Appends an atomic segment.
    pub fn operands(self, swap_or_add: u64, compare: u64) -> Self {
        self.then(&[swap_or_add, compare].map(u64::to_be_bytes).concat())
    }

    /// Appends `segments`, padded to a multiple of 16 bytes.
    pub fn then(mut self, segments: &[u8]) -> Self {
        self.rest.extend(segments);
        self.rest.resize(self.rest.len().next_multiple_of(SEND_WQE_DS), 0);
        self
    }

    /// Appends an inline data segment.
    pub fn inline(self, data: &[u8]) -> Self {
        self.then(&[&(1 << 31 | data.len() as u32).to_be_bytes(), data].concat())
    }

    /// Sets a field of the control segment.
    pub fn with(mut self, field: Bits, value: impl Into<u64>) -> Self {
        field.set(&mut self.control, value);
        self
    }

    /// Chooses the DCI stream.
    pub fn on_stream(self, stream: u16) -> Self {
        self.with(wqe_ctrl_seg_dci::DCI_STREAM_CHANNEL_ID, stream)
    }

    /// Addresses it to a DCT that has [`DC_KEY`].
    pub fn to(self, address: Address, dct: u64) -> Self {
        self.with_target(address, dct, DC_KEY)
    }

    /// Addresses it to a DCT or UD QP. `key` is the DC key, or has the Q_Key in its upper half.
    pub fn with_target(mut self, address: Address, number: u64, key: u64) -> Self {
        self.vector = vec![0; av::BYTES];
        let fields = [(av::DC_KEY, key), (av::DQP_DCT, number), (av::UDP_SPORT, 0xc456)];
        for (field, value) in fields.into_iter().chain([(av::EXTENDED, 1), (av::HOP_LIMIT, 64)]) {
            field.set(&mut self.vector, value);
        }
        av::RMAC.set(&mut self.vector, &address.mac);
        av::RGID.set(&mut self.vector, &address.gid.octets());
        self
    }

    /// Encodes it for the QP `qp`, at `index` in the send queue.
    pub fn bytes(&self, qp: u64, index: u64) -> Vec<u8> {
        let mut bytes = [&self.control[..], &self.vector, &self.rest].concat();
        let segments = (bytes.len() / SEND_WQE_DS) as u64;
        for (field, value) in
            [(control::QPN, qp), (control::WQE_INDEX, index), (control::DS, segments)]
        {
            field.set(&mut bytes, value);
        }
        bytes
    }
}
