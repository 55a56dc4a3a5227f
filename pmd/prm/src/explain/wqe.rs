//! Send WQEs, segment by segment.

use super::Explanation;
use crate::{
    ChecksumFlags, CqeSyndrome, MaskedAtomicSize, Member, SEND_WQE_DS, UMR_FLEX_ALIGNMENT, UmrFlag,
    WqeControl, WqeOpcode, av, wqe_atomic_seg, wqe_ctrl_seg, wqe_data_seg, wqe_eth_seg,
    wqe_inline_seg, wqe_masked_cs32_seg, wqe_masked_cs64_seg, wqe_masked_fa32_seg,
    wqe_masked_fa64_seg, wqe_raddr_seg, wqe_umr_ctrl_seg,
};

/// The kind of queue that a WQE is from. Its own bytes do not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// An Ethernet send queue.
    Ethernet,
    /// A queue pair.
    Rdma,
}

/// A decoded send WQE.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wqe {
    /// Its opcode.
    pub opcode: WqeOpcode,
    /// Its queue.
    pub qpn: u32,
    /// Its index in the queue.
    pub index: u16,
    /// Its size in 16-byte segments, from its control segment.
    pub ds: usize,
    /// A description of each segment.
    pub segments: Vec<String>,
    faults: Vec<&'static str>,
}

impl Wqe {
    /// Reads the WQE at the start of `bytes`, which may hold more or less than all of it.
    /// `syndrome` is that of its completion, if known.
    pub fn read(bytes: &[u8], transport: Transport, syndrome: Option<CqeSyndrome>) -> Self {
        let mut wqe = Self {
            opcode: WqeOpcode::read(wqe_ctrl_seg::OPCODE, bytes),
            qpn: wqe_ctrl_seg::QPN.get32(bytes),
            index: wqe_ctrl_seg::WQE_INDEX.get(bytes) as u16,
            ds: wqe_ctrl_seg::DS.get(bytes) as usize,
            segments: Vec::new(),
            faults: Vec::new(),
        };
        wqe.control(bytes);
        let len = wqe.ds * SEND_WQE_DS;
        let body = after(&bytes[..len.min(bytes.len())], SEND_WQE_DS);
        match (wqe.opcode, transport) {
            _ if body.is_empty() => {}
            (WqeOpcode::NOP, _) => {}
            (WqeOpcode::UMR, _) => wqe.umr(body),
            (WqeOpcode::LSO | WqeOpcode::ENHANCED_MPSW, _)
            | (WqeOpcode::SEND, Transport::Ethernet) => wqe.ethernet(body, syndrome),
            (opcode, _) if opcode.name().is_some() => {
                wqe.rdma(body, MaskedAtomicSize::read(wqe_ctrl_seg::OPMOD, bytes))
            }
            _ => {}
        }
        if bytes.len() < len {
            wqe.segments.push(format!("the dump lacks the last {} bytes", len - bytes.len()));
        }
        wqe
    }

    /// A one-line summary of the WQE, with anything in it that looks wrong as the causes.
    pub fn explain(&self) -> Explanation {
        let Self { opcode, qpn, index, ds, .. } = self;
        let summary = format!("{opcode} WQE {index} of queue {qpn:#x}, {ds} segments");
        Explanation { summary, causes: self.faults.clone() }
    }

