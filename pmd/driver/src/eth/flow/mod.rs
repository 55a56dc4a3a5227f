//! Flow rules: what users write, and the port's list of them.

mod compile;
mod contexts;
mod edit;
mod edit_plan;
mod pattern;
mod rule;
mod rules;
mod support;

use std::fmt;
use std::time::Duration;

pub(super) use self::compile::{GRE, IP_IN_IP};
pub(super) use self::contexts::Contexts;
pub use self::edit::FlowEdit;
pub use self::pattern::{FlowPattern, Masked, TagKind};
pub(super) use self::rule::{Rule, Setting};
pub(super) use self::rules::Rules;
use super::Rss;
use crate::port::FlowDirection;

/// A rule that acts on the frames which match a pattern, whatever the port's filters say.
#[doc(alias("rte_flow", "FTE"))]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlowRule {
    /// The frames that it takes.
    pub pattern: FlowPattern,
    /// Where they go.
    pub target: FlowTarget,
    /// Of the rules of a group that match a frame, the one with the lowest number acts. Among equals
    /// it is the one that looks at the deepest header, and then the one that compares the most bits.
    pub priority: u32,
    /// What [`Packet::mark`](cxpmd_mem::Packet::mark) gives, up to [`FlowRule::MAX_MARK`].
    #[doc(alias("RTE_FLOW_ACTION_TYPE_MARK", "flow_tag"))]
    pub mark: Option<u32>,
    /// Whether to count its frames, for [`Port::query_flow`](crate::Port::query_flow).
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_COUNT")]
    pub count: bool,
    /// Frames start in group 0, and reach another only by [`FlowTarget::Jump`].
    pub group: u32,
    /// Whether it sees received frames, which is the default, or sent ones.
    pub direction: FlowDirection,
    /// What it changes in its frames.
    pub edits: Vec<FlowEdit>,
    /// Whether to mark frames without a number, for
    /// [`Packet::is_flagged`](cxpmd_mem::Packet::is_flagged).
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_FLAG")]
    pub flag: bool,
    /// After so long without a frame it is among the [`Port::aged_flows`](crate::Port::aged_flows).
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_AGE")]
    pub age: Option<Duration>,
}

impl FlowRule {
    /// The highest mark, as in DPDK.
    pub const MAX_MARK: u32 = 0xff_ffef;

    /// A rule for received frames, of group 0 and priority 0, that does nothing but steer them.
    pub fn new(pattern: FlowPattern, target: FlowTarget) -> Self {
        Self {
            pattern,
            target,
            priority: 0,
            mark: None,
            count: false,
            group: 0,
            direction: FlowDirection::Ingress,
            edits: Vec::new(),
            flag: false,
            age: None,
        }
    }
}

/// Where a rule sends its frames.
#[doc(alias("rte_flow_action", "TIR", "fate"))]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FlowTarget {
    /// To one receive queue.
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_QUEUE")]
    Queue(usize),
    /// Over the queues of [`Rss::table`], by a hash of its own.
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_RSS")]
    Rss(Rss),
    /// Nowhere.
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_DROP")]
    Drop,
    /// To the rules of a group with a higher number. If none of those matches, a received frame is
    /// dropped, and a sent one leaves.
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_JUMP")]
    Jump(u32),
    /// On to the later rules of its group, as if this one had not matched. They see its edits.
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_PASSTHRU")]
    Pass,
    /// To the wire, past any later rules. Only an egress rule can do this.
    Send,
}

/// The number of a rule on its port: one above the highest that existed when it was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlowId(pub u32);

impl fmt::Display for FlowId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}
