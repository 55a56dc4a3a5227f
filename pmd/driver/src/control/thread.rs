//! The control thread's loop. Nothing in it waits for the firmware, so a slow command holds up
//! neither page requests nor other commands.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use cxpmd_vfio::Device;

use super::event::{self, Decoded};
use super::idle::IdlePoll;
use super::notices::{NoticeLog, PowerAnswer, PowerQuery};
use super::{Event, Published, Request, Sampled, Sequence};
use crate::dma::DmaHeap;
use crate::error::{Cause, Error, Failure, HealthReport, Result};
use crate::firmware::health::{self, Heartbeat};
use crate::firmware::{
    BootOptions, Command, Firmware, PageRequest, PostedCommand, SlotClass, Started, Transfer,
};
use crate::status;
use crate::sync::{backoff, lock};

/// At 200 million frames a second, a 32-bit counter wraps in 21 seconds.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// So that a flood of events cannot starve commands.
const EVENTS_PER_TURN: usize = 256;

/// Starts the function, serves it until told to stop, and stops it. If the start fails, nothing is
/// sent on `report`, and the thread's result has the error.
pub(super) fn run(
    device: Arc<dyn Device>,
    heap: Arc<DmaHeap>,
    boot: BootOptions,
    health_timeout: Duration,
    report: &SyncSender<Started>,
    inbox: Receiver<Request>,
    published: Arc<Published>,
) -> Result<()> {
    let mut firmware = Firmware::new(device, heap, published.tracer.clone());
    let started = match firmware.start(boot) {
        Ok(started) => started,
        Err(error) => {
            if let Err(later) = firmware.shut_down() {
                tracing::debug!("after a failed start: {later}");
            }
            return Err(error);
        }
    };
    let mut server = Server {
        old_warning: firmware.inspect().ok().flatten(),
        firmware,
        published,
        waiting: VecDeque::new(),
        posted: Vec::new(),
        page_requests: VecDeque::new(),
        sampled: Vec::new(),
        sequences: Vec::new(),
        heartbeat: Heartbeat::new(health_timeout),
        health_checked: Instant::now(),
        idle_poll: IdlePoll::join(),
        last_sample: Instant::now(),
        notices: NoticeLog::default(),
        unreported: None,
    };
    server.note_warning(server.old_warning.clone());
    drop(report.send(started));
    server.serve(&inbox);
    let stopped = server.firmware.shut_down();
    status::report(&server.firmware.device.info().name, format_args!("closed"));
    server.unreported.map_or(stopped, Err)
}

/// Who wants a command's outcome.
enum Client {
    Caller(SyncSender<Result<Vec<u8>>>),
    Sampler(Weak<dyn Sampled>),
    Pages(PageRequest, Transfer),
    /// Deferred commands, and the index of their next step.
    Sequence(Arc<Sequence>, usize),
    SlotPower(PowerQuery),
}

struct Server {
    firmware: Firmware,
    published: Arc<Published>,
    waiting: VecDeque<(Instant, Command, Client)>,
    posted: Vec<(PostedCommand, Client)>,
    page_requests: VecDeque<PageRequest>,
    sampled: Vec<Weak<dyn Sampled>>,
    sequences: Vec<Weak<Sequence>>,
    heartbeat: Heartbeat,
    /// What the health buffer held at the start.
    old_warning: Option<HealthReport>,
    health_checked: Instant,
    idle_poll: IdlePoll,
    last_sample: Instant,
    notices: NoticeLog,
    /// The first failure that had no caller to go to.
    unreported: Option<Error>,
}

impl Server {
    fn serve(&mut self, inbox: &Receiver<Request>) {
        let mut stopping = false;
        while !stopping || !self.posted.is_empty() {
            match self.next_request(inbox).inspect(|_| self.idle_poll.note_activity()) {
                Ok(Request::Execute(command, caller)) => {
                    self.enqueue(command, Client::Caller(caller));
                    // Posted at once, so that a quick reply is collected in this pass of the loop.
                    self.post_waiting();
                }
                Ok(Request::Sample(sampled)) => self.sampled.push(sampled),
                Ok(Request::Unreported(error)) => self.note_failed_drop(Some(error)),
                Ok(Request::Defer(sequence)) => self.sequences.push(sequence),
                Ok(Request::Orphan(memory, cause)) => {
                    self.firmware.adopt_orphan(memory);
                    self.note_failed_drop(cause);
                }
                Ok(Request::Abort(_done)) => self.abort(),
                Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => stopping = true,
                Ok(Request::PollEvents) | Err(RecvTimeoutError::Timeout) => {}
            }
            self.read_events();
            self.collect_replies();
            if !stopping || !self.posted.is_empty() {
                self.post_page_command();
            }
            self.check_health();
            for wakeup in lock(&self.published.due_wakeups).drain(..) {
                wakeup.raise();
                self.idle_poll.note_activity();
            }
            if !stopping {
                self.sample();
                self.start_deferred();
                self.post_waiting();
            }
        }
    }

