//! `link=`: a learning switch shared by all ports that name one socket path, in any process.
//!
//! There is no central switch to lose. Every two members are connected, and each switches its own
//! frames: to the member that the destination was last heard from, or else to all.

mod membership;
mod peer;

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, mem};

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

use self::membership::Membership;
use self::peer::{Batch, MAX_FRAME_LEN, Malformed, Peer, Received, STUCK_AFTER};
use super::polling::Pause;
use super::{Arrival, Wire, WireError, refuse};

type Mac = [u8; 6];
type PeerId = u64;

/// Stands for the listening socket among the peers' sockets.
const LISTENER: PeerId = PeerId::MAX;
/// The kernel names ready sockets in rotation, so any more come first in the next call.
const EVENTS_PER_CALL: usize = 64;
/// In an address's first byte.
const MULTICAST: u8 = 1;
/// The MAC table is cleared when it reaches this size or this age, since stations move and leave.
const MAX_STATIONS: usize = 8192;
const STATION_LIFETIME: Duration = Duration::from_secs(30);

pub(super) struct Link {
    name: String,
    membership: Membership,
    peers: BTreeMap<PeerId, Peer>,
    next_id: PeerId,
    /// An epoll set of the listener and each peer's socket.
    sockets: OwnedFd,
    stations: BTreeMap<Mac, PeerId>,
    stations_since: Duration,
    /// Those with something to read. Each gives one batch in turn, so that none starves another.
    readable: Vec<PeerId>,
    batch: Batch,
    batch_from: PeerId,
    shown: Option<Range<usize>>,
    idle: Pause,
    /// When a flood last looked for new members; once is enough for a burst.
    admitted_at: Option<Duration>,
    has_warned_stuck: bool,
}

impl Link {
    pub(super) fn join(path: &Path) -> Result<Self, WireError> {
        Self::try_join(path).map_err(|error| refuse("link", path.display(), error))
    }

    fn try_join(path: &Path) -> io::Result<Self> {
        let (membership, connections) = Membership::join(path)?;
        let mut link = Self {
            name: path.display().to_string(),
            membership,
            peers: BTreeMap::new(),
            next_id: 0,
            sockets: epoll::create(CreateFlags::CLOEXEC)?,
            stations: BTreeMap::new(),
            stations_since: Duration::ZERO,
            readable: Vec::new(),
            batch: Batch::new(),
            batch_from: 0,
            shown: None,
            idle: Pause::default(),
            admitted_at: None,
            has_warned_stuck: false,
        };
        link.watch(&link.membership.listener, LISTENER)?;
        connections.into_iter().try_for_each(|connection| link.admit(connection))?;
        Ok(link)
    }

    fn watch(&self, socket: &OwnedFd, id: PeerId) -> io::Result<()> {
        Ok(epoll::add(&self.sockets, socket, EventData::new_u64(id), EventFlags::IN)?)
    }

    fn admit(&mut self, connection: OwnedFd) -> io::Result<()> {
        self.watch(&connection, self.next_id)?;
        self.peers.insert(self.next_id, Peer::new(connection));
        self.next_id += 1;
        Ok(())
    }

    fn failure(&self, error: &io::Error) -> WireError {
        WireError::Failed(format!("link={}: {error}", self.name))
    }

    fn admit_newcomers(&mut self) -> io::Result<()> {
        while let Some(connection) = self.membership.accept()? {
            self.admit(connection)?;
        }
        Ok(())
    }

    fn forget(&mut self, id: PeerId) {
        if let Some(peer) = self.peers.remove(&id) {
            // Closing is not enough while a forked child has the socket too.
            let _ = epoll::delete(&self.sockets, &peer.socket);
        }
        self.stations.retain(|_, peer| *peer != id);
    }

    fn learn(&mut self, frame: Range<usize>) {
        let source = self.batch.bytes[frame][size_of::<Mac>()..].first_chunk();
        if let Some(source) = source.filter(|source: &&Mac| source[0] & MULTICAST == 0) {
            if self.stations.len() >= MAX_STATIONS {
                self.stations.clear();
            }
            self.stations.insert(*source, self.batch_from);
        }
    }

