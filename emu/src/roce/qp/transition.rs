//! A QP's state machine, and which fields of the context each transition takes.

use cxpmd_prm::{
    Bits, Bytes, Opcode, PathMigration, QpOptional, QpOptionalHigh, QpService, QpState, Status,
    ads, cmd_hca_cap, qp_2err_in, qp_2rst_in, qpc, qpc_ext, rts2rts_qp_in as input,
};

use super::{Qps, QueuePair, Transport, uses};
use crate::hca::command::{Command, Outcome, Refusal, ensure, require};
use crate::hca::cqe::Failure;
use crate::hca::objects::Kind;
use crate::hca::{Hca, cq};
use crate::roce::dci::Dci;
use crate::roce::env::{Env, Shared};
use crate::roce::fields::{atomic_mode, check_port, mtu_of};
use crate::roce::gid::GidTable;
use crate::roce::packet::{Peer, Service, Tags, first_psn};
use crate::roce::receives::Receives;
use crate::roce::requester::{Requester, RequesterAttrs};
use crate::roce::responder::{Responder, ResponderAttrs};
use crate::roce::ud::UdSender;
use crate::roce::wqe::WqeLimits;

/// The number of the GSI QP, which management datagrams are to and from.
pub(super) const GSI_QPN: u32 = 1;

const fn path(field: Bits) -> Bits {
    qpc::PRIMARY_ADDRESS_PATH.field(field)
}

const PEER_GID: Bytes = ads::RGID_RIP.inside(qpc::PRIMARY_ADDRESS_PATH).bytes();

/// The fields that each bit of `opt_param_mask` stands for.
const OPTIONAL: [(QpOptional, &[Bits]); 10] = [
    (QpOptional::RRE, &[qpc::RRE]),
    (QpOptional::RWE, &[qpc::RWE]),
    (QpOptional::RAE, &[qpc::RAE, qpc::ATOMIC_MODE]),
    (QpOptional::PKEY_INDEX, &[path(ads::PKEY_INDEX)]),
    (QpOptional::PRI_PORT, &[path(ads::VHCA_PORT_NUM)]),
    (QpOptional::Q_KEY, &[qpc::Q_KEY]),
    (QpOptional::RNR_TIMEOUT, &[qpc::MIN_RNR_NAK]),
    (QpOptional::PM_STATE, &[qpc::PM_STATE]),
    (QpOptional::COUNTER_SET_ID, &[qpc::COUNTER_SET_ID]),
    (QpOptional::LAG_TX_AFF, &[qpc::LAG_TX_PORT_AFFINITY]),
];
const RIGHTS: u32 = QpOptional::RRE.0 | QpOptional::RWE.0 | QpOptional::RAE.0;
const FROM_INIT: u32 = RIGHTS | QpOptional::PKEY_INDEX.0 | QpOptional::LAG_TX_AFF.0;
const WHILE_READY: u32 = RIGHTS | QpOptional::RNR_TIMEOUT.0 | QpOptional::PM_STATE.0;

struct Transition {
    opcode: Opcode,
    from: QpState,
    to: QpState,
    /// The fields that it always takes. Others are ignored unless `opt_param_mask` selects them.
    takes: &'static [Bits],
    /// The bits of `opt_param_mask` that it allows of a reliable and of a datagram QP.
    optional: [u32; 2],
}

