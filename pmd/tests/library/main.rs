//! The examples and the manual's first program, built and run as a user would.

#![cfg(feature = "emu")]

mod examples;
mod outside_crate;
mod stack;
mod support;
