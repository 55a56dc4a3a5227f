//! What a program cannot cause through libfabric: a peer that breaks the protocol, and a card that
//! fails. `tests/c` has the rest.

mod failures;
mod malformed;
mod stranding;

use std::ptr::without_provenance_mut;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use cxpmd::Device;
use cxpmd::rdma::{DcEndpoint, DciPool, Dct, PeerId, ReceiveQueue, Request};
use cxpmd_testkit::wait::retry;

use super::{Endpoint, Receive, Send};
use crate::abi::*;
use crate::av::AddressTable;
use crate::completion::{Cq, Entry};
use crate::device::Card;
use crate::error::AGAIN;
use crate::memory::{MemoryRegions, UserMemory};
use crate::settings::Settings;
use crate::sync::lock;
use crate::wire::{self, Control, Envelope, MAX_PACKET, Packet};

/// Bytes to lend. They are never freed, so they outlive any operation.
#[derive(Clone, Copy)]
struct Bytes(UserMemory);

impl Bytes {
    fn of(bytes: Vec<u8>) -> Self {
        let bytes = bytes.leak();
        // SAFETY: they are leaked, and the tests reach them only through this value.
        Self(unsafe { UserMemory::new(bytes.as_mut_ptr().cast(), bytes.len()) }.unwrap())
    }

    fn random(len: usize) -> Self {
        let mut bytes = vec![0; len];
        fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
        Self::of(bytes)
    }

    fn get(self) -> Vec<u8> {
        self.0.bytes().to_vec()
    }
}

/// One model, on which all endpoints of a test talk by loopback.
struct Rig {
    device: Device,
    card: Arc<Card>,
    av: Arc<Mutex<AddressTable>>,
    settings: Settings,
}

impl Rig {
    fn new() -> Self {
        let device = cxpmd::open("emu").unwrap();
        device.wait_for_link(cxpmd::Link::TRAINING_TIME).unwrap();
        let card = Arc::new(Card::on(device.clone()).unwrap());
        Self { device, card, av: Arc::default(), settings: Settings::read(|_| None).unwrap() }
    }

    fn node(&self) -> Node {
        let regions = Arc::new(MemoryRegions::new(self.card.rdma.clone()));
        let caps = crate::offer::grant(FI_DIRECTED_RECV, true);
        let mut endpoint = Endpoint::new(&self.card, &regions, &self.settings, caps).unwrap();
        let cq = Rc::new(Cq { limit: 64, ..Cq::default() });
        endpoint.bindings.sinks(u64::MAX).for_each(|sink| sink.cq = Some(Rc::clone(&cq)));
        endpoint.bindings.av = Some(Arc::clone(&self.av));
        endpoint.enable().unwrap();
        Node { address: self.insert(endpoint.target()), endpoint, cq }
    }

    fn insert(&self, target: DcEndpoint) -> u64 {
        lock(&self.av).insert(target).unwrap()
    }

    /// A peer of `node` whose packets the test writes.
    fn impostor(&self, node: &Node) -> Impostor {
        let rdma = &self.card.rdma;
        let mut srq = rdma.create_receive_queue(&Default::default()).unwrap();
        rdma.create_buffers(srq.room(), MAX_PACKET)
            .unwrap()
            .into_iter()
            .for_each(|it| srq.post(it).unwrap());
        let dct = rdma.create_dct(&Default::default(), &srq).unwrap();
        let mut pool = rdma.create_dci_pool(2, &Default::default()).unwrap();
        let handle = rdma.address_handle(&node.endpoint.target(), &Default::default()).unwrap();
        let (peer, card) = (pool.add_peer(&handle), Arc::clone(&self.card));
        Impostor {
            address: self.insert(dct.endpoint()),
            id: dct.endpoint().key,
            pool,
            peer,
            dct,
            srq,
            card,
        }
    }
}

struct Node {
    endpoint: Endpoint,
    cq: Rc<Cq>,
    address: u64,
}

/// A completion's context and errno, which is 0 for a success.
fn outcome(entry: &Entry) -> (usize, i32) {
    (entry.fields.op_context.addr(), entry.failure.as_ref().map_or(0, |it| it.0.errno))
}

impl Node {
    fn send(&mut self, bytes: Bytes, to: u64, tag: u64, context: usize) {
        let (envelope, context) = (Envelope::new(Some(tag), None), without_provenance_mut(context));
        let send = Send { memory: bytes.0, desc: 0, to, envelope, context, flags: FI_COMPLETION };
        retry("room to send", || {
            Some(if self.endpoint.try_send(send) { Ok(()) } else { self.endpoint.send(send) })
                .filter(|it| *it != Err(AGAIN))
        })
        .unwrap();
    }

    fn receive(&mut self, memory: UserMemory, from: u64, tag: u64, context: usize) {
        let receive = Receive::new(memory, 0, without_provenance_mut(context), true, FI_COMPLETION);
        self.endpoint.receive(receive, from, tag, 0).unwrap();
    }

    fn poll(&mut self) -> Option<Entry> {
        self.endpoint.progress();
        self.cq.entries.borrow_mut().pop()
    }

    fn next(&mut self) -> Entry {
        retry("a completion", || self.poll())
    }

    /// The outcomes of its next completions, in the order of their contexts.
    fn outcomes(&mut self, count: usize) -> Vec<(usize, i32)> {
        let mut outcomes: Vec<_> = (0..count).map(|_| outcome(&self.next())).collect();
        outcomes.sort_unstable();
        outcomes
    }
}

struct Impostor {
    address: u64,
    id: u64,
    pool: DciPool,
    peer: PeerId,
    dct: Dct,
    srq: ReceiveQueue,
    card: Arc<Card>,
}

impl Impostor {
    /// Returns once the peer's card has the packet, or has refused it.
    fn send(&mut self, packet: &[u8]) {
        let mut buffer = self.card.rdma.create_buffers(1, packet.len() + 1).unwrap().remove(0);
        buffer.assign(packet).unwrap();
        self.pool.post(self.peer, Request::send(buffer)).unwrap();
        retry("the impostor's completion", || self.pool.poll());
    }

    fn encode(&self, control: Control) -> Vec<u8> {
        control.encode(self.id, &mut [0; _]).to_vec()
    }

    fn eager(&self, tag: u64, payload: &[u8]) -> Vec<u8> {
        [&wire::eager_header(self.id, Envelope::new(Some(tag), None)), payload].concat()
    }

    fn data(&self, id: u64, offset: u64, payload: &[u8]) -> Vec<u8> {
        [&wire::data_header(self.id, id, offset), payload].concat()
    }

    fn hello(&self) -> Vec<u8> {
        self.encode(Control::Hello(self.dct.endpoint().to_bytes()))
    }

    /// The first control packet from `node` for which `find` gives something.
    fn expect<T>(&mut self, node: &mut Node, find: impl Fn(Control) -> Option<T>) -> T {
        retry("a control packet", || {
            node.endpoint.progress();
            let arrival = self.srq.poll()?;
            let found = match wire::parse(&arrival.buffer).unwrap().1 {
                Packet::Control(control) => find(control),
                _ => None,
            };
            self.srq.post(arrival.buffer).unwrap();
            found
        })
    }
}
