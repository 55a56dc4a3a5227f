//! All that the card can do to the machine that it is plugged into.

use std::collections::VecDeque;
use std::ops::Range;
use std::os::fd::OwnedFd;

use cxpmd_mem::{Window, barrier};

/// An access that the IOMMU refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("DMA fault at I/O address {iova:#x}")]
pub struct DmaFault {
    /// The first address that could not be reached.
    pub iova: u64,
}

/// Memory by I/O address, and interrupts. An access may span several maps.
pub trait Host {
    /// Copies bytes from the host.
    fn read(&mut self, iova: u64, out: &mut [u8]) -> Result<(), DmaFault>;

    /// Copies bytes to the host.
    fn write(&mut self, iova: u64, bytes: &[u8]) -> Result<(), DmaFault>;

    /// One aligned load of a big-endian word, such as a doorbell record, before all later reads.
    fn load_be32(&mut self, iova: u64) -> Result<u32, DmaFault>;

    /// Stores an ownership byte, after all earlier writes.
    fn publish(&mut self, iova: u64, byte: u8) -> Result<(), DmaFault>;

    /// Raises an MSI-X vector. Masking is the host's business.
    fn interrupt(&mut self, vector: u16);
}

/// Writes a CQE, an EQE or a command entry. Its last byte holds the ownership bit, so it is written
/// last.
#[inline]
pub(crate) fn publish_entry(
    host: &mut dyn Host,
    iova: u64,
    entry: &[u8; 64],
) -> Result<(), DmaFault> {
    let [body @ .., ownership] = entry;
    host.write(iova, body)?;
    host.publish(iova.wrapping_add(body.len() as u64), *ownership)
}

/// Addresses that differ only below this bit share a hint.
const HINT_SHIFT: u32 = 16;

/// An IOMMU: windows of memory by I/O address, and the eventfds that interrupts go to.
#[derive(Debug, Default)]
pub struct DmaMaps {
    /// In order of address. Guests map from the top down, and a deque grows cheaply at both ends.
    maps: VecDeque<Map>,
    /// By a few bits of an address, where the last search for such an address ended. Each is
    /// checked before use, so a change of the maps need not clear them.
    hints: [usize; 32],
    /// Addresses of this process at which no access may start, though they are mapped.
    denied: Range<usize>,
    /// For each enabled MSI-X vector. An interrupt that has none is lost.
    pub(crate) eventfds: Vec<Option<OwnedFd>>,
}

#[derive(Debug)]
struct Map {
    iova: u64,
    window: Window,
    writable: bool,
}

impl DmaMaps {
    /// Maps `window` at `iova`, in place of any map that starts inside it.
    pub fn insert(&mut self, iova: u64, window: Window, writable: bool) {
        self.remove(iova, window.len() as u64);
        let place = self.maps.partition_point(|map| map.iova < iova);
        self.maps.insert(place, Map { iova, window, writable });
    }

    /// Drops every map that starts in the `len` bytes from `iova`, and says how many did.
    pub fn remove(&mut self, iova: u64, len: u64) -> usize {
        let first = self.maps.partition_point(|map| map.iova < iova);
        let end = self.maps.partition_point(|map| map.iova < iova || map.iova - iova < len);
        self.maps.drain(first..end).count()
    }

    /// Drops every map.
    pub fn clear(&mut self) {
        self.maps.clear();
    }

    /// Has each access fault that starts at one of these addresses of the process, until others
    /// are denied in their place.
    pub fn deny(&mut self, addresses: Range<usize>) {
        self.denied = addresses;
    }

    /// The number of maps.
    pub fn len(&self) -> usize {
        self.maps.len()
    }

    /// Whether nothing is mapped.
    pub fn is_empty(&self) -> bool {
        self.maps.is_empty()
    }

