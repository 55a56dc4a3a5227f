//! A QP's data path: its doorbells, its turns to send, the packets for it, and its errors.

use std::time::Duration;

use cxpmd_prm::{CqeSyndrome, EventType, QpState, WqeOpcode, qpc, wqe_ctrl_seg};

use super::transition::GSI_QPN;
use super::{Qps, QueuePair, Transport};
use crate::hca::cqe::Failure;
use crate::hca::event::Event;
use crate::hca::mkey::umr;
use crate::hca::{Hca, cq};
use crate::roce::egress::Egress;
use crate::roce::env::{Env, Shared};
use crate::roce::packet::{Arrival, Service, Syndrome};
use crate::roce::receives::Receives;
use crate::roce::requester::Scope;
use crate::roce::responder::FatalNak;
use crate::roce::scheduler::{Scheduler, Sender};
use crate::roce::send_queue::{Fetched, Success};
use crate::roce::ud;
use crate::roce::wqe::{Request, Target};
use crate::stats::{Stats, WqeRecord};

/// How many WQEs are fetched ahead of their completion.
const MAX_IN_FLIGHT: usize = 256;
/// A receive WQE that is posted to a QP in error must be flushed, and has no doorbell. So the QP
/// polls for them, with pauses in this range that grow with the time since the error.
const FLUSH_PAUSES: std::ops::RangeInclusive<Duration> =
    Duration::from_micros(100)..=Duration::from_millis(100);
/// A pause is the time since the error, divided by this.
const FLUSH_PAUSE_DIVISOR: u32 = 4;

enum Task {
    Remote(Request, Option<Target>),
    // The rest wait until all WQEs before them are complete.
    Nop,
    Umr(Vec<u8>),
    Fail(Failure),
}

/// A send WQE that has been parsed.
pub(super) struct Work {
    serial: u64,
    stream: u16,
    task: Task,
}

/// Takes a packet for a QP. False if it is for none.
pub(in crate::roce) fn take(qps: &mut Qps, env: &mut Env, arrival: &Arrival) -> bool {
    let number = match arrival.packet.qp {
        GSI_QPN => env.shared.gsi_qpn,
        number => Some(number),
    };
    number.and_then(|number| qps.get_mut(number)).is_some_and(|qp| qp.take(env, arrival))
}

impl QueuePair {
    /// Takes a doorbell, which irregular timing has it serve late.
    pub fn ring(&mut self, scheduler: &mut Scheduler, hca: &mut Hca) {
        self.doorbell.get_or_insert_with(|| hca.now + hca.timing.delay());
        scheduler.schedule(Sender::Requester(self.number), &mut self.is_scheduled);
    }

    /// The WQE at `index` has come with its doorbell.
    pub fn note_blueflame(&mut self, stats: &mut Stats, index: u16) {
        if let Some(sends) = &mut self.sends {
            sends.note_blueflame(stats, index);
        }
    }

    /// Asks for a turn, unless the alarm for `time` has been replaced since it was set.
    pub fn fire_alarm(&mut self, scheduler: &mut Scheduler, time: Duration) {
        if self.alarm.take_if(|&mut alarm| alarm == time).is_some() {
            scheduler.schedule(Sender::Requester(self.number), &mut self.is_scheduled);
        }
    }

    /// The requester's turn. Says whether any WQE was fetched or completed.
    pub fn request(&mut self, env: &mut Env, egress: &mut Egress) -> bool {
        self.is_scheduled = false;
        let worked = self.serve(env, egress);
        // What has been completed may have made room for more.
        let has_more = worked && self.sends.as_ref().is_some_and(|sends| sends.has_backlog());
        if egress.held_back
            || has_more
            || self.doorbell.is_some()
            || (worked && self.held.is_some())
        {
            env.shared.scheduler.schedule(Sender::Requester(self.number), &mut self.is_scheduled);
        }
        self.set_alarm(env.shared);
        worked
    }

