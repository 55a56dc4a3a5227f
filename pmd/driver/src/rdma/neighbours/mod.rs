//! ARP and IPv6 neighbour discovery: answers for the port's addresses, and resolves those of peers.
//! It runs on its own thread and Ethernet queues, so the application need not poll.

mod frames;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use cxpmd_mem::Burst;

use self::frames::{FrameBuilder, Host, Message};
use crate::error::{Error, Result};
use crate::eth::Tuning;
use crate::eth::side_channel::{LocalAddress, SideChannel};
use crate::port::{MacAddress, Vport};
use crate::wait::{Waker, wait_any};

const THREAD_NAME: &str = "cx-neighbours";
/// While frames come or a lookup is under way, or if the host gives no interrupts.
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// Linux also gives up after three seconds.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(3);
const RETRANSMIT_INTERVAL: Duration = Duration::from_millis(250);
/// How long a resolved address is cached.
const CACHE_LIFETIME: Duration = Duration::from_secs(30);
/// The most frames that one poll reads, so that a broadcast storm cannot occupy a core.
const BURST: usize = 64;

/// The settings of the thread's Ethernet queues.
#[derive(Clone, Copy)]
pub(crate) struct ResponderOptions {
    pub tuning: Tuning,
}

/// A message to the thread, with the channel for its result.
enum Call {
    SetAddresses(Vec<IpAddr>, SyncSender<Result<()>>),
    Resolve(Lookup),
}

/// An address that is being resolved.
struct Lookup {
    target: IpAddr,
    from: IpAddr,
    started: Instant,
    next_request: Instant,
    caller: SyncSender<Option<MacAddress>>,
}

/// The way to the thread. Each call wakes it, and so does dropping this, which may end it.
#[derive(Clone)]
struct Calls {
    // Dropped first, so that the woken thread finds it gone.
    sender: Sender<Call>,
    waker: WakeOnDrop,
}

#[derive(Clone)]
struct WakeOnDrop(Waker);

impl Calls {
    fn send(&self, call: Call) -> Result<()> {
        self.sender.send(call).map(|()| self.waker.0.wake()).map_err(|_| stopped())
    }
}

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.wake();
    }
}

/// The thread, which ends when this is dropped.
pub(super) struct Neighbours {
    calls: Option<Calls>,
    thread: Option<JoinHandle<()>>,
}

/// A handle for one lookup, so that its caller can wait without holding the domain's lock.
pub(super) struct Resolver(Calls);

impl Neighbours {
    pub fn start(
        vport: &Arc<Vport>,
        options: ResponderOptions,
        vlan: Option<u16>,
        addresses: Vec<IpAddr>,
    ) -> Result<Self> {
        // With VLAN 0 a tag carries only a priority, and the network is the untagged one.
        let builder = FrameBuilder { mac: vport.mac(), vlan: vlan.filter(|&vlan| vlan != 0) };
        let responder = Responder {
            channel: SideChannel::open(
                vport,
                options.tuning,
                &local_addresses(&addresses, builder),
            )?,
            builder,
            addresses,
            lookups: Vec::new(),
            cache: HashMap::new(),
        };
        let ((sender, inbox), waker) = (mpsc::channel(), Waker::default());
        let calls = Calls { sender, waker: WakeOnDrop(waker.clone()) };
        let thread = std::thread::Builder::new().name(THREAD_NAME.into());
        let thread = thread.spawn(move || responder.run(&inbox, waker)).map_err(Error::Spawn)?;
        Ok(Self { calls: Some(calls), thread: Some(thread) })
    }

    /// Answers for these addresses from now on.
    pub fn set_addresses(&self, addresses: Vec<IpAddr>) -> Result<()> {
        let (caller, outcome) = mpsc::sync_channel(1);
        self.resolver().0.send(Call::SetAddresses(addresses, caller))?;
        outcome.recv().map_err(|_| stopped())?
    }

    pub fn resolver(&self) -> Resolver {
        Resolver(self.calls.clone().expect("it is taken only on drop"))
    }
}

impl Resolver {
    /// Resolves `target`, with our address `from` as the sender.
    pub fn resolve(self, target: IpAddr, from: IpAddr) -> Result<MacAddress> {
        let ((caller, outcome), now) = (mpsc::sync_channel(1), Instant::now());
        let lookup = Lookup { target, from, started: now, next_request: now, caller };
        self.0.send(Call::Resolve(lookup))?;
        outcome.recv().map_err(|_| stopped())?.ok_or(Error::Unresolved(target))
    }
}

