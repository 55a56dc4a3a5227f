//! The frames that a port takes when no rule claims them.
//!
//! The filter is split into [`Part`]s, each a steering client of its own, so that adding one
//! address or VLAN touches only its own entries. Entries that drop unwanted VLANs come before those
//! that accept addresses; otherwise each address would need an entry for each VLAN.

use std::collections::BTreeSet;

use cxpmd_prm::fte_match_set_lyr_2_4 as headers;

use super::PortConfig;
use super::tirs::{Route, Tirs, Tunnels};
use crate::counters::FlowCounter;
use crate::error::Result;
use crate::firmware::Capabilities;
use crate::port::MacAddress;
use crate::port::steering::matching::{DESTINATION_MAC, Match};
use crate::port::steering::{
    Action, Client, Part, Rank, Request, VlanBlock, VportFilter, check_address_counts,
};

/// A port's filter as it is at one time.
#[derive(Clone, Copy)]
pub(super) struct Filter<'a> {
    pub config: &'a PortConfig,
    pub mac: MacAddress,
    /// See [`Rank::Filter`].
    pub generation: u64,
}

impl Filter<'_> {
    /// An error if the vport's lists cannot hold its addresses.
    pub fn check(&self, caps: &Capabilities) -> Result<()> {
        let mut counts = [0, 0];
        for address in self.config.addresses.iter().copied().chain(self.unlisted()) {
            counts[usize::from(!address.is_unicast())] += 1;
        }
        check_address_counts(caps, counts)
    }

    pub fn refuses_vlans(&self) -> bool {
        self.config.vlan_filter && !self.config.promiscuous && !self.config.isolated
    }

    /// Every part that it may have.
    pub fn parts(&self) -> BTreeSet<Part> {
        let addresses = self.config.addresses.iter().copied().chain(self.unlisted());
        let mut parts: BTreeSet<_> = addresses.map(Part::Address).collect();
        parts.insert(Part::Wildcard);
        if self.refuses_vlans() {
            parts.insert(Part::ServiceTags);
            let ids = self.config.vlans.iter().copied().chain([0]);
            parts.extend(ids.flat_map(VlanBlock::near).map(Part::Vlans));
        }
        parts
    }

    /// Every part in which it may differ from `old`.
    pub fn changes_from(&self, old: &Self) -> BTreeSet<Part> {
        let mode = |it: &Self| {
            (
                it.mac,
                it.generation,
                it.config.promiscuous,
                it.config.all_multicast,
                it.refuses_vlans(),
                it.config.isolated,
            )
        };
        if mode(self) != mode(old) {
            return &self.parts() | &old.parts();
        }
        let addresses = self.config.addresses.symmetric_difference(&old.config.addresses);
        let ids = self.config.vlans.symmetric_difference(&old.config.vlans).copied();
        addresses
            .copied()
            .map(Part::Address)
            .chain(ids.flat_map(VlanBlock::near).map(Part::Vlans))
            .collect()
    }

    /// What `part` asks of steering, which is nothing if the filter does not have it. `refused`
    /// counts the frames that are dropped for their tags.
    pub fn request(
        &self,
        part: Part,
        tirs: &mut Tirs,
        refused: Option<&FlowCounter>,
    ) -> Result<(Client, Request)> {
        let PortConfig { promiscuous, all_multicast, .. } = *self.config;
        let (mut vport_filter, group) = (VportFilter::default(), MacAddress::GROUP_BIT.to_bits());
        let frames = match part {
            Part::Wildcard => {
                (vport_filter.promiscuous, vport_filter.all_multicast) =
                    (promiscuous, all_multicast);
                let groups = Match::ANY.masked(DESTINATION_MAC, group, group);
                if promiscuous { Some(Match::ANY) } else { all_multicast.then_some(groups) }
            }
            Part::Address(address) if self.has(address) => {
                vport_filter.addresses.insert(address);
                let is_covered = promiscuous || (all_multicast && !address.is_unicast());
                (!is_covered).then(|| Match::ANY.sent_to(address))
            }
            Part::ServiceTags if self.refuses_vlans() => {
                Some(Match::ANY.untagged().exactly(headers::SVLAN_TAG, true))
            }
            Part::Vlans(block) if self.refuses_vlans() && block.is_refused(&self.config.vlans) => {
                Some(block.frames())
            }
            _ => None,
        };
        let (rank, route, counter) = match part {
            Part::ServiceTags | Part::Vlans(_) => {
                (Rank::VlanDrop, Route::Nowhere, refused.cloned())
            }
            Part::Wildcard | Part::Address(_) => {
                let route = self.config.rss.as_ref().map_or(Route::Queue(0), Route::Spread);
                (Rank::Filter { generation: self.generation }, route, None)
            }
        };
        let action = Action { counter, ..Action::default() };
        // The vport's filter stays, or the rules would see no frames either.
        let frames = frames.filter(|_| !self.config.isolated);
        let tunnels = Tunnels::parsed_if(self.config.parses_tunnels());
        let entries = tirs.entries(&rank, frames.as_slice(), (route, tunnels), &action)?;
        Ok((Client::Filter(part), Request { entries, vport_filter, ..Request::default() }))
    }

    fn has(&self, address: MacAddress) -> bool {
        [self.mac, MacAddress::BROADCAST].contains(&address)
            || self.config.addresses.contains(&address)
    }

    /// The port's own address and broadcast, unless the settings list them too.
    fn unlisted(&self) -> impl Iterator<Item = MacAddress> {
        let own = [self.mac, MacAddress::BROADCAST].into_iter();
        own.filter(|address| !self.config.addresses.contains(address))
    }
}
