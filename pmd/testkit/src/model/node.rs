//! A booted card with RoCE enabled, one GID, and the objects that QPs need.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::{Deref, DerefMut};

use cxpmd_prm::*;

use super::host::{BASE, Fields, Host, MEMORY_LEN, PAGE};
use super::port::{Ring, data_segment, nested};
use super::wqe::Wqe;

const LOG_CQ_SIZE: u64 = 10;
const LOG_SQ_SIZE: u64 = 8;
const SQ_BLOCKS: u64 = 1 << LOG_SQ_SIZE;
/// A receive ring fills a page.
const LOG_RECEIVES: u64 = 6;
/// The number of WQEs in an RQ or SRQ.
pub const RECEIVES: u64 = 1 << LOG_RECEIVES;
const RECEIVE_STRIDE: u64 = 64;
/// With 128-byte CQEs, the completion is the second half and the first may hold inline data.
const CQE_LEN: u64 = 128;
/// The path MTU.
pub const MTU: usize = 1024;
/// The `user_index` of every QP and DCT.
pub const USER_INDEX: u64 = 0x77;
/// The access key of every DCT.
pub const DC_KEY: u64 = 0x0123_4567_89ab_cdef;
/// Close to 2²⁴, so that the PSN wraps within the first messages.
pub const FIRST_PSN: u64 = 0xff_fffe;
/// The ACK timeout: about 4 ms, which is eight ticks.
const TIMEOUT: u64 = 10;

/// A field of the primary address path, as a field of the QP context.
pub const fn path(field: Bits) -> Bits {
    qpc::PRIMARY_ADDRESS_PATH.field(field)
}

/// The upper (0) or lower (1) 64 bits of a GID.
fn half(address: Array, word: usize) -> Bits {
    Bits::new(address.offset + 64 * word, 64)
}

/// Where a node is on the network.
#[derive(Clone, Copy)]
pub struct Address {
    /// Its MAC address.
    pub mac: [u8; 6],
    /// Its GID, which is IPv4-mapped for IPv4.
    pub gid: Ipv6Addr,
}

impl Address {
    /// The address of 10.0.0.`number`.
    pub fn of_host(number: u8) -> Self {
        Self { mac: [2, 0, 0, 0, 1, number], gid: Ipv4Addr::new(10, 0, 0, number).to_ipv6_mapped() }
    }

    fn fields(&self, gid: Array, mac: Bits) -> [(Bits, u64); 3] {
        [
            (half(gid, 0), (self.gid.to_bits() >> 64) as u64),
            (half(gid, 1), self.gid.to_bits() as u64),
            (Bits::new(mac.offset, 48), Bits::new(0, 48).get(&self.mac)),
        ]
    }
}

/// A queue pair as the host sees it.
#[derive(Clone, Copy)]
pub struct Qp {
    /// The QPN.
    pub number: u64,
    /// The receive queue, at the start of the QP's buffer.
    pub receives: Ring,
    /// The send queue, which follows it.
    pub sends: Ring,
}

/// A 128-byte CQE. It dereferences to the 64 bytes that hold the completion's fields.
pub struct Completion(Vec<u8>);

impl Deref for Completion {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[cqe64::BYTES..]
    }
}

impl Completion {
    /// The CQE's opcode.
    pub fn opcode(&self) -> CqeOpcode {
        CqeOpcode::read(cqe64::OPCODE, self)
    }

    /// Its syndrome and vendor syndrome. Both are 0 for a success.
    pub fn error(&self) -> [u64; 2] {
        super::port::syndromes(&[self.to_vec()])[0]
    }

    /// The payload, if the card scattered it to the CQE.
    pub fn data(&self) -> Option<&[u8]> {
        let len = cqe64::BYTE_CNT.get(self) as usize;
        match CqeFormat::read(cqe64::FORMAT, self) {
            CqeFormat::INLINE_DATA32_SEG => Some(&self[..len]),
            CqeFormat::INLINE_DATA64_SEG => Some(&self.0[..len]),
            _ => None,
        }
    }
}

