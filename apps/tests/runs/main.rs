//! How the run of every program starts and ends: what a refusal leaves, and what a signal does.

mod library;
mod refusals;
mod rivals;
mod signals;
mod support;
