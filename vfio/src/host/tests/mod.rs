//! Hosts made of plain files.

mod binding;
mod containers;
mod diagnosis;

use cxpmd_testkit::fake_tree::{CX6DX, FakeTree};

use super::Host;
use crate::PciAddress;

const CARD: &str = "0000:3b:00.0";
const GROUP: u32 = 12;

fn card() -> PciAddress {
    CARD.parse().unwrap()
}

/// A host with one ConnectX, which `driver` holds unless that is empty.
fn host_with_card(driver: &str) -> (FakeTree, Host) {
    let tree = FakeTree::new();
    tree.add_function(CARD, CX6DX, Some(GROUP), driver);
    let host = Host::at(tree.root());
    (tree, host)
}

#[track_caller]
fn assert_says(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}
