//! Answering for the port's addresses, and finding the MAC addresses of others. A thread of its
//! own does it, on queues of its own, so the application need not poll.

mod frames;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use cxpmd_mem::Burst;

use self::frames::{Host, Message, Speaker};
use crate::error::{Error, Result};
use crate::eth::Tuning;
use crate::eth::side_channel::{LocalAddress, SideChannel};
use crate::port::{MacAddress, Vport};

const THREAD_NAME: &str = "cx-neighbours";
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// Linux also gives up after three seconds.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(3);
const ASK_INTERVAL: Duration = Duration::from_millis(250);
/// How long an answer is believed.
const LIFETIME: Duration = Duration::from_secs(30);
/// The most frames that are read in one turn, so that a storm cannot take a core.
const BURST: usize = 64;

/// The settings of the thread's Ethernet queues.
#[derive(Clone, Copy)]
pub(crate) struct ResponderOptions {
    pub tuning: Tuning,
}

enum Request {
    Adopt(Vec<IpAddr>, SyncSender<Result<()>>),
    Resolve(Search),
}

struct Search {
    target: IpAddr,
    from: IpAddr,
    started: Instant,
    next_question: Instant,
    caller: SyncSender<Option<MacAddress>>,
}

/// The thread, which ends when this is dropped.
pub(super) struct Neighbours {
    requests: Option<Sender<Request>>,
    thread: Option<JoinHandle<()>>,
}

/// A way to ask the thread, without holding up others who would.
pub(super) struct Resolver(Sender<Request>);

impl Neighbours {
    pub fn start(
        vport: &Arc<Vport>,
        options: ResponderOptions,
        vlan: Option<u16>,
        addresses: Vec<IpAddr>,
    ) -> Result<Self> {
        // With VLAN 0 a tag carries only a priority, and the network is the untagged one.
        let speaker = Speaker { mac: vport.mac(), vlan: vlan.filter(|&vlan| vlan != 0) };
        let agent = Agent {
            channel: SideChannel::open(
                vport,
                options.tuning,
                &local_addresses(&addresses, speaker),
            )?,
            speaker,
            addresses,
            searches: Vec::new(),
            known: HashMap::new(),
        };
        let (requests, inbox) = mpsc::channel();
        let thread = std::thread::Builder::new().name(THREAD_NAME.into());
        let thread = thread.spawn(move || agent.run(&inbox)).map_err(Error::Spawn)?;
        Ok(Self { requests: Some(requests), thread: Some(thread) })
    }

    /// Answers for these addresses from now on.
    pub fn adopt(&self, addresses: Vec<IpAddr>) -> Result<()> {
        let (caller, outcome) = mpsc::sync_channel(1);
        self.resolver().0.send(Request::Adopt(addresses, caller)).map_err(|_| stopped())?;
        outcome.recv().map_err(|_| stopped())?
    }

    pub fn resolver(&self) -> Resolver {
        Resolver(self.requests.clone().expect("it is taken only on drop"))
    }
}

impl Resolver {
    /// Asks from our address `from`.
    pub fn resolve(self, target: IpAddr, from: IpAddr) -> Result<MacAddress> {
        let ((caller, outcome), now) = (mpsc::sync_channel(1), Instant::now());
        let search = Search { target, from, started: now, next_question: now, caller };
        self.0.send(Request::Resolve(search)).map_err(|_| stopped())?;
        outcome.recv().map_err(|_| stopped())?.ok_or(Error::Unresolved(target))
    }
}

impl Drop for Neighbours {
    fn drop(&mut self) {
        self.requests = None;
        if let Some(Err(panic)) = self.thread.take().map(JoinHandle::join) {
            tracing::warn!("{}", Error::panicked(THREAD_NAME, &*panic));
        }
    }
}

fn stopped() -> Error {
    Error::State("the port's ARP and neighbour discovery have stopped after an error".into())
}

fn local_addresses(addresses: &[IpAddr], Speaker { vlan, .. }: Speaker) -> Vec<LocalAddress> {
    addresses.iter().map(|&address| LocalAddress { address, vlan }).collect()
}

struct Agent {
    channel: SideChannel,
    speaker: Speaker,
    addresses: Vec<IpAddr>,
    searches: Vec<Search>,
    /// Only answers that were asked for, so that no host can fill it.
    known: HashMap<IpAddr, (MacAddress, Instant)>,
}

impl Agent {
    fn run(mut self, inbox: &Receiver<Request>) {
        let mut burst = Burst::new(BURST);
        loop {
            match inbox.recv_timeout(POLL_INTERVAL) {
                Ok(Request::Adopt(addresses, caller)) => drop(caller.send(self.adopt(addresses))),
                Ok(Request::Resolve(search)) => self.begin(search),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if let Err(error) = self.take_turn(&mut burst) {
                return tracing::warn!("ARP and neighbour discovery have stopped: {error}");
            }
        }
    }

    fn adopt(&mut self, addresses: Vec<IpAddr>) -> Result<()> {
        self.channel.set_addresses(&local_addresses(&addresses, self.speaker))?;
        self.addresses = addresses;
        Ok(())
    }

    fn begin(&mut self, search: Search) {
        match self.known.get(&search.target).filter(|(_, heard)| heard.elapsed() < LIFETIME) {
            Some(&(mac, _)) => drop(search.caller.send(Some(mac))),
            None => self.searches.push(search),
        }
    }

    fn take_turn(&mut self, burst: &mut Burst) -> Result<()> {
        self.channel.rx.rx_burst(burst)?;
        let mut frames = Vec::new();
        for message in burst.drain().filter_map(|packet| Message::parse(packet.data())) {
            match message {
                Message::Question { asker, target } if self.addresses.contains(&target) => {
                    frames.extend(self.speaker.answer(target, asker));
                }
                Message::Question { .. } => {}
                Message::Answer(host) => self.learn(host),
            }
        }
        let now = Instant::now();
        for search in self.searches.extract_if(.., |search| now > search.started + RESOLVE_TIMEOUT)
        {
            let _ = search.caller.send(None);
        }
        for search in self.searches.iter_mut().filter(|search| now >= search.next_question) {
            search.next_question = now + ASK_INTERVAL;
            frames.extend(self.speaker.question(search.from, search.target));
        }
        // What does not fit is lost, as it might be on the wire, and will be asked again.
        for packet in frames.iter().filter_map(|frame| self.channel.pool.packet_from(frame)) {
            drop(burst.push(packet));
        }
        self.channel.tx.tx_burst(burst)?;
        burst.clear();
        self.channel.tx.reclaim().map(drop).map_err(Error::from)
    }

    fn learn(&mut self, host: Host) {
        for search in self.searches.extract_if(.., |search| search.target == host.ip) {
            let _ = search.caller.send(Some(host.mac));
            self.known.insert(host.ip, (host.mac, Instant::now()));
        }
    }
}
