//! What peers tell each other, over any channel, before RDMA can start.
//!
//! Each has a one-line text form, `kind,key=value,…`. Parsing ignores keys that it does not know,
//! so later versions may add some.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use cxpmd_prm::qpc;

use super::network::check_mtu;
use crate::error::{Error, Result, in_range};
use crate::port::MacAddress;
use crate::rings::Segment;

/// A range of a peer's memory: the `remote_addr` and `rkey` of verbs, and a length. Its text is
/// `region,address=0x3b9e41c7d2a05000,len=4096,key=0x1c2d01`.
#[doc(alias("remote_addr", "rkey"))]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Remote {
    /// The address and the rkey, encoded as a WQE's remote address segment.
    raddr: [u64; 2],
    len: u64,
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Remote({self})")
    }
}

impl Remote {
    /// The `len` bytes at a peer's `address`, whose rkey is `key`.
    #[inline(always)]
    pub const fn new(address: u64, len: u64, key: u32) -> Self {
        Self { raddr: [address.to_be(), ((key as u64) << 32).to_be()], len }
    }

    /// The part from `offset` on. Past the end it has no bytes, so requests for it are refused.
    #[inline(always)]
    pub const fn at(self, offset: u64) -> Self {
        Self::new(self.address().wrapping_add(offset), self.len.saturating_sub(offset), self.key())
    }

    /// Where it starts.
    #[doc(alias = "remote_addr")]
    #[inline(always)]
    pub const fn address(self) -> u64 {
        u64::from_be(self.raddr[0])
    }

    /// Its size in bytes.
    #[inline(always)]
    pub const fn len(self) -> u64 {
        self.len
    }

    /// Whether it has no bytes.
    #[inline(always)]
    pub const fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Its rkey.
    #[doc(alias = "rkey")]
    #[inline(always)]
    pub const fn key(self) -> u32 {
        (u64::from_be(self.raddr[1]) >> 32) as u32
    }

    #[inline(always)]
    pub(super) fn segment(self) -> Segment {
        Segment(self.raddr)
    }
}

/// One end of an RC connection. Its text is
/// `rc,ip=10.0.0.1,mac=02:c5:00:00:00:01,number=0x1a2,psn=0x5bd17e,mtu=1024,max_reads=16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RcEndpoint {
    /// Its address, which is its GID.
    #[doc(alias = "dgid")]
    pub ip: IpAddr,
    /// Its MAC address. Without one, the port uses ARP or neighbour discovery.
    pub mac: Option<MacAddress>,
    /// Its QP number.
    #[doc(alias("dest_qp_num", "QPN"))]
    pub number: u32,
    /// The packet sequence number (PSN) of its first packet.
    #[doc(alias("rq_psn", "sq_psn"))]
    pub psn: u32,
    /// Its RoCE MTU: the most payload in a packet. If the text has none, 1,024.
    #[doc(alias = "path_mtu")]
    pub mtu: usize,
    /// Its `max_dest_rd_atomic`: how many reads and atomic requests it serves at once. If the text
    /// has none, 1.
    #[doc(alias("max_dest_rd_atomic", "max_rd_atomic"))]
    pub max_reads: usize,
}

/// A DC target. Its text is
/// `dc,ip=10.0.0.1,mac=02:c5:00:00:00:01,number=0x1a2,key=0x9c1f0e5b7a33d204,mtu=1024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DcEndpoint {
    /// Its address, which is its GID.
    #[doc(alias = "dgid")]
    pub ip: IpAddr,
    /// Its MAC address. Without one, the port uses ARP or neighbour discovery.
    pub mac: Option<MacAddress>,
    /// Its DCT number.
    #[doc(alias = "remote_dctn")]
    pub number: u32,
    /// Its DC access key.
    #[doc(alias = "remote_dc_key")]
    pub key: u64,
    /// Its RoCE MTU, which its initiators must have too. If the text has none, 1,024.
    pub mtu: usize,
}

const DEFAULT_MTU: usize = 1024;
const MAX_QPN: u32 = qpc::REMOTE_QPN.max() as u32;

impl RcEndpoint {
    /// A queue pair of some other RDMA stack, with the defaults of the text form.
    pub fn new(ip: IpAddr, number: u32, psn: u32) -> Self {
        Self { ip, mac: None, number, psn, mtu: DEFAULT_MTU, max_reads: 1 }
    }

    pub(super) fn check(&self) -> Result<()> {
        in_range("the peer's queue pair number", self.number, 0..=MAX_QPN)?;
        in_range("the peer's PSN", self.psn, 0..=qpc::NEXT_RCV_PSN.max() as u32)?;
        in_range("the peer's max_reads", self.max_reads, 1..=u8::MAX.into())?;
        check_mtu(self.mtu)
    }
}

impl DcEndpoint {
    /// A target of some other RDMA stack, with the defaults of the text form.
    pub fn new(ip: IpAddr, number: u32, key: u64) -> Self {
        Self { ip, mac: None, number, key, mtu: DEFAULT_MTU }
    }

    pub(super) fn check(&self) -> Result<()> {
        in_range("the target's number", self.number, 0..=MAX_QPN)?;
        check_mtu(self.mtu)
    }
}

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
        write!(f, ",key={:#x},mtu={}", self.key, self.mtu)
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
        let mtu = fields.optional("mtu", parse_number)?.unwrap_or(defaults.mtu);
        let endpoint = Self { mac: fields.mac()?, mtu, ..defaults };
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
        Error::Config(format!("cannot read the peer's {} description: {cause}", self.kind))
    }
}

fn parse_number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let hexadecimal = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"));
    let number = hexadecimal.map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    number.ok()?.try_into().ok()
}
