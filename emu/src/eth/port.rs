//! The physical port.

use cxpmd_prm::PortChange;

use super::priority::{MacControl, PRIORITIES, Priorities};
use super::{Mac, Tally, Traffic};
use crate::card::Card;
use crate::firmware::eq::Event;
use crate::profile::Profile;

pub(crate) const PORT_NUMBER: u8 = 1;
pub(crate) const FCS_LEN: usize = 4;
/// An MTU is the length of the longest frame, with its frame check sequence.
pub(crate) const DEFAULT_MTU: usize = 1522;
pub(crate) const MIN_MTU: usize = 64;
/// Linux shows this as a maximum of 9,978.
pub(crate) const MAX_MTU: usize = 10_000;
/// What the administrator of a VF's PF is taken to have set.
const MTU_UNDER_A_VF: usize = 9022;

pub(crate) struct Port {
    pub mac: Mac,
    /// Whether a cable is in.
    pub plugged: bool,
    /// The administrative state. ASSUMED: up after a reset, as with a card's default settings.
    pub enabled: bool,
    pub mtu: usize,
    pub priorities: Priorities,
    pub counters: PortCounters,
}

#[derive(Default)]
pub(crate) struct PortCounters {
    pub received: Traffic,
    pub sent: Traffic,
    /// The same frames by priority, but for those of MAC control.
    pub received_at: [Tally; PRIORITIES],
    pub sent_at: [Tally; PRIORITIES],
    pub mac_control: MacControl,
    pub too_long: u64,
}

impl Port {
    pub fn new(profile: &Profile, mac: Mac) -> Self {
        let mtu = if profile.pci.is_vf { MTU_UNDER_A_VF } else { DEFAULT_MTU };
        let (priorities, counters) = Default::default();
        Self { mac, plugged: true, enabled: true, mtu, priorities, counters }
    }

    /// The port belongs to the card, so resetting a function leaves its counters running.
    /// ASSUMED: that it keeps its flow control and trust too.
    pub fn after_reset(&mut self, profile: &Profile) -> Self {
        let (priorities, counters) = (self.priorities.clone(), std::mem::take(&mut self.counters));
        Self { plugged: self.plugged, priorities, counters, ..Self::new(profile, self.mac) }
    }

    #[inline]
    pub fn count_received(&mut self, frame: &[u8]) {
        self.counters.received.count(frame);
        self.counters.received_at[self.priorities.of(frame)].count(frame);
    }

    #[inline]
    pub fn count_sent(&mut self, frame: &[u8]) {
        self.counters.sent.count(frame);
        self.counters.sent_at[self.priorities.of(frame)].count(frame);
    }

    #[inline]
    pub fn is_up(&self) -> bool {
        self.plugged && self.enabled
    }
}

/// Changes the port, with an event if that takes it up or down.
pub(crate) fn change(card: &mut Card, edit: impl FnOnce(&mut Port)) {
    let was_up = card.port.is_up();
    edit(&mut card.port);
    if card.port.is_up() != was_up {
        let change = if was_up { PortChange::DOWN } else { PortChange::ACTIVE };
        card.events.push_back(Event::Port(change));
    }
}

/// Counts a frame of MAC control, which goes no further.
#[cold]
pub(super) fn take_mac_control(card: &mut Card, frame: &[u8]) {
    let Port { counters, priorities, .. } = &mut card.port;
    counters.received.count(frame);
    counters.mac_control.take(frame, priorities.receiving, card.profile.gigabits, card.now);
    card.stats.dropped_mac_control += 1;
}
