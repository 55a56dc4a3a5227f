//! A booted card with one queue of each kind.

use std::ops::{Deref, DerefMut};

use cxpmd_prm::*;

use super::host::{BASE, Fields, Host, MEMORY_LEN, PAGE};

/// Each ring has 64 entries and fits a page.
const LOG_SIZE: u64 = 6;
/// The number of entries in each ring.
pub const SIZE: u64 = 1 << LOG_SIZE;
/// The port's address.
pub const MAC: [u8; 6] = [2, 0, 0, 0, 0, 9];

/// A queue as the host sees it.
#[derive(Clone, Copy, Default)]
pub struct Ring {
    /// Its SQN, RQN, CQN or EQN.
    pub number: u64,
    /// The I/O address of its entries.
    pub buffer: u64,
    /// The I/O address of its doorbell record.
    pub record: u64,
    /// How many entries the host has posted to it, or taken from it.
    pub count: u64,
}

impl Ring {
    /// Takes the new entries of a CQ or EQ that has `size` entries of `entry_len` bytes.
    pub(super) fn poll(&mut self, host: &Host, entry_len: u64, size: u64) -> Vec<Vec<u8>> {
        let next = || {
            let entry = host.read(self.buffer + self.count % size * entry_len, entry_len as usize);
            let owner_bit = u64::from(entry.last()? & 1);
            let is_new = owner_bit == self.count / size % 2;
            self.count += u64::from(is_new);
            is_new.then_some(entry)
        };
        std::iter::from_fn(next).collect()
    }
}

/// A [`Host`] with an EQ, a CQ, and an SQ and an RQ that are ready and share the CQ.
pub struct Port {
    host: Host,
    /// The UAR page of every queue.
    pub uar: u64,
    /// The protection domain.
    pub pd: u64,
    /// The transport domain.
    pub domain: u64,
    /// An `lkey` for all of the host's memory.
    pub key: u64,
    /// The RQ's counter set.
    pub counters: u64,
    /// Gets CQ errors, port changes and the CQ's completion events.
    pub eq: Ring,
    /// The completion queue.
    pub cq: Ring,
    /// The send queue.
    pub sq: Ring,
    /// The receive queue.
    pub rq: Ring,
}

impl Deref for Port {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl DerefMut for Port {
    fn deref_mut(&mut self) -> &mut Host {
        &mut self.host
    }
}

/// Turns fields of an inner structure into fields of the one that holds it at `place`.
pub fn nested(place: Nested, fields: Fields) -> Vec<(Bits, u64)> {
    fields.iter().map(|&(field, value)| (place.field(field), value)).collect()
}

impl Port {
    /// Boots a card with these options, and creates the queues.
    pub fn new(options: &str) -> Self {
        let mut host = Host::booted(&format!("mac=02:00:00:00:00:09,{options}"));
        let [uar, pd, domain, counters] = [
            Opcode::ALLOC_UAR,
            Opcode::ALLOC_PD,
            Opcode::ALLOC_TRANSPORT_DOMAIN,
            Opcode::ALLOC_Q_COUNTER,
        ]
        .map(|opcode| host.create(opcode, &[]));
        let [eq, cq, sq, rq] = [(); 4].map(|()| {
            let buffer = host.allocate(2 * PAGE);
            Ring { buffer, record: buffer + PAGE, ..Ring::default() }
        });
        let mut port = Self { host, uar, pd, domain, key: 0, counters, eq, cq, sq, rq };
        port.key = port.physical_key(&[]);
        for ring in [eq, cq] {
            port.write(ring.buffer, &[0xff; PAGE as usize]);
        }

        let context = [(eqc::LOG_EQ_SIZE, LOG_SIZE), (eqc::UAR_PAGE, uar)];
        let mut fields = nested(create_eq_in::EQ_CONTEXT_ENTRY, &context);
        let events = 1 << EventType::CQ_ERROR.0 | 1 << EventType::PORT_CHANGE.0;
        fields.push((create_eq_in::EVENT_BITMASK.at(0), events));
        fields.push((create_eq_in::PAS.at(0), eq.buffer));
        port.eq.number = port.create(Opcode::CREATE_EQ, &fields);

        let context = [
            (cqc::LOG_CQ_SIZE, LOG_SIZE),
            (cqc::UAR_PAGE, uar),
            (cqc::C_EQN_OR_APU_ELEMENT, port.eq.number),
            (cqc::DBR_ADDR, cq.record),
        ];
        let mut fields = nested(create_cq_in::CQ_CONTEXT, &context);
        fields.push((create_cq_in::PAS.at(0), cq.buffer));
        port.cq.number = port.create(Opcode::CREATE_CQ, &fields);

        let tis = port.create(
            Opcode::CREATE_TIS,
            &[(create_tis_in::CTX.field(tisc::TRANSPORT_DOMAIN), domain)],
        );
        let extra = [
            (sqc::TIS_LST_SZ, 1),
            (sqc::ALLOW_MULTI_PKT_SEND_WQE, 1),
            (sqc::TIS_NUM_0, tis),
            (sqc::FLUSH_IN_ERROR_EN, 1),
            (sqc::WQ.field(wq::UAR_PAGE), uar),
        ];
        port.sq.number = port.start_queue([Opcode::CREATE_SQ, Opcode::MODIFY_SQ], sq, 6, &extra);
        let extra = [(rqc::COUNTER_SET_ID, counters), (rqc::FLUSH_IN_ERROR_EN, 1)];
        port.rq.number = port.start_queue([Opcode::CREATE_RQ, Opcode::MODIFY_RQ], rq, 5, &extra);
        port
    }

