//! A rig that drives the model with raw commands, WQEs and doorbells, without the driver.
//!
//! A [`host::Host`] boots a card. A [`port::Port`] adds Ethernet queues to it, and a
//! [`node::Node`] adds RoCE. Time passes only when a test says so.

pub mod host;
pub mod link;
pub mod node;
pub mod port;
pub mod receive;
pub mod receiver;
pub mod recordings;
pub mod replay;
pub mod send;
pub mod wqe;
