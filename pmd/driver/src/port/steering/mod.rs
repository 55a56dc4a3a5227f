//! Which frames a function receives, and through which TIR.
//!
//! Each [`Client`] (a flow rule, one part of the port's filter, the side channel) submits a
//! [`Request`]: its flow table entries, and the addresses that the vport must accept. One flow
//! table and one vport context serve them all. docs/architecture.md has an example.

mod entry;
mod group;
pub(crate) mod matching;
mod spacing;
mod table;
mod vlan_block;
mod vport_filter;

use std::collections::BTreeMap;

pub(crate) use self::entry::{Action, Entry, Key, Rank};
pub use self::matching::IpVersion;
use self::matching::Match;
use self::table::FlowTable;
pub(crate) use self::vlan_block::VlanBlock;
use self::vport_filter::VportFilters;
pub(crate) use self::vport_filter::{VportFilter, check_address_counts};
use super::MacAddress;
use crate::error::Result;
use crate::resources::Function;

/// Who makes a request.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Client {
    /// RDMA, which needs the vport to accept the function's address but has no entries.
    MacHolds,
    /// ARP and neighbour discovery. Where its entries overlap those of others, both get the frame.
    SideChannel,
    Filter(Part),
    /// By its number.
    Rule(u32),
}

/// A part of the Ethernet port's filter, which is added and removed by itself.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    /// Promiscuous and all-multicast mode.
    Wildcard,
    Address(MacAddress),
    /// Drops frames with an 802.1ad tag.
    ServiceTags,
    /// Drops the frames of a block of VLANs.
    Vlans(VlanBlock),
}

/// What a client wants. An empty one withdraws it.
#[derive(Default)]
pub(crate) struct Request {
    pub entries: Vec<Entry>,
    pub vport_filter: VportFilter,
}

/// The requests of all clients, and the card's state that follows from them.
#[derive(Default)]
pub(crate) struct Steering {
    requests: BTreeMap<Client, Request>,
    table: FlowTable,
    eswitch: VportFilters,
}

impl Steering {
    /// An error if the flow table cannot hold `more` entries.
    pub fn check_room(&self, function: &Function, more: usize) -> Result<()> {
        table::check_size(function.capabilities(), self.table.len() + more)
    }

    /// Replaces the requests of some clients, all or none. What is new is in place before what is
    /// old goes, so a frame that both would take is never lost.
    pub fn submit(&mut self, function: &Function, new: BTreeMap<Client, Request>) -> Result<()> {
        let (before, after) = (self.vport_filters(new.keys()), vport_filters(new.values()));
        self.eswitch.exchange(&before, &after);
        let widened = self.eswitch.widen(function, &after);
        let outcome = widened.and_then(|()| self.replace_entries(function, new));
        if outcome.is_err() {
            self.eswitch.exchange(&after, &before);
        }
        self.narrow(function, if outcome.is_ok() { &before } else { &after });
        outcome
    }

    /// Removes the requests of `clients`. That creates nothing in the card, so it cannot fail.
    pub fn withdraw(&mut self, function: &Function, clients: impl IntoIterator<Item = Client>) {
        let empty = clients.into_iter().map(|client| (client, Request::default()));
        let empty: BTreeMap<_, _> = empty.collect();
        let before = self.vport_filters(empty.keys());
        self.replace_entries(function, empty).expect("no entry is added");
        self.eswitch.exchange(&before, &[]);
        self.narrow(function, &before);
    }

    /// A failure only warns: the flow table still drops what the vport accepts needlessly.
    fn narrow(&mut self, function: &Function, gone: &[VportFilter]) {
        if let Err(error) = self.eswitch.narrow(function, gone)
            && function.control.failure().is_none()
        {
            tracing::warn!("the card's switch still sends frames that are not wanted: {error}");
            function.control.report_at_close::<()>(Err(error));
        }
    }

    /// What `clients` ask of the vport now.
    fn vport_filters<'a>(&self, clients: impl Iterator<Item = &'a Client>) -> Vec<VportFilter> {
        vport_filters(clients.filter_map(|client| self.requests.get(client)))
    }

    fn replace_entries(
        &mut self,
        function: &Function,
        new: BTreeMap<Client, Request>,
    ) -> Result<()> {
        let mut touched: Vec<_> = new.keys().copied().collect();
        if new.contains_key(&Client::SideChannel) {
            touched.extend(self.requests.keys());
        }
        let old = expand(&touched, |client| self.requests.get(client));
        let wanted = expand(&touched, |client| new.get(client).or(self.requests.get(client)));
        let removed: Vec<_> = old.keys().filter(|key| !wanted.contains_key(key)).copied().collect();
        let added: Vec<_> = wanted.into_iter().filter(|(key, _)| !old.contains_key(key)).collect();
        self.table.change(function, &added, &removed)?;
        for (client, request) in new {
            if request.entries.is_empty() && request.vport_filter == VportFilter::default() {
                self.requests.remove(&client);
            } else {
                self.requests.insert(client, request);
            }
        }
        Ok(())
    }
}

fn vport_filters<'a>(requests: impl Iterator<Item = &'a Request>) -> Vec<VportFilter> {
    requests.map(|request| request.vport_filter.clone()).collect()
}

/// The flow table entries for `clients`. A frame hits only one entry, so where an entry overlaps
/// one of the side channel's, an extra entry for the overlap goes before it, with the TIRs of both.
fn expand<'a>(
    clients: &[Client],
    request_of: impl Fn(&Client) -> Option<&'a Request>,
) -> BTreeMap<Key, Action> {
    let entries_of =
        |client: &Client| request_of(client).map_or(&[][..], |request| &request.entries);
    let mut all = BTreeMap::new();
    for (key, action) in clients.iter().flat_map(entries_of) {
        all.insert(*key, action.clone());
        let side_entries =
            entries_of(&Client::SideChannel).iter().filter(|_| key.rank != Rank::SideChannel);
        for (side_key, side_action) in side_entries {
            if let Some(frames) = Match::and(key.frames, &side_key.frames) {
                let tirs = [&action.tirs[..], &side_action.tirs].concat();
                let key = Key { is_whole: false, frames, ..*key };
                all.insert(key, Action { tirs, ..action.clone() });
            }
        }
    }
    all
}
