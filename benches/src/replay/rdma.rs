//! RDMA through the public API, on one function that talks to itself.
//!
//! A round takes the completions of the round before, and posts as many operations again.

use std::time::{Duration, Instant};
use std::{array, thread};

use cxpmd::Device;
use cxpmd::rdma::{
    Access, AddressHandle, Buffer, ConnectOptions, Dci, DciConfig, Dct, DctConfig, Path, RcConfig,
    RcQueue, Rdma, ReceiveConfig, ReceiveQueue, Region, Remote, Request, Span,
};

use super::Workload;
use crate::Result;

pub const BATCH: usize = 32;
const LEN: usize = 64;
pub const TICK: Duration = Duration::from_micros(1);
/// How long a card may take over a round.
const ROUND_TIMEOUT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_micros(500);

/// A region whose first half is the source of the writes and whose second half is their target.
/// The source gets new bytes for each round, so that a lost write shows.
pub struct Memory {
    device: Device,
    region: Region,
    pub sources: [Span; BATCH],
    pub targets: [Remote; BATCH],
    /// How many of the sources and targets a round uses.
    count: usize,
    /// What the sources hold in this round.
    pub bytes: [[u8; LEN]; BATCH],
    /// How many rounds have been posted.
    rounds: usize,
}

impl Memory {
    pub fn new(device: &Device, rdma: &Rdma, count: usize) -> Result<Self> {
        let region = rdma.create_region(2 * BATCH * LEN, Access::WRITE)?;
        let sources: Result<Vec<_>, _> = (0..BATCH).map(|at| region.span(at * LEN, LEN)).collect();
        let (sources, whole) = (sources?, region.remote());
        let mut memory = Self {
            device: device.clone(),
            sources: array::from_fn(|at| sources[at]),
            targets: array::from_fn(|at| whole.at(((BATCH + at) * LEN) as u64)),
            region,
            count,
            bytes: [[0; LEN]; BATCH],
            rounds: 0,
        };
        memory.refill()?;
        Ok(memory)
    }

    /// Waits until the last round's bytes have arrived, then puts new ones in the sources.
    pub fn check_and_refill(&mut self) -> Result<()> {
        wait(&self.device, || {
            let mut arrived = [[0; LEN]; BATCH];
            self.region.read(BATCH * LEN, arrived.as_flattened_mut())?;
            Ok(arrived == self.bytes)
        })?;
        self.refill()
    }

    fn refill(&mut self) -> Result<()> {
        self.rounds += 1;
        for (at, bytes) in self.bytes[..self.count].iter_mut().enumerate() {
            bytes.fill(1 + ((self.rounds + at) % 255) as u8);
        }
        Ok(self.region.write(0, self.bytes.as_flattened())?)
    }
}

/// Lets the card work until `is_done`, and then for long enough to write its completions.
pub fn wait(device: &Device, is_done: impl Fn() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    loop {
        let was_done = is_done()?;
        match device.model() {
            Some(model) => while model.step(TICK) {},
            None => thread::sleep(PAUSE),
        }
        if was_done {
            return Ok(());
        } else if start.elapsed() > ROUND_TIMEOUT {
            return Err("a round's bytes did not arrive intact".into());
        }
    }
}

/// Polls for `count` successful completions, whose tags (`wr_id`) must count up from 0.
#[inline(always)]
fn complete(count: usize, mut poll: impl FnMut() -> Option<cxpmd::rdma::Completion>) -> Result<()> {
    let mut tag = 0;
    while tag < count as u64 {
        let Some(completion) = poll() else { continue };
        if completion.result.is_err() || completion.tag != tag {
            return Err(unexpected(completion.result.err()));
        }
        tag += 1;
    }
    Ok(())
}

#[cold]
fn unexpected(error: Option<cxpmd::rdma::WorkError>) -> Box<dyn std::error::Error> {
    error.map_or("a completion is not of the operation that was due".into(), Into::into)
}

/// `count` DCTs on one SRQ, each with its address handle.
pub fn targets(rdma: &Rdma, count: usize) -> Result<Vec<(Dct, AddressHandle)>> {
    let receiver = rdma.create_receive_queue(&ReceiveConfig::default())?;
    let target = |_| {
        let target = rdma.create_dct(&DctConfig::default(), &receiver)?;
        let address = rdma.address_handle(&target.endpoint(), &Path::default())?;
        Ok((target, address))
    };
    (0..count).map(target).collect()
}

/// Two queue pairs that are connected to each other. The second receives into `receive`.
pub fn connection(
    rdma: &Rdma,
    config: &RcConfig,
    receive: Option<&ReceiveQueue>,
) -> Result<[RcQueue; 2]> {
    let (mut one, mut other) = (rdma.create_rc(config, None)?, rdma.create_rc(config, receive)?);
    one.connect(&other.endpoint(), &ConnectOptions::default())?;
    other.connect(&one.endpoint(), &ConnectOptions::default())?;
    Ok([one, other])
}

