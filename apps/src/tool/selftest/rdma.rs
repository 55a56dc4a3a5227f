//! The checks of RDMA, between queue pairs and targets of the one function.

use cxpmd::rdma::{
    Access, AddressHandle, Arrival, AtomicOp, Buffer, Completion, Dci, DciConfig, Dct, DctConfig,
    ErrorKind, Path, RcConfig, RcQueue, Rdma, ReceiveConfig, ReceiveQueue, Region, Request,
    WorkError,
};
use cxpmd::{Device, Event, Framing};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::check::{Check, Outcome, Stop, ensure, expect, pattern, require, wait_for, with};
use super::looped_port::LoopedPort;

const LEN: usize = 10_000;
/// How many MSI-X vectors the driver spreads its queues over.
const MOST_VECTORS: usize = 32;

pub const CHECKS: &[Check] = &[
    Check::feature("RC: sends", |device| sends(Link::rc(device)?)),
    Check::feature("RC: writes and reads", |device| writes_and_reads(Link::rc(device)?)),
    Check::feature("RC: atomic operations", |device| atomics(Link::rc(device)?)),
    Check::feature("RC: masked atomics", |device| masked_atomics(Link::rc(device)?)),
    Check::feature("RC: protection", |device| protection(Link::rc(device)?)),
    Check::feature("RC: the application's memory", |device| own_memory(Link::rc(device)?)),
    Check::feature("RC: a memory window", |device| window(Link::rc(device)?)),
    Check::feature("RC: a memory window of several ranges", joined_window),
    Check::feature("RC: a packet as a message, and a message as a frame", packets),
    Check::feature("RC: an interrupt for each arming", |device| interrupts(device, 0)),
    Check::feature("RC: interrupts on a shared vector", |device| interrupts(device, MOST_VECTORS)),
    Check::feature("RC: RNR timer of a live queue pair", rnr_timer),
    Check::feature("DC: sends", |device| sends(Link::dc(device)?)),
    Check::feature("DC: writes and reads", |device| writes_and_reads(Link::dc(device)?)),
    Check::feature("DC: atomic operations", |device| atomics(Link::dc(device)?)),
    Check::feature("DC: masked atomics", |device| masked_atomics(Link::dc(device)?)),
    Check::feature("DC: protection", |device| protection(Link::dc(device)?)),
    Check::feature("DC: a memory window", |device| window(Link::dc(device)?)),
    Check::feature("DC: a wrong key is refused and counted", |device| {
        wrong_key(device, false).map(drop)
    }),
    Check::feature("DC: streams", |device| streams(device, 1)),
    Check::feature("DC: a failed stream is isolated and reset", |device| streams(device, 2)),
    Check::feature("DC: a pool outlives a drained target", pool),
    Check::feature("DC: counters", counters),
    Check::feature("assumed by cxpmd: arming a target gives a key violation event", |device| {
        wrong_key(device, true).map(drop)
    }),
    Check::feature(
        "assumed by cxpmd: an RC queue pair that serves nothing sends masked atomics",
        |device| {
            masked_atomics(Link::rc_with(
                device,
                &with(|rc: &mut RcConfig| rc.access = Access::NONE),
            )?)
        },
    ),
    Check::feature("assumed by cxpmd: a DC send that found no buffer may be sent again", stall),
    Check::model_assumption(
        "assumed by the model: a wrong DC key is a remote access error",
        |device| expect("the error", wrong_key(device, false)?.kind(), ErrorKind::RemoteAccess),
    ),
    Check::model_assumption("assumed by the model: a receive length error is 01/68", length_error),
    Check::model_assumption("assumed by the model: both ends count an RC access error", errors),
    Check::model_assumption(
        "assumed by the model: a dead DC peer stops only its stream",
        dead_peer,
    ),
];

enum Ends {
    Rc(RcQueue, Box<RcQueue>),
    Dc(Dci, AddressHandle, Dct),
}

/// An initiator, its target, and memory at the target's end.
struct Link {
    ends: Ends,
    srq: ReceiveQueue,
    region: Region,
    rdma: Rdma,
}

