//! Many queue pairs on one completion queue.

use std::collections::HashSet;
use std::iter;

use cxpmd::emu::Lie;
use cxpmd::error::ErrorKind as Kind;
use cxpmd::rdma::{
    Access, AddressHandle, Completion, CompletionQueue, ConnectOptions, DciConfig, Dct, ErrorKind,
    MemberCompletion, MemberId, Path, QueueState, RcConfig, RcQueue, ReceiveQueue, Refusal,
    Refused, Region, Request, Retries, SendConfig,
};
use cxpmd_prm::{Opcode, Status};

use crate::rig::*;

/// A completion queue on `a`, and what its members talk to on `b`.
pub struct Hub<'a> {
    net: &'a Net,
    pub cq: CompletionQueue,
    pub region: Region,
    pub retries: Retries,
    /// By [`MemberId::index`], the far end of each RC member.
    far: Vec<Option<RcQueue>>,
    inbox: ReceiveQueue,
    target: (Dct, AddressHandle),
}

fn send_config(depth: usize) -> SendConfig {
    with(|send: &mut SendConfig| send.depth = depth)
}

fn rc_config(depth: usize) -> RcConfig {
    with(|rc: &mut RcConfig| rc.send = send_config(depth))
}

impl<'a> Hub<'a> {
    pub fn new(net: &'a Net, capacity: usize) -> Self {
        let inbox = net.b.receive_queue();
        let target = net.b.rdma.create_dct(&Default::default(), &inbox).unwrap();
        let handle = net.a.rdma.address_handle(&target.endpoint(), &Path::default()).unwrap();
        Self {
            net,
            cq: net.a.rdma.create_completion_queue(capacity).unwrap(),
            region: net.b.rdma.create_region(1 << 14, Access::ALL).unwrap(),
            retries: Retries::default(),
            far: Vec::new(),
            inbox,
            target: (target, handle),
        }
    }

    pub fn try_add(&mut self, transport: Transport, depth: usize) -> cxpmd::Result<MemberId> {
        let id = match transport {
            Transport::Rc => self.cq.add_rc(&rc_config(depth), None)?,
            Transport::Dc => self.cq.add_dci(&with(|dci: &mut DciConfig| {
                (dci.send, dci.retries) = (send_config(depth), self.retries);
            }))?,
        };
        self.connect(id);
        Ok(id)
    }

    pub fn add(&mut self, transport: Transport, depth: usize) -> MemberId {
        self.try_add(transport, depth).unwrap()
    }

    /// Gives an RC member a new far end.
    pub fn connect(&mut self, id: MemberId) {
        let Ok(mut near) = self.cq.rc(id) else { return };
        let options = with(|to: &mut ConnectOptions| to.retries = self.retries);
        let mut far = self.net.b.rdma.create_rc(&rc_config(1), Some(&self.inbox)).unwrap();
        near.connect(&far.endpoint(), &options).unwrap();
        far.connect(&near.endpoint(), &options).unwrap();
        self.far.resize_with(self.far.len().max(id.index() + 1), || None);
        self.far[id.index()] = Some(far);
    }

    pub fn try_post<'r>(
        &mut self,
        id: MemberId,
        request: Request<'r>,
    ) -> Result<(), Refused<Request<'r>>> {
        match self.cq.rc(id) {
            Ok(mut queue) => queue.post(request),
            Err(_) => self.cq.dci(id).unwrap().post(&self.target.1, request),
        }
    }

    fn post(&mut self, id: MemberId, request: Request<'_>) -> Result<(), Refusal> {
        self.try_post(id, request).map_err(|refused| refused.reason)
    }

    fn write(&self, tag: u64) -> Request<'static> {
        Request::write(b"written", self.region.remote()).tag(tag)
    }

    /// A write that the far end refuses, since its region is gone.
    pub fn denied_write(&self) -> Request<'static> {
        Request::write(b"denied", self.net.b.rdma.create_region(8, Access::ALL).unwrap().remote())
    }

    fn next(&mut self) -> MemberCompletion {
        self.net.until(|| self.cq.poll())
    }

    /// All that completes within 10 ms.
    fn drain(&mut self) -> Vec<(MemberId, Outcome)> {
        self.net.settle();
        iter::from_fn(|| self.cq.poll()).map(|it| (it.member, outcome(&it.completion))).collect()
    }

    fn failures(&mut self) -> Vec<MemberId> {
        iter::from_fn(|| self.cq.take_failure()).map(|(id, _)| id).collect()
    }
}

