//! Queues that sleep: what wakes them, and that nothing fails to.

mod awaiting;
mod ethernet;
mod failures;
mod races;
mod rdma;
#[allow(dead_code, unused_imports)]
#[path = "../rdma/rig.rs"]
mod rig;
mod shared_cq;
mod support;
mod vectors;