impl Link {
    fn new(
        device: &Device,
        connect: impl FnOnce(&Rdma, &ReceiveQueue) -> Outcome<Ends>,
    ) -> Outcome<Self> {
        let rdma = device.rdma()?;
        let srq = rdma.create_receive_queue(&Default::default())?;
        let region = rdma.create_region(LEN, Access::READ | Access::WRITE)?;
        Ok(Self { ends: connect(&rdma, &srq)?, srq, region, rdma })
    }

    fn rc(device: &Device) -> Outcome<Self> {
        Self::rc_with(device, &RcConfig::default())
    }

    fn rc_with(device: &Device, requester: &RcConfig) -> Outcome<Self> {
        Self::new(device, |rdma, srq| {
            let mut requester = rdma.create_rc(requester, None)?;
            let mut responder = rdma.create_rc(&Default::default(), Some(srq))?;
            requester.connect(&responder.endpoint(), &Default::default())?;
            responder.connect(&requester.endpoint(), &Default::default())?;
            Ok(Ends::Rc(requester, Box::new(responder)))
        })
    }

    fn dc(device: &Device) -> Outcome<Self> {
        Self::dc_with(device, &DciConfig::default())
    }

    fn dc_with(device: &Device, config: &DciConfig) -> Outcome<Self> {
        Self::new(device, |rdma, srq| {
            let target = rdma.create_dct(&DctConfig::default(), srq)?;
            let to = rdma.address_handle(&target.endpoint(), &Path::default())?;
            Ok(Ends::Dc(rdma.create_dci(config)?, to, target))
        })
    }

    fn buffer(&self, bytes: &[u8]) -> Outcome<Buffer> {
        let mut buffer = self.rdma.create_buffers(1, bytes.len().max(1))?.remove(0);
        buffer.assign(bytes)?;
        Ok(buffer)
    }

    fn attempt_on(&mut self, stream: u16, request: Request<'_>) -> Outcome<Completion> {
        match &mut self.ends {
            Ends::Rc(requester, _) => {
                requester.post(request)?;
                wait_for("a completion", || Ok(requester.poll()))
            }
            Ends::Dc(initiator, to, _) => {
                initiator.enqueue_on(stream, to, request)?;
                initiator.ring_doorbell();
                wait_for("a completion", || Ok(initiator.poll()))
            }
        }
    }

    fn run(&mut self, request: Request<'_>) -> Outcome<Completion> {
        let completion = self.attempt_on(0, request)?;
        completion.result?;
        Ok(completion)
    }

    fn refused_on(&mut self, stream: u16, request: Request<'_>) -> Outcome<WorkError> {
        let error = self.attempt_on(stream, request)?.result.err();
        error.ok_or_else(|| Stop::Broken("a request that must fail succeeded".into()))
    }

    fn arrival(&mut self) -> Outcome<Arrival> {
        wait_for("a message", || Ok(self.srq.poll()))
    }

    fn initiator(&mut self) -> &mut Dci {
        let Ends::Dc(initiator, ..) = &mut self.ends else { unreachable!("only DC checks ask") };
        initiator
    }
}

fn contents(region: &Region) -> Outcome<Vec<u8>> {
    let mut bytes = vec![0; region.len()];
    region.read(0, &mut bytes)?;
    Ok(bytes)
}

/// The lengths lie around the limits of scatter to CQE (32 and 64 bytes) and of one packet.
fn sends(mut link: Link) -> Outcome {
    for len in [0, 1, 32, 33, 64, 65, 1024, 1025, LEN] {
        let bytes = pattern(len);
        link.srq.post(link.buffer(&[0; LEN])?)?;
        if len <= 64 {
            link.run(Request::send_with_immediate(&bytes[..], 0x0102_0304))?;
        } else {
            link.run(Request::send(link.buffer(&bytes)?))?;
        }
        let arrival = link.arrival()?;
        arrival.result?;
        expect("the immediate", arrival.immediate, (len <= 64).then_some(0x0102_0304))?;
        ensure(*arrival.buffer == bytes, || format!("a message of {len} bytes arrived changed"))?;
    }
    Ok(())
}