    /// Asks the kernel, in one call, who has sent something and whether anyone has joined.
    fn find_readable(&mut self) -> io::Result<()> {
        loop {
            let mut events = [MaybeUninit::uninit(); EVENTS_PER_CALL];
            let (events, _) = epoll::wait(&self.sockets, &mut events, Some(&Timespec::default()))?;
            let ready = events.iter().map(|event| { event.data }.u64());
            if ready.clone().all(|id| id != LISTENER) {
                self.readable.extend(ready);
                return Ok(());
            }
            self.admit_newcomers()?;
        }
    }

    /// Reads one more batch; false if nobody has sent one.
    fn next_batch(&mut self, now: Duration) -> io::Result<bool> {
        self.admitted_at = None;
        self.peers.values_mut().try_for_each(|peer| peer.push_when_due(now))?;
        if self.readable.is_empty() && self.idle.is_over(now) {
            self.find_readable()?;
            if self.readable.is_empty() {
                self.idle.start(now);
            }
        }
        while let Some(id) = self.readable.pop() {
            let Some(peer) = self.peers.get(&id) else { continue };
            match peer.receive(&mut self.batch)? {
                Received::Batch => {
                    self.batch_from = id;
                    return Ok(true);
                }
                Received::Nothing => {}
                Received::Closed => self.forget(id),
            }
        }
        Ok(false)
    }

    fn next_frame(&mut self, now: Duration) -> io::Result<Option<Range<usize>>> {
        loop {
            match self.batch.next_frame() {
                Ok(Some(frame)) => {
                    self.learn(frame.clone());
                    return Ok(Some(frame));
                }
                Ok(None) if self.next_batch(now)? => {}
                Ok(None) => return Ok(None),
                Err(Malformed) => {
                    tracing::warn!(
                        "link={}: cut off a member that does not send frames",
                        self.name
                    );
                    self.forget(self.batch_from);
                }
            }
        }
    }

    fn switch(&mut self, frame: &[u8], now: Duration) -> io::Result<()> {
        if frame.len() > MAX_FRAME_LEN {
            let len = frame.len();
            return Err(io::Error::other(format!(
                "{len} bytes is over the limit of {MAX_FRAME_LEN}"
            )));
        }
        if now.saturating_sub(self.stations_since) >= STATION_LIFETIME {
            self.stations.clear();
            self.stations_since = now;
        }
        let known =
            frame.first_chunk().and_then(|destination: &Mac| self.stations.get(destination));
        if let Some(peer) = known.and_then(|id| self.peers.get_mut(id)) {
            return peer.send(frame, now);
        }
        if self.admitted_at.replace(now) != Some(now) {
            self.admit_newcomers()?;
        }
        self.peers.values_mut().try_for_each(|peer| peer.send(frame, now))
    }
}

impl Wire for Link {
    fn peek(&mut self, now: Duration) -> Result<Option<Arrival<'_>>, WireError> {
        if self.shown.is_none() {
            self.shown = self.next_frame(now).map_err(|error| self.failure(&error))?;
        }
        let frame = self.shown.clone().map(|frame| &self.batch.bytes[frame]);
        Ok(frame.map(|frame| Arrival { frame, patient: false }))
    }

    fn consume(&mut self) {
        self.shown = None;
    }

    fn next_due(&self) -> Option<Duration> {
        self.idle.end_if_skipping()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.sockets.as_fd())
    }

    fn ready_to_send(&mut self, now: Duration) -> bool {
        let mut ready = true;
        for peer in self.peers.values_mut() {
            ready &= !peer.holds_sender_back(now);
            if peer.is_stuck() && !mem::replace(&mut self.has_warned_stuck, true) {
                tracing::warn!(
                    "link={}: a member has taken nothing for {STUCK_AFTER:?}; \
                     frames for it are dropped until it reads again",
                    self.name
                );
            }
        }
        ready
    }

    fn send(&mut self, frame: &[u8], now: Duration) -> Result<(), WireError> {
        self.switch(frame, now).map_err(|error| self.failure(&error))
    }

    fn flush(&mut self) -> Result<(), WireError> {
        self.admitted_at = None;
        self.peers.values_mut().try_for_each(Peer::push).map_err(|error| self.failure(&error))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let deadline = Instant::now() + STUCK_AFTER;
        for peer in self.peers.values_mut() {
            if !peer.drain(deadline) {
                tracing::warn!("link={}: a member did not take the last frames in time", self.name);
            }
        }
    }
}
