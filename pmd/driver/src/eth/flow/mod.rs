//! Flow rules: what users write, and the port's list of them.

mod pattern;
mod rules;

use std::fmt;

pub use self::pattern::{FlowPattern, Masked};
pub(super) use self::rules::Rules;
use super::Rss;

/// A rule that steers the frames which match a pattern, whatever the port's filters say.
#[doc(alias("rte_flow", "FTE"))]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlowRule {
    /// The frames that it takes.
    pub pattern: FlowPattern,
    /// Where they go.
    pub target: FlowTarget,
    /// Of the rules that match a frame, only the one with the lowest number acts. Among equals it
    /// is the one that looks at the deepest header, and then the one that compares the most bits.
    pub priority: u32,
    /// What [`Packet::mark`](cxpmd_mem::Packet::mark) gives, up to [`FlowRule::MAX_MARK`].
    #[doc(alias("RTE_FLOW_ACTION_TYPE_MARK", "flow_tag"))]
    pub mark: Option<u32>,
    /// Whether to count its frames, for [`Port::query_flow`](crate::Port::query_flow).
    #[doc(alias = "RTE_FLOW_ACTION_TYPE_COUNT")]
    pub count: bool,
}

impl FlowRule {
    /// The highest mark, as in DPDK.
    pub const MAX_MARK: u32 = 0xff_ffef;

    /// A rule of priority 0 that neither marks nor counts.
    pub fn new(pattern: FlowPattern, target: FlowTarget) -> Self {
        Self { pattern, target, priority: 0, mark: None, count: false }
    }
}

/// Where a rule sends its frames.
#[doc(alias("rte_flow_action", "TIR"))]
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
}

/// The number of a rule on its port: one above the highest that existed when it was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlowId(pub u32);

impl fmt::Display for FlowId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}