fn writes_and_reads(mut link: Link) -> Outcome {
    let (bytes, at) = (pattern(LEN), link.region.remote());
    let mut chain = link.buffer(&bytes[..3000])?;
    chain.chain(link.buffer(&bytes[3000..])?);
    link.srq.post(link.buffer(&[0])?)?;
    link.run(Request::write_with_immediate(chain, at, 7))?;
    let arrival = link.arrival()?;
    expect("the immediate and length", (arrival.immediate, arrival.len), (Some(7), LEN))?;
    ensure(contents(&link.region)? == bytes, || "the written bytes differ".into())?;
    let read = link.run(Request::read(link.buffer(&[0; LEN])?, at).fence())?.buffer;
    ensure(read.as_deref() == Some(&bytes), || "the read bytes differ".into())
}

/// No two bytes of the words are alike, so that a wrong byte order shows at either end.
fn atomics(mut link: Link) -> Outcome {
    const START: u64 = 0x0102_0304_0506_07ff;
    const SWAPPED: u64 = 0x1112_1314_1516_1718;
    let limits = link.rdma.limits();
    let is_offered =
        if matches!(link.ends, Ends::Rc(..)) { limits.rc_atomics } else { limits.dc_atomics };
    require(is_offered, "the function has no atomic operations on this transport")?;
    let word = link.rdma.create_region(8, Access::ATOMIC)?;
    word.store(0, START)?;
    for (request, before, after) in [
        (Request::fetch_and_add(word.remote(), 1), START, START + 1),
        (Request::compare_and_swap(word.remote(), START, SWAPPED), START + 1, START + 1),
        (Request::compare_and_swap(word.remote(), START + 1, SWAPPED), START + 1, SWAPPED),
    ] {
        let previous = link.run(request)?.previous;
        expect("the word before and after", (previous, word.load(0)?), (Some(before), after))?;
    }
    Ok(())
}

/// The 32-bit requests are for the word's upper half, so that they show its alignment and that the
/// other half stays. Each sum carries across a byte, and the second out of the half.
fn masked_atomics(mut link: Link) -> Outcome {
    use AtomicOp::*;
    let limits = link.rdma.limits();
    let limits = if matches!(link.ends, Ends::Rc(..)) { Some(limits.rc) } else { limits.dci };
    let is_offered = limits.is_some_and(|limits| limits.masked_atomics);
    require(is_offered, "the function has no masked atomics on this transport")?;
    let word = link.rdma.create_region(8, Access::ATOMIC)?;
    let (whole, half) = (word.remote(), word.remote().at(4));
    let wide = |op, operand| (Request::fetch_and_op(whole, op, operand), 0);
    let narrow = |op, operand| (Request::fetch_and_op32(half, op, operand), 32);
    let compare = |expected, new| (Request::compare_and_swap32(half, expected, new), 32);
    for ((request, shift), after) in [
        (wide(Swap, 0x0102_0304_0506_0708), 0x0102_0304_0506_0708),
        (wide(Or, 0x1100_0000_0000_00f8), 0x1102_0304_0506_07f8),
        (wide(And, 0xf0ff_ffff_ffff_ff3f), 0x1002_0304_0506_0738),
        (wide(Xor, 0x3000_00fb_0000_0018), 0x2002_03ff_0506_0720),
        (narrow(Add, 1), 0x2002_0400_0506_0720),
        (narrow(Add, 0xf000_ff01), 0x1003_0301_0506_0720),
        (narrow(Swap, 0x1112_1314), 0x1112_1314_0506_0720),
        (narrow(Or, 0x2100_0003), 0x3112_1317_0506_0720),
        (narrow(And, 0xf0ff_ff0f), 0x3012_1307_0506_0720),
        (narrow(Xor, 0x1000_0109), 0x2012_120e_0506_0720),
        (compare(0x0e12_1220, 1), 0x2012_120e_0506_0720),
        (compare(0x2012_120e, 0x4142_4344), 0x4142_4344_0506_0720),
    ] {
        let before = word.load(0)? >> shift;
        let previous = link.run(request)?.previous;
        expect("the word before and after", (previous, word.load(0)?), (Some(before), after))?;
    }
    Ok(())
}

