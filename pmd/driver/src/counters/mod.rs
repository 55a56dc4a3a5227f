//! Counters: those that workers keep, and those that the card keeps.

mod port;
mod queue;
mod set;

pub(crate) use self::port::PortCounters;
pub use self::port::PortStats;
pub(crate) use self::queue::{Counter, RxCounters, TxCounters};
pub use self::queue::{RxStats, TxStats};
pub(crate) use self::set::{CounterSet, Totals};
