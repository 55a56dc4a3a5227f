//! `rdma_peer DEVICE`: one end of RC and DC traffic, which the lab sets against other RDMA stacks.
//!
//! It takes orders as lines of JSON, and answers each. `emu/lab/cxlab/suites/_rdma/peer.py` has them.

mod memory;

use std::error::Error;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use cxpmd::rdma::{
    Access, AddressHandle, ConnectOptions, DcEndpoint, Dci, DciConfig, Dct, DctConfig, Operation,
    Path, RcConfig, RcEndpoint, RcQueue, Rdma, ReceiveConfig, ReceiveQueue, Region, Remote,
    Request, Span,
};
use serde_json::{Value, json};

use self::memory::OwnMemory;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PATIENCE: Duration = Duration::from_secs(60);

struct Peer {
    rdma: Rdma,
    region: Region,
    own: OwnMemory,
    receive: ReceiveQueue,
    rc: RcQueue,
    dc: Option<(Dct, Dci)>,
    settings: Value,
    /// The other end's memory, and the way to its target.
    other: Option<(Remote, Option<AddressHandle>)>,
}

fn number<T: TryFrom<u64>>(value: &Value) -> Result<T> {
    let fitting = value.as_u64().and_then(|number| number.try_into().ok());
    fitting.ok_or_else(|| format!("{value} is no fitting number").into())
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(|| format!("{value} is no text").into())
}

fn list(value: &Value) -> Result<&Vec<Value>> {
    value.as_array().ok_or_else(|| format!("{value} is no list").into())
}

fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> Result<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        match poll() {
            Some(found) => return Ok(found),
            None => thread::sleep(Duration::from_millis(1)),
        }
    }
    Err(format!("no {what} came").into())
}

fn path(settings: &Value) -> Result<Path> {
    let mut path = Path::default();
    path.traffic_class = number(&settings["traffic_class"])?;
    path.priority = number(&settings["priority"])?;
    path.flow_label = number(&settings["flow_label"])?;
    Ok(path)
}

impl Peer {
    fn new(rdma: Rdma, settings: Value) -> Result<Self> {
        let (mut own, len) = (OwnMemory::default(), number(&settings["region_len"])?);
        let region = match settings["heap"] == true {
            true => own.region_in_heap(&rdma, len)?,
            false => rdma.create_region(len, Access::ALL)?,
        };
        let mut receive = rdma.create_receive_queue(&ReceiveConfig::default())?;
        let (count, len) = (number(&settings["buffers"])?, number(&settings["buffer_len"])?);
        for buffer in rdma.create_buffers(count, len)? {
            receive.post(buffer).map_err(|refused| refused.reason)?;
        }
        let rc = rdma.create_rc(&RcConfig::default(), Some(&receive))?;
        let mut dc = None;
        if settings["dc"] == true {
            let (mut target, mut initiator) = (DctConfig::default(), DciConfig::default());
            (target.key, target.path) = (Some(number(&settings["key"])?), path(&settings)?);
            initiator.priority = target.path.priority;
            initiator.retries.timeout = number(&settings["timeout"])?;
            initiator.streams = number(&settings["streams"])?;
            initiator.errored_streams = number(&settings["errored_streams"])?;
            dc = Some((rdma.create_dct(&target, &receive)?, rdma.create_dci(&initiator)?));
        }
        Ok(Self { rdma, region, own, receive, rc, dc, settings, other: None })
    }

    fn describe(&self) -> Value {
        let (rc, memory) = (self.rc.endpoint(), self.region.remote());
        json!({
            "ip": rc.ip.to_string(),
            "qpn": rc.number,
            "psn": rc.psn,
            "dctn": self.dc.as_ref().map(|(target, _)| target.number()),
            "address": memory.address(),
            "rkey": memory.key(),
        })
    }

    fn obey(&mut self, order: &str, argument: &Value) -> Result<Value> {
        match order {
            "connect" => self.connect(argument)?,
            "load" => self.region.write(0, &fs::read(text(argument)?)?)?,
            "save" => {
                let mut bytes = vec![0; self.region.len()];
                self.region.read(0, &mut bytes)?;
                fs::write(text(argument)?, bytes)?;
            }
            "rc" | "dc" => self.post(order == "dc", list(argument)?)?,
            "receive" => return (0..number::<u32>(argument)?).map(|_| self.receive()).collect(),
            "set_min_rnr_timer" => self.rc.set_min_rnr_timer(number(argument)?)?,
            "fail_stream" => self.fail_stream(number(argument)?)?,
            "aim" => self.other.as_mut().ok_or("it is not connected")?.0 = self.memory(argument)?,
            _ => return self.own.obey(&self.rdma, &mut self.region, order, argument),
        }
        Ok(Value::Null)
    }

    /// The other end gives no MAC address, so the port has to ask the network.
    fn connect(&mut self, other: &Value) -> Result<()> {
        let ip = text(&other["ip"])?.parse()?;
        let mut options = ConnectOptions::default();
        options.path = path(&self.settings)?;
        options.retries.timeout = number(&self.settings["timeout"])?;
        let mut endpoint = RcEndpoint::new(ip, number(&other["qpn"])?, number(&other["psn"])?);
        endpoint.max_reads = number(&self.settings["max_reads"])?;
        self.rc.connect(&endpoint, &options)?;
        let mut handle = None;
        if self.dc.is_some() {
            let (dctn, key) = (number(&other["dctn"])?, number(&self.settings["key"])?);
            let target = DcEndpoint::new(ip, dctn, key);
            handle = Some(self.rdma.address_handle(&target, &options.path)?);
        }
        self.other = Some((self.memory(other)?, handle));
        Ok(())
    }