/// A [`Host`] with a PD, a memory key, an EQ and a CQ, which all its QPs share.
pub struct Node {
    host: Host,
    /// Its MAC address, and GID 0.
    pub address: Address,
    /// The UAR page of every queue.
    pub uar: u64,
    /// The protection domain.
    pub pd: u64,
    /// An `lkey` and `rkey` with every access right to all of the host's memory.
    pub key: u64,
    /// The counter set of every QP and DCT.
    pub counters: u64,
    /// The completion queue.
    pub cq: Ring,
    eq: Ring,
}

impl Deref for Node {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl DerefMut for Node {
    fn deref_mut(&mut self) -> &mut Host {
        &mut self.host
    }
}

fn pages(list: Array, first: u64, len: u64) -> impl Iterator<Item = (Bits, u64)> {
    (0..len.div_ceil(PAGE)).map(move |page| (list.at(page as usize), first + page * PAGE))
}

impl Node {
    /// Boots a card, enables RoCE and sets GID 0.
    pub fn new(options: &str, address: Address) -> Self {
        let mut node = Self::without_roce(options, address);
        assert_eq!(node.enable_roce(), Status::OK);
        assert_eq!(node.set_gid(0, address, &[]).0, Status::OK);
        node
    }

    /// Boots a card, but leaves RoCE off and the GID table empty.
    pub fn without_roce(options: &str, address: Address) -> Self {
        let mac = address.mac.map(|byte| format!("{byte:02x}")).join(":");
        Self::on(Host::booted(&format!("mac={mac},{options}")), address)
    }

    /// Creates the shared objects on a host that has booted.
    pub fn on(mut host: Host, address: Address) -> Self {
        let [uar, pd, counters] = [Opcode::ALLOC_UAR, Opcode::ALLOC_PD, Opcode::ALLOC_Q_COUNTER]
            .map(|opcode| host.create(opcode, &[]));
        let (cq, eq) = Default::default();
        let mut node = Self { host, address, uar, pd, key: 0, counters, cq, eq };
        node.key = node.create_key(&[]);
        let cq_len = CQE_LEN << LOG_CQ_SIZE;
        (node.eq, node.cq) = (node.ring(PAGE), node.ring(cq_len));
        node.write(node.eq.buffer, &[0xff; PAGE as usize]);
        node.write(node.cq.buffer, &vec![0xff; cq_len as usize]);

        let context = [(eqc::LOG_EQ_SIZE, 6), (eqc::UAR_PAGE, uar)];
        let mut fields = nested(create_eq_in::EQ_CONTEXT_ENTRY, &context);
        let masked = 1 << EventType::CMD.0 | 1 << EventType::PAGE_REQUEST.0;
        fields.push((create_eq_in::EVENT_BITMASK.at(0), !masked));
        fields.extend(pages(create_eq_in::PAS, node.eq.buffer, PAGE));
        let eq = node.create(Opcode::CREATE_EQ, &fields);
        let context = [
            (cqc::LOG_CQ_SIZE, LOG_CQ_SIZE),
            (cqc::CQE_SZ, 1),
            (cqc::UAR_PAGE, uar),
            (cqc::C_EQN_OR_APU_ELEMENT, eq),
            (cqc::DBR_ADDR, node.cq.record),
        ];
        let mut fields = nested(create_cq_in::CQ_CONTEXT, &context);
        fields.extend(pages(create_cq_in::PAS, node.cq.buffer, cq_len));
        node.cq.number = node.create(Opcode::CREATE_CQ, &fields);
        node
    }

    fn ring(&mut self, len: u64) -> Ring {
        Ring { buffer: self.allocate(len), record: self.allocate(PAGE), ..Ring::default() }
    }

    /// Enables RoCE on the vport.
    pub fn enable_roce(&mut self) -> Status {
        use modify_nic_vport_context_in::{FIELD_SELECT, NIC_VPORT_CONTEXT};
        let select = FIELD_SELECT.field(modify_nic_vport_field_select::ROCE_EN);
        let value = NIC_VPORT_CONTEXT.field(nic_vport_context::ROCE_EN);
        self.status(Opcode::MODIFY_NIC_VPORT_CONTEXT, &[(select, 1), (value, 1)])
    }