    /// The window that holds `iova`, and the offset in it.
    #[inline]
    fn locate(&mut self, iova: u64, write: bool) -> Result<(&Window, usize), DmaFault> {
        let hint = &mut self.hints[(iova >> HINT_SHIFT) as usize % self.hints.len()];
        let is_below = |index: usize| self.maps.get(index).is_some_and(|map| map.iova <= iova);
        if !is_below(*hint) || is_below(*hint + 1) {
            *hint = self.maps.partition_point(|map| map.iova <= iova).saturating_sub(1);
        }
        match self.maps.get(*hint).filter(|map| map.iova <= iova) {
            Some(map) if iova - map.iova < map.window.len() as u64 && (map.writable || !write) => {
                let offset = (iova - map.iova) as usize;
                let is_denied = self.denied.contains(&(map.window.as_ptr().addr() + offset));
                if is_denied { Err(DmaFault { iova }) } else { Ok((&map.window, offset)) }
            }
            _ => Err(DmaFault { iova }),
        }
    }
}

impl Host for DmaMaps {
    fn read(&mut self, mut iova: u64, mut out: &mut [u8]) -> Result<(), DmaFault> {
        while !out.is_empty() {
            let (window, offset) = self.locate(iova, false)?;
            let (part, rest) = out.split_at_mut(out.len().min(window.len() - offset));
            window.read(offset, part);
            (iova, out) = (iova.wrapping_add(part.len() as u64), rest);
        }
        Ok(())
    }

    fn write(&mut self, mut iova: u64, mut bytes: &[u8]) -> Result<(), DmaFault> {
        while !bytes.is_empty() {
            let (window, offset) = self.locate(iova, true)?;
            let (part, rest) = bytes.split_at(bytes.len().min(window.len() - offset));
            window.write(offset, part);
            (iova, bytes) = (iova.wrapping_add(part.len() as u64), rest);
        }
        Ok(())
    }

    fn load_be32(&mut self, iova: u64) -> Result<u32, DmaFault> {
        let (window, offset) = self.locate(iova, false)?;
        let aligned = window.as_ptr().wrapping_add(offset).cast::<u32>().is_aligned();
        if !aligned || !window.contains(offset, size_of::<u32>()) {
            return Err(DmaFault { iova });
        }
        let word = window.load_be32(offset);
        barrier::from_device();
        Ok(word)
    }

    fn publish(&mut self, iova: u64, byte: u8) -> Result<(), DmaFault> {
        self.locate(iova, true).map(|(window, offset)| window.store_u8(offset, byte))
    }

    fn interrupt(&mut self, vector: u16) {
        if let Some(Some(eventfd)) = self.eventfds.get(usize::from(vector)) {
            signal(eventfd, vector.into());
        }
    }
}

/// Delivers an interrupt.
pub(crate) fn signal(eventfd: &OwnedFd, vector: usize) {
    if let Err(cause) = rustix::io::write(eventfd, &1u64.to_ne_bytes()) {
        tracing::warn!("cannot signal interrupt vector {vector}: {cause}");
    }
}

#[cfg(test)]
mod tests {
    use cxpmd_mem::Region;

    use super::*;

    #[test]
    fn an_access_spans_neighbouring_maps_and_faults_at_the_first_gap() {
        let page = || Window::from(Region::sparse(0x1000).unwrap()).slice(0, 0x1000).unwrap();
        let mut maps = DmaMaps::default();
        maps.insert(0x2000, page(), true);
        maps.insert(0x1000, page(), true);
        maps.insert(0x5000, page(), false);
        maps.write(0x1ffe, &[1, 2, 3, 4]).unwrap();
        assert_eq!(maps.load_be32(0x2000), Ok(0x0304_0000));
        assert_eq!(maps.read(0x2fff, &mut [0; 2]), Err(DmaFault { iova: 0x3000 }));
        assert_eq!(maps.read(0xfff, &mut [0]), Err(DmaFault { iova: 0xfff }));
        assert_eq!(maps.load_be32(0x5000), Ok(0));
        assert_eq!(maps.publish(0x5000, 1), Err(DmaFault { iova: 0x5000 }));
        assert_eq!((maps.remove(0x1000, 0x2000), maps.len()), (2, 1));
        // The last search ended at an index that is now gone, and then at one that is another map's.
        assert_eq!(maps.load_be32(0x5000), Ok(0));
        maps.insert(0x1000, page(), true);
        assert_eq!(maps.load_be32(0x5000), Ok(0));
        assert_eq!(maps.load_be32(0x2000), Err(DmaFault { iova: 0x2000 }));
    }
}
