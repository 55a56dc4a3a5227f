//! The driver's RDMA, through its public API, between two models.

#![cfg(feature = "emu")]

mod addresses;
mod binary_forms;
mod connections;
mod counters;
mod descriptions;
mod latency;
mod lifetimes;
mod limits;
mod lossy;
mod masked_atomics;
mod mixed_cards;
mod operations;
mod ordering;
mod own_memory;
mod packets;
mod pool;
mod pool_turns;
mod protection;
mod raw_regions;
mod refusals;
mod rig;
mod shared_cq;
mod shared_cq_churn;
mod shortcuts;
mod streams;
mod targets;
mod windows;
