//! RDMA, between two cards whose frames pass through the test's hands.

mod dc;
mod errors;
mod frames;
mod link;
mod node;
mod objects;
mod rc;
mod soak;
mod wqe;
