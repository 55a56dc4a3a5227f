//! The frames that a port takes when no rule claims them.

use std::collections::BTreeSet;

use cxpmd_prm::fte_match_set_lyr_2_4 as headers;

use super::matching::{DESTINATION_MAC, Match};
use super::subscription::Interest;
use super::table::check_size;
use crate::firmware::Capabilities;
use crate::{MacAddress, PortConfig, Result};

/// What the port needs the card's switch to send its way.
pub(in crate::eth) fn interest(config: &PortConfig, mac: MacAddress) -> Interest {
    let addresses = config.addresses.iter().copied().chain([mac, MacAddress::BROADCAST]).collect();
    Interest { addresses, promiscuous: config.promiscuous, all_multicast: config.all_multicast }
}

/// Each accepted destination on each accepted VLAN.
pub(in crate::eth) fn accepted(
    config: &PortConfig,
    mac: MacAddress,
    caps: &Capabilities,
) -> Result<Vec<Match>> {
    if config.promiscuous {
        return Ok(vec![Match::ANY]);
    }
    let group = MacAddress::GROUP_BIT.to_bits();
    let listed = interest(config, mac).addresses.into_iter();
    let listed = listed.filter(|address| address.is_unicast() || !config.all_multicast);
    let mut destinations: Vec<_> = listed.map(|address| Match::ANY.sent_to(address)).collect();
    destinations
        .extend(config.all_multicast.then(|| Match::ANY.masked(DESTINATION_MAC, group, group)));
    if !config.vlan_filter {
        return Ok(destinations);
    }
    // Id 0 is no VLAN: its tag carries only a priority.
    let runs = aligned_runs(&config.vlans.iter().copied().chain([0]).collect());
    check_size(caps, destinations.len() * (runs.len() + 1))?;
    let on_each_vlan = |frames: Match| {
        let tagged =
            move |&(id, mask): &(u16, u16)| frames.tagged().masked(headers::FIRST_VID, id, mask);
        runs.iter().map(tagged).chain([frames.untagged()])
    };
    Ok(destinations.into_iter().flat_map(on_each_vlan).collect())
}

/// Covers `ids` with values and masks, so that a range of VLANs takes few entries.
fn aligned_runs(ids: &BTreeSet<u16>) -> Vec<(u16, u16)> {
    let mut runs: Vec<(u16, u16)> = Vec::new();
    for &id in ids {
        let (mut start, mut len) = (id, 1);
        while start & len != 0 && runs.last() == Some(&(start - len, len)) {
            runs.pop();
            (start, len) = (start - len, len * 2);
        }
        runs.push((start, len));
    }
    runs.into_iter().map(|(start, len)| (start, !(len - 1))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::aligned_runs;

    proptest! {
        #[test]
        fn runs_cover_just_the_ids_once(ids in prop::collection::btree_set(0..64u16, 0..64)) {
            let runs = aligned_runs(&ids);
            for id in 0..4096 {
                let covering = runs.iter().filter(|&&(value, mask)| id & mask == value).count();
                prop_assert_eq!(covering, usize::from(ids.contains(&id)));
            }
        }
    }

    #[test]
    fn all_vlans_are_one_run() {
        assert_eq!(aligned_runs(&(0..4096).collect()), [(0, 0xf000)]);
    }
}
