//! Reading and writing the payload of a packet through an lkey or an rkey.

use std::sync::atomic::{Ordering, fence};

use crate::hca::Hca;
use crate::hca::mkey::{Access, KeyError, KeyedAddress};
use crate::host::Host;

pub(super) fn after(pointer: KeyedAddress, len: usize) -> KeyedAddress {
    KeyedAddress { address: pointer.address.wrapping_add(len as u64), ..pointer }
}

/// One read of payload over the bus.
pub(super) fn read(
    hca: &mut Hca,
    host: &mut dyn Host,
    at: KeyedAddress,
    access: Access,
    out: &mut [u8],
) -> Result<(), KeyError> {
    if out.is_empty() {
        return Ok(());
    }
    hca.stats.rdma_payload_reads += 1;
    hca.mkeys.read_as(host, at, access, out)
}

/// Like a card's, it shows only after all earlier writes: programs wait for data by watching a flag.
pub(super) fn write(
    hca: &Hca,
    host: &mut dyn Host,
    at: KeyedAddress,
    access: Access,
    bytes: &[u8],
) -> Result<(), KeyError> {
    fence(Ordering::Release);
    hca.mkeys.write_as(host, at, access, bytes)
}

/// Writes the last byte last, as a card does: programs wait for a message by watching it.
pub(super) fn write_in_order(
    hca: &Hca,
    host: &mut dyn Host,
    at: KeyedAddress,
    bytes: &[u8],
) -> Result<(), KeyError> {
    let Some((&last, body)) = bytes.split_last() else { return Ok(()) };
    write(hca, host, at, Access::RemoteWrite, body)?;
    write(hca, host, after(at, body.len()), Access::RemoteWrite, &[last])
}
