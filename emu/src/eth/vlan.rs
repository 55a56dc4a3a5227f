//! The card's own insertion of a VLAN tag, which a send WQE's Ethernet segment asks for.

use cxpmd_prm::{
    WqeOpcode, per_protocol_networking_offload_caps as offloads, wqe_ctrl_seg as control,
    wqe_eth_seg,
};
use etherparse::EtherType;

use crate::hca::Hca;
use crate::hca::cqe::Failure;
use crate::port::headers::{TYPE_AT, VLAN_LEN};

/// Checks a WQE whose Ethernet segment has the insert bit.
///
/// ASSUMED: a card refuses the bit wherever Linux and DPDK avoid it. They set it only with
/// `wqe_vlan_insert`, and only in a SEND with no inlined header; elsewhere they inline the tag.
#[cold]
pub(super) fn check_request(hca: &Hca, wqe: &[u8]) -> Result<(), Failure> {
    let segment = &wqe[control::BYTES..];
    // The bit for an 802.1ad tag is the lowest one of the header's length.
    let inlines = wqe_eth_seg::INLINE_HDR_SZ.get(segment) > wqe_eth_seg::INSERT_SVLAN.get(segment);
    if hca.capabilities.ethernet(offloads::WQE_VLAN_INSERT) == 0 {
        Err(Failure::bad_wqe("the function does not insert VLAN tags"))
    } else if WqeOpcode::read(control::OPCODE, wqe) != WqeOpcode::SEND {
        Err(Failure::bad_wqe("only a SEND can have a VLAN tag inserted"))
    } else if inlines {
        Err(Failure::bad_wqe("the tag to insert takes the place of an inlined header"))
    } else {
        Ok(())
    }
}

/// Puts the tag of an Ethernet segment behind the addresses of the `len` bytes at the start of
/// `frame`, and gives their new length.
pub(super) fn insert(segment: &[u8], frame: &mut [u8], len: usize) -> Result<usize, Failure> {
    let tagged = frame.get_mut(TYPE_AT..len + VLAN_LEN);
    let tagged = tagged.ok_or(Failure::bad_length("the message is too long"))?;
    let kind = if wqe_eth_seg::INSERT_SVLAN.is_set(segment) {
        EtherType::PROVIDER_BRIDGING
    } else {
        EtherType::VLAN_TAGGED_FRAME
    };
    let tag = [kind.0, wqe_eth_seg::VLAN_TCI.get(segment) as u16].map(u16::to_be_bytes);
    tagged.rotate_right(VLAN_LEN);
    tagged[..VLAN_LEN].copy_from_slice(tag.as_flattened());
    Ok(len + VLAN_LEN)
}