    fn suspect(&mut self, wrong: bool, fault: &'static str) {
        if wrong && !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    fn control(&mut self, bytes: &[u8]) {
        let flags = wqe_ctrl_seg::FM_CE_SE.get(bytes) as u8;
        let completion = if flags & WqeControl::CQ_UPDATE.0 == 0 { "on error" } else { "always" };
        self.segments.push(format!(
            "control: completion {completion}, flags {flags:#x}, modifier {:#x}, immediate or key \
             {:#x}",
            wqe_ctrl_seg::OPMOD.get(bytes),
            wqe_ctrl_seg::IMM.get(bytes),
        ));
        self.suspect(self.ds == 0, "its size is 0, so it was never written or has been wiped");
    }

    fn umr(&mut self, body: &[u8]) {
        let list = wqe_umr_ctrl_seg::XLT_OCTOWORDS.get(body) as usize * SEND_WQE_DS;
        let flags = wqe_umr_ctrl_seg::FLAGS.get(body) as u8;
        let place = if flags & UmrFlag::INLINE.0 == 0 { "by pointer" } else { "inline" };
        self.segments.push(format!(
            "UMR: a translation list of {list} bytes {place}, offset {}, flags {flags:#x}, key \
             mask {:#x}",
            wqe_umr_ctrl_seg::XLT_OFFSET.get(body),
            wqe_umr_ctrl_seg::MKEY_MASK.get(body),
        ));
        self.suspect(
            !list.is_multiple_of(UMR_FLEX_ALIGNMENT),
            "the translation list is not padded to a multiple of 64 bytes",
        );
    }

    fn ethernet(&mut self, body: &[u8], syndrome: Option<CqeSyndrome>) {
        let tagged = wqe_eth_seg::INSERT_VLAN.is_set(body);
        let inlined = if tagged { 0 } else { wqe_eth_seg::INLINE_HDR_SZ.get(body) as usize };
        let checksums = wqe_eth_seg::CS_FLAGS.get(body) as u8;
        let mss = wqe_eth_seg::MSS.get(body);
        let mut words = format!("Ethernet: {inlined} bytes of header inlined");
        for (flag, name) in [(ChecksumFlags::L3_CSUM, "L3"), (ChecksumFlags::L4_CSUM, "L4")] {
            words.extend((checksums & flag.0 != 0).then(|| format!(", {name} checksum")));
        }
        words.extend((mss != 0).then(|| format!(", MSS {mss}")));
        words.extend(tagged.then(|| format!(", VLAN tag {:#x}", wqe_eth_seg::VLAN_TCI.get(body))));
        self.segments.push(words);

        let blame_length = syndrome.is_none_or(|known| known == CqeSyndrome::LOCAL_LENGTH_ERR);
        self.suspect(
            self.opcode == WqeOpcode::SEND && inlined == 0 && blame_length,
            "no L2 header is inlined, which ConnectX-4 Lx requires",
        );
        self.suspect(self.opcode == WqeOpcode::LSO && mss == 0, "segmentation with an MSS of 0");
        let end = wqe_eth_seg::INLINE_HDR_START.byte() + inlined;
        self.suspect(end > (self.ds - 1) * SEND_WQE_DS, "the inlined header overruns the WQE");
        self.data(after(body, end));
    }

    fn rdma(&mut self, mut body: &[u8], size: MaskedAtomicSize) {
        if starts_with_address_vector(body) {
            self.segments.push(format!(
                "address vector: target {:#x}, DC key or Q_Key {:#x}",
                av::DQP_DCT.get(body),
                av::DC_KEY.get(body),
            ));
            body = after(body, av::BYTES);
        }
        let atomic = matches!(self.opcode, WqeOpcode::ATOMIC_CS | WqeOpcode::ATOMIC_FA);
        let masked =
            matches!(self.opcode, WqeOpcode::ATOMIC_MASKED_CS | WqeOpcode::ATOMIC_MASKED_FA);
        let sends =
            matches!(self.opcode, WqeOpcode::SEND | WqeOpcode::SEND_IMM | WqeOpcode::SEND_INVAL);
        if !sends && !body.is_empty() {
            let (address, key) = (wqe_raddr_seg::RADDR.get(body), wqe_raddr_seg::RKEY.get(body));
            self.segments.push(format!("remote: address {address:#x}, key {key:#x}"));
            self.suspect(key == 0, "the remote key is 0");
            self.suspect(atomic && address % 8 != 0, "an atomic's address must be a multiple of 8");
            let len = if size == MaskedAtomicSize::BYTES_4 { 4 } else { 8 };
            self.suspect(
                masked && address % len != 0,
                "a masked atomic's address must be a multiple of its size",
            );
            body = after(body, wqe_raddr_seg::BYTES);
        }
        if atomic && !body.is_empty() {
            self.segments.push(format!(
                "atomic: swap or add {:#x}, compare {:#x}",
                wqe_atomic_seg::SWAP_ADD.get(body),
                wqe_atomic_seg::COMPARE.get(body),
            ));
            body = after(body, wqe_atomic_seg::BYTES);
        }
        if masked && !body.is_empty() {
            body = self.masked_operands(body, size);
        }
        self.data(body);
    }

    /// Returns the segments after the operands, or none if their size is unknown.
    fn masked_operands<'a>(&mut self, body: &'a [u8], size: MaskedAtomicSize) -> &'a [u8] {
        let (layout, bytes) = match (self.opcode == WqeOpcode::ATOMIC_MASKED_CS, size) {
            (true, MaskedAtomicSize::BYTES_4) => (&wqe_masked_cs32_seg::LAYOUT, 4),
            (true, MaskedAtomicSize::BYTES_8) => (&wqe_masked_cs64_seg::LAYOUT, 8),
            (false, MaskedAtomicSize::BYTES_4) => (&wqe_masked_fa32_seg::LAYOUT, 4),
            (false, MaskedAtomicSize::BYTES_8) => (&wqe_masked_fa64_seg::LAYOUT, 8),
            _ => return &[],
        };
        let mut words = format!("masked atomic of {bytes} bytes");
        for (name, member) in layout.members {
            if let Member::Bits(field) = member {
                words += &format!(", {} {:#x}", name.to_lowercase(), field.get(body));
            }
        }
        self.segments.push(words);
        after(body, layout.bits / 8)
    }

    fn data(&mut self, mut rest: &[u8]) {
        while !rest.is_empty() {
            let len = wqe_inline_seg::BYTE_COUNT.get(rest) as usize;
            if wqe_inline_seg::INLINE.is_set(rest) {
                self.segments.push(format!("data: {len} bytes inline"));
                self.suspect(len > self.ds * SEND_WQE_DS, "the inline data overruns the WQE");
                rest = after(rest, wqe_inline_seg::BYTES + len);
            } else {
                let (address, key) = (wqe_data_seg::ADDR.get(rest), wqe_data_seg::LKEY.get(rest));
                self.segments.push(format!("data: {len} bytes at {address:#x}, key {key:#x}"));
                self.suspect(
                    len == 0,
                    "a data segment has length 0, which the card takes as 2 GiB",
                );
                self.suspect(address == 0, "a data segment points to address 0");
                rest = after(rest, wqe_data_seg::BYTES);
            }
        }
    }
}

/// Guesses whether `body` starts with a DC or UD address vector, since a WQE does not name its QP's
/// type. An address vector has `EXTENDED` and `UDP_SPORT` set. A remote address segment has zeros
/// at `UDP_SPORT`, and in a data segment `EXTENDED` is the top bit of a user address, which is
/// clear.
fn starts_with_address_vector(body: &[u8]) -> bool {
    let inline_len = wqe_inline_seg::BYTES + wqe_inline_seg::BYTE_COUNT.get(body) as usize;
    let all_inline = wqe_inline_seg::INLINE.is_set(body) && inline_len <= body.len();
    body.len() >= av::BYTES
        && av::EXTENDED.is_set(body)
        && av::UDP_SPORT.is_set(body)
        && !all_inline
}

/// The whole segments that follow the first `len` bytes.
fn after(bytes: &[u8], len: usize) -> &[u8] {
    bytes.get(len.next_multiple_of(SEND_WQE_DS)..).unwrap_or_default()
}
