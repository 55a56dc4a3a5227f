//! The events with which the firmware reports its module, its heat and its slot's power.

use cxpmd_prm::{Bits, EventType, ModuleStatus, PciPower, cmd_hca_cap};

use super::Hca;
use super::event::Event;
use crate::port::cage::Incident;

impl Hca {
    pub fn suffer(&mut self, incident: Incident) {
        match incident {
            Incident::Plug(_) => self.report(Event::Module(ModuleStatus::PLUGGED, None)),
            Incident::Unplug => self.report(Event::Module(ModuleStatus::UNPLUGGED, None)),
            Incident::ModuleFault(it) => self.report(Event::Module(ModuleStatus::ERROR, Some(it))),
            Incident::SlotPower(_) => self.report(Event::SlotPower),
            Incident::Overheat => self.report(Event::Overheat),
            Incident::LinkFault(_) => {}
        }
        self.change_port(|port| port.link.cage.apply(incident));
    }

    /// Tells a new EQ of the trouble that there is already, if it `takes` such events.
    ///
    /// ASSUMED: that firmware does so. Linux's logs have such events soon after each probe.
    pub fn report_standing_trouble(&mut self, takes: impl Fn(EventType) -> bool) {
        let cage = &self.port.link.cage;
        let module = match (cage.fault, &cage.module) {
            (Some(fault), _) => Some(Event::Module(ModuleStatus::ERROR, Some(fault))),
            (None, None) => Some(Event::Module(ModuleStatus::UNPLUGGED, None)),
            (None, Some(_)) => None,
        };
        let power = (cage.power() == PciPower::INSUFFICIENT_REPORTED).then_some(Event::SlotPower);
        let module = module.filter(|_| takes(EventType::PORT_MODULE_EVENT));
        for event in module.into_iter().chain(power.filter(|_| takes(EventType::GENERAL_EVENT))) {
            self.report(event);
        }
    }

    fn report(&mut self, event: Event) {
        let needs: Bits = match event {
            Event::Module(..) => cmd_hca_cap::PORT_MODULE_EVENT,
            Event::Overheat => cmd_hca_cap::TEMP_WARN_EVENT,
            _ => cmd_hca_cap::GENERAL_NOTIFICATION_EVENT,
        };
        if self.capabilities.has(needs) && !self.profile.pci.is_vf {
            self.events.push_back(event);
        }
    }
}