    /// Sets a RoCE v2 entry of the GID table, and returns the status and syndrome.
    pub fn set_gid(&mut self, index: u64, address: Address, changes: Fields) -> (Status, u32) {
        use roce_addr_layout::*;
        let is_ipv6 = address.gid.to_ipv4_mapped().is_none();
        let kind = [(ROCE_VERSION, RoceVersion::VERSION_2.into()), (ROCE_L3_TYPE, is_ipv6.into())];
        let entry = [&address.fields(SOURCE_L3_ADDRESS, SOURCE_MAC_47_32)[..], &kind, changes];
        let mut fields = nested(set_roce_address_in::ROCE_ADDRESS, &entry.concat());
        fields.push((set_roce_address_in::ROCE_ADDRESS_INDEX, index));
        self.status_and_syndrome(Opcode::SET_ROCE_ADDRESS, &fields)
    }

    /// Creates a key like [`Self::key`], with `changes` to its context.
    pub fn create_key(&mut self, changes: Fields) -> u64 {
        let rights = [mkc::LR, mkc::LW, mkc::RR, mkc::RW, mkc::A].map(|right| (right, 1));
        let range = [(mkc::START_ADDR, BASE), (mkc::LEN, MEMORY_LEN as u64)];
        let context = [&rights[..], &range, &[(mkc::QPN, 0xff_ffff), (mkc::PD, self.pd)], changes];
        let fields = nested(create_mkey_in::MEMORY_KEY_MKEY_ENTRY, &context.concat());
        self.create(Opcode::CREATE_MKEY, &fields) << 8
    }

    /// Copies `bytes` to new host memory, and returns its address.
    pub fn place(&mut self, bytes: &[u8]) -> u64 {
        let address = self.allocate(bytes.len() as u64);
        self.write(address, bytes);
        address
    }

    /// A data segment under the node's key.
    pub fn segment(&self, address: u64, len: usize) -> Vec<u8> {
        data_segment(self.key, address, len)
    }

    /// Allocates a QP's rings, and returns its `CREATE_QP` fields and the QP without a number.
    pub fn qp_fields(&mut self, service: QpService, changes: Fields) -> (Vec<(Bits, u64)>, Qp) {
        let len = PAGE + SQ_BLOCKS * SEND_WQE_BB as u64;
        let receives = self.ring(len);
        let kind =
            if service == QpService::DCI { RqType::ZERO_LEN_RQ } else { RqType::NON_ZERO_RQ };
        let usual = [
            (qpc::ST, service.into()),
            (qpc::PD, self.pd),
            (qpc::UAR_PAGE, self.uar),
            (qpc::USER_INDEX, USER_INDEX),
            (qpc::CQN_SND, self.cq.number),
            (qpc::CQN_RCV, self.cq.number),
            (qpc::DBR_ADDR, receives.record),
            (qpc::RQ_TYPE, kind.into()),
            (qpc::LOG_RQ_SIZE, LOG_RECEIVES),
            (qpc::LOG_RQ_STRIDE, 2),
            (qpc::LOG_SQ_SIZE, LOG_SQ_SIZE),
        ];
        let context = [&usual, changes].concat();
        let has_ring = context.iter().rfind(|field| field.0 == qpc::RQ_TYPE).unwrap().1 == 0;
        let mut fields = nested(create_qp_in::QPC, &context);
        fields.extend(pages(create_qp_in::PAS, receives.buffer, len));
        let buffer = receives.buffer + if has_ring { PAGE } else { 0 };
        let sends = Ring { buffer, record: receives.record + 4, ..receives };
        (fields, Qp { number: 0, receives, sends })
    }

    /// Creates a QP, with `changes` to its context.
    pub fn create_qp(&mut self, service: QpService, changes: Fields) -> Qp {
        let (fields, qp) = self.qp_fields(service, changes);
        Qp { number: self.create(Opcode::CREATE_QP, &fields), ..qp }
    }

    /// Runs the QP transition `opcode`, with `mask` as its optional parameter mask.
    pub fn modify(&mut self, qp: &Qp, opcode: Opcode, mask: u32, context: Fields) -> Status {
        let mut fields = nested(rts2rts_qp_in::QPC, context);
        fields.extend([
            (rts2rts_qp_in::QPN, qp.number),
            (rts2rts_qp_in::OPT_PARAM_MASK, mask.into()),
        ]);
        self.status(opcode, &fields)
    }

