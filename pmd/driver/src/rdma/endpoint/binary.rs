//! The binary form, which docs/rdma.md lays out. Numbers are big-endian.
//!
//! A value has one encoding, and a reader refuses all others. A field that is out of range is
//! written as a value that is refused too, and never cut down to a valid one.

use std::net::{IpAddr, Ipv6Addr};

use super::{DEFAULT_DC_READS, DcEndpoint, RcEndpoint, Remote, unreadable};
use crate::error::{Error, Result};
use crate::port::MacAddress;
use crate::rdma::network::gid_bytes;

const VERSION: u8 = 1;
/// That of a DC endpoint whose `max_reads` is not the default. All others keep version 1, which
/// earlier releases read.
const DC_WITH_MAX_READS: u8 = 2;

/// The offsets in a `Remote`.
mod remote {
    pub const ADDRESS: usize = 0;
    pub const LEN: usize = 8;
    pub const KEY: usize = 16;
}

/// The offsets in an endpoint. The two kinds differ only after `MAX_READS`.
mod at {
    pub const KIND: usize = 0;
    pub const VERSION: usize = 1;
    pub const MTU: usize = 2;
    pub const NUMBER: usize = 4;
    pub const GID: usize = 8;
    pub const MAC: usize = 24;
    pub const HAS_MAC: usize = 30;
    pub const MAX_READS: usize = 31;
    pub const RC_PSN: usize = 32;
    pub const DC_KEY: usize = 32;
}

impl Remote {
    /// The length of the binary form.
    pub const BYTES: usize = 20;

    /// The binary form: the address, the length and the rkey, each big-endian. It has no kind or
    /// version, since it is meant to be a field of the application's own messages.
    #[inline]
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        put(&mut bytes, remote::ADDRESS, self.address().to_be_bytes());
        put(&mut bytes, remote::LEN, self.len().to_be_bytes());
        put(&mut bytes, remote::KEY, self.key().to_be_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote. It fails only if `bytes` is not
    /// [`BYTES`](Self::BYTES) long.
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        if bytes.len() != Self::BYTES {
            return Err(wrong_length("region", bytes.len(), Self::BYTES));
        }
        Ok(Self::new(
            u64::from_be_bytes(get(bytes, remote::ADDRESS)),
            u64::from_be_bytes(get(bytes, remote::LEN)),
            u32::from_be_bytes(get(bytes, remote::KEY)),
        ))
    }
}

impl RcEndpoint {
    /// The length of the binary form.
    pub const BYTES: usize = 36;

    /// The binary form, which starts with its kind and version.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let Self { ip, mac, number, psn, mtu, max_reads } = self;
        let mut bytes = Header { ip, mac, number, mtu }.write(RC);
        bytes[at::MAX_READS] = max_reads.try_into().unwrap_or(0);
        put(&mut bytes, at::RC_PSN, psn.to_be_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote. Another kind, version or length is an error,
    /// and so is any value that the text may not have.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let Header { ip, mac, number, mtu } = Header::read(RC, bytes)?;
        let psn = u32::from_be_bytes(get(bytes, at::RC_PSN));
        let endpoint = Self { ip, mac, number, psn, mtu, max_reads: bytes[at::MAX_READS].into() };
        endpoint.check().map(|()| endpoint)
    }
}

impl DcEndpoint {
    /// The length of the binary form.
    pub const BYTES: usize = 40;

    /// The binary form, which starts with its kind and version.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let Self { ip, mac, number, key, mtu, max_reads } = self;
        let mut bytes = Header { ip, mac, number, mtu }.write(DC);
        if max_reads != DEFAULT_DC_READS {
            bytes[at::VERSION] = DC_WITH_MAX_READS;
            bytes[at::MAX_READS] = max_reads.try_into().unwrap_or(0);
        }
        put(&mut bytes, at::DC_KEY, key.to_be_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote. Another kind, version or length is an error,
    /// and so is any value that the text may not have.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let Header { ip, mac, number, mtu } = Header::read(DC, bytes)?;
        let max_reads = match (bytes[at::VERSION], bytes[at::MAX_READS].into()) {
            (VERSION, 0) => Ok(DEFAULT_DC_READS),
            (VERSION, _) => Err("its reserved byte is not 0"),
            (_, DEFAULT_DC_READS) => Err("with the default max_reads it must have version 1"),
            (_, given) => Ok(given),
        };
        let max_reads = max_reads.map_err(|cause| unreadable(DC.name, cause))?;
        let key = u64::from_be_bytes(get(bytes, at::DC_KEY));
        let endpoint = Self { ip, mac, number, key, mtu, max_reads };
        endpoint.check().map(|()| endpoint)
    }
}

