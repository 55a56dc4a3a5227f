//! Flow table entries (FTEs): what they do, and their order.

use std::cmp::Reverse;
use std::sync::Arc;

use cxpmd_prm::{Bits, FlowTableType, flow_table_prop_layout};

use super::matching::{Packed, PackedMatch};
use crate::control::Object;
use crate::counters::FlowCounter;
use crate::firmware::Capabilities;

/// Which frames a flow rule sees.
#[doc(alias = "rte_flow_attr")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FlowDirection {
    /// Those that the port receives.
    #[default]
    Ingress,
    /// Those that it sends.
    Egress,
}

impl FlowDirection {
    pub(crate) fn table_type(self) -> FlowTableType {
        if self == Self::Ingress { FlowTableType::NIC_RX } else { FlowTableType::NIC_TX }
    }

    /// A property of this direction's flow tables.
    pub(crate) fn offers(self, caps: &Capabilities, field: Bits) -> u32 {
        match self {
            Self::Ingress => caps.receive_table(field),
            Self::Egress => caps.transmit_table(field),
        }
    }

    /// What the function lacks in order to lead frames from one table to another, if anything.
    pub(crate) fn chaining_lack(self, caps: &Capabilities) -> Option<Bits> {
        let needed = [
            flow_table_prop_layout::IDENTIFIED_MISS_TABLE_MODE,
            flow_table_prop_layout::FLOW_TABLE_MODIFY,
            flow_table_prop_layout::MAX_FT_LEVEL,
        ];
        needed.into_iter().find(|&field| self.offers(caps, field) == 0)
    }
}

/// The first thing that orders the entries of a group. The card tries the least first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Rank {
    Rule(Arc<RuleRank>),
    /// What the VLAN filter drops.
    VlanDrop,
    /// The port's accepted addresses. Each change of RSS starts a new generation, so that the new
    /// entries can be added before the old ones with the same match are removed.
    Filter {
        generation: u64,
    },
    /// What only the side channel wants. No rank comes after it.
    SideChannel,
}

/// No frame matches two rules of equal rank.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RuleRank {
    pub priority: u32,
    /// The deepest header that it matches, and the number of bits.
    pub detail: Reverse<(u8, u32)>,
    pub mask: Packed,
    /// What else it matches by that a mask cannot say, such as the ends of a range.
    pub shape: Box<[u16]>,
}

impl Rank {
    /// How far after this rank `other` is, if both are of rules. One step of priority is 1, and
    /// each tie-breaker weighs less than one step of the field before it. Spacing uses this to
    /// leave room where later rules are likely to go.
    pub(super) fn distance_to(&self, other: &Self) -> Option<f64> {
        /// More than any field after the priority can differ by.
        const RADIX: f64 = 4096.0;
        let (Self::Rule(own), Self::Rule(other)) = (self, other) else { return None };
        let digits = |rank: &RuleRank| {
            let Reverse((layer, bits)) = rank.detail;
            let leading = [rank.priority.into(), -f64::from(layer), -f64::from(bits)];
            let mask = (own.mask != other.mask).then(|| rank.mask.unpack());
            leading.into_iter().chain(mask.into_iter().flatten().map(f64::from)).rev()
        };
        let pairs = digits(own).zip(digits(other));
        Some(pairs.fold(0.0, |lesser, (own, other)| lesser / RADIX + (other - own)))
    }
}

/// An entry's match and place. Keys sort in the order of the table.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub rank: Rank,
    /// It flips when a rule's entries are replaced, so that the new ones can be added first.
    pub twin: bool,
    /// It is lower the more its TIR hashes. So TCP and UDP are tried before other IP traffic, and
    /// that before the rest.
    pub hash_level: u8,
    /// False for the extra entry that covers another's overlap with the side channel, and so sorts
    /// before it.
    pub is_whole: bool,
    pub frames: PackedMatch,
}

impl Key {
    pub fn new(rank: Rank, hash_level: u8, frames: PackedMatch) -> Self {
        Self { rank, twin: false, hash_level, is_whole: true, frames }
    }
}

/// With no TIR and nowhere to go on to, the frame is dropped.
#[derive(Clone, Default)]
pub(crate) struct Action {
    /// Each gets a copy.
    pub tirs: Vec<Arc<Object>>,
    pub onward: Option<Onward>,
    /// Zero for none.
    pub flow_tag: u32,
    pub counter: Option<FlowCounter>,
    pub edits: Edits,
}

#[derive(Clone)]
pub(crate) enum Onward {
    /// To the entries of lower rank.
    Pass,
    /// To a group, and once the pipeline has filled it in, that group's first table.
    Jump(u32, Option<Arc<Object>>),
    /// To the wire.
    Send,
}

impl Action {
    pub fn passes(&self) -> bool {
        matches!(self.onward, Some(Onward::Pass))
    }
}

/// The changes that an entry makes to a frame, in the card's order.
#[derive(Clone, Default)]
pub(crate) struct Edits {
    pub decapsulates: bool,
    pub pops_tag: bool,
    pub modify_header: Option<Arc<Object>>,
    /// With its type, as it lies in a frame.
    pub pushed_tag: Option<u32>,
    pub reformat: Option<Arc<Object>>,
}

pub(crate) type Entry = (Key, Action);