    /// A QP context for the peer QP `remote` at `to`. It suits each transition from RESET to RTS.
    pub fn qp_context(&self, to: Address, remote: u64, changes: Fields) -> Vec<(Bits, u64)> {
        let rights = [qpc::RRE, qpc::RWE, qpc::RAE, qpc::ATOMIC_MODE].map(|right| (right, 1));
        let usual = [
            (path(ads::VHCA_PORT_NUM), 1),
            (path(ads::UDP_SPORT), 0xc123),
            (path(ads::HOP_LIMIT), 64),
            (path(ads::ACK_TIMEOUT), TIMEOUT),
            (qpc::COUNTER_SET_ID, self.counters),
            (qpc::MTU, PathMtu::MTU_1K_BYTES.into()),
            (qpc::LOG_MSG_MAX, 30),
            (qpc::REMOTE_QPN, remote),
            (qpc::NEXT_RCV_PSN, FIRST_PSN),
            (qpc::NEXT_SEND_PSN, FIRST_PSN),
            (qpc::LOG_RRA_MAX, 4),
            (qpc::LOG_SRA_MAX, 4),
            (qpc::MIN_RNR_NAK, 1),
            (qpc::RETRY_COUNT, 7),
            (qpc::RNR_RETRY, 7),
        ];
        let peer = nested(qpc::PRIMARY_ADDRESS_PATH, &to.fields(ads::RGID_RIP, ads::RMAC_47_32));
        [&rights[..], &usual, &peer, changes].concat()
    }

    /// Takes a QP from RESET to RTS.
    pub fn start(&mut self, qp: &Qp, to: Address, remote: u64, changes: Fields) {
        let context = self.qp_context(to, remote, changes);
        for opcode in [Opcode::RST2INIT_QP, Opcode::INIT2RTR_QP, Opcode::RTR2RTS_QP] {
            assert_eq!(self.modify(qp, opcode, 0, &context), Status::OK, "{opcode}");
        }
    }

    /// Creates a DCI or a datagram QP, and takes it to RTS.
    pub fn unconnected(&mut self, service: QpService, changes: Fields) -> Qp {
        let qp = self.create_qp(service, changes);
        self.start(&qp, self.address, 0, changes);
        qp
    }

    /// Reads a field of a QP's context.
    pub fn query(&mut self, qp: &Qp, field: Bits) -> u64 {
        let output = self.ok(Opcode::QUERY_QP, &[(query_qp_in::QPN, qp.number)]);
        query_qp_out::QPC.field(field).get(&output)
    }

    /// Queries a QP's state.
    pub fn state(&mut self, qp: &Qp) -> QpState {
        QpState(self.query(qp, qpc::STATE) as u8)
    }

    /// Creates an SRQ. Its WQEs are linked backwards from the first, so the card must follow the
    /// links.
    pub fn create_srq(&mut self) -> Ring {
        let ring = self.ring(PAGE);
        let queue = [
            (wq::PD, self.pd),
            (wq::DBR_ADDR, ring.record),
            (wq::LOG_WQ_SZ, LOG_RECEIVES),
            (wq::LOG_WQ_STRIDE, RECEIVE_STRIDE.ilog2().into()),
            (wq::PAS.at(0), ring.buffer),
        ];
        let context = [&nested(rmpc::WQ, &queue)[..], &[(rmpc::STATE, RmpState::RDY.into())]];
        let fields = nested(create_rmp_in::CTX, &context.concat());
        Ring { number: self.create(Opcode::CREATE_RMP, &fields), ..ring }
    }

    /// The `CREATE_DCT` fields of a DCT on `srq`, with `changes` to its context.
    pub fn dct_fields(&self, srq: &Ring, changes: Fields) -> Vec<(Bits, u64)> {
        let rights = [dctc::RRE, dctc::RWE, dctc::RAE, dctc::ATOMIC_MODE].map(|right| (right, 1));
        let usual = [
            (dctc::PD, self.pd),
            (dctc::CQN, self.cq.number),
            (dctc::SRQN_XRQN, srq.number),
            (dctc::USER_INDEX, USER_INDEX),
            (dctc::COUNTER_SET_ID, self.counters),
            (dctc::DC_ACCESS_KEY, DC_KEY),
            (dctc::MTU, PathMtu::MTU_1K_BYTES.into()),
            (dctc::MIN_RNR_NAK, 1),
            (dctc::HOP_LIMIT, 64),
            (dctc::PORT, 1),
        ];
        nested(create_dct_in::DCT_CONTEXT_ENTRY, &[&rights[..], &usual, changes].concat())
    }

