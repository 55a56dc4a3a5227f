//! Two stepped models on one cable, and a connection of either transport between them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use cxpmd::emu::wire::{self, Wire, WireError};
use cxpmd::emu::{Model, Pace};
use cxpmd::rdma::{
    AddressHandle, Arrival, Buffer, Completion, ConnectOptions, Dci, DciConfig, Dct, DctConfig,
    Path, RcConfig, RcQueue, Rdma, ReceiveConfig, ReceiveQueue, Refusal, Refused, Request, Retries,
    SendConfig,
};
use cxpmd::{Device, DeviceSpec};
pub use cxpmd_testkit::bytes::pattern;

pub const TICK: Duration = Duration::from_micros(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Rc,
    Dc,
}

pub const TRANSPORTS: [Transport; 2] = [Transport::Rc, Transport::Dc];

/// A default value with some changes, since the settings' types cannot be spelled out.
pub fn with<T: Default>(change: impl FnOnce(&mut T)) -> T {
    let mut value = T::default();
    change(&mut value);
    value
}

/// Gives up within a millisecond of the model's time.
pub fn impatient() -> Retries {
    with(|retries: &mut Retries| (retries.timeout, retries.count, retries.rnr_count) = (5, 2, 2))
}

pub fn spec(options: &str) -> DeviceSpec {
    let mut spec: DeviceSpec = format!("emu,{options}").parse().unwrap();
    // The least, which spares each test the firmware's 50 MiB.
    spec.options.max_qp.get_or_insert(1);
    spec
}

#[track_caller]
pub fn assert_fails<T>(outcome: cxpmd::Result<T>, words: &str) {
    let error = outcome.err().unwrap_or_else(|| panic!("no error about {words:?}")).to_string();
    assert!(error.contains(words), "{error:?} lacks {words:?}");
}

pub struct Node {
    pub rdma: Rdma,
    pub device: Device,
    pub model: Model,
}

impl Node {
    pub fn new(options: &str, wire: Box<dyn Wire>, pace: Pace) -> Self {
        let spec = spec(options);
        let wire = spec.model_options().unwrap().wire().impair(wire);
        let device = Device::open_on_wire(&spec, wire, pace).unwrap();
        Self { rdma: device.rdma().unwrap(), model: device.model().unwrap().clone(), device }
    }

    pub fn alone(options: &str) -> Self {
        Self::new(options, wire::memory().0, Pace::Stepped)
    }

    pub fn buffer(&self, bytes: &[u8]) -> Buffer {
        let mut buffer = self.rdma.create_buffers(1, bytes.len().max(1)).unwrap().remove(0);
        buffer.assign(bytes).unwrap();
        buffer
    }

    pub fn receive_queue(&self) -> ReceiveQueue {
        self.rdma.create_receive_queue(&ReceiveConfig::default()).unwrap()
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.rdma.counters().unwrap().get(name).unwrap()
    }

    /// Closes the device, and checks that nothing is left behind on either side.
    pub fn close(self) {
        let Self { rdma, device, model } = self;
        drop(rdma);
        device.close().unwrap();
        assert_eq!(model.leaks(), Default::default());
        let stats = model.stats();
        assert_eq!((stats.commands_refused, stats.dma_faults, stats.cq_overruns), (0, 0, 0));
    }
}

/// Keeps a copy of what a port sends.
struct Tapped(Box<dyn Wire>, Arc<Mutex<Vec<Vec<u8>>>>);

impl Wire for Tapped {
    fn peek(&mut self, now: Duration) -> Result<Option<wire::Arrival<'_>>, WireError> {
        self.0.peek(now)
    }

    fn consume(&mut self) {
        self.0.consume();
    }

    fn ready_to_send(&mut self, now: Duration) -> bool {
        self.0.ready_to_send(now)
    }

    fn send(&mut self, frame: &[u8], now: Duration) -> Result<(), WireError> {
        self.1.lock().unwrap().push(frame.to_vec());
        self.0.send(frame, now)
    }
}

/// `a` asks and `b` answers.
pub struct Net {
    pub a: Node,
    pub b: Node,
}

impl Net {
    pub fn new(options: &str) -> Self {
        Self::on_wires([options; 2], wire::pair(), Pace::Stepped)
    }

    pub fn on_wires(options: [&str; 2], wires: (Box<dyn Wire>, Box<dyn Wire>), pace: Pace) -> Self {
        Self { a: Node::new(options[0], wires.0, pace), b: Node::new(options[1], wires.1, pace) }
    }

    /// With a way to take the frames that each end has sent.
    pub fn tapped(options: [&str; 2], pace: Pace) -> (Self, impl Fn() -> [Vec<Vec<u8>>; 2]) {
        let ((a, b), sent) = (wire::pair(), [Arc::default(), Arc::default()]);
        let wires = (Tapped(a, Arc::clone(&sent[0])), Tapped(b, Arc::clone(&sent[1])));
        let net = Self::on_wires(options, (Box::new(wires.0), Box::new(wires.1)), pace);
        (net, move || sent.each_ref().map(|sent| std::mem::take(&mut *sent.lock().unwrap())))
    }

    pub fn step(&self, time: Duration) {
        self.a.model.step(time);
        self.b.model.step(time);
    }

