//! Which memory keys get PCIe relaxed ordering.

use std::sync::Arc;

use cxpmd::rdma::{Access, Request};
use cxpmd_prm::{Opcode, create_mkey_in, mkc};
use cxpmd_testkit::driver::rig;

use crate::rig::*;

/// For reads and for writes.
type Relaxed = [bool; 2];
const STRICT: Relaxed = [false; 2];
const RELAXED: Relaxed = [true; 2];

/// The ordering of the keys that `make` creates, which must be alike.
#[track_caller]
fn keys_of<T>(node: &Node, make: impl FnOnce() -> cxpmd::Result<T>) -> Relaxed {
    node.model.record_commands(true);
    node.model.take_commands();
    make().unwrap();
    let bits = [mkc::RELAXED_ORDERING_READ, mkc::RELAXED_ORDERING_WRITE]
        .map(|bit| create_mkey_in::MEMORY_KEY_MKEY_ENTRY.field(bit));
    let commands = node.model.take_commands().into_iter();
    let creations = commands.filter(|it| it.opcode() == Opcode::CREATE_MKEY.0);
    let mut keys: Vec<_> = creations.map(|it| bits.map(|bit| bit.is_set(&it.input))).collect();
    keys.dedup();
    assert_eq!(keys.len(), 1, "{keys:?}");
    keys[0]
}

/// Checks each kind of memory that takes an `Access`.
fn assert_regions(node: &Node, access: Access, expected: Relaxed) {
    let rdma = &node.rdma;
    let file = tempfile::tempfile().unwrap();
    file.set_len(4096).unwrap();
    let mut own = rdma.register(vec![0; 4096]).unwrap();
    assert_eq!(keys_of(node, || rdma.create_region(64, access)), expected);
    assert_eq!(keys_of(node, || rdma.create_region(1 << 20, access)), expected);
    assert_eq!(keys_of(node, || rdma.register_file(&file, access)), expected);
    assert_eq!(keys_of(node, || own.region(0, 64, access)), expected);
    let bytes = Arc::<[u8]>::from([0; 64]);
    assert_eq!(keys_of(node, || Ok(rdma.register_read_only(bytes, access)?)), expected);
    assert_eq!(rdma.create_region(64, access).unwrap().is_relaxed(), expected == RELAXED);
}

/// Checks each kind of key that takes none: of buffers, of atomic results and of windows.
fn assert_others(node: &Node, expected: Relaxed) {
    let rdma = &node.rdma;
    assert_eq!(keys_of(node, || rdma.create_buffers(2, 64)), expected);
    assert_eq!(keys_of(node, || Ok(rdma.register(vec![0; 64])?)), expected);
    assert_eq!(keys_of(node, || rdma.create_rc(&Default::default(), None)), expected);
    assert_eq!(keys_of(node, || rdma.create_dci_pool(2, &Default::default())), expected);
    assert_eq!(keys_of(node, || rdma.create_window_pool(2)), expected);
}

#[test]
fn a_pool_has_relaxed_reads_by_either_capability() {
    for (profile, expected) in [("cx6dx", RELAXED), ("cx7", RELAXED), ("cx4lx", STRICT)] {
        let node = Node::alone(&format!("profile={profile}"));
        let pool = rig::pool(&node.device, 64, 256);
        assert_eq!(
            keys_of(&node, || node.rdma.create_packet_adapter(&pool, 1)),
            expected,
            "{profile}"
        );
    }
}

#[test]
fn only_the_regions_that_ask_are_relaxed_and_only_if_the_card_can() {
    for (profile, asked) in [("cx6dx", RELAXED), ("cx7", RELAXED), ("cx4lx", STRICT)] {
        let node = Node::alone(&format!("profile={profile}"));
        let limits = node.rdma.limits();
        assert_eq!((limits.relaxed_ordering, limits.requires_relaxed_ordering), (asked[1], false));
        assert_regions(&node, Access::READ, STRICT);
        assert_regions(&node, Access::READ | Access::RELAXED_ORDERING, asked);
        node.close();
    }
    assert_others(&Node::alone("profile=cx7"), STRICT);
}

#[test]
fn every_key_is_relaxed_if_the_owner_or_the_firmware_says_so() {
    for (options, is_required) in
        [("relaxed_ordering=on", false), ("profile=cx7-relaxed-only", true)]
    {
        let node = Node::alone(options);
        assert_eq!(node.rdma.limits().requires_relaxed_ordering, is_required);
        assert_regions(&node, Access::READ, RELAXED);
        assert_others(&node, RELAXED);
        node.close();
    }
}

#[test]
fn the_flag_grants_a_peer_nothing() {
    on_both("", &Settings::default(), |net, link| {
        let far = net.b.rdma.create_region(8, Access::RELAXED_ORDERING).unwrap();
        link.run(net, Request::write(b"denied", far.remote())).result.unwrap_err();
    });
}