type Outcome = (u64, Option<ErrorKind>);

fn outcome(completion: &Completion) -> Outcome {
    (completion.tag, completion.result.err().map(|error| error.kind()))
}

fn outcomes(completions: &[Completion]) -> Vec<Outcome> {
    completions.iter().map(outcome).collect()
}

/// Runs a test with members of each transport, and checks that it leaves nothing behind.
fn on_each(options: &str, capacity: usize, test: impl Fn(&Net, &mut Hub, Transport)) {
    for transport in TRANSPORTS {
        println!("{transport:?}");
        let net = Net::new(options);
        test(&net, &mut Hub::new(&net, capacity), transport);
        net.close();
    }
}

#[test]
fn a_thousand_queue_pairs_echo_over_a_lossy_wire() {
    const CLIENTS: usize = 1000;
    const ROUNDS: u8 = 3;
    let net = Net::new("max_qp=2048,loss=0.01,reorder=0.01,dup=0.01,timing=irregular,seed=7");
    let [(mut clients, mut replies), (mut server, mut requests)] = [&net.a, &net.b].map(|node| {
        let mut inbox = node.receive_queue();
        // Fewer than there are clients, so that some find the receiver not ready.
        let buffers = node.rdma.create_buffers(500, 64).unwrap();
        buffers.into_iter().for_each(|buffer| inbox.post(buffer).unwrap());
        (node.rdma.create_completion_queue(4 * CLIENTS).unwrap(), inbox)
    });
    let options = with(|to: &mut ConnectOptions| to.retries.timeout = 10);
    let message = |id: MemberId, round: u8| format!("{} {round}", id.index()).into_bytes();
    for index in 0..CLIENTS {
        let near = clients.add_rc(&rc_config(4), Some(&replies)).unwrap();
        let far = server.add_rc(&rc_config(4), Some(&requests)).unwrap();
        assert_eq!((near.index(), far.index()), (index, index));
        let (mut client, mut served) = (clients.rc(near).unwrap(), server.rc(far).unwrap());
        client.connect(&served.endpoint(), &options).unwrap();
        served.connect(&client.endpoint(), &options).unwrap();
    }
    for id in clients.members().collect::<Vec<_>>() {
        clients.rc(id).unwrap().post(Request::send(&message(id, 0)[..])).unwrap();
    }
    let (mut rounds, mut completed) = ([0; CLIENTS], [[0; CLIENTS]; 2]);
    net.until(|| {
        while let Some(request) = requests.poll() {
            let id = server.member_of(request.receiver).unwrap();
            let reply = Request::send(&request.buffer[..]).tag(rounds[id.index()].into());
            server.rc(id).unwrap().post(reply).unwrap();
            requests.post(request.buffer).unwrap();
        }
        while let Some(reply) = replies.poll() {
            let id = clients.member_of(reply.receiver).unwrap();
            let round = &mut rounds[id.index()];
            assert_eq!(*reply.buffer, message(id, *round));
            *round += 1;
            if *round < ROUNDS {
                let next = message(id, *round);
                clients
                    .rc(id)
                    .unwrap()
                    .post(Request::send(&next[..]).tag((*round).into()))
                    .unwrap();
            }
            replies.post(reply.buffer).unwrap();
        }
        for (cq, completed) in [&mut clients, &mut server].into_iter().zip(&mut completed) {
            while let Some(done) = cq.poll() {
                let count = &mut completed[done.member.index()];
                assert_eq!(outcome(&done.completion), (*count, None));
                *count += 1;
            }
        }
        (rounds == [ROUNDS; CLIENTS] && completed == [[u64::from(ROUNDS); CLIENTS]; 2])
            .then_some(())
    });
    assert!(clients.take_failure().is_none() && server.take_failure().is_none());
    assert!(net.a.counter("packet_seq_err") + net.a.counter("local_ack_timeout_err") > 0);
    drop((clients, replies, server, requests));
    net.close();
}

