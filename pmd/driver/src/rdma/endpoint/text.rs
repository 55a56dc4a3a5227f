//! The one-line text form, `kind,key=value,…`. Parsing ignores keys that it does not know, so later
//! versions may add some.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use super::{DEFAULT_DC_READS, DcEndpoint, RcEndpoint, Remote, unreadable};
use crate::error::{Error, Result};
use crate::port::MacAddress;

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "region,address={:#x},len={},key={:#x}", self.address(), self.len, self.key())
    }
}

impl fmt::Display for RcEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ip, mac, number, psn, mtu, max_reads } = *self;
        write_start(f, "rc", ip, mac, number)?;
        write!(f, ",psn={psn:#x},mtu={mtu},max_reads={max_reads}")
    }
}

impl fmt::Display for DcEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_start(f, "dc", self.ip, self.mac, self.number)?;
        write!(f, ",key={:#x},mtu={}", self.key, self.mtu)?;
        match self.max_reads {
            DEFAULT_DC_READS => Ok(()),
            other => write!(f, ",max_reads={other}"),
        }
    }
}

fn write_start(
    f: &mut fmt::Formatter<'_>,
    kind: &str,
    ip: IpAddr,
    mac: Option<MacAddress>,
    number: u32,
) -> fmt::Result {
    write!(f, "{kind},ip={ip}")?;
    if let Some(mac) = mac {
        write!(f, ",mac={mac}")?;
    }
    write!(f, ",number={number:#x}")
}

impl FromStr for Remote {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let fields = Fields::split("region", text)?;
        Ok(Self::new(fields.number("address")?, fields.number("len")?, fields.number("key")?))
    }
}

impl FromStr for RcEndpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let fields = Fields::split("rc", text)?;
        let defaults = Self::new(fields.ip()?, fields.number("number")?, fields.number("psn")?);
        let endpoint = Self {
            mac: fields.mac()?,
            mtu: fields.optional("mtu", parse_number)?.unwrap_or(defaults.mtu),
            max_reads: fields.optional("max_reads", parse_number)?.unwrap_or(defaults.max_reads),
            ..defaults
        };
        endpoint.check().map(|()| endpoint)
    }
}

impl FromStr for DcEndpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let fields = Fields::split("dc", text)?;
        let defaults = Self::new(fields.ip()?, fields.number("number")?, fields.number("key")?);
        let endpoint = Self {
            mac: fields.mac()?,
            mtu: fields.optional("mtu", parse_number)?.unwrap_or(defaults.mtu),
            max_reads: fields.optional("max_reads", parse_number)?.unwrap_or(defaults.max_reads),
            ..defaults
        };
        endpoint.check().map(|()| endpoint)
    }
}

struct Fields<'a> {
    kind: &'static str,
    pairs: Vec<(&'a str, &'a str)>,
}

impl<'a> Fields<'a> {
    /// Far longer than any that we write.
    const MAX_LEN: usize = 1024;

    fn split(kind: &'static str, text: &'a str) -> Result<Self> {
        let mut fields = Self { kind, pairs: Vec::new() };
        if text.len() > Self::MAX_LEN {
            return Err(fields.fault(&format!("it is longer than {} bytes", Self::MAX_LEN)));
        }
        let mut parts = text.split(',').map(str::trim);
        let found = parts.next().unwrap_or_default();
        if !found.eq_ignore_ascii_case(kind) {
            return Err(fields.fault(&format!("it starts with {found:?}, not with \"{kind},\"")));
        }
        for part in parts {
            let pair = part.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
            let (key, value) =
                pair.ok_or_else(|| fields.fault(&format!("{part:?} is not key=value")))?;
            if fields.pairs.iter().any(|pair| pair.0 == key) {
                return Err(fields.fault(&format!("{key:?} is given twice")));
            }
            fields.pairs.push((key, value));
        }
        Ok(fields)
    }

    fn optional<T>(&self, key: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(&(_, value)) = self.pairs.iter().find(|pair| pair.0 == key) else {
            return Ok(None);
        };
        parse(value).map(Some).ok_or_else(|| self.fault(&format!("{value:?} is no valid {key}")))
    }

    fn required<T>(&self, key: &str, parse: fn(&str) -> Option<T>) -> Result<T> {
        self.optional(key, parse)?.ok_or_else(|| self.fault(&format!("it lacks {key}=")))
    }

    fn number<T: TryFrom<u64>>(&self, key: &str) -> Result<T> {
        self.required(key, parse_number)
    }

    fn ip(&self) -> Result<IpAddr> {
        self.required("ip", |text| text.parse().ok().map(|ip: IpAddr| ip.to_canonical()))
    }

    fn mac(&self) -> Result<Option<MacAddress>> {
        self.optional("mac", |text| text.parse().ok())
    }

    fn fault(&self, cause: &str) -> Error {
        unreadable(self.kind, cause)
    }
}

fn parse_number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let hexadecimal = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"));
    let number = hexadecimal.map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    number.ok()?.try_into().ok()
}
