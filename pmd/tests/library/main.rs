//! The examples and the manual's first program, built and run as a user would.

#![cfg(feature = "emu")]

mod examples;
#[allow(dead_code)]
#[path = "../driver/frames.rs"]
mod frames;
mod outside_crate;
#[allow(dead_code)]
#[path = "../driver/rig.rs"]
mod rig;
mod stack;
mod support;