impl Drop for Neighbours {
    fn drop(&mut self) {
        self.calls = None;
        if let Some(Err(panic)) = self.thread.take().map(JoinHandle::join) {
            tracing::warn!("{}", Error::panicked(THREAD_NAME, &*panic));
        }
    }
}

fn stopped() -> Error {
    Error::State("the port's ARP and neighbour discovery have stopped after an error".into())
}

fn local_addresses(
    addresses: &[IpAddr],
    FrameBuilder { vlan, .. }: FrameBuilder,
) -> Vec<LocalAddress> {
    addresses.iter().map(|&address| LocalAddress { address, vlan }).collect()
}

struct Responder {
    channel: SideChannel,
    builder: FrameBuilder,
    addresses: Vec<IpAddr>,
    lookups: Vec<Lookup>,
    /// Holds only addresses that were looked up, so that unsolicited replies cannot fill it.
    cache: HashMap<IpAddr, (MacAddress, Instant)>,
}

impl Responder {
    fn run(mut self, inbox: &Receiver<Call>, mut waker: Waker) {
        let (mut burst, mut pause) = (Burst::new(BURST), POLL_INTERVAL);
        loop {
            let call = inbox.recv_timeout(pause);
            let was_called = call.is_ok();
            match call {
                Ok(Call::SetAddresses(addresses, caller)) => {
                    drop(caller.send(self.set_addresses(addresses)))
                }
                Ok(Call::Resolve(lookup)) => self.start_lookup(lookup),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            let is_quiet = match self.poll(&mut burst) {
                Ok(has_received) => !has_received && !was_called && self.lookups.is_empty(),
                Err(error) => {
                    return tracing::warn!("ARP and neighbour discovery have stopped: {error}");
                }
            };
            pause = if is_quiet && self.sleep(&mut waker) { Duration::ZERO } else { POLL_INTERVAL };
        }
    }

    /// Sleeps until a frame or a call comes. False if it cannot.
    fn sleep(&mut self, waker: &mut Waker) -> bool {
        let SideChannel { rx, tx, .. } = &mut self.channel;
        // Sends are soon done, so their end is polled for, which saves an IRQ.
        tx.backlog() == 0 && wait_any(&mut [rx, waker], Duration::MAX).is_ok()
    }

    fn set_addresses(&mut self, addresses: Vec<IpAddr>) -> Result<()> {
        self.channel.set_addresses(&local_addresses(&addresses, self.builder))?;
        self.addresses = addresses;
        Ok(())
    }

    fn start_lookup(&mut self, lookup: Lookup) {
        match self.cache.get(&lookup.target).filter(|(_, heard)| heard.elapsed() < CACHE_LIFETIME) {
            Some(&(mac, _)) => drop(lookup.caller.send(Some(mac))),
            None => self.lookups.push(lookup),
        }
    }

    /// Says whether any frame had come.
    fn poll(&mut self, burst: &mut Burst) -> Result<bool> {
        let received = self.channel.rx.rx_burst(burst)?;
        let mut frames = Vec::new();
        for message in burst.drain().filter_map(|packet| Message::parse(packet.data())) {
            match message {
                Message::Request { sender, target } if self.addresses.contains(&target) => {
                    frames.extend(self.builder.reply(target, sender));
                }
                Message::Request { .. } => {}
                Message::Reply(host) => self.learn(host),
            }
        }
        let now = Instant::now();
        for lookup in self.lookups.extract_if(.., |lookup| now > lookup.started + RESOLVE_TIMEOUT) {
            let _ = lookup.caller.send(None);
        }
        for lookup in self.lookups.iter_mut().filter(|lookup| now >= lookup.next_request) {
            lookup.next_request = now + RETRANSMIT_INTERVAL;
            frames.extend(self.builder.request(lookup.from, lookup.target));
        }
        // A frame that finds no buffer or no room is dropped. Its sender, or our lookup, will
        // retry.
        for packet in frames.iter().filter_map(|frame| self.channel.pool.packet_from(frame)) {
            drop(burst.push(packet));
        }
        self.channel.tx.tx_burst(burst)?;
        burst.clear();
        self.channel.tx.reclaim()?;
        Ok(received > 0)
    }

    fn learn(&mut self, host: Host) {
        for lookup in self.lookups.extract_if(.., |lookup| lookup.target == host.ip) {
            let _ = lookup.caller.send(Some(host.mac));
            self.cache.insert(host.ip, (host.mac, Instant::now()));
        }
    }
}