    /// The responder's turn.
    pub fn answer(&mut self, env: &mut Env, egress: &mut Egress) {
        let Some(responder) = &mut self.responder else { return };
        responder.is_scheduled = false;
        let outcome = responder.answer(env, &self.responder_attrs, egress);
        self.after_responding(env, outcome);
    }

    fn take(&mut self, env: &mut Env, arrival: &Arrival) -> bool {
        let packet = &arrival.packet;
        let is_ready = matches!(self.state, QpState::RTR | QpState::RTS | QpState::SQER);
        if !is_ready || packet.service != self.limits.service {
            return false;
        }
        if packet.service == Service::Ud {
            let has_key = packet.access_key == qpc::Q_KEY.get(&self.context);
            if has_key && !ud::receive(env, &self.responder_attrs, &mut self.receives, arrival) {
                self.fail(env);
            }
            return has_key;
        }
        if packet.operation.is_response() {
            return self.take_response(env, arrival);
        }
        let responder = self.responder.as_mut();
        let Some(responder) = responder.filter(|it| it.peer.path.is_answered_by(arrival.path))
        else {
            return false;
        };
        if !std::mem::replace(&mut self.has_heard_peer, true) && self.state == QpState::RTR {
            env.hca.events.push_back(Event::Queue(EventType::COMM_EST, self.number));
        }
        let outcome = responder.receive(env, &self.responder_attrs, &mut self.receives, arrival);
        self.after_responding(env, outcome);
        true
    }

    fn after_responding(&mut self, env: &mut Env, outcome: Result<(), FatalNak>) {
        if let Err(FatalNak { syndrome, is_completed }) = outcome {
            let event = match syndrome {
                Syndrome::INVALID_REQUEST => EventType::WQ_INVAL_REQ_ERROR,
                Syndrome::ACCESS_ERROR => EventType::WQ_ACCESS_ERROR,
                _ => EventType::WQ_CATAS_ERROR,
            };
            env.hca.events.extend((!is_completed).then_some(Event::Queue(event, self.number)));
            env.hca.diagnostics.error_queues += 1;
            self.fail(env);
        }
        if let Some(responder) = self.responder.as_mut().filter(|it| it.has_answers()) {
            env.shared
                .scheduler
                .schedule(Sender::Responder(self.number), &mut responder.is_scheduled);
        }
    }

    fn take_response(&mut self, env: &mut Env, arrival: &Arrival) -> bool {
        let Some(sends) = &mut self.sends else { return false };
        let scope =
            &mut Scope { env, attrs: &self.requester_attrs, outstanding: &mut sends.outstanding };
        let is_taken = match &mut self.transport {
            Transport::Rc(requester) if requester.peer.path.is_answered_by(arrival.path) => {
                if let Err(failure) = requester.receive(scope, arrival) {
                    requester.abort(scope.outstanding, failure);
                }
                true
            }
            Transport::Dc(dci) => dci.receive(scope, arrival),
            _ => false,
        };
        if is_taken {
            self.retire(env);
            env.shared.scheduler.schedule(Sender::Requester(self.number), &mut self.is_scheduled);
        }
        is_taken
    }

    fn serve(&mut self, env: &mut Env, egress: &mut Egress) -> bool {
        let now = env.hca.now;
        if self.doorbell.take_if(|&mut due| due <= now).is_some() {
            self.read_record(env);
        }
        if self.state != QpState::RTS {
            return self.flush(env);
        }
        let mut worked = false;
        for _ in 0..env.hca.timing.batch(MAX_IN_FLIGHT) {
            let Some(work) = self.held.take().or_else(|| self.fetch(env)) else { break };
            self.held = self.dispatch(env, egress, work);
            if self.held.is_some() {
                break;
            }
            self.retire(env);
            worked = true;
        }
        let Some(sends) = &mut self.sends else { return worked };
        let scope =
            &mut Scope { env, attrs: &self.requester_attrs, outstanding: &mut sends.outstanding };
        match &mut self.transport {
            Transport::Rc(requester) => {
                if let Err(failure) = requester.transmit(scope, egress) {
                    requester.abort(scope.outstanding, failure);
                }
            }
            Transport::Dc(dci) => worked |= dci.transmit(scope, egress),
            Transport::None | Transport::Ud(_) => {}
        }
        self.retire(env) || worked
    }

