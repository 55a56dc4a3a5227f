//! Every wait of one end, for the card or for the peer, and all that may cut it short.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use crossbeam_utils::CachePadded;
use cxpmd::Nic;

use super::channel::{Channel, Pulse, expires};
use super::ending::Ending;
use super::protocol::{Message, Offer, Remains};
use crate::{Failure, Interrupt};

/// A spinning loop looks up after so many polls of a queue, which keeps that out of most latencies.
const POLLS_PER_LOOK: usize = 4096;
/// How long an end that gives up waits for the peer's part of the results.
const PARTING: Duration = Duration::from_secs(1);
/// An allowance for the firmware to make one queue pair and to destroy another.
const TIME_PER_LANE: Duration = Duration::from_millis(20);

/// How an end waits.
#[derive(Clone)]
pub struct Patience {
    pub timeout: Duration,
    /// Whether to give up the core when idle, which is a syscall, because the model needs it.
    pub yields: bool,
    pub interrupt: Interrupt,
    pub ending: Ending,
}

impl Patience {
    pub fn check_interrupt(&self) -> Result<(), Failure> {
        if self.interrupt.requested() { Err(Failure::Run("interrupted".into())) } else { Ok(()) }
    }
}

pub struct Watch {
    channel: Channel,
    pulse: Arc<CachePadded<Pulse>>,
    nic: Nic,
    pub patience: Patience,
    /// The most queues that the peer may be making or destroying before its next message.
    pub lanes: usize,
    /// The queues that one turn of a loop polls.
    pub polls_a_turn: usize,
    /// Whether the peer's progress is reason to wait on, as it is for a responder in a batch.
    follows_peer: bool,
    /// A message that came while a loop polled.
    mail: Option<Message>,
    /// Since the last look.
    polls: usize,
    has_aborted: bool,
    /// The signs of life at the last look, and since when they have been so.
    signs: (u64, Instant),
}

impl Watch {
    pub fn new(
        channel: Channel,
        pulse: Arc<CachePadded<Pulse>>,
        nic: &Nic,
        patience: &Patience,
    ) -> Self {
        Self {
            channel,
            pulse,
            nic: nic.clone(),
            patience: patience.clone(),
            lanes: 0,
            polls_a_turn: 1,
            follows_peer: false,
            mail: None,
            polls: 0,
            has_aborted: false,
            signs: (0, Instant::now()),
        }
    }

    /// Notes that `done` operations of the round have completed.
    #[inline]
    pub fn advance(&mut self, done: u64) -> Result<(), Failure> {
        self.pulse.done.store(done, Relaxed);
        self.beat();
        self.turn()
    }

    /// Waits a moment for the card.
    #[inline]
    pub fn idle(&mut self) -> Result<(), Failure> {
        if self.patience.yields {
            thread::yield_now();
            return self.look();
        }
        hint::spin_loop();
        self.turn()
    }

    /// Waits a moment for the clock, which is no stall.
    #[inline]
    pub fn bide(&mut self) -> Result<(), Failure> {
        self.beat();
        self.idle()
    }

    /// Notes a slow step of setting up.
    pub fn step(&mut self) -> Result<(), Failure> {
        self.beat();
        self.look()
    }

    /// Whether the peer has sent a message, which ends a responder's batch.
    #[inline]
    pub fn has_mail(&self) -> bool {
        self.mail.is_some()
    }

    #[inline]
    fn beat(&self) {
        self.pulse.beats.store(self.pulse.beats.load(Relaxed) + 1, Relaxed);
    }

    #[inline]
    fn turn(&mut self) -> Result<(), Failure> {
        self.polls += self.polls_a_turn;
        if self.polls >= POLLS_PER_LOOK { self.look() } else { Ok(()) }
    }

