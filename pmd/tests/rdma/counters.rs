//! Counters, and the port query.

use cxpmd::PortQuery;
use cxpmd::rdma::{Access, DciConfig, DctConfig, Path, Request};

use crate::rig::*;

const BASIC: [&str; 5] = [
    "rx_write_requests",
    "rx_read_requests",
    "rx_atomic_requests",
    "rx_dct_connect",
    "out_of_buffer",
];

#[test]
fn each_set_counts_its_own_targets_and_the_vport_counts_all() {
    let net = Net::new("");
    let (rdma, inbox) = (&net.b.rdma, net.b.receive_queue());
    let (set, region) =
        (rdma.create_counter_set().unwrap(), rdma.create_region(8, Access::ALL).unwrap());
    let apart = with(|dct: &mut DctConfig| dct.counters = Some(set.clone()));
    let mut initiator = net.a.rdma.create_dci(&DciConfig::default()).unwrap();
    let before = rdma.vport_counters(0).unwrap();
    for (config, writes) in [(&DctConfig::default(), 2), (&apart, 5)] {
        let target = rdma.create_dct(config, &inbox).unwrap();
        let (to, at) = (
            net.a.rdma.address_handle(&target.endpoint(), &Path::default()).unwrap(),
            region.remote(),
        );
        let others = [Request::read(net.a.buffer(&[0]), at), Request::fetch_and_add(at, 1)];
        for request in (0..writes).map(|_| Request::write(&[1], at)).chain(others) {
            initiator.enqueue(&to, request).unwrap();
        }
        initiator.ring_doorbell();
        (0..writes + 2).for_each(|_| net.until(|| initiator.poll()).result.unwrap());
    }
    let basic = |counters: cxpmd::rdma::Counters| BASIC.map(|name| counters.get(name).unwrap());
    assert_eq!(basic(rdma.counters().unwrap()), [2, 1, 1, 1, 0]);
    assert_eq!(basic(set.read().unwrap()), [5, 1, 1, 1, 0]);
    assert_eq!(basic(&rdma.vport_counters(0).unwrap() - &before), [7, 2, 2, 2, 0]);
    let own = net.b.model.stats();
    let served = [own.rx_write_requests, own.rx_read_requests, own.rx_atomic_requests];
    assert_eq!((served, own.rx_dct_connect), ([7, 2, 2], 2));
    assert_eq!(basic(rdma.vport_counters(1).unwrap()), [0; 5]);
    assert_eq!(
        net.b.counter("rx_vport_rdma_unicast_bytes"),
        net.a.counter("tx_vport_rdma_unicast_bytes")
    );
    assert!(net.b.counter("rx_vport_rdma_unicast_packets") >= 11);
    assert_fails(rdma.vport_counters(9), "no vport 9");
    assert_fails(net.a.rdma.create_dct(&apart, &net.a.receive_queue()), "another device's");
}

#[test]
fn the_basic_set_is_always_there_and_the_others_follow_the_capabilities() {
    let has = |profile: &str| {
        let counters = Node::alone(&format!("profile={profile}")).rdma.counters().unwrap();
        assert!(BASIC.iter().all(|name| counters.get(name) == Some(0)));
        ["packet_seq_err", "np_cnp_sent"].map(|name| counters.get(name).is_some())
    };
    assert_eq!(has("cx6dx"), [true, true]);
    assert_eq!(has("vf"), [true, false]);
    assert!(!has("cx4lx")[0]);
    assert_fails(Node::alone("profile=vf").rdma.vport_counters(0), "only the e-switch's owner");
}

#[test]
fn an_owner_can_query_any_vport_and_each_part_is_there_only_if_the_device_gives_it() {
    let given = |port: PortQuery| {
        let ids = [port.vport, port.vport_vhca_id, port.esw_owner_vhca_id].map(|id| id.is_some());
        (
            ids,
            [port.vport_steering_icm_rx, port.vport_steering_icm_tx].map(|icm| icm.is_some()),
            port.reg_c0,
        )
    };
    let owner = Node::alone("").device;
    let [own, vf, uplink] =
        [0, 1, PortQuery::UPLINK].map(|vport| owner.query_vport(vport).unwrap());
    assert_eq!(owner.query_port().unwrap(), own);
    assert_eq!([given(own), given(vf)], [([true; 3], [true; 2], None); 2]);
    assert_eq!(given(uplink), ([true, false, true], [true; 2], None));
    assert_eq!((own.vport_vhca_id, vf.vport), (vf.esw_owner_vhca_id, Some(1)));
    assert!(
        vf.vport_vhca_id != own.vport_vhca_id
            && vf.vport_steering_icm_rx != own.vport_steering_icm_rx
    );
    assert_fails(owner.query_vport(9), "no vport 9");

    assert_eq!(
        given(Node::alone("profile=cx5").device.query_port().unwrap()),
        ([true; 3], [false; 2], None)
    );
    let guest = Node::alone("profile=vf").device;
    assert_eq!(given(guest.query_port().unwrap()), ([false, true, false], [false; 2], None));
    assert_fails(guest.query_vport(0), "does not own the e-switch");
}
