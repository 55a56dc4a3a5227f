//! Reads between a ConnectX-7, which may have 64 outstanding, and a card that serves 16.

use cxpmd::emu::{Pace, wire};
use cxpmd::rdma::{
    Access, DcEndpoint, DciConfig, Dct, ErrorKind, Path, ReceiveQueue, Region, Request,
};

use crate::rig::*;

const READS: usize = 128;
/// Two packets, so that requests come faster than they are answered.
const LEN: usize = 2048;

fn cabled(near: &str, far: &str) -> Net {
    Net::on_wires([near, far], wire::pair(), Pace::Stepped)
}

struct Table {
    near: Region,
    far: Region,
}

impl Table {
    fn new(net: &Net) -> Self {
        let [near, far] =
            [&net.a, &net.b].map(|it| it.rdma.create_region(READS * LEN, Access::READ).unwrap());
        far.write(0, &pattern(1, READS * LEN)).unwrap();
        Self { near, far }
    }

    fn read(&self, row: usize) -> Request<'static> {
        let from = self.far.remote().at((row * LEN) as u64);
        Request::read(self.near.span(row * LEN, LEN).unwrap(), from)
    }

    #[track_caller]
    fn assert_copied(&self) {
        assert!(contents(&self.near) == contents(&self.far));
    }
}

fn target(node: &Node) -> (Dct, ReceiveQueue) {
    let inbox = node.receive_queue();
    (node.rdma.create_dct(&Default::default(), &inbox).unwrap(), inbox)
}

/// Reads the whole table on one DCI, or gives the first error.
fn read_on_streams(net: &Net, target: &DcEndpoint, streams: usize) -> Result<(), ErrorKind> {
    let (table, rdma) = (Table::new(net), &net.a.rdma);
    let to = rdma.address_handle(target, &Path::default()).unwrap();
    let mut dci = rdma.create_dci(&with(|it: &mut DciConfig| it.streams = streams)).unwrap();
    (0..READS)
        .for_each(|row| dci.enqueue_on((row % streams) as u16, &to, table.read(row)).unwrap());
    dci.ring_doorbell();
    (0..READS).try_for_each(|_| net.until(|| dci.poll()).result).map_err(|error| error.kind())?;
    table.assert_copied();
    Ok(())
}

#[test]
fn either_card_reads_from_the_other_on_both_transports() {
    for (near, far) in [("profile=cx7", "profile=cx6dx"), ("profile=cx6dx", "profile=cx7")] {
        let net = cabled(near, far);
        for transport in TRANSPORTS {
            let (table, mut link) = (Table::new(&net), net.link(transport));
            (0..READS).for_each(|row| link.enqueue(table.read(row)).unwrap());
            link.ring_doorbell();
            for _ in 0..READS {
                assert_eq!(net.until(|| link.poll()).result, Ok(()), "{transport:?} from {near}");
            }
            table.assert_copied();
        }
        net.close();
    }
}

#[test]
fn streams_keep_to_the_older_cards_limit() {
    let net = cabled("profile=cx7", "profile=cx6dx");
    assert_eq!(read_on_streams(&net, &target(&net.b).0.endpoint(), 2), Ok(()));
}

#[test]
fn a_pool_keeps_to_the_older_cards_limit_even_after_a_reset() {
    let net = cabled("profile=cx7", "profile=cx6dx");
    let ((target, _inbox), rdma) = (target(&net.b), &net.a.rdma);
    let mut pool = rdma.create_dci_pool(1, &DciConfig::default()).unwrap();
    let peer = pool.add_peer(&rdma.address_handle(&target.endpoint(), &Path::default()).unwrap());
    for _ in 0..2 {
        let table = Table::new(&net);
        (0..READS).for_each(|row| pool.enqueue(peer, table.read(row)).unwrap());
        pool.ring_doorbell();
        (0..READS).for_each(|_| net.until(|| pool.poll()).completion.result.unwrap());
        table.assert_copied();
        pool.post(peer, Request::write(b"denied", table.far.remote())).unwrap();
        net.until(|| pool.poll()).completion.result.unwrap_err();
    }
}

#[test]
fn a_target_offers_more_than_16_only_when_asked_and_able() {
    for (options, offered) in [
        ("profile=cx7", 16),
        ("profile=cx7,dc_max_reads=4", 16),
        ("profile=cx7,dc_max_reads=32", 32),
        ("profile=cx7,dc_max_reads=128", 64),
        ("profile=cx6dx,dc_max_reads=64", 16),
    ] {
        assert_eq!(target(&Node::alone(options)).0.endpoint().max_reads, offered, "{options}");
    }
}

#[test]
fn initiators_that_send_64_are_refused_a_target_that_would_fail_them() {
    let deep = "profile=cx7,dc_max_reads=64";
    let net = cabled(deep, deep);
    assert_eq!(read_on_streams(&net, &target(&net.b).0.endpoint(), 1), Ok(()));

    let net = cabled(deep, "profile=cx6dx");
    let (target, _inbox) = target(&net.b);
    let mut endpoint = target.endpoint();
    assert_fails(net.a.rdma.address_handle(&endpoint, &Path::default()), "dc_max_reads=16 here");
    endpoint.max_reads = 64;
    assert_eq!(read_on_streams(&net, &endpoint, 1), Err(ErrorKind::RemoteInvalidRequest));
}
