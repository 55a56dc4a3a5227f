//! Counters: those that workers keep, and those that the card keeps.

mod ageing;
mod card;
mod flow;
mod linux;
mod port;
mod queue;
mod set;
mod stats;
mod stopped;

pub(crate) use self::ageing::Ageing;
pub use self::flow::FlowCount;
pub(crate) use self::flow::{CounterLease, FlowCounter, FlowCounters};
pub use self::linux::Statistic;
pub(crate) use self::linux::card_statistics;
pub(crate) use self::port::{PortCounters, QueueCounters};
pub(crate) use self::queue::{Counter, RxCounters, TxCounters};
pub use self::queue::{RxStats, TxStats};
pub(crate) use self::set::{CounterSet, Totals};
pub use self::stats::{Drops, PortStats};
pub(crate) use self::stopped::StoppedQueueCounter;
