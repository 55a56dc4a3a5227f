//! The forwarding modes, one to a file.

mod csum;
mod flowgen;
mod forward;
mod icmpecho;
mod io;
mod mac;
#[allow(unsafe_code)]
mod macswap;
mod rxonly;
mod tuple_swap;
mod txonly;

pub use self::csum::Csum;
pub use self::flowgen::FlowGen;
pub(super) use self::forward::PortShared;
pub use self::forward::{Egress, Forward};
pub use self::icmpecho::IcmpEcho;
pub use self::io::Io;
pub use self::mac::Mac;
pub use self::macswap::MacSwap;
pub use self::rxonly::RxOnly;
pub use self::tuple_swap::TupleSwap;
pub use self::txonly::TxOnly;
pub use super::fwd_config::{Mode, Offloads};
