//! The host memory that firmware borrows to keep its contexts in.

use std::collections::BTreeSet;

use cxpmd_prm::{
    ADAPTER_PAGE_SIZE, HealthSyndrome, Opcode, PageAction, PageStage, cmd_hca_cap, manage_pages_in,
    manage_pages_out, query_pages_out,
};

use crate::hca::command::{Command, Outcome, Refusal, require};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::event::Event;
use crate::hca::{Hca, Stage};
use crate::host::Host;

/// Firmware fills each page with this. That shows a driver which still reads the page, and lets
/// firmware notice one that writes to it.
const CONTENTS: [u8; ADAPTER_PAGE_SIZE] = [0xfd; ADAPTER_PAGE_SIZE];
/// ASSUMED: firmware asks for [`GROWTH_PAGES`] more at the first of every so many CQs.
const CQS_PER_GROWTH: usize = 64;
const GROWTH_PAGES: i32 = 8;
/// The function id of the first VF.
const VF: u16 = 1;

pub(super) const COMMANDS: &[HandlerWith<Pages>] = &[
    (Opcode::QUERY_PAGES, Needs::EnableHca, query),
    (Opcode::MANAGE_PAGES, Needs::EnableHca, manage),
];

#[derive(Default)]
pub(crate) struct Pages {
    held: BTreeSet<u64>,
    /// Pages wanted since `INIT_HCA` or, if negative, offered back.
    wanted: i32,
    /// Whether an event has told the driver of them.
    announced: bool,
    /// How many CQs the pages asked for so far are enough for.
    cq_room: usize,
    /// The page that was last checked.
    cursor: u64,
    /// Those that the driver lends on behalf of a VF, once firmware has asked for any.
    of_vf: Option<Box<Pages>>,
}

impl Pages {
    pub fn held(&self) -> usize {
        self.held.len()
    }

    pub fn request(&mut self, count: i32) {
        let held = i32::try_from(self.held.len()).unwrap_or(i32::MAX);
        self.wanted = self.wanted.saturating_add(count).max(-held);
        self.announced = false;
    }

    /// Its own pages and the VF's.
    pub fn held_in_all(&self) -> usize {
        self.held() + self.of_vf.as_ref().map_or(0, |pages| pages.held())
    }

    pub fn request_for_vf(&mut self, count: u16) -> Event {
        self.of_vf.get_or_insert_default().request(count.into());
        Event::OthersPages { function: VF, count: count.into(), releases_all: false }
    }

    pub fn release_for_vf(&mut self, hca: &Hca) -> Option<Event> {
        let pages = self.of_vf.as_mut()?;
        let releases_all = hca.capabilities.has(cmd_hca_cap::RELEASE_ALL_PAGES);
        if releases_all {
            pages.held.clear();
        }
        pages.wanted = -(pages.held() as i32);
        Some(Event::OthersPages { function: VF, count: pages.wanted, releases_all })
    }

    pub fn cancel_request(&mut self) {
        (self.wanted, self.cq_room) = (0, 0);
    }

    /// Whether there is a request that no event has told of.
    #[inline]
    pub fn needs_event(&self) -> bool {
        self.wanted != 0 && !self.announced
    }

    pub fn announce(&mut self) -> i32 {
        self.announced = true;
        self.wanted
    }

    pub fn suffice_for_init(&self, hca: &Hca) -> bool {
        self.held() >= needed_to_init(hca)
    }

    /// Whether a command must wait for pages that the driver has been asked for. This happens only
    /// with irregular timing, and catches a driver that cannot give pages while another command is
    /// in flight.
    pub fn blocks(&self, hca: &Hca, opcode: Opcode) -> bool {
        let short = hca.timing.is_irregular() && self.announced && self.wanted > 0;
        short && [Opcode::CREATE_SQ, Opcode::CREATE_RQ].contains(&opcode)
    }

    /// Checks that the next page in turn is still mapped and unchanged. It runs after every
    /// command.
    pub fn check_next(&mut self, hca: &mut Hca, host: &mut dyn Host) {
        let next = self.held.range(self.cursor + 1..).next().or(self.held.first());
        if let Some(&page) = next.filter(|_| hca.stage != Stage::Disabled) {
            self.cursor = page;
            inspect(hca, host, page);
        }
    }