    fn next_request(&self, inbox: &Receiver<Request>) -> Result<Request, RecvTimeoutError> {
        let youngest = self.posted.iter().map(|(posted, _)| posted.age()).min();
        let wait = youngest.map_or(self.idle_poll.interval(!self.sequences.is_empty()), backoff);
        if wait.is_zero() {
            std::thread::yield_now();
        }
        inbox.recv_timeout(wait)
    }

    /// Keeps the first error. Errors after an abort are expected, and are dropped.
    fn report_at_close(&mut self, error: Option<Error>) {
        if self.unreported.is_none() && self.firmware.dead != Some(Failure::Aborted) {
            self.unreported = error;
        }
    }

    /// A program that closes may have thousands more objects to drop, so one timeout is all that
    /// it waits for. The reset at teardown destroys the rest.
    fn note_failed_drop(&mut self, error: Option<Error>) {
        if let Some(command) = error.as_ref().and_then(Error::unanswered) {
            let failure = Failure::Unresponsive(Box::new(command.clone()));
            let failure = self.firmware.dead.get_or_insert(failure).clone();
            self.announce(failure);
        }
        self.report_at_close(error);
    }

    fn abort(&mut self) {
        let failure = self.firmware.dead.get_or_insert(Failure::Aborted).clone();
        // Teardown does it again, and frees nothing unless that or a reset succeeds.
        let _ = self.firmware.device.set_bus_master(false);
        self.announce(failure);
    }

    fn enqueue(&mut self, command: Command, client: Client) {
        self.waiting.push_back((Instant::now(), command, client));
    }

    fn post_waiting(&mut self) {
        while let Some((since, command, client)) = self.waiting.pop_front() {
            let dead = self.firmware.dead.clone();
            let queue = self.firmware.queue();
            let cause = match (dead, queue.free_slot(SlotClass::General)) {
                (Some(failure), _) => Cause::Abandoned(failure),
                (None, Some(slot)) => {
                    self.post(slot, command, client);
                    continue;
                }
                (None, None) if since.elapsed() > queue.timeout => Cause::Unanswered(queue.timeout),
                (None, None) => return self.waiting.push_front((since, command, client)),
            };
            self.deliver(client, Err(command.failed(cause)));
        }
    }

    fn post_page_command(&mut self) {
        if self.firmware.dead.is_none()
            && let Some(slot) = self.firmware.queue().free_slot(SlotClass::Pages)
            && let Some(request) = self.page_requests.pop_front()
        {
            let (command, transfer) = self.firmware.pages.answer(request);
            self.post(slot, command, Client::Pages(request, transfer));
        }
    }

    fn post(&mut self, slot: usize, command: Command, client: Client) {
        match self.firmware.queue().post(slot, command) {
            Ok(posted) => self.posted.push((posted, client)),
            Err(error) => self.deliver(client, Err(error)),
        }
    }

    fn collect_replies(&mut self) {
        for index in (0..self.posted.len()).rev() {
            if let Some(outcome) = self.firmware.poll(&self.posted[index].0) {
                let (_, client) = self.posted.swap_remove(index);
                self.deliver(client, outcome);
            }
        }
    }

    fn deliver(&mut self, client: Client, outcome: Result<Vec<u8>>) {
        match client {
            Client::Caller(caller) => drop(caller.send(outcome)),
            Client::Sampler(sampled) => {
                if let (Some(sampled), Ok(reply)) = (sampled.upgrade(), outcome) {
                    sampled.record(&reply);
                }
            }
            Client::Sequence(sequence, next) => match outcome {
                Ok(_) => self.run_sequence(sequence, next),
                Err(error) => sequence.fail(error),
            },
            Client::SlotPower(query) => match outcome.map(|reply| query.answer(&reply)) {
                Ok(PowerAnswer::Next(next)) => {
                    self.enqueue(next.command(), Client::SlotPower(next))
                }
                Ok(PowerAnswer::Done(Some(power))) => self.notify(&Event::SlotPower(power)),
                Ok(PowerAnswer::Done(None)) => {}
                Err(error) => tracing::debug!("cannot ask for the slot's power: {error}"),
            },
            Client::Pages(request, transfer) => match self.firmware.pages.finish(transfer, outcome)
            {
                // One command reclaims only a batch, so the rest of the request is queued again.
                Ok(moved) if moved > 0 && request.count < -(moved as i32) => {
                    let count = request.count + moved as i32;
                    self.page_requests.push_front(PageRequest { count, ..request });
                }
                Ok(_) => {}
                // Its needs may have changed since it asked. Linux ignores this too.
                Err(error) if error.is_refusal() => tracing::debug!("{error}"),
                Err(error) => {
                    tracing::warn!("cannot serve the firmware's page request: {error}");
                    self.report_at_close(Some(error));
                }
            },
        }
    }

