//! RDMA over RoCEv2: reliable connections (RC), and the Dynamically Connected transport (DC), with
//! which a few initiators reach any number of targets.
//!
//! [`Nic::rdma`](crate::Nic::rdma) gives the [`Rdma`] handle that makes everything else. Making, changing and
//! dropping objects waits for the firmware; posting and polling make no syscall.
//!
//! | To | Use |
//! |---|---|
//! | Hold data that is yours until posted | [`Buffer`] |
//! | Hold data that peers may reach | [`Region`], [`Span`], [`Remote`] |
//! | Take messages | [`ReceiveQueue`] |
//! | Talk to one peer | [`RcQueue`] |
//! | Be reached by many | [`Dct`] |
//! | Reach many | [`DciPool`], or a bare [`Dci`] |

pub use cxpmd_driver::Rdma;
pub use cxpmd_driver::rdma::{
    Access, AddressHandle, Arrival, Buffer, Completion, ConnectOptions, CounterSet, Counters,
    DcEndpoint, Dci, DciConfig, DciPool, Dct, DctConfig, DctStatus, ErrorKind, IpPrefix, Network,
    Operation, OutOfRange, Path, PeerCompletion, PeerId, QueueState, RcConfig, RcEndpoint, RcQueue,
    RdmaLimits, ReceiveConfig, ReceiveQueue, ReceiverId, Refusal, Refused, Region, Remote, Request,
    Retries, SendConfig, Sink, Source, Span, WorkError,
};
