//! A booted card with one queue of each kind.

use std::ops::{Deref, DerefMut};

use cxpmd_prm::*;

use crate::host::{BASE, Fields, Host, MEMORY_LEN, PAGE};

/// Each ring has 64 entries and fits a page.
const LOG_SIZE: u64 = 6;
pub const SIZE: u64 = 1 << LOG_SIZE;
pub const MAC: [u8; 6] = [2, 0, 0, 0, 0, 9];

/// A queue's number and memory, and how far the host has got in it.
#[derive(Clone, Copy, Default)]
pub struct Ring {
    pub number: u64,
    pub buffer: u64,
    pub record: u64,
    pub count: u64,
}

pub struct Port {
    host: Host,
    pub uar: u64,
    pub pd: u64,
    pub domain: u64,
    pub key: u64,
    pub counters: u64,
    pub eq: Ring,
    pub cq: Ring,
    pub sq: Ring,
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

/// Fields of a structure, as fields of the one that holds it.
pub fn within(place: Nested, fields: Fields) -> Vec<(Bits, u64)> {
    fields.iter().map(|&(field, value)| (place.field(field), value)).collect()
}

impl Port {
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
        let mut fields = within(create_eq_in::EQ_CONTEXT_ENTRY, &context);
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
        let mut fields = within(create_cq_in::CQ_CONTEXT, &context);
        fields.push((create_cq_in::PAS.at(0), cq.buffer));
        port.cq.number = port.create(Opcode::CREATE_CQ, &fields);

        let tis = port.create(
            Opcode::CREATE_TIS,
            &[(create_tis_in::CTX.field(tisc::TRANSPORT_DOMAIN), domain)],
        );
        let own = [
            (sqc::TIS_LST_SZ, 1),
            (sqc::ALLOW_MULTI_PKT_SEND_WQE, 1),
            (sqc::TIS_NUM_0, tis),
            (sqc::FLUSH_IN_ERROR_EN, 1),
            (sqc::WQ.field(wq::UAR_PAGE), uar),
        ];
        port.sq.number = port.start_queue([Opcode::CREATE_SQ, Opcode::MODIFY_SQ], sq, 6, &own);
        let own = [(rqc::COUNTER_SET_ID, counters), (rqc::FLUSH_IN_ERROR_EN, 1)];
        port.rq.number = port.start_queue([Opcode::CREATE_RQ, Opcode::MODIFY_RQ], rq, 5, &own);
        port
    }

    /// Both kinds of queue have these fields in the same places.
    pub fn start_queue(
        &mut self,
        opcodes: [Opcode; 2],
        ring: Ring,
        log_stride: u64,
        own: Fields,
    ) -> u64 {
        let common = [
            (wq::WQ_TYPE, WqType::CYCLIC.into()),
            (wq::PD, self.pd),
            (wq::DBR_ADDR, ring.record),
            (wq::LOG_WQ_STRIDE, log_stride),
            (wq::LOG_WQ_SZ, LOG_SIZE),
            (wq::PAS.at(0), ring.buffer),
        ];
        let context = [&within(sqc::WQ, &common)[..], own, &[(sqc::CQN, self.cq.number)]].concat();
        let number = self.create(opcodes[0], &within(create_sq_in::CTX, &context));
        assert_eq!(
            self.change_state(opcodes[1], number, QueueState::RST, QueueState::RDY),
            Status::OK
        );
        number
    }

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

    /// The fields of a key for the host's memory and as much again, with changes.
    pub fn key_fields(&self, changes: Fields) -> Vec<(Bits, u64)> {
        let context = [
            (mkc::LR, 1),
            (mkc::LW, 1),
            (mkc::QPN, 0xff_ffff),
            (mkc::PD, self.pd),
            (mkc::START_ADDR, BASE),
            (mkc::LEN, 2 * MEMORY_LEN as u64),
        ];
        within(create_mkey_in::MEMORY_KEY_MKEY_ENTRY, &[&context, changes].concat())
    }

    pub fn physical_key(&mut self, changes: Fields) -> u64 {
        let fields = self.key_fields(changes);
        self.create(Opcode::CREATE_MKEY, &fields) << 8
    }

    /// The entries that have come since the last call.
    fn take(host: &Host, ring: &mut Ring) -> Vec<Vec<u8>> {
        let next = || {
            let entry = host.read(ring.buffer + ring.count % SIZE * 64, 64);
            let is_ours = cqe64::OWNER.get(&entry) == ring.count / SIZE % 2;
            ring.count += u64::from(is_ours);
            is_ours.then_some(entry)
        };
        std::iter::from_fn(next).collect()
    }

    pub fn completions(&mut self) -> Vec<Vec<u8>> {
        self.run();
        let completions = Self::take(&self.host, &mut self.cq);
        self.write(self.cq.record, &(self.cq.count as u32).to_be_bytes());
        completions
    }

    pub fn events(&mut self) -> Vec<(EventType, u64)> {
        self.run();
        let events = Self::take(&self.host, &mut self.eq);
        events
            .iter()
            .map(|event| (EventType::read(eqe::TYPE, event), eqe::SUB_TYPE.get(event)))
            .collect()
    }
}

pub fn pointer(key: u64, address: u64, len: usize) -> Vec<u8> {
    [&(len as u32).to_be_bytes()[..], &(key as u32).to_be_bytes(), &address.to_be_bytes()].concat()
}

/// A UDP frame over IPv4 to the port, with right checksums.
pub fn udp(port: u16, payload_len: usize) -> Vec<u8> {
    let builder =
        etherparse::PacketBuilder::ethernet2([2; 6], MAC).ipv4([10, 0, 0, 1], [10, 0, 0, 2], 64);
    let mut frame = Vec::new();
    builder.udp(7, port).write(&mut frame, &vec![0xa5; payload_len]).unwrap();
    frame
}

/// The syndrome and the vendor's, of each completion.
pub fn syndromes(completions: &[Vec<u8>]) -> Vec<[u64; 2]> {
    let of = |cqe: &Vec<u8>| match CqeOpcode::read(cqe64::OPCODE, cqe) {
        CqeOpcode::REQ_ERR | CqeOpcode::RESP_ERR => {
            [err_cqe::SYNDROME, err_cqe::VENDOR_ERR_SYND].map(|field| field.get(cqe))
        }
        _ => [0, 0],
    };
    completions.iter().map(of).collect()
}
