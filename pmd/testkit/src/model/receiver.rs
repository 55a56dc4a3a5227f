//! A receive queue with compressed completions or multi-packet WQEs (a striding RQ).

use cxpmd_prm::{mpwrq_cqe_bc as count, *};

use super::host::{Fields, PAGE};
use super::port::{Port, SIZE, data_segment, nested};

/// The number of entries in the CQ.
pub const CQ_LEN: u64 = 4 * SIZE;
/// The bytes in a stride.
pub const STRIDE: u64 = 64;
/// The value of `log_wqe_num_of_strides` that means eight strides in a WQE.
pub const EIGHT_STRIDES: u64 = 10;
/// The bytes in each WQE's buffer.
pub const WQE_CAPACITY: u64 = 8 * STRIDE;

/// A port whose RQ has a larger CQ to itself. It decompresses CQEs as a driver would.
pub struct Receiver {
    /// Its `rq` and `cq` are the receiver's.
    pub port: Port,
    format: Option<MiniCqeFormat>,
    /// Whether the RQ is a multi-packet one.
    pub is_striding: bool,
    /// The I/O address of the first WQE's buffer. The others follow it.
    pub buffers: u64,
    /// The length of each compression session so far. An uncompressed CQE counts as one of 1.
    pub sessions: Vec<u64>,
}

/// Allocates a CQ's ring, and returns its `CREATE_CQ` fields. A `format` enables compression.
pub fn cq_fields(port: &mut Port, format: Option<MiniCqeFormat>) -> Vec<(Bits, u64)> {
    port.cq.buffer = port.allocate(4 * PAGE);
    port.write(port.cq.buffer, &[0xff; 4 * PAGE as usize]);
    let context = [
        (cqc::LOG_CQ_SIZE, CQ_LEN.ilog2().into()),
        (cqc::UAR_PAGE, port.uar),
        (cqc::C_EQN_OR_APU_ELEMENT, port.eq.number),
        (cqc::DBR_ADDR, port.cq.record),
        (cqc::CQE_COMP_EN, format.is_some().into()),
        (cqc::MINI_CQE_RES_FORMAT, format.map_or(0, Into::into)),
    ];
    let pages =
        (0..4).map(|page| (create_cq_in::PAS.at(page), port.cq.buffer + page as u64 * PAGE));
    nested(create_cq_in::CQ_CONTEXT, &context).into_iter().chain(pages).collect()
}

/// The work queue fields of a striding RQ with eight strides in a WQE.
pub fn striding(kind: WqType) -> Vec<(Bits, u64)> {
    vec![(wq::WQ_TYPE, kind.into()), (wq::LOG_WQE_NUM_OF_STRIDES, EIGHT_STRIDES)]
}

impl Receiver {
    /// A `format` enables compression. `ring` is from [`striding`], or empty for a plain RQ.
    pub fn new(options: &str, format: Option<MiniCqeFormat>, ring: Fields) -> Self {
        let mut port = Port::new(options);
        let fields = cq_fields(&mut port, format);
        port.cq.number = port.create(Opcode::CREATE_CQ, &fields);
        let own = [nested(rqc::WQ, ring), vec![(rqc::FLUSH_IN_ERROR_EN, 1)]].concat();
        let rq = port.rq;
        port.rq.number = port.start_queue([Opcode::CREATE_RQ, Opcode::MODIFY_RQ], rq, 5, &own);
        let selected = tirc::RX_HASH_FIELD_SELECTOR_OUTER;
        let tir = [
            (tirc::RX_HASH_FN, HashFunction::TOEPLITZ.into()),
            (tirc::RX_HASH_TOEPLITZ_KEY.at(2), 0x6d5a_56da),
            (selected.field(rx_hash_field_select::L4_PROT_TYPE), HashL4::UDP.into()),
            (selected.field(rx_hash_field_select::SELECTED_FIELDS), 0b1111),
        ];
        port.steer_to_rq(&tir, &[]);
        let (buffers, is_striding) = (port.allocate(SIZE * WQE_CAPACITY), !ring.is_empty());
        let receiver = Self { port, format, is_striding, buffers, sessions: Vec::new() };
        (0..SIZE).for_each(|index| receiver.write_wqe(index, 0, WQE_CAPACITY));
        receiver
    }

