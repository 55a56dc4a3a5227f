//! A value and a mask over the outer headers, which is how the card matches frames.

use std::net::IpAddr;

use cxpmd_prm::{Bits, Bytes, fte_match_set_lyr_2_4 as headers};

use crate::port::MacAddress;

/// Both halves of an address as one number.
pub(crate) const SOURCE_MAC: Bits = Bits::new(headers::SMAC_47_16.offset, 48);
pub(crate) const DESTINATION_MAC: Bits = Bits::new(headers::DMAC_47_16.offset, 48);
pub(crate) const TCP: u8 = 6;
pub(crate) const UDP: u8 = 17;

/// A version of the Internet Protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IpVersion {
    /// IPv4.
    V4,
    /// IPv6.
    V6,
}

impl IpVersion {
    pub(crate) fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

/// The outer headers of `fte_match_param`.
pub(crate) type Headers = [u8; headers::BYTES];

/// The frames whose headers equal `value` in the bits of `mask`. `value` has no other bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Match {
    pub mask: Headers,
    pub value: Headers,
}

impl Match {
    pub const ANY: Self = Self { mask: [0; headers::BYTES], value: [0; headers::BYTES] };

    pub fn masked(mut self, field: Bits, value: impl Into<u64>, mask: impl Into<u64>) -> Self {
        let mask = mask.into();
        field.set(&mut self.mask, mask);
        field.set(&mut self.value, value.into() & mask);
        self
    }

    pub fn exactly(self, field: Bits, value: impl Into<u64>) -> Self {
        self.masked(field, value, field.max())
    }

    pub fn sent_to(self, address: MacAddress) -> Self {
        self.exactly(DESTINATION_MAC, address.to_bits())
    }

    /// Matches the IP version by the Ethernet type, which every card supports.
    pub fn over(self, version: IpVersion) -> Self {
        let ether_type: u16 = if version == IpVersion::V4 { 0x0800 } else { 0x86dd };
        self.exactly(headers::ETHERTYPE, ether_type)
    }

    /// `value` and `mask` are of one version. An IPv4 address lies at the end of its field.
    pub fn address(mut self, field: Bytes, value: IpAddr, mask: IpAddr) -> Self {
        let bits = |address| match address {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        };
        field.set(&mut self.mask, &bits(mask).to_be_bytes());
        field.set(&mut self.value, &(bits(value) & bits(mask)).to_be_bytes());
        self
    }

    pub fn untagged(self) -> Self {
        self.exactly(headers::CVLAN_TAG, false).exactly(headers::SVLAN_TAG, false)
    }

    pub fn tagged(self) -> Self {
        self.exactly(headers::CVLAN_TAG, true)
    }

    /// The frames that match both, or `None` if no frame can.
    pub fn and(mut self, other: &Self) -> Option<Self> {
        for at in 0..headers::BYTES {
            if (self.value[at] ^ other.value[at]) & self.mask[at] & other.mask[at] != 0 {
                return None;
            }
            self.mask[at] |= other.mask[at];
            self.value[at] |= other.value[at];
        }
        Some(self)
    }
}