    /// Fails if the user, the peer or the card has ended the run, or nothing happens any more.
    #[cold]
    fn look(&mut self) -> Result<(), Failure> {
        self.polls = 0;
        self.patience.check_interrupt()?;
        if self.mail.is_none() {
            self.mail = self.channel.poll()?;
        }
        let heard = if self.follows_peer { self.channel.heard() } else { 0 };
        let signs = self.pulse.beats.load(Relaxed) + heard;
        if signs != self.signs.0 {
            self.signs = (signs, Instant::now());
            return Ok(());
        }
        let timeout = self.patience.timeout;
        if self.signs.1.elapsed() <= timeout {
            return Ok(());
        }
        self.nic.health()?;
        Err(if self.follows_peer {
            self.stalled(timeout)
        } else {
            Failure::Run(format!(
                "no operation has completed in {timeout:?}: the peer has stalled, or the wire does \
                 not carry its packets (--timeout waits longer)"
            ))
        })
    }

    pub fn send(&self, message: &Message) -> Result<(), Failure> {
        let timeout = self.patience.timeout;
        let is_over = expires(timeout);
        self.channel.send(message, || {
            self.patience.check_interrupt()?;
            if is_over() { Err(self.stalled(timeout)) } else { Ok(()) }
        })
    }

    /// The next message, which `take` gives `None` for unless it is the `expected` one.
    pub fn receive<T>(
        &mut self,
        expected: &str,
        take: impl FnOnce(Message) -> Option<T>,
    ) -> Result<T, Failure> {
        let limit = self.patience.timeout + TIME_PER_LANE * self.lanes as u32;
        let is_over = expires(limit);
        while self.mail.is_none() {
            self.patience.check_interrupt()?;
            if is_over() {
                return Err(self.stalled(limit));
            }
            self.mail = self.channel.wait()?;
        }
        self.beat();
        let out_of_turn = format!("sent another message when {expected} was due");
        self.mail.take().and_then(take).ok_or_else(|| self.fault(out_of_turn))
    }

    /// Runs `serve`, and then sleeps until a message comes, for as long as the peer gets on.
    pub fn follow_peer(
        &mut self,
        serve: impl FnOnce(&mut Self) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.follows_peer = true;
        serve(self)?;
        while self.mail.is_none() {
            self.mail = self.channel.wait()?;
            self.look()?;
        }
        self.follows_peer = false;
        Ok(())
    }

    /// Gives the peer our offer, and takes its own, which must have `endpoints` of them.
    pub fn swap_offers(&mut self, ours: Offer, endpoints: usize) -> Result<Offer, Failure> {
        self.send(&Message::Offer(ours))?;
        let theirs = self.receive("an offer", |message| match message {
            Message::Offer(offer) => Some(offer),
            _ => None,
        })?;
        match theirs.endpoints.len() {
            count if count == endpoints => Ok(theirs),
            count => Err(self.fault(format_args!("offered {count} endpoints, not {endpoints}"))),
        }
    }

    /// Reads a part of the peer's offer.
    pub fn parse<T>(&self, text: &str) -> Result<T, Failure>
    where
        T: std::str::FromStr<Err: std::fmt::Display>,
    {
        text.parse().map_err(|error| self.fault(format_args!("made a bad offer: {error}")))
    }

    /// The failure of a peer that has done something wrong.
    pub fn fault(&self, deed: impl std::fmt::Display) -> Failure {
        self.channel.peer().fault(deed)
    }

    /// Tells the peer why this end gives up, if it still listens.
    pub fn abort(&mut self, failure: &Failure) {
        self.abort_with(failure, None);
    }

    /// Gives up in a measured round, and swaps what the two ends have of it.
    pub fn swap_remains(&mut self, failure: &Failure, own: &Remains) -> Remains {
        self.abort_with(failure, Some(own.clone().into()));
        self.channel.await_remains(PARTING).unwrap_or_default()
    }

    fn abort_with(&mut self, failure: &Failure, remains: Option<Box<Remains>>) {
        if !mem::replace(&mut self.has_aborted, true) {
            let (why, is_usage) = (failure.to_string(), matches!(failure, Failure::Usage(_)));
            let abort = Message::Abort { why, is_usage, remains };
            let _ = self.channel.send(&abort, || Err(failure.clone()));
            self.patience.ending.begin();
        }
    }

    fn stalled(&self, limit: Duration) -> Failure {
        self.fault(format_args!("has stalled for {limit:?} (--timeout waits longer)"))
    }
}