    /// Writes the WQE at `index`. `link` is the next WQE's index, which a linked list follows.
    pub fn write_wqe(&self, index: u64, link: u64, capacity: u64) {
        let mut wqe =
            data_segment(self.port.key, self.buffers + index * WQE_CAPACITY, capacity as usize);
        if self.is_striding {
            wqe.splice(..0, [0; wqe_srq_next_seg::BYTES]);
            wqe_srq_next_seg::NEXT_WQE_INDEX.set(&mut wqe, link);
        } else {
            wqe.extend(data_segment(TERMINATE_SCATTER_LIST_LKEY.into(), 0, 0));
        }
        self.port.write(self.port.rq.buffer + index * 32, &wqe);
    }

    /// Gives the card `wqes` more WQEs, through the doorbell record.
    pub fn post(&mut self, wqes: u64) {
        self.port.rq.count += wqes;
        self.port.write(self.port.rq.record, &(self.port.rq.count as u32).to_be_bytes());
    }

    fn slot(&self, ahead: u64) -> u64 {
        self.port.cq.buffer + (self.port.cq.count + ahead) % CQ_LEN * 64
    }

    /// Takes the next compression session as full CQEs, or else the next uncompressed CQE.
    pub fn next_session(&mut self) -> Option<Vec<Vec<u8>>> {
        let mut title = self.port.read(self.slot(0), 64);
        if cqe64::OWNER.get(&title) != self.port.cq.count / CQ_LEN % 2
            || CqeOpcode::read(cqe64::OPCODE, &title) == CqeOpcode::INVALID
        {
            return None;
        }
        let mut session = vec![title.clone()];
        if CqeFormat::read(cqe64::FORMAT, &title) == CqeFormat::COMPRESSED {
            cqe64::FORMAT.set(&mut title, 0u8);
            let rebuild = |index: u64| {
                let mini = self.port.read(self.slot((index / 8 * 8).max(1)) + index % 8 * 8, 8);
                self.rebuild(&mut title, &mini)
            };
            session = (0..cqe64::BYTE_CNT.get(&session[0])).map(rebuild).collect();
        }
        let len = session.len() as u64;
        assert!(self.port.cq.count % CQ_LEN + len <= CQ_LEN, "a session wraps");
        (0..len).for_each(|ahead| self.port.write(self.slot(ahead) + 63, &[0xff]));
        self.port.cq.count += len;
        self.port.write(self.port.cq.record, &(self.port.cq.count as u32).to_be_bytes());
        self.sessions.push(len);
        Some(session)
    }

    fn rebuild(&self, title: &mut [u8], mini: &[u8]) -> Vec<u8> {
        let mut cqe = title.to_vec();
        cqe64::BYTE_CNT.set(&mut cqe, mini_cqe8::BYTE_CNT.get(mini));
        match self.format.unwrap() {
            MiniCqeFormat::HASH => {
                cqe64::RSS_HASH_RESULT.set(&mut cqe, mini_cqe8::RX_HASH_RESULT.get(mini));
            }
            _ => cqe64::CHECK_SUM.set(&mut cqe, mini_cqe8::CHECKSUM.get(mini)),
        }
        let counter = cqe64::WQE_COUNTER.get(&cqe);
        if self.format == Some(MiniCqeFormat::CSUM_STRIDX) {
            assert_eq!(mini_cqe8::STRIDX.get(mini), counter);
        }
        cqe64::WQE_COUNTER.set(title, counter + position(&cqe)[2].max(1));
        cqe
    }

    /// Runs the card, and returns the new CQEs, decompressed.
    pub fn completions(&mut self) -> Vec<Vec<u8>> {
        self.port.run();
        std::iter::from_fn(|| self.next_session()).flatten().collect()
    }

    /// Injects `frames`, and returns their CQEs.
    pub fn receive(&mut self, frames: &[Vec<u8>]) -> Vec<Vec<u8>> {
        frames.iter().for_each(|frame| self.port.wire.inject(frame));
        self.completions()
    }
}

/// The WQE index, first stride, number of strides and byte count in a striding RQ's CQE.
pub fn position(cqe: &[u8]) -> [u64; 4] {
    let counts = &cqe[cqe64::BYTE_CNT.byte()..];
    let (strides, len) = (count::CONSUMED_STRIDES.get(counts), count::BYTE_CNT.get(counts));
    assert_eq!(count::FILLER.is_set(counts), len == 0);
    [cqe64::WQE_ID.get(cqe), cqe64::WQE_COUNTER.get(cqe), strides, len]
}
