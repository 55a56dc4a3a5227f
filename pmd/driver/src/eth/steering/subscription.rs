//! What the function asks the card's switch to send its way, ahead of the flow table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cxpmd_prm::{AddressListType, cmd_hca_cap};

use crate::control::Object;
use crate::eth::vport;
use crate::firmware::Capabilities;
use crate::resources::Function;
use crate::{Error, MacAddress, Result};

#[derive(Clone, Default)]
pub(in crate::eth) struct Interest {
    pub addresses: BTreeSet<MacAddress>,
    pub promiscuous: bool,
    pub all_multicast: bool,
}

impl Interest {
    pub fn union(mut self, other: &Self) -> Self {
        self.addresses.extend(&other.addresses);
        self.promiscuous |= other.promiscuous;
        self.all_multicast |= other.all_multicast;
        self
    }

    /// The unicast addresses and the groups, if the function's lists hold them.
    pub fn lists(&self, caps: &Capabilities) -> Result<[Vec<MacAddress>; 2]> {
        let (unicast, groups): (Vec<_>, _) =
            self.addresses.iter().partition(|address| address.is_unicast());
        for (kind, count, limit) in [
            ("unicast", unicast.len(), cmd_hca_cap::LOG_MAX_CURRENT_UC_LIST),
            ("multicast", groups.len(), cmd_hca_cap::LOG_MAX_CURRENT_MC_LIST),
        ] {
            // The command has 12 bits for the count.
            let most = caps.general.count(limit).min((1 << 12) - 1);
            if count > most {
                return Err(Error::Config(format!(
                    "that makes {count} {kind} addresses with the port's own, and the function \
                     takes {most}"
                )));
            }
        }
        Ok([unicast, groups])
    }
}

/// What the switch has been told.
#[derive(Default)]
pub(super) struct Subscription {
    lists: [Vec<MacAddress>; 2],
    /// To all frames, and to all multicast.
    promiscuous: [bool; 2],
    /// Each with its index.
    l2_entries: BTreeMap<MacAddress, (usize, Option<Arc<Object>>)>,
}

impl Subscription {
    /// Makes it `wanted`, but gives up no promiscuity or L2 table entry before [`Self::narrow`].
    pub fn widen(&mut self, function: &Function, wanted: &Interest) -> Result<()> {
        let lists = wanted.lists(function.capabilities())?;
        let [all, multicast] = self.promiscuous;
        self.set_promiscuous(
            function,
            [all | wanted.promiscuous, multicast | wanted.all_multicast],
        )?;
        let taken: BTreeSet<_> = self.l2_entries.values().map(|(index, _)| *index).collect();
        let new = lists[0].iter().filter(|address| !self.l2_entries.contains_key(address));
        let new: Vec<_> = new.zip((0..).filter(|index| !taken.contains(index))).collect();
        for (&address, index) in new {
            let entry = vport::claim_in_l2_table(function, address, index)?;
            self.l2_entries.insert(address, (index, entry));
        }
        let kinds = [AddressListType::UC, AddressListType::MC];
        for ((kind, list), told) in kinds.into_iter().zip(lists).zip(&mut self.lists) {
            if list != *told {
                vport::subscribe(function, kind, &list)?;
                *told = list;
            }
        }
        Ok(())
    }

    /// Makes it exactly `wanted`.
    pub fn narrow(&mut self, function: &Function, wanted: &Interest) -> Result<()> {
        self.l2_entries.retain(|address, _| wanted.addresses.contains(address));
        self.widen(function, wanted)?;
        self.set_promiscuous(function, [wanted.promiscuous, wanted.all_multicast])
    }

    fn set_promiscuous(&mut self, function: &Function, wanted: [bool; 2]) -> Result<()> {
        if wanted == self.promiscuous {
            return Ok(());
        }
        if wanted[0] && !self.promiscuous[0] && !function.capabilities().owns_port() {
            tracing::warn!(
                "{}: a VF may not be promiscuous unless its PF trusts it (ip link set PF vf N trust on)",
                function.device.info().name
            );
        }
        vport::set_promiscuous(function, wanted[0], wanted[1])?;
        self.promiscuous = wanted;
        Ok(())
    }
}