    /// Creates an SQ or RQ, moves it to RDY, and returns its number. `opcodes` are its create and
    /// modify commands, and `extra` is added to the context fields that both kinds share.
    pub fn start_queue(
        &mut self,
        opcodes: [Opcode; 2],
        ring: Ring,
        log_stride: u64,
        extra: Fields,
    ) -> u64 {
        let common = [
            (wq::WQ_TYPE, WqType::CYCLIC.into()),
            (wq::PD, self.pd),
            (wq::DBR_ADDR, ring.record),
            (wq::LOG_WQ_STRIDE, log_stride),
            (wq::LOG_WQ_SZ, LOG_SIZE),
            (wq::PAS.at(0), ring.buffer),
        ];
        let context =
            [&nested(sqc::WQ, &common)[..], extra, &[(sqc::CQN, self.cq.number)]].concat();
        let number = self.create(opcodes[0], &nested(create_sq_in::CTX, &context));
        assert_eq!(
            self.change_state(opcodes[1], number, QueueState::RST, QueueState::RDY),
            Status::OK
        );
        number
    }

    /// Changes a queue's state with `MODIFY_SQ` or `MODIFY_RQ`.
    pub fn change_state(
        &mut self,
        opcode: Opcode,
        number: u64,
        from: QueueState,
        to: QueueState,
    ) -> Status {
        let state = modify_sq_in::CTX.field(sqc::STATE);
        self.status(
            opcode,
            &[
                (modify_sq_in::SQN, number),
                (modify_sq_in::SQ_STATE, from.into()),
                (state, to.into()),
            ],
        )
    }

    /// The `CREATE_MKEY` fields of a physical-address key, with `changes` to its context. It spans
    /// twice the host's memory, so that a test can reach unmapped addresses through it.
    pub fn key_fields(&self, changes: Fields) -> Vec<(Bits, u64)> {
        let context = [
            (mkc::LR, 1),
            (mkc::LW, 1),
            (mkc::QPN, 0xff_ffff),
            (mkc::PD, self.pd),
            (mkc::START_ADDR, BASE),
            (mkc::LEN, 2 * MEMORY_LEN as u64),
        ];
        nested(create_mkey_in::MEMORY_KEY_MKEY_ENTRY, &[&context, changes].concat())
    }

    /// Creates a key from [`Self::key_fields`], and returns its `lkey`.
    pub fn physical_key(&mut self, changes: Fields) -> u64 {
        let fields = self.key_fields(changes);
        self.create(Opcode::CREATE_MKEY, &fields) << 8
    }

    /// Runs the card, and returns the new CQEs.
    pub fn completions(&mut self) -> Vec<Vec<u8>> {
        self.run();
        let completions = self.cq.poll(&self.host, 64, SIZE);
        self.write(self.cq.record, &(self.cq.count as u32).to_be_bytes());
        completions
    }

    /// Runs the card, and returns the type and subtype of each new EQE.
    pub fn events(&mut self) -> Vec<(EventType, u64)> {
        self.run();
        let events = self.eq.poll(&self.host, 64, SIZE);
        events
            .iter()
            .map(|event| (EventType::read(eqe::TYPE, event), eqe::SUB_TYPE.get(event)))
            .collect()
    }
}

/// A WQE's data segment, which is an SGE as the card reads it.
pub fn data_segment(key: u64, address: u64, len: usize) -> Vec<u8> {
    [&(len as u32).to_be_bytes()[..], &(key as u32).to_be_bytes(), &address.to_be_bytes()].concat()
}

/// A UDP frame over IPv4 to the port, with valid checksums.
pub fn udp(port: u16, payload_len: usize) -> Vec<u8> {
    let builder =
        etherparse::PacketBuilder::ethernet2([2; 6], MAC).ipv4([10, 0, 0, 1], [10, 0, 0, 2], 64);
    let mut frame = Vec::new();
    builder.udp(7, port).write(&mut frame, &vec![0xa5; payload_len]).unwrap();
    frame
}

/// The syndrome and vendor syndrome of each CQE. Both are 0 for a success.
pub fn syndromes(completions: &[Vec<u8>]) -> Vec<[u64; 2]> {
    let of = |cqe: &Vec<u8>| match CqeOpcode::read(cqe64::OPCODE, cqe) {
        CqeOpcode::REQ_ERR | CqeOpcode::RESP_ERR => {
            [err_cqe::SYNDROME, err_cqe::VENDOR_ERR_SYND].map(|field| field.get(cqe))
        }
        _ => [0, 0],
    };
    completions.iter().map(of).collect()
}
