//! RDMA, between two cards whose frames pass through the test's hands.

mod backlog;
mod dc;
mod errors;
mod frames;
pub mod link;
pub mod node;
mod objects;
mod rc;
mod soak;
pub mod wqe;
