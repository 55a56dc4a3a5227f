//! A queue pair's turns: its doorbells, the packets that come for it, and its errors.

use std::time::Duration;

use cxpmd_prm::{CqeSyndrome, EventType, QpState, WqeOpcode, qpc, wqe_ctrl_seg};

use super::transition::MANAGEMENT_QP;
use super::{Qp, QueuePair, Transport, with};
use crate::card::Card;
use crate::firmware::cq::{self, Failure};
use crate::firmware::eq::Event;
use crate::firmware::umr;
use crate::roce::agenda::Party;
use crate::roce::packet::{Service, Syndrome};
use crate::roce::port::{Arrival, Outlet};
use crate::roce::receive_queue::Receives;
use crate::roce::requester::Scope;
use crate::roce::responder::Breach;
use crate::roce::send_queue::{Fetched, Success, WqeRecord};
use crate::roce::wqe::{Request, Target};
use crate::roce::{Bus, datagram};

/// How many WQEs are fetched ahead of their completion.
const MOST_IN_FLIGHT: usize = 256;
/// No doorbell tells of a receive that is posted in error. The pauses between looks for one grow
/// with the time since the error.
const FLUSH_PAUSES: std::ops::RangeInclusive<Duration> =
    Duration::from_micros(100)..=Duration::from_millis(100);

enum Task {
    Remote(Request, Option<Target>),
    // The rest wait until all WQEs before them are complete.
    Nop,
    Umr(Vec<u8>),
    Fail(Failure),
}

/// A WQE that has been understood.
pub(super) struct Work {
    serial: u64,
    stream: u16,
    task: Task,
}

pub(in crate::roce) fn ring(card: &mut Card, number: u32) {
    if let Some(Qp(Some(qp))) = card.objects.qps.get_mut(number) {
        qp.doorbell.get_or_insert_with(|| card.now + card.timing.delay());
        card.roce.agenda.enlist(Party::Requester(number), &mut qp.in_line);
    }
}

/// The doorbell with these two words has been followed by the rest of its WQE.
pub(crate) fn note_blueflame(card: &mut Card, [first, second]: [u32; 2]) {
    if let Some(Qp(Some(qp))) = card.objects.qps.get_mut(wqe_ctrl_seg::QPN.from_word(second))
        && let Some(sends) = &mut qp.sends
    {
        sends.spare_read(&mut card.stats, wqe_ctrl_seg::WQE_INDEX.from_word(first) as u16);
    }
}

pub(in crate::roce) fn sound_alarm(card: &mut Card, number: u32, time: Duration) {
    if let Some(Qp(Some(qp))) = card.objects.qps.get_mut(number)
        && qp.alarm.take_if(|&mut alarm| alarm == time).is_some()
    {
        card.roce.agenda.enlist(Party::Requester(number), &mut qp.in_line);
    }
}

/// A requester's turn. Says whether any WQE was fetched or completed.
pub(in crate::roce) fn request(bus: &mut Bus, outlet: &mut Outlet, number: u32) -> bool {
    with(bus, number, |bus, qp| {
        qp.in_line = false;
        let worked = qp.serve(bus, outlet);
        // What has been completed may have made room for more.
        let has_more = worked && qp.sends.as_ref().is_some_and(|sends| sends.has_backlog());
        if outlet.held_back || has_more || qp.doorbell.is_some() || (worked && qp.held.is_some()) {
            bus.card.roce.agenda.enlist(Party::Requester(number), &mut qp.in_line);
        }
        qp.set_alarm(bus.card);
        worked
    }) == Some(true)
}

/// A responder's turn.
pub(in crate::roce) fn answer(bus: &mut Bus, outlet: &mut Outlet, number: u32) {
    with(bus, number, |bus, qp| {
        let Some(responder) = &mut qp.responder else { return };
        responder.in_line = false;
        let outcome = responder.answer(bus, &qp.terms, outlet);
        qp.after_responding(bus, outcome);
    });
}

