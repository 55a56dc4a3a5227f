//! RDMA over RoCEv2: reliable connections (RC), and the Dynamically Connected transport (DC), with
//! which a few initiators reach any number of targets.
//!
//! [`Nic::rdma`](crate::Nic::rdma) gives the [`Rdma`] handle that makes everything else. Making,
//! changing and dropping objects waits for the firmware; posting and polling make no syscall.
//!
//! | To | Use | In verbs |
//! |---|---|---|
//! | Hold data that is yours until posted | [`Buffer`] | An `ibv_sge` in a local MR |
//! | Hold data that peers may reach | [`Region`], [`Span`], [`Remote`] | `ibv_mr`, `ibv_sge`, `remote_addr` and `rkey` |
//! | Use memory that you already have | [`Registered`], [`ReadOnly`] | `ibv_reg_mr` |
//! | Send a packet, or receive into one | [`PacketAdapter`] | An MR over a mempool |
//! | Give a peer one range, and take it back | [`WindowPool`] | `ibv_mw` |
//! | Send, write, read or do an atomic | [`Request`], [`Completion`] | `ibv_send_wr`, `ibv_wc` |
//! | Receive messages | [`ReceiveQueue`], [`Arrival`] | `ibv_srq`, `ibv_wc` |
//! | Talk to one peer | [`RcQueue`] | An RC `ibv_qp` |
//! | Poll many queue pairs at once | [`CompletionQueue`], [`Member`] | `ibv_cq` |
//! | Be reached by many | [`Dct`] | `MLX5DV_DCTYPE_DCT` |
//! | Reach many | [`DciPool`], or a bare [`Dci`] | `MLX5DV_DCTYPE_DCI` |
//!
//! Searching these pages for a verbs or mlx5dv name, such as `ibv_post_send` or `wr_id`, finds its
//! counterpart.

pub use cxpmd_driver::Rdma;
pub use cxpmd_driver::rdma::{
    Access, AddressHandle, Arrival, AtomicOp, Buffer, Completion, CompletionQueue, ConnectOptions,
    CounterSet, Counters, DcEndpoint, Dci, DciConfig, DciPool, Dct, DctConfig, DctStatus,
    ErrorKind, Exposed, IpPrefix, Member, MemberCompletion, MemberId, Network, Operation,
    OutOfRange, PacketAdapter, Path, PeerCompletion, PeerId, QueueState, RcConfig, RcEndpoint,
    RcQueue, RdmaLimits, ReadOnly, ReceiveConfig, ReceiveQueue, ReceiverId, Refusal, Refused,
    Region, Registered, RegistrationError, Remote, Request, Retries, SendConfig, Sink, Source,
    Span, TransportLimits, WindowCompletion, WindowId, WindowPool, WorkError,
};
