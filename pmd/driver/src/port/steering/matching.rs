//! A value and a mask over a frame's headers, which is how the card matches frames.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::Arc;

use cxpmd_prm::{Bits, Bytes, Nested, fte_match_param as param, fte_match_set_lyr_2_4 as headers};

use crate::port::MacAddress;

/// Both halves of an address as one number.
pub(crate) const SOURCE_MAC: Bits = Bits::new(headers::SMAC_47_16.offset, 48);
pub(crate) const DESTINATION_MAC: Bits = Bits::new(headers::DMAC_47_16.offset, 48);
pub(crate) const TCP: u8 = 6;
pub(crate) const UDP: u8 = 17;

/// The part of `fte_match_param` that is used. It starts with the outer headers, so a field of those
/// is a field of this too.
pub(crate) type Fields = [u8; param::MISC_PARAMETERS_4.byte()];

/// A version of the Internet Protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IpVersion {
    /// IPv4.
    V4,
    /// IPv6.
    V6,
}

impl IpVersion {
    pub(crate) const BOTH: [Self; 2] = [Self::V4, Self::V6];

    pub(crate) fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    pub(crate) fn ether_type(self) -> u16 {
        if self == Self::V4 { 0x0800 } else { 0x86dd }
    }
}

/// A frame's own headers, or those inside its tunnel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Level {
    Outer,
    Inner,
}

impl Level {
    pub fn headers(self) -> Nested {
        if self == Self::Outer { param::OUTER_HEADERS } else { param::INNER_HEADERS }
    }

    /// Where this level has a field of `fte_match_set_lyr_2_4`.
    pub fn at(self, field: Bits) -> Bits {
        self.headers().field(field)
    }
}

/// The frames whose headers equal `value` in the bits of `mask`. `value` has no other bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Match {
    pub mask: Fields,
    pub value: Fields,
}

impl Match {
    pub const ANY: Self = Self { mask: [0; _], value: [0; _] };

    pub fn masked(mut self, field: Bits, value: impl Into<u64>, mask: impl Into<u64>) -> Self {
        let mask = mask.into();
        field.set(&mut self.mask, mask);
        field.set(&mut self.value, value.into() & mask);
        self
    }

    pub fn exactly(self, field: Bits, value: impl Into<u64>) -> Self {
        self.masked(field, value, field.max())
    }

    /// The value of a field, if all its bits are compared.
    pub fn get(&self, field: Bits) -> Option<u64> {
        (field.get(&self.mask) == field.max()).then(|| field.get(&self.value))
    }

    pub fn sent_to(self, address: MacAddress) -> Self {
        self.exactly(DESTINATION_MAC, address.to_bits())
    }

    /// Matches the IP version by the Ethernet type, which every card supports.
    pub fn over(self, level: Level, version: IpVersion) -> Self {
        self.exactly(level.at(headers::ETHERTYPE), version.ether_type())
    }

    pub fn version(&self, level: Level) -> Option<IpVersion> {
        let ether_type = self.get(level.at(headers::ETHERTYPE))?;
        IpVersion::BOTH.into_iter().find(|version| ether_type == u64::from(version.ether_type()))
    }

    /// The same frames, with any inner IP version matched by its own field. A tunnel that carries IP
    /// has no inner Ethernet type, so Linux and DPDK do this where the card can.
    pub fn by_inner_version(self) -> Self {
        let at = |field| Level::Inner.at(field);
        self.version(Level::Inner).map_or(self, |version| {
            let number: u8 = if version == IpVersion::V4 { 4 } else { 6 };
            self.masked(at(headers::ETHERTYPE), 0u8, 0u8).exactly(at(headers::IP_VERSION), number)
        })
    }

    /// `value` and `mask` are of one version. An IPv4 address lies at the end of its field.
    pub fn address(mut self, level: Level, field: Bytes, value: IpAddr, mask: IpAddr) -> Self {
        let bits = |address| match address {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        };
        let place = level.headers();
        field.set(place.of_mut(&mut self.mask), &bits(mask).to_be_bytes());
        field.set(place.of_mut(&mut self.value), &(bits(value) & bits(mask)).to_be_bytes());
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
        let mut conflicts = 0;
        for at in 0..self.mask.len() {
            conflicts |= (self.value[at] ^ other.value[at]) & self.mask[at] & other.mask[at];
            self.mask[at] |= other.mask[at];
            self.value[at] |= other.value[at];
        }
        (conflicts == 0).then_some(self)
    }

    pub fn pack(&self) -> PackedMatch {
        PackedMatch { mask: Packed::of(&self.mask), value: Packed::of(&self.value) }
    }
}

/// A [`Match`] as it is kept, in about a fifth of the memory.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PackedMatch {
    pub mask: Packed,
    pub value: Packed,
}

impl PackedMatch {
    pub fn unpack(&self) -> Match {
        Match { mask: self.mask.unpack(), value: self.value.unpack() }
    }
}

/// The bytes of [`Fields`] that are not zero, each with its place. They sort as the whole would.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Packed(Arc<[(Reverse<u16>, u8)]>);

impl Packed {
    pub fn of(fields: &Fields) -> Self {
        let bytes = (0..).map(Reverse).zip(fields.iter().copied());
        Self(bytes.filter(|&(_, byte)| byte != 0).collect())
    }

    pub fn unpack(&self) -> Fields {
        let mut fields = [0; _];
        self.0.iter().for_each(|&(Reverse(at), byte)| fields[usize::from(at)] = byte);
        fields
    }
}