fn protection(mut link: Link) -> Outcome {
    let closed = link.rdma.create_region(8, Access::READ)?;
    let error = link.refused_on(0, Request::write(&[1; 8], closed.remote()))?;
    expect("the error and the word", (error.kind(), closed.load(0)?), (ErrorKind::RemoteAccess, 0))
}

/// From memory that is mapped read-only into heap memory, both at odd addresses.
fn own_memory(mut link: Link) -> Outcome {
    let source = link.rdma.register_read_only(pattern(LEN), Access::NONE)?;
    let mut heap = link.rdma.register(vec![0; LEN])?;
    let region = heap.region(3, LEN - 4, Access::WRITE)?;
    link.run(Request::write(source.span(1, LEN - 4)?, region.remote()))?;
    drop(region);
    let expected = [&[0; 3], &source[1..LEN - 3], &[0]].concat();
    ensure(heap.deregister()? == expected, || "the written bytes differ".into())
}

fn window(mut link: Link) -> Outcome {
    let (mut windows, bytes) = (link.rdma.create_window_pool(1)?, pattern(LEN));
    let window = windows.bind(link.buffer(&[0; LEN])?, Access::WRITE)?;
    let bound = wait_for("the end of the bind", || Ok(windows.poll()))?;
    bound.result?;
    let remote = bound.remote.expect("a bind that succeeds has one");
    link.run(Request::write(link.buffer(&bytes)?, remote))?;
    windows.invalidate(window)?;
    let taken_back = wait_for("the end of the invalidation", || Ok(windows.poll()))?;
    taken_back.result?;
    let error = link.refused_on(0, Request::write(&[0; 8], remote))?;
    ensure(taken_back.buffer.as_deref() == Some(&bytes), || "the window's bytes differ".into())?;
    expect("a late write's error", error.kind(), ErrorKind::RemoteAccess)
}

fn joined_window(device: &Device) -> Outcome {
    let mut link = Link::rc(device)?;
    let (mut windows, bytes) = (link.rdma.create_window_pool(1)?, pattern(3000));
    let ranges = [link.region.span(5001, 2000)?, link.region.span(3, 1000)?];
    windows.bind(&ranges[..], Access::WRITE)?;
    let bound = wait_for("the end of the bind", || Ok(windows.poll()))?;
    bound.result?;
    let remote = bound.remote.expect("a bind that succeeds has one");
    link.run(Request::write(link.buffer(&bytes)?, remote))?;
    let mut expected = vec![0; LEN];
    expected[5001..][..2000].copy_from_slice(&bytes[..2000]);
    expected[3..][..1000].copy_from_slice(&bytes[2000..]);
    ensure(contents(&link.region)? == expected, || "the ranges' bytes differ".into())
}

fn packets(device: &Device) -> Outcome {
    let (mut link, mut port) = (Link::rc(device)?, LoopedPort::open(device, |_| {})?);
    let mut adapter = link.rdma.create_packet_adapter(&port.pool, 1)?;
    let frame = port.udp([1, 9], 1000);
    link.srq.post(link.buffer(&[0; LEN])?)?;
    link.run(Request::send(adapter.buffer_of(port.packet(&frame)?)?))?;
    let arrival = link.arrival()?;
    arrival.result?;
    port.ethernet.tx[0].post_buffer(arrival.buffer, Framing::default())?;
    let came = port.exchange(Vec::new(), 1)?;
    ensure(came[0].1.to_vec() == frame, || "the frame came back changed".into())
}

