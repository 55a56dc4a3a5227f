//! Which frames a function receives and through which TIR, and what happens to those that it sends.
//!
//! Each [`Client`] (a flow rule, one part of the port's filter, the side channel) submits a
//! [`Request`]: its flow table entries, and the addresses that the vport must accept. One pipeline
//! for each direction and one vport context serve them all. docs/architecture.md has an example.

mod chain;
mod commands;
mod entry;
mod group;
pub(crate) mod matching;
mod pipeline;
mod sizes;
mod spacing;
mod table;
mod vlan_block;
mod vport_filter;

use std::collections::BTreeMap;

pub use self::entry::FlowDirection;
pub(crate) use self::entry::{Action, Edits, Entry, Key, Onward, Rank, RuleRank};
pub use self::matching::IpVersion;
pub(crate) use self::pipeline::MAX_TABLES;
use self::pipeline::Pipeline;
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

/// A group of rules. The default is the one that received frames start in.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Scope {
    pub direction: FlowDirection,
    pub group: u32,
}

/// What a client wants. An empty one withdraws it.
#[derive(Default)]
pub(crate) struct Request {
    /// It is the same in all requests of a client.
    pub scope: Scope,
    pub entries: Vec<Entry>,
    pub vport_filter: VportFilter,
}

type Requests = BTreeMap<Client, Request>;

/// The requests of all clients, and the card's state that follows from them.
pub(crate) struct Steering {
    pipelines: [Pipeline; 2],
    requests: Requests,
    eswitch: VportFilters,
}

impl Default for Steering {
    fn default() -> Self {
        let pipelines = [FlowDirection::Ingress, FlowDirection::Egress].map(Pipeline::new);
        Self { pipelines, requests: Requests::new(), eswitch: VportFilters::default() }
    }
}

impl Steering {
    /// An error if a group cannot hold `more` entries.
    pub fn check_room(&self, function: &Function, scope: Scope, more: usize) -> Result<()> {
        self.pipelines[scope.direction as usize].check_room(function, scope.group, more as isize)
    }

    /// Replaces the requests of some clients. What is new is in place before what is old goes, so a
    /// frame that both would take is never lost. After an error no new client remains, and each
    /// group has either all of its changes or none.
    pub fn submit(&mut self, function: &Function, new: Requests) -> Result<()> {
        let unknown = new.keys().filter(|client| !self.requests.contains_key(client));
        let newcomers: Vec<_> = unknown.copied().collect();
        // A group is filled before those that jump to it.
        let mut parts = self.by_scope(new).into_iter().rev();
        let outcome = parts.try_for_each(|(scope, part)| self.submit_part(function, scope, part));
        outcome.inspect_err(|_| self.withdraw(function, newcomers))
    }

    fn submit_part(&mut self, function: &Function, scope: Scope, new: Requests) -> Result<()> {
        let (before, after) = (self.vport_filters(new.keys()), vport_filters(new.values()));
        self.eswitch.exchange(&before, &after);
        let widened = self.eswitch.widen(function, &after);
        let outcome = widened.and_then(|()| self.replace_entries(function, scope, new));
        if outcome.is_err() {
            self.eswitch.exchange(&after, &before);
        }
        self.narrow(function, if outcome.is_ok() { &before } else { &after });
        outcome
    }

    /// Removes the requests of `clients`. That creates nothing in the card, so it cannot fail.
    pub fn withdraw(&mut self, function: &Function, clients: impl IntoIterator<Item = Client>) {
        let known = clients.into_iter().filter(|client| self.requests.contains_key(client));
        let empty = known.map(|client| (client, Request::default())).collect();
        for (scope, part) in self.by_scope(empty) {
            let before = self.vport_filters(part.keys());
            self.replace_entries(function, scope, part).expect("no entry is added");
            self.eswitch.exchange(&before, &[]);
            self.narrow(function, &before);
        }
    }

    /// Sorts requests by their groups, and makes a rule's entries the twins of any that it has.
    fn by_scope(&self, requests: Requests) -> BTreeMap<Scope, Requests> {
        let mut parts = BTreeMap::<_, Requests>::new();
        for (client, mut request) in requests {
            let old = self.requests.get(&client);
            if let (Client::Rule(_), Some((key, _))) =
                (client, old.and_then(|it| it.entries.first()))
            {
                request.entries.iter_mut().for_each(|(new, _)| new.twin = !key.twin);
            }
            parts.entry(old.unwrap_or(&request).scope).or_default().insert(client, request);
        }
        parts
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

    fn replace_entries(&mut self, function: &Function, scope: Scope, new: Requests) -> Result<()> {
        let mut touched: Vec<_> = new.keys().copied().collect();
        if new.contains_key(&Client::SideChannel) {
            touched.extend(self.requests.iter().filter(|it| it.1.scope == scope).map(|it| it.0));
        }
        let old = expand(scope, &touched, |client| self.requests.get(client));
        let wanted = expand(scope, &touched, |it| new.get(it).or(self.requests.get(it)));
        let removed: Vec<_> = old.keys().filter(|key| !wanted.contains_key(key)).cloned().collect();
        let added: Vec<_> = wanted.into_iter().filter(|(key, _)| !old.contains_key(key)).collect();
        self.pipelines[scope.direction as usize].change(function, scope.group, added, &removed)?;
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

/// The flow table entries for `clients`. A frame hits only one entry, so where an entry that does not
/// pass it on overlaps one of the side channel's, an extra entry for the overlap goes before it, with
/// the destinations of both.
fn expand<'a>(
    scope: Scope,
    clients: &[Client],
    request_of: impl Fn(&Client) -> Option<&'a Request>,
) -> BTreeMap<Key, Action> {
    let entries_of =
        |client: &Client| request_of(client).map_or(&[][..], |request| &request.entries);
    let side = entries_of(&Client::SideChannel).iter().filter(|_| scope == Scope::default());
    let side: Vec<_> = side.map(|(key, action)| (key.frames.unpack(), &action.tirs)).collect();
    let mut all = BTreeMap::new();
    for (key, action) in clients.iter().flat_map(entries_of) {
        all.insert(key.clone(), action.clone());
        if key.rank == Rank::SideChannel || action.passes() {
            continue;
        }
        for (side_frames, side_tirs) in &side {
            if let Some(frames) = key.frames.unpack().and(side_frames) {
                let tirs = [&action.tirs[..], side_tirs].concat();
                let key = Key { is_whole: false, frames: frames.pack(), ..key.clone() };
                all.insert(key, Action { tirs, ..action.clone() });
            }
        }
    }
    all
}