/// Takes a packet for a queue pair. False if it is for none.
pub(in crate::roce) fn take(bus: &mut Bus, arrival: &Arrival) -> bool {
    let number = match arrival.packet.qp {
        MANAGEMENT_QP => bus.card.roce.management_qp,
        number => Some(number),
    };
    number.and_then(|number| with(bus, number, |bus, qp| qp.take(bus, arrival))) == Some(true)
}

impl QueuePair {
    fn take(&mut self, bus: &mut Bus, arrival: &Arrival) -> bool {
        let packet = &arrival.packet;
        let is_ready = matches!(self.state, QpState::RTR | QpState::RTS | QpState::SQER);
        if !is_ready || packet.service != self.rules.service {
            return false;
        }
        if packet.service == Service::Datagram {
            let has_key = packet.access_key == qpc::Q_KEY.get(&self.context);
            if has_key && !datagram::receive(bus, &self.terms, &mut self.receives, arrival) {
                self.fail(bus);
            }
            return has_key;
        }
        if packet.operation.is_response() {
            return self.take_response(bus, arrival);
        }
        let responder = self.responder.as_mut();
        let Some(responder) = responder.filter(|it| it.peer.path.is_answered_by(arrival.path))
        else {
            return false;
        };
        if !std::mem::replace(&mut self.has_heard_peer, true) && self.state == QpState::RTR {
            bus.card.events.push_back(Event::Queue(EventType::COMM_EST, self.number));
        }
        let outcome = responder.receive(bus, &self.terms, &mut self.receives, arrival);
        self.after_responding(bus, outcome);
        true
    }

    fn after_responding(&mut self, bus: &mut Bus, outcome: Result<(), Breach>) {
        if let Err(Breach { syndrome, is_completed }) = outcome {
            let event = match syndrome {
                Syndrome::INVALID_REQUEST => EventType::WQ_INVAL_REQ_ERROR,
                Syndrome::ACCESS_ERROR => EventType::WQ_ACCESS_ERROR,
                _ => EventType::WQ_CATAS_ERROR,
            };
            bus.card.events.extend((!is_completed).then_some(Event::Queue(event, self.number)));
            bus.card.diagnostics.error_queues += 1;
            self.fail(bus);
        }
        if let Some(responder) = self.responder.as_mut().filter(|it| it.has_answers()) {
            bus.card.roce.agenda.enlist(Party::Responder(self.number), &mut responder.in_line);
        }
    }

    fn take_response(&mut self, bus: &mut Bus, arrival: &Arrival) -> bool {
        let Some(sends) = &mut self.sends else { return false };
        let scope = &mut Scope { bus, settings: &self.settings, ledger: &mut sends.ledger };
        let is_taken = match &mut self.transport {
            Transport::Reliable(requester) if requester.peer.path.is_answered_by(arrival.path) => {
                if let Err(failure) = requester.receive(scope, arrival) {
                    requester.abort(scope.ledger, failure);
                }
                true
            }
            Transport::Dynamic(dci) => dci.receive(scope, arrival),
            _ => false,
        };
        if is_taken {
            self.retire(bus);
            bus.card.roce.agenda.enlist(Party::Requester(self.number), &mut self.in_line);
        }
        is_taken
    }

    fn serve(&mut self, bus: &mut Bus, outlet: &mut Outlet) -> bool {
        let now = bus.card.now;
        if self.doorbell.take_if(|&mut due| due <= now).is_some() {
            self.read_record(bus);
        }
        if self.state != QpState::RTS {
            return self.flush(bus);
        }
        let mut worked = false;
        for _ in 0..bus.card.timing.batch(MOST_IN_FLIGHT) {
            let Some(work) = self.held.take().or_else(|| self.fetch(bus)) else { break };
            self.held = self.dispatch(bus, outlet, work);
            if self.held.is_some() {
                break;
            }
            self.retire(bus);
            worked = true;
        }
        let Some(sends) = &mut self.sends else { return worked };
        let scope = &mut Scope { bus, settings: &self.settings, ledger: &mut sends.ledger };
        match &mut self.transport {
            Transport::Reliable(requester) => {
                if let Err(failure) = requester.transmit(scope, outlet) {
                    requester.abort(scope.ledger, failure);
                }
            }
            Transport::Dynamic(dci) => worked |= dci.transmit(scope, outlet),
            Transport::None | Transport::Datagram(_) => {}
        }
        self.retire(bus) || worked
    }