#[test]
fn a_member_needs_no_cq_and_no_mkey_and_less_memory() {
    let node = Node::alone("");
    let (mut cq, config) = (node.rdma.create_completion_queue(64).unwrap(), rc_config(8));
    let empty = cq.memory_len();
    node.model.record_commands(true);
    let ids: Vec<_> = (0..8).map(|_| cq.add_rc(&config, None).unwrap()).collect();
    cq.remove(ids[3]).unwrap();
    cq.add_rc(&config, None).unwrap();
    let commands = node.model.take_commands();
    let count =
        |opcode: Opcode| commands.iter().filter(|command| command.opcode() == opcode.0).count();
    assert_eq!([Opcode::CREATE_QP, Opcode::CREATE_CQ, Opcode::CREATE_MKEY].map(count), [9, 0, 0]);
    let (shared, alone) = ((cq.memory_len() - empty) / 8, node.rdma.create_rc(&config, None));
    let alone = alone.unwrap().memory_len();
    assert!((4096..alone - 4000).contains(&shared), "{shared} and {alone}");
}

#[test]
fn a_queue_pair_that_could_overflow_it_is_refused_until_another_is_removed() {
    on_each("", 24, |net, hub, transport| {
        assert_eq!(hub.cq.capacity(), 32);
        let first = hub.add(transport, 9);
        hub.add(transport, 8);
        let error = hub.try_add(transport, 9).unwrap_err();
        assert_eq!(error.kind(), Kind::NoSpace);
        assert_fails::<()>(Err(error), "depth 16 could overflow the completion queue, which has 8");
        assert_fails(hub.try_add(transport, usize::MAX), "could overflow");
        assert_fails(hub.try_add(transport, 0), "depth");
        assert_eq!((hub.cq.room(), hub.cq.members().count()), (8, 2));
        hub.cq.remove(first).unwrap();
        hub.add(transport, 16);
        for capacity in [0, net.a.rdma.limits().max_cq_capacity + 1] {
            assert_fails(net.a.rdma.create_completion_queue(capacity), "capacity");
        }
    });
}

#[test]
fn a_full_cq_that_is_never_polled_survives_any_number_of_removals_and_resets() {
    on_each("timing=irregular", 16, |net, hub, transport| {
        let fill = |hub: &mut Hub, id, depth| {
            (0..depth).for_each(|tag| hub.post(id, hub.write(tag)).unwrap());
            assert_eq!(hub.post(id, hub.write(depth)), Err(Refusal::Full));
        };
        let succeeded = |depth| (0..depth).map(|tag| (tag, None)).collect::<Vec<_>>();
        // Their CQEs lie before and after those that are taken out, and are moved round the ring.
        let [before, mut changing, after] = [4, 8, 4].map(|depth| hub.add(transport, depth));
        for (id, depth) in [(before, 4), (changing, 8), (after, 4)] {
            fill(hub, id, depth);
            net.settle();
        }
        for round in 0..9 {
            if round % 2 == 0 {
                assert_eq!(outcomes(&hub.cq.remove(changing).unwrap()), succeeded(8));
                changing = hub.add(transport, 8);
            } else {
                assert_eq!(outcomes(&hub.cq.reset(changing).unwrap()), succeeded(8));
                hub.connect(changing);
            }
            fill(hub, changing, 8);
            net.settle();
        }
        let expected = [(before, 4), (after, 4), (changing, 8)]
            .map(|(id, depth)| succeeded(depth).into_iter().map(move |it| (id, it)));
        assert_eq!(hub.drain(), expected.into_iter().flatten().collect::<Vec<_>>());
    });
}