    fn start_deferred(&mut self) {
        self.sequences.retain(|sequence| sequence.strong_count() > 0);
        let asked =
            self.sequences.iter().filter_map(Weak::upgrade).filter(|sequence| sequence.claim());
        for sequence in asked.collect::<Vec<_>>() {
            self.run_sequence(sequence, 0);
        }
    }

    fn run_sequence(&mut self, sequence: Arc<Sequence>, from: usize) {
        if let Some((command, next)) = sequence.advance(from) {
            self.enqueue(command, Client::Sequence(sequence, next));
        }
    }

    fn read_events(&mut self) {
        for _ in 0..EVENTS_PER_TURN {
            let Some(entry) = self.firmware.next_event() else { return };
            self.idle_poll.note_activity();
            if let Some((subject, kind)) = event::subject(&entry) {
                self.published.watches.record(subject, kind);
            }
            match event::decode(&entry) {
                Some(Decoded::Pages(request)) if request.count != 0 => {
                    self.page_requests.push_back(request);
                }
                Some(Decoded::SlotPower) => {
                    let query = PowerQuery::IsOffered;
                    self.enqueue(query.command(), Client::SlotPower(query));
                }
                Some(Decoded::Public(event)) => self.notify(&event),
                _ => {}
            }
        }
    }

    fn check_health(&mut self) {
        if self.health_checked.elapsed() < health::POLL_INTERVAL {
            return;
        }
        self.health_checked = Instant::now();
        self.check_release_request();
        if self.firmware.dead.is_none() {
            self.firmware.dead = self.examine().err();
        }
        if let Some(failure) = self.firmware.dead.clone() {
            self.announce(failure);
        }
    }

    fn examine(&mut self) -> Result<(), Failure> {
        let warning = self.firmware.inspect()?;
        if self.heartbeat.has_stalled(&*self.firmware.device) {
            // A new syndrome says more than a stalled counter does, and an old one would mislead.
            let news = warning.filter(|report| Some(report) != self.old_warning.as_ref());
            return Err(news.map_or(Failure::Stalled, Failure::Firmware));
        }
        self.note_warning(warning);
        Ok(())
    }

    /// Reports what the health buffer holds, unless it held that at the last look too.
    fn note_warning(&self, warning: Option<HealthReport>) {
        let mut known = lock(&self.published.warning);
        let earlier = std::mem::replace(&mut *known, warning.clone());
        if let Some(report) = warning
            && !earlier.is_some_and(|earlier| earlier.has_cause_of(&report))
        {
            self.publish(&Event::HealthWarning(report.clone()));
            drop(known);
            let name = &self.firmware.device.info().name;
            let age = if self.old_warning.as_ref() == Some(&report) { "an old" } else { "a new" };
            tracing::warn!("{name} has {age} health warning, which needs no reset: {report}");
        }
    }

    /// The kernel repeats its request every 10 seconds.
    fn check_release_request(&self) {
        if self.firmware.device.take_release_request()
            && !self.published.is_release_requested.swap(true, SeqCst)
        {
            self.publish(&Event::ReleaseRequested);
        }
    }

    fn announce(&self, failure: Failure) {
        if lock(&self.published.failure).replace(failure.clone()).as_ref() != Some(&failure) {
            self.published.watches.wake_all();
            self.publish(&Event::Failed(failure));
        }
    }

    fn sample(&mut self) {
        if self.last_sample.elapsed() < SAMPLE_INTERVAL {
            return;
        }
        self.last_sample = Instant::now();
        self.sampled.retain(|sampled| sampled.strong_count() > 0);
        for sampled in self.sampled.iter().filter_map(Weak::upgrade).collect::<Vec<_>>() {
            self.enqueue(sampled.query(), Client::Sampler(Arc::downgrade(&sampled)));
        }
    }

    /// Publishes an event of the card's, and logs it if an operator has to know.
    fn notify(&mut self, event: &Event) {
        self.notices.write(&self.firmware.device.info().name, event);
        self.publish(event);
    }

    fn publish(&self, event: &Event) {
        event::log(&self.firmware.device.info().name, event);
        lock(&self.published.subscribers).retain(|subscriber| {
            !matches!(subscriber.try_send(event.clone()), Err(TrySendError::Disconnected(_)))
        });
    }
}