    fn read_record(&mut self, env: &mut Env) {
        if let Some(Err(fault)) = self.sends.as_mut().map(|sends| sends.read_record(env.host))
            && self.state != QpState::ERR
        {
            env.hca.stats.note_fault(fault, "reading a queue pair's doorbell record");
            env.hca.events.push_back(Event::Queue(EventType::WQ_CATAS_ERROR, self.number));
            self.fail(env);
        }
    }

    fn fetch(&mut self, env: &mut Env) -> Option<Work> {
        let sends = self.sends.as_mut().filter(|sends| sends.outstanding.len() < MAX_IN_FLIGHT)?;
        let Fetched { serial, stream, bytes } = sends.fetch(env.hca, env.host, self.number)?;
        let task = bytes.and_then(|wqe| {
            if let Some(records) = &mut env.hca.wqe_records {
                records.push(WqeRecord {
                    qp: self.number,
                    service: self.service,
                    bytes: wqe.clone(),
                });
            }
            match WqeOpcode::read(wqe_ctrl_seg::OPCODE, &wqe) {
                WqeOpcode::NOP => Ok(Task::Nop),
                WqeOpcode::UMR => Ok(Task::Umr(wqe)),
                _ => Request::read(env, &wqe, &self.limits, serial)
                    .map(|(request, target)| Task::Remote(request, target)),
            }
        });
        Some(Work { serial, stream, task: task.unwrap_or_else(Task::Fail) })
    }

    /// Starts a WQE, or gives it back if it must wait.
    fn dispatch(&mut self, env: &mut Env, egress: &mut Egress, work: Work) -> Option<Work> {
        let outstanding = &mut self.sends.as_mut()?.outstanding;
        let is_flushed =
            matches!(&self.transport, Transport::Dc(dci) if dci.is_errored(work.stream));
        let may_start = match (&work.task, &self.transport) {
            (Task::Remote(..), Transport::Rc(_)) => true,
            (Task::Remote(..), Transport::Dc(dci)) => dci.has_room_for(work.stream),
            (Task::Remote(_, Some(target)), _) => egress.has_room(env, &target.path),
            _ => outstanding.is_oldest(work.serial),
        };
        if !may_start && !is_flushed {
            return Some(work);
        }
        let outcome = match (work.task, &mut self.transport) {
            _ if is_flushed => Err(Failure::FLUSHED),
            (Task::Remote(request, _), Transport::Rc(requester)) => {
                requester.push(request, self.requester_attrs.mtu);
                return None;
            }
            (Task::Remote(request, Some(target)), Transport::Dc(dci)) => {
                dci.push(
                    &mut Scope { env, attrs: &self.requester_attrs, outstanding },
                    work.stream,
                    request,
                    target,
                );
                return None;
            }
            (Task::Remote(request, Some(target)), Transport::Ud(sender)) => {
                sender.send(env, egress, &request, &target, qpc::Q_KEY.get(&self.context))
            }
            (Task::Remote(..), _) => Err(Failure::bad_wqe("a UMR queue pair has no peer")),
            (Task::Nop, _) => {
                env.hca.stats.wqes_nop += 1;
                Ok(())
            }
            (Task::Umr(wqe), _) => umr::execute(env.hca, env.host, self.limits.pd, &wqe),
            (Task::Fail(failure), _) => Err(failure),
        };
        outstanding.set_outcome(work.serial, outcome.map(|()| Success::default()));
        None
    }

