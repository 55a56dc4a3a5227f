//! `gen=`: UDP frames over many flows, built once and shown in turn.

use std::net::Ipv4Addr;
use std::time::Duration;

use cxpmd_prm::VXLAN_UDP_PORT;
use etherparse::{EtherType, Ethernet2Header, Ipv4Header, PacketBuilder, UdpHeader};

use super::{Arrival, Wire, WireError, refuse};

const ADDRESSES_LEN: usize = 12;
const HEADERS_LEN: usize = Ethernet2Header::LEN + Ipv4Header::MIN_LEN + UdpHeader::LEN;
/// With the flag that says that there is a VNI.
const VXLAN_START: [u8; 4] = [8, 0, 0, 0];
const OUTER_LEN: usize = HEADERS_LEN + 8;
const SOURCE_MAC: [u8; 6] = [0x02, 0, 0, 0, 0xfe, 0x01];
/// From the range that RFC 2544 sets aside for benchmarks.
const FIRST_SOURCE: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const DESTINATION: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 1);
const FIRST_SOURCE_PORT: u16 = 49152;
const DISCARD_PORT: u16 = 9;
const TIME_TO_LIVE: u8 = 64;

/// Large frames get fewer flows, so that all of them stay in the cache.
const CACHE_BUDGET: usize = 1 << 20;
const MIN_FLOWS: usize = 128;
const MAX_FLOWS: usize = 1024;

/// The options that go with `gen=`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Traffic {
    pub count: Option<u64>,
    pub rate: Option<u64>,
    pub batch: Option<u64>,
    pub vlan: Option<u64>,
    pub vni: Option<u64>,
}

pub(super) struct Generator {
    /// One frame of each flow, end to end.
    frames: Vec<u8>,
    frame_len: usize,
    offset: usize,
    consumed: u64,
    /// The frames that the port has sent, but never more than it has taken.
    returned: u64,
    batch: Option<u64>,
    count: Option<u64>,
    /// How many frames are known to be due, which keeps the clock out of most peeks.
    due: u64,
    rate: Option<u64>,
    /// How long the rate has run, which leaves out the time in which the port took no input.
    running: Duration,
    /// The model's time up to which that is counted.
    counted_to: Option<Duration>,
}

impl Generator {
    pub(super) fn new(
        frame_len: usize,
        traffic: Traffic,
        port_mac: [u8; 6],
    ) -> Result<Self, WireError> {
        let Traffic { count, rate, batch, vlan, vni } = traffic;
        let tag = vlan.map(|id| [EtherType::VLAN_TAGGED_FRAME.0, id as u16].map(u16::to_be_bytes));
        let tag = tag.as_ref().map_or(&[][..], |words| words.as_flattened());
        let flows = (CACHE_BUDGET / frame_len).clamp(MIN_FLOWS, MAX_FLOWS);
        let mut frames = Vec::with_capacity(flows * frame_len);
        let headers_len = HEADERS_LEN + tag.len() + vni.map_or(0, |_| OUTER_LEN);
        if frame_len < headers_len {
            return Err(refuse(
                "gen",
                frame_len,
                format!("the headers alone take {headers_len} bytes"),
            ));
        }
        let datagram = |flow: usize, port, payload: &[u8]| {
            let (source, mut frame) =
                (Ipv4Addr::from_bits(FIRST_SOURCE.to_bits() + flow as u32), Vec::new());
            let written = PacketBuilder::ethernet2(SOURCE_MAC, port_mac)
                .ipv4(source.octets(), DESTINATION.octets(), TIME_TO_LIVE)
                .udp(FIRST_SOURCE_PORT + flow as u16, port)
                .write(&mut frame, payload);
            written.map(|()| frame).map_err(|error| refuse("gen", frame_len, error))
        };
        for flow in 0..flows {
            let payload: Vec<_> = (headers_len..frame_len).map(|at| (at + flow) as u8).collect();
            let mut frame = datagram(flow, DISCARD_PORT, &payload)?;
            if let Some(vni) = vni {
                let carried =
                    [&VXLAN_START, &((vni as u32) << 8).to_be_bytes(), &frame[..]].concat();
                frame = datagram(0, VXLAN_UDP_PORT, &carried)?;
            }
            frame.splice(ADDRESSES_LEN..ADDRESSES_LEN, tag.iter().copied());
            frames.extend(frame);
        }
        Ok(Self {
            frames,
            frame_len,
            offset: 0,
            consumed: 0,
            returned: 0,
            batch,
            count,
            due: 0,
            rate,
            running: Duration::ZERO,
            counted_to: None,
        })
    }

    fn due_by(&mut self, now: Duration) -> u64 {
        let paced = self.rate.and_then(|rate| {
            self.running += now.saturating_sub(self.counted_to.replace(now).unwrap_or(now));
            let intervals = self.running.as_nanos().checked_mul(rate.into())?
                / Duration::from_secs(1).as_nanos();
            u64::try_from(intervals + 1).ok()
        });
        let batched = self.batch.map(|batch| (self.returned / batch + 1).saturating_mul(batch));
        [paced, batched, self.count].into_iter().flatten().min().unwrap_or(u64::MAX)
    }
}

impl Wire for Generator {
    fn peek(&mut self, now: Duration) -> Result<Option<Arrival<'_>>, WireError> {
        if self.consumed >= self.due {
            self.due = self.due_by(now);
        }
        Ok((self.consumed < self.due).then(|| Arrival {
            frame: &self.frames[self.offset..][..self.frame_len],
            patient: self.rate.is_none(),
        }))
    }

    fn consume(&mut self) {
        self.consumed += 1;
        self.offset += self.frame_len;
        if self.offset == self.frames.len() {
            self.offset = 0;
        }
    }

    fn skip_to(&mut self, now: Duration) {
        self.counted_to = Some(now);
    }

    fn next_due(&self) -> Option<Duration> {
        let rate = self.rate.filter(|_| self.drained() != Some(true))?;
        let nanos = u128::from(self.consumed) * Duration::from_secs(1).as_nanos();
        let due = Duration::from_nanos(nanos.div_ceil(rate.into()).try_into().ok()?);
        Some(self.counted_to? + due.saturating_sub(self.running))
    }

    fn send(&mut self, _frame: &[u8], _now: Duration) -> Result<(), WireError> {
        self.returned = self.consumed.min(self.returned + 1);
        Ok(())
    }

    fn drained(&self) -> Option<bool> {
        self.count.map(|count| self.consumed >= count)
    }
}
