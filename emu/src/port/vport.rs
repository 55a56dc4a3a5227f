//! The function's vport: its addresses, its MTU, and which of the port's frames it gets.

use std::collections::BTreeMap;

use cxpmd_prm::{AddressListType, Bits};

use super::DEFAULT_MTU;
use super::traffic::{Mac, MacKind, Tally, Traffic};
use crate::profile::Profile;

pub(crate) const MAC_BITS: usize = 48;

pub(crate) struct Vport {
    pub mac: Mac,
    pub mtu: usize,
    /// False for a VF, whose requests for promiscuous or all-multicast mode succeed and have no
    /// effect.
    pub trusted: bool,
    pub roce_enabled: bool,
    /// `disable_uc_local_lb` and `disable_mc_local_lb`.
    pub no_loopback: [bool; 2],
    /// `promisc_uc`, `promisc_mc` and `promisc_all`.
    pub promiscuous: [bool; 3],
    /// The allowed list of each [`AddressListType`].
    pub lists: [Vec<u64>; 3],
    /// The port's table of unicast addresses, by index.
    pub l2_table: BTreeMap<u32, u64>,
    pub counters: VportCounters,
}

/// ASSUMED: that a vport's octets leave out the frame check sequence.
#[derive(Default)]
pub(crate) struct VportCounters {
    pub received: Traffic,
    pub sent: Traffic,
    pub receive_errors: Tally,
    pub send_errors: Tally,
    /// RoCE frames are counted apart, with those that the function sends to itself.
    pub rdma_received: Tally,
    pub rdma_sent: Tally,
    pub looped: Tally,
}

impl Vport {
    pub fn new(profile: &Profile, mac: Mac) -> Self {
        Self {
            mac,
            mtu: DEFAULT_MTU,
            trusted: !profile.pci.is_vf,
            roce_enabled: false,
            no_loopback: [false; 2],
            promiscuous: [false; 3],
            lists: Default::default(),
            l2_table: BTreeMap::new(),
            counters: VportCounters::default(),
        }
    }

    /// Whether the port gives the function this frame.
    ///
    /// ASSUMED: a PF shares its port, so that a unicast address other than its permanent one must
    /// be in the L2 table. A card that is alone on its port may be more generous.
    // Left to itself, the compiler makes this and `owns` two calls for every received frame.
    #[inline(always)]
    pub fn is_addressed_by(&self, frame: &[u8]) -> bool {
        let Some(&destination) = frame.first_chunk() else { return false };
        let [unicast, _, all] = self.promiscuous;
        match MacKind::of(frame) {
            MacKind::Broadcast => true,
            MacKind::Multicast => {
                let subscribed = &self.lists[usize::from(AddressListType::MC.0)];
                self.trusted || subscribed.contains(&number_of(destination))
            }
            MacKind::Unicast => self.owns(destination) || (self.trusted && (unicast || all)),
        }
    }

    /// Whether the port loops this sent frame back to the function.
    pub fn loops(&self, frame: &[u8]) -> bool {
        let [no_unicast, no_multicast] = self.no_loopback;
        match MacKind::of(frame) {
            MacKind::Unicast => !no_unicast && frame.first_chunk().is_some_and(|&to| self.owns(to)),
            _ => !no_multicast && self.is_addressed_by(frame),
        }
    }

    #[inline(always)]
    fn owns(&self, address: Mac) -> bool {
        address == self.mac || self.l2_table.values().any(|&known| known == number_of(address))
    }
}

pub(crate) fn number_of(mac: Mac) -> u64 {
    Bits::new(0, MAC_BITS).get(&mac)
}
