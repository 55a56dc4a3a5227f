//! The host memory in which the firmware keeps its objects.

use std::collections::HashMap;
use std::sync::Arc;

use cxpmd_prm::{Opcode, PageAction, manage_pages_in, manage_pages_out};

use super::Command;
use crate::dma::{DmaBuf, DmaHeap};
use crate::error::{Error, Result};

/// The most pages that one command reclaims: a reply of twelve mailboxes, as in Linux.
const RECLAIM_BATCH: usize = 768;
/// A request beyond this total, 16 GiB, is taken for a firmware fault.
const MAX_PAGES: usize = 1 << 22;

/// A page request: the firmware wants `count` pages or, if that is negative, can give some back.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PageRequest {
    pub function: u16,
    pub count: i32,
}

/// What a posted `MANAGE_PAGES` is doing.
pub(crate) enum Transfer {
    Giving(Vec<u64>),
    Reclaiming { asked: usize },
    Declining(Error),
}

pub(crate) struct Pages {
    heap: Arc<DmaHeap>,
    /// By I/O address, with the function that each was given for.
    given: HashMap<u64, (u16, DmaBuf)>,
}

impl Pages {
    pub fn new(heap: Arc<DmaHeap>) -> Self {
        Self { heap, given: HashMap::new() }
    }

    /// A request to reclaim all the pages of one function, or `None` once no page is left.
    pub fn outstanding(&self) -> Option<PageRequest> {
        let &(function, _) = self.given.values().next()?;
        let count = self.given.values().filter(|page| page.0 == function).count();
        Some(PageRequest { function, count: -(count as i32) })
    }

    /// The command that answers `request`, or its first part. Hand its outcome to
    /// [`Pages::finish`].
    pub fn answer(&mut self, request: PageRequest) -> (Command, Transfer) {
        let command = |action, count: usize, listed| {
            Command::new(Opcode::MANAGE_PAGES, manage_pages_in::PAS.end(listed))
                .op_mod(action)
                .with(manage_pages_in::FUNCTION_ID, request.function)
                .with(manage_pages_in::INPUT_NUM_ENTRIES, count as u64)
        };
        let count = request.count.unsigned_abs() as usize;
        if request.count < 0 {
            let asked = count.min(RECLAIM_BATCH);
            let reclaim = command(PageAction::HCA_RETURN_PAGES, asked, 0);
            return (
                reclaim.reply(manage_pages_out::PAS.end(asked)),
                Transfer::Reclaiming { asked },
            );
        }
        match self.allocate(request.function, count) {
            Ok(addresses) => {
                let mut give = command(PageAction::ALLOCATION_SUCCESS, count, count);
                for (index, &address) in addresses.iter().enumerate() {
                    manage_pages_in::PAS.at(index).set(&mut give.input, address);
                }
                (give, Transfer::Giving(addresses))
            }
            Err(error) => (command(PageAction::ALLOCATION_FAIL, 0, 0), Transfer::Declining(error)),
        }
    }

    /// Records the outcome of a transfer, and returns how many pages moved.
    pub fn finish(&mut self, transfer: Transfer, outcome: Result<Vec<u8>>) -> Result<usize> {
        match (transfer, outcome) {
            (Transfer::Declining(error), _) => Err(error),
            (Transfer::Giving(addresses), Ok(_)) => Ok(addresses.len()),
            // After any other failure the firmware may be using them, so they stay until a reset.
            (Transfer::Giving(addresses), Err(error)) if error.is_refusal() => {
                addresses.iter().for_each(|address| drop(self.given.remove(address)));
                Err(error)
            }
            (Transfer::Reclaiming { asked }, Ok(reply)) => self.take_back(asked, &reply),
            (_, Err(error)) => Err(error),
        }
    }

    fn allocate(&mut self, function: u16, count: usize) -> Result<Vec<u64>> {
        if self.given.len() + count > MAX_PAGES {
            return Err(Error::Firmware(format!("the firmware asks for {count} more pages")));
        }
        let pages = self.heap.firmware_pages(count)?;
        let addresses = pages.iter().map(DmaBuf::iova).collect();
        self.given.extend(pages.into_iter().map(|page| (page.iova(), (function, page))));
        Ok(addresses)
    }

    fn take_back(&mut self, asked: usize, reply: &[u8]) -> Result<usize> {
        let count = manage_pages_out::OUTPUT_NUM_ENTRIES.get(reply) as usize;
        if count > asked {
            let fault = format!("MANAGE_PAGES returned {count} pages when asked for {asked}");
            return Err(Error::Firmware(fault));
        }
        for index in 0..count {
            let address = manage_pages_out::PAS.at(index).get(reply);
            self.given.remove(&address).ok_or_else(|| {
                Error::Firmware(format!("MANAGE_PAGES returned {address:#x}, which it never had"))
            })?;
        }
        Ok(count)
    }
}