    fn memory(&self, other: &Value) -> Result<Remote> {
        let len = self.region.len() as u64;
        Ok(Remote::new(number(&other["address"])?, len, number(&other["rkey"])?))
    }

    /// Posts the requests under one doorbell, and waits for the last, which must be signalled.
    fn post(&mut self, by_dc: bool, requests: &[Value]) -> Result<()> {
        let (memory, handle) = self.other.ok_or("it is not connected")?;
        let mut dc = self.dc.as_mut().map(|dc| &mut dc.1).zip(handle).filter(|_| by_dc);
        for (tag, wanted) in (0..).zip(requests) {
            let mut data = Data::default();
            let request = data.request(&self.region, memory, wanted)?.tag(tag);
            let outcome = match &mut dc {
                Some((dci, to)) => dci.enqueue_on(number(&wanted["stream"])?, to, request),
                None => self.rc.enqueue(request),
            };
            outcome.map_err(|refused| refused.reason)?;
        }
        dc.as_mut().map_or_else(|| self.rc.ring_doorbell(), |(dci, _)| dci.ring_doorbell());
        loop {
            let poll = || dc.as_mut().map_or_else(|| self.rc.poll(), |(dci, _)| dci.poll());
            let completion = wait_for("completion", poll)?;
            let wanted = &requests[completion.tag as usize];
            completion.result.map_err(|error| format!("{wanted}: {error}"))?;
            if let Some(word) = completion.previous {
                self.region.store(number(&wanted["segments"][0][0])?, word)?;
            }
            if completion.tag as usize + 1 == requests.len() {
                return Ok(());
            }
        }
    }

    /// Makes a stream fail, by a local key that is gone, and resets it.
    fn fail_stream(&mut self, stream: u16) -> Result<()> {
        let handle = self.other.and_then(|other| other.1);
        let ((_, dci), to) = self.dc.as_mut().zip(handle).ok_or("it has no DC peer")?;
        let stale = self.rdma.create_region(1, Access::NONE)?.span(0, 1)?;
        dci.enqueue_on(stream, &to, Request::send(stale)).map_err(|refused| refused.reason)?;
        dci.ring_doorbell();
        wait_for("completion", || dci.poll())?.result.err().ok_or("the request succeeded")?;
        Ok(dci.reset_stream(stream)?)
    }

    fn receive(&mut self) -> Result<Value> {
        let arrival = wait_for("message", || self.receive.poll())?;
        arrival.result?;
        let described = json!({
            "operation": if arrival.operation == Operation::Send { "send" } else { "write" },
            "len": arrival.len,
            "immediate": arrival.immediate,
            "data": arrival.buffer.iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
        });
        self.receive.post(arrival.buffer).map_err(|refused| refused.reason)?;
        Ok(described)
    }
}

/// What a request borrows.
#[derive(Default)]
struct Data {
    spans: Vec<Span>,
    bytes: Vec<u8>,
}

impl Data {
    fn request(&mut self, own: &Region, other: Remote, wanted: &Value) -> Result<Request<'_>> {
        for segment in list(&wanted["segments"])? {
            let (offset, len) = (number(&segment[0])?, number(&segment[1])?);
            self.spans.push(own.span(offset, len)?);
            let start = self.bytes.len();
            self.bytes.resize(start + len, 0);
            own.read(offset, &mut self.bytes[start..])?;
        }
        let (spans, remote) = (&self.spans[..], other.at(number(&wanted["remote"])?));
        let source: cxpmd::rdma::Source =
            if wanted["inline"] == true { self.bytes[..].into() } else { spans.into() };
        let operand = number(&wanted["operand"])?;
        let mut request = match (text(&wanted["operation"])?, number(&wanted["immediate"]).ok()) {
            ("send", None) => Request::send(source),
            ("send", Some(immediate)) => Request::send_with_immediate(source, immediate),
            ("write", None) => Request::write(source, remote),
            ("write", Some(immediate)) => Request::write_with_immediate(source, remote, immediate),
            ("read", _) => Request::read(spans, remote),
            ("swap", _) => Request::compare_and_swap(remote, number(&wanted["compare"])?, operand),
            ("add", _) => Request::fetch_and_add(remote, operand),
            (unknown, _) => return Err(format!("there is no operation {unknown}").into()),
        };
        if wanted["fence"] == true {
            request = request.fence();
        }
        Ok(if wanted["signalled"] == true { request } else { request.unsignalled() })
    }
}

fn main() -> Result<()> {
    let device = cxpmd::open(&std::env::args().nth(1).ok_or("usage: rdma_peer DEVICE")?)?;
    device.wait_for_link(cxpmd::Link::TRAINING_TIME)?;
    let mut lines = io::stdin().lines();
    let mut next = || -> Result<(String, Value)> {
        Ok(serde_json::from_str(&lines.next().ok_or("the orders ended before `quit`")??)?)
    };
    let mut peer = Peer::new(device.rdma()?, next()?.1)?;
    println!("0 {}", peer.describe());
    for count in 1.. {
        match next()? {
            (order, _) if order == "quit" => break,
            (order, argument) => println!("{count} {}", peer.obey(&order, &argument)?),
        }
    }
    drop(peer);
    Ok(device.close()?)
}