    fn read_record(&mut self, bus: &mut Bus) {
        if let Some(Err(fault)) = self.sends.as_mut().map(|sends| sends.read_record(bus))
            && self.state != QpState::ERR
        {
            bus.card.note_fault(fault, "reading a queue pair's doorbell record");
            bus.card.events.push_back(Event::Queue(EventType::WQ_CATAS_ERROR, self.number));
            self.fail(bus);
        }
    }

    fn fetch(&mut self, bus: &mut Bus) -> Option<Work> {
        let sends = self.sends.as_mut().filter(|sends| sends.ledger.len() < MOST_IN_FLIGHT)?;
        let Fetched { serial, stream, bytes } = sends.fetch(bus, self.number)?;
        let task = bytes.and_then(|wqe| {
            if let Some(records) = &mut bus.card.wqe_records {
                records.push(WqeRecord {
                    qp: self.number,
                    service: self.service,
                    bytes: wqe.clone(),
                });
            }
            match WqeOpcode::read(wqe_ctrl_seg::OPCODE, &wqe) {
                WqeOpcode::NOP => Ok(Task::Nop),
                WqeOpcode::UMR => Ok(Task::Umr(wqe)),
                _ => Request::read(bus, &wqe, &self.rules, serial)
                    .map(|(request, target)| Task::Remote(request, target)),
            }
        });
        Some(Work { serial, stream, task: task.unwrap_or_else(Task::Fail) })
    }

    /// Starts a WQE, or gives it back if it must wait.
    fn dispatch(&mut self, bus: &mut Bus, outlet: &mut Outlet, work: Work) -> Option<Work> {
        let ledger = &mut self.sends.as_mut()?.ledger;
        let is_flushed =
            matches!(&self.transport, Transport::Dynamic(dci) if dci.is_errored(work.stream));
        let may_start = match (&work.task, &self.transport) {
            (Task::Remote(..), Transport::Reliable(_)) => true,
            (Task::Remote(..), Transport::Dynamic(dci)) => dci.has_room_for(work.stream),
            (Task::Remote(_, Some(target)), _) => outlet.has_room(bus.card, &target.path),
            _ => ledger.is_oldest(work.serial),
        };
        if !may_start && !is_flushed {
            return Some(work);
        }
        let outcome = match (work.task, &mut self.transport) {
            _ if is_flushed => Err(Failure::FLUSHED),
            (Task::Remote(request, _), Transport::Reliable(requester)) => {
                requester.push(request, self.settings.mtu);
                return None;
            }
            (Task::Remote(request, Some(target)), Transport::Dynamic(dci)) => {
                dci.push(
                    &mut Scope { bus, settings: &self.settings, ledger },
                    work.stream,
                    request,
                    target,
                );
                return None;
            }
            (Task::Remote(request, Some(target)), Transport::Datagram(sender)) => {
                sender.send(bus, outlet, &request, &target, qpc::Q_KEY.get(&self.context))
            }
            (Task::Remote(..), _) => Err(Failure::bad_wqe("a UMR queue pair has no peer")),
            (Task::Nop, _) => {
                bus.card.stats.wqes_nop += 1;
                Ok(())
            }
            (Task::Umr(wqe), _) => umr::execute(bus.card, bus.host, self.rules.pd, &wqe),
            (Task::Fail(failure), _) => Err(failure),
        };
        ledger.settle(work.serial, outcome.map(|()| Success::default()));
        None
    }

