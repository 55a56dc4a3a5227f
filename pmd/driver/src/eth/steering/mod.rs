//! Which frames a port receives, and on which queue.

mod rss;
mod table;

use std::sync::Arc;

use cxpmd_prm::{AddressListType, Bits, fte_match_set_lyr_2_4 as headers};

use self::rss::Class;
use self::table::{FlowTable, Rule};
use super::vport;
use crate::control::Object;
use crate::resources::Function;
use crate::{MacAddress, PortConfig, Result};

/// Both halves of the destination address as one number.
const DESTINATION: Bits = Bits::new(headers::DMAC_47_16.offset, 48);

/// The destinations that a port accepts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Filter {
    pub mac: MacAddress,
    pub promiscuous: bool,
    pub all_multicast: bool,
}

impl Filter {
    /// Each as a value and a mask.
    fn destinations(self) -> Vec<(MacAddress, MacAddress)> {
        let (exact, group) = (MacAddress::BROADCAST, MacAddress::GROUP_BIT);
        match (self.promiscuous, self.all_multicast) {
            (true, _) => vec![Default::default()],
            (false, true) => vec![(self.mac, exact), (group, group)],
            (false, false) => vec![(self.mac, exact), (MacAddress::BROADCAST, exact)],
        }
    }
}

pub(super) struct Steering {
    filter: Filter,
    _table: FlowTable,
    classes: Vec<Class>,
    _l2_entry: Option<Arc<Object>>,
}

impl Steering {
    /// Starts reception on `queues`, of which there is at least one.
    pub fn new(
        function: &Function,
        config: &PortConfig,
        mac: MacAddress,
        domain: &Arc<Object>,
        queues: &[Arc<Object>],
    ) -> Result<Self> {
        let classes = rss::create_classes(function, domain, queues, config.rss.as_ref())?;
        let _l2_entry = vport::claim_in_l2_table(function, mac)?;
        vport::subscribe(function, AddressListType::UC, &[mac])?;
        vport::subscribe(function, AddressListType::MC, &[MacAddress::BROADCAST])?;
        let filter =
            Filter { mac, promiscuous: config.promiscuous, all_multicast: config.all_multicast };
        let _table = install(function, filter, &classes)?;
        Ok(Self { filter, _table, classes, _l2_entry })
    }

    pub fn filter(&self) -> Filter {
        self.filter
    }

    pub fn set_filter(&mut self, function: &Function, filter: Filter) -> Result<()> {
        if filter != self.filter {
            self._table = install(function, filter, &self.classes)?;
            self.filter = filter;
        }
        Ok(())
    }
}

fn install(function: &Function, filter: Filter, classes: &[Class]) -> Result<FlowTable> {
    if filter.promiscuous && !function.capabilities().owns_port() {
        tracing::warn!(
            "{}: a VF may not be promiscuous unless its PF trusts it (ip link set PF vf N trust on)",
            function.device.info().name
        );
    }
    vport::set_promiscuous(function, filter.promiscuous, filter.all_multicast)?;
    let destinations = filter.destinations();
    let rules = classes.iter().flat_map(|class| {
        destinations.iter().map(|(address, mask)| Rule {
            frames: class.frames.clone().masked(DESTINATION, address.to_bits(), mask.to_bits()),
            target: Arc::clone(&class.interface),
        })
    });
    FlowTable::install(&function.control, &rules.collect::<Vec<_>>())
}
