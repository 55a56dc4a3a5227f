//! Priorities, pause and PFC: which priority a frame has, and the pause frames that have arrived.
//!
//! The port counts pause frames. It neither waits for them nor sends any.

use std::time::Duration;

use cxpmd_prm::TrustState;
use etherparse::EtherType;

use super::headers::{ETHERNET_LEN, Headers, TYPE_AT, be16};

pub(crate) const PRIORITIES: usize = 8;
pub(crate) const DSCP_VALUES: usize = 64;

const MAC_CONTROL_ADDRESS: [u8; 6] = [0x01, 0x80, 0xc2, 0, 0, 0x01];
const MAC_CONTROL_TYPE: u16 = 0x8808;
const OPCODE_PAUSE: u16 = 0x0001;
const OPCODE_PRIORITY_PAUSE: u16 = 0x0101;
const BITS_IN_A_QUANTUM: u64 = 512;
const PCP_SHIFT: u32 = 13;
const ECN_BITS: u32 = 2;

/// The flow control of one direction.
#[derive(Clone, Copy)]
pub(crate) struct FlowControl {
    pub global_pause: bool,
    /// A bit for each priority that is paused on its own.
    pub priorities: u8,
}

#[derive(Clone)]
pub(crate) struct Priorities {
    pub sending: FlowControl,
    pub receiving: FlowControl,
    pub trust: TrustState,
    pub of_dscp: [u8; DSCP_VALUES],
}

/// ASSUMED: what a card starts with.
impl Default for Priorities {
    fn default() -> Self {
        let pause = FlowControl { global_pause: true, priorities: 0 };
        let of_dscp = std::array::from_fn(|dscp| (dscp * PRIORITIES / DSCP_VALUES) as u8);
        Self { sending: pause, receiving: pause, trust: TrustState::PCP, of_dscp }
    }
}

impl Priorities {
    /// ASSUMED: that a sent frame is sorted by its headers too, and by its tag if it has no DSCP.
    #[inline]
    pub fn of(&self, frame: &[u8]) -> usize {
        // Most frames are untagged and the port trusts PCP, so most need no parsing.
        let tagged = matches!(
            EtherType(be16(frame, TYPE_AT)),
            EtherType::VLAN_TAGGED_FRAME | EtherType::PROVIDER_BRIDGING
        );
        if tagged || self.trust == TrustState::DSCP { self.by_headers(frame) } else { 0 }
    }

    fn by_headers(&self, frame: &[u8]) -> usize {
        let headers = Headers::parse(frame);
        match headers.ip.filter(|_| self.trust == TrustState::DSCP) {
            Some(ip) => self.of_dscp[usize::from(ip.traffic_class(frame) >> ECN_BITS)].into(),
            None => headers.tag.map_or(0, |tag| (tag.control >> PCP_SHIFT).into()),
        }
    }
}

/// Whether it is a MAC control frame, such as a pause or PFC frame, which ends at the port.
#[inline]
pub(crate) fn is_mac_control(frame: &[u8]) -> bool {
    be16(frame, TYPE_AT) == MAC_CONTROL_TYPE && frame.starts_with(&MAC_CONTROL_ADDRESS)
}

/// The MAC control frames that have arrived.
#[derive(Default)]
pub(crate) struct MacControl {
    pub frames: u64,
    pub pause_frames: u64,
    pub unsupported: u64,
    /// Global pause counts as that of priority 0, where Linux looks for it.
    pub pauses: [Pauses; PRIORITIES],
}

impl MacControl {
    /// Counts a frame that reached a port of `mbps` Mbit/s.
    #[cold]
    pub(crate) fn take(&mut self, frame: &[u8], enabled: FlowControl, mbps: u32, now: Duration) {
        let word = |index: usize| be16(frame, ETHERNET_LEN + 2 * index);
        let time = |at| Duration::from_micros(u64::from(word(at)) * BITS_IN_A_QUANTUM) / mbps;
        self.frames += 1;
        match word(0) {
            OPCODE_PAUSE => {
                self.pause_frames += 1;
                if enabled.global_pause {
                    self.pauses[0].take(time(1), now);
                }
            }
            OPCODE_PRIORITY_PAUSE => {
                let named = word(1) as u8 & enabled.priorities;
                for priority in (0..PRIORITIES).filter(|priority| named >> priority & 1 != 0) {
                    self.pauses[priority].take(time(2 + priority), now);
                }
            }
            _ => self.unsupported += 1,
        }
    }
}

/// The pauses that were asked of one priority.
#[derive(Default)]
pub(crate) struct Pauses {
    pub frames: u64,
    begun: u64,
    /// Their total length, counting the last one up to its end at `until`.
    total: Duration,
    until: Duration,
}

impl Pauses {
    /// Takes a pause frame, whose time replaces what is left of the last one's.
    fn take(&mut self, time: Duration, now: Duration) {
        self.frames += 1;
        self.begun += u64::from(self.until <= now && !time.is_zero());
        self.total = self.duration(now) + time;
        self.until = now + time;
    }

    /// How long the priority has been paused so far.
    pub fn duration(&self, now: Duration) -> Duration {
        self.total - self.until.saturating_sub(now)
    }

    /// How many pauses are over.
    pub fn ended(&self, now: Duration) -> u64 {
        self.begun - u64::from(self.until > now)
    }
}
