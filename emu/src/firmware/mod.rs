//! The firmware's commands that belong to neither Ethernet nor RoCE, and the state that only they
//! use: boot, pages, EQs, domains, and the commands on what [`Hca`] keeps.

pub mod boot;
mod capabilities;
mod counters;
mod cq;
mod domains;
pub mod eq;
mod eswitch;
pub mod inert;
mod lag;
mod memory;
mod pages;
mod registers;
mod users;
mod vport;

use self::domains::Domains;
use self::eq::Eq;
use self::pages::Pages;
use self::users::UserContext;
use crate::hca::Hca;
use crate::hca::dispatch::Dispatch;
use crate::hca::objects::Table;
use crate::host::Host;

#[derive(Default)]
pub(crate) struct Firmware {
    pub pages: Pages,
    pub eqs: Table<Eq>,
    pub domains: Domains,
    user_contexts: Table<UserContext>,
}

impl Firmware {
    pub fn offer_commands(&mut self, dispatch: &mut Dispatch) {
        dispatch.offer_with(boot::COMMANDS, &mut self.pages);
        dispatch.offer(capabilities::COMMANDS);
        dispatch.offer(counters::COMMANDS);
        dispatch.offer_with(cq::COMMANDS, &mut self.pages);
        dispatch.offer_with(domains::COMMANDS, &mut self.domains);
        dispatch.offer_with(eq::COMMANDS, &mut self.eqs);
        dispatch.offer(eswitch::COMMANDS);
        dispatch.offer(lag::COMMANDS);
        dispatch.offer(memory::COMMANDS);
        dispatch.offer_with(pages::COMMANDS, &mut self.pages);
        dispatch.offer(registers::COMMANDS);
        dispatch.offer_with(users::COMMANDS, &mut self.user_contexts);
        dispatch.offer(vport::COMMANDS);
    }

    /// Drops its objects. It keeps the pages until the driver takes them back.
    pub fn clear_objects(&mut self) {
        *self = Self { pages: std::mem::take(&mut self.pages), ..Self::default() };
    }

    /// Writes the waiting events to their EQs, and says whether there were any.
    #[inline]
    pub fn deliver_events(&mut self, hca: &mut Hca, host: &mut dyn Host) -> bool {
        eq::deliver(&mut self.eqs, &mut self.pages, hca, host)
    }
}