/// ASSUMED: that firmware takes no field, and allows no optional one, beyond those that Linux,
/// rdma-core and UCX count on.
const TRANSITIONS: [Transition; 6] = [
    Transition {
        opcode: Opcode::RST2INIT_QP,
        from: QpState::RST,
        to: QpState::INIT,
        takes: &[
            path(ads::VHCA_PORT_NUM),
            path(ads::PKEY_INDEX),
            qpc::RRE,
            qpc::RWE,
            qpc::RAE,
            qpc::ATOMIC_MODE,
            qpc::Q_KEY,
            qpc::COUNTER_SET_ID,
        ],
        optional: [0, 0],
    },
    Transition {
        opcode: Opcode::INIT2INIT_QP,
        from: QpState::INIT,
        to: QpState::INIT,
        takes: &[],
        optional: [
            FROM_INIT | QpOptional::PRI_PORT.0,
            QpOptional::Q_KEY.0 | QpOptional::PKEY_INDEX.0 | QpOptional::PRI_PORT.0,
        ],
    },
    Transition {
        opcode: Opcode::INIT2RTR_QP,
        from: QpState::INIT,
        to: QpState::RTR,
        takes: &[
            qpc::MTU,
            qpc::LOG_MSG_MAX,
            qpc::REMOTE_QPN,
            qpc::NEXT_RCV_PSN,
            qpc::LOG_RRA_MAX,
            qpc::MIN_RNR_NAK,
            path(ads::FL),
            path(ads::SRC_ADDR_INDEX),
            path(ads::STAT_RATE),
            path(ads::HOP_LIMIT),
            path(ads::TCLASS),
            path(ads::FLOW_LABEL),
            path(ads::DSCP),
            path(ads::UDP_SPORT),
            path(ads::ETH_PRIO),
            path(ads::RMAC_47_32),
            path(ads::RMAC_31_0),
        ],
        optional: [FROM_INIT, QpOptional::Q_KEY.0 | QpOptional::PKEY_INDEX.0],
    },
    Transition {
        opcode: Opcode::RTR2RTS_QP,
        from: QpState::RTR,
        to: QpState::RTS,
        takes: &[
            qpc::NEXT_SEND_PSN,
            qpc::LOG_SRA_MAX,
            qpc::RETRY_COUNT,
            qpc::RNR_RETRY,
            qpc::LOG_ACK_REQ_FREQ,
            path(ads::ACK_TIMEOUT),
        ],
        optional: [WHILE_READY, QpOptional::Q_KEY.0],
    },
    Transition {
        opcode: Opcode::RTS2RTS_QP,
        from: QpState::RTS,
        to: QpState::RTS,
        takes: &[],
        optional: [
            WHILE_READY | QpOptional::COUNTER_SET_ID.0,
            QpOptional::Q_KEY.0 | QpOptional::COUNTER_SET_ID.0,
        ],
    },
    Transition {
        opcode: Opcode::SQERR2RTS_QP,
        from: QpState::SQER,
        to: QpState::RTS,
        takes: &[],
        optional: [0, QpOptional::Q_KEY.0],
    },
];

/// Handles every transition that carries a `qpc`. All have it and the mask where `RTS2RTS_QP` does.
pub(super) fn advance(
    qps: &mut Qps,
    shared: &mut Shared,
    hca: &mut Hca,
    command: &mut Command,
) -> Outcome {
    let transition = TRANSITIONS.iter().find(|known| known.opcode == command.opcode());
    let transition = transition.ok_or_else(|| Refusal::bad_parameter("no such transition"))?;
    let (given, mask) = (command.context(input::QPC), command.get32(input::OPT_PARAM_MASK));
    let stream = match transition.opcode {
        Opcode::RTS2RTS_QP => read_stream(hca, command),
        _ => None,
    };
    let number = command.only(input::QPN)?;
    let may_move = hca.capabilities.has(cmd_hca_cap::RTS2RTS_QP_COUNTERS_SET_ID);
    require(may_move || mask & QpOptional::COUNTER_SET_ID.0 == 0, "the counter set is fixed")?;
    let may_choose = hca.capabilities.has(cmd_hca_cap::INIT2_LAG_TX_PORT_AFFINITY);
    require(may_choose || mask & QpOptional::LAG_TX_AFF.0 == 0, "the port affinity is fixed")?;
    let qp = hca.objects.get_mut(qps, number)?;
    let is_next = qp.state == transition.from;
    ensure(is_next, Status::BAD_QP_STATE_ERR, "the queue pair is not in the state before")
        .map_err(|refusal| refusal.about(qp.state))?;
    let context = qp.merge(transition, &given, mask)?;
    let peer = qp.check(hca, &shared.gids, &context, transition)?;
    if let Some(stream) = stream {
        require(mask == 0, "a stream's reset changes nothing else")?;
        let is_reset = matches!(&qp.transport, Transport::Dc(dci) if dci.is_resettable(stream));
        require(is_reset, "the queue pair has no such stream in error")?;
    }
    hca.objects.relink(Kind::Qp.id(number), uses(&context, &qp.umems))?;
    (qp.context, qp.state) = (context, transition.to);
    qp.apply_context();
    qp.start(shared, transition.opcode, peer, stream);
    Ok(())
}

/// The stream of a DCI that the command resets, if it does.
fn read_stream(hca: &Hca, command: &mut Command) -> Option<u16> {
    let bit = QpOptionalHigh::DCI_STREAM_CHANNEL_ID.0;
    let selects = input::OPT_PARAM_MASK_95_32.get(command.input()) == bit;
    (hca.capabilities.has(cmd_hca_cap::QPC_EXTENSION) && command.flag(input::QPC_EXT) && selects)
        .then(|| {
            command.ignore([input::OPT_PARAM_MASK_95_32]);
            command.get(input::QPC_DATA_EXT.field(qpc_ext::DCI_STREAM_CHANNEL_ID)) as u16
        })
}