/// More rounds than the arm sequence number has values. After the first, `others` more queues
/// sleep, which moves a vector that they share to another eventfd.
fn interrupts(device: &Device, others: usize) -> Outcome {
    let mut link = Link::rc(device)?;
    let fd = link.srq.fd()?;
    let is_raised = || {
        let ready = poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&Timespec::default()));
        Ok((ready == Ok(1)).then_some(()))
    };
    let mut sleepers = Vec::new();
    for _ in 0..6 {
        link.srq.post(link.buffer(&[0])?)?;
        expect("whether an empty queue may sleep", link.srq.arm()?, true)?;
        link.run(Request::send(&[1]))?;
        wait_for("an interrupt", is_raised)?;
        link.arrival()?.result?;
        while sleepers.len() < others {
            let small = with(|config: &mut ReceiveConfig| config.depth = 1);
            let mut sleeper = link.rdma.create_receive_queue(&small)?;
            sleeper.arm()?;
            sleepers.push(sleeper);
        }
    }
    Ok(())
}

fn rnr_timer(device: &Device) -> Outcome {
    let mut link = Link::rc(device)?;
    let late = link.buffer(&[0; 8])?;
    let Ends::Rc(requester, responder) = &mut link.ends else { unreachable!("it was made as RC") };
    responder.set_min_rnr_timer(14)?;
    expect("the timer", responder.min_rnr_timer()?, 14)?;
    let lacking = || Ok::<_, Stop>(link.rdma.counters()?.get("out_of_buffer"));
    let before = lacking()?;
    requester.post(Request::send(b"late"))?;
    wait_for("a count of out_of_buffer", || Ok((lacking()? > before).then_some(())))?;
    link.srq.post(late)?;
    Ok(wait_for("a completion", || Ok(requester.poll()))?.result?)
}

fn length_error(device: &Device) -> Outcome {
    let mut link = Link::rc(device)?;
    link.srq.post(link.buffer(&[0; 100])?)?;
    link.refused_on(0, Request::send(link.buffer(&[1; 200])?))?;
    let error = link.arrival()?.result.err();
    expect(
        "the syndromes",
        error.map(|error| [error.syndrome(), error.vendor_syndrome()]),
        Some([1, 0x68]),
    )
}

fn wrong_key(device: &Device, wants_event: bool) -> Outcome<WorkError> {
    let (mut link, events) = (Link::dc(device)?, device.events());
    let Ends::Dc(_, to, target) = &mut link.ends else { unreachable!("it was made as DC") };
    let mut wrong = target.endpoint();
    wrong.key ^= 1;
    *to = link.rdma.address_handle(&wrong, &Path::default())?;
    if wants_event {
        target.report_next_key_violation()?;
    }
    let error = link.refused_on(0, Request::write(&[1; 8], link.region.remote()))?;
    let Ends::Dc(.., target) = &link.ends else { unreachable!("it was made as DC") };
    if link.region.load(0)? != 0 {
        return Err(Stop::Broken("a write with a wrong key took effect".into()));
    }
    wait_for("the violation's count", || Ok((target.query()?.key_violations > 0).then_some(())))?;
    if wants_event {
        let is_violation = |event: &Event| matches!(event, Event::KeyViolation { .. });
        wait_for("the event", || Ok(events.try_iter().find(is_violation)))?;
    }
    Ok(error)
}

fn streams(device: &Device, errored: usize) -> Outcome {
    let config = with(|dci: &mut DciConfig| (dci.streams, dci.errored_streams) = (2, errored));
    let mut link = Link::dc_with(device, &config)?;
    let (at, closed) = (link.region.remote(), link.rdma.create_region(8, Access::NONE)?);
    if errored > 1 {
        link.refused_on(1, Request::write(&[1], closed.remote()))?;
    }
    link.run(Request::write(&[1], at))?;
    if errored > 1 {
        link.initiator().reset_stream(1)?;
    }
    link.attempt_on(1, Request::write(&[2], at.at(1)))?.result?;
    expect("the bytes", &contents(&link.region)?[..2], &[1, 2])
}

