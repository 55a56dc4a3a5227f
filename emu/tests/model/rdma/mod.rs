//! RDMA, between two cards with the test carrying their frames.

mod backlog;
mod dc;
mod errors;
mod frames;
mod masked_atomics;
mod objects;
mod rc;
mod soak;
