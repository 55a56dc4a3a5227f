//! The streams of a DC initiator.

use cxpmd::rdma::{
    Access, AddressHandle, Dci, DciConfig, Dct, DctConfig, ErrorKind, Path, QueueState, Refusal,
    Region, Request,
};

use crate::rig::*;

fn streams(streams: usize, errored: usize) -> DciConfig {
    with(|dci: &mut DciConfig| (dci.streams, dci.errored_streams) = (streams, errored))
}

struct Bench {
    initiator: Dci,
    to: AddressHandle,
    open: Region,
    closed: Region,
    _target: Dct,
    net: Net,
}

impl Bench {
    fn new(options: &str, config: &DciConfig) -> Self {
        let net = Net::new(options);
        let target = net.b.rdma.create_dct(&DctConfig::default(), &net.b.receive_queue()).unwrap();
        Self {
            initiator: net.a.rdma.create_dci(config).unwrap(),
            to: net.a.rdma.address_handle(&target.endpoint(), &Path::default()).unwrap(),
            open: net.b.rdma.create_region(8, Access::WRITE).unwrap(),
            closed: net.b.rdma.create_region(8, Access::NONE).unwrap(),
            _target: target,
            net,
        }
    }

    fn enqueue(&mut self, stream: u16, is_allowed: bool) -> Result<(), Refusal> {
        let at = if is_allowed { self.open.remote() } else { self.closed.remote() };
        let request = Request::write(&[1], at.at(stream.into()));
        self.initiator.enqueue_on(stream, &self.to, request).map_err(|refused| refused.reason)
    }

    /// Writes on each stream, where it is allowed or not, and gives the errors.
    fn run(&mut self, writes: &[(u16, bool)]) -> Vec<Option<ErrorKind>> {
        writes.iter().for_each(|&(stream, is_allowed)| self.enqueue(stream, is_allowed).unwrap());
        self.initiator.ring_doorbell();
        let outcome = |&(stream, _): &(u16, bool)| {
            let completion = self.net.until(|| self.initiator.poll());
            assert_eq!(completion.stream, stream);
            completion.result.err().map(|error| error.kind())
        };
        writes.iter().map(outcome).collect()
    }
}

const DENIED: Option<ErrorKind> = Some(ErrorKind::RemoteAccess);
const FLUSHED: Option<ErrorKind> = Some(ErrorKind::Flushed);

#[test]
fn counts_are_held_to_the_capabilities() {
    let node = Node::alone("");
    let (rdma, limits) = (&node.rdma, node.rdma.limits());
    let most = rdma.create_dci(&streams(limits.max_streams, limits.max_errored_streams)).unwrap();
    assert!(most.streams() > 1 && most.isolates_streams());
    assert_fails(rdma.create_dci(&streams(limits.max_streams * 2, 1)), "streams were asked for");
    assert_fails(rdma.create_dci(&streams(2, limits.max_errored_streams * 2)), "errored_streams");
    assert_fails(rdma.create_dci(&streams(3, 1)), "power of two, not 3");
    assert_fails(rdma.create_dci(&streams(0, 1)), "power of two, not 0");
    assert_fails(
        Node::alone("profile=cx5").rdma.create_dci(&streams(2, 1)),
        "the firmware offers 1",
    );
}

#[test]
fn a_failed_stream_flushes_only_itself_and_works_again_once_reset() {
    let mut bench = Bench::new("", &streams(4, 2));
    for _ in 0..2 {
        let seen = bench.run(&[(0, true), (1, false), (2, true), (1, true), (3, true)]);
        assert_eq!(seen, [None, DENIED, None, FLUSHED, None]);
        assert_eq!(bench.initiator.failed_streams().collect::<Vec<_>>(), [1]);
        assert_eq!(bench.enqueue(1, true), Err(Refusal::StreamFailed));
        assert_eq!(bench.initiator.state().unwrap(), QueueState::Ready);
        bench.initiator.check().unwrap();
        bench.initiator.reset_stream(1).unwrap();
    }
    assert_eq!(contents(&bench.open)[..4], [1, 0, 1, 1]);
    assert_eq!(bench.run(&[(1, true)]), [None]);
    assert_eq!(bench.enqueue(4, true), Err(Refusal::NoSuchStream));
    assert_fails(bench.initiator.reset_stream(4), "from 0 to 3");
    assert_fails(bench.initiator.reset_stream(1), "no error on stream 1");
}

#[test]
fn a_stream_is_not_reset_under_its_own_requests() {
    let mut bench = Bench::new("", &streams(2, 2));
    [false, true].into_iter().for_each(|is_allowed| bench.enqueue(1, is_allowed).unwrap());
    bench.initiator.ring_doorbell();
    bench.net.until(|| bench.initiator.poll()).result.unwrap_err();
    assert_fails(bench.initiator.reset_stream(1), "poll them first");
}

#[test]
fn one_errored_stream_too_many_stops_the_initiator_until_it_is_reset() {
    let mut bench = Bench::new("", &streams(4, 2));
    assert_eq!(bench.run(&[(0, false)]), [DENIED]);
    assert_eq!(bench.run(&[(1, false)]), [DENIED]);
    assert_eq!(bench.enqueue(2, true), Err(Refusal::Failed));
    assert_eq!(bench.initiator.state().unwrap(), QueueState::Failed);
    assert_fails(bench.initiator.reset_stream(0), "stopped as a whole");
    bench.initiator.reset().unwrap();
    assert_eq!(bench.run(&[(0, true), (1, true)]), [None, None]);
}

#[test]
fn no_isolation_is_promised_where_the_firmware_tolerates_no_errored_stream() {
    let mut bench = Bench::new("profile=cx6dx-no-stream-isolation", &streams(4, 1));
    assert_fails(bench.net.a.rdma.create_dci(&streams(4, 2)), "the firmware offers 1");
    assert!(!bench.initiator.isolates_streams());
    assert_eq!(bench.run(&[(1, false), (2, true)]), [DENIED, FLUSHED]);
    assert_eq!(bench.enqueue(3, true), Err(Refusal::Failed));
    assert_fails(bench.initiator.reset_stream(1), "does not isolate");
}
