//! Checks of the memlock limit and of free hugepages.

use cxpmd_mem::{HugePageSource, PageSize, huge_page_sources};

use super::{Host, attribute};
use crate::Fault;

const CAP_IPC_LOCK: u32 = 14;
/// The user id map of the initial user namespace, the only one whose capabilities VFIO honours.
const IDENTITY_UID_MAP: [&str; 3] = ["0", "0", "4294967295"];

impl Host {
    /// Checks that `RLIMIT_MEMLOCK` lets this process map `len` more bytes for DMA. A program
    /// passes its total, to get one error for all of it. Memory mapped for two functions counts
    /// twice.
    pub fn check_memlock(&self, len: usize) -> Result<(), Fault> {
        // The limit may be the word `unlimited`.
        let limit = self.own_field("limits", "Max locked memory").and_then(|n| n.parse().ok());
        let locked_kib = self.own_field("status", "VmLck:").and_then(|n| n.parse::<u64>().ok());
        let needed = locked_kib.unwrap_or(0).saturating_mul(1024).saturating_add(len as u64);
        match limit {
            Some(allowed) if needed > allowed && !self.may_lock_any_amount() => {
                Err(Fault::MemlockTooLow { needed, allowed })
            }
            _ => Ok(()),
        }
    }

    /// Finds hugepages that are free and that the process's cgroups allow, on `node` if possible, for
    /// allocations of these sizes in bytes. Each allocation is rounded up to whole pages.
    pub fn check_hugepages(
        &self,
        blocks: &[usize],
        node: Option<u32>,
    ) -> Result<HugePageSource, Fault> {
        let sources = huge_page_sources(&self.root, blocks, PageSize::HUGE, node);
        sources.map(|best_first| best_first[0]).map_err(Fault::TooFewHugePages)
    }

    fn may_lock_any_amount(&self) -> bool {
        let capabilities = self.own_field("status", "CapEff:");
        let capabilities = capabilities.and_then(|bits| u64::from_str_radix(&bits, 16).ok());
        let in_initial_namespace = attribute(self.path("/proc/self/uid_map"))
            .is_none_or(|map| map.split_whitespace().eq(IDENTITY_UID_MAP));
        in_initial_namespace && capabilities.is_some_and(|bits| bits & (1 << CAP_IPC_LOCK) != 0)
    }

    /// The first word after `label` in one of this process's procfs files.
    fn own_field(&self, file: &str, label: &str) -> Option<String> {
        let text = attribute(self.path("/proc/self").join(file))?;
        let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
        rest.split_whitespace().next().map(str::to_owned)
    }
}
