//! What peers tell each other, over any channel, before RDMA can start.
//!
//! Each has a text form and a binary form. Both are stored formats.

mod binary;
#[cfg(feature = "serde")]
mod serialize;
mod text;

use std::fmt;
use std::net::IpAddr;

use cxpmd_prm::qpc;

use super::OutOfRange;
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

    /// The `len` bytes from `offset`, or an error if they are not all inside it.
    ///
    /// Requests are checked against the new bounds when they are posted. The rkey is the same, so
    /// this does not confine a peer that ignores them.
    #[doc(alias("slice", "cut"))]
    #[inline(always)]
    pub fn range(self, offset: u64, len: u64) -> Result<Self, OutOfRange> {
        OutOfRange::check(offset as usize, len as usize, self.len as usize)?;
        Ok(Self { len, ..self.at(offset) })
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// How many reads and atomic requests it serves for an initiator at once. The text leaves out
    /// the default, 16. See [`Network::dc_max_reads`](super::Network::dc_max_reads).
    #[doc(alias = "max_dest_rd_atomic")]
    pub max_reads: usize,
}

const DEFAULT_MTU: usize = 1024;
/// What the DC targets of all known cards serve. UCX takes it of a peer that is older than the
/// ConnectX-7.
pub(super) const DEFAULT_DC_READS: usize = 16;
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
        Self { ip, mac: None, number, key, mtu: DEFAULT_MTU, max_reads: DEFAULT_DC_READS }
    }

    pub(super) fn check(&self) -> Result<()> {
        in_range("the target's number", self.number, 0..=MAX_QPN)?;
        in_range("the target's max_reads", self.max_reads, 1..=u8::MAX.into())?;
        check_mtu(self.mtu)
    }
}

fn unreadable(kind: &str, cause: &str) -> Error {
    Error::Config(format!("cannot read the peer's {kind} description: {cause}"))
}
