//! `eth-lat`: raw frames, there and back.
//!
//! After its Ethernet header a frame has a sequence number and then the pattern. The responder
//! sends it back with the addresses swapped and the other type.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cxpmd::{
    Burst, Ethernet, FlowPattern, FlowRule, FlowTarget, MacAddress, Nic, Pool, PoolConfig, Port,
    PortConfig, RxQueue, TxQueue,
};

use super::meter::{Exchange, Meter};
use super::pattern::{Pattern, Tally};
use super::plan::{Plan, Role, Stage, WORD};
use super::protocol::{Counters, Offer};
use super::traffic::Traffic;
use super::watchdog::Watchdog;
use crate::Failure;

const VLAN_TYPE: u16 = 0x8100;
const CHECK_SEQUENCE_LEN: usize = 4;
const HEADER_LEN: usize = 14;
const DESCRIPTORS: usize = 128;
const BURST: usize = 16;
/// Ethernet may lose a frame. The wait counts in its latency, as a retransmission does in RDMA's.
const RESEND_AFTER: Duration = Duration::from_millis(50);
const POLLS_PER_CLOCK_READ: u32 = 64;

/// The EtherType of the frames that go to an end. IEEE 802 reserves these two for experiments.
fn type_for(role: Role) -> u16 {
    if role == Role::Responder { 0x88b5 } else { 0x88b6 }
}

fn mtu_for(frame_size: usize) -> usize {
    frame_size - HEADER_LEN - CHECK_SEQUENCE_LEN
}

/// One end's queues on a port.
pub struct Socket {
    rx: RxQueue,
    tx: TxQueue,
    pool: Pool,
    port: Arc<Port>,
    /// The latest sequence number. It runs on through all stages, so that a late duplicate is
    /// recognised.
    sequence: u64,
}

/// Opens the port, with a socket for each of `roles`. Two ends on one port use its loopback.
pub fn open(nic: &Nic, roles: &[Role], size: usize) -> Result<Vec<Socket>, Failure> {
    let mut config = PortConfig::default();
    (config.rx_queues, config.tx_queues) = (roles.len(), roles.len());
    (config.rx_descriptors, config.tx_descriptors) = (DESCRIPTORS, DESCRIPTORS);
    config.mtu = config.mtu.max(mtu_for(size));
    config.loopback = roles.len() > 1;
    config.rss = None;
    let mut shape = PoolConfig::default();
    shape.buffer_len = shape.buffer_len.max(config.max_frame_len());
    shape.buffers = roles.len() * 2 * (DESCRIPTORS + BURST + shape.cache);
    let pool = nic.create_pool(&shape)?;
    let Ethernet { mut port, rx, tx, .. } = nic.open_port(&config, &pool)?;
    for (queue, &role) in roles.iter().enumerate().skip(1) {
        let mut pattern = FlowPattern::default();
        pattern.ether_type = Some(type_for(role).into());
        port.create_flow(&FlowRule::new(pattern, FlowTarget::Queue(queue)))?;
    }
    let port = Arc::new(port);
    let socket =
        |(rx, tx)| Socket { rx, tx, pool: pool.clone(), port: Arc::clone(&port), sequence: 0 };
    Ok(rx.into_iter().zip(tx).map(socket).collect())
}

struct End<'a> {
    socket: &'a mut Socket,
    burst: Burst,
    /// The requester's next frame. The responder takes the header of its replies from here, and
    /// with `--verify` builds the expected body here.
    frame: Vec<u8>,
    /// What the peer's frames start with.
    header: Vec<u8>,
    pattern: Option<Pattern>,
    tally: Tally,
    resent: u64,
}

pub fn connect<'a>(
    nic: &Nic,
    socket: &'a mut Option<Socket>,
    role: Role,
    plan: &Plan,
    stage: &Stage,
    watchdog: &mut Watchdog,
) -> Result<Box<dyn Traffic + 'a>, Failure> {
    // A server learns the size from its client, after it has opened its port.
    let is_too_small = |socket: &mut Socket| socket.port.config().mtu < mtu_for(stage.size);
    if socket.take_if(is_too_small).map(drop).is_some() {
        *socket = open(nic, &[role], plan.last_stage().size)?.pop();
    }
    let own = nic.mac();
    let offer = watchdog
        .exchange_offers(Offer { endpoints: vec![own.to_string()], ..Offer::default() }, 1)?;
    let peer: MacAddress = watchdog.parse(&offer.endpoints[0])?;
    if !peer.is_unicast() {
        return Err(watchdog.fault(format_args!("offered {peer}, which is no station's address")));
    }
    let vlan = nic.network().vlan;
    let tag = vlan.map(|id| [VLAN_TYPE, u16::from(plan.priority) << 13 | id]);
    let header = |to: MacAddress, from: MacAddress, receiver| -> Vec<u8> {
        let words = tag.into_iter().flatten().chain([type_for(receiver)]);
        to.0.into_iter().chain(from.0).chain(words.flat_map(u16::to_be_bytes)).collect()
    };
    let mut frame = header(peer, own, role.other());
    frame.resize(stage.size - CHECK_SEQUENCE_LEN, 0);
    Ok(Box::new(End {
        socket: socket.as_mut().expect("the port of eth-lat is open"),
        burst: Burst::new(BURST),
        frame,
        header: header(own, peer, role),
        pattern: plan.verify.then_some(Pattern(plan.seed)),
        tally: Tally::default(),
        resent: 0,
    }))
}

/// The sequence number of a frame from the peer. A switch may have changed its tag's priority.
#[inline]
fn sequence_of(frame: &[u8], header: &[u8]) -> Option<u64> {
    let (start, rest) = frame.split_at_checked(header.len())?;
    let is_ours = start[..12] == header[..12] && start.last_chunk::<2>() == header.last_chunk();
    rest.first_chunk().copied().filter(|_| is_ours).map(u64::from_be_bytes)
}

