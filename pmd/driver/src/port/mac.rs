use std::fmt;
use std::str::FromStr;

/// An Ethernet address. It parses from six hexadecimal pairs with `:` or `-` between, in any case.
#[doc(alias = "rte_ether_addr")]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MacAddress(pub [u8; 6]);

/// Text that is no Ethernet address.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a MAC address, which looks like 02:00:5e:10:00:01")]
pub struct ParseMacError(String);

impl MacAddress {
    /// `ff:ff:ff:ff:ff:ff`.
    pub const BROADCAST: Self = Self([0xff; 6]);
    /// The one bit that makes an address a group's.
    pub(crate) const GROUP_BIT: Self = Self([1, 0, 0, 0, 0, 0]);

    /// Whether a single station can have it: it is neither a group's nor all zeros.
    pub fn is_unicast(self) -> bool {
        self.0[0] & Self::GROUP_BIT.0[0] == 0 && self != Self::default()
    }

    /// As a number, the way that the firmware's structures hold it.
    pub(crate) fn to_bits(self) -> u64 {
        self.0.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    pub(crate) fn from_bits(bits: u64) -> Self {
        let [_, _, address @ ..] = bits.to_be_bytes();
        Self(address)
    }
}

impl FromStr for MacAddress {
    type Err = ParseMacError;

    fn from_str(text: &str) -> Result<Self, ParseMacError> {
        let byte = |pair: &str| {
            let digits = pair.len() <= 2 && pair.bytes().all(|digit| digit.is_ascii_hexdigit());
            u8::from_str_radix(pair, 16).ok().filter(|_| digits)
        };
        let bytes: Option<Vec<u8>> = text.split([':', '-']).map(byte).collect();
        let address = bytes.and_then(|bytes| bytes.try_into().ok());
        address.map(Self).ok_or_else(|| ParseMacError(text.into()))
    }
}

impl fmt::Display for MacAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

impl fmt::Debug for MacAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_read_the_same_and_near_misses_are_refused() {
        for text in ["02:0a:5e:10:00:ff", "02-0A-5E-10-00-FF", "2:a:5e:10:0:ff"] {
            assert_eq!(text.parse(), Ok(MacAddress([2, 0xa, 0x5e, 0x10, 0, 0xff])));
        }
        for text in
            ["", "02:00:00:00:00", "02:00:00:00:00:00:00", "02:00:00:00:00:+1", "002:0:0:0:0:1"]
        {
            assert!(text.parse::<MacAddress>().is_err(), "{text}");
        }
    }
}