    /// Completes the oldest WQEs as far as they have outcomes, and says whether any had.
    fn retire(&mut self, env: &mut Env) -> bool {
        let mut worked = false;
        while let Some(entry) =
            self.sends.as_mut().and_then(|sends| sends.outstanding.retire(false))
        {
            worked = true;
            let Some(outcome) = &entry.outcome else { break };
            entry.complete(
                env.hca,
                env.host,
                &self.cqe_writer,
                outcome.as_ref().map_err(|&failure| failure),
            );
            match outcome {
                Err(failure) if failure.syndrome != CqeSyndrome::WR_FLUSH_ERR => {
                    self.stop_after_error(env, entry.stream, failure.syndrome);
                }
                _ => {}
            }
        }
        worked
    }

    /// After a WQE has failed, stops its DCI stream, the send queue of a UD QP, or else the whole
    /// QP.
    #[cold]
    fn stop_after_error(&mut self, env: &mut Env, stream: u16, syndrome: CqeSyndrome) {
        match &mut self.transport {
            // ASSUMED: that any error but a malformed WQE stops only its own stream of a DCI.
            Transport::Dc(dci) if syndrome != CqeSyndrome::LOCAL_QP_OP_ERR => {
                if dci.survives_error_on(stream) {
                    return;
                }
                self.fail(env);
            }
            Transport::Ud(_) => {
                self.state = QpState::SQER;
                self.flush(env);
            }
            _ => self.fail(env),
        }
        env.hca.diagnostics.error_queues += 1;
    }

    /// Enters the error state.
    #[cold]
    pub(super) fn fail(&mut self, env: &mut Env) {
        if std::mem::replace(&mut self.state, QpState::ERR) == QpState::ERR {
            return;
        }
        self.failed_at = env.now();
        self.stop_transport(env.shared);
        self.watch_doorbells(env.shared);
        if let Some(responder) = &mut self.responder {
            responder.abandon_message(env, &self.responder_attrs, Failure::FLUSHED);
        }
        self.read_record(env);
        self.flush(env);
        self.set_alarm(env.shared);
        if let Receives::Shared(_) = self.receives {
            cq::write_delayed(env.hca, env.host, self.responder_attrs.cqe_writer.cq);
            env.hca.events.push_back(Event::Queue(EventType::SRQ_LAST_WQE, self.number));
        }
    }

    /// Flushes what is posted to the queues that are in error, and says whether anything was.
    fn flush(&mut self, env: &mut Env) -> bool {
        let mut worked = false;
        let is_failed = matches!(self.state, QpState::ERR | QpState::SQER);
        if let Some(sends) = self.sends.as_mut().filter(|_| is_failed) {
            while sends.fetch(env.hca, env.host, self.number).is_some() {}
            while let Some(entry) = sends.outstanding.retire(true) {
                entry.complete(env.hca, env.host, &self.cqe_writer, Err(Failure::FLUSHED));
                worked = true;
            }
        }
        while self.flushes_receives()
            && let Ok(Some(buffer)) = self.receives.take(env)
        {
            buffer.fail(env.hca, env.host, &self.responder_attrs.cqe_writer, Failure::FLUSHED);
            worked = true;
        }
        worked
    }

    fn flushes_receives(&self) -> bool {
        self.state == QpState::ERR && matches!(self.receives, Receives::Own(_))
    }

    fn set_alarm(&mut self, shared: &mut Shared) {
        let time = match &self.transport {
            Transport::Rc(requester) => requester.alarm(),
            Transport::Dc(dci) => dci.alarm(),
            _ => self.flushes_receives().then(|| {
                let now = shared.clock.now();
                let pause = (now - self.failed_at) / FLUSH_PAUSE_DIVISOR;
                now + pause.clamp(*FLUSH_PAUSES.start(), *FLUSH_PAUSES.end())
            }),
        };
        if let Some(time) = time {
            shared.scheduler.set_alarm(self.number, time, &mut self.alarm);
        }
    }
}
