//! The checksums that a send WQE's Ethernet segment asks for, and the headers that they are of.

use cxpmd_prm::{ChecksumFlags, SwpFlags, wqe_eth_seg};
use etherparse::{EtherType, IpNumber};

use super::checksum;
use super::tunnel::Parser;
use crate::hca::capabilities::Capabilities;
use crate::hca::cqe::Failure;
use crate::port::headers::{Headers, Ip, VLAN_LEN};

const INNER: u8 = ChecksumFlags::L3_INNER_CSUM.0 | ChecksumFlags::L4_INNER_CSUM.0;
const OUTER: u8 = ChecksumFlags::L3_CSUM.0 | ChecksumFlags::L4_CSUM.0;

#[derive(Clone, Copy)]
pub(super) struct Offloads {
    checksums: u8,
    /// With the software parser: what the WQE says of the outer headers, and of the inner ones.
    stated: Option<[Stated; 2]>,
}

/// An IP header and the one above it, as the software parser's fields give them.
#[derive(Clone, Copy)]
struct Stated {
    l3: usize,
    is_v6: bool,
    l4: Option<usize>,
    is_udp: bool,
}

/// The IP headers of a frame. The inner one is looked for only if a checksum of its is asked for.
#[derive(Clone, Copy)]
pub(super) struct Located {
    pub outer: Option<Ip>,
    pub inner: Option<Ip>,
}

impl Offloads {
    #[inline]
    pub fn read(segment: &[u8], allows_swp: bool) -> Result<Self, Failure> {
        let checksums = wqe_eth_seg::CS_FLAGS.get(segment) as u8;
        let has_offsets = segment[..wqe_eth_seg::CS_FLAGS.byte()] != [0; 4];
        if checksums & !(INNER | OUTER) != 0 {
            Err(Failure::bad_wqe("no such checksum"))
        } else if checksums & INNER != 0 && checksums & ChecksumFlags::L4_CSUM.0 != 0 {
            // ASSUMED: a card cannot do this. Neither Linux nor DPDK asks it to.
            Err(Failure::bad_wqe("the outer UDP checksum is asked for beside an inner one"))
        } else if has_offsets && !allows_swp {
            Err(Failure::bad_wqe("the queue was made without the software parser"))
        } else {
            Ok(Self { checksums, stated: has_offsets.then(|| Stated::read(segment)) })
        }
    }

    pub fn has_any(&self) -> bool {
        self.checksums != 0
    }

    pub fn asks(&self, flag: ChecksumFlags) -> bool {
        self.checksums & flag.0 != 0
    }

    pub fn uses_swp(&self) -> bool {
        self.stated.is_some()
    }

    pub fn locate(
        &self,
        parser: &Parser,
        capabilities: &Capabilities,
        frame: &[u8],
    ) -> Result<Located, Failure> {
        if let Some([outer, inner]) = self.stated {
            return Ok(Located {
                outer: Some(outer.find(frame)?),
                inner: Some(inner.find(frame)?),
            });
        }
        let parsed = parser.parse(capabilities, frame);
        let tunnel = parsed.tunnel.filter(|_| self.checksums & INNER != 0);
        Ok(Located { outer: parsed.outer.ip, inner: tunnel.and_then(|tunnel| tunnel.inner.ip) })
    }

    /// Fills in the checksums that are asked for and that the frame has.
    pub fn fill(&self, frame: &mut [u8], Located { outer, inner }: Located) {
        for (ip, network, transport) in [
            (inner, ChecksumFlags::L3_INNER_CSUM, ChecksumFlags::L4_INNER_CSUM),
            (outer, ChecksumFlags::L3_CSUM, ChecksumFlags::L4_CSUM),
        ] {
            let Some(ip) = ip else { continue };
            if self.asks(network) {
                checksum::fill_network(frame, &ip);
            }
            if self.asks(transport) {
                checksum::fill_transport(frame, &ip);
            }
        }
    }
}

impl Stated {
    #[cold]
    fn read(segment: &[u8]) -> [Self; 2] {
        use wqe_eth_seg::*;
        // The offsets do not count a tag that the card inserts.
        let tag = if INSERT_VLAN.is_set(segment) { VLAN_LEN } else { 0 };
        let offset = |field: cxpmd_prm::Bits| 2 * field.get(segment) as usize + tag;
        let has = |flag: SwpFlags| SWP_FLAGS.get(segment) & u64::from(flag) != 0;
        [
            (
                SWP_OUTER_L3_OFFSET,
                SwpFlags::OUTER_L3_IPV6,
                SWP_OUTER_L4_OFFSET,
                SwpFlags::OUTER_L4_UDP,
            ),
            (
                SWP_INNER_L3_OFFSET,
                SwpFlags::INNER_L3_IPV6,
                SWP_INNER_L4_OFFSET,
                SwpFlags::INNER_L4_UDP,
            ),
        ]
        .map(|(l3, v6, l4, udp)| Self {
            l3: offset(l3),
            is_v6: has(v6),
            l4: l4.is_set(segment).then(|| offset(l4)),
            is_udp: has(udp),
        })
    }

    /// A card would believe the WQE and damage the frame. The model says so instead.
    fn find(self, frame: &[u8]) -> Result<Ip, Failure> {
        let kind = if self.is_v6 { EtherType::IPV6 } else { EtherType::IPV4 };
        let agrees = |ip: &Ip| match self.l4 {
            Some(l4) => l4 == ip.payload && self.is_udp == (ip.protocol == IpNumber::UDP),
            None => !self.is_udp,
        };
        let mut ip = (Headers::of_network(frame, self.l3, kind).ip.filter(agrees))
            .ok_or(Failure::bad_wqe("the software parser's fields do not describe the frame"))?;
        ip.transport = ip.transport.filter(|_| self.l4.is_some());
        Ok(ip)
    }
}
