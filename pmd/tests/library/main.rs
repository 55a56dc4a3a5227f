//! The examples and the manual's first program, built and run as a user would.

#![cfg(feature = "emu")]

mod block_server;
mod examples;
mod outside_crate;
mod stack;
mod support;
mod vxlan_gateway;
