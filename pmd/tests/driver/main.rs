//! The driver against the model, through the public API.

#![cfg(feature = "emu")]

mod accounting;
mod device_strings;
mod firmware;
mod frames;
mod lifetimes;
mod receiving;
mod rig;
mod sending;
mod trace;
mod workers;