fn dead_peer(device: &Device) -> Outcome {
    let config = with(|dci: &mut DciConfig| {
        (dci.streams, dci.errored_streams, dci.retries.count) = (2, 2, 2);
    });
    let mut link = Link::dc_with(device, &config)?;
    let (at, gone) =
        (link.region.remote(), link.rdma.create_dct(&DctConfig::default(), &link.srq)?);
    let nowhere = link.rdma.address_handle(&gone.endpoint(), &Path::default())?;
    gone.destroy()?;
    let initiator = link.initiator();
    initiator.enqueue_on(1, &nowhere, Request::write(&[1], at))?;
    initiator.ring_doorbell();
    let lost = wait_for("a completion", || Ok(initiator.poll()))?;
    let other = link.attempt_on(0, Request::write(&[2], at))?;
    expect("which writes succeeded", [lost.result.is_ok(), other.result.is_ok()], [false, true])
}

fn errors(device: &Device) -> Outcome {
    const NAMES: [&str; 2] = ["req_remote_access_errors", "resp_remote_access_errors"];
    let link = Link::rc(device)?;
    let (rdma, before) = (link.rdma.clone(), link.rdma.counters()?);
    require(before.get(NAMES[0]).is_some(), "the function has no counters of errors")?;
    protection(link)?;
    wait_for("a count at each end", || {
        let since = &rdma.counters()? - &before;
        Ok(NAMES.iter().all(|name| since.get(name) == Some(1)).then_some(()))
    })
}

fn pool(device: &Device) -> Outcome {
    let Link { srq, region, rdma, .. } = &Link::dc(device)?;
    let mut pool = rdma.create_dci_pool(1, &with(|dci: &mut DciConfig| dci.retries.count = 2))?;
    let mut add = || -> Outcome<_> {
        let target = rdma.create_dct(&DctConfig::default(), srq)?;
        Ok((pool.add_peer(&rdma.address_handle(&target.endpoint(), &Path::default())?), target))
    };
    let [(live, _target), (dead, drained)] = [add()?, add()?];
    drained.destroy()?;
    for (peer, succeeds) in [(live, true), (dead, false), (live, true)] {
        wait_for("a working initiator", || {
            pool.poll();
            pool.check()?;
            Ok((pool.working() > 0).then_some(()))
        })?;
        pool.post(peer, Request::write(&[1], region.remote()))?;
        let done = wait_for("a completion", || Ok(pool.poll()))?;
        expect("whether a write succeeded", done.completion.result.is_ok(), succeeds)?;
    }
    Ok(())
}

/// After RNR retries run out, a DCI pool takes the requests back and posts them again. Each must
/// still take effect once, in order.
fn stall(device: &Device) -> Outcome {
    let mut link = Link::dc(device)?;
    let Ends::Dc(_, address, _) = link.ends else { unreachable!("it is a DC link") };
    let mut pool = link.rdma.create_dci_pool(1, &DciConfig::default())?;
    let peer = pool.add_peer(&address);
    pool.post(peer, Request::send(&[1]))?;
    pool.post(peer, Request::write(&[2], link.region.remote()))?;
    pool.post(peer, Request::send(&[3]))?;
    wait_for("the end of the retries", || {
        ensure(pool.poll().is_none(), || "a send that found no buffer completed".into())?;
        Ok(pool.is_stalled(peer).then_some(()))
    })?;
    expect("the byte behind the refused send", contents(&link.region)?[0], 0)?;
    for buffer in link.rdma.create_buffers(4, 1)? {
        link.srq.post(buffer)?;
    }
    for _ in 0..3 {
        wait_for("a completion", || Ok(pool.poll()))?.completion.result?;
    }
    let mut messages = vec![link.arrival()?.buffer[0], link.arrival()?.buffer[0]];
    messages.extend(link.srq.poll().map(|again| again.buffer[0]));
    expect("the messages and the byte", (messages, contents(&link.region)?[0]), (vec![1, 3], 2))
}

fn counters(device: &Device) -> Outcome {
    let mut link = Link::dc(device)?;
    let (before, at) = (link.rdma.counters()?, link.region.remote());
    link.run(Request::write(&[1], at))?;
    link.run(Request::read(link.buffer(&[0])?, at))?;
    wait_for("the counts of a connection, a write and a read", || {
        let since = &link.rdma.counters()? - &before;
        let names = ["rx_dct_connect", "rx_write_requests", "rx_read_requests"];
        Ok(names.iter().all(|name| since.get(name) > Some(0)).then_some(()))
    })
}
