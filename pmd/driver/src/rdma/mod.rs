//! RDMA over RoCEv2: RC and DC queue pairs, SRQs, memory regions, GIDs and neighbour discovery.
//!
//! The public API has its own names, and docs/rdma.md maps verbs to them. Inside, the names are
//! those of verbs and mlx5: a `Request` is a work request (WR) and its `tag` the `wr_id`; a
//! `Buffer` or a `Span` is an SGE; a `ReceiveQueue` is an SRQ; an initiator is a DCI and a target a
//! DCT.

mod atomic_copy;
#[allow(unsafe_code)]
mod buffer;
mod claims;
mod completion;
mod counters;
mod cq;
mod dci;
mod dct;
mod domain;
mod endpoint;
mod gids;
mod limits;
mod masked;
mod neighbours;
mod network;
mod path;
#[allow(unsafe_code)]
mod pinned;
mod pool;
mod queue_pair;
mod rc;
mod receive;
mod region;
#[allow(unsafe_code)]
mod registered;
mod registration;
mod request;
mod send;
mod sge;
mod srq;
mod transport_limits;
mod window;
mod wqe;

pub use self::buffer::{Buffer, PacketAdapter};
pub use self::completion::{Arrival, Completion};
pub use self::counters::{CounterSet, Counters};
pub use self::cq::{CompletionQueue, Member, MemberCompletion, MemberId};
pub use self::dci::{Dci, DciConfig};
pub use self::dct::{Dct, DctConfig, DctStatus};
pub use self::domain::ReceiverId;
pub(crate) use self::domain::{Domain, DomainSlot};
pub use self::endpoint::{DcEndpoint, RcEndpoint, Remote};
pub use self::limits::RdmaLimits;
pub use self::masked::AtomicOp;
pub(crate) use self::neighbours::ResponderOptions;
pub use self::network::{IpPrefix, Network};
pub use self::path::{AddressHandle, Path};
pub use self::pool::{DciPool, PeerCompletion, PeerId};
pub use self::queue_pair::{QueueState, Retries};
pub use self::rc::{ConnectOptions, RcConfig, RcQueue};
pub use self::receive::{ReceiveConfig, ReceiveQueue};
pub use self::region::{Region, Span};
pub use self::registered::{ReadOnly, Registered};
pub use self::registration::Access;
pub use self::request::{Exposed, Operation, Refused, Request, Sink, Source};
pub use self::send::SendConfig;
pub use self::transport_limits::TransportLimits;
pub use self::window::{WindowCompletion, WindowId, WindowPool};
pub use crate::error::rdma::{ErrorKind, OutOfRange, Refusal, RegistrationError, WorkError};