    /// Completes the oldest WQEs as far as they are settled, and says whether any was.
    fn retire(&mut self, bus: &mut Bus) -> bool {
        let mut worked = false;
        while let Some(entry) = self.sends.as_mut().and_then(|sends| sends.ledger.retire(false)) {
            worked = true;
            let Some(outcome) = &entry.outcome else { break };
            entry.complete(bus, &self.reporter, outcome.as_ref().map_err(|&failure| failure));
            match outcome {
                Err(failure) if failure.syndrome != CqeSyndrome::WR_FLUSH_ERR => {
                    self.suffer(bus, entry.stream, failure.syndrome);
                }
                _ => {}
            }
        }
        worked
    }

    /// Stops as much as a failed WQE stops: its stream, the send queue, or the queue pair.
    #[cold]
    fn suffer(&mut self, bus: &mut Bus, stream: u16, syndrome: CqeSyndrome) {
        match &mut self.transport {
            // ASSUMED: that any error but a malformed WQE stops only its own stream of a DCI.
            Transport::Dynamic(dci) if syndrome != CqeSyndrome::LOCAL_QP_OP_ERR => {
                if dci.survives_error_on(stream) {
                    return;
                }
                self.fail(bus);
            }
            Transport::Datagram(_) => {
                self.state = QpState::SQER;
                self.flush(bus);
            }
            _ => self.fail(bus),
        }
        bus.card.diagnostics.error_queues += 1;
    }

    /// Enters the error state.
    #[cold]
    pub(super) fn fail(&mut self, bus: &mut Bus) {
        if std::mem::replace(&mut self.state, QpState::ERR) == QpState::ERR {
            return;
        }
        self.failed_at = bus.now();
        self.stop_transport(bus.card);
        self.heed_doorbells(bus.card);
        if let Some(responder) = &mut self.responder {
            responder.abandon_message(bus, &self.terms, Failure::FLUSHED);
        }
        self.read_record(bus);
        self.flush(bus);
        self.set_alarm(bus.card);
        if let Receives::Shared(_) = self.receives {
            cq::settle(bus.card, bus.host, self.terms.reporter.cq);
            bus.card.events.push_back(Event::Queue(EventType::SRQ_LAST_WQE, self.number));
        }
    }

    /// Flushes what is posted to the queues that are in error, and says whether anything was.
    fn flush(&mut self, bus: &mut Bus) -> bool {
        let mut worked = false;
        let is_failed = matches!(self.state, QpState::ERR | QpState::SQER);
        if let Some(sends) = self.sends.as_mut().filter(|_| is_failed) {
            while sends.fetch(bus, self.number).is_some() {}
            while let Some(entry) = sends.ledger.retire(true) {
                entry.complete(bus, &self.reporter, Err(Failure::FLUSHED));
                worked = true;
            }
        }
        while self.flushes_receives()
            && let Ok(Some(buffer)) = self.receives.take(bus)
        {
            buffer.fail(bus, &self.terms.reporter, Failure::FLUSHED);
            worked = true;
        }
        worked
    }

    fn flushes_receives(&self) -> bool {
        self.state == QpState::ERR && matches!(self.receives, Receives::Own(_))
    }

    fn set_alarm(&mut self, card: &mut Card) {
        let time = match &self.transport {
            Transport::Reliable(requester) => requester.alarm(),
            Transport::Dynamic(dci) => dci.alarm(),
            _ => self.flushes_receives().then(|| {
                let now = card.roce.clock.now();
                let pause = (now - self.failed_at) / 4;
                now + pause.clamp(*FLUSH_PAUSES.start(), *FLUSH_PAUSES.end())
            }),
        };
        if let Some(time) = time {
            card.roce.agenda.set_alarm(self.number, time, &mut self.alarm);
        }
    }
}
