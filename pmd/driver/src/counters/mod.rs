//! Counters: those that workers keep, and those that the card keeps.

mod card;
mod drops;
mod flow;
mod linux;
mod port;
mod queue;
mod set;

pub use self::drops::Drops;
pub use self::flow::FlowCount;
pub(crate) use self::flow::{FlowCounter, FlowCounters};
pub use self::linux::Statistic;
pub(crate) use self::linux::card_statistics;
pub use self::port::PortStats;
pub(crate) use self::port::{PortCounters, QueueCounters};
pub(crate) use self::queue::{Counter, RxCounters, TxCounters};
pub use self::queue::{RxStats, TxStats};
pub(crate) use self::set::{CounterSet, Totals};