#[test]
fn an_old_cqe_completes_no_request_of_a_successor_and_every_buffer_comes_back() {
    for is_removed in [true, false] {
        on_each("", 8, |net, hub, transport| {
            let old = hub.add(transport, 4);
            let read = |hub: &Hub, tag| {
                Request::read(net.a.buffer(&[tag as u8; 100]), hub.region.remote()).tag(tag)
            };
            hub.post(old, read(hub, 1)).unwrap();
            net.settle();
            hub.post(old, read(hub, 2)).unwrap();
            let left = if is_removed { hub.cq.remove(old) } else { hub.cq.reset(old) }.unwrap();
            assert_eq!(outcomes(&left), [(1, None), (2, Some(ErrorKind::Flushed))]);
            let first_bytes: Vec<_> =
                left.iter().map(|it| it.buffer.as_ref().unwrap()[0]).collect();
            assert_eq!(first_bytes, [0, 2]);

            // It has the same QP number, and its first WQE the same counter.
            let new = if is_removed { hub.add(transport, 4) } else { old };
            if !is_removed {
                hub.connect(new);
            }
            hub.post(new, read(hub, 3)).unwrap();
            assert!(hub.cq.poll().is_none());
            assert_eq!((hub.drain(), hub.failures()), (vec![(new, (3, None))], vec![]));
        });
    }
}

#[test]
fn an_id_names_one_member_of_one_cq() {
    let node = Node::alone("");
    let other_node = Node::alone("");
    let [mut cq, mut other] =
        [&node, &other_node].map(|node| node.rdma.create_completion_queue(8).unwrap());
    let foreign = other.add_rc(&rc_config(1), None).unwrap();
    let removed = cq.add_rc(&rc_config(1), None).unwrap();
    assert_eq!(cq.rc(foreign).unwrap_err(), Refusal::NoSuchMember);
    let receiver = cq.rc(removed).unwrap().id();
    assert_eq!(cq.member_of(receiver), Some(removed));
    cq.remove(removed).unwrap();
    // Some of them take the removed one's place in the table.
    for _ in 0..8 {
        let successor = cq.add_rc(&rc_config(1), None).unwrap();
        assert_eq!((successor.index(), cq.member_of(receiver)), (removed.index(), None));
        assert_eq!(cq.rc(removed).unwrap_err(), Refusal::NoSuchMember);
        assert_eq!(cq.dci(successor).unwrap_err(), Refusal::WrongTransport);
        assert_eq!(cq.reset(removed).unwrap_err().kind(), Kind::NotFound);
        assert_eq!(cq.remove(removed).unwrap_err().kind(), Kind::NotFound);
        cq.remove(successor).unwrap();
    }
    let foreign_inbox = other_node.receive_queue();
    assert_fails(cq.add_rc(&rc_config(1), Some(&foreign_inbox)), "another device's");
    assert_eq!(cq.room(), 8);
}

#[test]
fn unsignalled_requests_of_interleaved_members_free_their_slots() {
    on_each("timing=irregular", 16, |net, hub, transport| {
        let ids = [8, 8].map(|depth| hub.add(transport, depth));
        for tag in 0..100 {
            for id in ids {
                net.until(|| {
                    assert!(hub.cq.poll().is_none());
                    hub.post(id, hub.write(tag).unsignalled()).ok()
                });
            }
        }
        assert_eq!(hub.drain(), []);
        // One CQE stands for both, and the first has a buffer to return.
        let with_buffer = Request::write(net.a.buffer(b"x"), hub.region.remote());
        hub.post(ids[1], with_buffer.tag(100).unsignalled()).unwrap();
        hub.post(ids[1], hub.write(101)).unwrap();
        assert_eq!(hub.drain(), [(ids[1], (100, None)), (ids[1], (101, None))]);
    });
}

