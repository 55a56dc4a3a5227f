//! PCI addresses.

use std::fmt;
use std::str::FromStr;

const MAX_DEVICE: u8 = 0x1f;
const MAX_FUNCTION: u8 = 7;

/// The address of a PCI function. It prints as Linux names it.
///
/// ```
/// let address: cxpmd_vfio::PciAddress = "3B:00.1".parse()?;
/// assert_eq!(address.to_string(), "0000:3b:00.1");
/// # Ok::<(), cxpmd_vfio::ParseAddressError>(())
/// ```
#[doc(alias("rte_pci_addr", "rte_pci_addr_parse", "BDF"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    domain: u32,
    bus: u8,
    device: u8,
    function: u8,
}

/// Text that is not a PCI address.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a PCI address such as 0000:3b:00.0 or 3b:00.0: {reason}")]
pub struct ParseAddressError {
    text: String,
    reason: String,
}

impl FromStr for PciAddress {
    type Err = ParseAddressError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse(text).map_err(|reason| ParseAddressError { text: text.to_owned(), reason })
    }
}

fn parse(text: &str) -> Result<PciAddress, String> {
    let wrong_form = || "the form is [DOMAIN:]BUS:DEVICE.FUNCTION".to_owned();
    let (rest, function) = text.rsplit_once('.').ok_or_else(wrong_form)?;
    let (domain, bus, device) = match rest.split(':').collect::<Vec<_>>()[..] {
        [bus, device] => ("0", bus, device),
        [domain, bus, device] => (domain, bus, device),
        _ => return Err(wrong_form()),
    };
    Ok(PciAddress {
        domain: field("domain", domain, u32::MAX)?,
        bus: field("bus", bus, u8::MAX)?,
        device: field("device", device, MAX_DEVICE)?,
        function: field("function", function, MAX_FUNCTION)?,
    })
}

fn field<T>(name: &str, digits: &str, max: T) -> Result<T, String>
where
    T: TryFrom<u32> + PartialOrd + fmt::LowerHex,
{
    u32::from_str_radix(digits, 16)
        .ok()
        .and_then(|value| T::try_from(value).ok())
        // `from_str_radix` takes a plus sign.
        .filter(|value| *value <= max && !digits.starts_with('+'))
        .ok_or_else(|| format!("the {name} must be a hexadecimal number from 0 to {max:x}"))
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { domain, bus, device, function } = self;
        f.pad(&format!("{domain:04x}:{bus:02x}:{device:02x}.{function}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_prints_as_linux_names_it() {
        for (text, name) in [
            ("0000:3b:00.0", "0000:3b:00.0"),
            ("3B:00.0", "0000:3b:00.0"),
            ("0:5:1f.7", "0000:05:1f.7"),
            ("A1b2:00:02.0", "a1b2:00:02.0"),
            ("10000:01:00.1", "10000:01:00.1"),
            ("00000000:ff:00.0", "0000:ff:00.0"),
            ("ffffffff:00:00.0", "ffffffff:00:00.0"),
        ] {
            assert_eq!(text.parse::<PciAddress>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn a_bad_address_is_refused_with_the_part_at_fault() {
        for (text, part) in [
            ("", "the form"),
            ("eth0", "the form"),
            ("3b:00", "the form"),
            ("0:0:3b:00.0", "the form"),
            ("100000000:3b:00.0", "the domain"),
            (":3b:00.0", "the domain"),
            ("100:00.0", "the bus"),
            ("+3b:00.0", "the bus"),
            ("../3b:00.0", "the bus"),
            ("3b:20.0", "the device"),
            ("3b:00.8", "the function"),
            ("3b:00.é", "the function"),
        ] {
            let message = text.parse::<PciAddress>().unwrap_err().to_string();
            assert!(message.contains(part), "{message}");
        }
    }
}
