//! Ethernet: the objects that steer and queue frames, and the data path.
//!
//! A received frame goes from [`receive`] through [`steering`] (flow tables, then a TIR and its
//! RQT) to an RQ. A doorbell marks an SQ as busy, and [`send`] carries out its WQEs.

mod checksum;
mod flow_counter;
mod flow_entry;
mod flow_match;
mod flow_table;
mod loopback;
mod lso;
mod receive;
mod rq;
mod rqt;
mod rss;
mod send;
mod sq;
mod state;
mod steering;
mod strides;
mod tir;
mod tis;
mod vlan;
mod work_queue;

pub(crate) use self::receive::{Input, Receiver};
pub(crate) use self::send::Sender;
pub(crate) use self::state::Ethernet;