#[test]
fn each_member_gets_its_own_atomic_results_even_when_their_memory_is_fragmented() {
    on_each("", 8, |net, hub, transport| {
        let ids = [2; 4].map(|depth| hub.add(transport, depth));
        [ids[0], ids[2]].into_iter().for_each(|id| drop(hub.cq.remove(id).unwrap()));
        let members = [(ids[1], 2), (ids[3], 2), (hub.add(transport, 4), 4)];
        for (tag, id) in (0..).zip(members.iter().flat_map(|&(id, depth)| vec![id; depth])) {
            hub.region.store(8 * tag as usize, 100 + tag).unwrap();
            hub.post(id, Request::fetch_and_add(hub.region.remote().at(8 * tag), 1).tag(tag))
                .unwrap();
        }
        net.settle();
        for _ in 0..8 {
            let done = hub.next().completion;
            assert_eq!(done.previous, Some(100 + done.tag));
        }
    });
}

#[test]
fn a_failed_member_is_reported_once_and_disturbs_no_other() {
    on_each("", 16, |_, hub, transport| {
        let [good, bad] = [4, 4].map(|depth| hub.add(transport, depth));
        for _ in 0..2 {
            hub.post(bad, hub.denied_write().tag(1)).unwrap();
            hub.post(bad, hub.write(2).unsignalled()).unwrap();
            hub.post(good, hub.write(3)).unwrap();
            let mut done = hub.drain();
            done.sort_by_key(|it| it.1.0);
            let errors = [(1, Some(ErrorKind::RemoteAccess)), (2, Some(ErrorKind::Flushed))];
            assert_eq!(done, [(bad, errors[0]), (bad, errors[1]), (good, (3, None))]);
            assert_eq!(hub.post(bad, hub.write(4)), Err(Refusal::Failed));
            let (id, error) = hub.cq.take_failure().unwrap();
            assert_eq!((id, error.kind(), hub.failures()), (bad, Kind::PermissionDenied, vec![]));
            hub.cq.check().unwrap();

            assert!(hub.cq.reset(bad).unwrap().is_empty());
            hub.connect(bad);
            hub.post(bad, hub.write(5)).unwrap();
            assert_eq!((hub.drain(), hub.failures()), (vec![(bad, (5, None))], vec![]));
        }
        // A failure that a reset has mended is not reported afterwards.
        hub.post(bad, hub.denied_write()).unwrap();
        assert_eq!(hub.drain().len(), 1);
        hub.cq.reset(bad).unwrap();
        assert_eq!(hub.failures(), []);
    });
}

#[test]
fn a_member_that_its_peer_stops_is_reported_without_a_completion() {
    let net = Net::new("");
    let (mut cq, mut inbox) =
        (net.b.rdma.create_completion_queue(8).unwrap(), net.b.receive_queue());
    let closed = net.b.rdma.create_region(8, Access::NONE).unwrap();
    inbox.post(net.b.buffer(&[0; 8])).unwrap();
    let ids = [(); 3].map(|()| cq.add_rc(&rc_config(2), Some(&inbox)).unwrap());
    let mut clients = ids.map(|id| {
        let (mut client, mut served) =
            (net.a.rdma.create_rc(&rc_config(2), None).unwrap(), cq.rc(id).unwrap());
        client.connect(&served.endpoint(), &Default::default()).unwrap();
        served.connect(&client.endpoint(), &Default::default()).unwrap();
        client
    });
    let faults = [
        (Request::write(b"x", closed.remote()), "the peer named memory that it may not use"),
        (Request::send(b"longer than the buffer"), "has stopped"),
    ];
    for (at, (request, why)) in faults.into_iter().enumerate() {
        clients[at].post(request).unwrap();
        net.settle();
        let (id, error) = cxpmd_testkit::wait::retry("a failure", || cq.take_failure());
        assert_eq!((id, error.kind()), (ids[at], Kind::QueueFailed));
        assert_fails::<()>(Err(error), why);
        let mut served = cq.rc(id).unwrap();
        assert!(served.check().is_err() && served.state().unwrap() == QueueState::Failed);
        assert_eq!(served.post(Request::send(b"x")).unwrap_err().reason, Refusal::Failed);
    }
    assert!(cq.poll().is_none() && cq.take_failure().is_none());
    let mut healthy = cq.rc(ids[2]).unwrap();
    healthy.set_min_rnr_timer(3).unwrap();
    assert_eq!(healthy.min_rnr_timer().unwrap(), 3);
    // Its reset passes through ERR, which is no failure.
    cq.reset(ids[2]).unwrap();
    assert!(cq.take_failure().is_none());
}