/// Writes what follows the header of the frame with this number.
#[inline]
fn write_body(body: &mut [u8], sequence: u64, pattern: Option<Pattern>) {
    let (number, payload) = body.split_at_mut(WORD);
    number.copy_from_slice(&sequence.to_be_bytes());
    if let Some(pattern) = pattern {
        pattern.fill(Role::Requester, sequence, payload);
    }
}

impl End<'_> {
    #[inline]
    fn receive(&mut self) -> Result<usize, Failure> {
        Ok(self.socket.rx.rx_burst(&mut self.burst).map_err(cxpmd::Error::from)?)
    }

    /// Frames that do not fit in the send ring are dropped, and count as lost on the wire.
    #[inline]
    fn send_burst(&mut self) -> Result<(), Failure> {
        self.socket.tx.tx_burst(&mut self.burst).map_err(cxpmd::Error::from)?;
        self.burst.clear();
        Ok(())
    }

    #[inline]
    fn load_frame(&mut self) {
        if let Some(packet) = self.socket.pool.packet_from(&self.frame) {
            // The burst is empty, so it has room.
            let _ = self.burst.push(packet);
        }
    }

    /// Whether the echo of the latest frame has come.
    #[inline]
    fn take_echo(&mut self) -> Result<bool, Failure> {
        if self.receive()? == 0 {
            return Ok(false);
        }
        let (body, awaited) = (self.header.len().., Some(self.socket.sequence));
        let mut frames = self.burst.iter().map(|packet| packet.data());
        let echo = frames.find(|frame| sequence_of(frame, &self.header) == awaited);
        if let Some(echo) = echo.filter(|_| self.pattern.is_some()) {
            self.tally.count(echo[body.clone()] == self.frame[body]);
        }
        let has_come = echo.is_some();
        self.burst.clear();
        Ok(has_come)
    }

    #[cold]
    fn resend(&mut self) -> Result<(), Failure> {
        self.resent += 1;
        self.load_frame();
        self.send_burst()
    }

    #[inline(never)]
    fn sleep_until_echo(&mut self, watchdog: &mut Watchdog) -> Result<(), Failure> {
        let mut sent = Instant::now();
        while !self.take_echo()? {
            match RESEND_AFTER.checked_sub(sent.elapsed()) {
                Some(left) => watchdog.sleep(vec![&mut self.socket.rx], left)?,
                None => {
                    self.resend()?;
                    sent = Instant::now();
                }
            }
        }
        Ok(())
    }
}

impl Exchange for End<'_> {
    #[inline]
    fn make_ready(&mut self, _: u64, _: &mut Watchdog) -> Result<(), Failure> {
        self.socket.sequence += 1;
        write_body(&mut self.frame[self.header.len()..], self.socket.sequence, self.pattern);
        self.load_frame();
        Ok(())
    }

    #[inline]
    fn round_trip(&mut self, _: u64, watchdog: &mut Watchdog) -> Result<(), Failure> {
        self.send_burst()?;
        if watchdog.sleeps() {
            return self.sleep_until_echo(watchdog);
        }
        let (mut waiting_since, mut polls) = (None, 0_u32);
        while !self.take_echo()? {
            watchdog.idle(Vec::new)?;
            polls = polls.wrapping_add(1);
            if polls.is_multiple_of(POLLS_PER_CLOCK_READ)
                && waiting_since.get_or_insert_with(Instant::now).elapsed() > RESEND_AFTER
            {
                waiting_since = None;
                self.resend()?;
            }
        }
        Ok(())
    }
}

impl Traffic for End<'_> {
    fn batch_len(&self) -> u64 {
        u64::MAX
    }

    fn prepare(&mut self, _: Range<u64>) -> Result<(), Failure> {
        Ok(())
    }

    fn request(
        &mut self,
        batch: Range<u64>,
        meter: &mut Meter,
        watchdog: &mut Watchdog,
    ) -> Result<(), Failure> {
        meter.time_each(batch, self, watchdog)
    }

    fn respond(&mut self, watchdog: &mut Watchdog) -> Result<(), Failure> {
        let start = self.header.len();
        while !watchdog.has_message() {
            self.receive()?;
            let before = self.socket.sequence;
            self.burst.retain(|packet| {
                let frame = packet.data_mut();
                let Some(sequence) = sequence_of(frame, &self.header) else { return false };
                let is_new = sequence > self.socket.sequence;
                self.socket.sequence = self.socket.sequence.max(sequence);
                if is_new && self.pattern.is_some() {
                    write_body(&mut self.frame[start..], sequence, self.pattern);
                    self.tally.count(frame[start..] == self.frame[start..]);
                }
                frame[..start].copy_from_slice(&self.frame[..start]);
                true
            });
            if !self.burst.is_empty() {
                self.send_burst()?;
            }
            match self.socket.sequence {
                latest if latest == before => watchdog.idle(|| vec![&mut self.socket.rx])?,
                latest => watchdog.advance(latest)?,
            }
        }
        Ok(())
    }

    fn finish_batch(&mut self, _: Range<u64>, _: &mut Watchdog) -> Result<Tally, Failure> {
        Ok(self.take_tally())
    }

    fn take_tally(&mut self) -> Tally {
        mem::take(&mut self.tally)
    }

    fn counters(&self) -> Result<Counters, Failure> {
        let statistics = self.socket.port.monitor().xstats()?.into_iter();
        let readable = statistics.filter_map(|counter| Some((counter.name, counter.value?)));
        Ok(readable.chain([("frames_resent".into(), self.resent)]).collect())
    }

    fn memory_len(&self) -> usize {
        0
    }
}