pub(super) fn to_error(
    qps: &mut Qps,
    shared: &mut Shared,
    hca: &mut Hca,
    command: &mut Command,
) -> Outcome {
    let number = command.only(qp_2err_in::QPN)?;
    let qp = hca.objects.get_mut(qps, number)?;
    let env = &mut Env { shared, hca, host: command.host };
    if let Some(responder) = &mut qp.responder {
        responder.close(env, &qp.responder_attrs, Failure::FLUSHED);
    }
    qp.fail(env);
    Ok(())
}

pub(super) fn to_reset(
    qps: &mut Qps,
    shared: &mut Shared,
    hca: &mut Hca,
    command: &mut Command,
) -> Outcome {
    let number = command.only(qp_2rst_in::QPN)?;
    let qp = hca.objects.get_mut(qps, number)?;
    let env = &mut Env { shared, hca, host: command.host };
    qp.reset(env);
    env.hca.objects.relink(Kind::Qp.id(number), uses(&qp.context, &qp.umems))
}

impl QueuePair {
    fn wire_service(&self) -> Service {
        match self.service {
            QpService::DCI => Service::Dc,
            QpService::UD | QpService::QP1 => Service::Ud,
            _ => Service::Rc,
        }
    }

    /// The context that a transition would give it.
    fn merge(&self, transition: &Transition, given: &[u8], mask: u32) -> Outcome<Vec<u8>> {
        let allowed = transition.optional[usize::from(self.wire_service() == Service::Ud)];
        require(mask & !allowed == 0, "the transition lacks this optional parameter")?;
        let mut context = self.context.clone();
        let selected = OPTIONAL.iter().filter(|(bit, _)| mask & bit.0 != 0);
        let names_domain = self.service == QpService::REG_UMR && transition.from == QpState::RST;
        let fields = selected.flat_map(|(_, fields)| *fields).chain(transition.takes);
        for field in fields.chain(names_domain.then_some(&qpc::PD)) {
            field.set(&mut context, field.get(given));
        }
        if transition.to == QpState::RTR {
            PEER_GID.set(&mut context, PEER_GID.of(given));
        }
        let migration = PathMigration::read(qpc::PM_STATE, given);
        let migrates = mask & QpOptional::PM_STATE.0 != 0 && migration != PathMigration::MIGRATED;
        require(!migrates, "the model has no path migration").map(|()| context)
    }

    /// Checks the context from [`Self::merge`]. Gives the peer, if the transition connects the QP
    /// to one.
    fn check(
        &self,
        hca: &Hca,
        gids: &GidTable,
        context: &[u8],
        transition: &Transition,
    ) -> Outcome<Option<Peer>> {
        let get = |field: Bits| field.get32(context);
        check_port(get(path(ads::VHCA_PORT_NUM)), get(path(ads::PKEY_INDEX)))?;
        atomic_mode(get(qpc::RAE), get(qpc::ATOMIC_MODE))?;
        require(get(qpc::LAG_TX_PORT_AFFINITY) <= 1, "the affinity is for a port that it lacks")?;
        if transition.to == QpState::INIT {
            return Ok(None);
        }
        mtu_of(get(qpc::MTU))?;
        let most_rd_atomics = match self.service {
            QpService::DCI => cmd_hca_cap::LOG_MAX_RA_REQ_DC,
            _ => cmd_hca_cap::LOG_MAX_RA_REQ_QP,
        };
        for (field, most, reason) in [
            (qpc::LOG_MSG_MAX, cmd_hca_cap::LOG_MAX_MSG, "log_msg_max is above its maximum"),
            (qpc::LOG_RRA_MAX, cmd_hca_cap::LOG_MAX_RA_RES_QP, "log_rra_max is above its maximum"),
            (qpc::LOG_SRA_MAX, most_rd_atomics, "log_sra_max is above its maximum"),
        ] {
            require(field.get(context) <= hca.capabilities.general(most), reason)?;
        }
        if self.service != QpService::RC || transition.to != QpState::RTR {
            return Ok(None);
        }
        let path = gids.path_of_connection(hca, qpc::PRIMARY_ADDRESS_PATH.of(context))?;
        let (service, qp) = (Service::Rc, get(qpc::REMOTE_QPN));
        Ok(Some(Peer { path, service, qp, tags: Tags::default() }))
    }