#[test]
fn a_members_stream_fails_and_is_reset_alone() {
    let net = Net::new("");
    let mut hub = Hub::new(&net, 128);
    let config = with(|dci: &mut DciConfig| (dci.streams, dci.errored_streams) = (2, 2));
    let (id, to) = (hub.cq.add_dci(&config).unwrap(), hub.target.1);
    let requests = [(1, hub.denied_write().tag(1)), (0, hub.write(2))];
    let mut dci = hub.cq.dci(id).unwrap();
    requests.into_iter().for_each(|(stream, it)| dci.enqueue_on(stream, &to, it).unwrap());
    dci.ring_doorbell();
    assert_eq!(hub.drain(), [(id, (1, Some(ErrorKind::RemoteAccess))), (id, (2, None))]);
    assert_eq!(hub.failures(), []);
    let (write, mut dci) = (hub.write(3), hub.cq.dci(id).unwrap());
    assert_eq!(dci.failed_streams().collect::<Vec<_>>(), [1]);
    dci.reset_stream(1).unwrap();
    dci.enqueue_on(1, &to, write).unwrap();
    dci.ring_doorbell();
    assert_eq!(hub.drain(), [(id, (3, None))]);
}

#[test]
fn a_member_that_cannot_be_stopped_keeps_its_buffers_and_its_entries() {
    for transport in TRANSPORTS {
        let net = Net::new("");
        let mut hub = Hub::new(&net, 4);
        let id = hub.add(transport, 4);
        for tag in 0..2 {
            let read = Request::read(net.a.buffer(&[1; 100]), hub.region.remote());
            hub.post(id, read.tag(tag)).unwrap();
        }
        net.a.model.fail_command(Opcode::TO_RST_QP, Status::INT_ERR);
        assert!(hub.cq.remove(id).is_err());
        assert_eq!((hub.cq.room(), hub.post(id, hub.write(2))), (0, Err(Refusal::Failed)));
        assert_eq!(*hub.next().completion.buffer.unwrap(), [0; 100]);
        net.settle();
        assert_eq!(outcomes(&hub.cq.remove(id).unwrap()), [(1, None)]);
        assert_eq!(hub.cq.room(), 4);
    }
}

/// The outcomes of requests on a queue with a CQ of its own: `before` unsignalled writes, a denied
/// one whose CQE is garbled, and `after` writes more.
fn garbled_on_own_cq(seed: u64, before: u64, after: u64) -> Vec<Outcome> {
    let net = Net::new("");
    let (hub, mut link) = (Hub::new(&net, 1), net.link(Transport::Rc));
    (0..before).for_each(|tag| link.enqueue(hub.write(tag).unsignalled()).unwrap());
    link.enqueue(hub.denied_write().tag(before)).unwrap();
    for (chance, more) in [(1.0, 0), (0.0, after)] {
        (1..=more).for_each(|at| link.enqueue(hub.write(before + at)).unwrap());
        net.a.model.lie(Lie::Completions, chance, seed);
        link.ring_doorbell();
        net.settle();
    }
    iter::from_fn(|| link.poll()).map(|done| outcome(&done)).collect()
}