/// Signalled DC writes, `COUNT` to a doorbell.
pub struct DcWrites<const COUNT: usize, const INLINE: bool> {
    initiator: Dci,
    address: AddressHandle,
    memory: Memory,
    _target: Dct,
}

impl<const COUNT: usize, const INLINE: bool> DcWrites<COUNT, INLINE> {
    pub fn new(device: &Device) -> Result<Self> {
        let rdma = device.rdma()?;
        let (initiator, (_target, address)) =
            (rdma.create_dci(&DciConfig::default())?, targets(&rdma, 1)?.remove(0));
        let mut writes =
            Self { initiator, address, memory: Memory::new(device, &rdma, COUNT)?, _target };
        writes.post()?;
        Ok(writes)
    }

    #[inline(always)]
    fn post(&mut self) -> Result<()> {
        let Memory { sources, targets, bytes, .. } = &self.memory;
        for at in 0..COUNT {
            let write = match INLINE {
                true => Request::write(&bytes[at], targets[at]),
                false => Request::write(sources[at], targets[at]),
            };
            self.initiator.enqueue(&self.address, write.tag(at as u64)).map_err(|it| it.reason)?;
        }
        self.initiator.ring_doorbell();
        Ok(())
    }
}

impl<const COUNT: usize, const INLINE: bool> Workload for DcWrites<COUNT, INLINE> {
    fn round_len(&self) -> usize {
        COUNT
    }

    fn prepare(&mut self) -> Result<()> {
        self.memory.check_and_refill()
    }

    #[inline(always)]
    fn round(&mut self) -> Result<()> {
        complete(
            COUNT,
            #[inline(always)]
            || self.initiator.poll(),
        )?;
        self.post()
    }

    fn verify(&mut self, _total: usize) -> Result<()> {
        self.memory.check_and_refill()
    }
}

/// Signalled RC sends, and the receives that take them.
pub struct RcSends {
    pair: [RcQueue; 2],
    receiver: ReceiveQueue,
    memory: Memory,
}

impl RcSends {
    pub fn new(device: &Device) -> Result<Self> {
        let (rdma, mut config) = (device.rdma()?, ReceiveConfig::default());
        config.inline = false;
        let mut receiver = rdma.create_receive_queue(&config)?;
        for buffer in rdma.create_buffers(BATCH, LEN)? {
            receiver.post(buffer)?;
        }
        let pair = connection(&rdma, &RcConfig::default(), Some(&receiver))?;
        let mut sends = Self { pair, receiver, memory: Memory::new(device, &rdma, BATCH)? };
        sends.post()?;
        Ok(sends)
    }

    #[inline(always)]
    fn post(&mut self) -> Result<()> {
        for (at, &source) in self.memory.sources.iter().enumerate() {
            self.pair[0].enqueue(Request::send(source).tag(at as u64)).map_err(|it| it.reason)?;
        }
        self.pair[0].ring_doorbell();
        Ok(())
    }

    /// Polls for a round's messages, passes each to `inspect`, and posts its buffer again.
    #[inline(always)]
    fn receive(&mut self, mut inspect: impl FnMut(usize, &Buffer)) -> Result<()> {
        let mut count = 0;
        while count < BATCH {
            let Some(arrival) = self.receiver.poll() else { continue };
            if arrival.result.is_err() || arrival.len != LEN {
                return Err(unexpected(arrival.result.err()));
            }
            inspect(count, &arrival.buffer);
            self.receiver.post(arrival.buffer).map_err(|it| it.reason)?;
            count += 1;
        }
        Ok(())
    }
}

impl Workload for RcSends {
    fn round_len(&self) -> usize {
        BATCH
    }

    /// Checking payloads in the measured round would add to its cost. So an unmeasured round that
    /// checks them runs before each measured one.
    fn prepare(&mut self) -> Result<()> {
        self.verify(BATCH)?;
        complete(BATCH, || self.pair[0].poll())?;
        self.memory.refill()?;
        self.post()?;
        wait(&self.memory.device, || Ok(true))
    }

    #[inline(always)]
    fn round(&mut self) -> Result<()> {
        self.receive(|_, _| {})?;
        complete(
            BATCH,
            #[inline(always)]
            || self.pair[0].poll(),
        )?;
        self.post()
    }

    fn verify(&mut self, _total: usize) -> Result<()> {
        wait(&self.memory.device, || Ok(true))?;
        let (bytes, mut intact) = (self.memory.bytes, 0);
        self.receive(|at, buffer| intact += usize::from(**buffer == bytes[at]))?;
        if intact == BATCH { Ok(()) } else { Err("a message arrived damaged".into()) }
    }
}
