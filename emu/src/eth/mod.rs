//! Ethernet: the objects that steer and queue frames, and the data path.
//!
//! A received frame goes from [`receive`] through [`steering`] (flow tables, then a TIR and its
//! RQT) to an RQ, where [`deliver`] writes it. A doorbell marks an SQ as busy, and [`send`] carries
//! out its WQEs, whose frames pass the transmit flow tables.

mod checksum;
mod deliver;
mod egress;
mod flow_counter;
mod flow_edit;
mod flow_entry;
mod flow_match;
mod flow_table;
mod loopback;
mod lro;
mod lso;
mod modify_header;
mod offloads;
mod receive;
mod reformat;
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
mod tunnel;
mod vlan;
mod work_queue;

pub(crate) use self::receive::{Input, Receiver};
pub(crate) use self::send::Sender;
pub(crate) use self::state::Ethernet;