    /// Lets 10 ms pass.
    pub fn settle(&self) {
        (0..1000).for_each(|_| self.step(TICK));
    }

    #[track_caller]
    pub fn until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        for _ in 0..5_000_000 {
            if let Some(outcome) = ready() {
                return outcome;
            }
            self.step(TICK);
        }
        panic!("it never happened");
    }

    pub fn link(&self, transport: Transport) -> Link {
        self.link_with(transport, &Settings::default())
    }

    pub fn link_with(&self, transport: Transport, settings: &Settings) -> Link {
        let Settings { send, receive, retries, path, access } = settings.clone();
        let (a, b) = (&self.a.rdma, &self.b.rdma);
        let inbox = b.create_receive_queue(&receive).unwrap();
        let access = access.unwrap_or(cxpmd::rdma::Access::ALL);
        let ends = if transport == Transport::Rc {
            let config = with(|rc: &mut RcConfig| (rc.send, rc.access) = (send, access));
            let options = with(|to: &mut ConnectOptions| (to.retries, to.path) = (retries, path));
            let mut near = a.create_rc(&config, None).unwrap();
            let mut far = b.create_rc(&config, Some(&inbox)).unwrap();
            near.connect(&far.endpoint(), &options).unwrap();
            far.connect(&near.endpoint(), &options).unwrap();
            Ends::Rc(near, Box::new(far))
        } else {
            let config =
                with(|dct: &mut DctConfig| (dct.access, dct.path) = (access, path.clone()));
            let target = b.create_dct(&config, &inbox).unwrap();
            let config = with(|dci: &mut DciConfig| {
                (dci.send, dci.retries, dci.priority) = (send, retries, path.priority);
            });
            let handle = a.address_handle(&target.endpoint(), &path).unwrap();
            Ends::Dc(a.create_dci(&config).unwrap(), handle, target)
        };
        Link { ends, inbox }
    }

    pub fn close(self) {
        self.a.close();
        self.b.close();
    }
}

#[derive(Clone, Default)]
pub struct Settings {
    pub send: SendConfig,
    pub receive: ReceiveConfig,
    pub retries: Retries,
    pub path: Path,
    pub access: Option<cxpmd::rdma::Access>,
}

pub enum Ends {
    Rc(RcQueue, Box<RcQueue>),
    Dc(Dci, AddressHandle, Dct),
}

pub struct Link {
    pub ends: Ends,
    pub inbox: ReceiveQueue,
}

impl Link {
    pub fn enqueue<'a>(&mut self, request: Request<'a>) -> Result<(), Refused<Request<'a>>> {
        match &mut self.ends {
            Ends::Rc(near, _) => near.enqueue(request),
            Ends::Dc(initiator, to, _) => initiator.enqueue(to, request),
        }
    }

    pub fn ring_doorbell(&mut self) {
        match &mut self.ends {
            Ends::Rc(near, _) => near.ring_doorbell(),
            Ends::Dc(initiator, ..) => initiator.ring_doorbell(),
        }
    }

    pub fn poll(&mut self) -> Option<Completion> {
        match &mut self.ends {
            Ends::Rc(near, _) => near.poll(),
            Ends::Dc(initiator, ..) => initiator.poll(),
        }
    }

    pub fn check(&self) -> cxpmd::Result<()> {
        match &self.ends {
            Ends::Rc(near, _) => near.check(),
            Ends::Dc(initiator, ..) => initiator.check(),
        }
    }

    /// Drops the near end, and returns what keeps the far one going.
    pub fn drop_requester(self) -> Box<dyn std::any::Any> {
        match self.ends {
            Ends::Rc(_, far) => far,
            Ends::Dc(_, _, target) => Box::new(target),
        }
    }

    /// Posts a request, and waits for the next completion.
    #[track_caller]
    pub fn run(&mut self, net: &Net, request: Request<'_>) -> Completion {
        self.enqueue(request).unwrap();
        self.ring_doorbell();
        net.until(|| self.poll())
    }

    /// The like, for one that must succeed.
    #[track_caller]
    pub fn succeed(&mut self, net: &Net, request: Request<'_>) -> Completion {
        let completion = self.run(net, request);
        assert_eq!(completion.result, Ok(()));
        completion
    }

    #[track_caller]
    pub fn refusal(&mut self, request: Request<'_>) -> Refusal {
        self.enqueue(request).unwrap_err().reason
    }

    #[track_caller]
    pub fn arrival(&mut self, net: &Net) -> Arrival {
        net.until(|| self.inbox.poll())
    }
}

/// Runs a test on each transport, and checks that it leaves nothing behind.
pub fn on_both(options: &str, settings: &Settings, test: impl Fn(&Net, &mut Link)) {
    for transport in TRANSPORTS {
        println!("{transport:?} with {options:?}");
        let net = Net::new(options);
        test(&net, &mut net.link_with(transport, settings));
        net.close();
    }
}

pub fn contents(region: &cxpmd::rdma::Region) -> Vec<u8> {
    let mut bytes = vec![0; region.len()];
    region.read(0, &mut bytes).unwrap();
    bytes
}

pub fn joined(chain: &Buffer) -> Vec<u8> {
    chain.segments().flat_map(|buffer| buffer.iter().copied()).collect()
}