    /// Creates a DCT, and returns its number.
    pub fn create_dct(&mut self, srq: &Ring, changes: Fields) -> u64 {
        let fields = self.dct_fields(srq, changes);
        self.create(Opcode::CREATE_DCT, &fields)
    }

    /// Posts a receive WQE to a QP's RQ, or to an SRQ if `ring` has a number of its own.
    pub fn receive(&self, ring: &mut Ring, segments: &[u8]) {
        let end = data_segment(TERMINATE_SCATTER_LIST_LKEY.into(), 0, 0);
        let (mut index, mut wqe) = (ring.count % RECEIVES, Vec::new());
        if ring.number != 0 {
            index = ring.count.wrapping_neg() % RECEIVES;
            wqe.resize(wqe_srq_next_seg::BYTES, 0);
            wqe_srq_next_seg::NEXT_WQE_INDEX.set(&mut wqe, index.wrapping_sub(1) % RECEIVES);
        }
        wqe.extend([segments, &end].concat());
        wqe.truncate(RECEIVE_STRIDE as usize);
        self.write(ring.buffer + index * RECEIVE_STRIDE, &wqe);
        ring.count += 1;
        self.write(ring.record, &(ring.count as u32 & 0xffff).to_be_bytes());
    }

    /// Writes a send WQE and the doorbell record, but does not ring the doorbell. Returns the WQE's
    /// bytes and the doorbell's offset in the BAR.
    pub fn write_wqe(&self, qp: &mut Qp, wqe: &Wqe) -> (Vec<u8>, u64) {
        let mut bytes = wqe.bytes(qp.number, qp.sends.count);
        bytes.resize(bytes.len().next_multiple_of(SEND_WQE_BB), 0);
        for block in bytes.chunks(SEND_WQE_BB) {
            self.write(qp.sends.buffer + qp.sends.count % SQ_BLOCKS * SEND_WQE_BB as u64, block);
            qp.sends.count += 1;
        }
        self.write(qp.sends.record, &(qp.sends.count as u32 & 0xffff).to_be_bytes());
        (bytes, self.uar * PAGE + UAR_BLUEFLAME as u64)
    }

    /// Posts a send WQE and rings the doorbell.
    pub fn post(&mut self, qp: &mut Qp, wqe: &Wqe) {
        let (bytes, doorbell) = self.write_wqe(qp, wqe);
        self.bar_write(doorbell, &bytes[..8]);
    }

    /// The new CQEs. It does not run the card.
    pub fn completions(&mut self) -> Vec<Completion> {
        let entries = self.cq.poll(&self.host, CQE_LEN, 1 << LOG_CQ_SIZE);
        self.write(self.cq.record, &(self.cq.count as u32 & 0xff_ffff).to_be_bytes());
        entries.into_iter().map(Completion).collect()
    }

    /// The syndrome and vendor syndrome of each new CQE.
    pub fn errors(&mut self) -> Vec<[u64; 2]> {
        self.completions().iter().map(Completion::error).collect()
    }

    /// The type of each new event, and the number of the QP or SRQ that it is about.
    pub fn events(&mut self) -> Vec<(EventType, u64)> {
        let about = |event: &[u8]| eqe_qp_srq::QP_SRQ_N.get(eqe::DATA.of(event));
        let events = self.eq.poll(&self.host, 64, 64);
        events.iter().map(|event| (EventType::read(eqe::TYPE, event), about(event))).collect()
    }

    /// Reads counters of the node's counter set.
    pub fn counts<const N: usize>(&mut self, counters: [Bits; N]) -> [u64; N] {
        let set = [(query_q_counter_in::COUNTER_SET_ID, self.counters)];
        let output = self.ok(Opcode::QUERY_Q_COUNTER, &set);
        counters.map(|counter| counter.get(&output))
    }
}
