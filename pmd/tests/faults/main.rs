//! The driver on a model that fails, misbehaves or lies.

#![cfg(feature = "emu")]

mod commands;
