//! The driver on a model that fails, misbehaves or lies, under an application that misbehaves.
//!
//! `CXPMD_TEST_SEEDS` makes the seeded tests longer.

#![cfg(feature = "emu")]

mod abort;
mod application;
mod card;
mod commands;
mod function;
mod health;
mod lies;
mod life;
mod load;

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("CXPMD_TEST_SEEDS").map_or(usual, |seeds| seeds.parse().unwrap())
}