#[derive(Clone, Copy)]
struct Kind {
    code: u8,
    /// The first word of the text form.
    name: &'static str,
    len: usize,
    newest_version: u8,
}

const RC: Kind = Kind { code: 1, name: "rc", len: RcEndpoint::BYTES, newest_version: VERSION };
const DC: Kind =
    Kind { code: 2, name: "dc", len: DcEndpoint::BYTES, newest_version: DC_WITH_MAX_READS };

impl Kind {
    /// The length is checked last, since another kind or version explains a wrong one.
    fn check(self, bytes: &[u8]) -> Result<()> {
        let cause = match *bytes {
            [code, ..] if code != self.code => match [RC, DC].iter().find(|it| it.code == code) {
                Some(other) => format!("its kind is {}", other.name),
                None => format!("it starts with the byte {code}, not with {}", self.code),
            },
            [_, version, ..] if !(VERSION..=self.newest_version).contains(&version) => {
                let known = match self.newest_version {
                    VERSION => format!("version {VERSION}"),
                    newest => format!("versions {VERSION} to {newest}"),
                };
                format!("it has version {version}, and this cxpmd reads only {known}")
            }
            _ if bytes.len() != self.len => {
                return Err(wrong_length(self.name, bytes.len(), self.len));
            }
            _ => return Ok(()),
        };
        Err(unreadable(self.name, &cause))
    }
}

/// The fields that both kinds of endpoint have.
struct Header {
    ip: IpAddr,
    mac: Option<MacAddress>,
    number: u32,
    mtu: usize,
}

impl Header {
    fn write<const LEN: usize>(self, kind: Kind) -> [u8; LEN] {
        let mut bytes = [0; LEN];
        bytes[at::KIND] = kind.code;
        bytes[at::VERSION] = VERSION;
        put(&mut bytes, at::MTU, u16::try_from(self.mtu).unwrap_or(0).to_be_bytes());
        put(&mut bytes, at::NUMBER, self.number.to_be_bytes());
        put(&mut bytes, at::GID, gid_bytes(self.ip));
        put(&mut bytes, at::MAC, self.mac.unwrap_or_default().0);
        bytes[at::HAS_MAC] = self.mac.is_some().into();
        bytes
    }

    /// If this succeeds, `bytes` has the length of its kind.
    fn read(kind: Kind, bytes: &[u8]) -> Result<Self> {
        kind.check(bytes)?;
        let mac = match (bytes[at::HAS_MAC], get(bytes, at::MAC)) {
            (0, [0, 0, 0, 0, 0, 0]) => None,
            (1, mac) => Some(MacAddress(mac)),
            _ => return Err(unreadable(kind.name, "its MAC address does not fit its MAC flag")),
        };
        Ok(Self {
            ip: Ipv6Addr::from(get::<16>(bytes, at::GID)).to_canonical(),
            mac,
            number: u32::from_be_bytes(get(bytes, at::NUMBER)),
            mtu: u16::from_be_bytes(get(bytes, at::MTU)).into(),
        })
    }
}

#[cold]
fn wrong_length(kind: &str, len: usize, expected: usize) -> Error {
    unreadable(kind, &format!("it has {len} bytes, not {expected}"))
}

#[inline(always)]
fn put<const LEN: usize>(bytes: &mut [u8], offset: usize, field: [u8; LEN]) {
    bytes[offset..][..LEN].copy_from_slice(&field);
}

#[inline(always)]
fn get<const LEN: usize>(bytes: &[u8], offset: usize) -> [u8; LEN] {
    let mut field = [0; LEN];
    field.copy_from_slice(&bytes[offset..][..LEN]);
    field
}