    fn apply_context(&mut self) {
        let get = |field: Bits| field.get32(&self.context);
        let (pd, counter_set) = (get(qpc::PD), get(qpc::COUNTER_SET_ID));
        let (service, mtu) = (self.wire_service(), mtu_of(get(qpc::MTU)).unwrap_or_default());
        let longest_message = match (service, 1 << get(qpc::LOG_MSG_MAX)) {
            (Service::Ud, longest) => mtu.min(longest),
            (_, longest) => longest,
        };
        self.cqe_writer.counter_set = counter_set;
        self.responder_attrs.cqe_writer.counter_set = counter_set;
        self.limits =
            WqeLimits { service, pd, longest_message, inline_limit: self.cqe_writer.inline_limit };
        self.requester_attrs = RequesterAttrs {
            mtu,
            timeout: get(path(ads::ACK_TIMEOUT)) as u8,
            retries: get(qpc::RETRY_COUNT) as u8,
            rnr_retries: get(qpc::RNR_RETRY) as u8,
            max_rd_atomic: 1 << get(qpc::LOG_SRA_MAX),
            counter_set,
        };
        self.responder_attrs = ResponderAttrs {
            cqe_writer: self.responder_attrs.cqe_writer,
            pd,
            mtu,
            allows_read: get(qpc::RRE) != 0,
            allows_write: get(qpc::RWE) != 0,
            atomic_mode: atomic_mode(get(qpc::RAE), get(qpc::ATOMIC_MODE)).unwrap_or(None),
            rnr_timer: get(qpc::MIN_RNR_NAK) as u8,
            max_dest_rd_atomic: 1 << get(qpc::LOG_RRA_MAX),
        };
    }

    /// After a transition: starts the responder at RTR and the requester at RTS, or resets a DCI
    /// stream.
    fn start(
        &mut self,
        shared: &mut Shared,
        opcode: Opcode,
        peer: Option<Peer>,
        stream: Option<u16>,
    ) {
        let get = |field: Bits| field.get32(&self.context);
        if let Some(peer) = peer {
            self.responder = Some(Responder::new(peer, first_psn(get(qpc::NEXT_RCV_PSN))));
        }
        if let (Transport::Dc(dci), Some(stream)) = (&mut self.transport, stream) {
            dci.reset_stream(stream);
        }
        if opcode != Opcode::RTR2RTS_QP {
            return;
        }
        let next_psn = first_psn(get(qpc::NEXT_SEND_PSN));
        self.transport = match (self.wire_service(), &self.responder) {
            (Service::Rc, None) => Transport::None,
            (Service::Rc, Some(responder)) => {
                Transport::Rc(Requester::new(responder.peer, next_psn))
            }
            (Service::Dc, _) => Transport::Dc(Dci::new(
                self.number,
                get(qpc::LOG_NUM_DCI_STREAM_CHANNELS),
                get(qpc::LOG_NUM_DCI_ERRORED_STREAMS),
                next_psn,
            )),
            (Service::Ud, _) => {
                let source_qp = match get(qpc::DETH_SQPN) {
                    _ if self.service == QpService::QP1 => GSI_QPN,
                    0 => self.number,
                    other => other,
                };
                Transport::Ud(UdSender { source_qp, next_psn })
            }
        };
        self.watch_doorbells(shared);
    }

    pub(super) fn watch_doorbells(&self, shared: &mut Shared) {
        if let Some(sends) = &self.sends {
            shared.scheduler.watch(qpc::UAR_PAGE.get32(&self.context), self.number, sends.record);
        }
    }

    pub(super) fn stop_transport(&mut self, shared: &mut Shared) {
        if let Transport::Dc(dci) = &mut self.transport {
            dci.close(shared);
        }
        (self.transport, self.held) = (Transport::None, None);
    }

    /// Drops all WQEs without completing them. CQEs that were only delayed are still written.
    pub(super) fn reset(&mut self, env: &mut Env) {
        self.stop_transport(env.shared);
        env.shared.scheduler.forget(qpc::UAR_PAGE.get32(&self.context), self.number);
        self.context.clone_from(&self.created);
        self.apply_context();
        (self.state, self.responder, self.doorbell) = (QpState::RST, None, None);
        self.has_heard_peer = false;
        if let Some(sends) = &mut self.sends {
            sends.reset();
        }
        if let Receives::Own(queue) = &mut self.receives {
            queue.reset();
        }
        for cqn in [self.cqe_writer.cq, self.responder_attrs.cqe_writer.cq] {
            cq::write_delayed(env.hca, env.host, cqn);
        }
    }
}