#[test]
fn after_a_garbled_cqe_a_flush_implies_no_success_on_a_queues_own_cq_either() {
    let garbled = Some(ErrorKind::Garbled);
    let mut runs = (0..30).map(|seed| garbled_on_own_cq(seed, 1, 1));
    let done = runs.find(|done| done[0] == (0, garbled)).unwrap();
    assert_eq!(done, [(0, garbled), (1, garbled), (2, Some(ErrorKind::Flushed))]);
}

#[test]
fn a_garbled_cqe_gives_no_false_success_and_no_buffer_early() {
    let (mut stopped, mut spared) = (0, 0);
    for seed in 0..150 {
        let net = Net::new("");
        let mut hub = Hub::new(&net, 16);
        let transport = TRANSPORTS[seed as usize % 2];
        let [victim, bystander] = [4, 4].map(|depth| hub.add(transport, depth));
        // The card never hears of this one, although its WQE has the counter of the garbled CQE.
        let unrung = Request::read(net.a.buffer(&[1; 100]), hub.region.remote()).tag(9);
        match transport {
            Transport::Rc => hub.cq.rc(bystander).unwrap().enqueue(unrung).unwrap(),
            Transport::Dc => hub.cq.dci(bystander).unwrap().enqueue(&hub.target.1, unrung).unwrap(),
        }
        net.a.model.lie(Lie::Completions, 1.0, seed);
        hub.post(victim, hub.denied_write().tag(1)).unwrap();
        net.settle();
        net.a.model.lie(Lie::Completions, 0.0, seed);
        // Its flush would imply that the denied write had succeeded.
        hub.post(victim, hub.write(2)).unwrap();
        net.settle();
        let done = if seed % 3 == 0 { Vec::new() } else { hub.drain() };
        assert!(done.iter().all(|it| it.0 == victim), "seed {seed}");
        let mut seen: Vec<_> = done.into_iter().map(|it| it.1).collect();
        seen.extend(outcomes(&hub.cq.remove(victim).unwrap()));
        assert!(matches!(seen[..], [(1, _), (2, Some(_))]), "seed {seed}: {seen:?}");
        // No driver can see through a lie that turns the error into a well-formed success.
        assert!(seen[0].1.is_some() || garbled_on_own_cq(seed, 0, 0) == [(0, None)], "seed {seed}");
        stopped += usize::from(seen[0].1 == Some(ErrorKind::Garbled));
        spared += usize::from(seen[0].1 == Some(ErrorKind::Garbled) && hub.failures().is_empty());
        let left = hub.cq.remove(bystander).unwrap();
        assert!(left[0].buffer.is_some() && outcomes(&left) == [(9, Some(ErrorKind::Flushed))]);
        assert_eq!(hub.drain(), []);
    }
    assert!(spared > stopped / 2 && stopped > spared, "{spared} of {stopped}");
}

#[test]
fn dropping_it_keeps_the_buffers_of_a_member_that_cannot_be_destroyed() {
    let net = Net::new("");
    let mut hub = Hub::new(&net, 4);
    let (id, buffer) = (hub.add(Transport::Dc, 4), net.a.buffer(&[0; 1000]));
    let address = buffer.as_ptr();
    hub.post(id, Request::read(buffer, hub.region.remote())).unwrap();
    net.a.model.fail_command(Opcode::DESTROY_QP, Status::INT_ERR);
    drop(hub.cq);
    let successors: Vec<_> = (0..4).map(|_| net.a.buffer(&[1; 1000])).collect();
    net.settle();
    let addresses: HashSet<_> = successors.iter().map(|it| it.as_ptr()).collect();
    assert!(!addresses.contains(&address) && successors.iter().all(|it| **it == [1; 1000]));
    assert_eq!(net.a.model.stats().dma_faults, 0);
}