    /// Asks for more if there are now more CQs than ever.
    pub fn grow_for(&mut self, cqs: usize) {
        if cqs > self.cq_room {
            self.cq_room += CQS_PER_GROWTH;
            self.request(GROWTH_PAGES);
        }
    }
}

fn needed_to_init(hca: &Hca) -> usize {
    let qps = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_QP);
    hca.profile.boot_pages + hca.profile.init_pages(qps)
}

fn inspect(hca: &mut Hca, host: &mut dyn Host, page: u64) {
    let mut found = [0; ADAPTER_PAGE_SIZE];
    if let Err(fault) = host.read(page, &mut found) {
        hca.stats.note_fault(fault, "reading a firmware page");
        hca.halt(HealthSyndrome::ICM_FETCH_PCI_ERR);
    } else if found != CONTENTS {
        tracing::debug!("the host wrote to firmware page {page:#x}");
        hca.halt(HealthSyndrome::ICM_PAGE_ERR);
    }
}

fn query(pages: &mut Pages, hca: &mut Hca, command: &mut Command) -> Outcome {
    let stage = PageStage(command.op_mod());
    command.finish()?;
    let lacking = |needed: usize| match hca.stage {
        Stage::Running => 0,
        _ => needed.saturating_sub(pages.held()) as i32,
    };
    let count = match stage {
        PageStage::BOOT_PAGES => lacking(hca.profile.boot_pages),
        PageStage::INIT_PAGES => lacking(needed_to_init(hca)),
        PageStage::REGULAR_PAGES => pages.wanted,
        _ => return Err(Refusal::bad_parameter("no such stage of pages")),
    };
    command.reply(query_pages_out::NUM_PAGES, count.cast_unsigned())
}

fn manage(pages: &mut Pages, hca: &mut Hca, command: &mut Command) -> Outcome {
    let count = command.get(manage_pages_in::INPUT_NUM_ENTRIES);
    let pages = match (command.get(manage_pages_in::FUNCTION_ID) as u16, pages) {
        (0, pages) => pages,
        (VF, Pages { of_vf: Some(pages), .. }) => &mut **pages,
        _ => return Err(Refusal::bad_parameter("no pages were asked for that function")),
    };
    match PageAction(command.op_mod()) {
        PageAction::ALLOCATION_FAIL => {
            command.finish()?;
            pages.wanted = pages.wanted.min(0);
            Ok(())
        }
        PageAction::ALLOCATION_SUCCESS => take_from_host(pages, hca, command, count),
        PageAction::HCA_RETURN_PAGES => return_to_host(pages, hca, command, count as usize),
        _ => Err(Refusal::bad_parameter("no such action on pages")),
    }
}

fn take_from_host(pages: &mut Pages, hca: &mut Hca, command: &mut Command, count: u64) -> Outcome {
    let listed = command.list(manage_pages_in::PAS, count)?;
    command.finish()?;
    let given = BTreeSet::from_iter(listed);
    let all_new = given.len() as u64 == count && given.is_disjoint(&pages.held);
    require(all_new, "a page is given twice")?;
    let aligned = given.iter().all(|page| page.is_multiple_of(ADAPTER_PAGE_SIZE as u64));
    require(aligned, "a page is not aligned to 4 KiB")?;
    for &page in &given {
        command.host.write(page, &CONTENTS).map_err(|fault| {
            hca.stats.note_fault(fault, "taking a page");
            Refusal::bad_parameter("a page is not mapped").about(fault)
        })?;
    }

    pages.held.extend(given);
    pages.wanted -= pages.wanted.clamp(0, count as i32);
    Ok(())
}

fn return_to_host(
    pages: &mut Pages,
    hca: &mut Hca,
    command: &mut Command,
    asked: usize,
) -> Outcome {
    command.finish()?;
    let offered = pages.wanted.min(0).unsigned_abs() as usize;
    let spare = if hca.stage == Stage::Running { offered } else { pages.held() };
    let room = command.output.len().saturating_sub(manage_pages_out::BYTES) / size_of::<u64>();
    let count = asked.min(spare).min(room);
    for index in 0..count {
        let Some(page) = pages.held.pop_last() else { break };
        inspect(hca, command.host, page);
        command.reply(manage_pages_out::PAS.at(index), page)?;
    }
    pages.wanted += count.min(offered) as i32;
    command.reply(manage_pages_out::OUTPUT_NUM_ENTRIES, count as u64)
}
